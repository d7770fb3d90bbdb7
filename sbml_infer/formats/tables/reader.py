"""A model, lab tables and the user's options as a `Description`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.tables import design
from sbml_infer.formats.tables.dosing import with_infusions
from sbml_infer.formats.tables.estimates import Priors, as_requests, choose_parameters, is_pattern
from sbml_infer.formats.tables.individuals import Variation
from sbml_infer.formats.tables.inputs import with_inputs
from sbml_infer.formats.tables.observation import Observation
from sbml_infer.formats.tables.options import BY_OBSERVABLE, Dataset, Options, Tables, datasets
from sbml_infer.formats.tables.part import Names, Part, is_table, read_part
from sbml_infer.formats.tables.scales import centred_backgrounds, centred_scales, scale_parameter
from sbml_infer.formats.tables.times import seconds
from sbml_infer.host import as_path
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import Expr, has_operation, substitute, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.settable import require_settable
from sbml_infer.model.usage import stated_math
from sbml_infer.problem.censoring import with_shared_ranges
from sbml_infer.problem.description import Description, Experiments, Simulated, series_labels
from sbml_infer.problem.revisions import with_fixed
from sbml_infer.problem.sources import with_sources
from sbml_infer.problem.space import Parameter


def describe(model: Model, data: Tables, priors: Priors = None, **options: Any) -> Description:
    """`options` are the fields of `Options`, and apply to every table."""
    requests, original = as_requests(priors), model
    sheets = options.pop("sheet") if isinstance(options.get("sheet"), list | tuple) else ()
    shared, tables = Options().updated(options), datasets(data, sheets)
    each = {name: shared.updated(table.options) for name, table in tables.items()}
    variation = Variation.of(model, shared, each)
    requests, priors_of_spreads = variation.split(requests)
    fixed, held_spreads = variation.split(_numbers(shared.set))
    each = {name: replace(own, set=variation.split(own.set)[0]) for name, own in each.items()}
    set_ids = list(dict.fromkeys(name for own in each.values() for name in (*own.set, *own.per)))
    declared = [name for name in (*requests, *set_ids) if not is_pattern(name)]
    formulas = [model.parse(text, declared) for own in each.values() for text in own.observe.values()]
    changes = [
        model.parse(text, declared)
        for own in each.values()
        for by_label in own.labelled.values()
        for experiment in by_label.values()
        for text in experiment.formulas
    ]
    outside = [name for name in symbols(*formulas, *changes) if name not in model.equations.ids]
    names, observation, parts = _read(model, tables, each, declared, outside)
    _require_measured(parts, options)
    for part in parts:
        _require_measured([part], tables[part.name].options)
    model = with_inputs(model, parts)
    infused = {x for part in parts for own in part.doses.values() for x in own["species"][own["rate"] > 0]}
    model, infusions = with_infusions(model, sorted(infused), names.ids)

    own: dict[str, Parameter | None] = dict.fromkeys(outside)
    own |= {name: scale_parameter(name, 1.0) for name in observation.scales}
    own |= {name: scale_parameter(name, 1.0) for name in observation.backgrounds}
    own |= observation.offsets | observation.corrections | observation.deviations
    copies = [copy for some in names.copies.values() for copy in some]
    require_settable(original, [name for name in set_ids if name not in own and name not in copies])
    for name in fixed.keys() & {name for part in parts for name in part.options.per}:
        raise Error(f"'{name}' is set to a number, so no group has a value of its own. Keep one option.")
    settings = pd.concat([part.table.settings for part in parts])
    taken = {*fixed, *(name for name, cells in settings.items() if name not in own and cells.notna().all())}
    taken |= own.keys() - observation.mentioned() - {*symbols(*changes)}  # rows set these wherever they occur
    parameters, notes = choose_parameters(model, requests, own, taken, names.copies)

    given_ids = [*fixed, *(parameter.id for parameter in parameters)]
    experiments, labels = _experiments(model, parts, given_ids, infusions)
    measurements = _measurements(parts, labels, observation)
    individuals = _individuals(parts, labels)
    in_use = {*measurements["experiment"].unique(), *individuals}
    equations = original.equations  # measured inputs hold still by themselves
    is_timed = any(part.before for part in parts) and has_operation(
        [*stated_math(equations), *equations.algebraic], "time"
    )
    ids = Ids([*model.equations.ids, *equations.functions, *(x.id for x in equations.events), *given_ids])
    warned = [note for part in parts for note in part.table.warnings]
    description = Description(
        model=model,
        parameters=tuple(parameters),
        observables=observation.observables,
        experiments={label: periods for label, periods in experiments.items() if label in in_use},
        measurements=measurements.reset_index(drop=True),
        fixed=fixed,
        name=Path(model.name).stem if model.path else "problem",
        time_unit=next((part.table.time_unit for part in parts if part.table.time_unit), ""),
        notes=tuple(
            dict.fromkeys(
                [*warned, *(x for part in parts for x in part.table.notes), *observation.notes, *notes]
            )
        ),
        clock_switch=ids.new("clock_running") if is_timed else "",
        references={name: x for part in parts for name, x in _references(part, labels, experiments).items()},
        corrections=tuple(observation.corrections),
        groups=names.groups,
    )
    files = [table.data for table in tables.values()]
    files += [source for part in parts for source in part.options.inputs.values() if is_table(source)]
    paths = dict.fromkeys(as_path(x) for x in files if not isinstance(x, pd.DataFrame))
    description = with_sources(description, original, paths)
    for note in warned:
        warnings.warn(note, stacklevel=3)
    scales = {name: points for name, points in observation.scales.items() if name not in taken}
    if scales:
        level = with_fixed(description, {p.id: p.nominal for p in parameters if p.id in observation.offsets})
        own |= centred_scales(level, scales, measurements.index)
    if observation.backgrounds:
        own |= centred_backgrounds(description, observation.backgrounds)
    if scales or observation.backgrounds:
        parameters, _ = choose_parameters(model, requests, own, taken, names.copies)
        description = replace(description, parameters=tuple(parameters))
    return variation.added_to(description, individuals, names.copies, priors_of_spreads, held_spreads)


def _individuals(parts: Sequence[Part], labels: pd.Series) -> dict[str, str]:
    """By experiment. The same label means the same individual in every table."""
    found = {}
    for part in parts:
        if columns := as_list(part.options.individuals):
            for row, *cells in part.table.groups[columns].set_axis(labels[part.labels.index]).itertuples():
                found[row] = ", ".join(cell.removesuffix(".0") for cell in cells)
    return found


def _numbers(settings: Mapping[str, str | float]) -> dict[str, float]:
    numbers = {name: value for name, value in settings.items() if not isinstance(value, str)}
    for name, value in numbers.items():
        if not (isinstance(value, Real | np.bool_) and not math.isnan(value)):
            raise Error(f"'{name}' is set to {value!r}. Give one number, or the name of a column.")
    return {name: float(value) for name, value in numbers.items()}


def _read(
    model: Model,
    tables: Mapping[str, Dataset],
    each: Mapping[str, Options],
    declared: list[str],
    outside: list[str],
) -> tuple[Names, Observation, list[Part]]:
    names = Names(Ids([*model.equations.ids, *outside]))
    observation, parts, first = Observation(names), [], 0
    for name, table in tables.items():
        numbers = _numbers(Options().updated(table.options).set)
        is_alone = len(tables) == 1
        part = read_part(name, table.data, each[name], model, numbers, declared, names, first, is_alone)
        parts.append(part)
        points = part.table.points.dropna(subset="value")
        for observable, own in points[points["observable"].isin(part.formulas)].groupby(
            "observable", sort=False
        ):
            observation.add(part, str(observable), own)
        first += len(part.table.points)
    timed = [part.table for part in parts if part.table.time_unit]
    if len(units := {seconds(x.time_unit) or x.time_unit: x for x in timed}) > 1:
        found = " and ".join(f"in {x.time_unit} in {x.sheet.name}" for x in units.values())
        raise Error(f"The times are {found}. State the one unit of {model.name} with --time-unit.")
    return names, observation, parts


def _require_measured(parts: Sequence[Part], options: Mapping[str, Any]) -> None:
    """Each observable that the options name is in one of the tables."""
    measured = [name for part in parts for name in part.table.points["observable"].unique()]
    named = [str(x) for key in BY_OBSERVABLE if isinstance(options.get(key), Mapping) for x in options[key]]
    named += [str(source) for source in Options().updated(options).inputs.values() if not is_table(source)]
    for name in named:
        if name not in measured:
            sheets = [part.table.sheet for part in parts]
            headers = [column for sheet in sheets for column in sheet.headers]
            if name in headers and isinstance(given := options.get("relative_to"), Mapping) and name in given:
                first, value = measured[0], given[name]
                raise Error(
                    f"'{name}' is not measured. If it states the control, name what is relative to it, as in "
                    f"--relative-to {first}={name}={value}, or { {first: {name: value}} }."
                )
            raise unknown(name, [*measured, *headers], f"measured in {' or '.join(x.name for x in sheets)}")


def _experiments(
    model: Model, parts: Sequence[Part], given_ids: list[str], infusions: Mapping[str, str]
) -> tuple[Experiments, pd.Series]:
    """Those of all tables, and each point's. Tables share an experiment that they state alike."""
    experiments: Experiments = {}
    labels = []
    for part in parts:
        own = {}
        for label, periods in part.periods(model, given_ids, infusions).items():
            own[label] = label if experiments.get(label, periods) == periods else f"{label} ({part.name})"
            experiments[own[label]] = periods
        labels.append(part.labels.map(own))
    return experiments, pd.concat(labels)


