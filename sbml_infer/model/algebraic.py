"""Algebraic rules, solved for the ids that they determine."""

from __future__ import annotations

import libsbml

from sbml_infer.errors import Error, Unsupported
from sbml_infer.model.calculus import derivative
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import ONE, ZERO, Expr, dependents, substitute, symbol, symbols, walk
from sbml_infer.model.mathml import formula, to_ast


def solve_algebraic_rules(model: libsbml.Model, equations: Equations, valueless: set[str], name: str) -> None:
    """Replace them with assignment rules, by elimination. Each has to be linear in an id that it determines."""
    assigned = {target for event in equations.events for target in event.assignments}
    determined = {*equations.flows, *equations.rates, *assigned}
    unknowns = [
        x
        for x in equations.initial
        if "." not in x
        and x not in determined
        and (model.getLevel() == 1 or not _element(model, x).getConstant())
    ]
    unknowns.sort(key=lambda x: x not in valueless)
    rules = {
        symbol(x): rule
        for x, rule in equations.resolve(equations.rules, {}).items()
        if not set(symbols(rule)).isdisjoint(unknowns)
    }
    stated = dict(enumerate(equations.algebraic))
    pending = dict(enumerate(substitute(equations.algebraic, rules)))
    while pending:
        mentioned = {index: set(symbols(rule)).intersection(unknowns) for index, rule in pending.items()}
        linear = {
            i: [x for x in unknowns if x in mentioned[i] and _is_linear(pending[i], x)] for i in pending
        }
        index = min(pending, key=lambda i: (not linear[i], len(mentioned[i])))
        where = f"The algebraic rule 0 = {formula(stated[index])} in {name}"
        if not mentioned[index]:
            raise Error(f"{where} has nothing left to determine. Remove it, or let one of its ids vary.")
        rule = pending.pop(index)
        if not linear[index] or any("." in x for x in symbols(rule)):
            raise Unsupported(f"{where} is not linear in what it determines. Write it as an assignment rule.")
        unknown = symbol(linear[index][0])
        solution = -substitute([rule], {unknown: ZERO})[0] / derivative([rule], {unknown: ONE})[0]
        pending = dict(zip(pending, substitute(pending.values(), {unknown: solution}), strict=True))
        unknowns.remove(unknown.name)
        model.removeInitialAssignment(unknown.name)
        assignment = model.createAssignmentRule()
        assignment.setVariable(unknown.name)
        assignment.setMath(to_ast(solution))
    for index in reversed(range(model.getNumRules())):
        if model.getRule(index).isAlgebraic():
            model.removeRule(index)


def _element(model: libsbml.Model, name: str) -> libsbml.SBase:
    return (
        model.getParameter(name)
        or model.getSpecies(name)
        or model.getCompartment(name)
        or model.getSpeciesReference(name)
    )


def _is_linear(rule: Expr, name: str) -> bool:
    varying = dependents([rule], lambda node: node.name == name)
    for node in walk([rule]):
        inputs = [x in varying for x in node.args]
        is_scaled = (node.op == "mul" and sum(inputs) == 1) or (node.op == "div" and not inputs[1])
        if any(inputs) and not (is_scaled or node.op == "add" or (node.op == "select" and not inputs[0])):
            return False
    return derivative([rule], {symbol(name): ONE})[0] is not ZERO
