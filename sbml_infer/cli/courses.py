"""What `simulate` and `predict` share: the options that ask for time courses, and their output."""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from sbml_infer.cli.options import Repeated, number, option, pairs
from sbml_infer.errors import Error

_TABLES, _PLOTS = (".csv", ".tsv"), (".png", ".pdf", ".svg")

Times = Annotated[str | None, option(None, "The times, in the model's unit.", metavar="T,T,...")]
Outputs = Annotated[Repeated, option(None, "An id or a formula to show.", metavar="FORMULA")]
Values = Annotated[
    Repeated, option(None, "Change a parameter or an initial value.", "--set", metavar="ID=NUMBER")
]
Destination = Annotated[
    Path | None, option(None, "Write a table (.csv, .tsv) or a plot (.png, .pdf, .svg).", metavar="FILE")
]


def given_times(times: str | None) -> list[float] | None:
    return [number(text, "--times") for text in times.split(",")] if times else None


def given_values(values: Repeated) -> dict[str, float]:
    return {name: number(text, f"--set {name}") for name, text in pairs(values, "--set").items()}


def require_destination(out: Path | None, as_json: bool) -> None:
    if out and (as_json or out.suffix.lower() not in _TABLES + _PLOTS):
        raise Error(f"--out writes {', '.join(_TABLES + _PLOTS)}. --json prints to standard output instead.")


def write(table: Any, plot: Callable[[], Any], out: Path | None, as_json: bool) -> None:
    """Without `out`, CSV or JSON goes to standard output."""
    from sbml_infer.formats.sheets.sheet import delimited

    ending = out.suffix.lower() if out else ".csv"
    if as_json:
        columns = {
            name: [x if isinstance(x, str) or math.isfinite(x) else None for x in cells]
            for name, cells in table.items()
        }
        print(json.dumps(columns))
    elif out and ending in _PLOTS:
        plot().savefig(out)
    elif out:
        out.write_text(delimited(table, "\t" if ending == ".tsv" else ","), encoding="utf-8")
    else:
        sys.stdout.write(delimited(table))
