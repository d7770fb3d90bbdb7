"""Gives a state of its own to a species that the model writes as a difference, such as `total - bound`.

Next to 0 such a difference is all solver error. As a state it stays non-negative, is resolved down to its
Michaelis constant, and comes back from a trough. The solution is the same.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.model.calculus import derivative
from sbml_infer.model.editing import Editor, Ids, at_latest_level
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import (
    TIME,
    Expr,
    apply,
    has_operation,
    rebuild,
    substitute,
    symbol,
    symbols,
    transform,
    walk,
)
from sbml_infer.model.mathml import from_ast
from sbml_infer.model.model import Model
from sbml_infer.model.structure import Structure
from sbml_infer.model.usage import elements_with_math


def with_complements(task: Task) -> Task:
    """An equivalent task, with the same parameters and outputs."""
    equations = task.model.equations
    later = {name for e in task.experiments for period in e.periods[1:] for name in period.changes}
    if task.model.iterates or not (found := _delicate(equations, _differences(equations, later))):
        return task
    editor = Editor(at_latest_level(task.model.document()))
    for element in elements_with_math(editor.model):
        law = element.getElementName() == "kineticLaw"
        if law or element.getElementName().endswith("Rule"):
            hidden = {local.getId() for local in element.getListOfLocalParameters()} if law else set()
            visible = {x: state for x, state in found.items() if hidden.isdisjoint(symbols(x))}
            stated = from_ast(element.getMath(), functions=equations.functions)
            if (edited := _put_in(visible, [stated])[0]) is not stated:
                element.setMath(editor.math(edited))
    for difference, state in found.items():
        editor.declare(state.name)
        editor.assign_initially(state.name, difference)
        editor.assign_rate(state.name, _put_in(found, [_rate(equations, difference)])[0])

    def follow(period: Period) -> Period:
        new = {symbol(name): value for name, value in period.changes.items()}
        moved = {x.name: substitute([d], new)[0] for d, x in found.items() if new.keys() & set(walk([d]))}
        return Period(period.start, {**period.changes, **moved})

    experiments = (Experiment((e.periods[0], *map(follow, e.periods[1:])), e.times) for e in task.experiments)
    return replace(task, model=Model(editor.text(), task.model.name), experiments=tuple(experiments))


def _differences(equations: Equations, later: set[str]) -> dict[Expr, Expr]:
    """A new symbol for each constant less some states that is a factor in a rate, or a rule of its own."""
    states = {*equations.flows, *equations.rates}
    stated = [*equations.rules.values(), *equations.rates.values()]
    factors = [
        x
        for node in walk(stated)
        if node.op in ("mul", "div", "pow")
        for x in node.args[: None if node.op == "mul" else 1]
    ]
    # What events change would have to be followed at each event, and so would a volume.
    jumping = {name for event in equations.events for name in event.assignments}
    resized = {*equations.evolving, *equations.rules, *later}
    jumping |= {name for name, size in equations.compartments.items() if size in resized}
    ids, found = Ids(equations.ids), {}
    for node in dict.fromkeys(x for x in [*equations.rules.values(), *factors] if x.op == "add"):
        names = set(symbols(node))
        if names & (jumping | equations.rules.keys()) or "." in "".join(names) or not names & states:
            continue
        terms = Structure(dict.fromkeys(map(symbol, names & states), TIME)).terms(node)
        is_linear = not has_operation([node], "time", "delay", "rate", "pow", "exp", "select", "min", "max")
        if (
            is_linear
            and any(term.weight > 0 for term in terms)
            and all((term.weight < 0) == bool(term.zeros) for term in terms)
        ):
            found[node] = symbol(ids.new(f"complement_of_{min(names & states)}"))
    return found


def _delicate(equations: Equations, found: dict[Expr, Expr]) -> dict[Expr, Expr]:
    """Those that their rates keep non-negative, and that matter when they are small."""
    delicate: dict[Expr, Expr] = {}
    for difference, state in found.items():
        own = {difference: state}
        rules = dict(zip(equations.rules, _put_in(own, list(equations.rules.values())), strict=True))
        [slope] = replace(equations, rules=rules).with_rules(_put_in(own, [_rate(equations, difference)]))
        structure = Structure({state: slope})
        terms = structure.terms(slope)
        losses = [term for term in terms if term.weight < 0]
        if any(term.zeros for term in losses) and (
            state in structure.finest([]) or any(term.zeros and term.weight > 0 for term in terms)
        ):
            delicate |= own if _put_in(delicate, [difference])[0] is difference else {}
    return delicate


def _rate(equations: Equations, difference: Expr) -> Expr:
    return derivative([difference], {symbol(x): equations.rate_of(x) for x in symbols(difference)})[0]


def _put_in(states: Mapping[Expr, Expr], roots: list[Expr]) -> list[Expr]:
    """Also into longer sums, such as `K + total - bound`."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        node = rebuild(node, args)
        for difference, state in states.items() if node.op == "add" else ():
            (number, summands), (own_number, own) = _summands(node), _summands(difference)
            if all(x in summands for x in own):
                for x in own:
                    summands.remove(x)
                return apply("add", number - own_number, *summands, state)
        return node

    return transform(roots, visit)


def _summands(total: Expr) -> tuple[float, list[Expr]]:
    """Its number, and its other summands."""
    parts = [total]
    while sums := [x for x in parts if x.op == "add"]:
        parts = [x for x in parts if x.op != "add"] + [arg for x in sums for arg in x.args]
    return sum(x.value for x in parts), [x for x in parts if x.op != "number"]
