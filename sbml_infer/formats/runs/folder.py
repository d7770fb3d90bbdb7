"""The run folder: who may write to it, what it must match, and when it is saved."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from os import PathLike
from pathlib import Path
from typing import Any

import filelock

from sbml_infer.errors import Error
from sbml_infer.formats.runs import archive
from sbml_infer.formats.runs.atomic import replacing
from sbml_infer.formats.runs.codec import Decoder, Encoder
from sbml_infer.formats.runs.differences import differences
from sbml_infer.formats.runs.stand_ins import storable
from sbml_infer.methods.target import by_name
from sbml_infer.results.result import Result
from sbml_infer.runs.checkpoint import Checkpoint, Plan, versions
from sbml_infer.runs.display import say
from sbml_infer.runs.start import UNSAVED_RESULT

FORMAT = 1
SHORTEST_INTERVAL = 2.0  # seconds between checkpoints
SHARE = 0.02  # of a run's time, at most, goes to them


class Occupied(Error):
    """The folder belongs to another run, or to a live process."""


@dataclass(frozen=True)
class Numbered:
    """The first of `stem`, `stem-2`, `stem-3`, ... that is free or holds this very run."""

    stem: Path


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest, self.problem_file = path / "run.json", path / "problem.zip"
        self.checkpoint_file, self.previous_file = path / "checkpoint.zip", path / "checkpoint.previous.zip"
        self.result_file, self.report_file = path / "result.zip", path / "report.html"

    def check_format(self) -> None:
        try:
            found = json.loads(self.manifest.read_bytes())["format"]
        except (FileNotFoundError, NotADirectoryError):
            raise Error(f"{self.path} is not a run folder: it has no run.json.") from None
        except OSError as error:
            raise Error(f"Cannot read {self.manifest}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError):
            raise Error(f"{self.manifest} is damaged, or not that of a run folder.") from None
        if found != FORMAT:
            raise Error(
                f"{self.path} has the format {found!r}, and this release reads {FORMAT}. Upgrade sbml_infer."
            )

    def read_subject(self) -> Any:
        return archive.read(self.problem_file, "problem")

    def read_result(self, subject: Any, method: Any = None) -> Result:
        return self._read(self.result_file, "result", subject, method)

    def read_checkpoint(self, subject: Any, method: Any = None) -> Checkpoint | None:
        files = [file for file in (self.checkpoint_file, self.previous_file) if file.exists()]
        for file in files:
            try:
                return self._read(file, "checkpoint", subject, method)
            except archive.Damaged as error:
                if file == files[-1]:
                    raise archive.Damaged(f"{error} Or delete it, and the run begins again.") from error
                say(f"{file} is damaged. Going back to the checkpoint before it.")
        return None

    def _read(self, file: Path, part: str, subject: Any, method: Any) -> Any:
        return archive.read(file, part, list(by_name(subject).values()), _module_of(method))


class OpenFolder(Folder):
    """A folder under this process's lock. `checkpoint` and `finished` are what it held of this run."""

    def __init__(self, path: Path, subject: Any) -> None:
        super().__init__(path)
        self._subject, self._targets = subject, list(by_name(subject).values())
        self._due = 0.0
        self._saved: Checkpoint | None = None
        self._stale_result = False
        self.checkpoint: Checkpoint | None = None
        self.finished: tuple[Plan, Result] | None = None

    def adopt(self, plan: Plan, seed_given: bool) -> None:
        """Take over the run that is here, if it is that of `plan`."""
        if not self.manifest.exists():
            for file in (self.problem_file, self.checkpoint_file, self.result_file, self.report_file):
                if file.exists():
                    raise Occupied(
                        f"{file} is not from a run, and would be overwritten. Choose another folder."
                    )
            return
        self.check_format()
        if not any(file.exists() for file in (self.checkpoint_file, self.previous_file, self.result_file)):
            return
        self._refuse(differences(self.read_subject(), storable(self._subject), "the problem"))
        encode = Encoder()
        method = Decoder(encode.files.__getitem__, (), _module_of(plan.method))(encode(plan.method))
        finished = self._finished(plan.method)
        if finished and repr(finished[0].method) == repr(method):
            self._refuse(_plan_differences(finished[0], plan, method, seed_given))
            self.finished = finished
            return
        self.checkpoint = self._saved = self.read_checkpoint(self._subject, plan.method)
        self._stale_result = not finished
        if self.checkpoint:
            self._refuse(_plan_differences(self.checkpoint.plan, plan, method, seed_given))
        elif finished:
            self._refuse(_plan_differences(finished[0], plan, method, seed_given))
            raise Occupied(f"The run in {self.path} has lost its checkpoint, and cannot be extended.")

    def _finished(self, method: Any) -> tuple[Plan, Result] | None:
        if not self.result_file.exists():
            return None
        try:
            result = self.read_result(self._subject, method)
        except archive.Damaged:
            if not self.checkpoint_file.exists():
                raise
            say(f"{self.result_file} is damaged. Making it again from the checkpoint.")
            return None
        if not (result.run and result.run.complete):
            return None
        return self._read(self.result_file, "plan", self._subject, method), result

    def begin(self, plan: Plan) -> None:
        manifest = {"format": FORMAT, "method": repr(plan.method), "seed": plan.seed, "versions": versions()}
        with replacing(self.manifest) as file:
            file.write(json.dumps(manifest, indent=2).encode() + b"\n")
        if not self.checkpoint:
            archive.write(self.problem_file, {"problem": storable(self._subject)})

    def save_if_due(self, checkpoint: Checkpoint) -> None:
        if time.monotonic() >= self._due:
            self.save(checkpoint)

    def save(self, checkpoint: Checkpoint) -> None:
        if checkpoint is self._saved:
            return
        began = time.monotonic()
        try:
            archive.write(self.checkpoint_file, {"checkpoint": checkpoint}, self._targets, self.previous_file)
        except Error as error:
            self._saved = checkpoint  # so that the failing run does not try again
            raise Error(f"{error} The last checkpoint is kept: the same call resumes from it.") from error
        self._saved = checkpoint
        if self._stale_result:  # `load` would prefer it to the newer checkpoint
            self.result_file.unlink(missing_ok=True)
            self.report_file.unlink(missing_ok=True)
            self._stale_result = False
        now = time.monotonic()
        self._due = now + max(SHORTEST_INTERVAL, (now - began) / SHARE)

    def save_result(self, plan: Plan, result: Result) -> None:
        assert result.run
        self.report_file.unlink(missing_ok=True)
        result = replace(result, run=replace(result.run, folder=None))  # folders move
        try:
            archive.write(self.result_file, {"plan": plan, "result": result}, self._targets)
        except Error as error:
            raise Error(f"{error} The checkpoint is kept: the same call resumes from it.") from error
        if result.run and result.run.complete:
            self.previous_file.unlink(missing_ok=True)

    def discard(self) -> None:
        """Free the folder for the corrected call, after a run that has nothing to keep."""
        self.checkpoint_file.unlink(missing_ok=True)
        self.previous_file.unlink(missing_ok=True)

    def _refuse(self, found: Iterator[str]) -> None:
        if listed := list(islice(found, 4)):
            named = "; ".join(listed[:3]) + ("; and more" if len(listed) > 3 else "")
            raise Occupied(
                f"{self.path} holds another run: {named}. Undo the change, or choose another folder."
            )


