"""The editor of SBML documents that engines, readers and exports share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import count

import libsbml

from sbml_infer.model.expression import Expr
from sbml_infer.model.mathml import to_ast

# Formulas or tables would read these as something other than an id.
_RESERVED = ("time", "inf", "nan", "na", "null", "none", "true", "false")


class Ids:
    """Hands out valid ids that differ from each other and from those `taken`."""

    def __init__(self, taken: Iterable[str] = (), ignore_case: bool = False) -> None:
        self._key = str.lower if ignore_case else str
        self._taken = set(map(self._key, taken))
        self._numbers: dict[str, count[int]] = {}

    def new(self, text: str, prefix: str = "") -> str:
        """An id that resembles `text`. `prefix` goes in front where the text alone will not do."""
        name = stem = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
        if not name[:1].isalpha() or name.lower() in _RESERVED or (prefix and self._key(name) in self._taken):
            name = stem = f"{prefix}_{name}"
        while self._key(name) in self._taken:
            name = f"{stem}_{next(self._numbers.setdefault(stem, count(2)))}"
        self._taken.add(self._key(name))
        return name


def at_latest_level(document: libsbml.SBMLDocument) -> libsbml.SBMLDocument:
    """Level 3 Version 2 has all the mathematics that we may add, but it has no fast reactions."""
    version = 1 if any(reaction.getFast() for reaction in document.getModel().getListOfReactions()) else 2
    if (document.getLevel(), document.getVersion()) < (3, version):
        document.setLevelAndVersion(3, version, False)
    return document


class Editor:
    """Edits `document` in place. Expressions may go on using ids that an edit has `renamed`.

    Its text is libSBML's. Where the user's own bytes must survive, `formats/export/markup.py` edits instead.
    """

    def __init__(self, document: libsbml.SBMLDocument, renamed: Mapping[str, str] | None = None) -> None:
        self.document, self.model = document, document.getModel()
        self.renamed = dict(renamed or {})

    def text(self) -> str:
        return str(libsbml.writeSBMLToString(self.document))

    def id(self, name: str) -> str:
        return self.renamed.get(name, name)

    def math(self, value: Expr | libsbml.ASTNode) -> libsbml.ASTNode:
        return to_ast(value, self.id) if isinstance(value, Expr) else value

    def declare(self, name: str, value: float | None = None, constant: bool = False) -> libsbml.Parameter:
        """Add a global parameter."""
        parameter = self.model.createParameter()
        parameter.setId(name)
        parameter.setConstant(constant)
        if value is not None:
            parameter.setValue(value)
        return parameter

    def assign(self, name: str, value: Expr | libsbml.ASTNode) -> None:
        """Add the rule that `name` always equals `value`."""
        self._fill(self.model.createAssignmentRule(), name, value)

    def assign_rate(self, name: str, value: Expr) -> None:
        self._fill(self.model.createRateRule(), name, value)

    def assign_in(self, event: libsbml.Event, name: str, value: Expr | libsbml.ASTNode) -> None:
        self._fill(event.createEventAssignment(), name, value)

    def assign_initially(self, name: str, value: Expr | libsbml.ASTNode) -> None:
        """Add an initial assignment, or replace the one that `name` has."""
        assignment = self.model.getInitialAssignment(self.id(name)) or self.model.createInitialAssignment()
        assignment.setSymbol(self.id(name))
        assignment.setMath(self.math(value))

    def promote(self, local: str, name: str, constant: bool = False) -> None:
        """Turn the local parameter `reaction.k` into the global one `name`."""
        reaction, own = local.split(".")
        law = self.model.getReaction(reaction).getKineticLaw()
        removed = law.removeLocalParameter(own) if self.model.getLevel() > 2 else law.removeParameter(own)
        self.declare(name, removed.getValue(), constant)
        law.renameSIdRefs(own, name)
        self.renamed[local] = name

    def _fill(self, element: libsbml.SBase, name: str, value: Expr | libsbml.ASTNode) -> None:
        element.setVariable(self.id(name))
        element.setMath(self.math(value))
