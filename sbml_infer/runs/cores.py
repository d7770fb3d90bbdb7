"""This machine's cores. Threads serve both engines: one releases the GIL, the other is in processes."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any, Self

from threadpoolctl import threadpool_limits

from sbml_infer.engines.roadrunner.guard import Solvers
from sbml_infer.errors import Error, quoted
from sbml_infer.host import cpu_count
from sbml_infer.methods.target import Subject
from sbml_infer.runs.subject import Counts, Meter, engines_of


def local_count(workers: object, subject: Subject) -> int:
    """By default, what affinity and container limits allow; one for a target that is plain Python."""
    if workers is None or is_client(workers):
        return cpu_count() if engines_of(subject) else 1
    if not (isinstance(workers, Integral) and int(workers) >= 1):
        raise Error(
            f"workers={quoted(workers)}: give a number of cores, 1 or more, or a Dask client, "
            "as from cluster.get_client()."
        )
    return int(workers)


def is_client(workers: object) -> bool:
    """Dask is optional, and whoever has a client has imported it."""
    dask = sys.modules.get("distributed")
    return dask is not None and isinstance(workers, dask.Client)


class Cores:
    """While it is open, the subject's engines use `count` cores, and BLAS one: its threads would compete with
    ours, and its sums depend on their number."""

    def __init__(self, subject: Subject, count: int) -> None:
        self.subject, self.count = subject, count
        self._engines = engines_of(subject)
        self._meter = Meter(self._engines)
        self._solvers = Solvers(count)
        self._threads = ThreadPoolExecutor(count, "sbml_infer-block")
        self._undo = ExitStack()
        self._imported, self._deadline = 0, math.inf

    def __enter__(self) -> Self:
        for engine in self._engines.values():
            self._undo.callback(setattr, engine, "threads", engine.threads)
            self._undo.enter_context(engine.guarded(self._solvers))
        self.share(self.count)
        self.limit_blas()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._undo:
            if kind is not None:
                self._solvers.abort()
                self.stop_at(-math.inf)  # or other threads would finish their blocks, however long
            self._threads.shutdown(cancel_futures=True)

    def spread(self, function: Callable[[Any, Any], Any], blocks: Sequence[Any]) -> list[Any]:
        if self.count == 1 or len(blocks) <= 1:
            return [function(self.subject, block) for block in blocks]
        self.share(1 if len(blocks) >= self.count else self.count)
        try:
            return list(self._threads.map(partial(function, self.subject), blocks))
        finally:
            self.share(self.count)

    def stop_at(self, deadline: float) -> None:
        """From then on, by the monotonic clock, work raises `OutOfTime`, also in the middle of a block."""
        self._deadline = deadline
        for engine in self._engines.values():
            self._undo.callback(setattr, engine, "deadline", engine.deadline)
            engine.deadline = deadline

    def counts(self) -> Counts:
        """The solves since the last call."""
        return self._meter.take()

    def share(self, threads: int) -> None:
        """How many threads one call of the batch engine may use."""
        for engine in self._engines.values():
            engine.threads = threads

    def limit_blas(self) -> None:
        """Call it often: SciPy loads a BLAS of its own, whenever a method first imports it."""
        if self._imported != len(sys.modules):
            self._undo.enter_context(threadpool_limits(1))
            self._imported = len(sys.modules)
