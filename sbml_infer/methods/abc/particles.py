"""Particles that came within a tolerance, as an importance sample of one model's prior."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats, Ints, log_sum
from sbml_infer.methods.abc.distance import Metric
from sbml_infer.methods.proposals.coordinates import Coordinates
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.methods.target import Generative, Named, by_name, in_lanes
from sbml_infer.methods.weights import normalised

MOST_BLOCKS = 16  # of one model in one step
SEEN = 256  # simulations, accepted or not, from which adaptive weights are learnt
_COLUMNS = ("points", "log_weights", "distances", "statistics", "numbers")


@dataclass(frozen=True)
class Particles:
    """Proposals are independent draws from `mixture`, or from the prior. Particles stay in order."""

    tolerance: float
    mixture: ImportanceDensity | None
    points: Floats
    log_weights: Floats  # the prior's density over the proposal's
    distances: Floats
    statistics: Floats  # kept only where weights adapt
    numbers: Ints  # of the proposals, from 1
    tried: int = 0
    failed: int = 0
    seen: Floats | None = None

    @classmethod
    def empty(cls, tolerance: float, mixture: ImportanceDensity | None, size: int) -> Particles:
        return cls(
            tolerance,
            mixture,
            np.empty((0, size)),
            np.empty(0),
            np.empty(0),
            np.empty((0, 0)),
            np.empty(0, np.int64),
        )

    def __len__(self) -> int:
        return len(self.points)

    def within(self, tolerance: float) -> Particles:
        return replace(self._rows(self.distances <= tolerance), tolerance=tolerance)

    def extended(self, blocks: list[Particles], wanted: int) -> Particles:
        """Up to the proposal that gives the `wanted` particle, however long each took to simulate."""
        parts = [self, *blocks]
        ends = np.cumsum([part.tried for part in parts])
        moved = [
            replace(part, numbers=part.numbers + end - part.tried)
            for part, end in zip(parts, ends, strict=True)
        ]
        filled = [part for part in moved if len(part)] or [self]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in filled])[:wanted] for name in _COLUMNS
        }
        tried = int(columns["numbers"][-1] if len(columns["numbers"]) == wanted else ends[-1])
        seen = [part.seen for part in parts if part.seen is not None]
        return replace(
            self,
            **columns,
            tried=tried,
            failed=round(sum(part.failed for part in parts) * tried / ends[-1]),
            seen=np.concatenate(seen)[:SEEN] if seen else None,
        )

    def evidence(self) -> tuple[float, float]:
        """The log probability that a simulation from the prior is accepted, and its standard error."""
        if not len(self):
            return -math.inf, math.nan
        variance = (normalised(self.log_weights) ** 2).sum() - 1 / self.tried
        return float(log_sum(self.log_weights)) - math.log(self.tried), math.sqrt(max(variance, 0))

    def _rows(self, chosen: np.ndarray) -> Particles:
        return replace(self, **{name: getattr(self, name)[chosen] for name in _COLUMNS})


@dataclass(frozen=True)
class Proposals:
    """One block of work."""

    name: str
    coordinates: Coordinates
    mixture: ImportanceDensity | None
    metric: Metric
    tolerance: float
    keep_statistics: bool
    count: int
    rng: np.random.Generator


def block_sizes(target: Generative, count: int) -> list[int]:
    """Equal blocks for up to `count` proposals: several to share out, each enough to fill the lanes."""
    largest = min(max(2**18 // len(target.measured), 64), 4096) if in_lanes(target) else 64
    count = min(count, MOST_BLOCKS * largest)
    # A power of 2 divides evenly among the usual numbers of workers.
    blocks = min(1 << (max(count // (largest // 4), 1).bit_length() - 1), MOST_BLOCKS)
    return [(count + i) // blocks for i in range(blocks) if count]


def simulate(subject: Generative | Named[Generative], job: Proposals) -> Particles:
    mixture, coordinates = job.mixture, job.coordinates
    points = (mixture or coordinates).draw(job.rng, job.count)
    target = by_name(subject)[job.name]
    exact_up_to = math.inf if job.keep_statistics else job.tolerance
    solved, statistics, distances = job.metric.simulate(
        target, coordinates.theta(points), job.rng, exact_up_to
    )
    close = (distances <= job.tolerance) & (distances < np.inf)
    points = points[solved[close]]
    # Only accepted proposals need a weight.
    log_weights = (
        coordinates.log_prior(points) - mixture.log_density(points) if mixture else np.zeros(len(points))
    )
    block = Particles(
        tolerance=job.tolerance,
        mixture=None,
        points=points,
        log_weights=log_weights,
        distances=distances[close],
        statistics=statistics[close] if job.keep_statistics else np.empty((len(points), 0)),
        numbers=solved[close] + 1,
        tried=job.count,
        failed=job.count - len(solved),
        seen=statistics[:SEEN] if job.keep_statistics else None,
    )
    return block if np.isfinite(log_weights).all() else block._rows(np.isfinite(log_weights))
