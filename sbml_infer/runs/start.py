"""The forms that `start=` takes, as rows of theta."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.problem.space import Space
from sbml_infer.results.result import Result

UNSAVED_RESULT = "an earlier result"


def origin(start: Any) -> str:
    if not isinstance(start, Result):
        return "" if start is None else "given values"
    return (
        f"the result in {Path(start.run.folder).name}" if start.run and start.run.folder else UNSAVED_RESULT
    )


def starting_rows(start: Any, subject: Any) -> Floats | None:
    """Parameters that a start by name leaves out take their nominal values."""
    if start is None:
        return None
    if isinstance(subject, Mapping):
        raise Error("start= holds the parameters of one model, so a choice among models takes none.")
    space: Space = subject.space
    try:
        if isinstance(start, Result):
            return _from_result(start, space)
        if isinstance(start, Mapping | pd.Series | pd.DataFrame):
            rows = _by_name({str(name): values for name, values in start.items()}, space)
        else:
            rows = np.array(start, float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise Error(f"start= takes a result, numbers by parameter id, or an array ({error}).") from None
    if rows.ndim != 2 or rows.shape[1] != len(space) or not len(rows):
        raise Error(f"start= has the shape {rows.shape}. It needs one or more rows of {len(space)} values.")
    lower, upper = space.bounds
    for row, i in np.argwhere(~((rows >= lower) & (rows <= upper) & np.isfinite(rows))):
        raise Error(
            f"'{space.ids[i]}' would start at {rows[row, i]:g}. "
            f"Give it a start within its prior, from {lower[i]:g} to {upper[i]:g}."
        )
    return rows


def _by_name(columns: Mapping[str, Any], space: Space) -> Floats:
    for name in columns:
        space.index(name)
    filled = {**dict(zip(space.ids, space.typical, strict=True)), **columns}
    return np.column_stack(np.broadcast_arrays(*(np.asarray(x, float) for x in filled.values())))


def _from_result(result: Result, space: Space) -> Floats:
    """The result may come from a related problem, with other parameters or narrower priors."""
    found = dict(zip(result.calibration().problem.space.ids, result.starts().T, strict=True))
    shared = {name: values for name, values in found.items() if name in space.ids}
    if not shared:
        raise Error("The result in start= has no parameter in common with this problem.")
    rows = np.clip(_by_name(shared, space), *space.bounds)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        raise Error("The result in start= has no estimate yet. Let its run go on first.")
    return rows
