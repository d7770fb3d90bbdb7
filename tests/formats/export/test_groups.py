"""Exports of problems with groups, censored values and references. All data are synthetic."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import roadrunner

import sbml_infer as si

MODEL = si.Model.from_antimony("species S = 10, P = 0; J: S => P; k * S; k = 1")
TIME, LINE, K = np.tile([1, 2, 4, 8.0], 2), np.repeat(["HeLa", "MCF-7"], 4), np.repeat([0.25, 0.5], 4)
LEFT = 10 * np.exp(-K * TIME)


def fitted(table, theta=(0.25, 0.5), **options):
    data = pd.DataFrame({"time": TIME, "line": LINE} | table)
    problem = si.Problem(MODEL, data, per={"k": "line"}, engine="roadrunner", **options)
    return si.Fit.at(problem, np.append(theta, problem.nominal[len(theta) :]))


def test_each_group_gets_a_model_that_gives_its_curve(tmp_path):
    fit = fitted({"S": LEFT, "S_sd": 0.1})
    for _ in range(2):  # an export may replace its own files
        fitted({"S": LEFT, "S_sd": 0.1}, (0.3, 0.6)).export(tmp_path / "fit.xml")
        fit.export(tmp_path / "fit.xml")
    fit.export(tmp_path / "alone.xml", group="MCF-7")
    rates = {"fit.xml": 1, "fit_HeLa.xml": 0.25, "fit_MCF_7.xml": 0.5, "alone.xml": 0.5}
    assert {file.name for file in tmp_path.iterdir()} == {*rates}
    for name, k in rates.items():
        course = roadrunner.RoadRunner((tmp_path / name).read_text()).simulate(times=[0, 2])
        assert course["[S]"][1] == pytest.approx(10 * np.exp(-2 * k), rel=1e-4)
    with pytest.raises(si.Error, match="Did you mean 'HeLa'"):
        fit.export(tmp_path / "other.xml", group="hela")
    (tmp_path / "other_HeLa.xml").write_text("mine")
    with pytest.raises(si.Error, match="would also replace"):
        fit.export(tmp_path / "other.xml")


def test_a_table_without_groups_does_not_stop_the_export_of_those_in_another(tmp_path):
    table = pd.DataFrame({"time": TIME, "S": LEFT, "S_sd": 0.1})
    tables = [si.Dataset(table.assign(line=LINE), per={"k": "line"}), table]
    problem = si.Problem(MODEL, tables, ["k"], engine="roadrunner")
    si.Fit.at(problem, np.array([0.3, 0.25, 0.5])).export(tmp_path / "fit.xml")
    rates = {file.name: roadrunner.RoadRunner(file.read_text())["k"] for file in tmp_path.iterdir()}
    assert rates == {"fit.xml": 0.3, "fit_HeLa.xml": 0.25, "fit_MCF_7.xml": 0.5}


def test_a_censored_value_is_listed_by_its_range(tmp_path):
    fit = fitted({"S": [*LEFT[:-1], "<0.5"], "S_sd": 0.1})
    table = pd.read_csv(fit.export(tmp_path / "points.csv", table="measurements"))
    np.testing.assert_equal(
        table[["measured", "lower", "upper", "residual"]].to_numpy()[-1], [np.nan, -np.inf, 0.5, 0]
    )


@pytest.mark.parametrize(("relative_to", "divisor"), [("series-max", 10 * np.exp(-0.5)), ("HeLa", 1)])
def test_relative_data_go_into_an_archive_but_not_into_petab(relative_to, divisor, tmp_path, monkeypatch):
    monkeypatch.setattr("sbml_infer.results.result.Result.report", lambda _, path: (path.touch(), path)[1])
    fit = fitted({"S": LEFT, "S_sd": 0.1}, relative_to=relative_to)
    with ZipFile(fit.export(tmp_path / "study.omex")) as archive:
        curve = pd.read_csv(archive.open("experiment_line_MCF_7.expected.csv"))
        assert "model_HeLa.xml" in archive.namelist() and "petab/problem.yaml" not in archive.namelist()
    assert curve.iloc[:, 1].tolist() == pytest.approx(10 * np.exp(-0.5 * curve["time"]) / divisor, rel=1e-3)
    with pytest.raises(si.Unsupported, match="relative_to"):
        fit.export(tmp_path / "problem.yaml")
