"""Coordinates in which a sheet that is too thin for the flow becomes flat and thick.

A few stiff parameters give way to their whitened offsets from where Gauss-Newton steps put them, given all
the others. That is a change of variables, and so exact however poor the steps are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.optimize.objective import nuisance_of
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.problem.priors import Uniform
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Parameter, Space

STEPS = 2
SIZES = (1, 2, 3, 5)  # how many parameters are tried
LONGEST = 0.5  # of a step in a logarithm
# An offset x is stored as KNEE asinh(x / KNEE), so that bounds of LIMIT hold 10^9 standard deviations.
KNEE, LIMIT = 3.0, 60.0
LEAST_GAIN = 0.4  # in the mean log density of the posterior's points, for each log unit of cost


@dataclass(frozen=True)
class Straightening:
    flow: Flow  # which gives the first guess
    stiff: Ints  # in the flow's order

    @classmethod
    def best(cls, problem: Problem, space: Space, flow: Flow, position: Floats) -> Straightening | None:
        """The one that predicts these points from the posterior best for its cost, if it beats the flow."""
        candidates = flow.order[~nuisance_of(problem).noise[flow.order]]
        of_flow, found = flow.log_conditionals(position), {}
        for size in (x for x in SIZES if x < len(candidates)):
            one = cls(flow, candidates[-size:])
            point, log_stretch = one.point(problem, space, position)
            offsets = point[:, one.stiff]
            # A logistic distribution stands in for what the next flow will learn.
            z = np.abs(offsets - np.median(offsets, axis=0))
            width = z.mean(axis=0) / 1.386
            density = (-z / width - 2 * np.log1p(np.exp(-z / width)) - np.log(width)).sum(axis=1)
            gain = (density - log_stretch - of_flow[one.stiff].sum(axis=0)).mean()
            found[np.nan_to_num(gain - LEAST_GAIN * np.log(one.solves), nan=-np.inf)] = one
        return found[max(found)] if max(found, default=0) > 0 else None

    @property
    def solves(self) -> int:
        """For each likelihood."""
        return 1 + STEPS * (1 + len(self.stiff))

    def space(self, space: Space) -> Space:
        parameters = list(space.parameters)
        for i in self.stiff:
            parameters[i] = Parameter(parameters[i].id, Uniform(-LIMIT, LIMIT), 0.0, False)
        return Space(parameters)

    def point(self, problem: Problem, space: Space, position: Floats) -> tuple[Floats, Floats]:
        """The new coordinates, and the log stretch of volumes from those to positions."""
        centre, root = self._fitted(problem, space, position)
        point, offsets = position.copy(), np.vecmat(position[:, self.stiff] - centre, root)
        point[:, self.stiff] = KNEE * np.arcsinh(offsets / KNEE)
        return point, self._log_stretch(point, root)

    def position(self, problem: Problem, space: Space, point: Floats) -> tuple[Floats, Floats]:
        """The inverse of `point`, with the same stretch. It may lie beyond the bounds."""
        centre, root = self._fitted(problem, space, point)
        position, offsets = point.copy(), KNEE * np.sinh(point[:, self.stiff, None] / KNEE)
        position[:, self.stiff] = centre + np.linalg.solve(root.mT, offsets)[..., 0]
        return position, self._log_stretch(point, root)

    def _log_stretch(self, point: Floats, root: Floats) -> Floats:
        return np.log(np.cosh(point[:, self.stiff] / KNEE) / np.einsum("rii->ri", root)).sum(axis=1)

    def _fitted(self, problem: Problem, space: Space, position: Floats) -> tuple[Floats, Floats]:
        """The stiff parameters, and the root of their precision. Neither depends on their own columns."""
        stiff, size = self.stiff, len(self.stiff)
        sd = self.flow.sd[self.flow.order.argsort()[stiff], 0]
        reach = np.where(space.log_scale[stiff], np.minimum(sd, LONGEST), sd)
        step, (lower, upper) = 2e-3 * reach, space.position_bounds[:, stiff]
        rows = np.repeat(self.flow.guessed(position, stiff)[:, None], 1 + size, axis=1)
        centre = rows[:, 0, stiff]
        for _ in range(STEPS):
            centre = centre.clip(lower, upper - step)
            rows[..., stiff] = centre[:, None] + np.eye(1 + size, size, -1) * step
            residuals = problem.residuals(space.theta(rows.reshape(-1, len(space))))
            residuals = np.nan_to_num(residuals).clip(-1e5, 1e5).reshape(len(rows), 1 + size, -1)
            slopes = (residuals[:, 1:] - residuals[:, :1]) / step[:, None]
            precision = slopes @ slopes.mT * (1 + 1e-9 * np.eye(size)) + np.diag(reach**-2)
            centre -= np.linalg.solve(precision, slopes @ residuals[:, 0, :, None])[..., 0].clip(
                -reach, reach
            )
        return centre, np.linalg.cholesky(precision)
