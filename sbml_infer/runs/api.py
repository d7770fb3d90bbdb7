"""The three things that users ask for."""

from typing import Any

from sbml_infer.runs.driver import run


def fit(problem: Any, method: Any = None, **options: Any) -> Any:
    return run(method, problem, **options)


def sample(problem: Any, method: Any = None, **options: Any) -> Any:
    return run(method, problem, **options)


def select(problems: Any, method: Any = None, **options: Any) -> Any:
    return run(method, problems, **options)
