"""The parameter table with the priors of both versions, read and written."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sbml_infer.errors import Error, reason, unknown
from sbml_infer.formats.petab.formulas import NUMBER, split
from sbml_infer.formats.sheets.numbers import read_numbers
from sbml_infer.formats.sheets.sheet import Sheet, at
from sbml_infer.problem import priors
from sbml_infer.problem.priors import LogLaplaceDensity, LogNormalDensity, LogUniformDensity, Prior, Statement
from sbml_infer.problem.space import Parameter

TAIL = 1e-12  # tools need finite bounds, so an unbounded prior is cut where this share lies beyond

Row = dict[str, object]

_DENSITIES = {"loguniform": LogUniformDensity, "lognormal": LogNormalDensity, "loglaplace": LogLaplaceDensity}
_ON_SCALE = ("parameterScaleUniform", "parameterScaleNormal", "parameterScaleLaplace")
_V1_PRIORS = ("uniform", "normal", "laplace", "logNormal", "logLaplace", *_ON_SCALE)
_ESTIMATE = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def read_parameters(sheet: Sheet, version: int) -> tuple[tuple[Parameter, ...], dict[str, float]]:
    """The estimated parameters, and the values of the others."""
    if len(sheet):
        sheet.require("parameterId", "estimate", *["parameterScale"] * (version == 1))
    sheet.require_unique("parameterId")
    sheet.require_known("parameterScale", ("lin", "log", "log10"), "a parameter scale")
    sheet.refuse(~sheet["estimate"].str.lower().isin(_ESTIMATE), "estimate", "is {}. Write 1 or 0.")
    estimated, fixed = [], {}
    columns = ("lowerBound", "upperBound", "nominalValue")
    numbers = read_numbers(sheet, columns)
    for (place, row), *values in zip(sheet.rows(), *(numbers[c].tolist() for c in columns), strict=True):
        with at(place):
            if _ESTIMATE[row["estimate"].lower()] and values[0] == values[1]:  # the bounds leave one value
                fixed[row["parameterId"]] = values[0]
            elif _ESTIMATE[row["estimate"].lower()]:
                estimated.append(_estimated(row, version, *values))
            elif math.isnan(value := values[-1]):
                raise Error(f"'{row['parameterId']}' is not estimated, so it needs a nominalValue.")
            else:
                fixed[row["parameterId"]] = value
    return tuple(estimated), fixed


def _estimated(row: dict[str, str], version: int, lower: float, upper: float, nominal: float) -> Parameter:
    if not lower < upper:
        raise Error(f"'{row['parameterId']}' is estimated, so it needs a lowerBound below its upperBound.")
    if version == 1:
        scale = row["parameterScale"]
        has_start = "initializationPriorType" in row
        if (log_scale := scale != "lin") and (lower < 0 or (lower == 0 and not has_start)):
            raise Error(
                f"'{row['parameterId']}' is on a log scale, so its lowerBound must be above 0, "
                "or be 0 beside an initialization prior."
            )
        prior = _v1_prior(row, "objectivePrior", scale, lower, upper) or _flat(lower, upper, log_scale)
        start = _v1_prior(row, "initializationPrior", scale, prior.lower, prior.upper)
        start = start or _flat(prior.lower, prior.upper, log_scale)
        if isinstance(start, priors.Improper):
            start = None
    else:
        prior, start = _v2_prior(row, lower, upper) or _flat(lower, upper, False), None
        log_scale = prior.lower > 0
        if type(prior) is priors.Uniform and log_scale:
            # Nine in ten uniform starts lie in the top decade.
            start = priors.LogUniform(prior.lower, prior.upper)
    if start is None and isinstance(prior, priors.Improper):
        centre = float(np.clip(np.nan_to_num(nominal), prior.lower, prior.upper))
        start = priors.Normal(centre, abs(centre) or 1.0, prior.lower, prior.upper)
    if math.isnan(nominal):
        nominal = float((start or prior).quantile(np.array(0.5)))
    return Parameter(row["parameterId"], prior, nominal, log_scale, None if start == prior else start)


def _flat(lower: float, upper: float, logarithmic: bool) -> Prior:
    if math.isinf(upper - lower) or (logarithmic and lower == 0):
        return (priors.LogImproper if logarithmic else priors.Improper)(lower, upper)
    return (priors.LogUniform if logarithmic else priors.Uniform)(lower, upper)


def _v1_prior(row: dict[str, str], column: str, scale: str, lower: float, upper: float) -> Prior | None:
    kind = row.get(f"{column}Type", "parameterScaleUniform")
    if kind not in _V1_PRIORS:
        raise unknown(kind, _V1_PRIORS, "a prior of PEtab version 1")
    if f"{column}Parameters" not in row and kind in ("uniform", "parameterScaleUniform"):
        return _flat(lower, upper, False) if kind == "uniform" else None
    family, values = kind.removeprefix("parameterScale").lower(), _numbers(row, f"{column}Parameters")
    with _naming(row, f"{column}Parameters", lower, upper):
        if kind not in _ON_SCALE or scale == "lin":
            return priors.truncated(_density(family, values), lower, upper)
        if family == "uniform":
            with np.errstate(over="ignore"):
                values = np.clip(
                    np.power(10.0 if scale == "log10" else math.e, values), lower, upper
                ).tolist()
        elif scale == "log10":
            values = [value * math.log(10) for value in values]
        return priors.truncated(priors.named_prior("log" + family, values), lower, upper)


def _v2_prior(row: dict[str, str], lower: float, upper: float) -> Prior | None:
    family = row.get("priorDistribution", "uniform").replace("-", "")
    if "priorParameters" not in row and family == "uniform":
        return None
    values = _numbers(row, "priorParameters")
    with _naming(row, "priorParameters", lower, upper):
        return priors.truncated(_density(family, values), lower, upper)


@contextmanager
def _naming(row: dict[str, str], column: str, lower: float, upper: float) -> Iterator[None]:
    """Errors quote the cell, in place of the distribution that we made of it."""
    try:
        yield
    except Error as error:
        raise Error(
            f"'{column}' is '{row[column]}', which gives no distribution between the bounds {lower:g} and "
            f"{upper:g} ({reason(error).rstrip('.')})."
        ) from None


def _density(family: str, values: list[float]) -> Prior:
    prior = priors.named_prior(family, values)
    return _DENSITIES[family](*values) if family in _DENSITIES else prior


def _numbers(row: dict[str, str], column: str) -> list[float]:
    parts = split(row.get(column, ""))
    if not parts or not all(map(NUMBER.fullmatch, parts)):
        raise Error(
            f"'{column}' is '{row.get(column, '')}'. Write numbers with ';' between them, such as 0;1.5."
        )
    return [float(part) for part in parts]


def needs_version_2(prior: Prior) -> bool:
    stated = prior.stated()
    return isinstance(prior, LogUniformDensity) or (
        stated is not None and stated.family in priors.SCIPY_FAMILIES
    )


def parameter_row(parameter: Parameter, version: int) -> tuple[Row, str]:
    """The row, and what it leaves out, if anything."""
    prior, stated = parameter.prior, parameter.prior.stated()
    is_improper, is_logarithmic = isinstance(prior, priors.Improper), bool(stated and stated.logarithmic)
    lower, upper = prior.lower, prior.upper
    if not is_improper:
        low, high = prior.quantile(np.array([TAIL, 1 - TAIL])).tolist()
        lower = (
            low if math.isinf(lower) or (lower == 0 and (parameter.log_scale or is_logarithmic)) else lower
        )
        upper = high if math.isinf(upper) else upper
    lost = ""
    if stated is None:
        lost = f"PEtab cannot state the prior of '{parameter.id}', {prior.text()}. It becomes uniform."
        stated = priors.Uniform(lower, upper).stated()
    row: Row = {"parameterId": parameter.id, "lowerBound": lower, "upperBound": upper}
    row |= {"nominalValue": parameter.nominal, "estimate": 1 if version == 1 else "true"}
    is_on_log_scale = is_logarithmic and not stated.in_units
    if version == 1:
        is_log = parameter.log_scale or is_on_log_scale
        row["parameterScale"] = "log10" if is_log else "lin"
        if not (stated.is_flat and is_logarithmic == is_log):
            row |= _v1_cells(stated, "objectivePrior")
        start = parameter.start or prior
        is_default = start == _flat(lower, upper, is_log) or isinstance(start, priors.Improper)
        if not is_default and (stated := start.stated()):
            row |= _v1_cells(stated, "initializationPrior")
        return row, lost
    if not is_improper:
        row["priorDistribution"] = "log-" * is_logarithmic + stated.family
        row["priorParameters"] = _joined(stated.arguments)
    if is_on_log_scale:
        lost = f"PEtab 2 has no log scale, so a fit to it weighs the prior of '{parameter.id}' by 1/x."
    return row, lost


def _v1_cells(stated: Statement, column: str) -> Row:
    family, arguments = "uniform" if stated.is_flat else stated.family, stated.arguments
    if stated.in_units:
        family = "log" + family.capitalize()
    elif stated.logarithmic:
        arguments = tuple(math.log10(x) if stated.is_flat else x / math.log(10) for x in arguments)
        family = "parameterScale" + family.capitalize()
    return {f"{column}Type": family, f"{column}Parameters": _joined(arguments)}


def _joined(arguments: tuple[float, ...]) -> str:
    return ";".join(repr(float(x)) for x in arguments)
