from types import SimpleNamespace

import numpy as np
import pytest
import xarray
from arviz_stats.base import array_stats

import sbml_infer as si
from sbml_infer.methods.diagnostics import diagnose
from sbml_infer.results.posterior import bounded_sides
from tests.methods.mcmc import targets


def test_effective_size_of_an_autoregressive_chain():
    from scipy.signal import lfilter

    chains = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(8, 5000, 1)), axis=1)
    diagnosis = diagnose(chains)
    assert diagnosis.smallest_ess == pytest.approx(40_000 * 0.2 / 1.8, rel=0.15)
    assert diagnosis.largest_rhat < 1.01
    chains[0] *= 3  # the same mean, which the classic R-hat would pass
    assert diagnose(chains).largest_rhat > 1.05
    assert diagnose(chains[:1] + np.linspace(0, 30, 5000)[:, None]).largest_rhat > 1.2


def test_draws_are_stored_in_the_layout_of_arviz(tmp_path):
    posterior = targets.run(targets.log_scale(), si.AdaptiveMetropolis(steps=1000))
    posterior.to_arviz().to_netcdf(tmp_path / "draws.nc")
    with xarray.open_datatree(tmp_path / "draws.nc") as tree:
        stored = tree["posterior"]["p1"].load()
    assert stored.sizes == {"chain": 8, "draw": 500}
    assert stored.sel(chain=3, draw=7) == posterior.draws.loc[(3, 7), "p1"]
    assert array_stats.rhat(stored.values) == pytest.approx(posterior.rhat["p1"])


def test_particles_are_weighted_and_show_what_they_are_worth():
    theta = np.linspace(0, 1, 4001)[1:, None]
    posterior = si.Posterior.from_particles(targets.failing(), theta, np.log(theta[:, 0]) - 2000)
    assert posterior.draws["p0"].mean() == pytest.approx(2 / 3, abs=1e-3)
    assert posterior.ess["p0"] == pytest.approx(3000, rel=1e-3)
    assert posterior.converged
    assert "R-hat" not in posterior.summary()
    assert "TOO FEW" in si.Posterior.from_particles(targets.failing(), theta, 1000 * theta[:, 0]).summary()


def test_the_tables_name_bounded_sides_and_correlated_pairs():
    rng = np.random.default_rng(0)
    space = targets.space(*[si.LogUniform(1e-5, 1e5)] * 6)
    free, narrow = rng.uniform(-5, 5, (2, 4000)), rng.normal(0, 0.1, (2, 4000))
    logs = [free[0], rng.uniform(1, 5, 4000), rng.uniform(-5, -4.5, 4000), narrow[0] + 4.2]
    theta = 10 ** np.column_stack([*logs, free[1], -0.9 * free[1] + narrow[1]])
    assert bounded_sides(space, theta)[:4] == [
        "no: prior only",
        "from below",
        "from above",
        "on both sides",
    ]
    pairs = si.Posterior.from_particles(SimpleNamespace(space=space), theta, np.zeros(4000)).tables()[
        "Correlated pairs"
    ]
    assert (pairs.index.tolist(), pairs["with"].tolist()) == (["p4"], ["p5"])
    assert pairs["correlation"].iloc[0] < -0.99


@pytest.mark.parametrize("draws", [20, 101])
def test_rhat_of_many_quantities_at_once_is_arvizs_with_ties_too(draws):
    rng = np.random.default_rng(draws)
    values = rng.normal(rng.normal(0, 0.3, (3, 1, 8)), rng.uniform(0.3, 3, (3, 1, 8)), (3, draws, 8))
    values[..., :4] = values[..., :4].round()
    assert diagnose(values).rhat == pytest.approx(array_stats.rhat(np.moveaxis(values, -1, 0)), rel=1e-12)


def test_a_chain_that_never_moved_shows_no_bound():
    space = targets.space(si.LogUniform(1e-5, 1e5))
    assert bounded_sides(space, np.ones((50, 1))) == ["unknown: never moved"]
