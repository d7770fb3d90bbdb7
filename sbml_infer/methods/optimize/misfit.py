"""Which series a fit misses by more than their noise explains."""

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.problem.problem import Problem

FALSE_ALARMS = 0.01  # the chance that a true model has any series named


def normal_scores(problem: Problem, theta: Floats) -> Floats:
    """The residuals, transformed to be standard normal under Laplace noise too."""
    from scipy.special import ndtri_exp

    residuals = problem.residuals(theta)
    of_laplace = -np.sign(residuals) * ndtri_exp(-np.abs(residuals) - np.log(2))
    return np.where(problem.likelihood.laplace, of_laplace, residuals)


def misfits(measurements: pd.DataFrame, scores: Floats) -> list[str]:
    """Series whose residuals are too large, one-sided, or correlated in time; the worst first."""
    from scipy.special import chdtrc, ndtr

    table = pd.DataFrame({"series": measurements["series"].to_numpy(), "score": scores})
    table = table.iloc[np.argsort(measurements["time"].to_numpy(), kind="stable")]
    neighbour = table.groupby("series")["score"].shift(fill_value=0)
    terms = table.assign(count=1, square=table["score"] ** 2, product=table["score"] * neighbour)
    sums = terms.groupby("series").sum()
    root = np.sqrt(sums["count"])
    p_values = [
        chdtrc(sums["count"], sums["square"]),
        2 * ndtr(-sums["score"].abs() / root),
        ndtr(-root * sums["product"] / (sums["square"] + 1e-300)).where(
            sums["square"] > sums["count"] / 4, 1
        ),
    ]
    smallest = pd.concat(p_values, axis=1).min(axis=1).sort_values(kind="stable")
    return [str(name) for name in smallest.index[smallest < FALSE_ALARMS / (len(p_values) * len(sums))]]


def explains_little(problem: Problem, theta: Floats) -> bool:
    """Whether the fit misses a series, and does hardly better than a level line through each."""
    table, likelihood = problem.description.measurements, problem.likelihood
    series = table["series"].to_numpy()
    data = pd.Series(likelihood.scaled(problem.measured)).groupby(series)
    errors = pd.Series(likelihood.errors(problem.predict(theta)) ** 2).groupby(series).mean()
    left = (errors / data.var(ddof=0))[data.max() > data.min()]
    return bool(left.median() > 0.5 and misfits(table, normal_scores(problem, theta)))
