"""Adaptive Metropolis (Haario et al. 2001), with the settings of Klinke (2009) as options."""

from dataclasses import dataclass, field, replace

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.mcmc.sampler import Sampler
from sbml_infer.methods.mcmc.starts import Starts
from sbml_infer.methods.mcmc.trace import Columns
from sbml_infer.methods.mcmc.walk import walk
from sbml_infer.methods.method import BUDGET, Spread, require_counts
from sbml_infer.methods.metropolis import Proposal, retuned
from sbml_infer.methods.proposals.mixture import square_root
from sbml_infer.methods.target import Tractable

FORGETTING = 3  # window n weighs n^2 in the covariance, so that the way to the posterior fades from it
EARLY_WINDOWS = 20  # in these, the covariance is still mostly a guess, and is forgotten at a steady pace


@dataclass(frozen=True)
class RandomWalk:
    factor: Floats  # (chains, d, d)

    def propose(self, position: Floats, chain: Ints, rng: np.random.Generator) -> Proposal:
        offset = np.matvec(self.factor[chain], rng.standard_normal(position.shape))
        return Proposal(position + offset, 0.0, np.zeros_like(chain))


@dataclass(frozen=True)
class MetropolisWalkers:
    position: Floats  # each field has a row for each chain
    log_likelihood: Floats
    mean: Floats
    covariance: Floats
    diagonal: Floats  # the proposal's standard deviations while it learns
    scale: Floats
    updates: int = 0  # of the covariance


@dataclass(frozen=True, kw_only=True)
class AdaptiveMetropolis(Sampler):
    """A Gaussian random walk learns the posterior's covariance, and tunes its scale to `acceptance`.

    The proposal is diagonal for the first `learning` steps. Then it follows the covariance of every
    `covariance_thin`-th step. The chains share one proposal, or each has its own if not `pooled`.
    """

    steps: int = field(default=20_000, metadata=BUDGET)
    learning: int = 0
    acceptance: float = 0.234
    covariance_thin: int = 5
    pooled: bool = True

    window = 100
    discarded_share = 0.5

    def __post_init__(self) -> None:
        require_counts(self, steps=1, learning=0, covariance_thin=1)
        self._require_steps_after("learning", self.learning)
        if not 0 < self.acceptance < 1:
            raise Error(f"acceptance={self.acceptance} must lie between 0 and 1, such as 0.2.")
        super().__post_init__()

    def _learning(self) -> int:
        return self.learning

    def _first_scale(self, target: Tractable) -> Floats:
        """The best one for a normal posterior."""
        return np.full(self.chains, 2.38 / np.sqrt(len(target.space)))

    def _begin(self, target: Tractable, theta: Floats, rng: np.random.Generator) -> MetropolisWalkers:
        starts = Starts.around(target, theta, rng)
        position, log_likelihood = starts.dispersed(target, self.chains, rng)
        factor = starts.factor()
        diagonal = starts.prior_sd / np.sqrt(starts.information.diagonal().clip(0) + 1)
        return MetropolisWalkers(
            position,
            log_likelihood,
            mean=position,
            covariance=np.tile(factor @ factor.T, (self.chains, 1, 1)),
            diagonal=np.tile(diagonal, (self.chains, 1)),
            scale=self._first_scale(target),
        )

    def _advance(
        self,
        target: Tractable,
        walkers: MetropolisWalkers,
        step: Ints,
        rng: np.random.Generator,
        spread: Spread,
    ) -> tuple[MetropolisWalkers, Columns, Columns]:
        if learning := step[0] <= self.learning:
            shape = walkers.diagonal[:, :, None] * np.eye(len(target.space))
        else:
            covariance = walkers.covariance.mean(axis=0) if self.pooled else walkers.covariance
            shape = np.broadcast_to(square_root(covariance), walkers.covariance.shape)
        proposer = RandomWalk(walkers.scale[:, None, None] * shape)
        path = walk(target, proposer, walkers.position, walkers.log_likelihood, len(step), rng, spread)
        entry = {
            "acceptance": path.accepted.mean(axis=0),
            "scale": walkers.scale,
            "eigenvalues": np.linalg.svdvals(proposer.factor) ** 2,
        }
        # The gain starts afresh when the proposal changes its kind, and then diminishes.
        age = (step[-1] - (0 if learning else self.learning)) / self.window
        accepted = path.accepted.sum(axis=0)
        accepted = accepted.mean() if self.pooled else accepted
        scale = retuned(walkers.scale, accepted, len(step), self.acceptance, gain=min(1.0, 10 / age))
        covariance = walkers.covariance
        if walkers.updates < EARLY_WINDOWS:
            # A guess that is far too wide would outweigh the chain's own steps for a long time.
            shrink = np.where(scale < walkers.scale / 3, scale / walkers.scale, 1)
            covariance, scale = covariance * shrink[:, None, None] ** 2, scale if learning else scale / shrink
        if learning and step[-1] >= self.learning:
            scale = self._first_scale(target)
        walkers = replace(
            walkers,
            position=path.position[-1],
            log_likelihood=path.log_likelihood[-1],
            covariance=covariance,
            scale=scale,
        )
        draws = {"position": path.position, "log_likelihood": path.log_likelihood}
        return self._taught(walkers, path.position[step % self.covariance_thin == 0]), draws, entry

    def _taught(self, walkers: MetropolisWalkers, position: Floats) -> MetropolisWalkers:
        """The running mean and covariance, after `position` (steps, chains, d)."""
        if not len(position):
            return walkers
        # The memory must hold several distinct points for each dimension, or the proposal collapses.
        distinct = min(len(position), self.acceptance * self.window) * (self.chains if self.pooled else 1)
        memory = (
            max(2, 10 * position.shape[-1] / distinct) + max(walkers.updates - EARLY_WINDOWS, 0) / FORGETTING
        )
        offset = (position - walkers.mean).swapaxes(0, 1)
        shift = offset.mean(axis=1) / memory
        covariance = walkers.covariance + (offset.mT @ offset / len(position) - walkers.covariance) / memory
        covariance -= shift[:, :, None] * shift[:, None, :]
        return replace(walkers, mean=walkers.mean + shift, covariance=covariance, updates=walkers.updates + 1)
