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

MOST_STEPS, SETTLED = 6, 4.0  # the steps end with one that is shorter than this many standard deviations
MOST_STIFF = 4
ASTRAY = 0.02  # the share of points that the steps may miss by more than 4 standard deviations
LONGEST = 0.5  # of a step in a logarithm
# An offset x is stored as KNEE asinh(x / KNEE), so that bounds of LIMIT hold 10^9 standard deviations.
KNEE, LIMIT = 3.0, 60.0
LEAST_GAIN = 0.8  # in the mean log density of points from the posterior, which pays for the solves


@dataclass(frozen=True)
class Straightening:
    flow: Flow  # which gives the first guess
    stiff: Ints  # in the flow's order

    @classmethod
    def best(
        cls, problem: Problem, space: Space, flow: Flow, position: Floats, remote: Floats
    ) -> Straightening | None:
        """With as many parameters as the steps place well, if that beats the flow at these points from the
        posterior. `remote` points are from all basins, which the flow may not know yet."""
        candidates = flow.order[~nuisance_of(problem).noise[flow.order]]
        of_flow, found = flow.log_conditionals(position), None
        for size in range(1, min(MOST_STIFF + 1, len(candidates))):
            one = cls(flow, candidates[-size:])
            astray = np.abs(one.point(problem, space, remote)[0][:, one.stiff]).max(axis=1) > 4
            if size > 1 and astray.mean() > ASTRAY:
                break
            point, log_stretch = one.point(problem, space, position)
            offsets = point[:, one.stiff]
            # A logistic distribution stands in for what the next flow will learn.
            z = np.abs(offsets - np.median(offsets, axis=0))
            width = z.mean(axis=0) / 1.386
            density = (-z / width - 2 * np.log1p(np.exp(-z / width)) - np.log(width)).sum(axis=1)
            gain = (density - log_stretch - of_flow[one.stiff].sum(axis=0)).mean()
            found = one if gain > LEAST_GAIN else found
        return found

    @property
    def solves(self) -> int:
        """For each likelihood, roughly."""
        return 2 + 2 * len(self.stiff)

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
        sd = self.flow.sd[stiff]
        reach = np.where(space.log_scale[stiff], np.minimum(sd, LONGEST), sd)
        step, (lower, upper) = 2e-3 * reach, space.position_bounds[:, stiff]
        guess = self.flow.guessed(position, stiff)
        centre, precision = guess[:, stiff], np.empty((len(guess), size, size))
        live = np.arange(len(guess))
        for _ in range(MOST_STEPS):
            if not len(live):
                break
            rows, start = (
                np.repeat(guess[live, None], 1 + size, axis=1),
                centre[live].clip(lower, upper - step),
            )
            rows[..., stiff] = start[:, None] + np.eye(1 + size, size, -1) * step
            residuals = problem.residuals(space.theta(rows.reshape(-1, len(space))))
            residuals = np.nan_to_num(residuals).clip(-1e5, 1e5).reshape(len(rows), 1 + size, -1)
            slopes = (residuals[:, 1:] - residuals[:, :1]) / step[:, None]
            precision[live] = own = slopes @ slopes.mT * (1 + 1e-9 * np.eye(size)) + np.diag(reach**-2)
            move = np.linalg.solve(own, slopes @ residuals[:, 0, :, None])[..., 0].clip(-reach, reach)
            centre[live] = start - move
            live = live[np.vecdot(move, np.matvec(own, move)) > SETTLED**2]
        return centre, np.asarray(np.linalg.cholesky(precision), float)
