"""How `select` and `compare` are given a family of models."""

from dataclasses import dataclass, fields
from typing import Annotated

import sbml_infer as si
from sbml_infer.cli.options import Repeated, numbers, option
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.errors import Error


@dataclass(frozen=True)
class FamilySource:
    optional: Annotated[
        Repeated,
        option(
            "A family",
            "Give a parameter that is either estimated or held at this value.",
            metavar="ID=NUMBER",
        ),
    ] = None
    prior: Annotated[
        Repeated,
        option(
            "A family",
            "Give a mechanism's probability beforehand, or a model's weight.",
            metavar="NAME=NUMBER",
        ),
    ] = None

    def load(self, source: ProblemSource) -> "si.Family | dict[str, si.Problem]":
        """The family of a PEtab Select file or of --optional, or else the rivals by name."""
        from sbml_infer.formats.petab.selection import is_selection

        if any(map(is_selection, source.files)):
            plain = ("files", "engine", "rtol", "atol")
            has_more = any(getattr(source, x.name) for x in fields(source) if x.name not in plain)
            if has_more or self.optional or len(source.files) > 1:
                raise Error("A PEtab Select file states all models and their data. Give it alone.")
            return si.Family.load(source.files[0], engine=source.engine, rtol=source.rtol, atol=source.atol)
        if self.optional:
            return source.load().variants(numbers(self.optional, "--optional"))
        return source.load_each()

    def weights(self) -> dict[str, float] | None:
        return numbers(self.prior, "--prior") or None
