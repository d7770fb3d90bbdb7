"""How predictions become measurements: formulas, scale factors, offsets and noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.formats.tables.noises import Noise
from sbml_infer.formats.tables.part import Names, Part, blot_columns, source_columns
from sbml_infer.formats.tables.points import Table
from sbml_infer.model.expression import ONE, Expr, number, symbol, symbols
from sbml_infer.problem.counts import Binomial
from sbml_infer.problem.description import Observable, named_overrides
from sbml_infer.problem.noise import deviation
from sbml_infer.problem.priors import LogUniform, Uniform
from sbml_infer.problem.space import Parameter


@dataclass
class Observation:
    """The observables of all tables. Those with the same name and definition are one."""

    names: Names
    observables: dict[str, Observable] = field(default_factory=dict)
    # Indexed as the tables' points are: each one's observable, source and overrides.
    rows: list[pd.DataFrame] = field(default_factory=list)
    scales: dict[str, pd.Index] = field(default_factory=dict)  # each factor's points
    offsets: dict[str, Parameter] = field(default_factory=dict)
    # The offsets of relative data, each with its observable and the formula to which it is added.
    backgrounds: dict[str, tuple[str, Expr]] = field(default_factory=dict)
    corrections: dict[str, Parameter] = field(default_factory=dict)
    deviations: dict[str, Parameter] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _definitions: dict[str, tuple] = field(default_factory=dict)

    def add(self, part: Part, name: str, points: pd.DataFrame) -> None:
        """The observable that one table calls `name`, at its measured points."""
        table, options, noise, formula = part.table, part.options, part.noises[name], part.formulas[name]
        is_relative = options.of("relative_to", name) is not None
        # A reference cancels any factor.
        is_scaled = bool(as_list(options.of("scale_per", name))) and not is_relative
        is_shifted = bool(as_list(options.of("offset_per", name)))
        variable = [x for x in symbols(formula) if x in table.settings and x not in table.model_ids]
        definition, label = (formula, noise, is_relative, is_scaled, is_shifted, variable), name
        if self._definitions.setdefault(label, definition) != definition:
            label = self.names(name, part.name)
            self.notes.append(
                f"{name} is defined in another way in {part.name}, and is called {label} there."
            )
        cells = {x: pd.Series(x, points.index, object) for x in variable}

        def placeholder(kind: str, values: pd.Series) -> Expr:
            cells[own := self.names("placeholder", kind, label)] = values
            return symbol(own)

        if is_relative:
            reference = placeholder("reference", points["reference"])
            if is_shifted:  # the background was there before the division, and in the reference too
                offsets = self._by_blot(part, "offset", name, label, points)
                self.backgrounds |= dict.fromkeys(sorted({*offsets}), (label, formula))
                background = placeholder("offset", offsets)
                formula, reference = formula + background, reference + background
            formula = placeholder("correction", points["correction"]) * formula / reference
            self.corrections |= {x: _correction(x) for x in points["correction"] if isinstance(x, str)}
        if is_scaled:
            scales = self._by_blot(part, "scale", name, label, points)
            self.scales |= {str(x): members for x, members in sorted(scales.groupby(scales).groups.items())}
            formula = placeholder("scale", scales) * formula
        if is_shifted and not is_relative:
            offsets = self._by_blot(part, "offset", name, label, points)
            self.offsets |= {x: _offset(x, values, noise) for x, values in points["value"].groupby(offsets)}
            formula = formula + placeholder("offset", offsets)
        width = self._width(table, label, points, noise, formula, placeholder)
        self.observables[label] = Observable(formula, width, noise.transformation, noise.family, tuple(cells))

        overrides = {f"override_{i}": _as_set(table, own) for i, own in enumerate(cells.values())}
        used = {x for own in cells.values() for x in own.unique()}
        columns = source_columns(options, name)
        columns += [x for key, some in options.per.items() if key in used for x in as_list(some)]
        treatments = [*(x for some in options.per.values() for x in as_list(some)), *options.experiments]
        groups = table.groups.loc[points.index, list(dict.fromkeys(treatments))].drop_duplicates()
        if points["time"].nunique() == 1 and part.labels[points.index].nunique() > len(groups) > 1:
            columns += treatments  # each group has its own dose-response
        sources = [f"{x} " + table.groups[x][points.index] for x in dict.fromkeys(columns)]
        source = pd.Series("", points.index, object)
        for labels in (*sources, points["series"]):
            source += labels.where((labels == "") | (source == ""), ", " + labels)
        named = {"observable": label, "table": part.name, "source": source}
        self.rows.append(pd.DataFrame(overrides, points.index, dtype=object).assign(**named))

    def mentioned(self) -> set[str]:
        """The ids that formulas and overrides read."""
        found = {x for rows in self.rows for x in named_overrides(rows)}
        for observable in self.observables.values():
            found |= {*symbols(observable.formula)} - {*observable.placeholders}
        return found

    def _by_blot(self, part: Part, kind: str, name: str, label: str, points: pd.DataFrame) -> pd.Series:
        """The id of each point's scale or offset. Two tables may both have a gel 1, but not the same one."""
        groups = part.table.groups.loc[points.index, blot_columns(part.options, f"{kind}_per", name)]
        by_group = groups.groupby([groups[column] for column in groups] or np.zeros(len(groups)))
        ids = []
        for count, (_, members) in enumerate(by_group, 1):
            labels = members.iloc[0].tolist()
            table = [part.name] * ((kind, label, *labels) in self.names)
            ids.append(self.names(kind, label, *table, *labels, number=count))
        return pd.Series(np.array(ids, object)[by_group.ngroup()], groups.index, object)

    def _width(
        self,
        table: Table,
        name: str,
        points: pd.DataFrame,
        noise: Noise,
        formula: Expr,
        placeholder: Callable[[str, pd.Series], Expr],
    ) -> Expr:
        family, value = noise.family, points["value"]
        takes_sds = family.has_width and noise.absolute and not family.counts
        if not takes_sds and points["sd"].notna().any():
            kind = family.name if noise.absolute else "proportional"
            self.notes.append(f"{kind.title()} noise does not use the SDs of {name}.")
        if family.counts:
            why = f"is {{}}, but {family.name} noise gives counts: whole numbers from 0 up."
            table.refuse(points[(value < 0) | (value % 1 != 0)], "column", why)
        if isinstance(family, Binomial):
            trials = _trials(table, points, family.trials)
            return placeholder("noise", trials) if isinstance(family.trials, str) else number(family.trials)
        if not family.has_width:
            return ONE

        def estimated(parameter: Parameter) -> pd.Series:
            rivals = parameter, self.deviations.get(parameter.id, parameter)
            self.deviations[parameter.id] = max(rivals, key=lambda x: x.nominal)  # over all tables
            return pd.Series(parameter.id, points.index, object)

        if family.counts:
            dispersion = Parameter(self.names("dispersion", name), LogUniform(1e-4, 100), 0.1, True)
            return placeholder("noise", estimated(dispersion))
        parts = []
        if noise.absolute:
            widths = family.width_of(self._stated_sds(table, name, points, noise)).astype(object)
            if widths.isna().any():
                sd = estimated(deviation(self.names("sd", name), value, noise.transformation))
                widths = widths.where(widths.notna(), sd)
            parts.append(placeholder("noise", widths))
        if noise.proportional:
            share = estimated(deviation(self.names("cv", name), value, "log"))
            parts.append(placeholder("share", share) * abs(formula))
        return parts[0] if len(parts) == 1 else (parts[0] ** 2 + parts[1] ** 2) ** 0.5

    def _stated_sds(self, table: Table, name: str, points: pd.DataFrame, noise: Noise) -> pd.Series:
        """On the scale of the noise, and NaN where the table has none."""
        value, sd = points["value"], points["sd"]
        table.refuse(
            points[(sd <= 0) | np.isinf(sd)],
            "sd_column",
            "is {}, but an SD must be above 0. Leave the cell blank to have it estimated.",
        )
        if noise.transformation == "lin":
            return sd
        table.refuse(
            points[value <= 0],
            "column",
            "is {}, which noise on a log scale cannot give. Use --noise normal, state a detection limit with "
            "--limit, or add the same background to the values and to the observable's formula.",
        )
        if sd.notna().any():
            self.notes.append(
                f"The SDs of {name} are taken to be in its own units, not those of its logarithm."
            )
        return np.sqrt(np.log1p((sd / value) ** 2))


