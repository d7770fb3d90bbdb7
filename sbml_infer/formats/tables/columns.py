"""The one use of each column. An option comes first, then an exact name, a convention, and a loose name."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.sheets.sheet import Sheet, plain, tidy
from sbml_infer.formats.tables.conventions import STATISTICS, is_unit, look_up
from sbml_infer.formats.tables.headers import Label, Vocabulary, role, split_brackets, word
from sbml_infer.formats.tables.times import seconds


@dataclass
class Layout:
    roles: dict[str, str] = field(default_factory=dict)  # role -> column
    values: dict[str, Label | None] = field(default_factory=dict)  # by column; None in a long table
    statistics: dict[str, dict[str, str]] = field(default_factory=dict)  # values -> statistic -> column
    settings: dict[str, str] = field(default_factory=dict)  # id of the model -> column
    filled_down: list[str] = field(default_factory=list)  # columns whose blanks repeat the cell above
    unused: list[str] = field(default_factory=list)


def find_columns(sheet: Sheet, name: str) -> list[str]:
    """Those that an option may mean by `name`."""
    if tidy(name) in sheet.headers:
        return [tidy(name)]
    return [column for column, text in sheet.headers.items() if plain(name) in (plain(text), word(text))]


def find_column(sheet: Sheet, name: str) -> str:
    found = find_columns(sheet, name)
    if len(found) > 1:
        raise Error(f"{sheet.name}: '{name}' could be '{found[0]}' or '{found[1]}'. Write it in full.")
    if not found:
        raise unknown(name, sheet.headers, f"a column of {sheet.name}")
    return found[0]


def find_layout(
    sheet: Sheet,
    vocabulary: Vocabulary,
    taken: Collection[str],
    already_set: Collection[str],
    needs_time: bool,
) -> Layout:
    """The user's options give a meaning to the columns `taken`, and values to the ids `already_set`."""
    labels = {column: vocabulary(text) for column, text in sheet.headers.items() if column not in taken}
    layout = Layout(_roles(sheet, labels, vocabulary, needs_time))
    is_long = "value" in layout.roles
    if is_long:
        layout.values[layout.roles["value"]] = None
    owner = layout.roles.get("value")  # the values to which a bare `SD` belongs
    waiting = {}  # statistics that name their values
    for column, label in labels.items():
        if column in layout.roles.values():
            continue
        header = sheet.headers[column]
        bare = look_up(STATISTICS, word(header))
        if bare == "mean" and not (label or is_long):  # Prism names the observable in the row above
            label = vocabulary(sheet.captions.get(column) or sheet.title)
        if owner and _is_statistic(sheet, column, bare, label, owner, layout, vocabulary):
            layout.statistics.setdefault(owner, {})[bare] = column
            continue
        if label and label.statistic not in ("", "mean"):
            waiting[column] = label, owner
            continue
        owner = layout.roles.get("value")
        if label and (label.is_initial or not vocabulary.constants.isdisjoint(label.ids)):
            _add_setting(sheet, column, label, layout, vocabulary, already_set)
        elif label and not is_long:
            layout.values[owner := column] = label
        else:
            layout.unused.append(column)
    # A count needs its SD, wherever that stands.
    for column, (label, left) in sorted(waiting.items(), key=lambda item: item[1][0].statistic == "count"):
        owners = [
            other
            for other, its in layout.values.items()
            if its and its.ids == label.ids and _fits(sheet, column, label.statistic, other, layout)
        ]
        if owners:
            owner = left if left in owners else owners[0]
            _refuse_other_unit(sheet, column, label.unit, owner)
            layout.statistics.setdefault(owner, {})[label.statistic] = column
        else:
            layout.unused.append(column)
    _refuse_spread_of_replicates(sheet, layout)
    return layout


def _refuse_spread_of_replicates(sheet: Sheet, layout: Layout) -> None:
    for owner, statistics in layout.statistics.items():
        alike = [column for column, label in layout.values.items() if label == layout.values[owner]]
        if len(alike) > 1 and layout.statistics.keys() & alike == {owner}:
            spread = next(iter(statistics.values()))
            raise Error(
                f"{sheet.name}: '{spread}' may belong to '{owner}', or to the mean of its replicates. "
                f"Give each its own, or use --ignore '{spread}'."
            )


