"""The delay layer, against closed forms."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import lambertw

import sbml_infer as si
from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine
from sbml_infer.engines.task import Experiment, Period, Rows, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.model.expression import number, symbol

TIMES = np.linspace(0.13, 6.13, 25)
FEEDBACK = "x = 1; k = 1; tau = 1; x' = -k * delay(x, tau)"


def simulate(text, times=TIMES, output="x", rtol=None, **values):
    return si.Model.from_antimony(text).simulate(times, [output], values, rtol=rtol)[output].to_numpy()


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def feedback(time, k, tau):
    """x' = -k x(t - tau) from a past of 1: a finite series, or for a tiny lag its slowest mode."""
    if tau < 1e-3:
        rate = lambertw(-k * tau).real / tau if tau else -k
        return -k / rate / (1 + rate * tau) * math.exp(rate * time)
    t, k, tau = Fraction(time), Fraction(k), Fraction(tau)
    return float(sum((-k * (t - (n - 1) * tau)) ** n / math.factorial(n) for n in range(int(t / tau) + 2)))


@pytest.mark.parametrize("tau", [0, 1e-12, 1e-8, 1e-4, 0.0625, 0.25, 1, 1.5, 50])
def test_any_constant_lag(tau):
    close(simulate(FEEDBACK, tau=tau), [feedback(t, 1, tau) for t in TIMES])


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(0.1, 1.5), st.floats(0.1, 1.0), st.lists(st.floats(0, 5), min_size=1, max_size=5))
def test_any_rate_lag_and_grid(k, tau, times):
    close(simulate(FEEDBACK, times, k=k, tau=tau), [feedback(t, k, tau) for t in times])


def test_the_error_follows_the_tolerance():
    exact = [feedback(t, 1, 1) for t in TIMES]
    loose, tight = (np.abs(simulate(FEEDBACK, rtol=rtol) - exact).max() for rtol in (1e-4, 1e-9))
    assert tight < 1e-8 < loose < 1e-3


@pytest.mark.parametrize(
    "term",
    [
        "delay(x, 0.3)",
        "delay(x, 1 + 0.5 * sin(time))",
        "delay(x, time / 2)",
        "delay(x, 0.5 + x^2)",
        "delay(x, 2 * time)",
    ],
)
def test_lags_that_vary_with_time_or_state(term):
    # The forcing makes sin(t) the solution, and the initial assignment makes it the past.
    lag = term.removeprefix("delay(x, ")[:-1].replace("x", "sin(time)")
    close(simulate(f"x = sin(time); x' = cos(time) - {term} + sin(time - ({lag}))"), np.sin(TIMES))


def test_several_lags_of_expressions():
    text = "y' = -y; y = 1; x := delay(y^2, 1) + delay(delay(y, 0.5), 0.25) + delay(y, 0)"
    early = np.maximum
    close(simulate(text), np.exp(-2 * early(TIMES - 1, 0)) + np.exp(-early(TIMES - 0.75, 0)) + np.exp(-TIMES))


def test_a_stiff_system_with_a_tiny_lag():
    text = "x = 1; x' = -1e5 * (delay(x, 1e-7) - cos(time - 1e-7)) - sin(time)"
    close(simulate(text), np.cos(TIMES))


@pytest.mark.parametrize(
    "pulse",
    [
        "u := piecewise(1000, time > 1 && time < 1.001, 0)",
        "u = 0; c = 0; c' = 1; at c > 1: u = 1000; at c > 1.001: u = 0",
        "u := exp(-((time - 1) / 1e-3)^2) * 1000 / sqrt(pi)",
    ],
)
def test_a_narrow_pulse_arrives_whole(pulse):
    found = simulate(f"x = 0; x' = delay(u, 2); {pulse}", [2.9, 40])
    np.testing.assert_allclose(found, [0, 1], atol=1e-5)


def test_a_jump_that_no_event_announces_is_located():
    text = "c = 0; c' = 1; x = 0; x' = delay(piecewise(1, c > 1.234, 0), 1 + time / 10)"
    close(simulate(text), np.maximum(TIMES - 2.234 / 0.9, 0))


def test_delays_in_triggers_and_event_assignments():
    text = "c = 0; c' = 1; u = 0; x = 0; at c > 1: u = 1; at delay(u, 2) > 0.5: x = delay(c, 0.5)"
    close(simulate(text, [2.99, 3.01, 9]), [0, 2.5, 2.5])


def test_an_event_with_a_delay_survives_repeated_windows():
    text = FEEDBACK + "; n = 0; at 2 after x < 0.5: n = n + time"
    close(simulate(text, [2.4, 2.6], "n", tau=1), [0, 0.5])


def test_the_past_is_the_value_before_events_at_the_start():
    close(simulate("u = 1; at time >= 0, t0=false: u = 5; x := delay(u, 1)", [0, 0.99, 1, 2]), [1, 1, 5, 5])


def test_a_power_of_a_delayed_value_that_starts_at_zero():
    close(simulate("y = 0; y' = 4 * time^3; x = 0; x' = delay(y, 1)^0.5", [0.5, 2]), [0, 1 / 3])


def test_a_negative_lag_is_a_failure():
    with pytest.raises(si.Error, match="failed"):
        simulate(FEEDBACK, tau=-1)


def test_the_history_spans_periods_and_starts_from_the_steady_state():
    model = si.Model.from_antimony("y = 0; a = 2; y' = a - y; x = 0; x' = delay(y, 1) - x; z := delay(y, 1)")
    periods = (Period(-math.inf), Period(0, {"a": number(5), "y": number(5)}), Period(2, {"y": number(6)}))
    experiment = Experiment(periods, np.array([0.5, 1.5, 2.5, 3.5]))
    task = Task(model, (), (experiment, experiment), (symbol("z"), symbol("x")))
    values = RoadRunnerEngine(task).solve(Rows(np.empty((2, 0))), Tolerances(1e-9, 1e-12)).values
    close(values[0, :4, 0], [2, 5, 5, 5 + math.exp(-0.5)])
    close(values[0, :2, 1], [2, 5 - 3 * math.exp(-0.5)])
    np.testing.assert_array_equal(values[0, :4], values[0, 4:])
    np.testing.assert_array_equal(values[0], values[1])
