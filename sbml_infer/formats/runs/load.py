"""Results from run folders."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from sbml_infer.errors import Error
from sbml_infer.formats.runs.folder import Folder
from sbml_infer.formats.runs.stand_ins import StoredTarget
from sbml_infer.methods.target import by_name
from sbml_infer.runs.workers.choice import local_count


def load(path: str | PathLike[str]) -> Any:
    """The result in a run folder. For a run that is under way or was killed, that of its last checkpoint."""
    folder = Folder(Path(path).expanduser().absolute())
    folder.check_format()
    subject = folder.read_subject()
    if folder.result_file.exists():
        result = folder.read_result(subject)
        return replace(result, run=result.run and replace(result.run, folder=str(folder.path)))
    checkpoint = folder.read_checkpoint(subject)
    if checkpoint is None or any(isinstance(x, StoredTarget) for x in by_name(subject).values()):
        raise Error(f"The run in {folder.path} has no result yet. Repeat its call or command to go on.")
    return checkpoint.result(subject, local_count(None, subject), folder.path)
