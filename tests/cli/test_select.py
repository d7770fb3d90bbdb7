"""`select`, ABC under `sample`, and `demo`'s options, on synthetic data."""

import json

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.cli import main

FILES = "first.ant zeroth.ant data.csv --estimate k=uniform:0:2"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first.ant").write_text("decay: X => ; k * X; X = 20; k = 1")
    (tmp_path / "zeroth.ant").write_text("decay: X => ; k * X / (X + 0.1); X = 20; k = 1")
    rows = [f"{time},{20 * np.exp(-0.5 * time):.3f},1" for time in range(1, 7)]
    (tmp_path / "data.csv").write_text("\n".join(["time,X,X_sd", *rows]))


def command(line, capsys, code=0):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    printed = capsys.readouterr()
    assert (stop.value.code or 0) == code, printed.err
    return printed.err if code else printed.out


def test_select_gives_the_evidence_of_a_quadrature(capsys):
    options = "--particles 256 --error 0.5 --evaluations 90000 --no-sensitivity"
    assert json.loads(command(f"select {FILES} {options} --seed 1 --out run --json", capsys))
    choice, rates, times = si.load("run"), np.linspace(0, 2, 4001), np.arange(1, 7)
    misfit = ((20 * np.exp(-np.outer(rates, times)) - 20 * np.exp(-0.5 * times)) ** 2).sum(axis=1)
    truth = np.log(np.exp(-misfit / 2).mean()) - 3 * np.log(2 * np.pi)
    assert choice.winner == "first"
    assert choice.log_evidence["first"] == pytest.approx(truth, abs=4 * choice.log_evidence_errors["first"])
    assert "particles=256, sensitivity=False" in choice.run.method
    assert "error=0.5, evaluations=90000" in choice.run.method


def test_both_readings_by_abc(capsys):
    options = "--reading both --particles 30 --tolerances 9,5 --simulations 5000 --no-simulate-noise"
    printed = command(
        f"select first.ant data.csv --estimate k=uniform:0:2 {options} --seed 1 --out run", capsys
    )
    assert "first (stochastic)" in printed and "ABC-SMC at tolerance 5" in printed
    assert "noise=False" in si.load("run").run.method


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"select {FILES} --tolerances 3", "--tolerances does not apply to --method flow"),
        (f"select {FILES} --method abc-smc --error 0.1", "--error does not apply"),
        (f"select {FILES} --method abc-smc --tolerances 3,big", "'big' is not a number"),
        (f"select {FILES} --method abc-smc --tolerances 3,5", "numbers that fall"),
        (f"select {FILES} --method tempering --steps 0", "steps=0"),
        (f"select {FILES} --method smc --reading stochastic", "no likelihood"),
        ("sample first.ant data.csv --method abc-mcmc --tolerance 3,2", "give a number"),
        ("demo jakstat --full", "--full does not apply"),
        ("demo erbb1 --particles 10", "--particles does not apply"),
        ("demo jakstat --engine fast", "not an engine"),
    ],
)
def test_mistakes_get_a_message(line, message, capsys):
    assert message in command(line, capsys, code=2)
