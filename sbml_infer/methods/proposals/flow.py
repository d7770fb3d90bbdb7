"""An autoregressive flow: a density that follows curved sheets, plateaus and corners between the bounds.

Given the coordinates before it, each coordinate follows a mixture of logistic distributions, cut off at its
bounds. A linear regression places the mixture, and a small network of its own corrects it.
Arrays run over coordinates first and points last, in single precision, which halves the time of each pass.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints

UNITS = 12  # in each of a network's two hidden layers
LOGISTICS = 5
OUTPUTS = 3 * LOGISTICS  # the log weight, the location and the log width of each logistic
LEAST_EXPLAINED = 0.03  # the share of the remaining variance for which a regression takes another coordinate
SEPARATE = 0.7  # the gain in mean log density over one normal distribution that marks separate modes
CHUNK = 256  # points whose intermediate arrays stay in the processor's cache
FAR = 1e6  # stands for the distance to an infinite bound
TAIL = 30  # widths beyond which a logistic's tail is exponential, to within rounding

Layers = tuple[np.ndarray, np.ndarray, np.ndarray]


class Inputs(NamedTuple):
    """Points as the networks see them. Distances are in units of the regression's residual."""

    features: np.ndarray  # (1 + 2 d, points): a constant, and two for each coordinate
    residual: np.ndarray  # (d, points), like the next two
    above_lower: np.ndarray
    below_upper: np.ndarray


