"""Straightened coordinates change neither the posterior nor the evidence."""

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.methods.flow import course, learning
from sbml_infer.methods.flow.view import View
from sbml_infer.methods.proposals import straightening
from sbml_infer.methods.proposals.flow import Flow
from tests.methods.flow.absorption import flipped_share, log_evidence, problem
from tests.methods.selection.targets import sample


@pytest.mark.parametrize("size", [1, 2])
def test_the_change_of_variables_is_invertible_and_has_the_stretch_of_its_differences(size):
    target, rng = problem(), np.random.default_rng(0)
    space, position = target.space, np.log([1.44, 0.154, 9.7]) + 0.05 * rng.standard_normal((200, 3))
    flow = Flow.untrained(position, space.position_bounds, space.log_scale, rng)
    change = straightening.Straightening(flow, flow.order[-size:])
    point, log_stretch = change.point(target, space, position)
    steps = 1e-4 * np.eye(3)[change.stiff]
    slopes = [
        (change.position(target, space, point + x)[0] - position)[:, change.stiff] / 1e-4 for x in steps
    ]
    assert np.linalg.slogdet(np.stack(slopes, axis=1))[1] == pytest.approx(log_stretch, abs=1e-3)
    view = View(target, space, change)
    back = view.restored(view.visited(space.theta(position), view.in_turn), view.in_turn)
    assert back.position == pytest.approx(position, abs=1e-6)
    assert back.log_likelihood == pytest.approx(target.log_likelihood(space.theta(position)), abs=1e-3)


@pytest.mark.slow
def test_a_straightened_run_has_the_shares_and_the_evidence_of_a_grid(monkeypatch, tmp_path):
    monkeypatch.setattr(learning, "HARD", 2)
    monkeypatch.setattr(course, "THIN", {2: 2})
    monkeypatch.setattr(straightening, "LEAST_GAIN", -np.inf)
    used, honest = [], straightening.Straightening.log_posterior
    monkeypatch.setattr(straightening.Straightening, "log_posterior", lambda *x: used.append(1) or honest(*x))
    posterior = sample(problem(), si.FlowMcmc(particles=128), out=tmp_path)
    share = (posterior.draws["ka"] < posterior.draws["ke"]).mean()
    assert used and posterior.converged and share == pytest.approx(flipped_share(), abs=0.03)
    assert posterior.log_evidence == pytest.approx(log_evidence(), abs=3 * posterior.log_evidence_error)


def test_scale_factors_are_straightened_with_one_solve_and_the_same_result():
    model, rng = si.Model.from_antimony("X = 1; X' = -k * X; k = 1; idle = 1"), np.random.default_rng(0)
    table = pd.DataFrame({"time": [1.0, 2, 3], "Y": [3.1, 1.8, 1.1], "Y_sd": 0.1})  # synthetic
    priors = {"k": (0.01, 10), "s": si.LogNormal(0, 3), "idle": (0.1, 10)}
    target = si.Problem(model, table, priors, observe={"Y": "s * X"})
    space, scales = target.space, straightening.scales(target)
    assert np.array(space.ids)[scales].tolist() == ["s"]
    position = np.log([{"k": 0.5, "s": 5, "idle": 1}[x] for x in space.ids]) + rng.normal(0, 0.1, (50, 3))
    flow = Flow.untrained(position, space.position_bounds, space.log_scale, rng, scales)
    cheap, plain = (straightening.Straightening(flow, flow.order[-1:], x) for x in (True, False))
    point, log_stretch = plain.point(target, space, position)
    before = target.engine.tally.rows
    log_posterior = cheap.log_posterior(target, space, point)
    assert target.engine.tally.rows - before == len(point)
    expected = space.log_prior(position) + target.log_likelihood(space.theta(position)) + log_stretch
    assert log_posterior == pytest.approx(expected, abs=1e-6)
