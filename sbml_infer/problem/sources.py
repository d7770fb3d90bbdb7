"""The files that a problem came from, and writing other files without replacing any of them."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sbml_infer.errors import Error
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Description


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def with_sources(description: Description, model: Model, paths: Iterable[Path]) -> Description:
    """Digests still know a file after it has moved, and paths after it was edited."""
    if path := model.path:
        paths = [*paths, path, *(path.parent / name for name in model.imports)]
    files = tuple(file.resolve() for file in paths if file.is_file())
    return replace(description, sources=files, digests=tuple(digest(file.read_bytes()) for file in files))


@contextmanager
def staged(path: Path, descriptions: Collection[Description]) -> Iterator[Path]:
    """Where to write instead of `path`. On success, all files in that folder move beside `path`.

    The user named only `path`, so another file is replaced only if the old `path` lists its digest.
    """
    try:
        if path.is_dir():
            raise Error(f"{path} is a folder. Name a file to write.")
        old = path.read_bytes() if path.is_file() else b""
        if old and _is_source(path, digest(old), descriptions):
            raise Error(f"{path} is a source of the problem, and is never replaced. Choose another name.")
        nearest = next(folder for folder in path.resolve().parents if folder.exists())
        with _drafts(nearest) as folder:
            yield folder / path.name
            written = sorted(folder.iterdir(), key=lambda file: file.name == path.name)
            for file in written[:-1]:
                if (beside := path.with_name(file.name)).exists():
                    there = beside.read_bytes()
                    is_ours = digest(there).encode() in old and not _is_source(beside, "", descriptions)
                    if there != file.read_bytes() and not is_ours:
                        raise Error(f"Writing {path} would also replace {beside}. Choose another name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            for file in written:
                os.replace(file, path.with_name(file.name).resolve())
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from None


@contextmanager
def _drafts(parent: Path) -> Iterator[Path]:
    """Not tempfile's, which is private: on Windows its files stay so wherever they are moved."""
    (folder := parent / f".export-{secrets.token_hex(8)}").mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_source(path: Path, content: str, descriptions: Collection[Description]) -> bool:
    return any(
        content
        in (*one.digests, *(digest(text.encode()) for text in (one.model.sbml, *one.model.imports.values())))
        or any(file.exists() and path.samefile(file) for file in one.sources)
        for one in descriptions
    )
