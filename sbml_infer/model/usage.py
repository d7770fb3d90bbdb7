"""The places where a model states mathematics."""

from __future__ import annotations

from collections.abc import Iterator

import libsbml

from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import Expr, symbol
from sbml_infer.model.mathml import ast_nodes


def dynamics(equations: Equations) -> list[Expr]:
    """The expressions that drive the model: flows, rate rules and all parts of events."""
    roots = [*equations.flows.values(), *equations.rates.values()]
    for event in equations.events:
        roots += filter(None, [event.trigger, event.delay, event.priority, *event.assignments.values()])
    return roots


def stated_math(equations: Equations) -> list[Expr]:
    return [*equations.initial.values(), *equations.rules.values(), *dynamics(equations)]


def elements_with_math(model: libsbml.Model) -> Iterator[libsbml.SBase]:
    elements = [*model.getListOfInitialAssignments(), *model.getListOfRules()]
    elements += [reaction.getKineticLaw() for reaction in model.getListOfReactions()]
    for event in model.getListOfEvents():
        elements += [event.getTrigger(), event.getDelay(), event.getPriority()]
        elements += event.getListOfEventAssignments()
    return (element for element in elements if element is not None and element.isSetMath())


def all_nodes(model: libsbml.Model) -> list[libsbml.ASTNode]:
    """Of all its mathematics, with that of its functions."""
    return ast_nodes(
        *(x.getMath() for x in (*elements_with_math(model), *model.getListOfFunctionDefinitions()))
    )


def local_names(element: libsbml.SBase) -> dict[str, Expr]:
    if not isinstance(element, libsbml.KineticLaw):
        return {}
    reaction = element.getParentSBMLObject().getId()
    return {p.getId(): symbol(f"{reaction}.{p.getId()}") for p in element.getListOfLocalParameters()}
