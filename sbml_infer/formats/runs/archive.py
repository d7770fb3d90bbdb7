"""Named values in one ZIP file, which is written whole or not at all, and checked when it is read."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from sbml_infer.errors import Error
from sbml_infer.formats.runs.atomic import replacing
from sbml_infer.formats.runs.codec import Decoder, Encoder

_TREE = "tree.json"
# What zipfile, json, NumPy and our constructors raise on bytes that are not what we wrote.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
)


class Damaged(Error):
    """A file of a run folder is not as it was written."""


def write(
    path: Path, parts: Mapping[str, Any], targets: Sequence[Any] = (), backup: Path | None = None
) -> None:
    encode = Encoder(targets, path.parent.resolve())
    tree = json.dumps({name: encode(value) for name, value in parts.items()}, allow_nan=False)
    with replacing(path, backup) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_TREE: tree, **encode.files}.items():
            large = isinstance(content, np.ndarray) and content.nbytes > 2**30
            with archive.open(name, "w", force_zip64=large) as member:
                if isinstance(content, str):
                    member.write(content.encode())
                else:
                    np.save(member, content, allow_pickle=False)


def read(path: Path, part: str, targets: Sequence[Any] = (), modules: Sequence[ModuleType] = ()) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            # Checksums come first, so that no parser sees damaged bytes.
            if (member := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"wrong checksum of {member}")
            decode = Decoder(lambda name: _member(archive, name), targets, modules, path.parent.resolve())
            return decode(json.loads(archive.read(_TREE))[part])
    except (FileNotFoundError, PermissionError) as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise Damaged(f"{path} is damaged ({error}). Restore it from a copy.") from error
    except Error as error:
        raise Error(f"{path}: {error}") from None


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray | str:
    with archive.open(name) as member:
        if name.endswith(".npy"):
            return np.lib.format.read_array(member, allow_pickle=False)
        return member.read().decode()
