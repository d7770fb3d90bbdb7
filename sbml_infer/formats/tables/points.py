"""A wide or a long lab table as one list of measured points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.sheets.numbers import is_number
from sbml_infer.formats.sheets.sheet import Sheet, plain, tidy
from sbml_infer.formats.tables.columns import Layout
from sbml_infer.formats.tables.conventions import is_repeat
from sbml_infer.formats.tables.headers import Label, Vocabulary, role
from sbml_infer.formats.tables.leftovers import STACK
from sbml_infer.model.expression import Expr


@dataclass(frozen=True, eq=False)
class Table:
    sheet: Sheet
    model_ids: set[str]
    points: pd.DataFrame  # row, column, sd_column, observable, time, value, mark, sd, series
    formulas: dict[str, Expr]  # of the observables, unless the user gives one
    settings: pd.DataFrame  # for each point, the numbers or parameters that its row gives to ids, or NaN
    groups: pd.DataFrame  # for each point, its labels in the columns that options group by
    times: Floats  # for each row of the sheet, also one without a measurement
    numbers: dict[str, Floats]  # likewise, the columns that options read, by the option's name for each
    conditions: pd.DataFrame  # likewise, the columns of `settings` and of `groups`
    time_factor: float  # the table's unit of time in the model's; NaN if it has several
    notes: list[str]
    warnings: list[str]  # notes that the user must not miss
    time_unit: str  # of the points, if the table or the user states any

    def refuse(self, points: pd.DataFrame, cell: str, why: str) -> None:
        """Complain about the first of `points`, if any, at its "column" or its "sd_column"."""
        for column, wrong in points.groupby(cell):
            self.sheet.refuse(np.isin(np.arange(len(self.sheet)), wrong["row"]), str(column), why)


@dataclass
class Observed:
    """What the columns of values measure."""

    names: dict[str, np.ndarray] = field(default_factory=dict)  # by column, for each row; "" if nothing
    formulas: dict[str, Expr] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)  # by their text
    unmatched: Counter[str] = field(default_factory=Counter)  # rows, by their label


def find_observed(sheet: Sheet, layout: Layout, vocabulary: Vocabulary, ignored: Collection[str]) -> Observed:
    """`ignored` are labels of a long table. Two different labels never become one observable."""
    observed = Observed()
    first: dict[str, tuple[str, Label, str]] = {}

    def name_of(text: str, label: Label, caption: str = "") -> str:
        name, observed.formulas[name] = vocabulary.observable(label)
        observed.labels[text] = label
        caption = "" if is_repeat(caption) or vocabulary(caption) else caption
        other, its_label, its_caption = first.setdefault(name, (text, label, caption))
        if plain(caption) != plain(its_caption):
            raise Error(
                f"{sheet.name}: '{other}' and '{text}' both hold {name}, but are headed '{its_caption}' and "
                f"'{caption}'. {STACK}. If they are replicates, head them alike."
            )
        if label != its_label:
            raise Error(
                f"{sheet.name}: '{other}' and '{text}' would both be {name}. If they are replicates, write "
                f"them alike. If not, use --observe '{text}=FORMULA' or --ignore '{text}'."
            )
        return name

    for column, label in layout.values.items():
        if label:
            name = name_of(column, label, sheet.captions.get(column, ""))
            observed.names[column] = np.full(len(sheet), name, object)
            continue
        texts = pd.Series(sheet.labels(layout.roles["observable"]), dtype=object)
        names = dict.fromkeys(["", *map(tidy, ignored)], "")
        for text, rows in texts[~texts.isin(names)].value_counts(sort=False).items():
            if (label := vocabulary(text)) and label.statistic in ("", "mean") and not label.is_initial:
                names[text] = name_of(text, label)
                continue
            vocabulary.refuse_brackets(text, sheet.name)
            if label:
                raise Error(
                    f"{sheet.name}: '{text}' is no measurement. Give it a column, or --ignore '{text}'."
                )
            names[text], observed.unmatched[text] = "", rows
        if not first:
            known = "an id of the model, nor defined with --observe"
            sheet.require_known(layout.roles["observable"], [*vocabulary.names, *ignored], known)
        is_bare = (texts == "").to_numpy() & sheet[column].map(is_number).to_numpy(bool)
        sheet.refuse(is_bare, layout.roles["observable"], "is blank beside a value.")
        observed.names[column] = texts.map(names).to_numpy(object)
    if not layout.values:
        if any(role(sheet.headers[column]) == "observable" for column in layout.unused):
            raise Error(
                f"{sheet.name} has a column of observables, but none named 'value'. Rename that column."
            )
        for column in layout.unused:
            if (labels := {*sheet.labels(column)} - {""}) and all(map(vocabulary, labels)):
                raise Error(
                    f"{sheet.name}: '{column}' seems to name the observables. Rename it 'observable', and "
                    "the column of their numbers 'value'."
                )
        if sum(map(is_number, sheet.headers.values())) > 1:
            raise Error(f"{sheet.name} has numbers as headers. If they are times, transpose the table.")
        reason = [unknown(column, vocabulary.names, "an id of the model") for column in layout.unused]
        raise Error(
            f"{sheet.name} has no column of measurements. {reason[0] if reason else ''} Name columns "
            "after ids, define them with --observe NAME=FORMULA, or use the columns time, observable, value."
        )
    return observed


def read_points(
    sheet: Sheet,
    layout: Layout,
    names: Mapping[str, np.ndarray],
    numbers: Mapping[str, Floats],
    marks: Mapping[str, np.ndarray],
) -> tuple[pd.DataFrame, list[str]]:
    """The points (row, column, observable, value, sd, sd_column), missing ones too, and notes on them."""
    parts, notes = [], []
    for column, observable in names.items():
        value, statistics = numbers[column], layout.statistics.get(column, {})
        sheet.refuse(np.isinf(value), column, "is {}. Correct it, or leave the cell blank.")
        spread = statistics.get("sem") or statistics.get("sd", "")
        sd = numbers.get(spread, np.nan)
        if "sem" in statistics and "sd" in statistics:
            notes.append(f"The SD of '{column}' is '{spread}', and '{statistics['sd']}' is not used.")
        elif "sd" in statistics and (count := statistics.get("count")):
            is_wrong = ~np.isnan(value + sd) & ~(numbers[count] >= 1)
            sheet.refuse(is_wrong, count, "is {}. Give the number of replicates behind each mean.")
            sd = sd / np.sqrt(np.fmax(numbers[count], 1))
            notes.append(
                f"'{column}' holds means, so their SD is '{spread}' over the square root of '{count}'."
            )
        part = pd.DataFrame({"value": value, "sd": sd, "observable": observable, "column": column})
        parts.append(part.assign(sd_column=spread, mark=marks[column])[observable != ""])
    return pd.concat(parts).rename_axis("row").reset_index(), notes
