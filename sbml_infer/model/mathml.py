"""Between libSBML's syntax trees, formula text, and `Expr`."""

import math
import re
from collections.abc import Callable, Container, Mapping
from functools import reduce
from itertools import pairwise

import libsbml

from sbml_infer.errors import Error, Unsupported
from sbml_infer.model.expression import (
    ELEMENTARY,
    HYPERBOLIC,
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    fold,
    number,
    rebuild,
    symbol,
    transform,
)
from sbml_infer.model.limits import MAX_CHAIN, count_operators

Function = Callable[..., Expr]

_MATHML_NAMES = {"log": "LN", "ceil": "CEILING"} | {
    name: "ARC" + name[1:].upper() for name in ELEMENTARY + HYPERBOLIC if name[0] == "a" and name != "abs"
}
_AST_TYPES = {
    **{
        name: getattr(libsbml, "AST_FUNCTION_" + _MATHML_NAMES.get(name, name.upper()))
        for name in (*ELEMENTARY, *HYPERBOLIC, "factorial", "min", "max", "delay")
    },
    "add": libsbml.AST_PLUS,
    "mul": libsbml.AST_TIMES,
    "div": libsbml.AST_DIVIDE,
    "pow": libsbml.AST_FUNCTION_POWER,
    "lt": libsbml.AST_RELATIONAL_LT,
    "le": libsbml.AST_RELATIONAL_LEQ,
    "eq": libsbml.AST_RELATIONAL_EQ,
    "and": libsbml.AST_LOGICAL_AND,
    "or": libsbml.AST_LOGICAL_OR,
    "not": libsbml.AST_LOGICAL_NOT,
    "rate": libsbml.AST_FUNCTION_RATE_OF,
    "select": libsbml.AST_FUNCTION_PIECEWISE,
}


def _direct(op: str) -> Function:
    return lambda *args: apply(op, *args)


def _repeated(op: str, *start: Expr) -> Function:
    def build(*args: Expr) -> Expr:
        return reduce(_direct(op), args if len(args) > 1 else (*start, *args))

    return build


def _chain(compare: Function) -> Function:
    return lambda *args: reduce(_direct("and"), [compare(a, b) for a, b in pairwise(args)] or [ONE])


def _piecewise(*args: Expr) -> Expr:
    result = args[-1] if len(args) % 2 else number(math.nan)
    for value, condition in reversed(list(zip(args[::2], args[1::2], strict=False))):
        result = apply("select", condition, value, result)
    return result


def _quotient(a: Expr, b: Expr) -> Expr:
    return apply("select", apply("lt", a / b, 0), apply("ceil", a / b), apply("floor", a / b))


def _xor(a: Expr, b: Expr) -> Expr:
    return apply("not", apply("eq", apply("not", a), apply("not", b)))


def _reciprocal_of(op: str) -> Function:
    return lambda x: 1 / apply(op, x)


def _of_reciprocal(op: str) -> Function:
    return lambda x: apply(op, 1 / x)


_RECIPROCALS = {"SEC": "cos", "CSC": "sin", "COT": "tan", "SECH": "cosh", "CSCH": "sinh", "COTH": "tanh"}
_BUILDERS: dict[int, Function] = {
    **{kind: _direct(op) for op, kind in _AST_TYPES.items()},
    **{getattr(libsbml, f"AST_FUNCTION_{name}"): _reciprocal_of(op) for name, op in _RECIPROCALS.items()},
    **{
        getattr(libsbml, f"AST_FUNCTION_ARC{name}"): _of_reciprocal("a" + op)
        for name, op in _RECIPROCALS.items()
    },
    libsbml.AST_NAME_TIME: lambda: TIME,
    libsbml.AST_NAME_AVOGADRO: lambda: number(6.02214179e23),
    libsbml.AST_CONSTANT_E: lambda: number(math.e),
    libsbml.AST_CONSTANT_PI: lambda: number(math.pi),
    libsbml.AST_CONSTANT_TRUE: lambda: ONE,
    libsbml.AST_CONSTANT_FALSE: lambda: ZERO,
    libsbml.AST_MINUS: lambda a, b=None: -a if b is None else a - b,
    libsbml.AST_POWER: _direct("pow"),
    libsbml.AST_FUNCTION_ROOT: lambda a, b=None: a**0.5 if b is None else b ** (1 / a),
    libsbml.AST_FUNCTION_LOG: lambda *args: (
        apply("log", args[-1]) / apply("log", args[0] if args[1:] else 10)
    ),
    libsbml.AST_FUNCTION_PIECEWISE: _piecewise,
    libsbml.AST_FUNCTION_MIN: _repeated("min"),
    libsbml.AST_FUNCTION_MAX: _repeated("max"),
    libsbml.AST_FUNCTION_QUOTIENT: _quotient,
    libsbml.AST_FUNCTION_REM: lambda a, b: a - b * _quotient(a, b),
    libsbml.AST_LOGICAL_AND: _repeated("and", ONE),
    libsbml.AST_LOGICAL_OR: _repeated("or", ZERO),
    libsbml.AST_LOGICAL_XOR: lambda *args: reduce(_xor, args, ZERO),
    libsbml.AST_LOGICAL_IMPLIES: lambda a, b: apply("or", apply("not", a), b),
    libsbml.AST_RELATIONAL_LT: _chain(_direct("lt")),
    libsbml.AST_RELATIONAL_LEQ: _chain(_direct("le")),
    libsbml.AST_RELATIONAL_EQ: _chain(_direct("eq")),
    libsbml.AST_RELATIONAL_GT: _chain(lambda a, b: apply("lt", b, a)),
    libsbml.AST_RELATIONAL_GEQ: _chain(lambda a, b: apply("le", b, a)),
    libsbml.AST_RELATIONAL_NEQ: lambda a, b: apply("not", apply("eq", a, b)),
}


