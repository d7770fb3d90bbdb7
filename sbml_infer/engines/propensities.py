"""A model's reactions, read as one-way steps between whole numbers of molecules."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import libsbml
import numpy as np

from sbml_infer.engines.task import Task
from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.calculus import STEPWISE
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import (
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    has_operation,
    substitute,
    symbol,
    symbols,
    walk,
)
from sbml_infer.model.timing import Timing, timing
from sbml_infer.model.usage import stated_math

VALID = (-1e-9, 1e300)  # a propensity beyond these fails its run


@dataclass(frozen=True)
class Step:
    propensity: Expr
    changes: dict[str, float]  # of amounts, by the model's ids


def amount(equations: Equations, species: str) -> Expr:
    size = equations.compartments.get(species)
    return symbol(species) * symbol(size) if size else symbol(species)


def steps(task: Task) -> list[Step]:
    """Those of all reactions. Raises `Unsupported` with the name of what cannot be counted."""
    document = task.model.document()
    _refuse_what_is_not_counted(task, model := document.getModel())
    return [step for reaction in model.getListOfReactions() for step in _steps(task, reaction)]


def frozen_in_time(roots: list[Expr], is_constant: Callable[[Expr], bool]) -> tuple[Timing, bool]:
    """The formulas with their switches read at the last stop, and whether they still vary with time."""
    marks = timing(roots, is_constant)
    moving = dependents(marks.frozen, lambda node: node is TIME)
    if any(node.op in STEPWISE for node in moving):
        raise Unsupported("a condition that compares time with something that varies")
    return marks, bool(moving)


def _refuse_what_is_not_counted(task: Task, model: libsbml.Model) -> None:
    equations = task.model.equations
    factors = model.isSetConversionFactor() or any(
        s.isSetConversionFactor() for s in model.getListOfSpecies()
    )
    for is_present, feature in (
        (task.model.iterates, "fast reactions or non-linear algebraic rules"),
        (equations.rates, f"rate rules ({listing(list(equations.rates))}); write them as reactions"),
        (has_operation([*stated_math(equations), *task.outputs], "delay"), "delay()"),
        (any(event.delay for event in equations.events), "events with a delay"),
        (factors, "conversion factors"),
        (
            any(e.periods[0].start == -math.inf or math.inf in e.times for e in task.experiments),
            "a steady state to reach",
        ),
    ):
        if is_present:
            raise Unsupported(feature)
    # Amounts from parameters are rounded. A stated fraction shows that the unit is not the molecule.
    for experiment in task.experiments:
        initial = {
            symbol(name): value for name, value in equations.at_start(experiment.periods[0].changes).items()
        }
        amounts = substitute([amount(equations, name) for name in equations.flows], initial)
        for name, start in zip(equations.flows, amounts, strict=True):
            if start.op == "number" and abs(start.value - np.round(start.value)) > 0.01 * abs(start.value):
                raise Unsupported(f"{start.value:g} molecules of {name}; state amounts as counts")


def _steps(task: Task, reaction: libsbml.Reaction) -> list[Step]:
    """One step, or two for a reversible reaction whose law is a forward rate minus a backward one."""
    equations = task.model.equations
    reactants, products = (
        _counts(task, reaction, side)
        for side in (reaction.getListOfReactants(), reaction.getListOfProducts())
    )
    rules = equations.expanded_rules
    law = rules[reaction.getId()]
    forward, backward = (
        _split(law, set(reactants), set(products)) if reaction.getReversible() else (law, ZERO)
    )
    result = []
    for rate, used, made in ((forward, reactants, products), (backward, products, reactants)):
        changes = {name: made[name] - used[name] for name in [*used, *made] if name in equations.flows}
        if rate is not ZERO and any(changes.values()):
            # A law such as k * S^2 is positive with a single molecule, which cannot react.
            for name in [x for x in changes if x in used and not (used[x] == 1 and _is_factor(x, rate))]:
                rate = apply("select", apply("lt", used[name] - 0.5, amount(equations, name)), rate, 0)
            result.append(Step(rate, {name: change for name, change in changes.items() if change}))
    return result


def _is_factor(name: str, rate: Expr) -> bool:
    """Whether the rate is a plain product with this id, and so 0 without it."""
    nodes = list(walk([rate]))
    return symbol(name) in nodes and all(node.op in ("mul", "symbol", "number") for node in nodes)


def _counts(task: Task, reaction: libsbml.Reaction, references: libsbml.ListOf) -> Counter[str]:
    equations, counts = task.model.equations, Counter[str]()
    for reference in references:
        count = reference.getStoichiometry() / reference.getDenominator()
        if (name := reference.getId()) in equations.initial:
            is_set = any(name in period.changes for e in task.experiments for period in e.periods)
            if is_set or name in equations.evolving or equations.initial[name].op != "number":
                raise Unsupported(f"a variable stoichiometry, in {reaction.getId()}")
            count = equations.initial[name].value
        elif name in equations.rules or reference.isSetStoichiometryMath():
            raise Unsupported(f"a variable stoichiometry, in {reaction.getId()}")
        if not (count := 1.0 if math.isnan(count) else count).is_integer():
            raise Unsupported(f"a stoichiometry that is not a whole number, in {reaction.getId()}")
        counts[reference.getSpecies()] += int(count)
    return counts


def _split(law: Expr, reactants: set[str], products: set[str]) -> tuple[Expr, Expr]:
    """A subtracted term runs backward if it needs a product. That leaves S * (S - 1) in one piece."""
    if law.op == "add":
        parts = []
        for term in law.args:
            mentioned = set(symbols(term))
            is_backward = mentioned & products if products else not mentioned & reactants
            parts.append(
                (ZERO, -term) if _is_negative(term) and is_backward else _split(term, reactants, products)
            )
        forward, backward = (apply("add", *side) for side in zip(*parts, strict=True))
        return forward, backward
    if law.op in ("mul", "div") and not _is_negative(law):
        factors = law.args if law.op == "mul" else law.args[:1]
        for index, factor in enumerate(factors):
            others = (*law.args[:index], *law.args[index + 1 :])
            # With no products, an inflow does not depend on the reactants at all.
            if not products and reactants.intersection(symbols(*others)):
                continue
            if (parts_of_factor := _split(factor, reactants, products))[1] is not ZERO:
                ahead, back = (
                    apply(law.op, part, *others) if part is not ZERO else ZERO for part in parts_of_factor
                )
                return ahead, back
    return law, ZERO


def _is_negative(term: Expr) -> bool:
    if term.op == "mul":
        return sum(map(_is_negative, term.args)) % 2 == 1
    return _is_negative(term.args[0]) if term.op == "div" else term.op == "number" and term.value < 0
