"""The past of the delayed expressions, as pieces of Chebyshev series."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from sbml_infer.arrays import Floats, Ints

DEGREE = 12
_ORDERS = np.arange(DEGREE + 1.0)
NODES = -np.cos(np.pi * _ORDERS / DEGREE)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE)).T
_TO_TAIL = _TO_SERIES[:, -2:].copy()
TO_POWERS = np.array(
    [np.pad(chebyshev.cheb2poly(row), (0, DEGREE))[: DEGREE + 1] for row in np.eye(DEGREE + 1)]
)


def basis(x: Floats) -> Floats:
    return np.cos(np.arccos(np.minimum(np.maximum(x, -1.0), 1.0))[..., None] * _ORDERS)


def fit(values: Floats) -> Floats:
    """Series (terms, orders) through values (terms, nodes). Constants stay exact."""
    series = (values - values[:, :1]) @ _TO_SERIES
    series[:, 0] += values[:, 0]
    return series


def misfit(values: Floats) -> Floats:
    """An estimate of the error of each term's series."""
    tail = np.abs(values @ _TO_TAIL)
    return tail[:, 0] + tail[:, 1]


class History:
    """Pieces from `start` on. `before(term, times)` gives what came earlier."""

    def __init__(self, terms: int, start: float, before: Callable[[int, Floats], Floats]) -> None:
        self.start, self._before, self._count = start, before, 0
        self._terms = np.arange(terms)[:, None]
        self._starts, self.middles, self._radii = np.zeros((3, 64))
        self._series = np.zeros((64, terms, DEGREE + 1))

    def draft(self, start: float, middle: float, radius: float, series: Floats) -> None:
        """Put a piece after the last one. It can be looked up, and the next replaces it unless kept."""
        if (last := self._count) == len(self._series):
            self._starts, self.middles, self._radii, self._series = (
                np.concatenate([x, x]) for x in (self._starts, self.middles, self._radii, self._series)
            )
        self._starts[last], self.middles[last], self._radii[last] = start, middle, radius
        self._series[last] = series

    def keep(self) -> None:
        self._count += 1

    def __call__(self, times: Floats) -> tuple[Floats, Ints]:
        """Each term at its own row of `times`, and the pieces that hold these: -1 before the start."""
        found = self._starts[: self._count + 1].searchsorted(times, "right") - 1
        index = np.maximum(found, 0)
        x = (times - self.middles[index]) / self._radii[index]
        values = np.vecdot(basis(x), self._series[index, self._terms])
        if times.min() < self.start:
            for term, early in enumerate(found < 0):
                values[term, early] = self._before(term, times[term, early])
        return values, found
