"""How far simulated data lie from the measurements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.target import AllFailed, Generative, Named, problem_of
from sbml_infer.problem.stochastic import Stochastic

Summary = Callable[[Floats], Floats]  # (rows, points) -> (rows, statistics)
Distance = Callable[[Floats, Floats], Floats]  # (rows, statistics), (statistics,) -> (rows,)

PILOT = 16  # solved simulations of each model that show whether the noise is known
PILOT_FOR_WEIGHTS = 256
MOST_PILOT_ROUNDS = 20
ROUNDING = 1e-6


@dataclass(frozen=True)
class Scaling:
    """What the models and their first simulations settle about the distance. All models share it."""

    noise: bool  # whether simulations get measurement noise
    scale: Floats | None = None  # replaces each point's noise, if that is estimated or differs among models
    weights: Floats | None = None  # of the statistics


@dataclass(frozen=True)
class Metric:
    """Without `summary` and `distance`, statistics are residuals, and the distance is their norm."""

    summary: Summary | None
    distance: Distance | None
    scaling: Scaling

    @property
    def uses_residuals(self) -> bool:
        return self.summary is None and self.distance is None

    @property
    def is_least_squares(self) -> bool:
        """Whether a squared distance is chi-square or, under estimated noise, in proportion to it."""
        return self.uses_residuals and not self.scaling.noise and self.scaling.weights is None

    def calibrated(self, targets: Named[Generative], weighted: bool, rng: np.random.Generator) -> Metric:
        if weighted or not self.uses_residuals:
            _require_same_order(targets)
        count = PILOT_FOR_WEIGHTS if weighted else PILOT
        pilots = {name: self._pilot(target, count, rng) for name, target in targets.items()}
        if not any(len(data) for data, _ in pilots.values()):
            raise AllFailed
        metric = self
        # In units of a noise that is itself estimated, the largest noise would always come closest.
        if self.uses_residuals and not _noise_is_known(targets, pilots):
            _require_same_order(targets)
            metric = replace(
                self, scaling=replace(self.scaling, scale=_spread_of_data(next(iter(targets.values()))))
            )
        if not weighted:
            return metric
        seen = [metric._statistics(targets[name], *pilot) for name, pilot in pilots.items() if len(pilot[0])]
        return metric.reweighted(next(iter(targets.values())), np.concatenate(seen))

    def reweighted(self, target: Generative, statistics: Floats) -> Metric:
        """Each statistic in units of its scatter plus its bias, so that one which nothing can match does not
        dominate. Later weights keep the geometric mean of the first, so that tolerances stay comparable."""
        statistics = statistics[np.isfinite(statistics).all(axis=1)]
        bias = np.abs(statistics - self._observed(target))
        scale = np.median(np.abs(statistics - np.median(statistics, axis=0)), axis=0) + np.median(
            bias, axis=0
        )
        scale = np.where(scale > 0, scale, bias.mean(axis=0))
        if not (varies := scale > 0).any():
            return self
        weights = np.ones(len(scale)) if self.scaling.weights is None else self.scaling.weights.copy()
        level = 1.0 if self.scaling.weights is None else np.exp(np.log((weights * scale)[varies]).mean())
        weights[varies] = level / scale[varies]
        return replace(self, scaling=replace(self.scaling, weights=weights))

    def simulate(
        self, target: Generative, theta: Floats, rng: np.random.Generator, tolerance: float = np.inf
    ) -> tuple[np.ndarray, Floats, Floats]:
        """The rows that were solved, their statistics and their distances, of which some may be infinite.

        Beyond `tolerance` they are not exact, as a stochastic run stops once it cannot come within that.
        """
        if isinstance(target, Stochastic) and self.uses_residuals and tolerance < np.inf:
            weights = 1 if self.scaling.weights is None else self.scaling.weights
            unit = weights / (tolerance + ROUNDING * (1 + tolerance))
            data, residuals = target.generate(
                theta, rng, self.scaling.noise, lambda *x: self._statistics(target, *x) * unit
            )
        else:
            data, residuals = target.generate(theta, rng, self.scaling.noise)
        rows = np.flatnonzero(np.isfinite(data @ np.ones(data.shape[1])))
        if not len(rows):
            return rows, np.empty((0, len(self._observed(target)))), np.empty(0)
        if len(rows) < len(theta):
            data, residuals = data[rows], residuals[rows]
        statistics = self._statistics(target, data, residuals)
        return rows, statistics, self.distances(target, statistics)

    def distances(self, target: Generative, statistics: Floats) -> Floats:
        weights, observed = self.scaling.weights, self._observed(target)
        if weights is not None:
            statistics, observed = statistics * weights, observed * weights
        if self.distance is None:
            differences = statistics if self.uses_residuals else statistics - observed
            with np.errstate(all="ignore"):
                return np.fmin(np.sqrt(np.einsum("rs,rs->r", differences, differences)), np.inf)
        distances = np.asarray(self.distance(statistics, observed), float)
        if distances.shape != (len(statistics),) or (distances < 0).any():
            raise Error(
                f"`distance` was given {len(statistics)} rows and returned the shape {distances.shape}. "
                "It must return one number, not below 0, for each row: "
                "for example abs(simulated - observed).sum(axis=1)."
            )
        return np.fmin(distances, np.inf)

    def _statistics(self, target: Generative, data: Floats, residuals: Floats) -> Floats:
        if self.uses_residuals:
            return residuals if self.scaling.scale is None else _errors(target, data) / self.scaling.scale
        return self._summarised(data)

    def _observed(self, target: Generative) -> Floats:
        return (
            np.zeros(len(target.measured))
            if self.uses_residuals
            else self._summarised(target.measured[None])[0]
        )

    def _summarised(self, data: Floats) -> Floats:
        if self.summary is None:
            return data
        statistics = np.asarray(self.summary(data.copy()), float)
        if statistics.ndim not in (1, 2) or len(statistics) != len(data):
            raise Error(
                f"`summary` was given the shape {data.shape} and returned {statistics.shape}. It must return "
                "a row of statistics for each row of data: for example data.mean(axis=1)."
            )
        return statistics.reshape(len(data), -1)

    def _pilot(self, target: Generative, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        found = np.empty((2, 0, len(target.measured)))
        for _ in range(MOST_PILOT_ROUNDS):
            both = np.stack(target.generate(target.space.draw_prior(rng, count), rng, self.scaling.noise))
            found = np.concatenate([found, both[:, np.isfinite(both[0]).all(axis=1)]], axis=1)
            if found.shape[1] >= count:
                break
        return found[0, :count], found[1, :count]


def _errors(target: Generative, data: Floats) -> Floats:
    """Differences from the measurements, on the scale on which their noise is added."""
    with np.errstate(all="ignore"):
        return problem.likelihood.errors(data) if (problem := problem_of(target)) else target.measured - data


def _noise_is_known(targets: Named[Generative], pilots: Mapping[str, tuple[Floats, Floats]]) -> bool:
    """Whether each point's noise is the same in all simulations of all models."""
    sizes = []
    for name, (data, residuals) in pilots.items():
        with np.errstate(all="ignore"):
            noise = np.abs(_errors(targets[name], data) / residuals)
        noise[~(np.abs(residuals) > 1e-6)] = np.nan
        # Rivals may list their rows in another order, and equal values may have different noise.
        order = np.lexsort([np.fmax.reduce(noise, initial=0).astype(np.float32), targets[name].measured])
        sizes.append(noise[:, order])
    noise = np.concatenate(sizes)
    return not (np.fmax.reduce(noise) > (1 + 1e-6) * np.fmin.reduce(noise)).any()


def _spread_of_data(target: Generative) -> Floats:
    """For each point, the standard deviation of its observable's measurements."""
    values, labels = target.measured, np.zeros(len(target.measured), int)
    if problem := problem_of(target):
        values = problem.likelihood.scaled(values)
        labels = problem.description.measurements["observable"].factorize()[0]
    groups = (values[labels == label] for label in range(labels.max() + 1))
    return np.array([(group.std() if np.ptp(group) else abs(group[0])) or 1.0 for group in groups])[labels]


def _require_same_order(targets: Named[Generative]) -> None:
    (first, one), *others = targets.items()
    for name, other in others:
        if not np.allclose(one.measured, other.measured, rtol=1e-12, atol=0):
            raise Error(
                f"'{first}' and '{name}' list their measurements in different orders, so this distance would "
                "differ between them. Give both the same table."
            )
