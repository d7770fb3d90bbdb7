"""Solves differential equations for many rows at once, by the method and within the steps that suit them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbml_infer.engines.batch import machine
from sbml_infer.engines.batch.compiled import Compiled
from sbml_infer.engines.batch.control import STATUS, STEPS
from sbml_infer.engines.batch.integration import Integration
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


class BatchEngine:
    def __init__(self, task: Task, budgets: Budgets | None = None) -> None:
        self.task, self.budgets = task, budgets or Budgets()
        self._periods = Periods(task)
        self._system = System(task, self._periods)

    @cached_property
    def stiff(self) -> Compiled:
        return self._compile(RODAS5P)

    @cached_property
    def explicit(self) -> Compiled:
        return self._compile(TSIT5)

    def _compile(self, tableau: Tableau) -> Compiled:
        # Two registers' worth of lanes hide latency in a small model, but crowd the cache in a large one.
        lanes = min(machine.register_lanes() * (2 if len(self._system.states) <= TINY else 1), 8)
        return Compiled(Integration(self._system, self._periods, tableau, lanes))

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        if rows.spans is not None:
            self.task.require_spans()
        if self.budgets.explicit and not rows.for_differences:
            values, results = self.explicit(rows, tolerances, self.budgets.explicit)
            if np.count_nonzero(results[:, :, STATUS]):
                again = np.flatnonzero(results[:, :, STATUS].any(axis=1))
                values[again], results[again] = self.stiff(rows[again], tolerances, self._budget(tolerances))
        else:
            values, results = self.stiff(rows, tolerances, self._budget(tolerances))
        return self.stiff.solution(rows, values, results)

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
