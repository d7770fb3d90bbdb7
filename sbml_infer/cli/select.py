"""`sbml-infer select`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from sbml_infer.cli.abc import Particles, with_particles
from sbml_infer.cli.options import ProblemSource, with_problem
from sbml_infer.cli.running import Running, with_run_options
from sbml_infer.errors import Error


class Method(StrEnum):
    smc = "smc"
    tempering = "tempering"
    abc_smc = "abc-smc"
    abc_rejection = "abc-rejection"


class Reading(StrEnum):
    deterministic = "deterministic"
    stochastic = "stochastic"
    both = "both"


CLASSES = {
    Method.smc: "TemperedSmc",
    Method.tempering: "Tempering",
    Method.abc_smc: "AbcSmc",
    Method.abc_rejection: "AbcRejection",
}
# The setting behind each option, and the methods that have it.
SETTINGS = {
    "error": ("--error", {Method.smc}),
    "evaluations": ("--evaluations", {Method.smc}),
    "steps": ("--steps", {Method.tempering}),
    "sensitivity": ("--no-sensitivity", {Method.smc, Method.abc_smc, Method.abc_rejection}),
}


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The choice", show_default=False)


@with_run_options
@with_problem
@with_particles
def select(
    source: ProblemSource,
    running: Running,
    particles: Particles,
    method: Annotated[Method | None, _option("Default: smc, or abc-smc for stochastic models.")] = None,
    reading: Annotated[
        Reading,
        _option("Read each model as rate equations (default), as random reactions, or as both rivals."),
    ] = Reading.deterministic,
    error: Annotated[
        float | None, _option("The standard error wanted of each log evidence. Default: 0.15.")
    ] = None,
    evaluations: Annotated[int | None, _option("The budget of likelihoods for each model.")] = None,
    steps: Annotated[
        int | None, _option("Steps of each tempering chain. Default: until they converge.")
    ] = None,
    no_sensitivity: Annotated[bool, _option("Skip the run under wider priors.", "--no-sensitivity")] = False,
) -> None:
    """Choose among models: several PEtab files, or several models and one table."""
    import sbml_infer as si

    method = method or (Method.smc if reading == Reading.deterministic else Method.abc_smc)
    kind = getattr(si, CLASSES[method])
    given = {
        "error": error,
        "evaluations": evaluations,
        "steps": steps,
        "sensitivity": False if no_sensitivity else None,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    for option, methods in map(SETTINGS.__getitem__, settings):
        if method not in methods:
            raise Error(f"{option} does not apply to --method {method}. Leave it out.")
    if steps is not None:
        settings["until"] = None
    selector = kind(**settings, **particles.settings(kind, method))
    problems: dict[str, Any] = source.load_each()
    if reading != Reading.deterministic:
        stochastic = {f"{name} (stochastic)": si.Stochastic(problem) for name, problem in problems.items()}
        problems = problems | stochastic if reading == Reading.both else stochastic
    running.show(running.run(si.select, problems, method=selector))
