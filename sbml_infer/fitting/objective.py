"""What a fit minimises: minus the log-likelihood and the priors' shapes, as a function of position."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.problem.nuisance import Nuisance
from sbml_infer.problem.priors import Laplace
from sbml_infer.problem.space import Space

DECADE = math.log(10)
_NUISANCES: WeakKeyDictionary[Any, Nuisance] = WeakKeyDictionary()


def nuisance_of(target: Any) -> Nuisance | None:
    """The closed forms of a target that has a measurement model."""
    if not hasattr(target, "measurement"):
        return None
    if target not in _NUISANCES:
        _NUISANCES[target] = Nuisance(target)
    return _NUISANCES[target]


def draw(space: Space, rng: np.random.Generator, count: int) -> Floats:
    """Positions to start from."""
    return space.position(space.starts(rng.random((count, len(space)))))


@lru_cache(maxsize=16)
def extent(space: Space) -> Floats:
    """Where positions range (2, d): between their bounds, or else over nearly all of their starts."""
    bulk = space.position(space.starts(np.outer([1e-3, 1 - 1e-3], np.ones(len(space)))))
    flat = [prior.flat for prior in space.priors] & np.isfinite(space.position_bounds)
    return np.where(flat, space.position_bounds, bulk)


def spans(space: Space) -> Floats:
    return extent(space)[1] - extent(space)[0]


def units(space: Space) -> Floats:
    """A long step in each position: a decade, or a quarter of the range."""
    return np.minimum(np.where(space.log_scale, DECADE, np.inf), spans(space) / 4)


def prior_derivatives(space: Space, position: Floats, expected: bool = False) -> tuple[Floats, Floats]:
    """The slope and curvature that the priors add to the cost.

    A Laplace prior has no curvature. It gets that of the parabola which touches it from above or, if
    `expected`, its Fisher information.
    """
    if all(prior.flat for prior in space.priors):
        return np.zeros_like(position), np.zeros_like(position)
    step = 1e-4 * units(space)
    lower, upper = space.position_bounds
    centre = np.clip(position, lower + 2 * step, upper - 2 * step)
    below, at, above = (-space.log_shapes(space.theta(centre + side * step)) for side in (-1, 0, 1))
    slope = (above - below) / (2 * step)
    curvature = np.maximum((above - 2 * at + below) / step**2, 0)
    for i, prior in enumerate(space.priors):
        if not isinstance(prior, Laplace):
            continue
        if expected:
            theta = space.theta(position)
            rate = space.stretch(theta)[..., i] / (theta[..., i] if prior.logarithmic else 1)
            curvature[..., i] = (rate / prior.scale) ** 2
        else:
            distance = np.maximum(at[..., i] - math.log(2 * prior.scale), 1e-6)
            curvature[..., i] = np.maximum(curvature[..., i], slope[..., i] ** 2 / distance)
    return slope, curvature


@dataclass(frozen=True)
class Objective:
    """`measured` gives each row its own data, and `held` its own parameters that must not move."""

    target: Any
    measured: Floats | None = None
    held: Bools | None = None

    def rows(self, index: Ints) -> Objective:
        return replace(
            self,
            measured=None if self.measured is None else self.measured[index],
            held=None if self.held is None else self.held[index],
        )

    def cost(self, position: Floats) -> tuple[Floats, Floats]:
        """The positions, with closed-form parameters solved, and their costs: infinite for a failure."""
        space = self.target.space
        theta = space.theta(position)
        if (nuisance := nuisance_of(self.target)) and nuisance.solved.any():
            theta, value = nuisance.solve(theta, self.target.outputs(theta), self.measured, self.held)
            position = np.where(nuisance.solved, space.position(theta), position)
        else:
            value = self.target.log_likelihood(theta, **self._data())
        cost = -value - space.log_shapes(theta).sum(axis=-1)
        return position, np.where(np.isfinite(cost), cost, np.inf)

    def derivatives(self, position: Floats) -> tuple[Floats, Floats]:
        """The cost's gradient and its Gauss-Newton curvature, as the closed-form parameters follow along.

        Both are 0 for those parameters, for held ones, and where the model has no derivative.
        """
        space, nuisance = self.target.space, nuisance_of(self.target)
        theta = space.theta(position)
        local = self.target.linearize(theta, **self._data(), **({"reweigh": True} if nuisance else {}))
        stretch = space.stretch(theta)
        slope, bend = prior_derivatives(space, position)
        with np.errstate(all="ignore"):
            curvature = local.information * stretch[:, :, None] * stretch[:, None, :]
            np.einsum("rii->ri", curvature)[...] += bend
            gradient = slope - local.gradient * stretch
        free = np.isfinite(gradient) & np.isfinite(np.einsum("rii->ri", curvature))
        if self.held is not None:
            free &= ~self.held
        if nuisance and nuisance.solved.any():
            inside = (position > space.position_bounds[0]) & (position < space.position_bounds[1])
            curvature = _eliminate(_only(curvature, free & (inside | ~nuisance.solved)), nuisance.solved)
            free &= ~nuisance.solved
        return np.where(free, gradient, 0), _only(curvature, free)

    def _data(self) -> dict[str, Floats]:
        return {} if self.measured is None else {"measured": self.measured}


def _only(curvature: Floats, kept: Bools) -> Floats:
    return np.where(kept[:, :, None] & kept[:, None, :] & np.isfinite(curvature), curvature, 0)


def _eliminate(curvature: Floats, solved: Bools) -> Floats:
    """The Schur complement: the curvature that is left when the `solved` parameters adapt."""
    scale = np.sqrt(np.einsum("rii->ri", curvature)[:, solved, None]) + 1e-150
    cross = curvature[:, solved] / scale
    inner = cross[:, :, solved] / scale.transpose(0, 2, 1) + 1e-12 * np.eye(solved.sum())
    return curvature - cross.transpose(0, 2, 1) @ np.linalg.solve(inner, cross)
