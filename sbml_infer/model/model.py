"""The model as users hold it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import libsbml
from numpy.typing import ArrayLike

from sbml_infer.errors import unknown
from sbml_infer.model.equations import Equations, read_equations
from sbml_infer.model.expression import Expr, symbols
from sbml_infer.model.mathml import parse

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """An SBML model. It never changes: values are given to each simulation."""

    def __init__(self, sbml: str, name: str = "the model", path: Path | None = None) -> None:
        self.sbml = sbml  # the user's document, as text
        self.name = name  # for messages
        self.path = path

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Model:
        """Read an SBML or Antimony file."""
        path = Path(path)
        text = path.read_text(encoding="utf-8-sig")
        return cls(text if text.lstrip().startswith("<") else cls.from_antimony(text).sbml, path.name, path)

    @classmethod
    def from_antimony(cls, text: str) -> Model:
        import antimony

        antimony.clearPreviousLoads()
        assert antimony.loadAntimonyString(text) >= 0, antimony.getLastError()
        return cls(antimony.getSBMLString(antimony.getMainModuleName()))

    def document(self) -> libsbml.SBMLDocument:
        """A fresh, flattened copy. Hold it for as long as you use its elements."""
        return libsbml.readSBMLFromString(self.sbml)

    @cached_property
    def equations(self) -> Equations:
        document = self.document()
        return read_equations(document.getModel())

    def parse(self, text: str, extra_ids: Sequence[str] = ()) -> Expr:
        """A formula over the model's ids and `extra_ids`."""
        ids = dict.fromkeys([*self.equations.ids, *extra_ids])
        expression = parse(text, ids, self.equations.functions)
        for name in symbols(expression):
            if name not in ids:
                raise unknown(name, ids, f"an id in {self.name}")
        return expression

    def simulate(
        self,
        times: ArrayLike,
        outputs: Sequence[str] | None = None,
        values: Mapping[str, float] | None = None,
        *,
        engine: str = "roadrunner",
        rtol: float | None = None,
        atol: float | None = None,
    ) -> pd.DataFrame:
        """Formulas in `outputs` (every species by default) at `times`, starting from time 0."""
        from sbml_infer.engines.simulate import simulate

        return simulate(self, times, outputs, values or {}, engine, rtol, atol)
