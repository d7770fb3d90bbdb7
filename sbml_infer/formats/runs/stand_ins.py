"""What is stored of a target that is code, such as an analytic one, and not a `Problem`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Parameter, Space
from sbml_infer.problem.stochastic import Stochastic


@dataclass(frozen=True)
class StoredTarget:
    """Enough to read a result's estimates by name."""

    kind: str
    parameters: tuple[Parameter, ...]

    @cached_property
    def space(self) -> Space:
        return Space(self.parameters)


def storable(subject: Any) -> Any:
    if isinstance(subject, Mapping):
        return {name: storable(target) for name, target in subject.items()}
    if isinstance(subject, Problem | Stochastic):
        return subject
    return StoredTarget(type(subject).__name__, subject.space.parameters)
