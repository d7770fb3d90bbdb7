"""The one local optimiser: bounded trust-region Gauss-Newton, on many rows at once."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.method import Spread
from sbml_infer.methods.optimize.objective import Expansion, Objective, units
from sbml_infer.methods.target import Differentiable

# Derivatives cost a solve for each parameter and a trial costs one, so each iteration tries several radii.
TRIALS = np.array([0.3, 1.0, 2.5])
CORRECTIONS = 3  # of each trial at most, while they promise a tenth of its change in cost
LONGEST = 1.0  # radius, in units
BLOCK = 32  # descents in a worker's block
ROUGH = 1e-4  # the finest tolerance that rough derivatives serve
PATIENCE = 3  # iterations in a row that gain less than the tolerance


@dataclass(frozen=True)
class Descent:
    """Rows on their way downhill. No row depends on another."""

    position: Floats
    cost: Floats
    radius: Floats
    iterations: Ints
    stalls: Ints

    @classmethod
    def at(cls, objective: Objective, position: Floats, radius: float = 0.5) -> Descent:
        position, cost = objective.cost(position) if len(position) else (position, np.empty(0))
        stalls = np.where(np.isfinite(cost), 0, PATIENCE)
        return cls(position, cost, np.full(len(cost), radius), np.zeros_like(stalls), stalls)

    @classmethod
    def join(cls, parts: list[Descent]) -> Descent:
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def __getitem__(self, rows: Any) -> Descent:
        return Descent(*(getattr(self, f.name)[rows] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.cost)

    @property
    def settled(self) -> Bools:
        return self.stalls >= PATIENCE


def descend(objective: Objective, start: Descent, iterations: int, tolerance: float = 1e-4) -> Descent:
    """Advance each row until it settles, for at most `iterations`."""
    space = objective.target.space
    unit, bounds = units(space), space.position_bounds
    now = start[np.arange(len(start))]
    for _ in range(iterations):
        rows = np.flatnonzero(~now.settled)
        if not len(rows):
            break
        here, position, cost = objective.rows(rows), now.position[rows], now.cost[rows]
        local, room = here.expand(position, rough=tolerance >= ROUGH), (bounds[:, None] - position) / unit
        with np.errstate(all="ignore"):
            model = _Model(
                local.gradient * unit, local.curvature * unit * unit[:, None], room, now.radius[rows]
            )
        reached, lowest, radius = _try(here, position, cost, local, model)
        radii = model.radii
        gain = cost - lowest
        better = gain > 0
        now.position[rows[better]] = reached[better]
        now.cost[rows[better]] = lowest[better]
        now.radius[rows] = np.where(better, np.minimum(radius, LONGEST), radii[:, 0] / 10)
        now.iterations[rows] += 1
        # A failed trial says nothing about convergence until the radius is too small to promise a gain.
        enough = tolerance + 1e-9 * np.abs(cost)
        stalled = (gain < enough) & (better | (model.slope * radii[:, 0] < enough) | (radii[:, 0] < 1e-12))
        now.stalls[rows] = np.where(gain < enough, now.stalls[rows] + stalled, 0)
        now.stalls[rows[(gain < enough) & (model.promise < enough)]] = PATIENCE
    return now


def refine(objective: Objective, position: Floats, iterations: int = 100, tolerance: float = 1e-4) -> Descent:
    """Descend from positions that are already good."""
    return descend(objective, Descent.at(objective, position, radius=0.2), iterations, tolerance)


def refine_spread(
    spread: Spread, position: Floats, held: Bools, iterations: int, tolerance: float
) -> Descent:
    """`refine` on the run's workers."""
    size = min(max(256 // position.shape[1], 4), BLOCK)  # enough solves to fill the lanes
    parts = np.array_split(np.arange(len(position)), -(-len(position) // size))
    return Descent.join(
        spread(_refine, [(position[rows], held[rows], iterations, tolerance) for rows in parts])
    )


def _refine(target: Differentiable, block: tuple[Floats, Bools, int, float]) -> Descent:
    position, held, iterations, tolerance = block
    return refine(Objective(target, held=held), position, iterations, tolerance)


def _try(
    objective: Objective, position: Floats, cost: Floats, local: Expansion, model: _Model
) -> tuple[Floats, Floats, Floats]:
    """The best of each row's trials: its position, its cost and its radius.

    In a narrow valley that bends, a straight step soon climbs the wall. The errors at its end tell by how
    much, and one more solve brings it back to the floor, as in geodesic acceleration (Transtrum and Sethna).
    """
    space, each = objective.target.space, np.arange(len(position))
    unit, shape = units(space), model.radii.shape
    reached, lowest = np.zeros_like(model.steps), np.full(shape, np.inf)
    errors = np.zeros((*shape, 0 if local.errors is None else local.errors.shape[1]))
    steps, worthwhile = model.steps, np.ones(shape, bool)
    for left in reversed(range(1 + CORRECTIONS)):
        trials = np.clip(position[:, None] + steps * unit, *space.position_bounds)
        found, costs = reached.copy(), np.full(shape, np.inf)
        found[worthwhile], costs[worthwhile], latest = objective.rows(worthwhile.nonzero()[0]).trial(
            trials[worthwhile]
        )
        better = costs < lowest
        reached[better], lowest[better] = found[better], costs[better]
        if not left or local.jacobian is None:
            break
        errors[worthwhile] = latest
        with np.errstate(all="ignore"):
            previous, steps = steps, model.corrected(local.bending(trials - position[:, None], errors) * unit)
            change = (steps - previous) * unit
            promise = ((change @ local.curvature) * change).sum(axis=2) / 2
        worthwhile = better & (promise > 0.1 * np.abs(cost[:, None] - costs))
        if not worthwhile.any():
            break
    choice = lowest.argmin(axis=1)
    return reached[each, choice], lowest[each, choice], model.radii[each, choice]


class _Model:
    """Each row's quadratic model and its trial steps (rows, trials, d), in units.

    It has Coleman and Li's scaling, in which steps shorten towards the bound ahead.
    """

    def __init__(self, gradient: Floats, curvature: Floats, room: Floats, radius: Floats) -> None:
        ahead = np.where(gradient > 0, -room[0], room[1])
        self._scale = np.sqrt(np.clip(ahead, 0, 1)) * (gradient != 0)
        self._solve(gradient, curvature, ahead < 1, radius)
        self.promise = self._size[:, 0] * (self._along**2 / self._values).sum(axis=1) / 2
        # If a parameter is dragged into a bound against its own gradient, the others must do without it.
        step = self.steps[:, 1]
        blocked = (gradient * step > 0) & ((step < 10 * room[0]) | (step > 10 * room[1]))
        if blocked.any():
            self._scale = np.where(blocked, 0, self._scale)
            self._solve(gradient, curvature, ahead < 1, radius)

    def corrected(self, bending: Floats) -> Floats:
        """The steps, with a correction that is no longer than they are."""
        along = (bending * (self._scale / self._size)[:, None]) @ self._vectors
        correction = np.nan_to_num(
            -along / (self._values[:, None] + self._damping[..., None]), posinf=0, neginf=0
        )
        correction *= np.fmin(self.radii / np.linalg.norm(correction, axis=2), 1)[..., None]
        return self.steps + self._unscaled(correction)

    def _solve(self, gradient: Floats, curvature: Floats, near: Bools, radius: Floats) -> None:
        scale = self._scale
        scaled = np.nan_to_num(curvature * scale[:, :, None] * scale[:, None, :], posinf=0, neginf=0)
        np.einsum("rii->ri", scaled)[...] += np.abs(gradient) * near
        # Costs far from the optimum are astronomical, and their squares would overflow.
        size = np.abs(gradient * scale).max(axis=1, keepdims=True)
        self._size = size = np.maximum(size, 1e-30 * np.abs(scaled).max(axis=(1, 2))[:, None] + 1e-100)
        values, self._vectors = np.linalg.eigh(scaled / size[:, :, None])
        self._values = np.maximum(values, 1e-15 * values[:, -1:] + 1e-12)
        self._along = np.einsum("rij,ri->rj", self._vectors, gradient * scale / size)
        self.slope = size[:, 0] * np.linalg.norm(self._along, axis=1)

        along, values = self._along[:, None], self._values[:, None]
        self.radii = np.minimum(radius[:, None], np.linalg.norm(along / values, axis=2)) * TRIALS + 1e-100
        self._damping = np.zeros_like(self.radii)
        for _ in range(8):  # Newton's method on 1 / length, which converges from below (Moré and Sorensen)
            shifted = values + self._damping[..., None]
            squares = (along / shifted) ** 2
            length = squares.sum(axis=2)
            change = (np.sqrt(length) / self.radii - 1) * length / (squares / shifted).sum(axis=2)
            self._damping = np.fmax(self._damping + change, 0)
        steps = -along / (values + self._damping[..., None])
        # Past the full step, go further the same way: on a log scale it often falls short.
        self.steps = self._unscaled(
            steps * (self.radii / (np.linalg.norm(steps, axis=2) + 1e-100))[..., None]
        )

    def _unscaled(self, steps: Floats) -> Floats:
        return steps @ self._vectors.transpose(0, 2, 1) * self._scale[:, None]
