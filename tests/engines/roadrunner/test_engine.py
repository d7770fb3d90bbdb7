import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbml_infer as si
from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine
from sbml_infer.engines.task import Experiment, Period, Rows, Status, Task
from sbml_infer.engines.tolerances import Tolerances

INF = math.inf


def engine(text, outputs, *experiments):
    """An experiment is ({start: {id: formula}}, times), and formulas may use the parameter p."""
    model = si.Model.from_antimony(text)

    def experiment(periods, times):
        parsed = [
            Period(start, {name: model.parse(formula, ["p"]) for name, formula in changes.items()})
            for start, changes in periods.items()
        ]
        return Experiment(tuple(parsed), np.array(times, float))

    task = Task(model, ("p",), tuple(experiment(*x) for x in experiments), tuple(map(model.parse, outputs)))
    solver, tolerances = RoadRunnerEngine(task), Tolerances(1e-9, 1e-13, patience=1)
    return SimpleNamespace(solve=lambda theta: solver.solve(Rows(theta), tolerances))


def solve(text, outputs, *experiments, p=1.0):
    solution = engine(text, outputs, *experiments).solve(np.array([[p]]))
    assert solution.status[0] == Status.SOLVED
    return solution.values[0]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def final(text, time, output="x", **values):
    return si.Model.from_antimony(text).simulate([time], [output], values).iloc[0, 0]


DERIVED = """
compartment C = 2 * v; species S in C = 3 * a, T in C = 5; v = 1; a = 1; q = 10 * a; n = 4 * a
J: S => n T; C * S
"""


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(0.1, 10), st.floats(0.1, 10), st.permutations(["v", "a"]))
def test_values_reach_all_that_derives_from_them_in_any_order(v, a, order):
    values = {name: {"v": v, "a": a}[name] for name in order}
    table = si.Model.from_antimony(DERIVED).simulate([0, 1], ["C", "q", "S", "T"], values)
    used = 3 * a * (1 - math.exp(-1))
    close(table, [[2 * v, 10 * a, 3 * a, 5], [2 * v, 10 * a, 3 * a - used, 5 + 4 * a * used]])


def test_an_initial_assignment_holds_in_the_experiments_that_do_not_replace_it():
    values = solve(
        DERIVED, ["q", "S"], ({0: {"q": "p", "a": "2"}}, [0]), ({0: {"S": "p"}}, [0]), ({0: {}}, [0]), p=7
    )
    close(values, [[7, 6], [10, 7], [10, 3]])


def test_ids_that_roadrunner_reserves_are_ordinary():
    text = "compartment c = 2; species Time in c = 1; Time => ; c * TIME * Time; TIME = 1; reset = 1"
    sbml = si.Model.from_antimony(text.replace("Time", "aa").replace("TIME", "bb")).sbml
    model = si.Model(sbml.replace("aa", "Time").replace("bb", "time"))
    close(model.simulate([1], ["Time", "time"], {"time": 3}), [[math.exp(-3), 3]])


def test_a_species_listed_twice_with_a_variable_stoichiometry():
    close(final("x + n x => m x; 1; n := time; m := 3 * time + 1; x = 0", 2), 4)


@pytest.mark.parametrize("other", [0.5, 1e9, math.nan])
def test_a_row_is_unaffected_by_one_that_fails_or_leaves_an_event_pending(other):
    text = "x' = 1e-3 * k * x^2; x = 1; y = 0; k = 0; at 4 after time > 1 && k > 0.4: y = y + 100"
    solver = engine(text, ["x", "y"], ({0: {"k": "p"}}, [2]), ({0: {"k": "0.1"}}, [6]))
    values = solver.solve(np.array([[0.2], [other], [0.2]])).values
    np.testing.assert_array_equal(values[0], values[2])
    assert np.isnan(values[1]).all() if other != 0.5 else values[1, 1, 1] == 0


