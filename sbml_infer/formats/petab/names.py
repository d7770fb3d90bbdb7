"""What the ids in a PEtab problem's formulas mean."""

from __future__ import annotations

import math
from collections.abc import Mapping

from sbml_infer.errors import unknown
from sbml_infer.formats.petab.files import Files
from sbml_infer.formats.petab.formulas import parse_formula
from sbml_infer.model.expression import TIME, Expr, number, substitute, symbol, symbols


class Names:
    def __init__(self, files: Files) -> None:
        self.model = files.model
        self.model_ids = dict.fromkeys(files.model.equations.ids)
        files.mapping.require_known("modelEntityId", self.model_ids, f"an id in {files.model.name}")
        self.aliases = {
            row["petabEntityId"]: row["modelEntityId"]
            for _, row in files.mapping.rows()
            if "modelEntityId" in row and "petabEntityId" in row
        }
        self.parameters = dict.fromkeys(map(self.resolve, files.parameters["parameterId"]))

    def resolve(self, name: str) -> str:
        return self.aliases.get(name, name)

    def formula(self, text: str, meanings: Mapping[str, Expr] | None = None) -> Expr:
        """`meanings` adds ids to those of the model and of the parameter table."""
        expression = parse_formula(text)
        found = {symbol(name): self._meaning(name, meanings or {}) for name in symbols(expression)}
        return substitute([expression], found)[0]

    def _meaning(self, name: str, meanings: Mapping[str, Expr]) -> Expr:
        if name in meanings:
            return meanings[name]
        if (resolved := self.resolve(name)) in self.model_ids or resolved in self.parameters:
            return symbol(resolved)
        if built_in := {"time": TIME, "pi": number(math.pi)}.get(name):
            return built_in
        known = [*meanings, *self.parameters, *self.model_ids]
        raise unknown(name, known, f"an id in {self.model.name} or in the parameter table")
