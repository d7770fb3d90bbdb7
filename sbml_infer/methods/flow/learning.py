"""Rounds in which a population of chains and the proposal that imitates it improve each other.

A mixture is enough for an easy posterior. Where it is not, a flow joins it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.methods.flow.cycles import Cycle
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.method import Spread
from sbml_infer.methods.overlap import HEAVY, Overlap
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.methods.proposals.imitation import Imitation, mixture_of
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.proposals.training import Trainer
from sbml_infer.methods.survey import WARM
from sbml_infer.methods.weights import resample
from sbml_infer.problem.space import Space

CYCLES = 8  # in a round
REMEMBERED = 14  # rounds
TRAINING = 150  # steps in a round
REBUILT_AT = (0, 4, 16, 64)  # ages of the flow at which it is ordered and trained afresh
EASY, HARD = 12, 0.1  # the `stickiness` that needs no flow; the acceptance below which it starts warm
FAVOUR = 0.25  # the power of their weights by which chains are resampled. Without it, the tails stay empty.
RESCUE = 24  # cycles in which a witness must reach the proposal


@dataclass(frozen=True)
class Learning:
    chains: Visited
    surveyed: Visited  # points of all basins, which the proposal never forgets
    witnesses: Visited  # a few from each
    cycle: Cycle
    history: tuple[Visited, ...] = ()  # a part for each round
    trainer: Trainer | None = None
    rounds: int = 0
    flow_age: int = 0  # in rounds
    warm_rounds: int = 0  # of the flow, before beta reaches 1
    overlaps: tuple[Overlap, ...] = ()  # of each round
    stickiness: float = np.inf  # the independent proposals that it takes to leave 99% of the states
    acceptance: float = 0.0
    solves: int = 0  # in the view, where each may take several of the model

    @classmethod
    def begin(
        cls, space: Space, surveyed: Visited, witnesses: Visited, count: int, rng: np.random.Generator
    ) -> Learning:
        mixture = mixture_of(space, surveyed.position, rng)
        local = MoveMix.around(
            mixture.mixture, surveyed.some(1000, rng).position[None], space.position_bounds
        )
        cycle = Cycle(Imitation(mixture, mixture), local, np.full(2, 0.3))
        return cls(surveyed[len(surveyed) // 2 :].some(count, rng), surveyed, witnesses, cycle)

    @property
    def beta(self) -> float:
        return (
            WARM + (1 - WARM) * self.flow_age / self.warm_rounds if self.flow_age < self.warm_rounds else 1.0
        )

    @property
    def is_steady(self) -> bool:
        """Whether the chains have stopped finding more mass, and the proposal has caught up with them."""
        if self.rounds < 2 or 0 < self.warm_rounds > self.flow_age - 2:
            return False
        now, before = self.overlaps[-1], self.overlaps[min(3 * self.rounds // 4, self.rounds - 2)]
        rise = abs(now.log_evidence - before.log_evidence)
        return rise < 0.05 + 2 * now.noise and now.heavy < 0.05 and abs(now.gap) < 0.15 + now.noise

    def advanced(self, view: View, rng: np.random.Generator, spread: Spread) -> Learning:
        """One round. The chains move under a proposal that does not change meanwhile."""
        taught = self._taught(view.space, rng) if self.rounds else self
        path = taught.cycle.run(view, self.chains.start, CYCLES, rng, spread, taught.beta)
        weights, chains = path.columns["log_weight"], Visited(*path.end)
        overlap = Overlap.of(path.proposed, weights[CYCLES // 2 :])
        if taught.trainer:
            excess = weights[-1] - (1 - taught.beta) * chains.log_likelihood
            chains = chains[
                resample(np.exp(FAVOUR * (excess - np.median(excess)).clip(-3, 5)), len(chains), rng)
            ]
        visited = Visited(*(np.concatenate(path.columns[x]) for x in ("position", "log_likelihood")))
        worst = np.quantile(weights[CYCLES // 2 :], 0.99, method="higher") - overlap.log_evidence
        return replace(
            taught,
            chains=chains,
            cycle=taught.cycle.tuned(path),
            history=(*self.history, visited)[-min(max(self.rounds // 2, 1), REMEMBERED) :],
            rounds=self.rounds + 1,
            overlaps=(*self.overlaps, overlap),
            stickiness=float(np.exp(min(worst, 50))),
            acceptance=float(path.columns["acceptance"][CYCLES // 2 :].mean()),
            solves=self.solves + path.solves,
        )

    def stranded(self, view: View, rng: np.random.Generator, spread: Spread) -> tuple[Visited, int]:
        """The paths of witnesses that never come within the proposal's reach, and the solves that it took to
        tell. Any other basin is either proposed often enough to get its share, or holds next to no mass."""
        space, limit = view.space, self.overlaps[-1].log_evidence + HEAVY
        position, log_likelihood = self.witnesses.start
        weight = (
            space.log_prior(position) + log_likelihood - self.cycle.imitation.log_density(space, position)
        )
        if not len(far := self.witnesses[weight > limit]):
            return far, 0
        path = self.cycle.run(view, far.start, RESCUE, rng, spread)
        stuck = (path.columns["log_weight"] > limit).all(axis=0)
        columns = (np.concatenate(path.columns[x][:, stuck]) for x in ("position", "log_likelihood"))
        return Visited(*columns), path.solves

    def moved(self, old: View, new: View, rng: np.random.Generator, spread: Spread) -> Learning:
        """In other coordinates, where a new flow is to be learnt."""

        def there(points: Visited) -> Visited:
            return new.visited(old.priors.theta(old.restored(points, spread).position), spread)

        surveyed, seen = self.surveyed.some(2000, rng), Visited.join(self.history)
        fresh = Learning.begin(new.space, there(surveyed), there(self.witnesses), len(self.chains), rng)
        seen = there(seen.some(min(len(seen), 32 * len(self.chains)), rng))
        kept = {"rounds": self.rounds, "overlaps": self.overlaps, "solves": self.solves}
        return replace(fresh, chains=seen.some(len(self.chains), rng), history=(seen,), **kept)

    def reminded(self, space: Space, points: Visited, rng: np.random.Generator) -> Learning:
        """With an eighth of the chains moved to points that the proposal has neglected, and is to keep."""
        count = len(self.chains) // 8
        chains = Visited.join((self.chains.some(len(self.chains) - count, rng), points.some(count, rng)))
        surveyed = Visited.join((self.surveyed, points))
        imitation = replace(self.cycle.imitation, remote=mixture_of(space, surveyed.position, rng))
        return replace(self, chains=chains, surveyed=surveyed, cycle=replace(self.cycle, imitation=imitation))

    def _taught(self, space: Space, rng: np.random.Generator) -> Learning:
        learning, seen = self, Visited.join(self.history)
        if self.trainer is None and self.rounds == 1 and self.acceptance < HARD:
            learning = replace(self, warm_rounds=4 + len(space) // 2)
        if learning.beta < 1 and self.flow_age < learning.warm_rounds / 2:
            seen = Visited.join((seen, self.surveyed.some(len(seen) // 4, rng)))
        imitation = replace(self.cycle.imitation, mixture=mixture_of(space, seen.position, rng))
        if self.trainer or learning.warm_rounds or (self.rounds > 1 and self.stickiness > EASY):
            trainer, steps = self.trainer, TRAINING
            if trainer is None or self.flow_age in REBUILT_AT:
                flow = Flow.untrained(seen.position, space.position_bounds, space.log_scale, rng)
                trainer, steps = Trainer.of(flow), TRAINING * min(2 + self.flow_age // 4, 6)
            log_density = space.log_prior(seen.position) + learning.beta * seen.log_likelihood
            trainer = trainer.trained(seen.position, log_density, steps, rng)
            imitation = imitation.with_flow(trainer.flow, space, self.chains.position)
            learning = replace(learning, trainer=trainer, flow_age=self.flow_age + 1)
        archive = seen.some(1000, rng).position[None]
        local = replace(self.cycle.local, archive=archive, mixture=imitation.mixture.mixture)
        return replace(learning, cycle=replace(self.cycle, imitation=imitation, local=local))
