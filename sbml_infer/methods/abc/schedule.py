"""The tolerances that all models share, listed or self-setting, and each model's own steps between them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats, log_sum
from sbml_infer.errors import Error
from sbml_infer.methods.abc.distance import Metric
from sbml_infer.methods.abc.particles import Particles
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.methods.weights import normalised

LEAST_ACCEPTANCE = 0.02
LEAST_GAIN = 0.01  # the share by which a tolerance must fall for the next to be worth its cost
EXPLORATION = 15  # populations before a plateau of distances is taken for the best that there is
EXACT = 1e-6  # of the first tolerance
# Of one model's own steps:
QUANTILE = 0.4  # of a population's distances: the longest step that a model takes at once
OUTSIDE = 0.3  # how much particles beyond the next tolerance count when a mixture is fitted
PATIENCE = 100  # proposals for each particle, after which a model that hardly matters may stay unfilled
NEGLIGIBLE = math.log(1e-4)
FEW_STALLS, MOST_STALLS = 3, 25


def checked(tolerances: ArrayLike | None) -> tuple[float, ...] | None:
    if tolerances is None:
        return None
    try:
        values = np.array(tolerances, float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if (
        not (values.ndim == 1 and len(values) and values[-1] >= 0 and np.isfinite(values).all())
        or (np.diff(values) >= 0).any()
    ):
        raise Error(
            f"tolerances={tolerances!r}: give finite numbers that fall, none below 0, such as [50, 20, 10]."
        )
    return tuple(values.tolist())


def has_ended(samples: list[Particles], tolerances: Floats, metric: Metric) -> bool:
    """Whether a smaller tolerance would cost much, or change little."""
    if not len(tolerances):
        return False
    leader = _leader(samples)
    if len(leader) < LEAST_ACCEPTANCE * leader.tried or tolerances[-1] <= EXACT * tolerances[0]:
        return True
    return (
        not metric.is_least_squares
        and len(tolerances) > EXPLORATION
        and tolerances[-1] > (1 - LEAST_GAIN) * tolerances[-2]
    )


def following(
    samples: list[Particles], passed: int, points: int, metric: Metric
) -> tuple[float | None, bool]:
    """The median distance over all models, or None if the schedule ends; and whether it is only a probe.

    The root of chi-square stops falling at d + 2 above its minimum. For a normal posterior in d dimensions,
    the parameters within that tolerance have the posterior's covariance.
    A smaller one would be overconfident. Noise that is estimated takes its size from that minimum.
    A poor minimum may be a plateau, above a basin that only smaller tolerances find. Those are probes, which
    become results only if the minimum falls below them.
    """
    distances = np.concatenate([one.distances for one in samples])
    weights = normalised(np.concatenate([one.log_weights - math.log(one.tried) for one in samples]))
    tolerance = max(one.tolerance for one in samples)
    if distances.min() >= tolerance:
        return None, False
    median = _below(distances, weights, 0.5, tolerance)
    leader = _leader(samples)
    least, size = float(leader.distances.min()) ** 2, leader.points.shape[1]
    if metric.scaling.scale is None:
        variance, is_poor = 1.0, least > points + 5 * math.sqrt(2 * points)
    else:  # in these units, a level line through the data gives 1 for each point
        variance, is_poor = least / max(points - size, 1), least > points / 4
    if not metric.is_least_squares:
        return median, False
    floor = least + (size + 2) * variance
    # The minimum creeps down with each population, which is no reason for one more.
    if tolerance * tolerance > floor + 0.3 * variance:
        return max(median, math.sqrt(floor)), False
    return (median, True) if is_poor and passed < EXPLORATION else (None, False)


def _leader(samples: list[Particles]) -> Particles:
    return max(samples, key=lambda one: one.evidence()[0])


@dataclass(frozen=True)
class ModelRun:
    """Each model has particles of its own, so none can die out by chance."""

    full: Particles | None  # the latest that has all its particles
    filling: Particles | None
    failed: float = math.nan  # the share of the prior on which the solver failed
    stalls: int = 0  # successive populations whose distances were all much the same, and short of the goal
    stale: bool = False  # the distance has changed since `full` was drawn

    def reached(self, goal: float) -> bool:
        return self.full is not None and self.full.tolerance <= goal and not self.stale

    def at(self, goal: float) -> Particles | None:
        """The best sample that the model has of the simulations within `goal`."""
        if self.reached(goal):
            return self.full
        sample = self.filling if self.filling is not None and self.filling.tried else self.full
        return None if sample is None else sample.within(goal)

    def settled(self, goal: float, log_total: float, particles: int) -> bool:
        """Whether more simulations would add nothing, beside models whose evidences sum to `log_total`."""
        if self.reached(goal) or self.stalls >= MOST_STALLS:
            return True
        if (
            self.full is not None
            and self.stalls >= FEW_STALLS
            and self.full.evidence()[0] < log_total + NEGLIGIBLE
        ):
            return True
        if self.filling is None or self.filling.tried < PATIENCE * particles:
            return False
        if not (self.full or self.filling):  # the solver fails all over the prior
            return True
        hits = (self.filling.distances <= goal).sum()
        return self._log_resolution() + 0.5 * math.log((hits + 1) * particles) <= log_total

    def log_bound(self) -> float:
        """On the evidence of a model that has no particle within the goal."""
        bound = self.full.evidence()[0] if self.full else 0.0
        return (
            min(bound, math.log(3) + self._log_resolution())
            if self.filling is not None and self.filling.tried
            else bound
        )

    def begun(self, goal: float, particles: int, learns: bool, rng: np.random.Generator) -> ModelRun:
        """With a population to fill. Unless it `learns` a mixture, all proposals come from the prior."""
        if self.filling is not None or self.full is None:
            return self
        full, size = self.full, self.full.points.shape[1]
        if not (learns and size):
            return replace(self, filling=full.within(goal))
        tolerance = max(goal, _below(full.distances, np.ones(len(full)), QUANTILE, full.tolerance))
        kept = full.within(tolerance)
        # Going on with the same mixture is cheaper than a new population while it still hits often.
        if not self.stale and (particles - len(kept)) * full.tried <= 2 * particles * len(kept):
            return replace(self, filling=kept)
        weights = normalised(full.log_weights) * np.where(full.distances <= tolerance, 1, OUTSIDE)
        return replace(
            self, filling=Particles.empty(tolerance, ImportanceDensity.fit(full.points, weights, rng), size)
        )

    def needs(self, particles: int) -> int:
        """About how many more proposals fill the population."""
        assert self.filling is not None
        found, tried = len(self.filling), self.filling.tried
        if not tried:
            return int(1.5 * particles) if self.full else particles
        missing = particles - found
        return math.ceil(min((missing + math.sqrt(missing)) * tried / max(found, 1), 4 * tried))

    def extended(self, blocks: list[Particles], goal: float, particles: int) -> ModelRun:
        assert self.filling is not None
        now = self.filling.extended(blocks, particles) if blocks else self.filling
        failed = self.failed if self.full else now.failed / now.tried
        if len(now) < particles:
            return replace(self, filling=now, failed=failed)
        farthest = now.distances.max()
        stalled = np.ptp(now.distances) < 0.1 * (farthest - goal)
        return ModelRun(now, None, failed, self.stalls + 1 if stalled else 0)

    def _log_resolution(self) -> float:
        """What one more particle would add to the evidence."""
        assert self.filling is not None
        known = self.filling or self.full
        typical = float(log_sum(known.log_weights)) - math.log(len(known)) if known else 0.0
        return typical - math.log(self.filling.tried)


def _below(distances: np.ndarray, weights: np.ndarray, share: float, tolerance: float) -> float:
    """A weighted quantile that is less than `tolerance`, also among tied distances; 0 if there is none."""
    order = np.argsort(distances)
    totals = weights[order].cumsum()
    quantile = distances[order[np.searchsorted(totals, share * totals[-1])]]
    return float(quantile if quantile < tolerance else distances[distances < tolerance].max(initial=0))
