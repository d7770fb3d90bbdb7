"""A model's document and its equations."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import libsbml

from sbml_infer.errors import Error, listing, quoted, unknown
from sbml_infer.host import as_path
from sbml_infer.model.algebraic import solve_linear_rules, take_algebraic_rules
from sbml_infer.model.archive import read_archive
from sbml_infer.model.equations import Equations, read_equations
from sbml_infer.model.expression import Expr, symbols
from sbml_infer.model.implicit import Translation, explicit_sbml
from sbml_infer.model.imports import Imports
from sbml_infer.model.limits import read_text
from sbml_infer.model.mathml import parse
from sbml_infer.model.reading import parsable, read_flat
from sbml_infer.model.usage import dynamics
from sbml_infer.model.validation import validated_equations, valueless_ids


class Model:
    """This is an SBML model. It never changes: values are given to each simulation.

    `Model(m.sbml, m.name, m.path, m.imports)` rebuilds `m` and reads no file.
    """

    def __init__(
        self,
        sbml: str,
        name: str = "the model",
        path: Path | None = None,
        imports: Mapping[str, str] | None = None,
    ) -> None:
        if not (isinstance(sbml, str) and "<" in sbml):
            raise Error(f"{quoted(sbml)} is not the text of an SBML document. For a file, use Model.load.")
        self.sbml = sbml  # the user's document, as text
        self.name = name  # for messages
        self.path = path
        files = Imports(path.parent if path and imports is None else None, imports)
        document, self._flat = read_flat(sbml, name, files)
        self.imports = files.texts  # the files that its submodels come from, by their path from its folder
        self.is_rewritten = self._flat != parsable(sbml)  # it has submodels, or needed repairs
        model = document.getModel()
        algebraic = take_algebraic_rules(model)
        self.equations = validated_equations(model, name)
        self._implicit: tuple[str, ...] = ()
        if algebraic:
            self._implicit = solve_linear_rules(model, algebraic, self.equations, name)
            self._flat = libsbml.writeSBMLToString(document)
            self.equations = replace(validated_equations(model, name), implicit=self._implicit)
        self._valueless = valueless_ids(model)
        # What engines solve in its place, if it has fast reactions or non-linear algebraic rules.
        self.explicit: tuple[Model, Translation] | None = None
        self.iterates = False  # whether this is such a stand-in, and its events search for roots
        if self._implicit or self.equations.fast:
            text, translation = explicit_sbml(document, self.equations, name)
            explicit = Model(text, name)
            explicit.iterates = translation.phase is not None
            self.explicit = explicit, translation

    def __repr__(self) -> str:
        return f"<Model {self.name}: {len(self.equations.species)} species>"

    def __getstate__(self) -> dict[str, Any]:
        # Expressions can be too deep to pickle, and are quick to read again.
        return {key: value for key, value in vars(self).items() if key != "equations"}

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an SBML or Antimony file, or the model in a COMBINE archive."""
        path = as_path(path)
        if path.suffix.lower() in (".omex", ".zip", ".sedx"):
            text, others = read_archive(path)
            return cls(text, path.name, path, others)
        text = read_text(path)
        if not text.lstrip().startswith("<"):
            from sbml_infer.model.antimony import to_sbml

            text = to_sbml(text, path.name, Imports(path.parent))
        return cls(text, path.name, path)

    @classmethod
    def from_antimony(cls, text: str) -> Self:
        """Read a model from Antimony text."""
        from sbml_infer.model.antimony import to_sbml

        if not isinstance(text, str):
            raise Error(f"{quoted(text)} is not Antimony text. For a file, use Model.load.")
        return cls(to_sbml(text, "the model", Imports(None)))

    def document(self) -> libsbml.SBMLDocument:
        """A fresh copy, with submodels written out and linear algebraic rules solved.

        Hold it for as long as you use its elements.
        """
        return libsbml.readSBMLFromString(self._flat)

    @cached_property
    def equations(self) -> Equations:
        document = self.document()
        return read_equations(document.getModel(), self._implicit)

    def require_values(self, given: Collection[str], outputs: Iterable[Expr]) -> None:
        """Refuse to simulate if something that matters has no value, in the file or among those `given`."""
        if not (missing := self._valueless.difference(given)):
            return
        equations = self.equations
        missing &= equations.influences(symbols(*outputs, *dynamics(equations)))
        if lawless := sorted(missing.intersection(equations.rules)):
            raise Error(
                f"{self.name} has reactions without a kinetic law: {listing(lawless)}. Give each a rate."
            )
        if missing:
            raise Error(
                f"{self.name} has no value for {listing(sorted(missing))}. "
                "State it in the model, or give it as a value, a condition or a prior."
            )

    def parse(self, text: str, extra_ids: Sequence[str] = ()) -> Expr:
        """A formula over the model's ids and `extra_ids`."""
        ids = dict.fromkeys([*self.equations.ids, *extra_ids])
        expression = parse(str(text), ids, self.equations.functions)
        for name in symbols(expression):
            if name not in ids:
                raise unknown(name, ids, f"an id in {self.name}")
        return expression
