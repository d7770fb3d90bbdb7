import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear, minimize, minimize_scalar

import sbml_infer as si
from sbml_infer.problem.noise import LAPLACE
from sbml_infer.problem.nuisance import Nuisance
from tests.methods.optimize.models import DECAY, RAMP, TIMES, WIDE, fit, noise, problem

CURVE = np.exp(-0.6 * TIMES)
DATA = 3 * CURVE + 0.5 + noise(0, 0.05)
LOG = {"transformation": "log10"}
CASES = [
    ("s * x + b", "sd", {}, "s b sd"),
    ("(s * x + b) / 2", "2 * sd", {}, "s b sd"),
    ("s * (x + b)", "sd", {}, "s sd"),
    ("s * x + b", "sd * (1 + x)", {}, "s b sd"),
    ("s * x + b", "sd + 0.01", {}, "s b"),
    ("s * x^b", "sd", LOG, "s sd"),
    ("s * x + b", "sd", LOG, "sd"),
    ("s * x + b", "sd", {"family": LAPLACE}, "sd"),
    ("s * x + b", "s * sd", {}, "b sd"),
    ("s^2 * x + max(b, 0.1)", "sd", {}, "sd"),
    ("s * x + b", "sd", {"family": si.BoxDraper()}, "s b"),
    (["s * x", "s * x + b"], ["sd", "0.3"], {}, "b sd"),
]


def build(formula, sd, options, **priors):
    priors = {"k": WIDE, "s": WIDE, "b": WIDE, "sd": WIDE} | priors
    return problem(DECAY, formula, sd, [DATA] * np.size(formula), priors, **options)


def solve(target, theta, **options):
    rows = np.array([theta], float)
    return Nuisance(target).solve(rows, target.predictor.outputs(rows), **options)[0][0]


@pytest.mark.parametrize(("formula", "sd", "options", "solved"), CASES)
def test_closed_forms_are_found_and_no_optimiser_improves_on_them(formula, sd, options, solved):
    target = build(formula, sd, options)
    mask = Nuisance(target).solved
    assert list(np.array(target.parameter_ids)[mask]) == solved.split()
    theta = solve(target, [0.6, 2, 0.4, 1])

    def cost(logs):
        return -target.log_likelihood(
            np.exp(np.put(position := np.log(theta), np.flatnonzero(mask), logs) or position)
        )

    start = np.log(theta[mask])
    assert minimize(cost, start + 0.1, bounds=[np.log([1e-3, 1e3])] * len(start)).fun > cost(start) - 1e-6


def test_a_parameter_with_a_prior_is_left_to_the_optimiser():
    assert list(Nuisance(build("s * x + b", "sd", {}, s=si.LogNormal(0, 1))).solved) == [
        False,
        False,
        True,
        True,
    ]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.floats(-2, 5), st.floats(-2, 2), st.floats(0.1, 3))
def test_scale_and_offset_stay_within_their_bounds(s, b, width):
    target = build("s * x + b", "sd", {}, s=si.Uniform(s, s + width), b=si.Uniform(b, b + width))
    expected = lsq_linear(
        np.column_stack([CURVE, CURVE * 0 + 1]), DATA, ([s, b], [s + width, b + width]), "bvls"
    )
    theta = solve(target, [0.6, s, b, 1])
    assert theta[1:] == pytest.approx([*expected.x, np.sqrt(np.mean(expected.fun**2))], abs=1e-3)


def test_held_parameters_stay_and_rows_may_have_their_own_data():
    target = build("s * x + b", "sd", {})
    theta = solve(
        target, [0.6, 1, 0.25, 1], held=np.array([[0, 0, 1, 0]], bool), measured=7 * CURVE[None] + 0.25
    )
    assert theta == pytest.approx([0.6, 7, 0.25, 1e-3], rel=1e-4)


def test_each_gel_may_have_its_own_scale_and_noise():
    priors = {"k": WIDE, "s0": WIDE, "s1": WIDE, "sd0": WIDE, "sd1": WIDE}
    values = [2 * CURVE + noise(1, 0.01), 50 * CURVE + noise(2, 1)]
    target = problem(DECAY, ["s0 * x", "s1 * x"], ["sd0", "sd1"], values, priors)
    assert Nuisance(target).solved.sum() == 4
    table = fit(target).intervals(0.999)
    assert ((table["lower"] < [0.6, 2, 50, 0.01, 1]) & (table["upper"] > [0.6, 2, 50, 0.01, 1])).all()


def test_logarithmic_noise_is_regression_on_logarithms():
    values = 3 * CURVE * 10 ** noise(3, 0.1)
    result = fit(problem(DECAY, "s * x", "sd", values, {"k": WIDE, "s": WIDE, "sd": WIDE}, **LOG))
    (slope, intercept), [error], *_ = np.polyfit(TIMES, np.log10(values), 1, full=True)
    assert result.theta == pytest.approx([-slope * np.log(10), 10**intercept, np.sqrt(error / 16)], rel=1e-4)


def test_laplace_noise_is_least_absolute_deviation():
    values = 2 * TIMES + noise(4, 0.2) + 9 * (TIMES == 3)
    result = fit(problem(RAMP, "x", "sd", values, {"k": WIDE, "sd": WIDE}, family=LAPLACE))
    best = minimize_scalar(lambda k: np.abs(values - k * TIMES).mean(), (1, 3), tol=1e-12)
    assert result.theta == pytest.approx([best.x, best.fun], rel=1e-4)
    assert result.intervals()["sd"]["k"] == pytest.approx(best.fun / np.linalg.norm(TIMES), rel=1e-3)
