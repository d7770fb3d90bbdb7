"""ABC on stochastic models. The synthetic data come from exact transition laws, not from our simulator."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.abc.distance import Metric, Scaling
from tests.methods.selection.targets import sample, select

BIRTH_DEATH = "birth: => X; b; death: X => ; d * X; X = 0; b = 1; d = 1"
REVERSIBLE = "swap: X -> Y; d * X - b * Y; X = 40; Y = 0; b = 1; d = 1"
TIMES = np.arange(1, 41) * 0.5


def birth_death_run(rng, b=20.0, d=0.5):
    counts, survival = [0], np.exp(-d * 0.5)
    for _ in TIMES:
        counts.append(rng.binomial(counts[-1], survival) + rng.poisson(b / d * (1 - survival)))
    return np.array(counts[1:], float)


def reversible_run(rng, b=0.2, d=0.4):
    counts, mixed = [40], (1 - np.exp(-(b + d) * 0.5)) / (b + d)
    for _ in TIMES:
        counts.append(rng.binomial(counts[-1], 1 - d * mixed) + rng.binomial(40 - counts[-1], b * mixed))
    return np.array(counts[1:], float)


def problem(text, values, sd=1.0, times=TIMES, **priors):
    table = pd.DataFrame({"time": times, "X": values, "X_sd": sd})
    priors = priors or {"b": si.LogUniform(0.05, 50), "d": si.LogUniform(0.05, 2)}
    return si.Problem(si.Model.from_antimony(text), table, priors)


def level_and_roughness(data):
    steps = np.diff(data[:, 10:], axis=1)
    return np.column_stack([np.log1p(np.abs(data[:, 10:].mean(axis=1))), np.log(steps.std(axis=1) + 0.1)])


def test_the_exact_posterior_of_a_birth_rate():
    """One count of 7 after a unit of time gives a gamma posterior, and a negative binomial evidence."""
    births = problem("birth: => X; b; X = 0; b = 1", [7], times=[1], b=stats.gamma(2, scale=3))
    choice = select({"births": si.Stochastic(births)}, si.AbcSmc(particles=400, tolerances=0, noise=False))
    truth, error = stats.nbinom.logpmf(7, 2, 1 / 4), choice.log_evidence_errors["births"]
    assert choice.log_evidence["births"] == pytest.approx(truth, abs=4 * error)
    posterior, exact = choice.posteriors["births"], stats.gamma(9, scale=3 / 4)
    assert posterior.draws["b"].mean() == pytest.approx(
        exact.mean(), abs=4 * exact.std() / posterior.ess.min() ** 0.5
    )
    assert posterior.draws["b"].std() == pytest.approx(exact.std(), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "make", "truth"),
    [(BIRTH_DEATH, birth_death_run, [20, 0.5]), (REVERSIBLE, reversible_run, [0.2, 0.4])],
)
def test_abc_recovers_the_rates(text, make, truth):
    rng = np.random.default_rng(3)
    data = make(rng) + rng.standard_normal(len(TIMES))
    draws = sample(si.Stochastic(problem(text, data)), si.AbcSmc(particles=150)).draws
    low, high = draws.quantile([0.005, 0.995]).to_numpy()
    assert ((low < truth) & (truth < high)).all()
    assert np.log(draws).std().max() < 0.6  # the priors have 2 and 1.1


@pytest.mark.parametrize("truth", ["stochastic", "deterministic"])
def test_choosing_between_the_two_readings(truth):
    rng = np.random.default_rng(3)
    course = birth_death_run(rng) if truth == "stochastic" else 40 * -np.expm1(-0.5 * TIMES)
    plain = problem(
        BIRTH_DEATH, course + rng.standard_normal(len(TIMES)), b=si.Uniform(5, 40), d=si.Uniform(0.3, 1)
    )
    method = si.AbcSmc(particles=40, tolerances=0.3, summary=level_and_roughness, sensitivity=False)
    choice = select({"deterministic": plain, "stochastic": si.Stochastic(plain)}, method)
    assert choice.probabilities[truth] > 0.95
    assert choice.evidence[truth].p_value > 0.01


def test_a_stochastic_run_repeats_and_is_stored(tmp_path):
    births = si.Stochastic(problem("birth: => X; b; X = 0; b = 1", [7], times=[1], b=si.Uniform(0, 30)))
    method = si.AbcSmc(particles=70, tolerances=2)
    first, second = sample(births, method, workers=1), sample(births, method, workers=2, out=tmp_path / "run")
    assert first.draws.equals(second.draws)
    assert si.load(tmp_path / "run").draws.equals(first.draws)
    exported = si.Model.load(second.export(tmp_path / "births.xml"))
    assert exported.simulate([1], ["b"])["b"].item() == pytest.approx(second.best["b"])


def test_what_needs_a_likelihood_is_refused():
    reading = si.Stochastic(problem(BIRTH_DEATH, np.ones(len(TIMES))))
    for call, subject, method in (
        (si.fit, reading, None),
        (si.sample, reading, si.PopulationMcmc()),
        (si.select, {"a": reading}, si.TemperedSmc()),
    ):
        with pytest.raises(si.Error, match=r"no likelihood.*AbcSmc"):
            call(subject, method, progress=False)


def test_what_gillespie_cannot_simulate_is_refused():
    reading = si.Stochastic(problem("X' = b - d * X; X = 0; b = 1; d = 1", np.ones(len(TIMES))))
    with pytest.raises(si.Unsupported, match="rate rules"):
        sample(reading, si.AbcSmc())


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize(
    ("formula", "sd", "stops"),
    [("X", 3.0, True), ("scale * X + 2", None, True), ("min(X, 30 * scale)", 3.0, False)],
)
def test_a_run_stops_only_once_it_cannot_be_accepted(formula, sd, stops, noise):
    values = birth_death_run(np.random.default_rng(0))
    table = pd.DataFrame(
        {"observable": "y", "time": np.tile(TIMES, 2), "value": np.append(values, values + 3)}
    )
    priors = {"b": si.LogUniform(5, 80), "d": si.LogUniform(0.1, 2)}
    priors |= {name: si.Uniform(0.8, 1.2) for name in ["scale"] if name in formula}
    table, observe = table.assign(sd=sd) if sd else table, {"y": formula}
    target = si.Stochastic(si.Problem(si.Model.from_antimony(BIRTH_DEATH), table, priors, observe=observe))
    theta = target.space.draw_prior(np.random.default_rng(1), 400)
    metric = Metric(None, None, Scaling(noise))
    whole = metric.simulate(target, theta, np.random.default_rng(2))[2]
    tolerance = np.sort(whole)[40]
    cut = metric.simulate(target, theta, np.random.default_rng(2), tolerance)[2]
    close = whole <= tolerance
    assert np.array_equal(cut <= tolerance, close)
    assert np.array_equal(cut[close], whole[close])
    assert (cut != whole).sum() > 250 if stops else np.array_equal(cut, whole)


def test_an_explosion_stops_long_before_it_fails():
    target = si.Stochastic(
        problem("split: X => 2 X; b * X; X = 5; b = 1", np.full(40, 5.0), b=si.Uniform(0, 3))
    )
    metric, theta = Metric(None, None, Scaling(False)), np.full((2, 1), 2.0)
    assert not len(metric.simulate(target, theta, np.random.default_rng(0))[0])
    assert (metric.simulate(target, theta, np.random.default_rng(0), 10.0)[2] > 10).sum() == 2


def test_an_exact_match_of_millions_of_molecules_is_not_stopped_by_rounding():
    """One molecule decays in each of three intervals, whose counts are Poisson to a millionth."""
    table = {"time": [1, 2, 3], "X": [3_000_000, 2_999_999, 2_999_998], "X_sd": [0.7] * 3}
    model = si.Model.from_antimony("X => ; d * X; X = 3000001; d = 1")
    target = si.Stochastic(si.Problem(model, table, {"d": (1e-7, 1e-6)}))
    theta, metric = np.full((4000, 1), 1 / 3e6), Metric(None, None, Scaling(False))
    matches = (metric.simulate(target, theta, np.random.default_rng(0), 0.0)[2] == 0).sum()
    assert stats.binomtest(matches, len(theta), stats.poisson.pmf(1, 1) ** 3).pvalue > 1e-3
