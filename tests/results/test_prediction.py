"""What fits, bootstraps, posteriors and choices predict, against closed forms. All data are synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from typer.testing import CliRunner

import sbml_infer as si
from sbml_infer.cli import app
from sbml_infer.methods.selection.choice import Evidence
from tests.methods.mcmc import line

Z = stats.norm.ppf(0.975)
ARMS = {"control": None, "stopped": si.Experiment(at={2: {"dose": 0}})}
TIMES = np.array([0.5, 1, 2, 4, 8])


def fitted(problem, **options):
    return si.fit(problem, si.Multistart(starts=4), seed=1, progress=False, workers=1, **options)


def certain(problem, theta=None):
    return line.particles(problem, np.tile(problem.nominal if theta is None else theta, (20, 1)))


def normal(design):
    """The centre and the 95% interval of a linear function of the line's parameters."""
    mean, sd = design @ line.MEAN, np.sqrt(design @ line.COVARIANCE @ design)
    return pytest.approx([mean, mean - Z * sd, mean + Z * sd], abs=0.01 * Z * sd)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return fitted(line.problem(), out=tmp_path_factory.mktemp("line") / "run")


@pytest.fixture(scope="module")
def arms(fit):
    return fit.predict([0, 1, 3, 6], "x", ARMS)


def test_the_bands_of_a_linear_model_are_its_exact_confidence_intervals(arms):
    for (experiment, _, time), row in arms.bands().iterrows():
        assert row.tolist() == normal(np.array([1, min(time, 2) if experiment == "stopped" else time]))


def test_a_difference_is_paired_and_so_are_derived_quantities(arms):
    difference = arms.difference()
    assert difference.bands().loc[("stopped - control", "x", 6)].tolist() == normal(np.array([0, -4]))
    assert difference.bands().loc[("stopped - control", "x", 1)].tolist() == pytest.approx([0] * 3, abs=1e-5)
    assert arms.derive("auc").loc[("stopped", "x")].tolist() == normal(np.array([6, 10]))
    assert difference.derive("auc").iloc[0].tolist() == normal(np.array([0, -8]))
    assert arms.derive(lambda x: x[3] - x[1]).iloc[0].tolist() == normal(np.array([0, 2]))


def test_the_band_of_a_ratio_is_fiellers_interval(arms):
    def excess(ratio):
        design = np.array([1, 6]) - ratio * np.array([1, 2])
        return (design @ line.MEAN) ** 2 - Z**2 * design @ line.COVARIANCE @ design

    centre, *ends = arms.ratio("stopped").bands().loc[("control / stopped", "x", 6)]
    expected = [optimize.brentq(excess, centre, far) for far in (0, 10)]
    assert ends == pytest.approx(expected, abs=0.01 * np.ptp(expected))


@pytest.fixture(scope="module")
def hidden():
    """Only the product of the scale and the amount is measured."""
    model = si.Model.from_antimony("species x; x -> ; k * x; x = 2; k = 0.3")
    values = 6 * np.exp(-0.3 * TIMES) + np.array([0.1, -0.1, 0.05, 0, -0.05])
    data = pd.DataFrame({"time": TIMES, "y": values, "y_sd": 0.1})
    priors = {"x": (1e-3, 1e3), "a": (1e-2, 1e2), "k": (0.01, 10)}
    return fitted(si.Problem(model, data, priors, observe={"y": "a * x"}))


def test_what_the_data_leave_open_gets_a_band_that_only_the_bounds_end(hidden):
    bands = hidden.predict([0], ["y", "x"]).bands()
    _, lower, upper = bands.loc[("y", 0)]
    assert 5.5 < lower < 6 < upper < 6.5
    assert bands.loc[("x", 0)].tolist()[1:] == pytest.approx([lower / 1e2, upper / 1e-2], rel=0.01)


def test_a_bootstrap_predicts_from_its_refits_but_does_not_trust_them_along_a_flat_direction(fit, hidden):
    options = {"seed": 1, "progress": False, "workers": 1}
    _, lower, upper = si.bootstrap(fit, 640, **options).predict([6]).bands().iloc[0]
    sd = np.sqrt([1, 6] @ line.COVARIANCE @ [1, 6])
    error = 4 * np.sqrt(2 * 0.025 * 0.975 / 640) / stats.norm.pdf(Z)
    assert (upper - lower) / sd == pytest.approx(2 * Z, abs=error)
    _, lower, upper = si.bootstrap(hidden, 40, **options).predict([0], "x").bands().iloc[0]
    assert upper / lower > 1e4


def test_a_choice_averages_over_its_models():
    posteriors = {name: certain(line.problem(), [0, slope]) for name, slope in (("a", 1), ("b", 3))}
    shares = {"a": 0.3, "b": 0.7}
    choice = si.Choice(
        problems={name: x.problem for name, x in posteriors.items()},
        evidence={name: Evidence(np.log(shares[name]), 0, x) for name, x in posteriors.items()},
        estimator="",
    )
    prediction = choice.predict([1], "x")
    assert prediction.values.mean() == pytest.approx(0.3 * 1 + 0.7 * 3)
    assert prediction.bands().iloc[0, :3].tolist() == pytest.approx([3, 1, 3])
    assert "a 30.0%, b 70.0%" in repr(prediction)


