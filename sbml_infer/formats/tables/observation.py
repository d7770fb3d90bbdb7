"""How predictions become measurements: formulas, scale factors and noise."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.tables.points import Table
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import ONE, Expr, symbol, symbols
from sbml_infer.problem.description import Observable
from sbml_infer.problem.noise import FAMILIES, LAPLACE, NORMAL, NoiseFamily, deviation
from sbml_infer.problem.priors import LogUniform
from sbml_infer.problem.space import Parameter

NOISE: dict[str, tuple[Literal["lin", "log"], NoiseFamily]] = {
    **{name: ("lin", family) for name, family in FAMILIES.items()},
    **{f"log{family.name}": ("log", family) for family in (NORMAL, LAPLACE)},
}
SCALE_DECADES = 4

Noise = str | NoiseFamily | Mapping[str, str | NoiseFamily]


@dataclass
class Observation:
    ids: Ids
    observables: dict[str, Observable] = field(default_factory=dict)
    overrides: list[pd.DataFrame] = field(default_factory=list)
    scales: dict[str, pd.Index] = field(default_factory=dict)  # each factor's points
    deviations: dict[str, Parameter] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _scale_and_family(noise: Noise, name: str) -> tuple[Literal["lin", "log"], NoiseFamily]:
    kind = noise.get(name, "normal") if isinstance(noise, Mapping) else noise
    if not isinstance(kind, NoiseFamily) and kind not in NOISE:
        raise unknown(str(kind), NOISE, "a kind of noise")
    family = kind if isinstance(kind, NoiseFamily) else NOISE[kind][1]
    if family.integrates_width and isinstance(noise, Mapping):
        raise Error(f"{family.name.title()} noise applies to all observables or to none.")
    return ("lin", kind) if isinstance(kind, NoiseFamily) else NOISE[kind]


def observe_points(
    table: Table, formulas: dict[str, Expr], noise: Noise, is_scaled: bool, taken: Collection[str]
) -> Observation:
    observation = Observation(Ids(taken))
    if isinstance(noise, Mapping):
        for name in noise.keys() - formulas.keys():
            raise unknown(name, formulas, "a measured observable")
    for name, points in table.points.groupby("observable", sort=False):
        if name not in formulas:
            continue
        scale, family = _scale_and_family(noise, name)
        formula = formulas[name]
        cells = {
            x: table.settings[x][points.index]
            for x in symbols(formula)
            if x in table.settings and x not in table.model_ids
        }
        if is_scaled:
            placeholder = observation.ids.new(f"placeholder_scale_{name}")
            cells[placeholder] = _scales(observation, name, table.groups.loc[points.index])
            formula = symbol(placeholder) * formula
        width = ONE
        if family.has_width:
            placeholder = observation.ids.new(f"placeholder_noise_{name}")
            cells[placeholder] = _widths(observation, table, name, points, scale, family)
            width = symbol(placeholder)
        elif points["sd"].notna().any():
            observation.notes.append(f"{family.name.title()} noise does not use the SDs of {name}.")
        observation.observables[name] = Observable(formula, width, scale, family, tuple(cells))
        columns = {f"override_{i}": column for i, column in enumerate(cells.values())}
        observation.overrides.append(pd.DataFrame(columns, points.index, dtype=object))
    return observation


def _scales(observation: Observation, name: str, groups: pd.DataFrame) -> pd.Series:
    by_group = groups.groupby([groups[column] for column in groups] or np.zeros(len(groups)))
    ids = []
    for count, (_, members) in enumerate(by_group, 1):
        # An id holds only ASCII, so a label in another script is numbered instead.
        labels = [x if re.search(r"[^\W_]", x, re.ASCII) else str(count) for x in members.iloc[0]]
        ids.append(observation.ids.new("_".join(["scale", name, *labels])))
        observation.scales[ids[-1]] = members.index
    return pd.Series(np.array(ids, object)[by_group.ngroup()], groups.index)


def _widths(
    observation: Observation,
    table: Table,
    name: str,
    points: pd.DataFrame,
    transformation: str,
    family: NoiseFamily,
) -> pd.Series:
    """Each point's width: from the table's SD, or else the id of a parameter."""
    value, sd = points["value"], points["sd"]
    table.refuse(
        points[(sd <= 0) | np.isinf(sd)],
        "sd_column",
        "is {}, but an SD must be above 0. Leave the cell blank to have it estimated.",
    )
    if transformation == "log":
        table.refuse(
            points[value <= 0],
            "column",
            "is {}, which noise on a log scale cannot give. Use --noise normal, leave the cell blank, or add "
            "the same background to the values and to the observable's formula.",
        )
        sd = np.sqrt(np.log1p((sd / value) ** 2))
        if sd.notna().any():
            observation.notes.append(
                f"The SDs of {name} are taken to be in its own units, not those of its logarithm."
            )
    widths = family.width_of(sd).astype(object)
    if sd.isna().any():
        estimated = observation.ids.new(f"sd_{name}")
        observation.deviations[estimated] = deviation(estimated, value, transformation)
        widths[sd.isna()] = estimated
    return widths


def scale_parameter(name: str, ratio: float, nominal: float = math.nan) -> Parameter:
    """A factor near `ratio`. Its bounds are whole decades, so that similar models get the same prior."""
    ratio = ratio if 0 < ratio < math.inf else 1.0
    decade = round(math.log10(ratio))
    prior = LogUniform(10.0 ** (decade - SCALE_DECADES), 10.0 ** (decade + SCALE_DECADES))
    return Parameter(
        name, prior, float(f"{nominal if prior.lower < nominal < prior.upper else ratio:.3g}"), True
    )
