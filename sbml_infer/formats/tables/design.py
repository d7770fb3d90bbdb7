"""The experiments of a lab table: one for each combination of the values that its rows set.

A measured time course can be an input: a rule of the model that joins the points with straight lines.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from functools import cache

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.errors import Error, unknown
from sbml_infer.model.editing import Editor, Ids
from sbml_infer.model.expression import TIME, ZERO, Expr, apply, number, substitute, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants
from sbml_infer.problem.description import substituted

MAX_POINTS = 10_000  # in one input

Changes = dict[str, Expr]


def as_formula(cell: float | str) -> Expr:
    return symbol(cell) if isinstance(cell, str) else number(cell)


def conditions(settings: pd.DataFrame, stated: pd.DataFrame) -> tuple[dict[str, Changes], pd.Series]:
    """What each distinct row of `stated` sets, by label and in rising order, and the label of each row.

    `stated` has the cells as the user wrote them, and `settings` the values of ids that follow from those.
    """
    if stated.columns.empty:
        return {"default": {}}, pd.Series("default", stated.index)
    codes = stated.groupby([cells for _, cells in stated.items()], dropna=False).ngroup().to_numpy()
    firsts = np.unique(codes, return_index=True)[1]
    found = {}
    for shown, row in zip(stated.to_numpy(object)[firsts], settings.to_numpy(object)[firsts], strict=True):
        cells = (
            (name, str(x).removesuffix(".0")) for name, x in zip(stated, shown, strict=True) if pd.notna(x)
        )
        label = ", ".join(dict.fromkeys(f"{name}={text}" for name, text in cells)) or "default"
        found[label] = {name: as_formula(x) for name, x in zip(settings, row, strict=True) if pd.notna(x)}
    return found, pd.Series(np.array(list(found), object)[codes], stated.index)


def input_courses(name: str, points: pd.DataFrame, labels: Collection[str]) -> dict[str, Expr]:
    """By experiment. `points` have a time, a value and an experiment. A single course serves all."""
    measured = {label: _course(group, name) for label, group in points.groupby("experiment")}
    if len(set(measured.values())) == 1:
        measured = dict.fromkeys(labels, next(iter(measured.values())))
    if missing := [label for label in labels if label not in measured]:
        raise Error(f"The input '{name}' has no values for {missing[0]}. Give it a course in each condition.")
    return measured


def input_choices(
    name: str, courses: Mapping[str, Expr], during: dict[str, Changes], before: dict[str, Changes] | None
) -> list[tuple[Changes, Expr]]:
    """The changes of each period, with the course that the input follows in it."""
    choices = [(during[label], courses[label]) for label in during]
    for label, changes in (before or {}).items():
        # During equilibration the input is held: as asked, or as at time 0.
        [at_start] = substitute([courses[label]], {TIME: ZERO})
        choices.append((changes, changes.pop(name, at_start)))
    return choices


def add_input(model: Model, name: str, choices: list[tuple[Changes, Expr]]) -> Model:
    """The model with the input's rule. The changes gain the choice of their course."""
    courses = {expression: index for index, expression in enumerate(dict.fromkeys(x for _, x in choices))}
    model, selector = _with_input(model, name, list(courses))
    if len(courses) > 1:
        for changes, expression in choices:
            changes[selector] = number(courses[expression])
    return model


def resting(during: Changes, equilibrate: Mapping[str, float | None]) -> Changes:
    """What holds before the stimulus. An id that is given as None has the model's value."""
    changes = {name: value for name, value in during.items() if name not in equilibrate}
    return changes | {name: number(value) for name, value in equilibrate.items() if value is not None}


