"""The options that say what to simulate, predict or measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.options import Repeated, number, option, pairs
from sbml_infer.errors import Error

if TYPE_CHECKING:
    from sbml_infer.results.prediction import Predicts

Basis = Annotated[
    Path, typer.Argument(help="Give the run folder of a fit, a posterior or a choice.", show_default=False)
]
Times = Annotated[
    str | None,
    option(
        None, "Give the times, in the model's unit. Even steps may be written 0,2,...,24.", metavar="T,T,..."
    ),
]
Outputs = Annotated[Repeated, option(None, "Give an id or a formula to show.", metavar="FORMULA")]
Like = Annotated[
    str | None,
    option(
        None, "Give the measured experiment that changes add to. The default is the first.", metavar="NAME"
    ),
]
Values = Annotated[
    Repeated,
    option(
        None,
        "Change a parameter or an initial value. Several numbers, with commas, are a scan.",
        "--set",
        metavar="ID=NUMBER",
    ),
]
SPELLING = "'k=0.2*k' holds from the very start; 'L=0@30' and 'D=D+5@0,12' act at times. Join changes by ';'."


def given_times(times: str | None) -> list[float] | None:
    from sbml_infer.problem.interventions import spelt_times

    return spelt_times(times) if times else None


def given_values(values: Repeated) -> dict[str, Any]:
    lists = {
        name: [number(x, f"--set {name}") for x in text.split(",")]
        for name, text in pairs(values, "--set").items()
    }
    return {name: own if len(own) > 1 else own[0] for name, own in lists.items()}


def given_experiments(texts: Repeated, result: "si.Result") -> Any:
    """As `predict` takes them. The name of a measured one may itself look like a label or a change."""
    from sbml_infer.analysis.predictions import deterministic

    measured = deterministic(result.calibration().problem).description.experiments
    asked: dict[str, Any] = {}
    for text in texts or ():
        label, has_label, rest = (part.strip() for part in text.partition(":"))
        if text in measured or not has_label:
            label, rest = text, text
        if label in asked:
            raise Error(f"--experiment gives '{label}' twice. Give each its own name, as in 'NAME: CHANGES'.")
        asked[label] = rest if rest in measured or (rest and "=" not in rest) else si.Experiment.parse(rest)
    return asked if len(asked) > 1 else next(iter(asked.values()), None)


def predicting(result: "si.Result", run: Path) -> "Predicts":
    from sbml_infer.results.prediction import Predicts

    if not isinstance(result, Predicts):
        raise Error(
            f"{run} holds no fit, posterior or choice to predict from. Make one with `fit` or `sample`."
        )
    return result
