"""Many Metropolis-Hastings steps of many chains, in batches that fill the engine's lanes."""

import math
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.mcmc.trace import joined
from sbml_infer.methods.method import Spread
from sbml_infer.methods.metropolis import Points, Proposer, metropolis_step
from sbml_infer.methods.target import Tractable, in_lanes

LANES = 8  # rows that the batch engine solves for the price of one


@dataclass(frozen=True)
class Walk:
    """The first two axes of each field run over steps and chains."""

    position: Floats
    log_likelihood: Floats
    accepted: Bools
    move: Ints


def shares(target: Tractable, chains: int) -> list[Ints]:
    """The chains of each piece of work."""
    return np.array_split(np.arange(chains), 1 if in_lanes(target) else chains)


def walk(
    target: Tractable,
    proposer: Proposer,
    position: Floats,
    log_likelihood: Floats,
    steps: int,
    rng: np.random.Generator,
    spread: Spread,
) -> Walk:
    pieces = shares(target, len(position))
    jobs = [
        (proposer, chains, position[chains], log_likelihood[chains], steps, generator)
        for chains, generator in zip(pieces, rng.spawn(len(pieces)), strict=True)
    ]
    return Walk(**joined([dict(vars(one)) for one in spread(_walk, jobs)], axis=1))


def _walk(target: Tractable, job: tuple[Proposer, Ints, Floats, Floats, int, np.random.Generator]) -> Walk:
    """Most proposals are rejected, so each call evaluates several successive ones of each chain from where
    it stands, and drops those after the first that is accepted. The chain is exactly the usual one."""
    proposer, chains, start, start_likelihood, steps, rng = job
    count = len(start)
    width = LANES * math.ceil(2 * count / LANES) if in_lanes(target) else count
    width = max(count, min(width, 4 * LANES))
    here = Points(start.copy(), target.space.log_prior(start), start_likelihood.copy())
    # Row 0 is the start; a later row is filled in only if its step is accepted.
    position = np.empty((steps + 1, *start.shape))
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
        origin = Points(*(part[chain] for part in here))
        proposal = proposer.propose(origin.position, chains[chain], rng)
        there = Points.at(target, proposal.position)
        passed = metropolis_step(origin, there, proposal.log_ratio, rng)
        first = np.full(count, width)
        np.minimum.at(first, chain[passed], depth[passed])
        used = depth <= first[chain]
        move[step[used], chain[used]] = proposal.move[used]
        done += np.bincount(chain[used], minlength=count)
        (rows,) = np.nonzero(used & passed)
        step, chain = step[rows], chain[rows]
        accepted[step, chain] = True
        position[step, chain] = here.position[chain] = there.position[rows]
        log_likelihood[step, chain] = here.log_likelihood[chain] = there.log_likelihood[rows]
        here.log_prior[chain] = there.log_prior[rows]
    latest = np.maximum.accumulate(accepted * np.arange(steps + 1)[:, None])[1:], np.arange(count)
    return Walk(position[latest], log_likelihood[latest], accepted[1:], move[1:])
