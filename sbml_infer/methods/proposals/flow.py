"""An autoregressive flow: a density that follows curved sheets, plateaus and corners between the bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.proposals import conditionals
from sbml_infer.methods.proposals.conditionals import LOGISTICS, OUTPUTS, UNITS, Job, Layers, Marks

LEAST_EXPLAINED = 0.03  # the share of the remaining variance for which a regression takes another coordinate
SEPARATE = 0.7  # the gain in mean log density over one normal distribution that marks separate modes


@dataclass(frozen=True)
class Flow:
    order: Ints  # the broadest coordinate first, so that the stiff ones can follow all others
    marks: Floats  # a row of `Marks` for each coordinate, in that order
    slopes: Floats  # (d, d), strictly lower triangular
    layers: Layers
    axes: Floats | None = None  # the coordinates are positions times this matrix, which keeps volumes

    @classmethod
    def untrained(
        cls,
        position: Floats,
        bounds: Floats,
        log_scale: Bools,
        rng: np.random.Generator,
        last: Bools | bool = False,
        axes: Floats | None = None,
    ) -> Flow:
        """About the normal distribution of these points. The `last` coordinates follow all others."""
        position = position if axes is None else position @ axes
        covariance = np.atleast_2d(np.cov(position.T))
        covariance += np.diag(1e-10 * covariance.diagonal() + 1e-24 * (1 + position.mean(axis=0) ** 2))
        order = _broadest_first(covariance, np.where(log_scale, 1, covariance.diagonal()) * 1e30**last)
        covariance, columns, size = covariance[np.ix_(order, order)], position.T[order], len(order)
        slopes, variance = _sparse_regressions(covariance)
        mean, sd, unit = columns.mean(axis=1), np.sqrt(covariance.diagonal()), np.sqrt(variance)
        knee, knee_width = np.quantile(columns, 0.97, axis=1), np.where(log_scale[order], sd.clip(max=1), sd)

        allowed = inputs_of_each(size)
        first = np.zeros((size, 2 * size - 1, UNITS + OUTPUTS))
        emphasis = np.column_stack([np.ones(size), np.where(slopes[:, :-1], 1.5, 0.1).repeat(2, axis=1)])
        spread = 0.7 * allowed * emphasis[..., None] / np.sqrt(allowed.sum(axis=1, keepdims=True))
        first[..., :UNITS] = spread * rng.standard_normal(first[..., :UNITS].shape)
        centred = columns - mean[:, None]
        first[:, 0, UNITS:] = [_first_outputs(x) for x in (centred - slopes @ centred) / unit[:, None]]
        second = rng.normal(0, 0.5 / UNITS**0.5, (size, UNITS, UNITS))
        marks = np.column_stack(Marks(mean, sd, knee, knee_width, unit, *bounds[:, order]))
        return cls(order, marks, slopes, (first, second, np.zeros((size, UNITS, OUTPUTS))), axes)

    @property
    def sd(self) -> Floats:
        return Marks(*self.marks[self.order.argsort()].T).sd

    def columns(self, position: Floats) -> Floats:
        """(d, points): the coordinates, in their order."""
        return (position if self.axes is None else position @ self.axes).T[self.order]

    def log_density(self, position: Floats) -> Floats:
        """Of positions within the bounds."""
        return self._run(conditionals.densities, self.columns(position), 1).sum(axis=(0, 1))

    def log_conditionals(self, position: Floats) -> Floats:
        """(d, points): the log density of each coordinate, given those before it."""
        return self._run(conditionals.densities, self.columns(position), 1)[0, self.order.argsort()]

    def guessed(self, position: Floats, coordinates: Ints) -> Floats:
        """With these coordinates replaced by their likeliest logistics' centres."""
        columns = np.where(np.isin(self.order, coordinates)[:, None], np.nan, self.columns(position))
        return self._position(self._run(conditionals.guesses, columns, 1)[0])

    def encode(self, position: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Random noise from which `decode` makes these positions, and their log density."""
        given = np.vstack([self.columns(position), rng.random((2 * len(self.order), len(position)))])
        made = self._run(conditionals.encoded, given, 3)
        return made[:2], made[2].sum(axis=0)

    def decode(self, noise: Floats) -> tuple[Floats, Floats]:
        """Positions and their log density. Uniform `noise` (2, d, points) gives draws from the flow: its
        first half picks each coordinate's logistic, and the second the place within it."""
        columns, log_conditionals = self._run(conditionals.decoded, np.concatenate(noise), 2)
        return self._position(columns), log_conditionals.sum(axis=0)

    def _run(self, job: Job, given: Floats, each: int) -> Floats:
        """(each, d, points)."""
        size = len(self.order)
        made = conditionals.run(job, given, each * size, self.marks, self.slopes, self.layers)
        return made.reshape(size, each, given.shape[1]).swapaxes(0, 1)

    def _position(self, columns: Floats) -> Floats:
        turned = np.ascontiguousarray(columns[self.order.argsort()].T)
        return turned if self.axes is None else turned @ np.linalg.inv(self.axes)


def inputs_of_each(size: int) -> Bools:
    """(d, features, 1): true for the constant, and for the features of the coordinates that come before."""
    return np.arange(2 * size - 1)[:, None] <= 2 * np.arange(size)[:, None, None]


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
