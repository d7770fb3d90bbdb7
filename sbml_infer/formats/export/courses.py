"""The fitted experiments as time courses on even grids, which is what other tools run."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import STEADY_BEFORE, Experiment, Period, Task
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import Evaluator, Expr, number, substitute, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.problem.binding import OUTPUT, OVERRIDE, PARAMETER, group

STEPS = np.arange(400, 1001)  # the fewest of these that put every measured time on the grid
LONGEST_NAME = 60
SETTLED = 1e-5  # a course to the steady state ends this close to it
MOMENT, JUMP = 1e-7, 1e-4  # a curve jumps if, in this share of a course, it moves by that share of its peak


@dataclass(frozen=True, eq=False)
class Curve:
    id: str  # free in the model
    title: str
    formula: Expr  # over the model's ids
    of_outputs: Expr  # the same, over the outputs of the problem's task
    measured: pd.Series  # by time
    least_peak: float  # a curve that stays below this is flat at the scale of the data


@dataclass(frozen=True, eq=False)
class Course:
    name: str  # fit for ids and for files
    title: str
    periods: tuple[Period, ...]  # the first one's changes are numbers
    times: Floats
    curves: tuple[Curve, ...]


@dataclass(frozen=True, eq=False)
class Expected:
    """A course's curves at its times. At a jump tools report either side, so both count as right."""

    course: Course
    around: Floats  # (times, 3, curves): just before, at, and just after each time

    @property
    def table(self) -> pd.DataFrame:
        columns = [curve.id for curve in self.course.curves]
        return pd.DataFrame(self.around[:, 1], pd.Index(self.course.times, name="time"), columns)

    def errors(self, found: Floats) -> Floats:
        """Each curve's largest error, as a share of its peak."""
        known = np.isfinite(self.around).min(axis=1)
        sides = np.where(known[:, None], self.around, 0)
        peaks = np.maximum(np.abs(sides).max(axis=(0, 1)), [curve.least_peak for curve in self.course.curves])
        distances = np.nan_to_num(np.abs(sides - found[:, None]), nan=np.inf) / peaks
        jumps = np.ptp(sides, axis=1) > JUMP * peaks
        return np.where(known, np.where(jumps, distances.min(axis=1), distances[:, 1]), 0).max(axis=0)


def courses(estimates: Estimates) -> list[Course]:
    """One for each experiment's timed measurements, and one for those of its steady state."""
    table = estimates.description.measurements
    task = estimates.solver.task_on(estimates.description.model)
    longest = np.ptp([0, *table["time"][np.isfinite(table["time"])]]) or 1.0
    floors = 1e-3 * table["value"].abs().groupby(table["observable"]).max().replace(0, 1)
    settling = _settling_times(estimates, task)
    found: list[Course] = []
    names = Ids(ignore_case=True)  # as some file systems do
    for experiment, rows in zip(task.experiments, group(estimates.problem.binding.experiment), strict=True):
        periods = _timed(experiment.periods)
        start = start_of(periods)
        own = table.iloc[rows]
        for is_steady, points in own.groupby(np.isinf(own["time"].to_numpy())):
            title = f"{points['experiment'].iloc[0]}{' to steady state' * bool(is_steady)}"
            if is_steady:
                points = points.assign(time=settling[experiment])
            times = _grid(start, points["time"].unique(), longest)
            name = names.new(title[:LONGEST_NAME])
            found.append(Course(name, title, periods, times, _curves(estimates, points, floors)))
    return found


