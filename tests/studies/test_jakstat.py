"""The JAK-STAT problems against the paper's equations, and the study against an independent integration."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import sbml_infer as si
from sbml_infer.cli import main
from sbml_infer.studies import jakstat
from sbml_infer.studies.files import DATA
from tests.problem.variants import variant

# At tolerance 8, by importance sampling with another solver. Good to about 1%.
REFERENCE = pd.Series({"delay_x3": 0.0057, "delay_x4": 0.088, "cycling": 0.906})


@pytest.fixture(scope="module")
def problems():
    return jakstat.load()


def assert_near_the_reference(probabilities, errors):
    allowed = 3 * np.hypot(errors, 0.01 * REFERENCE * (1 - REFERENCE))
    assert ((probabilities - REFERENCE).abs() < allowed).all()
    assert errors.max() < 0.02


@pytest.mark.parametrize("name", ["basic", "cycling"])
def test_the_reactions_give_the_papers_equations(name):
    problem = si.Problem.load(DATA / "jakstat" / f"{name}.yaml")
    values = {"k1": 2, "k2": 10, "k3": 0.1, "k4": 0.3 * (name == "cycling"), "s1": 1.2, "s2": 0.9}
    k1, k2, k3, k4, s1, s2 = values.values()
    times = np.unique(problem.description.measurements["time"])
    receptor = problem.model.simulate(times, ["EpoR_A"])["EpoR_A"].to_numpy()

    def rates(t, x):
        on, pair, out = k1 * x[0] * np.interp(t, times, receptor), k2 * x[1] ** 2, k4 * x[3]
        return [2 * out - on, on - pair, pair / 2 - k3 * x[2], k3 * x[2] - out]

    x1, x2, x3, _ = solve_ivp(rates, (0, 60), [1, 0, 0, 0], t_eval=times, rtol=1e-8, atol=1e-10).y
    expected = np.concatenate([s1 * (x2 + 2 * x3), s2 * (x1 + x2 + 2 * x3)])
    assert problem.predict(values) == pytest.approx(expected, abs=1e-4)


def test_abc_gives_the_reference_probabilities(problems):
    choice = si.select(problems, si.AbcSmc(tolerances=8, sensitivity=False), seed=1, progress=False)
    assert_near_the_reference(choice.probabilities, choice.probability_errors)
    assert choice.calibration().problem is problems["cycling"]


def test_a_resumed_run_keeps_its_tolerance_and_equals_an_unbroken_one(problems, tmp_path):
    options = {"seed": 1, "progress": False}
    method = si.AbcSmc(particles=100, tolerances=[50, 20], sensitivity=False)
    si.select(problems, replace(method, tolerances=[50]), out=tmp_path / "run", **options)
    resumed = si.select(problems, method, out=tmp_path / "run", **options)
    assert resumed.populations.equals(si.select(problems, method, **options).populations)
    assert si.load(tmp_path / "run").log_evidence.equals(resumed.log_evidence)


def test_the_order_of_rows_changes_nothing(problems):
    plain = problems["cycling"]
    table = plain.description.measurements
    shuffled = variant(plain, measurements=table.sample(frac=1, random_state=0).reset_index(drop=True))
    method = si.AbcSmc(particles=100, tolerances=20, sensitivity=False)
    first, second = (
        si.select({"a": plain, "b": other}, method, seed=1, progress=False) for other in (plain, shuffled)
    )
    assert first.log_evidence.to_numpy() == pytest.approx(second.log_evidence.to_numpy())
    with pytest.raises(si.Error, match="different orders"):
        si.select({"a": plain, "b": shuffled}, replace(method, summary=np.cumsum), progress=False)
    with pytest.raises(si.Error, match="at time"):
        si.select({"a": plain, "b": variant(plain, measurements=table.assign(time=table["time"] / 2))})


def test_an_estimated_noise_cannot_buy_a_small_distance(problems):
    plain = problems["cycling"]
    noise = replace(plain.description.parameters[0], id="sd", prior=si.Uniform(0.01, 100), nominal=1.0)
    free = variant(
        plain,
        parameters=(*plain.description.parameters, noise),
        measurements=plain.description.measurements.assign(override_0="sd"),
    )
    posterior = si.sample(free, si.AbcSmc(particles=200, tolerances=3), seed=1, progress=False)
    assert np.abs(free.predict(posterior.theta) - free.measured).mean() < 0.1
    assert "noise is estimated" in posterior.summary()


@pytest.mark.slow
def test_the_default_sampler_weighs_the_thin_arm_where_k3_is_large(problems):
    """The truth is by plain importance sampling, from a box around the posterior with k2 log-uniform."""
    problem, rng = problems["cycling"], np.random.default_rng(1)
    lower, upper = [1.3, np.log(0.1), np.log(0.1), 0.18, 1.1, 0.85], [3.7, np.log(30), 0, 0.65, 1.55, 1.05]
    theta = rng.uniform(lower, upper, (2_000_000, 6))
    theta[:, 1:3] = np.exp(theta[:, 1:3])
    weights = np.exp(problem.log_likelihood(theta)) * theta[:, 1] * theta[:, 2]
    weights, in_arm = weights / weights.sum(), theta[:, 2] > 0.4
    truth = weights @ in_arm
    shares = [(si.sample(problem, seed=seed).draws["k3"] > 0.4).mean() for seed in range(1, 6)]
    variance = weights**2 @ (in_arm - truth) ** 2 + np.var(shares, ddof=1) / len(shares)
    assert abs(np.mean(shares) - truth) < 4 * variance**0.5 < truth / 2


@pytest.mark.slow
def test_the_demo(tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["demo", "jakstat", "--out", str(tmp_path), "--seed", "1", "--particles", "1000", "--quiet"])
    assert not stop.value.code
    assert "The data favour 'cycling'" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "probabilities.csv", index_col=0)
    assert_near_the_reference(table["ABC at tolerance 8"], table["ABC error"])
    assert list(table["exact evidence"].sort_values().index) == list(REFERENCE.index)
    assert all((tmp_path / name).stat().st_size for name in ("fit.png", "figure_2_populations.png"))
    assert si.Model.load(tmp_path / "jakstat_cycling_calibrated.xml").simulate([60]).notna().all(axis=None)
