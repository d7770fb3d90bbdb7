"""Censored values, counts and relative data in fits and posteriors. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from benchmarks.measurements import censored_coverage

QUIET = {"seed": 0, "workers": 1, "progress": False}
LEVEL = si.Model.from_antimony("x' = 0; x = 1")
RISE = si.Model.from_antimony("x' = u - k * x; x = 0; k = 1; u = 1")


def test_an_interval_counts_that_censoring_ties_a_mean_to_its_sd():
    values = np.random.default_rng(0).normal(0, 1, 2000)
    table = pd.DataFrame({"time": 1, "x": values})
    problem = si.Problem(LEVEL, table, {"x": (-5, 5)}, limits=0.8, engine="roadrunner")
    fit = si.fit(problem, si.Multistart(2), **QUIET)
    best = stats.norm.fit(stats.CensoredData.left_censored(np.maximum(values, 0.8), values < 0.8))
    assert fit.best.tolist() == pytest.approx(best, abs=1e-3)

    def cost(step):
        at = stats.norm(*best + 1e-3 * step)
        return -at.logpdf(values[values >= 0.8]).sum() - (values < 0.8).sum() * at.logcdf(0.8)

    steps = np.eye(2)
    hessian = [
        [(cost(a + b) - cost(a - b) - cost(b - a) + cost(-a - b)) / 4e-6 for a in steps] for b in steps
    ]
    # Without the coupling, both variances would be a third of these.
    np.testing.assert_allclose(fit.covariance(), np.linalg.inv(hessian), rtol=0.03)


def test_a_control_follows_the_time_of_a_prediction_also_from_a_run_folder(tmp_path):
    model = si.Model.from_antimony("x' = -k * u * x; x = 1; k = 1; u = 1")
    table = pd.DataFrame({"time": [1, 2, 3], "u": 2, "x": np.exp(-0.5 * np.arange(1, 4)), "x_sd": 0.01})
    problem = si.Problem(model, table, {"k": (0.1, 2)}, relative_to={"x": {"u": 1}}, engine="roadrunner")
    si.fit(problem, si.Multistart(2), out=tmp_path, **QUIET)
    found = si.load(tmp_path).predict([0.3, 5], ["x"]).bands().iloc[:, 0]
    assert found.tolist() == pytest.approx(np.exp(-0.5 * np.array([0.3, 5])), rel=1e-3)


def test_courses_with_a_measured_control_at_each_time_are_drawn_as_courses():
    table = pd.DataFrame({"time": [1, 2, 3] * 3, "u": np.repeat([1, 2, 4], 3), "x_sd": 0.1})
    problem = si.Problem(
        RISE, table.assign(x=table["u"]), ["k"], relative_to={"x": {"u": 1}}, engine="roadrunner"
    )
    [axes] = si.Fit.at(problem, np.array([1, 0.8, 1.1, 1.2])).plot("curves").axes
    curves = [y[1:] for y in (line.get_ydata() for line in axes.lines) if len(y) > 9]
    assert [(y.min(), y.max()) for y in curves] == [pytest.approx((u, u), 1e-3) for u in (1, 2, 4)]


def test_a_dose_response_is_drawn_over_its_doses():
    doses = [100, 0, 0.1, 10]
    problem = si.Problem(RISE, pd.DataFrame({"u": doses, "x": 1}), ["k"], time=1, engine="roadrunner")
    [axes] = si.Fit.at(problem, problem.nominal).plot("curves").axes
    assert (axes.get_xlabel(), axes.get_xscale()) == ("u", "symlog")
    x, y = axes.lines[-1].get_data()
    assert {*doses} <= {*x}
    np.testing.assert_allclose(y, x * (1 - np.exp(-1)), 1e-4)


def test_a_ratio_that_is_undefined_at_the_start_is_predicted_after_it():
    table = pd.DataFrame({"time": [1, 2], "u": 2, "x": 2, "x_sd": 0.1})
    problem = si.Problem(RISE, table, ["k"], relative_to={"x": {"u": 1}}, engine="roadrunner")
    prediction = si.Fit.at(problem, problem.nominal).predict([0, 1])
    np.testing.assert_allclose(prediction.bands(), [[np.nan] * 3, [2] * 3], 1e-3)
    assert prediction.failed == 0


@pytest.mark.parametrize("option", [{"relative_to": 0}, {"noise": "proportional"}])
def test_a_point_that_no_values_can_explain_is_named(option):
    table = pd.DataFrame({"time": [0, 1, 2], "x": [1, 2, 3]})
    with pytest.raises(si.Error, match=r"No values have a likelihood.* for x at time"):
        si.fit(si.Problem(RISE, table, ["k"], engine="roadrunner", **option), **QUIET)


@pytest.mark.slow
def test_a_part_of_the_noise_that_refits_lose_gets_no_absurd_upper_end():
    time = np.linspace(0.2, 3, 20)
    table = pd.DataFrame({"time": time, "x": -np.expm1(-time) + np.random.default_rng(3).normal(0, 0.03, 20)})
    fit = si.fit(si.Problem(RISE, table, ["k"], noise="combined"), si.Multistart(8), **QUIET)
    sd = si.bootstrap(fit, 200, **QUIET).intervals().loc["sd_x"]
    assert sd["lower"] < sd["estimate"] < sd["upper"] < 0.1


@pytest.mark.slow
def test_the_posterior_and_evidence_of_censored_counts_equal_quadrature(tmp_path):
    table = pd.DataFrame({"time": 1, "x": [4, "<3", 6, "<3", "<3", ">7"]})
    prior, x = stats.gamma(2, scale=2), np.linspace(1e-3, 20, 4000)
    problem = si.Problem(LEVEL, table, {"x": prior}, noise="poisson")
    at = stats.poisson(x)
    density = prior.pdf(x) * at.pmf(4) * at.pmf(6) * at.cdf(2) ** 3 * at.sf(7)
    mean = density @ x / density.sum()
    sd = np.sqrt(density @ (x - mean) ** 2 / density.sum())

    si.sample(problem, si.TemperedSmc(), out=tmp_path, **QUIET)
    posterior = si.load(tmp_path)
    error = 4 * posterior.log_evidence_error + 1e-3
    assert abs(posterior.log_evidence - np.log(np.trapezoid(density, x))) < error < 0.2
    assert posterior.draws["x"].mean() == pytest.approx(mean, abs=4 * sd / np.sqrt(posterior.ess["x"]))
    new = posterior.predict([1]).noisy
    assert (new % 1 == 0).all() and new.mean() == pytest.approx(mean, abs=4 * np.sqrt((mean + sd**2) / 400))
    assert {line.get_marker() for line in posterior.plot("bands").axes[0].lines} >= {"o", "v", "^"}


@pytest.mark.slow
def test_intervals_cover_the_truth_with_half_of_the_points_censored():
    count, method = 40, si.Multistart(2)
    found = pd.DataFrame([censored_coverage(seed, "normal", method, "roadrunner") for seed in range(count)])
    assert (found["censored"].sum() >= stats.binom.ppf(0.001, count, 0.95)).all()
