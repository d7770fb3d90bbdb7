"""Rewrites expressions so that as little as possible is left to compute in each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sbml_infer.model.expression import ONE, Expr, apply, dependents, fold, rebuild


class _Product(NamedTuple):
    """sign * constant * rest. The sign stands apart so that a reaction's rate serves both of its sides."""

    sign: float
    constant: Expr
    rest: Expr

    @property
    def value(self) -> Expr:
        return self.sign * (self.constant * self.rest)


def simplify(roots: Iterable[Expr], varies: Callable[[Expr], bool]) -> list[Expr]:
    """Gather the constant parts of sums and products, and turn powers into cheaper operations."""
    roots = list(roots)
    varying = dependents(roots, varies)

    def visit(node: Expr, args: list[_Product]) -> _Product:
        if node.op == "number" and node.value < 0:
            return _Product(-1, -node, ONE)
        if node.op in ("mul", "div"):
            signs, constants, rests = zip(*args, strict=True)
            if node.op == "div" and rests[1] is not ONE:
                # A derivative divides by the same thing, and multiplying is several times cheaper.
                rest = rests[0] * (1 / rests[1])
            else:
                rest = apply(node.op, *rests)
            return _Product(math.prod(signs), apply(node.op, *constants), rest)
        values = [arg.value for arg in args]
        if node not in varying:
            return _Product(
                1, _power(*values, exact=True) if node.op == "pow" else rebuild(node, values), ONE
            )
        if node.op == "add":
            constant = apply("add", *(x.value for x in args if x.rest is ONE))
            return _Product(1, ONE, apply("add", constant, *(x.value for x in args if x.rest is not ONE)))
        return _Product(1, ONE, _power(*values, exact=False) if node.op == "pow" else rebuild(node, values))

    products = fold(roots, visit)
    return [products[root].value for root in roots]


def _power(base: Expr, exponent: Expr, exact: bool) -> Expr:
    if exponent.op == "number" and abs(n := exponent.value) <= 32 and (2 * n).is_integer():
        if n < 0:
            return 1 / _power(base, -exponent, exact)
        if n <= 1:
            return base**n
        half = _power(base, apply("floor", n / 2), exact)
        return half * half * _power(base, exponent - 2 * (n // 2), exact) if n >= 2 else base * base**0.5
    if exact:
        return base**exponent
    size = apply("exp", exponent * apply("log", apply("abs", base)))
    is_even = apply("eq", apply("floor", exponent / 2), exponent / 2)
    is_whole = apply("eq", apply("floor", exponent), exponent)
    sign = apply("select", is_even, 1, apply("select", is_whole, -1, math.nan))
    return apply("select", apply("eq", exponent, 0), 1, size * apply("select", apply("lt", base, 0), sign, 1))
