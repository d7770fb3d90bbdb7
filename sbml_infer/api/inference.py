"""The three things that users ask for. Each imports its methods on first use, for a quick start."""

from collections.abc import Iterable, Mapping
from typing import Unpack

import sbml_infer as si
from sbml_infer.analysis.family import Family, Odds, Weighing
from sbml_infer.api.families import shortlisted
from sbml_infer.api.invented import shared, with_room
from sbml_infer.api.runs import RunOptions, run
from sbml_infer.errors import Error
from sbml_infer.methods.method import Kind, Method
from sbml_infer.methods.target import (
    Generative,
    Target,
    Tractable,
    has_individuals,
    require,
    require_estimates,
)
from sbml_infer.problem.checks import refuse_impossible
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.stochastic import Stochastic
from sbml_infer.results.choice import Choice
from sbml_infer.results.fit import Fit
from sbml_infer.results.posterior import Posterior

_VERBS = {Kind.OPTIMIZER: "si.fit", Kind.SAMPLER: "si.sample", Kind.SELECTOR: "si.sample or si.select"}


def fit(problem: Problem, method: Method | None = None, **options: Unpack[RunOptions]) -> Fit:
    """Find the parameter values that explain the data best. The default method is `Search()`, or
    `MixedEffects()` for a problem with individuals.

    `start` is a result, values by id, or rows of values. `seed` makes the run repeatable. `out` is a folder
    that keeps the run, and from which the same call resumes. `workers` is a number of cores (all by default)
    or a Dask client. `progress=False` hides the bar.
    """
    if method is None:
        method = si.MixedEffects() if has_individuals(problem) else si.Search()
    method = _of_kind(method, "si.fit", Kind.OPTIMIZER)
    return run(method, _estimable(problem, method), **options)


def sample(
    problem: Problem | Stochastic, method: Method | None = None, **options: Unpack[RunOptions]
) -> Posterior:
    """Draw from the posterior, by default with `FlowMcmc()`, `AbcSmc()` for a stochastic problem, or
    `HierarchicalMcmc()` for one with individuals.

    The options are those of `fit`.
    """
    if method is None:
        method = si.HierarchicalMcmc() if has_individuals(problem) else _usual_selector([problem])
    method = _of_kind(method, "si.sample", Kind.SAMPLER, Kind.SELECTOR)
    return run(method, _with_room(_estimable(problem, method), method), **options)


def select(
    problems: Mapping[str, Problem | Stochastic],
    method: Method | None = None,
    *,
    prior: Mapping[str, float] | float | None = None,
    **options: Unpack[RunOptions],
) -> Choice:
    """Find rival problems' probabilities, by default with `FlowMcmc()`, or `AbcSmc()` if one is stochastic.
    `prior` gives each model's weight beforehand or, for a family, each mechanism's probability.

    The options are those of `fit`.
    """
    if not (isinstance(problems, Family) or (isinstance(problems, Mapping) and problems)):
        raise Error('select takes problems by name, as in select({"a": problem_a, "b": problem_b}).')
    odds, mechanisms = Odds.of(prior, problems), problems.mechanisms if isinstance(problems, Family) else ()
    listed, notes = shortlisted(problems, odds, options)
    rivals = {str(name): problem for name, problem in listed.items()}
    if method is None:
        method = _usual_selector(rivals.values())
    elif isinstance(method, si.Tempering):
        from sbml_infer.methods.mcmc.stepping_stone import SteppingStone

        method = SteppingStone(method)
    if isinstance(method, type) or _whole(method).kind is not Kind.SELECTOR:
        raise Error(
            f"method={method!r} is not a method that chooses among models. "
            "Give si.FlowMcmc(), si.TemperedSmc(), si.Tempering(), si.AbcSmc() or si.AbcRejection(), "
            "with the brackets."
        )
    if mechanisms or odds != Odds():
        method = Weighing(method, odds, mechanisms, notes)
    roomy = {name: _with_room(require(x, method.needs, name, "select"), method) for name, x in rivals.items()}
    return run(method, shared(roomy), **options)


def _usual_selector(targets: Iterable[Target]) -> Method:
    return si.FlowMcmc() if all(isinstance(x, Tractable) for x in targets) else si.AbcSmc()


def _with_room(target: Target, method: Method) -> Target:
    """ABC may run where there is no likelihood to fit."""
    return target if method.needs is Generative else with_room(target)


def _whole(method: Method) -> Method:
    if isinstance(method, type) or not isinstance(method, Method):
        raise Error(
            f"method={method!r}: give a method's settings, such as si.Annealing(), with the brackets. "
            "A method of your own needs kind, needs, init, step, progress and finish."
        )
    return method


def _of_kind(method: Method, verb: str, *kinds: Kind) -> Method:
    if _whole(method).kind not in kinds:
        remedy = f"Give it to {_VERBS[method.kind]}, not" if method.kind in _VERBS else "Do not give it"
        raise Error(f"{type(method).__name__} {method.kind.value}. {remedy} to {verb}.")
    return method


def _estimable(problem: Target, method: Method) -> Target:
    require_estimates(require(problem, method.needs, what=type(method).__name__))
    if isinstance(problem, Problem) and method.needs is not Generative:  # ABC can do without a likelihood
        refuse_impossible(problem)
    return problem
