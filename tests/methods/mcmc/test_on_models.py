"""The samplers on real problems, through the public interface."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from tests.methods.mcmc import line, targets


@pytest.mark.parametrize(
    ("engine", "method"),
    [
        ("auto", si.PopulationMcmc(exploration=200)),
        pytest.param("roadrunner", si.AdaptiveMetropolis(chains=2, steps=2000), marks=pytest.mark.slow),
    ],
)
def test_without_a_start_the_posterior_of_a_line_is_found(engine, method):
    posterior = si.sample(line.problem(engine=engine), method, seed=0, progress=False, workers=1)
    whitener = np.linalg.inv(np.linalg.cholesky(line.COVARIANCE))
    truth = targets.Known(None, None, lambda theta: stats.norm.cdf((theta - line.MEAN) @ whitener.T), None, 0)
    assert posterior.ess.min() > 100
    assert targets.worst_error(truth, posterior.chains) < 4
    assert posterior.best.tolist() == pytest.approx(line.MEAN, abs=1e-3)


class WithData:
    """One compiled problem, with other data. `power` other than 1 makes the likelihood wrong."""

    def __init__(self, problem, measured, power):
        self.space = problem.space
        self.log_likelihood = lambda theta: power * problem.log_likelihood(theta, measured)


@pytest.mark.slow
@pytest.mark.parametrize(("power", "count"), [(1, 60), (6, 20)], ids=["honest", "control"])
def test_simulation_based_calibration(power, count):
    """Talts et al. (2018): a truth drawn from the prior has a uniform rank among correct draws."""
    model = si.Model.from_antimony("A -> B; k1 * A; B -> ; k2 * B / (1 + B); A = 5; B = 0; k1 = 1; k2 = 1")
    data = pd.DataFrame({"observable": "B", "time": [0.5, 1, 2, 4, 8], "value": 1.0, "sd": 0.3})
    problem = si.Problem(
        model, data, {"k1": si.LogUniform(0.1, 10), "k2": si.LogNormal(0, 0.7), "A": si.Uniform(2, 8)}
    )
    rng, ranks = np.random.default_rng(0), []
    truths = problem.space.draw_prior(rng, count)
    method = si.PopulationMcmc(exploration=100, steps=300, until=None)
    for seed, (truth, measured) in enumerate(
        zip(truths, problem.generate(truths, rng, True)[0], strict=True)
    ):
        target = WithData(problem, measured, power)
        posterior = si.sample(target, method, seed=seed, progress=False)
        below = np.append(
            posterior.theta < truth,
            posterior.log_likelihoods.reshape(-1, 1) < target.log_likelihood(truth),
            1,
        )
        ranks.append(below.mean(axis=0))
    smallest = stats.kstest(ranks, "uniform", axis=0).pvalue.min()
    print(f"smallest p-value of 4: {smallest:.2g}")
    assert (smallest > 0.01 / 4) == (power == 1)
