"""Likelihoods and their derivatives, against closed forms and SciPy."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import quad

import sbml_infer as si
from sbml_infer.engines.task import Period
from sbml_infer.model.expression import number, symbol
from sbml_infer.problem.description import Description, Observable
from sbml_infer.problem.noise import FAMILIES
from sbml_infer.problem.space import Parameter

ENGINES = pytest.mark.parametrize("engine", ["batch", "roadrunner"])
TIMES = np.array([0.5, 1, 2, 4, 0.5, 1, 3])
DOSES = np.array([1, 1, 1, 1, 3, 3, 3.0])
DATA = np.array([1.3, 0.9, 0.4, 0.1, 2.0, 1.5, 0.3])  # synthetic
THETA = np.array([0.7, 2.0, 1.1, 0.2])  # k, two gels' scales, noise


def exact(theta):
    return np.where(DOSES == 1, theta[1], theta[2]) * DOSES * np.exp(-theta[0] * TIMES)


def decay(engine="batch", order=slice(None), **noise):
    model = si.Model.from_antimony("x' = -k * x; x = 1; k = 1")
    table = pd.DataFrame({"observable": "y", "time": TIMES, "value": DATA})
    table["experiment"] = table["series"] = np.where(DOSES == 1, "low", "high")
    table["override_0"] = np.where(DOSES == 1, "gel1", "gel2")
    names = ["k", "gel1", "gel2", "sd"]
    formula = symbol("scale") * symbol("x")
    description = Description(
        model,
        tuple(
            Parameter(name, si.LogUniform(0.01, 10), x, True) for name, x in zip(names, THETA, strict=True)
        ),
        {"y": Observable(formula, symbol("sd") * (1 + symbol("x")), placeholders=("scale",), **noise)},
        {"low": (Period(),), "high": (Period(0.0, {"x": number(3)}),)},
        table.iloc[order].reset_index(drop=True),
    )
    return si.Problem.from_description(description, engine, 1e-10)


def density(theta, transformation, distribution):
    size = theta[3] * (1 + DOSES * np.exp(-theta[0] * TIMES))
    family = {"normal": stats.norm, "laplace": stats.laplace}[distribution]
    if transformation == "lin":
        return family.logpdf(DATA, exact(theta), size).sum()
    size = size * (math.log(10) if transformation == "log10" else 1)
    return (family.logpdf(np.log(DATA), np.log(exact(theta)), size) - np.log(DATA)).sum()


def slopes(function, theta):
    steps = 1e-6 * np.eye(len(theta))
    return np.array([(function(theta + step) - function(theta - step)) / 2e-6 for step in steps]).T


@ENGINES
@pytest.mark.parametrize(
    ("transformation", "distribution"), [("lin", "normal"), ("log10", "normal"), ("log", "laplace")]
)
def test_likelihood_and_gradient_match_scipy(engine, transformation, distribution):
    problem = decay(engine, transformation=transformation, family=FAMILIES[distribution])
    assert problem.log_likelihood(THETA) == pytest.approx(
        density(THETA, transformation, distribution), abs=1e-6
    )
    expected = slopes(lambda theta: density(theta, transformation, distribution), THETA)
    np.testing.assert_allclose(problem.gradient(THETA), expected, rtol=1e-4)
    np.testing.assert_allclose(problem.jacobian(THETA), slopes(exact, THETA), atol=1e-5)


@pytest.mark.parametrize("distribution", ["normal", "laplace"])
def test_information_is_the_covariance_of_the_score(distribution):
    problem = decay(transformation="log10", family=FAMILIES[distribution])
    rows = np.tile(THETA, (20_000, 1))
    scores = problem.linearize(rows, problem.generate(rows, np.random.default_rng(0), noise=True)[0]).gradient
    products = scores[:, :, None] * scores[:, None]
    error = products.std(axis=0) / math.sqrt(len(rows))
    information = problem.linearize(THETA).information
    assert (np.abs(products.mean(axis=0) - information) < 4 * error).all()
    assert not (np.abs(products.mean(axis=0) - 1.1 * information) < 4 * error).all()


def test_box_draper_equals_integration_over_the_variance():
    nu, s0 = 3, 0.15
    problem = decay(family=si.BoxDraper(nu, s0))
    prior = stats.invgamma(nu / 2, scale=nu * s0**2 / 2)

    def integral(errors):
        return quad(lambda v: stats.norm.pdf(errors, 0, v**0.5).prod() * prior.pdf(v), 0, np.inf, epsabs=0)[0]

    expected = sum(math.log(integral((DATA - exact(THETA))[dose == DOSES])) for dose in (1, 3))
    assert problem.log_likelihood(THETA) == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(problem.gradient(THETA), slopes(problem.log_likelihood, THETA), 1e-4, 1e-6)


def test_the_order_of_the_rows_does_not_matter():
    order = np.random.default_rng(0).permutation(len(DATA))
    np.testing.assert_allclose(decay(order=order).predict(THETA), exact(THETA)[order], rtol=1e-8)


def test_scale_and_noise_parameters_cost_no_solve():
    problem = decay()
    problem.linearize(THETA)
    assert problem.engine.tally.rows == 2


@ENGINES
@pytest.mark.parametrize(
    ("model", "value"),
    [
        ("x' = -x; x = p^2", lambda p: p**2 * math.exp(-3)),
        ("x' = piecewise(-x, time > p, 0); x = 1", lambda p: math.exp(p - 3)),
        ("x' = -x; x = 1; at x < p / 20: x = 1", lambda p: math.exp(-3) * 20 / p),
        ("x' = -delay(x, p); x = 1", lambda p: 1 - 3 + (3 - p) ** 2 / 2),
    ],
    ids=["initial value", "switch", "event", "lag"],
)
def test_derivatives_pass_through(engine, model, value):
    table = pd.DataFrame({"time": [3], "x": [1], "x_sd": [1]})
    problem = si.Problem(
        si.Model.from_antimony(model + "; p = 1.7"), table, {"p": si.Uniform(1.6, 2)}, engine=engine
    )
    for p in (1.7, 2.0):
        assert problem.jacobian([p])[0, 0] == pytest.approx(
            slopes(lambda x: value(x[0]), np.array([p]))[0], 3e-3
        )


def test_derivatives_pass_through_a_steady_state():
    model = si.Model.from_antimony("x' = p^2 * dose - x; x = 0; p = 1; dose = 0")
    table = pd.DataFrame({"time": [1], "x": [1], "x_sd": [1]})
    problem = si.Problem(model, table, {"p": si.Uniform(1, 2)}, equilibrate={"dose": 1})
    assert problem.jacobian([1.5])[0, 0] == pytest.approx(3 / math.e, rel=1e-5)


def test_derivatives_stay_right_when_a_moved_row_takes_other_steps(monkeypatch):
    monkeypatch.setattr("sbml_infer.engines.differences.NARROW", 1e-4)
    problem = decay()
    rows = THETA * np.random.default_rng(0).uniform(0.5, 2, (300, 4))
    found = problem.jacobian(rows)
    assert problem.engine.tally.rows > 2 * len(rows)
    np.testing.assert_allclose(found, [slopes(exact, row) for row in rows], 1e-3, 1e-4)


@ENGINES
@pytest.mark.parametrize(("rate", "error"), [(3.0, 0.01), (4.0, 0.03)], ids=["central", "one-sided"])
def test_derivatives_follow_spikes_that_a_wide_step_would_shift(engine, rate, error, monkeypatch):
    monkeypatch.setattr("sbml_infer.engines.differences.NARROW", 1e-2)  # so that the steps differ
    times = np.random.default_rng(0).uniform(0, 60, 80)
    model = si.Model.from_antimony("x' = -w * y; y' = w * x; x = 1; y = 0; w = 3; spike := exp(20 * (x - 1))")
    table = pd.DataFrame({"time": np.sort(times), "spike": 1, "spike_sd": 1})
    problem = si.Problem(model, table, {"w": si.Uniform(1, 4)}, engine=engine)
    t = table["time"].to_numpy()
    expected = -20 * t * np.sin(rate * t) * np.exp(20 * (np.cos(rate * t) - 1))
    assert problem.jacobian([rate])[:, 0] == pytest.approx(expected, abs=error * np.abs(expected).max())


def test_a_smooth_output_costs_roadrunner_one_central_difference():
    problem = decay("roadrunner")
    problem.jacobian(THETA)
    assert problem.engine.tally.rows == 3


def test_a_failed_row_is_data():
    table = pd.DataFrame({"time": [1], "x": [2], "x_sd": [1]})
    problem = si.Problem(
        si.Model.from_antimony("x' = k * x^2; x = 1; k = 0.5"), table, {"k": si.Uniform(0, 3)}
    )
    first, failed, again = problem.log_likelihood([[0.5], [2], [0.5]])
    assert (first, failed) == (again, -np.inf)
    assert first == pytest.approx(stats.norm.logpdf(0))
    assert problem.engine.tally.failures.total() == 1
    assert np.isnan(problem.jacobian([2])).all()


def test_theta_by_name_or_of_the_wrong_size():
    problem = decay()
    named = pd.Series(THETA, problem.parameter_ids)
    assert problem.log_likelihood(named[::-1]) == problem.log_likelihood(THETA)
    assert problem.log_likelihood(np.empty((0, 4))).shape == (0,)
    with pytest.raises(si.Error, match="needs 4 values"):
        problem.log_likelihood([1, 2])
    assert si.Fit.at(problem, named[::-1]).log_likelihood == problem.log_likelihood(THETA)
    with pytest.raises(si.Error, match="needs 4 values"):
        si.Fit.at(problem, THETA[:2])
    with pytest.raises(si.Error, match="one row"):
        si.Fit.at(problem, THETA[None])


def test_a_copy_for_a_worker_gives_the_same_numbers():
    problem = decay("auto")
    assert pickle.loads(pickle.dumps(problem)).log_likelihood(THETA) == problem.log_likelihood(THETA)


def test_an_observable_may_look_back_by_an_estimated_lag():
    model = si.Model.from_antimony("x' = -x; x = 1; tau = 1")
    data = pd.DataFrame({"time": [0.2, 1, 2], "y": 1.0, "y_sd": 1.0})
    problem = si.Problem(model, data, {"tau": (0.1, 2)}, observe={"y": "tau * delay(x, tau)"})
    np.testing.assert_allclose(problem.predict([0.5]), 0.5 * np.exp([0, -0.5, -1.5]), rtol=1e-5)
    with pytest.raises(si.Error, match="Make it a parameter"):
        si.Problem(model, data, {"lag": (0.1, 2)}, observe={"y": "delay(x, lag)"})


def test_problems_and_models_come_back_as_the_kind_that_users_hold(tmp_path):
    model = si.Model.from_antimony("x' = -k * x; x = 1; k = 1")
    built = si.Problem(model, pd.DataFrame({"time": [1, 2, 3], "x": [0.4, 0.1, 0.06]}), {"k": (0.1, 10)})
    assert built.model is model
    si.fit(built, si.Multistart(2), out=tmp_path / "run", seed=0, workers=1)
    stored, copied = si.load(tmp_path / "run").problem, pickle.loads(pickle.dumps(built))
    for problem in (si.Problem.load(built.save(tmp_path / "petab")), stored, copied):
        assert type(problem) is si.Problem and type(problem.model) is si.Model
        assert problem.model.simulate([1])["x"].item() == pytest.approx(np.exp(-1))


def test_rough_derivatives_come_with_exact_predictions_and_are_nearly_right():
    """Five independent decays, whose derivatives are -t exp(-k t)."""
    rates, times = np.array([0.1, 0.3, 1, 2, 4]), np.array([0.2, 1, 3])
    model = si.Model.from_antimony("; ".join(f"x{i}' = -k{i} * x{i}; x{i} = 1; k{i} = 1" for i in range(5)))
    table = pd.DataFrame({"time": times} | {f"x{i}": np.exp(-k * times) for i, k in enumerate(rates)})
    problem = si.Problem(model, table, {f"k{i}": si.LogUniform(0.01, 10) for i in range(5)})
    theta = np.append(rates, problem.nominal[5:])
    predicted, _, (jacobian, _) = problem.predictor.differentiate(theta[None], rough=True)
    np.testing.assert_array_equal(predicted[0], problem.predict(theta))
    slopes = jacobian.dense()[0]
    expected = -problem.description.measurements["time"] * problem.measured
    np.testing.assert_allclose(slopes.sum(axis=1), expected, rtol=1e-2, atol=1e-5)
    assert not np.array_equal(slopes, problem.predictor.differentiate(theta[None])[2][0].dense()[0])
