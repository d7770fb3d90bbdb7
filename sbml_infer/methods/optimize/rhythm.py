"""Starts for a model whose data oscillate.

A level line fits better than an oscillation whose period is a few percent off, so the cost would throw the
useful starts away. These are chosen by shape instead, and sped up or slowed down until they keep time with
the data.
"""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints, group
from sbml_infer.methods.optimize.objective import nuisance_of, units
from sbml_infer.methods.target import Target
from sbml_infer.model.expression import Evaluator, substitute, symbol
from sbml_infer.problem.problem import Problem

FEWEST_TURNS = 4  # peaks and troughs, in a series that oscillates
FEWEST_POINTS = 12
SWINGING = 0.9  # the `_swing` from which a solution counts as an oscillation
REACH = 0.9  # the logarithm of the most by which a curve is sped up or slowed down at once
CLIMBERS, SHAKEN, ROUNDS = 16, 8, 25  # rows that climb towards an oscillation, their trials, and their rounds
_SERIES: WeakKeyDictionary[Problem, list[Ints]] = WeakKeyDictionary()


def rhythm_of(target: Target) -> Rhythm | None:
    """None unless some measured series oscillates beyond its noise."""
    if not isinstance(target, Problem):
        return None
    if target not in _SERIES:
        _SERIES[target] = _oscillating(target)
    return Rhythm(target, _SERIES[target]) if _SERIES[target] else None


