"""The options for groups, limits, relative data and several tables, as a command takes them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.cli import main

TIME, DOSE = np.array([1, 2, 4.0]), np.array([1, 2, 3.0])
LEFT = 10 * np.exp(-0.5 * TIME)


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.ant").write_text("species S = 10, P = 0; S => P; k * u * S; k = 0.5; u = 1")
    with pd.ExcelWriter("synthetic.xlsx", engine="openpyxl") as book:
        course = pd.DataFrame({"time": TIME, "line": "a", "S": [6, 4, "BLQ"]})
        course.to_excel(book, sheet_name="course", index=False)
        pd.DataFrame({"dose": DOSE, "P": [1, 1.4, 1.5]}).to_excel(book, sheet_name="doses", index=False)
    pd.DataFrame({"time": TIME, "S": [7, 3, 1]}).to_csv("cells.csv", index=False)

    def run(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(["check", *line.split(), "--engine", "roadrunner", "--json"])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed.err if code else json.loads(printed.out)

    return run


def test_each_sheet_and_file_has_its_own_options(check):
    answer = check(
        "model.ant synthetic.xlsx cells.csv --sheet course --sheet doses --set sd_S=0.5 --set sd_P=0.1 "
        "--per course:k=line --limit course:S=2:9 --noise course:student:3 --noise cells:S=binomial:10 "
        "--time doses:2 --set doses:u=dose --relative-to doses:P=dose=1"
    )
    course, made = stats.t(3, LEFT, 0.5), 1 - np.exp(-DOSE)
    expected = course.logpdf([6, 4, 0])[:2].sum() + course.logcdf(2)[2]
    expected += stats.norm.logpdf([1, 1.4, 1.5], made / made[0], 0.1).sum()
    expected += stats.binom.logpmf([7, 3, 1], 10, LEFT / 10).sum()
    assert [parameter["id"] for parameter in answer["parameters"]] == ["k_a", "correction_P"]
    assert answer["log_likelihood"] == pytest.approx(expected, rel=1e-4)


def test_a_petab_problem_is_changed_from_the_command_line(check):
    table = pd.DataFrame({"time": TIME, "S": [7, 3, 1], "P": 5})
    si.Problem("model.ant", table, ["k"]).save("petab")
    answer = check("petab/problem.yaml --set k=0.4 --set sd_S=2 --estimate u=0.5:3 --drop obs_P")
    assert [(x["id"], x["prior"]) for x in answer["parameters"]] == [("u", "log-uniform from 0.5 to 3")]
    expected = stats.norm.logpdf(table["S"], 10 * np.exp(-0.4 * TIME), 2).sum()
    assert answer["log_likelihood"] == pytest.approx(expected, rel=1e-4)
    assert "--limit is for a model and a table" in check("petab/problem.yaml --limit 1", 2)
    assert "both --set and --estimate" in check("petab/problem.yaml --set k=1 --estimate k", 2)
