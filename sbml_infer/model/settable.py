"""The ids of a model that can be set or estimated."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, listing, quoted, unknown
from sbml_infer.model.expression import Evaluator, number, rebuild, symbols, transform
from sbml_infer.model.model import Model


def constants(model: Model) -> list[str]:
    evolving = set(model.equations.evolving)
    return [name for name in model.equations.initial if name not in evolving]


def initial_values(
    model: Model, values: Mapping[str, float] | None = None, of: Iterable[str] = ()
) -> dict[str, float]:
    """At time 0, once `values` are set: `of` these ids, or else of all that can be set."""
    start = model.equations.at_start({name: number(value) for name, value in (values or {}).items()})
    names = list(of or model.equations.initial)
    undelayed = transform(
        map(start.__getitem__, names),
        lambda node, args: args[0] if node.op == "delay" else rebuild(node, args),
    )
    return dict(zip(names, map(float, Evaluator(undelayed)({})), strict=True))


def kinds(model: Model) -> dict[str, str]:
    """Whether each is a parameter, a species or a compartment."""
    document = model.document()
    sbml = document.getModel()
    known = {x.getId(): x.getElementName() for x in (*sbml.getListOfSpecies(), *sbml.getListOfCompartments())}
    return {name: known.get(name, "parameter") for name in model.equations.initial}


def refuse_computed(model: Model, names: Iterable[str]) -> None:
    equations = model.equations
    rules = equations.rules | dict(zip(equations.implicit, equations.algebraic, strict=True))
    for name in names:
        if rule := rules.get(name):
            inputs = listing([x for x in symbols(rule) if x != name])
            advice = (
                f"Choose from its formula: {inputs}."
                if inputs
                else "Give it a factor in the model, and change that."
            )
            raise Error(
                f"'{name}' cannot be set or estimated, because a rule or a reaction of {model.name} computes "
                f"it at all times. {advice}"
            )


def as_numbers(model: Model, values: Mapping[str, ArrayLike]) -> dict[str, Floats]:
    """The value of each id: one number, or a list of them."""
    if not isinstance(values, Mapping | pd.Series | pd.DataFrame):
        raise Error(f"values={quoted(values)}: give numbers by id, as in values={{'k': 2}}.")
    require_settable(model, list(values.keys()))
    found = {}
    for name, value in values.items():
        cells = np.asarray(value, object)
        if cells.ndim > 1 or not cells.size or not all(isinstance(x, Real | np.bool_) for x in cells.flat):
            raise Error(f"The value of '{name}' is {value!r}. Give one number, or a list of numbers.")
        found[name] = cells.astype(float)
        if np.isnan(found[name]).all():
            raise Error(f"The value of '{name}' is NaN. Give a number, or leave it out.")
    return found


def as_times(times: ArrayLike) -> Floats:
    with suppress(TypeError, ValueError):
        if np.asarray(times).dtype.kind not in "mM":  # NumPy would count a duration in nanoseconds
            return np.atleast_1d(np.asarray(times, float))
    raise Error(f"times={quoted(times)}: give a list of numbers, in the model's unit of time.")


def require_settable(model: Model, names: Collection[str]) -> None:
    refuse_computed(model, names)
    for name in names:
        if name not in model.equations.initial:
            raise unknown(name, model.equations.initial, f"an id in {model.name}")
