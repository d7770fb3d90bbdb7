"""A table as text cells that remember where they came from, so that every complaint names file and row."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sbml_infer.errors import Error, unknown

_CONTROLS = dict.fromkeys([*range(32), 127], " ")


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells` are numbers or stripped text, "" where blank. Their index is (file, row in an editor)."""

    name: str
    cells: pd.DataFrame
    headers: dict[str, str] = field(default_factory=dict)  # by column: headers may repeat, columns do not
    separator: str = ""
    captions: dict[str, str] = field(default_factory=dict)  # by column: what stands above its header
    title: str = ""  # the row above the header, if it is one text
    asides: tuple[str, ...] = ()  # the text of each row above the header, and of each comment
    left_out: Counter[str] = field(default_factory=Counter)  # how many of each kind, for the summary

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, column: str) -> pd.Series:
        """A column that is missing is blank."""
        return self.cells[column] if column in self.cells else pd.Series("", self.cells.index, object)

    def labels(self, column: str) -> NDArray[np.object_]:
        """The cells as text. A spreadsheet's 1.0 is the label 1."""
        codes, cells = pd.factorize(self[column].to_numpy())
        texts = [tidy(cell) if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in cells]
        return np.array(texts, object)[codes]

    def require(self, *columns: str) -> None:
        for column in columns:
            if column not in self.cells:
                found = ", ".join(self.cells.columns)
                raise Error(f"{self.name} needs a column '{column}'. Its columns are: {found}.")
            self.refuse(self[column] == "", column, "is blank. Fill it in, or delete the row.")

    def refuse(self, wrong: Any, column: str, why: str) -> None:
        """Complain about the first cell of `column` where `wrong` holds. `{}` in `why` is the cell's text."""
        if (rows := np.flatnonzero(wrong)).size:
            others = f" ({rows.size - 1} more rows are like it.)" if rows.size > 1 else ""
            with at(self.cells.index[rows[0]]):
                raise Error(f"'{column}' {why.replace('{}', repr(self[column].iloc[rows[0]]))}{others}")

    def require_known(self, column: str, known: Collection[str], what: str) -> None:
        cells = self[column]
        for place, name in cells[~cells.isin(["", *known])].head(1).items():
            with at(place):
                raise unknown(name, known, what)

    def require_unique(self, column: str) -> None:
        self.refuse(self[column].duplicated(), column, "is {} a second time. Keep one of the rows.")

    def rows(self) -> Iterator[tuple[Any, dict[str, str]]]:
        """Each row's place, and its cells that are not blank."""
        for place, row in zip(self.cells.index, self.cells.to_numpy(), strict=True):
            yield place, {column: cell for column, cell in zip(self.cells, row, strict=True) if cell}


def tidy(text: str) -> str:
    """Texts that look the same become the same."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_CONTROLS).split())


def plain(text: str) -> str:
    """Without what people vary when they type a name. The sign in `CD4-` is no hyphen."""
    return re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", tidy(text)).rstrip(".:").casefold()


def unique_headers(texts: Iterable[str]) -> dict[str, str]:
    """The headers by column. One that is blank or repeats gains its position."""
    headers: dict[str, str] = {}
    for position, text in enumerate(texts, 1):
        headers[text if text and text not in headers else f"{text} (column {position})".strip()] = text
    return headers


@contextmanager
def at(place: Any) -> Iterator[None]:
    """Put the file and row in front of errors."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{place[0]}, row {place[1]}: {error}") from None


def delimited(frame: pd.DataFrame, separator: str = ",") -> str:
    """A table that a spreadsheet opens safely: text that looks like a formula gets an apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    texts = {name: frame[name].map(inert) for name in frame.select_dtypes(exclude="number")}
    return frame.assign(**texts).rename(columns=inert).to_csv(sep=separator, index=False, lineterminator="\n")
