"""Synthetic populations, and their likelihoods by other means than the package's."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import sbml_infer as si

QUIET = {"seed": 1, "workers": 1, "progress": False}
LINE = si.Model.from_antimony("x' = b; x = 1; b = 1")
WIDE = {"x": si.Uniform(-20, 20), "b": si.Uniform(-20, 20)}
DECAY = si.Model.from_antimony("A' = -k * A; A = 10; k = 0.5")


def lines(count=12, spreads=(1.0, 0.5), sd=0.4, seed=0):
    """Each individual has its own times, and from two to five of them."""
    rng, rows = np.random.default_rng(seed), []
    for name in range(count):
        start, slope = np.array([3, -1]) + spreads * rng.standard_normal(2)
        times = np.sort(rng.uniform(0, 4, rng.integers(2, 6)))
        rows += [(f"p{name}", t, start + slope * t + sd * rng.standard_normal()) for t in times]
    return pd.DataFrame(rows, columns=["who", "time", "x"])


def of_lines(table, **options):
    return si.Problem(LINE, table, WIDE, **{"individuals": "who", "vary": ["x", "b"]} | options)


def each_line(table, values):
    """Each individual's design, data and their covariance. Then the covariance of the effects."""
    spreads, rho = np.array([values["omega_x"], values.get("omega_b", 0)]), values.get("rho_x_b", 0)
    among = np.outer(spreads, spreads) * [[1, rho], [rho, 1]]
    for _, own in table.groupby("who", sort=False):
        design = np.column_stack([np.ones(len(own)), own["time"]])
        covariance = design @ among @ design.T + values["sd_x"] ** 2 * np.eye(len(own))
        yield design, own["x"].to_numpy(), covariance, among


def exact(table, values):
    mean = [values["x"], values["b"]]
    return sum(stats.multivariate_normal.logpdf(y, z @ mean, v) for z, y, v, _ in each_line(table, values))


def decays(count, spread, sd, seed=0):
    """One late point for each individual, so that what it says of the rate is far from normal."""
    rng = np.random.default_rng(seed)
    times, rates = rng.uniform(2, 6, count), 0.5 * np.exp(spread * rng.standard_normal(count))
    values = 10 * np.exp(-rates * times) + sd * rng.standard_normal(count)
    return pd.DataFrame({"ID": np.arange(count), "time": times, "A": values})


def by_quadrature(table, k, spread, sd, limit=-np.inf):
    z = np.linspace(-6, 6, 601)
    predicted = 10 * np.exp(-np.outer(table["time"], k * np.exp(spread * z)))
    y = table["A"].to_numpy()[:, None]
    terms = np.where(y < limit, stats.norm.logcdf(limit, predicted, sd), stats.norm.logpdf(y, predicted, sd))
    return (logsumexp(terms - z**2 / 2, axis=1) - logsumexp(-(z**2) / 2)).sum()
