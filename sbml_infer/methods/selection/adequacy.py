"""Whether a model, at its best point, could have produced the data."""

import math

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.objective import Objective
from sbml_infer.methods.target import Differentiable, Generative, Target, Tractable, in_lanes
from sbml_infer.problem.misfit import misfits, normal_scores
from sbml_infer.problem.problem import Problem

ITERATIONS = 20
REPLICATES = 1000
SLOW_REPLICATES = 200


def adequacy(target: Target, best: Floats, rng: np.random.Generator) -> tuple[float, float, tuple[str, ...]]:
    """Chi-square, the share of replicated data sets that lie at least as far from the model, and the series
    that the model misses.

    With a likelihood that share is known. Otherwise the data sets are simulated, and a stochastic model is
    represented by the mean and variance of its runs.
    """
    if not isinstance(target, Generative):
        return math.nan, math.nan, ()
    if isinstance(target, Differentiable) and len(best):
        # The best of a loose sample can fit far worse than the model could.
        found = refine(Objective(target), target.space.position(best[None]), ITERATIONS, tolerance=0.01)
        best = target.space.theta(found.position[0])
    if isinstance(target, Tractable):
        from scipy.special import chdtrc

        if isinstance(target, Problem):
            scores = normal_scores(target, best)
            missed = tuple(misfits(target, scores))
        else:
            scores, missed = target.generate(best[None], rng, False)[1], ()
        chi_square = float((scores**2).sum())
        return chi_square, float(chdtrc(len(target.measured), chi_square)), missed
    rows = np.tile(best, (REPLICATES if in_lanes(target) else SLOW_REPLICATES, 1))
    clean = _finite(target.generate(rows, rng, False)[1])
    noisy = _finite(target.generate(rows, rng, True)[1])
    if not (len(clean) and len(noisy)):
        return math.nan, math.nan, ()
    # Residuals are differences from the data, so the data themselves lie at 0.
    mean, variance = clean.mean(axis=0), 1 + clean.var(axis=0)
    chi_square = float((mean**2 / variance).sum())
    worse = (((noisy - mean) ** 2 / variance).sum(axis=1) >= chi_square).sum()
    return chi_square, float((worse + 1) / (len(noisy) + 1)), ()


def _finite(rows: Floats) -> Floats:
    return rows[np.isfinite(rows).all(axis=1)]
