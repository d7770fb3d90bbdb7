"""A measured time course as an input: a rule of the model that joins the points with straight lines."""

from __future__ import annotations

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.model.editing import Ids, add_parameter, assign
from sbml_infer.model.expression import TIME, Expr, apply, number, symbol
from sbml_infer.model.mathml import to_ast
from sbml_infer.model.model import Model

MAX_POINTS = 10_000


def course(points: pd.DataFrame, name: str) -> Expr:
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


def with_input(model: Model, name: str, courses: list[Expr]) -> tuple[Model, str]:
    """The model in which `name` follows one of `courses`, and the parameter that says which, from 0."""
    document = model.document()
    sbml = document.getModel()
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
        add_parameter(sbml, selector, 0, constant=True)
    chosen = _by_threshold(symbol(selector), [i + 0.5 for i in range(len(courses) - 1)], courses)
    assign(sbml.createAssignmentRule(), name, to_ast(chosen))
    return Model(libsbml.writeSBMLToString(document), model.name, model.path), selector
