"""Our priors in the words of a parameter table."""

from __future__ import annotations

import math

import numpy as np

from sbml_infer.formats.petab.parameters import DensityInUnits, LogNormalDensity, LogUniformDensity
from sbml_infer.problem import priors
from sbml_infer.problem.overview import prior_text
from sbml_infer.problem.priors import Prior
from sbml_infer.problem.space import Parameter

TAIL = 1e-12  # tools need finite bounds, so an unbounded prior is cut where this share lies beyond

Row = dict[str, object]


def _stated(prior: Prior) -> tuple[str, list[float]] | None:
    """The family, without any "log", and its arguments. None if neither version knows it."""
    if isinstance(prior, priors.Uniform | priors.Improper):
        return "uniform", [prior.lower, prior.upper]
    if isinstance(prior, priors.Normal):
        return "normal", [prior.mean, prior.sd]
    if isinstance(prior, priors.Laplace):
        return "laplace", [prior.location, prior.scale]
    return prior.standard() if isinstance(prior, priors.SciPyPrior) else None


def _equivalent(prior: Prior) -> Prior:
    """SciPy's log-normal distribution as ours."""
    if isinstance(prior, priors.SciPyPrior) and (stated := prior.standard()) and stated[0] == "lognormal":
        mean, sd = stated[1]
        return LogNormalDensity(mean, sd, prior.lower, prior.upper)
    return prior


def needs_version_2(prior: Prior) -> bool:
    stated = _stated(prior)
    return isinstance(prior, LogUniformDensity) or (stated is not None and stated[0] in priors.SCIPY_FAMILIES)


def parameter_row(parameter: Parameter, version: int) -> tuple[Row, str]:
    """The row, and what it leaves out, if anything."""
    prior = _equivalent(parameter.prior)
    lower, upper = prior.lower, prior.upper
    if not isinstance(prior, priors.Improper):
        low, high = prior.quantile(np.array([TAIL, 1 - TAIL])).tolist()
        lower = (
            low if math.isinf(lower) or (lower == 0 and (parameter.log_scale or prior.logarithmic)) else lower
        )
        upper = high if math.isinf(upper) else upper
    row: Row = {"parameterId": parameter.id, "lowerBound": lower, "upperBound": upper}
    row |= {"nominalValue": parameter.nominal, "estimate": 1 if version == 1 else "true"}
    is_on_log_scale = prior.logarithmic and not isinstance(prior, DensityInUnits)
    lost = ""
    if version == 1:
        is_log = parameter.log_scale or is_on_log_scale
        row["parameterScale"] = "log10" if is_log else "lin"
        if not (isinstance(prior, priors.Uniform | priors.Improper) and prior.logarithmic == is_log):
            row |= _v1_cells(prior, "objectivePrior")
        is_default = isinstance(prior, priors.Improper) or (
            type(parameter.start) is priors.LogUniform
            and (parameter.start.lower, parameter.start.upper) == (lower, upper)
        )
        if parameter.start and not is_default:
            row |= _v1_cells(parameter.start, "initializationPrior")
    elif (stated := _stated(prior)) and not isinstance(prior, priors.Improper):
        row |= {
            "priorDistribution": "log-" * prior.logarithmic + stated[0],
            "priorParameters": _joined(stated[1]),
        }
    if _stated(prior) is None:
        row |= _v1_cells(priors.Uniform(lower, upper), "objectivePrior") if version == 1 else {}
        lost = f"PEtab cannot state the prior of '{parameter.id}', {prior_text(prior)}. It becomes uniform."
    elif version == 2 and is_on_log_scale:
        lost = f"PEtab 2 has no log scale, so a fit to it weighs the prior of '{parameter.id}' by 1/x."
    return row, lost


def _v1_cells(prior: Prior, column: str) -> Row:
    if (stated := _stated(prior)) is None:
        return {}
    family, arguments = stated
    if isinstance(prior, DensityInUnits):
        family = "log" + family.capitalize()
    elif prior.logarithmic:
        arguments = [math.log10(x) if family == "uniform" else x / math.log(10) for x in arguments]
        family = "parameterScale" + family.capitalize()
    return {f"{column}Type": family, f"{column}Parameters": _joined(arguments)}


def _joined(arguments: list[float]) -> str:
    return ";".join(repr(float(x)) for x in arguments)
