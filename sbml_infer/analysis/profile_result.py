"""Profile likelihoods, and the intervals that they give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import listing, unknown
from sbml_infer.methods.optimize.curvature import classify
from sbml_infer.results.fit import Estimate, identifiability


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profiles(Estimate):
    """The best fit for each value of each profiled parameter."""

    level: float
    threshold: float  # the rise in cost at an interval's end
    parameter: Ints  # the one that was held at each point
    points: Floats  # theta
    rises: Floats  # in cost, above the best point
    unfinished: tuple[str, ...]
    # Ends (id, side) that exist only because a parameter which made up for this one ran into its bound.
    propped: tuple[tuple[str, int], ...]
    gain: float  # in cost, over the point from which the profiles began
    combinations: tuple[str, ...]
    misfit: tuple[str, ...] = ()

    @property
    def parameters(self) -> list[str]:
        return [self.problem.space.ids[i] for i in dict.fromkeys(self.parameter)]

    def curve(self, name: str) -> pd.Series:
        """The rise in cost, by the parameter's value."""
        rows = self._rows(name)
        values = self.points[rows, self.problem.space.ids.index(name)]
        return pd.Series(self.rises[rows], pd.Index(values, name=name), name="rise")

    def path(self, name: str) -> pd.DataFrame:
        """All parameters along one's profile, which shows the ones that make up for it."""
        return pd.DataFrame(self.points[self._rows(name)], columns=self.problem.space.ids)

    def intervals(self) -> pd.DataFrame:
        """Where each profile crosses the threshold. An open end lies on the bound."""
        names, space = self.parameters, self.problem.space
        ends = np.array([[self._end(name, side) for name in names] for side in (-1, 1)])
        closed, pending = np.isfinite(ends), np.isin(names, self.unfinished)
        bounds = space.bounds[:, [space.ids.index(name) for name in names]]
        lower, upper = np.where(closed | pending, ends, bounds)
        by_data = closed & [[(name, side) not in self.propped for name in names] for side in (-1, 1)]
        classes = np.where(pending, "unfinished", classify(*by_data))
        return self.best[names].to_frame().assign(lower=lower, upper=upper, identifiability=classes)

    def verdict(self) -> list[str]:
        lines = [f"Best log-likelihood: {self.log_likelihood:.3f}.", *self.misfit]
        if self.gain > 0.01:
            lines.append(f"The profiles found a fit that is better by {self.gain:.3g}, and adopted it.")
        lines += identifiability(self.parameters, list(self.intervals()["identifiability"]), "By profile, ")
        if failing := [name for name in self.parameters if np.isinf(self.curve(name)).any()]:
            lines.append(f"Limited by where the model can be solved, not by the data: {listing(failing)}.")
        return lines + list(self.combinations)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {f"Estimates, with {100 * self.level:g}% profile intervals": self.intervals()}

    def _rows(self, name: str) -> Ints:
        if name not in self.parameters:
            raise unknown(name, self.parameters, "a parameter that was profiled")
        i = self.problem.space.ids.index(name)
        rows = np.flatnonzero(self.parameter == i)
        return rows[np.unique(self.points[rows, i], return_index=True)[1]]

    def _end(self, name: str, side: int) -> float:
        """The outermost crossing of the threshold, or NaN."""
        space, rows = self.problem.space, self._rows(name)[::side]
        inside = np.flatnonzero(self.rises[rows] < self.threshold)[-1]
        if len(pair := rows[inside : inside + 2]) < 2:
            return np.nan
        low, high = np.sqrt(np.maximum(self.rises[pair], 0))
        a, b = space.position(self.points[pair])
        return space.theta(a + (b - a) * (np.sqrt(self.threshold) - low) / (high - low))[
            space.ids.index(name)
        ]
