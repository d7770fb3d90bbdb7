"""A run mends what the solver would have made it get wrong. All data are synthetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.engines.batch import engine as batch
from sbml_infer.runs import driver
from sbml_infer.runs.audit import Finding

TIMES = np.linspace(1, 60, 30)
OPTIONS = {"seed": 1, "progress": False}


def spring(**options):
    """cos(3t), measured so precisely that the solver's error shows."""
    data = pd.DataFrame({"time": TIMES, "x": np.cos(3 * TIMES), "x_sd": 1e-3})
    model = si.Model.from_antimony("x = 1; v = 0; w = 3; x' = w * v; v' = -w * x")
    return si.Problem(model, data, {"w": si.Uniform(2.99, 3.01)}, **options)


def without_audit(monkeypatch):
    monkeypatch.setattr(driver, "audit", lambda problem, *_: Finding(problem.engine.setting))


PERFECT = -len(TIMES) * np.log(1e-3 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("engine", ["batch", "roadrunner"])
def test_solver_error_makes_a_run_tighten(engine, monkeypatch, tmp_path):
    problem, method = spring(engine=engine, rtol=1e-3), si.Multistart(starts=4)
    fit = si.fit(problem, method, out=tmp_path, **OPTIONS)
    assert fit.log_likelihood == pytest.approx(PERFECT, abs=0.05)
    assert problem.log_likelihood(fit.theta) == pytest.approx(fit.log_likelihood)
    stored = si.load(tmp_path)
    assert "times tighter" in stored.summary()
    assert stored.problem.log_likelihood(fit.theta) == pytest.approx(fit.log_likelihood)
    assert si.fit(problem, method, **OPTIONS).log_likelihood == fit.log_likelihood
    longer = si.fit(spring(engine=engine, rtol=1e-3), si.Multistart(starts=6), out=tmp_path, **OPTIONS)
    assert longer.log_likelihood == pytest.approx(PERFECT, abs=0.05)
    without_audit(monkeypatch)
    assert si.fit(spring(engine=engine, rtol=1e-3), method, **OPTIONS).log_likelihood < PERFECT - 1


def test_a_run_that_is_right_is_not_repeated():
    assert si.fit(spring(), si.Multistart(starts=4), **OPTIONS).run.warnings == ()


def test_an_engine_that_is_wrong_only_at_the_result_is_left(monkeypatch):
    problem, solve = spring(), batch.BatchEngine.solve
    assert problem.engine.name == "batch"
    monkeypatch.setattr(
        batch.BatchEngine,
        "solve",
        lambda self, rows, *rest: solve(self, replace(rows, theta=rows.theta + 1e-3), *rest),
    )
    fit = si.fit(problem, si.Multistart(starts=2), **OPTIONS)
    assert fit.best.w == pytest.approx(3, abs=1e-5)
    assert fit.run.engine.startswith("roadrunner")


def test_rows_that_lack_steps_get_more_if_they_fit(monkeypatch):
    """The file's value rests, and the data's oscillates for more steps than a run usually allows."""
    monkeypatch.setattr(batch, "USUAL_STEPS", 500)
    text = "x=1; y=1; b=0.5; x'=1+x^2*y-(b+1)*x; y'=b*x-x^2*y; m=0; m'=(x^2-m)/200"
    model = si.Model.from_antimony(text)
    data = model.simulate([400, 600], ["m"], {"b": 3}).reset_index().assign(m_sd=0.01)

    def best():
        return si.fit(si.Problem(model, data, {"b": (0.1, 6)}), si.Multistart(starts=16), **OPTIONS).best.b

    assert best() == pytest.approx(3, rel=0.02)
    without_audit(monkeypatch)
    assert best() < 2.5


def test_a_fit_is_not_repeated_for_an_error_that_leaves_a_runner_up_in_its_place(monkeypatch):
    problem, support = spring(), np.array([[3.0], [3.001]])

    def engine_after(errors, is_fit):
        def values(_, setting, theta):
            return (np.array([0.0, -5.0]) + np.array(errors) * (setting.engine == "batch"))[: len(theta)]

        monkeypatch.setattr("sbml_infer.runs.audit._values", values)
        return driver.audit(problem, support, {"rows": 10**6}, is_fit).setting.engine

    assert engine_after([0, 0.2], is_fit=True) == "batch"
    assert engine_after([0, 0.2], is_fit=False) == "roadrunner"
    assert engine_after([0, 2], is_fit=True) == engine_after([0.2, 0], is_fit=True) == "roadrunner"
