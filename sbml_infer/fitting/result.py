"""The outcome of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.fitting.curvature import IDENTIFIABLE, Curvature
from sbml_infer.fitting.descent import refine
from sbml_infer.fitting.objective import Objective, nuisance_of, units
from sbml_infer.inference.result import Calibration, Result

if TYPE_CHECKING:
    import pandas as pd

SAME = 0.1  # costs closer than this count as one optimum
LARGEST_ENSEMBLE = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """A cost is minus the log-likelihood, less what any priors that are not flat add to it."""

    problem: Any
    ends: Floats  # theta where each independent search ended, best first
    costs: Floats  # of those
    good: Floats  # all theta seen inside the joint 95% confidence region, best first
    log_likelihood: float
    information: Floats  # Fisher's at the best point, with respect to position
    noise: Bools  # the parameters that describe only the noise
    ending: str = ""  # why the search stopped

    @classmethod
    def of(
        cls,
        problem: Any,
        position: Floats,
        cost: Floats,
        lineage: Ints | None = None,
        ending: str = "",
    ) -> Fit:
        """Polish the best of these points. Those of one `lineage` are not independent of each other."""
        from scipy.special import chdtri

        space, objective = problem.space, Objective(problem)
        require_success(problem, cost)
        order = np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
        position, cost = position[order], cost[order]
        polished = refine(objective, position[:1], tolerance=1e-7)
        position[0], cost[0] = polished.position[0], polished.cost[0]
        theta = space.theta(position)
        leaders = np.sort(np.unique(order if lineage is None else lineage[order], return_index=True)[1])
        good = theta[cost <= cost[0] + chdtri(len(space), 0.05) / 2]
        distinct = np.sort(np.unique(good, axis=0, return_index=True)[1])
        local, stretch = problem.linearize(theta[:1]), space.stretch(theta[0])
        return cls(
            problem=problem,
            ends=theta[leaders],
            costs=cost[leaders],
            good=good[distinct[:LARGEST_ENSEMBLE]],
            log_likelihood=float(problem.log_likelihood(theta[:1])[0]),
            information=np.nan_to_num(local.information[0] * np.outer(stretch, stretch), posinf=0, neginf=0),
            noise=nuisance.noise if (nuisance := nuisance_of(problem)) else np.zeros(len(space), bool),
            ending=ending,
        )

    @property
    def best(self) -> pd.Series:
        import pandas as pd

        return pd.Series(self.ends[0], index=self.problem.space.ids, name="estimate", copy=True)

    @property
    def ensemble(self) -> pd.DataFrame:
        """Good points, best first. They show what else fits, but are not draws from a posterior."""
        import pandas as pd

        return pd.DataFrame(self.good, columns=self.problem.space.ids, copy=True)

    @property
    def repeats(self) -> int:
        """How many independent searches reached the best value."""
        return int((self.costs <= self.costs[0] + SAME).sum())

    @cached_property
    def curvature(self) -> Curvature:
        points = len(self.problem.measured) if self.noise.any() else 0
        return Curvature(self.problem.space, self.ends[0], self.information, self.noise, points)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals from the curvature at the best point. An open end lies on the bound."""
        (lower, upper), classes = self.curvature.intervals(level)
        return self.best.to_frame().assign(lower=lower, upper=upper, identifiability=classes)

    def covariance(self) -> pd.DataFrame:
        """The inverse of the Fisher information, in the model's units."""
        import pandas as pd

        space = self.problem.space
        stretch = space.stretch(self.ends[0])
        return pd.DataFrame(self.curvature.covariance * np.outer(stretch, stretch), space.ids, space.ids)

    def verdict(self) -> list[str]:
        lines = [f"Best log-likelihood: {self.log_likelihood:.3f}.", self._confirmation()]
        if self.ending:
            lines.append(self.ending)
        lines += identifiability(self.problem.space.ids, self.curvature.intervals(0.95)[1], "Near this fit, ")
        lines += self.curvature.flat_combinations(0.95)
        if on_bounds := self._on_bounds():
            lines.append(f"On a bound, so a wider range may fit better: {listing(on_bounds)}.")
        return lines

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Estimates, with 95% intervals from the curvature (profiles are exact)": self.intervals()}

    def starts(self) -> Floats:
        return self.good

    def calibration(self) -> Calibration:
        return Calibration(self.problem, self.ends[0], self.log_likelihood)

    def _confirmation(self) -> str:
        if self.repeats > 1:
            return f"{self.repeats} of {len(self.costs)} independent searches reached it."
        return f"It was found only once, in {len(self.costs)} independent searches: a better fit may exist."

    def _on_bounds(self) -> list[str]:
        space = self.problem.space
        distance = np.abs(space.position(self.ends[0]) - space.position_bounds).min(axis=0)
        error = np.sqrt(np.diag(self.curvature.covariance))
        return [space.ids[i] for i in np.flatnonzero(distance < 1e-4 * np.minimum(units(space), error))]


def identifiability(ids: list[str], classes: list[str], opening: str) -> list[str]:
    """One sentence for each class that needs the reader's attention."""
    kinds = sorted(set(classes) - {IDENTIFIABLE}, reverse=True)
    return [
        f"{opening}{kind}: {listing([name for name, its in zip(ids, classes, strict=True) if its == kind])}."
        for kind in kinds
    ] or [f"{opening}every parameter is identifiable."]


def listing(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def require_success(target: Any, cost: Floats) -> None:
    if not np.isfinite(cost).any():
        raise Error(
            f"Every evaluation failed, at {len(cost)} points across the parameters' ranges. "
            "`sbml-infer check` shows why; narrower ranges may help."
        )
