"""Coordinates in which a sheet that is too thin for the flow becomes flat and thick.

A few stiff parameters give way to their whitened offsets from where Gauss-Newton steps put them, given all
the others. That is a change of variables, and so exact however poor the steps are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.optimize.objective import nuisance_of
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.methods.target import Target
from sbml_infer.problem.priors import Uniform
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Parameter, Space

MOST_STEPS, SETTLED = 6, 4.0  # the steps end with one that is shorter than this many standard deviations
MOST_SCALES, MOST_STIFF = 16, 4  # the parameters of these two kinds that give way
ASTRAY = 0.03  # the share of points that the steps may miss by more than 4 standard deviations
LONGEST = 0.5  # of a step in a logarithm
# An offset x is stored as KNEE asinh(x / KNEE), so that bounds of LIMIT hold 10^9 standard deviations.
KNEE, LIMIT = 3.0, 60.0
# The gains in the points' mean log density that pay for a change, and for e times the solves
LEAST_GAIN, PRICE = 0.2, 0.6


@dataclass(frozen=True)
class Straightening:
    flow: Flow  # which gives the first guess
    stiff: Ints  # in the flow's order
    is_passive: bool = False  # none of them changes the model's solution

    @classmethod
    def best(
        cls, problem: Problem, space: Space, flow: Flow, position: Floats, lead: float = 0.0
    ) -> Straightening | None:
        """With the parameters that gain most over the flow at these points, if that pays for the solves
        and for the `lead` of another flow over this one."""
        candidates, passive = flow.order[~nuisance_of(problem).noise[flow.order]], scales(problem)
        of_flow, found, most = flow.log_conditionals(position), None, LEAST_GAIN + lead
        fewest = int(passive.sum()) if passive.sum() <= MOST_SCALES else 0
        for size in range(max(fewest, 1), min(fewest + MOST_STIFF + 1, len(candidates))):
            one = cls(flow, candidates[-size:], bool(passive[candidates[-size:]].all()))
            point, log_stretch = one.point(problem, space, position)
            offsets = point[:, one.stiff]
            if found and (np.abs(offsets).max(axis=1) > 4).mean() > ASTRAY:
                break
            # A logistic distribution stands in for what the next flow will learn.
            z = np.abs(offsets - np.median(offsets, axis=0))
            width = z.mean(axis=0) / 1.386
            density = (-z / width - 2 * np.log1p(np.exp(-z / width)) - np.log(width)).sum(axis=1)
            gain = (density - log_stretch - of_flow[one.stiff].sum(axis=0)).mean() - PRICE * np.log(
                one.solves
            )
            if gain > most:
                found, most = one, gain
        return found

    @property
    def solves(self) -> int:
        """For each likelihood, roughly."""
        return 2 if self.is_passive else 2 + 2 * len(self.stiff)

    def space(self, space: Space) -> Space:
        parameters = list(space.parameters)
        for i in self.stiff:
            parameters[i] = Parameter(parameters[i].id, Uniform(-LIMIT, LIMIT), 0.0, False)
        return Space(parameters)

    def point(self, problem: Problem, space: Space, position: Floats) -> tuple[Floats, Floats]:
        """The new coordinates, and the log stretch of volumes from those to positions."""
        centre, root, _ = self._fitted(problem, space, position)
        point, offsets = position.copy(), np.vecmat(position[:, self.stiff] - centre, root)
        point[:, self.stiff] = KNEE * np.arcsinh(offsets / KNEE)
        return point, self._log_stretch(point, root)

    def position(self, problem: Problem, space: Space, point: Floats) -> tuple[Floats, Floats]:
        """The inverse of `point`, with the same stretch. It may lie beyond the bounds."""
        return self._placed(point, *self._fitted(problem, space, point)[:2])

    def log_posterior(self, problem: Problem, space: Space, point: Floats) -> Floats:
        """The prior times the likelihood, as a density of points."""
        centre, root, outputs = self._fitted(problem, space, point)
        position, log_stretch = self._placed(point, centre, root)
        log_posterior = space.log_prior(position) + log_stretch
        inside = np.flatnonzero(np.isfinite(log_posterior))
        known = None if outputs is None else outputs[inside]
        log_posterior[inside] += problem.likelihood(*_moments(problem, space.theta(position[inside]), known))
        return log_posterior

    def _placed(self, point: Floats, centre: Floats, root: Floats) -> tuple[Floats, Floats]:
        position, offsets = point.copy(), KNEE * np.sinh(point[:, self.stiff, None] / KNEE)
        position[:, self.stiff] = centre + np.linalg.solve(root.mT, offsets)[..., 0]
        return position, self._log_stretch(point, root)

    def _log_stretch(self, point: Floats, root: Floats) -> Floats:
        return np.log(np.cosh(point[:, self.stiff] / KNEE) / np.einsum("rii->ri", root)).sum(axis=1)

    def _fitted(
        self, problem: Problem, space: Space, position: Floats
    ) -> tuple[Floats, Floats, Floats | None]:
        """The stiff parameters, the root of their precision, and the model's outputs if those serve for all
        their values. None of these depends on their own columns."""
        stiff, size = self.stiff, len(self.stiff)
        sd = self.flow.sd[stiff]
        reach = np.where(space.log_scale[stiff], np.minimum(sd, LONGEST), sd)
        step, (lower, upper) = 2e-3 * reach, space.position_bounds[:, stiff]
        guess = self.flow.guessed(position, stiff)
        centre, precision = guess[:, stiff], np.empty((len(guess), size, size))
        live, outputs = np.arange(len(guess)), None
        if self.is_passive:
            outputs = problem.predictor.outputs(space.theta(guess))
        for _ in range(MOST_STEPS):
            if not len(live):
                break
            rows, start = (
                np.repeat(guess[live, None], 1 + size, axis=1),
                centre[live].clip(lower, upper - step),
            )
            rows[..., stiff] = start[:, None] + np.eye(1 + size, size, -1) * step
            known = None if outputs is None else outputs[live].repeat(1 + size, axis=0)
            moments = _moments(problem, space.theta(rows.reshape(-1, len(space))), known)
            residuals = problem.likelihood.residuals(*moments)
            residuals = np.nan_to_num(residuals).clip(-1e5, 1e5).reshape(len(rows), 1 + size, -1)
            slopes = (residuals[:, 1:] - residuals[:, :1]) / step[:, None]
            precision[live] = own = slopes @ slopes.mT * (1 + 1e-9 * np.eye(size)) + np.diag(reach**-2)
            move = np.linalg.solve(own, slopes @ residuals[:, 0, :, None])[..., 0].clip(-reach, reach)
            centre[live] = start - move
            live = live[np.vecdot(move, np.matvec(own, move)) > SETTLED**2]
        return centre, np.asarray(np.linalg.cholesky(precision), float), outputs


def scales(target: Target) -> Bools:
    """The parameters that change predictions without a solve, such as scale factors and offsets."""
    return nuisance_of(target).scales if isinstance(target, Problem) else np.zeros(len(target.space), bool)


def _moments(problem: Problem, theta: Floats, outputs: Floats | None) -> tuple[Floats, Floats]:
    if outputs is None:
        return problem.predictor.moments(theta)
    return problem.measurement.moments(theta, outputs)
