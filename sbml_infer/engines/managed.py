"""What a run needs of a problem's engine: a count of its solves, and a say in where they happen."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.guard import Guard, Solvers
from sbml_infer.engines.task import Engine, Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.host import cpu_count

MOST_REACTIONS = 2_000_000  # in one stochastic run: beyond this, the many runs of ABC would take days


@dataclass
class Tally:
    rows: int = 0
    retried: int = 0
    failures: Counter[Status] = field(default_factory=Counter)


class ManagedEngine:
    """`build` makes its RoadRunner engine, here or in another process. `typical` is a row of parameters."""

    def __init__(self, task: Task, build: Callable[[], Engine], typical: Floats) -> None:
        self.task, self._build, self._typical = task, build, typical
        self.tally, self.threads = Tally(), cpu_count()
        self._guard: Guard | None = None
        self._lock = threading.Lock()

    @property
    def reference(self) -> Engine:
        return self._guard or self._local

    @cached_property
    def _local(self) -> Engine:
        return self._build()

    @contextmanager
    def guarded(self, solvers: Solvers, limit: float | None = None) -> Iterator[None]:
        """Meanwhile RoadRunner runs in the processes of `solvers`, where a hang costs one row."""
        before, shape = self._guard, (self.task.offsets[-1], len(self.task.outputs))
        self._guard = before or Guard(self._build, shape, self._typical, solvers, limit)
        try:
            yield
        finally:
            self._guard = before

    def _count(self, solution: Solution, retried: int = 0) -> Solution:
        with self._lock:
            self.tally.rows += len(solution.status)
            self.tally.retried += retried
            if solution.status.any():
                self.tally.failures.update(map(Status, solution.status[solution.status != 0]))
        return solution


class StochasticEngine(ManagedEngine):
    name, reason = "roadrunner", "the model is read as stochastic, by Gillespie's method"

    def __init__(self, task: Task, typical: Floats) -> None:
        from sbml_infer.engines.roadrunner.gillespie import GillespieEngine

        super().__init__(task, partial(GillespieEngine, task, MOST_REACTIONS), typical)
        self._local = self._build()  # refuses now what cannot be counted

    def solve(self, theta: Floats, rng: np.random.Generator) -> Solution:
        rows = Rows(theta, seeds=rng.integers(2**32, size=len(theta)))
        return self._count(self.reference.solve(rows, Tolerances.of("roadrunner")))
