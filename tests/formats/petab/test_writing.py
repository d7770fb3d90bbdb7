from dataclasses import replace

import numpy as np
import pandas as pd
import petab.v1
import petab.v2
import pytest
import yaml
from scipy import stats

import sbml_infer as si
from sbml_infer.engines.task import Period
from sbml_infer.formats.petab import read_petab, write_petab
from sbml_infer.model.editing import Editor
from sbml_infer.model.expression import number, symbol
from tests.problem.variants import variant

MODEL = si.Model.from_antimony(
    "compartment cell = 2; species X in cell = 1; J: -> X; cell * u; "
    "X -> ; cell * k * X; u = 2 * dose; dose = 1; k = 1"
)
DATA = pd.DataFrame({"time": [0, 0.5, 1, 1, np.inf, 0.5], "X": [1, 2, 3, 2, 4, 1]})
DOSES = DATA.assign(dose=[1, 1, 3, 3, 3, 1], gel=list("ababab"), X_sd=[0.5, None, 0.1, 1, None, 2])


def problem_of(data=DATA, priors=("k",), model=MODEL, **options):
    return si.Problem(model, data, priors, engine="roadrunner", **options)


def check_round_trip(problem, folder):
    """Returns the version written."""
    path = problem.save(folder)
    version = int(str(yaml.safe_load(path.read_text())["format_version"])[0])
    if version == 1:
        assert not petab.v1.lint_problem(petab.v1.Problem.from_yaml(path))
    else:
        assert not petab.v2.Problem.from_yaml(path).validate().has_errors()
    again = si.Problem.load(path, engine="roadrunner")
    theta = problem.nominal * [[1], [1.3]]
    assert np.isfinite(problem.log_likelihood(theta)).all()
    assert again.log_likelihood(theta) == pytest.approx(problem.log_likelihood(theta), rel=1e-4)
    return version


@pytest.mark.parametrize(
    "options",
    [
        {"data": DOSES, "scale_per": "gel", "equilibrate": {"dose": 0.5}, "noise": "lognormal"},
        {"priors": ["X", "cell", "u"], "set": {"k": 3}, "noise": "laplace"},
        {"priors": ["dose"], "equilibrate": {"dose": 0}},
        {"inputs": {"u": pd.DataFrame({"time": [0, 1], "u": [1, 3]})}, "equilibrate": True},
        {"observe": {"X": "piecewise(X, time > -1)"}},
        {"observe": {"X": "floor(X + 0.3) + piecewise(k, time > 0.7, 0)"}},
    ],
)
def test_lab_problems_keep_their_likelihood_in_version_1(tmp_path, options):
    assert check_round_trip(problem_of(**options), tmp_path) == 1


@pytest.mark.parametrize(
    "text", ["u := 1 + sin(time)", "u = 1; at time >= 0: u = 3", "u = piecewise(2, time >= 0, 1)"]
)
@pytest.mark.parametrize(("prior", "version"), [(si.Uniform(0.1, 5), 1), (stats.gamma(2), 2)])
def test_time_that_stands_still_is_written_by_petabs_rules(tmp_path, text, prior, version):
    model = si.Model.from_antimony(f"species X = 0; -> X; u; X -> ; k * X; k = 1; {text}")
    problem = problem_of(DATA[DATA["time"] < np.inf], {"k": prior}, model, equilibrate=True)
    assert check_round_trip(problem, tmp_path) == version


def test_a_local_parameter_becomes_global(tmp_path):
    document = MODEL.document()
    local = document.getModel().getReaction("J").getKineticLaw().createLocalParameter()
    local.setId("u")
    local.setValue(5)
    problem = problem_of(priors=["J.u"], model=si.Model(document.toSBML()))
    assert check_round_trip(problem, tmp_path) == 1


def test_a_parameter_that_nothing_mentions_is_kept(tmp_path):
    base = problem_of()
    idle = replace(base.description.parameters[0], id="idle")
    problem = variant(base, parameters=(*base.description.parameters, idle), fixed={"spare": 2.0})
    assert check_round_trip(problem, tmp_path) == 1


def test_a_first_period_may_name_an_id_of_the_model(tmp_path):
    base = problem_of(priors={"k": si.Uniform(0.1, 5), "X": si.Uniform(0.1, 5), "sd_X": si.Uniform(0.1, 5)})
    periods = (Period(0, {"dose": symbol("u") * symbol("X"), "cell": 3 * symbol("cell")}),)
    assert check_round_trip(variant(base, experiments={"default": periods}), tmp_path) == 2


