"""Derivatives of an engine's outputs, by differences.

The batch engine picks its steps from a coarse ladder, so a slightly moved row nearly always takes the very
steps of its base row. Their difference is then the derivative of one smooth map, free of solver noise,
through initial values, events, lags and steady states alike. Fingerprints tell when that holds. Elsewhere,
and on RoadRunner, a wide central difference rises above the noise. It is shortened where an output bends.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines.task import Solution, Task

NARROW, SHORTEST = 2e-7, 1e-9
NOISE = 30.0  # times `rtol`, by which two solves differ if their steps do
BENT = 0.04  # a second difference over the first, at which that is about 0.1% off
CLOSE, ROUGH = 3e-3, 0.5  # gaps between two steps' slopes: one that ends the search, and the most that counts

Solver = Callable[[Floats], Solution]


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

    def __call__(self, solve: Solver, theta: Floats, rtol: float, narrow: bool) -> tuple[Solution, Floats]:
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
            own = row[again]
            wanted = noisy[again][:, self._experiment, None]
            mend(again, self._wide(solve, theta[own], base.values[own], direction[again], wanted, rtol))
        slopes[base.status[row] != 0] = np.nan
        return base, slopes.reshape(count, directions, *base.values.shape[1:])

    def _wide(
        self, solve: Solver, theta: Floats, centre: Floats, direction: Ints, wanted: Bools, rtol: float
    ) -> Floats:
        """Central differences. Where an output bends within the step, as when the step shifts a spike by its
        width, ever shorter ones are tried. Noise looks the same, so one counts only if the next agrees."""
        sizes, share = self._largest(centre), rtol ** (1 / 3)
        sizes += 1e-12 * np.fmax.reduce(sizes, axis=(1, 2), keepdims=True, initial=0)  # less is rounding

        def central(rows: Ints) -> list[Floats]:
            """The slopes and, in the same units, the second differences and the solver's noise."""
            ends = np.array([self._move(theta[rows], direction[rows], step) for step in (share, -share)])
            sides = solve(np.concatenate(ends))
            # Next to a region where the solver fails, one side has to do.
            failed = sides.status.reshape(2, -1) != 0
            values = sides.values.reshape(2, len(rows), *centre.shape[1:])
            ahead, behind = np.where(failed[:, :, None, None], centre[rows], values)
            ends = np.where(failed[:, :, None], theta[rows], ends)
            second = self._largest(ahead + behind - 2 * centre[rows])
            changes = ahead - behind, second, NOISE * rtol * sizes[rows]
            return [self._quotient(x, ends[0] - ends[1], direction[rows]) for x in changes]

        best, bends, noise = central(np.arange(len(theta)))
        last, first_size, least_gap = best.copy(), self._largest(best), np.full(best.shape, ROUGH)
        doubted = wanted & (bends > BENT * first_size + noise)
        while (share := share / 10) > SHORTEST and len(rows := np.flatnonzero(doubted.any(axis=(1, 2)))):
            slopes, bend, noise = central(rows)
            change = self._largest(slopes - last[rows])
            gap = change / np.maximum(self._largest(slopes), first_size[rows] + 1e-300)
            is_better = doubted[rows] & (gap < least_gap[rows])
            # The gap is the longer step's error while second differences still fall. Then noise takes over.
            better = np.where(bend < bends[rows] / 5, slopes, last[rows])
            best[rows] = np.where(is_better, better, best[rows])
            least_gap[rows] = np.where(is_better, gap, least_gap[rows])
            doubted[rows] &= (gap > CLOSE) & (change > noise)
            last[rows], bends[rows] = slopes, bend
        return best

    def _largest(self, values: Floats) -> Floats:
        """In place of each value, the largest size of its output in its experiment."""
        _, starts, own = np.unique(self._experiment, return_index=True, return_inverse=True)
        return np.fmax.reduceat(np.abs(values), starts, axis=1)[:, own]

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
