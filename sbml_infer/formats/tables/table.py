"""A lab table, read in the light of a model and of the user's options."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats
from sbml_infer.errors import Error, suggestion, unknown
from sbml_infer.formats.sheets.grids import frame_sheet, read_sheet
from sbml_infer.formats.sheets.sheet import Sheet
from sbml_infer.formats.tables import treatments
from sbml_infer.formats.tables.headers import Matcher, role, split_unit
from sbml_infer.formats.tables.points import (
    Table,
    Vocabulary,
    find_layout,
    read_points,
    without_remarks,
    without_time_units,
)
from sbml_infer.formats.tables.units import time_factors, unit_of_model
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants

Data: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    time: str | float | None = None
    time_unit: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    ignore: Collection[str] = ()


def read_table(
    data: Data,
    model: Model,
    observed: Collection[str],
    settings: Mapping[str, str],
    groups: Collection[str],
    reading: Reading,
) -> Table:
    """`settings` maps ids to the columns that set them, and `observed` are names beside the model's ids."""
    vocabulary = Vocabulary(
        Matcher(observed), Matcher.of_model(model), set(constants(model)), [*observed, *model.equations.ids]
    )
    named = [*settings.values(), *groups, *reading.ignore, *[reading.time] * isinstance(reading.time, str)]
    sheet = _open(data, vocabulary, Matcher(map(str, named)), reading.sheet)
    columns = {name: _column(sheet, str(name)) for name in named}
    layout = find_layout(sheet, vocabulary, set(columns.values()), needs_time=reading.time is None)
    if isinstance(reading.time, str):
        layout.roles["time"] = columns[reading.time]
    for name in settings.keys() & layout.settings.keys():
        layout.unused.append(layout.settings.pop(name))
    setters = {name: columns[column] for name, column in settings.items()} | layout.settings
    treatments.refuse_in_headers(sheet, layout.values)
    sheet, unit, remarks = without_remarks(sheet, layout, vocabulary)
    units = np.empty(0, object)
    if time := layout.roles.get("time"):
        sheet, units = without_time_units(sheet, time)
    points, numbers, unmatched = read_points(
        sheet, layout, vocabulary, [*filter(None, [time]), *setters.values()], reading.decimal
    )

    rows = points["row"].to_numpy()
    is_measured = np.isin(np.arange(len(sheet)), rows)
    for column in setters.values():
        sheet.refuse(is_measured & ~np.isfinite(numbers[column]), column, "is {}. Give each row its value.")
    notes: list[str] = []
    is_converted = False
    if time:
        times, notes = _times(
            sheet, time, numbers[time], np.where(units == "", unit, units), is_measured, model, reading
        )
        points["time"] = times[rows]
        is_converted = (times != numbers[time])[rows].any()
    elif float(reading.time or 0) >= 0:
        points["time"] = float(reading.time or 0)
    else:
        raise Error(f"The time is {reading.time}, but simulations start at time 0.")
    points["series"] = sheet.labels(layout.roles.get("series", ""))[rows]
    labels = {group: sheet.labels(columns[group]) for group in groups}
    for group, cells in labels.items():
        sheet.refuse(is_measured & (cells == ""), columns[group], "is blank. Give each row its label.")

    table = Table(
        sheet,
        set(model.equations.ids),
        points,
        pd.DataFrame({name: numbers[column][rows] + 0.0 for name, column in setters.items()}, points.index),
        pd.DataFrame({group: cells[rows] for group, cells in labels.items()}, points.index),
        notes=notes,
        warnings=[_unused(f"{sheet.name}: the column", column, vocabulary) for column in layout.unused]
        + [_unused(f"{sheet.name}: the observable", name, vocabulary) for name in unmatched],
        time_unit=unit_of_model(model, reading.time_unit, unit or next(filter(None, units), "")),
    )
    if is_converted and not reading.time_unit:  # many published models declare seconds and mean minutes
        table.warnings.extend(notes)
        table.notes.clear()
    species = {column: name for column, name in layout.values.items() if name not in observed}
    treatments.refuse_in_columns(table, layout.unused, species)
    treatments.refuse_in_rows(table, remarks)
    used = {**layout.values, **dict.fromkeys(setters.values())}
    if with_unit := [column for column in used if split_unit(sheet.headers[column])[1]]:
        table.notes.append(
            f"Numbers are taken as they stand, with no change of unit, in: {', '.join(with_unit)}."
        )
    return table


def _times(
    sheet: Sheet,
    column: str,
    times: Floats,
    units: np.ndarray,
    is_measured: Bools,
    model: Model,
    reading: Reading,
) -> tuple[Floats, list[str]]:
    """In the model's unit."""
    sheet.refuse(is_measured & np.isnan(times), column, "is {}. Give each row its time.")
    sheet.refuse(is_measured & (times < 0), column, "is {}, but simulations start at time 0.")
    if (units != "").any():
        is_bare = is_measured & (units == "") & (times > 0) & (times < np.inf)
        sheet.refuse(is_bare, column, "is {} with no unit, while other rows have one. Add it.")
    factors, notes = time_factors([unit for unit in pd.unique(units) if unit], model, reading.time_unit)
    times = times.copy()
    for unit, factor in factors.items():
        # Rounding keeps 0.1 h on the 6 min at which an event fires.
        times[units == unit] = [float(f"{time * factor:.14g}") for time in times[units == unit]]
    return times, notes


def _open(data: Data, vocabulary: Vocabulary, named: Matcher, worksheet: str | None) -> Sheet:
    if isinstance(data, pd.DataFrame):
        return frame_sheet(data)
    if not isinstance(data, str | PathLike):
        raise Error(f"The data are a {type(data).__name__}. Give the path of a table, or a DataFrame.")
    return read_sheet(
        Path(data), lambda text: bool(role(text) or named(text) or vocabulary.measured(text)), worksheet
    )


def _column(sheet: Sheet, name: str) -> str:
    if name in sheet.headers:
        return name
    matches = Matcher([name])
    found = [column for column, header in sheet.headers.items() if matches(header)]
    if len(found) > 1:
        raise Error(f"{sheet.name}: '{name}' could be '{found[0]}' or '{found[1]}'. Write it in full.")
    if not found:
        raise unknown(name, sheet.headers, f"a column of {sheet.name}")
    return found[0]


def _unused(what: str, name: str, vocabulary: Vocabulary) -> str:
    return f"{what} '{name}' matches nothing and is not used.{suggestion(name, vocabulary.suggestions)}"
