"""Names for the array types in signatures, lists of names, and sums of logarithms and of groups of points."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """Wherever users give names, they may give one alone. What is no text fails later, as an unknown name."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str) or not isinstance(names, Iterable) else [*map(str, names)]


def group(labels: Ints) -> list[Ints]:
    """The positions of label 0, of label 1, and so on."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def log_sum(logs: Floats, axis: int = -1) -> Floats:
    """Minus infinity for an empty sum. SciPy's `logsumexp` costs more than weighting an ABC population."""
    top = np.nan_to_num(np.max(logs, axis, keepdims=True, initial=-np.inf), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis)) + top.squeeze(axis)


class Sums:
    """Sums over disjoint sets of points, which run along the last axis."""

    def __init__(self, sets: list[Ints]) -> None:
        self.sizes = np.array([len(points) for points in sets], np.int64)
        self._points = np.concatenate([np.empty(0, np.int64), *sets])
        self._starts = self.sizes.cumsum() - self.sizes

    def __call__(self, values: Floats) -> Floats:
        return np.add.reduceat(values.take(self._points, axis=-1), self._starts, axis=-1)
