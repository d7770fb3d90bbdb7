"""The three things that users ask for. Each imports its methods on first use, which keeps start-up short."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import sbml_infer as si
from sbml_infer.errors import Error
from sbml_infer.methods.method import Method
from sbml_infer.methods.target import has_likelihood
from sbml_infer.problem.checks import refuse_impossible
from sbml_infer.problem.problem import Problem
from sbml_infer.runs.driver import RunOptions, run

if TYPE_CHECKING:
    from sbml_infer.problem.stochastic import Stochastic
    from sbml_infer.results.choice import Choice
    from sbml_infer.results.fit import Fit
    from sbml_infer.results.posterior import Posterior


def fit(problem: Problem, method: Method | None = None, **options: Unpack[RunOptions]) -> Fit:
    """The parameter values that explain the data best. The default method is `Search()`.

    `start` is a result, values by id, or rows of values. `seed` makes the run repeatable. `out` is a folder
    that keeps the run, and from which the same call resumes. `workers` is a number of cores (all by default)
    or a Dask client. `progress=False` hides the bar.
    """
    if _comes_from(method, "methods.mcmc", "methods.smc", "methods.abc"):
        raise Error(f"{type(method).__name__} draws from a posterior. Give it to si.sample, not to si.fit.")
    return run(si.Search() if method is None else method, _estimable(problem, method), **options)


def sample(
    problem: Problem | Stochastic, method: Method | None = None, **options: Unpack[RunOptions]
) -> Posterior:
    """Draws from the posterior, by default with `PopulationMcmc()`, or `AbcSmc()` for a stochastic problem.

    The options are those of `fit`.
    """
    if _comes_from(method, "methods.optimize"):
        raise Error(f"{type(method).__name__} finds the best point. Give it to si.fit, not to si.sample.")
    if method is None:
        method = si.PopulationMcmc() if has_likelihood(checked(problem)) else si.AbcSmc()
    return run(method, _estimable(problem, method), **options)


def select(
    problems: Mapping[str, Problem | Stochastic], method: Method | None = None, **options: Unpack[RunOptions]
) -> Choice:
    """Rival problems' probabilities, by default with `TemperedSmc()`, or `AbcSmc()` if one is stochastic.

    The options are those of `fit`.
    """
    from sbml_infer.methods.selection import for_models

    if not (isinstance(problems, Mapping) and problems):
        raise Error('select takes problems by name, as in select({"a": problem_a, "b": problem_b}).')
    rivals = {str(name): checked(problem) for name, problem in problems.items()}
    if method is None:
        method = si.TemperedSmc() if all(map(has_likelihood, rivals.values())) else si.AbcSmc()
    return run(for_models(method), rivals, **options)


def checked(problem: Any) -> Any:
    if not hasattr(problem, "space"):
        raise Error(
            f"A {type(problem).__name__} is not a problem. "
            'Make one with Problem(model, data, priors) or Problem.load("problem.yaml").'
        )
    return problem


def _estimable(problem: Any, method: Any) -> Any:
    if not len(checked(problem).space):
        raise Error("The problem has nothing to estimate. Name ids with priors= or --estimate.")
    if isinstance(problem, Problem) and not _comes_from(method, "methods.abc"):
        refuse_impossible(problem)
    return problem


def _comes_from(method: Any, *packages: str) -> bool:
    return type(method).__module__.startswith(tuple(f"sbml_infer.{package}." for package in packages))