def _as_set(table: Table, cells: pd.Series) -> pd.Series:
    """A cell that names an id takes what its row sets that id to, if anything."""
    for name in {*table.settings}.intersection(cells.unique()):
        given = table.settings[name][cells.index]
        cells = cells.mask((cells == name) & given.notna(), given)
    return cells


def _trials(table: Table, points: pd.DataFrame, stated: int | str) -> pd.Series:
    given = table.numbers[stated][points["row"]] if isinstance(stated, str) else stated
    trials = pd.Series(given, points.index, float)
    why = f"has no whole number of trials above 0 in '{stated}'."
    table.refuse(points[~((trials >= 1) & (trials % 1 == 0))], "column", why)
    table.refuse(
        points[points["value"] > trials], "column", f"is {{}}, which is more than its trials ({stated})."
    )
    return trials


def _correction(name: str) -> Parameter:
    return Parameter(name, LogUniform(0.1, 10), 1.0, True)


def _offset(name: str, values: pd.Series, noise: Noise) -> Parameter:
    """A background within the size of the data. It keeps a prediction positive where the noise needs that."""
    size = float(f"{2 * values.abs().max():.1g}") or 1.0
    if noise.transformation == "lin" and not noise.family.counts:
        return Parameter(name, Uniform(-size, size), 0.0, False)
    return Parameter(name, Uniform(0, size), max(values.min() / 2, size / 1e6), False)
