"""An engine for a task with some parameters held, which compiles nothing of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sbml_infer.arrays import Bools, Floats
from sbml_infer.engines.auto import AutoEngine, Decision
from sbml_infer.engines.managed import ManagedEngine
from sbml_infer.engines.referee import Setting
from sbml_infer.engines.task import Engine, Rows, Solution, Status

if TYPE_CHECKING:
    from sbml_infer.engines.batch.engine import BatchEngine


class HeldEngine(AutoEngine):
    """Rows give the `free` parameters of `whole`, and `row` the others.

    It begins with the settings that `whole` has, and its solves count there too. So a run of the whole
    problem can work with such engines, and a run of several variants can treat each by itself.
    """

    def __init__(self, whole: AutoEngine, row: Floats, free: Bools, decision: Decision | None) -> None:
        ManagedEngine.__init__(self, whole.task, whole._build, whole._typical, whole.request)
        self._whole, self._row, self._free = whole, row, free
        self.rtol, self.atol, self._tolerances = whole.rtol, whole.atol, whole._tolerances
        self.decision = decision or whole.decision
        self.setting = decision.setting if decision else whole.setting
        self.threads, self.deadline = whole.threads, whole.deadline

    @property
    def batch(self) -> BatchEngine:
        return self._whole.batch

    @property
    def reference(self) -> Engine:
        return self._guard or self._whole.reference

    def solve_with(self, setting: Setting, rows: Rows) -> Solution:
        return super().solve_with(setting, replace(rows, theta=self._filled(rows.theta)))

    def explain(self, status: Status, theta: Floats) -> str:
        return self._whole.explain(status, self._filled(theta[None])[0])

    def _filled(self, theta: Floats) -> Floats:
        rows = np.tile(self._row, (len(theta), 1))
        rows[:, self._free] = theta
        return rows

    def _count(self, solution: Solution, retried: int = 0) -> Solution:
        return super()._count(self._whole._count(solution, retried), retried)
