"""Censored values and counts against SciPy, far in the tails too."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad
from scipy.special import logsumexp

import sbml_infer as si
from sbml_infer.problem.censoring import Censored, scores_within
from sbml_infer.problem.counts import NEGATIVE_BINOMIAL, POISSON
from sbml_infer.problem.noise import LAPLACE, NORMAL

INF = np.inf
# Each with SciPy's distribution, and a typical width.
CONTINUOUS = {
    "normal": (NORMAL, stats.norm, 2.0),
    "laplace": (LAPLACE, stats.laplace, 2.0),
    "student": (si.StudentT(3), lambda m, w: stats.t(3, m, w), 2.0),
}
COUNTS = {
    "poisson": (POISSON, lambda m, w: stats.poisson(m), 1.0),
    "negative-binomial": (NEGATIVE_BINOMIAL, lambda m, w: stats.nbinom(1 / w, 1 / (1 + m * w)), 0.05),
    "binomial": (si.Binomial(4000), lambda m, w: stats.binom(4000, m / 4000), 4000.0),
}
ALL = CONTINUOUS | COUNTS
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a problem silences these


def one(*numbers):
    return [np.array([float(x)]) for x in numbers]


def log_probability(name, lower, upper, m, width):
    truth = ALL[name][1](m, width)
    if name in COUNTS:
        return logsumexp(truth.logpmf(np.arange(max(lower, 0), min(upper + 1, 30_000))))
    if name == "laplace" and not lower < m < upper:  # SciPy's tails underflow
        near, far = sorted(abs(np.array([lower, upper]) - m) / width)
        return logsumexp([-near, -far], b=[0.5, -0.5])
    ends = truth.logsf([lower, upper]) if lower > m else truth.logcdf([upper, lower])
    return logsumexp(ends, b=[1, -1])


def slopes(function, m, width):
    steps = 1e-5 * np.diag([min(m, 1), width])
    return [(function(m + a, width + b) - function(m - a, width - b)) / (2 * (a + b)) for a, b in steps]


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    ("lower", "upper"), [(-INF, 4), (-INF, 900), (30, INF), (1500, INF), (3, 9), (800, 820)]
)
def test_a_range_counts_as_its_probability(name, lower, upper):
    family, _, width = ALL[name]
    censored = Censored(family, *one(lower, upper))
    for m in (0.01, 5.5, 40, 810.5, 3000):
        arguments = one(np.clip(0, lower, upper), m, width)
        expected = log_probability(name, lower, upper, m, width)
        assert censored.log_density(*arguments) == pytest.approx(expected, rel=1e-6, abs=1e-9)
        by_m, by_width = slopes(lambda *x: log_probability(name, lower, upper, *x), m, width)
        found = censored.score(*arguments)
        assert found[0] == pytest.approx(by_m, rel=1e-4, abs=1e-4)
        assert name == "binomial" or found[1] == pytest.approx(by_width, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("nu", "t"), [(500, 80), (500, 1000), (1e4, 40)])
def test_a_tail_of_students_t_outlasts_its_underflow(nu, t):
    lead = stats.t.logpdf(t, nu)
    expected = lead + np.log(quad(lambda x: np.exp(stats.t.logpdf(x, nu) - lead), t, 2 * t)[0])
    assert si.StudentT(nu).log_tails(*one(t, 0, 1))[1] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("name", COUNTS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(y=st.integers(0, 4000), decades=st.floats(-6, 3.5))
def test_a_count_has_the_probability_and_slopes_of_scipy(name, y, decades):
    (family, truth, width), m = COUNTS[name], 10**decades
    assert family.log_density(*one(y, m, width)) == pytest.approx(truth(m, width).logpmf(y), 1e-6, 1e-9)
    if m > 1e-3:  # below, SciPy's own rounding spoils the differences
        expected = slopes(lambda *x: truth(*x).logpmf(y), m, width)
        assert np.ravel(family.score(*one(y, m, width))) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", COUNTS)
def test_a_mean_of_zero_gives_only_zero_and_a_failed_row_no_count(name):
    family, _, width = COUNTS[name]
    for m in (0, -1e-12):
        assert family.log_density(*one(0, m, width)) == 0 and family.log_density(*one(1, m, width)) == -INF
        assert family.score(*one(0, m, width))[0] == pytest.approx(-1)
    assert np.isnan(family.log_density(*one(0, -1, width)))
    drawn = family.draw(np.array([0, np.nan, -1]), np.full(3, width), np.random.default_rng(0))
    np.testing.assert_array_equal(drawn, [0, np.nan, np.nan])


@pytest.mark.parametrize(("m", "dispersion"), [(0.3, 1e-3), (5, 0.2), (300, 0.01), (300, 5)])
def test_the_information_on_a_dispersion_is_the_variance_of_its_score(m, dispersion):
    y, truth = np.arange(60_000.0), COUNTS["negative-binomial"][1]
    score = (truth(m, dispersion * 1.0001).logpmf(y) - truth(m, dispersion * 0.9999).logpmf(y)) / 2e-4
    expected = truth(m, dispersion).pmf(y) @ (score / dispersion) ** 2
    assert NEGATIVE_BINOMIAL.information(*one(0, m, dispersion))[1] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("limit", [None, 6])
def test_draws_have_the_information_as_the_covariance_of_their_scores_and_normal_residuals(name, limit):
    (family, _, width), count, rng = ALL[name], 8000, np.random.default_rng(0)
    if limit:
        family = Censored(family, *one(-INF, limit))
    m, width = np.full((count, 1), 6.3), np.full((count, 1), width)
    y = family.draw(m, width, rng)
    by_m, by_width = family.score(y, m, width)
    products = [by_m**2] if name in ("poisson", "binomial") else [by_m**2, by_width**2, by_m * by_width]
    for product, weight in zip(products, family.weights(y[:1], m[:1], width[:1], False), strict=False):
        expected = 0 if weight is None else weight.item()
        assert abs(product.mean() - expected) < 4 * product.std() / np.sqrt(count) + 0.01 * abs(expected)
    p_values = [
        stats.kstest(scores_within(family, y, mean, width, rng.random(y.shape))[:, 0], "norm").pvalue
        for mean in (m, 1.1 * m)
    ]
    assert p_values[0] > 1e-4 > p_values[1]
