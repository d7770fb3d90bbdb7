"""The units that a model states, as text for axes. SBML's defaults do not count: few authors mean them."""

import math
from collections.abc import Iterable

import libsbml

from sbml_infer.model.model import Model

_SYMBOLS = {"mole": "mol", "litre": "L", "liter": "L", "gram": "g", "kilogram": "kg", "second": "s"}
_SYMBOLS |= {"metre": "m", "meter": "m", "volt": "V", "ampere": "A", "kelvin": "K", "item": "items"}
_PREFIXES = {1e3: "k", 1: "", 0.1: "d", 0.01: "c", 1e-3: "m", 1e-6: "µ", 1e-9: "n", 1e-12: "p", 1e-15: "f"}
_TIMES = {60.0: "min", 3600: "h", 86400: "d", 604800: "weeks"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def stated_units(model: Model, ids: Iterable[str]) -> tuple[str, dict[str, str]]:
    """That of time, and those of these ids. Each is "" where the model does not say."""
    document = model.document()
    sbml = document.getModel()

    def text(unit: str, level_3: str = "", level_2: str = "") -> str:
        unit = unit or (level_3 if sbml.getLevel() > 2 else level_2)
        if (definition := sbml.getUnitDefinition(unit)) is None:
            return _SYMBOLS.get(unit, "")
        return _product(definition)

    def of(name: str) -> str:
        if (parameter := sbml.getParameter(name)) is not None:
            # Some tools write "substance" on every parameter.
            return "" if parameter.getUnits() == "substance" else text(parameter.getUnits())
        if (compartment := sbml.getCompartment(name)) is not None:
            is_volume = compartment.getSpatialDimensionsAsDouble() not in (0, 1, 2)
            return text(compartment.getUnits(), *[sbml.getVolumeUnits(), "volume"] * is_volume)
        if (species := sbml.getSpecies(name)) is None:
            return ""
        amount = text(species.getSubstanceUnits(), sbml.getSubstanceUnits(), "substance")
        if species.getHasOnlySubstanceUnits():
            return amount
        size = of(species.getCompartment())
        return f"{amount}/{size}" if amount and size else ""

    return text("", sbml.getTimeUnits(), "time"), {name: of(name) for name in ids}


def _product(definition: libsbml.UnitDefinition) -> str:
    above: list[str] = []
    below: list[str] = []
    for unit in definition.getListOfUnits():
        kind, power = libsbml.UnitKind_toString(unit.getKind()), unit.getExponentAsDouble()
        size = float(f"{unit.getMultiplier() * 10.0 ** max(min(unit.getScale(), 99), -99):.9g}")
        if not math.isfinite(size * power):
            return ""
        if kind == "dimensionless" or not power:
            continue
        symbol = _SYMBOLS.get(kind, kind)
        name = _PREFIXES[size] + symbol if size in _PREFIXES else f"{size:g} {symbol}"
        name = _TIMES.get(size, name) if kind == "second" else name
        exponent = "" if abs(power) == 1 else f"{abs(power):g}".translate(_SUPERSCRIPTS)
        (above if power > 0 else below).append(name + exponent)
    return "/".join([" ".join(above) or "1", *below]) if above or below else ""
