"""Walkers that spread from each optimum of a search over its whole basin, along ridges and onto plateaus.

They walk along the geodesics of Fisher's metric, roughly, so their points are near the posterior but no draws
from it. They teach the first proposal, and later bear witness to basins that a sampler may have lost.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats, Ints, group
from sbml_infer.methods.mcmc.starts import farthest_apart
from sbml_infer.methods.method import Spread
from sbml_infer.methods.metropolis import Points
from sbml_infer.methods.optimize.objective import Objective
from sbml_infer.methods.proposals.coordinates import Unbounded
from sbml_infer.methods.target import Differentiable, InSpace, row_blocks
from sbml_infer.methods.weights import resample
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

WALKERS = 64
STRIDE = 20  # steps at a time
WARM, HOT = 0.8, 0.5  # powers of the likelihood. Every other walker is hot for the first half of the way.
CORRECTIONS = 3
LONGEST = 1.5  # of a step in a logarithm
ACCEPTANCE = 0.3
LEVELS = 100  # of cost, among the competitive ends of a search
MARGINS = np.array([1e-2, 1e-4, 1e-6, 1e-9])  # shares of a range, by which a start may move off its bound


@dataclass(frozen=True)
class Survey:
    """The first two axes of the last three fields run over every other step, and over walkers."""

    strides: int  # that it is to take
    step_size: Floats
    trail: Floats  # positions
    log_likelihood: Floats
    log_mass: Floats  # the density times the volume that the curvature there suggests

    @classmethod
    def around(cls, target: Differentiable, space: Space, optima: Floats, costs: Floats) -> Survey:
        """From the `competitive` rows of theta. Half of the walkers start as far apart as they can."""
        position, above = space.position(optima), costs - costs.min()
        near = np.flatnonzero(above < 12)
        apart = near[farthest_apart(position[near] / space.prior_sd, WALKERS // 2)]
        alike = (np.abs(above[:, None] - above) < 0.3).sum(axis=1)
        position = position[np.append(apart, resample(alike**-0.5 / (3 + above), WALKERS - len(apart)))]
        # The walk has no bounds, so a start on one would lie infinitely far out.
        (lower, upper), unbounded = space.position_bounds, Unbounded(space.position_bounds)
        margins = MARGINS[:, None, None] * space.prior_sd
        starts = Points.at(InSpace(target, space), position.clip(lower + margins, upper - margins))
        density = starts.log_prior + starts.log_likelihood + unbounded.log_stretch(unbounded.point(starts[0]))
        best = density.argmax(axis=0), np.arange(WALKERS)
        log_likelihood = starts.log_likelihood[best][None]
        return cls(
            2 + len(space) // 5,
            np.full(WALKERS, 0.3),
            starts.position[best][None],
            log_likelihood,
            log_likelihood,
        )

    @property
    def fraction(self) -> float:
        return 2 * (len(self.trail) - 1) / (STRIDE * self.strides)

    def advanced(
        self, target: Differentiable, space: Space, rng: np.random.Generator, spread: Spread
    ) -> Survey:
        beta = np.where((np.arange(WALKERS) % 2 == 1) & (self.fraction < 0.5), HOT, WARM)
        sizes, *columns = _strides(target, (space, self.trail[-1], self.step_size, beta), rng, spread)
        old = self.trail, self.log_likelihood, self.log_mass
        return Survey(self.strides, sizes, *map(np.concatenate, zip(old, columns, strict=True)))

    def worthwhile(self) -> Survey:
        """Without the walkers whose basins hold no mass to speak of, and without the first steps."""
        late = slice(len(self.trail) // 4, None)
        mass = self.log_mass[-len(self.trail) // 4 :].mean(axis=0)
        kept = np.isfinite(self.log_likelihood[late]).all(axis=0)
        kept &= mass >= np.where(kept, mass, -np.inf).max() - 12 - self.trail.shape[-1] / 2
        trail, log_likelihood = self.trail[late, kept], self.log_likelihood[late, kept]
        return replace(self, trail=trail, log_likelihood=log_likelihood, log_mass=self.log_mass[late, kept])


def scouting(
    target: Differentiable,
    space: Space,
    position: Floats,
    strides: int,
    rng: np.random.Generator,
    spread: Spread,
) -> Floats:
    """Positions that walkers pass, who go on from the outermost of these and of their own."""
    unit, sizes, trails = position.std(axis=0) + 1e-300, np.full(len(position), 0.3), []
    for _ in range(strides):
        rows = outermost(position / unit, space.position_bounds / unit, rng)
        moved, trail, *_ = _strides(
            target, (space, position[rows], sizes[rows], np.ones(WALKERS)), rng, spread
        )
        trails.append(np.concatenate(trail[1::2]))
        position, sizes = np.vstack([position, *trail]), np.append(sizes, np.tile(moved, len(trail)))
    return np.concatenate(trails)


def outermost(points: Floats, bounds: Floats, rng: np.random.Generator) -> Ints:
    """A row for each walker. Among many coordinates, an arm along one of them adds little to any distance,
    so most walkers start at the ends of single coordinates, where a bound leaves room."""
    room = np.abs(bounds - [points.min(axis=0), points.max(axis=0)])
    ends = np.unique(np.array([points.argmin(axis=0), points.argmax(axis=0)])[room > 0.5])
    ends = rng.permutation(ends)[: 7 * WALKERS // 8]
    return np.append(ends, farthest_apart(points, WALKERS - len(ends)))


def stride_solves(space: Space) -> int:
    """Roughly."""
    return int(WALKERS * STRIDE * (1 + CORRECTIONS + ACCEPTANCE * (1 + len(space))))


def competitive(costs: Floats, size: int, most: int = 1000) -> np.ndarray:
    """The ends of a search, best first, whose basins could make up in volume for what they lack in fit.

    Where they are too many, each level of cost takes its turn, or repeats of the best would oust the others.
    """
    order, reach = np.argsort(costs, kind="stable"), 10 + 2 * size
    order = order[costs[order] < costs.min() + reach]
    if len(order) <= most:
        return order
    turn = np.empty(len(order))
    for level in group((LEVELS * (costs[order] - costs.min()) / reach).astype(int)):
        # In the order of their finding, as rounding may favour one of two modes that fit alike.
        turn[level] = order[level].argsort().argsort()
    turn[0] = -1
    return order[np.sort(turn.argsort(kind="stable")[:most])]


class _Walkers:
    """Points in `Unbounded` coordinates, each with the model's linearisation there."""

    def __init__(self, target: Differentiable, space: Space, point: Floats) -> None:
        unbounded = Unbounded(space.position_bounds)
        theta, slope = space.theta(unbounded.position(point)), unbounded.slope(point)
        stretch = slope * space.stretch(theta)
        local = Objective(target).linearized(theta)
        metric = _finite(local.curvature * stretch[:, :, None] * stretch[:, None])
        # Where the data say nothing, steps are limited by the prior, and by how far a line can be trusted.
        reach = np.where(space.log_scale, np.minimum(LONGEST, space.prior_sd), space.prior_sd / 3)
        diagonal = np.einsum("rii->ri", metric)
        diagonal += (
            1e-10 * diagonal + 2 * np.isfinite(space.position_bounds).any(axis=0) + (slope / reach) ** 2
        )
        scale = np.sqrt(diagonal)
        values, vectors = np.linalg.eigh(metric / scale[:, :, None] / scale[:, None])
        values = np.maximum(values, 1e-14)
        self.point = point
        self.root = vectors / np.sqrt(values)[:, None] / scale[:, :, None]  # of the inverse metric
        self.log_volume = -np.log(values).sum(axis=1) / 2 - np.log(scale).sum(axis=1)
        if local.jacobian is not None and local.errors is not None and local.weights is not None:
            self.jacobian = _finite(local.jacobian * stretch[:, :, None])
            self.errors, self.weights = _finite(local.errors), _finite(local.weights)

    def correction(self, move: Floats, errors: Floats) -> Floats:
        """What brings the `errors` after a `move` back to those that the linearisation predicts."""
        surprise = errors - self.errors + np.vecmat(move, self.jacobian)
        pull = np.matvec(self.jacobian, surprise * self.weights)
        return _finite(np.matvec(self.root, np.vecmat(pull, self.root)))