@contextmanager
def open_folder(
    out: str | PathLike[str] | Numbered, subject: Any, plan: Plan, seed_given: bool
) -> Iterator[OpenFolder]:
    for number in count(1):
        path = Path(f"{out.stem}-{number}".removesuffix("-1")) if isinstance(out, Numbered) else Path(out)
        folder = OpenFolder(path.expanduser().absolute(), subject)
        entered = False
        try:
            with _locked(folder.path):
                folder.adopt(plan, seed_given)
                entered = True
                yield folder
                return
        except Occupied:
            if entered or not isinstance(out, Numbered):
                raise


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The operating system drops this lock with its process, so a killed run leaves none behind."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(path / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise Occupied(
            f"Another process is writing to {path}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise Error(f"Cannot use {path} as a run folder: {error.strerror}.") from None
    with held:
        yield


def _plan_differences(old: Plan, new: Plan, method: Any, seed_given: bool) -> Iterator[str]:
    """`method` is the new one, as it would be stored."""
    if type(old.method) is type(method):
        yield from differences(old.method, method, type(method).__name__)
    else:
        yield f"the method was {type(old.method).__name__} and is now {type(method).__name__}"
    if seed_given:
        yield from differences(old.seed, new.seed, "the seed")
    # An unsaved, unseeded fit gives another start each time, and the run after it must still resume.
    if not old.origin == new.origin == UNSAVED_RESULT:
        yield from differences(old.start, new.start, "the start")
    if old.engines != new.engines:
        yield f"the engine was {', '.join(old.engines)} and is now {', '.join(new.engines)}"


def _module_of(method: Any) -> list[Any]:
    """A method that is not ours keeps its state in classes from its own module."""
    return [] if method is None else [sys.modules[type(method).__module__]]
