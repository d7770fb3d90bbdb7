"""A wide or a long lab table as one list of measured points."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.sheets.numbers import is_number, read_numbers
from sbml_infer.formats.sheets.sheet import Sheet, plain
from sbml_infer.formats.tables.headers import Matcher, is_repeat, replicate_of, role, sd_of, split_unit
from sbml_infer.formats.tables.units import seconds

_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average", "avg", "median", "sd", "sem", "stdev"}
_WITH_UNIT = re.compile(r"([\d.,]+)\s*([^\W\d]+\.?)")


@dataclass(frozen=True)
class Vocabulary:
    """The names that a table may use for what it measured."""

    observed: Matcher  # names that the user defined
    ids: Matcher
    constants: Collection[str]  # a column named after one of these sets it
    suggestions: list[str]

    def measured(self, text: str) -> str | None:
        return self.observed(text) or self.ids(text)


@dataclass
class Layout:
    """What each column of a sheet is for."""

    roles: dict[str, str] = field(default_factory=dict)  # role -> column
    values: dict[str, str] = field(default_factory=dict)  # column -> observable, in a wide table
    sds: dict[str, str] = field(default_factory=dict)  # column of values -> column of their SD
    settings: dict[str, str] = field(default_factory=dict)  # constant of the model -> column
    unused: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Table:
    sheet: Sheet
    model_ids: set[str]
    points: pd.DataFrame  # row, column, sd_column, observable, time, value, sd, series
    settings: pd.DataFrame  # for each point, the values that its row gives to ids
    groups: pd.DataFrame  # for each point, its labels in the columns that group the scale factors
    notes: list[str]
    warnings: list[str]  # notes that the user must not miss
    time_unit: str  # of the points, if the table or the user states any

    def refuse(self, points: pd.DataFrame, cell: str, why: str) -> None:
        """Complain about the first of `points`, if any, at its "column" or its "sd_column"."""
        for column, wrong in points.groupby(cell):
            self.sheet.refuse(np.isin(np.arange(len(self.sheet)), wrong["row"]), str(column), why)


def find_layout(sheet: Sheet, vocabulary: Vocabulary, taken: Collection[str], needs_time: bool) -> Layout:
    """`taken` are the columns to which the user's options give a meaning."""
    free = {column: header for column, header in sheet.headers.items() if column not in taken}
    layout = Layout()
    candidates: dict[str | None, list[str]] = {}
    for column, header in free.items():
        candidates.setdefault(role(header), []).append(column)
    is_long = "observable" in candidates and "value" in candidates
    for wanted in ["time"] * needs_time + ["observable", "value", "sd"] * is_long + ["series"]:
        columns = candidates.get(wanted, [])
        # `T` may be a species, and `time` an id of the model.
        columns = [c for c in columns if not vocabulary.measured(free[c])] or columns[:1]
        if len(columns) > 1:
            raise Error(
                f"{sheet.name}: '{columns[0]}' and '{columns[1]}' could both be the {wanted}. --ignore one."
            )
        if columns:
            layout.roles[wanted] = columns[0]
            del free[columns[0]]
    if needs_time and "time" not in layout.roles:
        raise Error(
            f"{sheet.name} has no column 'time'. Its columns are: {', '.join(sheet.headers)}. "
            "Name the column with --time, or give the time of all rows there."
        )

    others = {}
    for column, header in free.items():
        name = vocabulary.ids(header)
        if name and name in vocabulary.constants and not vocabulary.observed(header):
            if layout.settings.setdefault(name, column) != column:
                raise Error(f"{sheet.name}: '{layout.settings[name]}' and '{column}' both set {name}.")
        elif (
            not is_long
            and not _is_sd(header, vocabulary)
            and (name := vocabulary.measured(replicate_of(header)))
        ):
            layout.values[column] = name
        else:
            others[column] = header
    for column, header in others.items():
        if owner := _owner_of_sd(column, header, sheet, layout, vocabulary):
            layout.sds[owner] = column
        else:
            layout.unused.append(column)
    if "observable" in candidates and not (is_long or layout.values):
        raise Error(f"{sheet.name} has a column of observables, but none named 'value'. Rename that column.")
    if not is_long and not layout.values:
        reason = (
            unknown(next(iter(others), ""), vocabulary.suggestions, "an id of the model") if others else ""
        )
        raise Error(
            f"{sheet.name} has no column of measurements. {reason} Name columns after ids, define them with "
            "--observe NAME=FORMULA, or use the columns time, observable and value."
        )
    return layout


def _is_sd(header: str, vocabulary: Vocabulary) -> bool:
    """ "ERK (SD)" looks like ERK in some unit."""
    return role(split_unit(header)[1]) == "sd" and vocabulary.measured(split_unit(header)[0]) is not None