def _strides(
    target: Differentiable,
    walk: tuple[Space, Floats, Floats, Floats],
    rng: np.random.Generator,
    spread: Spread,
) -> list[Floats]:
    """One `_stride` of all walkers, in blocks."""
    space, *columns = walk
    blocks = row_blocks(target, len(walk[1]), solves=len(space))
    jobs = [
        (space, *(x[rows] for x in columns), generator)
        for rows, generator in zip(blocks, rng.spawn(len(blocks)), strict=True)
    ]
    sizes, *trails = zip(*spread(_stride, jobs), strict=True)
    return [np.concatenate(sizes), *(np.concatenate(x, axis=1) for x in trails)]


def _stride(
    target: Differentiable, job: tuple[Space, Floats, Floats, Floats, np.random.Generator]
) -> tuple[Floats, Floats, Floats, Floats]:
    space, position, step_size, beta, rng = job
    unbounded, view, trail = Unbounded(space.position_bounds), InSpace(target, space), []

    def evaluated(point: Floats) -> tuple[Floats, Floats]:
        _, log_prior, log_likelihood = Points.at(view, unbounded.position(point))
        return log_prior + unbounded.log_stretch(point), log_likelihood

    with np.errstate(all="ignore"):
        here = _Walkers(target, space, unbounded.point(position))
        log_prior, log_likelihood = evaluated(here.point)
        for step in range(STRIDE):
            length = step_size * np.exp(0.4 * rng.standard_normal(len(beta)))
            move = length[:, None] * np.matvec(here.root, rng.standard_normal(position.shape))
            point = here.point + move
            if isinstance(target, Problem) and hasattr(here, "jacobian"):
                for _ in range(CORRECTIONS):
                    predicted = target.predict(space.theta(unbounded.position(point)))
                    point = point + here.correction(move, target.likelihood.errors(predicted))
            new_prior, new_likelihood = evaluated(point)
            gain = new_prior - log_prior + beta * (new_likelihood - log_likelihood)
            # Derivatives are dear, so only steps that pass on their density are judged on their volume.
            rows = np.flatnonzero(gain > -rng.exponential(size=len(beta)))
            if len(rows):
                there = _Walkers(target, space, point[rows])
                passed = there.log_volume - here.log_volume[rows] > -rng.exponential(size=len(rows))
                rows = rows[passed]
                for name, values in vars(there).items():
                    getattr(here, name)[rows] = values[passed]
                log_prior[rows], log_likelihood[rows] = new_prior[rows], new_likelihood[rows]
            step_size = np.minimum(
                step_size * np.exp(0.2 * (np.isin(range(len(beta)), rows) - ACCEPTANCE)), 2
            )
            if step % 2:
                mass = log_prior + log_likelihood + here.log_volume
                trail.append((unbounded.position(here.point), log_likelihood.copy(), mass))
    positions, log_likelihoods, masses = map(np.array, zip(*trail, strict=True))
    return step_size, positions, log_likelihoods, masses


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0)
