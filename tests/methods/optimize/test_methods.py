from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import sbml_infer as si
from sbml_infer.methods.optimize.descent import Descent, descend
from sbml_infer.methods.optimize.evolution import rank_stochastically
from sbml_infer.methods.optimize.objective import Objective, draw
from tests.methods.optimize import models
from tests.methods.optimize.models import fit
from tests.methods.optimize.targets import DESIGN, Curve, decay, least_squares, polynomial, wave

METHODS = [
    si.Search(),
    si.Multistart(),
    si.Annealing(populations=2),
    si.EvolutionStrategy(generations=30, populations=2),
    si.CmaEs(restarts=2, generations=40),
]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)


@each_method
def test_finds_the_global_optimum_among_many(method):
    result = fit(wave(), method)
    assert result.best.to_numpy() == pytest.approx([7.3, 2], rel=1e-5)
    assert result.repeats >= 2


@each_method
def test_a_seed_repeats_on_any_number_of_workers(method):
    one, two = (fit(polynomial(terms=1), method, workers=n) for n in (1, 2))
    assert np.array_equal(one.ends, two.ends)
    assert one.theta == pytest.approx(least_squares(one.problem)[0])


@each_method
def test_a_fit_in_which_every_evaluation_fails_is_an_error(method):
    target = Curve(lambda theta: theta * np.nan, [1.0], 1.0, k=si.Uniform(0, 1))
    with pytest.raises(si.Error, match="Every evaluation failed"):
        fit(target, replace(method, descents=50) if isinstance(method, si.Search) else method)


def test_that_error_gives_the_solvers_cause():
    exploding = models.problem("x' = k * x^2; x = 1; k = 1", "x", "1", models.TIMES, {"k": si.Uniform(5, 9)})
    with pytest.raises(si.Error, match=r"blew up|ran out of steps"):
        fit(exploding, si.Multistart(2))


@each_method
def test_a_region_that_fails_is_avoided(method):
    target = decay(lambda k: np.where(k.real > 1, np.nan, k), k=si.Uniform(0, 10))
    assert fit(target, method).best["k"] == pytest.approx(0.6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-4, 2), min_size=3, max_size=3), st.floats(0.1, 4))
def test_bounded_least_squares_matches_scipy(lower, width):
    target = polynomial(**{name: si.Uniform(x, x + width) for name, x in zip("abc", lower, strict=True)})
    expected = lsq_linear(DESIGN, target.measured, tuple(target.space.bounds), method="bvls").x
    result = fit(target, si.Multistart(1))
    assert result.log_likelihood == pytest.approx(target.log_likelihood(expected), abs=1e-4)


def test_a_descent_does_not_depend_on_its_neighbours():
    objective = Objective(wave())
    starts = Descent.at(objective, draw(objective.target.space, np.random.default_rng(0), 9))
    together, alone = descend(objective, starts, 6), descend(objective, starts[4:5], 6)
    assert alone.position[0] == pytest.approx(together.position[4], rel=1e-9)


def test_corrections_carry_descents_along_a_bent_valley(monkeypatch):
    # Rosenbrock's function, with a valley a hundred times narrower.
    priors = {"a": si.Uniform(-3, 3), "k": si.Uniform(-3, 3)}
    target = models.problem(models.RAMP, ["1000 * (x - a^2)", "a"], "0.01", [0, 1], priors, times=[1.0])
    objective = Objective(target)
    start = Descent.at(objective, np.array([[-1.2, 1.44]]))
    assert descend(objective, start, 15).position[0] == pytest.approx([1, 1], abs=1e-3)
    monkeypatch.setattr("sbml_infer.methods.optimize.descent.CORRECTIONS", 0)
    assert descend(objective, start, 15).position[0, 0] < 0


def test_normal_priors_give_ridge_regression():
    target = polynomial(**{name: si.Normal(0, 0.2) for name in "abc"})
    precision = DESIGN.T @ DESIGN / 0.3**2 + np.eye(3) / 0.2**2
    result = fit(target)
    assert result.theta == pytest.approx(
        np.linalg.solve(precision, DESIGN.T @ target.measured / 0.3**2), rel=1e-4
    )
    assert result.covariance().to_numpy() == pytest.approx(np.linalg.inv(precision), rel=1e-4)
    assert result.log_likelihood == pytest.approx(target.log_likelihood(result.theta))


@pytest.mark.parametrize(("scale", "expected"), [(1.0, 1.75), (0.1, 0.0)])
def test_a_laplace_prior_gives_soft_thresholding(scale, expected):
    target = Curve(lambda theta: theta, [2.0, 3.0], 0.5, a=si.Laplace(0, scale), b=si.Uniform(-9, 9))
    assert fit(target).theta == pytest.approx([expected, 3], abs=1e-3)


