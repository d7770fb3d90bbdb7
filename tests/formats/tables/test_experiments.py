"""The options that describe an experiment, against closed forms."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sbml_infer as si
from sbml_infer.formats.tables import describe
from sbml_infer.problem.question import Question

# X relaxes to (u + basal) / k.
RELAXING = si.Model.from_antimony("species X = 0; -> X; u + basal; X -> ; k * X; u = 1; basal = 1; k = 2")
TIMES = np.array([0, 0.5, 1])


def relax(start, end, time=TIMES, k=2):
    return end + (start - end) * np.exp(-k * time)


def predicted(data, priors=None, model=RELAXING, **options):
    problem = si.Problem(model, pd.DataFrame(data), priors, engine="roadrunner", **options)
    return pytest.approx(problem.predict(problem.nominal), rel=1e-4, abs=1e-6)


def priors_of(model, priors, **options):
    description = describe(model, pd.DataFrame({"time": [1], "X": 1, "X_sd": 1}), priors, **options)
    return {p.id: p.prior for p in description.parameters}


def test_columns_set_parameters_and_initial_values_in_any_order_of_rows():
    rng = np.random.default_rng(0)
    time, u, start = rng.choice(TIMES, 30), rng.choice([10, 2, 0.5], 30), rng.choice([0, 3], 30)
    data = {"time": time, "u": u, "start": start, "X": 1}
    assert relax(start, (u + 1) / 2, time) == predicted(data, set={"X": "start"})


def test_a_dose_response_at_one_time_with_a_fixed_value_and_a_formula():
    dose = np.array([0, 1, 5])
    options = {"set": {"u": "dose", "k": 4}, "observe": {"signal": "2 * X + 1"}, "time": 0.5}
    assert 2 * relax(0, (dose + 1) / 4, 0.5, k=4) + 1 == predicted(
        {"Dose (nM)": dose, "signal": 1}, **options
    )


@pytest.mark.parametrize(("equilibrate", "rest"), [({"u": 0}, 0.5), ({"u": None}, 1), (True, 1), (False, 0)])
def test_equilibration_before_the_stimulus(equilibrate, rest):
    assert relax(rest, 3) == predicted({"time": TIMES, "u": 5, "X": 1}, equilibrate=equilibrate)


def test_what_is_no_stimulus_holds_during_equilibration_and_the_stimulus_returns_to_the_models_value():
    assert relax(1.5, 2) == predicted({"time": TIMES, "basal": 3, "X": 1}, equilibrate={"u": 0})


def test_a_stimulus_acts_through_initial_assignments():
    data = {"time": TIMES, "dose": 3, "X": 1}
    rate = si.Model.from_antimony("species X = 0; -> X; u; X -> ; 2 * X; u = 2 * dose + 1; dose = 1")
    assert relax(0.5, 3.5) == predicted(data, model=rate, equilibrate={"dose": 0})
    bolus = si.Model.from_antimony("species X = dose; X -> ; 2 * X; dose = 1")
    assert relax(3, 0) == predicted(data, model=bolus, equilibrate={"dose": 0})


LATER = np.array([0.5, 2, 4.5, 11])


def step(at, time=LATER):
    """The response of X' = u - X to a unit step of u."""
    return 1 - np.exp(-np.maximum(time - at, 0))


def kick(at):
    return (at < LATER) * np.exp(at - LATER)


TIMED = {
    "u := piecewise(1, time >= 0, 0)": step(0),
    "u := piecewise(1, time > 0, 0)": step(0),
    "u := piecewise(1, time > 10, 0)": step(10),
    "u := piecewise(1, time < 4, 0)": 1 - step(4),
    "u := piecewise(1, time >= 0 && time < 0.01, 0)": step(0) - step(0.01),
    "u := piecewise(1, time >= on && time < on + 1, 0); on = 0": step(0) - step(1),
    "u := piecewise(1, time >= on && time < on + 0.01, 0); on = 3": step(3) - step(3.01),
    "u := piecewise(1, hour >= 24, 0); hour := time + 24": step(0),
    "u := past(time, 0)": step(0),
    "u := piecewise(1, time - 8 * floor(time / 8) < 4, 0)": step(0) - step(4) + step(8),
    "u := floor(time / 4)": step(4) + step(8),
    "u := piecewise(1, sqrt(time) < 2, 0)": 1 - step(4),
    "u := piecewise(1, sqrt(time) < top, 0); top = 2": 1 - step(4),
    "u := exp(-2 * time)": 2 * np.exp(-LATER) - np.exp(-2 * LATER),
    "u := 1 + sin(time)": 1 + (np.sin(LATER) - np.cos(LATER) + np.exp(-LATER)) / 2,
    "u := sqrt(time)": np.sqrt(LATER) - special.dawsn(np.sqrt(LATER)),
    "u = 2 + time": 2 + 0 * LATER,
    "u = piecewise(1, time >= 0, 0)": step(0),
    "u = 0; at time >= 10: u = u + 1": step(10),
    "u = 0; at time >= 0: X = X + 1": kick(0),
    "u = 0; at time > 0: X = X + 1": kick(0),
    "u = 0; at time >= 0, t0=false: X = X + 1": kick(0),
    "u = 0; at 3 after time >= 0: X = X + 1": kick(3),
    "u = 0; at 3 after time >= 1: X = X + 1": kick(4),
    "u = 0; due = 0; at time >= due: X = X + 1, due = due + 4": kick(0) + kick(4) + kick(8),
    "u := delay(v, 3); v := piecewise(1, time >= 0, 0)": step(3),
    "u := delay(v, 3); v := exp(-2 * time)": np.where(LATER > 3, 2 * kick(3) - kick(3) ** 2, 1),
    "u := delay(v, 3); v = 0; at time >= 1: v = 1": step(4),
}


