"""A calibration problem as plain data. PEtab v1, PEtab v2 and lab tables all become this."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.model.editing import Editor, add_clock_switch, at_latest_level
from sbml_infer.model.expression import ONE, TIME, ZERO, Expr, number, substitute, symbol
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants
from sbml_infer.model.units import stated_units
from sbml_infer.problem.display import Display
from sbml_infer.problem.noise import NORMAL, NoiseFamily
from sbml_infer.problem.population import Population
from sbml_infer.problem.space import Parameter

Changes = dict[str, Expr]
Experiments = dict[str, tuple[Period, ...]]


@dataclass(frozen=True)
class Observable:
    """Formulas mention time, the model's ids, the problem's parameters and the placeholders."""

    formula: Expr
    noise: Expr  # the family's width, such as an SD, on the scale of `transformation`
    transformation: Literal["lin", "log", "log10"] = "lin"
    family: NoiseFamily = NORMAL
    placeholders: tuple[str, ...] = ()  # the i-th takes its value from the measurement's `override_i`


@dataclass(frozen=True)
class Simulated:
    """A formula's values at some times of an experiment, whether or not they were measured."""

    formula: Expr  # with no placeholders
    periods: tuple[Period, ...]
    times: tuple[float, ...]  # if there are none, the time of the measurement that reads it


@dataclass(frozen=True, eq=False)
class Description:
    """An estimated or fixed parameter that is an id of the model sets that id's initial value in every
    experiment whose first period does not. Any other is a symbol for conditions, observables and overrides.

    In a period's changes a parameter's id means its estimated or fixed value. Other ids of the model mean
    their initial values in the first period, and their current values in later ones.

    `measurements` has the columns `observable`, `experiment`, `time` (inf for the steady state), `value`,
    `series` (a label: the points of one curve from one source) and `override_0`, `override_1`, ..., whose
    cells are numbers, ids of parameters or names of `references`. A reference stands for the largest of its
    simulated values. Where values can be censored, the columns `lower` and `upper` hold their blind ranges.
    `corrections` are the factors for the errors of measured references. A prediction takes them as 1.

    `groups` name the parts of the data that have parameters of their own, such as cell lines. Each gives,
    by id of the model, the parameter that stands for it there. The experiments state the same.

    The model's time runs during an equilibration, as in PEtab, unless there is a `clock_switch`. That is a
    free id, for the parameter by which `with_clock_switch` makes time stand still just before 0.
    """

    model: Model
    parameters: tuple[Parameter, ...]
    observables: dict[str, Observable]
    experiments: dict[str, tuple[Period, ...]]
    measurements: pd.DataFrame
    fixed: dict[str, float] = field(default_factory=dict)
    name: str = "problem"
    time_unit: str = ""  # for axes, where it is known
    notes: tuple[str, ...] = ()  # what a reader assumed or left aside, for the user to see
    sources: tuple[Path, ...] = ()  # the files that it was read from
    digests: tuple[str, ...] = ()  # of those
    clock_switch: str = ""
    references: dict[str, tuple[Simulated, ...]] = field(default_factory=dict)
    corrections: tuple[str, ...] = ()
    groups: dict[str, dict[str, str]] = field(default_factory=dict)
    population: Population | None = None  # with one, a parameter that varies holds the typical value
    display: Display = field(default_factory=Display)

    @property
    def given_ids(self) -> list[str]:
        """Those of the fixed and of the estimated parameters."""
        return [*self.fixed, *(p.id for p in self.parameters)]

    @property
    def changed_ids(self) -> set[str]:
        """Those that any experiment changes."""
        return {
            name for periods in self.experiments.values() for period in periods for name in period.changes
        }

    @property
    def formulas(self) -> list[Expr]:
        """Those of the observables, of their noise, and of the values that experiments set."""
        found = [x for o in self.observables.values() for x in (o.formula, o.noise)]
        return found + [
            x for periods in self.experiments.values() for p in periods for x in p.changes.values()
        ]

    @property
    def shown_time_unit(self) -> str:
        """For axes: the tables', or else the one that the model states."""
        return self.time_unit or stated_units(self.model, ())[0]

    def with_noise(self, family: NoiseFamily) -> Description:
        """The same problem, with this family for all observables."""
        return replace(
            self, observables={name: replace(o, family=family) for name, o in self.observables.items()}
        )

    def with_clock_switch(self) -> Description:
        """The same problem by PEtab's rules: its model has the switch, and its periods set it."""
        if not (switch := self.clock_switch):
            return self
        model, given = self.switched(self.model), {name: symbol(name) for name in self.given_ids}
        unchanging = constants(model)

        def switching(periods: tuple[Period, ...]) -> tuple[Period, ...]:
            if periods[0].start > -math.inf:  # another table's, which does not equilibrate
                return Period(periods[0].start, {**periods[0].changes, switch: ONE}), *periods[1:]
            rest, first, *later = periods
            values = given | {**rest.changes, **first.changes}
            off, on = (
                substituted(model.equations.at_start(values | {switch: x}), {TIME: ZERO}) for x in (ZERO, ONE)
            )
            # The switch itself, and the constants that follow it as they would a stimulus.
            started = {name: on[name] for name in unchanging if on[name] is not off[name]}
            return (
                Period(rest.start, {**rest.changes, switch: ZERO}),
                Period(first.start, {**first.changes, **started}),
                *later,
            )

        experiments = {label: switching(periods) for label, periods in self.experiments.items()}
        return replace(self, model=model, experiments=experiments, clock_switch="")

    def switched(self, model: Model) -> Model:
        """`model`, which is this problem's or stands in for it, with the clock switch if there is one."""
        return _switched(model, self.clock_switch) if self.clock_switch else model


@lru_cache(4)  # every prediction restates its problem
def _switched(model: Model, switch: str) -> Model:
    editor = Editor(at_latest_level(model.document()))
    add_clock_switch(editor, model.equations, switch)
    return Model(editor.text(), model.name, model.path)


def substituted(changes: Mapping[str, Expr], replacements: Mapping[Expr, Expr]) -> dict[str, Expr]:
    return dict(zip(changes, substitute(changes.values(), replacements), strict=True))


def timed(periods: Sequence[Period]) -> tuple[Period, ...]:
    """The periods, of which the last starts at a time: 0, if they only equilibrate or say nothing."""
    return (*periods,) if periods and periods[-1].start > -math.inf else (*periods, Period())


def start_of(periods: Sequence[Period]) -> float:
    """When an experiment's clock starts, after any equilibration."""
    return next(period.start for period in timed(periods) if period.start > -math.inf)


def clock_at_start(period: Period) -> dict[Expr, Expr]:
    """What to substitute for the time in a first period's changes. An equilibration starts at 0."""
    return {TIME: number(period.start if period.start > -math.inf else 0)}


def named_overrides(points: pd.DataFrame) -> set[str]:
    """The ids and references that the points' overrides name."""
    return {
        x
        for _, cells in points.filter(like="override_").items()
        for x in cells.unique()
        if isinstance(x, str)
    }


def series_labels(points: pd.DataFrame, sources: Sequence[pd.Series]) -> pd.Series:
    """A series is one observable's time course from one source, or its dose-response at one time.

    `points` has the columns observable, experiment and time. Each of `sources` labels them, or is "".
    """
    source = pd.Series("", points.index)
    for labels in sources:
        source += labels.where(labels == "", ", " + labels)
    labels = points["observable"]
    if points["experiment"].nunique() > 1:
        is_course = points["time"].groupby([labels, source]).transform("nunique") > 1
        labels = labels.where(~is_course, labels + " in " + points["experiment"])
    return labels + source
