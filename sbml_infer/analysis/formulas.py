"""Formulas over the estimated parameters, such as `k1 * k2`, and the names that users give to profile."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np

from sbml_infer.analysis.region import Quantities
from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.methods.target import Target, problem_of
from sbml_infer.model.expression import (
    TIME,
    ZERO,
    Evaluator,
    Expr,
    has_operation,
    number,
    substitute,
    symbol,
    symbols,
)
from sbml_infer.model.mathml import parse


def expanded(target: Target, names: Iterable[str]) -> list[str]:
    """Ids and formulas as they are, and the estimated ids that each pattern matches.

    `k1*k2` could be either. It is a formula wherever it can be read as one.
    """
    ids, found = target.space.ids, []
    for name in names:
        if name in ids:
            found.append(name)
            continue
        try:
            if not symbols(_expression(target, name)):
                raise _no_formula(name)
            found.append(name)
        except Error:
            if matches := [x for x in ids if fnmatchcase(x, name)]:
                found += matches
            elif name.isidentifier() or name.endswith("*") or name.startswith("*"):
                raise unknown(name, ids, "an estimated parameter") from None
            else:
                raise
    return list(dict.fromkeys(found))


def formula_quantities(target: Target, texts: Sequence[str]) -> Quantities:
    ids, evaluate = target.space.ids, Evaluator(_expression(target, text) for text in texts)

    def read(theta: Floats) -> Floats:
        values = evaluate(dict(zip(ids, theta.T, strict=True)))  # one number, where a rival holds the id
        return np.column_stack([np.broadcast_to(x, len(theta)) for x in values])

    return Quantities(np.asarray, lambda theta: np.tile(np.eye(len(ids)), (len(theta), 1, 1)), read)


def _expression(target: Target, text: str) -> Expr:
    """Any other id of the model stands for its initial value."""
    ids = target.space.ids
    if problem := problem_of(target):
        description = problem.description
        given = {name: number(x) for name, x in description.fixed.items()} | {x: symbol(x) for x in ids}
        stated = description.model.parse(text, list(given))
        if changed := sorted(description.changed_ids.intersection(symbols(stated)) - given.keys()):
            raise Error(
                f"'{text}' has no one value, since the experiments set '{changed[0]}'. Use a number there."
            )
        start = {symbol(name): x for name, x in description.model.equations.at_start(given).items()}
        [expression] = substitute(substitute([stated], start), {TIME: ZERO})
    else:
        expression = parse(text, ids)
    for name in symbols(expression):
        target.space.index(name)
    if has_operation([expression], "delay", "rate"):
        raise _no_formula(text)
    return expression


def _no_formula(text: str) -> Error:
    return Error(f"'{text}' is no formula of estimated parameters, so it has no profile.")
