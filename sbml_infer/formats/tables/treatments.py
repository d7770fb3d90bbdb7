"""Layouts that hide a treatment, whose rows or columns would be pooled as if they were replicates."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from sbml_infer.errors import Error
from sbml_infer.formats.sheets.sheet import Sheet, at, plain
from sbml_infer.formats.tables.headers import is_repeat, split_unit
from sbml_infer.formats.tables.points import Table

# Columns that tell repeats apart. The second kind may also hold names such as WT and KO.
_REPEATS = re.compile("rep|gel|blot|membrane|lane|batch|well|plate|run|date|index|note|comment|remark|source")
_SAMPLES = re.compile("sample|experiment|id$")
_NUMBERED = re.compile(r"[^\W\d]|.*\d")
_REMEDY = "Stack the parts in one table, with a column for --set that tells them apart"


def refuse_in_headers(sheet: Sheet, values: Mapping[str, str]) -> None:
    """`values` are the observables by column. Those of one observable must be alike but for their number."""
    first: dict[str, tuple[str, str]] = {}
    for column, observable in values.items():
        parts = (sheet.captions.get(column, ""), split_unit(sheet.headers[column])[1])
        label = " ".join(part for part in parts if part and not is_repeat(part))
        other, its_label = first.setdefault(observable, (column, label))
        if plain(label) != plain(its_label):
            raise Error(
                f"{sheet.name}: '{other}' and '{column}' both hold {observable}, but are headed "
                f"'{its_label}' and '{label}'. {_REMEDY}. If they are replicates, head them alike."
            )


def refuse_in_rows(table: Table, remarks: pd.Series) -> None:
    """`remarks` are the rows of text alone, by their place. Some may be the titles of stacked blocks."""
    titles = remarks[[not (is_repeat(text) or text.startswith("*")) for text in remarks]]
    numbers = table.sheet.cells.index.get_level_values(1)[table.points["row"]]
    blocks = np.searchsorted([place[1] for place in titles.index], numbers)
    labels = pd.Series(np.array([table.sheet.title, *titles], object)[blocks], table.points.index)
    if _tells_apart(table, labels):
        with at(titles.index[blocks.max() - 1]):
            raise Error(
                f"'{titles.iloc[blocks.max() - 1]}' heads rows that repeat the times above it. {_REMEDY}. "
                "If they are replicates, delete this row."
            )


def refuse_in_columns(table: Table, unused: Collection[str], species: Mapping[str, str]) -> None:
    """Doses may stand in an `unused` column, or in one of `species` that is named after what was added."""
    sheet = table.sheet
    for column in [*unused, *species]:
        labels = pd.Series(sheet.labels(column)[table.points["row"]], table.points.index)
        header = plain(sheet.headers[column])
        if column in species:
            # Small counts recur too, but they do not skip whole numbers.
            levels = np.sort(table.points["value"][table.points["column"] == column].unique())
            is_dose = table.points["time"].nunique() > 1 and not (np.diff(levels) == 1).all()
            if is_dose and table.points["column"].nunique() > 1 and _tells_apart(table, labels):
                name = species[column]
                raise Error(
                    f"{sheet.name}: '{column}' has the same few values at most times, as doses do. Say which "
                    f"it is: --set '{name}={column}' for a dose, or else --observe {name}={name}."
                )
        elif _REPEATS.match(header) or (
            _SAMPLES.match(header) and all(map(_NUMBERED.fullmatch, labels.unique()))
        ):
            continue
        elif (labels != "").all() and _tells_apart(table, labels):
            raise Error(
                f"{sheet.name}: the column '{column}' tells apart rows that would otherwise be replicates. "
                f"Say what it means with --set ID={column} or --scale-per {column}, or use --ignore {column}."
            )


def _tells_apart(table: Table, labels: pd.Series) -> bool:
    """Each level of a treatment occurs at most times; the values of another measurement do not recur."""
    if (count := labels.nunique()) < 2:
        return False
    keys = [table.points[key] for key in ("column", "observable", "time", "series")]
    keys += [cells for frame in (table.settings, table.groups) for _, cells in frame.items()]
    return bool(labels.groupby(keys).nunique().median() > max(1, count / 2))
