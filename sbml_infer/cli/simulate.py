"""`sbml-infer simulate`."""

import json
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from sbml_infer.cli.options import Atol, Repeated, Rtol, number, pairs
from sbml_infer.errors import Error

MAX_POINTS = 10_000_000
_PLOTS = (".png", ".pdf", ".svg")


def simulate(
    model: Annotated[Path, typer.Argument(help="An SBML or Antimony file.", show_default=False)],
    until: Annotated[
        float | None, typer.Option("--until", "--end", help="The last time. Default: 100.")
    ] = None,
    points: Annotated[
        int | None,
        typer.Option(min=2, max=MAX_POINTS, help="How many times, evenly spaced from 0. Default: 101."),
    ] = None,
    times: Annotated[str | None, typer.Option(metavar="T,T,...", help="These times instead.")] = None,
    output: Annotated[
        Repeated, typer.Option(metavar="FORMULA", help="An id or a formula. Default: every species.")
    ] = None,
    values: Annotated[
        Repeated, typer.Option("--set", metavar="ID=NUMBER", help="Change a parameter or an initial value.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a table (.csv, .tsv) or a plot (.png, .pdf, .svg)."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of CSV.")] = False,
    engine: Annotated[str, typer.Option(metavar="NAME", help="roadrunner, batch or auto.")] = "roadrunner",
    rtol: Rtol = None,
    atol: Atol = None,
) -> None:
    """Simulate a model from time 0, and print the time course as CSV or plot it."""
    import numpy as np

    from sbml_infer.model.model import Model

    if times and (until is not None or points):
        raise Error("Give either --times, or --until and --points.")
    if until is not None and not 0 < until < math.inf:
        raise Error(f"--until is {until:g}. Give a time after 0.")
    suffix = out.suffix.lower() if out else ".csv"
    if suffix not in (".csv", ".tsv", *_PLOTS) or (out and as_json):
        raise Error(
            f"--out writes .csv, .tsv, {', '.join(_PLOTS)}. --json prints to standard output instead."
        )
    grid = (
        [number(t, "--times") for t in times.split(",")]
        if times
        else np.linspace(0, until or 100, points or 101)
    )
    changes = {name: number(text, f"--set {name}") for name, text in pairs(values, "--set").items()}
    course = Model.load(model).simulate(grid, output, changes, engine=engine, rtol=rtol, atol=atol)

    if as_json:
        columns = {"time": course.index, **dict(course.items())}
        print(json.dumps({k: [x if math.isfinite(x) else None for x in v] for k, v in columns.items()}))
    elif out and suffix in _PLOTS:
        from sbml_infer.report.plots.courses import time_courses

        time_courses(course).savefig(out)
    else:
        # A spreadsheet would run a header such as "-S1" as a formula.
        course = course.rename(columns=lambda name: f"({name})" if name.lstrip()[:1] in "+-" else name)
        course.to_csv(out or sys.stdout, sep="\t" if suffix == ".tsv" else ",", lineterminator="\n")
