import json

import pytest

import sbml_infer as si
from sbml_infer.cli import main
from tests.methods.mcmc import line


@pytest.fixture
def sample(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = line.problem().save(tmp_path / "line")

    def run(options):
        with pytest.raises(SystemExit) as stop:
            main(["sample", str(problem), "--quiet", "--seed", "1", "--out", "run", *options.split()])
        return stop.value.code, capsys.readouterr()

    return run


def test_a_fixed_run_takes_its_settings(sample):
    code, printed = sample("--method metropolis --chains 3 --steps 400 --warmup 100 --thin 5 --until steps")
    assert code == 0
    assert "NOT CONVERGED" in printed.out
    assert si.load("run").chains.shape == (3, 60, 2)


def test_the_stopping_rule_can_judge_predictions(sample):
    code, printed = sample("--method metropolis --until predictions --rhat 1.2 --ess 50")
    assert code == 0
    assert "Converged on the predictions" in printed.out
    assert "R-hat below 1.2, effective sample size 50" in printed.out


def test_tempering_gives_the_evidence(sample):
    _, printed = sample("--method tempering --temperatures 6 --steps 1200 --noise box-draper")
    assert "6 temperatures" in printed.out
    assert "Log evidence" in printed.out


@pytest.mark.parametrize(
    "options", ["--temperatures 5", "--until steps --rhat 1.1", "--chains 0", "--method abc-smc --rhat 1.1"]
)
def test_an_option_that_cannot_work_is_refused(sample, options):
    code, printed = sample(options)
    assert code == 2
    assert options.split()[-2].strip("-") in printed.err


def test_a_run_folder_stands_for_its_problem_and_predicts(tmp_path, monkeypatch, capsys):
    def command(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert stop.value.code == code
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(si.Result, "report", lambda _, path: path)
    (tmp_path / "ramp.ant").write_text("x' = k; x = 0; k = 1")
    (tmp_path / "data.csv").write_text("time,x,x_sd\n1,2,0.1\n")
    command("fit ramp.ant data.csv --estimate k=uniform:0:10 --out fitted --seed 1")
    assert "in place of the problem" in command("profile fitted --out fitted", 2).err
    assert "estimate,lower,upper" in command("predict fitted --times 3").out
    command("sample fitted --out sampled --seed 1")
    assert si.load("sampled").run.start == "the result in fitted"
    bands = json.loads(command("predict sampled --times 3 --set x=1 --level 0.6827 --json").out)
    # The slope is normal, with a mean of 2 and an SD of 0.1, and worth 400 draws or more.
    found = [bands[name][0] for name in ("credible lower", "median", "credible upper")]
    assert found == pytest.approx([6.7, 7, 7.3], abs=4 * 1.5 * 0.3 / 400**0.5)
