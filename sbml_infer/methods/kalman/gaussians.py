"""Normal distributions through a function, and the Kalman filter and smoother on such steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sbml_infer.arrays import Floats

REACH = 3**0.5  # of the sigma points in SDs, which gives them the kurtosis of a normal distribution
# A state that the parameters determine has no variance of its own, and a slope needs some.
LEAST_SHARE, LEAST_SD = 1e-5, 1e-5  # of its variance, and of its size
RETREATS = 6  # times that the sigma points move halfway in, if the function fails on one


class Lost(Exception):
    """The function fails even next to the mean."""


def sizes(vector: Floats) -> Floats:
    """Of its entries, of which none counts as 0."""
    return np.abs(vector) + 1e-6 * np.abs(vector).max() + 1e-25


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    covariance: Floats

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.maximum(np.diagonal(self.covariance, axis1=-2, axis2=-1), 0))

    def __getitem__(self, index: int) -> Gaussian:
        """Of several that are stacked."""
        return Gaussian(self.mean[index], self.covariance[index])

    def root(self) -> Floats:
        """The Cholesky factor, of a covariance that is widened where it is nearly singular."""
        sd = np.maximum(self.sd, LEAST_SD * sizes(self.mean))
        correlation = self.covariance / np.outer(sd, sd)
        np.fill_diagonal(correlation, 1)
        values, vectors = np.linalg.eigh(correlation)
        return sd[:, None] * np.linalg.cholesky((vectors * np.maximum(values, LEAST_SHARE)) @ vectors.T)


@dataclass(frozen=True)
class Line:
    """y = slope x + offset, plus noise of the covariance `scatter`."""

    slope: Floats
    offset: Floats
    scatter: Floats

    @classmethod
    def through(cls, function: Callable[[Floats], Floats], around: Gaussian) -> Line:
        """The regression on the sigma points of the scaled unscented transform (beta 2, kappa 0), which are
        the rows of one call. `scatter` is what the line leaves unexplained."""
        if not np.isfinite(around.mean.sum() + around.covariance.sum()):
            raise Lost
        root, size = around.root(), len(around.mean)
        for reach in REACH / 2.0 ** np.arange(RETREATS):
            values = function(around.mean + reach * np.vstack([np.zeros(size), root.T, -root.T]))
            if np.isfinite(values).all():
                centre, ahead, behind = values[0], values[1 : size + 1], values[size + 1 :]
                slope = np.linalg.solve(root.T, (ahead - behind) / (2 * reach)).T
                bends = ((ahead + behind) / 2 - centre) / reach
                shift = bends.sum(axis=0) / reach
                scatter = bends.T @ bends + (2 - reach**2 / size) * np.outer(shift, shift)
                return cls(slope, centre + shift - slope @ around.mean, scatter)
        raise Lost

    @classmethod
    def identity(cls, size: int) -> Line:
        return cls(np.eye(size), np.zeros(size), np.zeros((size, size)))

    def then(self, other: Line) -> Line:
        moved = other(Gaussian(self.offset, self.scatter))
        return Line(other.slope @ self.slope, moved.mean, moved.covariance)

    def __call__(self, x: Gaussian) -> Gaussian:
        return Gaussian(
            self.slope @ x.mean + self.offset, self.slope @ x.covariance @ self.slope.T + self.scatter
        )


class Process(Protocol):
    """Steps, each of which moves a hidden vector and may then measure it."""

    def __len__(self) -> int: ...

    def moved(self, step: int, around: Gaussian) -> Line: ...

    def measured(self, step: int, around: Gaussian) -> tuple[Line, Floats]:
        """The line includes the measurement noise. The values may be none."""
        ...


@dataclass(frozen=True)
class Sweep:
    filtered: Gaussian  # after each step, from the data so far
    smoothed: Gaussian  # from all data
    innovations: Floats  # whitened, in the order of the steps
    log_likelihood: float


def sweep(process: Process, prior: Gaussian, around: Gaussian | None = None) -> Sweep:
    """Filter and smooth. Lines are drawn through the filter's own estimates or, for the iterated smoother of
    García-Fernández, Svensson and Särkkä (2017), through those `around` which an earlier sweep ended.

    The smoother is in Bryson and Frazier's form. It equals Rauch, Tung and Striebel's, but inverts no
    covariance of the hidden vector, which without process noise is singular.
    """
    now, identity, total = prior, np.eye(len(prior.mean)), 0.0
    filtered, innovations, trail = [], [], []
    for step in range(len(process)):
        move = process.moved(step, now if around is None else around[max(step - 1, 0)])
        now = move(now)
        line, data = process.measured(step, now if around is None else around[step])
        expected = line(now)
        whiten = np.linalg.inv(np.linalg.cholesky(expected.covariance))
        innovation, slope = whiten @ (data - expected.mean), whiten @ line.slope
        gain = now.covariance @ slope.T
        kept, noise_gain = identity - gain @ slope, gain @ whiten
        covariance = (
            kept @ now.covariance @ kept.T + noise_gain @ line.scatter @ noise_gain.T
        )  # Joseph's form
        now = Gaussian(now.mean + gain @ innovation, (covariance + covariance.T) / 2)
        total += np.log(np.diag(whiten) / np.sqrt(2 * np.pi)).sum() - innovation @ innovation / 2
        filtered.append(now)
        innovations.append(innovation)
        trail.append((move.slope, slope, kept))

    pull, stiffness, smoothed = 0 * now.mean, 0 * identity, []
    for now, innovation, (carry, slope, kept) in zip(
        filtered[::-1], innovations[::-1], trail[::-1], strict=True
    ):
        spread = now.covariance
        smoothed.append(Gaussian(now.mean + spread @ pull, spread - spread @ stiffness @ spread))
        pull = carry.T @ (slope.T @ innovation + kept.T @ pull)
        stiffness = carry.T @ (slope.T @ slope + kept.T @ stiffness @ kept) @ carry
    if not np.isfinite(total + pull.sum()):
        raise Lost
    return Sweep(_stacked(filtered), _stacked(smoothed[::-1]), np.concatenate(innovations), float(total))


def _stacked(parts: list[Gaussian]) -> Gaussian:
    return Gaussian(np.array([x.mean for x in parts]), np.array([x.covariance for x in parts]))
