"""Conditions as experiments: pairs of them in version 1, timed sequences in version 2."""

from __future__ import annotations

import math

import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.errors import Error
from sbml_infer.model.expression import Expr, symbol
from sbml_infer.problem.petab.files import Files
from sbml_infer.problem.petab.formulas import NUMBER
from sbml_infer.problem.petab.names import Names
from sbml_infer.problem.settable import constants_that_differ, refuse_computed
from sbml_infer.problem.sheets.sheet import at

Changes = dict[str, Expr]
Experiments = dict[str, tuple[Period, ...]]


def v1_experiments(files: Files, names: Names) -> tuple[Experiments, pd.Series]:
    """The experiments, and the one of each measurement."""
    table, data = files.conditions, files.measurements
    table.require("conditionId")
    table.require_unique("conditionId")
    conditions: dict[str, Changes] = {}
    for place, row in table.rows():
        with at(place):
            name = row.pop("conditionId")
            row.pop("conditionName", None)
            cells = {names.resolve(target): cell for target, cell in row.items() if cell.lower() != "nan"}
            refuse_computed(names.model, cells)
            conditions[name] = {target: names.formula(cell) for target, cell in cells.items()}

    data.require("simulationConditionId")
    before, during = data["preequilibrationConditionId"], data["simulationConditionId"]
    for column in ("preequilibrationConditionId", "simulationConditionId"):
        data.require_known(column, conditions, f"a condition in {table.name}")
    labels = during.where(before == "", before + ":" + during)
    experiments: Experiments = {}
    for label, first, second in dict.fromkeys(zip(labels, before, during, strict=True)):
        if first:
            stimulus = _after_equilibration(conditions[first], conditions[second], names)
            experiments[label] = (Period(-math.inf, conditions[first]), Period(0.0, stimulus))
        else:
            experiments[label] = (Period(0.0, conditions[second]),)
    return experiments, labels


def _after_equilibration(first: Changes, second: Changes, names: Names) -> Changes:
    """Only the states carry over: constants are what they would be in the second condition alone."""
    given = {name: symbol(name) for name in names.parameters}
    return constants_that_differ(names.model, given | first, given | second) | second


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
    default = "default"
    while default in timelines:
        default += "_"
    labels = data["experimentId"].replace("", default)
    experiments: Experiments = {}
    for label in labels.unique():
        periods = [Period(*period) for period in sorted(timelines.get(label, {}).items())]
        if not periods or periods[-1].start == -math.inf:
            periods.append(Period(0.0))
        experiments[label] = tuple(periods)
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
