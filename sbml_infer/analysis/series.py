"""Taylor series of a rational system and their derivatives, in exact arithmetic modulo a prime.

The coefficients of the observables hold all that perfect measurements can tell. Their derivatives by the
parameters, at a random point, have the rank that they have almost everywhere (Sedoglavic 2002).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce

import numpy as np

from sbml_infer.arrays import Ints
from sbml_infer.model.expression import ONE, Expr, walk

PRIME = 2**27 - 39
HIGHEST_ORDER = 250  # twice as many products of two residues still fit into 63 bits
NEVER = 10**9  # the order at which a constant first changes


class NotExact(Exception):
    """Its text names what the exact method cannot take."""


def residue(value: float) -> int:
    """Of the fraction that the number stands for: 0.1 is 1/10, and 0.3333333333333333 is 1/3."""
    if not math.isfinite(value):
        raise NotExact("a value that is not finite")
    fraction = Fraction(value).limit_denominator(10**6)
    if not math.isclose(fraction, value, rel_tol=1e-15):
        fraction = Fraction(f"{value:.15g}")
    return fraction.numerator * pow(fraction.denominator, -1, PRIME) % PRIME


def small_fraction(value: int) -> float:
    """The ratio of small whole numbers that has this residue, or NaN."""
    for denominator in range(1, 101):
        numerator = (value * denominator + PRIME // 2) % PRIME - PRIME // 2
        if abs(numerator) <= 1000:
            return numerator / denominator
    return math.nan


def inverses(values: Ints) -> Ints:
    return np.array([pow(value, -1, PRIME) for value in values.tolist()], np.int64)


class Span:
    """A space of rows modulo the prime, in reduced echelon form."""

    def __init__(self, width: int) -> None:
        self.rows = np.zeros((0, width), np.int64)
        self.pivots: list[int] = []

    def add(self, rows: Ints) -> bool:
        """Whether the space grew."""
        before = len(self.pivots)
        for pivot, row in zip(self.pivots, self.rows, strict=True):
            rows = (rows - np.outer(rows[:, pivot], row)) % PRIME
        while len(rows := rows[rows.any(axis=1)]):
            pivot = int(np.flatnonzero(rows[0])[0])
            row = rows[0] * pow(int(rows[0, pivot]), -1, PRIME) % PRIME
            rows = (rows - np.outer(rows[:, pivot], row)) % PRIME
            self.rows = np.vstack([(self.rows - np.outer(self.rows[:, pivot], row)) % PRIME, row])
            self.pivots.append(pivot)
        return len(self.pivots) > before

    @property
    def is_full(self) -> bool:
        return len(self.pivots) == self.rows.shape[1]

    def complement(self) -> Ints:
        """Rows that span all that is orthogonal to the space."""
        width = self.rows.shape[1]
        free = np.setdiff1d(np.arange(width), self.pivots)
        rows = np.eye(width, dtype=np.int64)[free]
        rows[:, self.pivots] = -self.rows[:, free].T % PRIME
        return rows


class Series:
    """`states` give each one's initial value and rate. Any other symbol is one of the `unknowns`.

    Operations of one kind and depth are computed together, one order at a time.
    """

    def __init__(self, outputs: Sequence[Expr], states: Mapping[Expr, tuple[Expr, Expr]]) -> None:
        self._depths: list[int] = []
        self._steps: dict[tuple[int, str], list[tuple[int, int, int]]] = defaultdict(list)
        self._numbers: dict[int, int] = {}
        self._slots: dict[Expr, int] = {}
        self.unknowns: dict[str, int] = {}
        self.states = len(states)
        self._compile([ONE, *(initial for initial, _ in states.values())])
        depth = max(self._depths) + 1
        self._slots |= {state: self._new(depth) for state in states}
        self._compile([*outputs, *(rate for _, rate in states.values())])
        for state, (initial, rate) in states.items():
            self._steps[depth, "integral"].append(tuple(self._slots[x] for x in (state, initial, rate)))  # type: ignore[arg-type]
        self._outputs = [self._slots[x] for x in outputs]
        steps = ((op, np.array(own).T) for (_, op), own in sorted(self._steps.items()))
        self._program: list[tuple[str, Ints, Ints, Ints]] = [(op, x[0], x[1], x[2]) for op, x in steps]

    def work(self, order: int) -> int:
        """About how many products it takes to reach that order."""
        return len(self._depths) * (1 + len(self.unknowns)) * order**2

    def span(self, values: Ints, most_work: float) -> Ints:
        """Rows that span the derivatives of all coefficients, when the unknowns have these values.

        From a generic state, the first order that adds nothing is the last that could. A known state, such as
        one with zeros, may hide an effect for longer. So the series goes on until everything that ever moves
        has done so twice over, and until as many orders as there are states have added nothing.
        """
        found, enough = Span(len(values)), 0
        for order, coefficients in enumerate(self._orders(values)):
            if not order:
                enough = 2 * self._latest_change(coefficients[:, 0] == 0) + self.states
            if found.add(coefficients[self._outputs, 1:]):
                enough = max(enough, order + self.states + 1)
            if found.is_full or order >= enough:
                return found.rows
            if self.work(order) > most_work:
                break
        raise NotExact("a system too large for the exact method")

    def _orders(self, values: Ints) -> Iterator[Ints]:
        """Each node's coefficient, followed by its derivatives."""
        table = np.zeros((len(self._depths), 16, 1 + len(values)), np.int64)
        table[list(self._numbers), 0, 0] = list(self._numbers.values())
        table[list(self.unknowns.values()), 0] = np.column_stack([values, np.eye(len(values), dtype=int)])
        divisors: dict[int, Ints] = {}
        for k in range(HIGHEST_ORDER):
            if k == table.shape[1]:
                table = np.concatenate([table, np.zeros_like(table)], axis=1)
            for step, (op, out, a, b) in enumerate(self._program):
                if op == "integral":
                    new = table[b, k - 1] * pow(k, -1, PRIME) if k else table[a, 0]
                elif op == "add":
                    new = table[a, k] + table[b, k]
                elif op == "mul":
                    new = _product(table[a, : k + 1], table[b, : k + 1])
                else:
                    if not k:
                        if not table[b, 0, 0].all():
                            raise NotExact("a division by 0 at the start")
                        divisors[step] = inverses(table[b, 0, 0])[:, None]
                    rest = (table[a, k] - _product(table[out, : k + 1], table[b, : k + 1])) % PRIME
                    rest[:, 1:] -= rest[:, :1] * divisors[step] % PRIME * table[b, 0, 1:]
                    new = rest % PRIME * divisors[step]
                table[out, k] = new % PRIME
            yield table[:, k]

    def _latest_change(self, starts_at_zero: np.ndarray) -> int:
        """The highest order at which any node first moves, as the form of the equations tells it."""
        moves = np.full(len(self._depths), NEVER)
        for _ in range(self.states + 1):
            for op, out, a, b in self._program:
                lead_a, lead_b = (np.where(starts_at_zero[x], moves[x], 0) for x in (a, b))
                if op == "integral":
                    first = lead_b + 1
                elif op == "add":
                    first = np.minimum(moves[a], moves[b])
                else:
                    first = np.minimum(moves[a] + lead_b, moves[b] + lead_a)
                moves[out] = np.minimum(first, NEVER)
        return int(moves.max(where=moves < NEVER, initial=0))

    def _compile(self, roots: Sequence[Expr]) -> None:
        for node in walk(roots, self._slots.__contains__):
            if node not in self._slots:
                self._slots[node] = self._slot(node)

    def _slot(self, node: Expr) -> int:
        args = [self._slots[x] for x in node.args]
        if node.op == "number":
            self._numbers[slot := self._new(0)] = residue(node.value)
        elif node.op == "symbol":
            self.unknowns[node.name] = slot = self._new(0)
        elif node.op in ("add", "mul", "div"):
            slot = reduce(lambda a, b: self._emit(node.op, a, b), args)
        elif node.op == "pow" and (power := node.args[1].value).is_integer() and 0 < abs(power) <= 1000:
            slot = args[0]
            for digit in bin(int(abs(power)))[3:]:
                slot = self._emit("mul", slot, slot)
                slot = self._emit("mul", slot, args[0]) if digit == "1" else slot
            slot = slot if power > 0 else self._emit("div", self._slots[ONE], slot)
        else:
            names = {"pow": "a power that is no whole number", "delay": "a delay"}
            is_switch = node.op in ("select", "lt", "le", "eq", "min", "max", "abs", "floor", "ceil")
            raise NotExact("a switch" if is_switch else names.get(node.op, f"the function {node.op}"))
        return slot

    def _emit(self, op: str, a: int, b: int) -> int:
        slot = self._new(depth := 1 + max(self._depths[a], self._depths[b]))
        self._steps[depth, op].append((slot, a, b))
        return slot

    def _new(self, depth: int) -> int:
        self._depths.append(depth)
        return len(self._depths) - 1


def _product(a: Ints, b: Ints) -> Ints:
    """The highest coefficient of the product of series (nodes, orders, value and derivatives)."""
    b = b[:, ::-1]
    product = np.einsum("nk,nkd->nd", a[:, :, 0], b)
    product[:, 1:] += np.einsum("nk,nkd->nd", b[:, :, 0], a[:, :, 1:])
    return product % PRIME
