"""The commands that give time courses, as a table or a plot."""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.options import Atol, Json, Repeated, Rtol, number, option, pairs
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


def _given_times(times: str | None) -> list[float] | None:
    return [number(text, "--times") for text in times.split(",")] if times else None


def _given_values(values: Repeated) -> dict[str, float]:
    return {name: number(text, f"--set {name}") for name, text in pairs(values, "--set").items()}


def _require_destination(out: Path | None, as_json: bool) -> None:
    if out and (as_json or out.suffix.lower() not in _TABLES + _PLOTS):
        raise Error(f"--out writes {', '.join(_TABLES + _PLOTS)}. --json prints to standard output instead.")


def _write(table: Any, plot: Callable[[], Any], out: Path | None, as_json: bool) -> None:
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


MAX_POINTS = 10_000_000


def simulate(
    model: Annotated[Path, typer.Argument(help="An SBML or Antimony file.", show_default=False)],
    until: Annotated[float | None, option(None, "The last time. Default: 100.", "--until", "--end")] = None,
    points: Annotated[
        int | None, option(None, "How many times, evenly spaced from 0. Default: 101.", min=2, max=MAX_POINTS)
    ] = None,
    times: Times = None,
    output: Outputs = None,
    values: Values = None,
    out: Destination = None,
    as_json: Json = False,
    engine: Annotated[
        str, option("The solver", "roadrunner (the default), batch or auto.", metavar="NAME")
    ] = "roadrunner",
    rtol: Rtol = None,
    atol: Atol = None,
) -> None:
    """Simulate a model from time 0: by default, every species."""
    import numpy as np

    if times and (until is not None or points):
        raise Error("Give either --times, or --until and --points.")
    if until is not None and not 0 < until < math.inf:
        raise Error(f"--until is {until:g}. Give a time after 0.")
    if model.is_dir():
        raise Error(
            f"{model} is a folder. For a run, use `predict`, or `export` its model and simulate that."
        )
    _require_destination(out, as_json)
    grid = _given_times(times) or np.linspace(0, until or 100, points or 101)
    course = si.Model.load(model).simulate(
        grid, output, _given_values(values), engine=engine, rtol=rtol, atol=atol
    )

    def plot() -> Any:
        from sbml_infer.report.plots.predictions import time_courses

        return time_courses(course)

    _write(course.reset_index(allow_duplicates=True), plot, out, as_json)


def predict(
    run: Annotated[Path, typer.Argument(help="The run folder of `sample` or `select`.", show_default=False)],
    output: Outputs = None,
    times: Times = None,
    experiment: Annotated[
        str | None, option(None, "The experiment whose conditions apply. Default: the first.", metavar="NAME")
    ] = None,
    values: Values = None,
    level: Annotated[float, typer.Option(help="The probability within the bands.")] = 0.9,
    out: Destination = None,
    as_json: Json = False,
) -> None:
    """Predict with a posterior's bands: by default, the observables over the measured span."""
    from sbml_infer.runs.display import say

    _require_destination(out, as_json)
    result = si.load(run)
    posterior = result.posterior if isinstance(result, si.Choice) else result
    if not isinstance(posterior, si.Posterior):
        raise Error(f"Bands need a posterior. Make one with: sbml-infer sample {run}")
    prediction = posterior.predict(_given_times(times), output, experiment, _given_values(values))
    for line in prediction.cautions():
        say(line)
    table = prediction.bands(level).dropna(axis=1, how="all").reset_index()
    _write(table, lambda: prediction.plot(level=level), out, as_json)