def test_a_peak_its_time_and_the_area_do_not_rest_on_the_times_that_were_asked_for():
    model = si.Model.from_antimony("species G = 0, C = 0; G -> C; a * G; C -> ; e * C; a = 2; e = 0.5")
    posterior = certain(si.Problem(model, pd.DataFrame({"time": TIMES, "C": 1.0, "C_sd": 1}), ["a", "e"]))
    prediction = posterior.predict([0, 40], ["C", "G"], si.Experiment(at={3: {"G": "G + 6"}}))
    late = np.log(4) / 1.5
    expected = {"peak": [6 * np.exp(-0.5 * late), 6], "peak_time": [3 + late, 3], "auc": [12, 3]}
    for quantity, values in expected.items():
        assert prediction.derive(quantity)["median"].tolist() == pytest.approx(values, rel=1e-3)


@pytest.mark.parametrize("lowest", [0, 1e-4])
def test_a_scan_gives_a_dose_response_curve_and_its_ec50(lowest):
    model = si.Model.from_antimony("R' = L * (1 - R) - K * R; R = 0; K = 2; L = 1")
    problem = si.Problem(model, pd.DataFrame({"time": TIMES, "R": 0.3, "R_sd": 1}), ["K"])
    constants, doses = np.linspace(1, 3, 201), np.array([lowest, 1, 1e5])
    prediction = line.particles(problem, constants[:, None]).predict(
        [20], ["R", "1 - R"], values={"L": doses}
    )
    assert prediction.points.names == ["output", "L", "time"]
    assert prediction.bands().loc["R", "median"].tolist() == pytest.approx(doses / (doses + 2), rel=1e-4)
    np.testing.assert_allclose(prediction.derive("ec50", 0.5), [[2, 1.5, 2.5]] * 2, rtol=2e-3)
    assert prediction.derive(lambda response: response[1])["median"].tolist() == pytest.approx([1 / 3, 2 / 3])
    assert [axes.get_xlabel() for axes in prediction.plot().axes] == ["L", "L"]


def with_one_parameter(text, engine="roadrunner"):
    data = pd.DataFrame({"time": TIMES, "x": 1.0, "x_sd": 1})
    return certain(si.Problem(si.Model.from_antimony(text), data, ["k"], engine=engine))


def test_derived_quantities_find_the_models_own_pulses_and_fast_waves():
    posterior = with_one_parameter("x' = -k * x; x = 0; k = 5; at time > 70.3: x = 1", "batch")
    prediction = posterior.predict([0, 100], ["x", "sin(6 * time)^2"])
    assert prediction.derive("peak")["median"].tolist() == pytest.approx([1, 1], rel=5e-3)
    assert prediction.derive("auc")["median"].tolist() == pytest.approx([0.2, 50.004], rel=2e-3)
    assert prediction.derive("peak_time").iloc[0, 0] == pytest.approx(70.3, abs=0.01)


def test_a_curve_that_rises_to_a_plateau_peaks_where_that_ends():
    arms = {"on": None, "off": si.Experiment(at={60: {"L": 0}})}
    prediction = with_one_parameter("x' = k * (L - x); x = 0; k = 4; L = 1").predict([0, 100], "x", arms)
    assert prediction.derive("peak_time")["median"].tolist() == pytest.approx([100, 60])


def test_an_ec50_does_not_rest_on_the_ends_of_the_scan_and_needs_a_plateau():
    posterior = with_one_parameter("x' = L * (1 - x) - k * x; x = 0; k = 2; L = 1")
    prediction = posterior.predict([20], ["x", "L + x"], values={"L": [0.03, 0.1]})
    with pytest.warns(UserWarning, match=r"no EC50: \('L \+ x'"):
        found = prediction.derive("ec50")["median"]
    assert found.tolist() == pytest.approx([2, np.nan], rel=5e-3, nan_ok=True)


@pytest.mark.filterwarnings("error")
def test_an_undefined_point_is_no_failure_of_the_solver():
    prediction = with_one_parameter("x' = k; x = 0; k = 2").predict([0, 1], ["x / time", "ln(x)"])
    assert prediction.failed == 0
    expected = [np.nan, 2, -np.inf, np.log(2)]
    assert prediction.bands()["median"].tolist() == pytest.approx(expected, rel=1e-4, nan_ok=True)


def test_a_change_beyond_the_measurements_is_shown_by_default_and_else_pointed_out(fit):
    late = si.Experiment(at={50: {"dose": 0}})
    assert fit.predict(experiment=late).points.get_level_values("time").max() > 60
    assert "after the last time, 3" in fit.predict([3], experiment=late).cautions()[0]


RESTING = "species P = 1; -> P; made; P -> ; 0.5 * P; made = ks * (1 + L); ks = 3; L = 0"


