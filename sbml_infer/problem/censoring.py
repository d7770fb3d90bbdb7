"""Measurements that say only in which range a value lies, as below a limit of detection.

A point may have a blind range, from `lower` to `upper`, in which its assay gives no number. A value in that
range is censored, and counts as the probability of the range. Simulated data are censored by the same rule.
"""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats
from sbml_infer.problem.noise import NoiseFamily

STEP = 1e-4  # of differences, as a share of the noise
ROUNDING = 1e-13  # a limit and a value that equals it must stay equal as logarithms
# In units of the noise. Bins this fine keep all but 1% of a measurement's information.
EDGES = np.array([-np.inf, *np.sinh(np.linspace(-3, 3, 61)), np.inf])


def blind_ranges(points: pd.DataFrame) -> Floats:
    """The lower and the upper ends (2, points), which are NaN for a point that has none."""
    return points.reindex(columns=["lower", "upper"]).to_numpy(float).T


def is_censored(points: pd.DataFrame) -> Bools:
    (lower, upper), values = blind_ranges(points), points["value"].to_numpy(float)
    return (lower <= values) & (values <= upper)


def stand_in(lower: Floats, upper: Floats) -> Floats:
    """The value that a censored point is listed with: its limit, or the middle between its two."""
    return np.where(np.isinf(lower), upper, np.where(np.isinf(upper), lower, lower / 2 + upper / 2))


def with_shared_ranges(points: pd.DataFrame) -> pd.DataFrame:
    """A number could have come out censored too. Each gets the nearest blind range of its observable."""
    ranges, values = blind_ranges(points).copy(), points["value"].to_numpy(float)
    if np.isnan(ranges).all():
        return points.drop(columns=["lower", "upper"], errors="ignore")
    for rows in points.groupby("observable").indices.values():
        has_range = ~np.isnan(ranges[0, rows])
        bare, nearest = rows[~has_range], np.full((~has_range).sum(), np.inf)
        for lower, upper in np.unique(ranges[:, rows[has_range]].T, axis=0):
            distance = np.maximum(lower - values[bare], values[bare] - upper)
            is_nearer = (distance > 10 * ROUNDING * np.abs(values[bare])) & (distance < nearest)
            ranges[:, bare[is_nearer]], nearest[is_nearer] = [[lower], [upper]], distance[is_nearer]
    return points.assign(lower=ranges[0], upper=ranges[1])


def log_mass(family: NoiseFamily, lower: Floats, upper: Floats, m: Floats, width: Floats) -> Floats:
    """The log probability of a value between the two, from the tail in which that is exact."""
    (below_lower, above_lower), (below_upper, above_upper) = (
        _log_tails(family, end, m, width) for end in (lower, upper)
    )
    is_low = below_upper < above_lower
    whole, cut = np.where(is_low, below_upper, above_lower), np.where(is_low, below_lower, above_upper)
    return whole + np.log1p(-np.exp(np.fmax(np.minimum(cut - whole, 0), -np.inf)))


def scores_within(family: NoiseFamily, y: Floats, m: Floats, width: Floats, shares: Floats) -> Floats:
    """Normal scores. A count or a censored value spans a range of them, and is placed at its share of that
    range. Uniform `shares` make the scores standard normal (Dunn and Smyth 1996)."""
    lower, upper = family.span(y)
    if (lower == upper).all():
        return family.normal_scores(y, m, width)
    from scipy.special import ndtri_exp

    mass = log_mass(family, lower, upper, m, width)
    below = np.logaddexp(_log_tails(family, lower, m, width)[0], mass + np.log(shares))
    above = np.logaddexp(_log_tails(family, upper, m, width)[1], mass + np.log1p(-shares))
    return np.sign(above - below) * ndtri_exp(np.minimum(below, above))


