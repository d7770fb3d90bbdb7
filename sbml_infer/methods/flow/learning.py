"""Rounds in which a population of chains and the proposal that imitates it improve each other.

A mixture is enough for an easy posterior. Where it is not, a flow joins it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.flow.cycles import Cycle, Path
from sbml_infer.methods.flow.teacher import MOST_STINTS, Teacher, likeliest
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.method import Spread
from sbml_infer.methods.overlap import HEAVY, UNSEEN, Overlap
from sbml_infer.methods.proposals.imitation import Imitation, mixture_of
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.proposals.training import Trainer
from sbml_infer.methods.survey import WARM, scouting
from sbml_infer.methods.target import Differentiable
from sbml_infer.methods.weights import resample
from sbml_infer.problem.space import Space

CYCLES = 8  # in a round
RECENT, REMEMBERED = 8, 56  # rounds. Of those that are not recent, a quarter of the points are kept.
REBUILT_AT = (4, 16, 40, 100)  # ages of the flow at which one that is ordered and trained afresh competes
WORN = 0.35  # and the share of its best acceptance below which it is, as long training can spoil it
EASY, HARD = 12, 0.1  # the `stickiness` that needs no flow; the acceptance below which it starts warm
FAVOUR = 0.25  # the power of their weights by which chains are resampled. Without it, the tails stay empty.
MOST_WORTH = 8  # copies of an independent proposal in the history
RESCUES = 16  # rounds in which a witness must reach the proposal
ABSORBING = 4  # the fewest rounds in which it learns what scouts have found


@dataclass(frozen=True)
class Learning:
    chains: Visited
    surveyed: Visited  # points of all basins, which the proposal never forgets
    # Points of basins that have never been within the proposal's reach. One that has been was proposed often
    # enough to get its share of the chains, or holds next to no mass.
    witnesses: Visited
    cycle: Cycle
    history: tuple[Visited, ...] = ()  # a part for each round
    trainer: Trainer | None = None
    rounds: int = 0
    flow_age: int = 0  # in rounds
    warm_rounds: int = 0  # of the flow, before beta reaches 1
    overlaps: tuple[Overlap, ...] = ()  # of each round
    stickiness: float = np.inf  # the independent proposals that it takes to leave 99% of the states
    acceptance: float = 0.0
    best_acceptance: float = 0.0  # of late
    scouted_at: float = -np.inf  # the log evidence when scouts last went out
    unsettled: int = 0  # the round until which it is learning what they found
    solves: int = 0  # in the view, where each may take several of the model

    @classmethod
    def begin(
        cls, space: Space, surveyed: Visited, witnesses: Visited, count: int, rng: np.random.Generator
    ) -> Learning:
        mixture = mixture_of(space, surveyed.position, rng)
        local = MoveMix.around(
            mixture.mixture, surveyed.some(1000, rng).position[None], space.position_bounds
        )
        cycle = Cycle(Imitation(mixture, mixture), local)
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

    @property
    def needs_scouts(self) -> bool:
        now = self.overlaps[-1]
        return now.log_evidence > self.scouted_at + 2 * UNSEEN + now.noise

    def scouted(self, view: View, strides: int, rng: np.random.Generator, spread: Spread) -> Learning:
        """Chains cannot follow a thin, curved ridge beyond the stretch that the proposal knows, and so never
        show that it goes on. The survey's walkers can. If they do, chains are moved to where they got."""
        assert isinstance(view.target, Differentiable)
        priors, log_evidence = view.priors, self.overlaps[-1].log_evidence
        position = view.restored(self.chains, spread).position
        trail = scouting(view.target, priors, position, strides, rng, spread)
        points = view.visited(priors.theta(trail), spread)
        far = points[self._log_weights(view.space, points) > log_evidence + HEAVY]
        excess = len(far) / max(len(points), 1) - self.overlaps[-1].heavy
        learning = replace(self, scouted_at=log_evidence)
        if excess < UNSEEN:
            return learning
        return replace(learning.reminded(view.space, far, rng), unsettled=self.rounds + ABSORBING)

    def _log_weights(self, space: Space, points: Visited) -> Floats:
        density = self.cycle.imitation.log_density(space, points.position)
        return space.log_prior(points.position) + points.log_likelihood - density

    def advanced(self, view: View, rng: np.random.Generator, spread: Spread) -> Learning:
        """One round. The chains move under a proposal that does not change meanwhile."""
        taught = self._taught(view, rng, spread) if self.rounds else self
        path = taught.cycle.run(view, self.chains.start, CYCLES, rng, spread, taught.beta)
        weights, chains = path.columns["log_weight"], Visited(*path.end)
        overlap = Overlap.of(path.proposed, weights[CYCLES // 2 :])
        acceptance = float(path.columns["acceptance"][CYCLES // 2 :].mean())
        if taught.trainer:
            excess = weights[-1] - (1 - taught.beta) * chains.log_likelihood
            # Until proposals refill the regions that resampling thins out, it would wipe out whole arms.
            favour = FAVOUR * min(acceptance / HARD, 1)
            chains = chains[
                resample(np.exp(favour * (excess - np.median(excess)).clip(-3, 5)), len(chains), rng)
            ]
        visited = Visited(*(np.concatenate(path.columns[x]) for x in ("position", "log_likelihood")))
        if taught.trainer:
            visited = Visited.join((_worthy_offers(path, taught.beta, rng), visited))
        worst = np.quantile(weights[CYCLES // 2 :], 0.99, method="higher") - overlap.log_evidence
        remembered = (
            min(self.stickiness, 1e4) / 2 if self.flow_age > 4 else 0.0
        )  # a lucky round proves little
        far, is_easy = self.witnesses, acceptance > 3 * HARD
        if len(far) and taught.beta == 1:
            far = far[taught._log_weights(view.space, far) > overlap.log_evidence + HEAVY]
        return replace(
            taught,
            chains=chains,
            witnesses=far,
            cycle=taught.cycle.tuned(path),
            history=self._remembering(visited, rng),
            rounds=self.rounds + 1,
            overlaps=(*self.overlaps, overlap),
            stickiness=max(float(np.exp(min(worst, 50))), remembered),
            acceptance=acceptance,
            best_acceptance=max(0.8 * self.best_acceptance, acceptance),
            solves=self.solves + path.solves,
            warm_rounds=min(taught.warm_rounds, taught.flow_age + 1) if is_easy else taught.warm_rounds,
        )

    def rescued(self, view: View, rng: np.random.Generator, spread: Spread) -> Learning:
        """After the witnesses have had time to come within the proposal's reach. Where some still have not,
        chains are moved to them."""
        far = trail = self.witnesses
        limit, solves = self.overlaps[-1].log_evidence + max(HEAVY, np.log(self.stickiness)), self.solves
        for _ in range(RESCUES):
            if len(far):
                path = self.cycle.run(view, far.start, CYCLES, rng, spread)
                stuck = (path.columns["log_weight"] > limit).all(axis=0)
                trail = Visited(
                    *(np.concatenate(path.columns[x][:, stuck]) for x in ("position", "log_likelihood"))
                )
                far, solves = Visited(*path.end)[stuck], solves + path.solves
        learning = replace(self, witnesses=far, solves=solves)
        return learning.reminded(view.space, trail, rng) if len(far) else learning

    def moved(self, old: View, new: View, rng: np.random.Generator, spread: Spread) -> Learning:
        """In other coordinates, where a new flow is to be learnt."""

        def there(points: Visited) -> Visited:
            if not len(points):
                return points
            return new.visited(old.priors.theta(old.restored(points, spread).position), spread)

        surveyed, seen = self.surveyed.some(2000, rng), Visited.join(self.history)
        fresh = Learning.begin(new.space, there(surveyed), there(self.witnesses), len(self.chains), rng)
        seen = there(seen.some(min(len(seen), 16 * len(self.chains)), rng))
        fresh = replace(fresh, rounds=self.rounds, overlaps=self.overlaps, solves=self.solves)
        # Basins that the chains have lost get another chance.
        half = len(self.chains) // 2
        chains = Visited.join((seen.some(half, rng), fresh.chains[half:]))
        return replace(fresh, chains=chains, history=(seen,), warm_rounds=8)

    def reminded(self, space: Space, points: Visited, rng: np.random.Generator) -> Learning:
        """With some chains moved to points that the proposal has neglected, and is to keep."""
        count = min(len(self.chains) // 8, len(points))
        chains = Visited.join((self.chains.some(len(self.chains) - count, rng), points.some(count, rng)))
        surveyed = Visited.join((self.surveyed, points))
        imitation = replace(self.cycle.imitation, remote=mixture_of(space, surveyed.position, rng))
        return replace(self, chains=chains, surveyed=surveyed, cycle=replace(self.cycle, imitation=imitation))

    def _remembering(self, visited: Visited, rng: np.random.Generator) -> tuple[Visited, ...]:
        """The later half of the history. Chains repeat their states, so thinning loses little."""
        history = [*self.history, visited][-min(max(self.rounds // 2, 1), REMEMBERED) :]
        if len(history) > RECENT:
            old = history[-RECENT - 1]
            history[-RECENT - 1] = old.some(len(old) // 4, rng)
        return tuple(history)

    def _taught(self, view: View, rng: np.random.Generator, spread: Spread) -> Learning:
        learning, seen, space = self, Visited.join(self.history), view.space
        if self.trainer is None and self.rounds == 1 and self.acceptance < HARD:
            learning = replace(self, warm_rounds=4 + len(space) // 2)
        if learning.beta < 1 and self.flow_age < learning.warm_rounds / 2:
            seen = Visited.join((seen, self.surveyed.some(len(seen) // 4, rng)))
        imitation = self.cycle.imitation
        if imitation.flow_share < 0.9 or self.rounds % 4 == 0:  # beside a good flow, it matters little
            imitation = replace(imitation, mixture=mixture_of(space, seen.position, rng))
        if self.trainer or learning.warm_rounds or (self.rounds > 1 and self.stickiness > EASY):
            trainer = self._trained(Teacher(view, learning.beta, rng, spread), seen)
            imitation = imitation.with_flow(trainer.flow, space, self.chains.position)
            learning = replace(learning, trainer=trainer, flow_age=self.flow_age + 1)
        archive = seen.some(1000, rng).position[None]
        local = replace(self.cycle.local, archive=archive, mixture=imitation.mixture.mixture)
        return replace(learning, cycle=replace(self.cycle, imitation=imitation, local=local))

    def _trained(self, teacher: Teacher, seen: Visited) -> Trainer:
        trainer, stints = self.trainer, min(2 + self.flow_age // 2, MOST_STINTS)
        if trainer is None:
            return likeliest(teacher.afresh(seen, stints), self.history[-1])
        if self.flow_age in REBUILT_AT or self.acceptance < WORN * self.best_acceptance:
            # The newest points are a fair judge, as neither the old flow nor a fresh one has seen them.
            fresh = teacher.afresh(Visited.join(self.history[:-1] or self.history), stints)
            trainer = likeliest([trainer, *fresh], self.history[-1])
        return teacher.trained(
            trainer, seen, teacher.stints_for(len(self.chains) * CYCLES * self.cycle.solves)
        )


def _worthy_offers(path: Path, beta: float, rng: np.random.Generator) -> Visited:
    """Copies of the independent proposals, by their weights. They know of mass that no chain has reached."""
    of_chains = path.columns["log_weight"] - (1 - beta) * path.columns["log_likelihood"]
    of_offers = path.proposed - (1 - beta) * path.offers.log_likelihood.clip(-1e100)
    worth = np.exp(np.minimum(of_offers - np.median(of_chains[CYCLES // 2 :]), np.log(MOST_WORTH)))
    return path.offers[np.arange(len(worth)).repeat((worth + rng.random(len(worth))).astype(int))]
