"""Mixtures of Student distributions that imitate a posterior: for moves, and for importance sampling."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats, log_sum
from sbml_infer.methods.weights import effective_size, resample

ITERATIONS = 8
BROAD_WEIGHT = 0.1  # of one more component that spans all points, so that no region is cut off
# Of an importance density:
FREEDOM = 5  # degrees of freedom of each component
MOST_COMPONENTS = 12
POINTS_A_DIMENSION = 10  # that each component needs for its covariance
BROAD_SHARE = 0.25  # goes to one component over all particles, which covers what the others miss
INFLATION = 1.1  # components that are too narrow cost far more than ones that are too wide


def square_root(covariance: Floats) -> np.ndarray:
    """Cholesky factors that exist for singular covariances too, whatever the parameters' units."""
    variance = np.diagonal(covariance, axis1=-2, axis2=-1)
    return np.linalg.cholesky(
        covariance + (1e-12 * variance + 1e-200)[..., None] * np.eye(variance.shape[-1])
    )


@dataclass(frozen=True)
class StudentMixture:
    """The first two axes of each field run over temperatures and components."""

    log_weight: Floats
    mean: Floats
    factor: Floats
    whitener: Floats  # the inverse of `factor`
    log_height: Floats  # the weighted density at the mean, but for a constant
    freedom: int

    @classmethod
    def of(cls, weight: Floats, mean: Floats, covariance: Floats, freedom: int = 0) -> StudentMixture:
        """Heavy tails cost more acceptance the more dimensions there are, so by default `freedom` grows."""
        factor = square_root(covariance)
        log_volume = np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
        return cls(
            np.log(weight),
            mean,
            factor,
            np.asarray(np.linalg.inv(factor), float),
            np.log(weight) - log_volume,
            freedom or mean.shape[-1] + 4,
        )

    @classmethod
    def fit(
        cls, points: Floats, components: int, rng: np.random.Generator, counts: Floats | float = 1.0
    ) -> StudentMixture:
        """By expectation-maximisation, to `points` (temperatures, count, d), each worth its `counts`."""
        everything = _moments(points, counts * np.ones((len(points), 1, points.shape[1])))
        if components == 1:
            return cls.of(*everything)
        share = _seeded(cls.of(*everything).whiten(points)[:, 0], components, counts, rng)
        for _ in range(ITERATIONS):
            weight, mean, covariance = _moments(points, counts * share)
            mixture = cls.of(weight, mean, covariance)
            share, _ = mixture.shares(mixture.whiten(points))
        parts = zip((weight, mean, covariance), everything, strict=True)
        weight, mean, covariance = (np.concatenate(pair, axis=1) for pair in parts)
        weight[:, -1] = BROAD_WEIGHT / (1 - BROAD_WEIGHT)
        return cls.of(weight * (1 - BROAD_WEIGHT), mean, covariance)

    def levelled(self) -> StudentMixture:
        """With the roots of its weights. A region that has few points so far may well deserve more."""
        log_weight = self.log_weight / 2 - log_sum(self.log_weight / 2)[:, None]
        return replace(self, log_weight=log_weight, log_height=self.log_height - self.log_weight + log_weight)

    def whiten(self, points: Floats) -> Floats:
        """Points in each component's coordinates: (temperatures, components, d, count)."""
        return self.whitener @ _offsets(points, self.mean)

    def shares(self, whitened: Floats) -> tuple[Floats, Floats]:
        """Each component's share of the density at each point, and the log density but for a constant."""
        power = (self.freedom + whitened.shape[2]) / 2
        squares = np.einsum("tkdn,tkdn->tkn", whitened, whitened)
        parts = self.log_height[:, :, None] - power * np.log1p(squares / self.freedom)
        top = parts.max(axis=1)
        share = np.exp(parts - top[:, None])
        total = share.sum(axis=1)
        return share / total[:, None], top + np.log(total)


