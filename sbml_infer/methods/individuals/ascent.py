"""Newton's method on the marginal likelihood, whose derivatives are differences with the same draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import Spread
from sbml_infer.methods.optimize.descent import Descent, descend
from sbml_infer.methods.optimize.objective import Objective, prior_derivatives, units
from sbml_infer.methods.target import Hierarchical
from sbml_infer.problem.cohort import THOROUGH, pooled
from sbml_infer.problem.likelihood import Linearization
from sbml_infer.problem.space import Space

STEP = 0.2  # of the differences, in standard errors: far above the solver's noise
BLOCK = 16  # rows in a worker's block


@dataclass(frozen=True)
class Integral:
    """How the effects are integrated out."""

    draws: int = 0  # in each of two replicates; none for Laplace's approximation
    seed: int = 0


@dataclass(frozen=True)
class Ascent:
    position: Floats
    effects: Floats  # each individual's mode
    information: Floats  # observed, with respect to position
    searches: int = 1  # how many independent ones led here
    cost: float = math.inf
    gain: float = math.inf  # in the last iteration
    radius: float = 0.3
    iterations: int = 0
    noise: float = 0.0  # how far other draws would move the optimum, in standard errors

    @classmethod
    def at(cls, target: Hierarchical, position: Floats, searches: int) -> Ascent:
        space = target.space
        size = np.where(space.log_scale, 1, np.abs(position) + 10 * space.least_sizes)
        guess = np.diag((0.1 * np.minimum(units(space), size)) ** -2.0)
        return cls(position, np.zeros(target.cohort.shape), guess, searches)

    def advance(
        self, target: Hierarchical, integral: Integral, rng: np.random.Generator, spread: Spread, fully: bool
    ) -> Ascent:
        """One iteration. Unless `fully`, the curvature keeps its axes, which saves most of the solves."""
        space, cohort = target.space, target.cohort
        theta = space.theta(self.position)
        tries, among = 3 * (fully or not self.iterations), max(min(2 * integral.draws, 4 * THOROUGH), 8)
        effects = cohort.best_effects(theta, self.effects, tries, rng, among)
        for shrinking in (1, 0.1, 0.01):  # next to where the model fails
            centre, axes = _stencil(space, self.position, self.information, shrinking)
            i, j = np.triu_indices(len(space) * fully, 1)
            moves = np.vstack([axes, axes[i] + axes[j]])
            points = np.vstack([self.position, centre, centre + moves, centre - moves])
            parts = _in_blocks(target, space.theta(points), effects, integral, spread)
            if np.isfinite(values := pooled(parts).sum(axis=1)).all():
                break
        else:
            return replace(self, gain=0.0, noise=math.inf, iterations=self.iterations + 1)
        ahead, behind = values[2:].reshape(2, -1) - values[1]
        bends, size = -(ahead + behind), len(space)
        curvature = np.diag(bends[:size])
        curvature[i, j] = curvature[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
        inverse = np.asarray(np.linalg.inv(axes), float)
        slope = (ahead - behind)[:size] / 2 - curvature @ inverse.T @ (self.position - centre)
        # A saddle is left along its slope, and says nothing of its parameters.
        steering, stretch = _unstretched(curvature, inverse, np.abs), space.stretch(theta)
        if not cohort.is_possible(space.theta(points), margin=1e-3).all():
            # Where correlations can rise no further the likelihood has an edge, so they count as known.
            kept = inverse.T * ~np.isin(space.ids, list(cohort.population.correlations)) @ axes.T
            curvature = kept.T @ curvature @ kept
        information = _unstretched(curvature, inverse, lambda sizes: np.maximum(sizes, 0))
        local = Linearization(
            theta[None],
            values[:1],
            (inverse @ slope / stretch)[None],
            (steering / np.outer(stretch, stretch))[None],
        )
        costs = -values - space.log_shapes(space.theta(points)).sum(axis=1)
        start = Descent(self.position[None], costs[:1], np.array([self.radius]), *np.zeros((2, 1), int))
        end = descend(Objective(_Near(target, effects, integral, local)), start, 1)
        # Where a spread is 0 the slope vanishes, but a point of the stencil shows whether to leave.
        points, costs = np.vstack([end.position, points]), np.append(end.cost, costs)
        best = cohort.possible(space.theta(points[[costs.argmin()]]))[0]
        scores = np.diff(parts[:, 2:].reshape(len(parts), 2, len(moves), -1)[:, :, :size], axis=1)[:, 0] / 2
        with np.errstate(invalid="ignore"):
            noise = np.linalg.norm(np.nan_to_num(scores[0] - scores[-1], nan=1, posinf=1, neginf=-1), axis=1)
        return replace(
            self,
            position=space.position(best),
            effects=effects,
            information=information if integral.draws else steering,
            cost=float(costs.min()),
            # A gain that the next iteration does not find again was an error of the approximation.
            gain=float(costs[1] - costs.min()) * (costs[1] < self.cost + self.gain or self.gain > 1),
            radius=max(float(end.radius[0]), 1e-3),
            iterations=self.iterations + 1,
            noise=float((noise / 2 / np.sqrt(np.maximum(bends[:size], STEP**2))).max()),
        )


@dataclass(frozen=True)
class _Near:
    """The marginal likelihood as a target for one iteration of a descent."""

    target: Hierarchical
    effects: Floats
    integral: Integral
    local: Linearization

    @property
    def space(self) -> Space:
        return self.target.space

    def log_likelihood(self, theta: Floats, measured: Floats | None = None) -> Floats:
        return pooled(_marginals(self.target, (theta, self.effects, self.integral))).sum(axis=1)

    def linearize(self, theta: Floats, measured: Floats | None = None) -> Linearization:
        return self.local


def covariance(space: Space, position: Floats, information: Floats) -> Floats:
    """Of positions, kept within about a third of a long step."""
    priors = prior_derivatives(space, position, expected=True)[1]
    return np.asarray(np.linalg.inv(information + np.diag(priors + (3 / units(space)) ** 2)), float)


def _unstretched(curvature: Floats, inverse: Floats, mend: Callable[[Floats], Floats]) -> Floats:
    """A curvature along the stencil's axes as one of positions, with its eigenvalues mended."""
    sizes, vectors = np.linalg.eigh(curvature)
    return (inverse @ vectors * mend(sizes)) @ (inverse @ vectors).T


