"""Every basin that a search found must reach the sampler, however often the best one was repeated."""

import numpy as np
import pytest
from scipy.special import logsumexp

import sbml_infer as si
from sbml_infer.methods.survey import competitive


def test_repeats_of_the_best_end_oust_no_other_basin():
    basin = np.random.default_rng(0).permutation(np.repeat(range(5), [1500, 1500, 1500, 1, 50]))
    rows = competitive(np.array([0, 1e-9, 0.6, 5, 100])[basin], size=3)
    assert len(rows) == 1000 and {*basin[rows]} == {0, 1, 2, 3} and (np.diff(basin[rows]) >= 0).all()


def test_a_broad_mode_that_fits_worse_keeps_its_half_of_the_posterior():
    t, sd = np.linspace(0, 20, 41), 0.25
    y = 0.6 * np.exp(-(((t - 6) / 3) ** 2)) + 2.15 * np.exp(-(((t - 15.2) / 0.35) ** 2))
    y += sd * np.random.default_rng(5).standard_normal(41)
    model = si.Model.from_antimony("m = 1; w = 1; a = 1; z' = -z; z = 1; y := a * exp(-((time - m) / w)^2)")
    priors = {"m": (0, 20), "w": (0.1, 10), "a": si.Normal(0, 3)}
    problem = si.Problem(model, {"time": t, "y": y, "y_sd": [sd] * 41}, priors)
    posterior = si.sample(problem, seed=5, progress=False)

    # A grid over m and w, with the height integrated out.
    m, w = (np.arange(400) + 0.5) / 20, 10 ** ((np.arange(60) + 0.5) / 30 - 1)
    shape, z = 3 / sd * np.exp(-(((t - m[:, None, None]) / w[:, None]) ** 2)), y / sd
    spread = 1 + (shape**2).sum(axis=-1)
    logs = -(np.log(spread) + z @ z - (shape @ z) ** 2 / spread + 41 * np.log(2 * np.pi * sd**2)) / 2
    share = np.exp(logsumexp(logs[m < 10]) - logsumexp(logs))
    assert posterior.converged and (posterior.draws["m"] < 10).mean() == pytest.approx(share, abs=0.06)
    assert posterior.log_evidence == pytest.approx(logsumexp(logs) - np.log(logs.size), abs=0.08)
