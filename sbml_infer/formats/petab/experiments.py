"""Conditions as experiments: pairs of them in version 1, timed sequences in version 2."""

from __future__ import annotations

import math
from functools import cache

import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.errors import Error
from sbml_infer.formats.petab.files import Files
from sbml_infer.formats.petab.formulas import NUMBER, Names
from sbml_infer.formats.sheets.sheet import at
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import TIME, ZERO, substitute, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants, kinds, refuse_computed
from sbml_infer.problem.description import Changes, Experiments, substituted, timed


def v1_experiments(files: Files, names: Names) -> tuple[Experiments, pd.Series]:
    """The experiments, and the one of each measurement."""
    table, data = files.conditions, files.measurements
    table.require("conditionId")
    table.require_unique("conditionId")
    conditions: dict[str, Changes] = {}
    columns = condition_columns(files, names)
    outside = {name: symbol(name) for name in columns - names.model_ids.keys()}
    for place, row in table.rows():
        with at(place):
            name = row.pop("conditionId")
            row.pop("conditionName", None)
            cells = {names.resolve(target): names.formula(cell, outside) for target, cell in row.items()}
            refuse_computed(names.model, cells)
            conditions[name] = _within_row(cells, columns, names)

    data.require("simulationConditionId")
    before, during = data["preequilibrationConditionId"], data["simulationConditionId"]
    for column in ("preequilibrationConditionId", "simulationConditionId"):
        data.require_known(column, conditions, f"a condition in {table.name}")
    labels = during.where(before == "", before + ":" + during)
    recomputed = v1_constants(names.model) if (before != "").any() else []

    @cache
    def start(condition: str) -> Changes:
        return names.model.equations.at_start(
            {x: symbol(x) for x in names.parameters} | conditions[condition]
        )

    experiments: Experiments = {}
    for label, first, second in dict.fromkeys(zip(labels, before, during, strict=True)):
        if first:
            moved = [name for name in recomputed if start(first)[name] is not start(second)[name]]
            values = substituted({name: start(second)[name] for name in moved}, {TIME: ZERO})
            stimulus = _keeping_concentrations(values | conditions[second], names)
            experiments[label] = (Period(-math.inf, conditions[first]), Period(0.0, stimulus))
        else:
            experiments[label] = (Period(0.0, conditions[second]),)
    return experiments, labels


def condition_columns(files: Files, names: Names) -> set[str]:
    """The ids that head the condition table of version 1."""
    columns = files.conditions.cells.columns if files.version == 1 else ()
    return {names.resolve(column) for column in columns} - {"conditionId", "conditionName"}


def _within_row(cells: Changes, columns: set[str], names: Names) -> Changes:
    """A cell that names another column has that column's value in its row, or else the model's."""
    named = columns.intersection(symbols(*cells.values())) - names.parameters.keys()
    if not named:
        return cells
    equations, given = names.model.equations, {name: symbol(name) for name in names.parameters}
    stated = {target: value for target, value in cells.items() if value is not symbol(target)}
    values = equations.resolve({**equations.initial, **equations.rules, **stated}, given)
    if blank := sorted(named - values.keys()):
        raise Error(f"a cell names '{blank[0]}', which has no value in this row. Give it one.")
    return substituted(cells, {symbol(name): substitute([values[name]], {TIME: ZERO})[0] for name in named})


def v1_constants(model: Model) -> list[str]:
    """The ids that do not carry over from equilibration, but are as the second condition alone has them."""
    kind = kinds(model)
    return [name for name in constants(model) if kind[name] != "species"]


def _keeping_concentrations(changes: Changes, names: Names) -> Changes:
    """In PEtab a compartment's new size leaves concentrations as they are, where a `Period` keeps amounts."""
    equations = names.model.equations
    inside = [
        name for name, size in equations.compartments.items() if size in changes and name in equations.initial
    ]
    return {name: symbol(name) for name in inside} | changes


def v2_experiments(files: Files, names: Names) -> tuple[Experiments, pd.Series]:
    conditions = _v2_conditions(files, names)
    table = files.experiments
    if len(table):
        table.require("experimentId", "time")
    table.refuse(~table["time"].map(NUMBER.fullmatch).astype(bool), "time", "is {}. Write a number or -inf.")
    table.require_known("conditionId", conditions, f"a condition in {files.conditions.name}")
    timelines: dict[str, dict[float, Changes]] = {}
    for place, row in table.rows():
        changes = timelines.setdefault(row["experimentId"], {}).setdefault(float(row["time"]), {})
        added = conditions.get(row.get("conditionId", ""), {})
        with at(place):
            if float(row["time"]) == math.inf:
                raise Error("a period cannot start at inf. Write a number, or -inf for equilibration.")
            if twice := sorted(changes.keys() & added.keys()):
                raise Error(f"two conditions set '{twice[0]}' at the same time. Keep one.")
        changes.update(added)

    data = files.measurements
    data.require_known("experimentId", timelines, f"an experiment in {table.name}")
    labels = data["experimentId"].replace("", Ids(timelines).new("default"))
    experiments: Experiments = {}
    for label in labels.unique():
        periods = [
            Period(start, _keeping_concentrations(changes, names) if index else changes)
            for index, (start, changes) in enumerate(sorted(timelines.get(label, {}).items()))
        ]
        experiments[label] = timed(periods)
    return experiments, labels


def _v2_conditions(files: Files, names: Names) -> dict[str, Changes]:
    table = files.conditions
    if len(table):
        table.require("conditionId", "targetId", "targetValue")
    conditions: dict[str, Changes] = {}
    for place, row in table.rows():
        changes, target = conditions.setdefault(row["conditionId"], {}), names.resolve(row["targetId"])
        with at(place):
            if target in changes:
                raise Error(f"'{row['conditionId']}' sets '{target}' a second time. Keep one of the rows.")
            refuse_computed(names.model, [target])
            changes[target] = names.formula(row["targetValue"])
    return conditions
