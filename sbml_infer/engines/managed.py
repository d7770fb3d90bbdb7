"""What a run needs of a problem's engine: a count of its solves, and a say in where they happen."""

from __future__ import annotations

import math
import os
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.guard import Guard, Solvers
from sbml_infer.engines.task import Engine, Solution, Status, Task
from sbml_infer.errors import unknown
from sbml_infer.host import cpu_count

T = TypeVar("T")

ENGINES = ("auto", "roadrunner", "batch")
BLOCK_NUMBERS = 2**17  # so that a block's arrays stay in the processor's cache
BLOCK_JOBS, MOST_NUMBERS = 256, 2**24  # but it keeps the lanes full, as far as memory allows
THREAD_SECONDS = 3e-4  # less work than this does not repay waking a thread
BLOCK_SECONDS = 1.0  # under a deadline, since the clock is read only between blocks


class OutOfTime(BaseException):
    """A run's time is up. As with Ctrl-C, no method should catch this."""


@dataclass
class Tally:
    rows: int = 0
    retried: int = 0
    failures: Counter[Status] = field(default_factory=Counter)


class ManagedEngine(ABC):
    """`build` makes its RoadRunner engine, here or in another process. `typical` is a row of parameters."""

    def __init__(self, task: Task, build: Callable[[], Engine], typical: Floats, request: str) -> None:
        if request not in ENGINES:
            raise unknown(request, ENGINES, "an engine")
        self.task, self._build, self._typical, self.request = task, build, typical, request
        self._seconds_per_solve = 0.0
        self.tally, self.threads, self.deadline = Tally(), cpu_count(), math.inf
        self._guard: Guard | None = None
        self._lock = threading.Lock()

    @property
    @abstractmethod
    def name(self) -> str:
        """Of the engine in use."""

    @property
    def reference(self) -> Engine:
        return self._guard or self._local

    @cached_property
    def _local(self) -> Engine:
        return self._build()

    @contextmanager
    def guarded(self, solvers: Solvers, limit: float | None = None) -> Iterator[None]:
        """Meanwhile RoadRunner runs in the processes of `solvers`, where a hang costs one row."""
        before = self._guard
        self._guard = before or self._behind(solvers, limit)
        try:
            yield
        finally:
            self._guard = before

    def follow(self, leader: ManagedEngine) -> None:
        """Work within the leader's run, if there is one: count for it, and use its processes and its time."""
        if time.monotonic() > leader.deadline:
            raise OutOfTime
        with self._lock:
            solvers = leader._guard and leader._guard.solvers
            if solvers is not (self._guard and self._guard.solvers):
                self._guard = self._behind(solvers) if solvers else None
        self.tally, self._lock = leader.tally, leader._lock

    def _behind(self, solvers: Solvers, limit: float | None = None) -> Guard:
        shape = self.task.offsets[-1], len(self.task.outputs)
        return Guard(self._build, shape, self._typical, solvers, limit)

    def in_blocks(self, function: Callable[[slice], T], rows: int, width: int, solves: int = 1) -> list[T]:
        """`function` of consecutive slices of the rows. A row needs `solves` solves of `width` numbers."""
        if rows <= 1:
            return [function(slice(rows))]
        numbers, jobs = width * solves, solves * len(self.task.experiments)
        size = max(BLOCK_NUMBERS // numbers, min(math.ceil(BLOCK_JOBS / jobs), MOST_NUMBERS // numbers), 1)
        if self.deadline < math.inf and self._seconds_per_solve:
            size = min(size, math.ceil(BLOCK_SECONDS / self._seconds_per_solve / solves))
        blocks = max(math.ceil(rows / size), 1)
        worthwhile = max(blocks, int(rows * solves * self._seconds_per_solve / THREAD_SECONDS))
        threads = max(min(self.threads if self.name == "batch" else 1, rows, worthwhile), 1)
        blocks = math.ceil(blocks / threads) * threads
        slices = [slice(rows * i // blocks, rows * (i + 1) // blocks) for i in range(blocks)]

        def in_time(block: slice) -> T:
            if time.monotonic() > self.deadline:
                raise OutOfTime
            return function(block)

        if threads > 1:
            return list(_pool(self.threads, os.getpid()).map(in_time, slices))
        started = time.perf_counter()
        results = list(map(in_time, slices))
        self._seconds_per_solve = (time.perf_counter() - started) / max(rows * solves, 8)
        return results

    def _count(self, solution: Solution, retried: int = 0) -> Solution:
        with self._lock:
            self.tally.rows += len(solution.status)
            self.tally.retried += retried
            if np.count_nonzero(solution.status):
                self.tally.failures.update(map(Status, solution.status[solution.status != 0]))
        return solution


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(threads, "sbml_infer")
