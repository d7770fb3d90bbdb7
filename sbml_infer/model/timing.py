"""Finds the times at which a model's explicit use of time can do something sudden.

A solver that takes long steps can miss a pulse altogether. It is safe if it stops wherever a comparison or
`floor` of time switches, and wherever the argument of a non-linear function passes through 0, which is where
a Gaussian peaks and a sigmoid turns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sbml_infer.model.expression import (
    COMPARISONS,
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    fold,
    number,
    rebuild,
    symbol,
)

# The time at which switches are read. A solver sets it to just after each stop and keeps it until the next.
CLOCK = symbol("@clock")


def just_after(time: Any) -> Any:
    """Far enough to be past the rounding error of a switch's time. Works on anything with `abs`."""
    return time + abs(time) * 1e-13 + 1e-200


@dataclass(frozen=True)
class Timing:
    frozen: list[Expr]  # the expressions with their switches read at CLOCK, so smooth between stops
    switches: list[Expr]  # times of jumps and kinks; those of `floor` depend on CLOCK and lie after it
    peaks: list[Expr]  # times of smooth features that may be narrow

    @property
    def next_stop(self) -> Expr:
        return first_after_clock([*self.switches, *self.peaks])

    @property
    def last_stop(self) -> Expr:
        """Of those that do not recur, or -inf."""
        stops, last = [*self.switches, *self.peaks], number(-math.inf)
        recurring = dependents(stops, lambda node: node is CLOCK)
        for stop in (stop for stop in stops if stop not in recurring):
            last = apply("max", last, apply("select", apply("lt", stop, math.inf), stop, -math.inf))
        return last


def first_after_clock(times: Iterable[Expr]) -> Expr:
    first = number(math.inf)
    for time in times:
        first = apply("min", first, apply("select", apply("lt", CLOCK, time), time, math.inf))
    return first


@dataclass(frozen=True)
class _Line:
    """slope * time + offset, between two stops."""

    slope: Expr
    offset: Expr

    def at(self, time: Expr) -> Expr:
        return self.slope * time + self.offset


@dataclass(frozen=True)
class _Form:
    value: Expr
    line: _Line | None = None
    waves: tuple[_Line, ...] = ()  # phases of the sines that it is linear in

    @property
    def is_constant(self) -> bool:
        return self.line is not None and self.line.slope is ZERO


def _constant(value: Expr) -> _Form:
    return _Form(value, _Line(ZERO, value))


def timing(roots: Iterable[Expr], is_constant: Callable[[Expr], bool]) -> Timing:
    """`roots` have their rules put in. `is_constant` tells the symbols that change only at stops."""
    switches: dict[Expr, None] = {}
    peaks: dict[Expr, None] = {}

    def next_whole(line: _Line) -> Expr:
        """When the line next crosses a whole number."""
        whole = apply("floor", line.at(CLOCK)) + apply("lt", 0, line.slope)
        crossing = apply("max", (whole - line.offset) / line.slope, CLOCK + apply("abs", CLOCK) * 1e-13)
        return apply("select", apply("eq", line.slope, 0), math.inf, crossing)

    def compare(op: str, a: _Line, b: _Line) -> Expr:
        switches[(b.offset - a.offset) / (a.slope - b.slope)] = None
        return apply(op, a.at(CLOCK), b.at(CLOCK))

    def choose(condition: Expr, a: _Line, b: _Line) -> _Form:
        # A table of straight pieces becomes one line, whose coefficients change only at stops.
        line = _Line(
            apply("select", condition, a.slope, b.slope), apply("select", condition, a.offset, b.offset)
        )
        return _Form(line.at(TIME), line)

    def visit(node: Expr, args: list[_Form]) -> _Form:
        if node is TIME:
            return _Form(TIME, _Line(ONE, ZERO))
        if not args:
            return _constant(node) if node.op == "number" or is_constant(node) else _Form(node)
        op, value = node.op, rebuild(node, [arg.value for arg in args])
        moving = [arg for arg in args if not arg.is_constant]
        if not moving:
            return _constant(value)
        lines = [arg.line for arg in args if arg.line]
        if len(lines) == len(args):
            a, b = lines[0], lines[-1]
            if op == "add":
                slope, offset = apply(op, *(x.slope for x in lines)), apply(op, *(x.offset for x in lines))
                return _Form(value, _Line(slope, offset))
            if len(moving) == 1 and (op == "mul" or (op == "div" and b.slope is ZERO)):
                slope = apply(op, *(x.offset if x.slope is ZERO else x.slope for x in lines))
                return _Form(value, _Line(slope, apply(op, *(x.offset for x in lines))))
            if op in COMPARISONS:
                return _constant(compare(op, a, b))
            if op in ("floor", "ceil"):
                switches[next_whole(a)] = None
                return _constant(apply(op, a.at(CLOCK)))
            if op == "select" and a.slope is ZERO:
                return choose(a.offset, lines[1], b)
            if op in ("min", "max"):
                return choose(compare("lt", a, b), *((a, b) if op == "min" else (b, a)))
            if op == "abs":
                negative = _Line(-a.slope, -a.offset)
                return choose(compare("lt", a, negative), negative, a)
            if op in ("sin", "cos"):
                return _Form(value, waves=(_Line(a.slope / (math.pi / 2), a.offset / (math.pi / 2)),))
        waves = tuple(dict.fromkeys(wave for arg in args for wave in arg.waves))
        is_linear = op in ("add", "select") or (op == "mul" and sum(bool(arg.line) for arg in moving) < 2)
        if is_linear or (op == "div" and args[1].is_constant):
            return _Form(value, waves=waves)
        peaks.update(
            dict.fromkeys(-x.offset / x.slope for x in lines if x.slope is not ZERO and x.offset is not ZERO)
        )
        peaks.update(dict.fromkeys(map(next_whole, waves)))
        return _Form(value)

    roots = list(roots)
    forms = fold(roots, visit)
    return Timing([forms[root].value for root in roots], list(switches), list(peaks))
