"""The method that docs/architecture.md shows, as a module from outside the package."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.posterior import PosteriorRecord
from tests.methods.mcmc import line
from tests.methods.selection.targets import LIMIT, worst_share

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
QUIET = {"seed": 1, "progress": False, "workers": 1}


@pytest.fixture
def method(monkeypatch):
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    monkeypatch.setitem(sys.modules, "outside", module := ModuleType("outside"))
    exec(next(block for block in blocks if "class ImportanceSampling" in block), vars(module))
    return module.ImportanceSampling(draws=6000)


@pytest.fixture(scope="module")
def problem():
    """One measurement of x = 1.2 with an SD of 5, the same as its prior's."""
    return line.problem(line.DATA[:1].assign(sd=5.0))


def test_it_gives_the_closed_form_and_all_that_a_posterior_can_do(method, problem):
    posterior = si.sample(problem, method, **QUIET)
    assert isinstance(posterior, si.Posterior) and posterior.converged
    worth = posterior.ess.min() / 1.5  # resampling adds scatter of its own
    assert worst_share(stats.norm.cdf(posterior.theta, [0.6, 0], [5 / 2**0.5, 5]), worth) < LIMIT
    assert worst_share(stats.norm.cdf(posterior.theta, 0, 5), worth) > LIMIT  # the prior
    assert posterior.predict([0]).bands()["median"].item() == pytest.approx(0.6, abs=0.4)


def test_its_run_folder_resumes_and_loads(method, problem, tmp_path):
    si.sample(problem, replace(method, draws=2000), out=tmp_path, **QUIET)
    resumed = si.sample(problem, method, out=tmp_path, **QUIET | {"workers": 2})
    assert np.array_equal(resumed.chains, si.sample(problem, method, **QUIET).chains)
    assert si.load(tmp_path).draws.equals(resumed.draws)
    assert "ImportanceSampling(draws=6000)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_result_in_place_of_its_record_is_stored_as_the_record(method, problem, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["outside"], "PosteriorRecord", si.Posterior)
    posterior = si.sample(problem, method, out=tmp_path, **QUIET)
    with np.load(tmp_path / "result.zip") as archive:
        assert json.loads(archive["tree.json"])["result"]["$kind"] == "posterior"
    loaded = si.load(tmp_path)
    assert type(loaded) is si.Posterior and loaded.draws.equals(posterior.draws)


def test_a_record_that_no_result_derives_from_is_named(method, problem, monkeypatch):
    monkeypatch.setattr(sys.modules["outside"], "PosteriorRecord", type("Own", (PosteriorRecord,), {}))
    with pytest.raises(si.Error, match=r"returned a Own\. .* derives from si\.Result"):
        si.sample(problem, method, **QUIET)


def test_a_method_without_a_kind_is_told_so(method, problem, monkeypatch):
    monkeypatch.delattr(type(method), "kind")
    with pytest.raises(si.Error, match="of your own needs kind"):
        si.sample(problem, method, **QUIET)


def test_its_kind_and_its_needs_are_kept_to(method, problem):
    with pytest.raises(si.Error, match=r"Give it to si\.sample, not to si\.fit"):
        si.fit(problem, method)
    with pytest.raises(si.Error, match="not a method that chooses"):
        si.select({"a": problem}, method)
    with pytest.raises(si.Error, match="no likelihood"):
        si.sample(si.Stochastic(problem), method)
    with pytest.raises(si.Error, match="A dict is not a problem"):
        si.sample({"a": problem}, method)
