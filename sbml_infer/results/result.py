"""What every kind of result can do."""

from __future__ import annotations

import json
from abc import abstractmethod
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sbml_infer.methods.records import Record
from sbml_infer.report import rounded

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from sbml_infer.formats.export import Export


class Result(Record):
    """Every run and analysis returns a result.

    Each kind also derives from the record that holds its numbers.
    """

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**{field.name: getattr(record, field.name) for field in fields(record)})

    @abstractmethod
    def verdict(self) -> list[str]:
        """Say what a reader must know first, in plain sentences."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables by title, the main one first."""

    def shown_tables(self) -> dict[str, pd.DataFrame]:
        """The tables for a reader, without the columns that say nothing. A program can count on them all."""
        return {
            title: table.drop(columns=self._idle_columns(), errors="ignore").dropna(axis=1, how="all")
            for title, table in self.tables().items()
        }

    def _idle_columns(self) -> list[str]:
        return []

    def cautions(self) -> list[str]:
        """What the run itself has to say, ahead of the verdict."""
        if self.run is None:
            return []
        if self.run.complete:
            return list(self.run.warnings)
        remedy = " Repeat the call or command to go on." if self.run.folder else ""
        return [f"Incomplete: this run was stopped before its end.{remedy}", *self.run.warnings]

    def summary(self) -> str:
        """Return the verdict and the tables, as text."""
        parts = ["\n".join([*self.cautions(), *self.verdict()])]
        for title, table in self.shown_tables().items():
            parts.append(f"{title}\n{table.to_string(float_format=rounded)}")
        return _Text("\n\n".join(parts))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        from sbml_infer.report.html import notebook

        return notebook(self.cautions(), self.verdict(), self.shown_tables())

    def to_dict(self) -> dict[str, Any]:
        """Return the summary for JSON. Tables go by title, row and column; None is any number that is not
        finite."""
        tables = {title: _by_row(table) for title, table in self.tables().items()}
        plain = {
            "verdict": [*self.cautions(), *self.verdict()],
            "log_likelihood": best.log_likelihood if (best := self.calibration_if_any()) else None,
            "tables": tables,
            "run": self.run and asdict(self.run),
        }
        return json.loads(json.dumps(plain, default=_plain), parse_constant=lambda _: None)

    def export(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the calibrated model, in the format that the path's ending names."""
        job = self.exporting(path, **options)
        job.write()
        for line in job.verification():
            print(line)
        return job.path

    def exporting(self, path: str | PathLike[str], **options: Any) -> Export:
        """An export that is yet to be written, for a caller that also wants its notes."""
        from sbml_infer.formats.export import Estimates, Export

        return Export(Estimates(self, [*self.cautions(), *self.verdict()], self.report), path, **options)

    def plot(self, name: str | None = None, **options: Any) -> Figure:
        """Return the figure of that name, or the main one. Its `savefig` writes PDF, SVG or PNG."""
        from sbml_infer.report.catalog import draw

        return draw(self, name, **options)

    def report(self, path: str | PathLike[str] = "report.html") -> Path:
        """Write one self-contained HTML page."""
        from sbml_infer.report.html import report

        return report(self, self.cautions(), self.verdict(), self.shown_tables(), path)


class _Text(str):
    """Shows as its lines at a prompt, not as one quoted string."""

    def __repr__(self) -> str:
        return str(self)


def _by_row(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    def name(label: Any) -> str:
        return " / ".join(map(str, label)) if isinstance(label, tuple) else str(label)

    columns = [name(column) for column in table.columns]
    return {name(label): dict(zip(columns, row, strict=True)) for label, *row in table.itertuples()}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
