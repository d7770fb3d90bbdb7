"""Non-reversible parallel tempering with an adaptive ladder (Syed et al. 2022)."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.diagnostics import Convergence
from sbml_infer.methods.mcmc.sampler import Sampler, SamplerState
from sbml_infer.methods.mcmc.starts import Starts
from sbml_infer.methods.mcmc.trace import Columns, Trace, joined
from sbml_infer.methods.mcmc.walk import shares
from sbml_infer.methods.method import BUDGET, Spread, require_counts
from sbml_infer.methods.metropolis import Points, metropolis_step
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.target import Tractable

RELEARNING = 1.4  # the moves are fitted anew each time the chains have grown by this factor
PAST_STEPS = 400
MOST_RUNGS = 40  # unless the user asks for more
HOTTEST = 1e-14  # the least power above 0
BATCHES = 16  # of draws, whose scatter gives the evidence's error


@dataclass(frozen=True)
class Replicas:
    """The first two axes of each field run over ladders and rungs, from the posterior to the prior."""

    position: Floats
    log_prior: Floats
    log_likelihood: Floats
    descending: Bools  # has been at the prior since it was last at the posterior


@dataclass(frozen=True)
class TemperingWalkers:
    replicas: Replicas
    betas: Floats  # the likelihood's power on each rung, from 1 to 0
    moves: MoveMix
    past: Trace
    relearn_at: int
    rejection: Floats  # of swaps between neighbours, lately
    arrivals: int = 0  # of replicas from the prior at the posterior


@dataclass(frozen=True, kw_only=True)
class Tempering(Sampler):
    """Each chain is the cold end of a ladder of `temperatures` rungs, whose hot end draws from the prior.

    The rungs are spaced anew during the first `learning` steps, until all neighbours swap equally often.
    By default their number grows with the root of the number of parameters.
    """

    chains: int = 4
    steps: int = field(default=50_000, metadata=BUDGET)
    until: Convergence | None = field(default_factory=Convergence)
    temperatures: int | None = None
    learning: int = 1000

    window = 50
    discarded_share = 1 / 3

    def __post_init__(self) -> None:
        require_counts(self, steps=1, temperatures=2, learning=0)
        self._require_steps_after("learning", self.learning)
        super().__post_init__()

    def _learning(self) -> int:
        return math.ceil(self.learning / self.window) * self.window

    def _begin(self, target: Tractable, theta: Floats, rng: np.random.Generator) -> TemperingWalkers:
        starts = Starts.around(target, theta, rng)
        size = len(target.space)
        rungs = self.temperatures or min(4 * math.ceil(math.sqrt(size)) + 4, MOST_RUNGS)
        drop = starts.log_likelihood.max() - np.median(starts.log_likelihood[-32:])
        betas = np.append(np.geomspace(1, 1 / np.clip(drop, 10, 1e12), rungs - 1), 0.0)
        begun = [starts.dispersed(target, self.chains, rng, beta) for beta in betas]
        position, log_likelihood = (np.stack(part, axis=1) for part in zip(*begun, strict=True))
        guess = np.stack(
            [starts.guess(target.space, position[:, rung], rng, beta) for rung, beta in enumerate(betas[:-1])]
        )
        replicas = Replicas(
            position, target.space.log_prior(position), log_likelihood, np.zeros(position.shape[:2], bool)
        )
        moves = MoveMix.learn(guess, rng, space=target.space)
        return TemperingWalkers(
            replicas, betas, moves, Trace(2, PAST_STEPS), 2 * self.window, np.zeros(rungs - 1)
        )

    def _advance(
        self,
        target: Tractable,
        walkers: TemperingWalkers,
        step: Ints,
        rng: np.random.Generator,
        spread: Spread,
    ) -> tuple[TemperingWalkers, Columns, Columns]:
        pieces, parts = shares(target, self.chains), vars(walkers.replicas).values()
        jobs = [
            (Replicas(*(part[piece] for part in parts)), walkers.betas, walkers.moves, step, generator)
            for piece, generator in zip(pieces, rng.spawn(len(pieces)), strict=True)
        ]
        ends, logs = zip(*spread(_climb, jobs), strict=True)
        replicas, log = Replicas(**joined([vars(end) for end in ends])), joined(logs, axis=1)

        gain = min(1.0, (step[-1] / self.window / 10) ** -0.6)
        moves = walkers.moves.tuned(
            by_rung(log["move"]), by_rung(log["accepted"]), by_rung(log["jump"]), gain
        )
        past, relearn_at = walkers.past.add(step, position=log["position"][:, :, :-1]), walkers.relearn_at
        if step[-1] >= relearn_at:
            moves = MoveMix.learn(by_rung(past.after(step[-1] / 2)["position"]), rng, moves)
            relearn_at = int(RELEARNING * step[-1])
        betas, rejection = walkers.betas, log["rejection"].mean(axis=(0, 1))
        arrivals = walkers.arrivals + int(log["arrived"].sum())
        if step[0] <= self.learning:
            betas, arrivals = respaced(betas, rejection, gain / 2), 0
        walkers = TemperingWalkers(
            replicas, betas, moves, past, relearn_at, (rejection + walkers.rejection) / 2, arrivals
        )
        draws = {
            "position": log["position"][:, :, 0],
            "log_likelihood": log["log_likelihood"][:, :, 0],
            "rung_log_likelihood": log["log_likelihood"],
        }
        return walkers, draws, {"acceptance": log["accepted"][:, :, 0].mean(axis=0)}

    def _may_stop(self, walkers: TemperingWalkers) -> bool:
        """Cold chains can agree long before any other mode has had a chance to reach them."""
        return walkers.arrivals >= 2 * self.chains

    def _extras(self, state: SamplerState, draws: Columns) -> dict[str, Any]:
        walkers = state.walkers
        if draws["step"][0] <= self._learning():
            return {}
        note = (
            f"{len(walkers.betas)} temperatures, whose neighbours swap at least "
            f"{1 - walkers.rejection.max():.0%} of the time; {walkers.arrivals:,} draws travelled from the "
            "prior to the posterior."
        )
        if not self._may_stop(walkers):
            advice = "That is too few to weigh modes or give the evidence: raise `temperatures` or `steps`."
            return {"notes": (note, advice)}
        log_evidence, error = stepping_stone(walkers.betas, draws["rung_log_likelihood"])
        return {"notes": (note,), "log_evidence": log_evidence, "log_evidence_error": error}


def respaced(betas: Floats, rejection: Floats, gain: float) -> Floats:
    """Powers, from 1 to 0, moved towards those at which all neighbours reject swaps equally often."""
    # Rejections near 1 understate how far apart two rungs are.
    barrier = np.append(0, np.cumsum(np.arctanh(rejection.clip(0.01, 0.99))))
    logs = np.log(np.append(betas[:-1], betas[-2] / 100))
    even = np.interp(np.linspace(0, barrier[-1], len(betas)), barrier, logs)
    floor = np.linspace(0, np.log(HOTTEST), len(betas))
    return np.append(np.exp(np.maximum(logs + gain * (even - logs), floor)[:-1]), 0.0)


def stepping_stone(betas: Floats, log_likelihood: Floats) -> tuple[float, float]:
    """The log evidence (Xie et al. 2011) and its standard error, from (chains, draws, rungs).

    The error comes from batches of draws that span all rungs, so it includes their correlation by swaps.
    """
    logs = -np.diff(betas) * log_likelihood[..., 1:]
    top = logs.max(axis=(0, 1))
    ratios = np.exp(logs - top)
    means = ratios.mean(axis=(0, 1))
    influence = (ratios / means).sum(axis=-1)
    pieces = min(-(-BATCHES // len(influence)), influence.shape[1])
    batches = np.concatenate([piece.mean(axis=1) for piece in np.array_split(influence, pieces, axis=1)])
    return float((top + np.log(means)).sum()), float(batches.std(ddof=1) / np.sqrt(len(batches)))


def by_rung(values: np.ndarray) -> np.ndarray:
    """(steps, ladders, rungs, ...) as (rungs, steps and ladders, ...)."""
    return values.reshape(-1, *values.shape[2:]).swapaxes(0, 1)


def _climb(
    target: Tractable, job: tuple[Replicas, Floats, MoveMix, Ints, np.random.Generator]
) -> tuple[Replicas, Columns]:
    """Each step moves every replica, then offers swaps to the even or the odd pairs of rungs."""
    replicas, betas, moves, steps, rng = job
    position, log_prior, log_likelihood, descending = (part.copy() for part in vars(replicas).values())
    ladders, rungs, size = position.shape
    ladder = np.arange(ladders)[:, None]
    # The hottest rung takes part in a swap at every other step, and needs a fresh draw only then.
    drawn = target.space.position(target.space.draw_prior(rng, len(steps[::2]) * ladders))
    fresh = Points.at(target, drawn.reshape(-1, ladders, size))
    log = []
    for i, step in enumerate(steps):
        if i % 2 == 0:
            position[:, -1], log_prior[:, -1], log_likelihood[:, -1] = (part[i // 2] for part in fresh)
            descending[:, -1] = True

        here = Points(position[:, :-1], log_prior[:, :-1], log_likelihood[:, :-1])
        start = here.position.copy()
        proposal = moves.propose(start.swapaxes(0, 1).reshape(-1, size), ladder, rng)
        there = Points.at(target, proposal.position.reshape(-1, ladders, size).swapaxes(0, 1))
        accepted = metropolis_step(
            here, there, np.reshape(proposal.log_ratio, (-1, ladders)).T, rng, betas[:-1]
        )

        chance = np.exp(np.minimum(-np.diff(betas) * np.diff(log_likelihood), 0))
        swapped = (rng.random(chance.shape) < chance) & (np.arange(rungs - 1) % 2 == step % 2)
        source = np.tile(np.arange(rungs), (ladders, 1))
        source[:, :-1] += swapped
        source[:, 1:] -= swapped
        position, log_prior, log_likelihood, descending = (
            part[ladder, source] for part in (position, log_prior, log_likelihood, descending)
        )
        log.append(
            {
                "position": position.copy(),
                "log_likelihood": log_likelihood.copy(),
                "move": proposal.move.reshape(-1, ladders).T,
                "accepted": accepted,
                "jump": here.position - start,
                "rejection": 1 - chance,
                "arrived": descending[:, 0].copy(),
            }
        )
        descending[:, 0] = False
    columns = {name: np.stack([entry[name] for entry in log]) for name in log[0]}
    return Replicas(position, log_prior, log_likelihood, descending), columns
