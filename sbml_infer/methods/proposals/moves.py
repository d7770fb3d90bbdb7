"""Moves that learn from the past of all chains, each used as often as it proves useful."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.metropolis import Proposal, retuned
from sbml_infer.methods.proposals.coordinates import Unbounded
from sbml_infer.methods.proposals.mixture import StudentMixture
from sbml_infer.problem.space import Space

# INDEPENDENT is a fresh draw from a mixture fitted to the past, and CRANK_NICOLSON a step within one of its
# components. DIFFERENCE adds the difference of two past points, and SUBSET does so for a few parameters.
KINDS = INDEPENDENT, CRANK_NICOLSON, DIFFERENCE, SUBSET = range(4)
ACCEPTANCE = 0.25
LEAST_USE = 0.05
ARCHIVE = 4000  # past points, over all temperatures, to which mixtures are fitted
MOST_COMPONENTS = 10


@dataclass(frozen=True)
class MoveMix:
    """The first axis of each field runs over temperatures. Rows come in equal runs, one run for each."""

    archive: Floats  # (temperatures, count, d)
    mixture: StudentMixture
    bounds: Floats  # (2, d): those that the mixture's coordinates send to infinity
    scale: Floats  # (temperatures, kinds)
    use: Floats  # (temperatures, kinds): probabilities

    @classmethod
    def learn(
        cls, past: Floats, rng: np.random.Generator, before: MoveMix | None = None, space: Space | None = None
    ) -> MoveMix:
        """From `past` (temperatures, count, d), with the tuning and the coordinates of `before`.

        Without `before`, positions need their `space`.
        """
        temperatures, count, size = past.shape
        kept = min(count, max(ARCHIVE // temperatures, 400, 20 * size))
        archive = past[:, rng.choice(count, kept, replace=False)]
        bounds = before.bounds if before else np.repeat([[-np.inf], [np.inf]], size, axis=1)
        if space is not None:  # on a log scale, arms are wide as they are, and ridges are straight
            bounds = np.where(space.log_scale, bounds, space.position_bounds)
        components = int(np.clip(kept // (20 * size + 40), 1, MOST_COMPONENTS))
        mixture = StudentMixture.fit(Unbounded(bounds).point(archive), components, rng).levelled()
        if before:
            return replace(before, archive=archive, mixture=mixture)
        return cls.around(mixture, archive, bounds)

    @classmethod
    def around(cls, mixture: StudentMixture, archive: Floats, bounds: Floats) -> MoveMix:
        """Not yet tuned."""
        temperatures, _, size = archive.shape
        scale = np.tile([1.0, min(1.0, 2 / size**0.5), 1.7 / size**0.5, 0.5], (temperatures, 1))
        return cls(archive, mixture, bounds, scale, np.full(scale.shape, 1 / len(KINDS)))

    @cached_property
    def _unbounded(self) -> Unbounded | None:
        return Unbounded(self.bounds) if np.isfinite(self.bounds).any() else None

    def propose(self, position: Floats, chain: Ints, rng: np.random.Generator) -> Proposal:
        temperatures, count, size = self.archive.shape
        here = position.reshape(temperatures, -1, size)
        rows = here.shape[:2]
        level = np.arange(temperatures)[:, None]
        kind = _pick(self.use[:, :, None], rng.random(rows))
        scale = self.scale[level, kind]

        pair = self.archive[level, rng.integers(count, size=(2, *rows))]
        noise = rng.standard_normal(here.shape)
        # The noise reaches what the archive does not span. Varied lengths suit narrow and wide places.
        offset = (
            (pair[0] - pair[1])
            * (1 + 0.02 * noise)
            * (scale * np.exp(0.7 * rng.standard_normal(rows)))[..., None]
        )
        rank = rng.random(here.shape)
        few = rank <= np.maximum(rank.min(axis=-1), rng.random(rows) ** 3 / 2)[..., None]
        shifted = here + offset * (few | (kind != SUBSET)[..., None])

        unbounded = self._unbounded
        point = unbounded.point(here) if unbounded else here
        drawn, log_ratio = self._from_mixture(point, kind == INDEPENDENT, scale, noise, rng)
        if unbounded:
            log_ratio += unbounded.log_stretch(drawn) - unbounded.log_stretch(point)
            drawn = unbounded.position(drawn)
        by_mixture = kind <= CRANK_NICOLSON
        proposed = np.where(by_mixture[..., None], drawn, shifted)
        return Proposal(
            proposed.reshape(-1, size), np.where(by_mixture, log_ratio, 0.0).ravel(), kind.ravel()
        )

    def _from_mixture(
        self, here: Floats, independent: Bools, scale: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Both moves are reversible with respect to the mixture, so both have its density as their ratio."""
        mixture, level = self.mixture, np.arange(len(here))[:, None]
        whitened = mixture.whiten(here)
        share, log_density = mixture.shares(whitened)
        chances = np.where(independent[:, None], np.exp(mixture.log_weight)[:, :, None], share)
        component = _pick(chances, rng.random(independent.shape))
        old = whitened[level, component, :, np.arange(here.shape[1])] * ~independent[..., None]
        # A Student draw is a normal one with a random variance, which is drawn here given the old point.
        variance = (mixture.freedom + np.vecdot(old, old)) / rng.chisquare(
            mixture.freedom + here.shape[-1] * ~independent
        )
        step = np.where(independent, 1.0, np.minimum(scale, 1.0))
        new = np.sqrt(1 - step**2)[..., None] * old + (step * np.sqrt(variance))[..., None] * noise
        drawn = mixture.mean[level, component] + np.matvec(mixture.factor[level, component], new)
        return drawn, log_density - mixture.shares(mixture.whiten(drawn))[1]

    def tuned(self, move: Ints, accepted: Bools, jump: Floats, gain: float) -> MoveMix:
        """After steps with this `move` and `accepted` (temperatures, count), and `jump` (..., d)."""
        made = (move[:, None] == np.array(KINDS)[:, None]).astype(float)
        tried = made.sum(axis=-1)
        scale = retuned(self.scale, np.matvec(made, accepted), tried, ACCEPTANCE, gain).clip(max=1.0)
        # A move earns its share of each parameter's squared jumps, and the slowest parameters count most.
        speed = made @ jump**2 / (tried[..., None] + 1) / (self.archive.var(axis=1)[:, None] + 1e-300) + 1e-12
        speed = np.minimum(speed, 10)
        total = np.vecmat(self.use, speed)[:, None]
        earned = self.use * (speed / total**2).sum(axis=-1)
        use = LEAST_USE + (1 - len(KINDS) * LEAST_USE) * earned / earned.sum(axis=1, keepdims=True)
        return replace(self, scale=scale, use=self.use + gain / 2 * (use - self.use))


def _pick(chances: Floats, uniform: Floats) -> Ints:
    """For each temperature and row, an index along the second axis of `chances`."""
    return (chances.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1)
