"""Intervals under several estimated noise levels, and over several optima. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.optimize import curvature
from sbml_infer.methods.optimize import fit as fits
from tests.methods.flow.absorption import problem as absorption

QUIET = {"seed": 1, "workers": 1, "progress": False}
RNG = np.random.default_rng(0)
LONG, SHORT = 5 + 0.3 * RNG.normal(size=30), 2 + 0.3 * RNG.normal(size=4)


def levels(short=SHORT, **options):
    """Two series that each measure a constant, with an SD of their own."""
    table = pd.DataFrame({"observable": ["A"] * 30 + ["B"] * len(short), "value": [*LONG, *short]})
    model = si.Model.from_antimony("X = 0; X' = 1; a = 1; b = 1; A := a; B := b")
    priors = {"a": si.Uniform(-20, 20), "b": si.Uniform(-20, 20)}
    problem = si.Problem(model, table.assign(time=table.index + 1.0), priors, **options)
    return si.fit(problem, si.Multistart(4), **QUIET)


def ends(table, name):
    return table.loc[name, ["lower", "upper"]].tolist()


def student(values):
    return pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.01 * stats.sem(values) * 5)


def test_each_mean_gets_the_student_interval_of_its_own_series():
    fit = levels()
    for table in (fit.intervals(), si.profile(fit, ["a", "b"], **QUIET).intervals()):
        assert ends(table, "a") == student(LONG) and ends(table, "b") == student(SHORT)
    band = fit.predict(times=[1.0]).bands().droplevel("time")
    assert ends(band, "A") == student(LONG) and ends(band, "B") == student(SHORT)


def test_a_difference_of_means_gets_about_welchs_interval():
    welch = stats.ttest_ind(LONG, SHORT, equal_var=False).confidence_interval()
    found = ends(si.profile(levels(), ["a - b"], **QUIET).intervals(), "a - b")
    assert found == pytest.approx(welch, abs=0.03 * np.ptp(welch))


def test_known_noise_beside_estimated_noise_keeps_the_normal_quantile():
    table = levels(set={"sd_B": 0.3}).intervals()
    assert ends(table, "b") == pytest.approx(stats.norm.interval(0.95, SHORT.mean(), 0.15), rel=1e-4)
    assert ends(table, "a") == student(LONG)


def test_a_series_without_freedom_opens_only_its_own_intervals():
    fit = levels(SHORT[:1])
    assert ends(fit.intervals(), "b") == [-20, 20] and ends(fit.intervals(), "a") == student(LONG)
    assert "unknown for sd_B." in fit.summary()


def test_rates_that_can_trade_places_have_two_optima(tmp_path):
    si.fit(absorption(si.LogUniform(0.1, 100)), out=tmp_path, **QUIET)
    fit = si.load(tmp_path)
    assert (
        sorted(fit.optima["ka"]) == pytest.approx([0.154, 1.44], rel=0.02) and "2 DISTINCT" in fit.summary()
    )
    for table in (fit.intervals(), si.profile(fit, ["ka"], **QUIET).intervals()):
        assert table.loc["ka", "identifiability"] == "several optima"
        assert 0.14 < table.loc["ka", "lower"] < 0.153 and 1.5 < table.loc["ka", "upper"] < 1.7


def test_an_optimum_that_the_prior_rules_out_is_not_reported():
    fit = si.fit(absorption(si.LogNormal(np.log(8), 0.5)), **QUIET)
    assert len(fit.optima) == 1 and set(fit.intervals()["identifiability"]) == {"identifiable"}


def test_curvature_without_information_is_found_where_the_solves_can_be_afforded(monkeypatch):
    """The cost is the sum of (a^2 + 1)^2 / 0.02, which bends by 200 at a = 0."""
    names = [f"a{i}" for i in range(30)]
    model = si.Model.from_antimony("X = 0; X' = 1;" + "".join(f"{a} = 0; Y{a} := {a}^2;" for a in names))
    table = pd.DataFrame({"observable": [f"Y{a}" for a in names], "time": 1.0, "value": -1.0, "sd": 0.1})
    problem = si.Problem(model, table, dict.fromkeys(names, si.Uniform(-1, 1)))
    found = fits.FitRecord.at(problem, np.zeros(30)).intervals()
    assert found["upper"].tolist() == pytest.approx([1.96 / np.sqrt(200)] * 30, rel=0.01)
    monkeypatch.setattr(curvature, "PAIR_SECONDS", 0.0)
    assert set(fits.FitRecord.at(problem, np.zeros(30)).intervals()["upper"]) == {1}
