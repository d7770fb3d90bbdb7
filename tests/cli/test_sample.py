import pytest

import sbml_infer as si
from sbml_infer.cli import main
from tests.sampling import line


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
