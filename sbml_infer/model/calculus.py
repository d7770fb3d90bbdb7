"""Derivatives of expression graphs, in forward mode."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import (
    COMPARISONS,
    LOGICAL,
    ONE,
    ZERO,
    Expr,
    apply,
    dependents,
    fold,
    symbols,
)

Key = TypeVar("Key")

STEPWISE = (*COMPARISONS, *LOGICAL, "floor", "ceil")

# The slope of y = f(x), given x and y.
_SLOPES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "exp": lambda x, y: y,
    "log": lambda x, y: 1 / x,
    "abs": lambda x, y: apply("select", apply("lt", x, 0), -1, 1),
    "sin": lambda x, y: apply("cos", x),
    "cos": lambda x, y: -apply("sin", x),
    "tan": lambda x, y: 1 + y * y,
    "asin": lambda x, y: (1 - x * x) ** -0.5,
    "acos": lambda x, y: -((1 - x * x) ** -0.5),
    "atan": lambda x, y: 1 / (1 + x * x),
    "sinh": lambda x, y: apply("cosh", x),
    "cosh": lambda x, y: apply("sinh", x),
    "tanh": lambda x, y: 1 - y * y,
    "asinh": lambda x, y: (x * x + 1) ** -0.5,
    "acosh": lambda x, y: (x * x - 1) ** -0.5,
    "atanh": lambda x, y: 1 / (1 - x * x),
    "factorial": lambda x, y: ZERO,  # SBML defines it on whole numbers only
}


def gradients(roots: Iterable[Expr], seeds: Mapping[Expr, Mapping[Key, Expr]]) -> list[dict[Key, Expr]]:
    """Each root's non-zero derivatives by key, given those of the leaves in `seeds`."""

    def visit(node: Expr, below: list[dict[Key, Expr]]) -> dict[Key, Expr]:
        if node in seeds:
            return dict(seeds[node])
        if node.op in STEPWISE or not any(below):
            return {}
        if node.op in ("select", "min", "max"):
            # Selecting, unlike a weighted sum, keeps a NaN in the other branch out.
            a, b = node.args[-2:]
            first = (
                node.args[0]
                if node.op == "select"
                else apply("le", *((a, b) if node.op == "min" else (b, a)))
            )
            da, db = below[-2:]
            return {key: apply("select", first, da.get(key, ZERO), db.get(key, ZERO)) for key in da | db}
        terms: dict[Key, list[Expr]] = {}
        for index, gradient in enumerate(below):
            if gradient:
                slope = _partial(node, index)
                for key, inner in gradient.items():
                    terms.setdefault(key, []).append(slope * inner)
        totals = {key: total for key, parts in terms.items() if (total := apply("add", *parts)) is not ZERO}
        is_inverse = node.op == "pow" and node.args[1].value < 0
        if (node.op == "div" and node.args[1] in steep) or (is_inverse and node.args[0] in steep):
            # A steep Hill term or sigmoid is flat where its denominator overflows, though 0 * inf is NaN.
            return {
                key: apply("select", apply("lt", apply("abs", x), math.inf), x, 0)
                for key, x in totals.items()
            }
        return totals

    roots = list(roots)
    steep = steep_nodes(roots)
    results = fold(roots, visit, stop=lambda node: node.op in STEPWISE)
    return [results[root] for root in roots]


def steep_nodes(roots: Iterable[Expr]) -> set[Expr]:
    """The nodes that can come near overflow for ordinary values, as the two sides of a Hill term do."""
    return dependents(roots, lambda x: x.op == "exp" or (x.op == "pow" and not 0 < abs(x.args[1].value) <= 8))


def jacobian(roots: Iterable[Expr], variables: Iterable[Expr]) -> list[dict[int, Expr]]:
    """Sparse rows of partial derivatives, keyed by the position of the variable."""
    return gradients(roots, {variable: {index: ONE} for index, variable in enumerate(variables)})


def derivative(roots: Iterable[Expr], rates: Mapping[Expr, Expr]) -> list[Expr]:
    """Total derivatives, when each leaf in `rates` changes at that rate."""
    return [row.get(0, ZERO) for row in gradients(roots, {leaf: {0: rate} for leaf, rate in rates.items()})]


def is_linear(node: Expr, names: set[str], proportional: bool = False) -> bool:
    """Whether the node is a linear function of these symbols together, with no constant if `proportional`."""
    carriers = [x for x in node.args if names.intersection(symbols(x))]
    if node.op == "add":
        allowed = not proportional or len(carriers) == len(node.args)
    elif node.op == "mul":
        allowed = len(carriers) == 1
    else:
        allowed = not carriers or (node.op == "div" and carriers == [node.args[0]])
    return allowed and all(is_linear(x, names, proportional) for x in carriers)


def _partial(node: Expr, index: int) -> Expr:
    args = node.args
    match node.op:
        case "add":
            return ONE
        case "mul":
            return apply("mul", *args[:index], *args[index + 1 :])
        case "div":
            return 1 / args[1] if index == 0 else -node * (1 / args[1])
        case "pow":
            base, exponent = args
            if index == 0 and exponent.op == "number" and exponent.value.is_integer():
                return exponent * base ** (exponent.value - 1)
            # At a base of 0 the slope is often infinite, which no solver can use.
            at_zero = apply("eq", exponent, 1) if index == 0 else ZERO
            slope = exponent * (node / base) if index == 0 else node * apply("log", base)
            return apply("select", apply("eq", base, 0), at_zero, slope)
        case op if op in _SLOPES:
            return _SLOPES[op](args[0], node)
    raise Unsupported(f"The rate of change of '{node.op}' cannot be computed.")
