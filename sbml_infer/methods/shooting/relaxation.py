"""The descent of one start: Levenberg-Marquardt on the parameters and the nodes, with a price on each gap.

The cost is the fit's own plus half the sum of (gap / slack)². A step solves the augmented system, in which
the gaps' multipliers are unknowns. It is banded, so its cost is linear in the number of segments, and unlike
the normal equations it stays well conditioned as the slack goes to 0.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats
from sbml_infer.methods.optimize.objective import nuisance_of, prior_derivatives, units
from sbml_infer.methods.shooting.segments import Course, Segments

ATTEMPTS = 8  # at a step, with ever more damping


@dataclass(frozen=True)
class Point:
    position: Floats
    nodes: Floats
    course: Course
    cost: float  # of the fit, without the gaps; infinite for a failure

    @classmethod
    def at(cls, segments: Segments, position: Floats, nodes: Floats) -> Point:
        problem = segments.problem
        theta = problem.space.theta(position)
        course = segments.course(theta, nodes)
        value = problem.likelihood(*problem.measurement.moments(theta[None], course.outputs[None]))[0]
        cost = -value - problem.space.log_shapes(theta).sum()
        return cls(position, nodes, course, cost if np.isfinite(cost + course.targets.sum()) else np.inf)

    @property
    def gaps(self) -> Floats:
        return self.course.targets - self.nodes

    @property
    def sizes(self) -> Floats:
        """How much each state varies, or a tenth of its level. One that stays at 0 takes after the others."""
        states = np.vstack([self.nodes, self.course.targets])
        sizes = np.hypot(states.std(axis=0), 0.1 * states.mean(axis=0))
        return np.where(sizes > 0, sizes, 1e-3 * sizes.max() or 1)


class Relaxation:
    """The problem in which gaps of `looseness` times the data's relative noise cost as much as that noise."""

    def __init__(self, segments: Segments, start: Point, looseness: float) -> None:
        self.segments, problem = segments, segments.problem
        self.space, self.sizes = problem.space, start.sizes
        self._noise = _relative_noise(segments, start)
        self.slack = max(looseness * self._noise, 10 * problem.engine.tolerances().rtol)

    def cost(self, point: Point) -> float:
        if not np.isfinite(point.cost):
            return np.inf
        return point.cost + 0.5 * float(np.sum((point.gaps / self.sizes / self.slack) ** 2))

    def descend(self, point: Point, held: Bools, iterations: int, tolerance: float) -> Point:
        damping, stalls = 1e-2 / self._noise**2, 0
        for _ in range(iterations):
            model, before = self.model(point), self.cost(point)
            for _ in range(ATTEMPTS):
                if self.cost(trial := self._try(point, model, held, damping)) < before:
                    point, damping = trial, max(damping / 8, 1e-6)
                    break
                damping *= 8
            else:
                break
            stalls = stalls + 1 if before - self.cost(point) < tolerance else 0
            if stalls == 3:
                break
        return point

    def model(self, point: Point) -> Model:
        return Model(self, point)

    def _try(self, point: Point, model: Model, held: Bools, damping: float) -> Point:
        """A step opens gaps at second order, which a tight slack forbids. One more solve closes them."""
        gaps, best = point.gaps / self.sizes, point
        for _ in range(2):
            move, shift = model.step(gaps, held, damping)
            if not (np.abs(move).max() <= 1 and np.isfinite(shift).all()):
                break
            position = np.clip(point.position + move * units(self.space), *self.space.position_bounds)
            trial = Point.at(self.segments, position, point.nodes + shift * self.sizes)
            best = min(best, trial, key=self.cost)
            surprise = trial.gaps / self.sizes - model.gap_change(move, shift)
            gain = self.cost(point) - self.cost(trial)
            if not np.isfinite(trial.cost) or np.sum(((surprise - gaps) / self.slack) ** 2) < gain:
                break
            gaps = surprise
        return best


