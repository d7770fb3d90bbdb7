"""Curvature of the cost that Fisher's information misses.

Where two rates could trade places, the best fit often has them equal. The predictions then stand still to
first order, so the information vanishes in that direction, though the cost rises as a parabola.
"""

from typing import Any

import numpy as np

from sbml_infer.arrays import Bools, Floats
from sbml_infer.methods.optimize.objective import units

# In `units`: the step of the differences, and the least curvature that counts.
STEP, LEAST = 0.02, 10.0


def fold_curvature(problem: Any, theta: Floats, information: Floats) -> Floats:
    """With respect to position. It is 0 except along directions in which it exceeds the information."""
    space = problem.space
    position, unit = space.position(theta), units(space)
    information = information * np.outer(unit, unit)
    free = np.eye(len(space))[np.abs(position - space.position_bounds).min(axis=0) > 4 * STEP * unit]
    values, vectors = np.linalg.eigh(free @ information @ free.T)

    def along(directions: Floats) -> tuple[Floats, Bools]:
        near, far = _bends(problem, position, directions * unit)
        least = np.maximum(np.vecdot(directions @ information, directions), LEAST)
        # Solver noise and higher orders would each differ between the two steps.
        return near, (near > least) & (np.abs(far - near) < 0.2 * near)

    directions = vectors.T[values < STEP**-2] @ free
    bends, real = along(directions)
    if real.sum() > 1:  # they may be blends of one fold and a direction that is truly flat
        directions, bends = directions[real], bends[real]
        pairs = along(np.concatenate(directions[:, None] + directions) / 2)[0].reshape(len(bends), -1)
        directions = np.linalg.eigh(np.nan_to_num(2 * pairs - (bends[:, None] + bends) / 2))[1].T @ directions
        bends, real = along(directions)
    directions[np.abs(directions) < 1e-3] = 0  # a trace of a flat direction would open every interval
    return (directions[real].T * bends[real]) @ directions[real] / np.outer(unit, unit)


def _bends(problem: Any, position: Floats, directions: Floats) -> Floats:
    """What the predictions' second derivatives add to the cost's, from one step and from two."""
    likelihood, steps = problem.likelihood, STEP * np.array([1, 2])
    moves = np.multiply.outer(np.outer([1, -1], steps), directions).reshape(-1, len(position))
    predicted, noise = problem.moments(problem.space.theta(np.vstack([position, position + moves])))
    with np.errstate(all="ignore"):
        errors = likelihood.errors(predicted)
        slopes = np.where(likelihood.laplace, 0, errors[0] / likelihood.spread(errors[0], noise[0]) ** 2)
        return ((errors[1:] - errors[0]) @ slopes).reshape(2, 2, -1).sum(axis=0) / steps[:, None] ** 2
