"""Named values in one ZIP file, which is written whole or not at all, and checked when it is read."""

from __future__ import annotations

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sbml_infer.errors import Error
from sbml_infer.formats.runs import format_1
from sbml_infer.formats.runs.codec import Context, Decoder, Encoder
from sbml_infer.host import replacing
from sbml_infer.methods.target import Target

FORMAT = 2
_TREE = "tree.json"
# What zipfile, json, NumPy and our constructors raise on bytes that are not what we wrote.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
)


class Damaged(Error):
    """A file of a run folder is not as it was written."""


def write(
    path: Path,
    parts: Mapping[str, Any],
    targets: Sequence[Target] = (),
    problem: str | None = None,
    backup: Path | None = None,
) -> None:
    """`problem` is the `digest` of the file that holds the `targets`."""
    encode = Encoder(targets, path.parent.resolve())
    tree = json.dumps({"format": FORMAT, "problem_digest": problem, **encode(parts)}, allow_nan=False)
    with replacing(path, backup) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_TREE: tree, **encode.files}.items():
            large = isinstance(content, np.ndarray) and content.nbytes > 2**30
            with archive.open(name, "w", force_zip64=large) as member:
                if isinstance(content, str):
                    member.write(content.encode())
                else:
                    np.save(member, content, allow_pickle=False)


def read(path: Path, part: str, context: Context, problem: str | None = None) -> Any:
    """It refuses a file that was written for another `problem`."""
    with _opened(path) as (archive, tree):
        if "format" not in tree and (problem is None or problem.startswith("1:")):
            node = format_1.migrated(tree[part], context.targets)
        elif tree.get("problem_digest") == problem:
            node = tree[part]
        else:
            raise format_1.OtherProblem
        return Decoder(partial(_member, archive), context, path.parent.resolve())(node)


def digest(path: Path) -> str:
    """The file's format and a hash of its members. It comes from the bytes, so all releases agree on it."""
    with _opened(path) as (archive, tree):
        members = b"".join(map(archive.read, archive.namelist()))
        return f"{tree.get('format', 1)}:{hashlib.sha256(members).hexdigest()}"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            # Checksums come first, so that no parser sees damaged bytes.
            if (member := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"wrong checksum of {member}")
            yield archive, json.loads(archive.read(_TREE))
    except (FileNotFoundError, PermissionError) as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from None
    except format_1.OtherProblem:
        raise Error(
            f"{path} belongs to another problem than problem.zip. Copy the whole run folder."
        ) from None
    except _DAMAGE as error:
        raise Damaged(f"{path} is damaged ({error}). Restore it from a copy.") from error
    except Error as error:
        error.args = (f"{path}: {error}",)
        raise


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray | str:
    with archive.open(name) as member:
        if name.endswith(".npy"):
            return np.lib.format.read_array(member, allow_pickle=False)
        return member.read().decode()
