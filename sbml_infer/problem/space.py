"""The estimated parameters together: their joint prior, and the coordinates in which algorithms move."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.problem.priors import Improper, LogNormal, Normal, Prior


@dataclass(frozen=True)
class Parameter:
    id: str
    prior: Prior
    nominal: float
    log_scale: bool  # algorithms move in its logarithm; needs a prior that stays above 0
    start: Prior | None = None  # where fits start, if not from the prior
    invented: bool = field(default=False, compare=False)  # nobody stated its prior, so it may be widened


class Space:
    """`theta` is always in the model's units. A `position` is theta with log-scale parameters as logarithms.

    All methods take arrays whose last axis runs over the parameters.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.ids = [p.id for p in parameters]
        self.priors = [p.prior for p in parameters]
        self.nominal = np.array([p.nominal for p in parameters], float)
        self.log_scale = np.array([p.log_scale for p in parameters], bool)
        self.bounds = np.array(
            [[prior.lower for prior in self.priors], [prior.upper for prior in self.priors]], float
        )
        self.position_bounds = self.position(self.bounds)
        # Most priors are flat or normal in the position, and those are evaluated all at once.
        direct = [i for i, p in enumerate(parameters) if p.prior.logarithmic == p.log_scale]
        flat = [i for i in direct if self.priors[i].flat]
        normals = {
            i: p for i in direct if isinstance(p := self.priors[i], Normal) and type(p) in (Normal, LogNormal)
        }
        self._normal = np.array(list(normals), int)
        self._means, self._sds = np.reshape([(p.mean, p.sd) for p in normals.values()], (-1, 2)).T
        self._peaks = -np.log(self._sds * np.sqrt(2 * np.pi))
        self._others = sorted({*range(len(self))} - {*flat, *normals})
        masses = [self.priors[i].mass for i in (*flat, *normals)]
        self._log_constant = self._peaks.sum() - np.log(masses).sum()

    def __len__(self) -> int:
        return len(self.ids)

    def position(self, theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(theta, out=np.array(theta, float), where=self.log_scale)

    def theta(self, position: Floats) -> Floats:
        """Rounding never carries a value over its bound, and positions beyond a bound land on it."""
        with np.errstate(over="ignore"):
            return np.clip(
                np.exp(position, out=np.array(position, float), where=self.log_scale), *self.bounds
            )

    def stretch(self, theta: Floats) -> Floats:
        """d theta / d position."""
        return np.where(self.log_scale, theta, 1.0)

    def index(self, name: str) -> int:
        if name not in self.ids:
            raise unknown(name, self.ids, "an estimated parameter")
        return self.ids.index(name)

    @cached_property
    def typical(self) -> Floats:
        """The nominal point within the priors. A parameter without a usable value takes its median."""
        nominal = np.clip(self.nominal, *self.bounds)
        usable = np.isfinite(self.position(nominal))
        return nominal if usable.all() else np.where(usable, nominal, self.start_quantile(0.5))

    @property
    def is_proper(self) -> bool:
        return not any(isinstance(prior, Improper) for prior in self.priors)

    @cached_property
    def prior_sd(self) -> Floats:
        """Of the positions from which fits start: that of a normal distribution with their quartiles."""
        lower, upper = self.position(self.start_quantile([[0.25], [0.75]]))
        return (upper - lower) / 1.349

    @cached_property
    def least_sizes(self) -> Floats:
        """The size that a parameter counts as having when it is next to 0, for the steps of differences."""
        quartiles = self.start_quantile([[0.25], [0.75]])
        return np.where(self.log_scale, 0, 1e-3 * np.minimum(quartiles[1] - quartiles[0], 10))

    def reflected(self, position: Floats) -> Floats:
        """Mirrored back inside the bounds, which keeps a symmetric proposal symmetric."""
        return np.clip(2 * np.clip(position, *self.position_bounds) - position, *self.position_bounds)

    def prior_quantile(self, probability: ArrayLike) -> Floats:
        return self._quantile(self.priors, probability)

    def start_quantile(self, probability: ArrayLike) -> Floats:
        """Of where fits start: the prior, unless a parameter has a `start` of its own."""
        return self._quantile([p.start or p.prior for p in self.parameters], probability)

    def _quantile(self, priors: Sequence[Prior], probability: ArrayLike) -> Floats:
        theta = np.ones(len(self)) * np.asarray(probability)
        for i, prior in enumerate(priors):
            try:
                theta[..., i] = prior.quantile(theta[..., i])
            except Error as error:
                raise Error(f"Values of '{self.ids[i]}' cannot be drawn: {error}") from None
        return theta

    def draw_prior(self, rng: np.random.Generator, count: int) -> Floats:
        return self.prior_quantile(rng.random((count, len(self))))

    def draw_starts(self, rng: np.random.Generator, count: int) -> Floats:
        return self.start_quantile(rng.random((count, len(self))))

    def log_prior(self, position: Floats) -> Floats:
        """The normalised log density of positions, so with the Jacobian of the log scales: for samplers."""
        lower, upper = self.position_bounds
        total = self._log_constant - (self._half_squares(position).sum(axis=-1) if self._normal.size else 0)
        if self._others:
            theta = self.theta(position)
            for i in self._others:
                total = (
                    total + self.priors[i].log_density(theta[..., i]) + self.log_scale[i] * position[..., i]
                )
        # A position that rounds onto the pole of a prior, as gamma(0.5) has at 0, would outweigh all others.
        inside = ((position >= lower) & (position <= upper)).all(axis=-1) & (total < np.inf)
        return np.where(inside, total, -np.inf)

    def log_shapes(self, theta: Floats) -> Floats:
        """What each prior adds to a fit's objective: no Jacobian, and nothing for a flat prior."""
        shapes = np.zeros(np.shape(theta))
        if self._normal.size:
            shapes[..., self._normal] = self._peaks - self._half_squares(self.position(theta))
        for i in self._others:
            shapes[..., i] = self.priors[i].log_shape(theta[..., i])
        return shapes

    def _half_squares(self, position: Floats) -> Floats:
        return 0.5 * ((position[..., self._normal] - self._means) / self._sds) ** 2