def test_a_log_scale_adds_no_jacobian():
    target = Curve(lambda theta: theta, [2.0], 5.0, k=si.LogUniform(1e-3, 1e3))
    assert fit(target).best["k"] == pytest.approx(2, rel=1e-3)


def test_the_default_finds_an_optimum_that_two_starts_in_a_hundred_reach():
    def predict(theta):
        return np.where(theta.real < 0.02, [[1.0, 0]], [[0, 0.0]]) + (theta - 0.5) * [[0, 1e-3]]

    target = Curve(predict, [1.0, 0.0], 0.1, k=si.Uniform(0, 1))
    for seed in range(5):
        result = fit(target, si.Search(), seed=seed)
        assert result.best["k"] < 0.02 and result.repeats >= 3
        assert "that value repeats" in result.summary()


def test_the_default_says_when_the_best_value_never_repeated():
    needle = Curve(lambda k: np.exp(-1e12 * (k - 0.5) ** 2), [1.0], 0.1, k=si.Uniform(0, 1))
    result = fit(needle, si.Search(descents=20), start={"k": 0.5})
    assert result.best["k"] == pytest.approx(0.5)
    assert "Only 1 of" in result.summary() and "used up its 20 descents" in result.summary()


def test_given_starts_do_not_confirm_each_other():
    assert fit(wave(), si.Multistart(0), start=[[7.3, 2]] * 5).repeats == 1


def test_annealing_ends_with_an_ensemble_as_wide_as_the_likelihood():
    target = polynomial()
    result = fit(target, si.Annealing())
    mean, covariance = least_squares(target)
    deviations = result.ensemble.to_numpy() - mean
    distances = np.einsum("ri,ij,rj->r", deviations, np.linalg.inv(covariance), deviations)
    assert len(distances) > 150 and distances.max() < 7.82
    assert 1.5 < np.median(distances) < 3  # chi-square(3) has a median of 2.4


@pytest.mark.parametrize(
    ("method", "larger"),
    [
        (si.Multistart(4), {"starts": 8}),
        (si.Search(descents=4), {"descents": 9}),
        (si.Search(), {"repeats": 300}),
        (si.Annealing(8, 1, 1), {"walkers": 128}),
        (si.Annealing(8, 1, 1), {"populations": 2}),
        (si.Annealing(8, 1, 1), {"sweeps": 9}),
        (si.EvolutionStrategy(14, 2, 1), {"offspring": 280}),
        (si.EvolutionStrategy(14, 2, 1), {"generations": 30}),
        (si.EvolutionStrategy(14, 2, 1), {"populations": 2}),
        (si.CmaEs(0, 2), {"restarts": 1}),
        (si.CmaEs(0, 2), {"generations": 40}),
    ],
)
def test_each_setting_has_its_effect_and_is_checked(method, larger):
    def evaluations(settings):
        target, rows = polynomial(), []
        predict, target.predict = target.predict, lambda theta: rows.append(len(theta)) or predict(theta)
        fit(target, settings)
        return sum(rows)

    assert evaluations(replace(method, **larger)) > evaluations(method)
    with pytest.raises(si.Error, match="whole number"):
        replace(method, **dict.fromkeys(larger, -1))


@pytest.mark.parametrize("kind", [si.Multistart, si.Search])
def test_together_bounds_the_batch(kind):
    target, rows = polynomial(), []
    linearize, target.linearize = (
        target.linearize,
        lambda x, data=None: rows.append(len(x)) or linearize(x, data),
    )
    fit(target, kind(20, together=4))
    assert max(rows) <= 4


def test_stochastic_ranking_weighs_cost_against_penalty():
    rng = np.random.default_rng(0)
    cost = rng.permutation(40).astype(float)
    assert np.array_equal(rank_stochastically(cost, np.zeros(40), rng), np.argsort(cost))
    # The members out of bounds have the lowest costs. They mostly lose, but not always.
    shares = [(cost[rank_stochastically(cost, (cost < 20) * 1.0, rng)[:20]] < 20).mean() for _ in range(50)]
    assert 0.05 < np.mean(shares) < 0.5


def test_the_default_finds_a_small_value_in_a_huge_linear_range():
    assert fit(decay(lambda k: k, k=si.Uniform(0, 1e6)), si.Search()).best["k"] == pytest.approx(0.6)


def test_the_default_looks_longer_while_its_best_fit_explains_little():
    def descents(values):
        target = models.problem(models.DECAY, "s * x", "0.05", values, {"s": models.WIDE})
        method, rng = si.Search(descents=600), np.random.default_rng(0)
        state = method.init(target, rng, None)
        while not method.progress(state).done:
            state = method.step(target, state, rng, lambda work, blocks: [work(target, x) for x in blocks])
        return len(state.pool.ended)

    assert descents(np.exp(-0.6 * models.TIMES)) < 400 < descents(2 + np.sin(4 * models.TIMES))
