"""Weights, which are kept as logarithms."""

import numpy as np

from sbml_infer.arrays import Floats, Ints


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


def resample(weights: Floats, count: int, rng: np.random.Generator | None = None) -> Ints:
    """Systematic resampling: rows, each as often as its weight asks, give or take one."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(count) + (rng.random() if rng else 0.5)) / count * ends[-1])
