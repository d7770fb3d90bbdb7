"""Cells as numbers. A table has one decimal mark, and a number that could be read two ways is refused."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.formats.sheets.sheet import Sheet

# "n.d." is not among them: it may mean "not detected", and leaving out low values biases a fit.
MISSING = {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "--"}
MISSING |= {"\u2013", "\u2014"}  # en and em dashes
_INFINITE = re.compile(r"[+-]?inf(inity)?|\u221e|ss|steady([ _-]?state)?")
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
)
_TYPOGRAPHY |= {0xFEE0 + code: chr(code) for code in range(33, 127)}  # full-width forms
_UNMISTAKABLE = re.compile(r"-?\d+\.(\d{1,2}|\d{4,})", re.ASCII)
_OTHER = {".": ",", ",": "."}
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([ '{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?", re.ASCII
    )
    for mark, other in _OTHER.items()
}


def read_numbers(
    sheet: Sheet,
    columns: Iterable[str],
    decimal: str | None = None,
    remedies: Mapping[str, str] | None = None,
) -> dict[str, Floats]:
    """Missing values are NaN. `decimal` settles the mark; without it the table must show which it uses.

    `remedies` say, by column, what to do about a cell that is no number.
    """
    if decimal not in (None, *_OTHER):
        raise Error(f"The decimal mark is '{decimal}'. Use '.' or ','.")
    factors = {column: pd.factorize(sheet[column].to_numpy()) for column in columns}
    texts = {cell for _, cells in factors.values() for cell in cells if isinstance(cell, str)}
    readings = {text: _readings(text) for text in texts}
    # Texts that only one mark explains show the table's mark; those that hold both also show its grouping.
    shown = {mark for text, by_mark in readings.items() if len(by_mark) == 1 for mark in by_mark}
    grouped = any(len(by_mark) == 1 and "." in text and "," in text for text, by_mark in readings.items())
    mark = decimal or ("," if shown == {","} else ".")

    def complaint(text: str, column: str) -> str:
        by_mark = readings[text]
        if not by_mark:
            return f"is {{}}, which is not a number. {(remedies or {}).get(column, 'Correct it.')}"
        if mark not in by_mark:
            return f"is {{}}, but the table's decimal mark is '{mark}'. Use one mark throughout."
        if decimal or grouped or not ("." in text or "," in text) or len(by_mark) == 1:
            return ""
        if _OTHER[mark] in text or (not shown and sheet.separator == ";"):
            return (
                f"is {{}}, which may mean {by_mark['.']:g} or {by_mark[',']:g}. Remove thousands separators, "
                "or state the decimal mark with --decimal."
            )
        return ""

    numbers = {}
    for column, (codes, cells) in factors.items():
        for code, cell in enumerate(cells):
            if isinstance(cell, str) and (why := complaint(cell, column)):
                sheet.refuse(codes == code, column, why)
        values = [readings[cell][mark] if isinstance(cell, str) else cell for cell in cells]
        numbers[column] = np.array(values, float)[codes]
    return numbers


def is_number(cell: object) -> bool:
    return not isinstance(cell, str) or (cell.lower() not in MISSING and bool(_readings(cell)))


def _readings(text: str) -> dict[str, float]:
    """The number that `text` is with each decimal mark that explains it."""
    if _UNMISTAKABLE.fullmatch(text):  # most cells, so worth a short cut
        return {".": float(text)}
    if text.lower() in MISSING:
        return dict.fromkeys(_OTHER, math.nan)
    text = text.lower().translate(_TYPOGRAPHY).lstrip("'")
    if _INFINITE.fullmatch(text):
        return dict.fromkeys(_OTHER, -math.inf if text[0] == "-" else math.inf)
    digits = text.replace(" ", "").replace("'", "")
    return {
        mark: float(digits.replace(other, "").replace(mark, "."))
        for mark, other in _OTHER.items()
        if _WITH_MARK[mark].fullmatch(text)
    }
