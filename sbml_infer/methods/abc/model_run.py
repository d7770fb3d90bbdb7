"""One model's way through ever smaller tolerances.

Each model has particles of its own, so none can die out by chance, and takes its own steps between the
tolerances that all models share.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.methods.abc.particles import Particles
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.methods.weights import log_sum, normalised

QUANTILE = 0.4  # of a population's distances: the longest step that a model takes at once
OUTSIDE = 0.3  # how much particles beyond the next tolerance count when a mixture is fitted
PATIENCE = 100  # proposals for each particle, after which a model that hardly matters may stay unfilled
NEGLIGIBLE = math.log(1e-4)
FEW_STALLS, MOST_STALLS = 3, 25


@dataclass(frozen=True)
class ModelRun:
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
        tolerance = max(goal, below(full.distances, np.ones(len(full)), QUANTILE, full.tolerance))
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


def below(distances: np.ndarray, weights: np.ndarray, share: float, tolerance: float) -> float:
    """A weighted quantile that is less than `tolerance`, also among tied distances; 0 if there is none."""
    order = np.argsort(distances)
    totals = weights[order].cumsum()
    quantile = distances[order[np.searchsorted(totals, share * totals[-1])]]
    return float(quantile if quantile < tolerance else distances[distances < tolerance].max(initial=0))
