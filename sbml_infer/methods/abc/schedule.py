"""The tolerances that all models share: the user's list, or a schedule that sets itself."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.abc.distance import Metric
from sbml_infer.methods.abc.model_run import below
from sbml_infer.methods.abc.particles import Particles
from sbml_infer.methods.weights import normalised

LEAST_ACCEPTANCE = 0.02
LEAST_GAIN = 0.01  # the share by which a tolerance must fall for the next to be worth its cost
EXPLORATION = 15  # populations before a plateau of distances is taken for the best that there is
EXACT = 1e-6  # of the first tolerance


def checked(tolerances: ArrayLike | None) -> tuple[float, ...] | None:
    if tolerances is None:
        return None
    try:
        values = np.array(tolerances, float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if (
        not (values.ndim == 1 and len(values) and values[-1] >= 0 and np.isfinite(values).all())
        or (np.diff(values) >= 0).any()
    ):
        raise Error(
            f"tolerances={tolerances!r}: give finite numbers that fall, none below 0, such as [50, 20, 10]."
        )
    return tuple(values.tolist())


def has_ended(samples: list[Particles], tolerances: Floats, metric: Metric) -> bool:
    """Whether a smaller tolerance would cost much, or change little."""
    if not len(tolerances):
        return False
    leader = _leader(samples)
    if len(leader) < LEAST_ACCEPTANCE * leader.tried or tolerances[-1] <= EXACT * tolerances[0]:
        return True
    return (
        not metric.is_least_squares
        and len(tolerances) > EXPLORATION
        and tolerances[-1] > (1 - LEAST_GAIN) * tolerances[-2]
    )


def following(samples: list[Particles], passed: int, points: int, metric: Metric) -> float | None:
    """The median distance over all models, or None if the schedule ends.

    The root of chi-square stops falling at d + 2 above its minimum. For a normal posterior in d dimensions,
    the parameters within that tolerance have the posterior's covariance.
    A smaller one would be overconfident. Noise that is estimated takes its size from that minimum.
    """
    distances = np.concatenate([one.distances for one in samples])
    weights = normalised(np.concatenate([one.log_weights - math.log(one.tried) for one in samples]))
    tolerance = max(one.tolerance for one in samples)
    if distances.min() >= tolerance:
        return None
    median = below(distances, weights, 0.5, tolerance)
    leader = _leader(samples)
    least, size = float(leader.distances.min()) ** 2, leader.points.shape[1]
    if metric.scaling.scale is None:
        variance, is_poor = 1.0, least > points + 5 * math.sqrt(2 * points)
    else:  # in these units, a level line through the data gives 1 for each point
        variance, is_poor = least / max(points - size, 1), least > points / 4
    if not metric.is_least_squares or (passed < EXPLORATION and is_poor):
        return median
    floor = least + (size + 2) * variance
    # The minimum creeps down with each population, which is no reason for one more.
    return max(median, math.sqrt(floor)) if tolerance * tolerance > floor + 0.3 * variance else None


def _leader(samples: list[Particles]) -> Particles:
    return max(samples, key=lambda one: one.evidence()[0])
