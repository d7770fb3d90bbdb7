"""Censored measurements in the two columns that pyPESTO adds to PEtab, which has none of its own."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, Unsupported
from sbml_infer.formats.petab.formulas import NUMBER, split
from sbml_infer.formats.sheets.sheet import Sheet, at
from sbml_infer.problem.censoring import blind_ranges, is_censored

KIND, BOUNDS = "measurementType", "censoringBounds"
LEFT, RIGHT, INTERVAL = "left-censored", "right-censored", "interval-censored"
ELSEWHERE = (
    f"PEtab has no censored values. They are marked in pyPESTO's columns {KIND} and {BOUNDS}; "
    "a tool that ignores those would fit the limits as measurements."
)


def read_ranges(data: Sheet) -> Floats:
    """The lower and upper ends (2, rows), which are NaN where a row is not censored."""
    ranges = np.full((2, len(data)), np.nan)
    kinds, bounds = data[KIND].str.lower(), data[BOUNDS]
    for row in np.flatnonzero(~kinds.isin(["", "na", "nan", "quantitative"])):
        with at(data.cells.index[row]):
            ranges[:, row] = _range(kinds.iloc[row], bounds.iloc[row])
    is_stray = np.isnan(ranges[0]) & ~bounds.str.lower().isin(["", "na", "nan"])
    data.refuse(is_stray, BOUNDS, f"is {{}}, but '{KIND}' does not say on which side the value lies.")
    return ranges


def _range(kind: str, text: str) -> tuple[float, float]:
    if kind not in (LEFT, RIGHT, INTERVAL):
        raise Unsupported(
            f"'{KIND}' is '{kind}'. Of its kinds, only {LEFT}, {RIGHT} and {INTERVAL} are read."
        )
    ends = [float(part) if NUMBER.fullmatch(part) else math.nan for part in split(text)]
    ends = [-math.inf] * (kind == LEFT) + ends + [math.inf] * (kind == RIGHT)
    if len(ends) != 2 or not -math.inf <= ends[0] < ends[1] or np.isinf(ends).all():
        wanted = "two rising numbers, as in 1;5" if kind == INTERVAL else "one number"
        raise Error(f"'{BOUNDS}' is '{text}', but a row that is {kind} needs {wanted}.")
    return ends[0], ends[1]


def censoring_columns(points: pd.DataFrame) -> pd.DataFrame:
    """The two columns for the censored points, or none."""
    censored = is_censored(points)
    rows = []
    for lower, upper in blind_ranges(points).T[censored].tolist():
        kind = LEFT if lower == -math.inf else RIGHT if upper == math.inf else INTERVAL
        rows.append({KIND: kind, BOUNDS: ";".join(repr(x) for x in (lower, upper) if math.isfinite(x))})
    return pd.DataFrame(rows, points.index[censored])