class Rhythm:
    """Each of the `series` has its points in the order of time."""

    def __init__(self, problem: Problem, series: list[Ints]) -> None:
        self.problem, self._series = problem, series
        self._dynamic = problem.measurement.binding.affects.any(axis=0)

    def swings(self, position: Floats) -> Bools:
        return self._swing(self._outputs(position)) > SWINGING

    def starts(self, draws: Floats, rng: np.random.Generator) -> Floats:
        """Positions that oscillate like the data. They climb there from the `draws` that come closest."""
        draws = self._within(draws - self._tempo * rng.uniform(0, 3, (len(draws), 1)))
        swing = self._swing(self._outputs(draws))
        kept = np.argsort(-swing, kind="stable")[:CLIMBERS]
        position, swing = draws[kept], swing[kept]
        for _ in range(ROUNDS):
            if len(rows := np.flatnonzero(swing < 1)):
                trials = self._shaken(position[rows], rng, pace=0.4)
                found = self._swing(self._outputs(np.concatenate(trials))).reshape(len(rows), -1)
                _improve(position, swing, rows, *_best(trials, found))
        position = position[swing > SWINGING][: CLIMBERS // 4]
        return self.tuned(position, np.zeros(len(position)), ROUNDS, rng)

    def tuned(self, position: Floats, likeness: Floats, rounds: int, rng: np.random.Generator) -> Floats:
        """Starts for descents, after a climb in likeness to the data."""
        for _ in range(rounds):
            _improve(position, likeness, np.arange(len(position)), *self.likest(self._shaken(position, rng)))
        return self._scaled(position)

    def likest(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Of each row's candidates, the one that correlates best with the data once it has their pace, and
        how well. One solve serves for all paces, since a faster model only runs through its curve sooner."""
        shape, position = candidates.shape[:2], candidates.reshape(-1, candidates.shape[2])
        if not len(position):
            return position, np.empty(0)
        outputs, paces = self._outputs(position), np.linspace(-REACH, REACH, 91 * self._tempo.any())
        paces = np.append(paces, 0)
        predicted, likeness = self._predicted(position, outputs), np.zeros((len(position), len(paces)))
        times = self.problem.description.measurements["time"].to_numpy(float)
        for points in self._series:
            likeness += _correlations(
                times[points], predicted[:, points], self.problem.measured[points], paces
            )
        position = self._within(position + paces[likeness.argmax(axis=1), None] * self._tempo)
        best = likeness.max(axis=1) * (self._swing(outputs) > SWINGING)
        return _best(position.reshape(candidates.shape), best.reshape(shape))

    def _scaled(self, position: Floats) -> Floats:
        """With scales and offsets that give each curve its data's mean and spread, which takes no solves.

        Until they do, a descent would sooner flatten a curve than keep it.
        """
        space, nuisance = self.problem.space, nuisance_of(self.problem)
        free = np.flatnonzero(~(self._dynamic | nuisance.solved | nuisance.noise))
        if not (len(free) and len(position)):
            return position
        outputs, moves = self._outputs(position), np.eye(len(space))[free] * units(space)

        def mismatch(position: Floats) -> Floats:
            predicted, columns = self._predicted(position, outputs), []
            for points in self._series:
                curves, data = predicted[:, points], self.problem.measured[points]
                columns.append(np.arcsinh((curves.mean(axis=1) - data.mean()) / data.std()))
                columns.append(np.log(curves.std(axis=1) / (0.7 * data.std()) + 1e-30))
            return np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)

        for _ in range(12):
            now = mismatch(position)
            slopes = np.stack([mismatch(position + 1e-4 * move) - now for move in moves], axis=2) / 1e-4
            steps = -(np.linalg.pinv(slopes, 1e-9) @ now[:, :, None])[:, :, 0]
            position = self._within(position + np.clip(steps, -0.7, 0.7) @ moves)
        return position

    def _swing(self, outputs: Floats) -> Floats:
        """From 0 for a row that never turns round, through faint and damped swings, to 1 for lasting ones."""
        best = np.zeros(len(outputs))
        for points in self._series:
            curves = outputs[:, np.unique(self.problem.measurement.binding.time[points])].swapaxes(1, 2)
            steps = np.diff(curves)
            legs = np.cumsum(np.diff(steps > 0, prepend=steps[..., :1] > 0), axis=2)
            sizes = [np.abs(np.where(legs == i, steps, 0).sum(axis=2)) for i in range(1, FEWEST_TURNS + 1)]
            whole = np.ptp(curves, axis=2) + 0.01 * np.abs(curves).max(axis=2) + 1e-9
            decades = np.log10(3 * np.minimum.accumulate(sizes) / whole + 1e-30)
            # One too fast for the measured times is costly to solve, and could fit only by chance.
            swing = np.clip(1 + decades / 4, 0, 1).mean(axis=0) * (steps.var(axis=2) < curves.var(axis=2))
            best = np.maximum(best, swing.max(axis=1, initial=0))
        return best

    def _shaken(self, position: Floats, rng: np.random.Generator, pace: float = 0.0) -> Floats:
        shape, each = (len(position), SHAKEN, position.shape[1]), (len(position), SHAKEN, 1)
        sizes = 0.5 * 10 ** rng.uniform(-1, 0, each) * np.where(rng.random(shape) < 0.15, 3, 1)
        moves = self._dynamic * units(self.problem.space) * sizes * rng.normal(size=shape)
        return self._within(position[:, None] + moves + pace * rng.normal(size=each) * self._tempo)

    def _within(self, position: Floats) -> Floats:
        return np.clip(position, *self.problem.space.position_bounds)

    def _outputs(self, position: Floats) -> Floats:
        """A row that fails counts as level."""
        outputs = self.problem.predictor.outputs(self.problem.space.theta(position))
        return np.where(np.abs(outputs) < 1e100, outputs, 0)

    def _predicted(self, position: Floats, outputs: Floats) -> Floats:
        with np.errstate(all="ignore"):
            predicted = self.problem.measurement.moments(self.problem.space.theta(position), outputs)[0]
        return np.where(np.abs(predicted) < 1e100, predicted, 0)

    @cached_property
    def _tempo(self) -> Floats:
        return tempo(self.problem)


def _best(candidates: Floats, scores: Floats) -> tuple[Floats, Floats]:
    each, best = np.arange(len(candidates)), scores.argmax(axis=1)
    return candidates[each, best], scores[each, best]


def _improve(position: Floats, score: Floats, rows: Ints, trials: Floats, found: Floats) -> None:
    better = found > score[rows]
    position[rows[better]], score[rows[better]] = trials[better], found[better]


def _correlations(times: Floats, curves: Floats, data: Floats, paces: Floats) -> Floats:
    """(curves, paces): with the data, if time ran e ** pace times as fast. What a curve does not reach, it
    does not explain."""
    found, curves, data = [], curves - curves.mean(axis=1, keepdims=True), data - data.mean()
    for pace in paces:
        later = times * np.exp(pace)
        reached = later <= times[-1]
        places = np.interp(later[reached], times, np.arange(len(times)))
        below = np.minimum(places.astype(int), len(times) - 2)
        warped = curves[:, below] * (below + 1 - places) + curves[:, below + 1] * (places - below)
        warped -= warped.sum(axis=1, keepdims=True) / max(len(places), 1)
        found.append(warped @ data[reached] / np.sqrt(np.einsum("rt,rt->r", warped, warped) + 1e-200))
    return np.column_stack(found) / np.linalg.norm(data)


def _oscillating(problem: Problem) -> list[Ints]:
    table, found = problem.description.measurements, []
    values, times = problem.likelihood.scaled(problem.measured), table["time"].to_numpy(float)
    for points in group(table.groupby(["series", "experiment"], sort=False).ngroup().to_numpy()):
        points = points[np.isfinite(times[points] + values[points])]
        points = points[np.argsort(times[points], kind="stable")]
        data = values[points]
        # Noise alone turns all the time, but then one value tells nothing of the next.
        is_smooth = len(np.unique(times[points])) >= FEWEST_POINTS and np.diff(data).var() < data.var()
        if is_smooth and _turns(data, np.ptp(data) / 3) >= FEWEST_TURNS:
            found.append(points)
    return found


def _turns(values: Floats, least: float) -> int:
    """How often the values turn round, and then go on by more than `least`."""
    legs, heading, low, high = 0, 0, values[0], values[0]
    for value in values.tolist():
        low, high = min(low, value), max(high, value)
        if (heading <= 0 and value > low + least) or (heading >= 0 and value < high - least):
            legs, heading = legs + 1, 1 if heading <= 0 and value > low + least else -1
            low = high = value
    return legs - 1


def tempo(problem: Problem) -> Floats:
    """The change of position that comes closest to making every rate e times as fast.

    Where all rate constants are estimated on a log scale it is exact: 1 for each of them, and 0 for the rest.
    """
    space, task = problem.space, problem.task
    equations, states = task.model.equations, task.model.equations.evolving
    start = equations.at_start(task.experiments[0].periods[0].changes)
    constants = {symbol(name): start[name] for name in equations.initial if name not in states}
    try:
        rates = Evaluator(substitute(equations.with_rules(map(equations.rate_of, states)), constants))
        rng, step, rows = np.random.default_rng(0), 1e-6, 4 * len(space) + 16
        # Near 1 no term swamps another, and the answer is the same everywhere.
        theta = np.exp(0.3 * rng.normal(size=(rows, len(space))))[:, None] * np.exp(
            step * np.eye(len(space) + 1, len(space))
        )
        values = dict(zip(task.parameters, theta.T, strict=True)) | {
            x: rng.uniform(0.2, 1, rows) for x in states
        }
        found = np.array(np.broadcast_arrays(theta.T[0], *rates(values, 1.0))[1:])
    except KeyError:  # a delay, which no formula of the present can give
        return np.zeros(len(space))
    with np.errstate(all="ignore"):
        slopes = np.concatenate((found[:, :-1] - found[:, -1:]).swapaxes(1, 2)) / step * space.log_scale
    usable = np.isfinite(slopes).all(axis=1)
    return np.linalg.lstsq(slopes[usable], found[:, -1].ravel()[usable], rcond=1e-5)[0]
