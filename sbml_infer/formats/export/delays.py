"""An ODE approximation of a delay model, for tools that cannot solve delays.

Each delayed term passes through a chain of filters, one for each equal part of the lag. A filter is the [3/4]
Padé approximant of a delay, in a basis of Legendre polynomials:
    (lag / filters) m_i' = (2i + 1) ((-1)^i u - sum_j c_ij m_j),   c_ij = 1 if i < j, else (-1)^(i - j),
with input u and output sum_i m_i. It is stable, and exact at a steady state. The error of the usual chain of
first-order stages falls only as one over their number.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.errors import Error, Unsupported
from sbml_infer.formats.export.courses import Course, Curve, Expected, expect
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.solver import Mismatch
from sbml_infer.model.editing import Editor, Ids, at_latest_level
from sbml_infer.model.expression import Expr, apply, has_operation, number, rebuild, symbol, transform
from sbml_infer.model.mathml import from_ast, to_ast
from sbml_infer.model.model import Model
from sbml_infer.model.usage import elements_with_math, local_names, stated_math

ORDER = 4
FILTERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
SHORTEST_LAG = 1e-9  # as a share of the longest course; stands in for a lag of 0


@dataclass(frozen=True)
class Approximation:
    model: Model
    warnings: list[str]  # what it is and how good, for the notes
    error: float = 0.0  # the largest that was measured, as a share of a curve's peak


def has_delay(model: Model) -> bool:
    return has_operation(stated_math(model.equations), "delay")


def approximate(estimates: Estimates, courses: list[Course], error: float) -> Approximation:
    """The first one whose observables and species stay within `error` times their peaks of the exact ones."""
    exact = estimates.description.model
    if has_operation((c.formula for course in courses for c in course.curves), "delay"):
        raise Unsupported("A delay in an observable cannot be approximated. Make it a rule of the model.")
    floor = 1e6 * estimates.solver.least_atol

    def with_states(but: Collection[str]) -> list[Expected]:
        names = [name for name in exact.equations.evolving if name not in but]
        states = tuple(Curve(name, name, symbol(name), symbol(name), pd.Series(), floor) for name in names)
        return expect(
            estimates, exact, [replace(course, curves=course.curves + states) for course in courses]
        )

    try:
        expected = with_states(but=())
    except Mismatch:  # a waste product may grow for ever in an equilibration
        expected = with_states(but=estimates.idle(exact))
    courses = [curves.course for curves in expected]
    shortest = SHORTEST_LAG * max(np.ptp(course.times) for course in courses)
    least = np.inf
    for filters in FILTERS:
        model = _with_filters(estimates, filters, shortest)
        try:
            found = expect(estimates, model, courses)
        except Mismatch:  # a coarse filter can ring below 0, where some rate laws are undefined
            continue
        measured = max(a.errors(b.around[:, 1]).max() for a, b in zip(expected, found, strict=True))
        if measured <= error:
            return Approximation(model, _label(filters, measured, error), measured)
        least = min(least, measured)
    raise Error(
        f"No ODE approximation of {exact.name} with up to {ORDER * FILTERS[-1]} states for each delay has an "
        f"error below {error:g}: the least was {least:.2g}. Allow more, or export the exact model."
    )


def _label(filters: int, measured: float, error: float) -> list[str]:
    return [
        "THIS IS AN ODE APPROXIMATION OF A DELAY MODEL, not the model that was fitted.",
        f"Each delayed term is the output of {ORDER * filters} added states, a chain of Padé filters.",
        f"Its largest error, measured over the observables and states of all fitted experiments, is "
        f"{measured:.2g} of a curve's peak (allowed: {error:g}). It is unknown for other values and times.",
    ]


def _with_filters(estimates: Estimates, filters: int, shortest: float) -> Model:
    exact = estimates.description.model
    editor = Editor(at_latest_level(exact.document()))
    core = editor.model
    core.setName(f"{core.getName() or core.getId()} (ODE approximation)".strip())
    taken = [*exact.equations.ids, *exact.equations.functions]
    ids = Ids([*taken, *(name.rsplit("_", 1)[0] for name in taken)])  # each is the stem of several more
    outputs: dict[tuple[Expr, ...], Expr] = {}

    def define(name: str, value: Expr) -> Expr:
        editor.declare(name)
        editor.assign(name, value)
        return symbol(name)

    def chain(value: Expr, lag: Expr) -> Expr:
        name = ids.new(f"delayed_{value.name or 'term'}")
        speed = define(f"{name}_speed", filters / apply("select", apply("lt", shortest, lag), lag, shortest))
        passed = value
        for k in range(filters):
            states = [symbol(f"{name}_m{k * ORDER + i + 1}") for i in range(ORDER)]
            for i, state in enumerate(states):
                terms = [-m if i < j or (i - j) % 2 == 0 else m for j, m in enumerate(states)]
                editor.declare(state.name, 0)
                editor.assign_rate(state.name, (2 * i + 1) * speed * apply("add", (-1) ** i * passed, *terms))
            editor.assign_initially(states[0].name, value)
            passed = apply("add", *states)
        return define(name, passed)

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.op != "delay":
            return rebuild(node, args)
        # The filters are global, so they take a reaction's local parameters as numbers.
        key = tuple(transform(args, frozen))
        return outputs.get(key) or outputs.setdefault(key, chain(*key))

    def frozen(node: Expr, args: list[Expr]) -> Expr:
        if "." not in node.name:
            return rebuild(node, args)
        return number(estimates.values.get(node.name, exact.equations.initial[node.name].value))

    for element in [*elements_with_math(core), *core.getListOfConstraints()]:
        stated = from_ast(element.getMath(), local_names(element), exact.equations.functions)
        if has_operation([stated], "delay"):
            element.setMath(to_ast(transform([stated], visit)[0], lambda name: name.rpartition(".")[2]))
    for function in list(core.getListOfFunctionDefinitions()):
        if "sbml/symbols/delay" in libsbml.writeMathMLToString(function.getMath()):
            core.removeFunctionDefinition(function.getId())  # its calls were written out above
    return Model(editor.text(), f"the approximation of {exact.name}")
