import io
from dataclasses import replace

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.engines.batch.machine import compile_function
from sbml_infer.report.catalog import plots_of
from tests.methods.mcmc import line, targets


@pytest.fixture(scope="module")
def short():
    return si.sample(
        line.problem(), si.AdaptiveMetropolis(chains=3, steps=300), start=line.MEAN, seed=0, progress=False
    )


def test_every_plot_draws_and_those_of_draws_say_that_they_have_not_converged(short):
    assert len(plots_of(short)) >= 10
    for name in plots_of(short):
        figure = short.plot(name)
        figure.savefig(io.BytesIO(), format="png", dpi=30)
        if name in ("bands", "bands_by_chain", "marginals", "pairs", "traces", "errors_by_series"):
            assert figure.get_suptitle() == "NOT CONVERGED"


def test_bands_show_the_data_and_both_kinds_of_band(short):
    figure = short.plot("bands", level=0.8)
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "80% predictive",
        "80% credible",
        "median",
        "measured",
    ]
    assert figure.axes[0].lines[0].get_ydata().tolist() == line.DATA["value"].tolist()
    assert len(short.predict(outputs=["2 * x"]).plot().axes[0].collections) == 1


def test_many_parameters_continue_with_the_correlated_together():
    theta = np.random.default_rng(0).random((500, 50))
    theta[:, 49] = theta[:, 0]
    target = replace(targets.flat(), space=targets.space(*[si.Uniform(0, 1)] * 50))
    posterior = si.Posterior.from_particles(target, theta, np.zeros(500))
    figure = posterior.plot("pairs")
    squares = [[x.get_text() for x in axes.get_xticklabels()] for axes in figure.axes if axes.images]
    assert len(squares) == 2 and sorted(squares[0] + squares[1]) == sorted(target.space.ids)
    assert [text.get_text() for axes in figure.axes for text in axes.texts] == ["1.00"]
    assert posterior.plot("pairs", page=2).axes[0].get_title() == "2 of 2"
    assert len(posterior.plot("marginals", parameters=["p3", "p49"]).axes) == 2
    assert {*target.space.ids} <= {text.get_text() for text in posterior.plot("marginals").axes[0].texts}
    assert not {"bands", "traces", "proposal"} & set(plots_of(posterior))


def test_a_prediction_at_other_times_compiles_nothing(short):
    short.predict([1, 2], draws=10)
    before = compile_function.cache_info()
    medians = short.predict([1, 2, 3, 4, 5], draws=10).bands()["median"]
    after = compile_function.cache_info()
    assert after.misses == before.misses and after.hits > before.hits
    assert np.diff(medians, 2) == pytest.approx([0, 0, 0], abs=0.3)


def test_a_prediction_names_all_its_bands(short):
    figure = short.predict([1, 2], ["2 * x", "x"], values={"dose": [1]}).plot()
    assert [x.get_text() for x in figure.legends[0].texts] == ["median", "90% credible", "90% predictive"]
    figure = short.predict([1, 2, 3], values={"dose": [1, 2]}).plot()
    assert [x.get_text() for x in figure.legends[0].texts] == ["dose = 1", "dose = 2", "90% credible"]
