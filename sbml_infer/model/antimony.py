"""Antimony, the text form of SBML."""

from __future__ import annotations

import re
import tempfile
import threading
import unicodedata
from pathlib import Path

import antimony
import libsbml

from sbml_infer.errors import Error
from sbml_infer.model.imports import Imports
from sbml_infer.model.limits import MAX_BYTES, MAX_CHAIN, count_operators
from sbml_infer.model.reading import MAX_PARTS, read_flat

_lock = threading.Lock()  # the library's state is global

_STRING = r'```.*?```|"(?:\\.|[^"\\\n])*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|(?:#|//)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STRING_OR_IMPORT = re.compile(rf'{_STRING}|(?<![A-Za-z_])(import)\b\s*(?:"([^"\n]*)")?', re.DOTALL)


def to_sbml(text: str, name: str, imports: Imports) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source = _Source(imports, Path(folder)).prepare(text, name, ("",))
        with _lock:
            antimony.clearPreviousLoads()
            if antimony.loadAntimonyString(source) < 0:
                raise Error(f"{name} is neither SBML nor valid Antimony. {_last_error()}")
            if not (sbml := antimony.getSBMLString(antimony.getMainModuleName())):
                raise Error(f"{name} cannot be written as SBML. {_last_error()}")
    if "<listOf" not in sbml:
        raise Error(f"{name} holds no model.")
    return str(sbml)


def to_antimony(sbml: str) -> str:
    """From SBML that has been checked, and that refers to no other file."""
    with _lock:
        antimony.clearPreviousLoads()
        if antimony.loadSBMLString(sbml) < 0:
            raise Error(f"The model cannot be written as Antimony. {_last_error()}")
        return str(antimony.getAntimonyString(antimony.getMainModuleName()))


def _last_error() -> str:
    try:
        return " ".join(antimony.getLastError().replace("Error in model string, line", "Line").split())
    except UnicodeDecodeError:  # it quotes single bytes
        return "Look for a character that is not ASCII."


class _Source:
    """Checks a text and those that it imports. Antimony opens any path, so it gets copies in `folder`."""

    def __init__(self, imports: Imports, folder: Path) -> None:
        self._imports, self._folder = imports, folder
        self._copies: dict[str, Path] = {}
        self._sizes: dict[str, int] = {}  # of each module, in statements

    def prepare(self, text: str, name: str, importers: tuple[str, ...]) -> str:
        if len(text) > MAX_BYTES or "\0" in text:
            raise Error(
                f"{name} is neither SBML nor Antimony: it is binary, or over {MAX_BYTES // 10**6} MB."
            )
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)

        def redirect(match: re.Match[str]) -> str:
            if match[1] and match[2] is None:
                raise Error(f'{name} has an import without a file. Write: import "file".')
            return f'import "{self._copy(match[2], name, importers).as_posix()}"' if match[1] else match[0]

        redirected = _STRING_OR_IMPORT.sub(redirect, text)
        self._check(_STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text), name)
        return redirected + "\n"

    def _copy(self, source: str, name: str, importers: tuple[str, ...]) -> Path:
        key = self._imports.find(source, importers[-1], name)
        if key in importers:
            raise Error(f"{key} imports itself.")
        if key not in self._copies:
            text = self._imports.texts[key]
            if text.lstrip().startswith("<"):
                document, _ = read_flat(text, key, self._imports, key)
                text = libsbml.writeSBMLToString(document)
                self._sizes[document.getModel().getId()] = text.count("<") // 10
            else:
                text = self.prepare(text, key, (*importers, key))
            self._copies[key] = (
                self._folder / f"{len(self._copies)}_{re.sub(r'[^A-Za-z0-9.]', '_', key)[-40:]}"
            )
            self._copies[key].write_text(text, encoding="utf-8")
        return self._copies[key]

    def _check(self, code: str, name: str) -> None:
        """`code` has neither comments nor strings."""
        if odd := re.search(r"[^\x00-\x7f]", code):
            line, what = code.count("\n", 0, odd.start()) + 1, unicodedata.name(odd[0], "unnamed").lower()
            raise Error(
                f"{name}, line {line}: Antimony allows '{odd[0]}' ({what}) only in strings and comments. "
                "Type it in ASCII."
            )
        module = ""
        for statement in re.split(r"[;\n]", re.sub(r"\\\s*\n", " ", code)):
            if count_operators(statement) > 4 * MAX_CHAIN:
                raise Error(f"{name} has a formula with more than {4 * MAX_CHAIN} operators. Split it.")
            if start := re.match(r"\s*(?:model|module)\b[\s*]*(\w+)", statement):
                module = start[1]
            elif statement.strip() == "end":
                module = ""
            elif statement.strip():
                parts = sum(self._sizes.get(word, 0) for word in re.findall(r"\b(\w+)\s*\(", statement))
                self._sizes[module] = self._sizes.get(module, 0) + 1 + parts
                if parts and self._sizes[module] > MAX_PARTS:
                    raise Error(
                        f"The modules of {name} expand to more than the limit of {MAX_PARTS:,} parts."
                    )
