"""Posteriors known in closed form, and the check that draws follow them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

import sbml_infer as si
from sbml_infer.problem.space import Parameter, Space

PROBABILITIES = np.array([0.02, 0.2, 0.5, 0.8, 0.98])
SD = np.array([0.01, 1.0, 3.0, 0.2])
COVARIANCE = (0.98 + 0.02 * np.eye(4)) * np.outer(SD, SD)


@dataclass
class Known:
    space: Space
    log_likelihood: Callable
    uniform: Callable  # maps draws to quantities that are each uniform on (0, 1) under the true posterior
    start: list
    log_evidence: float


def space(*priors):
    return Space([Parameter(f"p{i}", prior, 1.0, prior.logarithmic) for i, prior in enumerate(priors)])


def correlated():
    whitener = np.linalg.inv(np.linalg.cholesky(COVARIANCE))
    constant = np.log(whitener.diagonal()).sum() - 2 * np.log(2 * np.pi)
    return Known(
        space(*[si.Uniform(-20, 20)] * 4),
        lambda theta: constant - 0.5 * (((theta - 1) @ whitener.T) ** 2).sum(axis=-1),
        lambda theta: stats.norm.cdf((theta - 1) @ whitener.T),
        [1, 1, 1, 1],
        -4 * np.log(40),
    )


def bounded():
    """One parameter piles up at its bound, and the data say nothing of the other."""
    return Known(
        space(si.Uniform(0, 2), si.Uniform(-1, 1)),
        lambda theta: -3 * theta[:, 0],
        lambda theta: np.stack([np.expm1(-3 * theta[..., 0]) / np.expm1(-6), (theta[..., 1] + 1) / 2], -1),
        [0, 0],
        np.log(-np.expm1(-6) / 6),
    )


def log_scale():
    """Gamma posteriors, from a log-uniform prior, and from a uniform prior explored in the logarithm."""
    parameters = [
        Parameter("p0", si.LogUniform(1e-6, 1e3), 1.0, True),
        Parameter("p1", si.Uniform(1e-6, 50), 1.0, True),
    ]
    return Known(
        Space(parameters),
        lambda theta: (2 * np.log(theta) - theta).sum(axis=-1),
        lambda theta: stats.gamma.cdf(theta, [2, 3]),
        [2, 2],
        np.log(1 / np.log(1e9) * 2 / 50),
    )


def flat():
    priors = si.LogUniform(1e-3, 10), si.Normal(1, 2, 0, 4), si.LogNormal(0, 1)
    return Known(
        space(*priors),
        lambda theta: np.zeros(len(theta)),
        lambda theta: np.stack([prior.cdf(theta[..., i]) for i, prior in enumerate(priors)], -1),
        [1, 1, 1],
        0.0,
    )


def failing():
    """The solver fails on three quarters of the prior."""
    return Known(
        space(si.Uniform(0, 4)),
        lambda theta: np.where(theta[:, 0] < 1, 0, np.where(theta[:, 0] < 2, np.nan, -np.inf)),
        lambda theta: theta,
        [0.5],
        np.log(0.25),
    )


def two_modes():
    """Unequal in weight and in width, and 30 standard deviations apart. The start is in the lighter one."""
    weights, means, sds = np.array([0.3, 0.7]), np.array([-4.0, 4.0]), np.array([0.1, 0.25])

    def log_likelihood(theta):
        squares = (((theta[..., None] - means) / sds) ** 2).sum(axis=1)
        return logsumexp(np.log(weights / (2 * np.pi * sds**2)) - squares / 2, axis=-1)

    return Known(
        space(*[si.Uniform(-10, 10)] * 2),
        log_likelihood,
        lambda theta: stats.norm.cdf(theta[..., None], means, sds) @ weights,
        [-4, -4],
        -2 * np.log(20),
    )


def run(target, method=None, seed=1, **options):
    return si.sample(target, method, seed=seed, progress=False, **({"start": target.start} | options))


def worst_error(target, chains):
    """The largest error in the share of draws below a true quantile, in Monte Carlo standard errors."""
    below = np.moveaxis(target.uniform(chains)[..., None] < PROBABILITIES, (0, 1), (-2, -1)).astype(float)
    size = array_stats.ess(below, method="mean")
    error = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / size)
    return np.abs((below.mean(axis=(-2, -1)) - PROBABILITIES) / error).max()
