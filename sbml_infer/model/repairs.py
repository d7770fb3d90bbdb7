"""Departures from SBML that other simulators read with one clear meaning."""

from __future__ import annotations

import re

import libsbml

from sbml_infer.errors import Error
from sbml_infer.model.editing import at_latest_level
from sbml_infer.model.mathml import ast_nodes
from sbml_infer.model.usage import all_nodes

_OMISSION = re.compile(r"attribute '(constant|boundaryCondition|reversible|fast)' is missing")


def is_repairable(fault: libsbml.SBMLError) -> bool:
    return bool(_OMISSION.search(fault.getMessage()))


def without_layouts(text: str) -> str:
    """The text without its drawings, and with line numbers intact."""
    layouts = re.compile(r"<((?:\w+:)?listOfLayouts)\b[^<>]*(?<!/)>.*?</\1>", re.DOTALL)
    return layouts.sub(lambda match: "\n" * match[0].count("\n"), text, count=1)


def repair(document: libsbml.SBMLDocument, name: str) -> bool:
    """Edits in place, and says whether it did."""
    has_omissions = any(is_repairable(document.getError(i)) for i in range(document.getNumErrors()))
    if has_omissions:
        comp = document.getPlugin("comp")
        for model in (document.getModel(), *(comp.getListOfModelDefinitions() if comp else ())):
            _complete(model, name, may_be_constant=not comp)  # another submodel may change it
    return _restore_rate_of(document) or has_omissions


def _complete(model: libsbml.Model, name: str, may_be_constant: bool) -> None:
    changed = {rule.getVariable() for rule in model.getListOfRules() if not rule.isAlgebraic()}
    changed |= {
        x.getVariable() for event in model.getListOfEvents() for x in event.getListOfEventAssignments()
    }
    algebraic = [rule.getMath() for rule in model.getListOfRules() if rule.isAlgebraic() and rule.isSetMath()]
    undecided = {node.getName() for node in ast_nodes(*algebraic) if node.isName()} - changed
    elements = [*model.getListOfCompartments(), *model.getListOfParameters(), *model.getListOfSpecies()]
    for reaction in model.getListOfReactions():
        elements += [*reaction.getListOfReactants(), *reaction.getListOfProducts()]
        if not reaction.isSetReversible():
            reaction.setReversible(True)
        if not reaction.isSetFast():
            reaction.setFast(False)  # Version 2 has no such attribute, and ignores this
    for element in elements:
        is_species = isinstance(element, libsbml.Species)
        if is_species and not element.isSetBoundaryCondition():
            element.setBoundaryCondition(False)
        if element.isSetConstant():
            continue
        if element.getId() in undecided and not is_species:
            raise Error(
                f"{name}, line {element.getLine()}: '{element.getId()}' lacks the attribute 'constant', "
                "which says whether its algebraic rule determines it. Add it."
            )
        element.setConstant(may_be_constant and not is_species and element.getId() not in changed)


def _restore_rate_of(document: libsbml.SBMLDocument) -> bool:
    """COPASI writes rateOf as a function whose body is NaN, and says in an annotation what it means."""
    model = document.getModel()
    stand_ins = [
        function.getId()
        for function in model.getListOfFunctionDefinitions()
        if re.search("sbml.org/annotations/symbols.*Derivative", function.getAnnotationString(), re.DOTALL)
    ]

    def calls() -> list[libsbml.ASTNode]:
        nodes = all_nodes(document.getModel())
        return [
            node for node in nodes if node.getType() == libsbml.AST_FUNCTION and node.getName() in stand_ins
        ]

    found = calls() if stand_ins else []
    if not found or not all(node.getNumChildren() == 1 and node.getChild(0).isName() for node in found):
        return False
    if any(reaction.getFast() for reaction in model.getListOfReactions()):  # no version of SBML has both
        return False
    at_latest_level(document)
    for node in calls():
        node.setType(libsbml.AST_FUNCTION_RATE_OF)
        node.setName("rateOf")
    for function in stand_ins:
        document.getModel().removeFunctionDefinition(function)
    return True
