"""A seeded share of the coverage study, and a band that has to span two optima. The data are synthetic."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si

STUDY = Path(__file__).parents[2] / "benchmarks" / "prediction_coverage.py"
SETS = 40


@pytest.mark.slow
def test_bands_cover_the_truth_where_a_parameter_is_not_identifiable():
    """At 50%, few data sets tell a band that is too wide, as well as one that is too narrow."""
    study = runpy.run_path(str(STUDY))
    truth, inside = np.concatenate(study["chain"](np.array([1, 16]))), []
    for seed in range(SETS):
        problem = study["CASES"]["only k1 * f identifiable"].problem(np.random.default_rng(seed))
        fit = si.fit(problem, si.Multistart(starts=8), seed=seed, progress=False, workers=1)
        bands = fit.predict([1, 16], ["A", "B"]).bands(0.5)
        inside.append((bands["lower"] <= truth) & (truth <= bands["upper"]))
    low, high = stats.binom.interval(0.995, SETS, 0.5)
    assert pd.DataFrame(inside).sum().between(low, high).all()


def test_a_band_spans_both_optima_where_two_rates_can_trade_places():
    model = si.Model.from_antimony("species A = 1, B = 0; A -> B; k1 * A; B -> ; k2 * B; k1 = 1; k2 = 1")
    times = np.array([0.25, 0.5, 1, 2, 4, 8])
    data = pd.DataFrame({"time": times, "B": np.exp(-0.5 * times) - np.exp(-2 * times), "B_sd": 0.002})
    problem = si.Problem(model, data, {"k1": (0.1, 10), "k2": (0.1, 10), "A": (0.1, 10)})
    fit = si.fit(problem, si.Multistart(starts=16), seed=1, progress=False, workers=1)
    _, lower, upper = fit.predict([0], "A").bands().iloc[0]
    assert 0.7 < lower < 1.5 / 2 and 1.5 / 0.5 < upper < 3.2
