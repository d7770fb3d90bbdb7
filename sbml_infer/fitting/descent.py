"""The one local optimiser: bounded trust-region Gauss-Newton, on many rows at once."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.fitting.objective import Objective, units
from sbml_infer.inference.method import Spread

# Derivatives cost a solve for each parameter and a trial costs one, so each iteration tries several radii.
TRIALS = np.array([0.3, 1.0, 2.5])
LONGEST = 3.0  # radius, in units
BLOCK = 32  # descents in a worker's block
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
        gradient, curvature = here.derivatives(position)
        room = (bounds[:, None] - position) / unit
        with np.errstate(all="ignore"):
            model = _Model(gradient * unit, curvature * unit * unit[:, None], room)
            steps, radii = model.steps(now.radius[rows])
        trials = np.clip(position[:, None] + steps * unit, *bounds).reshape(-1, len(space))
        each = np.arange(len(rows))
        trials, costs = here.rows(each.repeat(len(TRIALS))).cost(trials)
        choice = costs.reshape(len(rows), -1).argmin(axis=1)
        chosen = each * len(TRIALS) + choice
        gain = cost - costs[chosen]
        better = gain > 0
        now.position[rows[better]] = trials[chosen[better]]
        now.cost[rows[better]] = costs[chosen[better]]
        now.radius[rows] = np.where(better, np.minimum(radii[each, choice], LONGEST), radii[:, 0] / 10)
        now.iterations[rows] += 1
        # A failed trial says nothing about convergence until the radius is too small to promise a gain.
        enough = tolerance + 1e-9 * np.abs(cost)
        stalled = (gain < enough) & (better | (model.slope * radii[:, 0] < enough) | (radii[:, 0] < 1e-7))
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
    parts = np.array_split(np.arange(len(position)), -(-len(position) // BLOCK))
    return Descent.join(
        spread(_refine, [(position[rows], held[rows], iterations, tolerance) for rows in parts])
    )


def _refine(target: Any, block: tuple[Floats, Bools, int, float]) -> Descent:
    position, held, iterations, tolerance = block
    return refine(Objective(target, held=held), position, iterations, tolerance)


class _Model:
    """Each row's quadratic model, in Coleman and Li's scaling: steps shorten towards the bound ahead."""

    def __init__(self, gradient: Floats, curvature: Floats, room: Floats) -> None:
        ahead = np.where(gradient > 0, -room[0], room[1])
        self.scale = np.sqrt(np.clip(ahead, 0, 1)) * (gradient != 0)
        scaled = np.nan_to_num(
            curvature * self.scale[:, :, None] * self.scale[:, None, :], posinf=0, neginf=0
        )
        np.einsum("rii->ri", scaled)[...] += np.abs(gradient) * (ahead < 1)
        # Costs far from the optimum are astronomical, and their squares would overflow.
        size = np.abs(gradient * self.scale).max(axis=1, keepdims=True)
        size = np.maximum(size, 1e-30 * np.abs(scaled).max(axis=(1, 2))[:, None] + 1e-100)
        values, self.vectors = np.linalg.eigh(scaled / size[:, :, None])
        self.values = np.maximum(values, 1e-15 * values[:, -1:] + 1e-12)
        self.along = np.einsum("rij,ri->rj", self.vectors, gradient * self.scale / size)
        self.slope = size[:, 0] * np.linalg.norm(self.along, axis=1)
        self.promise = size[:, 0] * (self.along**2 / self.values).sum(axis=1) / 2

    def steps(self, radius: Floats) -> tuple[Floats, Floats]:
        """A step (rows, trials, d) for each trial radius, and those radii."""
        along, values = self.along[:, None], self.values[:, None]
        full = np.linalg.norm(along / values, axis=2)
        radii = np.minimum(radius[:, None], full) * TRIALS + 1e-100
        damping = np.zeros_like(radii)
        for _ in range(8):  # Newton's method on 1 / length, which converges from below (Moré and Sorensen)
            shifted = values + damping[..., None]
            squares = (along / shifted) ** 2
            length = squares.sum(axis=2)
            change = (np.sqrt(length) / radii - 1) * length / (squares / shifted).sum(axis=2)
            damping = np.fmax(damping + change, 0)
        steps = -along / (values + damping[..., None])
        # Past the full step, go further the same way: on a log scale it often falls short.
        steps *= (radii / (np.linalg.norm(steps, axis=2) + 1e-100))[..., None]
        return steps @ self.vectors.transpose(0, 2, 1) * self.scale[:, None], radii
