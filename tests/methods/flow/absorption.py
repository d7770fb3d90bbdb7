"""A dose that is absorbed and eliminated. The two rates can trade places. The data are synthetic."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp

import sbml_infer as si

HOURS = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24])
MODEL = "species G=100, A=0; G->A; ka*G; A->; ke*A; ka=1; ke=0.1; V=10; C:=A/V"
SD = 0.05
VOLUME = si.LogNormal(np.log(8), 1)


def amount(ka, ke):
    return 100 * ka / (ka - ke) * (np.exp(-ke * HOURS) - np.exp(-ka * HOURS))


DATA = amount(1.5, 0.15) / 10 * np.exp(SD * np.random.default_rng(0).normal(size=10))


@cache
def problem(volume=VOLUME):
    table, priors = pd.DataFrame({"time": HOURS, "C": DATA}), {"k*": (1e-3, 1e2), "V": volume}
    return si.Problem(si.Model.from_antimony(MODEL), table, priors, noise="lognormal", set={"sd_C": SD})


def flipped_share():
    """The posterior probability that ka is below ke."""
    main, flipped = _log_masses()
    return expit(flipped - main)


def log_evidence():
    constant = -5 * np.log(2 * np.pi * SD**2) - np.log(DATA).sum() - 2 * np.log(np.log(1e5))
    return logsumexp(_log_masses()) + 3 * np.log(0.01) + constant


def _log_masses():
    """From a grid about each mode, but for a constant."""
    masses = []
    for centre in ((1.44, 0.154, 9.7), (0.154, 1.44, 1.04)):
        a, b, v = (np.log(x) + np.linspace(-0.3, 0.3, 61) for x in centre)
        errors = np.log(amount(np.exp(a)[:, None, None], np.exp(b)[:, None]) / DATA)[..., None] - v
        masses.append(logsumexp(-(errors**2).sum(axis=2) / (2 * SD**2) + stats.norm.logpdf(v, np.log(8), 1)))
    return masses
