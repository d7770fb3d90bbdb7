"""The one test of misfit, on synthetic residuals."""

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.problem.misfit import FALSE_ALARMS, largest_sums, misfits

TIMES = np.arange(40.0)
MODEL = si.Model.from_antimony("a = 0; b = 0; c = 0")


def problem(times, noise="normal"):
    """The series a, b and c in turn, backwards in time."""
    data = pd.DataFrame({"observable": np.tile(["a", "b", "c"], len(times)), "time": times[::-1].repeat(3)})
    return si.Problem(MODEL, data.assign(value=1), noise=noise)


def test_pure_noise_is_named_no_more_often_than_stated():
    trials, target = 600, problem(TIMES)
    scores = np.random.default_rng(0).normal(size=(trials, 120))
    most = trials * FALSE_ALARMS + 4 * np.sqrt(trials * FALSE_ALARMS)
    assert sum(bool(misfits(target, row)) for row in scores) <= most
    assert sum(bool(misfits(target, 1.3 * row)) for row in scores[:100]) > most


@pytest.mark.parametrize("noise", ["normal", si.BoxDraper(2, 1.0)])
def test_the_limit_of_a_short_series_has_its_stated_rate_and_is_that_of_the_test(noise):
    target, rng, trials = problem(TIMES[:5], noise), np.random.default_rng(0), 300_000
    errors = rng.normal(size=(trials, 15))
    if noise != "normal":
        errors *= np.tile(np.sqrt(2 / rng.chisquare(2, (trials, 3))), 5)
    scores = target.likelihood.normal_scores(1 - errors, np.ones_like(errors))
    sums, limit = scores[:, ::3].sum(axis=1) / np.sqrt(5), largest_sums(target)["a"]
    expected = trials * FALSE_ALARMS / 9
    assert abs((np.abs(sums) > limit).sum() - expected) < 4 * np.sqrt(expected)
    for share, named in ((1.001, True), (0.999, False)):
        level = np.tile([share * limit / np.sqrt(5), 0, 0], 5)
        assert (misfits(target, level).get("a") == "model too low") == named


@pytest.mark.parametrize(
    ("residuals", "reason"),
    [
        (np.full(40, 0.8), "model too low"),
        (np.full(40, -0.8), "model too high"),
        (1.4 * np.sin(2 * np.pi * TIMES / 40), "wrong shape"),
        (2 * (-1) ** TIMES, "too scattered"),
    ],
)
def test_each_kind_of_misfit_is_named_at_a_point_and_over_draws(residuals, reason):
    target, scores = problem(TIMES), np.zeros(120)
    scores[1::3] = residuals
    failed_draw = np.full(120, np.nan)
    assert misfits(target, scores) == misfits(target, [scores, 1.01 * scores, failed_draw]) == {"b": reason}
    assert not misfits(target, [scores, 0 * scores])


@pytest.mark.parametrize("noise", ["normal", "laplace"])
def test_a_fit_a_posterior_and_a_choice_name_the_same_series(noise):
    model = si.Model.from_antimony("x' = k; x = 0; y' = 1; y = 0; k = 1")
    wiggle = 0.9 * (-1) ** TIMES
    data = pd.DataFrame({"time": TIMES, "x": TIMES + wiggle, "y": TIMES + 0.7, "x_sd": 1.0, "y_sd": 1.0})
    problem = si.Problem(model, data, {"k": si.Uniform(0.9, 1.1)}, noise=noise)
    options = {"seed": 0, "workers": 1, "progress": False}
    choice = si.select(
        {"a": problem, "b": problem}, si.TemperedSmc(particles=200, sensitivity=False), **options
    )
    sentence = "The fit misses these series by more than their noise explains: y."
    assert sentence in si.fit(problem, si.Multistart(2), **options).verdict()
    assert sentence in choice.verdict()
    marks = choice.posterior.tables()["Normalised error by series"]["systematic"]
    assert marks.to_dict() == {"y": "model too low", "x": "no"}
