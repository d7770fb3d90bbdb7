"""Times and their units, in tables and in models."""

from __future__ import annotations

import math
import re

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.sheets.sheet import Sheet
from sbml_infer.formats.tables.conventions import is_unit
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
_NAMES = ("S", "H", "D", "Y")  # within a text, those of species and not of units
CLOCK = "elapsed h:mm:ss"
_CLOCK = re.compile(r"(?:(\d+)(?: days?,? |\.(?=\d+:\d+:)))?(\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?)")
_SHORT_CLOCKS = {"(?i)h+:m(m|in)": "h", "(?i)m(m|in)?:s(s|ec)?": "min"}  # the unit of the first part
# "Time (min)" and "all times are in min", but not "exposure time (s)" or "Time: day 1".
_STATED = re.compile(r"(?i)(?:\btimes?(?:\W+(?:units?|is|are|in)\b)+|^\W*times?)\W+([^\W\d]+)\b(?! ?\d)")
_WITH_UNIT = re.compile(r"([\d.,]+)\s*([^\W\d]+\.?)")


def seconds(unit: str) -> float | None:
    return SECONDS.get(unit.lower().rstrip("."))


def is_time(text: str) -> bool:
    """Such as "5 min" or "1:30:00"."""
    return bool(_CLOCK.fullmatch(text) or ((match := _WITH_UNIT.fullmatch(text)) and seconds(match[2])))


def _unit_in_words(header: str) -> str:
    """That of "time after EGF in min" or "durationMin", but not of "time after a pulse of 5 min"."""
    *rest, last = re.findall(r"[A-Z]?[a-z\u03bc]+|[A-Z]+|\d+", header) or [""]
    return last if rest and seconds(last) and last not in _NAMES and not rest[-1].isdigit() else ""


def refuse_unit_aside(sheet: Sheet, column: str, model: Model, stated: str | None) -> None:
    """For times without a unit: a title, a comment or a row above the header may give one."""
    if not (sheet.asides and (declared := seconds(stated) if stated else _declared_seconds(model))):
        return
    for text in sheet.asides:
        words = re.findall(r"[^\s#,;:=()\[\]]+", text)
        for unit in words if all(is_unit(x) or seconds(x) for x in words) else _STATED.findall(text):
            if unit not in _NAMES and seconds(unit) not in (None, declared):
                raise Error(
                    f"{sheet.name} says '{text}', but '{column}' has no unit. Head it '{column} ({unit})', "
                    f"or use --time '{column}' if the times are in the model's unit."
                )


def split_units(
    sheet: Sheet, column: str, brackets: str, unit_column: str | None, is_named: bool
) -> tuple[pd.Series, np.ndarray]:
    """A column of times as plain numbers, and each row's unit: from its cell, its row or the header.

    If the user named the column, brackets that are no unit are part of that name.
    """
    brackets = brackets or _unit_in_words(sheet.headers[column])
    short_clock = next((unit for form, unit in _SHORT_CLOCKS.items() if re.fullmatch(form, brackets)), "")
    is_format = short_clock or re.fullmatch("(?i)h+:mm:ss", brackets)
    if brackets and not (seconds(brackets) or is_format or is_named or is_unit(brackets)):
        raise Error(
            f"{sheet.name}: the unit of time, '{brackets}', is not known. Write s, min, h or d in the "
            f"header, or use --time '{column}' if the times are in the model's unit."
        )
    shared = brackets if seconds(brackets) or (is_unit(brackets) and not is_named) else ""
    codes, cells = pd.factorize(sheet[column].to_numpy())
    units = np.full(len(cells), "", object)
    for code, cell in enumerate(cells):
        if not (isinstance(cell, str) and is_time(cell)):
            continue
        if not (clock := _CLOCK.fullmatch(cell)):
            cells[code], units[code] = _WITH_UNIT.findall(cell)[0]
            continue
        parts = [float(part.replace(",", ".")) for part in clock[2].split(":")]
        if len(parts) == 2 and not short_clock:
            why = "is {}, which may be hours or minutes. Head it 'time (h:mm)' or 'time (mm:ss)'."
            sheet.refuse(codes == code, column, why)
        first = 3600 if len(parts) == 3 else SECONDS[short_clock]
        elapsed = _DAY * int(clock[1] or 0) + sum(first * part / 60**i for i, part in enumerate(parts))
        length = seconds(shared)
        cells[code], units[code] = (elapsed / length, shared) if length else (elapsed, CLOCK)
    units = units[codes]
    if unit_column:
        stated = sheet.labels(unit_column)
        sheet.refuse([x and not seconds(x) for x in stated], unit_column, "is {}. Write s, min, h or d.")
        others = np.where(units == "", shared, units)
        differs = [a and b and seconds(a) != seconds(b) for a, b in zip(stated, others, strict=True)]
        sheet.refuse(differs, unit_column, f"is {{}}, but '{column}' has another unit. Keep one.")
        units = np.where(units == "", stated, units)
    return pd.Series(cells[codes], sheet.cells.index, object), np.where(units == "", shared, units)


def in_model_unit(
    sheet: Sheet,
    column: str,
    times: Floats,
    units: np.ndarray,
    matter: Bools,
    model: Model,
    stated: str | None,
) -> tuple[Floats, str, list[str]]:
    """The times in the model's unit, its name for axes, and notes. `stated` overrules the model."""
    sheet.refuse(matter & np.isnan(times), column, "is {}. Give each row its time.")
    sheet.refuse(matter & (times < 0), column, "is {}, but simulations start at time 0.")
    if not (found := [unit for unit in pd.unique(units) if unit]):
        return times, stated or "", []  # what a model declares is too often wrong to show
    is_bare = matter & (units == "") & (times > 0) & (times < np.inf)
    sheet.refuse(is_bare, column, "is {} with no unit, while other rows have one. Add it.")
    lengths = {unit: 1.0 if unit == CLOCK else seconds(unit) for unit in found}
    declared = seconds(stated) if stated else _declared_seconds(model)
    if declared is None:
        if CLOCK in found or len({*lengths.values()}) > 1:
            raise Error(
                f"The times are in {' and '.join(found)}. State the unit of {model.name} with --time-unit."
            )
        note = f"{model.name} declares no unit of time, so it is taken to be the table's, '{found[0]}'."
        return times, found[0], [note]
    name, times, notes = stated or _name(declared), times.copy(), []
    remedy = "" if stated else " If its rates are in another unit, state that with --time-unit."
    for unit, length in lengths.items():
        if length is None:
            raise Error(
                f"The table's unit of time, '{unit}', is not known. Write s, min, h or d in the header."
            )
        if unit == CLOCK or not math.isclose(length, declared):
            # Rounding keeps 0.1 h on the 6 min at which an event fires.
            times[units == unit] = [
                float(f"{time * length / declared:.14g}") for time in times[units == unit]
            ]
            notes.append(f"Times are converted from '{unit}' to '{name}', the unit of {model.name}.{remedy}")
    return times, name, notes


def require_unit(unit: str | None) -> None:
    if unit and not seconds(unit):
        raise unknown(unit, _COMMON, "a unit of time")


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
