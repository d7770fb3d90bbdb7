"""Experiments against closed forms, and against models edited by hand in plain RoadRunner."""

import antimony
import numpy as np
import pandas as pd
import pytest
import roadrunner

import sbml_infer as si

ENGINES = ["roadrunner", "batch"]
TURNOVER = "species P; -> P; ks; P -> ; kd * P; ks = 6; kd = 0.5; P = ks / kd; double := 2 * P"
BINDING = """
compartment cell = 2; species R in cell = 4, C in cell = 0, Drug in cell = 0
R -> C; cell * kon * L * R / (1 + Drug); C -> R; cell * koff * C; Drug -> ; cell * 0.1 * Drug
kon = 0.3; koff = 0.2; L = 0; total := R + C
"""
TIMES = np.array([0, 1, 2.5, 4, 7, 11.0])


def by_hand(text, times, outputs):
    antimony.clearPreviousLoads()
    assert antimony.loadAntimonyString(text) >= 0, antimony.getLastError()
    runner = roadrunner.RoadRunner(antimony.getSBMLString())
    runner.integrator.setValue("relative_tolerance", 1e-10)
    return np.array(runner.simulate(times=times, selections=outputs))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_change_before_moves_the_initial_state_and_one_at_the_start_does_not(engine):
    model = si.Model.from_antimony(TURNOVER)
    both = si.Experiment(before={"ks": "0.5 * ks"}, at={0: {"ks": "0.2 * ks"}})
    found = model.simulate(TIMES, ["P"], {"ks": 10}, experiment=both, engine=engine)["P"]
    assert found.tolist() == pytest.approx(2 + 8 * np.exp(-0.5 * TIMES), rel=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(2))
def test_random_changes_match_events_written_by_hand(engine, seed):
    rng = np.random.default_rng(seed)
    pool = {"L": "L + 1", "Drug": "Drug + 0.5 * total", "koff": "0.5 * koff", "R": "C", "C": "R", "kon": "2"}
    at = {t: {x: pool[x] for x in rng.choice(list(pool), 3, replace=False)} for t in rng.uniform(0, 9, 4)}
    events = [f"at time >= {t}: " + ", ".join(f"{x} = {y}" for x, y in c.items()) for t, c in at.items()]
    expected = by_hand("\n".join([BINDING.replace("L = 0", "L = 1"), *events]), TIMES, ["[C]", "[Drug]"])
    experiment = si.Experiment(at={0: {"L": 1}} | at)
    # An id in `values` is a parameter of the task, and formulas must still see its current value.
    found = si.Model.from_antimony(BINDING).simulate(
        TIMES, ["C", "Drug"], {"Drug": 0, "koff": 0.2}, experiment=experiment, engine=engine
    )
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-8)


@pytest.mark.parametrize("engine", ["roadrunner", "auto"])
def test_a_delay_reads_a_change_before_as_the_past_and_a_timed_change_after_its_lag(engine):
    model = si.Model.from_antimony("x' = delay(L, 2); x = 0; L = 0")
    experiment = si.Experiment(before={"L": 1}, at={0: {"L": 3}, 4: {"L": 0}})
    found = model.simulate(TIMES, ["x"], experiment=experiment, engine=engine)["x"]
    assert found.tolist() == pytest.approx(np.minimum(TIMES, 2) + 3 * np.clip(TIMES - 2, 0, 4), rel=1e-4)


def test_a_stochastic_run_takes_an_experiment():
    model = si.Model.from_antimony("species X = 0; X -> ; k * X; k = 0")
    doses = si.Experiment(at={0: {"X": "X + 5"}, 2: {"X": "X + 7"}})
    assert model.simulate([0, 1, 3], experiment=doses, stochastic=True)["X"].tolist() == [5, 5, 12]


def test_the_short_spelling_states_the_same_experiment():
    parsed = si.Experiment.parse("ks = 0.2*ks; L=0@30; D = max(D, 1) + 5 @ 0, 30;")
    dose = "max(D, 1) + 5"
    assert parsed == si.Experiment({"ks": "0.2*ks"}, {30: {"L": "0", "D": dose}, 0: {"D": dose}})
    assert str(parsed) == f"ks = 0.2*ks from the very start; D = {dose} at 0, 30; L = 0 at 30"
    for text in ("ks", "L=0@soon", "L=0@1; L=1@1"):
        with pytest.raises(si.Error, match=r"no change|no list of times|twice"):
            si.Experiment.parse(text)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"before": {"Ks": 1}}, "'Ks' is not an id.*'ks'"),
        ({"at": {1: {"ks": "kdd * 2"}}}, "'kdd' is not an id.*'kd'"),
        ({"at": {-5: {"ks": 0}}}, "'ks' is changed at time -5, before the experiment starts"),
        ({"at": {1: {"double": 0}}}, "'double' cannot be set.*rule"),
        ({"at": {1: {"dose": 2}}}, "'dose' only gives 'Q' its initial value"),
        ({"at": {"ks": 0}}, "has the time 'ks'"),
        ({"at": {1: 0}}, "Give changes by id"),
        ({"before": {"ks": [1, 2]}}, "one finite number"),
    ],
)
def test_mistakes_are_named(changes, message):
    model = si.Model.from_antimony(TURNOVER + "; Q = dose; dose = 1")
    with pytest.raises(si.Error, match=message):
        model.simulate([1], experiment=si.Experiment(**changes))


def test_many_rows_are_simulated_at_once():
    model, rates = si.Model.from_antimony("x' = -k * x; x = 1; k = 1"), np.linspace(0.1, 1, 50)
    found = model.simulate([2, 1], "x", pd.DataFrame({"k": rates, "x": 3}))
    assert found.index.names == ["row", "time"]
    assert found["x"].tolist() == pytest.approx(3 * np.exp(-np.outer(rates, [2, 1])).ravel(), rel=1e-4)
    with pytest.raises(si.Error, match="k has 2, x has 3"):
        model.simulate([1], values={"k": [1, 2], "x": [1, 2, 3]})


def test_a_row_that_fails_is_named_and_the_others_are_kept():
    model = si.Model.from_antimony("x' = k * x^2; x = 1; k = 1")
    with pytest.warns(UserWarning, match="which are NaN: 1"):
        found = model.simulate([2], "x", {"k": [0.1, 1]}, engine="roadrunner")
    assert found["x"].tolist() == pytest.approx([1.25, np.nan], rel=1e-5, nan_ok=True)


def test_even_steps_of_time_may_be_left_out():
    assert si.Experiment.parse("D=D+5@0,12,...,48,50") == si.Experiment.parse("D=D+5@0,12,24,36,48,50")
    assert list(si.Experiment.parse("D=1@0, 0.1, ..., 0.4").at) == [0, 0.1, 0.2, 0.3, 0.4]
    for times in ("0,...,5", "0,2,...,5", "0,2,...", "2,0,...,-4", "0,0,...,1", "0,1,...,1e9", "0,1,...,inf"):
        with pytest.raises(si.Error, match=r"times|steps"):
            si.Experiment.parse(f"D=1@{times}")
