import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import sbml_infer as si
from sbml_infer.problem.priors import Improper, SciPyPrior
from sbml_infer.problem.space import Parameter, Space


@pytest.mark.parametrize(
    "prior", [si.Uniform(0.1, 5), si.LogUniform(0.1, 5), si.Normal(1, 1, 0.1, 5), si.LogNormal(0, 1, 0.1, 5)]
)
@pytest.mark.parametrize("log_scale", [False, True])
def test_the_prior_of_positions_has_its_jacobian(prior, log_scale):
    space = Space([Parameter("k", prior, 1.0, log_scale)])
    lower, median = space.position_bounds[0, 0], space.position(space.prior_quantile(np.array([0.5])))[0]
    mass, _ = integrate.quad(lambda x: np.exp(space.log_prior(np.array([x]))), lower, median)
    assert mass == pytest.approx(0.5)
    assert space.log_prior(np.array([lower - 0.01])) == -math.inf


@pytest.mark.parametrize(("log_scale", "pole"), [(False, 0.0), (True, -1000.0)])
def test_a_position_that_rounds_onto_a_pole_of_the_prior_is_impossible(log_scale, pole):
    space = Space([Parameter("k", SciPyPrior(stats.gamma(0.7), 0, math.inf), 1.0, log_scale)])
    found = space.log_prior(np.array([[pole], space.position(np.ones(1))]))
    assert found == pytest.approx([-math.inf, stats.gamma(0.7).logpdf(1)])


def test_the_joint_prior_is_the_product_of_its_parts():
    priors = [
        si.LogNormal(0, 2),
        si.Uniform(0, 9),
        si.Normal(1, 2, 0.5, 5),
        si.Laplace(1, 2),
        si.LogNormal(1, 1),
    ]
    space = Space([Parameter(f"k{i}", prior, 1.0, i == 0) for i, prior in enumerate(priors)])
    theta = space.draw_prior(np.random.default_rng(0), 4)
    pairs = list(zip(priors, theta.T, strict=True))
    expected = sum(prior.log_density(x) for prior, x in pairs) + np.log(theta[:, 0])
    assert space.log_prior(space.position(theta)) == pytest.approx(expected)
    assert pytest.approx(np.array([prior.log_shape(x) for prior, x in pairs])) == space.log_shapes(theta).T
    assert space.log_prior(np.full(5, np.nan)) == -math.inf


def test_flat_priors_add_nothing_to_a_fit_on_any_scale():
    space = Space([Parameter("a", si.Uniform(1, 9), 2, True), Parameter("b", si.LogUniform(1, 9), 2, False)])
    assert not space.log_shapes(np.array([[2.0, 3.0], [8.0, 1.5]])).any()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(1e-12, 1e3), st.floats(1.001, 1e9))
def test_the_bounds_of_positions_stay_within_the_bounds(lower, ratio):
    space = Space([Parameter("k", si.LogUniform(lower, lower * ratio), lower, True)])
    low, high = space.theta(space.position_bounds)[:, 0]
    assert lower <= low < high <= lower * ratio
    assert (low, high) == pytest.approx((lower, lower * ratio))


def test_an_improper_prior_gives_starts_but_no_draws():
    space = Space([Parameter("k", Improper(), 1.0, False, start=si.Uniform(2, 4))])
    assert space.start_quantile(np.array([[0.5]])) == 3
    assert space.log_prior(np.array([-1e9])) == 0
    with pytest.raises(si.Error, match=r"'k'.*improper"):
        space.draw_prior(np.random.default_rng(0), 1)