def from_ast(
    root: libsbml.ASTNode,
    names: Mapping[str, Expr] | None = None,
    functions: Mapping[str, Function] | None = None,
) -> Expr:
    """`names` gives local meanings to ids, and `functions` the model's function definitions."""
    names, functions = names or {}, functions or {}
    done: list[Expr] = []
    pending = [(root, -1)]
    while pending:
        node, count = pending.pop()
        if count < 0 and (count := node.getNumChildren()):
            pending.append((node, count))
            pending.extend((node.getChild(i), -1) for i in reversed(range(count)))
            continue
        args = [done.pop() for _ in range(count)][::-1]
        kind = node.getType()
        if kind == libsbml.AST_NAME:
            done.append(names.get(node.getName()) or symbol(node.getName()))
        elif node.isNumber():
            done.append(number(node.getValue()))
        elif build := functions.get(node.getName()) if kind == libsbml.AST_FUNCTION else _BUILDERS.get(kind):
            done.append(build(*args))
        else:
            raise Unsupported(f"The function '{node.getName()}' is not supported.")
    return done[0]


def ast_nodes(*roots: libsbml.ASTNode | None) -> list[libsbml.ASTNode]:
    """All nodes of these trees."""
    nodes = [root for root in roots if root is not None]
    for node in nodes:
        nodes.extend(node.getChild(i) for i in range(node.getNumChildren()))
    return nodes


def to_ast(root: Expr, rename: Callable[[str], str] = str) -> libsbml.ASTNode:
    def visit(node: Expr, args: list[libsbml.ASTNode]) -> libsbml.ASTNode:
        leaves = {"number": libsbml.AST_REAL, "symbol": libsbml.AST_NAME, "time": libsbml.AST_NAME_TIME}
        ast = libsbml.ASTNode(leaves.get(node.op) or _AST_TYPES[node.op])
        if node.op == "number":
            ast.setValue(node.value)
        elif node.op in ("symbol", "time", "delay", "rate"):
            ast.setName(rename(node.name) if node.name else node.op.replace("rate", "rateOf"))
        for arg in [args[1], args[0], args[2]] if node.op == "select" else args:
            ast.addChild(arg.deepCopy())
        return ast

    return fold([root], visit)[root]


_ID = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)?(?![\w.]|\s*\()")


def parse(text: str, ids: Container[str] = (), functions: Mapping[str, Function] | None = None) -> Expr:
    """A formula as users type it: `log` is natural, and `ids` win over built-in names such as `pi`."""
    if count_operators(text) > MAX_CHAIN:
        raise Error(f"A formula has more than {MAX_CHAIN:,} operators. Move parts into rules of the model.")
    names: dict[str, Expr] = {}

    def protect(match: re.Match[str]) -> str:
        if match[0] not in ids and "." not in match[0]:
            return match[0]
        alias = f"__id{len(names)}"
        names[alias] = symbol(match[0])
        return alias

    settings = libsbml.L3ParserSettings()
    settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
    settings.setParseUnits(False)
    # The sign makes libSBML read a^b^c as a^(b^c), as everyone else does.
    ast = libsbml.parseL3FormulaWithSettings(re.sub(r"\*\*|\^", "^+", _ID.sub(protect, text)), settings)
    if ast is None or not ast.isWellFormedASTNode():
        raise Error(f"'{text}' is not a formula. Write it with ids, numbers, + - * / ^ and brackets.")
    for node in ast_nodes(ast):
        if (
            node.getType() in (libsbml.AST_FUNCTION_MAX, libsbml.AST_FUNCTION_MIN)
            and node.getNumChildren() < 2
        ):
            raise Error(
                f"'{text}' takes the {node.getName()} of one value, which is that value, and not the "
                "extreme of its course. To divide data by their peak, use --relative-to NAME=max."
            )
    try:
        return transform([from_ast(ast, names, functions)], _flat_sum)[0]
    except (TypeError, ValueError):
        raise Error(f"'{text}' calls a function with the wrong number of arguments.") from None


def _flat_sum(node: Expr, args: list[Expr]) -> Expr:
    """Totals over thousands of species would otherwise nest as deep as they are long."""
    if node.op == "add":
        args = [term for arg in args for term in (arg.args if arg.op == "add" else [arg])]
    return rebuild(node, args)


def formula(expression: Expr) -> str:
    """Text for people to read. Numbers have 15 digits."""
    return str(libsbml.formulaToL3String(to_ast(expression)))
