"""One table of a problem under its options: its points, and the conditions that its rows state."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, listing
from sbml_infer.formats.tables import design
from sbml_infer.formats.tables.columns import find_column
from sbml_infer.formats.tables.doses import NONMEM, SUBJECTS, holds_subjects, read_doses, with_unmeasured
from sbml_infer.formats.tables.dosing import as_experiment
from sbml_infer.formats.tables.limits import MONOLIX, ends_of, with_ranges
from sbml_infer.formats.tables.noises import Noise, noise_of
from sbml_infer.formats.tables.options import Options
from sbml_infer.formats.tables.points import Table
from sbml_infer.formats.tables.relative import with_references
from sbml_infer.formats.tables.table import Data, read_table
from sbml_infer.model.editing import Ids, spelled
from sbml_infer.model.expression import Expr
from sbml_infer.model.model import Model
from sbml_infer.model.settable import require_settable
from sbml_infer.problem.counts import Binomial
from sbml_infer.problem.description import Changes, Experiments
from sbml_infer.problem.interventions import Experiment, intervene


@dataclass
class Names:
    """The ids that tables add to a problem. The same words give the same id in every table."""

    ids: Ids
    copies: dict[str, list[str]] = field(
        default_factory=dict
    )  # the parameters that stand for an id somewhere
    groups: dict[str, dict[str, str]] = field(default_factory=dict)  # as in a `Description`
    _known: dict[tuple[str, ...], str] = field(default_factory=dict)

    def __call__(self, *words: str, number: int = 0) -> str:
        """An id holds only ASCII, so a label in another script gives way to its `number`."""
        if words not in self._known:
            readable = (x if re.search(r"[^\W_]", x, re.ASCII) else str(number) for x in words)
            self._known[words] = self.ids.new("_".join(readable))
        return self._known[words]

    def __contains__(self, words: tuple[str, ...]) -> bool:
        return words in self._known


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    options: Options
    table: Table  # whose points without a value are those of references, or of unmeasured individuals
    formulas: dict[str, Expr]
    noises: dict[str, Noise]
    labels: pd.Series  # each point's experiment
    during: dict[str, Changes]  # by experiment
    before: dict[str, Changes] | None  # likewise, while it equilibrates
    stimuli: dict[str, float | None]
    added: dict[str, list[Experiment]]  # by experiment, those that its labels name
    doses: dict[str, pd.DataFrame]  # likewise

    def periods(self, model: Model, given_ids: Collection[str], infusions: Mapping[str, str]) -> Experiments:
        """`infusions` are the model's parameters for each species' rate of inflow."""
        found = design.periods(model, self.during, self.before, self.stimuli, given_ids)
        for label, periods in found.items():
            dosing = [as_experiment(model, self.doses[label], infusions)] if self.doses else []
            if added := [*self.added.get(label, ()), *dosing]:
                found[label] = intervene(model, periods, added, given_ids)
        return found


def is_table(source: Data) -> bool:
    """Other text is the name of a column."""
    return not isinstance(source, str) or source.lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".xlsm"))


def require_numbers(table: Table, points: pd.DataFrame) -> None:
    table.refuse(points[points["mark"] != ""], "column", "is {}, but an input needs a number.")


def blot_columns(options: Options, option: str, observable: str) -> list[str]:
    """The columns by which `scale_per` or `offset_per` divides an observable's points."""
    return [column for column in as_list(options.of(option, observable)) if column != "observable"]


def source_columns(options: Options, observable: str) -> list[str]:
    both = (x for option in ("scale_per", "offset_per") for x in blot_columns(options, option, observable))
    return list(dict.fromkeys(both))


