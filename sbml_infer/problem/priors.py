"""Prior distributions of single parameters, in the model's own units."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, require_types, unknown


@dataclass(frozen=True)
class Statement:
    """A prior in the terms that PEtab, SBML's distrib package and summaries have in common."""

    family: str  # "uniform", "improper", "normal", "laplace", or a key of SCIPY_FAMILIES
    arguments: tuple[float, ...]  # as `named_prior` takes them; for the two flat families, the bounds
    logarithmic: bool  # the family is that of the natural logarithm
    is_cut: bool  # the bounds cut off a part of the family's range
    in_units: bool = False  # a fit takes the density of the parameter itself, with its factor 1/x

    @property
    def is_flat(self) -> bool:
        return self.family in ("uniform", "improper")


class Prior(ABC):
    """A distribution stated on the linear or the logarithmic scale, cut off at `lower` and `upper`."""

    lower: float
    upper: float
    logarithmic: ClassVar[bool] = False
    flat: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_types(self)
        if not self.lower < self.upper:
            raise Error(f"{self}: the lower bound must be below the upper one.")
        if self.logarithmic and self.lower < 0:
            raise Error(f"{self}: a logarithmic prior cannot reach below 0. Raise its lower bound.")
        if not self.mass > 0:
            raise Error(f"{self}: it has no probability between its bounds. Check its spread and its bounds.")

    def stated(self) -> Statement | None:
        """What files say of this prior, or None if they have no word for it."""
        return None

    def text(self) -> str:
        """What a summary says of it."""
        return f"{self._title()} from {self.lower:.4g} to {self.upper:.4g}"

    def _title(self) -> str:
        if (stated := self.stated()) is None:
            return type(self).__name__
        arguments = "" if stated.is_flat else f"({', '.join(f'{x:.4g}' for x in stated.arguments)})"
        return "log-" * stated.logarithmic + stated.family + arguments

    def _statement(self, family: str, *arguments: float) -> Statement:
        is_cut = self.upper < math.inf or self.lower > (0 if self.logarithmic else -math.inf)
        return Statement(family, arguments, self.logarithmic, is_cut)

    @property
    def mass(self) -> float:
        """What the density on the prior's own scale integrates to between the bounds."""
        return self._span[1]

    def log_density(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            scaled = self._scaled(x)
            density = self._log_pdf(scaled) - math.log(self.mass) - (scaled if self.logarithmic else 0)
        return np.where((x >= self.lower) & (x <= self.upper) & ~np.isnan(density), density, -np.inf)

    def log_shape(self, x: Floats) -> Floats:
        """The log density on the prior's own scale, without bounds: what a fit adds to the log-likelihood."""
        return self._log_pdf(self._scaled(x))

    def quantile(self, probability: Floats) -> Floats:
        below, mass = self._span
        scaled = self._ppf(below + mass * probability)
        return np.clip(np.exp(scaled) if self.logarithmic else scaled, self.lower, self.upper)

    def cdf(self, x: Floats) -> Floats:
        below, mass = self._span
        return (self._cdf(self._scaled(np.clip(x, self.lower, self.upper))) - below) / mass

    @cached_property
    def _span(self) -> tuple[float, float]:
        """The probability below the lower bound, and that between the bounds."""
        with np.errstate(all="ignore"):
            below, up_to = self._cdf(self._scaled(np.array([self.lower, self.upper], float)))
        return below, up_to - below

    def _scaled(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(x) if self.logarithmic else x

    @abstractmethod
    def _log_pdf(self, scaled: Floats) -> Floats: ...

    @abstractmethod
    def _cdf(self, scaled: Floats) -> Floats: ...

    @abstractmethod
    def _ppf(self, probability: Floats) -> Floats: ...


@dataclass(frozen=True)
class Uniform(Prior):
    """Every value between the bounds is equally likely."""

    lower: float
    upper: float
    flat = True

    def __post_init__(self) -> None:
        require_types(self)
        if not np.isfinite(self._scaled(np.array([self.lower, self.upper], float))).all():
            raise Error(f"{self}: it is improper. Give it finite{', positive' * self.logarithmic} bounds.")
        super().__post_init__()

    def stated(self) -> Statement:
        return self._statement("uniform", self.lower, self.upper)

    def _log_pdf(self, scaled: Floats) -> Floats:
        return np.zeros_like(scaled)

    def _cdf(self, scaled: Floats) -> Floats:
        return scaled

    def _ppf(self, probability: Floats) -> Floats:
        return probability


@dataclass(frozen=True)
class LogUniform(Uniform):
    """Every decade between the bounds is equally likely."""

    logarithmic = True


@dataclass(frozen=True)
class Normal(Prior):
    """This is a normal distribution, cut off at any bounds."""

    mean: float
    sd: float
    lower: float = -math.inf
    upper: float = math.inf

    def stated(self) -> Statement:
        return self._statement("normal", self.mean, self.sd)

    def _log_pdf(self, scaled: Floats) -> Floats:
        return -0.5 * ((scaled - self.mean) / self.sd) ** 2 - math.log(self.sd * math.sqrt(2 * math.pi))

    def _cdf(self, scaled: Floats) -> Floats:
        from scipy.special import ndtr

        side = self._side
        return side * ndtr(side * (scaled - self.mean) / self.sd) if self.sd > 0 else scaled * math.nan

    def _ppf(self, probability: Floats) -> Floats:
        from scipy.special import ndtri

        return self.mean + self._side * self.sd * ndtri(self._side * probability)

    @cached_property
    def _side(self) -> int:
        """Far above the mean the CDF rounds to 1, so there probabilities are counted down from 0."""
        return -1 if self._scaled(np.array(float(self.lower))) > self.mean else 1


@dataclass(frozen=True)
class LogNormal(Normal):
    """The natural logarithm is normal, with this `mean` and `sd`."""

    lower: float = 0.0
    logarithmic = True


@dataclass(frozen=True)
class Laplace(Prior):
    """This is a Laplace distribution, cut off at any bounds."""

    location: float
    scale: float
    lower: float = -math.inf
    upper: float = math.inf

    def stated(self) -> Statement:
        return self._statement("laplace", self.location, self.scale)

    def _log_pdf(self, scaled: Floats) -> Floats:
        return -np.abs(scaled - self.location) / self.scale - math.log(2 * self.scale)

    def _cdf(self, scaled: Floats) -> Floats:
        tail = 0.5 * np.exp(-np.abs(scaled - self.location) / self.scale)
        return np.where(scaled < self.location, tail, 1 - tail)

    def _ppf(self, probability: Floats) -> Floats:
        offset = probability - 0.5
        return self.location - self.scale * np.sign(offset) * np.log1p(-2 * np.abs(offset))


@dataclass(frozen=True)
class LogLaplace(Laplace):
    """The natural logarithm has a Laplace distribution, with this `location` and `scale`."""

    lower: float = 0.0
    logarithmic = True


class DensityInUnits(Prior):
    """PEtab states these priors as densities of the parameter itself, so a fit counts their factor 1/x."""

    flat = False

    def log_shape(self, x: Floats) -> Floats:
        return super().log_shape(x) - self._scaled(x)

    def _statement(self, family: str, *arguments: float) -> Statement:
        return replace(super()._statement(family, *arguments), in_units=True)


@dataclass(frozen=True)
class LogUniformDensity(DensityInUnits, LogUniform):
    pass


@dataclass(frozen=True)
class LogNormalDensity(DensityInUnits, LogNormal):
    pass


@dataclass(frozen=True)
class LogLaplaceDensity(DensityInUnits, LogLaplace):
    pass


@dataclass(frozen=True)
class Improper(Prior):
    """Flat up to an infinite bound. It serves for fits and MCMC, but nothing can be drawn from it."""

    lower: float = -math.inf
    upper: float = math.inf

    def stated(self) -> Statement:
        return self._statement("improper", self.lower, self.upper)

    @cached_property
    def _span(self) -> tuple[float, float]:
        return 0.0, 1.0

    def _log_pdf(self, scaled: Floats) -> Floats:
        return np.zeros_like(scaled)

    def _cdf(self, scaled: Floats) -> Floats:
        raise Error("its prior is improper. Give it finite bounds, or a distribution.")

    def _ppf(self, probability: Floats) -> Floats:
        return self._cdf(probability)


@dataclass(frozen=True)
class LogImproper(Improper):
    logarithmic = True


@dataclass(frozen=True)
class SciPyPrior(Prior):
    """A frozen SciPy distribution."""

    distribution: Any
    lower: float
    upper: float

    def stated(self) -> Statement | None:
        frozen = self.distribution
        names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
        is_cut = (self.lower, self.upper) != frozen.support()
        if frozen.dist.name == "uniform":
            return self._statement("uniform", self.lower, self.upper)
        if frozen.dist.name == "lognorm" and given["loc"] == 0:
            return Statement("normal", (math.log(given["scale"]), given["s"]), True, is_cut, in_units=True)
        ours = {"normal": ("norm", ("loc", "scale")), "laplace": ("laplace", ("loc", "scale"))}
        for family, (name, keywords) in (ours | SCIPY_FAMILIES).items():
            is_plain = all(key in keywords or given[key] == x for key, x in (("loc", 0), ("scale", 1)))
            if name == frozen.dist.name and is_plain:
                return Statement(family, tuple(given[key] for key in keywords), False, is_cut)
        return None

    def log_shape(self, x: Floats) -> Floats:
        return super().log_shape(np.clip(x, *self._below_spikes))

    @cached_property
    def _below_spikes(self) -> Floats:
        """Where a density that is infinite at a bound levels off for a fit, which would chase it forever."""
        bounds = np.array([self.lower, self.upper], float)
        with np.errstate(all="ignore"):
            is_spike = np.isposinf(self._log_pdf(bounds))
        margin = 1e-12 * np.ptp(self.quantile(np.array([0.1, 0.9]))) if is_spike.any() else 0.0
        return np.where(is_spike, bounds + np.array([margin, -margin]), [-np.inf, np.inf])

    def _title(self) -> str:
        frozen = self.distribution
        arguments = [*map(str, frozen.args), *(f"{key}={value}" for key, value in frozen.kwds.items())]
        return frozen.dist.name + (f"({', '.join(arguments)})" if arguments else "")

    def _log_pdf(self, scaled: Floats) -> Floats:
        return self.distribution.logpdf(scaled)

    def _cdf(self, scaled: Floats) -> Floats:
        return self.distribution.cdf(scaled)

    def _ppf(self, probability: Floats) -> Floats:
        return self.distribution.ppf(probability)


FAMILIES: dict[str, type[Any]] = {
    family.__name__.lower(): family
    for family in (Uniform, LogUniform, Normal, LogNormal, Laplace, LogLaplace)
}
# PEtab's and SBML's other distributions: SciPy's name, and its names for their arguments.
SCIPY_FAMILIES = {
    "cauchy": ("cauchy", ("loc", "scale")),
    "chisquare": ("chi2", ("df",)),
    "exponential": ("expon", ("scale",)),
    "gamma": ("gamma", ("a", "scale")),
    "rayleigh": ("rayleigh", ("scale",)),
}


def named_prior(family: str, arguments: Sequence[float]) -> Prior:
    if family not in FAMILIES and family not in SCIPY_FAMILIES:
        raise unknown(family, [*FAMILIES, *SCIPY_FAMILIES], "a distribution")
    name, keywords = SCIPY_FAMILIES.get(family, ("", ("first", "second")))
    if len(arguments) != len(keywords):
        raise Error(f"The {family} distribution takes {len(keywords)} number(s), not {len(arguments)}.")
    if family in FAMILIES:
        return FAMILIES[family](*arguments)
    from scipy import stats

    return as_prior(getattr(stats, name)(**dict(zip(keywords, arguments, strict=True))), family)


def truncated(prior: Any, lower: float, upper: float) -> Prior:
    return replace(prior, lower=max(prior.lower, lower), upper=min(prior.upper, upper))


def as_prior(given: object, name: str) -> Prior:
    """One of our priors as it is, or a frozen continuous SciPy distribution as one."""
    if isinstance(given, Prior):
        return given
    from scipy.stats.distributions import rv_continuous, rv_frozen

    if not (isinstance(given, rv_frozen) and isinstance(given.dist, rv_continuous)):
        raise Error(
            f"The prior of '{name}' is {given!r}. Use Uniform, LogUniform, Normal, LogNormal, Laplace, "
            "LogLaplace, or a frozen continuous SciPy distribution such as scipy.stats.gamma(2)."
        )
    return SciPyPrior(given, *map(float, given.support()))
