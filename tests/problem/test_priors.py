import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import sbml_infer as si
from sbml_infer.problem.priors import Improper, as_prior, named_prior, truncated

PAIRS = [
    (si.Uniform(-1, 3), stats.uniform(-1, 4)),
    (si.LogUniform(0.01, 10), stats.loguniform(0.01, 10)),
    (si.Normal(1, 2), stats.norm(1, 2)),
    (si.Normal(1, 2, 0, 3), stats.truncnorm(-0.5, 1, 1, 2)),
    (si.Normal(0, 1, 9, 12), stats.truncnorm(9, 12)),
    (si.LogNormal(0.5, 0.7), stats.lognorm(0.7, scale=math.exp(0.5))),
    (si.Laplace(1, 2), stats.laplace(1, 2)),
    (si.LogLaplace(0.5, 0.25), stats.loglaplace(4, scale=math.exp(0.5))),
    (named_prior("gamma", [2, 3]), stats.gamma(2, scale=3)),
]


@pytest.mark.parametrize(("prior", "reference"), PAIRS)
def test_density_and_quantiles_match_scipy(prior, reference):
    shares = np.array([0.001, 0.2, 0.5, 0.9, 0.999])
    x = reference.ppf(shares)
    assert prior.quantile(shares) == pytest.approx(x)
    assert prior.cdf(x) == pytest.approx(shares)
    assert prior.log_density(x) == pytest.approx(reference.logpdf(x))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    st.sampled_from(["normal", "lognormal", "laplace", "loglaplace"]), st.floats(0.1, 2), st.floats(0.1, 5)
)
def test_a_truncated_prior_integrates_to_one(family, lower, width):
    prior = truncated(named_prior(family, [0.5, 1.0]), lower, lower + width)
    total, _ = integrate.quad(lambda x: np.exp(prior.log_density(np.array(x))), prior.lower, prior.upper)
    assert total == pytest.approx(1, rel=1e-5)
    assert prior.log_density(np.array([lower * 0.99, (lower + width) * 1.01])).tolist() == [-math.inf] * 2


def test_a_fit_counts_a_prior_on_the_scale_on_which_it_is_stated():
    x = np.geomspace(0.01, 100, 4001)
    assert x[si.LogNormal(0, 1).log_shape(x).argmax()] == pytest.approx(1)
    assert x[as_prior(stats.lognorm(1), "k").log_shape(x).argmax()] == pytest.approx(1 / math.e, rel=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: si.Uniform(2, 1), "lower bound"),
        (lambda: si.Uniform(0, math.inf), "improper"),
        (lambda: si.LogUniform(0, 1), "positive"),
        (lambda: si.Normal(0, 0), "spread"),
        (lambda: si.Laplace(0, -1), "spread"),
        (lambda: si.LogNormal(0, 1, -1, 1), "below 0"),
        (lambda: as_prior(stats.poisson(2), "k"), "continuous"),
        (lambda: named_prior("gamma", [1]), "takes 2"),
        (lambda: named_prior("norml", [0, 1]), "Did you mean 'normal'"),
        (lambda: Improper().quantile(np.array(0.5)), "improper"),
    ],
)
def test_impossible_priors_are_refused(make, message):
    with pytest.raises(si.Error, match=message):
        make()


@pytest.mark.parametrize("frozen", [stats.gamma(0.01), stats.beta(0.5, 0.5), stats.weibull_min(0.2)])
def test_a_fit_sees_a_finite_density_at_a_spike_and_the_true_one_beside_it(frozen):
    prior, beside = as_prior(frozen, "k"), np.array([1e-6, 0.5, 1 - 1e-6])
    assert np.isfinite(prior.log_shape(np.array([0.0, 1.0]))).all()
    assert prior.log_shape(beside) == pytest.approx(frozen.logpdf(beside))
