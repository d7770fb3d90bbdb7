"""What draws say about which parameters the data determine, and which series the model misses."""

from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.problem.priors import Improper
from sbml_infer.problem.space import Space

STRONG_CORRELATION = 0.7
# Of the prior's probability on one side of the median, draws that follow the prior leave little beyond their
# 0.2% quantile. The data bound that side when the draws leave more than this.
GAP = 0.2
SYSTEMATIC = 0.025


def correlations(space: Space, theta: Floats) -> Floats:
    """Between logarithms, for parameters on a log scale. Zero for a parameter that never moved."""
    with np.errstate(all="ignore"):
        centred = (position := space.position(theta)) - position.mean(axis=0)
        unit = np.nan_to_num(centred / np.linalg.norm(centred, axis=0))
    return unit.T @ unit


def correlated_pairs(space: Space, theta: Floats) -> pd.DataFrame:
    """Pairs that make up for each other, the strongest first."""
    first, second = np.triu_indices(len(space), 1)
    ids = np.array(space.ids)
    pairs = pd.DataFrame({"with": ids[second], "correlation": correlations(space, theta)[first, second]})
    pairs = pairs.set_index(pd.Index(ids[first], name="parameter"))
    strong = pairs[pairs["correlation"].abs() >= STRONG_CORRELATION]
    return strong.sort_values("correlation", key=abs, ascending=False)


def bounded_sides(space: Space, theta: Floats) -> list[str]:
    """For each parameter, on which sides the data, and not just the prior, end its range."""
    names = {(1, 1): "on both sides", (1, 0): "from below", (0, 1): "from above", (0, 0): "no: prior only"}
    sides = []
    for prior, quantiles in zip(space.priors, np.quantile(theta, [0.002, 0.5, 0.998], axis=0).T, strict=True):
        if isinstance(prior, Improper):
            sides.append("unknown: improper prior")
            continue
        low, middle, high = prior.cdf(quantiles)
        sides.append(names[int(low > GAP * middle), int(1 - high > GAP * (1 - middle))])
    return sides


def series_errors(problem: Any, chains: Floats) -> pd.DataFrame:
    """For each draw, the sum of each series' residuals over the root of their number: standard normal where
    the model is right, and positive where the measurements lie above it."""
    labels, names = problem.description.measurements["series"].factorize()
    residuals = problem.residuals(np.concatenate(chains))
    sums = np.array([np.bincount(labels, row) for row in residuals]) / np.sqrt(np.bincount(labels))
    index = pd.MultiIndex.from_product(map(range, chains.shape[:2]), names=["chain", "draw"])
    return pd.DataFrame(sums, index, pd.Index(names, name="series"))


def systematic_errors(errors: pd.DataFrame) -> pd.DataFrame:
    """A series is marked when noise alone would seldom give an error as large. The worst comes first."""
    from scipy.special import ndtr

    table = errors.quantile([0.5, 0.025, 0.975]).T.set_axis(["median", "2.5%", "97.5%"], axis=1)
    smaller = ndtr(errors).mean()
    marks = np.select(
        [smaller > 1 - SYSTEMATIC, smaller < SYSTEMATIC], ["model too low", "model too high"], "no"
    )
    return table.assign(systematic=marks).sort_values("median", key=abs, ascending=False)