def _owner_of_sd(
    column: str, header: str, sheet: Sheet, layout: Layout, vocabulary: Vocabulary
) -> str | None:
    """The column of values that is named, or else the one to the left."""
    columns = list(sheet.headers)
    left = columns[columns.index(column) - 1]
    if (text := sd_of(header)) and (name := vocabulary.measured(text)):
        owners = [c for c, observable in layout.values.items() if observable == name and c not in layout.sds]
        return left if left in owners else next(iter(owners), None)
    return left if role(header) == "sd" and left in layout.values else None


def without_remarks(sheet: Sheet, layout: Layout, vocabulary: Vocabulary) -> tuple[Sheet, str, pd.Series]:
    """The sheet without remarks, totals and a second row of headers; its times' unit; the remarks."""
    time = layout.roles.get("time", "")
    unit = split_unit(sheet.headers.get(time, ""))[1]
    cells = sheet.cells.to_numpy()
    filled = cells != ""
    keep = np.ones(len(sheet), bool)
    for row in np.flatnonzero(filled.sum(axis=1) == 1):
        keep[row] = is_number(cells[row, filled[row].argmax()])
    remarks = pd.Series([row[row != ""][0] for row in cells[~keep]], sheet.cells.index[~keep], object)
    for row in np.flatnonzero(keep)[::-1]:
        column = filled[row].argmax()
        word = str(cells[row, column])
        if plain(word) not in _TOTALS or vocabulary.measured(word) or (cells[:, column] == word).sum() > 1:
            break
        keep[row] = False
    if len(sheet) and not any(map(is_number, cells[0])):
        below = str(sheet[time].iloc[0]).strip("()[]")
        if seconds(below):
            keep[0], unit = False, below
        elif keep[0] and not below and all(map(is_repeat, cells[0, filled[0]])):
            keep[0] = False
        elif keep[0] and time and not below:
            raise Error(
                f"{sheet.name} has a second row of headers. Join the two, as in 'pERK' and 'pERK SD'."
            )
    return replace(sheet, cells=sheet.cells[keep]), unit, remarks


def without_time_units(sheet: Sheet, time: str) -> tuple[Sheet, np.ndarray]:
    """The sheet with "5 min" as "5", and each row's own unit, if it has one."""
    codes, cells = pd.factorize(sheet[time].to_numpy())
    units = np.full(len(cells), "", object)
    for code, cell in enumerate(cells):
        if isinstance(cell, str) and (match := _WITH_UNIT.fullmatch(cell)) and seconds(match[2]):
            cells[code], units[code] = match.groups()
    return replace(
        sheet, cells=sheet.cells.assign(**{time: pd.Series(cells[codes], sheet.cells.index, object)})
    ), units[codes]


def read_points(
    sheet: Sheet, layout: Layout, vocabulary: Vocabulary, also: Collection[str], decimal: str | None
) -> tuple[pd.DataFrame, dict[str, Floats], list[str]]:
    """Points (row, column, observable, value, sd), the numbers in `also`, and unknown observables."""
    if "value" in layout.roles:
        texts = sheet.labels(layout.roles["observable"])
        names = {text: vocabulary.measured(text) for text in pd.unique(texts)}
        unmatched = [text for text, name in names.items() if text and name is None]
        if not any(names.values()):
            sheet.require_known(
                layout.roles["observable"],
                vocabulary.suggestions,
                "an id of the model, nor defined with --observe",
            )
        observables = {layout.roles["value"]: pd.Series(texts).map(names).to_numpy()}
        sds = {layout.roles["value"]: layout.roles["sd"]} if "sd" in layout.roles else {}
    else:
        observables, sds, unmatched = dict(layout.values), layout.sds, []
    numbers = read_numbers(sheet, [*also, *observables, *sds.values()], decimal)
    parts = []
    for column, observable in observables.items():
        value, sd = numbers[column], numbers.get(sds.get(column, ""), np.nan)
        sheet.refuse(np.isinf(value), column, "is {}. Correct it, or leave the cell blank.")
        if "value" in layout.roles:
            sheet.refuse(
                (texts == "") & ~np.isnan(value), layout.roles["observable"], "is blank beside a value."
            )
        part = pd.DataFrame({"value": value, "sd": sd, "observable": observable, "column": column})
        parts.append(part.assign(sd_column=sds.get(column, "")).dropna(subset=["value", "observable"]))
    points = pd.concat(parts).rename_axis("row").reset_index()
    if points.empty:
        raise Error(f"{sheet.name} has no measurements.")
    return points, numbers, unmatched
