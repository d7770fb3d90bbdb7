"""The parameter table, with the priors of both versions."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.problem import priors
from sbml_infer.problem.petab.formulas import NUMBER
from sbml_infer.problem.priors import Prior
from sbml_infer.problem.sheets.sheet import Sheet, at
from sbml_infer.problem.space import Parameter


class DensityInUnits(Prior):
    """PEtab states these priors as densities of the parameter itself, so a fit counts their factor 1/x."""

    flat = False

    def log_shape(self, x: Floats) -> Floats:
        return super().log_shape(x) - self._scaled(x)


@dataclass(frozen=True)
class LogUniformDensity(DensityInUnits, priors.LogUniform):
    pass


@dataclass(frozen=True)
class LogNormalDensity(DensityInUnits, priors.LogNormal):
    pass


@dataclass(frozen=True)
class LogLaplaceDensity(DensityInUnits, priors.LogLaplace):
    pass


_SHARED: dict[str, type] = {"uniform": priors.Uniform, "normal": priors.Normal, "laplace": priors.Laplace}
V1_PRIORS = _SHARED | {"logNormal": LogNormalDensity, "logLaplace": LogLaplaceDensity}
V1_LOG_SCALE_PRIORS: dict[str, type] = {
    "parameterScaleUniform": priors.LogUniform,
    "parameterScaleNormal": priors.LogNormal,
    "parameterScaleLaplace": priors.LogLaplace,
}
V2_PRIORS = _SHARED | {
    "log-uniform": LogUniformDensity,
    "log-normal": LogNormalDensity,
    "log-laplace": LogLaplaceDensity,
}
# SciPy's name, and its names for PEtab's parameters.
V2_SCIPY_PRIORS = {
    "cauchy": ("cauchy", ("loc", "scale")),
    "chisquare": ("chi2", ("df",)),
    "exponential": ("expon", ("scale",)),
    "gamma": ("gamma", ("a", "scale")),
    "rayleigh": ("rayleigh", ("scale",)),
}
_ESTIMATE = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def read_parameters(sheet: Sheet, version: int) -> tuple[tuple[Parameter, ...], dict[str, float]]:
    """The estimated parameters, and the values of the others."""
    if len(sheet):
        sheet.require("parameterId", "estimate", *["parameterScale"] * (version == 1))
    sheet.require_unique("parameterId")
    sheet.require_known("parameterScale", ("lin", "log", "log10"), "a parameter scale")
    sheet.refuse(~sheet["estimate"].str.lower().isin(_ESTIMATE), "estimate", "is {}. Write 1 or 0.")
    estimated, fixed = [], {}
    for place, row in sheet.rows():
        with at(place):
            if _ESTIMATE[row["estimate"].lower()]:
                estimated.append(_estimated(row, version))
            elif math.isnan(value := _number(row, "nominalValue")):
                raise Error(f"'{row['parameterId']}' is not estimated, so it needs a nominalValue.")
            else:
                fixed[row["parameterId"]] = value
    return tuple(estimated), fixed


def _estimated(row: dict[str, str], version: int) -> Parameter:
    lower, upper = _number(row, "lowerBound"), _number(row, "upperBound")
    if not lower < upper:
        raise Error(f"'{row['parameterId']}' is estimated, so it needs a lowerBound below its upperBound.")
    nominal = _number(row, "nominalValue")
    if version == 1:
        scale = row["parameterScale"]
        if (log_scale := scale != "lin") and lower <= 0:
            raise Error(f"'{row['parameterId']}' is on a log scale, so its lowerBound must be above 0.")
        prior = _v1_prior(row, "objectivePrior", scale, lower, upper) or _flat(lower, upper, log_scale)
        start = _v1_prior(row, "initializationPrior", scale, prior.lower, prior.upper)
    else:
        prior, start = _v2_prior(row, lower, upper) or _flat(lower, upper, False), None
        log_scale = prior.lower > 0
        if type(prior) is priors.Uniform and log_scale:
            # Version 2 has no scales, and nine in ten uniform starts would lie in the top decade.
            start = priors.LogUniform(prior.lower, prior.upper)
    if start is None and isinstance(prior, priors.Improper):
        centre = float(np.clip(np.nan_to_num(nominal), prior.lower, prior.upper))
        start = priors.Normal(centre, abs(centre) or 1.0, prior.lower, prior.upper)
    if math.isnan(nominal):
        nominal = float((start or prior).quantile(np.array(0.5)))
    return Parameter(row["parameterId"], prior, nominal, log_scale, start)


def _flat(lower: float, upper: float, logarithmic: bool) -> Prior:
    if math.isinf(upper - lower):
        return (priors.LogImproper if logarithmic else priors.Improper)(lower, upper)
    return (priors.LogUniform if logarithmic else priors.Uniform)(lower, upper)


def _v1_prior(row: dict[str, str], column: str, scale: str, lower: float, upper: float) -> Prior | None:
    kind = row.get(f"{column}Type", "parameterScaleUniform")
    if kind not in V1_PRIORS | V1_LOG_SCALE_PRIORS:
        raise unknown(kind, V1_PRIORS | V1_LOG_SCALE_PRIORS, "a prior of PEtab version 1")
    if f"{column}Parameters" not in row and kind in ("uniform", "parameterScaleUniform"):
        return _flat(lower, upper, False) if kind == "uniform" else None
    values = _numbers(row, f"{column}Parameters", 2)
    if kind in V1_PRIORS or scale == "lin":
        family = V1_PRIORS.get(kind) or _SHARED[kind.removeprefix("parameterScale").lower()]
        return _within(family, values, lower, upper)
    if kind == "parameterScaleUniform":
        with np.errstate(over="ignore"):
            values = np.power(10.0 if scale == "log10" else math.e, values).tolist()
    elif scale == "log10":
        values = [value * math.log(10) for value in values]
    return _within(V1_LOG_SCALE_PRIORS[kind], values, lower, upper)


def _v2_prior(row: dict[str, str], lower: float, upper: float) -> Prior | None:
    kind = row.get("priorDistribution", "uniform")
    if "priorParameters" not in row and kind == "uniform":
        return None
    if kind in V2_PRIORS:
        return _within(V2_PRIORS[kind], _numbers(row, "priorParameters", 2), lower, upper)
    if kind not in V2_SCIPY_PRIORS:
        raise unknown(kind, [*V2_PRIORS, *V2_SCIPY_PRIORS], "a prior of PEtab version 2")
    from scipy import stats

    family, names = V2_SCIPY_PRIORS[kind]
    values = _numbers(row, "priorParameters", len(names))
    distribution = getattr(stats, family)(**dict(zip(names, values, strict=True)))
    return priors.SciPyPrior(distribution, max(lower, float(distribution.support()[0])), upper)


def _within(family: type, values: list[float], lower: float, upper: float) -> Prior:
    if issubclass(family, priors.Uniform):
        return family(max(values[0], lower), min(values[1], upper))
    return family(*values, max(lower, 0.0) if issubclass(family, DensityInUnits) else lower, upper)


def _number(row: dict[str, str], column: str) -> float:
    return math.nan if row.get(column, "nan").lower() == "nan" else _numbers(row, column, 1)[0]


def _numbers(row: dict[str, str], column: str, count: int) -> list[float]:
    parts = [part.strip() for part in row.get(column, "").split(";")]
    if len(parts) != count or not all(map(NUMBER.fullmatch, parts)):
        wanted = "a number" if count == 1 else f"{count} numbers with ';' between them"
        raise Error(f"'{column}' is '{row.get(column, '')}'. Write {wanted}, with '.' as the decimal mark.")
    return [float(part) for part in parts]
