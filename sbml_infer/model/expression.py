"""The one form of mathematics: model equations, observables and generated code are all `Expr` graphs.

Equal expressions are the same object, so common subexpressions are shared for free, and differentiating
a graph keeps that sharing. As in SBML, truth values are the numbers 0 and 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

import numpy as np

T = TypeVar("T")


def _factorial(x: Any) -> Any:
    from scipy.special import gamma

    return gamma(x + 1)


ELEMENTARY = ("exp", "log", "abs", "floor", "ceil", "sin", "cos", "tan", "asin", "acos", "atan")
HYPERBOLIC = ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
COMPARISONS = ("lt", "le", "eq")
LOGICAL = ("and", "or", "not")

# What each operation means, on numbers or arrays. "delay" (value, lag) and "rate" (symbol) need a solver.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ELEMENTARY + HYPERBOLIC},
    "add": lambda *terms: reduce(np.add, terms),
    "mul": lambda *factors: reduce(np.multiply, factors),
    "div": np.divide,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "factorial": _factorial,
    "lt": lambda a, b: np.less(a, b) * 1.0,
    "le": lambda a, b: np.less_equal(a, b) * 1.0,
    "eq": lambda a, b: np.equal(a, b) * 1.0,
    "and": lambda a, b: np.logical_and(a, b) * 1.0,
    "or": lambda a, b: np.logical_or(a, b) * 1.0,
    "not": lambda a: np.logical_not(a) * 1.0,
    "select": np.where,
}


class Expr:
    """A node: "number" (with `value`), "symbol" (with `name`), "time", or an operation on `args`."""

    __slots__ = ("__weakref__", "args", "name", "op", "value")
    _known: ClassVar[WeakValueDictionary[tuple, Expr]] = WeakValueDictionary()
    op: str
    args: tuple[Expr, ...]
    name: str
    value: float

    def __new__(cls, op: str, args: tuple[Expr, ...] = (), name: str = "", value: float = 0.0) -> Expr:
        key = (op, args, name, value.hex())
        node = cls._known.get(key)
        if node is None:
            node = super().__new__(cls)
            node.op, node.args, node.name, node.value = op, args, name, value
            node = cls._known.setdefault(key, node)
        return node

    def __reduce__(self) -> tuple:
        return Expr, (self.op, self.args, self.name, self.value)

    def __repr__(self) -> str:
        if self.args:
            return f"{self.op}({', '.join(map(repr, self.args))})"
        return repr(self.value) if self.op == "number" else self.name or self.op

    def __add__(self, other: Expr | float) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: Expr | float) -> Expr:
        return self + -other

    def __rsub__(self, other: float) -> Expr:
        return other + -self

    def __mul__(self, other: Expr | float) -> Expr:
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> Expr:
        return apply("mul", other, self)

    def __truediv__(self, other: Expr | float) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return apply("div", other, self)

    def __pow__(self, other: Expr | float) -> Expr:
        return apply("pow", self, other)

    def __neg__(self) -> Expr:
        return -1.0 * self

    def __abs__(self) -> Expr:
        return apply("abs", self)


def number(value: float) -> Expr:
    return Expr("number", value=float(value) + 0.0)


def symbol(name: str) -> Expr:
    return Expr("symbol", name=name)


TIME = Expr("time")
ZERO, ONE = number(0), number(1)


def apply(op: str, *operands: Expr | float) -> Expr:
    """Build an operation, folding numbers and dropping neutral operands."""
    args = tuple([x if isinstance(x, Expr) else number(x) for x in operands])
    if op in ("add", "mul"):
        return _gather(op, args)
    if op in OPERATIONS and all(x.op == "number" for x in args):
        with np.errstate(all="ignore"):
            return number(OPERATIONS[op](*(x.value for x in args)))
    if op in ("div", "pow") and args[1] is ONE:
        return args[0]
    if op == "pow" and args[1] is ZERO:
        return ONE
    if op == "select" and (args[0].op == "number" or args[1] is args[2]):
        return args[1] if args[0].value else args[2]
    return Expr(op, args)


def _gather(op: str, args: tuple[Expr, ...]) -> Expr:
    """A sum or product with at most one number, which comes first."""
    neutral = 0.0 if op == "add" else 1.0
    constant, rest = neutral, []
    for x in args:
        if x.op == "number":
            constant = constant + x.value if op == "add" else constant * x.value
        else:
            rest.append(x)
    if not rest or (op == "mul" and constant == 0):
        return number(constant)
    if constant != neutral:
        rest.insert(0, number(constant))
    return rest[0] if len(rest) == 1 else Expr(op, tuple(rest))


def walk(roots: Iterable[Expr], stop: Callable[[Expr], bool] = lambda _: False) -> Iterator[Expr]:
    """Each node once, operands first, without entering nodes for which `stop` holds."""
    seen: set[Expr] = set()
    path: list[tuple[Expr, Iterator[Expr]]] = []  # each node that was entered, with its later siblings
    ahead = iter(roots)
    while True:
        for node in ahead:
            if node not in seen:
                seen.add(node)
                if node.args and not stop(node):
                    path.append((node, ahead))
                    ahead = iter(node.args)
                    break
                yield node
        else:
            if not path:
                return
            node, ahead = path.pop()
            yield node


def fold(
    roots: Iterable[Expr], visit: Callable[[Expr, list[T]], T], stop: Callable[[Expr], bool] = lambda _: False
) -> dict[Expr, T]:
    """`visit(node, results for its operands)` for every node. One for which `stop` holds gets no results."""
    results: dict[Expr, T] = {}
    for node in walk(roots, stop):
        results[node] = visit(node, [] if stop(node) else [results[x] for x in node.args])
    return results


def transform(roots: Iterable[Expr], visit: Callable[[Expr, list[Expr]], Expr]) -> list[Expr]:
    """The roots, with `visit(node, its new operands)` in place of every node."""
    roots = list(roots)
    done = fold(roots, visit)
    return [done[root] for root in roots]


def rebuild(node: Expr, args: list[Expr]) -> Expr:
    return node if tuple(args) == node.args else apply(node.op, *args)


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    """Replace nodes, all at once: what is put in is not searched again."""
    roots = list(roots)
    results: dict[Expr, Expr] = {}
    for node in walk(roots, stop=replacements.__contains__):
        results[node] = replacements.get(node) or rebuild(node, [results[x] for x in node.args])
    return [results[root] for root in roots]


def symbols(*roots: Expr) -> list[str]:
    """The ids that the expressions mention, in order of appearance."""
    return [node.name for node in walk(roots) if node.op == "symbol"]


def has_operation(roots: Iterable[Expr], *ops: str) -> bool:
    return any(node.op in ops for node in walk(roots))


def dependents(roots: Iterable[Expr], source: Callable[[Expr], bool]) -> set[Expr]:
    """The nodes under `roots` that are, or contain, a `source`."""
    found = fold(roots, lambda node, below: any(below) or source(node))
    return {node for node, depends in found.items() if depends}


class Evaluator:
    """Evaluates expressions with NumPy. Values are numbers or arrays that broadcast."""

    def __init__(self, roots: Iterable[Expr]) -> None:
        self.roots = list(roots)
        nodes = list(walk(self.roots))
        self._numbers = {node: node.value for node in nodes if node.op == "number"}
        self._symbols = [node for node in nodes if node.op == "symbol"]
        self._operations = [node for node in nodes if node.args]

    def __call__(self, values: Mapping[str, Any], time: Any = 0.0) -> list[Any]:
        known: dict[Expr, Any] = {**self._numbers, TIME: time}
        for node in self._symbols:
            known[node] = values[node.name]
        if self._operations:
            with np.errstate(all="ignore"):
                for node in self._operations:
                    known[node] = OPERATIONS[node.op](*[known[x] for x in node.args])
        return [known[root] for root in self.roots]
