"""What an SBML model states, as expressions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import libsbml

from sbml_infer.errors import Error
from sbml_infer.model.calculus import derivative
from sbml_infer.model.expression import (
    TIME,
    ZERO,
    Expr,
    apply,
    number,
    rebuild,
    substitute,
    symbol,
    symbols,
    transform,
)
from sbml_infer.model.mathml import Function, ast_nodes, from_ast


@dataclass(frozen=True)
class Event:
    id: str
    trigger: Expr
    assignments: dict[str, Expr]
    initially_true: bool
    persistent: bool
    uses_trigger_values: bool
    delay: Expr | None
    priority: Expr | None


@dataclass(frozen=True)
class Equations:
    """Ids mean what they mean in SBML math; a reaction's local parameter is `reaction.k`."""

    initial: dict[str, Expr]  # every id without an assignment rule; NaN where the file gives no value
    rules: dict[str, Expr]  # assignment rules, and each reaction's rate
    rates: dict[str, Expr]  # rate rules
    flows: dict[str, Expr]  # how reactions change each species' amount
    compartments: dict[str, str]  # of the species whose id means a concentration
    events: tuple[Event, ...]
    algebraic: tuple[Expr, ...]
    functions: dict[str, Function]
    species: tuple[str, ...]
    fast: tuple[str, ...]  # the reactions that are at equilibrium at all times
    implicit: tuple[str, ...]  # the id that each algebraic rule determines

    @property
    def ids(self) -> list[str]:
        return [*self.initial, *self.rules]

    @property
    def evolving(self) -> list[str]:
        """The ids without an assignment rule that reactions, rules or events may change."""
        changed = {*self.flows, *self.rates, *self.implicit}
        changed.update(name for event in self.events for name in event.assignments)
        resized = {name for name, size in self.compartments.items() if size in changed or size in self.rules}
        return [name for name in self.initial if name in changed or name in resized]

    def influences(self, names: Iterable[str]) -> set[str]:
        """`names`, and every id that can affect their values."""
        causes: dict[str, list[Expr]] = {name: [symbol(size)] for name, size in self.compartments.items()}
        for table in (self.initial, self.rules, self.rates, self.flows):
            for name, value in table.items():
                causes.setdefault(name, []).append(value)
        for event in self.events:
            for name, value in event.assignments.items():
                causes[name] += filter(None, (value, event.trigger, event.delay, event.priority))
        found: set[str] = set()
        pending = [*names, *symbols(*self.algebraic)]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += symbols(*causes.get(name, ()))
        return found

    def at_start(self, changes: Mapping[str, Expr] | None = None) -> dict[str, Expr]:
        """Every id's initial value, in terms of `TIME` and of the symbols that `changes` brings in."""
        changes = changes or {}
        return self.resolve({**self.initial, **self.rules}, given=changes)

    def resolve(self, definitions: Mapping[str, Expr], given: Mapping[str, Expr]) -> dict[str, Expr]:
        """Put definitions into each other until only `given` values remain. `rateOf` is expanded."""
        pending = {
            name: self.without_rate_of(value) for name, value in definitions.items() if name not in given
        }
        known = {symbol(name): value for name, value in given.items()}
        graph = {
            name: [other for other in symbols(value) if other in pending] for name, value in pending.items()
        }
        try:
            for name in TopologicalSorter(graph).static_order():
                [known[symbol(name)]] = substitute([pending[name]], known)
        except CycleError as cycle:
            raise Error(f"These ids are defined by each other: {' -> '.join(cycle.args[1])}.") from None
        return {node.name: value for node, value in known.items()}

    def without_rate_of(self, root: Expr) -> Expr:
        return transform(
            [root], lambda x, args: self.rate_of(x.args[0].name) if x.op == "rate" else rebuild(x, args)
        )[0]

    @cached_property
    def expanded_rules(self) -> dict[str, Expr]:
        """The rules, with no mention of each other."""
        return self.resolve(self.rules, {})

    def with_rules(self, roots: Iterable[Expr]) -> list[Expr]:
        rules = {symbol(name): rule for name, rule in self.expanded_rules.items()}
        return substitute(map(self.without_rate_of, roots), rules)

    def rate_of(self, name: str) -> Expr:
        if name in self.rates:
            return self.without_rate_of(self.rates[name])
        if name in self.rules:
            rule = self.without_rate_of(self.rules[name])
            rates = {symbol(other): self.rate_of(other) for other in symbols(rule)}
            return derivative([rule], {TIME: number(1), **rates})[0]
        flow = self.without_rate_of(self.flows.get(name, ZERO))
        if compartment := self.compartments.get(name):
            return (flow - symbol(name) * self.rate_of(compartment)) / symbol(compartment)
        return flow


