"""The flow is a normalised density, its draws follow it, and its gradient is right."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sbml_infer.methods.proposals import training
from sbml_infer.methods.proposals.clusters import clustered
from sbml_infer.methods.proposals.flow import Flow, inputs_of_each

BOX = np.array([[-1.0, 0.0], [2.0, 1.0]])


def shaken(seed, bounds=BOX):
    """A flow with random weights, so that every part of it matters."""
    rng = np.random.default_rng(seed)
    flow = Flow.untrained(rng.uniform(*BOX, (200, 2)), bounds, np.array([True, False]), rng)
    first, second, third = flow.layers
    return replace(flow, layers=(first, second, rng.normal(0, 0.04, third.shape))), rng


@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.integers(0, 1000))
def test_the_density_integrates_to_one_and_the_draws_follow_it(seed):
    flow, rng = shaken(seed)
    cells = (np.stack(np.mgrid[:150, :150], axis=-1).reshape(-1, 2) + 0.5) / 150
    mass = np.exp(flow.log_density(BOX[0] + cells * (BOX[1] - BOX[0]))) * 3 / 150**2
    assert mass.sum() == pytest.approx(1, abs=0.005)
    drawn, _ = flow.decode(rng.random((2, 2, 5000)))
    expected = mass.reshape(3, 50, 3, 50).sum(axis=(1, 3))
    counts = np.histogram2d(*drawn.T, bins=3, range=BOX.T)[0]
    assert (np.abs(counts - 5000 * expected) < 4 * np.sqrt(5000 * expected + 1)).all()


@pytest.mark.parametrize("bounds", [BOX, np.array([[-np.inf, 0], [np.inf, np.inf]])])
def test_encoding_undoes_decoding(bounds):
    flow, rng = shaken(0, bounds)
    drawn, log_density = flow.decode(rng.random((2, 2, 2000)))
    noise, again = flow.encode(drawn, rng)
    assert again == pytest.approx(log_density, abs=1e-9)
    assert flow.decode(noise)[0] == pytest.approx(drawn, abs=1e-7)
    assert stats.kstest(noise.reshape(4, -1), "uniform", axis=1).pvalue.min() > 0.001


def test_the_gradient_equals_finite_differences():
    flow, rng = shaken(1)
    points, layers = rng.uniform(*BOX, (50, 2)), flow.layers
    lesson = training.Lesson(flow, layers, points.T[flow.order])
    assert lesson.log_density == pytest.approx(flow.log_density(points), abs=1e-5)
    for index, gradient in enumerate(lesson.gradients(np.ones(50))):
        step = 1e-6 * rng.standard_normal(gradient.shape) * (inputs_of_each(2) if index == 0 else 1)
        moved = ([x + sign * step if i == index else x for i, x in enumerate(layers)] for sign in (1, -1))
        above, below = (replace(flow, layers=x).log_density(points).sum() for x in moved)
        assert (above - below) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4)


@pytest.mark.parametrize("fewest_in_part", [1, 2])
def test_training_finds_a_thin_bend(fewest_in_part, monkeypatch):
    monkeypatch.setattr(training, "FEWEST_IN_PART", fewest_in_part)
    rng = np.random.default_rng(0)
    x, offset = rng.uniform(-2, 2, 4000), rng.normal(0, 0.05, 4000)
    points, truth = np.column_stack([x, x**2 + offset]), stats.norm.logpdf(offset, 0, 0.05) - np.log(4)
    flow = Flow.untrained(points, np.array([[-2, -np.inf], [2, np.inf]]), np.ones(2, bool), rng)
    trainer = training.Trainer.of(flow)
    for _ in range(3):
        trainer = trainer.trained(points, truth, rng, lambda f, blocks: [f(None, x) for x in blocks])
    assert (truth - flow.log_density(points)).mean() > 3
    assert (truth - trainer.flow.log_density(points)).mean() < 0.3


@pytest.mark.parametrize("without", [None, "flow.SEPARATE", "training.SHARP"])
def test_training_finds_narrow_modes_and_keeps_them(without, monkeypatch):
    if without:
        monkeypatch.setattr(f"sbml_infer.methods.proposals.{without}", np.inf)
    rng, shares = np.random.default_rng(0), np.array([0.1, 0.3, 0.6])
    mode, offset = rng.choice(3, (4000, 6), p=shares), rng.normal(0, 0.002, (4000, 6))
    points, truth = mode + offset, (stats.norm.logpdf(offset, 0, 0.002) + np.log(shares[mode])).sum(axis=1)
    flow = Flow.untrained(points, np.array([[-3] * 6, [5] * 6]), np.ones(6, bool), rng)
    trainer, losses = training.Trainer.of(flow), []
    for _ in range(3):
        trainer = trainer.trained(points, truth, rng, lambda f, blocks: [f(None, x) for x in blocks])
        losses.append((truth - trainer.flow.log_density(points)).mean())
    assert (max(losses) < 0.5) == (without is None)


@pytest.mark.parametrize("modes", [1, 2, 7, 16])
def test_each_narrow_mode_gets_a_component(modes):
    rng = np.random.default_rng(modes)
    points = rng.uniform(-1, 1, (modes, 5))[rng.integers(modes, size=3000)] + rng.normal(0, 1e-4, (3000, 5))
    truth = 5 * stats.norm(0, 1e-4).entropy() + np.log(modes)
    assert -clustered(points, rng).log_density(points).mean() < truth + 0.5
