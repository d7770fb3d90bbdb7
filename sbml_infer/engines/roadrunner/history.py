"""The past of the delayed expressions, as pieces of Chebyshev series."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from sbml_infer.arrays import Floats, Ints

DEGREE = 12
_ORDERS = np.arange(DEGREE + 1)
# Extrema of the last polynomial, on (-1, 1). The ends are drawn in a little, to stay clear of jumps there.
NODES = -np.cos(np.pi * _ORDERS / DEGREE) * (1 - 1e-10)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE))
TO_POWERS = np.array(
    [np.pad(chebyshev.cheb2poly(row), (0, DEGREE))[: DEGREE + 1] for row in np.eye(DEGREE + 1)]
)


def basis(x: Floats) -> Floats:
    return np.cos(np.arccos(np.minimum(np.maximum(x, -1.0), 1.0))[..., None] * _ORDERS)


def fit(values: Floats) -> Floats:
    """Series (terms, orders) through values (terms, nodes). Constants stay exact."""
    series = (values - values[:, :1]) @ TO_SERIES.T
    series[:, 0] += values[:, 0]
    return series


def misfit(series: Floats) -> Floats:
    """An estimate of each series' error."""
    return np.abs(series[:, -2:]).sum(axis=1)


class History:
    """Pieces from `start` on. `before(term, times)` gives what came earlier."""

    def __init__(self, terms: int, start: float, before: Callable[[int, Floats], Floats]) -> None:
        self.start, self.before, self.count = start, before, 0
        self.edges = np.full(65, start)
        self._series = np.zeros((64, terms, DEGREE + 1))

    def draft(self, end: float, series: Floats) -> None:
        """Put a piece after the last one. It can be looked up, and is replaced by the next draft unless kept."""
        if self.count == len(self._series):
            self.edges, self._series = np.tile(self.edges, 2), np.tile(self._series, (2, 1, 1))
        self.edges[self.count + 1] = end
        self._series[self.count] = series

    def keep(self) -> None:
        self.count += 1

    def pieces(self, times: Floats) -> Ints:
        """Which piece holds each time, the draft included; -1 before the start."""
        return self.edges[: self.count + 1].searchsorted(times, "right") - 1

    def __call__(self, times: Floats) -> Floats:
        """Each term at its own row of `times`."""
        found = self.pieces(times)
        index = np.maximum(found, 0)
        left, right = self.edges[index], self.edges[index + 1]
        x = 2 * (times - left) / (right - left) - 1
        values = (basis(x) * self._series[index, np.arange(len(times))[:, None]]).sum(axis=-1)
        if found.min() < 0:
            for term, early in enumerate(found < 0):
                values[term, early] = self.before(term, times[term, early])
        return values
