"""The density of the measurements, given predictions and their noise."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.problem.description import Description
from sbml_infer.problem.measurement import Jacobian

_LOG_FACTORS = {"lin": 0.0, "log": 1.0, "log10": 1 / math.log(10)}


@dataclass(frozen=True)
class Linearization:
    """The log-likelihood around each row of `theta`. Derivatives are with respect to theta."""

    theta: Floats  # (rows, d)
    log_likelihood: Floats  # (rows,)
    gradient: Floats  # (rows, d)
    information: Floats  # (rows, d, d): Fisher's, which is the Gauss-Newton curvature


class Likelihood:
    """Independent normal or Laplace noise, on a linear or logarithmic scale.

    `predicted`, `noise` and `measured` are (rows, points), or (points,) for data that all rows share.
    """

    def __init__(self, description: Description) -> None:
        table = description.measurements
        labels, names = table["observable"].factorize()
        observables = [description.observables[name] for name in names]
        self.measured = table["value"].to_numpy(float)
        self.log_factor = np.array([_LOG_FACTORS[o.transformation] for o in observables])[labels]
        self.laplace = np.array([o.distribution == "laplace" for o in observables])[labels]
        self._logged = np.flatnonzero(self.log_factor)
        if len(bad := self._logged[self.measured[self._logged] <= 0]):
            row = table.iloc[bad[0]]
            raise Error(
                f"'{row['observable']}' is {row['value']:g} at time {row['time']:g}, "
                "but its noise is logarithmic. "
                "Use normal noise, add an offset, or remove the values that are not positive."
            )
        self._scaled_data = self.scaled(self.measured)
        self._data_constant = self._change_of_scale(self.measured)
        self._constant = -np.where(self.laplace, math.log(2), 0.5 * math.log(2 * math.pi)).sum()

    def scaled(self, values: Floats) -> Floats:
        """Values on the scale on which their noise is added."""
        if len(self._logged):
            values = values.copy()
            values[..., self._logged] = np.log(values[..., self._logged]) * self.log_factor[self._logged]
        return values

    def errors(self, predicted: Floats, measured: Floats | None = None) -> Floats:
        return (self._scaled_data if measured is None else self.scaled(measured)) - self.scaled(predicted)

    def spread(self, errors: Floats, noise: Floats) -> Floats:
        """The size of the noise at each point."""
        return noise

    def residuals(self, predicted: Floats, noise: Floats) -> Floats:
        errors = self.errors(predicted)
        return errors / self.spread(errors, noise)

    def generate(
        self, predicted: Floats, noise: Floats, rng: np.random.Generator, noisy: bool
    ) -> tuple[Floats, Floats]:
        """Simulated data, with or without measurement noise, and their residuals."""
        with np.errstate(all="ignore"):
            data = self.draw(predicted, noise, rng) if noisy else predicted
            return data, self.residuals(data, noise)

    def __call__(self, predicted: Floats, noise: Floats, measured: Floats | None = None) -> Floats:
        constant = self._data_constant if measured is None else self._change_of_scale(measured)
        total = self._log_density(self.errors(predicted, measured), noise) + constant
        return np.where(np.isfinite(total), total, -np.inf)

    def derivatives(
        self,
        predicted: Floats,
        noise: Floats,
        jacobians: tuple[Jacobian, Jacobian],
        measured: Floats | None,
        reweigh: bool,
    ) -> tuple[Floats, Floats]:
        """The gradient and the information, from the Jacobians of the predictions and of the noise."""
        errors = self.errors(predicted, measured)
        spread = self.spread(errors, noise)
        residuals = errors / spread
        pull = np.where(self.laplace, np.sign(residuals), residuals)
        stretch = self.stretch(predicted) / spread
        weights = stretch**2
        if reweigh:
            weights = weights / np.where(self.laplace, np.maximum(np.abs(residuals), 1e-4), 1)
        gradient, information = jacobians[0].contract(pull * stretch, weights)
        more = jacobians[1].contract(
            (pull * residuals - 1) / spread, np.where(self.laplace, 1, 2) / spread**2
        )
        return gradient + more[0], information + more[1]

    def residual_jacobian(
        self, predicted: Floats, noise: Floats, of_prediction: Floats, of_noise: Floats
    ) -> Floats:
        """From dense Jacobians, (rows, points, parameters)."""
        errors = self.errors(predicted)
        spread = self.spread(errors, noise)[..., None]
        of_errors = -self.stretch(predicted)[..., None] * of_prediction
        return (
            of_errors - errors[..., None] / spread * self._of_spread(errors, of_errors, of_noise)
        ) / spread

    def draw(self, predicted: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        """Predictions with measurement noise added."""
        standard = rng.standard_normal(predicted.shape)
        standard[:, self.laplace] = rng.laplace(size=(len(predicted), self.laplace.sum()))
        values = self.scaled(predicted) + noise * standard
        values[:, self._logged] = np.exp(values[:, self._logged] / self.log_factor[self._logged])
        return values

    def _log_density(self, errors: Floats, noise: Floats) -> Floats:
        residuals = errors / noise
        misfit = 0.5 * residuals * residuals
        if self.laplace.any():
            misfit = np.where(self.laplace, np.abs(residuals), misfit)
        misfit += np.log(noise)
        return self._constant - misfit.sum(axis=-1)

    def stretch(self, predicted: Floats) -> Floats:
        """The derivative of `scaled`."""
        return np.where(self.log_factor > 0, self.log_factor / predicted, 1)

    def _of_spread(self, errors: Floats, of_errors: Floats, of_noise: Floats) -> Floats:
        return of_noise

    def _change_of_scale(self, measured: Floats) -> Floats:
        """Makes the density one of the measured values, not of their logarithms."""
        return np.log(self.log_factor[self._logged] / measured[..., self._logged]).sum(axis=-1)


class BoxDraperLikelihood(Likelihood):
    """Normal noise with each series' variance integrated out: a multivariate t density for each series."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        assert description.box_draper is not None
        nu, s0 = description.box_draper.nu, description.box_draper.s0
        self.laplace = np.zeros_like(self.laplace)
        self._series, names = description.measurements["series"].factorize()
        counts = np.bincount(self._series)
        self._order, self._starts = np.argsort(self._series, kind="stable"), np.cumsum(counts) - counts
        sizes = np.where(self.log_factor > 0, 1, np.abs(self.measured))[self._order]
        scale = np.full(len(counts), s0) if s0 else 0.1 * np.maximum.reduceat(sizes, self._starts)
        if not scale.all():
            raise Error(f"The series '{names[scale.argmin()]}' is all zeros. Give BoxDraper an s0.")
        self._prior_error, self._degrees = nu * scale**2, counts + nu
        self._constant = sum(math.lgamma(n / 2) - math.lgamma(nu / 2) for n in self._degrees)
        self._constant += (nu * np.log(self._prior_error) - counts * math.log(math.pi)).sum() / 2

    def spread(self, errors: Floats, noise: Floats) -> Floats:
        return np.sqrt(self._squared_error(errors) / self._degrees)[..., self._series]

    def draw(self, predicted: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        """Each series' variance is drawn from its posterior, given the row's fit to the data."""
        squared = self._squared_error(self.errors(predicted))
        variance = squared / rng.chisquare(self._degrees, squared.shape)
        return super().draw(predicted, np.sqrt(variance)[:, self._series], rng)

    def _log_density(self, errors: Floats, noise: Floats) -> Floats:
        return self._constant - 0.5 * (self._degrees * np.log(self._squared_error(errors))).sum(axis=-1)

    def _of_spread(self, errors: Floats, of_errors: Floats, of_noise: Floats) -> Floats:
        sums = np.add.reduceat((errors[..., None] * of_errors)[:, self._order], self._starts, axis=1)
        return (sums / np.sqrt(self._squared_error(errors) * self._degrees)[..., None])[:, self._series]

    def _squared_error(self, errors: Floats) -> Floats:
        return (
            np.add.reduceat(errors.take(self._order, axis=-1) ** 2, self._starts, axis=-1) + self._prior_error
        )
