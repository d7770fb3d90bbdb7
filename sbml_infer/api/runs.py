"""What the verbs share: the options of a run, its folder and report, and the loading of its result."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd

from sbml_infer.api.problem import Problem
from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.host import as_path
from sbml_infer.methods.method import Method, require_count
from sbml_infer.methods.target import Subject, by_name, require
from sbml_infer.problem.space import Space
from sbml_infer.results import present
from sbml_infer.results.result import Result
from sbml_infer.runs.checkpoint import UNSAVED_RESULT, Plan
from sbml_infer.runs.cores import local_count
from sbml_infer.runs.display import is_interactive, say
from sbml_infer.runs.driver import drive
from sbml_infer.runs.subject import adopt_audit, probed_engines
from sbml_infer.runs.termination import Termination

if TYPE_CHECKING:
    from sbml_infer.formats.runs.folder import Numbered, OpenFolder


class RunOptions(TypedDict, total=False):
    start: Any
    seed: int | None
    out: str | PathLike[str] | Numbered | None
    workers: Any
    progress: bool
    time_limit: float | None


def run(
    method: Method,
    subject: Subject,
    start: Any = None,
    seed: int | None = None,
    out: str | PathLike[str] | Numbered | None = None,
    workers: Any = None,
    progress: bool = True,
    time_limit: float | None = None,
    **others: Any,
) -> Any:
    """A stopped run returns its result at a prompt. In a script, which must not go on as if nothing had
    happened, the KeyboardInterrupt or SystemExit passes through and carries it as `.result`."""
    _check_options(method, seed, time_limit, others)
    deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
    for name, target in by_name(subject).items():
        require(target, method.needs, name, type(method).__name__)
    local_count(workers, subject)  # refuses a mistake before there is a folder
    plan = Plan(
        method,
        secrets.randbits(32) if seed is None else int(seed),
        _starting_rows(start, subject),
        _origin(start),
        probed_engines(subject),
    )
    opened: AbstractContextManager[OpenFolder | None] = nullcontext()
    if out is not None:
        from sbml_infer.formats.runs.folder import open_folder

        opened = open_folder(out, subject, plan, seed is not None)
    with opened as folder, Termination() as termination:
        record, stop = drive(plan, subject, folder, workers, progress, deadline, termination)
        adopt_audit(subject, record.run if record else None)
        result = present(record) if record else None
        try:
            if result and folder and not folder.report_file.exists():
                _report(result, folder.report_file, progress)
        except (KeyboardInterrupt, SystemExit) as late:
            stop = late
    stop = termination.stop or stop
    if stop is None or (result and isinstance(stop, KeyboardInterrupt) and is_interactive()):
        return result
    stop.result = result  # type: ignore[union-attr]
    raise stop


def load(path: str | PathLike[str]) -> Any:
    """Return the result in a run folder. For a run that is under way or was killed, it is that of the last
    checkpoint."""
    from sbml_infer.formats.runs.folder import Folder
    from sbml_infer.formats.runs.records import UserTarget

    folder = Folder(as_path(path).absolute())
    subject = folder.read_subject(Problem)
    if folder.result_file.exists():
        record = folder.read_result(subject)
        adopt_audit(subject, record.run)
        return present(record)
    checkpoint = folder.read_checkpoint(subject)
    if checkpoint is None or any(isinstance(x, UserTarget) for x in by_name(subject).values()):
        raise Error(f"The run in {folder.path} has no result yet. Repeat its call or command to go on.")
    return present(checkpoint.result(subject, local_count(None, subject), folder.path))


def _check_options(
    method: Method, seed: int | None, time_limit: float | None, others: Mapping[str, Any]
) -> None:
    for name in others:
        if name in dir(method):
            raise Error(
                f"'{name}' is a setting of the method: method=si.{type(method).__name__}({name}=...)."
            )
        raise unknown(name, RunOptions.__annotations__, "an option of a run")
    if seed is not None:
        require_count("seed", seed, 0)
    if not (time_limit is None or (isinstance(time_limit, Real) and time_limit > 0)):
        raise Error(f"time_limit={time_limit!r}: give a number of seconds, above 0.")


def _report(result: Result, path: Path, progress: bool) -> None:
    try:
        result.report(path)
    except Error as error:
        say(f"The result is saved, but not its report. {error}")
    else:
        if progress:
            say(f"Report: {path}")


def _origin(start: Any) -> str:
    if not isinstance(start, Result):
        return "" if start is None else "given values"
    return (
        f"the result in {Path(start.run.folder).name}" if start.run and start.run.folder else UNSAVED_RESULT
    )


def _starting_rows(start: Any, subject: Subject) -> Floats | None:
    """Parameters that a start by name leaves out take their nominal values."""
    if start is None:
        return None
    if isinstance(subject, Mapping):
        raise Error("start= holds the parameters of one model, so a choice among models takes none.")
    space = subject.space
    try:
        if isinstance(start, Result):
            return _from_result(start, space)
        if isinstance(start, Mapping | pd.Series | pd.DataFrame):
            rows = _by_name({str(name): values for name, values in start.items()}, space)
        else:
            rows = np.array(start, float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise Error(f"start= takes a result, numbers by parameter id, or an array ({error}).") from None
    if rows.ndim != 2 or rows.shape[1] != len(space) or not len(rows):
        raise Error(f"start= has the shape {rows.shape}. It needs one or more rows of {len(space)} values.")
    lower, upper = space.bounds
    for row, i in np.argwhere(~((rows >= lower) & (rows <= upper) & np.isfinite(rows))):
        raise Error(
            f"'{space.ids[i]}' would start at {rows[row, i]:g}. "
            f"Give it a start within its prior, from {lower[i]:g} to {upper[i]:g}."
        )
    return rows


def _by_name(columns: Mapping[str, Any], space: Space) -> Floats:
    for name in columns:
        space.index(name)
    filled = {**dict(zip(space.ids, space.typical, strict=True)), **columns}
    return np.column_stack(np.broadcast_arrays(*(np.asarray(x, float) for x in filled.values())))


def _from_result(result: Result, space: Space) -> Floats:
    """The result may come from a related problem, with other parameters or narrower priors."""
    found = dict(zip(result.calibration().problem.space.ids, result.starts().T, strict=True))
    shared = {name: values for name, values in found.items() if name in space.ids}
    if not shared:
        raise Error("The result in start= has no parameter in common with this problem.")
    rows = np.clip(_by_name(shared, space), *space.bounds)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        raise Error("The result in start= has no estimate yet. Let its run go on first.")
    return rows
