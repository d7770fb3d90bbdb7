"""Chooses an engine, checks the fast one against RoadRunner, and falls back on RoadRunner row by row."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from loky import cpu_count

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Engine, Solution, Status, Task, Tolerances
from sbml_infer.engines.tolerances import pilot, scales_from, tolerances
from sbml_infer.errors import Unsupported, unknown

if TYPE_CHECKING:
    from sbml_infer.engines.batch.engine import BatchEngine

T = TypeVar("T")

ENGINES = ("auto", "roadrunner", "batch")
BLOCK_NUMBERS = 2**17  # so that a block's arrays stay in the processor's cache
BLOCK_JOBS, MOST_NUMBERS = 256, 2**24  # but it keeps the lanes full, as far as memory allows
THREAD_SECONDS = 3e-4  # less work than this does not repay waking a thread


@dataclass(frozen=True)
class Decision:
    """All that was learnt from probing, so that a worker or a later run need not probe again."""

    name: str
    reason: str
    scales: dict[str, float]
    step_limits: tuple[int, ...] = ()  # of the batch engine's stiff and explicit methods


@dataclass
class Tally:
    rows: int = 0
    retried: int = 0
    failures: Counter[Status] = field(default_factory=Counter)


class AutoEngine:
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
        if request not in ENGINES:
            raise unknown(request, ENGINES, "an engine")
        self.task, self.request, self.rtol, self.atol = task, request, rtol, atol
        self.tally = Tally()
        self.threads = cpu_count()
        self._lock = threading.Lock()
        self._seconds_per_solve = 0.0
        self._scales = decision.scales if decision else self._pilot(probes)
        self.decision = decision or self._decide(probes)
        self.name, self.reason = self.decision.name, self.decision.reason
        self.tolerances = tolerances(self.name, rtol, atol, self._scales)

    @cached_property
    def reference(self) -> Engine:
        from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine

        return RoadRunnerEngine(self.task, tolerances("roadrunner", self.rtol, self.atol, self._scales))

    @cached_property
    def batch(self) -> BatchEngine:
        from sbml_infer.engines.batch.engine import BatchEngine

        return BatchEngine(self.task, tolerances("batch", self.rtol, self.atol, self._scales))

    def solve(self, theta: Floats, smooth: bool = False) -> Solution:
        """`smooth` asks for steps that suit differences."""
        retry = np.empty(0, int)
        if self.name == "roadrunner":
            solution = self.reference.solve(theta)
        else:
            solution = self.batch.solve(theta, *self.decision.step_limits[: 1 if smooth else 2])
            # A row that blew up, or used its budget of steps, would only do so again at a far higher cost.
            if self.request == "auto" and len(retry := np.flatnonzero(solution.status == Status.STALLED)):
                second = self.reference.solve(theta[retry])
                solution.values[retry], solution.status[retry] = second.values, second.status
                assert solution.fingerprints is not None
                solution.fingerprints[retry] = np.nan
        with self._lock:
            self.tally.rows += len(theta)
            self.tally.retried += len(retry)
            if solution.status.any():
                self.tally.failures.update(map(Status, solution.status[solution.status != 0]))
        return solution

    def in_blocks(self, function: Callable[[slice], T], rows: int, width: int, solves: int = 1) -> list[T]:
        """`function` of consecutive slices of the rows. A row needs `solves` solves of `width` numbers."""
        numbers, jobs = width * solves, solves * len(self.task.experiments)
        size = max(BLOCK_NUMBERS // numbers, min(math.ceil(BLOCK_JOBS / jobs), MOST_NUMBERS // numbers), 1)
        blocks = max(math.ceil(rows / size), 1)
        worthwhile = max(blocks, int(rows * solves * self._seconds_per_solve / THREAD_SECONDS))
        threads = max(min(self.threads if self.name == "batch" else 1, rows, worthwhile), 1)
        blocks = math.ceil(blocks / threads) * threads
        slices = [slice(rows * i // blocks, rows * (i + 1) // blocks) for i in range(blocks)]
        if threads > 1:
            return list(_pool(self.threads, os.getpid()).map(function, slices))
        started = time.perf_counter()
        results = list(map(function, slices))
        self._seconds_per_solve = (time.perf_counter() - started) / max(rows * solves, 8)
        return results

    def _pilot(self, probes: Floats) -> dict[str, float]:
        from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine

        if self.atol or not self.task.model.equations.evolving:
            return {}
        task = pilot(self.task)

        def look(atol: float) -> dict[str, float]:
            return scales_from(task, RoadRunnerEngine(task, Tolerances(1e-4, atol)).solve(probes[:1]).values)

        scales = look(1e-8)
        # Where every value is tiny, the first look was too coarse to tell how tiny.
        largest = max(scales.get(output.name, 1) for output in task.outputs)
        return look(1e-8 * largest) if largest < 1e-3 else scales

    def _decide(self, probes: Floats) -> Decision:
        if self.request == "roadrunner":
            return Decision("roadrunner", "it was asked for", self._scales)
        try:
            limits = self.batch.step_limits(probes)
        except Unsupported as refusal:
            if self.request == "batch":
                raise Unsupported(f"The batch engine cannot solve {refusal}. Use engine='auto'.") from None
            return Decision("roadrunner", f"the batch engine cannot solve {refusal}", self._scales)
        if self.request == "batch":
            return Decision("batch", "it was asked for", self._scales, limits)
        if objection := self._objection(probes, limits):
            return Decision("roadrunner", objection, self._scales)
        return Decision("batch", "it matched RoadRunner at probe points", self._scales, limits)

    def _objection(self, probes: Floats, limits: tuple[int, int]) -> str | None:
        """Compare the engines at the first two probes that RoadRunner solves."""
        compared = 0
        for probe in probes[:, None]:
            if compared < 2 and (reference := self.reference.solve(probe)).status[0] == Status.SOLVED:
                compared += 1
                expected, found = reference.values[0], self.batch.solve(probe, *limits).values[0]
                sizes = np.nan_to_num(np.abs(expected), posinf=0).max(axis=0)
                used = self.batch.tolerances
                slack = max(1e-3, 300 * used.rtol) * sizes + 100 * used.atol * min(
                    used.scales.values(), default=1
                )
                if not np.isclose(found, expected, rtol=0, atol=slack, equal_nan=True).all():
                    return "the batch engine disagreed with it at a probe point"
        return None if compared else "it solved no probe point against which to check the batch engine"


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(threads, "sbml_infer")
