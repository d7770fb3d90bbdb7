"""Experiments as a tree of legs, one for each period. Experiments that begin alike share those legs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Period, Task
from sbml_infer.model.expression import Expr, apply, symbol

# The columns of the table that the kernel reads. Each leg's settings follow them.
START, END, FIRST_STEP, FIRST_OUTPUT, LAST_OUTPUT, LOAD, SAVE, SETTINGS = range(8)


@dataclass(eq=False)
class Leg:
    period: Period
    end: float  # inf: until steady state
    outputs: range
    parent: Leg | None
    depth: int
    slot: int = -1  # where its final state is kept, if other legs start from it


class Legs:
    def __init__(self, task: Task) -> None:
        known: dict[tuple, Leg] = {}
        paths = []
        for experiment, offset in zip(task.experiments, task.offsets, strict=False):
            path: list[Leg] = []
            periods = [period for period in experiment.periods if period.start <= experiment.times[-1]]
            for period, following in zip(periods, [*periods[1:], None], strict=True):
                cuts = np.searchsorted(
                    experiment.times, [period.start, following.start if following else math.nan]
                )
                end = following.start if following else experiment.times[-1]
                end = math.inf if period.start == -math.inf else end
                parent, outputs = path[-1] if path else None, range(offset + cuts[0], offset + cuts[1])
                key = (parent, period.start, frozenset(period.changes.items()), end, outputs)
                path.append(known.setdefault(key, Leg(period, end, outputs, parent, len(path))))
            paths.append(path)

        self.legs = sorted(known.values(), key=lambda leg: leg.depth)
        parents = dict.fromkeys(leg.parent for leg in self.legs if leg.parent)
        for slot, parent in enumerate(parents):
            parent.slot = slot
        self.slots = len(parents)
        self.generations = np.bincount([leg.depth for leg in self.legs]).tolist()  # how many legs each has
        position = {leg: index for index, leg in enumerate(self.legs)}
        # Each experiment's legs, with the last one repeated to fill its row.
        self.paths = np.array(
            [
                [position[leg] for leg in (path + path[-1:] * len(self.generations))[: len(self.generations)]]
                for path in paths
            ]
        )
        self.times = np.concatenate([*(experiment.times for experiment in task.experiments), [math.inf]])
        self._settings: dict[Expr, list[float]] = {}

    @property
    def settings(self) -> list[Expr]:
        return list(self._settings)

    def changed(self, later: bool) -> list[str]:
        """The ids that first legs set, or that later ones do."""
        legs = (leg for leg in self.legs if bool(leg.depth) == later)
        return list(dict.fromkeys(name for leg in legs for name in leg.period.changes))

    def choice(
        self, name: str, default: Expr, later: bool, meaning: Callable[[Expr], Expr] = lambda x: x
    ) -> Expr:
        """One expression for what every first, or every later, leg sets `name` to.

        What differs between the legs is a setting in the table, so the code does not grow with their number.
        """
        changes = [leg.period.changes.get(name) for leg in self.legs]
        mine = [change for change, leg in zip(changes, self.legs, strict=True) if bool(leg.depth) == later]
        numbers = {change for change in mine if change and change.op == "number"}
        given = numbers.pop() if len(numbers) == 1 else None
        if numbers:
            given = self._setting(f"@value {name}", [change.value if change else 0 for change in changes])
        kinds = [given if change and change.op == "number" else change for change in changes]
        options = list(
            dict.fromkeys(k for k, leg in zip(kinds, self.legs, strict=True) if bool(leg.depth) == later)
        )
        values = [meaning(option) if option else default for option in options]
        result = values[0]
        if len(options) > 1:
            which = self._setting(
                f"@kind {later} {name}", [options.index(k) if k in options else 0 for k in kinds]
            )
            for index, value in enumerate(values[1:], 1):
                result = apply("select", apply("eq", which, index), value, result)
        return result

    def table(self) -> Floats:
        rows = []
        for leg in self.legs:
            start = leg.period.start if leg.period.start > -math.inf else 0
            spans = np.array([*self.times[leg.outputs.start : leg.outputs.stop][:2], leg.end]) - start
            span = min(spans[(spans > 0) & (spans < math.inf)], default=1)
            load = leg.parent.slot if leg.parent else -1
            rows.append([start, leg.end, 1e-3 * span, leg.outputs.start, leg.outputs.stop, load, leg.slot])
        return np.column_stack([rows, *self._settings.values()]).astype(float, order="C")

    def _setting(self, name: str, values: Sequence[float]) -> Expr:
        self._settings[symbol(name)] = list(values)
        return symbol(name)
