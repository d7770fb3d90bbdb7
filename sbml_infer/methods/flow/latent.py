"""Moves of the noise from which the flow makes a chain's state.

They follow the sheets that the flow knows, and free a chain whose weight no independent proposal would match.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.flow.view import View
from sbml_infer.methods.mcmc.trace import Columns
from sbml_infer.methods.metropolis import Points, metropolis_step, retuned
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.methods.proposals.moves import ACCEPTANCE

# ALL is a Crank-Nicolson step, and SOME draws the noise of a few coordinates anew. ONE is a long random step
# of a single coordinate, which reaches tails that the flow has yet to learn.
KINDS = ALL, SOME, ONE = range(3)
SHARES = 0.3, 0.4, 0.3
MOVES = 3  # in a cycle
LONGEST, FURTHEST = 3.0, 7.0  # a step of ONE, and the noise that a uniform number can still hold
CAUTION = 0.3  # steps shrink with this power of a state's excess weight, as the flow is wrong around it
SPREAD = 0.9  # of the logarithm of a step


@dataclass(frozen=True)
class LatentMoves:
    scale: Floats = field(default_factory=lambda: np.full(len(KINDS), 0.3))
    level: float = math.inf  # the log weight above which steps shrink

    def run(self, view: View, flow: Flow, here: Points, beta: float, rng: np.random.Generator) -> Columns:
        """Moves `here` in place."""
        from scipy.special import ndtr, ndtri

        uniform, log_density = flow.encode(here.position, rng)
        noise, count = ndtri(uniform.clip(1e-14, 1 - 1e-14)), len(log_density)
        tried, passed = np.zeros((2, count, len(KINDS)))
        for _ in range(MOVES):
            kind, caution = rng.choice(KINDS, count, p=SHARES), self._caution(here, log_density)
            length = SPREAD * rng.standard_normal(count) - caution
            new_noise, log_ratio = _proposed(
                noise, kind, np.minimum(self.scale[kind] * np.exp(length), 1), rng
            )
            position, new_density = flow.decode(ndtr(new_noise))
            there = Points.at(view, position)
            back = length + self._caution(there, new_density)
            log_ratio += log_density - new_density + ((length + caution) ** 2 - back**2) / (2 * SPREAD**2)
            accepted = metropolis_step(here, there, log_ratio, rng, beta)
            noise[..., accepted], log_density[accepted] = new_noise[..., accepted], new_density[accepted]
            tried[np.arange(count), kind] += 1
            passed[np.arange(count), kind] += accepted
        return {"latent_tried": tried, "latent_passed": passed}

    def tuned(self, columns: Columns) -> LatentMoves:
        tried, passed = (columns[x].sum(axis=(0, 1)) for x in ("latent_tried", "latent_passed"))
        scale = np.minimum(retuned(self.scale, passed, tried, ACCEPTANCE, 1.0), 1.0)
        return LatentMoves(scale, float(np.median(columns["log_weight"][-1])) + 1)

    def _caution(self, points: Points, log_density: Floats) -> Floats:
        return CAUTION * (points.log_prior + points.log_likelihood - log_density - self.level).clip(0, 16)


def _proposed(noise: Floats, kind: Ints, step: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """New noise, and the log of its normal density over the old where the move does not preserve that."""
    _, size, count = noise.shape
    rank = rng.random((size, count))
    fresh = np.where(kind == SOME, rank <= np.maximum(rank.min(axis=0), step), step * (kind == ALL))
    new = np.sqrt(1 - fresh**2) * noise + fresh * rng.standard_normal(noise.shape)
    rows, log_ratio = np.flatnonzero(kind == ONE), np.zeros(count)
    one = 1, (size * rng.random(len(rows)) ** 2).astype(int), rows  # the broadest coordinates most often
    new[one] += LONGEST * step[rows] * rng.standard_normal(len(rows))
    log_ratio[rows] = np.where(abs(new[one]) < FURTHEST, (noise[one] ** 2 - new[one] ** 2) / 2, -np.inf)
    return new, log_ratio
