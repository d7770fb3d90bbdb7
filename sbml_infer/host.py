"""What we ask of the operating system: the cores that we may use, and files that survive a crash."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sbml_infer.errors import Error, quoted

CGROUP = Path("/sys/fs/cgroup")


def cpu_count() -> int:
    """The cores that processor affinity and a container's quota allow."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2, then 1
        with suppress(OSError, ValueError):  # no such file, or the quota "max"
            quota, period = map(int, " ".join((CGROUP / file).read_text() for file in files).split())
            if quota > 0:
                return min(allowed, math.ceil(quota / period))
    return allowed


def as_path(given: object) -> Path:
    """A path that a user gave, in which `~` is the home folder."""
    if not isinstance(given, str | os.PathLike) or set(str(given)) & {"\0", "\n"}:
        raise Error(f"{quoted(given)} is not a path. Give the name of a file or folder.")
    return Path(os.path.expanduser(given))


@contextmanager
def replacing(path: Path, backup: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete, so that a crash or a full disk leaves the
    old one. That moves to `backup`, if given."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if backup is not None and path.exists():
            path.replace(backup)
        partial.replace(path)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
