"""Cycles of exact Metropolis-Hastings moves under one frozen proposal, for many chains at once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.mcmc.trace import Columns, joined
from sbml_infer.methods.method import Spread
from sbml_infer.methods.metropolis import Points, metropolis_step, retuned
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.methods.proposals.imitation import Imitation
from sbml_infer.methods.proposals.moves import ACCEPTANCE, MoveMix

import os
LATENT_MOVES = int(os.environ.get("LM",3))  # in a cycle
LATENT_SHARES, SLIDE, SLIDE_LENGTH = eval(os.environ.get("LS","(0.25, 0.35, 0.4)")), 2, 2.5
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
    latent_scale: Floats  # the step of all of the noise, and the share of it that is drawn anew
    proposals: int = 2

    @property
    def solves(self) -> int:
        return self.proposals + 1 + (LATENT_MOVES if self.imitation.flow else 0)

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
        scale = self.latent_scale
        if self.imitation.flow:
            tried, passed = (path.columns[x].sum(axis=(0, 1)) for x in ("latent_tried", "latent_passed"))
            scale = np.minimum(retuned(scale, passed, tried, ACCEPTANCE, 1.0), 1.0)
        return replace(self, local=self.local.tuned(move, accepted, jump, 0.8), latent_scale=scale)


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
            entry |= _latent_moves(view, imitation.flow, cycle.latent_scale, here, beta, rng)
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


def _latent_moves(
    view: View, flow: Flow, scale: Floats, here: Points, beta: float, rng: np.random.Generator
) -> Columns:
    """Crank-Nicolson steps of all of the noise, or new noise for a few coordinates. Both are reversible with
    respect to the flow. They free a chain from a state whose weight no independent proposal would match."""
    from scipy.special import ndtr, ndtri

    uniform, log_density = flow.encode(here.position, rng)
    noise = ndtri(uniform.clip(1e-14, 1 - 1e-14))
    _, size, count = noise.shape
    (tried, passed), each = np.zeros((2, count, 3)), np.arange(count)
    for _ in range(LATENT_MOVES):
        kind = rng.choice(3, size=count, p=LATENT_SHARES)
        step, rank = (
            np.minimum(scale[kind] * np.exp(0.7 * rng.standard_normal(count)), 1),
            rng.random((size, count)),
        )
        fresh = np.where(kind, rank <= np.maximum(rank.min(axis=0), step), step) * (kind != SLIDE)
        new_noise = np.sqrt(1 - fresh**2) * noise + fresh * rng.standard_normal(noise.shape)
        slides = np.flatnonzero(kind == SLIDE)
        places = 1, (size * rng.random(len(slides)) ** 2).astype(int), slides  # the broadest most often
        new_noise[places] += SLIDE_LENGTH * rng.standard_normal(len(slides))
        log_ratio = np.zeros(count)
        log_ratio[slides] = np.where(
            abs(new_noise[places]) < 7, (noise[places] ** 2 - new_noise[places] ** 2) / 2, -np.inf
        )
        position, new_density = flow.decode(ndtr(new_noise))
        accepted = metropolis_step(here, Points.at(view, position), log_ratio + log_density - new_density, rng, beta)
        noise[..., accepted], log_density[accepted] = new_noise[..., accepted], new_density[accepted]
        tried[each, kind] += 1
        passed[each, kind] += accepted
    return {"latent_tried": tried, "latent_passed": passed}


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
