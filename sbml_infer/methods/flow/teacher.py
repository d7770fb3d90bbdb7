"""Builds and trains the flow of one round."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.method import Spread
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.methods.proposals.straightening import scales
from sbml_infer.methods.proposals.training import STINT_SECONDS, Trainer
from sbml_infer.methods.target import Differentiable, solve_seconds

MOST_STINTS = 10  # of training, for a new flow
CLEAR = 2.5  # standard deviations of the points between their mean and a bound that hardly matters


@dataclass(frozen=True)
class Teacher:
    view: View
    beta: float
    rng: np.random.Generator
    spread: Spread

    def afresh(self, points: Visited, stints: int) -> list[Trainer]:
        """A flow in the parameters' own axes, and perhaps one in the axes of Fisher's information."""
        turned = [self._new(points, stints, *frame) for frame in self._informed_axes(points)]
        return [self.plain(points, stints), *turned]

    def plain(self, points: Visited, stints: int) -> Trainer:
        return self._new(points, stints, None, self.view.space.position_bounds)

    def trained(self, trainer: Trainer, points: Visited, stints: int) -> Trainer:
        log_density = self.view.space.log_prior(points.position) + self.beta * points.log_likelihood
        for _ in range(stints):
            trainer = trainer.trained(points.position, log_density, self.rng, self.spread)
        return trainer

    def stints_for(self, likelihoods: int) -> int:
        """Where solves are dear, their points are worth more training."""
        seconds = likelihoods * self.view.solves * solve_seconds(self.view.target)
        return int(np.clip(seconds / (2 * STINT_SECONDS * len(self.view.space)), 1, 3))

    def _new(self, points: Visited, stints: int, axes: Floats | None, bounds: Floats) -> Trainer:
        last = not self.view.straightening and scales(self.view.target)
        flow = Flow.untrained(points.position, bounds, self.view.space.log_scale, self.rng, last, axes)
        return self.trained(Trainer.of(flow), points, stints)

    def _informed_axes(self, points: Visited) -> list[tuple[Floats, Floats]]:
        """These part combinations of parameters that different data fix (Cui et al. 2014). A flow's bounds
        lie along its axes, so it turns only parameters that keep clear of theirs, and drops those."""
        target, space = self.view.target, self.view.space
        room = np.abs(space.position_bounds - points.position.mean(axis=0)).min(axis=0)
        free = np.flatnonzero(is_free := room > CLEAR * points.position.std(axis=0))
        if len(free) < 3 or self.view.straightening or not isinstance(target, Differentiable):
            return []
        theta, sd = space.theta(points.some(64, self.rng).position), space.prior_sd[free]
        stretch = space.stretch(theta)[:, free] * sd
        each = (
            target.linearize(theta).information[:, free][:, :, free] * stretch[:, :, None] * stretch[:, None]
        )
        information = each[np.isfinite(each).all(axis=(1, 2))].sum(axis=0)
        axes = np.eye(len(space))
        axes[np.ix_(free, free)] = np.linalg.eigh(information)[1] * np.exp(np.log(sd).mean()) / sd[:, None]
        return [(axes, np.where(is_free, [[-np.inf], [np.inf]], space.position_bounds))]


def likeliest(trainers: list[Trainer], points: Visited) -> Trainer:
    return max(trainers, key=lambda x: x.flow.log_density(points.position).mean())
