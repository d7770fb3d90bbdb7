"""The editor of SBML documents that engines, readers and exports share."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import count

import libsbml

from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import (
    COMPARISONS,
    TIME,
    Expr,
    apply,
    number,
    rebuild,
    substitute,
    symbol,
    symbols,
    transform,
)
from sbml_infer.model.mathml import from_ast, to_ast
from sbml_infer.model.usage import elements_with_math, local_names

# Formulas or tables would read these as something other than an id.
RESERVED = ("time", "inf", "nan", "na", "null", "none", "true", "false")
# Far enough from time 0 to survive rounding, as in `time + 24 >= 24`.
_JUST_BEFORE = {TIME: number(-1e-10)}


class Ids:
    """Hands out valid ids that differ from each other and from those `taken`."""

    def __init__(self, taken: Iterable[str] = (), ignore_case: bool = False) -> None:
        self._key = str.lower if ignore_case else str
        self._taken = set(map(self._key, taken))
        self._numbers: dict[str, count[int]] = {}

    def new(self, text: str, prefix: str = "") -> str:
        """An id that resembles `text`. `prefix` goes in front where the text alone will not do."""
        name = stem = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
        if not name[:1].isalpha() or name.lower() in RESERVED or (prefix and self._key(name) in self._taken):
            name = stem = f"{prefix}_{name}"
        while self._key(name) in self._taken:
            name = f"{stem}_{next(self._numbers.setdefault(stem, count(2)))}"
        self._taken.add(self._key(name))
        return name


def spelled(label: str) -> str:
    """An id has no signs or Greek letters, which may be all that tells two groups apart."""
    label = re.sub(r"(?<![^\W_])-|-(?![^\W_])|\u2212", " minus ", label).replace("+", " plus ")
    return re.sub(
        r"[\u03b1-\u03c9]", lambda x: f" {unicodedata.name(x[0]).split()[-1].lower()} ", label
    ).strip()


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

    def rename(self, old: str, new: str) -> None:
        """Give a global id another, wherever it is used."""
        self.model.getElementBySId(old).setId(new)
        for element in [self.model, *self.model.getListOfAllElements()]:
            element.renameSIdRefs(old, new)
        self.renamed[old] = new

    def _fill(self, element: libsbml.SBase, name: str, value: Expr | libsbml.ASTNode) -> None:
        element.setVariable(self.id(name))
        element.setMath(self.math(value))


def add_clock_switch(editor: Editor, equations: Equations, switch: str) -> None:
    """Add the parameter `switch`. While it is 0 and not 1, time stands still just before 0.

    Arithmetic then sees time 0, so that `sqrt(time)` has a value. Comparisons see the instant before, so that
    `time >= 0` has yet to turn true. Time stays linear in itself, so engines still foresee every switch.
    """
    editor.declare(switch, 1, constant=True)
    stopped, rules = apply("lt", symbol(switch), 1), equations.expanded_rules
    earlier = dict(zip(rules, substitute(rules.values(), _JUST_BEFORE), strict=True))
    earlier = {name: x for name, x in earlier.items() if x is not rules[name]}

    def visit(node: Expr, args: list[Expr]) -> Expr:
        now = TIME * symbol(switch) if node is TIME else rebuild(node, args)
        if node.op not in COMPARISONS:
            return now
        a, b = substitute(node.args, past)
        before = apply(node.op, a, b)
        if before in (node, *substitute([node], {TIME: number(0)})):
            return now
        # What has no value before 0, as in `sqrt(time) < 2`, is compared at 0.
        defined = apply("le", 0, apply("abs", a - b))
        if before.op == "number" and defined.value:
            return apply("or", stopped, now) if before.value else apply("and", apply("not", stopped), now)
        early = apply("and", stopped, defined)
        return apply("or", apply("and", early, before), apply("and", apply("not", early), now))

    for element in elements_with_math(editor.model):
        local = local_names(element)
        stated = from_ast(element.getMath(), local, equations.functions)
        # Comparisons look through the rules whose ids this element can name.
        past = _JUST_BEFORE | {
            symbol(name): earlier[name]
            for name in symbols(stated)
            if name in earlier and not any("." in x or x in local for x in symbols(earlier[name]))
        }
        if (held := transform([stated], visit)[0]) is not stated:
            element.setMath(to_ast(held, lambda name: name.rpartition(".")[2]))
