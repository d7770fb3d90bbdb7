"""What no option and no convention accounts for. It is refused if it may change what other cells mean."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sbml_infer.errors import Error
from sbml_infer.formats.sheets.numbers import MISSING, is_number
from sbml_infer.formats.sheets.sheet import Sheet, at, plain
from sbml_infer.formats.tables.conventions import (
    NOTES,
    QUALIFIERS,
    SAMPLES,
    STATISTICS,
    TOTALS,
    TREATMENTS,
    is_repeat,
    look_up,
)
from sbml_infer.formats.tables.headers import Vocabulary, readings, role, word

STACK = "Stack the parts in one table, with a column for --set that tells them apart"
_INITIAL = re.compile(r"(.+?)[ _]?(?:0|t0|init(?:ial)?)|init(?:ial)?[ _](.+)", re.IGNORECASE)
_CONSENT = {"1", "true", "yes", "y", "x", "ok"}
_NOTHING = MISSING | {"0", "0.", "0.0", "no", "false"}


@dataclass(frozen=True)
class Pooling:
    """The points of a sheet, and which of them would count as one curve."""

    sheet: Sheet
    points: pd.DataFrame
    curves: pd.Series  # a number for each point

    def labels(self, column: str) -> pd.Series:
        return pd.Series(self.sheet.labels(column)[self.points["row"]], self.points.index)

    def tells_apart(self, labels: pd.Series) -> bool:
        """Each level of a treatment occurs at most times; the values of another measurement do not recur."""
        if (count := labels.nunique()) < 2:
            return False
        return bool(labels.groupby([self.curves, self.points["time"]]).nunique().median() > max(1, count / 2))


def refuse_columns(pooling: Pooling, unused: Collection[str], vocabulary: Vocabulary) -> None:
    sheet = pooling.sheet
    for column in unused:
        if why := _why_it_matters(pooling, column, unused, vocabulary):
            name = column if re.fullmatch(r"\w+", column) else f"'{column}'"
            why = why.replace("{column}", name)
            raise Error(f"{sheet.name}: the column '{column}' {why}, or use --ignore {name}.")


def _why_it_matters(pooling: Pooling, column: str, unused: Collection[str], vocabulary: Vocabulary) -> str:
    sheet, labels = pooling.sheet, pooling.labels(column)
    header, cells = sheet.headers[column], {*sheet.labels(column)}
    name, left = word(header), list(sheet.headers)[list(sheet.headers).index(column) - 1]
    is_consent = re.fullmatch("(is)?valid|included?|keep|use", name)
    if {cell.lower() for cell in cells} <= (_CONSENT if is_consent else _NOTHING):
        return ""
    for pattern, remedy in QUALIFIERS.items():
        if re.fullmatch(pattern, name):
            return f"changes what its rows mean. {remedy}"
    if why := _why_cells_matter(pooling, column, labels):
        return why
    if (
        (match := _INITIAL.fullmatch(header))
        and (label := vocabulary(match[1] or match[2]))
        and label.is_exact
    ):
        return f"may be the initial value of {label.id}. Say so with --set {label.id}={{column}}"
    if look_up(STATISTICS, name) in ("sd", "sem"):
        return "" if left in unused else "stands beside no values. Name them, as in 'pERK SD'"
    are_numbers = all(is_number(cell) for cell in cells - {""})
    if not header and are_numbers and column != next(iter(sheet.headers)):
        return "holds numbers but has no header. Give it one"
    is_note = re.fullmatch(NOTES, name) or (not header and "" in cells and not are_numbers)
    is_numbered = (
        re.fullmatch(SAMPLES, name) and len({re.sub(r"\d+|\b[^\W\d]\b", "", x) for x in labels}) == 1
    )
    if is_note or is_numbered or any(label.statistic for label in readings(header)):
        return ""
    varies = labels.groupby(pooling.curves).nunique().max() > 1
    # Measured values that recur, such as zeros at the start, are a minority.
    recurs = labels.nunique() <= pooling.points["row"].nunique() / 2
    if varies and (recurs or re.fullmatch(TREATMENTS, name) or pooling.tells_apart(labels)):
        return (
            "tells apart rows that would otherwise be one experiment. "
            "Say what it means with --set ID={column}, --per ID={column}, --experiment "
            "or --scale-per {column}"
        )
    return ""


def _why_cells_matter(pooling: Pooling, column: str, labels: pd.Series) -> str:
    """What counts even in a column of notes."""
    sheet, points = pooling.sheet, pooling.points
    name, said = word(sheet.headers[column]), {plain(text) for text in labels.unique()}
    others = {word(text): other for other, text in sheet.headers.items()}
    if len(said) > len(totals := sorted(x for x in said if re.fullmatch(TOTALS, x))) > 0 and (
        any(map(is_number, said)) or "rep" in name
    ):
        return f"marks rows as '{totals[0]}'. Delete the rows that sum up others"
    if said - _NOTHING == {"c"} and len(said) > 1 and column == next(iter(sheet.headers)):
        return "marks rows with 'C', which NONMEM leaves out. Delete them"
    if name.endswith(("unit", "units")):
        if labels[labels != ""].groupby(points["observable"]).nunique().max() > 1:
            return "tells apart rows in several units. Convert them to one"
        if any(text.startswith(("log", "ln(")) for text in said):
            return "says that the values are logarithms. Give them as they were measured"
    if re.fullmatch(r"time(?!stamp|ofday).+|t\d", name) and all(map(is_number, said - MISSING)):
        is_rising = pd.to_numeric(labels, errors="coerce").groupby(pooling.curves).is_monotonic_increasing
        if name.startswith("time") or is_rising.all():
            return "may hold the times of other columns. Stack them under one column of times"
    has_sd = any(look_up(STATISTICS, x) == "sd" for x in others)
    if has_sd and re.fullmatch("count|replicates|n(reps?|obs)|samplesize", name):
        return "may count the replicates behind each SD. If so, head it 'N'"
    if re.fullmatch(r"date|dat\d", name) and labels.groupby(pooling.curves).nunique().max() > 1:
        clocks = (":" in text for x in others if role(x) == "time" for text in sheet.labels(others[x]))
        if "dv" in others or any(clocks):
            return "may make the times those of the day. Give the time since the start"
    return ""


def refuse_doses(pooling: Pooling, species: Mapping[str, str]) -> None:
    """Doses may stand in a column that is named after what was added. `species` are the ids by column."""
    points = pooling.points
    if points["time"].nunique() < 2 or points["column"].nunique() < 2:
        return
    for column, name in species.items():
        # Small counts recur too, but they do not skip whole numbers.
        levels = np.sort(points["value"][points["column"] == column].unique())
        if not (np.diff(levels) == 1).all() and pooling.tells_apart(pooling.labels(column)):
            raise Error(
                f"{pooling.sheet.name}: '{column}' has the same few values at most times, as doses do. Say "
                f"which it is: --set '{name}={column}' for a dose, or else --observe {name}={name}."
            )


def refuse_titles(pooling: Pooling, remarks: pd.Series) -> None:
    """`remarks` are the rows of text alone, by their place. Some may be the titles of stacked blocks."""
    sheet, points = pooling.sheet, pooling.points
    titles = remarks[[not (is_repeat(text) or text.startswith("*")) for text in remarks]]
    if titles.empty:
        return
    numbers = sheet.cells.index.get_level_values(1)[points["row"]]
    written = {*sheet.cells.index.get_level_values(1), *(place[1] for place in remarks.index)}
    for (file, row), title in titles.items():
        if numbers.min() < row < numbers.max() and row - 1 not in written and row + 1 in written:
            with at((file, row)):
                raise Error(f"'{title}' heads rows that are set apart. {STACK}, or delete them or this row.")
    blocks = np.searchsorted([place[1] for place in titles.index], numbers)
    labels = np.array([sheet.title, *titles], object)[blocks]
    spans = points["time"].groupby([pooling.curves, labels]).agg(["min", "max"]).sort_values("min")
    if (spans["min"] <= spans["max"].groupby(level=0).shift()).any():
        with at(titles.index[blocks.max() - 1]):
            raise Error(
                f"'{titles.iloc[blocks.max() - 1]}' heads rows that repeat the times above it. {STACK}. "
                "If they are replicates, delete this row."
            )
