"""The outcome of a fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error, listing
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE, NO_FREEDOM, NOT_IDENTIFIABLE, Curvature
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.folds import fold_curvature
from sbml_infer.methods.optimize.misfit import misfits, normal_scores
from sbml_infer.methods.optimize.objective import Objective, nuisance_of, units
from sbml_infer.methods.target import AllFailed
from sbml_infer.results.result import Calibration, Result

SAME = 0.1  # costs closer than this count as one optimum
LARGEST_ENSEMBLE = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Result):
    """A result that centres on one point."""

    problem: Any
    theta: Floats
    log_likelihood: float

    @property
    def best(self) -> pd.Series:
        """The best point, by id."""
        return pd.Series(self.theta, index=self.problem.space.ids, name="estimate", copy=True)

    def calibration(self) -> Calibration:
        return Calibration(self.problem, self.theta, self.log_likelihood)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimate):
    """The best point, and where each search ended.

    A cost is minus the log-likelihood, less what any priors that are not flat add to it.
    """

    ends: Floats  # theta where each independent search ended, best first
    costs: Floats  # of those
    good: Floats  # all theta seen inside the joint 95% confidence region, best first
    information: Floats  # Fisher's at the best point, with respect to position
    scores: Floats  # the residuals there, as standard normal scores; none without a measurement model
    ending: str = ""  # why the search stopped
    folds: Floats | float = 0.0  # curvature of the cost that `information` misses

    @classmethod
    def at(cls, problem: Any, theta: Floats) -> Fit:
        """The fit that one given point stands for."""
        row, stretch = theta[None], problem.space.stretch(theta)
        value = float(problem.log_likelihood(row)[0])
        if not np.isfinite(value):
            raise Error("The model cannot be solved at the given point. Start from a fit of this problem.")
        information = problem.linearize(row).information[0] * np.outer(stretch, stretch)
        information = np.nan_to_num(information, posinf=0, neginf=0)
        has_model = hasattr(problem, "measurement")
        return cls(
            problem=problem,
            theta=theta,
            log_likelihood=value,
            ends=row,
            costs=-value - problem.space.log_shapes(row).sum(axis=1),
            good=row,
            scores=normal_scores(problem, theta) if has_model else np.empty(0),
            information=information,
            folds=fold_curvature(problem, theta, information) if has_model else 0.0,
        )

    @classmethod
    def of(cls, problem: Any, position: Floats, cost: Floats, lineage: Ints, ending: str = "") -> Fit:
        """Polish the best of these points. Those of one `lineage` are not independent of each other."""
        from scipy.special import chdtri

        if not np.isfinite(cost).any():
            raise AllFailed
        order = np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
        position, cost = position[order], cost[order]
        polished = refine(Objective(problem), position[:1], tolerance=1e-7)
        position[0], cost[0] = polished.position[0], polished.cost[0]
        theta = problem.space.theta(position)
        leaders = np.sort(np.unique(lineage[order], return_index=True)[1])
        good = theta[cost <= cost[0] + chdtri(len(problem.space), 0.05) / 2]
        distinct = np.sort(np.unique(good, axis=0, return_index=True)[1])[:LARGEST_ENSEMBLE]
        fit = cls.at(problem, theta[0])
        return replace(fit, ends=theta[leaders], costs=cost[leaders], good=good[distinct], ending=ending)

    @property
    def ensemble(self) -> pd.DataFrame:
        """Good points, best first. They show what else fits, but are not draws from a posterior."""
        return pd.DataFrame(self.good, columns=self.problem.space.ids, copy=True)

    @property
    def repeats(self) -> int:
        """How many independent searches reached the best value."""
        return int((self.costs <= self.costs[0] + SAME).sum())

    @cached_property
    def curvature(self) -> Curvature:
        return curvature_at(self.problem, self.theta, self.information + self.folds)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals from the curvature at the best point. An open end lies on the bound."""
        (lower, upper), classes = self.curvature.intervals(level)
        sd = np.where(np.array(classes) == NOT_IDENTIFIABLE, np.nan, np.sqrt(np.diag(self.covariance())))
        return self.best.to_frame().assign(sd=sd, lower=lower, upper=upper, identifiability=classes)

    def covariance(self) -> pd.DataFrame:
        """The inverse of the cost's curvature, in the model's units."""
        space = self.problem.space
        stretch = space.stretch(self.theta)
        return pd.DataFrame(self.curvature.covariance * np.outer(stretch, stretch), space.ids, space.ids)

    def spectrum(self) -> pd.DataFrame:
        """The Fisher information's eigenvalues for relative changes, stiffest first, and their directions."""
        space = self.problem.space
        size = np.where(space.log_scale, 1, np.where(self.theta, np.abs(self.theta), units(space)))
        values, vectors = np.linalg.eigh(self.information * np.outer(size, size))
        index = pd.Index(np.maximum(values[::-1], 0), name="eigenvalue")
        return pd.DataFrame(vectors.T[::-1], index, space.ids)

    def verdict(self) -> list[str]:
        lines = [f"Best log-likelihood: {self.log_likelihood:.3f}.", self._confirmation()]
        if self.ending:
            lines.append(self.ending)
        if self.curvature.noise is not None and self.curvature.noise.all():
            lines.insert(0, "ONLY THE NOISE was estimated. Name the model's ids with priors= or --estimate.")
        lines += self.misfit()
        if self.curvature.freedom == NO_FREEDOM:
            lines.append("The model can pass through every point, so the noise is unknown. Give its SD.")
        lines += identifiability(self.problem.space.ids, self.curvature.intervals(0.95)[1], "Near this fit, ")
        lines += self.curvature.flat_combinations(0.95)
        if set(self.curvature.intervals(0.95)[1]) != {IDENTIFIABLE}:
            lines.append("Profiles look further, and may still find a limit on one side.")
        if on_bounds := self._on_bounds():
            lines.append(f"On a bound, so a wider range may fit better: {listing(on_bounds)}.")
        return lines + self._sloppiness()

    def misfit(self) -> list[str]:
        """A sentence on the series that the fit misses, if there are any."""
        missed = misfits(self.problem.description.measurements, self.scores) if len(self.scores) else []
        return (
            [f"The fit misses these series by more than their noise explains: {listing(missed)}."]
            if missed
            else []
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Estimates, with 95% intervals from the curvature": self.intervals()}

    def starts(self) -> Floats:
        return self.good

    def _confirmation(self) -> str:
        if self.repeats > 1:
            return f"{self.repeats} of {len(self.costs)} independent searches reached it."
        return f"Only 1 of {len(self.costs)} independent searches reached it, so a better fit may exist."

    def _sloppiness(self) -> list[str]:
        values = self.spectrum().index.to_numpy()
        if values[0] <= 1e6 * values[-1]:
            return []
        return [
            f"Sloppy: the Fisher eigenvalues span over six decades. Of {len(values)} directions, "
            f"{(values > 100).sum()} are stiff (known to within 10%)."
        ]

    def _on_bounds(self) -> list[str]:
        space = self.problem.space
        distance = np.abs(space.position(self.theta) - space.position_bounds).min(axis=0)
        error = np.sqrt(np.diag(self.curvature.covariance))
        return [space.ids[i] for i in np.flatnonzero(distance < 1e-4 * np.minimum(units(space), error))]


def curvature_at(problem: Any, theta: Floats, information: Floats) -> Curvature:
    nuisance = nuisance_of(problem)
    noise = (nuisance.noise, len(problem.measured)) if nuisance else (None, 0)
    return Curvature(problem.space, theta, information, *noise)


def identifiability(ids: list[str], classes: list[str], opening: str) -> list[str]:
    """One sentence for each class that needs the reader's attention."""
    kinds = sorted(set(classes) - {IDENTIFIABLE}, reverse=True)
    return [
        f"{opening}{kind}: {listing([name for name, its in zip(ids, classes, strict=True) if its == kind])}."
        for kind in kinds
    ] or [f"{opening}every parameter is identifiable."]
