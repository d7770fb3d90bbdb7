"""The periods of all experiments as a tree. Experiments that begin alike share those nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats
from sbml_infer.engines.task import Period, Task
from sbml_infer.model.expression import Expr, apply, substitute, symbol, walk

# The columns of the table that the kernel reads. Each period's settings follow them.
START, END, FIRST_STEP, FIRST_OUTPUT, LAST_OUTPUT, LOAD, SAVE, SETTINGS = range(8)


@dataclass(eq=False)
class Node:
    period: Period
    end: float  # inf: until steady state
    outputs: range
    parent: Node | None
    depth: int
    slot: int = -1  # where its final state is kept, if other nodes start from it


class Periods:
    def __init__(self, task: Task, is_random: bool = False) -> None:
        """Experiments whose course `is_random` share nothing."""
        known: dict[tuple, Node] = {}
        paths: list[list[Node]] = []
        for experiment, offset in zip(task.experiments, task.offsets, strict=False):
            path: list[Node] = []
            owner = len(paths) if is_random else None
            for period, end, own in experiment.spans():
                end = math.inf if period.start == -math.inf else min(end, experiment.times[-1])
                parent, outputs = path[-1] if path else None, range(offset + own.start, offset + own.stop)
                key = (owner, parent, period.start, frozenset(period.changes.items()), end, outputs)
                path.append(known.setdefault(key, Node(period, end, outputs, parent, len(path))))
            paths.append(path)

        self.nodes = sorted(known.values(), key=lambda node: node.depth)
        parents = dict.fromkeys(node.parent for node in self.nodes if node.parent)
        for slot, parent in enumerate(parents):
            parent.slot = slot
        self.slots = len(parents)
        self.generations = np.bincount(
            [node.depth for node in self.nodes]
        ).tolist()  # how many nodes each has
        position = {node: index for index, node in enumerate(self.nodes)}
        # Each experiment's nodes, with the last one repeated to fill its row.
        self.paths = np.array(
            [
                [
                    position[node]
                    for node in (path + path[-1:] * len(self.generations))[: len(self.generations)]
                ]
                for path in paths
            ]
        )
        self.times = np.concatenate([*(experiment.times for experiment in task.experiments), [math.inf]])
        self._settings: dict[Expr, list[float]] = {}
        self._parameters = task.parameter_index
        # The columns that hold the index of a parameter. A job puts its row's value in their place.
        self.lookups: list[int] = []
        # A job copies the first `shared` parameters of its row, and looks up the few effects that it needs.
        self.width, self.shared = len(task.parameters), len(task.parameters) - task.effects
        self._time_counts = np.diff(task.offsets)

    @property
    def settings(self) -> list[Expr]:
        return list(self._settings)

    def changed(self, later: bool) -> list[str]:
        """The ids that first periods set, or that later ones do."""
        nodes = (node for node in self.nodes if bool(node.depth) == later)
        return list(dict.fromkeys(name for node in nodes for name in node.period.changes))

    def choice(
        self, name: str, default: Expr, later: bool, meaning: Callable[[Expr], Expr] = lambda x: x
    ) -> Expr:
        """One expression for what every first, or every later, period sets `name` to.

        What differs between the nodes is a setting in the table, so the code does not grow with their number.
        """
        changes = [
            node.period.changes.get(name) if bool(node.depth) == later else None for node in self.nodes
        ]
        changes = self._merged(changes)
        numbers = {change for change in changes if change and change.op == "number"}
        given = numbers.pop() if len(numbers) == 1 else None
        if numbers:
            given = self._setting(
                f"@value {later} {name}", [change.value if change else 0 for change in changes]
            )
        kinds = [given if change and change.op == "number" else change for change in changes]
        options = list(
            dict.fromkeys(k for k, node in zip(kinds, self.nodes, strict=True) if bool(node.depth) == later)
        )
        values = [meaning(option) if option else default for option in options]
        result = values[0]
        if len(options) > 1:
            positions = {option: index for index, option in enumerate(options)}
            which = self._setting(f"@kind {later} {name}", [positions.get(k, 0) for k in kinds])
            for index, value in enumerate(values[1:], 1):
                result = apply("select", apply("eq", which, index), value, result)
        return result

    def spoilt(self, failed: Bools) -> Bools:
        """Which rows lose their values, or which times of each, given the nodes that `failed` in each."""
        if self.shared == self.width:
            return np.asarray(failed.any(axis=1))
        return failed[:, self.paths].any(axis=2).repeat(self._time_counts, axis=1)

    def table(self) -> Floats:
        rows = []
        for node in self.nodes:
            start = node.period.start if node.period.start > -math.inf else 0
            spans = np.array([*self.times[node.outputs.start : node.outputs.stop][:2], node.end]) - start
            span = min(spans[(spans > 0) & (spans < math.inf)], default=1)
            load = node.parent.slot if node.parent else -1
            rows.append(
                [start, node.end, 1e-3 * span, node.outputs.start, node.outputs.stop, load, node.slot]
            )
        return np.column_stack([rows, *self._settings.values()]).astype(float, order="C")

    def _merged(self, changes: list[Expr | None]) -> list[Expr | None]:
        """Formulas that differ only in parameters or numbers, as cell lines' and doses do, become one."""
        alike: dict[Expr, dict[Expr | None, list[Expr]]] = {}
        for change in dict.fromkeys(x for x in changes if x and x.op != "number"):
            leaves = [x for x in walk([change]) if x.op == "number" or x.name in self._parameters]
            slots = {x: symbol(f"@slot {x.op} {i}") for i, x in enumerate(leaves)}
            alike.setdefault(substitute([change], slots)[0], {})[change] = leaves
        merged: dict[Expr | None, Expr] = {}
        for members in alike.values():
            first, settings = next(filter(None, members)), {}
            for slot, leaf in enumerate(members[first]):
                is_effect = self._parameters.get(leaf.name, -1) >= self.shared
                if is_effect or any(leaves[slot] is not leaf for leaves in members.values()):
                    own = [members.get(change, members[first])[slot] for change in changes]
                    if leaf.op == "symbol":
                        self.lookups.append(SETTINGS + len(self._settings))
                    column = [self._parameters.get(x.name, x.value) for x in own]
                    settings[leaf] = self._setting(f"@leaf {len(self._settings)}", column)
            merged |= dict.fromkeys(members, substitute([first], settings)[0])
        return [merged.get(change, change) for change in changes]

    def _setting(self, name: str, values: Sequence[float]) -> Expr:
        self._settings[symbol(name)] = list(values)
        return symbol(name)
