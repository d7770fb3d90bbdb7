"""Runs the compiled kernel on rows of parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.batch import ir, machine
from sbml_infer.engines.batch.control import FINGERPRINT, RESULTS, STATUS, STEPS
from sbml_infer.engines.batch.kernel import COUNTS, Kernel
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.system import System
from sbml_infer.engines.batch.tableaus import RODAS5P, TSIT5, Tableau
from sbml_infer.engines.task import Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import Tolerances

# A row gets at most so many instructions in each period, some seconds' worth, within these bounds on steps.
MOST_WORK, MOST_STEPS = 5e9, (2e5, 1e7)
USUAL_STEPS = 30_000  # in a run, unless typical rows need more
TINY, SMALL = 12, 40  # states; a larger model than SMALL is all but certainly stiff


@dataclass(frozen=True)
class Budgets:
    """Steps in each period. They change what a row costs, and not whether it can be solved."""

    usual: int = USUAL_STEPS
    explicit: int = 0  # to try before the stiff method


class Compiled:
    """One method, compiled for one task."""

    def __init__(self, system: System, periods: Periods, tableau: Tableau) -> None:
        # Two registers' worth of lanes hide latency in a small model, but crowd the cache in a large one.
        self._lanes = min(machine.register_lanes() * (2 if len(system.states) <= TINY else 1), 8)
        kernel = Kernel(system, periods, tableau, self._lanes)
        self._buffers, self._vectors, self.cost = kernel.buffers, kernel.code.size, kernel.stepper.cost
        self._fault = kernel.code.fault.start * self._lanes if ir.CHECKED else None
        arguments = 1 + len(self._buffers) + len(COUNTS)
        self._solve = machine.compile_function(str(kernel.code), "solve", arguments, machine.host())
        self._periods, self._table, self._outputs = periods, periods.table(), len(system.outputs)

    def __call__(self, rows: Rows, tolerances: Tolerances, budget: int) -> tuple[Floats, Floats]:
        """The outputs, and the kernel's results for each row and period."""
        count, periods = len(rows), self._periods
        given = {
            "theta": np.ascontiguousarray(rows.theta, float).reshape(count, self._buffers["theta"][0]),
            "tolerances": np.array([tolerances.rtol, tolerances.atol, tolerances.scaled]),
            "periods": self._table,
            "times": periods.times,
        }
        if rows.spans is not None:
            given["spans"] = np.ascontiguousarray(rows.spans, float).reshape(count, 2)
        buffers = {
            name: given[name] if name in given else np.empty(count * each + fixed)
            for name, (each, fixed) in self._buffers.items()
        }
        workspace = np.zeros((self._vectors + 1) * self._lanes)
        workspace = workspace[-workspace.ctypes.data % (8 * self._lanes) // 8 :]  # aligned for whole vectors
        addresses = [x.ctypes.data for x in (workspace, *buffers.values())]
        first = 0
        for size in periods.generations:
            self._solve(*addresses, count, first, count * size, budget, int("spans" in given))
            first += size
        assert self._fault is None or not workspace[self._fault], "The kernel used an index out of bounds."
        return (
            buffers["values"].reshape(count, len(periods.times) - 1, self._outputs),
            buffers["results"].reshape(count, len(periods.nodes), RESULTS),
        )


class BatchEngine:
    def __init__(self, task: Task, budgets: Budgets | None = None) -> None:
        self.task, self.budgets = task, budgets or Budgets()
        task.require_values()
        self._periods = Periods(task)
        self._system = System(task, self._periods)

    @cached_property
    def stiff(self) -> Compiled:
        return Compiled(self._system, self._periods, RODAS5P)

    @cached_property
    def explicit(self) -> Compiled:
        return Compiled(self._system, self._periods, TSIT5)

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        if rows.spans is not None:
            self.task.require_spans()
        if self.budgets.explicit and not rows.for_differences:
            values, results = self.explicit(rows, tolerances, self.budgets.explicit)
            if len(again := np.flatnonzero(results[:, :, STATUS].any(axis=1))):
                values[again], results[again] = self.stiff(rows[again], tolerances, self._budget(tolerances))
        else:
            values, results = self.stiff(rows, tolerances, self._budget(tolerances))
        statuses, status = results[:, :, STATUS], np.zeros(len(rows), np.int64)
        if statuses.any():
            status[:] = statuses[np.arange(len(rows)), (statuses != Status.SOLVED).argmax(axis=1)]
            values[status != Status.SOLVED] = np.nan
        fingerprints = results[:, :, FINGERPRINT][:, self._periods.paths].sum(axis=2)
        return Solution(values, status, fingerprints, results[:, :, STEPS].max(axis=1))

    def most_patience(self) -> float:
        return max(
            min(max(MOST_WORK / self.stiff.cost, MOST_STEPS[0]), MOST_STEPS[1]) / self.budgets.usual, 1
        )

    def _budget(self, tolerances: Tolerances) -> int:
        return int(self.budgets.usual * min(tolerances.patience, self.most_patience()))

    def budgets_for(self, probes: Rows, tolerances: Tolerances) -> Budgets:
        """Those that suit rows like the probes, of which the first is the most typical.

        They rest on counts and not on a clock, so that the same problem always gives the same numbers.
        """
        typical = self.stiff(probes[:1], tolerances, self._budget(tolerances))[1][0]
        steps = int(typical[:, STEPS].max(where=typical[:, STATUS] == Status.SOLVED, initial=0))
        usual = max(USUAL_STEPS, 20 * steps)
        if len(self._system.states) > SMALL or any(node.end == math.inf for node in self._periods.nodes):
            return Budgets(usual)
        limit = int(2 * steps * self.stiff.cost / self.explicit.cost) + 20
        tried = self.explicit(probes, tolerances, limit)[1]
        stiff = self.stiff(probes, tolerances, usual)[1][:, :, STEPS].sum(axis=1) * self.stiff.cost
        costs = tried[:, :, STEPS].sum(axis=1) * self.explicit.cost + tried[:, :, STATUS].any(axis=1) * stiff
        return Budgets(usual, limit if np.mean(costs / np.maximum(stiff, 1)) < 0.9 else 0)
