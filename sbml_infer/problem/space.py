"""The estimated parameters together: their joint prior, and the coordinates in which algorithms move."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.problem.priors import Prior


@dataclass(frozen=True)
class Parameter:
    id: str
    prior: Prior
    nominal: float
    log_scale: bool  # algorithms move in its logarithm; needs a prior that stays above 0
    start: Prior | None = None  # where fits start, if not from the prior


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
        # A prior that is flat in the position needs no more than its bounds, and most are.
        self._curved = [
            i for i, p in enumerate(parameters) if not p.prior.flat or p.prior.logarithmic != p.log_scale
        ]
        self._log_volume = np.log(np.delete(np.diff(self.position_bounds, axis=0), self._curved)).sum()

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

    def quantile(self, probability: Floats) -> Floats:
        return self._quantile(self.priors, probability)

    def starts(self, probability: Floats) -> Floats:
        """Quantiles of where fits start: the prior, unless a parameter has a `start` of its own."""
        return self._quantile([p.start or p.prior for p in self.parameters], probability)

    def _quantile(self, priors: Sequence[Prior], probability: Floats) -> Floats:
        theta = np.empty(np.shape(probability))
        for i, prior in enumerate(priors):
            try:
                theta[..., i] = prior.quantile(probability[..., i])
            except Error as error:
                raise Error(f"Values of '{self.ids[i]}' cannot be drawn: {error}") from None
        return theta

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """`count` rows of theta from the prior."""
        return self.quantile(rng.random((count, len(self))))

    def log_prior(self, position: Floats) -> Floats:
        """The normalised log density of positions, so with the Jacobian of the log scales: for samplers."""
        lower, upper = self.position_bounds
        total = np.where(((position >= lower) & (position <= upper)).all(axis=-1), -self._log_volume, -np.inf)
        if self._curved:
            theta = self.theta(position)
            for i in self._curved:
                total = (
                    total + self.priors[i].log_density(theta[..., i]) + self.log_scale[i] * position[..., i]
                )
        return total

    def log_shapes(self, theta: Floats) -> Floats:
        """What each prior adds to a fit's objective: no Jacobian, and nothing for a flat prior."""
        shapes = np.zeros(np.shape(theta))
        for i in self._curved:
            shapes[..., i] = self.priors[i].log_shape(theta[..., i])
        return shapes