@dataclass(frozen=True)
class Flow:
    order: Ints  # the broadest coordinate first, so that the stiff ones can follow all others
    mean: Floats  # (d, 1) in that order, like the next four
    sd: Floats
    knee: Floats  # where the second feature turns from an exponential into a line
    knee_width: Floats
    unit: Floats  # the SD that the regression leaves
    bounds: Floats  # (2, d, 1)
    slopes: Floats  # (d, d), strictly lower triangular
    layers: Layers  # the first also has direct links from the features to the outputs

    @classmethod
    def untrained(cls, position: Floats, bounds: Floats, log_scale: Bools, rng: np.random.Generator) -> Flow:
        """About the normal distribution of these points."""
        covariance = np.atleast_2d(np.cov(position.T))
        covariance += np.diag(1e-10 * covariance.diagonal() + 1e-24 * (1 + position.mean(axis=0) ** 2))
        order = _broadest_first(covariance, np.where(log_scale, 1, covariance.diagonal()))
        covariance, columns, size = covariance[np.ix_(order, order)], position.T[order], len(order)
        slopes, variance = _sparse_regressions(covariance)
        sd = np.sqrt(covariance.diagonal())[:, None]

        allowed = inputs_of_each(size)
        first = np.zeros((size, UNITS + OUTPUTS, 1 + 2 * size))
        emphasis = np.column_stack([np.ones(size), np.where(slopes, 1.5, 0.1).repeat(2, axis=1)])
        spread = 0.7 * allowed * emphasis[:, None] / np.sqrt(allowed.sum(axis=2, keepdims=True))
        first[:, :UNITS] = spread * rng.standard_normal(first[:, :UNITS].shape)
        centred = columns - columns.mean(axis=1, keepdims=True)
        first[:, UNITS:, 0] = [
            _first_outputs(x) for x in (centred - slopes @ centred) / variance[:, None] ** 0.5
        ]
        second = rng.normal(0, 0.5 / UNITS**0.5, (size, UNITS, UNITS))
        return cls(
            order=order,
            mean=columns.mean(axis=1, keepdims=True),
            sd=sd,
            knee=np.quantile(columns, 0.97, axis=1, keepdims=True),
            knee_width=np.where(log_scale[order, None], np.minimum(sd, 1), sd),
            unit=np.sqrt(variance)[:, None],
            bounds=bounds[:, order, None],
            slopes=slopes,
            layers=(_single(first), _single(second), np.zeros((size, OUTPUTS, UNITS), np.float32)),
        )

    def inputs(self, position: Floats) -> Inputs:
        columns = position.T[self.order]
        features = np.ones((1 + 2 * len(columns), len(position)), np.float32)
        features[1::2], features[2::2] = self._features(columns, slice(None))
        return self._inputs(columns, features)

    def log_density(self, position: Floats) -> Floats:
        """Of positions within the bounds."""
        return self.log_conditionals(position).sum(axis=0)

    def log_conditionals(self, position: Floats) -> Floats:
        """(d, points): the log density of each coordinate, given those before it."""
        parts = np.split(position, range(CHUNK, len(position), CHUNK))
        in_order = np.concatenate([self._logistics(part).log_conditionals for part in parts], axis=1)
        return (in_order - np.log(self.unit))[self.order.argsort()]

    def guessed(self, position: Floats, coordinates: Ints) -> Floats:
        """With these coordinates (in the flow's order) replaced by their likeliest logistics' centres."""
        position = position.copy()
        for coordinate, i in zip(coordinates, self.order.argsort()[coordinates], strict=True):
            before = position.T[self.order[:i]]
            features = np.ones((1 + 2 * i, len(position)), np.float32)
            features[1::2], features[2::2] = self._features(before, slice(i))
            first, second, third = (layer[i] for layer in self.layers)
            log_weight, location, _ = _parts(Pass((first[:, : 1 + 2 * i], second, third), features).outputs)
            likeliest = location[log_weight.argmax(axis=0), np.arange(len(position))]
            line = self.mean[i] + self.slopes[i, :i] @ (before - self.mean[:i])
            position[:, coordinate] = np.clip(line + self.unit[i] * likeliest, *self.bounds[:, i])
        return position

    def encode(self, position: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Random noise from which `decode` makes these positions, and their log density."""
        from scipy.special import ndtri

        logistics = self._logistics(position)
        return ndtri(logistics.uniforms(rng).clip(1e-14, 1 - 1e-14)), self._log_density(logistics)

    def decode(self, noise: Floats) -> tuple[Floats, Floats]:
        """Positions and their log density. Standard normal `noise` (2, d, points) gives draws from the flow:
        its first half picks each coordinate's logistic, and the second the place within it."""
        from scipy.special import ndtr

        (pick, place), (size, count) = ndtr(noise), noise.shape[1:]
        features = np.ones((1 + 2 * size, count), np.float32)
        outputs = np.empty((size, OUTPUTS, count), np.float32)
        centred, each = np.empty((size, count)), np.arange(count)
        lower, upper = self.bounds - self.mean
        for i, (first, second, third) in enumerate(zip(*self.layers, strict=True)):
            outputs[i] = Pass((first[:, : 1 + 2 * i], second, third), features[: 1 + 2 * i]).outputs
            log_weight, location, log_width = _parts(outputs[i])
            totals = np.exp(log_weight).cumsum(axis=0)
            chosen = (totals[:-1] < pick[i] * totals[-1]).sum(axis=0), each
            middle = self.slopes[i, :i] @ centred[:i] + self.unit[i] * location[chosen]
            width = self.unit[i] * np.exp(log_width[chosen])
            ends = (lower[i] - middle) / width, (upper[i] - middle) / width
            centred[i] = middle + width * _quantile(place[i], *ends)
            features[1 + 2 * i], features[2 + 2 * i] = self._features(centred[i] + self.mean[i], i)
        columns = np.clip(centred + self.mean, *self.bounds)
        log_density = self._log_density(Logistics(outputs, self._inputs(columns, features)))
        return np.ascontiguousarray(columns[self.order.argsort()].T), log_density

    def _features(self, values: Floats, rows: int | slice) -> tuple[Floats, Floats]:
        """Rates add up in the model's units, so the second feature undoes a logarithm."""
        past_knee = (values - self.knee[rows]) / self.knee_width[rows]
        grown = np.exp(np.maximum(np.minimum(past_knee, 0), -TAIL)) + np.minimum(np.maximum(past_knee, 0), 3)
        return np.maximum(np.minimum((values - self.mean[rows]) / self.sd[rows], 8), -8), 3 * grown - 0.7

    def _inputs(self, columns: Floats, features: np.ndarray) -> Inputs:
        centred = columns - self.mean
        distances = np.minimum(np.abs(columns - self.bounds) / self.unit, FAR)
        return Inputs(features, _single((centred - self.slopes @ centred) / self.unit), *_single(distances))

    def _logistics(self, position: Floats) -> Logistics:
        inputs = self.inputs(position)
        return Logistics(Pass(self.layers, inputs.features).outputs, inputs)

    def _log_density(self, logistics: Logistics) -> Floats:
        return logistics.log_density - np.log(self.unit).sum()


class Pass:
    """The networks applied to features. It keeps what their gradients need."""

    def __init__(self, layers: Layers, features: np.ndarray) -> None:
        self._layers, self._features = layers, features
        first, second, third = layers
        direct = (first.reshape(-1, len(features)) @ features).reshape(*first.shape[:-1], -1)
        self._inner, self._inner_root = _activated(direct[..., :UNITS, :])
        self._inner[..., 0, :] = 1  # gives the second layer its constant
        self._outer, self._outer_root = _activated(second @ self._inner)
        self.outputs = third @ self._outer + direct[..., UNITS:, :]

    def gradients(self, by_output: np.ndarray) -> Layers:
        """With respect to each layer, from the gradient with respect to the outputs."""
        first, second, third = self._layers
        by_outer = (third.mT @ by_output) * self._outer / self._outer_root
        by_inner = (second.mT @ by_outer) * self._inner / self._inner_root
        by_inner[:, 0] = 0
        by_direct = np.concatenate([by_inner, by_output], axis=1).reshape(-1, by_output.shape[-1])
        of_first = (by_direct @ self._features.T).reshape(first.shape)
        return of_first, by_outer @ self._inner.mT, by_output @ self._outer.mT


class Logistics:
    """Each coordinate's mixture at each point. Arrays are (d, logistics, points), in widths of a logistic."""

    def __init__(self, outputs: np.ndarray, inputs: Inputs) -> None:
        log_weight, location, log_width = _parts(outputs)
        self._weight = np.exp(log_weight)
        self._weight /= self._weight.sum(axis=1, keepdims=True)
        self._sharpness = sharpness = np.exp(-log_width)
        self._value = value = (inputs.residual[:, None] - location) * sharpness
        self._above_lower = inputs.above_lower[:, None] * sharpness
        below_upper = inputs.below_upper[:, None] * sharpness
        self._lower, self._upper = lower, upper = value - self._above_lower, value + below_upper
        self._span = np.minimum(self._above_lower + below_upper, TAIL)
        self._span_mass = -np.expm1(-self._span)
        # The mass between the bounds is sigmoid(upper) sigmoid(-lower) (1 - exp(-span)). Each sigmoid is
        # split into an exponent and a factor between 1/2 and 1, so that neither tail underflows.
        exponent = np.maximum(lower, 0) - np.minimum(upper, 0) - np.abs(value)
        top = exponent.max(axis=1, keepdims=True)
        share = np.exp(np.maximum(exponent - top, -TAIL)) * self._weight * sharpness
        share *= (
            _one_plus_tail(lower) * _one_plus_tail(upper) / (_one_plus_tail(value) ** 2 * self._span_mass)
        )
        total = share.sum(axis=1, keepdims=True)
        self._share = share / total
        self.log_conditionals = (top + np.log(total))[:, 0]
        self.log_density = self.log_conditionals.sum(axis=0, dtype=float)

    @property
    def sharpness(self) -> np.ndarray:
        """(d,): one over the width of the logistics that make the points, on average."""
        return (self._share * self._sharpness).sum(axis=1).mean(axis=1)

    def gradient(self, importance: np.ndarray) -> np.ndarray:
        """Of the sum of the log densities, each times its `importance`, with respect to the outputs."""
        pull = np.tanh(self._value / 2)
        cut_below, cut_above = (1 + np.tanh(self._lower / 2)) / 2, (1 - np.tanh(self._upper / 2)) / 2
        by_width = self._value * pull + self._upper * cut_above - self._lower * cut_below
        by_width += self._span * (1 / self._span_mass - 1) - 1
        share = self._share * importance
        by_location = (pull + cut_above - cut_below) * self._sharpness
        parts = share - self._weight * importance, share * by_location, share * by_width.clip(-20, 20)
        return np.concatenate(parts, axis=1)

    def uniforms(self, rng: np.random.Generator) -> Floats:
        """(2, d, points): numbers that pick a logistic which may have made the point, and its place."""
        size, _, count = self._share.shape
        picked = (self._share.cumsum(axis=1)[:, :-1] < rng.random((size, 1, count))).sum(
            axis=1, keepdims=True
        )
        arrays = self._weight.cumsum(axis=1), self._weight, self._value, self._upper, self._above_lower
        total, weight, value, upper, above_lower, mass = (
            np.take_along_axis(x, picked, axis=1)[:, 0].astype(float) for x in (*arrays, self._span_mass)
        )
        place = np.exp(np.logaddexp(0, -upper) - np.logaddexp(0, -value)) * -np.expm1(-above_lower) / mass
        return np.array([total - weight * rng.random((size, count)), place])


def inputs_of_each(size: int) -> np.ndarray:
    """(d, 1, features): 1 for the constant, and for the features of the coordinates that come before."""
    return _single(np.arange(1 + 2 * size) <= 2 * np.arange(size)[:, None, None])


def _single(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)


def _parts(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    log_weight, location, log_width = (outputs[..., i * LOGISTICS : (i + 1) * LOGISTICS, :] for i in range(3))
    return np.maximum(np.minimum(log_weight, 12), -12), location, np.maximum(np.minimum(log_width, 5), -8)


def _activated(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smooth ramp that needs no exponential, and the root by which it is divided to give its slope."""
    root = np.sqrt(values * values + 1)
    return values + root, root


def _one_plus_tail(values: np.ndarray) -> np.ndarray:
    return 1 + np.exp(-np.minimum(np.abs(values), TAIL))


def _quantile(probability: Floats, lower: Floats, upper: Floats) -> Floats:
    """Of the standard logistic distribution between two bounds, also where both lie far in one tail."""
    shift = np.maximum(lower - TAIL, 0) + np.minimum(upper + TAIL, 0)
    low, high = np.exp(np.maximum(lower - shift, -300)), np.exp(np.minimum(upper - shift, 300))
    from_low, from_high = (1 - probability) / (1 + low), probability / (1 + high)
    return shift + np.log((from_low * low + from_high * high) / (from_low + from_high))


def _first_outputs(residual: Floats) -> Floats:
    """Logistics that overlap, or else that sit on separate modes, which gradients seldom tell apart."""
    values = np.quantile(residual, np.linspace(0.002, 0.998, 500))
    cuts = np.sort(np.argsort(np.diff(values), kind="stable")[1 - LOGISTICS :]) + 1
    groups = np.split(values, cuts)
    share = np.array([len(x) for x in groups]) / len(values)
    # A group of a few points says little of its width.
    sd = np.array([x.std() + (0.001 if len(x) > 5 else 0.1) for x in groups])
    if share @ np.log(share / sd) < SEPARATE:
        return np.r_[np.zeros(LOGISTICS), np.linspace(-0.7, 0.7, LOGISTICS), [-0.8] * LOGISTICS]
    return np.r_[np.log(share * LOGISTICS), [x.mean() for x in groups], np.log(0.6 * sd)]


def _given(covariance: Floats, known: int) -> Floats:
    """The covariance that is left once one coordinate is known."""
    return covariance - np.outer(covariance[known], covariance[known]) / covariance[known, known]


def _broadest_first(covariance: Floats, yardstick: Floats) -> Ints:
    order: list[int] = []
    for _ in covariance:
        breadth = covariance.diagonal() / yardstick
        breadth[order] = -np.inf
        order.append(int(breadth.argmax()))
        covariance = _given(covariance, order[-1])
    return np.array(order)


def _sparse_regressions(covariance: Floats) -> tuple[Floats, Floats]:
    """Each coordinate on a few earlier ones, added one at a time: slopes and remaining variances."""
    slopes, variance = np.zeros_like(covariance), covariance.diagonal().copy()
    for i in range(1, len(covariance)):
        left, taken = covariance[: i + 1, : i + 1], list[int]()
        while len(taken) < i:
            explained = left[i, :i] ** 2 / (np.abs(left.diagonal()[:i]) + 1e-300)
            explained[taken] = 0
            if explained.max() < LEAST_EXPLAINED * left[i, i]:
                break
            taken.append(int(explained.argmax()))
            left = _given(left, taken[-1])
        slopes[i, taken] = np.linalg.solve(covariance[np.ix_(taken, taken)], covariance[taken, i])
        variance[i] = left[i, i]
    return slopes, variance