def _measurements(parts: Sequence[Part], labels: pd.Series, observation: Observation) -> pd.DataFrame:
    """Indexed as the tables' points are."""
    rows = pd.concat(observation.rows).sort_index()
    points = pd.concat([part.table.points for part in parts]).loc[rows.index]
    points = points.assign(observable=rows["observable"], experiment=labels)
    is_in_several = rows["table"].groupby(rows["observable"]).transform("nunique") > 1
    points["series"] = series_labels(points, [rows["table"].where(is_in_several, ""), rows["source"]])
    columns = points[["observable", "experiment", "time", "value", "series"]]
    overrides = rows.filter(like="override_")
    return with_shared_ranges(columns.join(overrides).join(points[["lower", "upper"]]))


def _references(part: Part, labels: pd.Series, experiments: Experiments) -> dict[str, tuple[Simulated, ...]]:
    table = part.table
    points = table.points[table.points["value"].isna() & (table.points["reference"] != "")]
    times: dict[str, dict[tuple[Expr, str], list[float]]] = {}
    columns = ["reference", "observable", "time", "follows"]
    for row, name, observable, time, follows in points.reindex(columns=columns).itertuples():
        given = table.settings.loc[row].dropna().drop(list(table.model_ids), errors="ignore")
        values = {symbol(key): design.as_formula(cell) for key, cell in given.items()}
        [formula] = substitute([part.formulas[observable]], values)
        times.setdefault(name, {}).setdefault((formula, labels[row]), []).extend([] if follows else [time])
    return {
        name: tuple(Simulated(x, experiments[label], tuple(sorted(own))) for (x, label), own in some.items())
        for name, some in times.items()
    }
