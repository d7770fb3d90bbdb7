"""What ArviZ gets of a posterior, against closed forms. The data and the draws are synthetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.methods import inference_data

MODEL = si.Model.from_antimony("species S = 10, P = 0; S => P; k * S; k = 0.5")
TIMES, S = np.array([1.0, 2, 4, 6]), np.array([6.0, 4, 2, 1])
RATES = np.random.default_rng(0).uniform(0.4, 0.6, 20).repeat(50)
MEANS = 10 * np.exp(-RATES[:, None] * TIMES)


def posterior_of(problem, theta=RATES):
    """In two chains."""
    one = si.Posterior.from_particles(problem, theta[:, None], np.zeros(len(theta)))
    return replace(one, chains=theta.reshape(2, -1, 1), log_likelihoods=np.zeros((2, len(theta) // 2)))


def problem_of(values=S, **options):
    table = pd.DataFrame({"time": TIMES, "S": values})
    return si.Problem(MODEL, table, {"k": (0.1, 2)}, engine="roadrunner", **options)


def given_the_rest():
    """A series is multivariate t under Box-Draper noise, and so is any part of it."""

    def density(points):
        return stats.multivariate_t(shape=0.09 * np.eye(len(points)), df=2).logpdf((S - MEANS)[:, points])

    return np.transpose([density(range(4)) - density(np.delete(range(4), i)) for i in range(4)])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"set": {"sd_S": 0.3}}, stats.norm.logpdf(S, MEANS, 0.3)),
        ({"set": {"sd_S": 0.3}, "noise": "lognormal"}, stats.lognorm.logpdf(S, 0.3, scale=MEANS)),
        ({"noise": "poisson"}, stats.poisson.logpmf(S, MEANS)),
        (
            {"set": {"sd_S": 0.3}, "values": [6, 4, 2, "<1"]},
            np.where(S > 1, stats.norm.logpdf(S, MEANS, 0.3), stats.norm.logcdf(S, MEANS, 0.3)),
        ),
        ({"noise": si.BoxDraper(s0=0.3)}, given_the_rest()),
    ],
)
def test_the_log_likelihood_of_each_point(options, expected):
    terms = posterior_of(problem_of(**options)).to_arviz()["log_likelihood"]["measurement"]
    assert terms.dims == ("chain", "draw", "point")
    assert np.concatenate(terms.to_numpy()) == pytest.approx(expected, abs=2e-3)


def test_predictive_draws_scatter_around_their_own_draw():
    tree = posterior_of(problem_of(set={"sd_S": 0.03})).to_arviz()
    errors = np.concatenate(tree["posterior_predictive"]["measurement"].to_numpy()) - MEANS
    assert stats.kstest(errors.ravel() / 0.03, "norm").pvalue > 1e-3
    data = tree["observed_data"]["measurement"]
    assert (data == S).all() and (data.time == TIMES).all() and (data.observable == "S").all()


def test_a_stochastic_model_has_predictive_draws_alone():
    tree = posterior_of(si.Stochastic(problem_of(set={"sd_S": 1e-6}))).to_arviz()
    counts = np.concatenate(tree["posterior_predictive"]["measurement"].to_numpy())
    assert "log_likelihood" not in tree
    assert counts == pytest.approx(counts.round(), abs=1e-4)
    assert (counts - MEANS).mean(axis=0) == pytest.approx(0, abs=4 * np.sqrt(2.5 / len(RATES)))


def test_many_values_are_thinned_and_keep_their_draw(monkeypatch):
    monkeypatch.setattr(inference_data, "MOST_VALUES", 1000)
    tree = posterior_of(problem_of(set={"sd_S": 0.3})).to_arviz()
    terms = tree["log_likelihood"]["measurement"]
    assert terms.size == 1000 and tree["posterior"]["k"].size == len(RATES)
    assert terms.sel(chain=1, draw=100).to_numpy() == pytest.approx(
        stats.norm.logpdf(S, MEANS[600], 0.3), abs=2e-3
    )


def test_a_table_of_draws_has_the_chain(tmp_path):
    table = pd.read_csv(posterior_of(problem_of(noise="poisson")).export(tmp_path / "a.csv", table="draws"))
    assert table.loc[600].to_dict() == pytest.approx({"chain": 1, "draw": 100, "k": RATES[600]})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_itself_reads_the_file(tmp_path):
    """With one normal mean and a flat prior, leaving a point out has a closed form."""
    arviz = pytest.importorskip("arviz")
    rng = np.random.default_rng(1)
    values, count = rng.normal(5, 1, 30), 30
    model = si.Model.from_antimony("species S; S = mean; mean = 5; S' = 0")
    table = pd.DataFrame({"time": 1, "S": values, "S_sd": 1})
    problem = si.Problem(model, table, {"mean": si.Uniform(0, 10)}, engine="roadrunner")
    posterior = posterior_of(problem, rng.normal(values.mean(), count**-0.5, 2000))
    data = arviz.from_netcdf(posterior.export(tmp_path / "a.nc"))
    assert float(arviz.summary(data).loc["mean", "mean"]) == pytest.approx(values.mean(), abs=0.03)
    exact = stats.norm.logpdf(values, (values.sum() - values) / (count - 1), np.sqrt(count / (count - 1)))
    loo = arviz.loo(data)
    assert (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) == pytest.approx(exact.sum(), abs=0.15)
    plot = getattr(arviz, "plot_ppc", None) or arviz.plot_ppc_dist  # its name since ArviZ 1
    plot(data.isel(draw=slice(10)))
