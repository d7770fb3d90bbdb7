"""Vectors and linear systems whose entries are formulas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce

from sbml_infer.model.calculus import Key, derivative
from sbml_infer.model.expression import ONE, ZERO, Expr, apply, dependents, walk

TINY = 1e-100  # keeps 0 / 0 out

Vector = list[Expr]
Solver = Callable[[Vector], Vector]


def eliminate(matrix: list[dict[int, Expr]], shift: Expr) -> Solver:
    """Solves with (shift - matrix). The diagonal of a reaction network's Jacobian makes good pivots."""
    rows = {k: sparse_plus({k: shift}, row, -ONE) for k, row in enumerate(matrix)}
    steps = []
    while rows:
        heights = Counter(column for row in rows.values() for column in row)
        k = min(rows, key=lambda k: (len(rows[k]) - 1) * (heights[k] - 1))  # the least fill, after Markowitz
        row = rows.pop(k)
        pivot = row.pop(k)
        shares = {i: other.pop(k) / pivot for i, other in rows.items() if k in other}
        rows |= {i: sparse_plus(rows[i], row, -share) for i, share in shares.items()}
        steps.append((k, pivot, row, shares))

    def solve(right: Vector) -> Vector:
        values = list(right)
        for k, _, _, shares in steps:
            for i, share in shares.items():
                values[i] -= share * values[k]
        for k, pivot, row, _ in reversed(steps):
            rest = values[k] - sum_of(entry * values[j] for j, entry in row.items())
            values[k] = ZERO if rest is ZERO else rest / pivot
        return values

    return solve


def rotate(matrix: list[dict[int, Expr]]) -> Solver:
    """Givens rotations need no choice of pivots, which would be a switch. A singular direction gets 0."""

    def solve(right: Vector) -> Vector:
        count = len(matrix)
        rows = [row | {count: value} for row, value in zip(matrix, right, strict=True)]
        for k in range(count):
            for i in (i for i in range(k + 1, count) if k in rows[i]):
                a, b = rows[k].get(k, ZERO) + TINY, rows[i][k]
                length = (a * a + b * b) ** 0.5
                rows[k], rows[i] = (
                    sparse_plus(sparse_plus({}, rows[k], c / length), rows[i], s / length)
                    for c, s in ((a, b), (-b, a))
                )
        values = [ZERO] * count
        for k, row in reversed(list(enumerate(rows))):
            known = sum_of(row[j] * values[j] for j in row if k < j < count)
            pivot = row.get(k, ZERO)
            values[k] = (row.get(count, ZERO) - known) * pivot / (pivot * pivot + TINY)
        return values

    return solve


def magnitude(root: Expr, unknowns: Vector) -> Expr:
    """The size that the rounding error of `root` is a share of."""
    varying = dependents([root], unknowns.__contains__)
    sizes: dict[Expr, Expr] = {}
    for node in walk([root], stop=lambda node: node not in varying):
        operands = dict.fromkeys(node.args if node in varying else ())
        slopes = {x: derivative([node], {y: ONE if y is x else ZERO for y in operands})[0] for x in operands}
        sizes[node] = abs(node) + sum_of(abs(slope) * sizes[x] for x, slope in slopes.items() if x in varying)
    return sizes[root]


def is_below(value: Expr, limit: float) -> Expr:
    """False for NaN, which RoadRunner finds to be both less and greater than any number."""
    return apply("and", apply("lt", value, limit), apply("not", apply("lt", limit, value)))


def plus(a: Vector, b: Vector, factor: Expr | float = 1) -> Vector:
    return [x + factor * y for x, y in zip(a, b, strict=True)]


def sparse_plus(a: Mapping[Key, Expr], b: Mapping[Key, Expr], factor: Expr) -> dict[Key, Expr]:
    sums = {key: a.get(key, ZERO) + factor * b.get(key, ZERO) for key in {**a, **b}}
    return {key: value for key, value in sums.items() if value is not ZERO}


def relative(values: Vector, scales: Vector) -> Expr:
    return norm(value / scale for value, scale in zip(values, scales, strict=True))


def norm(values: Iterable[Expr]) -> Expr:
    return sum_of(map(abs, values))


def sum_of(terms: Iterable[Expr]) -> Expr:
    return apply("add", *terms)


select = partial(apply, "select")
all_of, any_of = (partial(reduce, partial(apply, op)) for op in ("and", "or"))
