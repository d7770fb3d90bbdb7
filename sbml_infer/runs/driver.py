"""Runs any method to its end, or to wherever it is stopped."""

from __future__ import annotations

import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, TypedDict

import numpy as np

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.runs.folder import Numbered, OpenFolder, open_folder
from sbml_infer.methods.method import Method
from sbml_infer.methods.target import AllFailed
from sbml_infer.results.result import Result
from sbml_infer.runs.checkpoint import Checkpoint, Plan, versions
from sbml_infer.runs.display import is_interactive, progress_bar, say
from sbml_infer.runs.start import origin, starting_rows
from sbml_infer.runs.subject import engines_of, require_solves, total
from sbml_infer.runs.workers.choice import local_count, open_workers
from sbml_infer.runs.workers.local import Cores

HOPELESS = 5000  # rows that all failed, after which a run gives up


class RunOptions(TypedDict, total=False):
    start: Any
    seed: int | None
    out: str | PathLike[str] | Numbered | None
    workers: Any
    progress: bool


def run(
    method: Method,
    subject: Any,
    start: Any = None,
    seed: int | None = None,
    out: str | PathLike[str] | Numbered | None = None,
    workers: Any = None,
    progress: bool = True,
    **others: Any,
) -> Any:
    """A stopped run returns its result at a prompt. In a script, which must not go on as if nothing had
    happened, the KeyboardInterrupt or SystemExit passes through and carries it as `.result`."""
    if isinstance(method, type) or not hasattr(method, "step"):
        raise Error(
            f"method={method!r}: give a method's settings, such as si.Annealing(), with the brackets."
        )
    for name in others:
        if hasattr(method, name):
            raise Error(
                f"'{name}' is a setting of the method: method=si.{type(method).__name__}({name}=...)."
            )
        raise unknown(name, RunOptions.__annotations__, "an option of a run")
    if not (seed is None or (isinstance(seed, Integral) and seed >= 0)):
        raise Error(f"seed={seed!r}: give a whole number, 0 or more.")
    cores = local_count(workers, subject)
    plan = Plan(
        method,
        secrets.randbits(32) if seed is None else int(seed),
        starting_rows(start, subject),
        origin(start),
        tuple(engine.name for engine in engines_of(subject).values()),
    )
    opened = nullcontext() if out is None else open_folder(out, subject, plan, seed is not None)
    with opened as folder, _terminable():
        course = _Course(plan, subject, folder, progress)
        if folder and folder.finished:
            return course.stored(folder, *folder.finished)
        try:
            with open_workers(workers, subject) as team:
                course.advance(team)
            return course.conclude(cores)
        except AllFailed:
            if folder:
                folder.discard()
            raise
        except (KeyboardInterrupt, SystemExit) as stop:
            if course.now is None:
                raise
            if folder:
                say(f"Stopped, and saved in {folder.path}.")
            result = course.result or course.conclude_early(cores)
            if result and isinstance(stop, KeyboardInterrupt) and is_interactive():
                return result
            stop.result = result  # type: ignore[union-attr]
            raise


class _Course:
    """One process's part of a run."""

    def __init__(self, plan: Plan, subject: Any, folder: OpenFolder | None, progress: bool) -> None:
        self.subject, self.folder, self.progress = subject, folder, progress
        self.now = _resumed(folder.checkpoint, plan) if folder and folder.checkpoint else None
        self.plan = self.now.plan if self.now else plan
        self.result: Result | None = None

    def advance(self, team: Cores) -> None:
        plan, folder = self.plan, self.folder
        began = time.monotonic() - (self.now.seconds if self.now else 0)
        if folder:
            folder.begin(plan)
            self._tell(f"{'Resuming the run' if self.now else 'Saving the run'} in {folder.path}")
        try:
            with progress_bar(type(plan.method).__name__, self.progress) as show:
                if self.now is None:
                    state = plan.method.init(self.subject, self._generator(0), plan.start)
                    self.now = Checkpoint(plan, 0, state, team.counts(), time.monotonic() - began, versions())
                while not (status := plan.method.progress(self.now.state)).done:
                    require_solves(self.now.counts, HOPELESS)
                    show(status)
                    if folder:
                        folder.save_if_due(self.now)
                    team.limit_blas()
                    step = self.now.step + 1
                    state = plan.method.step(self.subject, self.now.state, self._generator(step), team.spread)
                    counts, seconds = total(self.now.counts, team.counts()), time.monotonic() - began
                    self.now = replace(self.now, step=step, state=state, counts=counts, seconds=seconds)
        except Error:
            require_solves(total(self.now.counts if self.now else {}, team.counts()))  # which knows the cause
            raise
        finally:
            if folder and self.now:
                folder.save(self.now)

    def conclude(self, cores: int) -> Result:
        assert self.now
        result = self.now.result(self.subject, cores, self.folder.path if self.folder else None)
        if self.folder:
            self.folder.save_result(self.plan, result)
        self.result = result
        if self.folder:
            self._report(self.folder, result)
        return result

    def conclude_early(self, cores: int) -> Result | None:
        if self.folder and self.now:
            self.folder.save(self.now)  # the signal may have come during the last attempt
        try:
            return self.conclude(cores)
        except Error as error:
            say(str(error))
            return None

    def stored(self, folder: OpenFolder, plan: Plan, result: Result) -> Result:
        assert result.run
        self._tell(f"The run in {folder.path} has already finished. This is its result.")
        warnings = tuple(dict.fromkeys([*result.run.warnings, *_start_notes(plan, self.plan)]))
        result = replace(result, run=replace(result.run, folder=str(folder.path), warnings=warnings))
        if not folder.report_file.exists():
            self._report(folder, result)
        return result

    def _report(self, folder: OpenFolder, result: Result) -> None:
        try:
            self._tell(f"Report: {result.report(folder.report_file)}")
        except Error as error:
            say(f"The result is saved, but not its report. {error}")

    def _generator(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, step])

    def _tell(self, message: str) -> None:
        if self.progress:
            say(message)


def _resumed(checkpoint: Checkpoint, plan: Plan) -> Checkpoint:
    """The stored run, under the new budget."""
    notes = [*checkpoint.notes, *_start_notes(checkpoint.plan, plan)]
    if changed := [name for name, now in versions().items() if checkpoint.versions.get(name) != now]:
        notes.append(
            f"The run was resumed with other versions of {', '.join(changed)}, and may not repeat exactly."
        )
    resumed = replace(checkpoint.plan, method=plan.method)
    return replace(checkpoint, plan=resumed, notes=tuple(dict.fromkeys(notes)))


def _start_notes(stored: Plan, given: Plan) -> list[str]:
    if np.array_equal(np.asarray(stored.start), np.asarray(given.start)):
        return []
    return ["The run in this folder began from another start=, and kept it. For this one, use a new folder."]


@contextmanager
def _terminable() -> Iterator[None]:
    """Lets SIGTERM unwind as Ctrl-C does, unless the program has a handler of its own."""
    ours = threading.current_thread() is threading.main_thread()
    if not (ours and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL):
        yield
        return

    def unwind(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # schedulers and shells may each pass it on
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
