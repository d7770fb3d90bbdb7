"""Which parameters are estimated, and under which priors."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, quoted, reason, unknown
from sbml_infer.model.distrib import Distribution, read_distributions
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants, initial_values, kinds, refuse_computed
from sbml_infer.problem.description import Description
from sbml_infer.problem.priors import LogUniform, Prior, Uniform, as_prior, named_prior, truncated
from sbml_infer.problem.revisions import is_always_set
from sbml_infer.problem.space import Parameter

DEFAULT_FOLD = 100

Priors = Mapping[str, Any] | Iterable[str] | None


def as_requests(given: Priors) -> dict[str, Any]:
    """Id or pattern -> prior, range, or None for the default."""
    if isinstance(given, Mapping | pd.Series):
        return {str(name): prior for name, prior in given.items()}
    if not isinstance(given, Iterable | None):
        raise Error(
            f"priors={quoted(given)}: name the parameters, as in priors={{'k': si.LogUniform(1, 10)}}."
        )
    return dict.fromkeys(as_list(given))


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def choose_parameters(
    model: Model,
    requests: dict[str, Any],
    own: dict[str, Parameter | None],
    taken: Collection[str],
    copies: Mapping[str, Sequence[str]] | None = None,
) -> tuple[list[Parameter], list[str]]:
    """The estimated parameters, and notes on them.

    `own` are the problem's parameters that the model lacks, with their defaults. The experiment sets `taken`.
    An id's `copies` stand for it in parts of the data, and have its prior unless they are given one.
    """
    copies = copies or {}
    sources = {copy: name for name, some in copies.items() for copy in some}
    closed = {*taken} - copies.keys()
    own = {name: default for name, default in own.items() if name not in closed}
    outside = [*own, *(name for name in sources if name not in closed)]
    values = initial_values(model)
    carried = read_distributions(model) if not requests or copies or None in requests.values() else {}
    if not requests:
        requests = dict.fromkeys(name for name in carried if name in values and name not in taken)
    chosen: dict[str, Any] = {}
    notes = []
    for pattern in filter(is_pattern, requests):
        matches = _matches(pattern, model, [name for name in values if name not in closed], outside)
        for name in matches:
            if (
                requests[pattern] is None
                and name not in {*outside, *carried, *requests}
                and not abs(values[name]) > 0
            ):
                notes.append(f"'{name}' is {values[name]:g} and stays so. To estimate it, give it a range.")
            else:
                chosen[name] = requests[pattern]
    for name in requests:
        if name in closed:
            raise Error(f"'{name}' is set by the experiment, so it cannot be estimated too.")
        refuse_computed(model, [name])
        if not is_pattern(name):
            if name not in values and name not in outside:
                raise unknown(name, [*values, *outside], f"an id in {model.name}")
            chosen[name] = requests[name]

    asked = [x for key in requests for x in chosen if _fits(x, key)]
    order = [*asked, *(name for name in copies if name not in own), *own]
    parameters, has_defaults = [], False
    for name in dict.fromkeys(x for first in order for x in (first, *copies.get(first, ()))):
        if name in taken or not (name in chosen or name in outside):
            continue
        source = sources.get(name, name)
        asked_as = source if chosen.get(name) is None else name
        default, request = own.get(source), chosen.get(asked_as)
        value = default.nominal if default else values.get(source, math.nan)
        has_defaults |= request is None and source not in own and source not in carried
        if request is None and default:
            parameter = replace(default, invented=True)
        else:
            parameter = _requested(asked_as, request, value, carried)
        parameters.append(replace(parameter, id=name))
    if has_defaults:
        notes.append(f"Default priors reach {DEFAULT_FOLD}-fold to either side of the model's value.")
    return parameters, notes


def current_values(description: Description) -> dict[str, float]:
    """By id, the nominal value of all that can be fixed or estimated."""
    given = description.fixed | {p.id: p.nominal for p in description.parameters}
    model = description.model
    return initial_values(model, {x: given[x] for x in given if x in model.equations.initial}) | given


def expanded(requests: dict[str, Any], description: Description) -> dict[str, Any]:
    """By id. A pattern stands for the problem's parameters that it matches, or else for the model's.
    An id that only groups have values of stands for those."""
    found: dict[str, Any] = {}
    for pattern in filter(is_pattern, requests):
        free = [name for name in description.model.equations.initial if name not in description.changed_ids]
        names = [name for name in description.given_ids if _fits(name, pattern)]
        found |= dict.fromkeys(names or _matches(pattern, description.model, free, ()), requests[pattern])
    named = {name: request for name, request in requests.items() if not is_pattern(name)}
    for name in [name for name in named if name not in description.given_ids]:
        copies = [own[name] for own in description.groups.values() if name in own]
        if copies and is_always_set(description, name):
            found |= dict.fromkeys(copies, named.pop(name))
    return found | named


def freed(description: Description, requests: dict[str, Any]) -> list[Parameter]:
    """The parameters that `requests` add to a problem, or give another prior."""
    values, estimated = current_values(description), {p.id for p in description.parameters}
    carried = read_distributions(description.model)
    parameters = []
    for name, request in expanded(requests, description).items():
        refuse_computed(description.model, [name])
        if name not in values:
            raise unknown(name, values, "a parameter of the problem or its model")
        if request is not None or name not in estimated:
            parameters.append(_requested(name, request, values[name], carried))
    return parameters


def names_any(model: Model, name: str) -> bool:
    """Whether an id or a pattern names something in the model that can be set."""
    return any(_fits(other, name) for other in model.equations.initial)


def _fits(name: str, pattern: str) -> bool:
    """`k*` covers a reaction's local `J1.k` too."""
    return fnmatchcase(name, pattern) or (is_pattern(pattern) and fnmatchcase(name.split(".")[-1], pattern))


