"""PEtab's formulas. libSBML parses them: the petab library's parser takes longer to import than most fits."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from sbml_infer.model.expression import (
    COMPARISONS,
    LOGICAL,
    Expr,
    apply,
    fold,
    number,
)
from sbml_infer.model.mathml import Function, parse

_ID = re.compile(r"[A-Za-z_]\w*", re.ASCII)
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.ASCII | re.IGNORECASE)


def _logarithm(x: Expr, base: Expr | float = math.e) -> Expr:
    return apply("log", x) / apply("log", base)


# Every other function means what it means in SBML.
_FUNCTIONS: dict[str, Function] = {
    "_log": _logarithm,
    "log2": lambda x: apply("log", x) / math.log(2),
    "sign": lambda x: apply("lt", 0, x) - apply("lt", x, 0),
}


def split(cell: str) -> list[str]:
    """The items of a cell that holds a list."""
    return [part.strip() for part in cell.split(";")] if cell else []


@lru_cache(maxsize=4096)
def parse_formula(text: str) -> Expr:
    """Every id, `time` too, becomes a symbol."""
    if NUMBER.fullmatch(text):
        return number(float(text))
    ids = {name for name in _ID.findall(text) if name.lower() not in ("true", "false", "inf")}
    return parse(re.sub(r"\blog(?=\s*\()", "_log", text), ids, _FUNCTIONS)


UNWRITABLE = ("floor", "ceil", "factorial", "delay", "rate")
_INFIX = {
    "add": "+",
    "mul": "*",
    "div": "/",
    "pow": "^",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "and": "&&",
    "or": "||",
}


def formula_text(expression: Expr) -> str:
    """With every digit, and with brackets wherever readers might differ on precedence."""

    def visit(node: Expr, texts: list[str]) -> str:
        if node.op == "number":
            return repr(node.value) if node.value >= 0 else f"({node.value!r})"
        if not node.args:
            return node.name or "time"
        operands = []
        for position, (operand, text) in enumerate(zip(node.args, texts, strict=True)):
            is_truth = operand.op in COMPARISONS + LOGICAL
            if node.op in LOGICAL or (node.op == "select" and position == 0):
                operands.append(text if is_truth else f"({text} != 0)")
            else:
                operands.append(f"piecewise(1, {text}, 0)" if is_truth else text)
        if node.op in _INFIX:
            return "(" + f" {_INFIX[node.op]} ".join(operands) + ")"
        if node.op == "not":
            return f"(!{operands[0]})"
        if node.op == "select":
            return f"piecewise({operands[1]}, {operands[0]}, {operands[2]})"
        name = "arc" + node.op[1:] if node.op[0] == "a" and node.op != "abs" else node.op
        return f"{name}({', '.join(operands)})"

    text = fold([expression], visit)[expression]
    if expression.op in COMPARISONS + LOGICAL:
        return f"piecewise(1, {text}, 0)"
    return text[1:-1] if text[0] == "(" else text
