"""The powers of the likelihood that lead from the posterior to the prior, and the evidence along them."""

import numpy as np

from sbml_infer.arrays import Floats

BATCHES = 16
HOTTEST = 1e-14


def respaced(betas: Floats, rejection: Floats, gain: float) -> Floats:
    """Powers, from 1 to 0, moved towards those at which all neighbours reject swaps equally often."""
    # Rejections near 1 understate how far apart two rungs are.
    barrier = np.append(0, np.cumsum(np.arctanh(rejection.clip(0.01, 0.99))))
    logs = np.log(np.append(betas[:-1], betas[-2] / 100))
    even = np.interp(np.linspace(0, barrier[-1], len(betas)), barrier, logs)
    floor = np.linspace(0, np.log(HOTTEST), len(betas))
    return np.append(np.exp(np.maximum(logs + gain * (even - logs), floor)[:-1]), 0.0)


def stepping_stone(betas: Floats, log_likelihood: Floats) -> tuple[float, float]:
    """The log evidence (Xie et al. 2011) and its standard error, from (chains, draws, rungs).

    The error comes from batches of draws that span all rungs, so it includes their correlation by swaps.
    """
    logs = -np.diff(betas) * log_likelihood[..., 1:]
    top = logs.max(axis=(0, 1))
    ratios = np.exp(logs - top)
    means = ratios.mean(axis=(0, 1))
    influence = (ratios / means).sum(axis=-1)
    pieces = min(-(-BATCHES // len(influence)), influence.shape[1])
    batches = np.concatenate([piece.mean(axis=1) for piece in np.array_split(influence, pieces, axis=1)])
    return float((top + np.log(means)).sum()), float(batches.std(ddof=1) / np.sqrt(len(batches)))