def _matches(pattern: str, model: Model, free: list[str], own: Collection[str]) -> list[str]:
    """The constant parameters with a value of their own; failing those, anything that can be set."""
    found = [name for name in (*free, *own) if _fits(name, pattern)]
    if not found:
        raise Error(f"The pattern '{pattern}' matches nothing in {model.name} that can be estimated.")
    kind, initial = kinds(model), model.equations.initial
    plain = {name for name in constants(model) if kind[name] == "parameter" and initial[name].op == "number"}
    if any(name in plain for name in found):
        return [name for name in found if name in plain]
    return found


def _requested(name: str, request: Any, value: float, carried: Mapping[str, Distribution]) -> Parameter:
    if request is None and name in carried:
        request = _carried(carried[name])
    return _parameter(name, _prior(name, request, value), value)


def _prior(name: str, request: Any, value: float) -> Prior:
    try:
        if request is None:
            if not 0 < abs(value) < math.inf:
                raise Error(
                    f"its value is {value:g}, which suggests no range. Give one, as in {name}=0.1:10."
                )
            if value < 0:
                return Uniform(value * DEFAULT_FOLD, value / DEFAULT_FOLD)
            return LogUniform(value / DEFAULT_FOLD, value * DEFAULT_FOLD)
        if (
            isinstance(request, tuple | list)
            and len(request) == 2
            and all(isinstance(x, Real) for x in request)
        ):
            return (LogUniform if request[0] > 0 else Uniform)(*map(float, request))
    except Error as error:
        raise Error(f"The prior of '{name}'{f' is {request}' if request else ''}: {reason(error)}") from None
    return as_prior(request, name)


def _parameter(name: str, prior: Prior, value: float) -> Parameter:
    if not (prior.lower <= value <= prior.upper and np.isfinite(prior.log_density(np.array(value)))):
        value = float(prior.quantile(np.array(0.5)))
    is_positive = prior.logarithmic or prior.lower > 0
    return Parameter(
        name, prior, value, is_positive and (prior.logarithmic or prior.upper >= 100 * prior.lower)
    )


def _carried(distribution: Distribution) -> Prior:
    """A prior that the model states with SBML's distrib package."""
    name, arguments = distribution.name, distribution.arguments
    prior = named_prior(name, [1 / arguments[0]] if name == "exponential" else arguments)
    return truncated(prior, distribution.lower, distribution.upper)
