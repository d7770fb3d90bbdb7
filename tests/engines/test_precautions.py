"""What a solver could step over, or lose in rounding, on both engines at their default settings."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.linalg import expm

import sbml_infer as si
from sbml_infer.api.model import simulation_task
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.task import Experiment, Period, Rows, Task
from sbml_infer.model.expression import number, symbol

pytestmark = pytest.mark.parametrize("engine", ["roadrunner", "batch"])


def course(antimony, times, output, engine):
    return si.Model.from_antimony(antimony).simulate(times, [output], engine=engine).to_numpy().ravel()


def last(antimony, end, output, engine):
    return course(antimony, [end], output, engine)[0]


def one_point(antimony, time, output, priors, **options):
    table = pd.DataFrame({"time": [time], output: 1.0, f"{output}_sd": 1.0})
    return si.Problem(si.Model.from_antimony(antimony), table, priors, **options)


@pytest.mark.parametrize(
    "law",
    [
        "V*S/(K+S)",
        "V*S^2/(K^2+S^2)",
        "V*S^1.1/(K^1.1+S^1.1)",
        "V/(1+K/S)",
        "V*(10-P)/(K+10-P)",
        "V*sqrt(S)",
        "V*(10-P)^2/(K^2+(10-P)^2)",
    ],
)
def test_a_saturated_enzyme_stops_when_its_substrate_is_gone(law, engine):
    problem = one_point(f"species S=10, P=0; S->P; {law}; V=1; K=0.01", 30, "P", ["V", "K"], engine=engine)
    values = {"V": np.linspace(0.5, 2, 12), "K": np.geomspace(1e-2, 1e-8, 12)}
    assert problem.predict(values) == pytest.approx(10, abs=1e-3)


def test_a_species_is_never_negative(engine):
    text = "species A=1, B=1e-3, C=0; A+B->C; 1e6*A*B; C->; 50*C"
    values = si.Model.from_antimony(text).simulate(np.linspace(0, 30, 301), engine=engine)
    assert (values >= 0).all(axis=None)


def test_a_negative_constant_may_take_a_value_below_zero(engine):
    problem = one_point("x=1; k=1; x'=k", 5, "x", {"k": (-3, 3)}, engine=engine)
    assert problem.predict([[-2], [-0.2 - 1e-6]]).ravel() == pytest.approx([-9, -5e-6], rel=1e-6)


def test_the_value_in_the_file_does_not_decide_what_can_be_solved(engine):
    text = "x=1; y=1; b={}; x'=1+x^2*y-(b+1)*x; y'=b*x-x^2*y; m=0; m'=(x^2-m)/200"
    problems = (one_point(text.format(b), 3000, "m", {"b": (0.1, 6)}, engine=engine) for b in (0.5, 3))
    resting, oscillating = (problem.predict([3]) for problem in problems)
    assert resting == pytest.approx(oscillating, rel=1e-4)


@pytest.mark.parametrize(("n", "k"), [(2.5, 0.1), (0.3, 0.1), (4, 1e-14)])
def test_a_hill_term_of_a_species_that_decays_to_zero(n, k, engine):
    exact = quad(lambda t: 1 / (1 + (k * math.exp(t)) ** n), 0, 150, points=[-math.log(k)])[0]
    text = f"species L=1, R=0; n={n}; K={k}; L->; L; ->R; L^n/(K^n+L^n)"
    assert last(text, 150, "R", engine) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize(
    ("rate", "exact"),
    [
        ("1/((1/x)^2+1)", 2 - math.atan(2)),
        ("1/((1/delay(x, 1))^2+1)", 1 - math.atan(1)),
        ("(1/x)^2/((1/x)^2+1)", math.atan(2)),
        ("x*ln(x)", 2 * math.log(2) - 1),
        ("x*z/(x+z)", 1),
    ],
)
def test_a_rate_takes_its_limit_at_zero(rate, exact, engine):
    assert last(f"x=0; x'=1; z=0; z'=1; y=0; y'={rate}", 2, "y", engine) == pytest.approx(exact, rel=1e-5)


def test_a_sigmoid_may_overflow(engine):
    assert last("y=0; y'=(1+exp(-20*(time-50)))^-1", 60, "y", engine) == pytest.approx(10, rel=1e-5)


@pytest.mark.parametrize("rate", ["-1/x", "-1/(x-0.5)", "x-(1+time)/(x-0.5)/(1+x)", "x^2", "exp(x)"])
def test_nothing_is_reported_beyond_a_pole(rate, engine):
    with pytest.raises(si.Error, match="failed"):
        last(f"x=1; x'={rate}", 3, "x", engine)


@pytest.mark.parametrize("trigger", ["x == 0.5", "2 * x == 1 && time > 0.1", "y == 0"])
def test_a_trigger_that_a_state_would_pass_unseen_is_refused(trigger, engine):
    with pytest.raises(si.Unsupported, match=r"trigger of hit .* for equality"):
        last(f"x=0; x'=1; y=1; y'=-1; n=0; hit: at {trigger}: n=n+1", 3, "n", engine)


@pytest.mark.parametrize("trigger", ["floor(x) == 2", "z == 0", "time == 2", "x != 0"])
def test_a_trigger_on_an_equality_that_lasts_or_is_foreseen_fires(trigger, engine):
    model = f"x=0; x'=1; z=1; z'=-z; at time>1: z=0; n=0; at {trigger}: n=n+1"
    assert last(model, 2.5, "n", engine) == 1


@pytest.mark.parametrize("n", [3, 8])
def test_a_state_that_rounding_noise_feeds_is_not_followed_into_its_depths(n, engine):
    model = f"x=0.31; x'={n}*time^{n - 1}; k:=x-0.31; a=100; a'=-k*a+b; b=0; b'=k*a-b"
    exact = quad(lambda s: 100 * s**n * math.exp((s ** (n + 1) - 1) / (n + 1) + s - 1), 0, 1)[0]
    assert last(model, 1, "b", engine) == pytest.approx(exact, rel=1e-4)


def test_numbers_that_cancel_leave_no_noise_in_a_loop(engine):
    law = "((1+{0}^4)-1)/(1+{0}^4)".format
    model = f"u=0; u'=1-u; m=0; m'={law('u')}+{law('p')}-m; p=0; p'=2*m-p"

    def rates(t, y):
        return [sum(x**4 / (1 + x**4) for x in (-math.expm1(-t), y[1])) - y[0], 2 * y[0] - y[1]]

    exact = solve_ivp(rates, (0, 10), [0, 0], rtol=1e-10, atol=1e-12).y[1, -1]
    assert last(model, 10, "p", engine) == pytest.approx(exact, rel=1e-4)


def test_the_delay_of_a_value_that_a_rule_assigns(engine):
    model = "x=0; x'=1; z:=2*x; y=0; y'=delay(z, 1)"
    assert last(model, 3, "y", engine) == pytest.approx(4, rel=1e-5)


def test_a_tiny_constant_in_a_denominator_is_no_pole(engine):
    model = "x=0; x'=1-z; z=0; z'=0.1; y=0; y'=x/(x+1e-16)"
    assert last(model, 3, "y", engine) == pytest.approx(3, rel=1e-5)


def test_a_singularity_that_cancels_is_passed(engine):
    exact = quad(lambda v: v / -math.expm1(-v), -3, 4, points=[0])[0]
    assert last("v=-3; v'=1; y=0; y'=v/(1-exp(-v))", 7, "y", engine) == pytest.approx(exact, rel=1e-5)


def test_a_function_of_a_state_that_is_a_line(engine):
    assert last("c=0; c'=1; y=0; y'=1/(1e-3+c)", 1e4, "y", engine) == pytest.approx(math.log(1e7), rel=1e-5)


@pytest.mark.parametrize("kill", [12, 30, 400])
def test_a_population_comes_back_from_any_trough(kill, engine):
    """The reference integrates the logarithm. The deepest trough is far below the smallest number."""
    times = 5 * kill + np.linspace(-20, 20, 21)

    def slope(t, u):
        return 1 - np.exp(np.minimum(u, 1)) - kill * np.exp(-0.2 * t)

    exact = np.exp(solve_ivp(slope, (0, times[-1]), [math.log(0.5)], t_eval=times, rtol=1e-12, atol=1e-12).y)
    found = course(f"x=0.5; D=1; x'=x*(1-x)-{kill}*D*x; D'=-0.2*D", times, "x", engine)
    assert found == pytest.approx(exact[0], abs=2e-3)


@pytest.mark.parametrize(
    ("text", "end", "exact"),
    [
        ("x=0.5; x'=x*(1-x)*(25-time)", 50, 0.5),
        ("x=0; x'=1e-25+x*(1-x)", 25 * math.log(10), 0.5),
        ("s=1; s'=-s; x=0; x'=piecewise(s+x*(1-x), time > 50, 0)", 100 + math.log(2), 0.5),
        ("s=1; s'=-s; x=0; x'=x*(1-x); at time > 30: x = s", 60, 0.5),
        ("a=1; a'=0; y=0; y'=1e-18*a*cos(time); x:=1e18*y", 20, math.sin(20)),
    ],
)
def test_what_is_tiny_for_a_while_is_not_lost(text, end, exact, engine):
    assert last(text, end, "x", engine) == pytest.approx(exact, rel=2e-3)


def test_a_difference_follows_a_later_change_of_its_total(engine):
    model = si.Model.from_antimony("P=0; T=1; P'=(T-P)/(1e-9+T-P)")
    periods = (Period(), Period(5.0, {"T": number(3)}))
    task = Task(model, (), (Experiment(periods, np.array([4.0, 6, 9])),), (symbol("P"),))
    values = AutoEngine(task, np.empty((1, 0)), engine, None, None).solve(np.empty((1, 0))).values
    assert values.ravel() == pytest.approx([1, 2, 3], rel=1e-5)


def test_an_epidemic_returns_through_its_latent_stage(engine):
    text = "species E=0, I=1; ->E; b*I; E->I; E; I->; I; b=0.01; at time >= 100: b=4"
    decline, growth = (np.array([[-1, b], [1, -1]]) for b in (0.01, 4))
    exact = expm(growth * 90) @ expm(decline * 100) @ [0, 1]
    assert last(text, 190, "I", engine) == pytest.approx(exact[1], rel=5e-3)


@pytest.mark.parametrize(
    ("law", "end", "exact"),
    [
        ("x' = piecewise(1, sin(2*pi*c/24) > 0.1, 0)", 240, 120 - 240 * math.asin(0.1) / math.pi),
        ("x' = piecewise(1, abs(c-50) < 10, 0)", 200, 20),
        ("x' = piecewise(1, (c-50)^2 < 0.01, 0)", 200, 0.2),
        ("x' = piecewise(1, c - 24*floor(c/24) < 1, 0)", 240, 10),
        ("x' = piecewise(1, abs(delay(c, 5)-50) < 0.1, 0)", 200, 0.2),
        ("x' = exp(-((c-50)/0.01)^2)", 200, 0.01 * math.sqrt(math.pi)),
        ("x' = max(0, 1 - 100*abs(c-37))", 100, 0.01),
        ("x' = max(0, 0.01 - (c-37)^2)", 100, 0.004 / 3),
        ("x' = piecewise(1, (c-30)*(c-30.1)*(c-30.3)*(c-30.4) < 0, 0)", 100, 0.2),
        ("t0=1000; at c > 5: t0 = time + 30; x' = exp(-((time-t0)/0.01)^2)", 100, 0.01 * math.sqrt(math.pi)),
        ("at rem(floor(c), 10) == 7: x = x + 1", 100, 10),
        ("at sin(2*pi*c/24) > 0.5: x = x + 1", 240, 10),
        ("at abs(c-5.5) < 0.1: x = 3", 10, 3),
        ("u=0; w=1; u'=w; w'=-u; at u > 0.9999: x = x + 1", 20 * math.pi, 10),
        ("at time*exp(-time/20) > 7.357: x = 1", 500, 1),
    ],
)
def test_a_condition_that_holds_for_a_while(law, end, exact, engine):
    assert last(f"c=0; c'=1; x=0; {law}", end, "x", engine) == pytest.approx(exact, rel=1e-3)


def test_a_jump_comes_back_after_the_lag(engine):
    text = "x=0; x'=-x; y=0; y'=delay(x, 2); n=0; at time > 1: x = 1; at delay(x, 2) > 0.5: n = n + 1"
    values = si.Model.from_antimony(text).simulate([2.9, 3.5, 20], ["y", "n"], engine=engine)
    expected = [[0, 0], [-math.expm1(-0.5), 1], [-math.expm1(-17), 1]]
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-9)


def test_a_train_of_pulses_whatever_the_last_time(engine):
    model = si.Model.from_antimony("x=0; x'=" + "+".join(f"exp(-((time-{i})/0.001)^2)" for i in range(1, 7)))
    areas = [model.simulate([end], ["x"], engine=engine).x[end] for end in (7, 12, 25)]
    assert areas == pytest.approx([6 * 0.001 * math.sqrt(math.pi)] * 3, rel=1e-4)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("at 0 after time > 1: x = x + 1", [0, 1, 1, 1]),
        ("at 2 after abs(time - 1) < 0.01: x = x + 1", [0, 0, 1, 1]),
        ("at 2 after time > 1 && time < 2, persistent=false: x = 1", [0, 0, 0, 0]),
        ("at 2 after time > 1 && time < 4, persistent=false: x = 1", [0, 0, 1, 1]),
        ("at 2 after time > 1, fromTrigger=true: x = c", [0, 0, 1, 1]),
        ("at 2 after time > 1, fromTrigger=false: x = c", [0, 0, 3, 3]),
        ("at 3 after sin(2*pi*c) > 0.5, fromTrigger=false: x = x + 1", [0, 0, 1, 7]),
        ("due=1; at time >= due && x < 20: due = due + 1e-9, x = x + 1", [0, 20, 20, 20]),
    ],
)
def test_events_happen_once_and_on_time(events, expected, engine):
    assert course(f"c=0; c'=1; x=0; {events}", [0.5, 1.5, 3.5, 10], "x", engine) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("floor(a^b)", 100),
        ("rem(a/10, 0.1)", 0),
        ("floor(0.3*a/(0.1*a))", 3),
        ("piecewise(1, a^b == 100, 0)", 1),
    ],
)
def test_steps_are_exact(formula, expected, engine):
    assert last(f"a=10; b=2; a'=0; b'=0; x=0; x'={formula}", 1, "x", engine) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        "x=1; v=0; x'=v; v'=2-x-0.1*v",
        "x=1; x'=1e-11*(2-x)",
        "x=1; y=0; x'=1e-11*(2-x); y'=1e6*(x-y)",
        "species x=3, y=0; x->y; 1e5*x; y->x; 2e5*y",
        "species x=0, W=0; =>x; 2; x=>W; x",
        "x=1; k=1; x'=k-x; at time > 1e6: k = 2",
        "x=0; x'=k-x; k=1; at 1e7 after x > 0.5: k = 2",
        "x=1e-30; x'=1e-4*x*(2-x)",
        "y=1; y'=-y; x:=2+exp(-time/1e9)+y",
    ],
)
def test_the_steady_state_is_the_true_one(text, engine):
    assert last(text, np.inf, "x", engine) == pytest.approx(2, rel=1e-4)


def test_what_does_not_settle_is_named(engine):
    with pytest.raises(si.Error, match=r"steady state, since W did not"):
        last("species x=0, W=0; =>x; 2; x=>W; x", np.inf, "x + W", engine)


def test_a_waste_product_does_not_prevent_equilibration(engine):
    text = "species X=0, W=0; =>X; k+u; X=>W; X; k=1; u=1"
    problem = one_point(text, 1, "X", ["k"], equilibrate={"u": 0}, engine=engine)
    assert problem.predict([1]) == pytest.approx([2 - 1 / math.e], rel=1e-4)


def test_each_row_may_start_at_its_own_time_and_state(engine):
    model = si.Model.from_antimony("x=1; k=1; x'=-k*time*x")
    task = simulation_task(model, [0, 1, 2, 3], ["2*x"], {"k": 1})[0].with_state()
    rows = Rows(np.array([[1, 1], [0.5, 3.0]]), spans=np.array([[0, 1.5], [1.5, 3]]))
    values = AutoEngine(task, rows.theta, engine, None, None).solve(rows).values
    times = np.clip([0, 1, 2, 3], rows.spans[:, :1], rows.spans[:, 1:])
    states = rows.theta[:, 1:] * np.exp(-rows.theta[:, :1] * (times**2 - rows.spans[:, :1] ** 2) / 2)
    np.testing.assert_allclose(values, np.stack([2 * states, states], axis=-1), rtol=1e-5)
