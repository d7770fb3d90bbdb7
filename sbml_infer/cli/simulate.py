"""`sbml-infer simulate`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.courses import (
    Destination,
    Outputs,
    Times,
    Values,
    given_times,
    given_values,
    require_destination,
    write,
)
from sbml_infer.cli.options import Atol, Json, Rtol, option
from sbml_infer.errors import Error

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
    require_destination(out, as_json)
    grid = given_times(times) or np.linspace(0, until or 100, points or 101)
    course = si.Model.load(model).simulate(
        grid, output, given_values(values), engine=engine, rtol=rtol, atol=atol
    )

    def plot() -> Any:
        from sbml_infer.report.plots.predictions import time_courses

        return time_courses(course)

    write(course.reset_index(allow_duplicates=True), plot, out, as_json)
