import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from tests.methods.optimize.models import DECAY, RAMP, TIMES, WIDE, fit, line, noise, problem
from tests.methods.optimize.targets import Curve, decay, least_squares, polynomial, wave

QUIET = {"seed": 0, "progress": False, "workers": 1}


def ends(result, *level):
    return result.intervals(*level)[["lower", "upper"]].to_numpy(float)


def test_profiles_of_a_linear_model_are_its_parabolas():
    target = polynomial()
    mean, covariance = least_squares(target)
    result = si.profile(fit(target), level=0.9, **QUIET)
    half = stats.norm.ppf(0.95) * np.sqrt(np.diag(covariance))
    assert pytest.approx(np.array([mean - half, mean + half]), rel=1e-4) == ends(result).T
    curve = result.curve("b")
    assert curve.to_numpy() == pytest.approx((curve.index - mean[1]) ** 2 / covariance[1, 1] / 2, abs=1e-4)


def test_profiles_with_estimated_noise_give_students_intervals():
    result = fit(line(1 + 2 * TIMES + noise(0, 0.3)))
    assert ends(si.profile(result, ["a", "k"], **QUIET)) == pytest.approx(ends(result)[:2], rel=2e-3)


def test_a_skewed_profile_ends_where_the_likelihood_says():
    target = Curve(lambda theta: np.exp(-theta), [0.3], 0.1, k=si.Uniform(0, 20))
    expected = -np.log(0.3 + 0.1 * stats.norm.ppf([0.975, 0.025]))
    assert ends(si.profile(fit(target), **QUIET))[0] == pytest.approx(expected, rel=0.01)


def test_profiles_class_each_parameter():
    priors = dict.fromkeys(["k", "fast", "slow", "idle"], WIDE)
    target = Curve(lambda x: np.stack([x[:, 0], 1 / x[:, 1], x[:, 2]], axis=1), [1.0, 0, 0], 0.1, **priors)
    table = si.profile(fit(target), **QUIET).intervals()
    assert list(table["identifiability"]) == [
        "identifiable",
        "bounded below only",
        "bounded above only",
        "not identifiable",
    ]
    assert table["lower"]["fast"] == pytest.approx(1 / 0.196, rel=0.02)


def test_a_product_is_not_identifiable_although_bounds_end_its_profiles():
    result = si.profile(fit(decay(lambda a, b: a * b, k1=WIDE, k2=WIDE)), **QUIET)
    assert set(result.intervals()["identifiability"]) == {"not identifiable"}
    assert "determine only k1 * k2" in result.summary()
    assert result.path("k1").prod(axis=1).median() == pytest.approx(0.6, rel=1e-3)


def test_profiles_adopt_a_better_optimum():
    target = Curve(lambda k: np.hstack([k**2, 0.5 * k]), [1.0, 0.5], 0.9, k=si.Uniform(-3, 3))
    poor = fit(target, si.Multistart(0), start=[-1.0])
    result = si.profile(poor, **QUIET)
    assert poor.best["k"] < 0 and result.best["k"] == pytest.approx(1, abs=1e-3)
    assert "adopted" in result.summary()


def test_an_interval_spans_a_second_mode_beyond_a_barrier():
    target = Curve(lambda k: k**2, [1.0], 0.05, k=si.Uniform(-3, 3))
    assert ends(si.profile(fit(target), **QUIET))[0] == pytest.approx(
        np.array([-1, 1]) * 1.098**0.5, rel=2e-3
    )


def test_profiles_refuse_mistakes():
    with pytest.raises(si.Error, match="Did you mean 'amplitude'"):
        si.profile(fit(wave()), "amplitud")
    with pytest.raises(si.Error, match="takes a fit"):
        si.profile(wave())


def test_the_bootstrap_of_a_linear_model_has_its_covariance():
    target = polynomial()
    result = si.bootstrap(fit(target), 2000, **QUIET)
    mean, covariance = least_squares(target)
    sd = np.sqrt(np.diag(covariance))
    assert len(result.replicates) == 2000
    assert result.replicates.std().to_numpy() == pytest.approx(sd, rel=4 / np.sqrt(2 * 2000))
    # The standard error of a 2.5% quantile is 2.7 / sqrt(n) standard deviations.
    assert np.abs((ends(result) - mean[:, None]) / sd[:, None] - [-1.96, 1.96]).max() < 4 * 2.7 / np.sqrt(
        2000
    )


