"""What every kind of result can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from sbml_infer.arrays import Floats


@dataclass(frozen=True)
class Run:
    """How a result came about. The driver fills it in."""

    method: str
    seed: int
    engine: str  # which engine ran, and why
    evaluations: int
    failures: int
    seconds: float
    complete: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """Fields are plain data, as in an algorithm's state, apart from the problem or problems."""

    run: Run | None = None

    @abstractmethod
    def verdict(self) -> list[str]:
        """What a reader must know first, in plain sentences."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Tables by title, the main one first."""

    @abstractmethod
    def calibration(self) -> Calibration:
        """The estimates to export: for a choice among models, those of the winner."""

    def summary(self) -> str:
        tables = (
            f"{title}\n{table.to_string(float_format='{:.4g}'.format)}"
            for title, table in self.tables().items()
        )
        return "\n\n".join(["\n".join(self.verdict()), *tables])

    def __repr__(self) -> str:
        return self.summary()

    def export(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the calibrated model, in the format that the path's ending names."""
        from sbml_infer.export import export

        return export(self, path, **options)

    def plot(self, name: str | None = None, **options: Any) -> Figure:
        """The figure of that name, or the main one. Its `savefig` writes PDF, SVG or PNG."""
        from sbml_infer.report.catalog import draw

        return draw(self, name, **options)

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one self-contained HTML page."""
        from sbml_infer.report import report

        return report(self, path)


@dataclass(frozen=True)
class Calibration:
    problem: Any  # the target; a `Problem` wherever a model is needed
    best: Floats  # one coherent point
    log_likelihood: float
    draws: Floats | None = None  # equally weighted rows from the posterior
