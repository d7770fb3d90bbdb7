"""Rewrites expressions so that as little as possible is left to compute in each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sbml_infer.model.calculus import steep_nodes
from sbml_infer.model.expression import COMPARISONS, ONE, Expr, apply, dependents, fold, rebuild, transform

EXACT = "exact "  # before an operation's name: it is computed as written, and rounds as in RoadRunner


def without_cancelling_numbers(roots: Iterable[Expr]) -> list[Expr]:
    """(1 + u) - 1 becomes u. As written, a small u is rounding noise, which no step can follow."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.op == "add":
            terms = [term for x in args for term in (x.args if x.op == "add" else [x])]
            numbers = [x.value for x in terms if x.op == "number"]
            if len(numbers) > 1 and sum(numbers) == 0:
                return apply("add", *(x for x in terms if x.op != "number"))
        return rebuild(node, args)

    return transform(roots, visit)


def exact_beneath_steps(roots: Iterable[Expr]) -> list[Expr]:
    """Beneath `floor` or a comparison the last bit counts: floor(10^2) must be 100, and 0.3 / 0.1 below 3."""

    def visit(node: Expr, args: list[tuple[Expr, Expr]]) -> tuple[Expr, Expr]:
        quick, exact = [x[0] for x in args], [x[1] for x in args]
        if node.op in (*COMPARISONS, "floor", "ceil"):
            return rebuild(node, exact), rebuild(node, exact)
        is_product = node.op == "pow" and node.args[1].op == "number" and node.args[1].value in (2, 3)
        if node.op in ("add", "mul", "div", "pow", "exp", "log") and not is_product:
            return rebuild(node, quick), apply(EXACT + node.op, *exact)
        return rebuild(node, quick), rebuild(node, exact)

    roots = list(roots)
    found = fold(roots, visit)
    return [found[root][0] for root in roots]


class _Product(NamedTuple):
    """sign * constant * rest. The sign stands apart so that a reaction's rate serves both of its sides."""

    sign: float
    constant: Expr
    rest: Expr

    @property
    def value(self) -> Expr:
        return self.sign * (self.constant * self.rest)


def gather_constants(roots: Iterable[Expr], varies: Callable[[Expr], bool]) -> list[Expr]:
    """Bring the constant parts of each sum and product together, so that they can be computed once."""
    roots = list(roots)
    varying = dependents(roots, varies)
    steep = steep_nodes(roots)  # these are safe only if divided as they were written

    def visit(node: Expr, args: list[_Product]) -> _Product:
        if node.op == "number" and node.value < 0:
            return _Product(-1, -node, ONE)
        if node.op == "mul" or (node.op == "div" and node.args[1] not in steep):
            signs, constants, rests = zip(*args, strict=True)
            return _Product(math.prod(signs), apply(node.op, *constants), apply(node.op, *rests))
        if node not in varying:
            return _Product(1, rebuild(node, [x.value for x in args]), ONE)
        if node.op == "add":
            constant = apply("add", *(x.value for x in args if x.rest is ONE))
            return _Product(1, ONE, apply("add", constant, *(x.value for x in args if x.rest is not ONE)))
        return _Product(1, ONE, rebuild(node, [x.value for x in args]))

    products = fold(roots, visit)
    return [products[root].value for root in roots]


def expand_powers(roots: Iterable[Expr], varies: Callable[[Expr], bool]) -> list[Expr]:
    """Turn powers into products and square roots or, where they vary, into `exp` and `log`."""
    roots = list(roots)
    varying = dependents(roots, varies)

    def visit(node: Expr, args: list[Expr]) -> Expr:
        return _power(args[0], args[1], node in varying) if node.op == "pow" else rebuild(node, args)

    return transform(roots, visit)


def _power(base: Expr, exponent: Expr, varies: bool) -> Expr:
    if exponent.op == "number" and abs(exponent.value) <= 32 and (2 * exponent.value).is_integer():
        return _product(base, exponent.value)
    if not varies:
        return base**exponent
    size = apply("exp", exponent * apply("log", apply("abs", base)))
    is_even = apply("eq", apply("floor", exponent / 2), exponent / 2)
    is_whole = apply("eq", apply("floor", exponent), exponent)
    sign = apply("select", is_even, 1, apply("select", is_whole, -1, math.nan))
    return apply("select", apply("eq", exponent, 0), 1, size * apply("select", apply("lt", base, 0), sign, 1))


def _product(base: Expr, n: float) -> Expr:
    if n < 0:
        return 1 / _product(base, -n)
    if n < 2:
        return base ** (n // 1) * base ** (n % 1)
    half = _product(base, n // 2)
    return half * half * _product(base, n % 2)
