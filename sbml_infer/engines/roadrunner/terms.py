"""The `delay` terms of a task, and the polynomials that stand in for them in the SBML."""

from __future__ import annotations

from sbml_infer.engines.roadrunner.history import DEGREE
from sbml_infer.engines.roadrunner.rewrite import Rewrite, first_time
from sbml_infer.engines.task import Task
from sbml_infer.model.expression import (
    TIME,
    Evaluator,
    Expr,
    apply,
    fold,
    number,
    rebuild,
    substitute,
    symbol,
    walk,
)
from sbml_infer.model.usage import stated_math


def delays_in(task: Task) -> list[Expr]:
    """Inner ones first."""
    return [node for node in walk([*stated_math(task.model.equations), *task.outputs]) if node.op == "delay"]


class Terms:
    """Rewrites each term as `weight * (its present value) + polynomial(time)`.

    `knobs` are the parameters that shape them: a window's middle and scale, and then for each term its weight,
    its slack and its coefficients. A value below 0 by less than the slack becomes 0, as roots and powers need.
    """

    def __init__(self, rewrite: Rewrite, delays: list[Expr]) -> None:
        self.delays = delays
        self.knobs = [rewrite.add_parameter(), rewrite.add_parameter()]
        position = symbol(rewrite.define((TIME - symbol(self.knobs[0])) * symbol(self.knobs[1])))
        self.replacements: dict[Expr, Expr] = {}
        self.value_keys, self.lag_keys, constants = [], [], []
        for delay in delays:
            value, lag = substitute(delay.args, self.replacements)
            self.value_keys.append(rewrite.observe(value))
            self.lag_keys.append(rewrite.observe(lag))
            self.knobs += (own := [rewrite.add_parameter() for _ in range(DEGREE + 3)])
            weight, slack, *coefficients, polynomial = map(symbol, own)
            for coefficient in reversed(coefficients):
                polynomial = coefficient + position * polynomial
            raw = symbol(rewrite.define(polynomial + apply("select", apply("lt", 0, weight), value, 0)))
            self.replacements[delay] = symbol(rewrite.define(apply("max", raw, apply("min", 0, raw + slack))))
            constants.append(coefficients[0].name)
        rewrite.replace(self.replacements)

        # For each experiment, the terms whose past before the start varies with time.
        self.pasts: list[dict[int, Evaluator]] = []
        for experiment in rewrite.task.experiments:
            first, equations = experiment.periods[0], rewrite.equations
            initial = {symbol(name): value for name, value in equations.at_start(first.changes).items()}
            stated = [equations.without_rate_of(x) for delay in delays for x in (delay, delay.args[0])]
            past = _shifted(substitute(stated, initial))
            at_start = substitute(past[::2], {TIME: number(first_time(first.start))})
            for name, value in zip(constants, at_start, strict=True):
                rewrite.inputs.setdefault(f"init({name})", []).append(value)
            self.pasts.append({i: Evaluator([x]) for i, x in enumerate(past[1::2]) if TIME in walk([x])})


def _shifted(roots: list[Expr]) -> list[Expr]:
    """Where only time varies, a delay is a shift in time."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        return substitute(args[:1], {TIME: TIME - args[1]})[0] if node.op == "delay" else rebuild(node, args)

    done = fold(roots, visit)
    return [done[root] for root in roots]
