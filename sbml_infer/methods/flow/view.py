"""A target as the chains see it: under some priors, and perhaps in straightened coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.method import Spread
from sbml_infer.methods.metropolis import Points
from sbml_infer.methods.proposals.straightening import Straightening
from sbml_infer.methods.target import Tractable, row_blocks
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space


@dataclass(frozen=True)
class Visited:
    position: Floats
    log_likelihood: Floats

    @classmethod
    def join(cls, parts: Sequence[Visited]) -> Visited:
        return cls(
            np.concatenate([x.position for x in parts]), np.concatenate([x.log_likelihood for x in parts])
        )

    def __getitem__(self, rows: Any) -> Visited:
        return Visited(self.position[rows], self.log_likelihood[rows])

    def __len__(self) -> int:
        return len(self.position)

    def some(self, count: int, rng: np.random.Generator) -> Visited:
        return self[rng.choice(len(self), count, replace=len(self) < count)]

    @property
    def start(self) -> tuple[Floats, Floats]:
        return self.position, self.log_likelihood


@dataclass(frozen=True)
class View:
    """Its own prior times its own likelihood is the posterior under `priors`, with the same evidence."""

    target: Tractable
    priors: Space
    straightening: Straightening | None = None

    @cached_property
    def space(self) -> Space:
        return self.straightening.space(self.priors) if self.straightening else self.priors

    @property
    def solves(self) -> int:
        """For each likelihood."""
        return self.straightening.solves if self.straightening else 1

    def log_likelihood(self, theta: Floats) -> Floats:
        if not self.straightening:
            return self.target.log_likelihood(theta)
        assert isinstance(self.target, Problem)
        point = self.space.position(theta)
        return self.straightening.log_posterior(self.target, self.priors, point) - self.space.log_prior(point)

    def blocks(self, count: int, most: int = 256) -> list[Ints]:
        return row_blocks(self.target, count, self.solves, most)

    def each(self, spread: Spread, function: Callable[[View, Any], Any], jobs: Sequence[Any]) -> list[Any]:
        return spread(_in_view, [(self.priors, self.straightening, function, job) for job in jobs])

    def in_turn(self, function: Callable[[Any, Any], Any], blocks: Sequence[Any]) -> list[Any]:
        """A `Spread` for where no workers are at hand."""
        return [function(self.target, block) for block in blocks]

    def visited(self, theta: Floats, spread: Spread) -> Visited:
        """Those rows of the target's parameters that are possible."""
        return Visited.join(self.each(spread, _visited, [theta[x] for x in self.blocks(len(theta), 1024)]))

    def restored(self, points: Visited, spread: Spread) -> Visited:
        """As positions under `priors`, with the target's own likelihood."""
        if not self.straightening:
            return points
        return Visited.join(self.each(spread, _restored, [points[x] for x in self.blocks(len(points), 1024)]))


def _in_view(target: Tractable, job: tuple[Space, Straightening | None, Callable[..., Any], Any]) -> Any:
    priors, straightening, function, block = job
    with np.errstate(all="ignore"):
        return function(View(target, priors, straightening), block)


def _visited(view: View, theta: Floats) -> Visited:
    position = view.priors.position(theta)
    position = position[np.isfinite(position).all(axis=1)]
    if view.straightening:
        assert isinstance(view.target, Problem)
        position = view.straightening.point(view.target, view.priors, position)[0]
    log_likelihood = Points.at(view, position).log_likelihood
    return Visited(position, log_likelihood)[np.isfinite(log_likelihood)]


def _restored(view: View, points: Visited) -> Visited:
    assert view.straightening and isinstance(view.target, Problem)
    position, log_stretch = view.straightening.position(view.target, view.priors, points.position)
    position = position.clip(*view.priors.position_bounds)
    log_posterior = view.space.log_prior(points.position) + points.log_likelihood - log_stretch
    return Visited(position, log_posterior - view.priors.log_prior(position))
