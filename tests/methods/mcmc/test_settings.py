"""What each setting does, and what a run says about itself."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbml_infer as si
from sbml_infer.methods.mcmc.tempering import respaced
from sbml_infer.methods.mcmc.trace import Trace
from sbml_infer.problem.priors import Improper
from sbml_infer.problem.space import Parameter, Space
from sbml_infer.results import present
from tests.methods.mcmc import line, targets
from tests.methods.mcmc.targets import run

SHORT = si.AdaptiveMetropolis(chains=3, steps=1050)


def counting(target):
    """The target, and the list that will hold the size of each call."""
    sizes, inner = [], target.log_likelihood
    return replace(target, log_likelihood=lambda theta: sizes.append(len(theta)) or inner(theta)), sizes


def test_chains_warmup_and_thin_shape_the_draws():
    posterior = run(targets.bounded(), replace(SHORT, warmup=50, thin=10))
    assert posterior.chains.shape == (3, 100, 2)
    assert posterior.steps.tolist() == list(range(60, 1051, 10))
    assert posterior.draws.loc[(2, 7), "p1"] == posterior.chains[2, 7, 1]
    assert np.array_equal(posterior.log_likelihoods, -3 * posterior.chains[..., 0])


@pytest.mark.parametrize("wanted", [0.2, 0.6])
def test_the_scale_is_tuned_to_the_acceptance(wanted):
    posterior = run(targets.log_scale(), si.AdaptiveMetropolis(steps=3000, acceptance=wanted))
    assert (np.diff(posterior.chains[..., 0]) != 0).mean() == pytest.approx(wanted, abs=0.02)


def test_the_proposal_keeps_its_shape_while_learning_and_then_adapts_less_and_less():
    stats = run(targets.correlated(), si.AdaptiveMetropolis(steps=8000, learning=1000)).sample_stats
    shape = np.log(stats["eigenvalues"][:, 0, 0] / stats["eigenvalues"][:, 0, -1])
    assert np.ptp(shape[:10]) < 1e-9
    assert shape[-1] == pytest.approx(np.log(np.linalg.cond(targets.COVARIANCE)), abs=0.5)
    assert np.abs(np.diff(shape[-20:])).mean() < np.abs(np.diff(shape[10:30])).mean() / 4


def test_chains_share_a_covariance_only_when_pooled():
    def disagreement(**options):
        eigenvalues = run(targets.bounded(), replace(SHORT, **options)).sample_stats["eigenvalues"][-1]
        return np.ptp(eigenvalues[:, 0] / eigenvalues[:, 1])

    assert disagreement() < 1e-9 < disagreement(pooled=False)
    assert disagreement(pooled=False, covariance_thin=2000) < 1e-9


def test_few_chains_fill_the_lanes_and_need_fewer_calls():
    target, sizes = counting(targets.correlated())
    run(target, SHORT)
    assert np.median(sizes) == 8
    assert len(sizes) < 0.65 * SHORT.steps


def test_on_roadrunner_nothing_is_evaluated_ahead():
    target = line.problem(engine="roadrunner")
    state = SHORT.init(target, np.random.default_rng(0), line.MEAN[None])
    before, blocks = target.engine.tally.rows, []
    SHORT.step(
        target,
        state,
        np.random.default_rng(1),
        lambda f, jobs: blocks.extend(jobs) or [f(target, job) for job in jobs],
    )
    assert len(blocks) == 3
    assert target.engine.tally.rows - before == 3 * SHORT.window


def test_starts_are_spread_more_widely_than_the_posterior():
    target = targets.log_scale()
    target.linearize = lambda theta: SimpleNamespace(information=np.diag(2 / theta[0] ** 2)[None])
    state = si.AdaptiveMetropolis(chains=200).init(target, np.random.default_rng(0), np.array([[2.0, 3.0]]))
    assert (
        state.walkers.position.std(axis=0) > [0.80, 0.63]
    ).all()  # those of the logs of gamma(2), gamma(3)


def test_chains_in_different_modes_are_never_called_converged():
    method = si.AdaptiveMetropolis(steps=2000, until=si.Convergence())
    posterior = run(targets.two_modes(), method, start=[[-4, -4], [4, 4]])
    assert not posterior.converged
    assert posterior.summary().startswith("NOT CONVERGED")
    assert "budget of 2,000 steps ended" in posterior.summary()
    assert "Parameters (NOT CONVERGED)" in posterior.tables()


def test_a_stricter_goal_runs_longer():
    easy, hard = (
        run(targets.bounded(), si.AdaptiveMetropolis(until=si.Convergence(rhat=1.2, ess=ess)))
        for ess in (50, 1000)
    )
    assert easy.converged and hard.converged
    assert easy.ess.min() < 1000 <= hard.ess.min()
    assert hard.steps[-1] < 20_000


def test_predictions_can_converge_while_parameters_do_not():
    target = targets.Known(
        targets.space(si.Uniform(-9, 9)), lambda x: -50 * (abs(x[:, 0]) - 4) ** 2, None, [[-4], [4]], 0
    )
    target.predict = lambda theta: np.column_stack([theta**2, 0 * theta])
    posterior = run(target, si.AdaptiveMetropolis(until=si.Convergence("predictions", 1.05, 200)))
    assert posterior.converged
    assert "The parameters have NOT converged" in posterior.summary()
    assert "Parameters (NOT CONVERGED)" in posterior.tables()


def test_chains_that_never_move_have_not_converged():
    target = replace(targets.failing(), log_likelihood=lambda x: np.where(x[:, 0] == 0.5, 0, -np.inf))
    target.predict = lambda theta: theta
    for goal in ("parameters", "predictions"):
        assert not run(target, si.AdaptiveMetropolis(steps=600, until=si.Convergence(goal))).converged


@pytest.mark.parametrize("method", [SHORT, si.Tempering(), si.PopulationMcmc(exploration=100)])
def test_every_state_gives_a_result_and_steps_leave_their_input_alone(method):
    target = targets.bounded()
    spread = lambda function, blocks: [function(target, block) for block in blocks]  # noqa: E731
    state = method.init(target, np.random.default_rng(0), None)
    for step in range(4):
        assert "NOT CONVERGED" in present(method.finish(target, state)).summary()
        state, again = (method.step(target, state, np.random.default_rng(step), spread) for _ in range(2))
        assert np.array_equal(method.finish(target, state).chains, method.finish(target, again).chains)


def test_the_ladder_has_its_rungs_and_evens_out_its_swaps():
    method = si.Tempering(temperatures=7, steps=900, learning=600, until=None)
    target = targets.log_scale()
    state, rng = (
        method.init(target, np.random.default_rng(0), np.array([[2.0, 2.0]])),
        np.random.default_rng(1),
    )
    ladders = []
    while not method.progress(state).done:
        state = method.step(
            target, state, rng, lambda function, blocks: [function(target, b) for b in blocks]
        )
        ladders.append(state.walkers.betas)
    assert len(ladders[0]) == 7
    assert not np.array_equal(ladders[10], ladders[11])
    assert np.array_equal(ladders[11], ladders[-1])
    assert np.ptp(state.walkers.rejection) < 0.15


def test_a_broken_ladder_does_not_stop_early_and_gives_no_evidence():
    posterior = run(
        targets.correlated(),
        si.Tempering(temperatures=2, steps=900, learning=100, until=si.Convergence(rhat=2, ess=0)),
    )
    assert posterior.steps[-1] == 900
    assert posterior.log_evidence is None
    assert "too few to weigh modes" in posterior.summary()


def test_an_improper_prior_is_sampled_but_not_tempered():
    target = replace(targets.failing(), log_likelihood=lambda x: -0.5 * x[:, 0] ** 2)
    target.space = Space([Parameter("p0", Improper(), 0.0, False, start=si.Uniform(-1, 1))])
    assert run(target, si.PopulationMcmc(exploration=200)).theta.std() == pytest.approx(1, abs=0.06)
    with pytest.raises(si.Error, match="improper"):
        run(target, si.Tempering())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: si.AdaptiveMetropolis(chains=0), "chains=0"),
        (lambda: si.AdaptiveMetropolis(steps=10.5), "whole number"),
        (lambda: si.AdaptiveMetropolis(steps=100, warmup=100), "warmup=100 would take all"),
        (lambda: si.AdaptiveMetropolis(steps=100, thin=80), "keep no draw"),
        (lambda: si.AdaptiveMetropolis(steps=100, learning=100), "learning=100"),
        (lambda: si.AdaptiveMetropolis(acceptance=20), "between 0 and 1"),
        (lambda: si.Tempering(temperatures=1), "2 or more"),
        (lambda: si.PopulationMcmc(until=1.1), "Convergence"),
        (lambda: si.Convergence("outputs"), "'predictions'"),
        (lambda: si.Convergence(rhat=1), "above 1"),
        (lambda: run(targets.failing(), SHORT, start=[3]), "cannot start"),
        (lambda: run(targets.flat(), si.AdaptiveMetropolis(steps=10**9, thin=1)), "Raise `thin`"),
        (lambda: run(targets.flat(), replace(SHORT, until=si.Convergence("predictions"))), "no predictions"),
    ],
)
def test_mistakes_get_a_message(make, message):
    with pytest.raises(si.Error, match=message):
        make()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=30), st.integers(1, 7), st.integers(5, 50))
def test_a_trace_keeps_evenly_spaced_steps_within_its_limit(sizes, thin, limit):
    trace, steps = Trace(thin, limit), np.arange(1, sum(sizes) + 1)
    for block in np.split(steps, np.cumsum(sizes)[:-1]):
        trace = trace.add(block, square=block**2)
    assert len(trace) <= limit
    assert list(trace.after(0).get("square", [])) == list(steps[steps % trace.thin == 0] ** 2)
    assert trace.thin == thin or len(trace) >= limit // 2


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=20), st.floats(0, 1))
def test_a_ladder_always_descends_from_the_posterior_to_the_prior(rejection, gain):
    betas = respaced(np.append(np.geomspace(1, 1e-4, len(rejection)), 0), np.array(rejection), gain)
    assert (betas[0], betas[-1]) == (1, 0)
    assert (np.diff(betas) < 0).all()
