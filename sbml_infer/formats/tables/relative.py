"""Data that were divided by their maximum, by their value at a time, or by that of a control.

Each reference joins the table as points without a value, so that it gets its experiment as any point does.

A measured reference has an error, which is common to all values that were divided by it. So those values get
a correction: an estimated factor, which the reference's own value of 1 helps to determine.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.tables.points import Table
from sbml_infer.model.editing import Ids
from sbml_infer.problem.censoring import is_censored

PEAKS = PEAK, OVERALL, EACH = "max", "overall-max", "series-max"
# Data have been divided already if their references are 1 but for noise: within 4 SDs, or else within this.
NEAR_ONE = 0.2
ROUNDED = 1e-3


def with_references(
    table: Table,
    name: str,
    relative_to: Any,
    sources: Sequence[str],
    treatments: Collection[str],
    aliases: Mapping[str, str],
    ids: Ids,
) -> Table:
    """The points of the observable `name` get their `correction` and the id of their `reference`. That one's
    new points have the id too. Such a point `follows` the time of each measurement, or else has its own.

    The columns `sources` tell blots apart, and `treatments` experiments. `aliases` are ids by their column.
    """
    points = table.points[(table.points["observable"] == name) & table.points["value"].notna()]
    keys = {x: x + " " * (x in table.settings) for x in treatments}  # a column may be named like an id
    design = table.settings.join(table.groups[list(keys)].rename(columns=keys)).loc[points.index]
    design = design.astype(object).assign(time=points["time"])
    source = _numbered(table.groups.loc[points.index, list(sources)].assign(series=points["series"]))
    if isinstance(relative_to, str) and relative_to in PEAKS:
        targets, sets = design, _peak_sets(points, design, source, relative_to)
        found, what = points["value"].groupby(sets).transform("max"), f"its maximum ({sets.nunique()} in all)"
        is_own, divided_by, follows = points["value"] == found, sets, False
    else:
        moved = _control(table, name, relative_to, design, aliases)
        what = "its value at " + ", ".join(f"{key} = {x}".removesuffix(".0") for key, x in moved.items())
        if "time" in moved:
            moved["time"] = _in_model_unit(table, moved["time"])
        targets = design.assign(**moved)
        sets = divided_by = _numbered(targets.assign(**{" source": source}))
        is_own = (design[list(moved)] == pd.Series(moved)).all(axis=1)
        table.refuse(
            points[is_own & is_censored(points)], "column", "is {}, so nothing can be relative to it."
        )
        found = points["value"].where(is_own).groupby(sets).transform("mean")
        if follows := "time" not in moved:  # so that it can be predicted between the measured times too
            targets = targets.assign(time=0.0)
            sets = _numbered(targets.assign(**{" source": source}))
    if _are_near_one(found, points["sd"].groupby(sets).transform("max")):
        divisor: pd.Series | float = 1.0
        table.notes.append(f"{name} is taken to be relative to {what}, and is simulated so.")
    else:
        why = "is {}, so its maximum is not known. Use --scale-per in place of --relative-to."
        is_open = is_censored(points) & (np.isinf(points["upper"]) | (points["value"] == found))
        table.refuse(points[is_open & (relative_to in PEAKS)], "column", why)
        divisor = _divisors(table, name, found, what)
    own = points.assign(**{x: points[x] / divisor for x in ("value", "sd", "lower", "upper")})
    own["reference"] = sets.map({x: ids.new(f"reference_{name}") for x in np.unique(sets)})
    own, is_trivial = _with_errors_of_references(table, own, is_own, divided_by, ids)

    targets = targets[~targets.assign(**{" set": sets}).duplicated()]
    added = own.loc[targets.index].assign(value=math.nan, time=targets["time"].astype(float), follows=follows)
    kept = table.points.index.difference(points.index[is_trivial])
    settings = targets[table.settings.columns]
    labels = {x: targets[key] for x, key in keys.items()}
    frames = {
        "points": [pd.concat([table.points.drop(points.index), own]).loc[kept], added],
        "settings": [table.settings.loc[kept], settings],
        "groups": [table.groups.loc[kept], table.groups.loc[targets.index].assign(**labels)],
    }
    return replace(table, **{key: pd.concat(parts, ignore_index=True) for key, parts in frames.items()})


def _with_errors_of_references(
    table: Table, points: pd.DataFrame, is_own: pd.Series, sets: pd.Series, ids: Ids
) -> tuple[pd.DataFrame, pd.Series]:
    """The points with their corrections, and which of them to leave out. The points of one of `sets` were
    divided by the same number, and those that are `is_own` measure it."""
    name, value, sd = points["observable"].iloc[0], points["value"], points["sd"]
    is_one, has_own = is_own & np.isclose(value, 1, ROUNDED), is_own.groupby(sets).transform("any")
    if not has_own.all():
        table.notes.append(f"A reference of {name} that is not in the table counts as exact.")
    # A single ratio shares its error with no other, so it needs no parameter.
    is_shared = has_own & (sets.groupby(sets).transform("size") > 2)
    is_trivial = is_one & ~is_shared
    if is_trivial.all():
        raise Error(f"{table.sheet.name} has no values of '{name}' beside its references.")
    if is_trivial.any():
        table.notes.append(f"Values of {name} that are 1 by definition are left out ({is_trivial.sum():,}).")
    sd = np.hypot(sd, value * sd.where(is_trivial).groupby(sets).transform("max").fillna(0))
    # Replicates that were each divided by their own reference show no scatter there. The SD of a large ratio
    # is mostly that of its reference, magnified.
    lacking, others = is_one & ~(sd > 0), (sd / np.maximum(value, 1))[~is_own & ~is_censored(points)]
    others = others[value[others.index].sort_values().index]
    has_sds = len(others) and (others > 0).all()
    sd = sd.mask(lacking, np.interp(1, value[others.index], others) if has_sds else np.nan)
    if has_sds and (lacking & is_shared).any():
        table.notes.append(f"A reference of {name} without an SD takes that of the nearest values.")
    corrections = {x: ids.new(f"correction_{name}") for x in sets[is_shared].unique()}
    if corrections:
        table.notes.append(
            f"Each measured reference of {name} gets a correction, a factor for its own error."
        )
    cells = pd.Series([corrections.get(x, 1.0) for x in sets], sets.index, object)
    return points.assign(sd=sd, correction=cells), is_trivial


def _in_model_unit(table: Table, time: float) -> float:
    """A time in the table's unit. It stays equal to a measured one, however that was rounded."""
    if time == 0:
        return time
    if math.isnan(table.time_factor):
        raise Error(f"{table.sheet.name} has several units of time, so {time:g} is unclear. Use one unit.")
    time *= table.time_factor
    return float(next(iter(table.times[np.isclose(table.times, time, 1e-12, 0)]), time))


