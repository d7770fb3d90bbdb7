"""What tells a problem's experiments apart: the doses that can be an abscissa, and labels for legends."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.model.expression import Expr, number, symbol
from sbml_infer.model.settable import initial_values
from sbml_infer.problem.description import Description, start_of

MOST_PARTS = 4  # in a label, such as "L = 1, drug = 0"
_VARIOUS = "\0"  # no id holds it


class Setting(NamedTuple):
    """An id that experiments set, and when: None is the start of the clock."""

    id: str
    time: float | None

    def __str__(self) -> str:
        if self.time is None:
            return self.id
        return f"{self.id} before" if self.time == -math.inf else f"{self.id} at {self.time:g}"


Value = float | Expr | None  # an amount, any other formula, or nothing


class Conditions:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.experiments = list(description.measurements["experiment"].unique())
        stated = {name: dict(_settings(description.experiments[name])) for name in self.experiments}
        settings = list(dict.fromkeys(x for own in stated.values() for x in own))
        settings.sort(key=lambda x: x.time is not None)
        # A blank cell leaves the model's own value, which is the control of a range of doses.
        blank = {x.id for x in settings if x.time is None and any(x not in own for own in stated.values())}
        blank &= description.model.equations.initial.keys() - {*description.given_ids}
        defaults = initial_values(description.model, of=sorted(blank)) if blank else {}
        self.values: dict[Setting, dict[str, Value]] = {}
        for x in settings:
            values = {
                name: own.get(
                    x, own.get(Setting(x.id, -math.inf), defaults.get(x.id)) if x.time is None else None
                )
                for name, own in stated.items()
            }
            if len({*values.values()}) > 1 or x.time is None:
                self.values[x] = values

    def varying(self, experiments: Sequence[str]) -> list[Setting]:
        """Of settings that change in step among these experiments, the first stands for all."""
        found: dict[tuple[int, ...], Setting] = {}
        for setting, values in self.values.items():
            codes: dict[Value, int] = {}
            pattern = tuple(codes.setdefault(values[name], len(codes)) for name in experiments)
            if len(codes) > 1:
                found.setdefault(pattern, setting)
        return list(found.values())

    def amounts(self, setting: Setting, experiments: pd.Series) -> pd.Series:
        """NaN where it is no number."""
        values = map(self.values[setting].get, experiments.tolist())
        return pd.Series([x if isinstance(x, float) else math.nan for x in values], experiments.index, float)

    def at_dose(self, dose: Setting, low: str, high: str, amount: float) -> tuple[Period, ...] | None:
        """An experiment between two others, if they differ in nothing but the dose."""
        first, second = (self.description.experiments[name] for name in (low, high))
        if [(p.start, p.changes.keys()) for p in first] != [(p.start, p.changes.keys()) for p in second]:
            return None
        ends = tuple(number(self.values[dose][name]) for name in (low, high))  # type: ignore[arg-type]
        periods = []
        for period, other in zip(first, second, strict=True):
            differing = [name for name, x in period.changes.items() if x is not other.changes[name]]
            if any((period.changes[name], other.changes[name]) != ends for name in differing):
                return None
            periods.append(
                replace(period, changes={**period.changes, **dict.fromkeys(differing, number(amount))})
            )
        return tuple(periods)

    def labels(self, groups: Sequence[tuple[str, ...]]) -> list[str]:
        """For curves that each stand for some experiments: by the authors' names, by what differs, or by id.

        A label that holds in the whole problem is preferred, since it then means the same in every panel.
        """
        if len(self.experiments) == 1:
            return [""] * len(groups)
        near = list(dict.fromkeys(name for group in groups for name in group))
        names = self.description.display.experiments
        ways = [{name: [names.get(name, _VARIOUS)] for name in near}, self._named_and_told(near)]
        ways += [self._as_typed(among) for among in (self.experiments, near)]
        ways += [self._differences(among) for among in (self.experiments, near)]
        for way in ways:
            parts = [[x for x in way[own[0]] if all(x in way[name] for name in own)] for own in groups]
            labels = [", ".join(own) for own in parts]
            is_told = len({*labels}) == len({*groups}) and (any(labels) or len(groups[0]) > 1)
            if is_told and _VARIOUS not in "".join(labels) and max(map(len, parts)) <= MOST_PARTS:
                return [label or "control" for label in labels] if any(labels) else labels
        return [own[0] + " and others" * (len(own) > 1) for own in groups]

    def _named_and_told(self, experiments: Sequence[str]) -> dict[str, list[str]]:
        """Experiments that share a name add what differs among them."""
        names, found = self.description.display.experiments, dict[str, list[str]]()
        for name in {names.get(x, _VARIOUS) for x in experiments}:
            namesakes = [x for x in experiments if names.get(x, _VARIOUS) == name]
            found |= {x: [name, *own] for x, own in self._differences(namesakes).items()}
        return found

    def _as_typed(self, experiments: Sequence[str]) -> dict[str, list[str]]:
        """A lab table names its experiments by its own cells, as in "L=1, line=HeLa"."""
        parts = {name: name.replace("=", " = ").split(", ") if "=" in name else [] for name in experiments}
        if not any(parts.values()):
            return {name: [_VARIOUS] for name in experiments}
        counts = Counter(x for own in parts.values() for x in own)
        return {
            name: [x for x in own if counts[x] < len(parts)] or ["control"] for name, own in parts.items()
        }

    def _differences(self, experiments: Sequence[str]) -> dict[str, list[str]]:
        """With many settings, as with a column for each drug, those that are 0 go without saying."""
        settings, found = self.varying(experiments), {}
        for name in experiments:
            values = {x: self.values[x][name] for x in settings}
            shown = {x: y for x, y in values.items() if y is not None and (y != 0 or len(settings) < 3)}
            parts = [f"{x} = {y:.4g}" if isinstance(y, float) else _VARIOUS for x, y in shown.items()]
            found[name] = parts or ["control"] * bool(settings)
        return found


def _settings(periods: Sequence[Period]) -> Iterator[tuple[Setting, Value]]:
    start = start_of(periods)
    for period in periods:
        for name, value in period.changes.items():
            setting, amount = Setting(name, None if period.start == start else period.start), value
            if value.op == "add" and len(value.args) == 2 and symbol(name) in value.args:  # a dose on top
                amount = value.args[value.args[0] is symbol(name)]
            yield setting, float(amount.value) if amount.op == "number" else value
