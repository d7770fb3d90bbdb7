"""The files that a model refers to, which have to lie in its own folder."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from sbml_infer.errors import Error
from sbml_infer.model.limits import read_text

MAX_FILES = 100


class Imports:
    """Texts by their path from the model's folder: those given, or else those read from `folder`."""

    def __init__(self, folder: Path | None, texts: Mapping[str, str] | None = None) -> None:
        self.folder, self.texts = folder, dict(texts or {})

    def find(self, source: str, importer: str, name: str) -> str:
        """The key in `texts` of `source`, as written in the file with the key `importer`."""
        relative = source.removeprefix("file:").replace("\\", "/")
        key = posixpath.normpath(posixpath.join(posixpath.dirname(importer), relative))
        outside = Error(
            f"{name} imports '{source}', which is outside the model's folder. "
            "Copy the file there, and refer to it by its relative path."
        )
        if re.match(r"/|\w[\w+.-]*:", relative) or key.split("/")[0] == "..":
            raise outside
        if key not in self.texts:
            if self.folder is None:
                raise Error(
                    f"{name} imports '{source}'. Load it from a file, with that one in the same folder."
                )
            if not (self.folder / key).resolve().is_relative_to(self.folder.resolve()):
                raise outside
            if len(self.texts) == MAX_FILES:
                raise Error(f"{name} imports more than the limit of {MAX_FILES} files.")
            if not (self.folder / key).exists():
                raise Error(f"{name} imports '{source}', but there is no file {self.folder / key}.")
            self.texts[key] = read_text(self.folder / key)
        return key
