"""Runs any method to its end, or to wherever it is stopped."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sbml_infer.engines.managed import OutOfTime
from sbml_infer.errors import Error
from sbml_infer.methods.method import Kind
from sbml_infer.methods.records import Record
from sbml_infer.methods.target import ALONE, AllFailed, Subject
from sbml_infer.runs.audit import audit
from sbml_infer.runs.checkpoint import Checkpoint, Plan, versions
from sbml_infer.runs.cores import Cores, is_client, local_count
from sbml_infer.runs.display import progress_bar, say
from sbml_infer.runs.subject import Counts, problems_of, require_solves, solving, total
from sbml_infer.runs.termination import Termination

HOPELESS = 5000  # rows that all failed, after which a run gives up
GRACE = 2.0  # seconds beyond the time limit, within which a step may still finish

Stop = KeyboardInterrupt | SystemExit


class Store(Protocol):
    """Where a run is kept. `checkpoint` and `finished` are what it held of this run when it was opened."""

    path: Path
    checkpoint: Checkpoint | None
    finished: tuple[Plan, Record] | None

    def begin(self, plan: Plan) -> None: ...

    def save_if_due(self, checkpoint: Checkpoint) -> None: ...

    def save(self, checkpoint: Checkpoint) -> None: ...

    def save_result(self, plan: Plan, result: Record) -> None: ...

    def discard(self) -> None: ...


def drive(
    plan: Plan,
    subject: Subject,
    store: Store | None,
    workers: Any,
    progress: bool,
    deadline: float,
    termination: Termination,
) -> tuple[Record | None, Stop | None]:
    """The result, and the signal that ended the run early. A run that is stopped may have no result yet.

    At the `deadline`, on the monotonic clock, the run ends as if it were stopped, but with no signal.
    """
    course = _Course(plan, subject, store, progress, deadline)
    if store and store.finished:
        return course.stored(store.path, *store.finished), None
    cores = local_count(workers, subject)
    try:
        while True:
            try:
                with solving(subject, course.settings), _team(workers, subject, cores) as team:
                    course.advance(team, termination)
                assert course.now
                result = course.now.result(subject, cores, store.path if store else None)
            except AllFailed:
                if course.must_repeat(None):
                    continue
                raise
            if not course.must_repeat(result):
                return course.conclude(result), None
    except AllFailed:
        if store:
            store.discard()
        raise
    except OutOfTime:
        if result_so_far := course.conclude_early(cores):
            return result_so_far, None
        kept = " What it has done is saved, and the same call goes on." if store and course.now else ""
        raise Error(f"The time limit came before the run had a result. Give it more time.{kept}") from None
    except MemoryError:
        raise Error(
            f"{plan.method} needs more memory than there is. Use fewer particles, chains or workers."
        ) from None
    except (KeyboardInterrupt, SystemExit) as stop:
        return course.conclude_early(cores), stop


def _team(workers: Any, subject: Subject, cores: int) -> Cores:
    if not is_client(workers):
        return Cores(subject, cores)
    from sbml_infer.runs.cluster import Cluster

    return Cluster(subject, cores, workers)


class _Course:
    """One process's part of a run."""

    def __init__(
        self, plan: Plan, subject: Subject, store: Store | None, progress: bool, deadline: float
    ) -> None:
        self.subject, self.store, self.progress, self._deadline = subject, store, progress, deadline
        self.now = _resumed(store.checkpoint, plan) if store and store.checkpoint else None
        self.plan = self.now.plan if self.now else plan
        self.settings = dict(self.now.settings) if self.now else {}
        self._counts: Counts = {}  # of an attempt that failed or was rejected
        self._earlier: Checkpoint | None = None  # the attempt that an audit has rejected
        self._start, self._remarks = self.plan.start, list[str]()

    def advance(self, team: Cores, termination: Termination) -> None:
        plan, store = self.plan, self.store
        team.stop_at(self._deadline + GRACE)
        resumed_at = self.now.step if self.now else None
        began = time.monotonic() - (before.seconds if (before := self.now or self._earlier) else 0)
        if store:
            store.begin(plan)
            self._tell(f"{'Resuming the run' if self.now else 'Saving the run'} in {store.path}")
        try:
            with progress_bar(type(plan.method).__name__, self.progress) as show:
                if self.now is None:
                    state = plan.method.init(self.subject, self._generator(0), self._start)
                    counts, seconds = total(self._counts, team.counts()), time.monotonic() - began
                    notes = (*(before.notes if before else ()), *self._remarks)
                    self.now = Checkpoint(
                        plan, 0, state, counts, seconds, versions(), notes, dict(self.settings)
                    )
                while not (status := plan.method.progress(self.now.state)).done:
                    if termination.stop:
                        raise termination.stop
                    require_solves(self.subject, self.now.counts, HOPELESS)
                    if time.monotonic() > self._deadline:
                        raise OutOfTime
                    show(status)
                    if store:
                        store.save_if_due(self.now)
                    team.limit_blas()
                    step = self.now.step + 1
                    state = plan.method.step(self.subject, self.now.state, self._generator(step), team.spread)
                    counts, seconds = total(self.now.counts, team.counts()), time.monotonic() - began
                    self.now = replace(self.now, step=step, state=state, counts=counts, seconds=seconds)
        except OutOfTime:
            if self.now and self.now.step == resumed_at:
                say("The time limit came before a step had finished, so the run has not advanced. Raise it.")
            raise
        except Error:
            self._counts = total(self.now.counts if self.now else {}, team.counts())
            require_solves(self.subject, self._counts)  # which knows the cause
            raise
        finally:
            if store and self.now:
                store.save(self.now)

    def must_repeat(self, result: Record | None) -> bool:
        """Audit the result, or the lack of one. If it does not stand, prepare the next attempt."""
        counts = (
            self.now.counts
            if result and self.now
            else total(self._counts, self.now.counts if self.now else {})
        )
        support, changed, self._remarks = result.support() if result else {}, {}, []
        is_fit = self.plan.method.kind == Kind.OPTIMIZER
        with solving(self.subject, self.settings):
            for name, problem in problems_of(self.subject).items():
                rows = support.get(name, np.empty((0, len(problem.space))))
                finding = audit(problem, rows, counts.get(name, {}), is_fit)
                if finding.remark:
                    self._remarks.append(finding.remark if name == ALONE else f"'{name}': {finding.remark}")
                if finding.setting != problem.engine.setting:
                    changed[name] = finding.setting
        if not changed:
            return False
        self._tell(" ".join(self._remarks))
        self.settings |= changed
        self._counts = {name: {"rows": own.get("rows", 0)} for name, own in counts.items()} if result else {}
        if result and is_fit:
            self._start = result.starts()
        self._earlier, self.now = self.now, None
        return True

    def conclude(self, result: Record) -> Record:
        assert result.run
        warnings = tuple(dict.fromkeys([*result.run.warnings, *self._remarks]))
        result = replace(result, run=replace(result.run, warnings=warnings))
        if self.store:
            self.store.save_result(self.plan, result)
        return result

    def conclude_early(self, cores: int) -> Record | None:
        if self.now is None:
            return None
        if self.store:
            self.store.save(self.now)  # the signal may have come during the last attempt
            say(f"Stopped, and saved in {self.store.path}.")
        try:
            return self.conclude(
                self.now.result(self.subject, cores, self.store.path if self.store else None)
            )
        except Error as error:
            say(str(error))
            return None

    def stored(self, path: Path, plan: Plan, result: Record) -> Record:
        assert result.run
        self._tell(f"The run in {path} has already finished. This is its result.")
        warnings = tuple(dict.fromkeys([*result.run.warnings, *_start_notes(plan, self.plan)]))
        return replace(result, run=replace(result.run, warnings=warnings))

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
