"""The density of the measurements, given predictions and their noise."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.errors import Error, Unsupported
from sbml_infer.problem.censoring import Censored, blind_ranges, scores_within
from sbml_infer.problem.description import Description
from sbml_infer.problem.measurement import Jacobian
from sbml_infer.problem.noise import NoiseFamily

_Part = tuple[NoiseFamily, tuple[Floats, Floats, Floats]]  # a family, with the y, m and width of its points
_LOG_FACTORS = {"lin": 0.0, "log": 1.0, "log10": 1 / math.log(10)}
_NEARLY_ZERO = 1e-100


@dataclass(frozen=True)
class Linearization:
    """The log-likelihood around each row of `theta`. Derivatives are with respect to theta."""

    theta: Floats  # (rows, d)
    log_likelihood: Floats  # (rows,)
    gradient: Floats  # (rows, d)
    information: Floats  # (rows, d, d): Fisher's, which is the Gauss-Newton curvature


class Likelihood:
    """Applies each observable's noise family, on its linear or logarithmic scale.

    `predicted`, `noise` and `measured` are (rows, points), or (points,) for data that all rows share.
    """

    def __init__(self, description: Description) -> None:
        table = description.measurements
        labels, names = table["observable"].factorize()
        observables = [description.observables[name] for name in names]
        self.measured = table["value"].to_numpy(float)
        self.log_factor = np.array([_LOG_FACTORS[o.transformation] for o in observables])[labels]
        self.counts = np.array([o.family.counts for o in observables])[labels]
        self._table, self._blind = table, blind_ranges(table)
        has_range = ~np.isnan(self._blind[0])
        self._censors, self.censored = bool(has_range.any()), self._hidden(self.measured)
        powers = np.array([o.family.power or 0 for o in observables])[labels]
        self._is_normal = powers == 2
        self.powers = np.where(has_range, 0, powers)  # for any data, also simulated ones
        self.least_squares = self.powers == 2
        self.integrates_widths = any(o.family.integrates_width for o in observables)
        self._logged = np.flatnonzero(self.log_factor)
        # A prediction of 0 has no logarithm, but it lies below any limit.
        self._floors = np.where((self.log_factor > 0) & (self._blind[0] <= 0), _NEARLY_ZERO, -np.inf)
        if len(bad := self._logged[self.measured[self._logged] <= 0]):
            row = table.iloc[bad[0]]
            raise Error(
                f"'{row['observable']}' is {row['value']:g} at time {row['time']:g}, "
                "but its noise is logarithmic. "
                "Use normal noise, add an offset, or remove the values that are not positive."
            )
        self._scaled_data = self.scaled(self.measured)
        self._data_constant = self._change_of_scale(self.measured).sum()
        sizes = np.where(self.log_factor > 0, 1, np.abs(self.measured))
        self._groups: list[tuple[NoiseFamily, Ints]] = []
        for family in dict.fromkeys(o.family for o in observables):
            is_own = np.array([o.family == family for o in observables])[labels]
            if len(points := np.flatnonzero(is_own & ~has_range)):
                self._groups.append((family.for_data(table["series"].iloc[points], sizes[points]), points))
            if len(points := np.flatnonzero(is_own & has_range)):
                self._groups.append((self._with_ranges(family, points), points))
        self._order = np.argsort(np.concatenate([points for _, points in self._groups]))
        self.freedom = self._joined([family.freedom(len(points)) for family, points in self._groups])

    def __call__(self, predicted: Floats, noise: Floats, measured: Floats | None = None) -> Floats:
        total = self._data_constant if measured is None else self._change_of_scale(measured).sum(axis=-1)
        for family, arguments in self._split(predicted, noise, measured):
            total = total + family.log_density(*arguments)
        return np.where(np.isfinite(total), total, -np.inf)

    def pointwise(self, predicted: Floats, noise: Floats) -> Floats:
        """Each point's log density, given the others. They add up to the whole, unless a series shares a
        width that is integrated out."""
        terms = self._each(lambda family, *x: family.log_densities(*x), predicted, noise)
        terms[..., self._logged] += self._change_of_scale(self.measured)
        return np.where(np.isfinite(terms), terms, -np.inf)

    def scaled(self, values: Floats) -> Floats:
        """Values on the scale on which their noise is added."""
        if len(self._logged):
            values = np.maximum(values, self._floors)
            values[..., self._logged] = np.log(values[..., self._logged]) * self.log_factor[self._logged]
        return values

    def scaled_at(self, points: Ints, values: Floats) -> Floats:
        """As `scaled`, for the values of a few points."""
        factor, values = self.log_factor[points], np.maximum(values, self._floors[points])
        return np.where(factor > 0, np.log(np.where(factor > 0, values, 1)) * factor, values)

    def stretch(self, predicted: Floats) -> Floats:
        """The derivative of `scaled`."""
        return np.where(
            predicted < self._floors, 0, np.where(self.log_factor > 0, self.log_factor / predicted, 1)
        )

    def errors(self, predicted: Floats, measured: Floats | None = None) -> Floats:
        return self._data(measured) - self.scaled(predicted)

    def spread(self, predicted: Floats, noise: Floats, measured: Floats | None = None) -> Floats:
        """The size of the noise at each point."""
        return self._each(lambda family, *x: family.spread(*x), predicted, noise, measured)

    def residuals(self, predicted: Floats, noise: Floats) -> Floats:
        return self._each(lambda family, *x: family.residuals(*x), predicted, noise)

    def normal_scores(self, predicted: Floats, noise: Floats) -> Floats:
        """The residuals, transformed to be standard normal under any noise."""
        parts = zip(self._split(predicted, noise, None), self._groups, strict=True)
        return self._joined([scores_within(family, *x, self._shares[own]) for (family, x), (_, own) in parts])

    def square_weights(self, predicted: Floats, noise: Floats, measured: Floats | None = None) -> Floats:
        """The weights of the squared errors in the cost, and 0 where the noise gives no sum of squares."""
        is_square = self._is_normal & ~(self.censored if measured is None else self._hidden(measured))
        return np.where(is_square, self.spread(predicted, noise, measured) ** -2.0, 0)

    def gradient(self, predicted: Floats, noise: Floats, jacobians: tuple[Jacobian, Jacobian]) -> Floats:
        scores = (family.score(*x) for family, x in self._split(predicted, noise, None))
        pull, noise_pull = map(self._joined, zip(*scores, strict=True))
        return jacobians[0].gradient(pull * self.stretch(predicted)) + jacobians[1].gradient(noise_pull)

    def derivatives(
        self,
        predicted: Floats,
        noise: Floats,
        jacobians: tuple[Jacobian, Jacobian],
        measured: Floats | None,
        reweigh: bool,
    ) -> tuple[Floats, Floats]:
        """The gradient and the information, from the Jacobians of the predictions and of the noise."""
        pull, noise_pull, weights, noise_weights, coupling = self.terms(predicted, noise, measured, reweigh)
        gradient, information = jacobians[0].contract(pull, weights)
        more = jacobians[1].contract(noise_pull, noise_weights)
        if coupling is not None:
            cross = (jacobians[0].dense() * coupling[:, :, None]).swapaxes(1, 2) @ jacobians[1].dense()
            information = information + cross + cross.swapaxes(1, 2)
        return gradient + more[0], information + more[1]

    def terms(
        self, predicted: Floats, noise: Floats, measured: Floats | None, reweigh: bool
    ) -> tuple[Floats, Floats, Floats, Floats, Floats | None]:
        """For each point, the log density's slopes by its prediction and by its noise, the information on
        each of the two, and that on both if any family couples them."""
        parts = self._split(predicted, noise, measured)
        by_group = [(*family.score(*x), *family.weights(*x, reweigh)) for family, x in parts]
        *terms, couplings = zip(*by_group, strict=True)
        pull, noise_pull, weights, noise_weights = map(self._joined, terms)
        stretch, coupling = self.stretch(predicted), None
        if any(own is not None for own in couplings):
            filled = [0 * x[1] if own is None else own for own, (_, x) in zip(couplings, parts, strict=True)]
            coupling = self._joined(filled) * stretch
        return pull * stretch, noise_pull, weights * stretch**2, noise_weights, coupling

    def generate(
        self, predicted: Floats, noise: Floats, rng: np.random.Generator, noisy: bool
    ) -> tuple[Floats, Floats]:
        """Simulated data, with or without measurement noise, and their residuals.

        A value in its point's blind range is censored: it becomes the nearest to the measured one there.
        """
        with np.errstate(all="ignore"):
            data = self.draw(predicted, self.draw_widths(predicted, noise, rng), rng) if noisy else predicted
            if self._censors:  # without noise, a value that was seen can still tell how far off the model is
                hidden = self._hidden(data) & (noisy | self.censored)
                data = np.where(hidden, np.clip(self.measured, *self._blind), data)
            return data, self.errors(data) / self.spread(predicted, noise)

    def draw_widths(self, predicted: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        """The `noise` of new measurements at the same points. It is random where it was integrated out."""
        return self._each(lambda family, *x: family.draw_widths(*x, rng), predicted, noise)

    def draw(self, predicted: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        """Predictions with measurement noise of this width added."""
        values = self._each(lambda family, _, m, width: family.draw(m, width, rng), predicted, noise)
        values[..., self._logged] = np.exp(values[..., self._logged] / self.log_factor[self._logged])
        return values

    def _with_ranges(self, family: NoiseFamily, points: Ints) -> NoiseFamily:
        if family.integrates_width:
            raise Unsupported(
                f"'{self._table['observable'].iloc[points[0]]}' has censored values, which "
                f"{family.name.title()} noise cannot take. Use normal noise with an estimated SD."
            )
        ends, factor = self._blind[:, points], self.log_factor[points]
        with np.errstate(all="ignore"):
            return Censored(family, *np.where(factor > 0, np.log(np.maximum(ends, 0)) * factor, ends))

    def _hidden(self, measured: Floats) -> Bools:
        return (self._blind[0] <= measured) & (measured <= self._blind[1])

    @cached_property
    def _shares(self) -> Floats:
        """A uniform number for each point. The data seed them, whatever the order of their rows."""
        order = np.lexsort([self._table["time"], self.measured])
        rng = np.random.default_rng(zlib.crc32(self.measured[order].tobytes()))
        return rng.random(len(order))[np.argsort(order)]

    def _data(self, measured: Floats | None) -> Floats:
        return self._scaled_data if measured is None else self.scaled(measured)

    def _each(
        self,
        function: Callable[..., Floats],
        predicted: Floats,
        noise: Floats,
        measured: Floats | None = None,
    ) -> Floats:
        """For all points, `function(family, y, m, width)` of their own family."""
        return self._joined([function(family, *x) for family, x in self._split(predicted, noise, measured)])

    def _split(self, predicted: Floats, noise: Floats, measured: Floats | None) -> list[_Part]:
        arrays = self._data(measured), self.scaled(predicted), noise
        if len(self._groups) == 1:  # as in most problems, which then copy nothing
            return [(self._groups[0][0], arrays)]
        y, m, width = arrays
        return [
            (family, (y.take(own, -1), m.take(own, -1), width.take(own, -1))) for family, own in self._groups
        ]

    def _joined(self, parts: Sequence[Floats]) -> Floats:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1).take(self._order, axis=-1)

    def _change_of_scale(self, measured: Floats) -> Floats:
        """For each point on a log scale, what makes its density one of the value itself. A probability needs
        nothing."""
        terms = np.log(self.log_factor[self._logged] / measured[..., self._logged])
        return np.where(self._hidden(measured)[..., self._logged], 0, terms)
