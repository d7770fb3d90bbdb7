"""What a user can say about a table, for one table or for several."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, quoted, unknown
from sbml_infer.formats.sheets.sheet import tidy
from sbml_infer.formats.sheets.workbooks import is_workbook
from sbml_infer.formats.tables.table import Data, Reading
from sbml_infer.problem.interventions import Experiment, require_experiment
from sbml_infer.problem.noise import NoiseFamily

Columns: TypeAlias = str | Iterable[str]
Limits: TypeAlias = float | str | tuple[float | str | None, float | str | None]
Relative: TypeAlias = str | float | Mapping[str, str | float]

BY_NAME = ("observe", "set", "per", "inputs", "experiments", "doses")
BY_OBSERVABLE = ("observe", "scale_per", "offset_per", "noise", "limits", "relative_to")


@dataclass(frozen=True)
class Options:
    """See docs/data.md. An option of `BY_OBSERVABLE` is a dict by observable, or one value for all."""

    observe: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str | float] = field(default_factory=dict)
    per: Mapping[str, Columns] = field(default_factory=dict)
    scale_per: Columns | Mapping[str, Columns] = ()
    offset_per: Columns | Mapping[str, Columns] = ()
    equilibrate: Mapping[str, float | None] | bool = False
    inputs: Mapping[str, Data] = field(default_factory=dict)
    experiments: Mapping[str, Mapping[Any, Experiment | None]] = field(default_factory=dict)
    doses: Mapping[str, str] = field(default_factory=dict)
    individuals: Columns = ()
    vary: Columns = ()
    correlated: bool | Columns = False
    noise: str | NoiseFamily | Mapping[str, str | NoiseFamily] = "normal"
    limits: Limits | Mapping[str, Limits] | None = None
    relative_to: str | float | Mapping[str, Relative] | None = None
    time: str | float | None = None
    time_unit: str | None = None
    ignore: Columns = ()
    missing: Any = ()  # one cell or several, as text or numbers
    sheet: str | None = None
    decimal: str | None = None

    def updated(self, given: Mapping[str, Any]) -> Options:
        """A dict adds to the one that is there, and any other value replaces it."""
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if name not in NAMES:
                raise unknown(name, NAMES, "an option of a table")
            if value is None:
                continue
            value = _checked(name, value)
            old = getattr(self, name)
            changes[name] = (
                {**old, **value} if isinstance(old, Mapping) and isinstance(value, Mapping) else value
            )
        return replace(self, **changes)

    def of(self, option: str, observable: str) -> Any:
        """What the option says of this observable, or None."""
        value = getattr(self, option)
        return value.get(observable) if isinstance(value, Mapping) else value

    def every(self, option: str) -> list[Any]:
        """What it says of any."""
        value = getattr(self, option)
        return [x for x in (value.values() if isinstance(value, Mapping) else [value]) if x is not None]

    @property
    def labelled(self) -> dict[str, dict[str, Experiment]]:
        """The `experiments` by column, and by label as a sheet has it."""
        found = {}
        for column, by_label in self.experiments.items():
            if not isinstance(by_label, Mapping):
                raise Error(
                    f"experiments= takes the labels of each column, as in {{'genotype': {{'WT': None, "
                    f"'KO': si.Experiment(...)}}}}, but '{column}' has none."
                )
            found[column] = {
                _as_label(label): require_experiment(experiment, f"The experiment '{label}'")
                for label, experiment in by_label.items()
            }
        return found

    @property
    def reading(self) -> Reading:
        ignore, missing = as_list(self.ignore), as_list(self.missing)
        return Reading(self.time, self.time_unit, self.sheet, self.decimal, ignore, missing)


NAMES = [option.name for option in fields(Options)]


def _as_label(label: object) -> str:
    """A sheet holds True as 1."""
    if isinstance(label, str):
        return tidy(label)
    return str(int(label) if isinstance(label, bool) else label).removesuffix(".0")


def _checked(name: str, value: Any) -> Any:
    """The option in the form that `Options` declares. Names and columns are judged where they are used."""
    wrong = f"{name}={quoted(value)}: give"
    if isinstance(value, bool):
        if value and name not in ("equilibrate", "correlated"):
            raise Error(f"{wrong} a name, a number or a dict. Only equilibrate and correlated take True.")
        return value or getattr(Options(), name)
    if isinstance(value, Mapping | pd.Series):
        value = {str(key): as_table(x) if name == "inputs" else x for key, x in value.items()}
    elif name in BY_NAME:
        raise Error(f"{wrong} a dict by name, as in {name}={{'name': ...}}.")
    if name == "equilibrate":
        value = value if isinstance(value, dict) else dict.fromkeys(as_list(value))
        if not all(x is None or (isinstance(x, Real) and math.isfinite(x)) for x in value.values()):
            raise Error(f"{wrong} each id a finite number, or None for the model's value.")
    if name == "time" and not isinstance(value, str | Real):
        raise Error(f"{wrong} the name of a column, or one number for all rows.")
    return str(value) if name in ("time_unit", "sheet") else value


def as_table(data: Any) -> Any:
    """A DataFrame of what pandas takes for one: columns by name, a list of rows by name, or a Series."""
    if isinstance(data, pd.Series):
        return data.to_frame()
    is_rows = isinstance(data, list | tuple) and any(
        isinstance(row, Mapping) and not _has_columns(row) for row in data
    )
    if not (is_rows or _has_columns(data)):
        return data
    try:
        return pd.DataFrame(data)
    except (TypeError, ValueError, AttributeError) as error:
        raise Error(f"The data make no table ({error}). Give each column one value for each row.") from None


def _has_columns(data: Any) -> bool:
    columns = (list, tuple, range, np.ndarray, pd.Series, pd.Index)
    return isinstance(data, Mapping) and any(isinstance(x, columns) for x in data.values())


class Dataset:
    """This is one of several tables of a problem. It takes the same options, which add to those of the
    problem."""

    def __init__(self, data: Data, **options: Any) -> None:
        Options().updated(options)
        self.data, self.options = as_table(data), options

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r}: {', '.join(self.options) or 'no options'}>"

    @property
    def name(self) -> str:
        """That of its sheet or else of its file, if it has one."""
        is_file = isinstance(self.data, str | PathLike)
        return str(self.options.get("sheet") or (Path(self.data).stem if is_file else ""))


Tables: TypeAlias = Data | Dataset | Sequence[Data | Dataset] | Mapping[str, Data | Dataset]


def datasets(data: Tables, sheets: Sequence[str] = ()) -> dict[str, Dataset]:
    """By name. A table that has none is numbered. `sheets` are taken from each workbook that names none."""
    given: list[tuple[str, Any]]
    if isinstance(data := as_table(data), Mapping):
        given = [(str(name), table) for name, table in data.items()]
    else:
        given = [("", table) for table in (data if isinstance(data, list | tuple) else [data])]
    found: dict[str, Dataset] = {}
    for label, table in given:
        whole = table if isinstance(table, Dataset) else Dataset(table)
        is_open = "sheet" not in whole.options and is_workbook(whole.data)
        own = [Dataset(whole.data, **whole.options, sheet=sheet) for sheet in sheets if is_open]
        for dataset in own or [whole]:
            name = f"{label} {dataset.name}" if label and len(own) > 1 else label or dataset.name
            found[name if name and name not in found else f"{name or 'table'}{len(found) + 1}"] = dataset
    if sheets and not any("sheet" in dataset.options for dataset in found.values()):
        raise Error(f"The sheet '{sheets[0]}' is asked for, but the data are no workbook.")
    if not found:
        raise Error("The data are an empty list. Give the path of a table, or a DataFrame.")
    return found
