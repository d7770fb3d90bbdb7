"""Non-reversible parallel tempering with an adaptive ladder (Syed et al. 2022)."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.mcmc.diagnostics import Convergence
from sbml_infer.methods.mcmc.ladder import respaced, stepping_stone
from sbml_infer.methods.mcmc.moves import MoveMix
from sbml_infer.methods.mcmc.sampler import Sampler, SamplerState
from sbml_infer.methods.mcmc.starts import Starts
from sbml_infer.methods.mcmc.trace import Columns, Trace
from sbml_infer.methods.mcmc.walk import evaluate, shares
from sbml_infer.methods.method import BUDGET, Spread
from sbml_infer.methods.settings import require_counts
from sbml_infer.methods.target import Target

RELEARNING = 1.4  # the moves are fitted anew each time the chains have grown by this factor
PAST_STEPS = 400
MOST_RUNGS = 40  # unless the user asks for more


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
    descents: int = 0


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
        if self.learning >= self.steps:
            raise Error(
                f"learning={self.learning} would take all {self.steps} steps. Lower it, or raise `steps`."
            )
        super().__post_init__()

    def _learning(self) -> int:
        return math.ceil(self.learning / self.window) * self.window

    def _begin(self, target: Target, theta: Floats, rng: np.random.Generator) -> TemperingWalkers:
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
        self, target: Target, walkers: TemperingWalkers, step: Ints, rng: np.random.Generator, spread: Spread
    ) -> tuple[TemperingWalkers, Columns, Columns]:
        pieces = shares(target, self.chains)
        jobs = [
            (
                Replicas(*(part[piece] for part in vars(walkers.replicas).values())),
                walkers.betas,
                walkers.moves,
                step,
                generator,
            )
            for piece, generator in zip(pieces, rng.spawn(len(pieces)), strict=True)
        ]
        ends, logs = zip(*spread(_climb, jobs), strict=True)
        replicas = Replicas(*(np.concatenate([vars(end)[name] for end in ends]) for name in vars(ends[0])))
        log = {name: np.concatenate([one[name] for one in logs], axis=1) for name in logs[0]}

        gain = min(1.0, (step[-1] / self.window / 10) ** -0.6)
        moves = walkers.moves.tuned(
            by_rung(log["move"]), by_rung(log["accepted"]), by_rung(log["jump"]), gain
        )
        past, relearn_at = walkers.past.add(step, position=log["position"][:, :, :-1]), walkers.relearn_at
        if step[-1] >= relearn_at:
            moves = MoveMix.learn(by_rung(past.after(step[-1] / 2)["position"]), rng, moves)
            relearn_at = int(RELEARNING * step[-1])
        betas, rejection = walkers.betas, log["rejection"].mean(axis=(0, 1))
        descents = walkers.descents + int(log["arrived"].sum())
        if step[0] <= self.learning:
            betas, descents = respaced(betas, rejection, gain / 2), 0
        walkers = TemperingWalkers(
            replicas, betas, moves, past, relearn_at, (rejection + walkers.rejection) / 2, descents
        )
        draws = {
            "position": log["position"][:, :, 0],
            "log_likelihood": log["log_likelihood"][:, :, 0],
            "rung_log_likelihood": log["log_likelihood"],
        }
        return walkers, draws, {"acceptance": log["accepted"][:, :, 0].mean(axis=0)}

    def _may_stop(self, walkers: TemperingWalkers) -> bool:
        """Cold chains can agree long before any other mode has had a chance to reach them."""
        return walkers.descents >= 2 * self.chains

    def _extras(self, state: SamplerState, draws: Columns) -> dict[str, Any]:
        walkers = state.walkers
        if draws["step"][0] <= self._learning():
            return {}
        note = (
            f"{len(walkers.betas)} temperatures, whose neighbours swap at least "
            f"{1 - walkers.rejection.max():.0%} of the time; {walkers.descents:,} draws travelled from the "
            "prior to the posterior."
        )
        if not self._may_stop(walkers):
            advice = "That is too few to weigh modes or give the evidence: raise `temperatures` or `steps`."
            return {"notes": (note, advice)}
        log_evidence, error = stepping_stone(walkers.betas, draws["rung_log_likelihood"])
        return {"notes": (note,), "log_evidence": log_evidence, "log_evidence_error": error}


def by_rung(values: np.ndarray) -> np.ndarray:
    """(steps, ladders, rungs, ...) as (rungs, steps and ladders, ...)."""
    return values.reshape(-1, *values.shape[2:]).swapaxes(0, 1)


def _climb(
    target: Target, job: tuple[Replicas, Floats, MoveMix, Ints, np.random.Generator]
) -> tuple[Replicas, Columns]:
    """Each step moves every replica, then offers swaps to the even or the odd pairs of rungs."""
    replicas, betas, moves, steps, rng = job
    position, log_prior, log_likelihood, descending = (part.copy() for part in vars(replicas).values())
    ladders, rungs, size = position.shape
    ladder = np.arange(ladders)[:, None]
    # The hottest rung takes part in a swap at every other step, and needs a fresh draw only then.
    fresh = target.space.position(target.space.draw_prior(rng, len(steps[::2]) * ladders)).reshape(
        -1, ladders, size
    )
    fresh_prior, fresh_likelihood = evaluate(target, fresh)
    log = []
    for i, step in enumerate(steps):
        if i % 2 == 0:
            position[:, -1], log_prior[:, -1] = fresh[i // 2], fresh_prior[i // 2]
            log_likelihood[:, -1], descending[:, -1] = fresh_likelihood[i // 2], True

        here = position[:, :-1]
        proposal = moves.propose(here.swapaxes(0, 1).reshape(-1, size), ladder, rng)
        proposed = proposal.position.reshape(-1, ladders, size).swapaxes(0, 1)
        new_prior, new_likelihood = evaluate(target, proposed)
        log_ratio = np.reshape(proposal.log_ratio, (-1, ladders)).T + new_prior - log_prior[:, :-1]
        log_ratio += betas[:-1] * (new_likelihood - log_likelihood[:, :-1])
        accepted = log_ratio > -rng.exponential(size=log_ratio.shape)
        jump = (proposed - here) * accepted[..., None]
        here[accepted] = proposed[accepted]
        log_prior[:, :-1][accepted] = new_prior[accepted]
        log_likelihood[:, :-1][accepted] = new_likelihood[accepted]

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
                "jump": jump,
                "rejection": 1 - chance,
                "arrived": descending[:, 0].copy(),
            }
        )
        descending[:, 0] = False
    columns = {name: np.stack([entry[name] for entry in log]) for name in log[0]}
    return Replicas(position, log_prior, log_likelihood, descending), columns