def read_equations(model: libsbml.Model, implicit: tuple[str, ...] = ()) -> Equations:
    """From a model of any level, already flattened."""
    functions = _functions(model)

    def read(element: libsbml.SBase | None, names: Mapping[str, Expr] | None = None) -> Expr | None:
        has_math = element is not None and element.isSetMath()
        return from_ast(element.getMath(), names, functions) if element is not None and has_math else None

    initial: dict[str, Expr] = {}
    compartments: dict[str, str] = {}
    for c in model.getListOfCompartments():
        initial[c.getId()] = number(c.getSize() if c.isSetSize() else 1)
    for p in model.getListOfParameters():
        initial[p.getId()] = number(p.getValue() if p.isSetValue() else math.nan)
    for s in model.getListOfSpecies():
        size = symbol(s.getCompartment())
        is_point = model.getCompartment(size.name).getSpatialDimensionsAsDouble() == 0
        is_amount = s.getHasOnlySubstanceUnits() or is_point
        if not is_amount:
            compartments[s.getId()] = size.name
        if s.isSetInitialAmount():
            initial[s.getId()] = number(s.getInitialAmount()) / (1 if is_amount else size)
        elif s.isSetInitialConcentration():
            initial[s.getId()] = number(s.getInitialConcentration()) * (size if is_amount else 1)
        else:
            initial[s.getId()] = number(math.nan)

    rules: dict[str, Expr] = {}
    counts: dict[str, dict[str, Expr]] = {}  # net, or a catalyst would get the rounding noise of its reaction
    for reaction in model.getListOfReactions():
        law = reaction.getKineticLaw()
        local = {}
        for p in law.getListOfParameters() if law is not None else ():
            local[p.getId()] = symbol(f"{reaction.getId()}.{p.getId()}")
            initial[local[p.getId()].name] = number(p.getValue() if p.isSetValue() else math.nan)
        rules[reaction.getId()] = read(law, local) or ZERO
        for sign, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
            for reference in references:
                stated = reference.getStoichiometry() / reference.getDenominator()
                count = read(reference.getStoichiometryMath()) or number(1 if math.isnan(stated) else stated)
                if reference.isSetId() and model.getLevel() > 2:
                    initial[reference.getId()], count = count, symbol(reference.getId())
                own = counts.setdefault(reference.getSpecies(), {})
                own[reaction.getId()] = own.get(reaction.getId(), ZERO) + sign * count

    for assignment in model.getListOfInitialAssignments():
        if value := read(assignment):
            initial[assignment.getSymbol()] = value
    rates: dict[str, Expr] = {}
    algebraic = []
    for rule in model.getListOfRules():
        if (value := read(rule)) and rule.isAlgebraic():
            algebraic.append(value)
        elif value:
            (rates if rule.isRate() else rules)[rule.getVariable()] = value

    flows = {}
    for s in model.getListOfSpecies():
        is_governed = s.getBoundaryCondition() or s.getConstant() or s.getId() in rules or s.getId() in rates
        if s.getId() in counts and not is_governed:
            terms = (count * symbol(name) for name, count in counts[s.getId()].items())
            flows[s.getId()] = apply("add", *terms) * conversion_factor(s)

    events = tuple(
        Event(
            id=event.getId() or f"event {index + 1}",
            trigger=trigger,
            assignments={
                a.getVariable(): value for a in event.getListOfEventAssignments() if (value := read(a))
            },
            initially_true=event.getTrigger().getInitialValue(),
            persistent=event.getTrigger().getPersistent(),
            uses_trigger_values=event.getUseValuesFromTriggerTime(),
            delay=read(event.getDelay()),
            priority=read(event.getPriority()),
        )
        for index, event in enumerate(model.getListOfEvents())
        if (trigger := read(event.getTrigger()))
    )
    initial = {name: value for name, value in initial.items() if name not in rules}
    species = tuple(s.getId() for s in model.getListOfSpecies())
    fast = tuple(reaction.getId() for reaction in model.getListOfReactions() if reaction.getFast())
    return Equations(
        initial,
        rules,
        rates,
        flows,
        compartments,
        events,
        tuple(algebraic),
        functions,
        species,
        fast,
        implicit,
    )


def conversion_factor(species: libsbml.Species) -> Expr:
    """By which reactions' changes to the species are multiplied."""
    name = species.getConversionFactor() or species.getModel().getConversionFactor()
    return symbol(name) if name else number(1)


@dataclass(frozen=True)
class _Lambda:
    arguments: tuple[Expr, ...]
    body: Expr

    def __call__(self, *values: Expr) -> Expr:
        return substitute([self.body], dict(zip(self.arguments, values, strict=True)))[0]


def _functions(model: libsbml.Model) -> dict[str, Function]:
    definitions = {f.getId(): f for f in model.getListOfFunctionDefinitions() if f.getBody() is not None}
    calls = {name: [n for n in _called(f.getBody()) if n in definitions] for name, f in definitions.items()}
    functions: dict[str, Function] = {}
    for name in TopologicalSorter(calls).static_order():
        f = definitions[name]
        arguments = tuple(symbol(f.getArgument(i).getName()) for i in range(f.getNumArguments()))
        functions[name] = _Lambda(arguments, from_ast(f.getBody(), functions=functions))
    return functions


def _called(root: libsbml.ASTNode) -> list[str]:
    return [node.getName() for node in ast_nodes(root) if node.getType() == libsbml.AST_FUNCTION]
