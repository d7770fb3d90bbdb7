"""Files take their place only once all of them are written and checked."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sbml_infer.errors import Error
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Description

MODEL_ENDINGS = (".xml", ".sbml", ".ant")


@contextmanager
def staged(path: Path, sources: Collection[Description]) -> Iterator[Path]:
    """Where to write instead of `path`. On success, all files in that folder move beside `path`."""
    _protect(path, sources)
    try:
        nearest = next(folder for folder in path.resolve().parents if folder.exists())
        with TemporaryDirectory(prefix=".export-", dir=nearest) as folder:
            yield Path(folder, path.name)
            written = sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name)
            for file in written:
                _protect(path.with_name(file.name), sources)
            path.parent.mkdir(parents=True, exist_ok=True)
            for file in written:
                os.replace(file, path.with_name(file.name).resolve())
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from None


def _protect(path: Path, sources: Collection[Description]) -> None:
    if path.is_dir():
        raise Error(f"{path} is a folder. Name a file to write.")
    if not path.is_file():
        return
    files = [file for source in sources for file in (source.model.path, *source.sources) if file]
    models = [source.model for source in sources]
    files += [model.path.parent / name for model in models if model.path for name in model.imports]
    is_source = any(Path(file).exists() and path.samefile(file) for file in files)
    # A result that was loaded from a run folder may know its model by content alone.
    if not is_source and path.suffix.lower() in MODEL_ENDINGS:
        with suppress(Error):
            is_source = Model.load(path).sbml in [model.sbml for model in models]
    if is_source:
        raise Error(
            f"{path} is a source of this result, and an export never replaces one. Choose another name."
        )