def read_part(
    name: str,
    data: Data,
    options: Options,
    model: Model,
    numbers: Mapping[str, float],
    declared: Collection[str],
    names: Names,
    first: int,
    is_alone: bool,
) -> Part:
    """`numbers` are set in this table alone. `declared` are the ids that the user gave a prior or a value.

    Its points are numbered from `first` on.
    """
    per = {key: as_list(columns) for key, columns in options.per.items()}
    labelled = options.labelled
    treatments = list(dict.fromkeys([*(column for columns in per.values() for column in columns), *labelled]))
    require_settable(model, options.doses)
    subjects = as_list(options.individuals)
    table = _read(
        data,
        options,
        "" if is_alone else name,
        model,
        list(dict.fromkeys([*treatments, *subjects])),
        declared,
    )
    _refuse_twins(table, [*treatments, *subjects])
    subjects = subjects or [column for column in table.groups if options.doses and holds_subjects(column)]
    for column, known in labelled.items():
        cells = table.conditions[column]
        why = f"is {{}}, which names no experiment. Add it to those that do: {listing(list(known))}."
        is_measured = cells.index.isin(table.points["row"])
        table.sheet.refuse(is_measured & ~cells.isin(known), find_column(table.sheet, column), why)
    inputs = {source for source in options.inputs.values() if not is_table(source)}
    formulas = {
        x: model.parse(options.observe[x], list(declared)) if x in options.observe else table.formulas[x]
        for x in table.points["observable"].unique()
        if x in options.observe or x not in inputs
    }
    if not formulas:
        raise Error(f"{table.sheet.name} holds inputs, but no measurements.")
    noises = {x: noise_of(options.noise, x) for x in formulas}
    for key, value in options.set.items():
        if not isinstance(value, str) and key in table.settings and table.settings[key].notna().all():
            raise Error(f"'{key}' is set both to a number and by a column of {table.sheet.name}. Keep one.")
    table = _with_ranges(table, options, noises)
    aliases = {column: key for key, column in options.set.items() if isinstance(column, str)}
    for x in formulas:
        if (relative_to := options.of("relative_to", x)) is not None:
            if noises[x].family.counts:
                raise Error(f"'{x}' holds counts, which are relative to nothing. Leave out --relative-to.")
            sources = source_columns(options, x)
            table = with_references(
                table, x, relative_to, sources, [*treatments, *subjects], aliases, names.ids
            )
    if options.individuals and options.doses and not options.inputs:
        table = with_unmeasured(table, subjects, treatments)
    index = pd.RangeIndex(first, first + len(table.points))
    frames: dict[str, Any] = {x: getattr(table, x).set_axis(index) for x in ("points", "settings", "groups")}
    table = replace(table, **frames)

    columns = [key for key in table.settings if key in table.model_ids]
    stated = _filled(table.settings, numbers)
    written, table = table.settings, replace(table, settings=_with_groups(table, stated, per, names))
    in_model = [key for key in table.settings if key in table.model_ids]
    shown = [column for key in per if key in table.model_ids for column in per[key]]
    shown = list(dict.fromkeys([*subjects, *shown, *labelled]))
    during, labels = design.conditions(
        table.settings[in_model],
        pd.concat([table.groups[shown], stated.filter(in_model)], axis=1),
    )
    firsts = table.groups[~labels.duplicated()]
    added = {labels[i]: [labelled[x][firsts[x][i]] for x in labelled] for i in firsts.index if labelled}
    doses: dict[str, pd.DataFrame] = {}
    if options.doses:
        _refuse_changing(table, subjects, columns, shown)
        shared = shown if subjects else [*shown, *columns]
        dosed, doses = read_doses(
            replace(table, settings=written), options.doses, labels, shared, bool(options.individuals)
        )
        table = replace(table, points=dosed.points)
    stimuli = dict.fromkeys(columns) if options.equilibrate is True else dict(options.equilibrate or {})
    require_settable(model, stimuli.keys() - options.inputs.keys())
    resting = {label: design.resting(changes, stimuli) for label, changes in during.items()}
    return Part(
        name,
        options,
        table,
        formulas,
        noises,
        labels,
        during,
        resting if options.equilibrate else None,
        stimuli,
        added,
        doses,
    )


def _refuse_twins(table: Table, columns: list[str]) -> None:
    """The labels 1 and 1.0 would give their experiments one name."""
    for column in columns:
        cells = table.conditions[column]
        why = "is {}, and other rows have that label without the '.0'. Write them alike, or tell them apart."
        is_twin = cells.isin([f"{label}.0" for label in cells.unique()])
        table.sheet.refuse(is_twin, find_column(table.sheet, column), why)


def _refuse_changing(table: Table, subjects: list[str], columns: list[str], shown: list[str]) -> None:
    """Each value would become an experiment that has had it, and all doses, from the start."""
    for name in columns if subjects else ():
        counts = table.settings[name].groupby([table.groups[x] for x in shown]).nunique(dropna=False)
        if counts.max() > 1:
            raise Error(
                f"{table.sheet.name}: '{name}' changes within the subject {counts.idxmax()}, but "
                "covariates that vary in time are not supported. Give each subject one value."
            )


