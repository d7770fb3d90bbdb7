"""A thin, curved ridge keeps its tails, which no chain can walk into."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import sbml_infer as si
from sbml_infer.methods.flow.learning import Learning
from sbml_infer.methods.mcmc.starts import farthest_apart
from sbml_infer.methods.survey import WALKERS, outermost

SD, TIMES = 1e-3, np.array([0.5, 1, 2, 3])
VALUES = np.exp(-0.8 * TIMES) + SD * np.random.default_rng(5).standard_normal(4)  # synthetic
GAMMA, LAPLACE = stats.gamma(2), stats.laplace()


def ridge():
    model = si.Model.from_antimony("x' = -(c * a + b) * x; x = 1; a = 1; b = 1; c = 1")
    table = {"time": TIMES, "x": VALUES, "x_sd": [SD] * 4}
    return si.Problem(model, table, {"a": GAMMA, "b": si.Laplace(0, 1), "c": GAMMA})


def exact(count=300_000):
    """The log evidence and the 2.5% point of b, from the closed form. The rate stands in for c."""
    rng = np.random.default_rng(0)
    a, b = (prior.rvs(count, random_state=rng) for prior in (GAMMA, LAPLACE))
    rate = rng.uniform(0.8 - 10 * SD, 0.8 + 10 * SD, count)
    logs = stats.norm.logpdf(VALUES, np.exp(-rate[:, None] * TIMES), SD).sum(axis=1)
    logs += GAMMA.logpdf((rate - b) / a) + np.log(20 * SD / a / count)
    return logsumexp(logs), np.quantile(b, 0.025, weights=np.exp(logs - logs.max()), method="inverted_cdf")


def is_right(posterior, log_evidence, edge):
    assert posterior.converged
    error = np.sqrt(0.025 / posterior.ess["b"])
    has_tail = abs((posterior.draws["b"] < edge).mean() - 0.025) < 3.5 * error
    return has_tail and abs(posterior.log_evidence - log_evidence) < 3 * posterior.log_evidence_error


@pytest.mark.slow
@pytest.mark.parametrize("has_scouts", [True, False])
def test_the_tail_of_a_ridge_is_found(has_scouts, monkeypatch):
    """Without scouts, about half of the seeds pass, and which ones depends on the processor's rounding."""
    if not has_scouts:
        monkeypatch.setattr(Learning, "needs_scouts", False)
    truth, runs = exact(), (si.sample(ridge(), seed=seed, progress=False) for seed in range(1, 9))
    assert all(is_right(posterior, *truth) for posterior in runs) == has_scouts


@pytest.mark.parametrize("seed", range(3))
def test_scouts_start_at_the_open_end_of_each_of_many_coordinates(seed):
    rng = np.random.default_rng(seed)
    points = np.abs(rng.standard_normal((512, 50)))  # the lower ends lie at their bounds
    rows, ends = outermost(points, np.repeat([[0], [np.inf]], 50, axis=1), rng), set(points.argmax(axis=0))
    assert len(rows) == WALKERS
    assert ends <= set(rows)
    assert not ends <= set(farthest_apart(points, WALKERS))


def test_a_budget_that_ends_before_the_chains_gives_no_verdict():
    choice = si.select(ridge().variants({"b": 0}), si.FlowMcmc(evaluations=300), seed=1, progress=False)
    assert "No verdict" in choice.summary()
