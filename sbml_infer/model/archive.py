"""The model in a COMBINE archive. Nothing is unpacked to disk."""

from __future__ import annotations

import posixpath
import zlib
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from sbml_infer.errors import Error, listing
from sbml_infer.model.limits import MAX_BYTES, check_xml


def read_archive(path: Path) -> tuple[str, dict[str, str]]:
    """Its text and, if it may have submodels, the archive's other models by their path from it."""
    try:
        with ZipFile(path) as archive:

            def read(name: str) -> str:
                if archive.getinfo(name).file_size > MAX_BYTES:
                    raise Error(f"{name} in {path.name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
                return archive.read(name).decode("utf-8-sig")

            check_xml(manifest := read("manifest.xml"), f"The manifest of {path.name}")
            models = {
                posixpath.normpath(entry.get("location", "")).lstrip("/"): entry.get("master")
                in ("true", "1")
                for entry in ElementTree.fromstring(manifest)
                if "/sbml" in entry.get("format", "")
            }
            main = _main(models, path.name)
            text, folder = read(main), posixpath.dirname(main) or "."
            others = [name for name in models if name != main and "externalModelDefinition" in text]
            return text, {posixpath.relpath(name, folder): read(name) for name in others}
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from None
    except (BadZipFile, KeyError, RuntimeError, UnicodeDecodeError, zlib.error) as error:
        raise Error(
            f"{path.name} is no whole COMBINE archive ({error}). Unzip it, and name the model."
        ) from None


def _main(models: dict[str, bool], name: str) -> str:
    """Our own archives have a model for each experiment, beside the calibrated `model.xml`."""
    for chosen in ([*models], [x for x in models if models[x]], [x for x in models if x == "model.xml"]):
        if len(chosen) == 1:
            return chosen[0]
    if not models:
        raise Error(f"The manifest of {name} lists no SBML model.")
    raise Error(f"{name} holds several models: {listing(list(models))}. Unzip it, and name one.")
