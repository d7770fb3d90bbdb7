"""The ids of a model that can be set or estimated."""

from __future__ import annotations

import math
from collections.abc import Iterable

from sbml_infer.errors import Error
from sbml_infer.model.expression import Evaluator
from sbml_infer.model.model import Model


def constants(model: Model) -> list[str]:
    evolving = set(model.equations.evolving)
    return [name for name in model.equations.initial if name not in evolving]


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