def timed(text, engine):
    function = "function past(t, s) piecewise(1, t >= s, 0) end"
    model = si.Model.from_antimony(f"{function}\nspecies X = 7; -> X; u; X -> ; k * X; k = 1; {text}")
    return si.Problem(model, pd.DataFrame({"time": LATER, "X": 1}), ["k"], equilibrate=True, engine=engine)


@pytest.mark.parametrize("engine", ["roadrunner", "batch"])
@pytest.mark.parametrize("text", TIMED)
def test_time_stands_still_just_before_0_during_equilibration(text, engine):
    problem = timed(text, "auto" if engine == "batch" and ("delay" in text or "after" in text) else engine)
    assert problem.predict(problem.nominal) == pytest.approx(TIMED[text], rel=1e-4, abs=1e-5)


def test_time_stands_still_in_copies_and_predictions():
    problem = pickle.loads(pickle.dumps(timed("u := piecewise(1, time > 10, 0)", "roadrunner")))
    grid = Question.of(problem, [0, 12], ["X"]).grid(problem)
    assert grid.predict(problem.nominal) == pytest.approx(step(10, np.array([0, 12])), abs=1e-5)


def test_a_model_without_time_is_solved_as_it_is():
    problem = si.Problem(RELAXING, pd.DataFrame({"time": TIMES, "X": 1}), equilibrate={"u": 0})
    assert problem.task.model is RELAXING


def test_a_measured_input_from_a_column_or_a_table():
    model = si.Model.from_antimony("X = 0; X' = u; u = 0; other = 0")
    course = pd.DataFrame({"time": [1, 1, 2, 3], "u": [1, 3, 4, 0]})
    data = pd.DataFrame({"time": [1, 2, 3, 5], "X": 1})
    assert predicted(data, model=model, inputs={"u": course}) == [2, 5, 7, 7]
    low = pd.concat([data, course]).assign(other=0).rename(columns={"u": "ligand"})
    high = low.assign(other=1, ligand=2 * low["ligand"])
    assert predicted(pd.concat([low, high]), model=model, inputs={"u": "ligand"}) == [
        2,
        5,
        7,
        7,
        4,
        10,
        14,
        14,
    ]


@pytest.mark.parametrize(("equilibrate", "rest"), [({"u": 0}, 0.5), (True, 3)])
def test_an_input_is_held_during_equilibration(equilibrate, rest):
    course = pd.DataFrame({"time": [0, 2, 3], "u": [5, 5, 100]})
    assert relax(rest, 3) == predicted({"time": TIMES, "X": 1}, inputs={"u": course}, equilibrate=equilibrate)


def test_one_scale_for_each_gel_and_observable_starts_near_its_value():
    data = pd.DataFrame({"time": math.inf, "gel": [1, 2], "X": [3e7, 5e7], "Y": [4e-6, 2e-6]})
    problem = si.Problem(RELAXING, data, observe={"Y": "2 * X"}, scale_per="gel", engine="roadrunner")
    nominal = dict(zip(problem.parameter_ids, problem.nominal, strict=True))
    expected = {"scale_X_1": 3e7, "scale_X_2": 5e7, "scale_Y_1": 2e-6, "scale_Y_2": 1e-6}
    assert {name: nominal[name] for name in expected} == pytest.approx(expected)
    assert problem.predict(nominal | {"scale_X_2": 7}) == pytest.approx([3e7, 7, 4e-6, 2e-6], rel=1e-4)
    assert problem.description.measurements["series"].nunique() == 4
    assert list(priors_of(RELAXING, None, scale_per="observable")) == ["scale_X"]


def test_formulas_may_bring_parameters_and_columns_of_their_own():
    data = {"time": math.inf, "y": 1, "background": [1, 5]}
    options = {"observe": {"y": "a * X + b"}, "set": {"b": "background"}}
    assert predicted(data, {"a": si.Uniform(2, 4)}, **options) == [4, 8]


