import time
from dataclasses import dataclass

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.runs import driver
from tests.runs.cases import PriorDraws, content


@dataclass(frozen=True)
class Slow(PriorDraws):
    def step(self, *arguments):
        time.sleep(0.05)
        return super().step(*arguments)


@dataclass(frozen=True)
class Endless(PriorDraws):
    def step(self, subject, state, rng, spread):
        began = time.monotonic()
        while time.monotonic() < began + 20:
            super().step(subject, state, rng, spread)
        pytest.fail("The step was not cut short.")


def test_a_run_in_slices_of_time_equals_the_unbroken_one(problem, tmp_path, no_report):
    whole, slices = run(Slow(steps=8), problem, seed=1), []
    while not (slices and slices[-1].run.complete) and len(slices) < 100:
        slices.append(run(Slow(steps=8), problem, seed=1, out=tmp_path, time_limit=0.15 * (1 + len(slices))))
    assert len(slices) > 1 and slices[0].summary().startswith("Incomplete")
    assert content(slices[-1], problem) == content(whole, problem)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_long_step_is_given_up(problem, workers, monkeypatch, tmp_path, capsys, no_report):
    monkeypatch.setattr(driver, "GRACE", 0.3)
    for _ in range(2):
        assert not run(Endless(), problem, out=tmp_path, time_limit=0.2, workers=workers).run.complete
    assert capsys.readouterr().err.count("has not advanced") == 1
    assert problem.log_likelihood(problem.nominal) < 100, "the limit must end with its run"


@pytest.mark.parametrize("method", [si.Search(), si.Multistart(), si.Annealing()], ids=repr)
def test_an_unfinished_fit_is_the_best_point_so_far(problem, method):
    """A descent from there takes a minute on a large model."""
    state = method.init(problem, np.random.default_rng(0), 3 * problem.nominal[None])
    assert method.progress(state).note.startswith(f"best cost {method.finish(problem, state).costs[0]:.2f}")


def test_no_result_in_time_is_an_error(problem):
    with pytest.raises(si.Error, match="time limit came before"):
        si.fit(problem, si.Multistart(), time_limit=1e-9)


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "10m"])
def test_a_limit_is_a_positive_number(problem, limit):
    with pytest.raises(si.Error, match="number of seconds"):
        si.fit(problem, time_limit=limit)
