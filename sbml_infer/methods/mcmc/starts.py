"""Where chains begin, and the shape of their first steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.metropolis import Points
from sbml_infer.methods.target import Differentiable, Tractable
from sbml_infer.problem.space import Space

PRIOR_DRAWS = 64
HALVINGS = 12
DISPERSAL = 2.0  # starts lie this many posterior standard deviations apart, where the posterior allows it


@dataclass(frozen=True)
class Starts:
    """Candidate positions, the most probable first, and the posterior's curvature at that one."""

    position: Floats
    log_prior: Floats
    log_likelihood: Floats
    prior_sd: Floats
    information: Floats  # in units of `prior_sd`; zero for a target without derivatives

    @classmethod
    def around(cls, target: Tractable, theta: Floats, rng: np.random.Generator) -> Starts:
        """The rows of `theta`, and some from the prior, which count only where they fit as well."""
        space = target.space
        position = space.position(np.concatenate([theta, space.draw_starts(rng, PRIOR_DRAWS)]))
        _, log_prior, log_likelihood = Points.at(target, position)
        usable = np.isfinite(log_likelihood)
        if not usable[: len(theta)].any():
            raise Error(
                "The chains cannot start: at each start the simulation fails or the prior is zero. "
                "Leave `start` out to search for one."
            )
        order = np.argsort(-(log_prior + log_likelihood), kind="stable")[: usable.sum()]
        information = _information(target, position[order[0]], space.prior_sd)
        return cls(position[order], log_prior[order], log_likelihood[order], space.prior_sd, information)

    @classmethod
    def at(cls, target: Tractable, theta: Floats) -> Starts:
        """One point alone."""
        position, unit = target.space.position(theta), target.space.prior_sd
        return cls(*Points.at(target, position[None]), unit, _information(target, position, unit))

    def factor(self, beta: float = 1.0) -> Floats:
        """A root of the covariance that the curvature suggests, with the likelihood raised to `beta`."""
        values, vectors = np.linalg.eigh(self.information)
        return self.prior_sd[:, None] * vectors / np.sqrt(beta * values.clip(0) + 1)

    def guess(self, space: Space, centres: Floats, rng: np.random.Generator, beta: float) -> Floats:
        """Points that stand in for the chains' past until they have one."""
        noise = rng.standard_normal((400 + 4 * len(self.prior_sd), len(self.prior_sd)))
        return space.reflected(np.resize(centres, noise.shape) + noise @ self.factor(beta).T)

    def dispersed(
        self, target: Tractable, count: int, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Positions and their log-likelihoods, spread more widely than the posterior, so that chains which
        agree have forgotten where they began."""
        density = self.log_prior + beta * self.log_likelihood
        size = len(self.prior_sd)
        good = np.flatnonzero(density >= density.max() - size / 2 - 4)
        chosen = np.resize(good[farthest_apart(self.position[good] / self.prior_sd, count)], count)
        position, log_likelihood = self.position[chosen], self.log_likelihood[chosen]
        floor = density.max() - DISPERSAL**2 * (size / 2 + 2)
        offset = DISPERSAL * rng.standard_normal(position.shape) @ self.factor(beta).T
        waiting = np.arange(count)
        for halving in range(HALVINGS):
            trial = target.space.reflected(position[waiting] + offset[waiting] / 2**halving)
            _, new_prior, new_likelihood = Points.at(target, trial)
            fits = np.isfinite(new_likelihood) & (new_prior + beta * np.nan_to_num(new_likelihood) >= floor)
            position[waiting[fits]], log_likelihood[waiting[fits]] = trial[fits], new_likelihood[fits]
            if not len(waiting := waiting[~fits]):
                break
        return position, log_likelihood


def farthest_apart(points: Floats, count: int) -> list[int]:
    """The first point, then up to `count` - 1 times the one farthest from all that are chosen."""
    chosen, distance = [0], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(distance.argmax()))
    return chosen


def _information(target: Tractable, position: Floats, unit: Floats) -> Floats:
    if not isinstance(target, Differentiable):
        return np.zeros((len(unit), len(unit)))
    theta = target.space.theta(position)
    stretch = target.space.stretch(theta) * unit
    information = target.linearize(theta[None]).information[0] * np.outer(stretch, stretch)
    return information if np.isfinite(information).all() else np.zeros_like(information)
