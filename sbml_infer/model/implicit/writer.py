"""Writes large formulas into a model, in a shape that RoadRunner compiles quickly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import libsbml

from sbml_infer.model.editing import Editor, Ids
from sbml_infer.model.expression import (
    COMPARISONS,
    LOGICAL,
    Expr,
    fold,
    rebuild,
    substitute,
    symbol,
    transform,
    walk,
)
from sbml_infer.model.implicit.algebra import Vector

HELPER = "implicit_"  # begins the ids that are added
HASTE = "haste"  # the factor by which a large network of fast reactions is sped up


class Writer(Editor):
    """Holds formulas back until `flush` names their shared parts, which MathML could only repeat."""

    def __init__(self, document: libsbml.SBMLDocument) -> None:
        super().__init__(document)
        self.ids = Ids(x.getIdAttribute() for x in document.getListOfAllElements())
        self._formulas: list[tuple[libsbml.SBase, Expr]] = []

    def variable(self, stem: str, value: float = 0.0) -> Expr:
        return symbol(self.declare(self.ids.new(HELPER + stem), value).getId())

    def write(self, holder: libsbml.SBase, value: Expr, variable: str | None = None) -> None:
        if variable:
            holder.setVariable(variable)
        self._formulas.append((holder, value))

    def determine(self, name: str, value: Expr) -> None:
        self.model.removeInitialAssignment(name)
        self.write(self.model.createAssignmentRule(), value, name)

    def add_flow(self, species: str, rate: Expr) -> None:
        reaction = self.model.createReaction()
        reaction.setId(self.ids.new(f"{HELPER}flow_{species}"))
        reaction.setReversible(True)
        product = reaction.createProduct()
        product.setSpecies(species)
        product.setStoichiometry(1)
        product.setConstant(True)
        self.write(reaction.createKineticLaw(), rate)

    def add_event(self, condition: Expr, assignments: Mapping[Expr, Expr]) -> None:
        event = self.model.createEvent()
        event.setUseValuesFromTriggerTime(False)
        trigger = event.createTrigger()
        trigger.setInitialValue(False)
        trigger.setPersistent(False)
        self.write(trigger, condition)
        for target, value in assignments.items():
            self.write(event.createEventAssignment(), value, target.name)

    def in_stages(self, assignments: dict[Expr, Expr]) -> list[dict[Expr, Expr]]:
        """Assignments that have the same effect in turn, each with few shared parts in a row.

        RoadRunner compiles each part anew with all that it rests on, which takes minutes for a large network.
        """
        shared = _shared(list(assignments.values()))
        depths: dict[Expr, int] = fold(
            assignments.values(), lambda x, below: max(below, default=0) + (x in shared)
        )
        stages, stored = [assignments], dict[Expr, Expr]()
        for limit in reversed(range(0, max(depths.values()), 16 if len(shared) > 200 else 1000)):
            early = {x for x in shared if depths[x] <= limit}
            needed = [x for x in walk(stages[0].values(), stop=early.__contains__) if x in early]
            stored |= {x: self.variable("stored") for x in needed if x not in stored}
            values = substitute(stages[0].values(), {x: stored[x] for x in needed})
            stage = {x: value for x, value in zip(stages[0], values, strict=True) if value is not x}
            stages[:1] = [{stored[x]: x for x in needed}, stage]
        return stages[1:]

    def flush(self) -> None:
        roots = [value for _, value in self._formulas]
        shared = _shared(roots)

        def visit(node: Expr, args: Vector) -> Expr:
            value = rebuild(node, args)
            if node not in shared:
                return value
            self.assign((part := self.variable("part")).name, value)
            return part

        for (holder, _), value in zip(self._formulas, transform(roots, visit), strict=True):
            holder.setMath(self.math(value))
        self._formulas.clear()


def _shared(roots: Vector) -> set[Expr]:
    """The numerical parts that occur more than once, and are worth a name."""
    uses = Counter([*roots, *(x for node in walk(roots) for x in node.args)])
    repeated = (node for node, count in uses.items() if count > 1 and node.op not in (*COMPARISONS, *LOGICAL))
    return {node for node in repeated if any(x.args for x in node.args)}
