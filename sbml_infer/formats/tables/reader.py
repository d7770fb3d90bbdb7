"""A model, a lab table and the user's options as a `Description`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.tables import design
from sbml_infer.formats.tables.estimates import Priors, as_requests, choose_parameters, is_pattern
from sbml_infer.formats.tables.observation import Noise, observe_points, scale_parameter
from sbml_infer.formats.tables.points import Table
from sbml_infer.formats.tables.table import Data, Reading, read_table
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import has_operation, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.settable import require_settable
from sbml_infer.model.usage import stated_math
from sbml_infer.problem.description import Description, series_labels
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.sources import with_sources
from sbml_infer.problem.space import Parameter

SCALE_PROBES = 24


def describe(
    model: Model,
    data: Data,
    priors: Priors = None,
    *,
    observe: Mapping[str, str] | None = None,
    set: Mapping[str, str | float] | None = None,
    scale_per: str | Iterable[str] = (),
    equilibrate: Mapping[str, float | None] | bool = False,
    inputs: Mapping[str, Data] | None = None,
    noise: Noise = "normal",
    time: str | float | None = None,
    time_unit: str | None = None,
    ignore: str | Iterable[str] = (),
    missing: str | float | Sequence[str | float] = (),
    sheet: str | None = None,
    decimal: str | None = None,
) -> Description:
    """See docs/data.md for the options."""
    observe, settings, inputs = observe or {}, set or {}, inputs or {}
    for option, given in (("observe", observe), ("set", settings), ("inputs", inputs)):
        if not isinstance(given, Mapping):
            raise Error(f"{option}={given!r}: give a dict by name, as in {option}={{'name': ...}}.")
    requests, groups = as_requests(priors), as_list(scale_per or ())
    fixed = {name: float(value) for name, value in settings.items() if not isinstance(value, str)}
    reading = Reading(time, time_unit, sheet, decimal, as_list(ignore or ()), np.atleast_1d(missing).tolist())
    input_columns = {name: str(source) for name, source in inputs.items() if not _is_table(source)}
    table = read_table(
        data,
        model,
        [*observe, *input_columns.values()],
        {name: column for name, column in settings.items() if isinstance(column, str)},
        [group for group in groups if group != "observable"],
        reading,
    )
    measured = table.points["observable"].unique()
    for name in [*observe, *input_columns.values()]:
        if name not in measured:
            raise unknown(name, [*measured, *table.sheet.headers], f"measured in {table.sheet.name}")
    if both := sorted(fixed.keys() & {*table.settings}):
        raise Error(f"'{both[0]}' is set both to a number and by a column of {table.sheet.name}. Keep one.")
    extra_ids = [name for name in (*requests, *settings) if not is_pattern(name)]
    formulas = {
        name: model.parse(observe[name], extra_ids) if name in observe else table.formulas[name]
        for name in measured
        if name in observe or name not in input_columns.values()
    }
    if not formulas:
        raise Error(f"{table.sheet.name} holds inputs, but no measurements.")
    outside = [name for name in symbols(*formulas.values()) if name not in table.model_ids]
    observation = observe_points(table, formulas, noise, bool(groups), [*table.model_ids, *outside])
    own: dict[str, Parameter | None] = dict.fromkeys(outside)
    own |= {name: scale_parameter(name, 1.0) for name in observation.scales} | observation.deviations
    require_settable(model, [name for name in settings if name not in (own if name in fixed else outside)])

    during, labels = design.conditions(table.settings[[x for x in table.settings if x in table.model_ids]])
    stimuli = dict.fromkeys(next(iter(during.values()))) if equilibrate is True else dict(equilibrate or {})
    require_settable(model, stimuli.keys() - inputs.keys())
    before = (
        {label: design.resting(changes, stimuli) for label, changes in during.items()}
        if equilibrate
        else None
    )
    original = model
    for name, source in inputs.items():
        if name in input_columns:
            points = table.points.assign(experiment=labels)[table.points["observable"] == source]
        else:
            points = _read_input(name, source, model, reading, table).assign(experiment="")
        model = design.add_input(model, name, points, during, before)

    taken = {*settings, *table.settings}
    free = {name: default for name, default in own.items() if name not in taken}
    parameters, notes = choose_parameters(model, requests, free, taken)
    given_ids = [*fixed, *(parameter.id for parameter in parameters)]
    measurements = _measurements(table, labels, observation.overrides)
    experiments = design.periods(model, during, before, stimuli, given_ids)
    in_use = {*measurements["experiment"].unique()}
    equations = original.equations  # measured inputs hold still by themselves
    is_timed = equilibrate and has_operation([*stated_math(equations), *equations.algebraic], "time")
    ids = Ids([*model.equations.ids, *equations.functions, *(x.id for x in equations.events), *given_ids])
    description = Description(
        model=model,
        parameters=tuple(parameters),
        observables=observation.observables,
        experiments={label: periods for label, periods in experiments.items() if label in in_use},
        measurements=measurements.reset_index(drop=True),
        fixed=fixed,
        name=Path(model.name).stem if model.path else "problem",
        time_unit=table.time_unit,
        notes=(*table.warnings, *table.notes, *observation.notes, *notes),
        clock_switch=ids.new("clock_running") if is_timed else "",
    )
    tables = (data, *filter(_is_table, inputs.values()))
    description = with_sources(
        description, original, [Path(x) for x in tables if not isinstance(x, pd.DataFrame)]
    )
    for note in table.warnings:
        warnings.warn(note, stacklevel=3)
    if not (scales := {name: points for name, points in observation.scales.items() if name in free}):
        return description
    free |= _centred_scales(description, scales, measurements.index)
    return replace(description, parameters=tuple(choose_parameters(model, requests, free, taken)[0]))


def _is_table(source: Data) -> bool:
    """Other text is the name of a column."""
    return not isinstance(source, str) or source.lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".xlsm"))


def _read_input(name: str, source: Data, model: Model, reading: Reading, main: Table) -> pd.DataFrame:
    table = read_table(source, model, [name], {}, [], replace(reading, time=None, sheet=None, ignore=()))
    main.notes.extend(table.notes)
    main.warnings.extend(table.warnings)
    return table.points[table.points["observable"] == name]


def _measurements(table: Table, labels: pd.Series, overrides: list[pd.DataFrame]) -> pd.DataFrame:
    """Indexed as the table's points are."""
    points = table.points.assign(experiment=labels)
    groups = [f"{group} " + cells for group, cells in table.groups.items()]
    points["series"] = series_labels(points, [*groups, points["series"]])
    columns = ["observable", "experiment", "time", "value", "series"]
    return points[columns].join(pd.concat(overrides), how="inner").sort_index()


