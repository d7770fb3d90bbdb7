"""Cells that give a limit in place of a value, such as `<0.5` and `BLQ`."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from sbml_infer.formats.sheets.sheet import tidy
from sbml_infer.formats.tables.conventions import BEYOND_LIMITS, look_up

_SIGNS = {"<": "<", "<=": "<=", "≤": "<=", ">": ">", ">=": ">=", "≥": ">="}
_BOUND = re.compile(r"([<>]=?|[≤≥]) ?([-+\u2212]?[.,]?\d.*)")


def without_marks(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The cells as numbers, and each one's mark: "", a sign such as "<", or "below" or "above" for a word.

    A word becomes 0, until a limit takes its place.
    """
    codes, distinct = pd.factorize(cells.to_numpy())
    distinct, marks = distinct.astype(object), np.full(len(distinct), "", object)
    for code, cell in enumerate(distinct):
        if not isinstance(cell, str) or cell[:1].isdigit():
            continue
        if match := _BOUND.fullmatch(text := tidy(cell)):
            distinct[code], marks[code] = match[2], _SIGNS[match[1]]
        elif side := look_up(BEYOND_LIMITS, re.sub(r"[\s._-]", "", text).casefold()):
            distinct[code], marks[code] = 0.0, side
    return pd.Series(distinct[codes], cells.index, object), marks[codes]
