import re

import libsbml
import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.cli import main
from sbml_infer.report.catalog import plots_of
from tests.methods.individuals.populations import DECAY, QUIET, decays, lines, of_lines


def dosed():
    rng, rows = np.random.default_rng(0), []
    for name in range(1, 9):
        k, dose = 0.5 * np.exp(0.3 * rng.standard_normal()), 5 * name
        values = [
            (name, t, 0, (10 + dose) * np.exp(-k * t + 0.05 * rng.standard_normal())) for t in (1, 2, 4)
        ]
        rows += [(name, 0, dose, np.nan), *values]
    return pd.DataFrame(rows, columns=["ID", "time", "AMT", "A"])


def of_dosed(table, **options):
    given = {"individuals": "ID", "vary": "k", "doses": {"A": "AMT"}, "noise": "lognormal"}
    return si.Problem(DECAY, table, **given | options)


@pytest.fixture(scope="module")
def fit():
    return si.fit(of_dosed(dosed()), **QUIET)


@pytest.mark.filterwarnings("error")
def test_an_individual_with_doses_alone_changes_nothing(fit):
    problem = of_dosed(pd.concat([pd.DataFrame({"ID": [99], "time": 0, "AMT": 7}), dosed()]))
    assert problem.log_likelihood(fit.best) == fit.problem.log_likelihood(fit.best)


def test_an_individual_with_doses_alone_is_predicted_by_its_label(tmp_path):
    model = si.Model.from_antimony("A' = -k * WT * A; A = 10; k = 0.5; WT = 1")
    more = {"ID": [99, 99, 98, 97], "time": [0, 1, 0, 0], "AMT": 7, "WT": [2, 2, 1, np.nan]}
    table = pd.concat([pd.DataFrame(more | {"sex": ["m", "m", "x", "f"]}), dosed().assign(WT=1.0)])
    table["sex"] = table["sex"].fillna(table["ID"].mod(2).map({0: "f", 1: "m"}))
    options = {"individuals": "ID", "vary": "k", "doses": {"A": "AMT"}, "per": {"k": "sex"}}
    problem = si.Problem(model, table, noise="lognormal", **options)
    assert "missing" not in problem.summary()
    si.fit(problem, out=tmp_path / "run", **QUIET)
    fit = si.load(tmp_path / "run")
    # The rows of 98 and 97 name an unknown group, and lack a covariate.
    assert list(fit.individuals.index) == [*"12345678", "99"]
    k = fit.best["k_m"]
    assert fit.individuals.loc["99", "k_m"] == k
    bands = fit.predict([2], individual=99).bands().iloc[0]
    assert bands["estimate"] == pytest.approx(17 * np.exp(-4 * k) + 7 * np.exp(-2 * k), rel=1e-4)
    faster = k * np.exp(1.96 * fit.best["omega_k"])
    assert bands["lower"] < 17 * np.exp(-4 * faster) + 7 * np.exp(-2 * faster)


def test_doses_that_reach_nobody_who_was_measured_are_refused():
    table = dosed()
    with pytest.raises(si.Error, match="no dose belongs"):
        of_dosed(table.assign(ID=table["ID"] + 100 * (table["AMT"] > 0)))


@pytest.mark.parametrize(
    ("statements", "options", "message"),
    [
        ("k = pop * WT", {}, "computes 'k' from WT"),
        ("k = pop * WT", {"priors": {"k": (0.1, 1)}}, "computes 'k' from WT"),
        ("k = 2 * pop", {"priors": ["pop"]}, "computes 'k' from pop"),
        ("k = 1", {"set": {"k": "WT"}}, "Every experiment sets 'k'"),
    ],
)
def test_varying_erases_no_formula_or_column(statements, options, message):
    model = si.Model.from_antimony(f"A' = -k * A; A = 10; pop = 0.5; WT = 1; {statements}")
    with pytest.raises(si.Error, match=message):
        si.Problem(model, decays(3, 0.1, 0.1).assign(WT=[1, 2, 3]), individuals="ID", vary="k", **options)


def test_labels_that_differ_by_a_zero_are_refused(tmp_path):
    (tmp_path / "data.csv").write_text("ID,time,A\n1,1,5\n1.0,1,6\n2,1,4\n")
    with pytest.raises(si.Error, match=r"row 3.*Write them alike"):
        si.Problem(DECAY, tmp_path / "data.csv", individuals="ID", vary="k")


def test_a_value_that_silences_an_effect_is_named(fit):
    assert "In k nobody differs" in str(fit.predict([1], values={"k": 1}, individual="new", draws=2))


def test_figures_drop_no_individual_and_no_observable(monkeypatch):
    monkeypatch.setattr("sbml_infer.report.plots.individuals.MOST_PANELS", 50)
    names, rng = [f"y{i}" for i in range(38)], np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(6, 0.1, (2, 38)), columns=names).assign(ID=[1, 2], time=1)
    options = {"observe": dict.fromkeys(names, "A"), "set": {f"sd_{x}": 0.1 for x in names}}
    fit = si.fit(si.Problem(DECAY, table, individuals="ID", vary="k", **options), **QUIET)
    assert [x.get_title() for x in fit.plot("vpc", page=4).axes] == names[36:]
    [sheet] = fit.plot("individuals").axes
    assert sum(len(x.get_xdata()) for x in sheet.lines) == 76
    assert "y37 of 1 to 2" in [x.get_text() for x in sheet.texts]
    with pytest.raises(si.Error, match="not an individual"):
        fit.plot("individuals", labels=[])


