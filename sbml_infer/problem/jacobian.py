"""Derivatives of many points, each of which depends on few of the parameters."""

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.problem.binding import group


class Pattern:
    """`owners[k, point]` is the parameter that a point's k-th derivative belongs to, or -1."""

    def __init__(self, owners: Ints, parameters: int) -> None:
        self.parameters = parameters
        self.blocks = []  # points with the same owners: (points, parameters, which derivatives sum to each)
        kinds, kind = np.unique(owners.T, axis=0, return_inverse=True)
        for own, points in zip(kinds, group(kind.ravel()), strict=True):
            if len(columns := np.unique(own[own >= 0])):
                self.blocks.append((points, columns, (columns[:, None] == own).astype(float)))


@dataclass(frozen=True)
class Jacobian:
    pattern: Pattern
    values: Floats  # (rows, k, points)

    def dense(self) -> Floats:
        """(rows, points, parameters)"""
        rows, _, count = self.values.shape
        dense = np.zeros((rows, self.pattern.parameters, count))
        for points, columns, sums in self.pattern.blocks:
            dense[:, columns[:, None], points] = sums @ self.values.take(points, axis=2)
        return dense.swapaxes(1, 2)

    def contract(self, slopes: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """J' slopes and J' diag(weights) J, for each row."""
        rows, size = len(self.values), self.pattern.parameters
        vector, matrix = np.zeros((rows, size)), np.zeros((rows, size, size))
        for points, columns, sums in self.pattern.blocks:
            block = sums @ self.values.take(points, axis=2)
            vector[:, columns] += (block @ slopes.take(points, axis=1)[:, :, None])[:, :, 0]
            weighted = block * weights.take(points, axis=1)[:, None]
            matrix[:, columns[:, None], columns] += weighted @ block.swapaxes(1, 2)
        return vector, matrix
