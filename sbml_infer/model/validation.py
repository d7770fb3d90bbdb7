"""The faults that would change a model's mathematics, and the features that cannot be simulated.

libSBML's own validation is slow on large models, and fails many published ones over units or annotations.
"""

from __future__ import annotations

from collections import Counter

import libsbml

from sbml_infer.errors import Error, Unsupported, unknown
from sbml_infer.model.equations import Equations, read_equations
from sbml_infer.model.expression import has_operation, symbols
from sbml_infer.model.usage import all_nodes, elements_with_math, stated_math


def validated_equations(model: libsbml.Model, name: str) -> Equations:
    _refuse_features(model, name)
    _check_references(model, name)
    for element in [*elements_with_math(model), *model.getListOfFunctionDefinitions()]:
        if element.isSetMath() and not element.getMath().isWellFormedASTNode():
            raise Error(f"{name}, line {element.getLine()}: an operator has the wrong number of operands.")
    try:
        equations = read_equations(model)
        _check_math(equations)
    except RecursionError:
        raise Error(f"{name} has a rate that depends on itself through rateOf.") from None
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    return equations


def valueless_ids(model: libsbml.Model) -> set[str]:
    """The ids that the file gives no value, and the reactions that it gives no kinetic law."""
    ids = {p.getId() for p in model.getListOfParameters() if not p.isSetValue()}
    ids.update(
        s.getId()
        for s in model.getListOfSpecies()
        if not (s.isSetInitialAmount() or s.isSetInitialConcentration())
    )
    for reaction in model.getListOfReactions():
        if (law := reaction.getKineticLaw()) is None:
            ids.add(reaction.getId())
        else:
            ids.update(
                f"{reaction.getId()}.{p.getId()}" for p in law.getListOfParameters() if not p.isSetValue()
            )
    ids.difference_update(a.getSymbol() for a in model.getListOfInitialAssignments() if a.isSetMath())
    return ids - {
        rule.getVariable() for rule in model.getListOfRules() if rule.isAssignment() and rule.isSetMath()
    }


def _refuse_features(model: libsbml.Model, name: str) -> None:
    reactions = list(model.getListOfReactions())
    fbc = model.getPlugin("fbc")
    if fbc is not None and (fbc.getNumObjectives() or not all(r.isSetKineticLaw() for r in reactions)):
        raise Unsupported(
            f"{name} is a flux balance model (SBML's fbc package). Simulation needs kinetic laws."
        )
    # Tools that predate rateOf and the distrib package write such functions with a stand-in for a body.
    stand_ins = {
        f.getId(): f.getAnnotationString()
        for f in model.getListOfFunctionDefinitions()
        if "sbml.org/annotations/" in f.getAnnotationString()
    }
    if not stand_ins and model.getPlugin("distrib") is None:
        return
    for node in all_nodes(model):
        meaning = stand_ins.get(node.getName(), "") if node.getType() == libsbml.AST_FUNCTION else ""
        is_draw = (
            libsbml.AST_DISTRIB_FUNCTION_NORMAL <= node.getType() <= libsbml.AST_DISTRIB_FUNCTION_RAYLEIGH
        )
        if is_draw or "annotations/distribution" in meaning:
            raise Unsupported(
                f"{name} makes random draws in its math ('{node.getName()}'), so it has no single solution. "
                "Put a parameter in place of the draw, and give that a prior."
            )
        if "Derivative" in meaning:
            raise Unsupported(
                f"{name} calls '{node.getName()}', a stand-in for rateOf, on a formula or beside fast "
                "reactions. Apply it to one id, in a model without them."
            )


def _check_references(model: libsbml.Model, name: str) -> None:
    compartments = [c.getId() for c in model.getListOfCompartments()]
    species = [s.getId() for s in model.getListOfSpecies()]
    reactions = list(model.getListOfReactions())
    references = [x for r in reactions for x in (*r.getListOfReactants(), *r.getListOfProducts())]
    variables = [*compartments, *species, *(p.getId() for p in model.getListOfParameters())]
    variables += [x.getId() for x in references if x.isSetId() and model.getLevel() > 2]
    ruled = [rule.getVariable() for rule in model.getListOfRules() if not rule.isAlgebraic()]
    initialised = [assignment.getSymbol() for assignment in model.getListOfInitialAssignments()]
    assigned = [a.getVariable() for e in model.getListOfEvents() for a in e.getListOfEventAssignments()]
    for used, known, what in (
        ([s.getCompartment() for s in model.getListOfSpecies()], compartments, "a compartment"),
        ([x.getSpecies() for x in references], species, "a species"),
        ([*ruled, *initialised, *assigned], variables, "an id that can be assigned"),
    ):
        if strangers := sorted(set(used).difference(known)):
            raise unknown(strangers[0], known, f"{what} in {name}")

    computed = {
        rule.getVariable() for rule in model.getListOfRules() if rule.isAssignment() and rule.isSetMath()
    }
    consumed = {
        x.getSpecies() for x in references if not model.getSpecies(x.getSpecies()).getBoundaryCondition()
    }
    governed = [rule.getVariable() for rule in model.getListOfRules() if rule.isSetMath()]
    for ids, fault in (
        ([*variables, *(r.getId() for r in reactions)], "is the id of several things. Rename one"),
        (ruled, "has several rules. Keep one"),
        (initialised, "has several initial assignments. Keep one"),
        ([*computed, *set(assigned)], "is set by both an assignment rule and an event. Keep one"),
        (
            [*consumed, *filter(None, governed)],
            "is changed by a rule and by reactions. Make it a boundary species",
        ),
    ):
        if repeated := [x for x, count in Counter(ids).items() if count > 1]:
            raise Error(f"In {name}, '{repeated[0]}' {fault}.")


def _check_math(equations: Equations) -> None:
    ids = dict.fromkeys(equations.ids)
    roots = stated_math(equations)
    for used in symbols(*roots):
        if used not in ids:
            raise unknown(used, ids, "defined")
    equations.at_start()  # finds ids that are defined by each other
    if has_operation(roots, "rate"):
        for root in roots:
            equations.without_rate_of(root)
