"""Units of time, in headers and in models."""

from __future__ import annotations

import math

import libsbml

from sbml_infer.errors import Error, unknown
from sbml_infer.model.model import Model

_COMMON = ("s", "min", "h", "d")
_DAY = 86400.0
SECONDS = {
    name: seconds
    for seconds, names in {
        1e-6: "us \u00b5s \u03bcs microsecond microseconds",
        1e-3: "ms msec millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        _DAY: "d day days",
        7 * _DAY: "wk week weeks",
        365.25 / 12 * _DAY: "month months",
        365.25 * _DAY: "y yr year years",
    }.items()
    for name in names.split()
}


def seconds(unit: str) -> float | None:
    return SECONDS.get(unit.lower().rstrip("."))


def time_factors(
    units: list[str], model: Model, model_unit: str | None
) -> tuple[dict[str, float], list[str]]:
    """What turns times in each of `units` into the model's, and notes on that."""
    if model_unit and not seconds(model_unit):
        raise unknown(model_unit, _COMMON, "a unit of time")
    if not units:
        return {}, []
    declared = seconds(model_unit) if model_unit else _declared_seconds(model)
    if declared is None:
        if len({*map(seconds, units)}) > 1:
            raise Error(
                f"The times are in {' and '.join(units)}. State the unit of {model.name} with --time-unit."
            )
        return {}, [f"{model.name} declares no unit of time, so it is taken to be the table's, '{units[0]}'."]
    factors = {}
    for unit in units:
        if (given := seconds(unit)) is None:
            raise Error(
                f"The table's unit of time, '{unit}', is not known. Write s, min, h or d in the header."
            )
        if not math.isclose(given, declared):
            factors[unit] = given / declared
    name = _name(declared)
    remedy = "" if model_unit else " If its rates are in another unit, state that with --time-unit."
    return factors, [
        f"Times are converted from '{x}' to '{name}', the unit of {model.name}.{remedy}" for x in factors
    ]


def unit_of_model(model: Model, stated: str | None, of_table: str) -> str:
    """For axes. What a model declares is too often wrong to show, unless a table's times were put into it."""
    if stated or not of_table:
        return stated or ""
    return _name(declared) if (declared := _declared_seconds(model)) else of_table


def _name(length: float) -> str:
    return next((name for name in _COMMON if SECONDS[name] == length), f"{length:g} s")


def _declared_seconds(model: Model) -> float | None:
    document = model.document()
    sbml = document.getModel()
    name = sbml.getTimeUnits() if sbml.getLevel() > 2 else "time"
    if (definition := sbml.getUnitDefinition(name)) is None:
        return 1.0 if name in ("second", "time") else None  # below Level 3, seconds are the default
    if definition.getNumUnits() != 1 or (unit := definition.getUnit(0)).getKind() != libsbml.UNIT_KIND_SECOND:
        return None
    return float(unit.getMultiplier() * 10.0 ** unit.getScale())
