import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.engines.task import Status
from sbml_infer.runs import display, driver
from tests.runs.cases import PriorDraws, content, decay


def test_a_seed_repeats_a_run_and_a_fresh_one_is_recorded(problem):
    first, second = (run(PriorDraws(), problem) for _ in range(2))
    assert not np.array_equal(first.theta, second.theta)
    assert content(run(PriorDraws(), problem, seed=first.run.seed), problem) == content(first, problem)
    assert len(np.unique(first.theta[:, 0])) == len(first.theta), "steps must not share their random numbers"


def test_the_run_counts_its_own_solves_and_names_the_engine(problem):
    problem.log_likelihood(problem.nominal)
    record = run(PriorDraws(steps=3, rows=4), problem, workers=2).run
    assert (record.evaluations, record.failures, record.complete, record.warnings) == (25, 0, True, ())
    assert record.engine == f"{problem.engine.name}, because {problem.engine.reason}"
    assert record.versions["numpy"] == np.__version__


@pytest.mark.parametrize(
    ("start", "rows"),
    [
        ([0.3, 1.5], [[0.3, 1.5]]),
        (np.array([[0.3, 1.5], [0.4, 2.5]]), [[0.3, 1.5], [0.4, 2.5]]),
        ({"A": 1.5, "k": 0.3}, [[0.3, 1.5]]),
        ({"A": 1.5}, [[0.5, 1.5]]),
        (pd.Series({"A": 1.5, "k": 0.3}), [[0.3, 1.5]]),
        (pd.DataFrame({"A": [1.5, 2.5], "k": [0.3, 0.4]}), [[0.3, 1.5], [0.4, 2.5]]),
    ],
)
def test_forms_of_start(problem, start, rows):
    assert run(PriorDraws(steps=1), problem, start).theta[: len(rows)].tolist() == rows


def test_a_result_starts_a_related_problem_by_name(rivals):
    earlier = run(PriorDraws(), rivals["fixed"])
    later = run(PriorDraws(steps=1), rivals["free"], earlier)
    assert later.theta[0].tolist() == [earlier.calibration().best[0], 2.0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"K": 1}}, "Did you mean 'k'"),
        ({"start": {"k": 9}}, "'k' would start at 9.*0.05 to 5"),
        ({"start": [np.nan, 2]}, "'k' would start at nan"),
        ({"start": [1, 2, 3]}, "rows of 2 values"),
        ({"start": "best"}, "start= takes a result"),
        ({"seed": -1}, "seed=-1"),
        ({"seed": 0.5}, "seed=0.5"),
        ({"workers": 0}, "workers=0"),
        ({"workers": "all"}, "workers='all'"),
        ({"method": si.Annealing}, "with the brackets"),
        ({"method": "annealing"}, "such as si.Annealing"),
        ({"method": si.AdaptiveMetropolis()}, "AdaptiveMetropolis.*si.sample"),
    ],
)
def test_mistaken_options_are_named(problem, options, message):
    with pytest.raises(si.Error, match=message):
        si.fit(problem, **options)


def test_mistaken_subjects_are_named(problem):
    with pytest.raises(si.Error, match="not a problem"):
        si.sample("problem.yaml")
    with pytest.raises(si.Error, match="by name"):
        si.select([problem, problem])
    with pytest.raises(si.Error, match=r"Annealing.*si.fit"):
        si.sample(problem, method=si.Annealing())


BLOWS_UP = "A' = k * A^2; A = 2; k = 0.5"  # at time 1 / (k A)


@pytest.mark.parametrize("method", [PriorDraws(), si.Multistart(starts=2)])
def test_a_run_whose_every_evaluation_fails_is_an_error_with_the_cause(method, tmp_path, no_report):
    with pytest.raises(si.Error, match="Every evaluation failed") as failure:
        run(method, decay(BLOWS_UP, k=si.Uniform(1, 2)), out=tmp_path)
    assert any(status.explanation in str(failure.value) for status in list(Status)[1:])
    assert run(method, decay(), out=tmp_path).run.complete, "the corrected call may use the folder"


def test_a_hopeless_run_gives_up_early(monkeypatch):
    monkeypatch.setattr(driver, "HOPELESS", 10)
    with pytest.raises(si.Error, match=r"\(17 of them\)"):
        run(PriorDraws(steps=1000), decay(BLOWS_UP, k=si.Uniform(1, 2)))


def test_failures_are_counted_and_told():
    result = run(PriorDraws(), decay(BLOWS_UP, k=si.LogUniform(0.001, 5)), seed=1)
    blown_up = int((result.theta.prod(axis=1) > 1 / 6).sum())
    assert 0 < blown_up == result.run.failures < 25
    assert result.summary().startswith(f"{blown_up} of 25 evaluations failed")


def test_progress_goes_to_standard_error_unless_turned_off(problem, capsys, monkeypatch):
    monkeypatch.setattr(display, "_LOG_EVERY", 0)
    run(PriorDraws(), problem)
    shown = capsys.readouterr()
    assert "67%" in shown.err and "step 2" in shown.err and not shown.out
    run(PriorDraws(), problem, progress=False)
    assert capsys.readouterr() == ("", "")


def test_blas_has_one_thread_during_a_run_and_its_own_number_after(problem):
    def threads():
        return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

    class Watching(PriorDraws):
        def step(self, *arguments):
            seen.update(threads())
            return super().step(*arguments)

    seen = set()
    with threadpoolctl.threadpool_limits(2):
        before = threads()
        run(Watching(), problem)
        assert seen == {1} and threads() == before


@pytest.mark.slow
def test_memory_is_flat_over_a_million_evaluations(problem):
    class Forgetting(PriorDraws):
        def step(self, subject, state, rng, spread):
            count, theta, values = super().step(subject, state, rng, spread)
            held.append(tracemalloc.get_traced_memory()[0])
            return count, theta[:1].copy(), values[:1].copy()

    held = []
    tracemalloc.start()
    try:
        assert run(Forgetting(steps=100, rows=5000), problem, workers=2).run.evaluations > 10**6
    finally:
        tracemalloc.stop()
    assert min(held[-10:]) - min(held[5:15]) < 200_000


def test_a_result_as_json_keeps_every_digit_and_has_no_nan(problem):
    result = run(PriorDraws(), problem)
    result.theta[1, 0] = np.nan
    plain = json.loads(json.dumps(replace(result).to_dict(), allow_nan=False))
    assert plain["tables"]["Draws"]["0"]["k"] == result.theta[0, 0]
    assert plain["tables"]["Draws"]["1"]["k"] is None
    assert plain["run"]["seed"] == result.run.seed
