"""Whether chains agree, and how many independent draws they are worth (Vehtari et al. 2021)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, require_types
from sbml_infer.methods.target import Predictive, Target

SHORTEST = 20  # draws in a chain; fewer say nothing about convergence
PREDICTED_DRAWS = 4000  # at most this many are simulated to judge predictions
ROUNDING = 1e-12


@dataclass(frozen=True)
class Convergence:
    """Chains have converged when each R-hat is below `rhat` and each effective sample size reaches `ess`.

    `of` is "parameters", or "predictions" for the model's value at each measurement.
    """

    of: Literal["parameters", "predictions"] = "parameters"
    rhat: float = 1.01
    ess: float = 400

    def __post_init__(self) -> None:
        require_types(self)
        if self.of not in ("parameters", "predictions"):
            raise Error(f"{self}: `of` must be 'parameters' or 'predictions'.")
        if not (self.rhat > 1 and self.ess >= 0):
            raise Error(f"{self}: rhat must be above 1, and ess at least 0.")

    def diagnosis(self, target: Target, chains: Floats) -> Diagnosis:
        """Of what this goal is about, for theta as (chains, draws, parameters)."""
        if self.of == "predictions" and isinstance(target, Predictive):
            return diagnose_predictions(target, chains)
        return diagnose(chains)

    def shortfall(self, diagnosis: Diagnosis) -> float:
        """About how many times longer the chains must be. Below 1, they have converged."""
        if not diagnosis.smallest_ess > 0:
            return math.inf
        return max((diagnosis.largest_rhat**2 - 1) / (self.rhat**2 - 1), self.ess / diagnosis.smallest_ess)


@dataclass(frozen=True)
class Diagnosis:
    """One entry for each quantity. NaN where it never varies, or where the chains are too short to tell."""

    rhat: Floats
    ess: Floats  # the smaller of the bulk's and the tails'

    @property
    def largest_rhat(self) -> float:
        return float(np.fmax.reduce(self.rhat, initial=np.nan))

    @property
    def smallest_ess(self) -> float:
        return float(np.fmin.reduce(self.ess, initial=np.nan))

    def __str__(self) -> str:
        if math.isnan(self.largest_rhat):
            return "the chains are too short to judge, or never moved"
        return (
            f"largest R-hat {self.largest_rhat:.3f}, smallest effective sample size {self.smallest_ess:.0f}"
        )


def diagnose(values: Floats) -> Diagnosis:
    """`values` is (chains, draws, quantities)."""
    from arviz_stats.base import array_stats

    tail = partial(array_stats.ess, method="tail", prob=(0.05, 0.95))
    sizes = _where_it_varies(values, array_stats.ess), _where_it_varies(values, tail)
    return Diagnosis(rhat(values), np.minimum(*sizes))


def rhat(values: Floats) -> Floats:
    """The rank-normalised split R-hat of each quantity in (chains, draws, quantities)."""
    if len(values) == 1:
        half = values.shape[1] // 2
        values = np.concatenate([values[:, :half], values[:, half : 2 * half]])
    return _where_it_varies(values, _rank_rhat)


def _rank_rhat(values: Floats) -> Floats:
    """Of (quantities, chains, draws), after Vehtari et al. (2021). ArviZ takes one quantity at a time."""
    half = values.shape[-1] // 2
    split = np.concatenate([values[..., :half], values[..., -half:]], axis=1)
    found = []
    for own in np.array_split(split, math.ceil(split.size / 1e6)):
        flat = own.reshape(-1, own.shape[1] * half)
        folded = np.abs(flat - np.median(flat, axis=1, keepdims=True))
        scores = np.stack([_normal_scores(x).reshape(own.shape) for x in (flat, folded)])
        ratios = scores.mean(axis=-1).var(axis=-1, ddof=1) / scores.var(axis=-1, ddof=1).mean(axis=-1)
        found.append(np.fmax(*np.sqrt(ratios + (half - 1) / half)))
    return np.concatenate(found)


def _normal_scores(rows: Floats) -> Floats:
    """The normal quantile of each value's rank in its row. Ties share their mean rank."""
    from scipy.special import ndtri

    count, order = rows.shape[1], rows.argsort(axis=1)
    ordered, is_first = np.take_along_axis(rows, order, 1), np.ones(rows.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=rows.size)
    by_half_rank = ndtri((1 + np.arange(2 * count - 1) / 2 - 3 / 8) / (count + 1 / 4))
    scores = np.empty(rows.shape)
    np.put_along_axis(
        scores, order, by_half_rank[2 * (firsts % count) + ties - 1].repeat(ties).reshape(rows.shape), 1
    )
    return scores


def diagnose_predictions(target: Predictive, chains: Floats) -> Diagnosis:
    """Of the model's value at each measurement, for some of the draws."""
    theta = thinned(chains, PREDICTED_DRAWS)
    return diagnose(target.predict(np.concatenate(theta)).reshape(*theta.shape[:2], -1))


def thinned(chains: Floats, total: int) -> Floats:
    """Evenly spaced draws of each chain: about `total` in all."""
    count = min(chains.shape[1], max(math.ceil(total / len(chains)), 2 * SHORTEST))
    return chains[:, np.linspace(0, chains.shape[1] - 1, count).round().astype(int)]


def _where_it_varies(values: Floats, statistic: Callable[[Floats], Floats]) -> Floats:
    result = np.full(values.shape[-1], np.nan)
    if values.shape[1] < SHORTEST:
        return result
    # A failed simulation ranks below all others, so that chains which differ in failures disagree.
    values = np.nan_to_num(values, nan=-1e300, posinf=1e300, neginf=-1e300)
    varies = np.ptp(values, axis=(0, 1)) > ROUNDING * np.abs(values).max(axis=(0, 1))
    if varies.any():
        with np.errstate(all="ignore"):
            result[varies] = statistic(np.moveaxis(values[..., varies], -1, 0))
    return result