def test_a_known_individual_has_its_own_doses(fit):
    found = fit.predict([3], individual=4, draws=10).bands()["estimate"].iloc[0]
    assert found == pytest.approx(30 * np.exp(-3 * fit.individuals.loc["4", "k"]), rel=1e-4)


def test_the_export_has_typical_values_and_their_spread(fit, tmp_path):
    document = libsbml.readSBMLFromFile(str(fit.export(tmp_path / "model.xml")))
    k = document.getModel().getParameter("k")
    [among] = [x for x in k.getPlugin("distrib").getListOfUncertainties() if "individuals" in x.getName()]
    stated = libsbml.formulaToL3String(among.getUncertParameter(0).getMath())
    numbers = list(map(float, re.fullmatch(r"lognormal\((.*), (.*)\)", stated).groups()))
    assert [k.getValue(), *numbers] == pytest.approx(
        [fit.best["k"], np.log(fit.best["k"]), fit.best["omega_k"]]
    )
    table = pd.read_csv(fit.export(tmp_path / "points.csv", table="measurements"))
    own = fit.individuals["k"].to_numpy()[table["individual"] - 1]
    expected = (10 + 5 * table["individual"]) * np.exp(-own * table["time"])
    assert table["fitted"].to_numpy() == pytest.approx(expected, rel=1e-4)


def test_no_figure_shows_typical_curves_as_the_fit(fit):
    assert list(plots_of(fit))[:2] == ["individuals", "vpc"]
    assert "curves" not in plots_of(fit)
    [axes] = fit.plot(labels=[4]).axes
    assert axes.lines[1].get_ydata()[-1] == pytest.approx(
        30 * np.exp(-4 * fit.individuals.loc["4", "k"]), rel=1e-4
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The figure")
def test_the_command_stores_reports_and_predicts(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.xml").write_text(DECAY.sbml)
    dosed().to_csv("data.csv", index=False)
    problem = "model.xml data.csv --individuals ID --vary k --dose A=AMT --noise lognormal"
    for line in (
        f"check {problem}",
        f"fit {problem} --out fit --seed 1 --workers 1",
        "sample fit --out draws --seed 1 --workers 1 --rhat 1.05",
        "predict draws --individual new --times 1",
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(line.split())
    shown = capsys.readouterr()
    assert "no effect: none" in shown.out
    assert "For a new individual" in shown.out + shown.err
    pd.testing.assert_frame_equal(si.load("fit").individuals, fit.individuals)
    assert si.load("draws").individuals["k"].to_numpy() == pytest.approx(fit.individuals["k"], rel=0.03)


def test_workers_change_no_result(fit):
    assert si.fit(fit.problem, **QUIET | {"workers": 2}).theta == pytest.approx(fit.theta, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "call"),
    {
        "profile": si.profile,
        "bootstrap": si.bootstrap,
        "sensitivity": si.sensitivity,
        "design": si.design,
        "sobol": lambda fit: si.sobol(fit.problem),
        "identifiability": lambda fit: si.identifiability(fit.problem),
        "select": lambda fit: si.select({"a": fit.problem, "b": fit.problem}),
        "Search": lambda fit: si.fit(fit.problem, si.Search()),
        "MultipleShooting": lambda fit: si.fit(fit.problem, si.MultipleShooting()),
        "AbcSmc": lambda fit: si.sample(fit.problem, si.AbcSmc()),
        "Stochastic": lambda fit: si.Stochastic(fit.problem),
        "gradient": lambda fit: fit.problem.gradient(fit.theta),
        "PEtab": lambda fit: fit.problem.save("nowhere"),
        "relative_to": lambda _: of_dosed(dosed(), relative_to="max"),
        "Box-Draper": lambda _: of_dosed(dosed(), noise="box-draper"),
    }.items(),
)
def test_what_does_not_apply_is_refused_by_name(fit, name, call):
    with pytest.raises(si.Unsupported, match=f"{name}.* does not apply to a problem with individuals"):
        call(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": None}, "needs the ids that differ"),
        ({"individuals": None}, "needs the column"),
        ({"individuals": "whom"}, "whom"),
        ({"vary": ["B"]}, "Did you mean 'b'"),
        ({"vary": ["x"], "correlated": True}, "two ids or more"),
        ({"correlated": ["x", "c"]}, "'c' is not named in vary"),
        ({"set": {"omega_x": -1}}, "is an SD"),
        ({"correlated": True, "set": {"rho_x_b": 2}}, "is a correlation"),
        ({"vary": ["sd_x"]}, "belongs to the noise"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(si.Error, match=message):
        of_lines(lines(3), **options)


def test_the_method_needs_individuals():
    with pytest.raises(si.Error, match="MixedEffects needs a problem with individuals"):
        si.fit(si.Problem(DECAY, decays(5, 0.1, 0.1).drop(columns="ID"), ["k"]), si.MixedEffects())
