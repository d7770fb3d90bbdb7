"""Measured time courses as inputs: rules of the model that join the points with straight lines."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.tables.part import Part, is_table, require_numbers
from sbml_infer.formats.tables.table import read_table
from sbml_infer.model.editing import Editor, Ids
from sbml_infer.model.expression import TIME, ZERO, Expr, apply, number, substitute, symbol
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Changes

MAX_POINTS = 10_000  # in one input


def with_inputs(model: Model, parts: Sequence[Part]) -> Model:
    for name in dict.fromkeys(name for part in parts for name in part.options.inputs):
        courses = {part.name: _courses(model, part, name) for part in parts if name in part.options.inputs}
        distinct = {course for own in courses.values() for course in own.values()}
        choices = []
        for part in parts:
            if part.name not in courses and len(distinct) > 1:
                raise Error(
                    f"The input '{name}' has no values for {part.table.sheet.name}. Give it a course there."
                )
            own = courses.get(part.name) or dict.fromkeys(part.during, *distinct)
            choices += _choices(name, own, part.during, part.before)
        model = _with_choices(model, name, choices)
    return model


def _courses(model: Model, part: Part, name: str) -> dict[str, Expr]:
    source, main = part.options.inputs[name], part.table
    if is_table(source):
        reading = replace(part.options.reading, time=None, sheet=None, ignore=())
        table = read_table(source, model, [name], {}, [], reading)
        require_numbers(table, table.points)
        main.notes.extend(table.notes)
        main.warnings.extend(table.warnings)
        points = table.points[table.points["observable"] == name].assign(experiment="")
    else:
        points = main.points.assign(experiment=part.labels)[main.points["observable"] == source]
    return _by_experiment(name, points.dropna(subset="value"), part.during)


def _by_experiment(name: str, points: pd.DataFrame, labels: Collection[str]) -> dict[str, Expr]:
    """By experiment. `points` have a time, a value and an experiment. A single course serves all."""
    measured = {label: _course(group, name) for label, group in points.groupby("experiment")}
    if len(set(measured.values())) == 1:
        measured = dict.fromkeys(labels, next(iter(measured.values())))
    if missing := [label for label in labels if label not in measured]:
        raise Error(f"The input '{name}' has no values for {missing[0]}. Give it a course in each condition.")
    return measured


def _choices(
    name: str, courses: Mapping[str, Expr], during: dict[str, Changes], before: dict[str, Changes] | None
) -> list[tuple[Changes, Expr]]:
    """The changes of each period, with the course that the input follows in it."""
    choices = [(during[label], courses[label]) for label in during]
    for label, changes in (before or {}).items():
        # During equilibration the input is held: as asked, or as at time 0.
        [at_start] = substitute([courses[label]], {TIME: ZERO})
        choices.append((changes, changes.pop(name, at_start)))
    return choices


def _with_choices(model: Model, name: str, choices: list[tuple[Changes, Expr]]) -> Model:
    """The model with the input's rule. The changes gain the choice of their course."""
    courses = {expression: index for index, expression in enumerate(dict.fromkeys(x for _, x in choices))}
    model, selector = _with_input(model, name, list(courses))
    if len(courses) > 1:
        for changes, expression in choices:
            changes[selector] = number(courses[expression])
    return model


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
