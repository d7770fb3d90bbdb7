"""The likelihood of each individual's data: given its effects, and with those integrated out.

A row holds theta and the effects of all individuals, so one solve serves them all. `effects` are
(rows, individuals, effects). With a factor L of their covariance they are L z, where z is standard normal.
The work is done in z, which stays regular as a spread goes to 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats, Sums, group, log_sum
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.model.expression import symbols
from sbml_infer.problem.description import Description
from sbml_infer.problem.likelihood import Likelihood
from sbml_infer.problem.measurement import MeasurementModel

STEP, LONGEST = 1e-3, 2.0  # in z: of differences, and of a step towards a mode
SETTLED = 0.01  # the gain in log-likelihood, over all individuals, below which modes count as found
# Draws come in fours: three about an individual's mode, so many times as wide as the curvature there says,
# and one from the population, which keeps every weight bounded.
WIDTHS = np.array([1.0, 1.0, 2.0])
FAR = 1.7  # the width in z of a search for modes
THOROUGH, MOST_STARTS = 32, 512  # its draws for each start where it must be sure: at first, and at most
FEWEST_DRAWS, MOST_DRAWS, AT_ONCE = 16, 4096, 128  # in one replicate
# The error in the log-likelihood to aim for: in all, or else for each individual.
ERROR, ERROR_EACH = 0.03, 0.005
NUMBERS = 2**21  # in the largest array of a block of rows


@dataclass(frozen=True)
class Modes:
    """A normal approximation to each individual's z, given its data: centre + root u, for standard u."""

    theta: Floats
    factor: Floats  # (rows, effects, effects)
    centre: Floats  # (rows, individuals, effects)
    root: Floats  # (rows, individuals, effects, effects), triangular
    laplace: Floats  # (rows, individuals): Laplace's approximation to the marginal log-likelihood

    @property
    def effects(self) -> Floats:
        return self.centre @ self.factor.mT

    @property
    def log_volume(self) -> Floats:
        return np.log(np.einsum("...ii->...i", self.root)).sum(axis=-1)


