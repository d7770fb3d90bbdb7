"""Turns expressions into routines. What changes only at stops is computed once, by `refresh`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from sbml_infer.engines.batch import vector_math
from sbml_infer.engines.batch.ir import Array, Code, Routine, Value
from sbml_infer.engines.batch.simplify import EXACT, expand_powers, gather_constants
from sbml_infer.model.expression import LOGICAL, Expr, dependents, number, walk

# LLVM's time grows faster than the length of a function, so long ones are cut into pieces of this many nodes.
PIECE = 300
MINUS = number(-1)

_OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": lambda *terms: reduce(operator.add, terms),
    "mul": lambda *factors: reduce(operator.mul, factors),
    "div": operator.truediv,
    EXACT + "add": lambda *terms: reduce(lambda a, b: a.rounded("+", b), terms),
    EXACT + "mul": lambda *factors: reduce(lambda a, b: a.rounded("*", b), factors),
    EXACT + "div": operator.truediv,
    "lt": operator.lt,
    "le": operator.le,
    "eq": Value.equals,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "abs": abs,
    "min": lambda a, b: a.code.min(a, b),
    "max": lambda a, b: a.code.max(a, b),
    "select": lambda condition, a, b: a.code.where(condition, a, b),
    "floor": lambda x: x.code.intrinsic("floor", x),
    "ceil": lambda x: x.code.intrinsic("ceil", x),
    "factorial": lambda x: _lane_by_lane("tgamma", x + 1.0),
}
# Constants use the C library's, which are exact where they can be: floor(10^2) must be 100.
_FAST = {"exp": vector_math.exp, "log": vector_math.log}


class Compiler:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._cells: dict[Expr, Array] = {}
        self._varying: set[Expr] = set()
        self._constants: list[tuple[Expr, Array]] = []
        self._spare: list[Array] = []  # cells that carry values between the pieces of any routine

    def bind(self, leaves: Iterable[Expr], array: Array, varying: bool) -> None:
        """Say where the values of symbols stand, and whether they change between two calls of `refresh`."""
        for index, leaf in enumerate(leaves):
            self._cells[leaf] = array + index
            if varying:
                self._varying.add(leaf)

    def array(self, leaves: Sequence[Expr], varying: bool) -> Array:
        array = self.code.array(len(leaves))
        self.bind(leaves, array, varying)
        return array

    def constants(self, roots: Sequence[Expr]) -> Array:
        """An array that `refresh` keeps up to date."""
        array = self.code.array(len(roots))
        self._constants += [(root, array + i) for i, root in enumerate(self._simplified(roots))]
        return array

    def gathered(self, roots: Iterable[Expr]) -> list[Expr]:
        return gather_constants(roots, self._varying.__contains__)

    def operations(self, roots: Sequence[Expr]) -> int:
        """Roughly how many instructions each evaluation takes."""
        varying = dependents(self._simplified(roots), self._varying.__contains__)
        return sum(25 if node.op in _FAST else max(len(node.args) - 1, 0) for node in varying)

    def routine(self, roots: Sequence[Expr], hoist: bool = True, places: Sequence[int] = ()) -> Routine:
        """Writes the values into the array that it is called with, in order or at `places`.

        Without `hoist` it needs no `refresh`.
        """
        roots = self._simplified(roots)
        varying = dependents(roots, self._varying.__contains__)
        places = places or range(len(roots))
        width = max(places, default=-1) + 1
        if not hoist:
            return self._write(roots, self._leaves(), varying, lambda target, i: target + places[i], width)
        for node in walk(roots, stop=lambda node: node not in varying):
            if node.args and node not in varying and node not in self._cells:
                self._cells[node] = self.code.array()
                self._constants.append((node, self._cells[node]))
        return self._write(roots, dict(self._cells), varying, lambda target, i: target + places[i], width)

    def write_refresh(self) -> None:
        """Call this last, when all constants are known."""
        roots, cells = [root for root, _ in self._constants], [cell for _, cell in self._constants]
        with self.code.function("refresh", target="ptr"):
            self._write(roots, self._leaves(), set(), lambda _, i: cells[i], 0)()

    def refresh(self) -> None:
        Routine(self.code, "refresh")()

    def _simplified(self, roots: Iterable[Expr]) -> list[Expr]:
        return expand_powers(self.gathered(roots), self._varying.__contains__)

    def _leaves(self) -> dict[Expr, Array]:
        return {node: cell for node, cell in self._cells.items() if not node.args}

    def _write(
        self,
        roots: Sequence[Expr],
        known: dict[Expr, Array],
        fast: set[Expr],
        place: Callable[[Array, int], Array],
        width: int,
    ) -> Routine:
        code = self.code
        uses: dict[Expr, list[int]] = {}
        for index, root in enumerate(roots):
            uses.setdefault(root, []).append(index)

        def is_computed(node: Expr) -> bool:
            return bool(node.args) and node not in known

        def unsigned(node: Expr) -> Expr:
            """A negation is free where it is used, so it is never carried."""
            is_negation = node.op == "mul" and node.args[0] is MINUS and len(node.args) == 2
            return unsigned(node.args[1]) if is_negation and node not in known else node

        nodes = list(walk(roots, stop=known.__contains__))
        nodes = [x for x in nodes if x in uses or (is_computed(x) and unsigned(x) is x)]
        last_piece = {unsigned(arg): i // PIECE for i, node in enumerate(nodes) for arg in node.args}
        carried: dict[Expr, Array] = {}

        def write_piece(piece: int, target: Array) -> None:
            values: dict[Expr, Value] = {}

            def value(node: Expr) -> Value:
                if node.op == "number":
                    return code.value(node.value)
                if unsigned(node) is not node:
                    return -code.value(value(node.args[1]))
                if node not in values:
                    values[node] = (
                        known.get(node) or carried.get(node) or place(target, uses[node][0])
                    ).get()
                return values[node]

            for node in nodes[piece * PIECE : (piece + 1) * PIECE]:
                if is_computed(node) and unsigned(node) is node:
                    values[node] = _operate(node, [value(arg) for arg in node.args], node in fast)
                    if last_piece.get(node, piece) > piece and node not in uses:
                        carried[node] = self._spare.pop() if self._spare else code.array()
                        carried[node].set(values[node])
                for index in uses.get(node, ()):
                    place(target, index).set(value(node))
            self._spare += [carried.pop(x) for x in values if x in carried and last_piece[x] == piece]

        pieces = [
            code.routine(partial(write_piece, piece), width) for piece in range(-(-len(nodes) // PIECE))
        ]

        def call_all(target: Array) -> None:
            for piece in pieces:
                piece(target)

        return pieces[0] if len(pieces) == 1 else code.routine(call_all, width)


def _operate(node: Expr, args: list[Value], fast: bool) -> Value:
    code, op = args[0].code, node.op
    conditions = len(args) if op in LOGICAL else int(op == "select")
    args = [
        code.value(x) if i >= conditions else x if x.type == code.MASK else ~x.equals(0.0)
        for i, x in enumerate(args)
    ]
    if op == "pow" and node.args[1] is number(0.5):
        return code.intrinsic("sqrt", args[0])
    if op == "mul" and node.args[0] is MINUS:  # unlike a product, a negation fuses with a sum
        return -_OPERATIONS[op](*args[1:])
    operation = _OPERATIONS.get(op) or (_FAST.get(op) if fast else None)
    return operation(*args) if operation else _lane_by_lane(op.removeprefix(EXACT), *args)


def _lane_by_lane(function: str, *args: Value) -> Value:
    code = args[0].code
    result = code.value(0.0)
    for lane, numbers in enumerate(zip(*map(code.each_lane, args), strict=True)):
        one = code.call(function, *numbers)
        result = code.emit(code.VECTOR, f"insertelement {result}, {one}, i32 {lane}")
    return result
