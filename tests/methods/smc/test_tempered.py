"""Tempered SMC and stepping-stone against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.smc.islands import GeometricPath
from sbml_infer.problem.priors import Improper, as_prior
from tests.methods.mcmc import targets as known
from tests.methods.optimize import models
from tests.methods.selection.targets import (
    DATA,
    LIMIT,
    Means,
    boxed,
    normal,
    normal_evidence,
    sample,
    scores,
    select,
    worst_share,
)

QUICK = si.TemperedSmc(particles=1000, error=1, sensitivity=False)


@pytest.mark.parametrize(
    "make", [known.correlated, known.bounded, known.log_scale, known.flat, known.failing, known.two_modes]
)
def test_the_posterior_and_the_evidence(make):
    posterior = sample(target := make(), si.TemperedSmc(error=0.2))
    assert posterior.log_evidence_error < 0.2
    assert posterior.log_evidence == pytest.approx(
        target.log_evidence, abs=LIMIT * posterior.log_evidence_error + 1e-12
    )
    # Particles that share an ancestor keep some memory of it.
    assert worst_share(target.uniform(posterior.theta), posterior.ess.min() / 2) < LIMIT


def test_control_without_the_proposal_ratio_fails(monkeypatch):
    honest = MoveMix.propose
    monkeypatch.setattr(MoveMix, "propose", lambda *args: replace(honest(*args), log_ratio=0.0))
    posterior = sample(target := known.correlated(), replace(QUICK, particles=3000))
    assert worst_share(target.uniform(posterior.theta), posterior.ess.min() / 2) > LIMIT


def test_control_without_the_importance_density_gets_only_a_bound(monkeypatch):
    monkeypatch.setattr(GeometricPath, "log_excess", lambda *_: 0.0)
    posterior = sample(target := known.correlated(), QUICK)
    assert "does not confirm" in posterior.summary() and posterior.log_evidence_error == np.inf
    assert posterior.log_evidence < target.log_evidence


@pytest.mark.parametrize("method", [None, si.Tempering(learning=200)], ids=["default", "stepping-stone"])
def test_models_of_unequal_dimension(method):
    choice = select({str(size): normal(size) for size in (1, 2, 4)}, method)
    truths = [normal_evidence(size) for size in (1, 2, 4)]
    assert np.abs(scores(choice, truths)).max() < LIMIT
    assert choice.log_evidence_errors.max() < 0.1
    expected = np.exp(truths) / np.exp(truths).sum()
    assert (np.abs(choice.probabilities - expected) < LIMIT * choice.probability_errors).all()
    assert choice.winner == "1"


def test_a_model_without_parameters_has_its_likelihood_for_evidence():
    choice = select({"none": normal(0), "one": normal(1)})
    assert choice.log_evidence["none"] == pytest.approx(normal_evidence(0))
    assert "'none'" in choice.summary()


def test_data_far_in_the_tail_of_a_prior():
    far = np.array([20.0, 0, 0, 0])  # the posterior lies 10 prior SDs out
    posterior = sample(normal(1, sd=1, measured=far), QUICK)
    assert posterior.log_evidence == pytest.approx(
        normal_evidence(1, 1, far), abs=LIMIT * posterior.log_evidence_error
    )


def test_priors_with_one_bound():
    upwards, downwards = as_prior(stats.expon(), "p0"), si.Normal(0, 1, upper=0)
    grid = np.linspace(0, 12, 20001)
    first = np.trapezoid(stats.expon.pdf(grid) * stats.norm.pdf(DATA[0], grid), grid)
    second = np.trapezoid(stats.halfnorm.pdf(grid) * stats.norm.pdf(DATA[1], -grid), grid)
    truth = np.log(first * second) + stats.norm.logpdf(DATA[2:]).sum()
    posterior = sample(Means(upwards, downwards), QUICK)
    assert posterior.log_evidence == pytest.approx(truth, abs=LIMIT * posterior.log_evidence_error)


def test_the_spread_over_seeds_matches_the_stated_error():
    target = known.two_modes()
    runs = [sample(target, QUICK, seed) for seed in range(16)]
    off = [(run.log_evidence - target.log_evidence) / run.log_evidence_error for run in runs]
    assert 0.55 < np.sqrt(np.mean(np.square(off))) < 1.55  # 99% of chi-squares with 16 degrees


def test_more_particles_are_taken_until_the_error_is_met_or_the_budget_ends():
    few = si.TemperedSmc(particles=128, error=0.02)
    assert sample(boxed(2), few).log_evidence_error < 0.02
    starved = sample(boxed(2), replace(few, evaluations=1000))
    assert starved.log_evidence_error > 0.02
    assert "Raise `evaluations`" in starved.summary()


def test_failures_count_against_a_model_and_are_shown():
    choice = select(
        {"whole": boxed(1), "cut": boxed(1, fails_above=5), "dead": boxed(1, fails_above=-11)}, QUICK
    )
    assert list(choice.tables()["Models"]["prior unsolved"]) == pytest.approx([0, 0.25, 1], abs=0.04)
    assert choice.probabilities["dead"] == 0
    assert "of the prior of 'cut'" in choice.summary()


def test_failing_everywhere_is_an_error():
    with pytest.raises(si.Error, match="Every evaluation failed"):
        select({"a": boxed(1, fails_above=-11), "b": boxed(2, fails_above=-11)}, QUICK)


@pytest.mark.parametrize("method", [None, si.AbcSmc(), si.Tempering()])
def test_improper_priors_and_different_data_are_refused(method):
    with pytest.raises(si.Error, match="'p0' in 'b' is improper"):
        select({"a": boxed(1), "b": Means(Improper(0))}, method)
    with pytest.raises(si.Error, match="different data: 4 and 3 measurements"):
        select({"a": boxed(1), "b": boxed(1, measured=DATA[:3])}, method)
    with pytest.raises(si.Error, match=r"different data: the value 0\.3 "):
        select({"a": boxed(1), "b": boxed(1, measured=[*DATA[:3], 0.4])}, method)


def test_a_probability_of_counts_is_not_ranked_against_a_density():
    model, table = si.Model.from_antimony("x' = -k * x; x = 9; k = 1"), {"time": [1, 2, 3], "x": [4, 1, 0]}
    kinds = ("poisson", "negative-binomial", "normal")
    problems = {x: si.Problem(model, table, ["k"], noise=x, engine="roadrunner") for x in kinds}
    fits = {name: si.Fit.at(x, x.nominal) for name, x in problems.items()}
    for rank in (lambda: si.compare(fits), lambda: select(problems, QUICK)):
        with pytest.raises(si.Error, match="'poisson' and 'normal' takes values for counts"):
            rank()
    assert len(si.compare({name: fits[name] for name in kinds[:2]}).criteria) == 2
    si.AbcSmc().init(problems, np.random.default_rng(0), None)  # which compares the data themselves


@pytest.mark.parametrize("method", [si.AdaptiveMetropolis(), si.AbcMcmc(), si.AbcSmc])
def test_methods_without_evidence_are_refused(method):
    with pytest.raises(si.Error, match="not a method that chooses"):
        select({"a": boxed(1), "b": boxed(2)}, method)


def test_a_narrow_optimum_that_takes_over_suddenly_under_estimated_noise():
    """While beta is small, a level line with large noise explains a wave best. The data are synthetic."""
    times = np.sort(np.random.default_rng(0).uniform(0, 6, 30))
    values = np.sin(7 * times) + models.noise(1, 0.02, times.shape)
    priors = {"w": si.Uniform(0, 60), "sd": si.LogUniform(1e-3, 10)}
    problem = models.problem(models.RAMP, "sin(w * time)", "sd", values, priors, times)
    w, log_sd = np.linspace(6.98, 7.02, 801), np.linspace(-5.5, -2.5, 401)
    means = np.sin(np.outer(w, times))[:, None]
    density = np.exp(stats.norm.logpdf(values, means, np.exp(log_sd)[:, None]).sum(axis=-1))
    truth = np.log(np.trapezoid(np.trapezoid(density, log_sd), w) / 60 / np.log(1e4))
    for seed in range(3):
        posterior = sample(problem, si.TemperedSmc(), seed)
        assert posterior.log_evidence == pytest.approx(truth, abs=LIMIT * posterior.log_evidence_error)
        assert posterior.log_evidence_error < 0.05