class Censored(NoiseFamily):
    """Another family, at points that each have a blind range.

    The derivatives of a range's probability are differences, so a family needs to give only its tails.
    """

    def __init__(self, family: NoiseFamily, lower: Floats, upper: Floats) -> None:
        self._family = family
        self._ends = family.span(lower)[0], family.span(upper)[1]
        self._lower, self._upper = lower - ROUNDING * np.abs(lower), upper + ROUNDING * np.abs(upper)

    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return self.log_densities(y, m, width).sum(axis=-1)

    def log_densities(self, y: Floats, m: Floats, width: Floats) -> Floats:
        hidden, terms = self._hides(y), self._family.log_densities(y, m, width)
        some = np.flatnonzero(np.atleast_2d(hidden).any(axis=0))
        masses = log_mass(self._family, *(x[..., some] for x in (*self._ends, m, width)))
        terms[..., some] = np.where(hidden[..., some], masses, terms[..., some])
        return terms

    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        slopes = self._expanded(*self._ends, m, width)[1]
        by_m, by_width = np.where(self._hides(y), slopes, np.stack(self._family.score(y, m, width)))
        return by_m, by_width

    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        return self.weights(y, m, width, False)[:2]

    def weights(
        self, y: Floats, m: Floats, width: Floats, reweigh: bool
    ) -> tuple[Floats, Floats, Floats | None]:
        if reweigh:
            value, slopes, bends = self._expanded(*self._ends, m, width)
            # Where long tails do not curve, the parabola with this slope that bottoms out at certainty does.
            own = np.fmax(np.fmax(-bends, slopes**2 / np.maximum(-2 * value, 1e-300)), 0)
            plain = np.broadcast_arrays(*self._family.weights(y, m, width, True)[:2])
            on_m, on_width = np.where(self._hides(y), own, np.stack(plain))
            return on_m, on_width, None
        # Fisher's information is that of the bin in which a value falls, if the blind range is one bin.
        lower, upper = self._ends
        edges = m + np.multiply.outer(EDGES, self.spread(y, m, width))
        edges = np.where((lower < edges) & (edges < upper), lower, edges)
        edges = np.sort([*edges, *np.broadcast_arrays(lower, upper, m)[:2]], axis=0)
        value, slopes, _ = self._expanded(edges[:-1], edges[1:], m, width)
        by_m, by_width = np.where(value > -700, slopes * np.exp(value / 2), 0 * m)
        return (by_m**2).sum(axis=0), (by_width**2).sum(axis=0), (by_m * by_width).sum(axis=0)

    def log_tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        return self._family.log_tails(y, m, width)

    def draw(self, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        return self._family.draw(m, width, rng)

    def spread(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return self._family.spread(y, m, width)

    def residuals(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """A censored value's is the distance to its range."""
        nearest = np.where(self._hides(y), np.clip(m, self._lower, self._upper), y)
        return self._family.residuals(nearest, m, width)

    def span(self, y: Floats) -> tuple[Floats, Floats]:
        hidden, (lower, upper) = self._hides(y), self._family.span(y)
        return np.where(hidden, self._ends[0], lower), np.where(hidden, self._ends[1], upper)

    def _hides(self, y: Floats) -> Bools:
        return (self._lower <= y) & (y <= self._upper)

    def _expanded(self, lower: Floats, upper: Floats, m: Floats, width: Floats) -> tuple[Floats, ...]:
        """The log probability of each range. Then its slopes, and its bends, by prediction and by width."""
        family = self._family
        m, room = family.interior(m, width)
        steps = STEP * np.minimum(family.spread(m, m, width), room), STEP * width

        def at(by_m: Floats | float, by_width: Floats | float) -> Floats:
            return log_mass(family, lower, upper, m + by_m, width + by_width)

        value = at(0, 0)
        sides = [(at(-steps[0], 0), at(steps[0], 0)), (at(0, -steps[1]), at(0, steps[1]))]
        slopes = [(b - a) / (2 * h) for (a, b), h in zip(sides, steps, strict=True)]
        bends = [(a - 2 * value + b) / h**2 for (a, b), h in zip(sides, steps, strict=True)]
        return value, *np.where(
            value == 0, 0, [slopes, bends]
        )  # what is certain stays so, even with no noise


def _log_tails(family: NoiseFamily, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
    """Also at an infinite `y`, which a family need not take."""
    below, above = family.log_tails(np.where(np.isinf(y), 0, y), m, width)
    return (
        np.where(np.isinf(y), np.where(y > 0, 0, -math.inf), below),
        np.where(np.isinf(y), np.where(y > 0, -math.inf, 0), above),
    )
