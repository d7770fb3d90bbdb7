"""The priors of scale factors and SDs, which nobody stated. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.api.invented import shared, with_room

TIMES = np.array([0, 1, 2, 4, 6, 8, 12, 16, 20, 30.0])
NOISE = np.random.default_rng(0).normal(size=10)
CHAIN = "species S={start}, A=0, B=0, P=0; S->A; k1*S; A->B; k2*A; B->P; k3*B; k1={k}; k2={k}; k3={k}"


def chain(k=0.5, start=1, **priors):
    table = pd.DataFrame({"time": TIMES, "P": 1000 * stats.gamma.cdf(TIMES, 3, scale=2) + 20 * NOISE})
    model = si.Model.from_antimony(CHAIN.format(k=k, start=start))
    return si.Problem(model, table, {"k*": (1e-5, 10)} | priors, scale_per="observable")


def decay(sd, **priors):
    table = pd.DataFrame({"time": TIMES, "A": np.exp(-0.1 * TIMES) + sd * NOISE})
    return si.Problem(si.Model.from_antimony("A = 1; A' = -k * A; k = 0.1"), table, {"k": None} | priors)


def ends(problem, name):
    return tuple(problem.space.bounds[:, problem.space.index(name)])


def test_a_placeholder_value_does_not_move_the_prior_of_a_scale():
    lower, upper = ends(chain(), "scale_P")
    assert ends(chain(k=1e-4), "scale_P") == (lower, upper)
    assert 10 * lower < 1000 < upper / 10


def test_rivals_share_invented_priors_and_keep_stated_ones():
    rivals = {"a": chain(), "b": chain(start=1e6), "stated": chain(scale_P=(1, 1e4))}
    rivals["random"] = si.Stochastic(rivals["b"])
    found = shared(rivals)
    both = ends(rivals["b"], "scale_P")[0], ends(rivals["a"], "scale_P")[1]
    assert [ends(found[name], "scale_P") for name in ("a", "b", "random")] == [both] * 3
    assert found["stated"] is rivals["stated"] and isinstance(found["random"], si.Stochastic)


def test_noise_below_its_invented_prior_is_found():
    posterior = si.sample(decay(2e-5), seed=1, progress=False)
    assert posterior.draws["sd_A"].median() == pytest.approx(2e-5 * NOISE.std(), rel=0.4)


def test_a_prior_stays_if_it_has_room_or_was_stated_or_no_width_would_do():
    for problem in (decay(0.01), decay(2e-5, sd_A=(1e-4, 10)), decay(0)):
        assert with_room(problem) is problem