def _centred_scales(
    description: Description, scales: dict[str, pd.Index], points: pd.Index
) -> dict[str, Parameter]:
    """Blots and models differ by any power of ten, so simulations say where each factor belongs.

    The file's values of estimated parameters may be placeholders, and give each factor only its nominal one.
    Its prior follows the draw from the priors that needs the least scaling, among the best shaped.
    """
    problem = Problem(description, engine="roadrunner")
    space, measured = problem.space, np.abs(problem.measured)
    offsets = np.random.default_rng(0).random((SCALE_PROBES, len(space))) - 0.5
    theta = space.start_quantile(0.5 + np.linspace(0, 1, SCALE_PROBES)[:, None] * offsets)
    theta = np.vstack([theta, space.nominal])
    predicted, ratios, unlike = np.abs(problem.predict(theta)), {}, np.zeros(len(theta))
    for name, members in scales.items():
        rows = points.get_indexer(members)
        curves, data = predicted[:, rows], measured[rows]
        with np.errstate(all="ignore"):
            ratio = theta[:, space.index(name)] * data.sum() / curves.sum(axis=1)
            unlike += np.fmin(1 - (curves @ data) ** 2 / np.vecdot(curves, curves) / (data @ data), 1)
        ratios[name] = np.where((ratio > 0) & (ratio < np.inf), ratio, data.max())
    is_alike = unlike[:-1] <= 2 * unlike[:-1].min() + 0.01 * len(scales)
    chosen = np.where(is_alike, np.abs(np.log([*ratios.values()])).sum(axis=0)[:-1], np.inf).argmin()
    return {name: scale_parameter(name, ratio[chosen], ratio[-1]) for name, ratio in ratios.items()}
