"""The id that each algebraic rule determines, and the solution of the linear ones."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter

import libsbml
import numpy as np

from sbml_infer.errors import Error, unknown
from sbml_infer.model.calculus import derivative
from sbml_infer.model.editing import Editor
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import ONE, ZERO, Expr, fold, substitute, symbol, symbols
from sbml_infer.model.mathml import formula, from_ast
from sbml_infer.model.validation import valueless_ids


def take_algebraic_rules(model: libsbml.Model) -> list[libsbml.Rule]:
    places = [index for index, rule in enumerate(model.getListOfRules()) if rule.isAlgebraic()]
    return [rule for rule in map(model.removeRule, reversed(places)) if rule.isSetMath()][::-1]


def solve_linear_rules(
    model: libsbml.Model, algebraic: list[libsbml.Rule], equations: Equations, name: str
) -> tuple[str, ...]:
    """Add assignment rules in place of the linear ones. Puts the others back, and returns the id of each."""
    stated = [from_ast(rule.getMath(), functions=equations.functions) for rule in algebraic]
    if strangers := [x for x in symbols(*stated) if x not in equations.initial and x not in equations.rules]:
        raise unknown(strangers[0], equations.ids, f"an id in {name}")
    assigned = {target for event in equations.events for target in event.assignments}
    determined = {*equations.flows, *equations.rates, *assigned}
    unknowns = [
        x
        for x in equations.initial
        if "." not in x
        and x not in determined
        and (model.getLevel() == 1 or not element(model, x).getConstant())
    ]
    opened = {
        symbol(x): rule
        for x, rule in equations.expanded_rules.items()
        if not set(symbols(rule)).isdisjoint(unknowns)
    }
    rules = substitute(stated, opened)
    places = _match(rules, unknowns, valueless_ids(model))
    for index in set(range(len(rules))).difference(places.values()):
        raise Error(
            f"The algebraic rule 0 = {formula(stated[index])} in {name} has nothing left to determine. "
            "Remove it, or let one of its ids vary."
        )
    implicit = []
    for block in blocks({x: symbols(rules[index]) for x, index in places.items()}):
        if solutions := _eliminate([rules[places[x]] for x in block], block):
            for target, solution in solutions.items():
                model.removeInitialAssignment(target)
                Editor(model.getSBMLDocument()).assign(target, solution)
        else:
            implicit += block
    for x in implicit:
        model.createAlgebraicRule().setMath(algebraic[places[x]].getMath())
    return tuple(implicit)


def element(model: libsbml.Model, name: str) -> libsbml.SBase:
    return (
        model.getParameter(name)
        or model.getSpecies(name)
        or model.getCompartment(name)
        or model.getSpeciesReference(name)
    )


def blocks(causes: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """The keys, in groups that depend on each other. A group comes after those that it depends on."""
    from scipy.sparse.csgraph import connected_components

    edges = np.array([np.isin(list(causes), list(own)) for own in causes.values()]).reshape(
        len(causes), len(causes)
    )
    labels = connected_components(edges, connection="strong")[1]
    graph = {label: set(labels[edges[labels == label].any(axis=0)]) - {label} for label in labels}
    return [
        [name for name, own in zip(causes, labels, strict=True) if own == label]
        for label in TopologicalSorter(graph).static_order()
    ]


def degree(rule: Expr, names: Collection[str]) -> float:
    """The degree of a polynomial in `names`, or infinity for any other function of them."""

    def visit(node: Expr, below: list[float]) -> float:
        if not any(below):
            return float(node.name in names)
        if node.op == "add" or (node.op == "select" and not below[0]) or (node.op == "div" and not below[1]):
            return max(below)
        if node.op == "pow" and node.args[1].value > 0 and node.args[1].value.is_integer():
            return below[0] * node.args[1].value
        return sum(below) if node.op == "mul" else math.inf

    return fold([rule], visit)[rule]


def _match(rules: list[Expr], unknowns: list[str], valueless: set[str]) -> dict[str, int]:
    """The place of the rule that determines each id. Ids without a value go first, then linear ones."""
    from scipy.optimize import linear_sum_assignment

    count = len(unknowns)
    unmatched = 4 * count * len(rules) + 1
    costs = np.full((len(rules), count), unmatched)
    for row, rule in zip(costs, rules, strict=True):
        for x in set(symbols(rule)).intersection(unknowns):
            row[unknowns.index(x)] = count * (
                2 * (x not in valueless) + (degree(rule, [x]) > 1)
            ) + unknowns.index(x)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {unknowns[column]: int(row) for row, column in pairs if costs[row, column] < unmatched}


def _eliminate(rules: list[Expr], unknowns: list[str]) -> dict[str, Expr] | None:
    """Each unknown in terms of those after it, if the rules are linear and mention no local parameter."""
    if any(degree(rule, unknowns) > 1 for rule in rules) or any("." in x for x in symbols(*rules)):
        return None
    solutions = {}
    for x in map(symbol, unknowns):
        slopes = derivative(rules, {x: ONE})
        if not (usable := [index for index, slope in enumerate(slopes) if slope is not ZERO]):
            return None
        solutions[x.name] = -substitute([rules.pop(usable[0])], {x: ZERO})[0] / slopes[usable[0]]
        rules = substitute(rules, {x: solutions[x.name]})
    return solutions