class Cohort:
    def __init__(
        self,
        description: Description,
        engine: AutoEngine,
        measurement: MeasurementModel,
        likelihood: Likelihood,
    ) -> None:
        assert description.population
        self.population, binding = description.population, measurement.binding
        self._engine, self._measurement, self._likelihood = engine, measurement, likelihood
        self.names, self.individual = binding.individuals, binding.individual
        self.shape = len(self.names), len(self.population.effects)
        self.width = measurement.width + math.prod(self.shape)  # how many numbers a row needs
        self._sums, self._fixed = Sums(group(self.individual)), description.fixed
        self._experiments = description.experiments
        measured, owners = {*self.names}, self.population.of(description.experiments)
        self.unmeasured = [x for x in dict.fromkeys(owners) if x and x not in measured]  # but dosed
        self._index = {p.id: i for i, p in enumerate(description.parameters)}
        # The optimiser's weights for absolute errors are unbounded at a mode.
        self._reweigh = all(x.family.power != 1 for x in description.observables.values())

    def values(self, theta: Floats, name: str) -> Floats:
        """Of an estimated or fixed parameter, in each row."""
        return theta[:, self._index[name]] if name in self._index else np.full(len(theta), self._fixed[name])

    def holding(self, name: str, value: float) -> Cohort:
        """With this value for a spread, whatever theta says."""
        held = copy(self)
        held._index = {other: i for other, i in self._index.items() if other != name}
        held._fixed = self._fixed | {name: value}
        return held

    def uses(self, name: str) -> Bools:
        """For each individual, and then each unmeasured one, whether it has this typical value."""
        names = [*self.names, *self.unmeasured]
        if any(effect.typical == (effect.id,) == (name,) for effect in self.population.effects):
            return np.ones(len(names), bool)
        users = {
            self.population.individuals[label]
            for label, periods in self._experiments.items()
            if name in symbols(*(x for period in periods for x in period.changes.values()))
        }
        return np.array([x in users for x in names])

    def spreads(self, theta: Floats) -> Floats:
        return np.column_stack([self.values(theta, effect.spread) for effect in self.population.effects])

    def is_possible(self, theta: Floats, margin: float = -1e-9) -> Bools:
        """Three correlations or more can contradict each other."""
        return (np.linalg.eigvalsh(self._correlations(theta))[:, 0] > margin) & (
            self.spreads(theta) >= 0
        ).all(1)

    def possible(self, theta: Floats) -> Floats:
        """With the nearest correlations that do not contradict each other."""
        theta, nearest = theta.copy(), _definite(self._correlations(theta))
        for name, (i, j) in self.population.correlations.items():
            if name in self._index:
                theta[:, self._index[name]] = nearest[:, i, j]
        return theta

    def factor(self, theta: Floats) -> Floats:
        """L for each row."""
        return self.spreads(theta)[:, :, None] * np.linalg.cholesky(_definite(self._correlations(theta)))

    def new_effects(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """Those of individuals of whom nothing is known."""
        return rng.standard_normal((len(theta), *self.shape)) @ self.factor(theta).mT

    def moments(self, theta: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """Each measurement's prediction and noise."""
        predicted, noise = self._in_blocks(lambda *moments: moments, theta, effects)
        return predicted, noise

    def conditional(self, theta: Floats, effects: Floats) -> Floats:
        """(rows, individuals): the log-likelihoods, given the effects."""
        return self._in_blocks(lambda *x: (self._sums(self._likelihood.pointwise(*x)),), theta, effects)[0]

    @np.errstate(all="ignore")
    def modes(self, theta: Floats, effects: Floats, steps: int, enough: float = SETTLED) -> Modes:
        """By so many Gauss-Newton steps from `effects`, or fewer once no row would gain `enough`."""
        factor, identity = self.factor(theta), np.eye(self.shape[1])
        z = effects @ np.linalg.pinv(factor, rcond=1e-13).mT
        value, slope, bend = self._expanded(theta, factor, z)
        # Under a smaller spread the same effects lie far out, and one step must be able to undo that.
        metric, radius = identity + bend, LONGEST + np.linalg.norm(z, axis=-1)
        for left in reversed(range(steps + 1)):
            step = np.asarray(np.linalg.solve(metric, slope[..., None])[..., 0], float)
            step /= np.maximum((length := np.linalg.norm(step, axis=-1)) / radius, 1)[..., None]
            gain = np.vecdot(step, slope) / 2
            if not left or (left < steps and (gain.sum(axis=1) < enough).all()):
                break
            found = self._expanded(theta, factor, z + step)
            better, change = (found[0] > value - 1e-4) | np.isneginf(value), slope - found[1]
            for old, new in zip((z, value, slope, bend), (z + step, *found), strict=True):
                old[better] = new[better]
            metric = _with_secant(identity + bend, step, change)
            radius = np.where(better, np.minimum(2 * radius, LONGEST), np.minimum(length, radius) / 2)
        root = np.linalg.inv(np.linalg.cholesky(identity + bend)).mT
        volume = np.log(np.einsum("...ii->...i", root)).sum(axis=-1)
        return Modes(theta, factor, z + step, root, value + np.minimum(gain, 1) + volume)

    def best_effects(
        self, theta: Floats, effects: Floats, tries: int, rng: np.random.Generator, among: int = 8
    ) -> Floats:
        """For one theta: each individual's best mode, of those near its `effects` and near new starts.

        Each start is the best `among` draws that reach into the tails, as a rhythm has many narrow modes."""
        rows, starts = np.tile(theta, (1 + tries, 1)), [effects]
        for _ in range(tries):
            z = FAR * _even_normals(rng, self.shape, 0, among).swapaxes(0, 1)
            drawn = z @ self.factor(rows[:1])[0].T
            values = self.conditional(np.tile(theta, (len(z), 1)), drawn) - np.vecdot(z, z) / 2
            starts.append(drawn[np.nan_to_num(values, nan=-np.inf).argmax(axis=0), np.arange(self.shape[0])])
        found = self.modes(rows, np.array(starts), 8)
        best = found.effects[found.laplace.argmax(axis=0), np.arange(self.shape[0])]
        if THOROUGH <= among < MOST_STARTS and (found.laplace > found.laplace[0] + 3).any():
            return self.best_effects(
                theta, best, tries, rng, 4 * among
            )  # where one mode was missed, more are
        return self.modes(rows[:1], best[None], 30, SETTLED / 100).effects[0]

    def marginals(self, modes: Modes, draws: int, seed: int, replicates: int = 2) -> Floats:
        """(replicates, rows, individuals): log-likelihoods by importance sampling, or for 0 draws Laplace's.

        The same draws also integrate the normal approximation, whose integral is known. Subtracting their
        error there leaves none for a model that is linear in its effects, and adds no bias.
        """
        if not draws:
            return modes.laplace[None]
        found = []
        for replicate in range(replicates):
            sums = np.full((2, *modes.laplace.shape), -np.inf)
            for first in range(0, draws, AT_ONCE):
                rng = np.random.default_rng([seed, replicate])
                normals = _even_normals(rng, self.shape, first, min(first + AT_ONCE, draws))
                sums = np.logaddexp(sums, log_sum(np.array(self._weighted(modes, normals)[1:])))
            sums -= math.log(draws / 4)
            with np.errstate(all="ignore"):
                corrected = np.log1p(np.exp(modes.laplace - sums[0]) * -np.expm1(sums[1]))
                # Where the approximation is far too large, its error says little.
                found.append(sums[0] + np.clip(np.nan_to_num(corrected, nan=-1), -1, 1))
        return np.array(found)

    def integrate(self, theta: Floats, effects: Floats, seed: int) -> tuple[float, float]:
        """For one theta: the marginal log-likelihood, and its standard error, which has a goal."""
        modes, draws = self.modes(theta[None], effects[None], 0), 2 * FEWEST_DRAWS
        goal = max(ERROR, ERROR_EACH * math.sqrt(self.shape[0]))
        while True:
            parts = self.marginals(modes, draws, seed, replicates=4)[:, 0]
            if not np.isfinite(values := pooled(parts)).all():
                return -math.inf, math.nan
            error = math.sqrt(np.exp(parts - values).var(axis=0, ddof=1).sum() / len(parts))
            if error <= goal or draws >= MOST_DRAWS:
                return float(values.sum()), error
            draws = more_draws(draws, error / goal, MOST_DRAWS)

    def log_likelihood(self, theta: Floats) -> Floats:
        """The marginal one of each row, from the same random numbers."""
        values = np.full(len(theta), -np.inf)
        for row in np.flatnonzero(np.isfinite(theta).all(axis=1)):
            if self.is_possible(theta[[row]])[0]:
                rng = np.random.default_rng(0)
                effects = self.best_effects(theta[row], np.zeros(self.shape), 4, rng, THOROUGH)
                values[row] = self.integrate(theta[row], effects, 0)[0]
        return values

    def known_effects(self, modes: Modes, rng: np.random.Generator) -> Floats:
        """For each row, one draw of the effects given the data, by resampling."""
        effects, weights, _ = self._weighted(modes, _even_normals(rng, self.shape, 0, AT_ONCE))
        chosen = (weights + rng.gumbel(size=weights.shape)).argmax(axis=-1)
        return np.take_along_axis(effects, chosen[..., None, None], axis=2)[:, :, 0]

    def rows_at_once(self, draws: int) -> int:
        return max(NUMBERS // (self.width * max(min(draws, AT_ONCE), (self.shape[1] + 1) ** 2)), 1)

    @np.errstate(all="ignore")
    def _weighted(self, modes: Modes, normals: Floats) -> tuple[Floats, Floats, Floats]:
        """Effects (rows, individuals, draws, effects) from standard `normals`. Then the logarithms of their
        weights: in the integral of the likelihood, and in that of the approximation."""
        near, broad = np.split(normals, [normals.shape[1] * 3 // 4], axis=1)
        near, centre = near * WIDTHS.repeat(broad.shape[1])[:, None], modes.centre[:, :, None]
        z = centre + near @ modes.root.mT
        z = np.concatenate([z, np.broadcast_to(broad, (len(z), *broad.shape))], axis=2)
        u = (z - centre) @ np.linalg.inv(modes.root).mT
        squares, volume = np.vecdot(u, u) / 2, modes.log_volume[..., None]
        prior, approximation = -np.vecdot(z, z) / 2, -squares - volume
        parts = [prior, *(-squares / x**2 - volume - self.shape[1] * math.log(x) for x in WIDTHS)]
        top = np.maximum.reduce(parts)
        proposal = top + np.log(sum(np.exp(x - top) for x in parts))
        effects = z @ modes.factor.mT[:, None]
        rows, count, draws, _ = z.shape
        values = self.conditional(modes.theta.repeat(draws, axis=0), effects.swapaxes(1, 2))
        values = values.reshape(rows, draws, count).swapaxes(1, 2)
        return effects, values + prior - proposal, approximation - proposal

    def _expanded(self, theta: Floats, factor: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density of data and z, its gradient, and the data's information on z."""
        (count, size), sums = self.shape, self._sums
        moves = STEP * np.eye(size + 1, size, -1)[:, None]
        moments = self.moments(theta.repeat(size + 1, axis=0), (z[:, None] + moves) @ factor.mT[:, None])
        predicted, noise = (x.reshape(len(theta), size + 1, -1) for x in moments)
        value = sums(self._likelihood.pointwise(predicted[:, 0], noise[:, 0]))
        terms = self._likelihood.terms(predicted[:, 0], noise[:, 0], None, self._reweigh)
        slope, bend = np.zeros((len(theta), size, count)), np.zeros((len(theta), size, size, count))
        for values, pull, weights in zip((predicted, noise), terms[:2], terms[2:4], strict=True):
            if (slopes := (values[:, 1:] - values[:, :1]) / STEP).any():
                slope += sums(slopes * pull[:, None])
                bend += sums((slopes * weights[:, None])[:, :, None] * slopes[:, None])
        slope, bend = np.moveaxis(slope, -1, 1), np.moveaxis(bend, -1, 1)
        is_lost = ~(np.isfinite(value + slope.sum(axis=-1)) & (np.abs(bend).max(axis=(2, 3)) < 1e150))
        slope[is_lost], bend[is_lost] = 0, 0
        bend *= 1 + 1e-12 * np.eye(size)  # which stays definite, however large it is
        return value - np.vecdot(z, z) / 2, slope - z, bend

    def _in_blocks(self, read: Callable[..., tuple], theta: Floats, effects: Floats) -> list[Floats]:
        engine, effects = self._engine, effects.reshape(len(theta), -1)

        def run(block: slice) -> tuple:
            with np.errstate(all="ignore"):
                outputs = engine.solve(np.hstack([theta[block], effects[block]])).values
                return read(*self._measurement.moments(theta[block], outputs, effects[block]))

        return [np.concatenate(x) for x in zip(*engine.in_blocks(run, len(theta), self.width), strict=True)]

    def _correlations(self, theta: Floats) -> Floats:
        matrices = np.tile(np.eye(self.shape[1]), (len(theta), 1, 1))
        for name, (i, j) in self.population.correlations.items():
            matrices[:, i, j] = matrices[:, j, i] = self.values(theta, name)
        return matrices


def pooled(replicates: Floats) -> Floats:
    """The logarithm of the mean likelihood over the first axis."""
    return np.logaddexp.reduce(replicates, axis=0) - math.log(len(replicates))


def more_draws(draws: int, excess: float, most: int) -> int:
    """As many as should shrink an error by the factor `excess`."""
    return min(draws * 2 ** math.ceil(np.clip(1.5 * math.log2(excess), 1, 4)), most)


def _with_secant(metric: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update by the `change` of the slope. Large residuals make plain Gauss-Newton overshoot."""
    image = (metric @ step[..., None])[..., 0]
    expected, found = np.vecdot(step, image), np.vecdot(step, change)
    is_telling = (expected > 1e-6) & (found > 0.2 * expected) & (found < 20 * expected)
    outer = [
        x[..., None] * x[..., None, :] / y[..., None, None] for x, y in ((change, found), (image, expected))
    ]
    return metric + np.where(is_telling[..., None, None], outer[0] - outer[1], 0)


def _definite(correlations: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlations)
    nearest = (vectors * np.maximum(values, 1e-10)[:, None]) @ vectors.mT
    scale = np.sqrt(np.einsum("rii->ri", nearest))
    return nearest / scale[:, None] / scale[:, :, None]


def _even_normals(rng: np.random.Generator, shape: tuple[int, int], first: int, last: int) -> Floats:
    """(individuals, draws, effects), in four equal parts. Each is a stretch of a Kronecker sequence with a
    random shift of its own, and the mirror images of those points."""
    from scipy.special import ndtri

    (count, size), ratio = shape, 2.0
    for _ in range(40):  # the golden ratio's relative in so many dimensions
        ratio = (1 + ratio) ** (1 / (size + 1))
    points = np.outer(np.arange(first // 8, last // 8), ratio ** -np.arange(1.0, size + 1))
    normals = ndtri(np.maximum((rng.random((count, 4, 1, size)) + points) % 1, 1e-12))
    return np.concatenate([normals, -normals], axis=2).reshape(count, -1, size)
