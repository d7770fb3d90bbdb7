"""Sparse LU for the stiff method, planned once for all lanes.

Pivots stay on the diagonal. The matrix I / (gamma h) - J nears the identity as h falls, so a poor pivot costs a
rejected step and never a wrong one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from sbml_infer.engines.batch.ir import Array, Code
from sbml_infer.model.expression import Expr

# Up to this many multiplications are written out. Beyond it, loops over tables compile faster and run as fast.
WRITTEN_OUT = 1500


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

    def solve(self, code: Code, a: Array, x: Array) -> None:
        """Overwrite `x` with the solution, given the factors."""
        forward = [(i, self.position[i, k], k) for k, below, _ in self.pivots for i in below]
        # Column by column, so that neighbouring operations do not wait for each other.
        rank = {k: index for index, (k, _, _) in enumerate(self.pivots)}
        backward = [(k, self.position[k, j], j) for k, _, after in self.pivots for j in after]
        backward.sort(key=lambda operation: -rank[operation[2]])
        written_out = len(self.position) <= WRITTEN_OUT // 2
        values = {i: x[i] for i in range(self.size)} if written_out else x
        for i, entry, j in _each(code, forward, written_out):
            values[i] = values[i] - a[entry] * values[j]
        for i in range(self.size) if written_out else code.count(self.size):
            values[i] = values[i] * a[i]
        for i, entry, j in _each(code, backward, written_out):
            values[i] = values[i] - a[entry] * values[j]
        for i in range(self.size * written_out):
            x[i] = values[i]


def _each(code: Code, rows: list[tuple[int, int, int]], written_out: bool) -> Iterator[Sequence]:
    if written_out:
        yield from rows
        return
    table = code.table([item for row in rows for item in row])
    for index in code.count(len(rows)):
        row = table + 3 * index
        yield row[0], row[1], row[2]