@pytest.mark.parametrize("engine", ["roadrunner", "batch"])
@pytest.mark.parametrize("estimated", ["ks", "P"])
def test_a_knock_down_starts_from_its_own_steady_state_and_lasts_through_the_stimulus(engine, estimated):
    data = pd.DataFrame({"time": TIMES, "P": 9.0, "P_sd": 1, "L": 1})
    model = si.Model.from_antimony(RESTING)
    posterior = certain(si.Problem(model, data, [estimated], equilibrate={"L": 0}, engine=engine))
    experiment = si.Experiment(before={"ks": "0.2 * ks"}, at={3: {"P": "P + 1"}})
    expected = 2.4 - 1.2 * np.exp(-0.5 * TIMES) + np.where(TIMES > 3, np.exp(-0.5 * (TIMES - 3)), 0)
    assert posterior.predict(TIMES, "P", experiment).values[0, 0] == pytest.approx(expected, rel=1e-4)


def test_a_knock_down_outlasts_a_condition_that_states_the_same_id_again():
    data = pd.DataFrame({"time": TIMES, "P": 9.0, "P_sd": 1, "ks": 5})
    model = si.Model.from_antimony(RESTING.replace("made =", "made :="))
    posterior = certain(si.Problem(model, data, ["P"], equilibrate={"ks": 1}))
    prediction = posterior.predict([0, 50], "P", si.Experiment(before={"ks": "0.2 * ks"}))
    assert prediction.values[0, 0] == pytest.approx([0.4, 2], rel=1e-4)


def test_a_prediction_says_which_experiment_it_shows():
    posterior = certain(line.problem(line.DATA.assign(dose=[0, 0, 2, 2, 2]), set={"dose": "dose"}), [0, 1])
    assert "'dose=0', one of 2 measured" in repr(posterior.predict([3]))
    prediction = posterior.predict([3], experiment=ARMS | {"rest": "dose=0"}, like="dose=2")
    assert prediction.values[0, 0] == pytest.approx([6, 4, 0])
    figure = prediction.plot()
    assert "'dose=2'" in figure.get_suptitle() and "stopped: dose = 0 at 2" in figure.get_suptitle()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict([-1]), "time -1 is before the experiment starts"),
        (lambda fit: fit.predict(like="nothing"), "'nothing' is not an experiment"),
        (lambda fit: fit.predict(experiment={"dose": 0}), "values="),
        (lambda fit: fit.predict(experiment=si.Experiment(at={0: {"dose": 1}}), values={"dose": 2}), "both"),
        (lambda fit: fit.predict(values={"dose": [1, np.nan]}), "'dose' is NaN"),
        (lambda fit: fit.predict([1]).derive(lambda x: x[5]), "It read 5, but the prediction has only 1"),
        (lambda fit: fit.predict([1]).derive(["auc"]), "a quantity to derive"),
        (lambda fit: fit.predict([1]).plot(line.DATA), "columns output, time and value"),
        (lambda fit: fit.predict([1]).ratio(), "several experiments"),
    ],
)
def test_mistakes_in_the_question_get_a_message(fit, ask, message):
    with pytest.raises(si.Error, match=message):
        ask(fit)


@pytest.mark.parametrize(
    ("quantity", "message"), [("AUC", "'auc'"), ("ec50", "needs a scan"), (lambda x: x, "one number")]
)
def test_mistakes_in_a_derived_quantity_get_a_message(arms, quantity, message):
    with pytest.raises(si.Error, match=message):
        arms.derive(quantity)


def test_the_command_predicts_from_a_stored_fit(fit):
    arguments = ["--experiment", "control:", "--experiment", "stopped: dose=0@2", "--times", "0,6", "--json"]
    arguments += ["--compare", "difference", "--derive", "auc"]
    table = json.loads(CliRunner().invoke(app, ["predict", fit.run.folder, *arguments]).stdout)
    assert [table[column][0] for column in ("estimate", "lower", "upper")] == normal(np.array([0, -8]))


def test_the_command_simulates_an_experiment_over_a_scan(tmp_path):
    (model := tmp_path / "line.ant").write_text(line.MODEL)
    arguments = ["--experiment", "dose=0@2", "--set", "slope=1,3", "--times", "1,5", "--json"]
    table = json.loads(CliRunner().invoke(app, ["simulate", str(model), *arguments]).stdout)
    assert table == {"slope": [1, 1, 3, 3], "time": [1, 5, 1, 5], "x": pytest.approx([1, 2, 3, 6])}


@pytest.mark.filterwarnings("ignore:.*converted")
def test_predictions_and_designs_name_the_models_unit_of_time():
    table = {"Time (min)": [5, 10], "x": [0.74, 0.55], "x_sd": [0.01] * 2}  # synthetic
    problem = si.Problem(si.Model.from_antimony("x' = -k * x; x = 1; k = 0.001"), table, ["k"], time_unit="s")
    fit = si.Fit.at(problem, problem.nominal)
    assert "Times are in s." in repr(fit.predict([10]))
    assert "at time 600 s" in si.design(fit, [60, 600], count=1).verdict()[0]
