"""RoadRunner in processes of its own, so that it uses several cores and a hang or a crash costs one row.

The processes are plain subprocesses. Unlike those of multiprocessing, they never import the user's script,
and a Dask worker may start them.
"""

from __future__ import annotations

import atexit
import hashlib
import math
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Engine, Rows, Solution, Status
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.errors import Error

# A solve counts as hung after PATIENCE times the usual time of a row, and no sooner than SHORTEST_LIMIT.
PATIENCE = 200
SHORTEST_LIMIT = 5.0
FIRST_LIMIT = 600.0  # for the typical row, whose time is not yet known
SHORTEST_CHUNK, LONGEST_CHUNK = 1e-3, 0.25  # seconds: worth a message, and short enough to share out evenly
MOST_ENGINES = 32  # in one process


class Solvers:
    """A run's share of the solver processes: at most `count` are at work at once."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.threads = ThreadPoolExecutor(count, "sbml_infer-solver")
        self._busy: set[_Process] = set()
        self._aborted = False

    def ask(
        self, key: str, builder: bytes, job: tuple[Rows, Tolerances], limit: float
    ) -> tuple[Solution, float] | None:
        """The solution and the seconds that it took, or None if the process died."""
        for _ in range(3):
            process = _Process.idle_or_new()
            self._busy.add(process)
            try:
                self.check()
                if process.load(key, builder):
                    return process.ask(key, job, limit)
            finally:
                self._busy.discard(process)
                process.release()
        raise Error("Solver processes die while they load the model. If memory is short, use fewer workers.")

    def check(self) -> None:
        if self._aborted:
            raise CancelledError

    def abort(self) -> None:
        self._aborted = True
        for process in self._busy.copy():
            process.child.kill()


class Guard:
    """The engine that `build` makes, behind `solvers`. `shape` is that of one row's values.

    A solve may take `limit` seconds, or else a multiple of the usual time, at first the `typical` row's.
    """

    def __init__(
        self,
        build: Callable[[], Engine],
        shape: tuple[int, ...],
        typical: Floats,
        solvers: Solvers,
        limit: float | None = None,
    ) -> None:
        self._limit = limit
        self._build, self._shape, self._typical, self.solvers = build, shape, typical, solvers
        self._lock = threading.Lock()
        self._rows, self._seconds = 0, 0.0

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        values, status = np.full((len(rows), *self._shape), np.nan), np.full(len(rows), Status.CRASHED)
        solution = Solution(values, status, steps=np.zeros(len(rows)))
        if not len(rows):
            return solution
        usual = 0.0 if self._limit else self._usual_seconds(tolerances)
        limit = self._limit or max(SHORTEST_LIMIT, PATIENCE * usual) * min(max(tolerances.patience, 1), 6)
        work = usual * len(rows)
        count = min(self.solvers.count, max(int(work / SHORTEST_CHUNK), 1))
        count *= math.ceil(work / LONGEST_CHUNK / count) or 1

        def solved(chunk: np.ndarray) -> bool:
            if (answer := self._ask(rows[chunk], tolerances, limit)) is not None:
                solution.put(chunk, answer)
            return answer is not None

        chunks = np.array_split(np.arange(len(rows)), min(count, len(rows)))
        outcomes = list(self.solvers.threads.map(solved, chunks))
        # A row is given up only if it also fails alone, so a process killed from outside changes no result.
        suspects = [
            row for chunk, done in zip(chunks, outcomes, strict=True) if not done for row in chunk[:, None]
        ]
        list(self.solvers.threads.map(solved, [] if self._limit else suspects))
        self.solvers.check()
        return solution

    def _usual_seconds(self, tolerances: Tolerances) -> float:
        with self._lock:
            if not self._rows:
                answer = self.solvers.threads.submit(
                    self._ask, Rows(self._typical[None]), tolerances, FIRST_LIMIT
                ).result()
                self._rows += answer is None
        return self._seconds / self._rows

    def _ask(self, rows: Rows, tolerances: Tolerances, limit: float) -> Solution | None:
        answer = self.solvers.ask(*self._recipe, (rows, tolerances), limit)
        if answer is None:
            return None
        self._seconds += answer[1]
        self._rows += len(rows)
        return answer[0]

    @cached_property
    def _recipe(self) -> tuple[str, bytes]:
        builder = pickle.dumps(self._build)
        return hashlib.sha256(builder).hexdigest(), builder


class _Process:
    # Linux ends a solver when the thread that started it ends, so one lasting thread starts them all.
    _launcher = ThreadPoolExecutor(1, "sbml_infer-launcher")
    _idle: list[_Process] = []  # noqa: RUF012

    def __init__(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        launch = self._launcher.submit(
            subprocess.Popen,
            [sys.executable, "-P", "-m", "sbml_infer.engines.roadrunner.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            # Ctrl-C is the parent's to handle. Each of these is ignored where the other applies.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        try:
            self.child = launch.result()
        except OSError as error:
            raise Error(f"Cannot start a solver process ({error.strerror}). Try fewer workers.") from None
        self._keys: set[str] = set()

    @classmethod
    def idle_or_new(cls) -> _Process:
        while True:
            try:
                process = cls._idle.pop()
            except IndexError:
                return cls()
            if process.child.poll() is None:
                return process
            process._end()

    def load(self, key: str, builder: bytes) -> bool:
        if key not in self._keys and self.ask(key, builder, None):
            self._keys.add(key)
        return key in self._keys

    def ask(self, *request: Any) -> Any:
        assert self.child.stdin and self.child.stdout
        try:
            pickle.dump(request, self.child.stdin)
            self.child.stdin.flush()
            answer = pickle.load(self.child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._end()
            return None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def release(self) -> None:
        if len(self._keys) < MOST_ENGINES:
            self._idle.append(self)
        else:
            self._end()

    def _end(self) -> None:
        self.child.kill()
        with suppress(OSError), self.child:  # closes the pipes and waits
            pass

    @classmethod
    def end_idle(cls) -> None:
        while cls._idle:
            cls._idle.pop()._end()

    @classmethod
    def forget(cls) -> None:
        """A forked child has neither the launcher's thread nor a right to its parent's solvers."""
        cls._launcher, cls._idle = ThreadPoolExecutor(1, "sbml_infer-launcher"), []


atexit.register(_Process.end_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Process.forget)
