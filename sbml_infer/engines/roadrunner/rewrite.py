"""Edits to a model's SBML after which RoadRunner sets values, resets and resumes correctly."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import count, pairwise

import libsbml

from sbml_infer.engines.task import Task
from sbml_infer.model.editing import Editor, at_latest_level
from sbml_infer.model.equations import conversion_factor
from sbml_infer.model.expression import (
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    fold,
    has_operation,
    number,
    rebuild,
    substitute,
    symbol,
    walk,
)
from sbml_infer.model.mathml import from_ast, to_ast
from sbml_infer.model.usage import elements_with_math, stated_math

# With the clock set to this, each trigger reads as the value that was stored for it.
RECALL_TIME = 1e300
_LONG = 40  # operands


class Rewrite(Editor):
    """The SBML of one task. Methods take the model's ids and expressions, and return RoadRunner's keys."""

    def __init__(self, task: Task) -> None:
        self.task, self.equations = task, task.model.equations
        task.require_values()
        super().__init__(at_latest_level(task.model.document()))
        self._new_ids = (name for i in count() if not self._is_taken(name := f"added_{i}_"))
        self._observed: dict[Expr, str] = {}
        self.replaced: dict[Expr, Expr] = {}
        self._replacements: list[dict[Expr, Expr]] = []
        self._promote_local_parameters()
        for parameter in self.model.getListOfParameters():
            if not parameter.isSetValue():  # RoadRunner wants one, even where nothing uses it
                parameter.setValue(math.nan)
        self.recall = self.add_parameter()  # added to the clock by which triggers tell RECALL_TIME
        self._rename_clocks()
        self._originals = {new: old for old, new in self.renamed.items()}
        self._free_stoichiometries()
        self._follow_compartments()
        self._split_chained_comparisons()
        # For each key that is set before a reset, its value in each experiment.
        self.inputs: dict[str, list[Expr]] = {}
        self._start_at_given_time()
        self._accept_initial_values()

    def original(self, new_id: str) -> str:
        return self._originals.get(new_id, new_id)

    def key(self, name: str) -> str:
        """What reads and sets the value that `name` has in SBML math."""
        return f"[{self.id(name)}]" if name in self.equations.compartments else self.id(name)

    def add_parameter(self, value: float = 0.0, name: str | None = None) -> str:
        self.declare(name := name or next(self._new_ids), value)
        return name

    def add_counter(self) -> str:
        """A species that starts at 0."""
        place, species = self.model.createCompartment(), self.model.createSpecies()
        for element in (place, species):
            element.initDefaults()
            element.setId(next(self._new_ids))
        place.setSize(1)
        species.setCompartment(place.getId())
        species.setHasOnlySubstanceUnits(True)
        species.setInitialAmount(0)
        return str(species.getId())

    def define(self, value: Expr | libsbml.ASTNode) -> str:
        """A new parameter that always equals `value`."""
        self.assign(name := self.add_parameter(), value)
        return name

    def compact(self, value: Expr) -> Expr:
        """With its long parts in rules of their own. SBML spells out a shared part each time it is used."""

        def visit(node: Expr, args: list[tuple[Expr, int]]) -> tuple[Expr, int]:
            part, length = rebuild(node, [x for x, _ in args]), 1 + sum(n for _, n in args)
            return (symbol(self.observe(part)), 1) if length > _LONG and part.args else (part, length)

        return fold([value], visit)[value][0]

    def observe(self, value: Expr) -> str:
        if value.op == "symbol":
            return self.key(value.name)
        if value not in self._observed:
            self._observed[value] = self.define(value)
        return self._observed[value]

    def replace(self, replacements: dict[Expr, Expr], restate: tuple[str, ...] = ()) -> None:
        """Replace expressions wherever the model states them, also through function definitions.

        Formulas with an operation in `restate` are written anew in any case, as we read them.
        """
        if not (replacements or has_operation([*stated_math(self.equations), *self.task.outputs], *restate)):
            return
        names = {new: symbol(old) for new, old in self._originals.items()}
        for element in elements_with_math(self.model):
            stated = from_ast(element.getMath(), names, self.equations.functions)
            [edited] = substitute([stated], replacements)
            if edited is not stated or has_operation([stated], *restate):
                element.setMath(to_ast(edited, self.id))
        self._replacements.append(replacements)
        self.replaced |= replacements

    def current(self, roots: Iterable[Expr]) -> list[Expr]:
        """The model's expressions as they stand after the replacements so far."""
        return reduce(substitute, self._replacements, list(roots))

    def store_triggers(self, armed: str | None = None) -> dict[str, str]:
        """For each trigger, the key that reads it and the key that stands in for it at `RECALL_TIME`.

        RoadRunner notices only the triggers that turn true while it integrates. On a restart it compares the
        triggers at the time on its clock with those at the start, which lets it notice our changes too.
        If a parameter `armed` is named, events fire only while it is set.
        """
        keys, clock = {}, TIME + symbol(self.recall)
        for event in self.model.getListOfEvents():
            if (trigger := event.getTrigger()) is not None and trigger.isSetMath():
                stored = self.add_parameter()
                keys[self.define(trigger.getMath())] = stored
                now = _node(
                    libsbml.AST_LOGICAL_AND, to_ast(apply("lt", clock, RECALL_TIME)), trigger.getMath()
                )
                recalled = apply("and", apply("le", RECALL_TIME, clock), apply("lt", 0, symbol(stored)))
                either = _node(libsbml.AST_LOGICAL_OR, now, to_ast(recalled))
                trigger.setMath(
                    _node(libsbml.AST_LOGICAL_AND, to_ast(symbol(armed)), either) if armed else either
                )
        return keys

    def require_of_triggers(self, condition: Expr) -> None:
        for event in self.model.getListOfEvents():
            if (trigger := event.getTrigger()) is not None and trigger.isSetMath():
                trigger.setMath(_node(libsbml.AST_LOGICAL_AND, to_ast(condition), trigger.getMath()))

    def assign_in_events(self, target: str, value: Callable[[Expr], Expr]) -> None:
        """Let every event also set `target`, to a function of the time at which the event takes effect."""
        events = [x for x in self.model.getListOfEvents() if x.isSetTrigger() and x.getTrigger().isSetMath()]
        for event, stated in zip(events, self.equations.events, strict=True):
            delay = symbol(self.define(event.getDelay().getMath())) if stated.delay else ZERO
            moment = TIME + (delay if stated.uses_trigger_values else 0)
            self.assign_in(event, target, to_ast(value(moment)))

    def add_reaction(self, rate: Expr, changes: dict[str, float]) -> None:
        reaction = self.model.createReaction()
        reaction.setId(next(self._new_ids))
        reaction.setReversible(False)
        reaction.createKineticLaw().setMath(to_ast(rate, self.id))
        for species, change in changes.items():
            reference = reaction.createProduct() if change > 0 else reaction.createReactant()
            reference.setSpecies(species)
            reference.setStoichiometry(abs(change))
            reference.setConstant(True)

    def scale_rate(self, name: str, factor: Expr) -> None:
        """Multiply the rate at which `name` changes, and no other's."""
        if name in self.equations.rates:
            rule = self.model.getRateRule(self.id(name))
            rule.setMath(_node(libsbml.AST_TIMES, rule.getMath(), self.math(factor)))
        else:
            flow = self.equations.flows[name] / conversion_factor(self.model.getSpecies(self.id(name)))
            self.add_reaction(flow * (factor - 1), {self.id(name): 1})

    def _is_taken(self, name: str) -> bool:
        return name in self.equations.initial or name in self.equations.rules or name in self.task.model.sbml

    def _promote_local_parameters(self) -> None:
        for reaction in self.model.getListOfReactions():
            law = reaction.getKineticLaw()
            while law is not None and law.getNumLocalParameters():
                self.promote(f"{reaction.getId()}.{law.getLocalParameter(0).getId()}", next(self._new_ids))

    def _rename_clocks(self) -> None:
        """RoadRunner takes the key "time", in any case, for its clock."""
        for name in self.equations.ids:
            if name.lower() == "time":
                self.rename(name, next(self._new_ids))

    def _free_stoichiometries(self) -> None:
        """Hand each stoichiometry's id to a parameter, and let one that can vary be a reaction of its own."""
        changed = {x for e in self.task.experiments for period in e.periods for x in period.changes}
        changed |= {name for event in self.equations.events for name in event.assignments}
        changed |= self.equations.rates.keys()
        for reaction in list(self.model.getListOfReactions()):
            for sign, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
                for index, reference in reversed(list(enumerate(references))):
                    if not reference.isSetStoichiometry():
                        reference.setStoichiometry(1)
                    if not (name := reference.getId()):
                        continue
                    reference.unsetId()
                    is_ruled = self.model.getRule(name) is not None
                    if name not in self.equations.initial and not is_ruled:
                        continue
                    self.add_parameter(reference.getStoichiometry(), name)
                    if is_ruled or name in changed or self.model.getInitialAssignment(name) is not None:
                        rate = sign * symbol(name) * symbol(reaction.getId())
                        self.add_reaction(rate, {reference.getSpecies(): 1})
                        references.remove(index)

    def _follow_compartments(self) -> None:
        """A reset keeps amounts, so only an initial assignment lets a concentration follow its volume."""
        given = {name for experiment in self.task.experiments for name in experiment.periods[0].changes}
        for compartment in self.model.getListOfCompartments():
            if not compartment.isSetSize():
                compartment.setSize(1)
        for species in self.model.getListOfSpecies():
            name, size = self.original(species.getId()), self.original(species.getCompartment())
            is_fixed = size not in given and self.equations.initial.get(size, TIME).op == "number"
            assignment = self.model.getInitialAssignment(species.getId())
            is_assigned = name in self.equations.rules or (assignment is not None and assignment.isSetMath())
            if species.isSetInitialConcentration() and not is_fixed and not is_assigned:
                self.assign_initially(name, self.equations.initial[name])

    def _split_chained_comparisons(self) -> None:
        """RoadRunner watches both ends of `a < t && t < b`, but steps over `a < t < b`."""
        if not has_operation(stated_math(self.equations), "and"):
            return
        functions = self.model.getListOfFunctionDefinitions()
        nodes = [x.getMath() for x in [*elements_with_math(self.model), *functions] if x.isSetMath()]
        for node in nodes:
            if node.isRelational() and node.getNumChildren() > 2:
                kind = node.getType()
                operands = [node.getChild(i).deepCopy() for i in range(node.getNumChildren())]
                while node.getNumChildren():
                    node.removeChild(0)
                node.setType(libsbml.AST_LOGICAL_AND)
                for pair in pairwise(operands):
                    node.addChild(_node(kind, *pair))
            nodes.extend(node.getChild(i) for i in range(node.getNumChildren()))

    def _start_at_given_time(self) -> None:
        """RoadRunner evaluates initial assignments at time 0, whenever the simulation starts."""
        starts = [number(first_time(experiment.periods[0].start)) for experiment in self.task.experiments]
        if all(start is ZERO for start in starts):
            return
        clock = self.add_parameter()
        self.inputs[f"init({clock})"] = starts
        rules = {symbol(name): rule for name, rule in self.equations.expanded_rules.items()}
        for name, value in self.equations.initial.items():
            [value] = substitute([value], rules)
            if TIME in walk([value]) and not has_operation([value], "delay"):
                self.assign_initially(name, substitute([value], {TIME: symbol(clock)})[0])

    def _accept_initial_values(self) -> None:
        firsts = [experiment.periods[0].changes for experiment in self.task.experiments]
        for name in dict.fromkeys(name for changes in firsts for name in changes):
            stated = self.equations.initial[name]
            assignment = self.model.getInitialAssignment(self.id(name))
            if stated.op == "number" or all(name in changes for changes in firsts):
                if self.model.getParameter(self.id(name)) is not None:
                    self.model.removeInitialAssignment(self.id(name))
                    self.model.getParameter(self.id(name)).setValue(0)
                    given = self.id(name)
                else:
                    given = self.add_parameter(1)
                    self.assign_initially(name, symbol(given))
                self.inputs[f"init({given})"] = [changes.get(name, stated) for changes in firsts]
                continue
            given, is_given = self.add_parameter(), self.add_parameter()
            choice = to_ast(apply("select", apply("lt", 0, symbol(is_given)), symbol(given), stated), self.id)
            if assignment is not None and assignment.isSetMath():
                choice.replaceChild(2, assignment.getMath().deepCopy(), True)
            self.assign_initially(name, choice)
            self.inputs[f"init({given})"] = [changes.get(name, ZERO) for changes in firsts]
            self.inputs[f"init({is_given})"] = [ONE if name in changes else ZERO for changes in firsts]


def _node(kind: int, *operands: libsbml.ASTNode) -> libsbml.ASTNode:
    node = libsbml.ASTNode(kind)
    for operand in operands:
        node.addChild(operand.deepCopy())
    return node


def first_time(start: float) -> float:
    """The clock at the start of a period. One that runs to steady state starts at 0."""
    return 0.0 if start == -math.inf else start