def _numbered(frame: pd.DataFrame) -> pd.Series:
    """Equal rows get equal numbers."""
    return frame.astype(str).groupby(list(frame.columns)).ngroup()


def _peak_sets(points: pd.DataFrame, design: pd.DataFrame, source: pd.Series, kind: str) -> pd.Series:
    """The points that share a maximum. Unless the user says which do, the data must show it."""
    is_course = points["time"].groupby(source).transform("nunique") > 1
    series = _numbered(design.assign(time=0).where(is_course, "", axis=0).assign(**{" source": source}))
    if kind != PEAK or series.nunique() == source.nunique():
        return series if kind == EACH else source
    peaks = points["value"].groupby([source, series]).max()
    highest = peaks.groupby(level=0).transform("max")
    if np.allclose(peaks, highest, ROUNDED, 0):
        return series
    if peaks.between(1 / 1.5, 1.5).all() and not np.allclose(highest, 1, ROUNDED):
        raise Error(
            f"Every series of '{points['observable'].iloc[0]}' peaks near 1. Say whether each was divided by "
            f"its own maximum ('{EACH}') or all by one ('{OVERALL}')."
        )
    return source


def _control(
    table: Table, name: str, relative_to: Any, design: pd.DataFrame, aliases: Mapping[str, str]
) -> dict[str, Any]:
    """The values in which a point's reference differs from it, by column of `design`."""
    labels = {x: {*table.groups[x.strip()]} for x in design if x not in ("time", *table.settings)}
    if isinstance(relative_to, str):
        columns = [column for column, known in labels.items() if relative_to in known]
        if len(columns) != 1:
            choices = [*PEAKS, *sorted(x for known in labels.values() for x in known)]
            raise unknown(
                relative_to, choices, f"a time, or a label in one column, for '{name}' to be relative to"
            )
        relative_to = {columns[0]: relative_to}
    moved = {}
    for key, value in (relative_to if isinstance(relative_to, Mapping) else {"time": relative_to}).items():
        column = aliases.get(key, key)
        if column not in design:
            raise unknown(
                key, [*design, *aliases], f"the time, or a column that states the experiments of '{name}'"
            )
        if column in labels:
            if (value := str(value).removesuffix(".0")) not in labels[column]:
                raise unknown(value, sorted(labels[column]), f"a label in the column '{key}'")
        elif not (
            isinstance(value, Real) and (float(value) >= 0 if column == "time" else math.isfinite(value))
        ):
            raise Error(f"'{name}' cannot be relative to {key} = {value!r}. Give a number; times start at 0.")
        moved[column] = value if column in labels else float(value)
    if not moved:
        raise Error(
            f"'{name}' is relative to nothing. Give '{PEAK}', a time, or a control as {{column: value}}."
        )
    return moved


def _are_near_one(values: pd.Series, sds: pd.Series) -> bool:
    return not ((values - 1).abs() > (4 * sds).clip(0.05, 0.5).fillna(NEAR_ONE)).any()


def _divisors(table: Table, name: str, found: pd.Series, what: str) -> pd.Series:
    """`found` is what the data themselves hold at each point's reference, where they hold anything."""
    if not (found > 0).all():
        raise Error(
            f"{table.sheet.name}: '{name}' is not 1 at its references, and cannot be divided by {what}: "
            "some are missing or not above 0. Divide the data yourself, or use --scale-per."
        )
    table.notes.append(f"The data and the simulation of {name} are each divided by {what}.")
    return found