def _read(
    data: Data,
    options: Options,
    name: str,
    model: Model,
    treatments: list[str],
    declared: Collection[str],
) -> Table:
    """A table has a `name` if it is one of several. It then needs only the columns of its own observables."""
    blots = [
        x for option in ("scale_per", "offset_per") for some in options.every(option) for x in as_list(some)
    ]
    numbers = [end for limits in options.every("limits") for end in ends_of(limits)]
    numbers += [noise.trials for noise in options.every("noise") if isinstance(noise, Binomial)]
    blots = [column for column in blots if column != "observable"]
    explained = [*options.set, *options.set.values(), *options.per, *options.experiments]
    table = read_table(
        data,
        model,
        [*options.observe, *(str(source) for source in options.inputs.values() if not is_table(source))],
        {key: column for key, column in options.set.items() if isinstance(column, str)},
        treatments,
        replace(options.reading, title=f"the table '{name}'") if name else options.reading,
        numbers=[column for column in numbers if isinstance(column, str)] + list(options.doses.values()),
        amounts=list(options.doses.values()),
        optional=[column for column in (*MONOLIX, *NONMEM * bool(options.doses)) if column not in numbers],
        labels=blots,
        may_lack=[column for column in (*blots, *numbers) if name and isinstance(column, str)],
        may_set=[column for column in (*treatments, *blots) if column not in explained],
        parameters=[*declared, *model.equations.initial],
        subjects=SUBJECTS if options.doses and not options.individuals else (),
    )
    for observable, points in table.points.groupby("observable"):
        sources, noise = source_columns(options, str(observable)), options.of("noise", str(observable))
        trials = [noise.trials] if isinstance(noise, Binomial) else []
        for column in (*sources, *ends_of(options.of("limits", str(observable))), *trials):
            if isinstance(column, str):
                find_column(table.sheet, column)
        for column in sources:
            is_blank = table.groups[column][points.index] == ""
            table.refuse(points[is_blank], "column", f"has no '{column}' beside it. Give each row its label.")
    return table


def _with_ranges(table: Table, options: Options, noises: Mapping[str, Noise]) -> Table:
    parts = []
    for name, points in table.points.groupby("observable", sort=False):
        if name in noises:
            points = with_ranges(table, points, options.of("limits", name), noises[name].family.counts)
        else:
            require_numbers(table, points)
        parts.append(points)
    return replace(table, points=pd.concat(parts).sort_index().assign(reference=""))


def _filled(settings: pd.DataFrame, fallbacks: Mapping[str, Any]) -> pd.DataFrame:
    """A cell that sets an id wins over what else would."""
    blank = pd.Series(np.nan, settings.index, object)
    own = {key: settings.get(key, blank).astype(object) for key in fallbacks}
    return settings.assign(**{key: cells.where(cells.notna(), fallbacks[key]) for key, cells in own.items()})


def _with_groups(
    table: Table, stated: pd.DataFrame, per: Mapping[str, list[str]], names: Names
) -> pd.DataFrame:
    """The settings with each group's own parameters. `names` learns of those, and of any that cells name."""
    own = {}
    for key, columns in per.items():
        if not columns:
            raise Error(f"per={{'{key}': ...}} needs the column whose labels name the groups.")
        by_group, ids = table.groups.groupby([table.groups[column] for column in columns]), []
        spellings: dict[str, str] = {}
        for count, (labels, _) in enumerate(by_group, 1):
            words, group = [key, *map(spelled, labels)], ", ".join(labels)
            ids.append(names(*words, number=count))
            if ids[-1] != Ids().new("_".join(words)):
                table.notes.append(f"{ids[-1]} is the {key} of '{group}'.")
            if (other := spellings.setdefault(group.casefold(), group)) != group:  # as genotypes may
                table.warnings.append(f"'{other}' and '{group}' are two groups. If not, spell them alike.")
        own[key] = pd.Series(np.array(ids, object)[by_group.ngroup()], stated.index)
    settings = _filled(stated, own)
    for key, cells in settings.items():
        named = sorted({x for x in cells.unique() if isinstance(x, str)} - table.model_ids)
        if key in per and not named:
            raise Error(
                f"'{key}' is set in every row of {table.sheet.name}, so no group has a value of its own."
            )
        if named:
            names.copies[key] = list(dict.fromkeys([*names.copies.get(key, ()), *named]))
    in_model = [key for key in per if key in table.model_ids]
    if columns := list(dict.fromkeys(column for key in in_model for column in per[key])):
        for row, labels in table.groups[columns].drop_duplicates().sort_values(columns).iterrows():
            used = {key: own[key][row] for key in in_model if own[key][row] in names.copies[key]}
            names.groups.setdefault(", ".join(labels), {}).update(used)
    return settings