SIGMA = np.array([math.sqrt(math.log(1 + (0.3 / 1.5) ** 2)), 0.4])


@pytest.mark.parametrize(
    ("noise", "reference"),
    [
        ("normal", stats.norm(1, [0.3, 0.4])),
        ("laplace", stats.laplace(1, [0.3 / math.sqrt(2), 0.4])),
        ("lognormal", stats.lognorm(SIGMA)),
        ({"X": "loglaplace"}, stats.loglaplace(1 / (SIGMA * [0.5**0.5, 1]))),
    ],
)
def test_noise_is_given_where_there_is_an_sd_and_estimated_elsewhere(noise, reference):
    data = pd.DataFrame({"time": math.inf, "X": [1.5, 0.8], "X_sd": [0.3, None]})
    problem = si.Problem(RELAXING, data, noise=noise, engine="roadrunner")
    assert problem.parameter_ids == ["sd_X"]
    assert problem.log_likelihood([0.4]) == pytest.approx(reference.logpdf([1.5, 0.8]).sum(), abs=1e-3)


def test_box_draper_series_share_an_observable():
    data = pd.DataFrame({"time": [1, 2, 1], "observable": "X", "value": 1, "series": ["Li", "Li", "Wu"]})
    description = describe(RELAXING, data, noise=si.BoxDraper(nu=3))
    assert description.observables["X"].family == si.BoxDraper(nu=3) and not description.parameters
    assert description.measurements["series"].tolist() == ["X, Li", "X, Li", "X, Wu"]


def test_a_series_is_a_time_course_or_a_dose_response():
    data = pd.DataFrame({"time": [1, 1, 2], "u": [1, 2, 2], "X": 1, "y": [1, 1, None]})
    series = describe(RELAXING, data, observe={"y": "X"}).measurements["series"]
    assert series.tolist() == ["X in u=1", "X in u=2", "X in u=2", "y", "y"]


PATTERNS = si.Model.from_antimony(
    "species X = 5, kinase = 1; X -> ; (k1 + k2 + k0 + kd + Km) * X; "
    "k1 = 1; k2 = 3; k0 = 0; kd = 2 * k1; Km = 7"
)


def test_patterns_choose_free_constants_and_names_win_over_patterns():
    assert priors_of(PATTERNS, ["k*"]) == {"k1": si.LogUniform(0.01, 100), "k2": si.LogUniform(0.03, 300)}
    chosen = priors_of(PATTERNS, {"k2": (0, 5), "k*": (1, 2), "X": None}, set={"k1": 4})
    assert chosen == {"k2": si.Uniform(0, 5), "k0": si.LogUniform(1, 2), "X": si.LogUniform(0.05, 500)}
    notes = describe(PATTERNS, pd.DataFrame({"time": [1], "X": 1}), "k*").notes
    assert "'k0' is 0" in notes[0] and "100-fold" in notes[1]


def test_priors_that_the_model_carries():
    model = si.Model.from_antimony(
        "X = 1; X' = -(a + b) * X; a = 1; b = 1; "
        "a.distribution = normal(2, 0.5); b.distribution = uniform(0, 3)"
    )
    assert priors_of(model, None) == {"a": si.Normal(2, 0.5), "b": si.Uniform(0, 3)}
    assert priors_of(model, ["b"]) == {"b": si.Uniform(0, 3)}


@pytest.mark.parametrize(
    ("priors", "options", "message"),
    [
        (["km"], {}, "Did you mean 'Km'"),
        (["z*"], {}, "matches nothing"),
        (["k0"], {}, "k0=0.1:10"),
        ({"k1": (5, 1)}, {}, "prior of 'k1'"),
        ({"k1": 5}, {}, "prior of 'k1'"),
        (["k1"], {"set": {"k1": 1}}, "cannot be estimated too"),
        (["_J0"], {}, "computes it"),
        (None, {"set": {"km": 1}}, "Did you mean 'Km'"),
        (None, {"set": {"k1": "dose"}}, "'dose' is not a column"),
        (None, {"equilibrate": {"km": 0}}, "Did you mean 'Km'"),
        (None, {"observe": {"Y": "X"}}, "'Y' is not measured"),
        (None, {"observe": {"X": "scale * X"}}, "'scale' is not an id"),
        (None, {"noise": "log-nromal"}, "Did you mean 'lognormal'"),
    ],
)
def test_mistaken_options_get_a_message(priors, options, message):
    with pytest.raises(si.Error, match=message):
        priors_of(PATTERNS, priors, **options)


def test_zeros_under_log_noise_get_a_remedy():
    with pytest.raises(si.Error, match=r"row 1: 'X' is 0.*--noise normal"):
        describe(RELAXING, pd.DataFrame({"time": [1, 2], "X": [1, 0]}), noise="lognormal")