def test_the_bootstrap_of_estimated_noise_is_the_chi_square_interval():
    result = fit(line(1 + 2 * TIMES + noise(0, 0.3)))
    expected = result.best["sd"] * np.sqrt(16 / stats.chi2.ppf([0.975, 0.025], 14))
    assert ends(si.bootstrap(result, 2000, **QUIET))[2] == pytest.approx(expected, rel=0.06)


def test_the_bootstrap_claims_nothing_along_a_flat_direction():
    result = si.bootstrap(fit(decay(lambda a, b: a * b, k1=WIDE, k2=WIDE)), 40, **QUIET)
    assert ends(result).tolist() == [[1e-3, 1e3]] * 2


def test_the_bootstrap_keeps_the_uncertainty_of_a_prior():
    target = Curve(lambda x: x * [1, 0], [1.0, 0], 0.5, a=si.Normal(0, 0.5), idle=si.Normal(3, 2))
    spread = si.bootstrap(fit(target), 800, **QUIET).replicates.std().to_numpy()
    assert spread == pytest.approx([0.5 / 2**0.5, 2], rel=4 / np.sqrt(2 * 800))


@pytest.mark.slow
def test_intervals_cover_at_their_stated_rate():
    """Six points and estimated noise, where intervals from the normal quantile cover too rarely."""
    times, count, covered = np.linspace(0.3, 3, 6), 200, []
    for seed in range(count):
        values = 2 * np.exp(-0.6 * times) + noise(seed, 0.05, 6)
        target = problem(DECAY, "s * x", "sd", values, {"k": WIDE, "s": WIDE, "sd": WIDE}, times=times)
        result = fit(target, si.Multistart(0), start=[0.6, 2, 0.05])
        naive = result.best["k"] + stats.norm.ppf([0.1, 0.9]) * result.intervals()["sd"]["k"]
        profile = si.profile(result, "k", 0.8, **QUIET)
        bootstrap = si.bootstrap(result, 128, **QUIET | {"seed": seed})
        found = [ends(result, 0.8)[0], ends(profile)[0], ends(bootstrap, 0.8)[0], naive]
        covered.append([lower < 0.6 < upper for lower, upper in found])
    *rates, broken = np.mean(covered, axis=0)
    tolerance = 3 * np.sqrt(0.8 * 0.2 / count)
    assert rates == pytest.approx([0.8] * 3, abs=tolerance) and broken < 0.8 - tolerance


def test_local_sensitivities_match_the_closed_form():
    curve = np.exp(-0.6 * TIMES)
    result = si.sensitivity(fit(problem(DECAY, "s * x", "0.1", 3 * curve, {"k": WIDE, "s": WIDE})))
    assert result.derivatives["k"].to_numpy() == pytest.approx(-3 * TIMES * curve, rel=1e-3)
    assert result.relative["y0"].to_numpy() == pytest.approx(
        [-(0.6 * TIMES * curve).max() / curve[0], 1], rel=1e-3
    )


def test_sobol_indices_of_the_ishigami_function():
    priors = dict.fromkeys("kbc", si.Uniform(-np.pi, np.pi))
    formulas = ["sin(x) + 7 * sin(b)^2 + 0.1 * c^4 * sin(x)", "b"]
    target = problem(RAMP, formulas, "1", [0, 0], priors, times=[1.0])
    results = [si.sobol(target, **QUIET | {"seed": seed}) for seed in range(8)]
    truth = [[0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]]
    off = np.array([[result.first_order["y0"], result.total["y0"]] for result in results]) - truth
    # Over 200 seeds an index scatters by up to 0.005, so this is 4.5 standard errors of the mean of 8.
    assert np.abs(off.mean(axis=0)).max() < 0.008
    for result, own in zip(results, off, strict=True):
        assert np.abs(own).max() / 2 < result.error < 0.05
        assert result.total["y1"].to_numpy() == pytest.approx([0, 1, 0], abs=0.01)
    with pytest.raises(si.Error, match="power of 2"):
        si.sobol(target, 1000)


