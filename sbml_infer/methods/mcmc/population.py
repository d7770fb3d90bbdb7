"""Tempering finds the modes, then a population of cold chains draws from them."""

from dataclasses import dataclass, field

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.diagnostics import Convergence
from sbml_infer.methods.mcmc.adaptive import AdaptiveMetropolis
from sbml_infer.methods.mcmc.sampler import Sampler, SamplerState
from sbml_infer.methods.mcmc.starts import farthest_apart
from sbml_infer.methods.mcmc.tempering import PAST_STEPS, RELEARNING, Tempering, by_rung
from sbml_infer.methods.mcmc.trace import Columns, Trace
from sbml_infer.methods.mcmc.walk import walk
from sbml_infer.methods.method import Spread, require_counts
from sbml_infer.methods.metropolis import Points
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.target import Tractable


@dataclass(frozen=True)
class PopulationWalkers:
    position: Floats
    log_likelihood: Floats
    moves: MoveMix
    explored: Floats  # draws of the tempering run, which keep rare modes within reach
    past: Trace
    relearn_at: int


@dataclass(frozen=True, kw_only=True)
class PopulationMcmc(Sampler):
    """The chains propose from what all of them have seen, after `exploration` steps of tempering."""

    chains: int = 16
    until: Convergence | None = field(default_factory=Convergence)
    exploration: int = 1000

    window = 100
    discarded_share = 0.25

    def __post_init__(self) -> None:
        require_counts(self, exploration=100)
        super().__post_init__()

    def _searcher(self, target: Tractable, start: Floats | None) -> Sampler:
        return explorer(target, self.exploration)

    def _found(self, target: Tractable, state: SamplerState) -> Floats:
        return state.searcher.found(target, state.search)

    def _begin(self, target: Tractable, theta: Floats, rng: np.random.Generator) -> PopulationWalkers:
        explored = target.space.position(theta[1:])
        chosen = farthest_apart(explored / (explored.std(axis=0) + 1e-300), self.chains)
        position = explored[np.resize(chosen, self.chains)]
        moves = MoveMix.learn(explored[None], rng, space=target.space)
        past = Trace(2, 2 * PAST_STEPS)
        return PopulationWalkers(
            position, Points.at(target, position).log_likelihood, moves, explored, past, 2 * self.window
        )

    def _advance(
        self,
        target: Tractable,
        walkers: PopulationWalkers,
        step: Ints,
        rng: np.random.Generator,
        spread: Spread,
    ) -> tuple[PopulationWalkers, Columns, Columns]:
        path = walk(target, walkers.moves, walkers.position, walkers.log_likelihood, len(step), rng, spread)
        jump = np.diff(path.position, axis=0, prepend=walkers.position[None])
        gain = min(1.0, (step[-1] / self.window / 5) ** -0.6)
        move, accepted, jump = (by_rung(part[:, :, None]) for part in (path.move, path.accepted, jump))
        moves = walkers.moves.tuned(move, accepted, jump, gain)
        past, relearn_at = walkers.past.add(step, position=path.position), walkers.relearn_at
        if step[-1] >= relearn_at:
            seen = np.concatenate(past.after(step[-1] * self.discarded_share)["position"])
            reminder = rng.choice(walkers.explored, len(seen) // 3)
            moves = MoveMix.learn(np.concatenate([seen, reminder])[None], rng, moves)
            relearn_at = int(RELEARNING * step[-1])
        walkers = PopulationWalkers(
            path.position[-1], path.log_likelihood[-1], moves, walkers.explored, past, relearn_at
        )
        draws = {"position": path.position, "log_likelihood": path.log_likelihood}
        return walkers, draws, {"acceptance": path.accepted.mean(axis=0)}


def explorer(target: Tractable, steps: int) -> Sampler:
    """A short run that looks for modes. No ladder of temperatures can end at an improper prior."""
    if target.space.is_proper:
        return Tempering(steps=steps, learning=steps // 2, until=None)
    return AdaptiveMetropolis(steps=4 * steps)
