"""Cycles of exact Metropolis-Hastings moves under one frozen proposal, for many chains at once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.flow.latent import MOVES, LatentMoves
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.mcmc.trace import Columns, joined
from sbml_infer.methods.method import Spread
from sbml_infer.methods.metropolis import Points, metropolis_step
from sbml_infer.methods.proposals.imitation import Imitation
from sbml_infer.methods.proposals.moves import MoveMix

JUMPS = 0.3  # the share of local moves that throw one coordinate across its prior, and so find plateaus
JUMP = -1  # the number of that move, beside those of a MoveMix


@dataclass(frozen=True)
class Path:
    """The first two axes of each column run over cycles and chains. Log weights are those at a beta of 1."""

    columns: Columns
    offers: Visited  # the independent proposals, in order
    proposed: Floats  # their log weights
    solves: int

    @property
    def end(self) -> tuple[Floats, Floats]:
        return self.columns["position"][-1], self.columns["log_likelihood"][-1]


@dataclass(frozen=True)
class Cycle:
    """Independent proposals from the imitation; moves of the noise of its flow, if any; a local move."""

    imitation: Imitation
    local: MoveMix
    latent: LatentMoves = field(default_factory=LatentMoves)
    proposals: int = 2

    @property
    def solves(self) -> int:
        return self.proposals + 1 + (MOVES if self.imitation.flow else 0)

    def run(
        self,
        view: View,
        start: tuple[Floats, Floats],
        cycles: int,
        rng: np.random.Generator,
        spread: Spread,
        beta: float = 1.0,
    ) -> Path:
        """From positions and their log-likelihoods."""
        position, log_likelihood = start
        shape = cycles, self.proposals, len(position)
        blocks = view.blocks(int(np.prod(shape)), most=1024)
        jobs = [(self.imitation, len(x), y) for x, y in zip(blocks, rng.spawn(len(blocks)), strict=True)]
        offers = joined(view.each(spread, _offers, jobs))
        offered = Visited(offers["position"], offers["log_likelihood"])
        offers = {x: y.reshape(*shape, *y.shape[1:]) for x, y in offers.items()}

        blocks = view.blocks(len(position))
        walks = [
            (
                self,
                position[rows],
                log_likelihood[rows],
                {x: y[:, :, rows] for x, y in offers.items()},
                beta,
                own,
            )
            for rows, own in zip(blocks, rng.spawn(len(blocks)), strict=True)
        ]
        paths = view.each(spread, _cycles, walks)
        proposed = (offers["log_ratio"] + offers["log_likelihood"]).ravel()
        return Path(joined(paths, axis=1), offered, proposed, cycles * len(position) * self.solves)

    def tuned(self, path: Path) -> Cycle:
        move, accepted, jump = (np.concatenate(path.columns[x])[None] for x in ("move", "moved", "jump"))
        latent = self.latent.tuned(path.columns) if self.imitation.flow else self.latent
        return replace(self, local=self.local.tuned(move, accepted, jump, 0.8), latent=latent)


def _offers(view: View, job: tuple[Imitation, int, np.random.Generator]) -> Columns:
    imitation, count, rng = job
    position, log_density = imitation.draw(view.space, rng, count)
    _, log_prior, log_likelihood = Points.at(view, position)
    log_ratio = np.where(np.isfinite(log_density), log_prior - log_density, -np.inf)
    return {"position": position, "log_likelihood": log_likelihood, "log_ratio": log_ratio}


def _cycles(view: View, job: tuple[Cycle, Floats, Floats, Columns, float, np.random.Generator]) -> Columns:
    cycle, position, log_likelihood, offers, beta, rng = job
    space, imitation, log = view.space, cycle.imitation, []
    here = Points(position.copy(), space.log_prior(position), log_likelihood.copy())
    log_ratio = here.log_prior - imitation.log_density(space, position)
    for offered, fits, ratios in zip(
        *(offers[x] for x in ("position", "log_likelihood", "log_ratio")), strict=True
    ):
        taken, accepted = _last_accepted(log_ratio + beta * here.log_likelihood, ratios + beta * fits, rng)
        rows = np.flatnonzero(taken >= 0)
        here.position[rows], here.log_likelihood[rows] = offered[taken[rows], rows], fits[taken[rows], rows]
        here.log_prior[rows] = space.log_prior(here.position[rows])
        entry = {"acceptance": accepted}
        if imitation.flow:
            entry |= cycle.latent.run(view, imitation.flow, here, beta, rng)
        entry |= _local_move(view, cycle.local, here, beta, rng)
        log_ratio = here.log_prior - imitation.log_density(space, here.position)
        state = {"position": here.position.copy(), "log_likelihood": here.log_likelihood.copy()}
        log.append(entry | state | {"log_weight": log_ratio + here.log_likelihood})
    return {name: np.stack([entry[name] for entry in log]) for name in log[0]}


def _last_accepted(weight: Floats, offered: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Of successive independent proposals with these log weights: -1 for none. And the share accepted."""
    taken, count = np.full(len(weight), -1), np.zeros(len(weight))
    for index, (new, limit) in enumerate(
        zip(offered, offered + rng.exponential(size=offered.shape), strict=True)
    ):
        passed = limit > weight
        weight, taken[passed], count = np.where(passed, new, weight), index, count + passed
    return taken, count / len(offered)


def _local_move(view: View, moves: MoveMix, here: Points, beta: float, rng: np.random.Generator) -> Columns:
    start, (count, size) = here.position.copy(), here.position.shape
    proposal = moves.propose(start, np.arange(count), rng)
    jumps, axis = np.less(rng.random(count), JUMPS), rng.integers(size, size=count)
    length = view.space.prior_sd[axis] * rng.standard_normal(count) * 10 ** rng.uniform(-1.3, 0.3, count)
    position = np.where(jumps[:, None], start + length[:, None] * np.eye(size)[axis], proposal.position)
    moved = metropolis_step(
        here, Points.at(view, position), np.where(jumps, 0, proposal.log_ratio), rng, beta
    )
    return {"move": np.where(jumps, JUMP, proposal.move), "moved": moved, "jump": here.position - start}
