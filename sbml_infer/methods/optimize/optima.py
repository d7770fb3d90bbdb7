"""Optima that fit about as well as the best, but lie beyond what its curvature sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE, SEVERAL, Curvature, classify
from sbml_infer.problem.space import Space

MOST_OPTIMA = 8  # beside the best


def spanned(space: Space, ends: Floats) -> tuple[Floats, list[str]]:
    """The intervals of theta that hold all of these, given as by `Optima.ends`, and their classes."""
    span = np.array([np.fmin.reduce(ends[:, 0]), np.fmax.reduce(ends[:, 1])])
    closed = np.isfinite(span)
    # A gap begins at an upper end that no other interval covers.
    is_covered = ((ends[:, None, 0] <= ends[:, 1]) & (ends[:, 1] < ends[:, None, 1])).any(axis=0)
    has_gap = ((ends[:, 1] < span[1]) & ~is_covered).any(axis=0)
    classes = np.array(classify(*closed), object)
    classes[has_gap & (classes == IDENTIFIABLE)] = SEVERAL
    return np.where(closed, space.theta(np.nan_to_num(span)), space.bounds), classes.tolist()


@dataclass(frozen=True)
class Optima:
    """The best, and then the others with their rises in cost."""

    curvatures: Sequence[Curvature]
    rises: Floats

    def intervals(self, level: float) -> tuple[Floats, list[str]]:
        """As those of one `Curvature`. They span the intervals of all optima within the threshold."""
        return spanned(self.curvatures[0].space, self.ends(level))

    def ends(self, level: float) -> Floats:
        """Positions (optima, 2, d): infinite for an open end, and NaN for an optimum that fits too badly."""
        best = self.curvatures[0]
        multiplier, room = best.multiplier(level), 1 - self.rises[:, None] / best.threshold(level)
        ends = [
            one.ends(multiplier * np.sqrt(share.clip(0)))
            for one, share in zip(self.curvatures, room, strict=True)
        ]
        return np.where(room[:, None] > 0, ends, np.nan)

    def next_among(self, position: Floats, rises: Floats, level: float) -> int | None:
        """The first of these points that fits, but lies well outside the intervals of every optimum so far.

        The margin is for intervals that are merely a little too short, as the cost is no parabola.
        """
        lower, upper = self.ends(level).swapaxes(0, 1)
        margin = (upper - lower) / 4
        is_inside = (lower - margin <= position[:, None]) & (position[:, None] <= upper + margin)
        is_new = (~is_inside.any(axis=1) & (rises[:, None] < self.curvatures[0].threshold(level))).any(axis=1)
        return int(is_new.argmax()) if is_new.any() and len(self.rises) <= MOST_OPTIMA else None
