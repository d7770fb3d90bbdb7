"""One model's particles on their way to the posterior, from its prior or from an imitation of it.

They live on islands that never exchange particles, so each island gives an estimate of the evidence, and the
islands' scatter gives its error. Each half of the islands learns its moves from the other half: a move fitted
to the very particles that it moves would bias them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sbml_infer.arrays import Floats, log_sum
from sbml_infer.methods.method import Spread
from sbml_infer.methods.metropolis import Points, metropolis_step
from sbml_infer.methods.proposals.coordinates import Coordinates
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.target import Tractable, in_lanes
from sbml_infer.methods.weights import effective_size, normalised, resample

ISLANDS = 32
KEPT = 0.6  # of the effective sample size, by each rise in beta
FORGOTTEN = 0.3  # the correlation with their starts at which particles have moved enough
OUTLIER_SWEEPS, MOST_SWEEPS = 20, 50
MOST_TRIES = 100  # draws for each particle wanted
SLOW_BLOCK = 64  # rows, where they are solved one at a time


@dataclass(frozen=True)
class GeometricPath:
    """The densities base * potential^beta, whose last, at a beta of 1, is prior * likelihood."""

    target: Tractable
    coordinates: Coordinates
    mixture: ImportanceDensity | None  # the base; without one, the prior

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return (self.mixture or self.coordinates).draw(rng, count)

    def log_base(self, points: Floats) -> Floats:
        return self.mixture.log_density(points) if self.mixture else self.coordinates.log_prior(points)

    def log_excess(self, points: Floats) -> Floats | float:
        """Of the potential over the likelihood."""
        return self.coordinates.log_prior(points) - self.log_base(points) if self.mixture else 0.0

    def log_potential(self, points: Floats, spread: Spread) -> Floats:
        count = 1 if in_lanes(self.target) else math.ceil(len(points) / SLOW_BLOCK)
        found = np.concatenate(spread(_log_likelihood, np.array_split(self.coordinates.theta(points), count)))
        return np.fmax(found + self.log_excess(points), -np.inf)


@dataclass(frozen=True)
class Draws:
    """Those on which the solver succeeds."""

    wanted: int
    points: Floats
    log_potential: Floats
    tried: int = 0

    beta: ClassVar[float] = 0.0
    fraction: ClassVar[float] = 0.0

    @classmethod
    def none(cls, size: int, wanted: int) -> Draws:
        return cls(ISLANDS * max(math.ceil(wanted / ISLANDS), 4), np.empty((0, size)), np.empty(0))

    @property
    def done(self) -> bool:
        """True once the search for solved draws is given up."""
        return self.tried >= MOST_TRIES * self.wanted

    @property
    def evaluations(self) -> int:
        return self.tried

    def advanced(self, path: GeometricPath, rng: np.random.Generator, spread: Spread) -> Draws | Islands:
        fresh = path.draw(rng, self.wanted)
        found = path.log_potential(fresh, spread)
        solved, tried = np.isfinite(found), self.tried + self.wanted
        points = np.concatenate([self.points, fresh[solved]])
        log_potential = np.concatenate([self.log_potential, found[solved]])
        draws = replace(self, points=points, log_potential=log_potential, tried=tried)
        if len(points) < self.wanted and not (draws.done and len(points)):
            return draws
        rows = np.resize(np.arange(len(points)), self.wanted).reshape(ISLANDS, -1)
        return Islands(
            points=points[rows],
            log_potential=log_potential[rows],
            log_evidence=np.zeros(ISLANDS),
            solved=len(points) / tried,
            tried=tried,
            evaluations=tried,
        )


@dataclass(frozen=True, kw_only=True)
class Islands:
    points: Floats  # (islands, particles, d)
    log_potential: Floats  # (islands, particles)
    log_evidence: Floats  # (islands,): so far, given that the solver succeeds
    solved: float  # the share of the `tried` first draws on which it did
    tried: int
    evaluations: int
    beta: float = 0.0
    first_beta: float = 0.0
    moves: MoveMix | None = None
    origin: Floats | None = None  # their features after resampling; None once they have moved enough
    sweeps: int = 0

    @property
    def done(self) -> bool:
        return self.beta == 1 and self.origin is None

    @property
    def fraction(self) -> float:
        return 1 - math.log(self.beta) / math.log(self.first_beta) if 0 < self.beta < 1 else self.beta

    def evidence(self) -> tuple[float, float]:
        """The log of the islands' mean, with its jackknife error, which is large if one island dominates."""
        without_one = log_sum(np.where(np.eye(ISLANDS, dtype=bool), -np.inf, self.log_evidence))
        variance = (ISLANDS - 1) * without_one.var() + (1 - self.solved) / (self.solved * self.tried)
        return float(log_sum(self.log_evidence)) + math.log(self.solved / ISLANDS), math.sqrt(variance)

    def pooled(self) -> tuple[Floats, Floats, Floats]:
        """All points, with their log weights and log potentials."""
        each = self.log_potential.shape[1]
        return np.concatenate(self.points), self.log_evidence.repeat(each), self.log_potential.ravel()

    def advanced(self, path: GeometricPath, rng: np.random.Generator, spread: Spread) -> Islands:
        """One sweep of moves, after a rise in beta if the particles have moved enough."""
        islands = self._cooled(rng) if self.origin is None else self
        return islands._swept(path, rng, spread) if islands.moves else islands

    def _cooled(self, rng: np.random.Generator) -> Islands:
        beta = _next_beta(self.beta, self.log_potential)
        log_weights = (beta - self.beta) * self.log_potential
        each = log_weights.shape[1]
        rows = (
            np.arange(ISLANDS)[:, None],
            np.array([resample(w, each, rng) for w in normalised(log_weights)]),
        )
        points, log_potential = self.points[rows], self.log_potential[rows]
        moves = MoveMix.learn(_halves(points)[::-1], rng, self.moves) if points.size else None
        return replace(
            self,
            points=points,
            log_potential=log_potential,
            log_evidence=self.log_evidence + log_sum(log_weights) - math.log(each),
            beta=beta,
            first_beta=self.first_beta or beta,
            moves=moves,
            origin=_features(points, log_potential) if moves else None,
            sweeps=0,
        )

    def _swept(self, path: GeometricPath, rng: np.random.Generator, spread: Spread) -> Islands:
        assert self.moves and self.origin is not None
        start = np.concatenate(self.points)
        here = Points(start, path.log_base(start), self.log_potential.flatten())
        proposal = self.moves.propose(start, np.arange(len(start)), rng)
        there = Points(
            proposal.position, path.log_base(proposal.position), path.log_potential(proposal.position, spread)
        )
        accepted = metropolis_step(here, there, proposal.log_ratio, rng, self.beta)
        points, log_potential = (
            here.position.reshape(self.points.shape),
            here.log_likelihood.reshape(ISLANDS, -1),
        )
        moved = _moved_enough(self.origin, _features(points, log_potential), self.sweeps + 1)
        jumps = _halves(points - self.points)
        return replace(
            self,
            points=points,
            log_potential=log_potential,
            moves=self.moves.tuned(
                move=proposal.move.reshape(2, -1), accepted=accepted.reshape(2, -1), jump=jumps, gain=0.7
            ),
            origin=None if moved else self.origin,
            sweeps=self.sweeps + 1,
            evaluations=self.evaluations + len(start),
        )


