"""Individuals whose parameters scatter about typical values, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import Expr, apply


@dataclass(frozen=True)
class Effect:
    """An individual's value is the typical one times exp(eta), or plus eta. Eta is normal, with mean 0."""

    id: str
    typical: tuple[str, ...]  # the estimated or fixed parameters that it moves: the id, or its groups' own
    spread: str  # the parameter that is eta's SD
    logarithmic: bool


@dataclass(frozen=True)
class Population:
    individuals: dict[str, str]  # by experiment. All others, as those of a prediction, are one individual's
    effects: tuple[Effect, ...]
    correlations: dict[str, tuple[int, int]] = field(default_factory=dict)  # each parameter's two effects

    @property
    def ids(self) -> list[str]:
        """The spreads and correlations."""
        return [*(effect.spread for effect in self.effects), *self.correlations]

    def of(self, experiments: Iterable[str]) -> list[str]:
        """The individual of each."""
        return [self.individuals.get(name, "") for name in experiments]

    def moved(self, values: Mapping[str, Expr], etas: Sequence[Expr]) -> dict[str, Expr]:
        """The typical `values`, as those of an individual with these effects."""
        return dict(values) | {
            name: values[name] * apply("exp", eta) if effect.logarithmic else values[name] + eta
            for effect, eta in zip(self.effects, etas, strict=True)
            for name in effect.typical
            if name in values
        }


def not_for_individuals(what: str, remedy: str) -> Unsupported:
    return Unsupported(f"{what} does not apply to a problem with individuals. {remedy}")
