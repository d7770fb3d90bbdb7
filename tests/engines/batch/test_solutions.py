"""The batch engine against closed forms and other solvers."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import sbml_infer as si
from sbml_infer.engines.batch.engine import BatchEngine, Budgets
from sbml_infer.engines.task import Experiment, Period, Rows, Status, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.model.expression import number, symbol

TIGHT = Tolerances(1e-10, 1e-13)
METHODS = pytest.mark.parametrize("limits", [(10**5, 0), (1, 10**5)], ids=["stiff", "explicit"])


def engine(antimony, times, outputs, parameters=(), tolerances=TIGHT, periods=None):
    model = si.Model.from_antimony(antimony)
    periods = periods or [[Period(0.0, {name: symbol("$" + name) for name in parameters})]]
    experiments = tuple(Experiment(tuple(each), np.array(times, float)) for each in periods)
    task = Task(
        model, tuple("$" + name for name in parameters), experiments, tuple(map(model.parse, outputs))
    )
    return Solver(BatchEngine(task), tolerances)


class Solver:
    def __init__(self, engine, tolerances):
        self.engine, self.tolerances = engine, replace(tolerances, patience=1)

    def solve(self, theta, stiff_steps=500_000, explicit_steps=0):
        self.engine.budgets = Budgets(stiff_steps, explicit_steps)
        return self.engine.solve(Rows(theta), self.tolerances)


def curve(antimony, times, output, tolerances=TIGHT):
    return engine(antimony, times, [output], tolerances=tolerances).solve(np.empty((1, 0))).values[0, :, 0]


def delayed_decay(t, lag):
    """x' = -x(t - lag) with x = 1 before 0, by the method of steps."""
    terms = range(min(int(t / lag) + 2 if lag else 60, 60))
    return math.fsum((-1) ** k * (t - (k - 1) * lag) ** k / math.factorial(k) for k in terms)


@METHODS
def test_delays_match_the_method_of_steps(limits):
    lags, times = [0, 1e-9, 1e-3, 0.05, 0.37, 1, 2.5, 10], [0, 0.5, 1, 2.2, 4]
    found = engine("x' = -delay(x, tau); x = 1; tau = 1", times, ["x"], ["tau"]).solve(np.c_[lags], *limits)
    expected = [[delayed_decay(t, lag) for t in times] for lag in lags]
    np.testing.assert_allclose(found.values[:, :, 0], expected, atol=1e-7, rtol=0)


def test_two_lags_and_a_delayed_expression():
    model = "x' = 1; x = 0; y' = delay(x^2, 1) + delay(time, 2); y = 0; z := delay(delay(x, 1), 0.5)"
    assert curve(model, [4], "y")[0] == pytest.approx(3**3 / 3 + (2**2 - 2**2) / 2, abs=1e-8)
    assert curve(model, [1, 4], "z") == pytest.approx([0, 2.5], abs=1e-9)


def test_a_narrow_pulse_survives_a_long_lag():
    model = "x' = piecewise(1, time > 5 && time < 5.01, 0) - 100 * x; y' = delay(x, 300); x = 0; y = 0"
    assert curve(model, [1000], "y", Tolerances(1e-6, 1e-11))[0] == pytest.approx(1e-4, rel=1e-4)


@METHODS
def test_a_kink_that_comes_back_costs_no_accuracy(limits):
    lags = np.linspace(0.5, 3, 20)
    model = "x' = piecewise(1, time > 1.3, 0); y' = delay(x, tau); x = 1; y = 0; tau = 1"
    found = engine(model, [5], ["y"], ["tau"], Tolerances(1e-6, 1e-9)).solve(np.c_[lags], *limits)
    np.testing.assert_allclose(found.values.ravel(), 5 + (3.7 - lags) ** 2 / 2, rtol=1e-7)


def test_a_negative_lag_fails_its_row_alone():
    found = engine("x' = -delay(x, tau); x = 1; tau = 1", [1], ["x"], ["tau"]).solve(
        np.array([[-1.0], [2.0]])
    )
    assert found.status.tolist() == [Status.STALLED, Status.SOLVED]


