"""The Metropolis-Hastings step that every method takes, on many points at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.target import Tractable


@dataclass(frozen=True)
class Proposal:
    position: Floats
    log_ratio: Floats | float  # the density of the way back over that of the way there
    move: Ints  # which kind of move made each row


class Proposer(Protocol):
    def propose(self, position: Floats, chain: Ints, rng: np.random.Generator) -> Proposal:
        """One proposal from each row of `position`, which belongs to `chain`."""
        ...


class Points(NamedTuple):
    """Their density is prior * likelihood^beta. A method may put two other factors in their place."""

    position: Floats
    log_prior: Floats
    log_likelihood: Floats

    @classmethod
    def at(cls, target: Tractable, position: Floats) -> Points:
        """A row outside the prior is not simulated."""
        log_prior = target.space.log_prior(position)
        inside = np.isfinite(log_prior)
        log_likelihood = np.full(log_prior.shape, -np.inf)
        if inside.any():
            log_likelihood[inside] = target.log_likelihood(target.space.theta(position[inside]))
        return cls(position, np.where(inside, log_prior, -np.inf), np.fmax(log_likelihood, -np.inf))


def metropolis_step(
    here: Points,
    there: Points,
    log_ratio: Floats | float,
    rng: np.random.Generator,
    beta: Floats | float = 1.0,
) -> Bools:
    """Moves the accepted rows of `here` to `there`, in place, and returns which those are."""
    gain = log_ratio + there.log_prior - here.log_prior + beta * (there.log_likelihood - here.log_likelihood)
    accepted = gain > -rng.exponential(size=gain.shape)
    for old, new in zip(here, there, strict=True):
        old[accepted] = new[accepted]
    return accepted


def retuned(scale: Floats, accepted: Floats, tried: Floats | int, wanted: float, gain: float) -> Floats:
    """A step size, moved towards the one at which a share `wanted` of the proposals is accepted."""
    odds = (accepted + wanted) / (tried - accepted + 1 - wanted)
    return scale * (odds * (1 - wanted) / wanted) ** (gain / 2)
