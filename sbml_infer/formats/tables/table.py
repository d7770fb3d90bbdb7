"""A lab table, read in the light of a model and of the user's options.

Every column has one use: an option names it, or `columns.py` knows it by a name or a convention. Any other is
judged by `leftovers.py`. Whatever is left out is counted in a note.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats
from sbml_infer.errors import Error, listing, quoted, suggestion
from sbml_infer.formats.sheets.files import read_sheet
from sbml_infer.formats.sheets.grids import frame_sheet
from sbml_infer.formats.sheets.numbers import is_number, read_numbers
from sbml_infer.formats.sheets.sheet import Sheet, plain, tidy
from sbml_infer.formats.tables import leftovers
from sbml_infer.formats.tables.columns import Layout, find_column, find_columns, find_layout
from sbml_infer.formats.tables.conventions import PLACEHOLDERS, STATISTICS, look_up
from sbml_infer.formats.tables.headers import Vocabulary, role, split_brackets, word
from sbml_infer.formats.tables.marks import without_marks
from sbml_infer.formats.tables.points import Observed, Table, find_observed, read_points
from sbml_infer.formats.tables.rows import (
    event_rows,
    with_headers_as_written,
    with_one_header,
    without_remarks,
)
from sbml_infer.formats.tables.times import in_model_unit, refuse_unit_aside, require_unit, split_units
from sbml_infer.host import as_path
from sbml_infer.model.model import Model

Data: TypeAlias = str | PathLike[str] | pd.DataFrame

_NO_NUMBER = (
    "Correct it. If it means that nothing was measured, and not that little was found, use --missing {}."
)
_NO_SETTING = "Give a number without a unit. If it names a parameter, --estimate that."


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    time: str | float | None = None
    time_unit: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    ignore: Collection[str] = ()  # columns, or observables of a long table
    missing: Collection[str | float] = ()  # cells that stand for no value, beside the usual ones
    title: str = "the table"  # what messages call a DataFrame


def read_table(
    data: Data,
    model: Model,
    observed: Collection[str],
    settings: Mapping[str, str],
    groups: Collection[str],
    reading: Reading,
    *,
    numbers: Collection[str] = (),
    optional: Collection[str] = (),
    labels: Collection[str] = (),
    parameters: Collection[str] = (),
    subjects: Collection[str] = (),
    may_set: Collection[str] = (),
    may_lack: Collection[str] = (),
    amounts: Collection[str] = (),
) -> Table:
    """`observed` are names beside the model's ids. The other arguments name the columns that options use.

    `settings` maps ids to the columns that set them, with numbers or with the ids of `parameters`. `groups`
    hold labels, and so do `labels`, where they may be blank. The columns `numbers` are read for every row,
    and so are those of `optional` that the table has and the model does not. Those of `subjects` that it
    has, and that have no other use, are groups. The labels in `may_set` also set a constant of that name,
    if they are numbers. Those of `numbers` and `labels` that are in `may_lack` need not be there.
    A row with a dose in one of `amounts`, which are among `numbers`, need not hold a measurement.
    """
    require_unit(reading.time_unit)
    vocabulary = Vocabulary(model, observed)
    time_name = [reading.time] if isinstance(reading.time, str) else []
    named = [*settings.values(), *groups, *labels, *numbers, *time_name]
    sheet = _open(data, vocabulary, [*named, *reading.ignore], reading)
    sheet, remarks = without_remarks(with_one_header(with_headers_as_written(sheet, vocabulary)), vocabulary)
    absent = [x for x in may_lack if not (find_columns(sheet, x) or x in (*settings.values(), *groups))]
    named, numbers, labels, may_set = (
        [name for name in some if name not in absent] for some in (named, numbers, labels, may_set)
    )
    columns = {name: find_column(sheet, str(name)) for name in named}
    for name in may_set:
        label = vocabulary(sheet.headers[columns[name]])
        is_constant = label and label.is_exact and label.id in vocabulary.constants
        if label and is_constant and all(is_number(x) for x in {*sheet.labels(columns[name])} - {""}):
            settings = {label.id: name, **settings}
    readouts = {
        x
        for column, text in sheet.headers.items()
        if role(text) == "observable"
        for x in sheet.labels(column)
    }
    ignored = [find_column(sheet, str(name)) for name in reading.ignore if tidy(str(name)) not in readouts]
    layout = find_layout(sheet, vocabulary, {*columns.values(), *ignored}, settings, reading.time is None)
    if time_name:
        layout.roles["time"] = columns[time_name[0]]
    spare = {*layout.unused, *layout.roles.values()}
    present = {name: x for name in optional for x in find_columns(sheet, name) if x in spare}
    read = {name: columns[name] for name in numbers} | present
    apart = [x for name in subjects for x in find_columns(sheet, name) if x in layout.unused]
    groups, columns = [*groups, *apart], columns | {column: column for column in apart}
    unused = [column for column in layout.unused if column not in (*read.values(), *apart)]
    for column in unused:
        vocabulary.refuse_brackets(sheet.headers[column], sheet.name)
    setters = {name: columns[column] for name, column in settings.items()} | layout.settings
    measured = find_observed(sheet, layout, vocabulary, reading.ignore)

    left_out = sheet.left_out.copy()
    is_event = np.zeros(len(sheet), bool)
    for reason, rows in event_rows(sheet, layout.roles, layout.roles.get("EVID") in read.values()).items():
        left_out[reason] += int((rows & ~is_event).sum())
        is_event |= rows
    names = {column: np.where(is_event, "", cells) for column, cells in measured.names.items()}
    cells = _cells_of_values(sheet, layout, names, reading.missing)
    of_values, marks = list(cells), {}
    remedies = dict.fromkeys(cells, _NO_NUMBER) | dict.fromkeys(setters.values(), _NO_SETTING)
    for column in names:
        cells[column], marks[column] = without_marks(cells[column])
    is_id = {column: sheet[column].isin(parameters).to_numpy() for column in setters.values()}
    cells |= {column: sheet[column].mask(is_id[column], "") for column in is_id}
    cells |= {column: sheet[column] for column in read.values()}
    cells |= {x: sheet[x].mask(sheet[x] == "").ffill().fillna("") for x in layout.filled_down}
    if time := layout.roles.get("time", ""):
        brackets = split_brackets(sheet.headers[time])[1]
        cells[time], units = split_units(
            sheet, time, brackets, layout.roles.get("unit of time"), bool(time_name)
        )
        if not (time_name or any(units)):
            refuse_unit_aside(sheet, time, model, reading.time_unit)
    values = read_numbers(replace(sheet, cells=pd.DataFrame(cells)), cells, reading.decimal, remedies)
    for column in of_values:
        why = "is {}, which often means no value. Say so with --missing, or add a digit if it is one."
        sheet.refuse(_are_placeholders(values[column]), column, why)
    points, notes = read_points(sheet, layout, names, values, marks)
    is_dose = sum((values[read[name]] > 0 for name in amounts), np.zeros(len(sheet), bool))
    left_out["missing values"] += int((points["value"].isna() & ~is_dose[points["row"]]).sum())
    points = points.dropna(subset="value").reset_index(drop=True)
    if points.empty:
        raise Error(f"{sheet.name} has no measurements.")

    rows = points["row"].to_numpy()
    is_measured = np.isin(np.arange(len(sheet)), rows)
    grouping = {group: sheet.labels(columns[group]) for group in (*groups, *labels)}
    for group in groups:
        sheet.refuse(
            is_measured & (grouping[group] == ""), columns[group], "is blank. Give each row its label."
        )
    warnings = [_unused(f"{sheet.name}: the column", column, vocabulary) for column in unused]
    warnings += [_unused(f"{sheet.name}: the observable", name, vocabulary) for name in measured.unmatched]
    if time:
        times, unit, on_time = in_model_unit(
            sheet, time, values[time], units, is_measured, model, reading.time_unit
        )
        # Many published models declare seconds and mean minutes.
        is_doubtful = not reading.time_unit and (times != values[time])[rows].any()
        (warnings if is_doubtful else notes).extend(on_time)
    elif float(reading.time or 0) >= 0:
        times, unit = np.full(len(sheet), float(reading.time or 0)), reading.time_unit or ""
    else:
        raise Error(f"The time is {reading.time}, but simulations start at time 0.")
    points["time"], points["series"] = times[rows], sheet.labels(layout.roles.get("series", ""))[rows]
    stated = {}
    for name, column in setters.items():
        is_blank = is_measured & np.isnan(values[column]) & ~is_id[column]
        is_wrong = (
            np.isinf(values[column])
            | _are_placeholders(values[column])
            | (is_blank & _are_gaps(times[is_blank], times[is_measured & ~is_blank]))
        )
        sheet.refuse(is_measured & is_wrong, column, "is {}. Give each row its value.")
        if is_blank.any():
            notes.append(f"Where '{column}' is blank, {name} is left alone ({is_blank.sum():,} rows).")
        own = values[column] + 0.0
        stated[name] = np.where(is_id[column], sheet[column], own) if is_id[column].any() else own
    left_out += Counter({f"rows of '{name}'": count for name, count in measured.unmatched.items()})
    left_out += Counter({"unused columns": len(unused)})

    table = Table(
        sheet,
        set(model.equations.ids),
        points,
        measured.formulas,
        pd.DataFrame({name: cells[rows] for name, cells in stated.items()}, points.index),
        pd.DataFrame({group: texts[rows] for group, texts in grouping.items()}, points.index),
        times,
        {name: values[column] for name, column in read.items()},
        pd.DataFrame(stated | grouping, range(len(sheet))),
        _factor(times, values[time]) if time else 1.0,
        [*notes, *_notes(sheet, measured, setters.values(), left_out)],
        warnings,
        unit,
    )
    keys = [points[key] for key in ("column", "observable", "series")]
    keys += [cells for frame in (table.settings, table.groups) for _, cells in frame.items()]
    pooling = leftovers.Pooling(sheet, points, points.groupby(keys, dropna=False).ngroup())
    leftovers.refuse_columns(pooling, unused, vocabulary)
    leftovers.refuse_doses(pooling, {x: y.id for x, y in layout.values.items() if y and y.id not in observed})
    leftovers.refuse_titles(pooling, remarks)
    return table


def _factor(converted: Floats, written: Floats) -> float:
    telling = np.isfinite(written) & (written > 0)
    ratios = converted[telling] / written[telling] if telling.any() else np.ones(1)
    return float(ratios[0]) if np.allclose(ratios, ratios[0], atol=0) else np.nan


def _are_placeholders(values: Floats) -> Bools:
    """Among other negative numbers, -99 may be a voltage."""
    found = np.isin(values, PLACEHOLDERS)
    return found & (not (values[~found] < -10).any())


def _are_gaps(blank: Floats, filled: Floats) -> bool:
    """Whether rows that set nothing, at these times, are no experiment of their own. They are none if they
    continue the rows above them, or are a stray point in a time course."""
    return not np.isin(blank, filled).any() or len(np.unique(blank)) < min(len(np.unique(filled)), 2)


def _open(data: Data, vocabulary: Vocabulary, named: Collection[str], reading: Reading) -> Sheet:
    if isinstance(data, pd.DataFrame):
        return replace(frame_sheet(data), name=reading.title)
    if not isinstance(data, str | PathLike):
        raise Error(f"{quoted(data)} is not a table. Give its path, a DataFrame, or a dict of columns.")
    names = {plain(str(name)) for name in named}

    def recognize(text: str) -> bool:
        is_named = plain(text) in names or word(text) in names
        is_known = role(text) or look_up(STATISTICS, word(text))
        return bool(
            text and (is_named or is_known or vocabulary(text) or vocabulary(split_brackets(text)[0]))
        )

    return read_sheet(as_path(data), cache(recognize), reading.sheet)


def _cells_of_values(
    sheet: Sheet, layout: Layout, names: Mapping[str, np.ndarray], missing: Collection[str | float]
) -> dict[str, pd.Series]:
    """The columns of values and of their statistics, blank wherever they measure nothing."""
    marks = set(map(_spelling, missing))
    cells = {}
    for values, observable in names.items():
        for column in (values, *layout.statistics.get(values, {}).values()):
            is_blank = observable == ""
            if marks:
                is_blank |= np.array([_spelling(text) in marks for text in sheet.labels(column)], bool)
            cells[column] = sheet[column].mask(is_blank, "")
    return cells


def _spelling(cell: str | float) -> str | float:
    """The same for `-99` and `-99,00`, and for `n.d.` and `N.D.`."""
    try:
        return float(str(cell).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return tidy(str(cell)).casefold()


def _notes(sheet: Sheet, measured: Observed, setters: Collection[str], left_out: Counter[str]) -> list[str]:
    loose = [f"'{text}' as {label.id}" for text, label in measured.labels.items() if not label.is_exact]
    with_unit = [text for text, label in measured.labels.items() if label.unit]
    with_unit += [column for column in setters if split_brackets(sheet.headers[column])[1]]
    lists = {
        "Read without regard to case and spacing": loose,
        "Numbers are taken as they stand, with no change of unit, in": with_unit,
        f"Left out of {sheet.name}": [f"{kind} ({count:,})" for kind, count in left_out.items() if count],
    }
    return [f"{opening}: {listing(items, 30)}." for opening, items in lists.items() if items]


def _unused(what: str, name: str, vocabulary: Vocabulary) -> str:
    return f"{what} '{name}' matches nothing and is not used.{suggestion(name, vocabulary.names)}"
