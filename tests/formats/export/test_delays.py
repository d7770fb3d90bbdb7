import math

import numpy as np
import pytest
import roadrunner

import sbml_infer as si
from conformance.exports import libsbml_errors
from tests.formats.export import examples

LAGGED = si.Model.from_antimony("x = 1; k = 1; tau = 2; x' = -k * delay(x, tau)")
TIMES = np.linspace(0, 4, 401)


def lagged(tau, model=LAGGED, **values):
    return examples.result(model, {"tau": tau, **values}, {"y": "x"}, times=(0.0, 4.0))


def closed_form(tau):
    """Of x' = -x(t - tau) with a history of 1, by the method of steps."""
    return sum((-np.maximum(TIMES - (n - 1) * tau, 0)) ** n / math.factorial(n) for n in range(30))


def simulated(text):
    runner = roadrunner.RoadRunner(text)
    runner.integrator.setValue("relative_tolerance", 1e-9)
    return np.array(runner.simulate(times=TIMES, selections=["x"]))[:, 0]


def test_by_default_the_model_stays_exact(tmp_path):
    text = lagged(1.0).export(tmp_path / "a.xml").read_text()
    assert "symbols/delay" in text and "APPROXIMATION" not in text


def test_it_is_refined_to_the_error_that_it_states(tmp_path):
    sizes = []
    for allowed in (1e-2, 1e-4):
        job = lagged(1.0).exporting(tmp_path / "a.xml", approximate=allowed)
        job.write()
        text, stated = job.path.read_text(), job.runnable.error
        assert f"is {stated:.2g} of a curve's peak" in text
        assert np.abs(simulated(text) - closed_form(1.0)).max() == pytest.approx(stated, rel=0.2)
        assert stated <= allowed
        assert "ODE APPROXIMATION" in text and not libsbml_errors(text)
        sizes.append(text.count("<rateRule"))
    assert sizes[0] < sizes[1] < 100


def test_a_lag_of_zero(tmp_path):
    text = lagged(0.0).export(tmp_path / "a.xml", approximate=1e-3).read_text()
    assert simulated(text) == pytest.approx(np.exp(-TIMES), abs=1e-5)


def test_an_estimated_local_lag_at_level_2(tmp_path):
    delay = '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/delay">d</csymbol>'
    source = examples.DECAY.replace("<ci>k</ci><ci>A</ci>", f"<apply>{delay}<ci>A</ci><ci>k</ci></apply>")
    result = examples.result(source, {"J.k": 0.8, "A": 1.0}, {"y": "A"}, times=(0.0, 4.0))
    model = si.Model.load(result.export(tmp_path / "a.ant", approximate=1e-3))
    assert "delay(" not in (tmp_path / "a.ant").read_text()
    assert model.simulate(TIMES, ["A"])["A"].to_numpy() == pytest.approx(closed_form(0.8), abs=1e-3)


def test_two_lags_of_one_state(tmp_path):
    model = si.Model.from_antimony("x = 1; tau = 2; x' = -(delay(x, tau) + delay(x, 1)) / 2")
    text = lagged(1.0, model).export(tmp_path / "a.xml", approximate=1e-3).read_text()
    assert simulated(text) == pytest.approx(closed_form(1.0), abs=1e-3)


def test_an_error_out_of_reach_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr("sbml_infer.formats.export.delays.FILTERS", (1, 2))
    with pytest.raises(si.Error, match=r"up to 8 states .* the least was 0\.00"):
        lagged(1.0).export(tmp_path / "a.xml", approximate=1e-6)
    assert not list(tmp_path.iterdir())
