"""Noise families against SciPy, and one that is added from outside the package. All data are synthetic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize

import sbml_infer as si
from sbml_infer.problem.noise import LAPLACE, NORMAL, NoiseFamily
from tests.docs.snippets import architecture_example

LOGISTIC, STUDENT = architecture_example("NoiseFamily")["Logistic"](), si.StudentT(4)

EACH = pytest.mark.parametrize(
    ("family", "truth"),
    [
        (NORMAL, stats.norm),
        (LAPLACE, stats.laplace),
        (STUDENT, lambda m, width: stats.t(4, m, width)),
        (LOGISTIC, stats.logistic),
    ],
    ids=["normal", "laplace", "student", "logistic"],
)
Y, M, WIDTH = (
    np.array([-30, -1.2, 0.3, 2.5, 25]),
    np.array([[1, 0.5, 0.1, 2, 3.0]]),
    np.array([[1, 2, 3, 0.5, 1.0]]),
)
QUIET = {"seed": 0, "workers": 1, "progress": False}
MODEL = si.Model.from_antimony("x' = -k * x; x = 20; k = 1")
TIMES = np.linspace(0.1, 4, 30)


@EACH
def test_density_score_and_tails_equal_scipy(family, truth):
    assert family.log_density(Y, M, WIDTH) == pytest.approx(truth(M, WIDTH).logpdf(Y).sum(axis=1))
    for found, (a, b) in zip(family.score(Y, M, WIDTH), 1e-6 * np.eye(2), strict=True):
        slope = (truth(M + a, WIDTH + b).logpdf(Y) - truth(M - a, WIDTH - b).logpdf(Y)) / 2e-6
        np.testing.assert_allclose(found, slope, 1e-5, 1e-7)
    below, above = truth(M, WIDTH).cdf(Y), truth(M, WIDTH).sf(Y)
    np.testing.assert_allclose(np.exp(family.log_tails(Y, M, WIDTH)), [below, above], 1e-9)
    scores = np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above))
    np.testing.assert_allclose(family.normal_scores(Y, M, WIDTH), scores, 1e-9)


@EACH
def test_draws_follow_the_density_and_their_scores_have_the_information_as_variance(family, truth):
    m, width = np.full((40_000, 1), 2.0), np.full((40_000, 1), 0.5)
    y = family.draw(m, width, np.random.default_rng(0))
    assert (
        stats.kstest(y[:, 0], truth(2, 0.5).cdf).pvalue
        > 1e-4
        > stats.kstest(y[:, 0], truth(2, 0.6).cdf).pvalue
    )
    for score, information in zip(family.score(y, m, width), family.information(y, m, width), strict=True):
        error = 4 * (score**2).std() / 200 + 1e-9
        assert abs((score**2).mean() - information[0, 0]) < error < 0.1 * information[0, 0]


def test_each_observable_keeps_its_own_family_among_interleaved_rows():
    names, values = np.tile(["a", "b", "c"], 10), 20 * np.exp(-TIMES) + np.cos(7 * TIMES)
    data = pd.DataFrame({"time": TIMES, "observable": names, "value": values})
    noise = {"a": STUDENT, "c": "laplace"}
    problem = si.Problem(MODEL, data, ["k"], observe=dict.fromkeys("abc", "x"), noise=noise, rtol=1e-10)
    assert problem.description.measurements["observable"].tolist() == names.tolist()

    def truth(theta):
        errors = (values - 20 * np.exp(-theta[0] * TIMES)).reshape(-1, 3).T
        families = (stats.t(4, 0, theta[1]), stats.norm(0, theta[2]), stats.laplace(0, theta[3]))
        return sum(family.logpdf(own).sum() for family, own in zip(families, errors, strict=True))

    theta = np.array([0.9, 0.5, 0.7, 1.1])
    assert problem.log_likelihood(theta) == pytest.approx(truth(theta))
    slopes = [(truth(theta + step) - truth(theta - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(problem.gradient(theta), slopes, 1e-4)


def test_a_family_from_outside_is_fitted_stored_sampled_and_never_exported_as_another(tmp_path):
    values = 20 * np.exp(-0.7 * TIMES) + 0.3 * np.random.default_rng(0).logistic(size=len(TIMES))
    problem = si.Problem(MODEL, pd.DataFrame({"time": TIMES, "x": values}), ["k"], noise=LOGISTIC)
    best = minimize(
        lambda p: -stats.logistic.logpdf(values, 20 * np.exp(-p[0] * TIMES), p[1]).sum(),
        [0.7, 0.3],
        method="Nelder-Mead",
    )
    si.fit(problem, si.Multistart(4), out=tmp_path / "run", **QUIET)
    fit = si.load(tmp_path / "run")
    assert fit.best.tolist() == pytest.approx(best.x, rel=2e-3)
    assert fit.problem.log_likelihood(best.x) == pytest.approx(-best.fun, abs=1e-3)
    assert "logistic (sd_x)" in fit.problem.summary()

    at_best = si.Posterior.from_particles(problem, np.tile(best.x, (4000, 1)), np.zeros(4000))
    band = at_best.predict([1], draws=4000).bands(0.9).iloc[0]
    half = (band["predictive upper"] - band["predictive lower"]) / 2
    assert half == pytest.approx(best.x[1] * stats.logistic.ppf(0.95), rel=0.1)  # normal noise gives 44% less
    with pytest.raises(si.Unsupported, match="PEtab has no logistic noise"):
        problem.save(tmp_path / "petab")


def test_a_family_may_have_no_width():
    @dataclass(frozen=True)
    class Poisson(NoiseFamily):
        name, has_width = "poisson", False

        def log_density(self, y, m, width):
            return stats.poisson.logpmf(y, m).sum(axis=-1)

        def score(self, y, m, width):
            return y / m - 1, 0 * m

        def information(self, y, m, width):
            return 1 / m, 0 * m

        def log_tails(self, y, m, width):
            half = stats.poisson.pmf(y, m) / 2
            return np.log(stats.poisson.cdf(y, m) - half), np.log(stats.poisson.sf(y, m) + half)

        def draw(self, m, width, rng):
            return rng.poisson(m).astype(float)

        def spread(self, y, m, width):
            return np.sqrt(m)

    shape = np.exp(-TIMES)
    counts = np.random.default_rng(0).poisson(50 * shape)
    problem = si.Problem(MODEL, pd.DataFrame({"time": TIMES, "x": counts}), ["x"], noise=Poisson())
    estimate = si.fit(problem, si.Multistart(2), **QUIET).intervals().loc["x"]
    assert problem.parameter_ids == ["x"]
    assert estimate["estimate"] == pytest.approx(counts.sum() / shape.sum(), rel=1e-4)
    assert estimate["sd"] == pytest.approx(np.sqrt(counts.sum()) / shape.sum(), rel=1e-3)
