"""A run between two steps: all that is needed to go on, or to stop and give a result."""

from __future__ import annotations

import functools
import platform
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import sbml_infer
from sbml_infer.arrays import Floats
from sbml_infer.engines.referee import Setting
from sbml_infer.errors import Error
from sbml_infer.methods.method import Method
from sbml_infer.methods.records import Record, Run
from sbml_infer.methods.target import AllFailed, Subject
from sbml_infer.runs.cores import Cores
from sbml_infer.runs.subject import (
    Counts,
    describe_engines,
    failure_notes,
    failures,
    require_solves,
    solving,
)

UNSAVED_RESULT = "an earlier result"  # the origin of a start that no folder holds
_LIBRARIES = ("libroadrunner", "python-libsbml", "llvmlite", "numpy", "scipy", "pandas")


@dataclass(frozen=True)
class Plan:
    """With the problem, this decides the result."""

    method: Method
    seed: int
    start: Floats | None
    origin: str  # of the start, in words
    engines: tuple[str, ...]


@dataclass(frozen=True)
class Checkpoint:
    plan: Plan
    step: int
    state: Any
    counts: Counts
    seconds: float
    versions: dict[str, str]
    notes: tuple[str, ...] = ()
    settings: dict[str, Setting] = field(default_factory=dict)  # those that an audit has asked for, by target

    def result(self, subject: Subject, workers: int, folder: Path | None) -> Record:
        plan = self.plan
        with solving(subject, self.settings), Cores(subject, workers):
            engine = describe_engines(subject)
            try:
                result = plan.method.finish(subject, self.state)
            except Error:
                require_solves(subject, self.counts)  # which knows the cause
                if not self.step:
                    raise Error("The run has not finished its first step, and has no result yet.") from None
                raise
        complete = bool(plan.method.progress(self.state).done)
        if complete:
            require_solves(subject, self.counts)
            if (best := result.calibration_if_any()) and best.log_likelihood == -np.inf:
                raise AllFailed
        run = Run(
            method=repr(plan.method),
            seed=plan.seed,
            engine=engine,
            evaluations=sum(own.get("rows", 0) for own in self.counts.values()),
            failures=sum(map(failures, self.counts.values())),
            seconds=self.seconds,
            complete=complete,
            warnings=(*self.notes, *failure_notes(self.counts)),
            start=plan.origin,
            versions=self.versions,
            folder=str(folder) if folder else None,
            audited={name: (x.engine, x.tightening) for name, x in self.settings.items()},
        )
        return replace(result, run=run)


@functools.cache
def versions() -> dict[str, str]:
    found = {"sbml-infer": sbml_infer.__version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
