"""A line with a normal prior has a normal posterior, and so closed forms for all expected information."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import sbml_infer as si
from sbml_infer.cli import main
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.selection.choice import Evidence

MODEL = si.Model.from_antimony("x' = b; x = a; a = 1; b = 0.5")
SD, TIMES = 0.5, np.array([0.0, 1, 2, 4, 9])
TABLE = pd.DataFrame({"time": [1.0, 2, 3], "x": [1.4, 2.3, 2.4], "x_sd": SD})  # synthetic
PRIORS = {"a": si.Normal(0, 2), "b": si.Normal(0, 1)}
ROWS, NEW = (np.column_stack([np.ones(len(t)), t]) for t in (TABLE["time"], TIMES))
COVARIANCE = np.linalg.inv(ROWS.T @ ROWS / SD**2 + np.diag([1 / 4, 1]))
MEAN = COVARIANCE @ ROWS.T @ TABLE["x"].to_numpy() / SD**2


@pytest.fixture(scope="module")
def problem():
    return si.Problem(MODEL, TABLE, PRIORS)


@pytest.fixture(scope="module")
def fit(problem):
    return si.fit(problem, si.Multistart(2), seed=0)


def drawn(problem, mean=MEAN, covariance=COVARIANCE, seed=0):
    theta = np.random.default_rng(seed).multivariate_normal(mean, covariance, 2000)
    return si.Posterior.from_record(
        PosteriorRecord.from_particles(problem, theta, np.zeros(len(theta)), problem.log_likelihood(theta))
    )


def exact(new, target=None, sd=SD):
    after = np.linalg.inv(np.linalg.inv(COVARIANCE) + new.T @ new / sd**2)
    target = np.eye(2) if target is None else np.atleast_2d(target)
    return (
        np.log(np.linalg.det(target @ COVARIANCE @ target.T) / np.linalg.det(target @ after @ target.T)) / 2
    )


def by_time(design):
    return design.ranking.set_index("time").loc[TIMES]


TARGETS = {"all": None, "a": [1, 0], "a + 2 * b": [1, 2], "prediction": [1, 6], "auc": [4, 8]}


def asked(result, name):
    if name in ("prediction", "auc"):
        times = [6] if name == "prediction" else [0, 4]
        return {"about": result.predict(times, ["x"]), "derive": "auc" if name == "auc" else None}
    return {"about": None if name == "all" else name}


@pytest.mark.parametrize("name", TARGETS)
def test_a_fit_of_a_line_gives_the_closed_form(fit, name):
    design = si.design(fit, TIMES, **asked(fit, name))
    assert list(by_time(design)["information"]) == pytest.approx(
        [exact(x[None], TARGETS[name]) for x in NEW], abs=1e-4
    )
    picked = NEW[np.searchsorted(TIMES, design.chosen["time"])]
    assert design.chosen["together"].iloc[-1] == pytest.approx(exact(picked, TARGETS[name]), abs=1e-4)


@pytest.mark.parametrize("name", ["all", "a", "prediction"])
def test_draws_give_the_closed_form_within_their_stated_errors(problem, name):
    posterior = drawn(problem)
    design = si.design(posterior, TIMES, count=2, seed=0, **asked(posterior, name))
    table, last = by_time(design), design.chosen.iloc[-1]

    def agrees(sd):
        truth = [exact(row[None], TARGETS[name], sd) for row in NEW]
        return (np.abs(table["information"] - truth) < 4 * table["error"]).all()

    assert agrees(SD) and not agrees(1.5 * SD)
    picked = NEW[np.searchsorted(TIMES, design.chosen["time"])]
    added = exact(picked, TARGETS[name]) - exact(picked[:1], TARGETS[name])
    assert last["information"] == pytest.approx(added, abs=4 * last["error"])


def test_a_measurement_too_sharp_for_the_draws_is_not_capped_by_their_number(problem):
    design = si.design(drawn(problem), [9], noise={"x": 1e-5}, seed=0)
    assert design.ranking["information"][1] == pytest.approx(exact(NEW[-1:], sd=1e-5), abs=0.1)


def test_a_set_does_not_repeat_itself(fit):
    design = si.design(fit, [0, 8.8, 8.9, 9], noise={"x": 0.05}, count=2)
    assert list(design.ranking["time"][:2]) == [9, 8.9] and list(design.chosen["time"]) == [9, 0]


def test_information_on_the_model_is_that_of_the_mixture_of_predictions(problem):
    level = problem.fix({"b": 0})
    posteriors = {"line": drawn(problem), "level": drawn(level, [2.0], [[0.08]], 1)}
    evidence = {name: Evidence(np.log(p), 0, posteriors[name]) for name, p in (("line", 0.8), ("level", 0.2))}
    choice = si.Choice(problems={"line": problem, "level": level}, evidence=evidence, estimator="given")
    table, y = by_time(si.design(choice, TIMES, count=1, seed=0)), np.linspace(-15, 25, 4001)
    for row, (_, found) in zip(NEW, table.iterrows(), strict=True):
        line = stats.norm.pdf(y, row @ MEAN, np.sqrt(row @ COVARIANCE @ row + SD**2))
        flat = stats.norm.pdf(y, 2, np.sqrt(0.08 + SD**2)) + 1e-300
        mixed = 0.8 * line + 0.2 * flat
        truth = integrate.trapezoid(
            0.8 * line * np.log(line / mixed + 1e-300) + 0.2 * flat * np.log(flat / mixed), y
        )
        assert found["information"] == pytest.approx(truth, abs=4 * found["error"]) and found["error"] < 0.03


def test_a_target_may_be_held_by_the_likeliest_rival(problem):
    level = problem.variant({"b": 0})
    posteriors = {"level": drawn(level, [2.0], [[0.08]]), "line": drawn(problem)}
    evidence = {name: Evidence(np.log(p), 0, posteriors[name]) for name, p in (("level", 0.6), ("line", 0.4))}
    choice = si.Choice(problems={"level": level, "line": problem}, evidence=evidence, estimator="given")
    ranking = si.design(choice, TIMES, about="b", count=1, seed=0).ranking
    assert ranking["time"].iloc[[0, -1]].tolist() == [9, 2]  # the two agree at the data's mean time


def test_a_useless_measurement_leaves_all_of_an_interval(fit):
    assert "to about 100%" in si.design(fit, [1], noise={"x": 1e3}, count=1).summary()


@pytest.mark.parametrize(
    "options",
    [{"noise": x} for x in ("lognormal", "poisson", "student", "box-draper")] + [{"limits": {"x": 1.5}}],
    ids=str,
)
def test_every_noise_family_ranks_the_far_time_first(options):
    table = pd.DataFrame({"time": [1.0, 2, 3], "x": [2, 4, 3]})
    problem = si.Problem(MODEL, table, {"b": (0.1, 3)}, engine="roadrunner", **options)
    theta = np.tile(problem.space.typical, (300, 1))
    theta[:, 0] = np.random.default_rng(0).uniform(0.1, 3, 300)
    record = PosteriorRecord.from_particles(problem, theta, np.zeros(300), np.zeros(300))
    ranking = si.design(si.Posterior.from_record(record), [0, 0.2, 9], count=1, seed=0).ranking
    assert list(ranking["time"]) == [9, 0.2, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"about": "c"}, "not an estimated parameter"),
        ({"derive": "auc"}, "takes a quantity of a prediction"),
        ({"noise": {"x": -1}}, "a number above 0"),
        ({"noise": {"z": 1}}, "not one of the outputs"),
        ({"count": 0}, "1 or more"),
    ],
)
def test_mistakes_are_named(fit, options, message):
    with pytest.raises(si.Error, match=message):
        si.design(fit, [1], **options)


def test_the_command_stores_its_result_with_a_report(problem, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    si.fit(problem, si.Multistart(2), seed=0, out="fit")
    command = (
        "design fit --times 0,9 --output x --output b --experiment still:b=0 --experiment plain: --out run"
    )
    for _ in range(2):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*command.split(), "--predict", "x", "--at", "0"])
        assert "b was never measured, so its SD is ASSUMED" in capsys.readouterr().out
    assert len(si.load("run").ranking) == 8 and "image/svg" in (tmp_path / "run/report.html").read_text()


def test_a_fit_with_two_optima_is_told_what_separates_them():
    """The data give only the square of b, and a measurement of x its sign."""
    table = {"time": [1, 2], "y": [1.0, 4.0], "y_sd": [0.01, 0.01]}  # synthetic
    problem = si.Problem(MODEL, table, {"b": (-3, 3)}, observe={"y": "(x - a)^2"})
    fit = si.fit(problem, si.Multistart(0), start=[[1.0], [-1.0]], seed=0)
    ranking = si.design(fit, [1], ["y", "x"], noise={"x": 0.2}, count=1, draws=400, seed=0).ranking
    assert ranking.loc[1, "output"] == "x"
    assert ranking.loc[1, "information"] == pytest.approx(np.log(2), abs=0.05)
