import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from tests.methods.optimize.models import TIMES, fit, line, noise
from tests.methods.optimize.targets import polynomial
from tests.problem.variants import variant

QUIET = {"seed": 0, "progress": False, "workers": 1}


def pair(truth=(1, 2, 0.1), **priors):
    return fit(polynomial(terms=2, truth=truth)), fit(polynomial(truth=truth, **priors))


def test_criteria_follow_their_definitions():
    small, large = pair()
    result = si.compare({"line": small, "parabola": large})
    table, value, k = (
        result.criteria,
        np.array([small.log_likelihood, large.log_likelihood]),
        np.array([2, 3]),
    )
    assert table["AIC"].to_numpy() == pytest.approx(2 * k - 2 * value)
    assert table["AICc"].to_numpy() == pytest.approx(2 * k * 12 / (11 - k) - 2 * value)
    assert table["BIC"].to_numpy() == pytest.approx(k * np.log(12) - 2 * value)
    assert table["BIC weight"]["line"] == pytest.approx(1 / (1 + np.exp(np.diff(value)[0]) / 12**0.5))
    assert result.winner == "line" and "No model is a clear winner." in result.verdict()
    assert si.compare(dict(zip("ab", pair((1, 2, 1)), strict=True))).winner == "b"


def test_fits_to_different_data_are_refused():
    one, other = fit(polynomial(seed=0)), fit(polynomial(seed=1))
    with pytest.raises(si.Error, match="different data"):
        si.compare({"a": one, "b": other})
    with pytest.raises(si.Error, match="different data"):
        si.likelihood_ratio_test(one, other, 20)


def test_the_same_data_in_another_order_are_matched():
    target = line(1 + 2 * TIMES + noise(0, 0.3), sd="0.3")
    shuffled = variant(target, measurements=target.description.measurements[::-1].reset_index(drop=True))
    result = si.likelihood_ratio_test(fit(target), fit(shuffled), 19, **QUIET)
    assert np.abs(result.simulated).max() < 1e-3 and result.p_value == 1


def test_the_test_of_nested_linear_models_is_the_z_test():
    small, large = pair()
    z = large.best["c"] / large.intervals()["sd"]["c"]
    assert si.likelihood_ratio_test(small, large).p_value == pytest.approx(
        2 * stats.norm.sf(abs(z)), rel=1e-5
    )
    with pytest.raises(si.Error, match="not nested"):
        si.likelihood_ratio_test(large, small)


def test_its_bootstrap_has_the_chi_square_distribution():
    simulated = si.likelihood_ratio_test(*pair(), replicates=400, **QUIET).simulated
    assert len(simulated) == 400
    assert stats.kstest(simulated, stats.chi2(1).cdf).pvalue > 0.01
    assert stats.kstest(simulated, stats.chi2(2).cdf).pvalue < 1e-6


def test_on_a_boundary_the_bootstrap_halves_the_p_value():
    fits = pair(c=si.Uniform(0, 20))
    half = si.likelihood_ratio_test(*fits).p_value / 2
    found = si.likelihood_ratio_test(*fits, replicates=600, **QUIET).p_value
    assert found == pytest.approx(half, abs=3 * np.sqrt(half * (1 - half) / 600)) and found < 1.5 * half


def test_with_estimated_noise_the_test_of_nested_linear_models_is_the_f_test():
    times = np.arange(1.0, 8)
    data = {"time": times, "x": 2 + 0.1 * times + noise(0, 0.3, 7)}  # synthetic
    model = si.Model.from_antimony("x' = b + 2 * c * time; x = 1; b = 0; c = 0")
    whole = si.Problem(model, data, dict.fromkeys("xbc", (-50, 50)))
    errors = [np.linalg.lstsq(np.vander(times, terms), data["x"])[1][0] for terms in (1, 3)]
    result = si.likelihood_ratio_test(fit(whole.fix({"b": 0, "c": 0})), fit(whole))
    assert result.p_value == pytest.approx(stats.f.sf((errors[0] / errors[1] - 1) * 4 / 2, 2, 4), rel=1e-3)
    assert result.p_value > 1.5 * stats.chi2.sf(result.statistic, 2) and "F(2, 4)" in result.verdict()[2]


def test_a_model_that_its_range_holds_back_is_named():
    small, large = pair((1, 2, 1), c=si.Uniform(-0.01, 0.01))
    sentence = "ON A BOUND, so a wider range may change the verdict: {} (c)."
    assert sentence.format("b") in si.compare({"a": small, "b": large}).verdict()
    assert sentence.format("the alternative") in si.likelihood_ratio_test(small, large).verdict()
    assert "BOUND" not in si.compare(dict(zip("ab", pair(), strict=True))).summary()


@pytest.mark.parametrize(("slope", "is_named"), [(2.0, True), (-1.0, False)])
def test_a_mechanism_on_a_bound_is_named_unless_it_tends_to_be_off(slope, is_named):
    model = si.Model.from_antimony("x' = b; x = 1; b = 0.1")
    problem = si.Problem(
        model, {"time": TIMES, "x": 1 + slope * TIMES, "x_sd": 1 + 0 * TIMES}, {"b": (0.01, 1)}
    )
    assert ("'with b' (b)" in si.compare(problem.variants({"b": 0}), **QUIET).summary()) == is_named
