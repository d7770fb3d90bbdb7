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


@dataclass(frozen=True)
class Teacher:
    view: View
    beta: float
    rng: np.random.Generator
    spread: Spread

    def afresh(self, points: Visited, stints: int) -> list[Trainer]:
        """A flow in the parameters' own axes, and perhaps one in the axes of Fisher's information."""
        view, space = self.view, self.view.space
        last = not view.straightening and scales(view.target)
        flows = [
            Flow.untrained(points.position, space.position_bounds, space.log_scale, self.rng, last, axes)
            for axes in (None, *self._informed_axes(points))
        ]
        return [self.trained(Trainer.of(flow), points, stints) for flow in flows]

    def trained(self, trainer: Trainer, points: Visited, stints: int) -> Trainer:
        log_density = self.view.space.log_prior(points.position) + self.beta * points.log_likelihood
        for _ in range(stints):
            trainer = trainer.trained(points.position, log_density, self.rng, self.spread)
        return trainer

    def stints_for(self, likelihoods: int) -> int:
        """Where solves are dear, their points are worth more training."""
        seconds = likelihoods * self.view.solves * solve_seconds(self.view.target)
        return int(np.clip(seconds / (2 * STINT_SECONDS * len(self.view.space)), 1, 3))

    def _informed_axes(self, points: Visited) -> list[Floats]:
        """These part combinations of parameters that different data fix (Cui et al. 2014). Only parameters
        without bounds can be turned, as the flow's bounds lie along its axes."""
        target, space = self.view.target, self.view.space
        free = np.flatnonzero(np.isinf(space.position_bounds).all(axis=0))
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
        return [axes]


def likeliest(trainers: list[Trainer], points: Visited) -> Trainer:
    return max(trainers, key=lambda x: x.flow.log_density(points.position).mean())
