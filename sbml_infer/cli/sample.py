"""`sbml-infer sample`."""

from dataclasses import fields
from enum import StrEnum
from typing import Annotated, Any

import typer

from sbml_infer.cli.abc import Particles, with_particles
from sbml_infer.cli.options import ProblemSource, with_problem
from sbml_infer.cli.running import Running, Start, with_run_options
from sbml_infer.errors import Error


class Method(StrEnum):
    population = "population"
    metropolis = "metropolis"
    tempering = "tempering"
    smc = "smc"
    abc_smc = "abc-smc"
    abc_rejection = "abc-rejection"
    abc_mcmc = "abc-mcmc"


class Until(StrEnum):
    parameters = "parameters"
    predictions = "predictions"
    steps = "steps"


CLASSES = {
    Method.population: "PopulationMcmc",
    Method.metropolis: "AdaptiveMetropolis",
    Method.tempering: "Tempering",
    Method.smc: "TemperedSmc",
    Method.abc_smc: "AbcSmc",
    Method.abc_rejection: "AbcRejection",
    Method.abc_mcmc: "AbcMcmc",
}


def _option(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="The sampler", show_default=False, **settings)


@with_run_options
@with_problem
@with_particles
def sample(
    source: ProblemSource,
    running: Running,
    particles: Particles,
    method: Annotated[Method, _option("Default: population.")] = Method.population,
    start: Start = None,
    chains: Annotated[int | None, _option("How many chains.")] = None,
    steps: Annotated[int | None, _option("The most steps of each chain.")] = None,
    until: Annotated[
        Until | None,
        _option("Stop once the parameters (default) or the predictions converge, or take all steps."),
    ] = None,
    rhat: Annotated[float | None, _option("Convergence needs every R-hat below this. Default: 1.01.")] = None,
    ess: Annotated[float | None, _option("And this effective sample size. Default: 400.")] = None,
    warmup: Annotated[int | None, _option("Steps to discard. Default: a share of those taken.")] = None,
    thin: Annotated[int | None, _option("Keep one draw in this many steps.")] = None,
    temperatures: Annotated[int | None, _option("Rungs of each ladder, for tempering.")] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Simulate reaction by reaction, for ABC.")
    ] = False,
) -> None:
    """Draw from the posterior, until the chains converge or the steps are used up."""
    import sbml_infer as si

    kind = getattr(si, CLASSES[method])
    settings = _given(chains=chains, steps=steps, warmup=warmup, thin=thin, temperatures=temperatures)
    known = {field.name for field in fields(kind)}
    goal = _given(rhat=rhat, ess=ess)
    for name in (*settings, *goal, *_given(until=until)):
        if ("until" if name in goal else name) not in known:
            raise Error(f"--{name} does not apply to --method {method}. Leave it out.")
    if until == Until.steps:
        if goal:
            raise Error(f"--until steps takes all the steps, whatever --{min(goal)} says. Leave one out.")
        settings["until"] = None
    elif "until" in known:
        settings["until"] = si.Convergence(
            "predictions" if until == Until.predictions else "parameters", **goal
        )
    sampler = kind(**settings, **particles.settings(kind, method))
    problem = si.Stochastic(source.load()) if stochastic else source.load()
    running.show(running.run(si.sample, problem, method=sampler, start=start))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
