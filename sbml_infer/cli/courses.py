"""The commands that give time courses, as a table or a plot."""

import json
import math
import sys
from collections.abc import Callable
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.options import Atol, Json, Repeated, Rtol, option
from sbml_infer.cli.question import (
    SPELLING,
    Basis,
    Like,
    Outputs,
    Times,
    Values,
    given_experiments,
    given_times,
    given_values,
    predicting,
)
from sbml_infer.errors import Error

_TABLES, _PLOTS = (".csv", ".tsv"), (".png", ".pdf", ".svg")

Destination = Annotated[
    Path | None, option(None, "Write a table (.csv, .tsv) or a plot (.png, .pdf, .svg).", metavar="FILE")
]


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
    model: Annotated[Path, typer.Argument(help="Give an SBML or Antimony file.", show_default=False)],
    until: Annotated[
        float | None, option(None, "Give the last time. The default is 100.", "--until", "--end")
    ] = None,
    points: Annotated[
        int | None,
        option(None, "Show so many times, evenly spaced from 0. The default is 101.", min=2, max=MAX_POINTS),
    ] = None,
    times: Times = None,
    output: Outputs = None,
    values: Values = None,
    experiment: Annotated[str | None, option(None, f"Make changes. {SPELLING}", metavar="CHANGES")] = None,
    out: Destination = None,
    as_json: Json = False,
    engine: Annotated[
        str | None,
        option(
            "The solver",
            "Choose roadrunner, batch or auto. The default is roadrunner, and auto for a scan.",
            metavar="NAME",
        ),
    ] = None,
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
    grid = given_times(times) or np.linspace(0, until or 100, points or 101)
    given = given_values(values)
    scans = {name: numbers for name, numbers in given.items() if isinstance(numbers, list)}
    rows = dict(zip(scans, zip(*product(*scans.values()), strict=True), strict=True))
    course = si.Model.load(model).simulate(
        grid,
        output,
        given | rows,
        experiment=si.Experiment.parse(experiment or ""),
        engine=engine,
        rtol=rtol,
        atol=atol,
    )
    if rows:
        levels = [*(np.repeat(x, len(grid)) for x in rows.values()), course.index.get_level_values("time")]
        course = course.set_axis(levels).rename_axis([*rows, "time"])

    def plot() -> Any:
        from sbml_infer.report.plots.predictions import time_courses

        return time_courses(course)

    _write(course.reset_index(allow_duplicates=True), plot, out, as_json)


Contrast = StrEnum("Contrast", ["difference", "ratio"])


def predict(
    run: Basis,
    output: Outputs = None,
    times: Times = None,
    experiment: Annotated[
        Repeated,
        option(
            None,
            f"Give a measured experiment's name, or changes, after an optional 'NAME:'. {SPELLING} "
            "Repeat it for several.",
            metavar="CHANGES",
        ),
    ] = None,
    like: Like = None,
    instead: Annotated[
        bool, option(None, "Changes replace the measured experiment's doses and timed changes.", "--instead")
    ] = False,
    individual: Annotated[
        str | None,
        option(None, "For a population, choose typical (the default), new, or a label.", metavar="WHO"),
    ] = None,
    values: Values = None,
    compare: Annotated[Contrast | None, option(None, "Set each other experiment against the first.")] = None,
    derive: Annotated[
        Repeated,
        option(None, "In place of curves, show their peak, peak_time, auc or ec50.", metavar="QUANTITY"),
    ] = None,
    level: Annotated[
        float | None,
        option(None, "Give the bands' level. The default is 0.95 for a fit, and 0.9 for a posterior."),
    ] = None,
    out: Destination = None,
    as_json: Json = False,
) -> None:
    """Predict with bands: by default, the observables over the measured span."""
    import pandas as pd

    from sbml_infer.methods.target import has_individuals
    from sbml_infer.runs.display import say

    _require_destination(out, as_json)
    if derive and out and out.suffix.lower() in _PLOTS:
        raise Error(f"--derive gives a table. Let --out end in {' or '.join(_TABLES)}.")
    result = predicting(si.load(run), run)
    asked = given_experiments(experiment, result)
    if individual and not has_individuals(result.calibration().problem):
        raise Error(f"{run} has no individuals. Leave out --individual.")
    who = {"individual": individual} if individual else {}
    prediction = result.predict(
        given_times(times), output, asked, given_values(values), like=like, instead=instead, **who
    )
    if compare:
        prediction = prediction.ratio() if compare == "ratio" else prediction.difference()
    for line in prediction.headings():
        say(line)
    if derive:
        parts = [prediction.derive(name, level).reset_index().assign(quantity=name) for name in derive]
        table = pd.concat(parts, ignore_index=True)
    else:
        table = prediction.bands(level).dropna(axis=1, how="all").reset_index()
    _write(table, lambda: prediction.plot(level=level), out, as_json)
