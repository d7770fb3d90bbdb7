"""What a fit minimises: minus the log-likelihood and the priors' shapes, as a function of position."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.target import Differentiable, Target
from sbml_infer.problem.nuisance import Nuisance
from sbml_infer.problem.priors import Laplace
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

DECADE = math.log(10)
LARGEST_JACOBIAN = 200_000  # numbers in a row; above it, descents keep only the curvature
_NUISANCES: WeakKeyDictionary[Problem, Nuisance] = WeakKeyDictionary()


def nuisance_of(problem: Problem) -> Nuisance:
    if problem not in _NUISANCES:
        _NUISANCES[problem] = Nuisance(problem)
    return _NUISANCES[problem]


def estimates_noise(target: Target) -> bool:
    return isinstance(target, Problem) and bool(
        nuisance_of(target).noise.any() or target.likelihood.integrates_widths
    )


def draw(space: Space, rng: np.random.Generator, count: int) -> Floats:
    """Positions to start from."""
    return space.position(space.draw_starts(rng, count))


@lru_cache(maxsize=16)
def extent(space: Space) -> Floats:
    """Where positions range (2, d): between their bounds, or else over nearly all of their starts."""
    bulk = space.position(space.start_quantile([[1e-3], [1 - 1e-3]]))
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
class Expansion:
    """The cost around each row, as the closed-form parameters follow along.

    Derivatives are 0 for those parameters, for held ones, and where the model has none.
    """

    gradient: Floats
    curvature: Floats  # Gauss-Newton's
    jacobian: Floats | None = None  # (rows, d, points): of the predictions, on the scale of their noise
    errors: Floats | None = None
    weights: Floats | None = None

    def bending(self, moves: Floats, errors: Floats) -> Floats:
        """What the gradient gains because predictions curve, from the `errors` after `moves` (rows, k, d)."""
        assert not (self.jacobian is None or self.errors is None or self.weights is None)
        surprise = self.errors[:, None] - errors - moves @ self.jacobian
        return (surprise * self.weights[:, None]) @ self.jacobian.transpose(0, 2, 1)


@dataclass(frozen=True)
class Objective:
    """`measured` gives each row its own data, and `held` its own parameters that must not move.

    Without `closed_form`, scale and noise parameters are like any others, and are not solved for.
    """

    target: Differentiable
    measured: Floats | None = None
    held: Bools | None = None
    closed_form: bool = True

    def rows(self, index: Ints) -> Objective:
        return replace(
            self,
            measured=None if self.measured is None else self.measured[index],
            held=None if self.held is None else self.held[index],
        )

    def cost(self, position: Floats) -> tuple[Floats, Floats]:
        """The positions, with closed-form parameters solved, and their costs: infinite for a failure."""
        return self.trial(position)[:2]

    def trial(self, position: Floats) -> tuple[Floats, Floats, Floats | None]:
        """As `cost`, and the errors of the predictions if the target has a measurement model."""
        space, errors = self.target.space, None
        theta = space.theta(position)
        if isinstance(self.target, Problem):
            nuisance = nuisance_of(self.target)
            outputs = self.target.predictor.outputs(theta)
            held = self.held if self.closed_form else np.ones(theta.shape, bool)
            theta, value, errors = nuisance.solve(theta, outputs, self.measured, held)
            position = np.where(nuisance.solved, space.position(theta), position)
        else:
            value = self.target.log_likelihood(theta, self.measured)
        cost = -value - space.log_shapes(theta).sum(axis=-1)
        return position, np.where(np.isfinite(cost), cost, np.inf), errors

    def expand(self, position: Floats, rough: bool = False) -> Expansion:
        """`rough` derivatives are cheaper, and good enough to steer all but a descent's last steps."""
        space = self.target.space
        theta = space.theta(position)
        stretch = space.stretch(theta)
        slope, bend = prior_derivatives(space, position)
        with np.errstate(all="ignore"):
            local = self.linearized(theta, rough)
            gradient = slope + local.gradient * stretch
            curvature = local.curvature * stretch[:, :, None] * stretch[:, None, :]
            np.einsum("rii->ri", curvature)[...] += bend
            free = np.isfinite(gradient) & np.isfinite(np.einsum("rii->ri", curvature))
            if self.held is not None:
                free &= ~self.held
            jacobian = local.jacobian
            if jacobian is not None:
                jacobian = np.where(free[:, :, None], jacobian * stretch[:, :, None], 0)
            target = self.target
            if (
                self.closed_form
                and isinstance(target, Problem)
                and (solved := nuisance_of(target).solved).any()
            ):
                inside = (position > space.position_bounds[0]) & (position < space.position_bounds[1])
                curvature = _only(curvature, free & (inside | ~solved))
                following = _following(curvature, solved)
                curvature = curvature - following @ curvature[:, solved]
                if jacobian is not None:
                    jacobian = jacobian - following @ jacobian[:, solved]
                free &= ~solved
        return replace(
            local, gradient=np.where(free, gradient, 0), curvature=_only(curvature, free), jacobian=jacobian
        )

    def linearized(self, theta: Floats, rough: bool = False) -> Expansion:
        """With respect to theta."""
        if not isinstance(target := self.target, Problem):
            found = target.linearize(theta, self.measured)
        elif len(target.measured) * len(target.space) > LARGEST_JACOBIAN:
            found = target.linearize(theta, self.measured, reweigh=True)
        else:
            return self._with_jacobian(target, theta, rough)
        return Expansion(-found.gradient, found.information)

    def _with_jacobian(self, problem: Problem, theta: Floats, rough: bool) -> Expansion:
        likelihood = problem.likelihood
        predicted, noise, jacobians = problem.predictor.differentiate(theta, rough)
        gradient, information = likelihood.derivatives(predicted, noise, jacobians, self.measured, True)
        errors = likelihood.errors(predicted, self.measured)
        # Noise that is no sum of squares is reweighted in the curvature, so it takes no part in corrections.
        weights = likelihood.square_weights(predicted, noise, self.measured)
        jacobian = jacobians[0].dense().swapaxes(1, 2) * likelihood.stretch(predicted)[:, None]
        return Expansion(-gradient, information, jacobian, errors, weights)


def _only(curvature: Floats, kept: Bools) -> Floats:
    return np.where(kept[:, :, None] & kept[:, None, :] & np.isfinite(curvature), curvature, 0)


def _following(curvature: Floats, solved: Bools) -> Floats:
    """(rows, d, solved): how far the `solved` parameters give way when each parameter moves by 1."""
    scale = np.sqrt(np.einsum("rii->ri", curvature)[:, solved, None]) + 1e-150
    cross = curvature[:, solved] / scale
    inner = cross[:, :, solved] / scale.transpose(0, 2, 1) + 1e-12 * np.eye(solved.sum())
    return (np.linalg.solve(inner, cross) / scale).transpose(0, 2, 1)
