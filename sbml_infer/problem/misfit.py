"""The test of whether a model misses a series by more than its noise explains, for every kind of result."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import listing
from sbml_infer.problem.problem import Problem

FALSE_ALARMS = 0.01  # the chance that a true model is said to miss anything
ONE_SIDED = ("model too low", "model too high")


def normal_scores(problem: Problem, theta: Floats) -> Floats:
    """The residuals, transformed to be standard normal under any noise."""
    with np.errstate(all="ignore"):
        return problem.likelihood.normal_scores(*problem.predictor.moments(theta))


def misfits(problem: Problem, scores: Floats) -> dict[str, str]:
    """The series whose residuals lie to one side, are too large, or are correlated in time; the worst first.

    `scores` are residuals as standard normal scores: one row, or one for each draw of a posterior, over
    which the p-values are averaged.
    """
    from scipy.special import chdtrc, ndtr, stdtr

    measurements = problem.description.measurements
    labels, names = measurements["series"].factorize(sort=True)
    order, counts = np.lexsort([measurements["time"], labels]), np.bincount(labels)
    scores, starts = np.atleast_2d(scores)[:, order].clip(-1e50, 1e50), counts.cumsum() - counts
    previous = np.roll(scores, 1, axis=1)
    previous[:, starts] = 0
    sums, squares, products = (np.add.reduceat(scores * x, starts, axis=1) for x in (1, scores, previous))
    root, freedom = np.sqrt(counts), problem.likelihood.freedom[order][starts]
    # Residuals in units of their own spread have a bounded sum. Student's t undoes that.
    t = sums / root * np.sqrt((1 - 1 / freedom) / np.maximum(1 - sums**2 / counts / freedom, 1e-16))
    by_draw = {
        ONE_SIDED[0]: 2 * stdtr(freedom - 1, -t),
        ONE_SIDED[1]: 2 * stdtr(freedom - 1, t),
        "wrong shape": np.where(squares <= counts / 4, 1, ndtr(-root * products / (squares + 1e-300))),
        "too scattered": chdtrc(counts, squares),
    }
    p_values = pd.DataFrame({how: pd.DataFrame(p, columns=names).mean() for how, p in by_draw.items()})
    # A shifted series fails the later tests too, so the first test that fails says most.
    failed = p_values.loc[p_values.min(axis=1).sort_values(kind="stable").index] < _level(len(names))
    return {str(name): row.idxmax() for name, row in failed.iterrows() if row.any()}


def sentences(missed: Collection[str]) -> list[str]:
    """What a verdict says of the series that are missed, if there are any."""
    sentence = f"The fit misses these series by more than their noise explains: {listing([*missed])}."
    return [sentence] if missed else []


def largest_sums(problem: Problem) -> pd.Series:
    """For each series, how far the sum of its scores over the root of their number may lie from 0."""
    from scipy.special import stdtrit

    freedom = (
        pd.Series(problem.likelihood.freedom, problem.description.measurements["series"])
        .groupby(level=0)
        .first()
    )
    t = -stdtrit(freedom - 1, _level(len(freedom)) / 2)
    return t / np.sqrt(1 + (t**2 - 1) / freedom)


def _level(series: int) -> float:
    """The p-value below which a test fails. The three tests of each series share the false alarms."""
    return FALSE_ALARMS / (3 * series)