def periods(
    model: Model,
    during: dict[str, Changes],
    before: dict[str, Changes] | None,
    stimuli: Collection[str],
    parameters: Collection[str],
) -> dict[str, tuple[Period, ...]]:
    if before is None:
        return {label: (Period(0.0, changes),) for label, changes in during.items()}
    # Inputs bring ids of their own that change at time 0.
    switched = [
        *stimuli,
        *(x for label in during for x, value in before[label].items() if during[label].get(x) is not value),
    ]

    @cache
    def restart(changed: tuple[str, ...]) -> Changes:
        """The values at time 0, over the ids that an experiment's row sets."""
        given = {name: symbol(name) for name in (*parameters, *changed)}
        start = model.equations.at_start(given)
        settable = [name for name in dict.fromkeys(switched) if name in model.equations.initial]
        return {name: start[name] for name in _following(model, settable, given)}

    experiments: dict[str, tuple[Period, ...]] = {}
    for label, changes in during.items():
        values = {TIME: ZERO} | {symbol(name): value for name, value in changes.items()}
        stimulus = substituted(restart(tuple(changes)), values)
        experiments[label] = (Period(-math.inf, before[label]), Period(0.0, stimulus))
    return experiments


def _following(model: Model, stimuli: list[str], given: Changes) -> list[str]:
    """The ids that take new values at time 0: the stimuli, and the constants that are derived from them.

    A stimulus that only gives species their initial values is a dose, so those species are set too.
    """
    equations, unchanging = model.equations, set(constants(model))
    start = equations.at_start(given | {name: symbol(name) for name in stimuli})
    formulas = [*equations.rules.values(), *equations.rates.values(), *equations.flows.values()]
    formulas += [x for event in equations.events for x in (event.trigger, *event.assignments.values())]
    acting = {*symbols(*formulas), *equations.compartments.values()}
    targets = list(stimuli)
    for stimulus in stimuli:
        derived = [name for name in equations.initial if stimulus in symbols(start[name])]
        is_dose = acting.isdisjoint(unchanging.intersection(derived)) and stimulus in unchanging
        targets += [name for name in derived if is_dose or name in unchanging]
    return list(dict.fromkeys(targets))


def _course(points: pd.DataFrame, name: str) -> Expr:
    """Replicates are averaged, and the first and last values hold beyond their times."""
    means = points[np.isfinite(points["time"])].groupby("time")["value"].mean()
    if not 0 < len(means) <= MAX_POINTS:
        raise Error(f"The input '{name}' has {len(means):,} points in time. Give it 1 to {MAX_POINTS:,}.")
    times, values = means.index.to_numpy(), means.to_numpy()
    slopes = np.diff(values) / np.diff(times)
    pieces = [number(values[0])]
    pieces += [
        value + slope * (TIME - time) for time, value, slope in zip(times, values, slopes, strict=False)
    ]
    return _by_threshold(TIME, list(times), [*pieces, number(values[-1])])


def _by_threshold(x: Expr, thresholds: list[float], pieces: list[Expr]) -> Expr:
    """Halving keeps the formula shallow, however many pieces it has."""
    if not thresholds:
        return pieces[0]
    half = len(thresholds) // 2
    below = _by_threshold(x, thresholds[:half], pieces[: half + 1])
    above = _by_threshold(x, thresholds[half + 1 :], pieces[half + 1 :])
    return apply("select", apply("lt", x, thresholds[half]), below, above)


def _with_input(model: Model, name: str, courses: list[Expr]) -> tuple[Model, str]:
    """The model in which `name` follows one of `courses`, and the parameter that says which, from 0."""
    editor = Editor(model.document())
    sbml = editor.model
    element = sbml.getSpecies(name) or sbml.getParameter(name) or sbml.getCompartment(name)
    if element is None:
        raise unknown(name, model.equations.ids, f"a species or global parameter of {model.name}")
    if any(name in event.assignments for event in model.equations.events):
        raise Error(f"'{name}' cannot be an input, because an event of {model.name} changes it.")
    element.setConstant(False)
    if isinstance(element, libsbml.Species):
        element.setBoundaryCondition(True)
    sbml.removeInitialAssignment(name)
    sbml.removeRuleByVariable(name)
    selector = Ids(model.equations.ids).new(f"{name}_course")
    if len(courses) > 1:
        editor.declare(selector, 0, constant=True)
    chosen = _by_threshold(symbol(selector), [i + 0.5 for i in range(len(courses) - 1)], courses)
    editor.assign(name, chosen)
    return Model(editor.text(), model.name, model.path), selector