def test_robertson_matches_radau():
    model = "A -> B; 0.04 * A; 2B -> B + C; 3e7 * B^2; B + C -> A + C; 1e4 * B * C; A = 1; B = 0; C = 0"
    times = np.logspace(-3, 6, 10)

    def slopes(_, y):
        first, second, third = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return [third - first, first - second - third, second]

    expected = solve_ivp(slopes, (0, times[-1]), [1, 0, 0], "Radau", times, rtol=1e-9, atol=1e-15).y.T
    found = engine(model, times, ["A", "B", "C"]).solve(np.empty((1, 0)), 10**5, 100)
    np.testing.assert_allclose(found.values[0], expected, rtol=1e-6)


def test_a_large_dense_network_matches_the_matrix_exponential():
    size, rng = 45, np.random.default_rng(1)
    rates = np.where(rng.random((size, size)) < 0.15, 10 ** rng.uniform(-1, 3, (size, size)), 0).round(3)
    np.fill_diagonal(rates, 0)
    model = "".join(f"S{i} -> S{j}; {rates[j, i]} * S{i};" for j, i in np.argwhere(rates))
    model += "".join(f"S{i} = {i};" for i in range(size))
    found = engine(model, [0.05], [f"S{i}" for i in range(size)]).solve(np.empty((1, 0))).values[0, 0]
    np.testing.assert_allclose(
        found, expm((rates - np.diag(rates.sum(axis=0))) * 0.05) @ range(size), 1e-7, 1e-9
    )


@pytest.mark.parametrize("hill", [100, 400])
def test_a_hill_term_may_overflow(hill):
    model = f"x' = 1 / (1 + x^n) + x^m / (1 + x^m) - x; x = 100; n = {hill}; m = 100"
    assert curve(model, [1], "x")[0] == pytest.approx(1 + 99 / math.e, rel=1e-8)


def test_a_fractional_power_may_start_at_zero():
    assert curve("x' = 1; y' = x^n; x = 0; y = 0; n = 1.7", [1], "y")[0] == pytest.approx(1 / 2.7, rel=1e-8)


def test_a_stiff_state_is_right_between_the_steps():
    times = np.linspace(1, 20, 39)
    found = curve("x' = -1e8 * (x - sin(time)); x = 0", times, "x", Tolerances(1e-6, 1e-8))
    np.testing.assert_allclose(found, np.sin(times), atol=2e-5)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("piecewise(1, time > 50 && time < 51, 0)", 1),
        ("(time > 50) * (time < 51)", 1),
        ("floor(time / 50) - floor(time / 51)", 1),
        ("exp(-((time - 50) / 0.01)^2)", 0.01 * math.sqrt(math.pi)),
        ("tanh(100 * (time - 50)) - tanh(100 * (time - 51))", 2),
        ("piecewise(1, sin(time) > 0.99, 0)", 16 * 2 * math.acos(0.99)),
        ("piecewise(1, clock > 50 && clock < 51, 0); clock' = 1; clock = 0", 1),
    ],
)
def test_no_pulse_is_stepped_over(pulse, area):
    assert curve(f"x = 0; x' = {pulse}", [99], "x", Tolerances(1e-6, 1e-10))[0] == pytest.approx(
        area, rel=1e-3
    )


@METHODS
def test_a_state_event_fires_each_time(limits):
    rates, times = np.linspace(0.5, 3, 11), np.array([0.3, 2, 7])
    found = engine("x' = -k * x; x = 1; k = 1; at x < 0.5: x = 1", times, ["x"], ["k"]).solve(
        np.c_[rates], *limits
    )
    np.testing.assert_allclose(
        found.values[:, :, 0], np.exp(-(np.outer(rates, times) % math.log(2))), rtol=1e-7
    )


def test_events_at_an_output_time_and_in_a_cascade():
    model = "a = 0; b = 0; c = 0; at time >= 1: a = 1; at time > 1: b = 1; at a > 0.5: c = a + b + 2"
    found = engine(model, [1, 2], ["a", "b", "c"]).solve(np.empty((1, 0))).values[0]
    assert found.tolist() == [[1, 0, 3], [1, 1, 3]]


