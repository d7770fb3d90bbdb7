"""Non-linear algebraic rules: a formula for a quadratic, and Newton's method for the others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.algebraic import blocks, degree, element
from sbml_infer.model.calculus import derivative, jacobian
from sbml_infer.model.equations import Equations, read_equations
from sbml_infer.model.expression import ONE, ZERO, Expr, apply, number, substitute, symbol, symbols, walk
from sbml_infer.model.implicit.algebra import (
    TINY,
    Vector,
    all_of,
    is_below,
    magnitude,
    norm,
    plus,
    relative,
    rotate,
    select,
)
from sbml_infer.model.implicit.iteration import Iteration, Phase, Unknowns
from sbml_infer.model.implicit.writer import Writer
from sbml_infer.model.usage import stated_math


def _guess(equations: Equations, name: str) -> Expr:
    """The stated initial value of an id that a rule determines, which serves only to choose the root."""
    value = equations.initial[name]
    return ONE if math.isnan(value.value) else value


def solve_quadratics(writer: Writer, rules: dict[str, Expr]) -> dict[str, Expr]:
    """Give a formula to each id that a quadratic determines. Returns the other rules."""
    equations, left = read_equations(writer.model), dict[str, Expr]()
    expanded = dict(zip(rules, equations.with_rules(rules.values()), strict=True))
    for block in blocks({name: symbols(rule) for name, rule in expanded.items()}):
        name, x, rule = block[0], symbol(block[0]), expanded[block[0]]
        if len(block) > 1 or degree(rule, block) > 2 or left.keys() & symbols(rule):
            left |= {name: rules[name] for name in block}
            continue
        [slope] = derivative([rule], {x: ONE})
        a, b, c = substitute([0.5 * derivative([slope], {x: ONE})[0], slope, rule], {x: ZERO})
        root, side = (b * b - 4 * a * c) ** 0.5, writer.variable(f"side_{name}")

        def solution(sign: Expr, a: Expr = a, b: Expr = b, c: Expr = c, root: Expr = root) -> Expr:
            """(sign * root - b) / 2a, in a form that does not cancel, and holds where a is 0."""
            return sign * ((abs(b) - sign * b) / (2 * a + TINY) - 2 * c / (abs(b) + root + TINY))

        upper = select(apply("lt", a, 0), -1, 1)
        is_upper = apply("le", 0, upper * (2 * a * _guess(equations, name) + b))
        chosen = select(is_upper, upper, -upper)
        if name in equations.species:
            only = select(apply("le", 0, solution(upper)), upper, math.nan)
            chosen = select(apply("lt", solution(-upper), 0), only, chosen)
        writer.assign_initially(
            side.name, select(apply("eq", a, 0), select(apply("lt", b, 0), -1, 1), chosen)
        )
        writer.determine(name, solution(side))
    writer.flush()
    return left


def newton(unknowns: Unknowns, block: list[str]) -> Iteration:
    """Newton's method, damped so that it stays on its way to the root that the start belongs to."""
    writer, equations = unknowns.writer, unknowns.equations
    x, residuals = [symbol(name) for name in block], [unknowns.residuals[name] for name in block]
    solve = rotate(jacobian(residuals, x))
    correction = solve(residuals)
    misfit = relative(residuals, [magnitude(residual, x) + TINY for residual in residuals])

    def at(values: Vector, roots: Iterable[Expr]) -> Vector:
        return substitute(roots, dict(zip(x, values, strict=True)))

    # The solver moves estimates, and two steps of Newton's method take its error out of them.
    estimates = [writer.variable(f"estimate_{name}") for name in block]
    rates = [-rate for rate in solve(derivative(residuals, unknowns.rates_besides(block, residuals)))]
    better = plus(estimates, at(estimates, correction), -1)
    best = plus(better, at(better, correction), -1)
    for name, estimate, rate, value in zip(block, estimates, rates, best, strict=True):
        writer.assign_initially(estimate.name, _guess(equations, name))
        writer.write(writer.model.createRateRule(), rate, estimate.name)
        writer.determine(name, select(apply("eq", unknowns.phase, Phase.RUNNING), value, estimate))
    unknowns.equations = replace(equations, rates=equations.rates | dict(zip(block, rates, strict=True)))

    pace, error, change, restarts = map(writer.variable, ("pace", "error", "change", "restarts"))
    trials, copies = [writer.variable(f"trial_{name}") for name in block], [unknowns.copies[s] for s in x]
    lowest = select(apply("eq", unknowns.started, 1), -math.inf, 0)
    ends = [
        apply("max", end, lowest) if name in equations.species else end
        for name, end in zip(block, plus(x, correction, -pace), strict=True)
    ]
    scales = [abs(s) + abs(end) + 1e-3 * norm(correction) + TINY for s, end in zip(x, ends, strict=True)]
    bend = relative(plus(solve(at(ends, residuals)), correction, pace - 1), scales)
    attempt = dict(zip(trials, ends, strict=True)) | {
        error: bend / (0.5 * pace * relative(correction, scales)),
        change: misfit,
    }
    # From a start that leads nowhere, it tries 0, 1, 0.1, 10 and so on, with either sign. After mere
    # drift it does not: the root has ended, and any other is no continuation of it. The exception is a
    # root that leaves 0 at infinite speed, as that of x^3 = time does.
    may_restart = apply("or", apply("eq", unknowns.phase, Phase.JUMPED), apply("lt", norm(estimates), 1e-20))
    is_good, is_root = is_below(error, 1), is_below(change, 1e-12)
    is_stuck = all_of([apply("lt", pace, 1e-14), apply("le", 0, restarts), apply("not", is_root)])
    decade = apply("ceil", apply("floor", restarts / 2) / 2) * apply(
        "cos", math.pi * apply("floor", restarts / 2)
    )
    sign = apply("cos", math.pi * restarts)
    judge = {
        pace: select(is_stuck, 1, select(is_good, apply("min", 4 * pace, 1), pace / 8)),
        restarts: select(is_stuck, restarts + 1, restarts),
    }
    for index, (name, z, trial) in enumerate(zip(block, copies, trials, strict=True)):
        fresh = number(10) ** decade * (1 + index / math.pi) * (1 if name in equations.species else sign)
        fresh = select(apply("and", apply("eq", restarts, 0), apply("lt", abs(z), 1e-10)), 0, fresh)
        judge[z] = select(is_root, z, select(is_stuck, fresh, select(is_good, trial, z)))
    return Iteration(
        drifted=apply("not", is_below(at(better, [misfit])[0], 1e-6)),
        begin=dict(zip(copies, estimates, strict=True)) | {pace: ONE, restarts: select(may_restart, 0, -1)},
        attempt=unknowns.on_copies(attempt),
        judge=judge,
        converged=is_root,
        finish=dict(zip(estimates, copies, strict=True)),
    )


