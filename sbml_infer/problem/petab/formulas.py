"""PEtab's formulas, parsed with the petab library's grammar. Going straight to `Expr` spares SymPy's time."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sbml_infer.errors import Error
from sbml_infer.model.expression import (
    COMPARISONS,
    LOGICAL,
    ONE,
    ZERO,
    Expr,
    apply,
    fold,
    number,
    substitute,
    symbol,
)
from sbml_infer.model.mathml import parse

ID = re.compile(r"[A-Za-z_]\w*", re.ASCII)
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.ASCII | re.IGNORECASE)

_OPERATORS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "^": lambda a, b: a**b,
    "<": lambda a, b: apply("lt", a, b),
    ">": lambda a, b: apply("lt", b, a),
    "<=": lambda a, b: apply("le", a, b),
    ">=": lambda a, b: apply("le", b, a),
    "==": lambda a, b: apply("eq", a, b),
    "!=": lambda a, b: apply("not", apply("eq", a, b)),
    "&&": lambda a, b: apply("and", a, b),
    "||": lambda a, b: apply("or", a, b),
}
# Every other function means what it means in SBML.
_FUNCTIONS: dict[tuple[str, int], Callable[..., Expr]] = {
    ("log", 2): lambda x, base: apply("log", x) / apply("log", base),
    ("log2", 1): lambda x: apply("log", x) / math.log(2),
    ("sign", 1): lambda x: apply("lt", 0, x) - apply("lt", x, 0),
}


def split(cell: str) -> list[str]:
    """The items of a cell that holds a list."""
    return [part.strip() for part in cell.split(";")] if cell else []


@lru_cache(maxsize=4096)
def parse_formula(text: str) -> Expr:
    """Every id, `time` too, becomes a symbol."""
    if NUMBER.fullmatch(text):
        return number(float(text))
    if ID.fullmatch(text) and text.lower() not in ("true", "false"):
        return symbol(text)

    from antlr4 import CommonTokenStream, InputStream, PredictionMode
    from petab.v1.math.sympify import MathErrorListener, PetabMathExprLexer, PetabMathExprParser

    lexer = PetabMathExprLexer(InputStream(text.replace("**", "^")))
    parser = PetabMathExprParser(CommonTokenStream(lexer))
    parser._interp.predictionMode = PredictionMode.SLL
    for stage in (lexer, parser):
        stage.removeErrorListeners()
        stage.addErrorListener(MathErrorListener())
    try:
        return _build(parser.petabExpression().getChild(0))
    except RecursionError:
        raise Error("a formula is nested too deeply. Move parts of it into rules of the model.") from None
    except ValueError:
        raise Error(
            f"'{text}' is not a formula. Write it with ids, numbers, + - * / ^ and brackets."
        ) from None


def _build(node: Any) -> Expr:
    kind = type(node).__name__.removesuffix("Context")
    parts = node.children
    if kind == "Number":
        return number(float(node.getText()))
    if kind == "Var":
        return symbol(node.getText())
    if kind == "BooleanLiteral":
        return ONE if node.TRUE() else ZERO
    if kind == "FunctionCall":
        return _call(parts[0].getText(), [_build(argument) for argument in parts[2].children[::2]])
    if kind == "ParenExpr":
        return _build(parts[1])
    if len(parts) == 1:
        return _build(parts[0])
    if len(parts) == 2:
        sign, operand = parts[0].getText(), _build(parts[1])
        return apply("not", operand) if sign == "!" else -operand if sign == "-" else operand
    if kind != "AddExpr":
        return _OPERATORS[parts[1].getText()](_build(parts[0]), _build(parts[2]))
    # Totals over thousands of species are common, and would nest as deep as they are long.
    terms = []
    while type(node).__name__ == "AddExprContext":
        terms.append(_build(node.children[2]) * (-1 if node.MINUS() else 1))
        node = node.children[0]
    return apply("add", _build(node), *reversed(terms))


def _call(name: str, arguments: list[Expr]) -> Expr:
    if special := _FUNCTIONS.get((name, len(arguments))):
        return special(*arguments)
    values = {f"x{i}": argument for i, argument in enumerate(arguments)}
    try:
        call = parse(f"{name}({', '.join(values)})")
    except Error:
        raise Error(f"PEtab has no function '{name}' of {len(arguments)} argument(s).") from None
    return substitute([call], {symbol(alias): value for alias, value in values.items()})[0]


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