@pytest.mark.parametrize("options", [{"priors": ["k", "n"]}, {"data": DATA.assign(n=[1, 1, 3, 3, 3, 1])}])
def test_a_stoichiometry_becomes_a_parameter(tmp_path, options):
    document = MODEL.document()
    document.getModel().getReaction("J").getProduct(0).setId("n")
    assert check_round_trip(problem_of(model=si.Model(document.toSBML()), **options), tmp_path) == 1


@pytest.mark.parametrize("name", ["Inf", "NA", "nan", "True"])
@pytest.mark.parametrize("old", ["X", "k"])
def test_ids_that_tables_would_misread_are_renamed(tmp_path, old, name):
    editor = Editor(MODEL.document())
    editor.rename(old, name)
    species, rate = editor.id("X"), editor.id("k")
    problem = problem_of(
        priors=[rate, species], model=si.Model(editor.text()), observe={"X": f"{rate} * {species}"}
    )
    assert check_round_trip(problem, tmp_path) == 1


def test_several_periods_need_version_2(tmp_path):
    base = problem_of(priors={"k": si.Uniform(0.1, 5), "sd_X": si.Uniform(0.1, 5)})
    periods = (
        Period(0, {"dose": number(2)}),
        Period(0.7, {"cell": number(8), "u": symbol("u") + symbol("k")}),
    )
    observables = {"X": replace(base.description.observables["X"], transformation="log10")}
    assert (
        check_round_trip(variant(base, experiments={"default": periods}, observables=observables), tmp_path)
        == 2
    )


@pytest.mark.parametrize(
    "prior",
    [
        si.Uniform(0, 5),
        si.Uniform(0.01, 5),
        si.LogUniform(0.01, 5),
        si.Normal(1, 2, 0.5, 4),
        si.LogNormal(0.5, 1),
        si.Laplace(1, 2),
        si.LogLaplace(0, 0.5),
        stats.norm(2, scale=3),
        stats.lognorm(0.5, scale=2),
        stats.gamma(2, scale=3),
    ],
)
def test_priors_keep_their_density_and_their_part_in_a_fit(tmp_path, prior):
    problem = problem_of(DATA.assign(X_sd=1), {"k": prior})
    again = si.Problem.load(path := problem.save(tmp_path))
    before, after = problem.space.priors[0], again.space.priors[0]
    if "version: 1" in path.read_text():  # version 2 cannot say where fits start
        assert again.space.start_quantile(0.3) == pytest.approx(problem.space.start_quantile(0.3))
    x = np.array([0.6, 1.5, 3])
    assert after.log_density(x) == pytest.approx(before.log_density(x))
    assert np.diff(after.log_shape(x)) == pytest.approx(np.diff(before.log_shape(x)))


@pytest.mark.parametrize(
    ("options", "said"),
    [({"noise": "box-draper"}, "BoxDraper"), ({"priors": {"k": stats.beta(2, 3)}}, "beta")],
)
def test_what_petab_cannot_express_is_said(tmp_path, options, said):
    with pytest.warns(UserWarning, match=said):
        path = problem_of(**options).save(tmp_path)
    assert said in path.read_text().splitlines()[0]
    assert not petab.v1.lint_problem(petab.v1.Problem.from_yaml(path))


def test_a_users_text_is_never_a_spreadsheet_formula(tmp_path):
    data = DOSES.rename(columns={"X": "=1+1"}).drop(columns="X_sd").assign(gel="@gel", series="+x")
    check_round_trip(problem_of(data, observe={"=1+1": "X"}, scale_per="gel"), tmp_path)
    cells = [cell for file in tmp_path.glob("*.tsv") for cell in file.read_text().split()]
    assert cells and not any(cell.startswith(("=", "@", "+x")) for cell in cells)


def test_nominal_values_are_replaced_and_sources_are_never_overwritten(tmp_path):
    path = write_petab(problem_of().description, tmp_path / "fit.yaml", {"k": 1 / 3, "sd_X": 0.7})
    description = read_petab(path)
    assert [p.nominal for p in description.parameters] == [1 / 3, 0.7]
    with pytest.raises(si.Error, match="is a source"):
        write_petab(description, path)


def test_files_beside_the_named_one_are_replaced_only_as_they_were_written(tmp_path):
    description, path = problem_of().description, tmp_path / "fit.yaml"
    for value in (0.1, 0.2):
        write_petab(description, path, {"k": value, "sd_X": 0.7})
    assert read_petab(path).parameters[0].nominal == 0.2
    (table := tmp_path / "fit_measurements.tsv").write_text("edited by hand")
    with pytest.raises(si.Error, match=r"also replace .*fit_measurements"):
        write_petab(description, path)
    assert table.read_text() == "edited by hand"
