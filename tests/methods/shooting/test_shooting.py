import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbml_infer as si
from sbml_infer.cli import main
from sbml_infer.methods.shooting.segments import Segments
from sbml_infer.report.catalog import plots_of
from tests.methods.shooting.systems import LORENZ, PREDATION, bock, lorenz, measured, predation
from tests.runs.cases import DATA, MODEL, decay

both_engines = pytest.mark.parametrize(
    "engine", ["batch", pytest.param("roadrunner", marks=pytest.mark.slow)]
)


def shoot(problem, starts=0, segments=None, **options):
    return si.fit(
        problem, si.MultipleShooting(starts, segments), seed=1, workers=1, progress=False, **options
    )


def assert_recovers(fit, truth, sd_below):
    table = fit.intervals().loc[list(truth)]
    assert (abs(table["estimate"] - pd.Series(truth)) < 3.5 * table["sd"]).all()
    assert (table["sd"] < sd_below * table["estimate"]).all()


def test_bocks_problem_is_solved_where_one_trajectory_fails_at_the_truth():
    problem = bock()
    assert problem.log_likelihood([np.pi]) < -1e6
    fit = shoot(problem)
    assert fit.best["p"] == pytest.approx(np.pi, abs=1e-3)
    assert fit.growth == pytest.approx(60 / np.log(10), abs=1.5) and "UNSTABLE" in fit.summary()
    starts = fit.segments.droplevel(0)
    assert starts["y2"].to_numpy()[:-2] == pytest.approx(np.pi * np.cos(np.pi * starts.index[:-2]), abs=0.02)


def test_a_chaotic_system_is_recovered_from_one_noisy_state():
    fit = shoot(lorenz(duration=20))
    assert_recovers(fit, LORENZ, sd_below=0.02)
    assert fit.gap < 1e-5 and "curves" not in plots_of(fit)
    for needs_one_trajectory in si.profile, si.bootstrap, lambda fit: fit.predict([1.0], ["x"]):
        with pytest.raises(si.Error, match="one trajectory"):
            needs_one_trajectory(fit)


def test_an_oscillator_is_fitted_from_a_start_at_which_a_descent_is_trapped():
    problem = predation()
    fit = shoot(problem)
    assert type(fit) is si.Fit
    assert_recovers(fit, PREDATION, sd_below=0.2)
    trapped = si.fit(problem, si.Multistart(0), start=problem.nominal, progress=False)
    assert trapped.log_likelihood < fit.log_likelihood - 100


def test_growth_from_a_small_seed_is_no_instability():
    times = np.linspace(0, 40, 41)
    table = measured(times, 0.02, x=1 / (1 + 1e10 * np.exp(-times)))
    model = si.Model.from_antimony("x' = r * x * (1 - x); x = 1e-10; r = 0.7")
    fit = shoot(si.Problem(model, table, {"r": si.LogUniform(0.1, 3)}))
    assert type(fit) is si.Fit
    assert_recovers(fit, {"r": 1}, sd_below=0.01)


def arms(engine="auto"):
    """Two experiments from a steady state, with doses, a hidden state, a scale and unknown noise."""
    model = si.Model.from_antimony(
        "-> A; L; A -> B; k * A; B -> ; d * B; A = 0; B = 0; L = 0.2; k = 1; d = 1; y := s * B; s = 1"
    )
    experiments = {
        "dosed": si.Experiment(at={2.2: {"A": "A + 2"}}),
        "washed": si.Experiment(at={0: {"L": 2}, 3: {"L": 0}}),
    }
    times, truth = np.arange(0, 8, 0.5), {"k": 2, "d": 0.4, "s": 3}
    table = pd.concat(
        measured(times, 0.05, i, y=model.simulate(times, ["y"], truth, experiment=x)["y"].to_numpy()).assign(
            arm=arm
        )
        for i, (arm, x) in enumerate(experiments.items())
    )
    priors = {"k": si.LogUniform(1, 10), "d": si.LogUniform(0.05, 1), "s": si.LogUniform(0.1, 10)}
    return si.Problem(
        model, table.drop(columns="y_sd"), priors, experiments={"arm": experiments}, engine=engine
    )


@both_engines
def test_experiments_scales_and_noise_end_at_the_optimum_of_single_shooting(engine):
    problem = arms(engine)
    fit, single = shoot(problem, segments=4), si.fit(problem, si.Multistart(4), seed=1, progress=False)
    assert fit.log_likelihood == pytest.approx(single.log_likelihood, abs=0.01)


@pytest.fixture(scope="module")
def two_arms():
    return arms()


@settings(derandomize=True, deadline=None, max_examples=15)
@given(count=st.integers(1, 30), seed=st.integers(0, 100))
def test_joined_segments_are_the_one_trajectory(two_arms, count, seed):
    theta, segments = two_arms.space.draw_prior(np.random.default_rng(seed), 1), Segments(two_arms, count)
    course = segments.course(theta[0], nodes := segments.joined(theta[0]))
    assert course.outputs == pytest.approx(two_arms.predictor.outputs(theta)[0], rel=1e-4, abs=1e-7)
    assert course.targets == pytest.approx(nodes)


def test_the_solves_of_a_step_grow_linearly_with_the_segments():
    counts = []
    for points in 100, 1000:
        segments = Segments(problem := predation(points), None)
        nodes, before = segments.joined(problem.nominal), problem.engine.tally.rows
        segments.differentiate(problem.nominal, nodes, np.ones(2))
        counts.append((problem.engine.tally.rows - before) / len(segments))
    assert counts[1] < 1.2 * counts[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [("A' = -k * delay(A, 1); A = 2; k = 0.5", "a delay"), (f"{MODEL}; E: at A < 1: A = 2", "the event E")],
)
def test_what_cannot_be_restarted_is_refused_by_name(model, message):
    with pytest.raises(si.Unsupported, match=message):
        shoot(decay(model))


@pytest.mark.slow
def test_an_unstable_fit_is_stored_and_reported(tmp_path):
    fit = shoot(bock(), out=tmp_path)
    pd.testing.assert_frame_equal(si.load(tmp_path).segments, fit.segments)
    assert "Data and segments" in (tmp_path / "report.html").read_text()


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(si.Result, "report", lambda _, path: path)
    (tmp_path / "decay.ant").write_text(MODEL)
    DATA.to_csv("data.csv", index=False)
    command = "fit decay.ant data.csv --estimate k=0.05:5 --method shooting --segments 2 --starts 1 --out run"
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    assert "segments=2" in si.load("run").run.method and si.load("run").best["k"] == pytest.approx(
        0.5, abs=0.03
    )
