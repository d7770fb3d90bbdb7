"""Each point's blind range: from its cell, from Monolix's columns, or from the user's limits."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.formats.tables.points import Table
from sbml_infer.problem.censoring import is_censored, stand_in

MONOLIX = SIDE, OTHER_END = "CENS", "LIMIT"
BELOW, ABOVE = ["below", "<", "<="], ["above", ">", ">="]


def ends_of(limits: Any) -> tuple[float | str | None, float | str | None]:
    """The lower and the upper limit. Each is a number, a column or None."""
    ends = tuple(limits) if isinstance(limits, tuple | list) else (limits, None)
    numbers = [end for end in ends if not (end is None or isinstance(end, str))]
    if len(ends) != 2 or not all(isinstance(x, Real) and not math.isnan(x) for x in numbers):
        raise Error(
            f"The limits {limits!r} must be a lower limit, or a pair (lower, upper), of numbers or columns."
        )
    return ends[0], ends[1]


def with_ranges(table: Table, points: pd.DataFrame, limits: Any, counts: bool) -> pd.DataFrame:
    """One observable's points with the ends of their ranges. A censored one has a stand-in as its value."""
    name, value = points["observable"].iloc[0], points["value"].to_numpy()
    low, high = (
        _limit(table, points, end, no) for end, no in zip(ends_of(limits), (-np.inf, np.inf), strict=True)
    )
    if (low >= high).any():
        raise Error(f"The lower limit of '{name}' is not below its upper limit. Give (lower, upper).")
    marks, other_end = _with_flags(table, points)
    if limits is None and (marks == "").all():
        return points.assign(lower=np.nan, upper=np.nan)
    for side, limit, example in (("below", low, "0.5"), ("above", high, ":100")):
        table.refuse(
            points[(marks == side) & np.isinf(limit)],
            "column",
            f"is {{}}. If that means {side} a limit, state it, as in --limit {name}={example}. "
            "If nothing was measured, use --missing {}.",
        )
    is_plain = marks == ""
    # A number right on a limit was clipped to it, unless the table has another way to go beyond that limit.
    is_seen = np.zeros(len(value), bool)
    for limit, is_past, signs in ((low, value < low, BELOW), (high, value > high, ABOVE)):
        if counts or (is_plain & is_past).any() or np.isin(marks, signs).any():
            is_seen |= value == limit
    if beyond := int((is_plain & ~is_seen & ((value <= low) | (value >= high))).sum()):
        table.notes.append(f"Numbers at or beyond a limit of {name} count as censored ({beyond:,}).")
    # Any other plain number gets the range beyond its nearer limit.
    nearer = np.where(value - low <= high - value, "below", "above")
    marks = np.where(is_plain & (counts | ~is_seen), nearer, marks)
    end = np.select([marks == "below", marks == "above"], [low, high], value)
    is_low, is_closed = np.isin(marks, BELOW), np.isin(marks, ["<=", ">="])
    if counts:
        inner = np.where(is_low, np.ceil(end) - 1, np.floor(end) + 1)
        end = np.where(is_closed, np.where(is_low, np.floor(end), np.ceil(end)), inner)
        other_end = np.where(is_low, np.ceil(other_end), np.floor(other_end))
    lower = np.where(is_low, np.fmax(other_end, -np.inf), end)
    upper = np.where(is_low, end, np.fmin(other_end, np.inf))
    table.refuse(
        points[np.isfinite(other_end) & (lower >= upper + counts)],
        "column",
        f"is {{}}, and its {OTHER_END} lies on the wrong side.",
    )
    has_range = (marks != "") & np.isfinite(end)
    ranged = points.assign(lower=np.where(has_range, lower, np.nan), upper=np.where(has_range, upper, np.nan))
    with np.errstate(invalid="ignore"):
        listed = np.floor(stand_in(lower, upper)) if counts else stand_in(lower, upper)
    ranged["value"] = np.where(~is_plain | is_censored(ranged), listed, value)
    return _with_borrowed_sds(table, ranged)


def _limit(table: Table, points: pd.DataFrame, end: float | str | None, otherwise: float) -> Floats:
    given = table.numbers[end][points["row"]] if isinstance(end, str) else np.full(len(points), end, float)
    return np.where(np.isnan(given), otherwise, given)


def _with_flags(table: Table, points: pd.DataFrame) -> tuple[np.ndarray, Floats]:
    """The marks, and the far end of each range or NaN. Monolix gives the near end as the value."""
    marks, nothing = points["mark"].to_numpy(object), np.full(len(table.sheet), np.nan)
    side = np.nan_to_num(table.numbers.get(SIDE, nothing)[points["row"]])
    table.refuse(
        points[~np.isin(side, [-1, 0, 1])], "column", f"has a {SIDE} that is not 0, 1 (below) or -1 (above)."
    )
    if side.any() and table.points["column"].nunique() > 1:
        raise Error(
            f"{table.sheet.name}: {SIDE} may belong to any column of values. Write cells such as <0.5."
        )
    other_end = table.numbers.get(OTHER_END, nothing)[points["row"]]
    if SIDE not in table.numbers and not np.isnan(other_end).all():
        raise Error(f"{table.sheet.name} has {OTHER_END} but no {SIDE}. For a detection limit, use --limit.")
    marks = np.where((marks == "") & (side != 0), np.where(side > 0, "<=", ">="), marks)
    return marks, np.where(side != 0, other_end, np.nan)


def _with_borrowed_sds(table: Table, points: pd.DataFrame) -> pd.DataFrame:
    """Censored values alone cannot tell an SD, so where all others have one they take that of the nearest."""
    censored = is_censored(points)
    seen, lacking = points[~censored].sort_values(["value", "sd"]), censored & points["sd"].isna()
    if seen.empty or seen["sd"].isna().any() or not lacking.any():
        return points
    table.notes.append(f"Censored values of {seen['observable'].iloc[0]} take the SD of the nearest values.")
    return points.assign(sd=points["sd"].mask(lacking, np.interp(points["value"], seen["value"], seen["sd"])))
