"""Noise families for counts. The prediction is the mean count."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.problem.noise import NoiseFamily, both_tails

# A mean this near its bound is within the solver's error of it. Information grows as 1 / mean, so without a
# floor that error would pass for knowledge.
LEAST_MEAN = 1e-9
OVERSHOOT = 1e-6  # how far the solver may carry a mean beyond its bound, which then stands in for it


class CountFamily(NoiseFamily):
    """A family on the whole numbers, from 0 up to `most`."""

    counts = True

    @abstractmethod
    def log_masses(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The log probability of each count."""

    @abstractmethod
    def tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        """The probabilities of at most `y`, and of more, for 0 <= y < `most`."""

    @abstractmethod
    def variance(self, m: Floats, width: Floats) -> Floats: ...

    @abstractmethod
    def sample(self, m: Floats, width: Floats, rng: np.random.Generator) -> np.ndarray:
        """New counts, for valid means."""

    def most(self, width: Floats) -> Floats | float:
        return np.inf

    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return self.log_masses(y, self._mean(m, width), width).sum(axis=-1)

    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        # The limit holds where the count equals a bound that the mean has reached.
        m = self._mean(m, width)
        m = np.where(y == m, self.interior(m, width)[0], m)
        return (y - m) / self.variance(m, width), np.zeros_like(m)

    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        return self.spread(y, m, width) ** -2, np.zeros_like(m)

    def log_tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        """Of a count below `y` or equal to it, and of a larger one."""
        y, m, most = np.floor(y), self._mean(m, width), self.most(width)
        inner = np.clip(y, 0, most - 1)
        below, above = self.tails(inner, m, width)
        is_low = below < above
        smaller = np.log(np.minimum(below, above))
        if (lost := smaller < -600).any():
            # Where a tail underflows, its terms fall off like those of a geometric series.
            first = np.where(is_low, inner, inner + 1)
            lead, following = (self.log_masses(x, m, width) for x in (first, first + np.where(is_low, -1, 1)))
            smaller = np.where(lost, lead - np.log1p(-np.exp(np.fmax(following - lead, -np.inf))), smaller)
        smaller = np.where((y < 0) | (y >= most), -np.inf + 0 * m, smaller)
        return both_tails(smaller, (y < 0) | (is_low & (y < most)))

    def draw(self, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        m = self._mean(m, width)
        valid = (m < 1e15) & (width >= 0)  # a generator would raise, where a failed row needs NaN
        return np.where(valid, self.sample(np.where(valid, m, 0), np.where(valid, width, 1), rng), np.nan)

    def spread(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return np.sqrt(self.variance(self.interior(m, width)[0], width))

    def span(self, y: Floats) -> tuple[Floats, Floats]:
        return y - 0.5, y + 0.5

    def interior(self, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        most = self.most(width)
        m = np.clip(m, LEAST_MEAN, most * (1 - LEAST_MEAN))
        return m, np.minimum(m, most - m)

    def _mean(self, m: Floats, width: Floats) -> Floats:
        most = self.most(width)
        return np.where((m < -OVERSHOOT) | (m > most * (1 + OVERSHOOT)), np.nan, np.clip(m, 0, most))


@dataclass(frozen=True)
class PoissonNoise(CountFamily):
    """The variance equals the mean."""

    name = "poisson"
    has_width = False

    def log_masses(self, y: Floats, m: Floats, width: Floats) -> Floats:
        from scipy.special import gammaln, xlogy

        return xlogy(y, m) - m - gammaln(y + 1)

    def tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        from scipy.special import gammainc, gammaincc

        return gammaincc(y + 1, m), gammainc(y + 1, m)

    def variance(self, m: Floats, width: Floats) -> Floats:
        return m

    def sample(self, m: Floats, width: Floats, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(m)


@dataclass(frozen=True)
class NegativeBinomial(CountFamily):
    """The width is the dispersion: the variance is m + width m^2."""

    name = "negative-binomial"

    def log_masses(self, y: Floats, m: Floats, width: Floats) -> Floats:
        from scipy.special import gammaln, xlogy

        size = 1 / width
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return ways + xlogy(y, m * width) - (y + size) * np.log1p(m * width)

    def tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        odds = m * width
        return betainc(1 / width, y + 1, 1 / (1 + odds)), betainc(y + 1, 1 / width, odds / (1 + odds))

    def variance(self, m: Floats, width: Floats) -> Floats:
        return m + width * m * m

    def sample(self, m: Floats, width: Floats, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(rng.gamma(1 / width, m * width))

    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        from scipy.special import digamma

        size, mean = 1 / width, self._mean(m, width)
        by_size = digamma(y + size) - digamma(size) - np.log1p(mean * width) + (mean - y) / (mean + size)
        return super().score(y, m, width)[0], -by_size * size**2

    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        """That on the dispersion is an infinite sum over the counts. The trigamma function's integral and the
        generating function turn it into one integral, which the trapezoidal rule takes in log t."""
        mean, total, step = self.interior(m, width)[0], np.zeros_like(m), 0.5
        for node in np.exp(np.arange(-10, 4, step)):
            t = node * width
            gap = -np.expm1(-t)
            beyond_zero = -np.expm1(-np.log1p(mean * width * gap) / width)
            total += step * np.exp(-node) * t * (t / gap * beyond_zero + np.expm1(-mean * t))
        return super().information(y, m, width)[0], np.maximum(total, 0) / width**4


@dataclass(frozen=True)
class Binomial(CountFamily):
    """Each value counts the successes among `trials`, which is a number or the column that holds them.

    The observable is their mean, so `trials` times the chance of one.
    """

    trials: int | str  # which become the width

    name = "binomial"

    def __post_init__(self) -> None:
        trials = self.trials
        if not (isinstance(trials, str) or (isinstance(trials, Real) and trials >= 1 and trials % 1 == 0)):
            raise Error(f"{self}: the trials must be a whole number above 0, or the name of a column.")

    def most(self, width: Floats) -> Floats:
        return width

    def log_masses(self, y: Floats, m: Floats, width: Floats) -> Floats:
        from scipy.special import gammaln, xlog1py, xlogy

        ways = gammaln(width + 1) - gammaln(y + 1) - gammaln(width - y + 1)
        return ways + xlogy(y, m / width) + xlog1py(width - y, -m / width)

    def tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        return betainc(width - y, y + 1, (width - m) / width), betainc(y + 1, width - y, m / width)

    def variance(self, m: Floats, width: Floats) -> Floats:
        return m * (width - m) / width

    def sample(self, m: Floats, width: Floats, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(np.rint(width).astype(np.int64), m / width)


POISSON, NEGATIVE_BINOMIAL = PoissonNoise(), NegativeBinomial()