@dataclass(frozen=True)
class ImportanceDensity:
    """A few components, fitted to weighted particles, from which to draw more.

    A component on every particle would make weighting a population cost the square of its size. These cost
    the same for each particle at any size, follow curved ridges and separate modes, and have heavy tails.
    """

    mixture: StudentMixture  # at one temperature

    @classmethod
    def of(cls, shares: Floats, centres: Floats, covariances: Floats) -> ImportanceDensity:
        return cls(StudentMixture.of(shares[None], centres[None], covariances[None], FREEDOM))

    @classmethod
    def fit(cls, points: Floats, weights: Floats, rng: np.random.Generator) -> ImportanceDensity:
        count, size = points.shape
        # A few heavy particles must not shrink the components onto themselves.
        weights = np.minimum(weights, weights.mean() * math.sqrt(count) / 2)
        worth = effective_size(weights)
        if count > (enough := 2 * MOST_COMPONENTS * POINTS_A_DIMENSION * (size + 1)):
            points, weights = points[resample(weights, enough, rng)], np.ones(enough)
        components = int(np.clip(worth / (POINTS_A_DIMENSION * (size + 1)), 1, MOST_COMPONENTS))
        fitted = cls(StudentMixture.fit(points[None], components, rng, weights * worth / weights.sum()))
        shares, centres, covariances = fitted._parts()
        if components > 1:
            local = np.sqrt(shares[:-1])  # small clusters are the first to be lost
            shares = np.append((1 - BROAD_SHARE) * local / local.sum(), BROAD_SHARE)
        ridge = 0 if worth > 2 * size else 0.1  # too few points do not span the space
        floor = ridge * covariances[-1].diagonal() + 1e-28 * (1 + centres[-1] ** 2)
        return cls.of(shares, centres, INFLATION**2 * covariances + np.diag(floor))

    def mixed(self, other: ImportanceDensity, share: float) -> ImportanceDensity:
        """With this `share` of the draws from `other`."""
        (mine, *these), (its, *those) = self._parts(), other._parts()
        centres, covariances = map(np.concatenate, zip(these, those, strict=True))
        return ImportanceDensity.of(np.append((1 - share) * mine, share * its), centres, covariances)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        mixture = self.mixture
        component = np.searchsorted(np.exp(mixture.log_weight[0]).cumsum()[:-1], rng.random(count))
        points = rng.standard_normal((count, mixture.mean.shape[-1]))
        points *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, count))[:, None]
        for index, (centre, factor) in enumerate(zip(mixture.mean[0], mixture.factor[0], strict=True)):
            rows = np.flatnonzero(component == index)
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


def _offsets(points: Floats, mean: Floats) -> Floats:
    """With the points along the last axis, on which NumPy's loops are then long."""
    return np.ascontiguousarray(points.mT)[:, None] - mean[..., None]


def _moments(points: Floats, share: Floats) -> tuple[Floats, Floats, Floats]:
    """Weights, means and covariances. A component with few points borrows from the others' covariance."""
    share = share + 1e-12
    count = share.sum(axis=-1)
    total = count.sum(axis=-1, keepdims=True)
    mean = share @ points / count[..., None]
    offset = _offsets(points, mean)
    scatter = (offset * share[:, :, None]) @ offset.mT
    typical = scatter.sum(axis=1, keepdims=True) / total[..., None, None]
    borrowed = points.shape[-1] + 2
    covariance = (scatter + borrowed * typical) / (count + borrowed)[..., None, None]
    return count / total, mean, covariance


def _seeded(points: Floats, components: int, counts: Floats | float, rng: np.random.Generator) -> Floats:
    """First shares, by the nearest of centres that k-means++ picks. `points` are (temperatures, d, count)."""
    distances = np.empty((len(points), components, points.shape[2]))
    nearest = np.ones_like(distances[:, 0])
    for k in range(components):
        picked = (counts * nearest**2 / rng.exponential(size=nearest.shape)).argmax(axis=1)
        distances[:, k] = ((points - points[np.arange(len(points)), :, picked, None]) ** 2).sum(axis=1)
        nearest = distances[:, : k + 1].min(axis=1)
    return (distances.argmin(axis=1)[:, None] == np.arange(components)[:, None]).astype(float)
