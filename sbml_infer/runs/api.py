"""The three things that users ask for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from sbml_infer.errors import Error
from sbml_infer.runs.driver import RunOptions, run


def fit(problem: Any, method: Any = None, **options: Unpack[RunOptions]) -> Any:
    """The parameter values that explain the data best.

    `start` is a result, values by id, or rows of values. `seed` makes the run repeatable. `out` is a folder
    that keeps the run, and from which the same call resumes. `workers` is a number of cores (all by default)
    or a Dask client. `progress=False` hides the bar.
    """
    from sbml_infer import fitting

    if _comes_from(method, "sampling", "selection"):
        raise Error(f"{type(method).__name__} draws from a posterior. Give it to si.sample, not to si.fit.")
    return run(fitting.default() if method is None else method, _single(problem), **options)


def sample(problem: Any, method: Any = None, **options: Unpack[RunOptions]) -> Any:
    """Draws from the posterior. The options are those of `fit`."""
    from sbml_infer import sampling

    if _comes_from(method, "fitting"):
        raise Error(f"{type(method).__name__} finds the best point. Give it to si.fit, not to si.sample.")
    return run(sampling.default() if method is None else method, _single(problem), **options)


def select(problems: Mapping[str, Any], method: Any = None, **options: Unpack[RunOptions]) -> Any:
    """The probabilities of rival problems, given by name. The options are those of `fit`."""
    from sbml_infer import selection

    if not (isinstance(problems, Mapping) and problems):
        raise Error('select takes problems by name, as in select({"a": problem_a, "b": problem_b}).')
    by_name = {str(name): _single(problem) for name, problem in problems.items()}
    return run(selection.for_models(method), by_name, **options)


def _comes_from(method: Any, *packages: str) -> bool:
    return type(method).__module__.startswith(tuple(f"sbml_infer.{package}." for package in packages))


def _single(problem: Any) -> Any:
    if not hasattr(problem, "space"):
        raise Error(
            f"A {type(problem).__name__} is not a problem. "
            'Make one with Problem(model, data, priors) or Problem.load("problem.yaml").'
        )
    return problem
