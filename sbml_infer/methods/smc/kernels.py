"""A few multivariate Student kernels, fitted to weighted particles, from which to draw more.

A kernel on every particle would make weighting a population cost the square of its size. These cost the same
for each particle at any size, follow curved ridges and separate modes, and have heavy tails.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.mcmc.mixture import StudentMixture
from sbml_infer.methods.weights import effective_size, resample

FREEDOM = 5  # degrees of freedom of each kernel
MOST_KERNELS = 12
POINTS_A_DIMENSION = 10  # that each kernel needs for its covariance
BROAD_SHARE = 0.25  # goes to one kernel over all particles, which covers what the others miss
INFLATION = 1.1  # kernels that are too narrow cost far more than ones that are too wide


@dataclass(frozen=True)
class Kernels:
    mixture: StudentMixture  # at one temperature

    @classmethod
    def of(cls, shares: Floats, centres: Floats, covariances: Floats) -> Kernels:
        return cls(StudentMixture.of(shares[None], centres[None], covariances[None], FREEDOM))

    @classmethod
    def fit(cls, points: Floats, weights: Floats, rng: np.random.Generator) -> Kernels:
        count, size = points.shape
        # A few heavy particles must not shrink the kernels onto themselves.
        weights = np.minimum(weights, weights.mean() * math.sqrt(count) / 2)
        worth = effective_size(weights)
        if count > (enough := 2 * MOST_KERNELS * POINTS_A_DIMENSION * (size + 1)):
            points, weights = points[resample(weights, enough, rng)], np.ones(enough)
        kernels = int(np.clip(worth / (POINTS_A_DIMENSION * (size + 1)), 1, MOST_KERNELS))
        fitted = cls(StudentMixture.fit(points[None], kernels, rng, weights * worth / weights.sum()))
        shares, centres, covariances = fitted._parts()
        if kernels > 1:
            local = np.sqrt(shares[:-1])  # small clusters are the first to be lost
            shares = np.append((1 - BROAD_SHARE) * local / local.sum(), BROAD_SHARE)
        ridge = 0 if worth > 2 * size else 0.1  # too few points do not span the space
        floor = ridge * covariances[-1].diagonal() + 1e-28 * (1 + centres[-1] ** 2)
        return cls.of(shares, centres, INFLATION**2 * covariances + np.diag(floor))

    def mixed(self, other: Kernels, share: float) -> Kernels:
        """With this `share` of the draws from `other`."""
        (mine, *these), (its, *those) = self._parts(), other._parts()
        centres, covariances = map(np.concatenate, zip(these, those, strict=True))
        return Kernels.of(np.append((1 - share) * mine, share * its), centres, covariances)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        mixture = self.mixture
        kernel = np.searchsorted(np.exp(mixture.log_weight[0]).cumsum()[:-1], rng.random(count))
        points = rng.standard_normal((count, mixture.mean.shape[-1]))
        points *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, count))[:, None]
        for index, (centre, factor) in enumerate(zip(mixture.mean[0], mixture.factor[0], strict=True)):
            rows = np.flatnonzero(kernel == index)
            points[rows] = centre + points[rows] @ factor.T
        return points

    def log_density(self, points: Floats) -> Floats:
        size = points.shape[1]
        constant = math.lgamma((FREEDOM + size) / 2) - math.lgamma(FREEDOM / 2)
        constant -= size / 2 * math.log(FREEDOM * math.pi)
        return constant + self.mixture.shares(self.mixture.whiten(points[None]))[1][0]

    def _parts(self) -> tuple[Floats, Floats, Floats]:
        factor = self.mixture.factor[0]
        return np.exp(self.mixture.log_weight[0]), self.mixture.mean[0], factor @ factor.mT
