"""The run folder: who may write to it, what it must match, and when it is saved."""

from __future__ import annotations

import errno
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from os import PathLike
from pathlib import Path
from typing import Any

import filelock

from sbml_infer.errors import Error, listing
from sbml_infer.formats.runs import archive
from sbml_infer.formats.runs.codec import Context, Decoder, Encoder, Unknown
from sbml_infer.formats.runs.differences import differences, plan_differences
from sbml_infer.formats.runs.records import UserTarget
from sbml_infer.host import as_path, replacing
from sbml_infer.methods.method import Method
from sbml_infer.methods.records import Record
from sbml_infer.methods.target import Subject, Target, by_name, problem_of
from sbml_infer.problem.problem import Problem
from sbml_infer.runs.checkpoint import Checkpoint, Plan, versions
from sbml_infer.runs.display import say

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

    def release(self) -> str:
        """That of sbml_infer which last ran here. It refuses a folder that this release cannot read."""
        try:
            manifest = json.loads(self.manifest.read_bytes())
            if (found := manifest["format"]) not in range(1, archive.FORMAT + 1):
                raise Error(
                    f"{self.path} has the format {found!r}, and this release reads up to {archive.FORMAT}. "
                    "Upgrade sbml_infer."
                )
            return manifest["versions"]["sbml-infer"]
        except (FileNotFoundError, NotADirectoryError):
            within = sorted(file.parent.name for file in self.path.glob(f"*/{self.manifest.name}"))
            advice = f" Give one of the runs in it: {listing(within)}." if within else ""
            raise Error(f"{self.path} is not a run folder: it has no run.json.{advice}") from None
        except OSError as error:
            raise Error(f"Cannot read {self.manifest}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError):
            raise Error(f"{self.manifest} is damaged, or not that of a run folder.") from None

    def read_subject(self, problem_class: type[Problem] = Problem) -> Subject:
        self.release()
        return archive.read(self.problem_file, "problem", Context(problem_class=problem_class))

    def read_result(self, subject: Subject, method: Method | None = None) -> Record:
        result = self._read(self.result_file, "result", subject, method)
        return replace(result, run=replace(result.run, folder=str(self.path)))

    def read_checkpoint(self, subject: Subject, method: Method | None = None) -> Checkpoint | None:
        files = [file for file in (self.checkpoint_file, self.previous_file) if file.exists()]
        for file in files:
            try:
                return self._read(file, "checkpoint", subject, method)
            except Unknown as error:
                raise Occupied(
                    f"{error} Nothing was changed. Go on with the program that began the run, under "
                    f"sbml-infer {self.release()}, or choose another folder."
                ) from None
            except archive.Damaged as error:
                if file == files[-1]:
                    raise archive.Damaged(f"{error} Or delete it, and the run begins again.") from error
                say(f"{file} is damaged. Going back to the checkpoint before it.")
        return None

    @cached_property
    def _digest(self) -> str:
        return archive.digest(self.problem_file)

    def _read(self, file: Path, part: str, subject: Subject, method: Method | None) -> Any:
        targets = list(by_name(subject).values())
        # A problem that the run has made, like a reduced one, is of the class of those that it was given.
        problem_class = next((type(x) for x in map(problem_of, targets) if x), Problem)
        return archive.read(file, part, Context(targets, method, problem_class), self._digest)


class OpenFolder(Folder):
    """A folder under this process's lock. `checkpoint` and `finished` are what it held of this run."""

    def __init__(self, path: Path, subject: Subject) -> None:
        super().__init__(path)
        self._subject = subject
        self._due = 0.0
        self._saved: Checkpoint | None = None
        self._is_new, self._stale_result = True, False
        self.checkpoint: Checkpoint | None = None
        self.finished: tuple[Plan, Record] | None = None

    def adopt(self, plan: Plan, seed_given: bool) -> None:
        """Take over the run that is here, if it is that of `plan`."""
        if not self.manifest.exists():
            for file in (self.problem_file, self.checkpoint_file, self.result_file, self.report_file):
                if file.exists():
                    raise Occupied(
                        f"{file} is not from a run, and would be overwritten. Choose another folder."
                    )
            return
        self.release()
        if not any(file.exists() for file in (self.checkpoint_file, self.previous_file, self.result_file)):
            return
        self._is_new = False
        self._refuse(differences(self.read_subject(), _storable(self._subject), "the problem"))
        encode = Encoder()
        method = Decoder(encode.files.__getitem__, Context(method=plan.method))(encode(plan.method))
        finished = self._finished(plan.method)
        plan = replace(plan, method=method)  # as it would be stored
        if finished and repr(finished[0].method) == repr(method):
            # Nothing is left to solve, so it is no matter which engine "auto" would take today.
            self._refuse(
                plan_differences(finished[0], replace(plan, engines=finished[0].engines), seed_given)
            )
            self.finished = finished
            return
        self.checkpoint = self._saved = self.read_checkpoint(self._subject, method)
        self._stale_result = not finished
        if self.checkpoint:
            self._refuse(plan_differences(self.checkpoint.plan, plan, seed_given))
        elif finished:
            self._refuse(plan_differences(finished[0], plan, seed_given))
            raise Occupied(f"The run in {self.path} has lost its checkpoint, and cannot be extended.")

    def _finished(self, method: Method) -> tuple[Plan, Record] | None:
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
        facts = {"method": repr(plan.method), "seed": plan.seed, "versions": versions()}
        with replacing(self.manifest) as file:
            file.write(json.dumps({"format": archive.FORMAT, **facts}, indent=2).encode() + b"\n")
        if self._is_new:  # the other files are tied to its bytes
            archive.write(self.problem_file, {"problem": _storable(self._subject)})

    def save_if_due(self, checkpoint: Checkpoint) -> None:
        if time.monotonic() >= self._due:
            self.save(checkpoint)

    def save(self, checkpoint: Checkpoint) -> None:
        if checkpoint is self._saved:
            return
        began = time.monotonic()
        try:
            self._write(self.checkpoint_file, {"checkpoint": checkpoint}, self.previous_file)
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

    def save_result(self, plan: Plan, result: Record) -> None:
        assert result.run
        self.report_file.unlink(missing_ok=True)
        result = replace(result, run=replace(result.run, folder=None))  # folders move
        try:
            self._write(self.result_file, {"plan": plan, "result": result})
        except Error as error:
            raise Error(f"{error} The checkpoint is kept: the same call resumes from it.") from error
        if result.run and result.run.complete:
            self.previous_file.unlink(missing_ok=True)

    def discard(self) -> None:
        """Free the folder for the corrected call, after a run that has nothing to keep."""
        self.checkpoint_file.unlink(missing_ok=True)
        self.previous_file.unlink(missing_ok=True)

    def _write(self, file: Path, parts: Mapping[str, Any], backup: Path | None = None) -> None:
        archive.write(file, parts, list(by_name(self._subject).values()), self._digest, backup)

    def _refuse(self, found: Iterator[str]) -> None:
        if listed := list(islice(found, 4)):
            named = "; ".join(listed[:3]) + ("; and more" if len(listed) > 3 else "")
            raise Occupied(
                f"{self.path} holds another run: {named}. Undo the change, or choose another folder."
            )


@contextmanager
def open_folder(
    out: str | PathLike[str] | Numbered, subject: Subject, plan: Plan, seed_given: bool
) -> Iterator[OpenFolder]:
    for number in count(1):
        path = f"{out.stem}-{number}".removesuffix("-1") if isinstance(out, Numbered) else out
        folder = OpenFolder(as_path(path).absolute(), subject)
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
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = _acquire(path)
    except filelock.Timeout as refusal:
        raise Occupied(
            f"Another process is writing to {path}. Wait for it, or choose another folder. "
            f"If its run has ended, delete {refusal.lock_file}."
        ) from None
    except OSError as error:
        raise Error(f"Cannot use {path} as a run folder: {error.strerror}.") from None
    with held:
        yield


def _acquire(path: Path) -> filelock.AcquireReturnProxy:
    """The operating system drops its lock with the process. Where a file system has no locks, as on some
    clusters, a file stands in, which a killed run may leave behind."""
    try:
        return filelock.FileLock(path / ".lock", fallback_to_soft=False).acquire(blocking=False)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP):
            raise
    # The second try follows one that has cleared the file of a dead process.
    return filelock.SoftFileLock(path / ".running").acquire(timeout=0.2)


def _storable(subject: Subject) -> Subject:
    def one(target: Target) -> Target:
        return target if problem_of(target) else UserTarget(type(target).__name__, target.space.parameters)

    return {name: one(x) for name, x in subject.items()} if isinstance(subject, Mapping) else one(subject)
