"""What else loses its effect when a parameter is held, like the K of a reaction whose Vmax is 0."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sbml_infer.model.expression import ZERO, Expr, number, rebuild, symbol, symbols, transform
from sbml_infer.problem.binding import OUTPUT, PARAMETER
from sbml_infer.problem.problem import Problem


def folded(roots: Iterable[Expr], values: Mapping[Expr, Expr]) -> list[Expr]:
    """With these values put in, and with 0 for 0 over anything."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        return ZERO if node.op == "div" and args[0] is ZERO else values.get(node) or rebuild(node, args)

    return transform(roots, visit)


def idled(problem: Problem, held: Mapping[str, float]) -> list[str]:
    """The other estimated ids that the equations link to the data, but no longer once these are held."""
    lost = _linked(problem, {}) - _linked(problem, held)
    return [name for name in problem.space.ids if PARAMETER + name in lost and name not in held]


def _linked(problem: Problem, held: Mapping[str, float]) -> set[str]:
    task, equations = problem.task, problem.task.model.equations
    numbers = {symbol(PARAMETER + name): number(value) for name, value in held.items()}
    formulas = [x for both in problem.measurement.binding.formulas.values() for x in both]
    overrides = problem.description.measurements.filter(regex="^override_").to_numpy().ravel()
    found = {*symbols(*folded(formulas, numbers)), *(PARAMETER + x for x in overrides if isinstance(x, str))}
    outputs = [x for i, x in enumerate(task.outputs) if f"{OUTPUT}{i}" in found]
    tables = [
        dict(zip(table, equations.with_rules(table.values()), strict=True))
        for table in (equations.rules, equations.rates, equations.flows)
    ]

    def within(table: Mapping[str, Expr], values: Mapping[Expr, Expr]) -> dict[str, Expr]:
        return dict(zip(table, folded(table.values(), values), strict=True))

    for first, *later in (experiment.periods for experiment in task.experiments):
        start = equations.at_start(first.changes)
        initial = within({name: start[name] for name in equations.initial}, numbers)
        moving = {*equations.evolving, *(name for period in later for name in period.changes)}
        known = {symbol(name): x for name, x in initial.items() if x.op == "number" and name not in moving}
        rules, rates, flows = (within(table, known) for table in tables)
        read = [*equations.with_rules(outputs), *(x for period in later for x in period.changes.values())]
        own = replace(equations, initial=initial, rules=rules, rates=rates, flows=flows)
        found |= own.influences(symbols(*folded(read, known | numbers)))
    return found
