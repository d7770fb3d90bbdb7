"""The commands that fit, and those that analyse a fit."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.family import FamilySource
from sbml_infer.cli.options import option
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.cli.running import Running, Start, configured
from sbml_infer.errors import Error


class Optimiser(StrEnum):
    Search = "search"
    Multistart = "multistart"
    Annealing = "annealing"
    EvolutionStrategy = "evolution"
    CmaEs = "cma-es"
    MultipleShooting = "shooting"
    MixedEffects = "mixed-effects"


_count = partial(option, "The optimiser", metavar="N")


def fit(
    source: ProblemSource,
    running: Running,
    method: Annotated[
        Optimiser | None, option("The optimiser", "The default is search, or mixed-effects for individuals.")
    ] = None,
    start: Start = None,
    descents: Annotated[int | None, _count("For search, set the most descents.")] = None,
    repeats: Annotated[
        int | None, _count("For search, stop once this many starts agree on the best.")
    ] = None,
    starts: Annotated[
        int | None, _count("For multistart, shooting and mixed-effects, set the number of starts.")
    ] = None,
    segments: Annotated[
        int | None, _count("For shooting, set the number of segments in each experiment.")
    ] = None,
    populations: Annotated[
        int | None, _count("For annealing and evolution, set the number of independent populations.")
    ] = None,
    generations: Annotated[
        int | None, _count("For evolution and cma-es, set the generations of each population.")
    ] = None,
) -> None:
    """Find the parameter values that explain the data best, with their intervals."""
    optimiser = configured(
        method or (Optimiser.MixedEffects if source.has_individuals else Optimiser.Search),
        descents=descents,
        repeats=repeats,
        starts=starts,
        segments=segments,
        populations=populations,
        generations=generations,
    )
    running.show(running.run(si.fit, source.load(), method=optimiser, start=source.start(start)))


def _fitted(
    problem: "si.Problem", running: Running, start: "si.Result | None" = None, subfolder: str = "fit"
) -> Any:
    """The fit that an analysis begins from: a new one, or `start`, polished on this problem."""
    method = None if start is None or problem.has_individuals else si.Multistart(starts=0)
    return running.run(si.fit, problem, method=method, start=start, subfolder=subfolder)


def _without_individuals(problem: "si.Problem", command: str) -> "si.Problem":
    """Refuses before the fit, which may be long."""
    from sbml_infer.problem.population import not_for_individuals

    if problem.has_individuals:
        raise not_for_individuals(f"The command {command}", "Use fit, sample or compare.")
    return problem


def _analyse(
    analysis: Callable[..., Any],
    problem: "si.Problem",
    running: Running,
    start: "si.Result | None",
    **settings: Any,
) -> None:
    """Fit, then run the analysis of that fit and print it."""
    if running.out and (running.out / "run.json").exists() and not (running.out / "fit").exists():
        raise Error(f"{running.out} holds another run. To go on from it, give it in place of the problem.")
    fit = _fitted(_without_individuals(problem, analysis.__name__), running, start)
    running.show(running.run(analysis, fit, **settings))


def _conclude(result: "si.Result", running: Running) -> None:
    """Print a result. One that needed no run of its own still leaves its report in --out."""
    if running.out and result.run is None:
        result.report(running.out / "report.html")
    running.show(result)


def profile(
    source: ProblemSource,
    running: Running,
    start: Start = None,
    parameter: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Give a parameter to profile. The default is all.")
    ] = None,
    level: Annotated[float, typer.Option(help="Give the intervals' confidence level.")] = 0.95,
) -> None:
    """Find which parameters the data determine, by profile likelihoods. It fits first, unless given a run
    folder."""
    from sbml_infer.analysis.profiles import Profiling

    problem = source.load()
    Profiling.of(problem, parameter, level)  # a mistake shows before the fit, not after it
    _analyse(si.profile, problem, running, source.start(start), parameters=parameter, level=level)


def reduce(
    source: ProblemSource,
    running: Running,
    start: Start = None,
    level: Annotated[
        float, typer.Option(help="Give the level of the tests that each step must pass.")
    ] = 0.95,
) -> None:
    """Take out what the data do not determine, step by step. It fits first, unless given a run folder."""
    from sbml_infer.methods.method import require_level

    require_level(level)
    _analyse(si.reduce, source.load(), running, source.start(start), level=level)


def bootstrap(
    source: ProblemSource,
    running: Running,
    start: Start = None,
    replicates: Annotated[
        int, typer.Option(min=40, help="Say how many data sets to simulate and fit.")
    ] = 1000,
) -> None:
    """Find intervals from fits to simulated data sets. It fits first, unless it is given a run folder."""
    _analyse(si.bootstrap, source.load(), running, source.start(start), replicates=replicates)


def sensitivity(
    source: ProblemSource,
    running: Running,
    start: Start = None,
    sobol: Annotated[
        int | None,
        typer.Option(
            metavar="SAMPLES",
            help="Compute Sobol indices over the priors instead. Give a power of 2, such as 4096.",
        ),
    ] = None,
) -> None:
    """Show how much each parameter moves each observable. It fits first, unless it is given a run folder."""
    if sobol is None:
        problem = _without_individuals(source.load(), "sensitivity")
        _conclude(si.sensitivity(_fitted(problem, running, source.start(start))), running)
    elif start is None:
        running.show(running.run(si.sobol, source.load(), samples=sobol))
    else:
        raise Error("Sobol indices range over the priors, so --start has no effect on them. Leave it out.")


def compare(
    source: ProblemSource,
    running: Running,
    family: FamilySource,
    criterion: Annotated[
        str | None,
        option(
            "A family", "Rank by AIC, AICc or BIC. The default is the file's, or else AICc.", metavar="NAME"
        ),
    ] = None,
    models: Annotated[
        int | None,
        option(
            "A family",
            "Fit at most so many models. A larger family is searched. The default is 2,000.",
            min=1,
        ),
    ] = None,
    test: Annotated[
        bool,
        typer.Option("--test", help="Make the likelihood-ratio test of the first model against the second."),
    ] = False,
    replicates: Annotated[
        int | None,
        typer.Option(min=19, help="Make that test by parametric bootstrap, for models not nested."),
    ] = None,
) -> None:
    """Fit several problems, or a family, to the same data, and compare them by AIC, AICc and BIC."""
    from sbml_infer.analysis.comparison import require_comparable
    from sbml_infer.runs.display import say

    problems, test = family.load(source), test or replicates is not None
    if isinstance(problems, si.Family):
        if test:
            raise Error("A likelihood-ratio test takes two problems, not a family. Leave out --test.")
        settings: dict[str, Any] = {"criterion": criterion, "prior": family.weights(), "models": models}
        return running.show(running.run(si.compare, problems, **settings))
    if criterion or models or family.prior:
        raise Error("--criterion, --models and --prior need a family: add --optional, or leave them out.")
    if len(problems) < 2 or (test and len(problems) > 2):
        raise Error(f"Give {'two' if test else 'two or more'} PEtab files, or as many models and one table.")
    require_comparable(problems)
    fits = {
        name: _fitted(problem, running, subfolder=f"fit-{i}")
        for i, (name, problem) in enumerate(problems.items(), 1)
    }
    for name, one in () if running.quiet else fits.items():
        say(f"The fit of {name} is in {one.run.folder}")
    if test:
        result = running.run(
            si.likelihood_ratio_test, *fits.values(), replicates=replicates, names=tuple(fits)
        )
    else:
        result = si.compare(fits)
    _conclude(result, running)
