import libsbml
import numpy as np
import pytest
from scipy import stats

import sbml_infer as si
from conformance.exports import libsbml_errors
from sbml_infer.model.distrib import Distribution, read_distributions
from sbml_infer.problem.priors import as_prior
from tests.formats.export import examples

LINE = si.Model.from_antimony("x = 0; x' = slope; slope = 1")


def stated(path, name):
    """What libSBML reads of the estimate's uncertainty."""
    document = libsbml.readSBMLFromFile(str(path))
    plugin = document.getModel().getElementBySId(name).getPlugin("distrib")
    [estimate] = [u for u in plugin.getListOfUncertainties() if u.getName() == "sbml-infer estimate"]
    return {
        p.getTypeAsString(): (p.getValueLower(), p.getValueUpper())
        if isinstance(p, libsbml.UncertSpan)
        else p.getValue()
        for p in estimate.getListOfUncertParameters()
    }


@pytest.mark.parametrize("version", [1, 2])
def test_a_posterior_gives_mean_sd_and_credible_interval(version, tmp_path):
    document = LINE.document()
    document.setLevelAndVersion(3, version)
    posterior = examples.result(libsbml.writeSBMLToString(document), {"slope": 2.0}, {"x": "x"})
    path = posterior.export(tmp_path / "a.xml")
    draws = posterior.draws["slope"]
    found = stated(path, "slope")
    assert found.pop("credibleInterval") == pytest.approx(draws.quantile([0.025, 0.975]).tolist())
    assert found == pytest.approx({"mean": draws.mean(), "standardDeviation": draws.std()})
    assert 'id="slope" value="2.0"' in path.read_text()
    assert not libsbml_errors(path.read_text())


def test_a_fit_gives_the_confidence_interval_of_a_regression(tmp_path):
    problem = examples.problem(LINE, {"slope": 1}, {"x": "x"}, times=(1.0, 2.0, 3.0))
    found = stated(si.Fit.at(problem, np.array([2.0])).export(tmp_path / "a.xml"), "slope")
    sd = 14**-0.5
    assert found.pop("confidenceInterval") == pytest.approx([2 - 1.96 * sd, 2 + 1.96 * sd], rel=1e-4)
    assert found == pytest.approx({"mean": 2, "standardDeviation": sd}, rel=1e-4)


def test_an_undetermined_estimate_gets_no_sd(tmp_path):
    model = si.Model.from_antimony("x = 0; x' = a * b; a = 1; b = 1")
    fit = si.Fit.at(examples.problem(model, {"a": 1, "b": 1}, {"x": "x"}), np.array([2.0, 3.0]))
    assert stated(fit.export(tmp_path / "a.xml"), "a") == {"confidenceInterval": (0, 100)}


def test_it_can_be_left_out(tmp_path):
    path = examples.result(LINE, {"slope": 2.0}, {"x": "x"}).export(tmp_path / "a.xml", uncertainty=False)
    assert "distrib" not in path.read_text() and "<th>sd</th>" not in path.read_text()


def test_a_second_export_replaces_ours_and_keeps_the_users(tmp_path):
    model = si.Model.from_antimony("x = 0; x' = slope; slope = 1; slope.mean = 42")
    first = examples.result(model, {"slope": 2.0}, {"x": "x"}).export(tmp_path / "a.xml")
    second = examples.result(si.Model.load(first), {"slope": 5.0}, {"x": "x"}).export(tmp_path / "b.xml")
    assert stated(second, "slope")["mean"] > 5
    assert 'distrib:value="42"' in second.read_text()


PRIORS = [
    si.Uniform(0.5, 3),
    si.LogUniform(1e-5, 30),
    si.Normal(1, 2),
    si.Normal(1, 2, lower=0),
    si.LogNormal(0.5, 1, 0.1, 10),
    si.Laplace(1, 2),
    si.LogLaplace(0.5, 1, lower=0.01),
    stats.gamma(2, scale=3),
    stats.expon(scale=4),
    stats.lognorm(0.5, scale=2),
    stats.cauchy(1, 2),
    stats.chi2(3),
    stats.rayleigh(scale=2),
]


@pytest.mark.parametrize("ending", [".xml", ".ant"])
def test_an_export_supplies_its_priors_to_the_next_problem(ending, tmp_path):
    priors = {f"p{i}": as_prior(prior, "") for i, prior in enumerate(PRIORS)}
    model = si.Model.from_antimony(
        f"x = 0; x' = {' + '.join(priors)}; " + "; ".join(f"{p} = 1" for p in priors)
    )
    result = examples.result(model, dict.fromkeys(priors, 2.0), {"x": "x"}, priors=priors)
    (tmp_path / "data.csv").write_text("time,x,x_sd\n1,2,1\n2,3,1\n")
    again = si.Problem(result.export(tmp_path / f"a{ending}"), tmp_path / "data.csv")
    read = dict(zip(again.parameter_ids, again.space.priors, strict=True))
    shares = np.array([0.001, 0.3, 0.9, 0.999])
    for name, prior in priors.items():
        assert read[name].quantile(shares) == pytest.approx(prior.quantile(shares)), prior


def test_distributions_as_antimony_users_write_them():
    model = si.Model.from_antimony(
        "J: A -> ; k * A; A = 1; k = 1; m = 2; q = 1; m.mean = 3\n"
        "k.distribution = normal(2 * m, 0.5, 0, 9); A.distribution = gamma(2, 3)\n"
        "q.distribution = 10^uniform(-3, 1)"
    )
    assert read_distributions(model) == {
        "k": Distribution("normal", (4, 0.5), 0, 9),
        "A": Distribution("gamma", (2, 3)),
        "q": Distribution("loguniform", (0.001, 10), 0.001, 10),
    }


@pytest.mark.parametrize("statement", ["= poisson(3)", "= 2 * normal(0, 1)", 'is "urn:example:odd"'])
def test_a_distribution_that_is_no_prior_is_refused_by_name(statement):
    with pytest.raises(si.Unsupported, match="distribution of 'k'"):
        read_distributions(si.Model.from_antimony(f"k = 1; k.distribution {statement}"))


def test_a_bootstrap_gives_its_own_interval(tmp_path):
    problem = examples.problem(LINE, {"slope": 1}, {"x": "x"}, priors={"slope": si.Uniform(-9, 9)})
    fit = si.Fit.at(problem, np.array([0.6]))
    bootstrap = si.bootstrap(fit, replicates=40, seed=1, progress=False, workers=1)
    found = stated(bootstrap.export(tmp_path / "a.xml"), "slope")["confidenceInterval"]
    assert found == tuple(bootstrap.intervals().loc["slope", ["lower", "upper"]])
    assert found != tuple(fit.intervals().loc["slope", ["lower", "upper"]])
