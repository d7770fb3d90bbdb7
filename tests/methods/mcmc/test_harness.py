"""Every sampler against the same known posteriors, and broken samplers that must fail."""

from dataclasses import replace

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.methods.mcmc.adaptive import RandomWalk
from sbml_infer.methods.mcmc.walk import walk
from sbml_infer.methods.proposals.moves import CRANK_NICOLSON, INDEPENDENT, KINDS, MoveMix
from sbml_infer.problem.space import Space
from tests.methods.mcmc import targets
from tests.methods.mcmc.targets import run, worst_error

LIMIT = 4  # standard errors, for the worst of up to 20 comparisons
METROPOLIS = si.AdaptiveMetropolis(steps=5000)
DEFAULT = si.PopulationMcmc(exploration=400)
TEMPERING = si.Tempering(learning=300)
PAPER = si.AdaptiveMetropolis(chains=3, steps=9000, learning=1000, covariance_thin=40, pooled=False)
UNIMODAL = [targets.correlated, targets.bounded, targets.log_scale, targets.flat, targets.failing]


@pytest.mark.parametrize("make", UNIMODAL)
@pytest.mark.parametrize("method", [METROPOLIS, DEFAULT], ids=["metropolis", "default"])
def test_draws_follow_the_posterior(method, make):
    posterior = run(target := make(), method)
    assert posterior.ess.min() > 400
    assert worst_error(target, posterior.chains) < LIMIT


@pytest.mark.parametrize("make", [*UNIMODAL, targets.two_modes])
def test_tempering_gives_the_posterior_and_the_evidence(make):
    posterior = run(target := make(), TEMPERING)
    assert posterior.converged
    assert worst_error(target, posterior.chains) < LIMIT
    assert posterior.log_evidence == pytest.approx(
        target.log_evidence, abs=LIMIT * posterior.log_evidence_error
    )
    assert posterior.log_evidence_error < 0.25


@pytest.mark.parametrize("start", [None, [-4, -4]])
def test_the_default_weighs_two_modes(start):
    posterior = run(target := targets.two_modes(), start=start)
    assert posterior.converged
    assert worst_error(target, posterior.chains) < LIMIT


def test_the_papers_settings_follow_the_posterior():
    posterior = run(target := targets.log_scale(), PAPER)
    assert posterior.ess.min() > 400
    assert worst_error(target, posterior.chains) < LIMIT


def one_move(kind):
    """Chains that make one kind of move, learnt from points that imitate the posterior badly."""
    target, rng = targets.log_scale(), np.random.default_rng(0)
    past = np.concatenate([rng.normal(0, 0.5, (300, 2)), rng.normal(1, [1, 0.4], (300, 2))])
    moves = replace(MoveMix.learn(past[None], rng), use=np.eye(len(KINDS))[None, kind])
    moves.scale[0, CRANK_NICOLSON] = 0.7
    start = np.zeros((32, 2))
    spread = lambda function, blocks: [function(target, block) for block in blocks]  # noqa: E731
    path = walk(target, moves, start, target.log_likelihood(np.exp(start)), 1000, rng, spread)
    assert path.accepted.mean() > 0.2
    return worst_error(target, np.exp(path.position[100:]).swapaxes(0, 1))


@pytest.mark.parametrize("kind", KINDS)
def test_each_move_alone_keeps_the_posterior(kind):
    assert one_move(kind) < LIMIT


@pytest.mark.parametrize("kind", [INDEPENDENT, CRANK_NICOLSON])
def test_control_without_the_proposal_ratio_fails(kind, monkeypatch):
    honest = MoveMix.propose
    monkeypatch.setattr(MoveMix, "propose", lambda *args: replace(honest(*args), log_ratio=0.0))
    assert one_move(kind) > LIMIT


def test_control_that_redraws_at_the_bounds_fails(monkeypatch):
    target, honest = targets.bounded(), RandomWalk.propose

    def redraw(self, position, chain, rng):
        proposal = honest(self, position, chain, rng)
        while (outside := np.isinf(target.space.log_prior(proposal.position))).any():
            proposal.position[outside] = honest(self, position[outside], chain[outside], rng).position
        return proposal

    monkeypatch.setattr(RandomWalk, "propose", redraw)
    assert worst_error(target, run(target, replace(METROPOLIS, acceptance=0.7)).chains) > LIMIT


def test_control_without_the_jacobian_fails(monkeypatch):
    honest = Space.log_prior
    monkeypatch.setattr(Space, "log_prior", lambda self, x: honest(self, x) - x[..., 1])
    target = targets.log_scale()
    assert worst_error(target, run(target, METROPOLIS).chains) > LIMIT


@pytest.mark.slow
def test_the_spread_of_evidences_matches_their_stated_error():
    target = targets.correlated()
    runs = [run(target, TEMPERING, seed) for seed in range(12)]
    scores = [(one.log_evidence - target.log_evidence) / one.log_evidence_error for one in runs]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.7  # about 99% of chi-squares with 12 degrees
