"""Metropolis-Hastings steps for many chains at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.method import Spread
from sbml_infer.methods.target import Target, in_lanes

LANES = 8  # rows that the batch engine solves for the price of one


@dataclass(frozen=True)
class Proposal:
    position: Floats
    log_ratio: Floats | float  # the density of the way back over that of the way there
    move: Ints  # which kind of move made each row


class Kernel(Protocol):
    def propose(self, position: Floats, chain: Ints, rng: np.random.Generator) -> Proposal:
        """One proposal from each row of `position`, which belongs to `chain`."""
        ...


@dataclass(frozen=True)
class Path:
    """The first two axes of each field run over steps and chains."""

    position: Floats
    log_likelihood: Floats
    accepted: Bools
    move: Ints

    @staticmethod
    def side_by_side(paths: list[Path]) -> Path:
        return Path(
            *(np.concatenate([vars(path)[name] for path in paths], axis=1) for name in vars(paths[0]))
        )


def evaluate(target: Target, position: Floats) -> tuple[Floats, Floats]:
    """Log priors and log-likelihoods. A row outside the prior is not simulated."""
    log_prior = target.space.log_prior(position)
    inside = np.isfinite(log_prior)
    log_likelihood = np.full(log_prior.shape, -np.inf)
    if inside.any():
        log_likelihood[inside] = target.log_likelihood(target.space.theta(position[inside]))
    return np.where(inside, log_prior, -np.inf), np.fmax(log_likelihood, -np.inf)


def shares(target: Target, chains: int) -> list[Ints]:
    """The chains of each piece of work."""
    return np.array_split(np.arange(chains), 1 if in_lanes(target) else chains)


def walk(
    target: Target,
    kernel: Kernel,
    position: Floats,
    log_likelihood: Floats,
    steps: int,
    rng: np.random.Generator,
    spread: Spread,
) -> Path:
    pieces = shares(target, len(position))
    jobs = [
        (kernel, chains, position[chains], log_likelihood[chains], steps, generator)
        for chains, generator in zip(pieces, rng.spawn(len(pieces)), strict=True)
    ]
    return Path.side_by_side(spread(_walk, jobs))


def _walk(target: Target, job: tuple[Kernel, Ints, Floats, Floats, int, np.random.Generator]) -> Path:
    """Most proposals are rejected, so each call evaluates several successive ones of each chain from where
    it stands, and drops those after the first that is accepted. The chain is exactly the usual one."""
    kernel, chains, start, start_likelihood, steps, rng = job
    count = len(start)
    width = LANES * math.ceil(2 * count / LANES) if in_lanes(target) else count
    width = max(count, min(width, 4 * LANES))
    here = start.copy()
    density = target.space.log_prior(here) + start_likelihood
    # Row 0 is the start; a later row is filled in only if its step is accepted.
    position = np.empty((steps + 1, *here.shape))
    log_likelihood = np.empty((steps + 1, count))
    accepted = np.zeros((steps + 1, count), bool)
    move = np.zeros((steps + 1, count), np.int64)
    position[0], log_likelihood[0] = start, start_likelihood
    done = np.zeros(count, np.int64)
    ahead = np.arange(min(width, steps))[:, None]
    while done.min() < steps:
        # Which steps are tried must not depend on what is proposed. Chains that lag go first.
        order = np.argsort(done, kind="stable")
        depth, column = np.nonzero(done[order] + ahead < steps)
        depth, chain = depth[:width], order[column[:width]]
        step = done[chain] + depth + 1
        proposal = kernel.propose(here[chain], chains[chain], rng)
        new_prior, new_likelihood = evaluate(target, proposal.position)
        new_density = new_prior + new_likelihood
        passed = new_density - density[chain] + proposal.log_ratio > -rng.exponential(size=len(chain))
        first = np.full(count, width)
        np.minimum.at(first, chain[passed], depth[passed])
        used = depth <= first[chain]
        move[step[used], chain[used]] = proposal.move[used]
        done += np.bincount(chain[used], minlength=count)
        (rows,) = np.nonzero(used & passed)
        step, chain = step[rows], chain[rows]
        accepted[step, chain] = True
        position[step, chain] = here[chain] = proposal.position[rows]
        log_likelihood[step, chain] = new_likelihood[rows]
        density[chain] = new_density[rows]
    latest = np.maximum.accumulate(accepted * np.arange(steps + 1)[:, None])[1:], np.arange(count)
    return Path(position[latest], log_likelihood[latest], accepted[1:], move[1:])


def retuned(scale: Floats, accepted: Floats, tried: Floats | int, wanted: float, gain: float) -> Floats:
    """A step size, moved towards the one at which a share `wanted` of the proposals is accepted."""
    odds = (accepted + wanted) / (tried - accepted + 1 - wanted)
    return scale * (odds * (1 - wanted) / wanted) ** (gain / 2)
