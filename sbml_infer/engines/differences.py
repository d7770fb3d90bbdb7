"""Derivatives of an engine's outputs, by differences.

The batch engine picks its steps from a coarse ladder, so a slightly moved row nearly always takes the very
steps of its base row. Their difference is then the derivative of one smooth map, free of solver noise,
through initial values, events, lags and steady states alike. Fingerprints tell when that holds. Elsewhere,
and on RoadRunner, a wide central difference rises above the noise.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines.task import Solution, Task

NARROW = 2e-7


class Differences:
    """Parameters that share no experiment are moved together, along one direction."""

    def __init__(self, task: Task, affects: Bools, bounds: Floats, floors: Floats) -> None:
        """Steps are shares of a parameter's size, which is taken as no less than its floor."""
        moved: list[Ints] = []
        for parameter in np.argsort(-affects.sum(axis=0), kind="stable"):
            if (needs := affects[:, parameter]).any():
                if not (free := [row for row in moved if (row[needs] < 0).all()]):
                    moved += (free := [np.full(len(needs), -1)])
                free[0][needs] = parameter
        self.moved = np.array(moved, np.int64).reshape(len(moved), len(affects))  # (directions, experiments)
        self._directions = (self.moved[:, :, None] == np.arange(affects.shape[1])).any(axis=1)
        self._experiment = np.repeat(np.arange(len(affects)), np.diff(task.offsets))
        self._bounds, self._floors = bounds, floors

    def __call__(
        self, solve: Callable[[Floats], Solution], theta: Floats, rtol: float, narrow: bool
    ) -> tuple[Solution, Floats]:
        """The solution at `theta`, and its derivatives as (rows, directions, times, outputs)."""
        count, directions = len(theta), len(self.moved)
        row, direction = np.divmod(np.arange(count * directions), max(directions, 1))
        points = self._move(theta[row], direction, NARROW, inward=True) if narrow else theta[:0]
        both = solve(np.concatenate([theta, points]))
        base, moved = both[:count], both[count:]
        if not narrow:
            slopes = np.zeros((len(row), *base.values.shape[1:]))
            noisy = np.ones((len(row), self.moved.shape[1]), bool)
        else:
            slopes = self._quotient(moved.values - base.values[row], points - theta[row], direction)
            noisy = ~moved.same_steps(base, row)
        noisy &= (base.status[row, None] == 0) & (self.moved[direction] >= 0)

        def mend(again: Ints, better: Floats) -> None:
            slopes[again] = np.where(noisy[again][:, self._experiment, None], better, slopes[again])

        if narrow and len(again := np.flatnonzero(noisy.any(axis=1))):
            start = theta[row[again]]
            other = np.clip(2 * start - points[again], *self._bounds)
            back = solve(other)
            mend(
                again, self._quotient(back.values - base.values[row[again]], other - start, direction[again])
            )
            noisy[again] &= (
                ~back.same_steps(base, row[again])
                | ((other == start) & (points[again] != start)).any(axis=1)[:, None]
            )
        if len(again := np.flatnonzero(noisy.any(axis=1))):
            start = theta[row[again]]
            wide = rtol ** (1 / 3)
            ends = np.array([self._move(start, direction[again], step) for step in (wide, -wide)])
            sides = solve(np.concatenate(ends))
            values = sides.values.reshape(2, len(again), *slopes.shape[1:])
            # Next to a region where the solver fails, one side has to do.
            failed = sides.status.reshape(2, -1) != 0
            values = np.where(failed[:, :, None, None], base.values[row[again]], values)
            ends = np.where(failed[:, :, None], start, ends)
            mend(again, self._quotient(values[0] - values[1], ends[0] - ends[1], direction[again]))
        slopes[base.status[row] != 0] = np.nan
        return base, slopes.reshape(count, directions, *base.values.shape[1:])

    def _move(self, theta: Floats, direction: Ints, share: float, inward: bool = False) -> Floats:
        step = share * np.maximum(np.abs(theta), self._floors) * self._directions[direction]
        if inward:
            return theta + np.where(theta + step > self._bounds[1], -step, step)
        return np.clip(theta + step, np.minimum(theta, self._bounds[0]), np.maximum(theta, self._bounds[1]))

    def _quotient(self, change: Floats, steps: Floats, direction: Ints) -> Floats:
        moved = self.moved[direction]
        step = np.where(moved >= 0, np.take_along_axis(steps, moved, axis=1), 0)
        change *= np.divide(1, step, out=np.zeros_like(step), where=step != 0)[:, self._experiment, None]
        return change
