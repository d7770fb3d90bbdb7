"""The joint posterior of a population's parameters and of every individual's effects.

An individual's state is u, its distance from its mode in units of the curvature there. When theta moves, u
stays and the effects follow the mode. That is the non-centred form where an individual's data say little, as
when a spread is near 0, and the centred form where they say much. So theta moves nearly as freely as if the
effects were integrated out, and no approximation enters the result.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats
from sbml_infer.errors import Error
from sbml_infer.methods.diagnostics import SHORTEST, Convergence, diagnose
from sbml_infer.methods.individuals.ascent import covariance
from sbml_infer.methods.individuals.fit import Climbing, MixedEffects, climb, individual_values, shrinkage
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.target import Hierarchical
from sbml_infer.problem.cohort import Modes

ROUND, BLOCK = 25, 8  # sweeps between two looks at the chains, and chains in a worker's block
KEPT = 256  # draws of a chain, between this and twice as many: each holds all effects
FREEDOM = 5  # of the t distribution from which theta is proposed
RIVAL = 5.0  # another optimum whose cost is within this of the best may hold some of the posterior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PopulationPosteriorRecord(PosteriorRecord):
    """`log_likelihood` is the marginal one. The draws have none."""

    problem: Hierarchical
    effects: Floats  # (chains, draws, individuals, effects)

    @property
    def likeliest_effects(self) -> Floats:
        """Those at the best point."""
        near = np.median(self.effects, axis=(0, 1)).astype(float)
        return self.problem.cohort.modes(self.best_theta[None], near[None], 30, 1e-6).effects[0]

    @property
    def individuals(self) -> pd.DataFrame:
        """It holds the medians of each individual's values, and of its effects as `eta_<id>`."""
        return individual_values(self.problem, self.theta, np.concatenate(self.effects))

    @property
    def shrinkage(self) -> pd.Series:
        """It is defined as for a fit, from the posterior means."""
        return shrinkage(self.problem.cohort, self.theta.mean(axis=0), self.effects.mean(axis=(0, 1)))

    @property
    def has_series(self) -> bool:
        return False


@dataclass(frozen=True)
class Proposal:
    anchor: Floats  # the effects from which the modes are sought, at any theta
    mean: Floats
    root: Floats  # of the covariance of positions
    scale: float = 1.0  # of the random walk
    steps: int = 1  # from the anchor towards the modes


