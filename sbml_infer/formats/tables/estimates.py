"""Which parameters are estimated, and under which priors."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

import numpy as np

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, unknown
from sbml_infer.model.distrib import Distribution, read_distributions
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants, initial_values, kinds, refuse_computed
from sbml_infer.problem.priors import LogUniform, Prior, Uniform, as_prior, named_prior, truncated
from sbml_infer.problem.space import Parameter

DEFAULT_FOLD = 100

Priors = Mapping[str, Any] | Iterable[str] | None


def as_requests(given: Priors) -> dict[str, Any]:
    """Id or pattern -> prior, range, or None for the default."""
    return dict(given) if isinstance(given, Mapping) else dict.fromkeys(as_list(given or ()))


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def choose_parameters(
    model: Model, requests: dict[str, Any], own: dict[str, Parameter | None], taken: Collection[str]
) -> tuple[list[Parameter], list[str]]:
    """The estimated parameters, and notes on them.

    `own` are the problem's parameters that the model lacks, with their defaults. The experiment sets `taken`.
    """
    values = initial_values(model)
    carried = read_distributions(model) if not requests or None in requests.values() else {}
    if not requests:
        requests = dict.fromkeys(name for name in carried if name in values and name not in taken)
    chosen: dict[str, Any] = {}
    notes = []
    for pattern in filter(is_pattern, requests):
        matches = _matches(pattern, model, [name for name in values if name not in taken], own)
        for name in matches:
            if (
                requests[pattern] is None
                and name not in {*own, *carried, *requests}
                and not abs(values[name]) > 0
            ):
                notes.append(f"'{name}' is {values[name]:g} and stays so. To estimate it, give it a range.")
            else:
                chosen[name] = requests[pattern]
    for name in requests:
        if name in taken:
            raise Error(f"'{name}' is set by the experiment, so it cannot be estimated too.")
        refuse_computed(model, [name])
        if not is_pattern(name):
            if name not in values and name not in own:
                raise unknown(name, [*values, *own], f"an id in {model.name}")
            chosen[name] = requests[name]

    parameters = []
    for name in dict.fromkeys([*(x for key in requests for x in chosen if _fits(x, key)), *own]):
        default, request = own.get(name), chosen.get(name)
        value = default.nominal if default else values.get(name, math.nan)
        if request is None and default:
            parameters.append(default)
            continue
        if request is None and name in carried:
            request = _carried(carried[name])
        parameters.append(_parameter(name, _prior(name, request, value), value))
    if any(request is None and name not in {*own, *carried} for name, request in chosen.items()):
        notes.append(f"Default priors reach {DEFAULT_FOLD}-fold to either side of the model's value.")
    return parameters, notes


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
        raise Error(f"The prior of '{name}': {error}") from None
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
