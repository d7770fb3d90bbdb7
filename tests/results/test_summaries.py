"""Summaries leave out what says nothing, and explain what looks contradictory. All data are synthetic."""

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.methods.selection.choice import Evidence

MODEL = "X' = -a * b * X; X = 2; a = 1; b = 0.5"
DATA = {"time": [1, 2, 3, 4], "X": [1.17, 0.80, 0.41, 0.30]}
OPEN_ENDS = "the table shows the end of the allowed range"


def problem(priors, **columns):
    return si.Problem(si.Model.from_antimony(MODEL), DATA | columns, priors)


@pytest.mark.parametrize(
    ("columns", "p_value", "is_shown"),
    [({}, 0.4, False), ({}, 1e-5, True), ({"X_sd": [0.05] * 4}, 0.4, True)],
)
def test_chi_square_is_shown_only_where_it_can_tell_rivals_apart(columns, p_value, is_shown):
    one = problem(["a"], **columns)
    evidence = Evidence(-np.inf, 0.1, chi_square=4, p_value=p_value, failed=0)
    choice = si.Choice(problems={"a": one, "b": one}, evidence={"a": evidence, "b": evidence}, estimator="")
    assert {"chi-square", "fit p", "prior unsolved"} <= {*choice.tables()["Models"]}
    table = choice.shown_tables()["Models"]
    assert ("chi-square" in table) == ("fit p" in table) == is_shown
    assert "prior unsolved" not in table


def test_a_criterion_without_a_value_has_no_column():
    fit = si.fit(problem(["a", "X"]), si.Multistart(0), start={"a": 1}, progress=False)
    summary = si.compare({"one": fit, "other": fit}).summary()
    assert "BIC" in summary and "AICc" not in summary and "NaN" not in summary


def test_a_finite_interval_of_an_undetermined_parameter_is_explained():
    product = problem({"a": (1e-3, 1e3), "b": (0.1, 10)}, X_sd=[0.05] * 4)
    fit = si.fit(product, si.Multistart(0), start={"a": 1}, progress=False)
    assert OPEN_ENDS in fit.summary()
    profiles = si.profile(fit, ["a"], progress=False)
    lower, upper, kind = profiles.intervals().loc["a", ["lower", "upper", "identifiability"]]
    assert kind == "not identifiable" and 0.01 < lower < upper < 10
    assert "The interval of a looks narrower than the data make it" in profiles.summary()
    assert (
        OPEN_ENDS not in si.fit(product.fix("b"), si.Multistart(0), start={"a": 1}, progress=False).summary()
    )