def wait_for_first_solution(
    unknowns: Unknowns, rules: Mapping[str, Expr], units: Iterable[Expr]
) -> tuple[dict[Expr, Expr], dict[str, str]]:
    """Algebraic rules hold from the very start, so no trigger or initial value may rest on a guess.

    Returns what the ids with such an initial assignment become when an iteration finishes, and for each the
    flag that says that its value is given.
    """
    writer, equations = unknowns.writer, unknowns.equations
    is_started = apply("eq", unknowns.started, 1)
    events = [x for x in writer.model.getListOfEvents() if x.isSetTrigger() and x.getTrigger().isSetMath()]
    for event, stated in zip(events, equations.events, strict=True) if rules else ():
        writer.write(event.getTrigger(), select(is_started, stated.trigger, stated.initially_true))

    start = equations.at_start({name: symbol(name) for name in rules})
    late = [name for name in equations.initial if name not in rules and symbols(start[name])]
    delayed = [x.args[0] for x in walk(stated_math(equations)) if x.op == "delay"]
    if needed := {*rules, *late}.intersection(symbols(*equations.with_rules(delayed))):
        raise Unsupported(f"A delay reads {listing(sorted(needed))} from before the start.")
    sizes = [species.getCompartment() for species in writer.model.getListOfSpecies()]
    read = {*unknowns.residuals, *symbols(*unknowns.residuals.values(), *units)}
    if needed := read.intersection(late) | {*rules, *late}.intersection(
        symbols(*equations.with_rules(map(symbol, sizes)))
    ):
        raise Unsupported(f"The initial value of {listing(sorted(needed))} is needed before they are.")
    choices, given = {}, {}
    for name in late:
        element(writer.model, name).setConstant(False)
        given[name] = (flag := writer.variable(f"given_{name}")).name
        is_kept = apply("or", is_started, apply("eq", flag, 1))
        choices[name] = select(is_kept, symbol(f"@{name}"), equations.initial[name])
    values = equations.resolve(equations.rules | choices, {x: unknowns.copies[symbol(x)] for x in rules})
    present = {symbol(f"@{name}"): symbol(name) for name in late}
    return {symbol(name): substitute([values[name]], present)[0] for name in late}, given
