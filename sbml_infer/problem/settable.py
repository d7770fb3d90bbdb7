"""The ids of a model that can be set or estimated."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from sbml_infer.errors import Error
from sbml_infer.model.expression import TIME, ZERO, Evaluator, Expr, substitute
from sbml_infer.model.model import Model


def constants(model: Model) -> list[str]:
    evolving = set(model.equations.evolving)
    return [name for name in model.equations.initial if name not in evolving]


def constants_that_differ(
    model: Model, first: Mapping[str, Expr], second: Mapping[str, Expr]
) -> dict[str, Expr]:
    """The constants that have another value under the `second` changes than under the `first`, with that value."""
    was, now = model.equations.at_start(first), model.equations.at_start(second)
    names = [name for name in constants(model) if was[name] is not now[name]]
    return dict(zip(names, substitute([now[name] for name in names], {TIME: ZERO}), strict=True))


def initial_values(model: Model) -> dict[str, float]:
    """Of the ids that can be set. A value that only a solver can find is NaN."""
    start = model.equations.at_start()
    values = {}
    for name in model.equations.initial:
        try:
            values[name] = float(Evaluator([start[name]])({})[0])
        except KeyError:
            values[name] = math.nan
    return values


def kinds(model: Model) -> dict[str, str]:
    """ "parameter", "species" or "compartment", for the ids that can be set."""
    document = model.document()
    sbml = document.getModel()
    known = {x.getId(): x.getElementName() for x in (*sbml.getListOfSpecies(), *sbml.getListOfCompartments())}
    return {name: known.get(name, "parameter") for name in model.equations.initial}


def refuse_computed(model: Model, names: Iterable[str]) -> None:
    for name in names:
        if name in model.equations.rules:
            raise Error(
                f"'{name}' cannot be set or estimated, because {model.name} computes it at all times."
            )