def test_sobol_indices_hold_no_estimate(tmp_path):
    result = si.sobol(line(1 + 2 * TIMES), 64, **QUIET)
    assert result.to_dict()["log_likelihood"] is None
    for call in (lambda: result.export(tmp_path / "model.xml"), lambda: si.profile(result)):
        with pytest.raises(si.Error, match="hold no estimates"):
            call()


@pytest.mark.parametrize("seed", range(3))
def test_rates_that_are_best_equal_have_intervals_and_a_product_stays_open(seed):
    """Two steps cannot rise as sharply as three, so the best fit has both rates the same."""
    chain = "x' = -a * x; y' = a * x - b * y; z' = b * y; x = 1; y = 0; z = 0; a = 1; b = 1"
    priors = dict.fromkeys("abcd", si.LogUniform(1e-2, 1e2))
    result = fit(problem(chain, "c * d * z", "0.01", stats.gamma(3, scale=0.5).cdf(TIMES), priors), seed=seed)
    table = result.intervals()
    assert result.best["a"] == pytest.approx(result.best["b"], rel=0.01)
    assert list(table["identifiability"]) == ["identifiable"] * 2 + ["not identifiable"] * 2

    def cost(apart):
        a, b = result.best["a"] * np.exp([apart, -apart])
        z = 1 - (b * np.exp(-a * TIMES) - a * np.exp(-b * TIMES)) / (b - a)
        return (((result.best["c"] * result.best["d"] * z - result.problem.measured) / 0.01) ** 2).sum() / 2

    curvature = 2 * (cost(0.02) - cost(0.01)) / (0.02**2 - 0.01**2)
    assert (table["sd"] / table["estimate"])[:2].tolist() == pytest.approx([curvature**-0.5] * 2, rel=0.05)


def test_the_bootstrap_spans_optima_that_fit_equally_well():
    """The data give only the square of b."""
    model = si.Model.from_antimony("x' = b; x = 0; b = 1")
    table = {"time": [1, 2], "y": [1.0, 4.0], "y_sd": [0.1, 0.1]}  # synthetic
    target = si.Problem(model, table, {"b": (-3, 3)}, observe={"y": "x^2"})
    result = si.bootstrap(fit(target, si.Multistart(0), start=[[1.0], [-1.0]]), 400, **QUIET)
    sd = 0.1 / np.hypot(2, 8)
    exact = np.array([-1, 1]) * (1 + 1.96 * sd)
    assert ends(result)[0] == pytest.approx(exact, abs=4 * 2.7 * sd / np.sqrt(200))
    assert result.intervals()["identifiability"]["b"] == "several optima"
    assert result.predict([1], ["x"]).bands().iloc[0, 1:].to_numpy() == pytest.approx(exact, abs=sd)


def test_the_bootstrap_reaches_beyond_its_outermost_refits():
    """With six points, Student's 99% interval spans 5.6 standard errors each way."""
    model, times = si.Model.from_antimony("x' = b; x = 1; b = 1"), np.arange(1.0, 7)
    values = 2 + 0.5 * times + noise(0, 0.3, 6)  # synthetic
    target = si.Problem(model, {"time": times, "x": values}, dict.fromkeys("bx", (-50, 50)))
    result, exact = si.bootstrap(fit(target), **QUIET), stats.linregress(times, values)
    sides = stats.t.ppf([0.005, 0.995], 4)
    # A quantile at 2.8 standard errors has an error of 0.2 of them, or 7%.
    assert ends(result, 0.99)[0] - exact.slope == pytest.approx(sides * exact.stderr, rel=0.25)
    band = result.predict([0]).bands(0.99).iloc[0, 1:].to_numpy()
    assert band - exact.intercept == pytest.approx(sides * exact.intercept_stderr, rel=0.02)
