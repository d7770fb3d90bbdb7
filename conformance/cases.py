"""Runs cases in processes of their own, so that a crash or a hang is a verdict like any other."""

from __future__ import annotations

import multiprocessing
import queue
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sbml_infer as si

SECONDS = 120  # of processor time, for one case


class Verdict(NamedTuple):
    kind: Literal["right", "refused", "wrong", "undecided"]  # undecided: no reference can be trusted
    detail: str = ""


RIGHT = Verdict("right")
Verdicts = dict[str, Verdict]  # by what was checked, such as an engine


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    check: Callable[[Any], Verdicts]
    argument: Any  # such as the case's file
    seconds: float = SECONDS


def judge(attempt: Callable[[], str | None], refusals: type[Exception] = si.Unsupported) -> Verdict:
    """`attempt` returns what is wrong with its result, if anything."""
    try:
        fault = attempt()
    except refusals as refusal:
        return Verdict("refused", str(refusal))
    except Exception as error:
        return Verdict("wrong", f"{type(error).__name__}: {error}")
    return Verdict("wrong", fault) if fault else RIGHT


def run(cases: Sequence[Case], workers: int) -> Iterator[tuple[Case, Verdicts, float]]:
    """Each case with its verdicts and its processor seconds."""

    def new_worker() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()
    for _ in range(workers):
        idle.put(new_worker())

    def isolated(case: Case) -> tuple[Case, Verdicts, float]:
        worker = idle.get()
        try:
            return case, *worker.submit(_timed, case).result()
        except BrokenExecutor:
            worker = new_worker()
            return case, {"process": Verdict("wrong", f"crashed, or ran for {case.seconds:g} seconds")}, 0.0
        except Exception as error:
            return case, {"process": Verdict("wrong", f"the check failed: {error!r}")}, 0.0
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(workers) as threads:
        yield from threads.map(isolated, cases)
    while not idle.empty():
        idle.get().shutdown()


def _timed(case: Case) -> tuple[Verdicts, float]:
    started = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, case.seconds)  # ends the process, even inside a solver
    return case.check(case.argument), time.process_time() - started