def _roles(
    sheet: Sheet, labels: dict[str, Label | None], vocabulary: Vocabulary, needs_time: bool
) -> dict[str, str]:
    candidates: dict[str, list[str]] = {}
    for column, label in labels.items():
        header = sheet.headers[column]
        found = role(header)
        if word(header) in ("unit", "units") and all(seconds(x) for x in {*sheet.labels(column)} - {""}):
            found = "unit of time"
        # `T` may be a species. A model may also have an id `time`, but its column is still the clock.
        if not (label and label.is_exact) or word(header) in ("time", "observable"):
            candidates.setdefault(found, []).append(column)
    names = [column for column in candidates.get("", []) if word(column) in ("name", "key")]
    if names and any(map(vocabulary, {*sheet.labels(names[0])})):  # as tidyr and dMod head them
        candidates.setdefault("observable", names)
    is_long = "observable" in candidates and "value" in candidates
    roles = {}
    for wanted in (
        ["time"] * needs_time + ["observable", "value"] * is_long + ["unit of time", "series", "MDV", "EVID"]
    ):
        columns = candidates.get(wanted, [])
        columns = [column for column in columns if not labels[column]] or columns
        if len(columns) > 1:
            raise Error(
                f"{sheet.name}: '{columns[0]}' and '{columns[1]}' could both be the {wanted}. "
                "If they belong to tables side by side, stack those. If not, --ignore one."
            )
        if columns:
            roles[wanted] = columns[0]
    if needs_time and "time" not in roles:
        raise Error(
            f"{sheet.name} has no column 'time'. Its columns are: {', '.join(sheet.headers)}. "
            "Name the column with --time, or give the time of all rows there."
        )
    return roles


def _is_statistic(
    sheet: Sheet,
    column: str,
    statistic: str,
    label: Label | None,
    owner: str,
    layout: Layout,
    vocabulary: Vocabulary,
) -> bool:
    """Whether a column such as `SD` or `N` belongs to the values in `owner`."""
    if statistic in ("", "mean") or not _fits(sheet, column, statistic, owner, layout):
        return False
    if label and label.is_exact:
        if label.id in vocabulary.observed:
            return False
        is_constant = label.id in vocabulary.constants
        if is_constant or statistic == "count":
            option = f"--set {label.id}={column}" if is_constant else f"--observe {label.id}={label.id}"
            raise Error(
                f"{sheet.name}: '{column}' may be the model's {label.id}, or the {statistic} of '{owner}'. "
                f"Use {option} for the first, or else head it '{sheet.headers[owner]} {column}'."
            )
        return layout.values[owner] is None  # `SE` may be a complex
    _refuse_other_unit(sheet, column, split_brackets(sheet.headers[column])[1], owner)
    return True


def _fits(sheet: Sheet, column: str, statistic: str, owner: str, layout: Layout) -> bool:
    """A count is whole, and goes with a spread. `ERK_n` may as well be nuclear ERK."""
    known = layout.statistics.get(owner, {})
    if statistic != "count" or statistic in known:
        return statistic not in known
    cells = pd.Series(sheet.labels(column))
    has_spread = bool(known) or (
        layout.values[owner] is None
        and any(look_up(STATISTICS, word(text)) in ("sd", "sem") for text in sheet.headers.values())
    )
    return has_spread and not cells.str.contains(r"\d[.,]\d*[1-9]").any()


def _refuse_other_unit(sheet: Sheet, column: str, unit: str, owner: str) -> None:
    its_unit = split_brackets(sheet.headers[owner])[1]
    if unit == "%" != its_unit or (is_unit(unit) and is_unit(its_unit) and unit != its_unit):
        raise Error(f"{sheet.name}: '{column}' is not in the unit of '{owner}'. Convert it, or --ignore it.")


def _add_setting(
    sheet: Sheet,
    column: str,
    label: Label,
    layout: Layout,
    vocabulary: Vocabulary,
    already_set: Collection[str],
) -> None:
    if label.id in already_set:
        layout.unused.append(column)
        return
    if not label.is_exact:
        raise Error(
            f"{sheet.name}: '{column}' resembles the model's {label.id}, but only the exact name sets it. "
            f"Use --set '{label.id}={column}', or --ignore '{column}'."
        )
    if vocabulary.needs_volume(label):
        raise Error(
            f"{sheet.name}: '{column}' is a concentration, but the model counts {label.id} as an amount. "
            f"Give amounts, with --set {label.id}=COLUMN."
        )
    if layout.settings.setdefault(label.id, column) != column:
        raise Error(f"{sheet.name}: '{layout.settings[label.id]}' and '{column}' both set {label.id}.")
    if label.is_initial:  # COPASI reads it from the first row of an experiment
        layout.filled_down.append(column)