class Model:
    """The quadratic model around a point, with positions in `units` and states in their `sizes`."""

    def __init__(self, relaxation: Relaxation, point: Point) -> None:
        space, sizes = relaxation.space, relaxation.sizes
        theta, unit, count = space.theta(point.position), units(space), len(space)
        slopes = relaxation.segments.differentiate(theta, point.nodes, sizes)
        scale = np.append(space.stretch(theta) * unit, sizes)
        gradient, curvature, targets = (
            np.nan_to_num(x, posinf=0, neginf=0)
            for x in (
                slopes.gradient * scale,
                slopes.curvature * scale * scale[:, None],
                slopes.targets * scale / sizes[:, None],
            )
        )
        prior_slope, prior_bend = prior_derivatives(space, point.position)
        self._gradient = gradient[:, :count].sum(axis=0) + prior_slope * unit
        self._curvature, self._prior = curvature[:, :count, :count].sum(axis=0), np.diag(prior_bend * unit**2)
        self._node_gradient, self._room = gradient[:, count:], (space.position_bounds - point.position) / unit
        self._by_parameters, self.transitions = targets[:, :, :count], targets[:, :, count:]
        # The unknowns are, for each segment in turn, the multipliers of the gap before it and then its node.
        self._border = np.concatenate([self._by_parameters, curvature[:, count:, :count]], axis=1)
        self._width = width = 2 * len(sizes)
        self._band = np.zeros((2 * width - 1, width * len(targets)))
        gap = width * np.arange(len(targets))[:, None] + np.arange(len(sizes))
        self._node = node = gap + len(sizes)
        self._put(gap, gap, -(relaxation.slack**2))
        self._put(gap, node, -1.0)
        self._put(node[:, :, None], node[:, None], curvature[:, count:, count:])
        self._put(gap[1:, :, None], node[:-1, None], self.transitions[1:])

    def gap_change(self, move: Floats, shift: Floats) -> Floats:
        carried = np.einsum("kij,kj->ki", self.transitions, np.roll(shift, 1, axis=0))
        return self._by_parameters @ move + carried - shift

    def information(self) -> Floats:
        """The likelihood's curvature in the parameters, as the nodes follow along."""
        return self._reduced(np.zeros_like(self._node_gradient), 1e-9)[1]

    def step(self, gaps: Floats, held: Bools, damping: float) -> tuple[Floats, Floats]:
        """The change in the positions, within their bounds, and in the nodes."""
        gradient, curvature, following = self._reduced(gaps, damping)
        curvature = curvature + self._prior + damping * np.eye(len(held))
        move, free = np.zeros(len(held)), ~held
        while np.isfinite(curvature).all() and free.any():
            pull = gradient[free] + curvature[np.ix_(free, ~free)] @ move[~free]
            move[free] = -np.linalg.lstsq(curvature[np.ix_(free, free)], pull, rcond=1e-15)[0]
            if not (beyond := (move < self._room[0]) | (move > self._room[1])).any():
                break
            move, free = np.clip(move, *self._room), free & ~beyond
        return move, -(following @ np.append(move, 1))[self._node]

    def _reduced(self, gaps: Floats, damping: float) -> tuple[Floats, Floats, Floats]:
        """The gradient and curvature once the nodes and multipliers are eliminated, and how those follow."""
        from scipy.linalg.lapack import dgbsv

        reach, border = self._width - 1, np.concatenate(self._border)
        band = np.vstack([np.zeros((reach, len(border))), self._band])  # room for the pivots' fill
        band[2 * reach, self._node] += damping
        sides = np.column_stack([border, np.hstack([gaps, self._node_gradient]).ravel()])
        following = dgbsv(reach, reach, band, sides)[2]
        taken = border.T @ following
        return self._gradient - taken[:, -1], self._curvature - taken[:, :-1], following

    def _put(self, rows: np.ndarray, columns: np.ndarray, values: Floats | float) -> None:
        for i, j in (np.broadcast_arrays(rows, columns), np.broadcast_arrays(columns, rows)):
            self._band[self._width - 1 + i - j, j] = values


def with_best_noise(segments: Segments, point: Point) -> Point:
    """The point with those noise levels at their best that have a closed form."""
    space, nuisance = segments.problem.space, nuisance_of(segments.problem)
    if not nuisance.noise.any():
        return point
    theta = nuisance.solve(
        space.theta(point.position)[None], point.course.outputs[None], held=~nuisance.noise
    )[0]
    return Point.at(segments, space.position(theta[0]), point.nodes)


def _relative_noise(segments: Segments, point: Point) -> float:
    """The noise over the signal, which is measured as the states' `sizes` are."""
    problem = segments.problem
    likelihood, theta = problem.likelihood, problem.space.theta(point.position)
    spread = likelihood.spread(*problem.measurement.moments(theta[None], point.course.outputs[None]))[0]
    data, series = (
        likelihood.scaled(problem.measured),
        problem.description.measurements["series"].factorize()[0],
    )
    means = (np.bincount(series, data) / np.bincount(series))[series]
    signal = np.hypot(
        data - means, np.where(likelihood.log_factor > 0, 0.1 * likelihood.log_factor, 0.1 * means)
    )
    return float(np.clip(np.mean((signal / spread) ** 2) ** -0.5, 1e-8, 1e3))