def _next_beta(beta: float, log_potential: Floats) -> float:
    """By bisection on the log of the rise: in a wide prior, log-likelihoods span hundreds of decades."""
    relative = (log_potential - log_potential.max()).ravel()

    def keeps_enough(log_rise: float) -> bool:
        return effective_size(np.exp(math.exp(log_rise) * relative)) >= KEPT * len(relative)

    low, high = math.log(max(1e-3 * beta, 1e-305)), math.log(1 - beta)
    if low >= high or keeps_enough(high):
        return 1.0
    while high - low > 0.02:
        middle = (low + high) / 2
        low, high = (middle, high) if keeps_enough(middle) else (low, middle)
    return beta + math.exp(low)


def _halves(points: Floats) -> Floats:
    return points.reshape(2, -1, points.shape[-1])


def _features(points: Floats, log_potential: Floats) -> Floats:
    """Each coordinate and the log potential, twice: as its side of the median, and standardised."""
    fit = log_potential.ravel() - log_potential.max()
    columns = np.column_stack([np.concatenate(points), fit / max(-fit.min(), 1)])
    standard = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12)
    return np.stack([np.sign(columns - np.median(columns, axis=0)), standard])


def _moved_enough(origin: Floats, now: Floats, sweeps: int) -> bool:
    """The bulk must forget its start. Outliers, which may hold a mode that is about to grow, get a while."""
    bulk, outliers = (origin * now).mean(axis=1).max(axis=1)
    return sweeps >= MOST_SWEEPS or (bulk < FORGOTTEN and (outliers < FORGOTTEN or sweeps >= OUTLIER_SWEEPS))


def _log_likelihood(target: Tractable, theta: Floats) -> Floats:
    return target.log_likelihood(theta)
