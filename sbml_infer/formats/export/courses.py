"""The fitted experiments as time courses on even grids, which is what other tools run."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.engines.steady import LAST_LOOK
from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import ONE, Expr, number, substitute, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.problem.censoring import is_censored
from sbml_infer.problem.description import Observable, start_of, timed
from sbml_infer.problem.references import along_curves, follows_time

STEPS = np.arange(400, 1001)  # the fewest of these that put every measured time on the grid
LONGEST_NAME = 60
SETTLED = 1e-5  # a course to the steady state ends this close to it
MOMENT, JUMP = 1e-7, 1e-4  # a curve jumps if, in this share of a course, it moves by that share of its peak


@dataclass(frozen=True, eq=False)
class Curve:
    id: str  # free in the model
    title: str
    formula: Expr  # over the model's ids
    stated: Expr  # the same, as the problem states it, so also over its parameters
    measured: pd.Series  # by time
    least_peak: float  # a curve that stays below this is flat at the scale of the data


@dataclass(frozen=True, eq=False)
class Course:
    name: str  # fit for ids and for files
    title: str
    experiment: str
    periods: tuple[Period, ...]  # the first one's changes are numbers
    times: Floats
    curves: tuple[Curve, ...]

    def file(self, ending: str) -> str:
        """Its files lie at the top of an archive, since tools disagree on relative paths."""
        return f"experiment_{self.name}.{ending}"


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
    table = along_curves(estimates.description)
    task = estimates.solver.task_on(estimates.description.model)
    longest = np.ptp([0, *table["time"][np.isfinite(table["time"])]]) or 1.0
    floors = 1e-3 * table["value"].abs().groupby(table["observable"]).max().replace(0, 1)
    settling = _settling_times(estimates, task)
    found: list[Course] = []
    names = Ids(ignore_case=True)  # as some file systems do
    groups = table.groupby("experiment", sort=False)  # the task may end with more, for its references
    for experiment, stated, (label, own) in zip(
        task.experiments, task.stated_experiments, groups, strict=False
    ):
        periods = timed(stated.periods)
        start = start_of(periods)
        for is_steady, points in own.groupby(np.isinf(own["time"].to_numpy())):
            title = f"{label}{' to steady state' * bool(is_steady)}"
            if is_steady:
                points = points.assign(time=settling[experiment])
            times = _grid(start, points["time"].unique(), longest)
            name = names.new(title[:LONGEST_NAME])
            found.append(Course(name, title, label, periods, times, _curves(estimates, points, floors)))
    return found


def expect(estimates: Estimates, model: Model, planned: list[Course]) -> list[Expected]:
    """The problem's own predictions along each course, with `model` in place of its own."""
    parts = []
    observables: dict[str, Observable] = {}
    for course in planned:
        nearby = course.times[:, None] + MOMENT * np.ptp(course.times) * np.array([-1, 0, 1])
        own = {f"{course.name} {i}": Observable(curve.stated, ONE) for i, curve in enumerate(course.curves)}
        times = np.maximum(nearby, course.times[0]).repeat(len(own))  # nothing comes before the start
        points = {"observable": np.tile(np.array([*own], object), nearby.size), "time": times}
        parts.append(pd.DataFrame(points | {"experiment": course.name}))
        observables |= own
    experiments = {c.name: timed(estimates.description.experiments[c.experiment]) for c in planned}
    restated = replace(estimates.description, model=model, observables=observables, experiments=experiments)
    values = estimates.solver.predict(replace(restated, measurements=pd.concat(parts)))
    blocks = np.split(values, np.cumsum([len(part) for part in parts])[:-1])
    return [Expected(c, x.reshape(len(c.times), 3, -1)) for c, x in zip(planned, blocks, strict=True)]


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
        ends = [timed(experiment.periods)[-1].start + span for experiment in pending]
        trials = [
            Experiment(timed(e.periods), np.array([t, np.inf])) for e, t in zip(pending, ends, strict=True)
        ]
        values = solver.solve(replace(task, experiments=tuple(trials))).reshape(len(pending), 2, -1)
        near = [np.allclose(a, b, SETTLED, 100 * solver.least_atol, equal_nan=True) for a, b in values]
        found |= {e: t for e, t, done in zip(pending, ends, near, strict=True) if done or span >= LAST_LOOK}
        pending, span = [experiment for experiment in pending if experiment not in found], span * 10
    return found


def _curves(estimates: Estimates, points: pd.DataFrame, floors: pd.Series) -> tuple[Curve, ...]:
    """One for each observable and each set of overrides, such as a gel's scale factor."""
    equations, parameters = estimates.description.model.equations, estimates.parameters | estimates.references
    outside = {symbol(name): number(x) for name, x in parameters.items() if name not in equations.initial}
    ids = Ids([*equations.ids, *equations.functions, *(event.id for event in equations.events)])
    references, curves = estimates.description.references, []
    for name, rows in points.groupby("observable", sort=False):
        observable = estimates.description.observables[name]
        used = [i for i, x in enumerate(observable.placeholders) if x in symbols(observable.formula)]
        sets = rows.groupby(["observable", *(f"override_{i}" for i in used)], sort=False)
        for (_, *cells), same in sets:
            given = {
                symbol(observable.placeholders[i]): number(parameters.get(x, x))
                for i, x in zip(used, cells, strict=True)
            }
            [stated] = substitute([observable.formula], given)
            [formula] = substitute([stated], outside)
            title = f"{name} ({', '.join(map(str, cells))})" if sets.ngroups > 1 else name
            measured = same.set_index("time")["value"].mask(is_censored(same))
            if any(x in references and follows_time(references[x]) for x in cells):
                title, measured = f"{title}, not divided by its control", measured * np.nan
            own_id = ids.new(title[:LONGEST_NAME], "observed")
            curves.append(Curve(own_id, title, formula, stated, measured, floors[name]))
    return tuple(curves)
