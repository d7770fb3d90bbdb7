"""A problem restated with other parameters, or with fewer measurements."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.model.expression import symbols
from sbml_infer.model.settable import refuse_computed
from sbml_infer.problem.description import Description, named_overrides
from sbml_infer.problem.references import used_references
from sbml_infer.problem.space import Parameter


def with_fixed(description: Description, values: Mapping[str, float]) -> Description:
    _require_effect(description, values)
    _require_range(description, {name: (x, x) for name, x in values.items()})
    parameters = tuple(p for p in description.parameters if p.id not in values)
    return replace(description, parameters=parameters, fixed=description.fixed | dict(values))


def with_estimated(description: Description, parameters: Sequence[Parameter]) -> Description:
    """Those that were estimated before keep their place."""
    new = {p.id: p for p in parameters}
    _require_effect(description, new)
    _require_range(description, {name: (p.prior.lower, p.prior.upper) for name, p in new.items()})
    fixed = {name: value for name, value in description.fixed.items() if name not in new}
    estimated = {p.id: p for p in description.parameters} | new
    return replace(description, parameters=tuple(estimated.values()), fixed=fixed)


def without(description: Description, names: Collection[str]) -> Description:
    """Without the measurements of these observables, experiments or series, and the parameters that only
    they had."""
    table, columns = description.measurements, ["observable", "experiment", "series"]
    known = {column: set(table[column]) for column in columns}
    gone = table["value"].isna()
    for name in names:
        kinds = [column for column in columns if name in known[column]]
        if kinds in ([], ["experiment"]) and (having := _having(table, str(name))).any():
            gone |= having
            continue
        if not kinds:
            choices = dict.fromkeys(x for column in columns for x in table[column].unique())
            raise unknown(name, choices, "an observable, an experiment or a series of the problem")
        if kinds[:2] == columns[:2]:
            raise Error(f"'{name}' is both an observable and an experiment. Name its series instead.")
        gone |= table[kinds[0]] == name
    if gone.all():
        raise Error(f"Without {', '.join(names)}, no measurement is left.")
    table = table[~gone].reset_index(drop=True)
    observables, experiments = set(table["observable"]), set(table["experiment"])
    smaller = replace(
        description,
        measurements=table,
        observables={name: x for name, x in description.observables.items() if name in observables},
        experiments={name: x for name, x in description.experiments.items() if name in experiments},
    )
    idle = _mentioned(description) - _mentioned(smaller) - description.model.equations.initial.keys()
    return replace(
        smaller,
        parameters=tuple(p for p in description.parameters if p.id not in idle),
        fixed={name: value for name, value in description.fixed.items() if name not in idle},
        references={name: description.references[name] for name in used_references(smaller)},
        groups={label: own for label, own in description.groups.items() if idle.isdisjoint(own.values())},
    )


def is_always_set(description: Description, name: str) -> bool:
    return all(periods and name in periods[0].changes for periods in description.experiments.values())


def _having(table: pd.DataFrame, part: str) -> pd.Series:
    """The measurements whose experiment or series has this part in its name, as `line=HeLa` or `gel 2`."""
    names = ", " + table["experiment"] + ", " + table["series"]
    return names.str.contains(rf", {re.escape(part)}(?:$|, | \()")


def _mentioned(description: Description) -> set[str]:
    """The ids in formulas, overrides and the values that experiments set."""
    parts = [part for name in used_references(description) for part in description.references[name]]
    formulas = [*description.formulas, *(part.formula for part in parts)]
    formulas += [x for part in parts for period in part.periods for x in period.changes.values()]
    return {*symbols(*formulas), *named_overrides(description.measurements)}


def _require_range(description: Description, ranges: Mapping[str, tuple[float, float]]) -> None:
    if not (population := description.population):
        return
    for name, (lower, upper) in ranges.items():
        if name in population.correlations and not -1 <= lower <= upper <= 1:
            raise Error(f"'{name}' is a correlation. Give it a value or a prior between -1 and 1.")
        if any(name == effect.spread for effect in population.effects) and lower < 0:
            raise Error(f"'{name}' is an SD. Give it a value or a prior that is not below 0.")
        if lower < 0 and any(x.logarithmic and name in x.typical for x in population.effects):
            raise Error(f"'{name}' varies log-normally, so it is not below 0. Give its prior to si.Problem.")


def _require_effect(description: Description, names: Collection[str]) -> None:
    model, given = description.model, description.given_ids
    refuse_computed(model, names)
    for name in names:
        if name in given:
            continue
        if name not in model.equations.initial:
            raise unknown(name, [*given, *model.equations.initial], "a parameter of the problem or its model")
        if is_always_set(description, name) and name not in _mentioned(description):
            instead = symbols(*(periods[0].changes[name] for periods in description.experiments.values()))
            advice = f" It takes its values from: {', '.join(instead)}." * bool(instead)
            raise Error(
                f"Every experiment sets '{name}', so a value of its own would have no effect.{advice}"
            )
