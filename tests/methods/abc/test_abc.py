"""The ABC family against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.abc.particles import Particles
from sbml_infer.methods.proposals.mixture import FREEDOM, ImportanceDensity
from tests.methods.mcmc import targets as known
from tests.methods.optimize import models
from tests.methods.selection.targets import (
    DATA,
    LIMIT,
    Means,
    ball_evidence,
    boxed,
    normal,
    sample,
    scores,
    select,
    worst_share,
)

SIZES = (1, 2, 4)
SMC = si.AbcSmc(tolerances=[8, 4, 1.5], sensitivity=False)


def rivals(sizes=SIZES, **options):
    return {str(size): boxed(size, **options) for size in sizes}


def family(tolerance, **options):
    return [
        si.AbcSmc(particles=2000, tolerances=[tolerance], **options),
        si.AbcRejection(particles=2000, tolerances=[tolerance], **options),
        si.AbcMcmc(tolerance=tolerance, steps=1000 if options.get("noise") else 300, **options),
    ]


FAMILY = pytest.mark.parametrize("member", range(3), ids=["smc", "rejection", "mcmc"])


def test_models_of_unequal_dimension_at_every_tolerance():
    choice = select(rivals(), SMC)
    truths = np.array([[ball_evidence(size, tolerance) for size in SIZES] for tolerance in SMC.tolerances])
    logs, errors = np.moveaxis(choice.population_evidence, -1, 0)
    assert np.abs((logs - truths) / errors).max() < LIMIT
    expected = np.exp(truths[-1]) / np.exp(truths[-1]).sum()
    assert (np.abs(choice.probabilities - expected) < LIMIT * choice.probability_errors).all()
    assert expected[-1] < 0.002  # and yet it has all its particles
    assert len(choice.posteriors["4"].draws) == 1000
    assert list(choice.populations.index) == [8, 4, 1.5]


def test_control_with_equal_weights_fails(monkeypatch):
    monkeypatch.setattr(ImportanceDensity, "log_density", lambda self, points: np.zeros(len(points)))
    assert np.abs(scores(select(rivals(), SMC), [ball_evidence(size, 1.5) for size in SIZES])).max() > LIMIT


def test_the_spread_over_seeds_matches_the_stated_error():
    method, truths = replace(SMC, particles=300), [ball_evidence(size, 1.5) for size in SIZES]
    off = np.array([scores(select(rivals(), method, seed), truths) for seed in range(20)])
    assert abs(off.mean()) < 0.4
    assert 0.75 < off.std() < 1.25  # each about 3 standard errors, for 60 scores


def test_rejection_chooses_among_models():
    choice = select(rivals(), si.AbcRejection(particles=300, tolerances=3, sensitivity=False))
    assert np.abs(scores(choice, [ball_evidence(size, 3) for size in SIZES])).max() < LIMIT


def test_a_tolerance_that_one_prior_draw_in_a_trillion_meets():
    choice = select({"4": boxed(4)}, si.AbcSmc(tolerances=0.015))
    assert ball_evidence(4, 0.015) < np.log(2e-12)
    assert abs(scores(choice, [ball_evidence(4, 0.015)])[0]) < LIMIT


@FAMILY
def test_draws_fill_the_ball_evenly(member):
    posterior = sample(boxed(2), family(2.5)[member])
    offsets = posterior.theta - DATA[:2]
    radius = (offsets**2).sum(axis=1) / (2.5**2 - (DATA[2:] ** 2).sum())
    angle = np.arctan2(*offsets.T) / (2 * np.pi) + 0.5
    assert posterior.converged or posterior.ess.min() > 400
    assert worst_share(np.column_stack([radius, angle]), posterior.ess.min() / 1.5) < LIMIT


@FAMILY
def test_parameters_that_the_data_ignore_keep_their_prior_edges_included(member):
    flat = known.flat()
    target = Means(si.Uniform(-30, 30), *flat.space.priors, si.Uniform(0, 1), measured=np.zeros(5))
    posterior = sample(target, family(1, summary=lambda data: data[:, 0])[member])
    uniform = np.column_stack([flat.uniform(posterior.theta[:, 1:4]), posterior.theta[:, 4]])
    assert np.abs(posterior.theta[:, 0]).max() <= 1
    assert worst_share(uniform, posterior.ess.min() / 1.5) < LIMIT


@FAMILY
def test_simulated_noise_gives_the_posterior(member):
    options = {"noise": True, "distance": lambda simulated, observed: np.abs(simulated - observed)[:, 0]}
    posterior = sample(normal(1, sd=1), family(0.25, **options)[member])
    uniform = stats.norm.cdf(posterior.theta, DATA[0] / 2, np.sqrt(0.5))
    assert posterior.ess.min() > 100
    # ABC-SMC's heaviest particles lie in the tails, where 100 seeds scatter as a fifth of the ESS would.
    worth = posterior.ess.min() / (1.5 if member else 5)
    assert worst_share(uniform, worth) < LIMIT < worst_share(stats.norm.cdf(posterior.theta, DATA[0]), worth)


def test_evidence_with_simulated_noise():
    choice = select({"4": normal(4)}, si.AbcSmc(tolerances=1.5, noise=True))
    truth = stats.ncx2.logcdf(1.5**2 / 10, 4, (DATA**2).sum() / 10)
    assert abs(scores(choice, [truth])[0]) < LIMIT


@FAMILY
def test_adaptive_weights_keep_a_large_statistic_from_hiding_a_small_one(member):
    options = {"summary": lambda data: data[:, :2] * [1, 1e-4]}
    plain = sample(boxed(2), family(0.3, **options)[member])
    weighted = sample(boxed(2), family(0.3, adaptive_weights=True, **options)[member])
    assert plain.draws["p1"].std() > 5
    assert weighted.draws["p1"].std() < 2


def test_weights_follow_the_populations():
    """The second statistic is pure noise, and the first scatters far more under the prior than later."""
    method = si.AbcSmc(particles=300, noise=True, adaptive_weights=True, summary=lambda data: data[:, :2])
    draws = sample(boxed(1, half_width=1e4), method).draws["p0"]
    assert draws.mean() == pytest.approx(DATA[0], abs=0.3)
    assert draws.std() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("measured", [DATA, np.array([1, 1, 30, 30])], ids=["fits", "misfits"])
def test_the_adaptive_schedule_stops_at_the_posteriors_width(measured):
    posterior = sample(boxed(2, half_width=1000, measured=measured), si.AbcSmc())
    if measured is DATA:
        assert posterior.draws.std().to_numpy() == pytest.approx(1, abs=0.1)
    assert posterior.draws.std().between(0.8, 1.2).all()


def test_the_adaptive_schedule_ends_on_counts():
    method = si.AbcSmc(particles=200, summary=lambda data: data[:, :2].round())
    assert (sample(boxed(2), method).theta.round() == DATA[:2].round()).all()


def test_rejection_without_a_tolerance_keeps_the_closest_within_its_budget():
    choice = select({"2": boxed(2)}, si.AbcRejection(particles=100, simulations=100_000, summary=np.copy))
    assert 1e-3 < np.exp(choice.log_evidence["2"]) < 3e-3
    assert abs(scores(choice, [ball_evidence(2, choice.tolerance)])[0]) < LIMIT


def test_a_model_that_cannot_come_close_is_listed_and_costs_little():
    counted = boxed(1)
    honest, rows = counted.generate, []
    counted.generate = lambda theta, *rest: rows.append(len(theta)) or honest(theta, *rest)
    choice = select({"1": counted, "4": boxed(4)}, replace(SMC, tolerances=[5, 1.2, 1]))
    assert choice.probabilities.to_dict() == {"1": 0, "4": 1}
    assert "No simulation of '1' came within the tolerance" in choice.summary()
    assert sum(rows) < 200_000


def test_a_plateau_is_not_taken_for_a_dead_end():
    def saturating(simulated, observed):
        return np.minimum(np.abs(simulated - observed)[:, 0], 5)

    choice = select(
        {"wide": boxed(1, 5000), "narrow": boxed(1)}, replace(SMC, tolerances=1, distance=saturating)
    )
    assert np.abs(scores(choice, np.log([1 / 5000, 1 / 10]))).max() < LIMIT


def test_a_tolerance_out_of_reach_is_said_so():
    with pytest.raises(si.Error, match=r"NOT REACHED.*closest simulation was at 1.315"):
        sample(boxed(1), si.AbcSmc(particles=100, tolerances=1))
    posterior = sample(boxed(1), si.AbcSmc(particles=100, tolerances=[3, 1]))
    assert "at tolerance 3" in posterior.summary() and "Tolerance 1 was NOT REACHED" in posterior.summary()


def test_the_budget_is_kept():
    target, rows = boxed(4), []
    honest = target.generate
    target.generate = lambda theta, *rest: rows.append(len(theta)) or honest(theta, *rest)
    posterior = sample(target, si.AbcSmc(particles=200, tolerances=[15, 0.01], simulations=3000))
    assert sum(rows[1:]) == 3000  # after the pilot
    assert "within the budget of 3,000" in posterior.summary()


def test_failures_count_against_a_model():
    targets = {"whole": boxed(1), "half": boxed(1, fails_above=DATA[0]), "dead": boxed(1, fails_above=-11)}
    choice = select(targets, replace(SMC, particles=500))
    assert choice.probabilities.to_numpy() == pytest.approx([2 / 3, 1 / 3, 0], abs=0.04)
    assert choice.column("failed").to_numpy() == pytest.approx([0, 0.425, 1], abs=0.06)


def test_one_worker_equals_two():
    one, two = (select(rivals(), replace(SMC, particles=5000), workers=count) for count in (1, 2))
    assert one.log_evidence.equals(two.log_evidence)
    assert one.posteriors["4"].draws.equals(two.posteriors["4"].draws)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=5), st.integers(1, 8))
def test_particles_are_accepted_in_the_order_of_their_proposals(hits, wanted):
    def block(flags, first):
        numbers = np.flatnonzero(flags) + 1
        column = (first + numbers).astype(float)
        return Particles(1, None, column[:, None], column, column, column[:, None], numbers, len(flags))

    firsts = np.cumsum([0, *map(len, hits)])
    joined = Particles.empty(1, None, 1).extended(list(map(block, hits, firsts)), wanted)
    expected = (np.flatnonzero(np.concatenate(hits)) + 1)[:wanted]
    assert list(joined.points[:, 0]) == list(joined.numbers) == list(expected)
    assert joined.tried == (expected[-1] if len(expected) == wanted else firsts[-1])


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 5), st.sampled_from([3, 40, 600]), st.integers(-8, 8))
def test_importance_densities_are_those_of_student_mixtures(size, count, decades):
    rng = np.random.default_rng(0)
    points = (100 + rng.exponential(size=(count, size))) * 10.0**decades
    density = ImportanceDensity.fit(points, rng.random(count), rng)
    parts = zip(
        np.exp(density.mixture.log_weight[0]), density.mixture.mean[0], density.mixture.factor[0], strict=True
    )
    expected = sum(
        share * stats.multivariate_t(centre, root @ root.T, FREEDOM).pdf(points)
        for share, centre, root in parts
    )
    assert np.exp(density.log_density(points)) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerances": [1, 2]}, "numbers that fall"),
        ({"tolerances": []}, "numbers that fall"),
        ({"tolerances": [3, -1]}, "numbers that fall"),
        ({"tolerances": "small"}, "numbers that fall"),
        ({"particles": 2.5}, "whole number"),
        ({"particles": 10**9}, "limit"),
        ({"simulations": 10}, "1000 or more"),
        ({"distance": "euclidean"}, "must be a function"),
        ({"distance": lambda simulated, observed: np.linalg.norm(simulated - observed)}, "for each row"),
        ({"summary": np.mean}, "for each row"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(si.Error, match=message):
        sample(boxed(1), si.AbcSmc(**options))


def test_under_estimated_noise_the_schedule_ends_at_about_the_posteriors_width():
    problem = models.line(1 + 2 * models.TIMES + models.noise(0, 0.3))
    errors = models.fit(problem).intervals()["sd"][:2]
    ratios = sample(problem, si.AbcSmc()).draws.std()[:2] / errors
    assert ((ratios > 0.9) & (ratios < 1.4)).all()


def test_a_finished_run_goes_on_to_a_smaller_tolerance(tmp_path):
    for tolerances, reached in ((None, None), (1.0, 1.0), (0.9, 0.9)):
        method = si.AbcSmc(particles=100, tolerances=tolerances)
        choice = si.select({"a": boxed(2)}, method, seed=1, out=tmp_path, progress=False)
        assert choice.tolerance == reached if reached else choice.tolerance > 1