def test_a_growing_compartment_dilutes():
    model = "compartment V = 2; V' = 1; species S in V = 3, $B in V = 1; S -> ; V * S"
    t = np.array([1.0, 2])
    np.testing.assert_allclose(curve(model, t, "S + B"), (6 * np.exp(-t) + 2) / (2 + t), rtol=1e-8)


def test_periods_start_from_a_shared_steady_state():
    rest = Period(-math.inf, {"k": symbol("$k")})
    periods = [[rest, Period(0.0, {"k": number(k)}), Period(1.0, {"x": symbol("x") + 10})] for k in (1, 3)]
    solver = engine("x' = k - x; x = 0; k = 0", [0, 0.5, 1, math.inf], ["x"], ["k"], periods=periods)
    expected = [[5, k + (5 - k) * math.exp(-0.5), k + (5 - k) / math.e + 10, k] for k in (1, 3)]
    np.testing.assert_allclose(solver.solve(np.array([[5.0]])).values.reshape(2, 4), expected, rtol=1e-7)


def test_the_steady_state_is_the_one_that_is_reached():
    solver = engine("x' = x * (x - 0.5) * (1 - x); x = 0", [math.inf], ["x"], ["x"], Tolerances(1e-6, 1e-11))
    np.testing.assert_allclose(solver.solve(np.c_[[0.45, 0.55]]).values.ravel(), [0, 1], atol=1e-8)


@pytest.mark.parametrize(
    ("model", "end", "status"),
    [
        ("x' = x^2; x = 1", 2, Status.DIVERGED),
        ("x' = ln(x - 2); x = 1", 2, Status.DIVERGED),
        ("x' = 1; x = 1", math.inf, Status.NO_STEADY_STATE),
        ("x' = y; y' = -x; x = 1; y = 0", math.inf, Status.NO_STEADY_STATE),
        ("x' = 1e5 * y; y' = -1e5 * x; x = 1; y = 0", 10, Status.TOO_MANY_STEPS),
    ],
)
def test_failures_are_told_apart(model, end, status):
    found = engine(model, [end], ["x"], tolerances=Tolerances(1e-6, 1e-9)).solve(np.empty((1, 0)), 5000)
    assert found.status[0] == status
    assert np.isnan(found.values).all()


@pytest.mark.parametrize(
    "model",
    ["x' = k * x^2 - delay(x, k / 3); x = 1; k = 1", "x' = k * x^2 - x; x = 1; k = 1; at x < 0.7: x = 1"],
)
def test_a_row_does_not_depend_on_its_company(model):
    solver = engine(model, [1, 3], ["x"], ["k"], Tolerances(1e-6, 1e-9))
    theta = np.random.default_rng(0).uniform(0, 2, (41, 1))
    together = solver.solve(theta, 10**4, 30)
    assert 0 < np.count_nonzero(together.status) < len(theta)
    alone = np.concatenate([solver.solve(row, 10**4, 30).values for row in theta[:, None]])
    np.testing.assert_array_equal(alone, together.values)
    np.testing.assert_array_equal(solver.solve(theta[::-1], 10**4, 30).values[::-1], together.values)


def test_experiments_with_parameters_of_their_own_share_one_formula():
    def grouped(count):
        names = [f"k{i}" for i in range(count)]
        periods = [
            [Period(0.0, {"k": symbol("$" + name)}), Period(1.0, {"x": symbol("x") + symbol("$" + other)})]
            for name, other in zip(names, reversed(names), strict=True)
        ]
        return engine("x' = -k * x; x = 1; k = 9", [2], ["x"], names, periods=[*periods, [Period()]])

    few, many = grouped(2), grouped(30)
    k = np.random.default_rng(0).uniform(0.1, 2, (3, 30))
    found = many.solve(k).values[:, :, 0]
    np.testing.assert_allclose(found[:, :-1], (np.exp(-k) + k[:, ::-1]) * np.exp(-k), 1e-7)
    np.testing.assert_allclose(found[:, -1], math.exp(-18), 1e-3)
    assert few.engine._system.initial == many.engine._system.initial
