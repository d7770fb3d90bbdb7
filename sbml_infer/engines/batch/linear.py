"""Sparse LU for the stiff method, planned once for all lanes.

Pivots stay on the diagonal. The matrix I / (gamma h) - J nears the identity as h falls, so a poor pivot
costs a rejected step and never a wrong one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import takewhile
from operator import sub

from sbml_infer.engines.batch.ir import Array, Code, Value
from sbml_infer.model.expression import Expr, apply

# Up to this many multiplications are written out. Beyond it, compiling would take too long, and loops serve.
WRITTEN_OUT = 6000
GROUP = 4  # pivots that one pass over a row applies, since its stores are what such loops wait for


class Elimination:
    """A pivot order by Markowitz's rule, with the fill-in that it causes."""

    def __init__(self, pattern: Sequence[Iterable[int]]) -> None:
        self.size = len(pattern)
        rows = [set(row) - {i} for i, row in enumerate(pattern)]
        columns: list[set[int]] = [set() for _ in rows]
        for i, row in enumerate(rows):
            for j in row:
                columns[j].add(i)
        self.order: list[int] = []
        self.before: list[list[int]] = [[] for _ in rows]  # the columns of each row of L, in that order
        left = set(range(self.size))
        while left:
            k = min(left, key=lambda k: (len(rows[k]) * len(columns[k]), k))
            left.remove(k)
            self.order.append(k)
            for i in columns[k]:
                rows[i] = (rows[i] | rows[k]) - {i, k}
                self.before[i].append(k)
            for j in rows[k]:
                columns[j] = (columns[j] | columns[k]) - {j, k}
        rank = {k: index for index, k in enumerate(self.order)}
        self.after = [sorted(row, key=rank.__getitem__) for row in rows]  # and of U
        # The diagonal comes first. L and U follow row by row, so that a large model streams from the cache.
        entries = [(k, k) for k in range(self.size)]
        entries += [(i, j) for part in (self.before, self.after) for i in self.order for j in part[i]]
        self.position = {entry: index for index, entry in enumerate(entries)}
        self.multiplications = sum(len(self.after[k]) for row in self.before for k in row)

    def factored(self, matrix: Sequence[Expr]) -> list[Expr]:
        """L and U of matrix = L U, in the places of `position`. U's diagonal is 1, and L's is inverted."""
        a = dict(zip(self.position, matrix, strict=True))
        for i in self.order:
            for k in self.before[i]:
                for j in self.after[k]:
                    a[i, j] = a[i, j] - a[i, k] * a[k, j]
            a[i, i] = 1 / a[i, i]
            for j in self.after[i]:
                a[i, j] = a[i, j] * a[i, i]
        return list(a.values())

    def factor(self, code: Code, a: Array) -> None:
        """The same in place, by loops that read what to do from a tape."""
        tape: list[int] = []
        for i in self.order:
            updates = list(self._updates(i))
            tape.append(len(updates))
            for pivots, columns in updates:
                tape += [len(pivots), len(columns), self.position[i, pivots[0]]]
                tape += [self.position[k, columns[0]] for k in pivots] + [
                    self.position[i, j] for j in columns
                ]
            tape += [i, len(after := self.after[i]), self.position[i, after[0]] if after else 0]
        table, read = code.table(tape), code.integer(0)

        def take(count: int | Value) -> Array:
            read.set((start := read.get()) + count)
            return table + start

        for _ in code.count(self.size):
            for _ in code.count(take(1)[0]):
                head = take(3)
                width, length, first = head[0], head[1], head[2]
                for known_width in range(1, GROUP + 1):
                    with code.when(width.equals(known_width)):
                        starts, targets = take(known_width), take(length)
                        terms = [(a[first + k], a + starts[k]) for k in range(known_width)]
                        for j in code.count(length):
                            target = a + targets[j]
                            target.set(reduce(sub, (x * row[j] for x, row in terms), target.get()))
            tail = take(3)
            a[tail[0]] = inverse = 1.0 / a[tail[0]]
            row = a + tail[2]
            for j in code.count(tail[1]):
                row[j] = row[j] * inverse

    def _updates(self, i: int) -> Iterator[tuple[list[int], list[int]]]:
        """The rows of U whose multiples row i loses, and in which columns. Those that end alike join."""
        before, start = self.before[i], 0
        while start < len(before):
            for width in range(min(GROUP, len(before) - start), 0, -1):
                rows = [self.after[k] for k in before[start : start + width]]
                ends = zip(*map(reversed, rows), strict=False)
                shared = len(list(takewhile(lambda columns: len(set(columns)) == 1, ends)))
                if 2 * shared >= max(map(len, rows)):
                    break
            group, start = before[start : start + width], start + width
            yield from (([k], row[:-shared]) for k, row in zip(group, rows, strict=True) if len(row) > shared)
            if shared:
                yield group, rows[0][-shared:]

    def solution(self, factors: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
        a, x = dict(zip(self.position, factors, strict=True)), list(right)
        for i in self.order:
            x[i] = _less(x[i], [a[i, k] * x[k] for k in self.before[i]]) * a[i, i]
        for i in reversed(self.order):
            x[i] = _less(x[i], [a[i, j] * x[j] for j in reversed(self.after[i])])
        return x


def _less(value: Expr, terms: list[Expr]) -> Expr:
    """The terms come oldest first. Long sums run as several chains, which the processor overlaps."""
    early, late = terms[:-4], terms[-4:]
    chains = [apply("add", *early[start : start + 6]) for start in range(0, len(early), 6)]
    return apply("add", value, *(-term for term in chains + late))
