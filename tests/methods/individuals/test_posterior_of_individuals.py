import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.methods.individuals import sampler
from tests.methods.individuals.populations import (
    DECAY,
    LINE,
    QUIET,
    WIDE,
    by_quadrature,
    decays,
    each_line,
    lines,
    of_lines,
)


def errors(posterior, name, grid, log_density):
    """How far the draws' quantiles lie from a density's, in Monte Carlo standard errors."""
    levels, density = np.array([0.1, 0.5, 0.9]), np.exp(log_density - np.max(log_density))
    cumulative = (density.cumsum() - density / 2) / density.sum()
    found = np.interp(posterior.draws[name].quantile(levels), grid, cumulative)
    return np.abs(found - levels).max(initial=0) / np.sqrt(0.25 / min(posterior.diagnosis.ess))


def test_the_posterior_of_a_linear_model_is_the_closed_form(tmp_path):
    table, known = lines(6), {"sd_x": 0.4, "omega_x": 1.0, "omega_b": 0.5}
    posterior = si.sample(of_lines(table, set=known), **QUIET)
    parts = list(each_line(table, known))
    covariance = np.linalg.inv(sum(z.T @ np.linalg.solve(v, z) for z, _, v, _ in parts))
    mean = covariance @ sum(z.T @ np.linalg.solve(v, y) for z, y, v, _ in parts)
    assert posterior.converged
    for i, name in enumerate(["x", "b"]):
        grid = np.linspace(-6, 6, 1201)
        assert errors(posterior, name, grid, -((grid - mean[i]) ** 2) / 2 / covariance[i, i]) < 4

    z, y, v, among = parts[2]
    gain, at = among @ z.T @ np.linalg.inv(v), np.array([1, 2])
    rest = np.eye(2) - gain @ z
    sd = np.sqrt(at @ (rest @ among + rest @ covariance @ rest.T) @ at)
    values = posterior.predict([2], individual="p2", draws=2000).values
    assert values.mean() == pytest.approx(at @ (rest @ mean + gain @ y), abs=4 * sd / np.sqrt(400))
    assert values.std() == pytest.approx(sd, rel=4 / np.sqrt(800))
    assert posterior.export(tmp_path / "each.csv", table="individuals").exists()


@pytest.mark.parametrize("is_broken", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_spread_near_zero_does_not_stick(is_broken, monkeypatch):
    if is_broken:
        monkeypatch.setattr(sampler._Point, "density", property(lambda x: x.prior + x.joint.sum(axis=1)))
    table, grid = lines(10, spreads=(0, 0), seed=1), np.linspace(0.001, 1.999, 1000)
    known = {"b": -1, "sd_x": 0.4}
    priors = {"x": WIDE["x"], "omega_x": si.Uniform(0, 2)}
    problem = si.Problem(LINE, table, priors, individuals="who", vary="x", set=known)
    posterior = si.sample(problem, **QUIET)
    # Each individual's mean is normal about x, which is integrated out.
    own = (table["x"] + table["time"]).groupby(table["who"])
    means, weights = own.mean().to_numpy(), 1 / (grid[:, None] ** 2 + 0.4**2 / own.size().to_numpy())
    centre = weights @ means / weights.sum(axis=1)
    squares = (weights * (means - centre[:, None]) ** 2).sum(axis=1)
    log_density = (np.log(weights).sum(axis=1) - np.log(weights.sum(axis=1)) - squares) / 2
    assert (errors(posterior, "omega_x", grid, log_density) > 4) == is_broken
    assert is_broken or (posterior.converged and posterior.draws["omega_x"].min() < 0.005)


@pytest.mark.slow
def test_two_optima_are_named_by_fit_and_posterior():
    """Only the square of the rate matters."""
    model = si.Model.from_antimony("x' = b^2; x = 1; b = 1")
    table = lines(8).assign(x=lambda table: table["x"] + 2 * table["time"])
    problem = si.Problem(model, table, WIDE, individuals="who", vary="x")
    fit = si.fit(problem, **QUIET)
    assert fit.intervals().loc["b", "identifiability"] == "several optima"
    posterior = si.sample(problem, si.HierarchicalMcmc(chains=2, steps=2500, until=None), start=fit, **QUIET)
    assert "Another optimum" in posterior.summary() and not posterior.converged
    assert posterior.chains.shape[1] <= 2 * sampler.KEPT


@pytest.mark.slow
def test_the_posterior_of_sparse_data_is_that_by_quadrature():
    table, priors = decays(25, 0.8, 0.5), {"k": (0.1, 3), "omega_k": si.Uniform(0, 2.5)}
    posterior = si.sample(
        si.Problem(DECAY, table, priors, individuals="ID", vary="k", set={"sd_A": 0.5}), **QUIET
    )
    rates, spreads = np.geomspace(0.1, 3, 50), np.linspace(0.025, 2.475, 50)
    log_density = np.array([[by_quadrature(table, k, spread, 0.5) for spread in spreads] for k in rates])
    assert posterior.converged
    assert errors(posterior, "k", rates, np.logaddexp.reduce(log_density, axis=1)) < 4
    assert errors(posterior, "omega_k", spreads, np.logaddexp.reduce(log_density, axis=0)) < 4
