"""The outcome of a fit, from the points at which its searches ended."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.optimize.curvature import NOT_IDENTIFIABLE, Curvature, residual_curvature
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.objective import Objective, units
from sbml_infer.methods.optimize.optima import Optima
from sbml_infer.methods.records import Estimate
from sbml_infer.methods.target import AllFailed, Differentiable
from sbml_infer.problem.misfit import misfits, normal_scores, sentences
from sbml_infer.problem.problem import Problem

SAME = 0.1  # costs closer than this count as one optimum
LARGEST_ENSEMBLE = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitRecord(Estimate):
    """A cost is minus the log-likelihood, less what any priors that are not flat add to it."""

    ends: Floats  # theta where each independent search ended, best first
    costs: Floats  # of those
    good: Floats  # all theta seen inside the joint 95% confidence region, best first
    information: Floats  # Fisher's at the best point, with respect to position
    scores: Floats  # the residuals there, as standard normal scores; none without a measurement model
    ending: str = ""  # why the search stopped
    residual_curvature: Floats | float = 0.0  # the part of the cost's that `information` misses
    # The other optima that fit about equally well: each one's theta, rise in cost and whole curvature.
    others: tuple[tuple[Floats, float, Floats], ...] = ()

    @classmethod
    def at(cls, problem: Differentiable, theta: Floats) -> Self:
        """The fit that one given point stands for."""
        if isinstance(problem, Problem):
            theta = problem.predictor.checked(theta)
        if theta.ndim != 1:
            raise Error(f"theta has the shape {theta.shape}. A fit stands for one row of values.")
        row, stretch = theta[None], problem.space.stretch(theta)
        value = float(problem.log_likelihood(row)[0])
        if not np.isfinite(value):
            raise Error("The model cannot be solved at the given point. Start from a fit of this problem.")
        information = problem.linearize(row).information[0] * np.outer(stretch, stretch)
        information = np.nan_to_num(information, posinf=0, neginf=0)
        return cls(
            problem=problem,
            theta=theta,
            log_likelihood=value,
            ends=row,
            costs=-value - problem.space.log_shapes(row).sum(axis=1),
            good=row,
            scores=normal_scores(problem, theta) if isinstance(problem, Problem) else np.empty(0),
            information=information,
            residual_curvature=residual_curvature(problem, theta, information)
            if isinstance(problem, Problem)
            else 0.0,
        )

    @classmethod
    def of(
        cls,
        problem: Differentiable,
        position: Floats,
        cost: Floats,
        lineage: Ints,
        ending: str = "",
        done: bool = True,
    ) -> Self:
        """The best of these points. Those of one `lineage` are not independent of each other.

        It is polished only if the search is `done`: far from an optimum, that would outlast any time limit.
        """
        from scipy.special import chdtri

        if not np.isfinite(cost).any():
            raise AllFailed
        order = np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
        position, cost = position[order], cost[order]
        if done:
            polished = refine(Objective(problem), position[:1], tolerance=1e-7)
            position[0], cost[0] = polished.position[0], polished.cost[0]
        theta = problem.space.theta(position)
        leaders = np.sort(np.unique(lineage[order], return_index=True)[1])
        good = theta[cost <= cost[0] + chdtri(len(problem.space), 0.05) / 2]
        distinct = np.sort(np.unique(good, axis=0, return_index=True)[1])[:LARGEST_ENSEMBLE]
        fit = cls.at(problem, theta[0])
        fit = replace(fit, ends=theta[leaders], costs=cost[leaders], good=good[distinct], ending=ending)
        optima, rises = Optima([fit.curvature], np.zeros(1)), cost - cost[0]
        near = rises < fit.curvature.threshold(0.95).max(initial=0)
        while (row := optima.next_among(position[near], rises[near], 0.95)) is not None:
            other = cls.at(problem, theta[row]).curvature
            optima = Optima([*optima.curvatures, other], np.append(optima.rises, rises[row]))
        others = zip(optima.curvatures[1:], optima.rises[1:].tolist(), strict=True)
        return replace(fit, others=tuple((one.best, rise, one.information) for one, rise in others))

    @property
    def optima(self) -> pd.DataFrame:
        """It holds the best point and other optima that fit about equally well, by their rise in cost."""
        found = self._optima
        index = pd.Index(found.rises, name="rise")
        return pd.DataFrame([one.best for one in found.curvatures], index, self.problem.space.ids)

    @property
    def ensemble(self) -> pd.DataFrame:
        """It holds good points, best first. They show what else fits, but are not draws from a posterior."""
        return pd.DataFrame(self.good, columns=self.problem.space.ids, copy=True)

    @property
    def repeats(self) -> int:
        """It says how many independent searches reached the best value."""
        return int((self.costs <= self.costs[0] + SAME).sum())

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(self.problem, self.theta, self.information + self.residual_curvature)

    @cached_property
    def _optima(self) -> Optima:
        others = [Curvature(self.problem, theta, information) for theta, _, information in self.others]
        return Optima([self.curvature, *others], np.array([0, *(rise for _, rise, _ in self.others)], float))

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Return confidence intervals from the curvature at each of the `optima`. An open end lies on the
        bound."""
        (lower, upper), classes = self._optima.intervals(level)
        sd = np.where(np.array(classes) == NOT_IDENTIFIABLE, np.nan, np.sqrt(np.diag(self.covariance())))
        return self.best.to_frame().assign(sd=sd, lower=lower, upper=upper, identifiability=classes)

    def covariance(self) -> pd.DataFrame:
        """Return the inverse of the cost's curvature, in the model's units."""
        space = self.problem.space
        stretch = space.stretch(self.theta)
        return pd.DataFrame(self.curvature.covariance * np.outer(stretch, stretch), space.ids, space.ids)

    def spectrum(self) -> pd.DataFrame:
        """Return the Fisher information's eigenvalues for relative changes, stiffest first, and their
        directions."""
        space = self.problem.space
        size = np.where(space.log_scale, 1, np.where(self.theta, np.abs(self.theta), units(space)))
        values, vectors = np.linalg.eigh(self.information * np.outer(size, size))
        index = pd.Index(np.maximum(values[::-1], 0), name="eigenvalue")
        return pd.DataFrame(vectors.T[::-1], index, space.ids)

    def misfit(self) -> list[str]:
        """A sentence on the series that the fit misses, if there are any."""
        return sentences(misfits(self.problem, self.scores)) if isinstance(self.problem, Problem) else []

    def starts(self) -> Floats:
        return self.good
