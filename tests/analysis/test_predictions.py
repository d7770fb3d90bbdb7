from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.analysis.predictions import PredictionRecord
from sbml_infer.report.layout import Layout
from tests.methods.mcmc import line
from tests.problem.variants import variant

Z = stats.norm.ppf(0.95)
DRAWS = 8000
ERROR = 4 * np.sqrt(0.05 * 0.95 / DRAWS) / stats.norm.pdf(Z)  # of a normal 5% quantile, in its SD


def along_series(posterior, times=61, draws=1000):
    grid, _ = Layout(posterior.problem.description).grid(posterior.problem, times, doses=0)
    return PredictionRecord.of(posterior, grid, draws)


@pytest.fixture(scope="module")
def exact():
    return line.particles(
        line.problem(), np.random.default_rng(1).multivariate_normal(line.MEAN, line.COVARIANCE, DRAWS)
    )


@pytest.mark.parametrize("dose", [1, 3])
def test_both_bands_match_the_closed_form_at_any_dose(exact, dose):
    bands = exact.predict([9, 0.5], values={"dose": dose}, draws=DRAWS).bands().loc["x"]
    for time, row in bands.iterrows():
        design = np.array([1, dose * time])
        mean, variance = design @ line.MEAN, design @ line.COVARIANCE @ design
        for kind, sd in (("credible", np.sqrt(variance)), ("predictive", np.sqrt(variance + line.SD**2))):
            ends = row[[f"{kind} lower", f"{kind} upper"]].tolist()
            assert ends == pytest.approx([mean - Z * sd, mean + Z * sd], abs=ERROR * sd)


def test_an_output_that_was_not_measured_has_no_predictive_band(exact):
    bands = exact.predict([1, 2], ["2 * x", "x"]).bands(0.5)
    assert bands.loc["2 * x", "credible upper"].tolist() == pytest.approx(
        2 * bands.loc["x", "credible upper"]
    )
    assert bands["predictive upper"].isna().tolist() == [True, True, False, False]


def test_two_sources_share_an_observable_but_not_their_box_draper_noise():
    truth = 1 + 2 * line.TIMES
    errors = {"careful": 0.01 * np.array([1, -1, 0, 1, -1]), "biased": np.full(5, 1.0)}
    data = pd.concat(
        pd.DataFrame({"observable": "x", "series": name, "time": line.TIMES, "value": truth + error})
        for name, error in errors.items()
    )
    posterior = line.particles(
        line.problem(data, noise=si.BoxDraper(2, 0.05)), np.tile([1.0, 2.0], (DRAWS, 1))
    )
    bands = along_series(posterior, times=3, draws=DRAWS).bands()
    marks = posterior.tables()["Normalised error by series"]["systematic"]
    for name, error in zip(bands.index.unique("series"), errors.values(), strict=True):
        scale = np.sqrt((error @ error + 2 * 0.05**2) / 7)
        half = (bands.loc[name, "predictive upper"] - bands.loc[name, "predictive lower"]) / 2
        assert half.tolist() == pytest.approx([scale * stats.t.ppf(0.95, 7)] * len(half), rel=0.06)
        assert marks[name] == ("model too low" if error.min() > 0 else "no")


def test_an_sd_for_each_row_is_interpolated_along_the_curve():
    problem = line.problem(line.DATA.assign(sd=[1, 1, 1, 1, 9]))
    bands = along_series(line.particles(problem, np.tile(line.MEAN, (DRAWS, 1))), draws=DRAWS).bands()
    times = bands.index.get_level_values("time")
    half = (bands["predictive upper"] - bands["predictive lower"]) / 2
    assert len(times) > 50
    assert half.tolist() == pytest.approx(Z * np.interp(times, [3, 4], [1, 9]), rel=ERROR)


def test_a_series_across_conditions_is_predicted_point_by_point():
    problem = line.problem(line.DATA.assign(dose=[1, 1, 1, 2, 2]), set={"dose": "dose"})
    problem = variant(problem, measurements=problem.description.measurements.assign(series="all"))
    medians = along_series(line.particles(problem, np.tile([0.0, 1.0], (50, 1))), 1).bands()["median"]
    assert medians.tolist() == pytest.approx([0, 1, 2, 6, 8])


def test_rhat_of_predictions_falls_as_the_chains_forget_their_starts(exact):
    chains = exact.theta.reshape(4, -1, 2).copy()
    chains[0, :100, 1] += 1
    posterior = replace(exact, chains=chains, steps=np.arange(1, 2001))
    table = posterior.predict([0, 4], draws=DRAWS).rhat_by_step()
    assert table.loc[("x", 4), 200] > 1.2 > 1.02 > table.loc[("x", 4), 2000]
    assert (table.loc[("x", 0)] < 1.02).all()


def test_draws_on_which_the_solver_fails_are_counted():
    model = si.Model.from_antimony("species x = 1; x' = k * x^2; k = 0.01")
    problem = si.Problem(model, line.DATA, {"k": si.Uniform(0, 0.1)})
    prediction = line.particles(problem, np.repeat([[0.01], [0.09]], [150, 50], axis=0)).predict([20])
    assert "failed on 25.0%" in repr(prediction)
    assert prediction.bands()["median"].item() == pytest.approx(1 / 0.8, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["slop"]}, "slope"),
        ({"values": {"Dose": 1}}, "dose"),
        ({"times": []}, "nothing to predict"),
    ],
)
def test_mistakes_get_a_message(exact, options, message):
    with pytest.raises(si.Error, match=message):
        exact.predict(**options)
