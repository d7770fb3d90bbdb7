"""What a run works on, one target or several by name, and the count of their solves."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.referee import Setting
from sbml_infer.engines.stochastic import StochasticEngine
from sbml_infer.engines.task import Status
from sbml_infer.methods.records import Run
from sbml_infer.methods.target import ALONE, AllFailed, Subject, by_name
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.stochastic import Stochastic

CountingEngine = AutoEngine | StochasticEngine
# By a target's name: its "rows", those "retried" on RoadRunner, and the failures by the name of their status.
Counts = dict[str, dict[str, int]]


def engines_of(subject: Subject) -> dict[str, CountingEngine]:
    """A problem that goes by two names is listed once, and an analytic target not at all."""
    engines: dict[str, CountingEngine] = {}
    for name, target in by_name(subject).items():
        if isinstance(target, Problem | Stochastic) and target.engine not in engines.values():
            engines[name] = target.engine
    return engines


def probed_engines(subject: Subject) -> tuple[str, ...]:
    """The names of those with which a run begins."""
    with solving(subject, {}):
        return tuple(engine.name for engine in engines_of(subject).values())


def problems_of(subject: Subject) -> dict[str, Problem]:
    """The targets that solve differential equations, each once."""
    targets = by_name(subject)
    return {name: x for name in engines_of(subject) if isinstance(x := targets[name], Problem)}


@contextmanager
def solving(subject: Subject, settings: Mapping[str, Setting]) -> Iterator[None]:
    """Meanwhile each problem has its `settings`, or else the probed ones with a run's usual steps."""
    with ExitStack() as undo:
        for name, problem in problems_of(subject).items():
            usual = replace(problem.engine.decision.setting, patience=1)
            undo.enter_context(problem.engine.using(settings.get(name, usual)))
        yield


def adopt_audit(subject: Subject, run: Run | None) -> None:
    """What a run's audit has learnt holds for the predictions and figures made from its result too."""
    for name, setting in run.audited.items() if run else ():
        problems_of(subject)[name].engine.setting = Setting(*setting)


def describe_engines(subject: Subject) -> str:
    names: dict[str, list[str]] = {}
    for name, target in by_name(subject).items():
        if isinstance(target, Problem | Stochastic):
            names.setdefault(f"{target.engine.name}, because {target.engine.reason}", []).append(name)
    if len(names) == 1:
        return next(iter(names))
    return "; ".join(f"{', '.join(models)}: {engine}" for engine, models in names.items())


class Meter:
    def __init__(self, engines: Mapping[str, CountingEngine]) -> None:
        self._engines = engines
        self._lock = threading.Lock()
        self._seen = self._read()

    def take(self) -> Counts:
        """The solves since the last call."""
        with self._lock:
            before, self._seen = self._seen, self._read()
            return {name: dict(now - before[name]) for name, now in self._seen.items()}

    def _read(self) -> dict[str, Counter[str]]:
        tallies = {name: engine.tally for name, engine in self._engines.items()}
        return {
            name: Counter(
                {"rows": tally.rows, "retried": tally.retried} | {s.name: tally.failures[s] for s in Status}
            )
            for name, tally in tallies.items()
        }


def total(*parts: Counts) -> Counts:
    sums: dict[str, Counter[str]] = {}
    for part in parts:
        for name, counts in part.items():
            sums.setdefault(name, Counter()).update(counts)
    return {name: dict(counts) for name, counts in sums.items()}


def failures(counts: Mapping[str, int]) -> int:
    return sum(counts.get(status.name, 0) for status in Status)


def require_solves(subject: Subject, counts: Counts, enough: int = 1) -> None:
    """Raises if a target has had `enough` rows and none was solved."""
    for name, own in counts.items():
        if failures(own) == own.get("rows", 0) >= enough:
            cause = _cause(own, problems_of(subject).get(name))
            raise AllFailed(
                f"Every evaluation{_of(name)} failed ({own['rows']:,} of them): {cause}. "
                "Check that the model simulates at values within the priors."
            )


def failure_notes(counts: Counts) -> list[str]:
    """Wide priors always give some failures. Many of them, or any crash, may have shaped the result."""
    notes = []
    for name, own in counts.items():
        if (failed := failures(own)) > 0.01 * own.get("rows", 0):
            notes.append(
                f"{failed:,} of {own['rows']:,} evaluations{_of(name)} failed, and count as impossible. "
                f"Most often, {_cause(own)}."
            )
        if crashed := own.get(Status.CRASHED.name):
            notes.append(f"The solver crashed or hung on {crashed:,} of the evaluations{_of(name)}.")
    return notes


def _cause(counts: Mapping[str, int], problem: Problem | None = None) -> str:
    status = max(Status, key=lambda status: counts.get(status.name, 0))
    return problem.engine.explain(status, problem.space.typical) if problem else status.explanation


def _of(name: str) -> str:
    return "" if name == ALONE else f" of '{name}'"
