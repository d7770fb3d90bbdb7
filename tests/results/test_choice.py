"""What a choice says, and that it survives stopping, storing and drawing."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.selection.choice import Evidence, probabilities_of
from sbml_infer.methods.selection.priors import widened
from sbml_infer.problem.priors import as_prior
from sbml_infer.results import present
from tests.methods.mcmc.targets import space
from tests.methods.selection.targets import DATA, LIMIT, ball_evidence, boxed, normal, normal_evidence, select


def choice_of(**evidence):
    return si.Choice(
        problems=dict.fromkeys(evidence, boxed(1)),
        evidence={name: Evidence(*values) for name, values in evidence.items()},
        estimator="a test",
    )


@pytest.mark.parametrize(
    ("factor", "error", "words"),
    [
        (2, 0.05, "The data cannot tell 'a' from 'b'"),
        (4, 0.05, "favour 'a', with positive evidence"),
        (25, 0.05, "with strong evidence"),
        (200, 0.05, "with very strong evidence"),
        (1e300, 0.05, "10^(300.0"),
        (4, 1, "Monte Carlo error is too large"),
    ],
)
def test_readings(factor, error, words):
    assert words in choice_of(b=(-1e4, error), a=(-1e4 + math.log(factor), error)).verdict()[0]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=2, max_size=5))
def test_errors_of_probabilities_match_a_simulation(logs):
    rng, errors = np.random.default_rng(0), np.linspace(0.01, 0.05, len(logs))
    redrawn = np.exp(logs + errors * rng.standard_normal((4000, len(logs))))
    spread = (redrawn / redrawn.sum(axis=1, keepdims=True)).std(axis=0)
    assert probabilities_of(np.array(logs) - 5000, errors)[1] == pytest.approx(spread, rel=0.06)


@pytest.mark.parametrize("method", [None, si.AbcSmc(tolerances=2)])
def test_two_copies_of_one_model_tie(method):
    choice = select({"a": boxed(2), "b": boxed(2)}, method)
    assert abs(choice.probabilities["a"] - 0.5) < LIMIT * choice.probability_errors["a"]
    assert choice.verdict()[0].startswith("The data cannot tell")
    assert "RESTS ON" not in choice.summary()


def test_evidence_under_wider_priors():
    evidence = select({"1": normal(1), "4": normal(4)}).evidence
    for name, one in evidence.items():
        assert one.wider == pytest.approx(normal_evidence(int(name), sd=6), abs=LIMIT * one.wider_error)


def test_abc_under_wider_and_narrower_priors():
    evidence = select({"1": boxed(1), "4": boxed(4)}, si.AbcSmc(tolerances=2)).evidence
    for name, one in evidence.items():
        size = int(name)
        assert one.wider == pytest.approx(ball_evidence(size, 2, 20), abs=LIMIT * one.wider_error)
        assert one.narrower == pytest.approx(ball_evidence(size, 2, 5), abs=LIMIT * one.error)


def test_a_verdict_that_rests_on_the_priors_says_so():
    measured = [1.5, 2.0, 2.0, 0]
    rivals = {"simple": normal(1, measured=measured), "rich": normal(3, measured=measured)}
    choice = select(rivals)
    assert choice.winner == "rich"
    assert "RESTS ON THE PRIORS" not in choice.summary()
    close = {"simple": normal(1, 6, measured=[1.5, 2, 2, 0]), "rich": normal(3, 6, measured=[1.5, 2, 2, 0])}
    assert "RESTS ON THE PRIORS" in select(close).summary()
    assert "twice as wide" not in select(close, si.TemperedSmc(sensitivity=False)).summary()


@pytest.mark.parametrize(
    ("prior", "ends"),
    [
        (si.Uniform(0, 30), (0, 60)),
        (si.Uniform(-1, 3), (-3, 5)),
        (si.Uniform(1, 9), (0, 13)),
        (si.LogUniform(0.1, 10), (0.01, 100)),
        (si.LogNormal(1, 0.5), (0, np.inf)),
        (si.Normal(5, 1, 0), (0, np.inf)),
        (as_prior(stats.gamma(2), "p0"), (0, np.inf)),
    ],
)
def test_widened_priors_are_densities_that_keep_their_sign(prior, ends):
    [wide] = widened(space(prior)).priors
    assert (wide.lower, wide.upper) == pytest.approx(ends)
    grid = wide.quantile(np.linspace(0.1, 0.9, 2001))
    assert np.trapezoid(np.exp(wide.log_density(grid)), grid) == pytest.approx(0.8, rel=1e-4)


def test_too_few_particles_are_said_so():
    few, enough = (select({"a": boxed(2)}, si.AbcSmc(particles=n, tolerances=2)).summary() for n in (30, 300))
    assert "TOO FEW PARTICLES" in few and "TOO FEW" not in enough


def test_whether_the_winner_fits():
    good = select({"a": boxed(2)})
    assert good.evidence["a"].p_value == pytest.approx(stats.chi2.sf((DATA[2:] ** 2).sum(), 4), abs=0.03)
    assert "fits within the noise" in good.summary()
    assert "DOES NOT FIT" in select({"a": boxed(1, measured=[0, 4, 4, 0])}).summary()


@pytest.mark.parametrize(
    "method",
    [
        si.TemperedSmc(particles=128, error=1),
        si.AbcSmc(particles=50, tolerances=[6, 3]),
        si.AbcSmc(particles=50),
    ],
)
def test_every_state_gives_a_result(method):
    rng = np.random.default_rng(0)
    for subject in ({"a": boxed(1), "b": boxed(2)}, boxed(1)):
        state, summaries = method.init(subject, rng, None), []
        while not method.progress(state).done:
            summaries.append((result := present(method.finish(subject, state))).summary())
            json.dumps(result.to_dict(), allow_nan=False)
            state = method.step(subject, state, rng, lambda f, blocks, s=subject: [f(s, b) for b in blocks])
        assert "No verdict" in summaries[0] or "NOT THE POSTERIOR" in summaries[0]


def test_figure_2_shows_the_quartiles_of_repeats():
    method = si.AbcSmc(particles=50, tolerances=[6, 3], sensitivity=False)
    runs = [select({"a": boxed(1), "b": boxed(2)}, method, seed) for seed in range(5)]
    *_, median, _, spread, _ = runs[0].plot("populations", repeats=runs).axes[1].patches
    low, middle, high = np.quantile([run.probabilities["a"] for run in runs], [0.25, 0.5, 0.75])
    assert [median.get_height(), spread.get_y(), spread.get_height()] == pytest.approx(
        [middle, low, high - low]
    )
    with pytest.raises(si.Error, match="same list of tolerances"):
        runs[0].plot("populations", repeats=[select(runs[0].problems, replace(method, tolerances=3))])