@dataclass(frozen=True)
class Chains:
    climbing: Climbing  # towards the optimum, about which they start
    proposal: Proposal | None = None
    u: Floats | None = None
    positions: Floats | None = None  # (chains, draws, parameters), warm-up included; the last is the current
    effects: np.ndarray | None = None  # in single precision
    sweeps: int = 0
    stride: int = 1  # sweeps for each draw
    frozen: int = 0  # the sweep at which the proposal was last learnt
    shortfall: float = math.inf

    @property
    def kept(self) -> slice:
        return slice(self.frozen // self.stride + 1, None)


@dataclass(frozen=True)
class HierarchicalMcmc:
    """It runs Metropolis within Gibbs for a problem with individuals, until `until` holds or for `steps`
    sweeps.

    Each sweep moves theta once and all individuals twice, in all `chains` at once.
    """

    chains: int = 16
    steps: int = field(default=20_000, metadata=BUDGET)
    until: Convergence | None = field(default_factory=Convergence, metadata=BUDGET)

    kind, needs = Kind.SAMPLER, Hierarchical

    def __post_init__(self) -> None:
        require_counts(self, chains=2, steps=8 * ROUND)
        if not (
            self.until is None or (isinstance(self.until, Convergence) and self.until.of == "parameters")
        ):
            raise Error(f"HierarchicalMcmc(until={self.until!r}): give a si.Convergence of the parameters.")

    def init(self, subject: Hierarchical, rng: np.random.Generator, start: Floats | None) -> Chains:
        return Chains(MixedEffects().init(subject, rng, start))

    def step(self, subject: Hierarchical, state: Chains, rng: np.random.Generator, spread: Spread) -> Chains:
        if state.climbing.live:
            return Chains(climb(subject, state.climbing, rng, spread))
        state = state if state.proposal else self._begin(subject, state.climbing, rng)
        assert state.proposal and not (state.u is None or state.positions is None or state.effects is None)
        rows = np.array_split(np.arange(self.chains), -(-self.chains // BLOCK))
        draws = max(ROUND // state.stride, 1)
        blocks = [
            (state.proposal, state.positions[own, -1], state.u[own], draws, state.stride, generator)
            for own, generator in zip(rows, rng.spawn(len(rows)), strict=True)
        ]
        u, positions, effects, accepted = map(np.concatenate, zip(*spread(_sweeps, blocks), strict=True))
        positions, effects = np.hstack([state.positions, positions]), np.hstack([state.effects, effects])
        state = replace(state, u=u, positions=positions, effects=effects)
        state = replace(state, sweeps=state.sweeps + draws * state.stride)
        # The proposal is learnt in the first rounds, and anew whenever the run has grown fourfold.
        if state.sweeps <= 4 * ROUND or 4 * state.frozen <= state.sweeps <= self.steps / 4 * (
            state.shortfall > 4
        ):
            return replace(state, proposal=_learnt(state, accepted.mean()), frozen=state.sweeps)
        if positions.shape[1] > 2 * max(KEPT, self._goal.ess / 2):
            half = slice((positions.shape[1] - 1) % 2, None, 2)  # which has the last
            state = replace(
                state, positions=positions[:, half], effects=effects[:, half], stride=2 * state.stride
            )
        assert state.positions is not None
        chains = subject.space.theta(state.positions[:, state.kept])  # as the result will judge them
        return replace(state, shortfall=self._goal.shortfall(diagnose(chains)))

    def progress(self, state: Chains) -> Progress:
        done = (state.shortfall < 1 and self.until is not None) or state.sweeps >= self.steps
        fraction = min(max(1 / max(state.shortfall, 1), state.sweeps / self.steps), 1)
        return Progress(done, fraction, f"{state.sweeps:,} sweeps" if state.sweeps else "finding the optimum")

    def finish(self, subject: Hierarchical, state: Chains) -> PopulationPosteriorRecord:
        if state.positions is None or state.effects is None:
            raise Error("The chains have not started yet. Let the run go on first.")
        space, cohort, best = subject.space, subject.cohort, state.climbing.best
        kept = state.kept if state.positions[:, state.kept].shape[1] >= SHORTEST else slice(None)
        chains, theta = space.theta(state.positions[:, kept]), space.theta(best.position)
        rivals = [x.cost - best.cost for x in state.climbing.ended[1:] if x.cost < best.cost + RIVAL]
        doubts = tuple(
            f"Another optimum lies only {gap:.1f} below the best in log-likelihood, and the chains do not "
            "visit it. Give priors that tell the two apart."
            for gap in rivals[:1]
        )
        return PopulationPosteriorRecord(
            problem=subject,
            chains=chains,
            effects=state.effects[:, kept],
            log_likelihoods=np.full(chains.shape[:2], np.nan),
            best_theta=theta,
            log_likelihood=cohort.integrate(theta, best.effects, 0)[0],
            diagnosis=diagnose(chains),
            goal=self._goal,
            steps=state.stride * np.arange(state.positions.shape[1])[kept],
            notes=doubts,
            doubts=doubts,
        )

    @property
    def _goal(self) -> Convergence:
        return self.until or Convergence()

    def _begin(self, target: Hierarchical, climbing: Climbing, rng: np.random.Generator) -> Chains:
        """Further apart than the posterior is wide, so that R-hat can tell if they fail to meet."""
        space, best = target.space, climbing.best
        root = np.asarray(np.linalg.cholesky(covariance(space, best.position, best.information)), float)
        starts = space.reflected(best.position + 2 * rng.standard_normal((self.chains, len(space))) @ root.T)
        # With sparse data one step misses the modes in the posterior's tails, which chains then seldom enter.
        is_sparse = np.median(np.bincount(target.cohort.individual)) <= target.cohort.shape[1]
        proposal, u = (
            Proposal(best.effects, best.position, root, steps=3 if is_sparse else 1),
            np.zeros((self.chains, *best.effects.shape)),
        )
        starts[~np.isfinite(_Point.at(target, proposal, starts, u).density)] = best.position
        effects = np.tile(best.effects, (self.chains, 1, 1, 1)).astype(np.float32)
        return Chains(climbing, proposal, u, starts[:, None], effects)


@dataclass(frozen=True)
class _Point:
    """Of each chain."""

    position: Floats
    prior: Floats
    modes: Modes
    u: Floats
    joint: Floats  # (chains, individuals): the log density of the data and z

    @classmethod
    def at(cls, target: Hierarchical, proposal: Proposal, position: Floats, u: Floats) -> _Point:
        space, cohort = target.space, target.cohort
        theta = space.theta(position)
        prior = np.where(cohort.is_possible(theta), space.log_prior(position), -np.inf)
        # Always the same steps from the same place, which makes the modes a function of theta alone.
        modes = cohort.modes(theta, np.broadcast_to(proposal.anchor, u.shape), proposal.steps, 0)
        return cls(position, prior, modes, u, _joint(target, modes, u))

    @property
    def density(self) -> Floats:
        """Of position and u."""
        return self.prior + (self.joint + self.modes.log_volume).sum(axis=1)


def _z(modes: Modes, u: Floats) -> Floats:
    return modes.centre + (modes.root @ u[..., None])[..., 0]


def _joint(target: Hierarchical, modes: Modes, u: Floats) -> Floats:
    z = _z(modes, u)
    return target.cohort.conditional(modes.theta, z @ modes.factor.mT) - np.vecdot(z, z) / 2


def _chosen(taken: Bools, new: object, old: object) -> object:
    """Field by field: the chains that are `taken` from `new`, and the others from `old`."""
    if isinstance(new, np.ndarray):
        return np.where(taken.reshape(-1, *[1] * (new.ndim - 1)), new, old)  # type: ignore[call-overload]
    names = [x.name for x in fields(new)]  # type: ignore[arg-type]
    return type(new)(*(_chosen(taken, getattr(new, x), getattr(old, x)) for x in names))


@np.errstate(all="ignore")
def _sweeps(
    target: Hierarchical, block: tuple[Proposal, Floats, Floats, int, int, np.random.Generator]
) -> tuple[Floats, Floats, Floats, Floats]:
    """The last u, the draws of positions and effects, and whether each random-walk step was accepted."""
    proposal, position, u, draws, stride, rng = block
    now, positions, effects, accepted = _Point.at(target, proposal, position, u), [], [], []
    for sweep in range(1, draws * stride + 1):
        walks = rng.random(len(position)) < 0.3
        now, taken = _move_theta(target, proposal, now, walks, rng)
        accepted.append(taken[walks])
        now = _move_individuals(target, _move_individuals(target, now, False, rng), True, rng)
        if not sweep % stride:
            positions.append(now.position)
            effects.append((_z(now.modes, now.u) @ now.modes.factor.mT).astype(np.float32))
    return now.u, np.stack(positions, axis=1), np.stack(effects, axis=1), np.concatenate(accepted)


def _move_theta(
    target: Hierarchical, proposal: Proposal, now: _Point, walks: Bools, rng: np.random.Generator
) -> tuple[_Point, Bools]:
    """A random-walk step, or else an independent draw from a t distribution."""
    count, size = now.position.shape
    steps = rng.standard_normal((count, size)) @ proposal.root.T
    drawn = proposal.mean + steps * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (count, 1)))
    position = np.where(walks[:, None], now.position + steps * proposal.scale * 2.38 / math.sqrt(size), drawn)

    def log_proposal(x: Floats) -> Floats:
        squares = (np.linalg.solve(proposal.root, (x - proposal.mean).T) ** 2).sum(axis=0)
        return np.where(walks, 0, -(FREEDOM + size) / 2 * np.log1p(squares / FREEDOM))

    new = _Point.at(target, proposal, position, now.u)
    ratio = new.density - now.density + log_proposal(now.position) - log_proposal(position)
    taken = np.log(rng.random(count)) < ratio
    return _chosen(taken, new, now), taken  # type: ignore[return-value]


def _move_individuals(target: Hierarchical, now: _Point, broadly: bool, rng: np.random.Generator) -> _Point:
    """Crank-Nicolson steps of any length up to a fresh draw. They keep each individual's normal
    approximation, or else the population, through which an individual reaches its tails and other modes."""
    modes, share = now.modes, np.minimum(2 * rng.random((*now.joint.shape, 1)) ** 2, 1)
    old = _z(modes, now.u) if broadly else now.u
    share = share if broadly else np.sqrt(share)
    new = np.sqrt(1 - share**2) * old + share * rng.standard_normal(old.shape)
    u = np.linalg.solve(modes.root, (new - modes.centre)[..., None])[..., 0] if broadly else new
    joint = _joint(target, modes, u)
    taken = (
        np.log(rng.random(joint.shape)) < joint - now.joint + (np.vecdot(new, new) - np.vecdot(old, old)) / 2
    )
    return replace(now, u=np.where(taken[..., None], u, now.u), joint=np.where(taken, joint, now.joint))


def _learnt(state: Chains, acceptance: float) -> Proposal:
    assert state.proposal and state.positions is not None
    old, recent = state.proposal, np.concatenate(state.positions[:, state.positions.shape[1] // 2 :])
    spread = 0.9 * np.atleast_2d(np.cov(recent.T)) + 0.1 * old.root @ old.root.T
    scale = old.scale * math.exp(2 * (acceptance - 0.25))
    root = np.asarray(np.linalg.cholesky(spread), float)
    return replace(old, mean=recent.mean(axis=0), root=root, scale=scale)
