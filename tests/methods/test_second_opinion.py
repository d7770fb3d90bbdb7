"""Samplers without a frozen proposal may not claim a posterior that lacks a mode, or a wrong evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.methods.second_opinion import second_opinion
from tests.methods.flow.absorption import problem
from tests.methods.selection.targets import normal, normal_evidence, sample


def test_chains_that_agree_within_one_of_two_modes_have_not_converged():
    method = si.AdaptiveMetropolis(until=si.Convergence())
    posterior = sample(problem(), method, start={"ka": 1.44, "ke": 0.154, "V": 9.7})
    assert posterior.rhat.max() < 1.01 and (posterior.draws["ka"] > posterior.draws["ke"]).all()
    assert not posterior.converged and "miss a region" in posterior.verdict()[0]


@pytest.mark.parametrize("off", [-1, 0, 1])
def test_an_evidence_that_importance_sampling_contradicts_becomes_a_bound(off):
    target, truth = normal(2), normal_evidence(2)
    theta = np.random.default_rng(0).normal(0.9 * target.measured[:2], 0.9**0.5, (2000, 2))
    exact = si.Posterior.from_particles(target, theta, np.zeros(2000), target.log_likelihood(theta))
    judged = second_opinion(target, replace(exact, log_evidence=truth + off, log_evidence_error=0.05))
    assert judged.converged and (judged.log_evidence_error == np.inf) == bool(off)
    assert truth - 0.2 < judged.log_evidence <= truth


def test_particles_that_importance_sampling_cannot_check_have_not_converged():
    """Three thin, curved sheets, with no particle where b is above 1."""
    rates = [f"x{i}' = b{i} + d{i} - a{i} * c{i}; x{i} = 0" for i in range(3)]
    ids = [f"{name}{i}" for name in "abcd" for i in range(3)]
    model = si.Model.from_antimony("; ".join([*rates, *(f"{name} = 1" for name in ids)]))
    data = {"time": [1]} | {f"x{i}{end}": [x] for i in range(3) for end, x in (("", 0), ("_sd", 1e-3))}
    target = si.Problem(model, data, dict.fromkeys(ids, si.LogNormal(0, 1)))
    a, b, d, noise = np.random.default_rng(0).standard_normal((4, 2000, 3))
    a, b, d = np.exp([a, -abs(b), d])
    drawn = pd.DataFrame(np.hstack([a, b, (b + d + 1e-3 * noise) / a, d]), columns=ids)
    theta = drawn[target.parameter_ids].to_numpy()
    half = si.Posterior.from_particles(target, theta, np.zeros(2000), target.log_likelihood(theta))
    judged = second_opinion(target, half)
    assert half.converged and not judged.converged and "to check them" in judged.verdict()[0]
