"""Changing a problem without touching its files. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si

MODEL = si.Model.from_antimony("species S = 10, P = 0; S => P; k * u * S; k = 0.5; u = 1; Q := 2 * S")
TIME, U = np.array([1, 2, 1, 2.0]), np.array([1, 1, 2, 2])
DATA = pd.DataFrame({"time": TIME, "u": U, "S": [6.0, 3.5, 3.8, 1.2], "P": [4.2, 6.1, 6.5, 8.4]})


def truth(k, start, sd_s, sd_p, rows=slice(None)):
    left = start * np.exp(-k * U * TIME)
    terms = stats.norm.logpdf(DATA["S"], left, sd_s)
    return (terms + (stats.norm.logpdf(DATA["P"], start - left, sd_p) if sd_p else 0))[rows].sum()


@pytest.fixture(params=["table", "petab"])
def problem(request, tmp_path):
    problem = si.Problem(MODEL, DATA, ["k"], engine="roadrunner", rtol=1e-9)
    if request.param == "table":
        return problem
    return si.Problem.load(problem.save(tmp_path), engine="roadrunner", rtol=1e-9)


def test_fixing_and_freeing_give_the_closed_form_and_leave_the_problem_alone(problem):
    fixed = problem.fix({"k": 0.4, "S": 9, "sd_*": 0.3})
    assert fixed.log_likelihood([]) == pytest.approx(truth(0.4, 9, 0.3, 0.3))
    freed = fixed.free({"S": si.Normal(10, 1), "k": None})
    assert freed.parameter_ids == ["S", "k"] and freed.nominal.tolist() == [9, 0.4]
    assert freed.log_likelihood([11, 0.6]) == pytest.approx(truth(0.6, 11, 0.3, 0.3))
    assert problem.parameter_ids == ["k", "sd_S", "sd_P"] and isinstance(freed, si.Problem)
    assert problem.fix("k").description.fixed == {"k": 0.5} and freed.settings == problem.settings


def test_a_new_prior_keeps_the_parameters_place(problem):
    changed = problem.free({"k": (1, 4)})
    assert changed.parameter_ids == problem.parameter_ids and changed.space.priors[0] == si.LogUniform(1, 4)


def test_what_is_dropped_takes_its_own_parameters_along(problem):
    observable, experiment = problem.description.measurements.iloc[-1][["observable", "experiment"]]
    smaller = problem.drop([observable, experiment])
    assert smaller.parameter_ids == ["k", "sd_S"]
    assert smaller.log_likelihood([0.4, 0.2]) == pytest.approx(truth(0.4, 10, 0.2, None, U == 1))


def test_a_group_or_a_gel_is_named_as_a_whole():
    data = pd.concat([DATA.assign(line=line, gel=gel) for line in ("a", "ab") for gel in (1, 11)])
    problem = si.Problem(MODEL, data, per={"k": "line"}, offset_per={"S": "gel"})
    assert problem.drop(["line=a", "gel 1", "P"]).parameter_ids == ["k_ab", "offset_S_11", "sd_S"]
    assert len(problem.drop(["line=a", "gel 1", "P"]).measured) == len(DATA)
    both = si.Problem(MODEL, [data, data.drop(columns="u")], per={"k": "line"}, ignore="gel")
    assert "line=a" in both.description.experiments
    assert [*both.drop("line=a").description.experiments] == ["line=ab, u=1", "line=ab, u=2", "line=ab"]
    assert problem.fix({"k_a": 2, "k": 1}).description.fixed == {"k_a": 2, "k_ab": 1}
    assert problem.free({"k": (1, 4)}).space.priors[:2] == [si.LogUniform(1, 4)] * 2


@pytest.mark.parametrize(
    ("verb", "argument", "words"),
    [
        ("fix", {"K": 1}, "Did you mean 'k'"),
        ("fix", {"k": "fast"}, "one finite number"),
        ("fix", {"u": 1}, "Every experiment sets 'u'"),
        ("free", "u", "Every experiment sets 'u'"),
        ("free", "Q", "a rule"),
        ("free", "P", "suggests no range"),
        ("drop", "p", "Did you mean 'P'"),
        ("drop", ["S", "P"], "no measurement is left"),
    ],
)
def test_a_change_that_cannot_be_made_is_named(verb, argument, words):
    with pytest.raises(si.Error, match=words):
        getattr(si.Problem(MODEL, DATA, ["k"]), verb)(argument)
