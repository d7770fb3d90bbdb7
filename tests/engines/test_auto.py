import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.api.model import simulation_task
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.batch.engine import BatchEngine
from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine
from sbml_infer.engines.task import Rows
from sbml_infer.studies.files import DATA

DECAY = "x' = -k * x; x = 1; k = 1"


def auto(antimony, times=(1, 2), request="auto"):
    task, theta, *_ = simulation_task(si.Model.from_antimony(antimony), times, ["x"], {"k": 1.0})
    return AutoEngine(task, theta, request, None, None)


def test_a_batch_engine_that_is_wrong_is_not_used(monkeypatch):
    assert auto(DECAY).name == "batch"
    solve = BatchEngine.solve
    monkeypatch.setattr(
        BatchEngine, "solve", lambda self, rows, *rest: solve(self, Rows(rows.theta * 1.05), *rest)
    )
    engine = auto(DECAY)
    assert engine.name == "roadrunner"
    assert "disagreed" in engine.reason


def test_what_the_batch_engine_lacks_is_named():
    model = DECAY + "; at time > 1, priority=1: x = 5"
    assert auto(model).name == "roadrunner"
    assert "events with a priority" in auto(model).reason
    with pytest.raises(si.Unsupported, match="events with a priority"):
        auto(model, request="batch")


def test_a_row_that_stalls_is_solved_by_roadrunner(monkeypatch):
    monkeypatch.setattr("sbml_infer.engines.batch.history.CAPACITY", 64)
    engine = auto("x' = cos(k * time) + 0 * y; y' = delay(x, 5); x = 0; y = 0; k = 1", [10])
    solution = engine.solve(np.array([[1.0], [20.0]]))
    assert (engine.name, engine.tally.retried, engine.tally.failures) == ("batch", 1, {})
    np.testing.assert_allclose(solution.values.ravel(), [np.sin(10), np.sin(200) / 20], atol=1e-5)


@pytest.mark.parametrize("engine", ["roadrunner", "batch"])
@pytest.mark.parametrize("size", [1e-15, 1e-9, 1, 1e12])
def test_default_tolerances_suit_any_size(engine, size):
    model = si.Model.from_antimony(f"-> S; {size} * (1 + sin(time)); S -> ; S; S = 0")
    t = np.array([1.0, 8])
    expected = size * (1 + (np.sin(t) - np.cos(t) - np.exp(-t)) / 2)
    np.testing.assert_allclose(model.simulate(t, engine=engine)["S"], expected, rtol=2e-5)


@pytest.mark.parametrize("name", ["basic", "cycling", "delay_x3", "delay_x4"])
def test_the_engines_agree_over_the_whole_prior(name):
    batch = si.Problem.load(DATA / "jakstat" / f"{name}.yaml", engine="batch")
    theta = batch.space.draw_prior(np.random.default_rng(0), 8)
    expected = si.Problem.from_description(batch.description, "roadrunner").predict(theta)
    assert np.isfinite(expected).any()  # much of delay_x4's prior blows up, and must do so on both
    sizes = np.abs(expected).max(axis=1, keepdims=True)
    np.testing.assert_allclose(batch.predict(theta) / sizes, expected / sizes, atol=3e-5)


def test_threads_change_nothing():
    problem = si.Problem.load(DATA / "jakstat" / "delay_x4.yaml", engine="batch")
    theta = problem.space.draw_prior(np.random.default_rng(0), 5000)
    results = []
    for threads in (1, 3):
        problem.engine.threads = threads
        results.append(problem.log_likelihood(theta))
    np.testing.assert_array_equal(*results)
    assert problem.log_likelihood(theta[77]) == results[0][77]


@pytest.mark.parametrize("options", [{"engine": "bach"}, {"rtol": 0}, {"atol": -1}, {"values": {"K": 1}}])
def test_bad_settings_are_refused(options):
    with pytest.raises(si.Error, match=r"Did you mean|must lie"):
        si.Model.from_antimony(DECAY).simulate([1], **options)


def test_roadrunner_is_not_assumed_to_be_right(monkeypatch):
    solve = RoadRunnerEngine.solve

    def rough(self, rows, tolerances):
        return solve(self, Rows(rows.theta * (1 + 1e6 * tolerances.rtol)), tolerances)

    monkeypatch.setattr(RoadRunnerEngine, "solve", rough)
    engine = auto(DECAY)
    assert engine.name == "batch" and "converged" in engine.reason


def test_a_probe_that_hangs_costs_only_its_time_limit(monkeypatch):
    monkeypatch.setattr("sbml_infer.engines.auto.CHECK_SECONDS", 1e-6)
    engine = auto(DECAY + "; at x < 0.999: x = 1", [200])
    assert engine.name == "batch" and "converged" in engine.reason


def test_a_delayed_event_whose_trigger_is_a_window_on_a_delayed_value():
    text = "c=0; c'=1; x=0; at 1 after delay(c, 1) > 2.2 && delay(c, 1) < 3.9, persistent=false: x = 7"
    assert si.Model.from_antimony(text).simulate(np.arange(11), ["x"]).x.tolist() == [0] * 5 + [7] * 6