def _stencil(space: Space, position: Floats, information: Floats, shrinking: float) -> tuple[Floats, Floats]:
    """A centre, and steps along independent directions, of which any two stay within the bounds."""
    wide, (lower, upper) = covariance(space, position, information), space.position_bounds
    is_free = np.minimum(position - lower, upper - position) > 2 * STEP * np.sqrt(np.diag(wide))
    # A parameter next to a bound is moved alone, about a point further in.
    precision = np.linalg.inv(wide) * (np.outer(is_free, is_free) | np.eye(len(space), dtype=bool))
    axes = STEP * shrinking * np.linalg.inv(np.linalg.cholesky(precision))
    reach = np.sort(np.abs(axes), axis=0)[-2:].sum(axis=0)
    return np.clip(position, lower + reach, upper - reach), axes


def _in_blocks(
    target: Hierarchical, theta: Floats, effects: Floats, integral: Integral, spread: Spread
) -> Floats:
    size = min(target.cohort.rows_at_once(integral.draws), BLOCK)
    blocks = [(rows, effects, integral) for rows in np.array_split(theta, -(-len(theta) // size))]
    return np.concatenate(spread(_marginals, blocks), axis=1)


def _marginals(target: Hierarchical, block: tuple[Floats, Floats, Integral]) -> Floats:
    """Laplace's approximation needs exact modes, and importance sampling only rough ones."""
    (theta, effects, integral), cohort = block, target.cohort
    modes = cohort.modes(theta, effects, 6, 0.1 if integral.draws else 2e-4)
    return cohort.marginals(modes, integral.draws, integral.seed)
