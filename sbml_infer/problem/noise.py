"""Noise families: the ways in which measurements scatter around predictions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Bools, Floats, Sums, group
from sbml_infer.errors import Error, require_types
from sbml_infer.problem.priors import LogUniform
from sbml_infer.problem.space import Parameter


class NoiseFamily(ABC):
    """The distribution of a measurement `y`, given its prediction `m` and a `width`, such as an SD.

    All three are on the observable's scale, linear or logarithmic, with the points along their last axis.
    Results have the shape of `m`. A family is a frozen dataclass of its settings.
    """

    name: ClassVar[str]
    has_width: ClassVar[bool] = True  # if not, none is stated or estimated, and `width` is 1
    integrates_width: ClassVar[bool] = False  # each series has an unknown width, which is no parameter
    counts: ClassVar[bool] = False  # measurements are whole numbers, and a table's SDs say nothing of them
    # Set if the density is exp(-|(y - m) / width|^power / power) / width, up to a constant. Fits then find
    # the width in closed form and, for a power of 2, scale factors and offsets too.
    power: ClassVar[Literal[1, 2] | None] = None

    @abstractmethod
    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The log density of all points together, with its constants: one number for each row."""

    @abstractmethod
    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        """The derivatives of the log density by each point's prediction, and by its width."""

    @abstractmethod
    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        """Fisher's information on each point's prediction, and on its width. The two count as orthogonal."""

    @abstractmethod
    def log_tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        """The log probabilities of a value below `y`, and above it. Each stays exact far into its tail."""

    @abstractmethod
    def draw(self, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        """New measurements."""

    def log_densities(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The log density of each point, given the others."""
        return self.log_density(y[..., None], m[..., None], width[..., None])

    def curvature(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The weight that an optimiser gives each prediction, where the information would serve badly."""
        return self.information(y, m, width)[0]

    def weights(
        self, y: Floats, m: Floats, width: Floats, reweigh: bool
    ) -> tuple[Floats, Floats, Floats | None]:
        """The information on each prediction, on each width, and on both if they are not orthogonal.

        `reweigh` asks for an optimiser's weights instead.
        """
        on_prediction, on_width = self.information(y, m, width)
        return self.curvature(y, m, width) if reweigh else on_prediction, on_width, None

    def spread(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The unit of each point's residual."""
        return width

    def residuals(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return (y - m) / self.spread(y, m, width)

    def span(self, y: Floats) -> tuple[Floats, Floats]:
        """The ends between which `log_tails` holds the probability of the measurement `y`, if it has one."""
        return y, y

    def interior(self, m: Floats, width: Floats) -> tuple[Floats, Floats | float]:
        """Each prediction, moved off any bound that the family sets it, and its distance from that bound."""
        return m, math.inf

    def normal_scores(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """Residuals that are standard normal where the model is right."""
        from scipy.special import ndtri_exp

        below, above = self.log_tails(y, m, width)
        return np.sign(above - below) * ndtri_exp(np.minimum(below, above))

    def draw_widths(self, y: Floats, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        """The widths of new measurements at the same points."""
        return width

    def freedom(self, points: int) -> Floats:
        """The degrees of freedom of each point's spread, where that is taken from its series' residuals."""
        return np.full(points, np.inf)

    def width_of(self, sd: pd.Series) -> pd.Series:
        """The width that gives the standard deviation `sd`."""
        return sd

    def for_data(self, series: pd.Series, sizes: Floats) -> NoiseFamily:
        """The family for points of these series and typical sizes, if it depends on them."""
        return self


@dataclass(frozen=True)
class NormalNoise(NoiseFamily):
    """The width is the standard deviation."""

    name = "normal"
    power = 2

    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        residuals = (y - m) / width
        misfit = 0.5 * residuals * residuals
        misfit += np.log(width)
        return -0.5 * math.log(2 * math.pi) * m.shape[-1] - misfit.sum(axis=-1)

    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        sd = self.spread(y, m, width)
        residuals = (y - m) / sd
        return residuals / sd, (residuals * residuals - 1) / sd

    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        precision = 1 / self.spread(y, m, width) ** 2
        return precision, 2 * precision

    def log_tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        from scipy.special import log_ndtr

        residuals = self.normal_scores(y, m, width)
        return log_ndtr(residuals), log_ndtr(-residuals)

    def draw(self, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        return m + width * rng.standard_normal(m.shape)

    def normal_scores(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return self.residuals(y, m, width)


@dataclass(frozen=True)
class LaplaceNoise(NoiseFamily):
    """The width is the mean absolute error. Its long tails forgive outliers."""

    name = "laplace"
    power = 1

    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return -math.log(2) * m.shape[-1] - (np.abs(y - m) / width + np.log(width)).sum(axis=-1)

    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        return np.sign(y - m) / width, (np.abs(y - m) / width - 1) / width

    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        precision = 1 / width**2
        return precision, precision

    def log_tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        return both_tails(-np.abs(y - m) / width - math.log(2), y < m)

    def draw(self, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        return m + width * rng.laplace(size=m.shape)

    def curvature(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The absolute error has no curvature, so it gets that of a parabola that touches it from above."""
        return 1 / (width**2 * np.maximum(np.abs(y - m) / width, 1e-4))

    def width_of(self, sd: pd.Series) -> pd.Series:
        return sd / math.sqrt(2)


@dataclass(frozen=True)
class StudentT(NoiseFamily):
    """The noise is Student's t with `nu` degrees of freedom, times the width. A gross outlier has hardly any
    pull."""

    nu: float = 4.0

    name = "student"

    def __post_init__(self) -> None:
        require_types(self)
        if not 0 < self.nu < math.inf:
            raise Error(f"{self}: the degrees of freedom must be a number above 0.")

    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        nu = self.nu
        peak = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu * math.pi) / 2
        return (peak - (nu + 1) / 2 * np.log1p(((y - m) / width) ** 2 / nu) - np.log(width)).sum(axis=-1)

    def score(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        pull = (y - m) * self.curvature(y, m, width)
        return pull, (pull * (y - m) - 1) / width

    def information(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        unit = 1 / ((self.nu + 3) * width**2)
        return (self.nu + 1) * unit, 2 * self.nu * unit

    def log_tails(self, y: Floats, m: Floats, width: Floats) -> tuple[Floats, Floats]:
        from scipy.special import stdtr

        nu, t = self.nu, np.abs(y - m) / width
        smaller = np.log(stdtr(nu, -t))
        if (lost := smaller < -600).any():  # the first two terms of the expansion in 1 / t^2
            density = self.log_density(t[..., None], np.zeros(1), np.ones(1))
            smaller = np.where(lost, density + np.log((1 / t + t / nu) * (1 - nu / (nu + 2) / t**2)), smaller)
        return both_tails(smaller, y < m)

    def draw(self, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        return m + width * rng.standard_t(self.nu, m.shape)

    def curvature(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """That of a parabola that touches the cost from above, so that steps stay long far from the data."""
        return (self.nu + 1) / (self.nu * width**2 + (y - m) ** 2)

    def width_of(self, sd: pd.Series) -> pd.Series:
        """Up to 2 degrees of freedom there is no SD, and the number is taken as the width."""
        return sd * math.sqrt(1 - 2 / self.nu) if self.nu > 2 else sd


@dataclass(frozen=True)
class BoxDraper(NormalNoise):
    """The noise is normal, and its variance, one for each series, is integrated out (Box and Draper 1965).

    Each variance has an inverse-gamma prior worth `nu` points with a residual of `s0`. A series of N points
    with squared error SSE then has a density proportional to (SSE + nu s0^2)^(-(N + nu) / 2).
    Without `s0`, each series takes a tenth of its largest value, or 0.1 on a logarithmic scale.
    """

    nu: float = 2.0
    s0: float | None = None

    name = "box-draper"
    has_width = False
    integrates_width = True

    def __post_init__(self) -> None:
        require_types(self)
        if not (self.nu > 0 and (self.s0 is None or self.s0 > 0)):
            raise Error(
                f"{self}: nu and s0 must be positive, or a series fitted exactly has infinite density."
            )

    def for_data(self, series: pd.Series, sizes: Floats) -> NoiseFamily:
        return _IntegratedVariances(self, series, sizes)


class _IntegratedVariances(NormalNoise):
    """Box-Draper noise for given series: a multivariate t density for each.

    Its score, information and residuals are those of normal noise with each series' likeliest variance.
    """

    def __init__(self, noise: BoxDraper, series: pd.Series, sizes: Floats) -> None:
        self._series, names = series.factorize()
        members = group(self._series)
        self._sums = Sums(members)
        nu, counts, largest = noise.nu, self._sums.sizes, np.array([sizes[x].max() for x in members])
        scale = np.full(len(counts), noise.s0) if noise.s0 else 0.1 * largest
        if not scale.all():
            raise Error(f"The series '{names[scale.argmin()]}' is all zeros. Give BoxDraper an s0.")
        self._prior_error, self._degrees = nu * scale**2, counts + nu
        self._constant = sum(math.lgamma(n / 2) - math.lgamma(nu / 2) for n in self._degrees)
        self._constant += (nu * np.log(self._prior_error) - counts * math.log(math.pi)).sum() / 2

    def log_density(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return self._constant - 0.5 * (self._degrees * np.log(self._squared_error(y - m))).sum(axis=-1)

    def log_densities(self, y: Floats, m: Floats, width: Floats) -> Floats:
        """The rest of its series tells a point its variance, so it follows Student's t."""
        from scipy.stats import t

        others = self._squared_error(y - m)[..., self._series] - (y - m) ** 2
        freedom = self._degrees[self._series] - 1
        return t.logpdf(y, freedom, m, np.sqrt(others / freedom))

    def spread(self, y: Floats, m: Floats, width: Floats) -> Floats:
        return np.sqrt(self._squared_error(y - m) / self._degrees)[..., self._series]

    def draw_widths(self, y: Floats, m: Floats, width: Floats, rng: np.random.Generator) -> Floats:
        """Each series' variance is drawn from its posterior, given the row's fit to the data."""
        squared = self._squared_error(y - m)
        return np.sqrt(squared / rng.chisquare(self._degrees, squared.shape))[..., self._series]

    def freedom(self, points: int) -> Floats:
        return self._degrees[self._series]

    def _squared_error(self, errors: Floats) -> Floats:
        return self._sums(errors**2) + self._prior_error


NORMAL, LAPLACE = NormalNoise(), LaplaceNoise()
# The families that tables and commands can name.
FAMILIES: dict[str, NoiseFamily] = {
    family.name: family for family in (NORMAL, LAPLACE, StudentT(), BoxDraper())
}


def both_tails(smaller: Floats, is_below: Bools) -> tuple[Floats, Floats]:
    """The log probabilities below a value and above it, from the smaller of the two."""
    rest = np.log1p(-np.exp(smaller))
    return np.where(is_below, smaller, rest), np.where(is_below, rest, smaller)


def deviation(name: str, values: ArrayLike, transformation: str) -> Parameter:
    """An estimated SD of the measured `values`."""
    size = 1.0 if transformation != "lin" else float(f"{np.abs(values).max():.1g}") or 1.0
    return Parameter(name, LogUniform(size / 1e4, size * 10), size / 10, True)
