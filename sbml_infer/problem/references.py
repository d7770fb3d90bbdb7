"""References: simulated values by which relative measurements are divided."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Ints
from sbml_infer.engines.task import Period
from sbml_infer.model.expression import ONE, Expr
from sbml_infer.problem.description import Description, Observable, Simulated, named_overrides


def used_references(description: Description) -> list[str]:
    """Those that a measurement names."""
    if not description.references:
        return []
    named = named_overrides(description.measurements)
    return [name for name in description.references if name in named]


def with_reference_points(description: Description) -> tuple[Description, dict[str, Ints]]:
    """The problem with the points of its references after its measurements, and which of those new points
    each reference has. They join a measured experiment that runs alike, and so cost no solve."""
    if not (names := used_references(description)):
        return description, {}
    table, references = _at_stated_times(description, names)
    experiments = dict(description.experiments)
    labels = {_course(experiments[label]): label for label in table["experiment"].unique()}
    formulas: dict[Expr, str] = {}
    rows: list[tuple[str, str, float]] = []
    members = {}
    for name, parts in references.items():
        first = len(rows)
        for part in parts:
            label = labels.setdefault(_course(part.periods), f"of reference {len(labels)}")
            experiments[label] = part.periods
            observable = formulas.setdefault(part.formula, f"of reference {len(formulas)}")
            rows += [(observable, label, time) for time in part.times]
        members[name] = np.arange(first, len(rows))
    observables = description.observables | {name: Observable(x, ONE) for x, name in formulas.items()}
    points = pd.concat([table, pd.DataFrame(rows, columns=["observable", "experiment", "time"])])
    return replace(
        description, observables=observables, experiments=experiments, measurements=points
    ), members


def along_curves(description: Description) -> pd.DataFrame:
    """The measurements, with 1 for the corrections that change along a series, as those of a control at each
    time do. No curve could pass through them."""
    table = description.measurements
    for column, cells in table.filter(like="override_").items() if description.corrections else ():
        changes = cells.groupby(table["series"]).transform("nunique") > 1
        table = table.assign(**{str(column): cells.mask(changes & cells.isin(description.corrections), 1.0)})
    return table


def follows_time(reference: tuple[Simulated, ...]) -> bool:
    return not reference[0].times


def _at_stated_times(
    description: Description, names: list[str]
) -> tuple[pd.DataFrame, dict[str, tuple[Simulated, ...]]]:
    """The measurements and their references. One that follows the time becomes one for each time."""
    table, references = description.measurements.copy(), {x: description.references[x] for x in names}
    following = {name: references.pop(name) for name in names if follows_time(references[name])}
    for column in table.filter(like="override_") if following else ():
        cells, times = table[column].to_numpy(object, copy=True), table["time"].tolist()
        for row in np.flatnonzero(table[column].isin(following)):
            parts, cells[row] = following[cells[row]], f"{cells[row]} at {times[row]}"
            references[cells[row]] = tuple(replace(part, times=(times[row],)) for part in parts)
        table[column] = pd.Series(cells, table.index, object)
    return table, references


def _course(periods: tuple[Period, ...]) -> tuple:
    return tuple((period.start, frozenset(period.changes.items())) for period in periods)
