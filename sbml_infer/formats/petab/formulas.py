"""PEtab's formulas, and what the ids in them mean.

libSBML parses them: the petab library's parser takes longer to import than most fits.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from sbml_infer.errors import unknown
from sbml_infer.formats.petab.files import Files
from sbml_infer.model.expression import (
    COMPARISONS,
    LOGICAL,
    TIME,
    Expr,
    apply,
    fold,
    number,
    substitute,
    symbol,
    symbols,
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


class Names:
    def __init__(self, files: Files) -> None:
        self.model = files.model
        self.model_ids = dict.fromkeys(files.model.equations.ids)
        files.mapping.require_known("modelEntityId", self.model_ids, f"an id in {files.model.name}")
        self.aliases = {
            row["petabEntityId"]: row["modelEntityId"]
            for _, row in files.mapping.rows()
            if "modelEntityId" in row and "petabEntityId" in row
        }
        self.parameters = dict.fromkeys(map(self.resolve, files.parameters["parameterId"]))

    def resolve(self, name: str) -> str:
        return self.aliases.get(name, name)

    def formula(self, text: str, meanings: Mapping[str, Expr] | None = None) -> Expr:
        """`meanings` adds ids to those of the model and of the parameter table."""
        expression = parse_formula(text)
        found = {symbol(name): self._meaning(name, meanings or {}) for name in symbols(expression)}
        return substitute([expression], found)[0]

    def _meaning(self, name: str, meanings: Mapping[str, Expr]) -> Expr:
        if name in meanings:
            return meanings[name]
        if (resolved := self.resolve(name)) in self.model_ids or resolved in self.parameters:
            return symbol(resolved)
        if built_in := {"time": TIME, "pi": number(math.pi)}.get(name):
            return built_in
        known = [*meanings, *self.parameters, *self.model_ids]
        raise unknown(name, known, f"an id in {self.model.name} or in the parameter table")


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
            if math.isnan(node.value):  # as where a piecewise has no otherwise; PEtab has no word for it
                return "(inf - inf)"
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
