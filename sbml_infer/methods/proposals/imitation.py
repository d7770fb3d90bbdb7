"""A normalised density that imitates a posterior, and reaches everywhere else now and then."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats, log_sum
from sbml_infer.methods.proposals.clusters import clustered
from sbml_infer.methods.proposals.coordinates import Unbounded
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.problem.space import Space

PRIOR_SHARE = 0.01  # bounds each weight by 100 times the likelihood, whatever the tails of the prior
REMOTE_SHARE = 0.05
LEAST_SHARE = 0.03  # of the mixture and of the flow
BLOCK = 1024  # rows at a time


@dataclass(frozen=True)
class Imitation:
    """A blend of the prior, a mixture for all regions that were ever seen, a mixture for the posterior, and
    perhaps a flow. It is a density of positions, while the mixtures live in `Unbounded` coordinates."""

    remote: ImportanceDensity
    mixture: ImportanceDensity
    flow: Flow | None = None
    flow_share: float = 0.0  # of what the first two leave

    def with_flow(self, flow: Flow, space: Space, position: Floats) -> Imitation:
        """With the share that suits these points from the posterior best."""
        *_, of_mixture, of_flow = replace(self, flow=flow)._log_parts(space, position)
        odds, share = np.exp((of_mixture - of_flow).clip(-50, 50)), 0.5
        for _ in range(10):
            share = float(np.mean(share / (share + (1 - share) * odds)))
        return replace(self, flow=flow, flow_share=min(max(share, LEAST_SHARE), 1 - LEAST_SHARE))

    def draw(self, space: Space, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Independent positions, and their log density."""
        unbounded, shares = Unbounded(space.position_bounds), self._shares(space)
        of_prior, of_remote, of_mixture, of_flow = rng.multinomial(count, shares)
        parts = [
            space.position(space.draw_prior(rng, of_prior)) if of_prior else np.empty((0, len(space))),
            unbounded.position(self.remote.draw(rng, of_remote)),
            unbounded.position(self.mixture.draw(rng, of_mixture)),
        ]
        # The tails of a Student distribution reach beyond what a number can hold.
        position = np.concatenate(parts).clip(-1e100, 1e100).clip(*space.position_bounds)
        known = None
        if self.flow and of_flow:
            drawn, known = self.flow.decode(rng.random((2, len(space), of_flow)))
            known = np.append(self.flow.log_density(position), known) if len(position) else known
            position = np.concatenate([position, drawn])
        order = rng.permutation(count)
        return position[order], self.log_density(space, position, known)[order]

    def log_density(self, space: Space, position: Floats, of_flow: Floats | None = None) -> Floats:
        with np.errstate(divide="ignore"):
            return log_sum(
                np.log(self._shares(space))[:, None] + self._log_parts(space, position, of_flow), 0
            )

    def _shares(self, space: Space) -> Floats:
        prior = PRIOR_SHARE if space.is_proper else 0.0
        rest = 1 - prior - REMOTE_SHARE
        return np.array([prior, REMOTE_SHARE, rest * (1 - self.flow_share), rest * self.flow_share])

    def _log_parts(self, space: Space, position: Floats, of_flow: Floats | None = None) -> Floats:
        unbounded = Unbounded(space.position_bounds)
        point = unbounded.point(position)
        blocks = np.split(point, range(BLOCK, len(point), BLOCK))
        with np.errstate(all="ignore"):
            mixtures = [
                np.concatenate([mixture.log_density(x) for x in blocks]) - unbounded.log_stretch(point)
                for mixture in (self.remote, self.mixture)
            ]
            if of_flow is None:
                of_flow = self.flow.log_density(position) if self.flow else np.full(len(point), -np.inf)
            return np.fmax([space.log_prior(position), *mixtures, of_flow], -np.inf)


def mixture_of(space: Space, position: Floats, rng: np.random.Generator) -> ImportanceDensity:
    return clustered(Unbounded(space.position_bounds).point(position), rng)
