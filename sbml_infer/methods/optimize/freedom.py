"""How much wider an interval must be because the noise behind it was estimated.

Each noise parameter has the degrees of freedom of its own points. A quantity that rests on several of them
gets Welch and Satterthwaite's blend. For a linear model with one, the result is exactly Student's.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats
from sbml_infer.methods.optimize.objective import nuisance_of
from sbml_infer.problem.problem import Problem

NO_FREEDOM = 0.1  # stands for 0 degrees of freedom, and makes every interval open


@dataclass(frozen=True)
class Freedom:
    """A pool is the points of one noise parameter. After those comes the pool of points with known noise."""

    information: Floats  # (pools, d, d): Fisher's, with respect to position
    points: Floats  # (noise parameters,), like the next
    degrees: Floats

    @classmethod
    def at(cls, problem: Problem, theta: Floats, information: Floats, reach: Floats) -> Freedom:
        """A direction takes a degree of freedom if the `information` holds it within `reach`."""
        nuisance, censored = nuisance_of(problem), problem.likelihood.censored
        shares, parts = _pools(problem, theta, information, nuisance.noise)
        points = shares[:-1] @ ~censored  # the others say little about the noise
        points = np.where(points > 0, points, shares[:-1].sum(axis=1))
        fitted, reach = np.ix_(~nuisance.noise, ~nuisance.noise), reach[~nuisance.noise]
        values, vectors = np.linalg.eigh(information[fitted] * np.outer(reach, reach))
        determined = np.zeros((len(theta), (values > 1).sum()))
        determined[~nuisance.noise] = reach[:, None] * vectors[:, values > 1]
        taken = _shares(parts, determined).sum(axis=1)[:-1]
        return cls(parts, points, np.maximum(points - taken, NO_FREEDOM))

    @property
    def is_spent(self) -> Bools:
        return (self.degrees <= NO_FREEDOM) & (self.points >= 1)

    def blend(self, directions: Floats) -> tuple[Floats, Floats]:
        """The degrees of freedom of estimates whose errors lie along these columns, and the factor by which
        their variance is too small."""
        shares = _shares(self.information, directions)
        unbiased = shares[:-1] * (np.maximum(self.points, NO_FREEDOM) / self.degrees)[:, None]
        factor = shares[-1] + unbiased.sum(axis=0)
        return factor**2 / np.maximum((1 / self.degrees) @ unbiased**2, 1e-12), factor


def _pools(problem: Problem, theta: Floats, information: Floats, is_noise: Bools) -> tuple[Floats, Floats]:
    """Each pool's share of each point, and its information. Noise parameters that act on one point divide it
    by how much of its noise each makes."""
    if is_noise.sum() == 1 and nuisance_of(problem).has_estimated_noise.all():
        return np.outer([1, 0], np.ones(len(problem.measured))), np.array([information, 0 * information])
    stretch, likelihood = problem.space.stretch(theta), problem.likelihood
    with np.errstate(all="ignore"):
        predicted, noise, jacobians = problem.predictor.differentiate(theta[None])
        _, _, *weights, _ = likelihood.terms(predicted, noise, None, False)
        sizes = np.abs(jacobians[1].dense()[0][:, is_noise] * (np.abs(theta[is_noise]) + 1e-30)).T
        sizes = np.nan_to_num(sizes, posinf=0)
        shares = np.vstack([sizes, ~sizes.any(axis=0)])
        shares /= shares.sum(axis=0)
        parts = [
            sum(x.contract(0 * predicted, own * w)[1][0] for x, w in zip(jacobians, weights, strict=True))
            for own in shares
        ]
    return shares, np.nan_to_num(np.array(parts) * np.outer(stretch, stretch), posinf=0, neginf=0)


def _shares(information: Floats, directions: Floats) -> Floats:
    """(pools, directions): of the information along each. Where there is none, those of the noise's own."""
    along = np.nan_to_num((information @ directions * directions).sum(axis=1), posinf=0).clip(0)
    along = np.where(along.any(axis=0), along, np.eye(len(information))[:, :1])
    return along / along.sum(axis=0)
