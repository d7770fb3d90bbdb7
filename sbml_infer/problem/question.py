"""What a prediction is asked for: outputs at times, in experiments, over a scan of values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from textwrap import shorten

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats, as_list
from sbml_infer.engines.task import Period
from sbml_infer.errors import Error, unknown
from sbml_infer.model.expression import ONE, number, symbols
from sbml_infer.model.settable import as_numbers, as_times
from sbml_infer.problem.description import Description, Observable, start_of, substituted, timed
from sbml_infer.problem.grid import CURVE_TIMES, Grid
from sbml_infer.problem.interventions import (
    Experiment,
    as_stated,
    current,
    current_ids,
    intervene,
    require_experiment,
)
from sbml_infer.problem.problem import Problem

Asked = str | Experiment | None  # a measured experiment's name, or changes to one
MOST_POINTS = 2_000_000


@dataclass(frozen=True, eq=False)
class Question:
    """Its points run over the experiments, the outputs, each scanned id and the times, in this order."""

    experiments: dict[str, tuple[str, Experiment]]  # by label: a measured one, and what is added to it
    is_labelled: bool  # whether the labels are a level of the points
    outputs: list[str]
    values: dict[str, Floats]  # a list of numbers is scanned
    times: Floats
    replacing: frozenset[str] = frozenset()  # the labels that leave out the measured one's timed changes

    @classmethod
    def of(
        cls,
        problem: Problem,
        times: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        experiment: Asked | Mapping[str, Asked] = None,
        values: Mapping[str, ArrayLike] | None = None,
        like: str | None = None,
        count: int | None = None,
        instead: bool = False,
    ) -> Question:
        """By default, the observables in the first experiment, over the measured span: at `count` even times,
        or else at those that a curve needs."""
        description, table = problem.description, problem.description.measurements
        asked = experiment if isinstance(experiment, Mapping) else {"": experiment}
        added = frozenset(str(label) for label, x in asked.items() if not isinstance(x, str))
        if (like is not None or instead) and not added:
            raise Error("like= and instead= say how an Experiment joins a measured one. Leave them out here.")
        base = table["experiment"].iloc[0] if like is None else like
        experiments = {
            str(label): (x, Experiment()) if isinstance(x, str) else (base, _added(x, label, problem))
            for label, x in asked.items()
        }
        start = max((start_of(_measured(description, name)) for name, _ in experiments.values()), default=0)
        is_curve = times is None and count is None
        if times is None:
            span = table["time"][np.isfinite(table["time"])]
            times = (
                np.linspace(start, max(span.max(), start), count or CURVE_TIMES) if len(span) else [np.inf]
            )
        times = as_times(times).ravel()
        names = as_list(table["observable"].unique() if outputs is None else outputs)
        if not (len(times) and names and experiments):
            raise Error("There is nothing to predict: give at least one time, output and experiment.")
        if not (times >= start).all():
            raise Error(
                f"The time {times[~(times >= start)][0]:g} is before the experiment starts, at {start:g}. "
                "Ask for no earlier time."
            )
        given = as_numbers(description.model, {} if values is None else values)
        if wrong := [name for name, x in given.items() if np.isnan(x).any()]:
            raise Error(f"A value of '{wrong[0]}' is NaN. Give numbers.")
        if instead and not any(map(_has_changes, description.experiments.values())):
            raise Error(
                "instead= replaces doses and timed changes, and the measured experiments have none. Leave it "
                "out. If a dose is a species' initial value, remove it with values={ID: 0} or --set ID=0."
            )
        replacing = added if instead else frozenset()
        question = cls(experiments, isinstance(experiment, Mapping), names, given, times, replacing)
        changes = [time for time in question.change_times(description) if time > start]
        if is_curve and changes and np.isfinite(times[-1]):
            last = max(changes[0], *(max(x.at, default=start) for _, x in experiments.values()))
            return replace(question, times=_showing(changes, last, start, times[-1]))
        return question

    @property
    def scans(self) -> dict[str, Floats]:
        return {name: values for name, values in self.values.items() if values.ndim}

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.experiments), len(self.outputs), *map(len, self.scans.values()), len(self.times)

    @property
    def points(self) -> pd.MultiIndex:
        # Levels stay in the order that was asked for, so that pandas looks rows up without a warning.
        parts = [list(self.experiments), self.outputs, *self.scans.values(), self.times]
        codes, levels = zip(*(pd.Index(part).factorize() for part in parts), strict=True)
        spread = [each.ravel() for each in np.meshgrid(*codes, indexing="ij")]
        points = pd.MultiIndex(levels, spread, names=["experiment", "output", *self.scans, "time"])
        return points if self.is_labelled else points.droplevel(0)

    def change_times(self, description: Description) -> list[float]:
        """When any of the experiments changes something after its start."""
        found: set[float] = set()
        for label, (_, added) in self.experiments.items():
            own = self._base(description, label)
            found |= {*added.at, *(p.start for p in own[1:] if p.changes)} - {start_of(own)}
        return sorted(found)

    def cautions(self) -> Iterator[str]:
        for label, (_, added) in self.experiments.items():
            if added.at and min(added.at) > (last := self.times.max()):
                yield f"All timed changes of {label or 'the experiment'} come after the last time, {last:g}."

    def _base(self, description: Description, label: str) -> tuple[Period, ...]:
        """The periods to which the changes of this experiment add."""
        periods = _measured(description, name := self.experiments[label][0])
        if label not in self.replacing:
            return periods
        if periods[0].start > -np.inf:
            return periods[:1]
        # After an equilibration, one period holds both the conditions and what is done at the start.
        rest, first, *later = periods
        for x, value in first.changes.items():
            if current(x).name in symbols(value) or any(x in period.changes for period in later):
                raise Error(
                    f"instead= cannot tell whether the change of '{x}' after the equilibration of '{name}' "
                    "is a condition or a dose. Name an experiment without it in like=."
                )
        return rest, first

    def shown(self, description: Description) -> Iterator[str]:
        """Sentences that say which experiments these are, and where their changes act."""
        count = description.measurements["experiment"].nunique()
        for name in dict.fromkeys(name for name, _ in self.experiments.values()):
            periods = _measured(description, name)
            start, (conditions, later) = start_of(periods), _split(periods)
            stated = {x: y for p in conditions for x, y in as_stated(p).items()}
            brief = ", ".join(f"{x} = {y}" for x, y in list(stated.items())[:3])
            is_told = not stated or ("=" in name and count > 1)  # by its name
            brief = "" if is_told else f" ({brief}{', ...' * (len(stated) > 3)})"
            which = f"'{name}'{brief}, one of {count} measured" if count > 1 else f"as measured{brief}"
            given = ", ".join(f"{x} scanned" if y.ndim else f"{x} = {y:g}" for x, y in self.values.items())
            rest = ", after its equilibration" * (periods[0].start == -np.inf)
            yield f"Experiment: {which}" + (f", with {given} from time {start:g}{rest}." if given else ".")
            own = Experiment(at={p.start: as_stated(p) for p in later if p.changes})
            if own.at:
                yield f"  Its own changes: {shorten(str(own), 160, placeholder=' ...')}."
            for label, (base, added) in self.experiments.items():
                instead = ", instead of those" * bool(own.at and label in self.replacing)
                if base == name and (instead or added != Experiment() or label not in ("", name)):
                    yield f"  {label or ('New' if instead else 'Added')}: {added}{instead}."

    def grid(self, problem: Problem) -> Grid:
        """An observable takes its overrides from its first measurement, in the first of the experiments if it
        has one there. So all experiments are on one scale."""
        if np.prod(self.shape) > MOST_POINTS:
            raise Error(f"That is more than {MOST_POINTS:,} points. Ask for fewer times, outputs or values.")
        description, table = problem.description, problem.description.measurements
        first = next(iter(self.experiments.values()))[0]
        ordered = table.sort_values("experiment", key=lambda names: names != first, kind="stable")
        examples = (
            ordered.drop_duplicates("observable").set_index("observable").filter(regex="^series$|^override_")
        )
        examples = examples.mask(examples.isin(description.corrections), 1.0)
        observables = {}
        for name in self.outputs:
            if not (known := description.observables.get(name)):
                observables[name] = Observable(description.model.parse(name, description.given_ids), ONE)
            elif name in examples.index:
                observables[name] = known
            else:
                observables[name] = Observable(known.formula, ONE, placeholders=known.placeholders)
        settings = [
            dict(zip(self.values, x, strict=True)) for x in product(*map(np.ravel, self.values.values()))
        ]
        courses = [
            _periods(description, self._base(description, label), added, values)
            for label, (_, added) in self.experiments.items()
            for values in settings
        ]
        experiment, output, setting, time = np.indices(
            (len(self.experiments), len(self.outputs), len(settings), len(self.times))
        ).reshape(4, -1)
        points = (
            examples.reindex(np.array(self.outputs, object)[output]).rename_axis("observable").reset_index()
        )
        points = points.assign(
            experiment=(experiment * len(settings) + setting).astype(str), time=self.times[time]
        )
        experiments = {str(i): periods for i, periods in enumerate(courses)}
        stated = replace(description, observables=observables, experiments=experiments, measurements=points)
        return Grid(problem, stated, self.points)


def _showing(changes: Sequence[float], last: float, start: float, end: float) -> Floats:
    """Times that pass `last`, and have both sides of each change: even ones would blur repeated doses."""
    end = end if last < end else last + max(end - start, (last - start) / 2)
    inside = np.array([time for time in changes if time <= end])
    even = np.linspace(start, end, (CURVE_TIMES - 1) * (1 + min(len(inside) // 5, 9)) + 1)
    return np.union1d(even, [*inside, *(inside - 1e-3 * np.diff(inside, prepend=start))])


def _has_changes(periods: Sequence[Period]) -> bool:
    """Beyond the conditions under which it starts."""
    conditions, later = _split(timed(periods))
    return bool(any(p.changes for p in later) or current_ids(conditions[-1].changes.values()))


def _split(periods: Sequence[Period]) -> tuple[Sequence[Period], Sequence[Period]]:
    """Any equilibration and the start, and then the rest."""
    count = 1 + (periods[0].start == -np.inf)
    return periods[:count], periods[count:]


def _added(experiment: Experiment | None, label: str, problem: Problem) -> Experiment:
    if label in problem.model.equations.ids and not isinstance(experiment, Experiment | None):
        raise Error(f"experiment= names experiments. To change '{label}', give values={{'{label}': ...}}.")
    if isinstance(experiment, list | tuple):
        raise Error("Give several experiments by label, as in experiment={'control': None, 'drug': ...}.")
    return require_experiment(experiment, f"The experiment '{label}'" if label else "experiment=")


def _measured(description: Description, name: str) -> tuple[Period, ...]:
    if not (isinstance(name, str) and name in description.experiments):
        raise unknown(name, description.experiments, "an experiment of the problem")
    return timed(description.experiments[name])


def _periods(
    description: Description, base: Sequence[Period], added: Experiment, values: Mapping[str, float]
) -> tuple[Period, ...]:
    model, periods = description.model, list(base)
    start, given = start_of(periods), {name: number(x) for name, x in values.items()}
    as_numbers(model, values)  # a rival model may lack the id
    for changes in (added.at.get(start, {}), added.before):
        for both in given.keys() & changes.keys():
            if both not in symbols(model.parse(str(changes[both]), description.given_ids)):
                raise Error(f"'{both}' is set at the start both by values and by the experiment. Keep one.")
    # What the measured experiment sets at its start gives way to the values. A dose then adds to them.
    for i, period in enumerate(periods):
        if period.start == start:
            kept = {x: y for x, y in period.changes.items() if current(x).name in symbols(y)}
            own = substituted(kept, {current(x): y for x, y in given.items()})
            periods[i] = Period(start, {**period.changes, **given, **own})
    return intervene(model, periods, [added], description.given_ids)
