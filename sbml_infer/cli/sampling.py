"""The commands that sample a posterior and choose among models."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.family import FamilySource
from sbml_infer.cli.options import Repeated, number, numbers, option
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.cli.running import Running, Start, configured
from sbml_infer.errors import Error

_particles = partial(option, "Particles and ABC")


@dataclass(frozen=True)
class Particles:
    particles: Annotated[int | None, _particles("Use so many particles for each model.")] = None
    tolerances: Annotated[
        str | None,
        _particles(
            "Give ABC's falling tolerances, such as 50,20,8, or just the last. By default they set "
            "themselves.",
            "--tolerances",
            "--tolerance",
            metavar="LIST",
        ),
    ] = None
    simulations: Annotated[
        int | None, _particles("Set ABC's budget. The default is 5,000 for each particle.")
    ] = None
    simulate_noise: Annotated[
        bool | None,
        _particles(
            "Add measurement noise to ABC's simulations. By default that is done if a model is stochastic.",
            "--simulate-noise/--no-simulate-noise",
        ),
    ] = None
    adaptive_weights: Annotated[
        bool | None,
        _particles("Weigh each measurement by the spread of its simulations.", "--adaptive-weights"),
    ] = None

    def settings(self, method: StrEnum) -> dict[str, Any]:
        """As `configured` takes them."""
        texts = (self.tolerances or "").replace(",", " ").split()
        tolerances = [number(text, "--tolerances") for text in texts]
        name = "tolerance" if method.name == "AbcMcmc" else "tolerances"
        return {
            "particles": self.particles,
            name: tolerances[0] if len(tolerances) == 1 else tolerances or None,
            "simulations": self.simulations,
            "noise": self.simulate_noise,
            "adaptive_weights": self.adaptive_weights,
        }


class Sampler(StrEnum):
    FlowMcmc = "flow"
    PopulationMcmc = "population"
    AdaptiveMetropolis = "metropolis"
    Tempering = "tempering"
    TemperedSmc = "smc"
    AbcSmc = "abc-smc"
    AbcRejection = "abc-rejection"
    AbcMcmc = "abc-mcmc"
    UnscentedKalman = "kalman"
    HierarchicalMcmc = "hierarchical"


Until = StrEnum("Until", ["parameters", "predictions", "steps"])
_sampler = partial(option, "The sampler")


def sample(
    source: ProblemSource,
    running: Running,
    particles: Particles,
    method: Annotated[
        Sampler | None,
        _sampler("The default is flow, abc-smc with --stochastic, or hierarchical for individuals."),
    ] = None,
    start: Start = None,
    chains: Annotated[int | None, _sampler("Run so many chains.")] = None,
    steps: Annotated[int | None, _sampler("Give the most steps of each chain.")] = None,
    until: Annotated[
        Until | None,
        _sampler("Stop once the parameters (default) or the predictions converge, or take all steps."),
    ] = None,
    rhat: Annotated[
        float | None, _sampler("Convergence needs every R-hat below this. The default is 1.01.")
    ] = None,
    ess: Annotated[
        float | None, _sampler("Convergence also needs this effective sample size. The default is 400.")
    ] = None,
    evaluations: Annotated[
        int | None,
        _sampler("Give the budget of likelihoods. The default is about 20 processor minutes' worth."),
    ] = None,
    warmup: Annotated[
        int | None, _sampler("Discard so many steps. The default is a share of those taken.")
    ] = None,
    thin: Annotated[int | None, _sampler("Keep one draw in this many steps.")] = None,
    temperatures: Annotated[int | None, _sampler("Set the rungs of each ladder, for tempering.")] = None,
    passes: Annotated[
        int | None, _sampler("For kalman, set the most passes. 1 is the classic filter.")
    ] = None,
    process_noise: Annotated[
        Repeated,
        _sampler(
            "For kalman, give the SD that a state gains in a unit of time, or all states do.",
            metavar="[ID=]SD",
        ),
    ] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Simulate reaction by reaction, for ABC.")
    ] = False,
) -> None:
    """Draw from the posterior, until the chains converge or the steps are used up."""
    from sbml_infer.methods.mcmc.sampler import ChainSettings

    usual = Sampler.HierarchicalMcmc if source.has_individuals else Sampler.FlowMcmc
    method = method or (Sampler.AbcSmc if stochastic else usual)
    settings = {"chains": chains, "steps": steps, "warmup": warmup, "thin": thin, "evaluations": evaluations}
    filtering = {"passes": passes, "process_noise": _process_noise(process_noise)}
    sampler = configured(
        method, **filtering, temperatures=temperatures, **settings, **particles.settings(method)
    )
    goal: dict[str, Any] = {name: x for name, x in (("rhat", rhat), ("ess", ess)) if x is not None}
    if not (has_chains := isinstance(sampler, ChainSettings | si.HierarchicalMcmc)):
        configured(method, until=until, **goal)  # which refuses them
    elif until == Until.steps and goal:
        raise Error(f"--until steps takes all the steps, whatever --{min(goal)} says. Leave one out.")
    else:
        of: Any = (until or Until.parameters).value
        sampler = replace(sampler, until=None if until == Until.steps else si.Convergence(of, **goal))
    problem = si.Stochastic(source.load()) if stochastic else source.load()
    earlier = source.start(start) if start or has_chains else None  # particles begin from the prior
    running.show(running.run(si.sample, problem, method=sampler, start=earlier))


def _process_noise(texts: Repeated) -> float | dict[str, float] | None:
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return number(texts[0], "--process-noise")
    return numbers(texts, "--process-noise") or None


class Selector(StrEnum):
    FlowMcmc = "flow"
    TemperedSmc = "smc"
    Tempering = "tempering"
    AbcSmc = "abc-smc"
    AbcRejection = "abc-rejection"


Reading = StrEnum("Reading", ["deterministic", "stochastic", "both"])
_choice = partial(option, "The choice")


def select(
    source: ProblemSource,
    running: Running,
    particles: Particles,
    family: FamilySource,
    method: Annotated[
        Selector | None, _choice("The default is flow, or abc-smc for stochastic models.")
    ] = None,
    reading: Annotated[
        Reading,
        _choice("Read each model as rate equations (default), as random reactions, or as both rivals."),
    ] = Reading.deterministic,
    error: Annotated[
        float | None, _choice("Give the standard error wanted of each log evidence. The default is 0.15.")
    ] = None,
    evaluations: Annotated[int | None, _choice("Give the budget of likelihoods for each model.")] = None,
    steps: Annotated[
        int | None, _choice("Set the steps of each chain. By default they go on until they converge.")
    ] = None,
    no_sensitivity: Annotated[bool, _choice("Skip the run under wider priors.", "--no-sensitivity")] = False,
) -> None:
    """Choose among models: several PEtab files, several models and one table, or a family."""
    method = method or (Selector.FlowMcmc if reading == Reading.deterministic else Selector.AbcSmc)
    selector = configured(
        method,
        error=error,
        evaluations=evaluations,
        steps=steps,
        sensitivity=False if no_sensitivity else None,
        **particles.settings(method),
    )
    if steps is not None:
        selector = replace(selector, until=None)
    problems = family.load(source)
    if reading == Reading.deterministic:
        return running.show(running.run(si.select, problems, method=selector, prior=family.weights()))
    if isinstance(problems, si.Family):
        raise Error("A family is read as rate equations. Leave out --reading.")
    rivals: dict[str, si.Problem | si.Stochastic] = {} if reading == Reading.stochastic else {**problems}
    rivals |= {f"{name} (stochastic)": si.Stochastic(problem) for name, problem in problems.items()}
    running.show(running.run(si.select, rivals, method=selector, prior=family.weights()))
