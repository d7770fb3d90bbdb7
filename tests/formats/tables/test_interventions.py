"""Labelled experiments and dosing rows, against closed forms. The data are synthetic."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import roadrunner
from typer.testing import CliRunner

import sbml_infer as si
from sbml_infer.cli import app
from sbml_infer.model.editing import Ids

ENGINES = ["roadrunner", "batch"]
TURNOVER = "species P = 1; -> P; ks * (1 + L); P -> ; kd * P; ks = 3; kd = 0.5; L = 0"
CLEARANCE = "compartment V = 4; species C in V = 0; C -> ; V * k * C; k = 0.2"
TIMES = np.array([0, 1, 3, 6.0])
EXPERIMENTS = {
    "genotype": {"WT": None, "KD": si.Experiment(before={"ks": "left * ks"})},
    "treatment": {"none": None, "washout": si.Experiment(at={0: {"L": 1}, 2: {"L": 0}})},
}


def labelled(engine="roadrunner", experiments=EXPERIMENTS, model=TURNOVER, **options):
    rows = pd.MultiIndex.from_product(
        [["WT", "KD"], ["none", "washout"], TIMES], names=[*EXPERIMENTS, "time"]
    )
    data, priors = rows.to_frame(index=False).assign(P=1.0, P_sd=1), {"ks": (1, 9), "left": (0.01, 1)}
    model = si.Model.from_antimony(model)
    return si.Problem(model, data, priors, experiments=experiments, engine=engine, **options)


def turnover(ks, washout, start=None):
    pulse = np.exp(-0.5 * np.maximum(TIMES - 2, 0)) - np.exp(-0.5 * TIMES)
    return 2 * ks * (1 + washout * pulse) + (0 if start is None else (start - 2 * ks) * np.exp(-0.5 * TIMES))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("equilibrate", [False, True])
def test_the_labels_of_several_columns_combine(engine, equilibrate):
    expected = [turnover(ks, washout, None if equilibrate else 1) for ks in (5, 1) for washout in (0, 1)]
    found = labelled(engine, equilibrate=equilibrate).predict({"ks": 5, "left": 0.2})
    assert found == pytest.approx(np.concatenate(expected), rel=1e-4)


@pytest.mark.parametrize(
    ("experiments", "message"),
    [
        ({"genotype": {"WT": None}}, "row .*'genotype' is 'KD', which names no experiment"),
        ({"genotype": si.Experiment()}, "'genotype' has none"),
        ({"genotype": {"WT": None, "KD": {"ks": 0}}}, "The experiment 'KD' is"),
        ({"genotype": {"WT": None, "KD": si.Experiment(at={2: {"L": "left"}})}}, "set 'L' at 2"),
    ],
)
def test_mistakes_in_experiments_are_named(experiments, message):
    with pytest.raises(si.Error, match=message):
        labelled(experiments=EXPERIMENTS | experiments)


def concentration(times, doses, k=0.2):
    """`doses` are (time, amount, rate), and a sample at the time of one sees it."""
    total = np.zeros(len(times))
    for time, amount, rate in doses:
        since = np.asarray(times, float) - time
        running = np.clip(since, 0, amount / rate) if rate else 0
        level = rate / k * (1 - np.exp(-k * running)) if rate else amount
        total += np.where(since >= 0, level * np.exp(-k * (since - running)), 0) / 4
    return total


def dosed(rows, model=CLEARANCE, engine="roadrunner", priors=("k",), **options):
    data = pd.DataFrame(rows).assign(C_sd=1)
    return si.Problem(
        si.Model.from_antimony(model), data, priors, doses={"C": "AMT"}, engine=engine, **options
    )


def regimens(seed):
    """Rows in NONMEM's layout for three subjects, and the true concentrations."""
    rng, rows, expected = np.random.default_rng(seed), [], []
    for subject in range(3):
        doses, times = [], rng.uniform(0, 30, 5)
        for time in (0, *rng.uniform(0, 10, 2)):
            amount, rate, repeats = rng.uniform(5, 20), rng.choice([0, 2.0]), rng.integers(3)
            row = {"TIME": time, "AMT": amount, "RATE": rate, "II": 4 * bool(repeats), "ADDL": repeats}
            rows.append(row | {"ID": subject, "EVID": 1, "C": 0})
            doses += [(time + 4 * i, amount, rate) for i in range(repeats + 1)]
        rows += [{"ID": subject, "TIME": time, "AMT": 0, "EVID": 0, "C": 1} for time in times]
        expected.append(concentration(times, doses))
    return rows, np.concatenate(expected)


