"""Moves of the flow's noise keep a posterior as it is, however poor the flow."""

import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.methods.flow import latent
from sbml_infer.methods.flow.teacher import Teacher, likeliest
from sbml_infer.methods.flow.view import View
from sbml_infer.methods.metropolis import Points
from sbml_infer.methods.proposals.flow import Flow
from sbml_infer.problem.likelihood import Linearization
from tests.methods.mcmc import targets as known


@pytest.mark.parametrize("broken", [None, "caution", "density"])
def test_exact_draws_stay_exact(broken, monkeypatch):
    if broken == "caution":  # steps still shrink, but the way back is judged by the first state's caution
        honest, calls = latent.LatentMoves._caution, []
        monkeypatch.setattr(
            latent.LatentMoves,
            "_caution",
            lambda *x: calls.append(honest(*x)) or calls[(len(calls) - 1) // 2 * 2],
        )
    if broken == "density":
        proposed = latent._proposed
        monkeypatch.setattr(latent, "_proposed", lambda *x: (proposed(*x)[0], 0.0))
    rng, target = np.random.default_rng(0), known.correlated()
    exact = rng.multivariate_normal(np.ones(4), known.COVARIANCE, 10_000)
    narrow = 1 + 0.6 * (exact - 1)
    flow = Flow.untrained(narrow, target.space.position_bounds, target.space.log_scale, rng)
    view, here = View(target, target.space), Points.at(target, exact.copy())
    moves = latent.LatentMoves(np.ones(3), level=target.log_evidence - 2)
    for _ in range(8):
        moves.run(view, flow, here, 1.0, rng)
    radii = (stats.norm.ppf(target.uniform(here.position)) ** 2).sum(axis=1)
    assert (here.position != exact).any(axis=1).mean() > 0.9
    assert (stats.kstest(radii, stats.chi2(4).cdf).pvalue > 0.001) == (broken is None)


class Turned:
    """Each of three combinations of normal parameters has two narrow modes, at 1 and -1."""

    space = known.space(*[si.Normal(0, 2)] * 3)
    turn = stats.ortho_group.rvs(3, random_state=0)
    sd = np.array([0.02, 0.04, 0.08])

    def log_likelihood(self, theta, measured=None):
        return stats.norm.logpdf(np.abs(theta @ self.turn), 1, self.sd).sum(axis=1)

    def linearize(self, theta, measured=None):
        information = np.tile(self.turn / self.sd**2 @ self.turn.T, (len(theta), 1, 1))
        return Linearization(theta, self.log_likelihood(theta), None, information)


def test_the_axes_of_the_information_part_what_different_data_fix():
    rng, target = np.random.default_rng(0), Turned()
    view = View(target, target.space)
    combinations = rng.choice([-1, 1], (4000, 3)) + target.sd * rng.standard_normal((4000, 3))
    points = view.visited(combinations @ target.turn.T, view.in_turn)
    plain, turned = Teacher(view, 1.0, rng, view.in_turn).afresh(points, 2)
    entropy = stats.norm(0, target.sd).entropy().sum() + 3 * np.log(2)
    assert likeliest([plain, turned], points) is turned
    assert turned.flow.log_density(points.position).mean() == pytest.approx(-entropy, abs=0.15)
    drawn, log_density = turned.flow.decode(rng.random((2, 3, 1000)))
    assert turned.flow.log_density(drawn) == pytest.approx(log_density)
    assert np.median(np.abs(drawn @ target.turn), axis=0) == pytest.approx(1, abs=0.02)
