"""Models whose evidence is known in closed form, with and without a likelihood."""

import math

import numpy as np
from scipy import stats

import sbml_infer as si
from tests.methods.mcmc.targets import space

DATA = np.array([1.5, -1.0, 0.8, 0.3])
LIMIT = 4  # standard errors


class Means:
    """Each parameter is the mean of one measurement, the other means are 0, and the noise has SD 1."""

    def __init__(self, *priors, measured=DATA, fails_above=np.inf):
        self.space, self.measured, self.fails_above = space(*priors), np.asarray(measured, float), fails_above

    def predict(self, theta):
        means = np.pad(theta, [(0, 0), (0, len(self.measured) - theta.shape[1])])
        return np.where(means[:, :1] > self.fails_above, np.nan, means)

    def log_likelihood(self, theta):
        squares = ((self.measured - self.predict(theta)) ** 2).sum(axis=1)
        return np.fmax(-0.5 * (squares + len(self.measured) * math.log(2 * math.pi)), -np.inf)

    def generate(self, theta, rng, noise):
        data = self.predict(theta)
        data = data + rng.standard_normal(data.shape) if noise else data
        return data, self.measured - data


def boxed(size, half_width=10, **options):
    return Means(*[si.Uniform(-half_width, half_width)] * size, **options)


def ball_evidence(size, tolerance, half_width=10, measured=DATA):
    """The log of the share of `boxed`'s prior whose noise-free simulation is within the tolerance."""
    radius_squared = tolerance**2 - (np.asarray(measured)[size:] ** 2).sum()
    volume = size / 2 * math.log(math.pi * radius_squared) - math.lgamma(size / 2 + 1)
    return volume - size * math.log(2 * half_width)


def normal(size, sd=3.0, **options):
    return Means(*[si.Normal(0, sd)] * size, **options)


def normal_evidence(size, sd=3.0, measured=DATA):
    return stats.norm.logpdf(measured, 0, np.sqrt(1 + sd**2 * (np.arange(len(measured)) < size))).sum()


def select(targets, method=None, seed=1, **options):
    return si.select(targets, method, seed=seed, progress=False, **options)


def sample(target, method, seed=1, **options):
    return si.sample(target, method, seed=seed, progress=False, **options)


def scores(choice, truths):
    """How far the log evidences are off, in their stated errors."""
    return ((choice.log_evidence - truths) / choice.log_evidence_errors).to_numpy()


def worst_share(uniform, worth):
    """The largest error in the share of draws below a true quantile, in standard errors of `worth` draws."""
    levels = np.array([0.02, 0.2, 0.5, 0.8, 0.98])
    found = (np.asarray(uniform)[..., None] < levels).mean(axis=0)
    return np.abs((found - levels) / np.sqrt(levels * (1 - levels) / worth)).max()