@pytest.mark.parametrize(
    ("seed", "engine", "model"),
    [
        (0, "roadrunner", CLEARANCE),
        (1, "batch", CLEARANCE),
        (2, "roadrunner", CLEARANCE.replace("C -> ; V * k * C", "C' = -k * C")),
    ],
)
def test_random_regimens_match_the_sum_of_their_doses(seed, engine, model):
    rows, expected = regimens(seed)
    problem = dosed(rows, model, engine, {"k": (0.1, 1), "C": (0, 1)})
    assert problem.predict({"k": 0.2, "C": 0}) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sample_above_its_dose_or_at_a_repeat_is_a_trough(engine):
    rows = [{"C": 1}, {"AMT": 8, "II": 5, "ADDL": 1}, {"C": 1}]
    problem = dosed([{"time": 0} | row for row in rows] + [{"time": 5, "C": 1}], engine=engine)
    assert problem.predict([0.2]) == pytest.approx([0, 2, 2 * np.exp(-1)], rel=1e-4)


def test_intervals_and_rates_are_in_the_tables_unit_of_time():
    rows = [{"time (h)": 0, "AMT": 6, "RATE": 120, "II": 0.1, "ADDL": 1}, {"time (h)": 0.2, "C": 1}]
    expected = concentration([12], [(0, 6, 2), (6, 6, 2)])
    assert dosed(rows, time_unit="min").predict([0.2]) == pytest.approx(expected, rel=1e-4)


def test_a_dose_goes_to_the_rows_with_its_conditions_and_a_blank_one_to_all():
    doses = [{"time": 0, "AMT": 8, "k": 0.1}, {"time": 1, "AMT": 4}]
    problem = dosed([*doses, *({"time": 2, "C": 1, "k": k} for k in (0.1, 0.3))], priors={"C": (0, 1)})
    expected = [*concentration([2], [(0, 8, 0), (1, 4, 0)], 0.1), *concentration([2], [(1, 4, 0)], 0.3)]
    assert problem.predict([0]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"SS": 1, "II": 12}, "steady-state dosing is not supported"),
        ({"RATE": -2}, "modelled rate or duration"),
        ({"ADDL": 2}, "no II above 0"),
        ({"EVID": 4}, "resets the model"),
        ({"EVID": 0}, "holds a dose"),
        ({"AMT": -1}, "amount above 0"),
        ({"time": -1}, "no finite time from 0 on"),
        ({"time": 0}, "second dose at that time"),
        ({"RATE": 1, "TINF": 3}, "unlike what RATE says"),
        ({"CMT": 2}, "its own column of amounts"),
    ],
)
def test_doses_that_cannot_be_given_are_refused_by_row(cells, message):
    dose = {"time": 0, "AMT": 1, "EVID": 1, "CMT": 1}
    with pytest.raises(si.Error, match=f"row .*{message}"):
        dosed([dose, dose | {"time": 1} | cells, {"time": 2, "C": 1, "EVID": 0, "CMT": 1}])


@pytest.mark.parametrize("column", ["TINF", "DUR"])
def test_an_infusion_may_be_stated_by_its_duration(column):
    rows = [{"time": 0, "AMT": 6, column: 3}, {"time": 2, "C": 1}]
    assert dosed(rows).predict([0.2]) == pytest.approx(concentration([2], [(0, 6, 2)]), rel=1e-4)


def test_a_subject_that_comes_again_with_earlier_times_is_refused():
    def visit(subject, time):
        return [{"ID": subject, "time": time, "AMT": 1}, {"ID": subject, "time": time + 5, "C": 1}]

    assert len(dosed([*visit(1, 0), *visit(2, 0), *visit(1, 7)]).description.experiments) == 2
    with pytest.raises(si.Error, match=r"row 4: 'ID' is .* again"):
        dosed([*visit(1, 0), *visit(2, 0), *visit(1, 2)])


def test_true_and_false_may_name_experiments():
    rows = [{"time": 0, "AMT": 4, "KO": x} for x in (False, True)]
    rows += [{"time": 5, "C": 1, "KO": x} for x in (False, True)]
    problem = dosed(rows, experiments={"KO": {False: None, True: si.Experiment(before={"k": 0})}})
    assert problem.predict([0.2]) == pytest.approx([np.exp(-1), 1], rel=1e-4)


