"""Algebraic rules, solved for the ids that they determine."""

from __future__ import annotations

import libsbml

from sbml_infer.errors import Error, Unsupported, unknown
from sbml_infer.model.calculus import derivative
from sbml_infer.model.editing import Editor
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import ONE, ZERO, Expr, dependents, substitute, symbol, symbols, walk
from sbml_infer.model.mathml import formula, from_ast
from sbml_infer.model.validation import valueless_ids


def take_algebraic_rules(model: libsbml.Model) -> list[libsbml.Rule]:
    places = [index for index, rule in enumerate(model.getListOfRules()) if rule.isAlgebraic()]
    return [model.removeRule(index) for index in reversed(places)][::-1]


def solve_algebraic_rules(
    model: libsbml.Model, algebraic: list[libsbml.Rule], equations: Equations, name: str
) -> None:
    """Add assignment rules that satisfy them, by elimination. Each must be linear in what it determines."""
    stated = [
        from_ast(rule.getMath(), functions=equations.functions) for rule in algebraic if rule.isSetMath()
    ]
    if strangers := [x for x in symbols(*stated) if x not in equations.initial and x not in equations.rules]:
        raise unknown(strangers[0], equations.ids, f"an id in {name}")
    valueless = valueless_ids(model)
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
        for x, rule in equations.expanded_rules.items()
        if not set(symbols(rule)).isdisjoint(unknowns)
    }
    pending = dict(enumerate(substitute(stated, rules)))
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
        target = symbol(linear[index][0])
        solution = -substitute([rule], {target: ZERO})[0] / derivative([rule], {target: ONE})[0]
        pending = dict(zip(pending, substitute(pending.values(), {target: solution}), strict=True))
        unknowns.remove(target.name)
        model.removeInitialAssignment(target.name)
        Editor(model.getSBMLDocument()).assign(target.name, solution)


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
