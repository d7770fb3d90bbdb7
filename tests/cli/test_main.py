import io
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from sbml_infer.cli import main
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.studies.files import MODELS

MODEL = "species X = 1; X -> ; k * X; Y = 0; Y' = unseen * X; k = 2; unseen = 1; unused = 3"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.ant").write_text(MODEL)
    (tmp_path / "data.csv").write_text("time,X,X_sd\n0,1,0.5\n1,0.2,0.5\n")

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return call


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sbml_infer", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "simulate" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "libsbml", "scipy", "matplotlib", "petab"}


def test_simulate_prints_csv_or_json(run):
    code, out, _ = run("simulate model.ant --until 2 --points 3 --output X --output=-X --set k=1")
    header, *rows = out.splitlines()
    assert (code, header) == (0, "time,X,'-X")
    assert [float(row.split(",")[1]) for row in rows] == pytest.approx([1, 1 / math.e, math.e**-2], rel=1e-4)
    course = json.loads(run("simulate model.ant --times 0.5 --json")[1])
    assert course == {"time": [0.5], "X": [pytest.approx(1 / math.e, rel=1e-4)]}


def test_simulate_writes_a_table_or_a_plot(run, tmp_path):
    assert run("simulate model.ant --out x.tsv")[:2] == run("simulate model.ant --out x.svg")[:2] == (0, "")
    assert (tmp_path / "x.tsv").read_text().startswith("time\tX\n0.0\t1.0\n")
    assert ">X</text>" in (tmp_path / "x.svg").read_text()


def test_check_lists_what_a_model_can_estimate(run):
    listed = json.loads(run("check model.ant --json")[1])["estimable"]
    assert {row["id"]: row["value"] for row in listed}.items() >= {"k": 2, "X": 1, "unused": 3}.items()
    assert "initial value of a species" in run("check model.ant")[1]


def test_check_gives_the_likelihood_and_the_parameters_without_effect(run):
    command = "check model.ant data.csv --estimate k=normal:1:3 --estimate un* --estimate X=0.5:2"
    found = json.loads(run(f"{command} --engine roadrunner --json --save saved")[1])
    expected = -math.log(2 * math.pi * 0.25) - (0.2 - math.exp(-2)) ** 2 / 0.5
    assert found["log_likelihood"] == pytest.approx(expected, abs=1e-4)
    assert (found["engine"], found["data_points"]) == ("roadrunner", 2)
    assert sorted(found["no_effect"]) == ["unseen", "unused"]
    assert found["parameters"][0] == {"id": "k", "nominal": 2, "prior": "normal(1, 3) from -inf to inf"}
    assert "no effect: un" in run("check saved/problem.yaml --engine roadrunner")[1]


@pytest.mark.parametrize(
    ("estimates", "idle"),
    [
        ("--estimate leak=1e-12:1", []),
        ("--estimate leak=1e-12:1e-10", ["leak"]),
        ("--estimate leak=1e-12:1e-10 --estimate gain=1:1e20", []),
    ],
)
def test_a_parameter_that_is_only_small_at_its_nominal_value_has_an_effect(run, estimates, idle):
    Path("leaky.ant").write_text("species X = 1; X -> ; (2 + gain * leak) * X; leak = 1e-11; gain = 1")
    assert json.loads(run(f"check leaky.ant data.csv {estimates} --json")[1])["no_effect"] == idle


def test_rival_models_take_the_estimates_that_they_have(run, capsys):
    Path("rival.ant").write_text("species X = 1; X -> ; k * X^n; k = 2; n = 2")
    files = [Path(name) for name in ("model.ant", "rival.ant", "data.csv")]
    problems = ProblemSource(files, estimate=["k", "n=1:3", "unu*"]).load_each()
    ids = {name: problem.parameter_ids for name, problem in problems.items()}
    assert ids == {"model": ["k", "unused"], "rival": ["k", "n"]}
    assert capsys.readouterr().err.count("Estimated parameters (2)") == 2


def test_check_says_why_there_is_no_likelihood(run):
    out = run("check model.ant data.csv --observe X=X-1 --noise X=lognormal --engine roadrunner")[1]
    assert "the model gives 0 for X at time 0" in out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check lost.xml", "lost.xml"),
        ("check lost.yaml", "lost.yaml"),
        ("check model.ant lost.csv", "lost.csv"),
        ("check data.csv", "a model followed by one table"),
        ("check model.ant --estimate k", "a model followed by one table"),
        ("check problem.yaml --scale-per gel", "--scale-per is for a model and a table"),
        ("check model.ant data.csv --estimate K", "Did you mean 'k'"),
        ("check model.ant data.csv --estimate k=3", "LOW:HIGH"),
        ("check model.ant data.csv --estimate k=0,1:3", "'0,1' is not a number"),
        ("check model.ant data.csv --set k", "NAME=VALUE"),
        ("check model.ant data.csv --set k=1 --set k=2", "twice"),
        ("check model.ant data.csv --noise normal --noise laplace", "once"),
        ("simulate model.ant --output x", "Did you mean 'X'"),
        ("simulate model.ant --until 0", "after 0"),
        ("simulate model.ant --out model.ant", "--out writes"),
        ("simulate model.ant --out nowhere/x.csv", "nowhere"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(run, command, message):
    code, out, err = run(command)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_a_broken_roadrunner_gets_a_remedy():
    script = "import sys; sys.modules['roadrunner'] = None; from sbml_infer.cli import main; main()"
    ended = subprocess.run(
        [sys.executable, "-c", script, "simulate", MODELS / "erk.xml"], capture_output=True, text=True
    )
    assert ended.returncode == 2 and "pip install --force-reinstall libroadrunner" in ended.stderr


def test_output_survives_a_windows_code_page(run, tmp_path, monkeypatch):
    (tmp_path / "greek.csv").write_text("time,TNF\u03b1\n0,1\n1,0.2\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run("check model.ant greek.csv --observe TNF\u03b1=X --engine roadrunner")[0] == 0
    console.flush()
    assert rb"TNF\u03b1" in console.buffer.getvalue()