def test_a_prediction_names_a_subjects_doses_draws_each_and_can_replace_them():
    rows = [{"time": 0, "AMT": 8, "II": 7, "ADDL": 9}, {"time": 400, "C": 1}]
    fit = si.Fit.at(dosed(rows), np.array([0.2]))
    own = fit.predict(outputs="C")
    assert "at 0, 7, 14, ..., 63" in own.experiments()[1]
    assert (np.diff(own.values[0, 0]) > 1.99).sum() == 9
    new = fit.predict([9], "C", si.Experiment(at={1: {"C": "C + 3"}}), instead=True)
    assert new.values[0, 0] == pytest.approx([3 * np.exp(-0.2 * 8)], rel=1e-4)


def test_a_prediction_shows_a_whole_regimen_and_keeps_no_dose_unasked():
    fit = si.Fit.at(dosed([{"time": 0, "AMT": 8}, {"time": 10, "C": 1}]), np.array([0.2]))
    assert "at 0: no change" not in fit.problem.summary() and "current(" not in fit.problem.summary()
    regimen = si.Experiment.parse("C=C+1@0,6,...,60")
    assert fit.predict(experiment=regimen, instead=True).points.get_level_values("time").max() > 60
    table = {"time": [10], "C": [1], "start": [4]}
    initial = si.Problem(si.Model.from_antimony(CLEARANCE), table, ["k"], set={"C": "start"})
    fit = si.Fit.at(initial, initial.nominal)
    assert "C = 4" in fit.predict([1]).experiments()[0]
    with pytest.raises(si.Error, match="measured experiments have none"):
        fit.predict(experiment=regimen, instead=True)


def test_a_column_of_observables_under_another_name_is_pointed_out():
    with pytest.raises(si.Error, match="'Gene' seems to name the observables"):
        si.Problem(si.Model.from_antimony(CLEARANCE), {"time": [1], "Gene": ["C"], "Level": [2.5]}, ["k"])


def test_the_command_takes_experiments_and_doses(tmp_path):
    (model := tmp_path / "model.ant").write_text(CLEARANCE)
    values = [concentration([2], [(0, 8, 0)], k)[0] for k in (0.2, 0.1)]
    (data := tmp_path / "data.csv").write_text(
        f"time,arm,AMT,C,C_sd\n0,,8,,\n2,WT,,{values[0]},1\n2,slow,,{values[1]},1\n"
    )
    options = [
        "--dose",
        "C=AMT",
        "--experiment",
        "arm=WT",
        "--experiment",
        "arm=slow: k=k/2",
        "--estimate",
        "k",
    ]
    printed = CliRunner().invoke(app, ["check", str(model), str(data), *options, "--json"]).stdout
    assert json.loads(printed)["log_likelihood"] == pytest.approx(-np.log(2 * np.pi), abs=1e-6)


STEADY = TURNOVER.replace("P = 1", "P = ks / kd")
CHASE = {"treatment": {"none": None, "washout": si.Experiment(at={0: {"ks": "0.1 * ks"}, 2: {"P": "2 * P"}})}}
EXPORTED = {
    "equilibrated": lambda: labelled(equilibrate=True),
    "derived start": lambda: labelled(experiments=EXPERIMENTS | CHASE, model=STEADY),
    "event": lambda: labelled(model=TURNOVER + "; at L > 0.5: P = P + 3"),
    "doses": lambda: dosed(regimens(3)[0], priors={"k": (0.1, 1), "C": (0.1, 1)}),
}


@pytest.mark.parametrize("kind", EXPORTED)
def test_petab_states_the_same_experiments(kind, tmp_path):
    problem = EXPORTED[kind]()
    again = si.Problem.load(problem.save(tmp_path), engine="roadrunner")
    theta = 0.7 * problem.space.bounds[1]
    assert again.predict(theta) == pytest.approx(problem.predict(theta), rel=1e-5)


@pytest.mark.parametrize("kind", ["derived start", "doses"])
def test_the_models_of_an_archive_give_the_fitted_values_in_plain_roadrunner(kind, tmp_path):
    problem = EXPORTED[kind]()
    fit = si.Fit.at(problem, 0.7 * problem.space.bounds[1])
    points = problem.description.measurements.assign(value=problem.predict(fit.theta))
    with zipfile.ZipFile(fit.export(tmp_path / "fit.omex")) as archive:
        for label, own in points.sort_values("time").groupby("experiment"):
            runner = roadrunner.RoadRunner(archive.read(f"experiment_{Ids().new(label)}.xml").decode())
            times = np.union1d([0], own["time"])
            found = np.array(runner.simulate(times=times, selections=[f"[{own['observable'].iloc[0]}]"]))
            assert found[-len(own) :, 0] == pytest.approx(own["value"].to_numpy(), rel=1e-4)
