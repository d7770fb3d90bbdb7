"""Chooses an engine and a tolerance by probing, and sees each row through to an answer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines import steady
from sbml_infer.engines.complements import with_complements
from sbml_infer.engines.differences import Differences
from sbml_infer.engines.managed import ManagedEngine
from sbml_infer.engines.precautions import refuse_passing_equalities
from sbml_infer.engines.referee import Setting, referee
from sbml_infer.engines.roadrunner.guard import Solvers
from sbml_infer.engines.task import Engine, Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import LEAST_SCALE, ROADRUNNER_PATIENCE, RTOL, Tolerances
from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.calculus import STEPWISE
from sbml_infer.model.expression import has_operation
from sbml_infer.model.usage import stated_math

if TYPE_CHECKING:
    from sbml_infer.engines.batch.engine import BatchEngine, Budgets

CHECK_SECONDS = 20.0  # after which RoadRunner counts as hung in a probe or an audit
LONG = {"roadrunner": 4000, "batch": 3000}  # steps, beyond which a row is solved again more tightly
# A row with an output that never rises above so many absolute tolerances is solved again, so much deeper.
FAINT, DEEPER = {"roadrunner": 1e6, "batch": 1e5}, 1e-12
# Descents on the published problems take as many iterations with derivatives at so many times the tolerance.
# With fewer directions, that does not repay the extra solve.
ROUGHNESS, ROUGH_DIRECTIONS = 100.0, 5


@dataclass(frozen=True)
class Decision:
    """All that was learnt from probing, so that a worker or a later run need not probe again."""

    setting: Setting
    reason: str
    budgets: Budgets | None = None  # None where the batch engine is not to be used


class AutoEngine(ManagedEngine):
    def __init__(
        self,
        task: Task,
        probes: Floats,
        request: str,
        rtol: float | None,
        atol: float | None,
        decision: Decision | None = None,
    ) -> None:
        """`probes` are typical rows of parameters."""
        refuse_passing_equalities(task.model)
        task = with_complements(task)
        super().__init__(task, partial(_roadrunner, task), task.filled(probes[0]), request)
        self.rtol, self.atol = rtol, atol
        self._tolerances = {Setting(name): Tolerances.of(name, rtol, atol) for name in RTOL}
        self.decision = decision or Decision(Setting("roadrunner"), "it was asked for")
        if not decision and request != "roadrunner":
            self._decide(Rows(task.filled(probes)))
        self.setting = self.decision.setting  # a run departs from it, and its audit may tighten it for good

    @property
    def name(self) -> str:
        return self.setting.engine

    @property
    def reason(self) -> str:
        return (
            self.decision.reason
            if self.name == self.decision.setting.engine
            else "a run's audit found it right"
        )

    @cached_property
    def batch(self) -> BatchEngine:
        from sbml_infer.engines.batch.engine import BatchEngine

        return BatchEngine(self.task, self.decision.budgets)

    @contextmanager
    def using(self, setting: Setting) -> Iterator[None]:
        before, self.setting = self.setting, setting
        try:
            yield
        finally:
            self.setting = before

    def guarded_if_needed(self) -> AbstractContextManager[None]:
        """For a few checks on RoadRunner. Smooth equations keep to CVODE's limit, and need no process."""
        equations = self.task.model.equations
        may_hang = equations.events or has_operation(stated_math(equations), *STEPWISE, "delay")
        return self.guarded(Solvers(1), CHECK_SECONDS) if may_hang else nullcontext()

    def tolerances(self, setting: Setting | None = None) -> Tolerances:
        setting = setting or self.setting
        if (known := self._tolerances.get(setting)) is None:
            usual = self._tolerances[Setting(setting.engine)]
            known = self._tolerances[setting] = usual.adjusted(setting.tightening, setting.patience)
        return known

    def most_patience(self) -> float:
        """Beyond it, a row gets no more steps."""
        return max(self.batch.most_patience(), 2) if self.name == "batch" else ROADRUNNER_PATIENCE

    def others(self) -> list[str]:
        """The engines that can check the one in use."""
        return [name for name in RTOL if name != self.name and (name != "batch" or self.decision.budgets)]

    def solve(self, theta: Floats | Rows, setting: Setting | None = None) -> Solution:
        rows, setting = theta if isinstance(theta, Rows) else Rows(theta), setting or self.setting
        solution = self.solve_with(setting, rows)
        has_second = setting.patience > 1 and (self.request, setting.engine) == ("auto", "batch")
        if not (has_second and np.count_nonzero(solution.status)):
            return self._count(solution)
        # A row that blew up, or used all its steps, would only do so again at a far higher cost.
        if len(retry := np.flatnonzero(solution.status == Status.STALLED)):
            solution.put(retry, self.solve_with(replace(setting, engine="roadrunner"), rows[retry]))
        return self._count(solution, len(retry))

    def solve_with(self, setting: Setting, rows: Rows) -> Solution:
        """On one engine alone, and without counting."""
        engine: Engine = self.batch if setting.engine == "batch" else self.reference
        tolerances = self.tolerances(setting)
        if self.task.effects:
            rows = replace(rows, theta=self.task.filled(rows.theta))
        solution = engine.solve(rows, tolerances)

        def refine(chosen: Ints, finer: Tolerances) -> None:
            again = engine.solve(rows[chosen], finer)
            solved = np.flatnonzero(again.status == Status.SOLVED)  # rounding noise cannot be resolved
            solution.put(chosen[solved], again[solved])

        # Errors add up over many steps. A run leaves that to its audit, since most of its rows do not count.
        is_final = setting.tightening == 1 and setting.patience == math.inf and not self.rtol
        many = LONG[setting.engine]
        if is_final and solution.steps is not None and np.count_nonzero(solution.steps > many):
            levels = np.digitize(solution.steps * (solution.status == 0), [many, 10 * many])
            for level in np.unique(levels[levels > 0]).tolist():
                refine(np.flatnonzero(levels == level), tolerances.adjusted(1e-2**level, math.inf))
        if tolerances.scaled:
            floor = tolerances.atol * LEAST_SCALE[setting.engine] * FAINT[setting.engine]
            if len(faint := _faint(solution.values, floor)):
                refine(faint, replace(tolerances, atol=tolerances.atol * DEEPER, patience=1))
        return solution

    def differentiate(
        self, theta: Floats, differences: Differences, rough: bool = False
    ) -> tuple[Solution, Floats]:
        """The solution, and its derivatives along the directions of `differences`.

        Derivatives that only steer a search may be `rough`. The solution is as exact as ever.
        """

        def at(setting: Setting, theta: Floats) -> tuple[Solution, Floats]:
            def solve(points: Floats) -> Solution:
                return self.solve(Rows(points, for_differences=True), setting)

            return differences(solve, theta, self.tolerances(setting).rtol, narrow=self.name == "batch")

        is_worthwhile = self.name == "batch" and len(differences.moved) >= ROUGH_DIRECTIONS and not self.rtol
        if not (rough and is_worthwhile):
            return at(self.setting, theta)
        solution = self.solve(theta)
        loose, slopes = at(replace(self.setting, tightening=self.setting.tightening * ROUGHNESS), theta)
        if len(again := np.flatnonzero(loose.status != solution.status)):
            slopes[again] = at(self.setting, theta[again])[1]
        return solution, slopes

    def explain(self, status: Status, theta: Floats) -> str:
        """Why the row `theta` has this status."""
        if status != Status.NO_STEADY_STATE:
            return status.explanation
        task = steady.approach(self.task)
        follower = AutoEngine(
            task, theta[None], "batch" if self.decision.budgets else "roadrunner", None, None
        )
        restless = steady.restless(task, follower.solve(theta[None]).values[0])
        return status.explanation + (f", since {listing(restless)} did not come to rest" if restless else "")

    def _decide(self, probes: Rows) -> None:
        fast = Setting("batch")
        try:
            budgets = self.batch.budgets = self.batch.budgets_for(probes, self.tolerances(fast))
        except Unsupported as refusal:
            if self.request == "batch":
                raise Unsupported(f"The batch engine cannot solve {refusal}. Use engine='auto'.") from None
            self.decision = Decision(Setting("roadrunner"), f"the batch engine cannot solve {refusal}")
            return
        self.decision = Decision(fast, "it was asked for", budgets)
        if self.request == "auto":
            with self.guarded_if_needed():
                self.decision = Decision(*self._compare(probes), budgets)

    def _compare(self, probes: Rows) -> tuple[Setting, str]:
        """At the first two probes that the batch engine solves, and at the typical one in any case."""
        fast, usual = self.decision.setting, self.tolerances(self.decision.setting)
        status = self.solve_with(replace(fast, patience=1), probes).status
        probes = probes[np.union1d([0], np.flatnonzero(status == Status.SOLVED)[:2])[:2].astype(int)]
        has_hung = False

        @cache
        def measure(setting: Setting) -> Floats:
            nonlocal has_hung
            if setting.engine == "roadrunner" and has_hung:
                return np.full_like(measure(fast), np.nan)
            solution = self.solve_with(
                setting if setting.engine == "batch" else replace(setting, patience=1), probes
            )
            has_hung |= Status.CRASHED in solution.status
            return solution.values

        def agree(found: Floats, expected: Floats) -> Bools:
            sizes = np.nan_to_num(np.abs(expected), posinf=0).max(axis=1, keepdims=True)
            # An output that stays twelve orders of magnitude below the largest may be rounding noise.
            noise = np.minimum(1e-12 * sizes.max(axis=2, keepdims=True, initial=0), 100 * usual.atol)
            slack = max(1e-3, 300 * usual.rtol) * sizes + noise + 100 * (self.atol or 0)
            is_close = np.isclose(found, expected, rtol=0, atol=slack, equal_nan=True).all(axis=(1, 2))
            return np.asarray(is_close & ~np.isnan(expected).all(axis=(1, 2)))

        if not self.task.outputs or agree(measure(fast), measure(Setting("roadrunner"))).all():
            return fast, "it matched RoadRunner at probe points"
        ruling = referee(fast, ["roadrunner"], measure, agree)
        if ruling.setting.engine != "batch":
            return ruling.setting, "the batch engine disagreed with it at a probe point, and it converged"
        if np.isnan(ruling.truth).all():
            return fast, "neither engine converged at a probe point"
        tighter = "" if ruling.was_right else f" {1 / ruling.setting.tightening:,.0f} times tighter,"
        return ruling.setting, f"it gave{tighter} what the engines converged to at probe points"


def _roadrunner(task: Task) -> Engine:
    from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine

    return RoadRunnerEngine(task)


def _faint(values: Floats, floor: float) -> Ints:
    """The rows in which some output is not 0, yet stays below `floor`."""
    # A few times clear nearly all rows, at a fraction of the cost.
    stride = -(-values.shape[1] // 6) or 1
    rows, outputs = (np.einsum("rto->ro", np.abs(values[:, stride::stride])) < 6 * floor).nonzero()
    if not len(rows):
        return rows
    peaks = np.abs(values[rows, :, outputs]).max(axis=1, initial=0)
    return np.unique(rows[(peaks > 0) & (peaks < floor)])
