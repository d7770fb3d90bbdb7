"""Where a solver could step over something, or be trapped by it."""

from __future__ import annotations

import math

from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import Failure, Runner
from sbml_infer.engines.task import Status
from sbml_infer.model.calculus import STEPWISE
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import (
    LOGICAL,
    TIME,
    Evaluator,
    Expr,
    apply,
    dependents,
    substitute,
    symbol,
    symbols,
    walk,
)
from sbml_infer.model.timing import CLOCK, just_after, timing
from sbml_infer.model.usage import stated_math

MAX_STOPS = 100_000


def watch_switches(rewrite: Rewrite) -> bool:
    """Have RoadRunner restart at each jump that the state causes in a rate, and say whether there is any.

    It does so by itself only for `piecewise`. Otherwise a Jacobian taken across one jump can hide the next.
    """
    equations = rewrite.equations
    if not any(node.op in STEPWISE for node in walk([*equations.rules.values(), *equations.rates.values()])):
        return False
    roots = equations.with_rules([*equations.flows.values(), *equations.rates.values()])
    moving = dependents(roots, lambda node: node.name in equations.flows or node.name in equations.rates)
    delayed = dependents(roots, lambda node: node.op == "delay")
    numbers = {x for node in moving if node.op not in (*LOGICAL, "select") for x in node.args}
    jumps = [node for node in walk(roots) if node in moving and node.op in STEPWISE]
    for jump in jumps:
        if jump not in delayed and (jump in numbers or jump.op in ("floor", "ceil")):
            is_even = apply("lt", jump - 2 * apply("floor", jump / 2), 0.5)
            rewrite.define(apply("select", is_even, 1, 0))
    return bool(jumps)


def widen_moving_instants(rewrite: Rewrite) -> None:
    """Turn `time == next_dose`, where events move `next_dose`, into a brief window, which is watched."""
    equations, windows = rewrite.equations, {}
    for node in walk(event.trigger for event in equations.events):
        if node.op == "eq" and TIME in node.args:
            instant = node.args[node.args[0] is TIME]
            if equations.influences(symbols(instant)).intersection(equations.evolving):
                end = instant + 1e-10 * apply("abs", instant)
                windows[node] = apply("and", apply("le", instant, TIME), apply("le", TIME, end))
    if windows:
        rewrite.replace(windows)


def time_events(rewrite: Rewrite) -> tuple[str, str, str]:
    """Keys for the time of the last event, the shortest time between two, and how many more may happen.

    After a delayed event RoadRunner reads the triggers once more at the time of its start, and fires those
    that held then. So the model gets a clock that never shows a time before the last event.
    """
    last, closest = (symbol(rewrite.add_parameter(value)) for value in (-math.inf, math.inf))

    def shortest(time: Expr) -> Expr:
        gap = time - last
        return apply("min", closest, apply("max", gap, 1e300 * apply("lt", gap, 1e-12 * abs(time) + 1e-13)))

    rewrite.assign_in_events(closest.name, shortest)
    rewrite.assign_in_events(last.name, lambda time: time)
    # RoadRunner counts its steps afresh after each event, so only this bounds its work.
    left = symbol(rewrite.add_parameter(math.inf))
    rewrite.assign_in_events(left.name, lambda _: left - 1)
    rewrite.require_of_triggers(apply("lt", 0, left))
    if any(event.delay for event in rewrite.equations.events):
        rewrite.replace({TIME: (clock := symbol(rewrite.add_parameter()))})
        rewrite.assign(clock.name, apply("max", TIME, last))
    return last.name, closest.name, left.name


class Pulses:
    """The times at which something sudden happens: all of them, or those that RoadRunner would not find."""

    def __init__(self, rewrite: Rewrite, every_kink: bool = False) -> None:
        equations = rewrite.equations
        stated = [*stated_math(equations), *rewrite.task.outputs]
        self._keys: dict[str, str] = {}
        self._fixed = self._recurring = Evaluator([])
        if TIME not in (nodes := list(walk(stated))):
            return
        triggers = [event.trigger for event in equations.events]
        delays = [node for node in nodes if node.op == "delay"]
        roots = [
            *equations.flows.values(),
            *equations.rates.values(),
            *triggers,
            *(x.args[0] for x in delays),
        ]
        stops = _stops(equations, roots)
        if stops and not every_kink:
            # RoadRunner watches each inequality in a condition, and cannot miss one whose sides are straight.
            conditions = [*triggers, *(node.args[0] for node in nodes if node.op == "select")]
            leaves = [x for x in _leaves(conditions) if x.op in ("lt", "le")]
            straight = [x for x in equations.with_rules(leaves) if all(map(_is_arithmetic, x.args))]
            found = set(_stops(equations, straight, peaks=False))
            stops = [stop for stop in stops if stop not in found]
        recurring = dependents(stops, lambda node: node is CLOCK)
        self._fixed = Evaluator(stop for stop in stops if stop not in recurring)
        self._recurring = Evaluator(stop for stop in stops if stop in recurring)
        self._keys = {name: rewrite.key(name) for name in symbols(*stops) if name != CLOCK.name}

    def __bool__(self) -> bool:
        return bool(self._fixed.roots or self._recurring.roots)

    def between(self, runner: Runner, start: float, end: float) -> list[float]:
        """In order, after `start`, and up to the first that is not before `end`."""
        values = dict(zip(self._keys, runner.read(self._keys.values()), strict=True))
        fixed = sorted({float(stop) for stop in self._fixed(values) if start < stop < math.inf}, reverse=True)
        stops = []
        while start < end:
            clock = values[CLOCK.name] = just_after(start)
            while fixed and fixed[-1] <= clock:
                fixed.pop()
            # Rounded, so that a trigger such as `time % 12 == 0` is met exactly.
            recurring = [float(f"{x:.15g}") for x in self._recurring(values)] if self._recurring.roots else []
            start = min((float(stop) for stop in [*fixed[-1:], *recurring] if stop > clock), default=math.inf)
            if start < math.inf:
                stops.append(start)
            if len(stops) > MAX_STOPS:
                raise Failure(Status.TOO_MANY_STEPS)
        return stops


def _stops(equations: Equations, roots: list[Expr], peaks: bool = True) -> list[Expr]:
    roots, unknown = equations.with_rules(roots), symbol("@delayed")
    roots = substitute(roots, {node: unknown for node in walk(roots) if node.op == "delay"})
    varying = {*equations.evolving, unknown.name}
    found = timing(roots, lambda node: node.name not in varying)
    return [*found.switches, *(found.peaks if peaks else ())]


def _leaves(conditions: list[Expr]) -> list[Expr]:
    return [node for node in walk(conditions, stop=lambda x: x.op not in LOGICAL) if node.op not in LOGICAL]


def _is_arithmetic(side: Expr) -> bool:
    moving = dependents([side], lambda node: node is TIME)
    return all(node.op in ("time", "add", "mul", "div") for node in moving)