def expect(estimates: Estimates, model: Model, planned: list[Course]) -> list[Expected]:
    """The problem's own task, solved on `model` along each course."""
    nearby = [c.times[:, None] + MOMENT * np.ptp(c.times) * np.array([-1, 0, 1]) for c in planned]
    experiments = tuple(Experiment(c.periods, t.ravel()[1:]) for c, t in zip(planned, nearby, strict=True))
    needed = sorted({name for c in planned for curve in c.curves for name in symbols(curve.of_outputs)})
    outputs = estimates.problem.task.outputs
    wanted = tuple(outputs[int(name[1:])] if name[0] == OUTPUT else symbol(name) for name in needed)
    task = Task(model, (), experiments, wanted)
    blocks = np.split(estimates.solver.solve(task), task.offsets[1:-1])
    found = []
    for course, block in zip(planned, blocks, strict=True):
        block = np.vstack([block[:1], block])  # nothing comes before the start
        values = Evaluator(curve.of_outputs for curve in course.curves)(
            dict(zip(needed, block.T, strict=True))
        )
        around = np.stack([np.broadcast_to(value, len(block)) for value in values], axis=-1)
        found.append(Expected(course, around.reshape(len(course.times), 3, -1)))
    return found


def start_of(periods: tuple[Period, ...]) -> float:
    return next(period.start for period in periods if np.isfinite(period.start))


def _timed(periods: tuple[Period, ...]) -> tuple[Period, ...]:
    return periods if np.isfinite(periods[-1].start) else (*periods, Period())


def _grid(start: float, measured: Floats, otherwise: float) -> Floats:
    span = measured.max() - start or otherwise
    positions = STEPS[:, None] * (measured[: STEPS[-1] + 2] - start) / span
    fits = (np.abs(positions - positions.round()) < 1e-9).all(axis=1)
    steps = STEPS[fits.argmax()] if fits.any() else STEPS[-1]
    return start + span * np.arange(steps + 1) / steps


def _settling_times(estimates: Estimates, task: Task) -> dict[Experiment, float]:
    """For experiments measured at the steady state, a time by which they have reached it."""
    solver = estimates.solver
    found: dict[Experiment, float] = {}
    pending = [experiment for experiment in task.experiments if np.isinf(experiment.times[-1])]
    span = 1.0
    while pending:
        ends = [_timed(experiment.periods)[-1].start + span for experiment in pending]
        trials = [
            Experiment(_timed(e.periods), np.array([t, np.inf])) for e, t in zip(pending, ends, strict=True)
        ]
        values = solver.solve(replace(task, experiments=tuple(trials))).reshape(len(pending), 2, -1)
        near = [np.allclose(a, b, SETTLED, 100 * solver.least_atol, equal_nan=True) for a, b in values]
        found |= {
            e: t for e, t, done in zip(pending, ends, near, strict=True) if done or span >= STEADY_BEFORE
        }
        pending, span = [experiment for experiment in pending if experiment not in found], span * 10
    return found


def _curves(estimates: Estimates, points: pd.DataFrame, floors: pd.Series) -> tuple[Curve, ...]:
    """One for each observable and each set of overrides, such as a gel's scale factor."""
    equations, parameters = estimates.description.model.equations, estimates.parameters
    outside = {symbol(name): number(x) for name, x in parameters.items() if name not in equations.initial}
    estimated = {symbol(PARAMETER + name): number(parameters[name]) for name in estimates.space.ids}
    ids = Ids([*equations.ids, *equations.functions, *(event.id for event in equations.events)])
    curves = []
    for name, rows in points.groupby("observable", sort=False):
        observable = estimates.description.observables[name]
        used = [i for i, x in enumerate(observable.placeholders) if x in symbols(observable.formula)]
        sets = rows.groupby(["observable", *(f"override_{i}" for i in used)], sort=False)
        for (_, *cells), same in sets:
            given = {i: number(parameters.get(x, x)) for i, x in zip(used, cells, strict=True)}
            by_name = {symbol(observable.placeholders[i]): value for i, value in given.items()}
            by_position = {symbol(f"{OVERRIDE}{i}"): value for i, value in given.items()}
            [formula] = substitute([observable.formula], outside | by_name)
            [of_outputs] = substitute(estimates.problem.binding.formulas[name][:1], estimated | by_position)
            title = f"{name} ({', '.join(map(str, cells))})" if sets.ngroups > 1 else name
            measured = same.set_index("time")["value"]
            curves.append(
                Curve(
                    ids.new(title[:LONGEST_NAME], "observed"),
                    title,
                    formula,
                    of_outputs,
                    measured,
                    floors[name],
                )
            )
    return tuple(curves)
