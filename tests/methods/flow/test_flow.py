"""The default method against known answers, and broken variants of it that its checks must catch."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import sbml_infer as si
from sbml_infer.methods.flow import cycles, latent, learning
from sbml_infer.methods.overlap import Overlap, lower_bound
from sbml_infer.results import present
from tests.methods.flow.absorption import flipped_share, problem
from tests.methods.mcmc import targets as known
from tests.methods.selection.targets import LIMIT, boxed, normal, normal_evidence, sample, select


def assert_is_right(target, posterior):
    assert posterior.converged and posterior.log_evidence_error < 0.15
    assert known.worst_error(target, posterior.chains) < LIMIT
    assert posterior.log_evidence == pytest.approx(target.log_evidence, abs=3 * posterior.log_evidence_error)


@pytest.mark.parametrize(
    "make", [known.correlated, known.bounded, known.log_scale, known.flat, known.failing]
)
def test_the_posterior_and_the_evidence(make):
    assert_is_right(target := make(), sample(target, None))


@pytest.mark.parametrize("make", [known.log_scale, pytest.param(known.bounded, marks=pytest.mark.slow)])
def test_they_are_right_with_a_flow_too(make, monkeypatch):
    monkeypatch.setattr(learning, "HARD", 2)
    assert_is_right(target := make(), sample(target, si.FlowMcmc(particles=128)))


@pytest.mark.slow
def test_control_whose_moves_lack_their_ratio_fails(monkeypatch):
    honest = cycles.metropolis_step
    monkeypatch.setattr(learning, "HARD", 2)
    for moves in (cycles, latent):
        monkeypatch.setattr(moves, "metropolis_step", lambda a, b, ratio, *x: honest(a, b, 0 * ratio, *x))
    posterior = sample(target := known.log_scale(), si.FlowMcmc(particles=128, evaluations=150_000))
    assert not posterior.converged or known.worst_error(target, posterior.chains) > LIMIT


def test_a_minor_mode_keeps_its_share_from_a_start_in_the_major_one():
    posterior = sample(problem(), None, start={"ka": 1.44, "ke": 0.154, "V": 9.7})
    share = (posterior.draws["ka"] < posterior.draws["ke"]).mean()
    assert posterior.converged and share == pytest.approx(flipped_share(), abs=0.03)


def test_a_proposal_that_lacks_a_basin_of_the_search_earns_no_verdict(monkeypatch):
    """All chains and mixtures are kept to the major mode, so only the witnesses know of the other."""
    honest, some = learning.mixture_of, learning.Visited.some

    def in_major(points):
        return points[:, 0] > points[:, 1]

    monkeypatch.setattr(learning, "mixture_of", lambda space, x, rng: honest(space, x[in_major(x)], rng))
    monkeypatch.setattr(learning.Visited, "some", lambda x, *rest: some(x[in_major(x.position)], *rest))
    monkeypatch.setattr(learning.Learning, "reminded", lambda self, *_: self)
    posterior = sample(problem(), si.FlowMcmc(evaluations=120_000))
    assert not posterior.converged and posterior.ess.isna().all()
    assert "misses a basin" in posterior.summary() and "AT LEAST" in posterior.summary()


@pytest.mark.parametrize(("shape", "is_drawable"), [(0.05, True), (0.001, False)])
def test_a_spike_of_the_prior_is_drawn_or_named(shape, is_drawable):
    """The synthetic data show no decay. Half of gamma(0.001) lies below the smallest number."""
    prior, time = stats.gamma(shape, scale=1 / shape), np.array([1.0, 2, 4])
    table = pd.DataFrame({"time": time, "X": 10.0, "X_sd": 0.3})
    posterior = sample(
        si.Problem(si.Model.from_antimony("X = 10; X' = -k * X; k = 1"), table, {"k": prior}), None
    )
    rates = prior.ppf((np.arange(2000) + 0.5) / 2000)[:, None]
    truth = logsumexp(stats.norm.logpdf(10, 10 * np.exp(-rates * time), 0.3).sum(axis=1)) - np.log(2000)
    assert posterior.converged == is_drawable
    if is_drawable:
        assert posterior.log_evidence == pytest.approx(truth, abs=3 * posterior.log_evidence_error)
    else:
        assert posterior.log_evidence < truth and posterior.log_evidence_error == np.inf
        assert "49% of the prior of 'k'" in posterior.summary()


def test_a_budget_that_ends_early_gives_a_true_bound_and_no_winner(tmp_path):
    rivals, starved = {"1": normal(1), "2": normal(2)}, si.FlowMcmc(evaluations=30_000, sensitivity=False)
    choice = select(rivals, starved)
    assert choice.bounded == choice.left_open == ["1", "2"] and choice.probabilities.isna().all()
    assert (choice.log_evidence < [normal_evidence(1), normal_evidence(2)]).all()
    assert choice.verdict()[0].startswith("NO VERDICT") and choice.report(tmp_path / "a.html").exists()
    with pytest.raises(si.Error, match="only a lower bound"):
        _ = choice.winner


def test_a_run_that_is_given_more_evaluations_equals_an_unbroken_one(tmp_path):
    early = sample(problem(), si.FlowMcmc(evaluations=30_000), out=tmp_path)
    assert not early.converged and si.load(tmp_path).doubts == early.doubts != ()
    resumed = sample(problem(), si.FlowMcmc(), out=tmp_path, workers=2)
    assert resumed.converged and np.array_equal(resumed.chains, sample(problem(), None, workers=1).chains)


def test_every_state_gives_a_result():
    method, rng, subject = si.FlowMcmc(particles=64), np.random.default_rng(0), problem()
    state, summaries = method.init(subject, rng, None), []
    while not method.progress(state).done:
        summaries.append((result := present(method.finish(subject, state))).summary())
        json.dumps(result.to_dict(), allow_nan=False)
        state = method.step(subject, state, rng, lambda f, blocks: [f(subject, x) for x in blocks])
    assert all("NOT CONVERGED" in summary for summary in summaries[:-3])


def test_a_model_on_which_the_solver_always_fails_has_no_probability():
    method = si.FlowMcmc(sensitivity=False)
    choice = select({"cut": boxed(1, fails_above=5), "dead": boxed(1, fails_above=-11)}, method)
    assert choice.probabilities.tolist() == [1, 0]
    assert choice.column("failed").tolist() == pytest.approx([0.25, 1], abs=0.1)


@pytest.mark.parametrize("lost_by", ["the proposal", "the chains", None])
def test_mass_that_either_side_lacks_is_seen(lost_by):
    """Two distant modes of equal mass, on which the proposal has the shares below."""
    rng, share = np.random.default_rng(0), 1e-9 if lost_by == "the proposal" else 0.3
    log_weights = np.log(0.5 / np.array([1 - share, share]))
    proposed = log_weights[(rng.random(20_000) < share).astype(int)]
    visited = log_weights[rng.integers(1 if lost_by == "the chains" else 2, size=(200, 16))]
    if lost_by == "the chains":  # they would leave that mode at once if it were proposed this often
        proposed = np.log(0.5 / np.array([0.99, 0.01]))[(rng.random(20_000) < 0.01).astype(int)]
        visited = np.full((200, 16), np.log(0.5 / 0.99))
    overlap = Overlap.of(proposed, visited)
    assert bool(overlap.doubts()) == bool(lost_by) and overlap.at_least < 0
    assert lost_by or abs(overlap.log_evidence) < 3 * overlap.noise


@pytest.mark.parametrize("spread", [0.5, 2, 5])
def test_a_lower_bound_holds_however_heavy_the_weights(spread):
    log_weights = np.random.default_rng(0).normal(-(spread**2) / 2, spread, (300, 1000))
    assert np.mean([lower_bound(row) > 0 for row in log_weights]) < 0.01