def test_threads_get_the_same_results():
    solver = engine("x' = -k * x; x = 1; k = 1", ["x"], ({0: {"k": "p"}}, np.arange(20)))
    rates = np.linspace(0.1, 1, 400)[:, None]
    with ThreadPoolExecutor(4) as pool:
        parts = [solution.values for solution in pool.map(solver.solve, np.split(rates, 8))]
    np.testing.assert_array_equal(np.concatenate(parts), solver.solve(rates).values)


def test_an_event_at_the_start_sees_the_values_given():
    close(final("x = 0; dose = 1; at time >= 0, t0=false: x = x + dose", 0, dose=5), 5)


@pytest.mark.parametrize(
    ("text", "time", "expected"),
    [
        ("=> x; 1e-12; x => ; x; x = 0; y' = 0; y = 1", 1, 1e-12 * (1 - math.exp(-1))),
        ("x => ; x; x = 1e12", 40, 1e12 * math.exp(-40)),
        ("compartment c = 1e-15; species x in c = 1; x => ; c * x", 5, math.exp(-5)),
    ],
)
def test_tolerances_suit_tiny_and_huge_amounts(text, time, expected):
    assert final(text, time) == pytest.approx(expected, rel=1e-5, abs=0)


PULSES = {
    "piecewise(1, time > 50 && time < 51, 0)": 1,
    "piecewise(1, 50 < time < 51, 0)": 1,
    "piecewise(1, on, 0); on := time > a && time < a + 1": 1,
    "(time > 50) * (time < 51)": 1,
    "piecewise(1, abs(time - a) < 0.5, 0)": 1,
    "piecewise(1, time - 200 * floor(time / 200) > 199.75, 0)": 1,
    "exp(-((time - a) / 0.01)^2)": 0.01 * math.sqrt(math.pi),
    "exp(-((time - 990.01) / 0.01)^2)": 0.005 * math.sqrt(math.pi) * math.erfc(1),
    "max(0, 1 - abs(time - a))": 1,
    "piecewise(1, sin(time / 31) > 0.9999, 0)": 5 * 62 * math.acos(0.9999),
}


@pytest.mark.parametrize("rate", PULSES)
@pytest.mark.parametrize("points", [2, 100])
def test_no_pulse_is_stepped_over(rate, points):
    model = si.Model.from_antimony(f"x = 0; a = 20; x' = {rate}")
    area = model.simulate(np.linspace(0, 990, points), ["x"], {"a": 70})["x"].iloc[-1]
    assert area == pytest.approx(PULSES[rate], rel=1e-5)


@pytest.mark.parametrize("trigger", ["50 < time < 51", "on", "time == 50", "abs(time - 50) < 1e-3"])
def test_no_brief_trigger_is_stepped_over(trigger):
    assert final(f"x = 0; on := time > 50 && time < 51; at {trigger}: x = x + 1", 1000) == 1


@pytest.mark.parametrize("delay", ["", "0 after", "0.1 after"])
def test_a_dose_whose_time_each_dose_moves_on(delay):
    assert final(f"x = 0; due = 0.5; at {delay} time == due: x = x + 1, due = due + 1.3", 10) == 8


@pytest.mark.parametrize("condition", ["time < 60", "time <= 60", "time < 60 || y < 0"])
def test_a_large_jump_in_the_rate_of_a_value_at_zero(condition):
    text = f"x = 0; y = 1; y' = 0.1; n = 0; x' = piecewise(0, {condition}, 1e6); at time > 60: n = n + 1"
    close(solve(text, ["x", "n"], ({0: {}}, [60, 61])), [[0, 0], [1e6, 1]])


@pytest.mark.parametrize("period", [7, 12, 49])
def test_a_periodic_equality_fires_each_time(period):
    assert final(f"x = 0; at time - {period} * floor(time / {period}) == 0: x = x + 1", 20.5 * period) == 20


