"""PEtab versions 1 and 2 as a `Description`. Neither is converted to the other, which would lose scales."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.engines.task import Experiment, Period
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.petab.censoring import BOUNDS, read_ranges
from sbml_infer.formats.petab.display import with_display
from sbml_infer.formats.petab.experiments import (
    condition_columns,
    v1_experiments,
    v2_experiments,
)
from sbml_infer.formats.petab.files import Files, read_files
from sbml_infer.formats.petab.formulas import NUMBER, Names, parse_formula, split
from sbml_infer.formats.petab.parameters import read_parameters
from sbml_infer.formats.sheets.numbers import read_numbers
from sbml_infer.formats.sheets.sheet import at
from sbml_infer.host import as_path
from sbml_infer.model.expression import Expr, symbol, symbols
from sbml_infer.model.settable import refuse_computed
from sbml_infer.problem.censoring import stand_in, with_shared_ranges
from sbml_infer.problem.description import Description, Experiments, Observable, series_labels, start_of
from sbml_infer.problem.noise import LAPLACE, NORMAL, NoiseFamily
from sbml_infer.problem.sources import with_sources

KINDS = ("observable", "noise")
FAMILIES = (NORMAL, LAPLACE)  # those that PEtab has
_NOISE: dict[str, tuple[Any, NoiseFamily]] = {
    f"{prefix}{family.name}": (transformation, family)
    for family in FAMILIES
    for prefix, transformation in (("", "lin"), ("log-", "log"), ("log10-", "log10"))
}


@dataclass(frozen=True)
class Declared:
    """`observable.placeholders` are those of the formula, those of the noise, and then `by_condition`."""

    observable: Observable
    counts: tuple[int, int]
    by_condition: tuple[str, ...]  # ids that the model lacks and conditions set


def read_petab(path: str | PathLike[str], estimate: Collection[str] = ()) -> Description:
    """The parameters in `estimate` are estimated, whatever their table says."""
    files = read_files(as_path(path))
    if estimate:
        sheet = files.parameters
        flags = sheet["estimate"].mask(sheet["parameterId"].isin(estimate), "1")
        files = replace(files, parameters=replace(sheet, cells=sheet.cells.assign(estimate=flags)))
    names = Names(files)
    estimated, fixed = read_parameters(files.parameters, files.version)
    for place, name in files.parameters["parameterId"].items():
        with at(place):
            refuse_computed(names.model, [names.resolve(name)])
    if not len(files.measurements):
        raise Error(f"{files.measurements.name} has no measurements.")
    files.measurements.require("observableId", "time")
    experiments, labels = (v1_experiments if files.version == 1 else v2_experiments)(files, names)

    targets = {name for periods in experiments.values() for period in periods for name in period.changes}
    outside = targets - names.model_ids.keys()
    declared = _observables(files, names, outside)
    blank = condition_columns(files, names) - names.model_ids.keys() - names.parameters.keys() - outside
    for name in sorted(blank | outside - {name for d in declared.values() for name in d.by_condition}):
        error = unknown(name, names.model_ids, f"an id in {files.model.name}, nor part of an observable")
        raise Error(f"{files.conditions.name}: {error}")
    measurements = _measurements(files, labels, experiments, declared, names)
    description = Description(
        model=files.model,
        parameters=tuple(replace(p, id=names.resolve(p.id)) for p in estimated),
        observables={name: declared[name].observable for name in measurements["observable"].unique()},
        experiments={
            label: tuple(
                Period(p.start, {name: value for name, value in p.changes.items() if name not in outside})
                for p in periods
            )
            for label, periods in experiments.items()
        },
        measurements=measurements,
        fixed={names.resolve(name): value for name, value in fixed.items()},
        name=files.name,
    )
    return with_sources(with_display(description, files, names), files.model, files.paths)


def _measurements(
    files: Files, labels: pd.Series, experiments: Experiments, declared: dict[str, Declared], names: Names
) -> pd.DataFrame:
    data = files.measurements
    lower, upper = read_ranges(data)
    if np.isnan(lower).all():
        data.require("measurement")
    data.require_known("observableId", declared, f"an observable in {files.observables.name}")
    time, value = read_numbers(data, ("time", "measurement")).values()
    value = np.where(np.isnan(lower), value, stand_in(lower, upper))
    data.refuse(np.isnan(time), "time", "is {}. Give each row its time.")
    data.refuse(~np.isfinite(value), "measurement", "is {}, and PEtab allows no gaps. Delete the row.")
    starts = {label: start_of(periods) for label, periods in experiments.items()}
    data.refuse(time < labels.map(starts), "time", "is {}, before its experiment starts.")
    logarithmic = [name for name, d in declared.items() if d.observable.transformation != "lin"]
    for column, is_own in (("measurement", np.isnan(lower)), (BOUNDS, ~np.isnan(lower))):
        data.refuse(
            data["observableId"].isin(logarithmic) & (value <= 0) & is_own,
            column,
            "is {}, which noise on a log scale cannot give. Use the linear scale, or delete the row.",
        )

    keys = zip(
        data["observableId"], data["observableParameters"], data["noiseParameters"], labels, strict=True
    )
    in_force: dict[tuple[str, float], dict[str, Expr]] = {}  # the changes so far, by experiment and time
    for label, rows in labels.groupby(labels.to_numpy()).indices.items():
        times, changes = np.unique(time[rows]), dict[str, Expr]()
        for period, _, span in Experiment(experiments[label], times).spans():
            changes = {**changes, **period.changes}
            in_force |= {(label, now): changes for now in times[span].tolist()}
    overrides: list[list[float | str]] = []
    try:
        for now, (name, own, noise_own, label) in zip(time.tolist(), keys, strict=True):
            overrides.append(_overrides(name, declared[name], (own, noise_own), in_force[label, now], names))
    except Error:
        with at(data.cells.index[len(overrides)]):
            raise

    columns = {"observable": data["observableId"], "experiment": labels, "series": data["datasetId"]}
    frame = pd.DataFrame({name: column.to_numpy() for name, column in columns.items()}).assign(
        time=time, value=value
    )
    frame["series"] = _series(frame, frame.pop("series"))
    cells = pd.DataFrame([dict(enumerate(row)) for row in overrides], dtype=object)
    return with_shared_ranges(frame.join(cells.add_prefix("override_")).assign(lower=lower, upper=upper))


def _series(points: pd.DataFrame, datasets: pd.Series) -> pd.Series:
    """Each under the shortest name that tells it apart. Most datasets only repeat the other two ids."""
    labels = series_labels(points, [datasets])
    for shorter in (series_labels(points, []), points["observable"]):
        is_whole = shorter.groupby(labels).transform("nunique") == 1
        labels = labels.mask(is_whole & (labels.groupby(shorter).transform("nunique") == 1), shorter)
    return labels


def _overrides(
    name: str, declared: Declared, cells: tuple[str, str], changes: dict[str, Expr], names: Names
) -> list[float | str]:
    texts = []
    for kind, count, cell in zip(KINDS, declared.counts, cells, strict=True):
        parts = split(cell)
        if len(parts) != count:
            raise Error(f"'{name}' has {count} {kind} placeholder(s), but '{kind}Parameters' is '{cell}'.")
        texts += parts
    return [_override(text, changes, names) for text in (*texts, *declared.by_condition)]


def _override(text: str, changes: dict[str, Expr], names: Names) -> float | str:
    if NUMBER.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    if text in names.parameters and text not in changes:
        return text
    value = changes.get(names.resolve(text)) or names.formula(text)
    if value.op == "number" and math.isfinite(value.value):
        return value.value
    if value.name in names.parameters:
        return value.name
    raise Error(f"'{text}' must stand for a finite number or for an id in the parameter table.")


def _observables(files: Files, names: Names, set_by_conditions: Collection[str]) -> dict[str, Declared]:
    table = files.observables
    table.require("observableId", "observableFormula", "noiseFormula")
    table.require_unique("observableId")
    table.require_known("observableTransformation", ("lin", "log", "log10"), "a transformation")
    table.require_known("noiseDistribution", _NOISE, "a noise distribution")
    declared: dict[str, Declared] = {}
    plain: dict[str, Expr] = {}  # observables that later ones may mention
    for place, row in table.rows():
        with at(place):
            name = row["observableId"]
            own, noise_own = (_placeholders(row, kind, files.version) for kind in KINDS)
            meanings = {x: symbol(x) for x in (*own, *noise_own, *set_by_conditions)}
            formula = names.formula(row["observableFormula"], plain | meanings)
            itself = {} if name in names.model_ids else {name: formula}
            noise = names.formula(row["noiseFormula"], plain | itself | meanings)
            if not own:
                plain |= itself
            by_condition = tuple(x for x in symbols(formula, noise) if x in set_by_conditions)
            transformation, family = _NOISE[row.get("noiseDistribution", "normal")]
            if (stated := row.get("observableTransformation", "lin")) not in ("lin", transformation):
                if transformation != "lin":
                    raise Error(
                        f"'observableTransformation' is '{stated}', but the noise is {transformation}-scaled."
                    )
                transformation = stated
            placeholders = (*own, *noise_own, *by_condition)
            observable = Observable(formula, noise, transformation, family, placeholders)
            declared[name] = Declared(observable, (len(own), len(noise_own)), by_condition)
    return declared


def _placeholders(row: dict[str, str], kind: str, version: int) -> list[str]:
    if version == 2:
        return split(row.get(f"{kind}Placeholders", ""))
    pattern = re.compile(rf"{kind}Parameter([1-9]\d*)_{re.escape(row['observableId'])}")
    matches = filter(None, map(pattern.fullmatch, symbols(parse_formula(row[f"{kind}Formula"]))))
    found = sorted(matches, key=lambda match: int(match[1]))
    if found and int(found[-1][1]) != len(found):
        raise Error(f"the placeholders up to '{found[-1][0]}' must be numbered 1, 2, ... without a gap.")
    return [match[0] for match in found]
