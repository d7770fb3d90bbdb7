"""Sparse LU for the stiff method, planned once for all lanes.

Pivots stay on the diagonal. The matrix I / (gamma h) - J nears the identity as h falls, so a poor pivot
costs a rejected step and never a wrong one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate

from sbml_infer.engines.batch.ir import Array, Code
from sbml_infer.model.expression import Expr, apply

# Up to this many multiplications are written out. Beyond it, compiling would take too long, and loops serve.
WRITTEN_OUT = 6000


class Elimination:
    """A pivot order by Markowitz's rule, with the fill-in that it causes."""

    def __init__(self, pattern: Sequence[Iterable[int]]) -> None:
        self.size = len(pattern)
        rows = [set(row) - {i} for i, row in enumerate(pattern)]
        columns: list[set[int]] = [set() for _ in rows]
        for i, row in enumerate(rows):
            for j in row:
                columns[j].add(i)
        self.pivots: list[
            tuple[int, list[int], list[int]]
        ] = []  # each with the rows below and columns after it
        left = set(range(self.size))
        while left:
            k = min(left, key=lambda k: (len(rows[k]) * len(columns[k]), k))
            left.remove(k)
            for i in columns[k]:
                rows[i] = (rows[i] | rows[k]) - {i, k}
            for j in rows[k]:
                columns[j] = (columns[j] | columns[k]) - {j, k}
            self.pivots.append((k, sorted(columns[k]), sorted(rows[k])))
        # The diagonal comes first, then each pivot's column and row.
        entries = [(k, k) for k in range(self.size)]
        for k, below, after in self.pivots:
            entries += [(i, k) for i in below] + [(k, j) for j in after]
        self.position = {entry: index for index, entry in enumerate(entries)}
        self.multiplications = sum(len(below) * len(after) for _, below, after in self.pivots)

    def factored(self, matrix: Sequence[Expr]) -> list[Expr]:
        """L, the inverse of D, and U of matrix = L D U, in the places of `position`."""
        a = dict(zip(self.position, matrix, strict=True))
        for k, below, after in self.pivots:
            a[k, k] = 1 / a[k, k]
            for j in after:
                a[k, j] = a[k, j] * a[k, k]
                for i in below:
                    a[i, j] = a[i, j] - a[i, k] * a[k, j]
            for i in below:
                a[i, k] = a[i, k] * a[k, k]
        return list(a.values())

    def factor(self, code: Code, a: Array) -> None:
        """The same in place, by loops."""
        sizes = [n for _, below, after in self.pivots for n in (len(below), len(after))]
        edges = code.table(list(accumulate(sizes, initial=self.size)))
        order = code.table([k for k, _, _ in self.pivots])
        targets = code.table(
            [self.position[i, j] for _, below, after in self.pivots for j in after for i in below]
        )
        done = code.integer(0)
        for step in code.count(self.size):
            column, row, end = edges[2 * step], edges[2 * step + 1], edges[2 * step + 2]
            a[order[step]] = inverse = 1.0 / a[order[step]]
            for j in code.count(end, row):
                a[j] = upper = a[j] * inverse
                mine = targets + (done.get() - column)
                for i in code.count(row, column):
                    target = a + mine[i]
                    target.set(target.get() - a[i] * upper)
                done.set(done.get() + (row - column))
            for i in code.count(row, column):
                a[i] = a[i] * inverse

    def solution(self, factors: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
        a, x = dict(zip(self.position, factors, strict=True)), list(right)
        lower: list[list[int]] = [[] for _ in x]
        for k, below, _ in self.pivots:
            x[k] = _less(x[k], [a[k, j] * x[j] for j in lower[k]])
            for i in below:
                lower[i].append(k)
        rank = {k: index for index, (k, _, _) in enumerate(self.pivots)}
        for k, _, after in reversed(self.pivots):
            x[k] = _less(x[k] * a[k, k], [a[k, j] * x[j] for j in sorted(after, key=lambda j: -rank[j])])
        return x


def _less(value: Expr, terms: list[Expr]) -> Expr:
    """The terms come oldest first. Long sums run as several chains, which the processor overlaps."""
    early, late = terms[:-4], terms[-4:]
    chains = [apply("add", *early[start : start + 6]) for start in range(0, len(early), 6)]
    return apply("add", value, *(-term for term in chains + late))