@pytest.mark.parametrize("rate", ["ceil(x)^2", "1 + 3 * (x > 1) + 5 * (x > 2) + 7 * (x > 3)"])
def test_each_step_of_a_staircase_in_the_state_is_taken(rate):
    close(final(f"x = 4; x' = -({rate})", 1 / 16 + 1 / 9 + 1 / 4 + 0.5), 0.5)


def test_events_on_a_tiny_time_scale_all_fire():
    assert final("x = 0; c = 0; c' = 1; at c >= 1e-9: c = 0, x = x + 1", 1.005e-7) == 100


def test_outputs_at_an_events_time_follow_the_comparison():
    text = "x = 0; y = 0; at time >= 0.7: x = 1; at time > 0.7: y = 1"
    close(
        solve(text, ["x", "y"], ({0: {}}, [0.1, 0.7, np.nextafter(0.8, 0), 0.8])),
        [[0, 0], [1, 0], [1, 1], [1, 1]],
    )


def test_a_switch_that_chatters_fails_the_row_and_no_other():
    solver = engine("x = 1; x' = piecewise(-1, x > 0, k); k = 0", ["x"], ({0: {"k": "p"}}, [5]))
    solution = solver.solve(np.array([[1.0], [-2.0]]))
    assert solution.status.tolist() == [Status.TOO_MANY_STEPS, Status.SOLVED]
    close(solution.values[1], [[-8]])


@pytest.mark.parametrize(("start", "reached"), [(0.45, 0), (0.55, 1)])
def test_the_steady_state_is_the_one_reached(start, reached):
    text = "x' = x * (1 - x) * (x - 0.5); x = 0"
    close(solve(text, ["x"], ({0: {"x": "p"}}, [0, INF]), p=start), [[start], [reached]])


def test_a_slow_approach_is_not_taken_for_a_steady_state():
    close(solve("x' = 1e-7 * (1 - x); x = 0", ["x"], ({0: {}}, [INF])), [[1]])


@pytest.mark.parametrize("text", ["x' = y; y' = -x; x = 1; y = 0", "x' = 1; x = 0"])
def test_the_lack_of_a_steady_state_is_a_status(text):
    assert engine(text, ["x"], ({0: {}}, [INF])).solve(np.ones((1, 1))).status[0] == Status.NO_STEADY_STATE


def test_experiments_that_share_a_pre_equilibration_do_not_share_their_changes():
    text = "=> x; B * k; x => ; x; x = 0; k = 1; species $B = 1"
    before = {-INF: {"k": "p"}}
    experiments = [({**before, 0: {"B": "0"}}, [0, 1]), ({**before, 0: {"x": "x + 1"}}, [1]), (before, [INF])]
    close(solve(text, ["x"], *experiments, p=3)[:, 0], [3, 3 / math.e, 3 + 1 / math.e, 3])


def test_changes_act_at_once_keep_amounts_and_fire_events():
    text = "compartment c = 1; species x in c = 4, y in c = 1; a = 1; b = 2; n = 0; at a > 1.5: n = n + 1"
    periods = {0: {}, 1: {"a": "b", "b": "a", "c": "2", "y": "7"}, 2: {"b": "p"}}
    values = solve(text, ["a", "b", "x", "y", "n"], (periods, [0.5, 1, 3]), p=9)
    close(values, [[1, 2, 4, 1, 0], [2, 1, 2, 7, 1], [2, 9, 2, 7, 1]])


def test_a_change_comes_before_an_event_at_the_same_time():
    close(solve("x = 0; at time >= 1: x = 2 * x", ["x"], ({0: {}, 1: {"x": "3"}}, [1])), [[6]])


@pytest.mark.parametrize("start", [-2, 5])
def test_a_simulation_may_start_at_any_time(start):
    text = "x = u; u := 2 * time; x' = 1; n = 0; at time >= -1, t0=false: n = n + 1"
    close(solve(text, ["x", "n"], ({start: {}}, [start + 3])), [[2 * start + 3, 1]])
