import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from tests.methods.optimize.models import DECAY, TIMES, WIDE, fit, line, noise, problem
from tests.methods.optimize.targets import decay, least_squares, polynomial

LINEAR = si.Uniform(0, 3)


def test_intervals_match_the_closed_form():
    target = polynomial()
    mean, covariance = least_squares(target)
    table, half = fit(target).intervals(0.9), stats.norm.ppf(0.95) * np.sqrt(np.diag(covariance))
    assert (
        pytest.approx(np.array([mean - half, mean + half]), rel=1e-6)
        == table[["lower", "upper"]].to_numpy().T
    )


def test_estimated_noise_gives_students_intervals():
    values = 1 + 2 * TIMES + noise(0, 0.3)
    expected = stats.linregress(TIMES, values)
    half = stats.t.ppf(0.975, 14) * expected.stderr
    found = fit(line(values)).intervals().loc["k", ["lower", "upper"]].to_numpy(float)
    assert found == pytest.approx([expected.slope - half, expected.slope + half], rel=1e-5)


@pytest.mark.parametrize(
    ("rate", "prior", "formula"),
    [
        (lambda a, b: a * b, WIDE, "k1 * k2"),
        (lambda a, b: a * b, LINEAR, "k1 * k2"),
        (lambda a, b: a / b**2, WIDE, "k1 / k2^2"),
        (lambda a, b: a + b, LINEAR, "k1 + k2"),
    ],
)
def test_the_combination_that_matters_is_named(rate, prior, formula):
    result = fit(decay(rate, k1=prior, k2=prior))
    assert f"Of k1, k2, the data determine only {formula}." in result.verdict()
    assert set(result.intervals()["identifiability"]) == {"not identifiable"}


@pytest.mark.parametrize(
    ("rate", "start", "formula"),
    [(lambda a, b: a + b, [0.302, 0.298], "k1 + k2"), (lambda a, b: a * b, [0.78, 0.6 / 0.78], "k1 * k2")],
)
def test_a_sum_and_a_product_are_told_apart_where_their_slopes_nearly_agree(rate, start, formula):
    result = fit(decay(rate, k1=LINEAR, k2=LINEAR), si.Multistart(0), start=start)
    assert f"Of k1, k2, the data determine only {formula}." in result.verdict()


def test_a_product_of_rates_in_a_model_leaves_the_other_parameters_determined():
    values = 3 * np.exp(-0.6 * TIMES) + noise(0, 0.02)
    priors = {"k1": WIDE, "k2": WIDE, "s": WIDE}
    product = fit(problem("x' = -k1 * k2 * x; x = 1; k1 = 1; k2 = 1", "s * x", "0.02", values, priors))
    single = fit(problem(DECAY, "s * x", "0.02", values, {"k": WIDE, "s": WIDE}))
    assert "determine only k1 * k2" in product.summary()
    assert product.intervals()["sd"]["s"] == pytest.approx(single.intervals()["sd"]["s"], rel=1e-3)
    assert "every parameter is identifiable" in single.summary() and "Sloppy" not in single.summary()


def test_a_parameter_that_a_bound_stops_is_named():
    result = fit(decay(lambda k: k, k=si.Uniform(0.7, 2)))
    assert result.intervals()["identifiability"]["k"] == "bounded above only"
    assert "On a bound, so a wider range may fit better: k." in result.verdict()


def test_the_stiff_direction_has_the_large_eigenvalue():
    spectrum = fit(decay(lambda a, b: a * b, k1=WIDE, k2=WIDE)).spectrum()
    assert spectrum.index[0] > 1e3 > 1e-6 > spectrum.index[1]
    assert abs(spectrum.iloc[0].sum()) == pytest.approx(2**0.5)


def test_a_series_that_the_model_cannot_follow_is_named():
    times = np.linspace(0.1, 4, 40)
    values = np.exp(-0.6 * times) + noise(0, 0.02, (2, 40)) + [0 * times, 0.1 * np.sin(3 * times)]
    result = fit(problem(DECAY, ["x", "x"], ["0.02", "sd"], values, {"k": WIDE, "sd": WIDE}, times=times))
    assert "The fit misses these series by more than their noise explains: y1." in result.verdict()


def test_a_level_in_percent_is_refused():
    with pytest.raises(si.Error, match=r"give 0\.95"):
        fit(polynomial()).intervals(95)


def test_with_no_point_to_spare_for_the_noise_nothing_is_claimed():
    result = fit(
        problem(DECAY, "s * x", "sd", [1, 0.5], {"k": WIDE, "s": WIDE, "sd": WIDE}, times=[1.0, 2.0])
    )
    assert set(result.intervals()["identifiability"]) == {"not identifiable"}
    assert "the noise is unknown" in result.summary()
