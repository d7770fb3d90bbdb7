import json
import signal
import sys
from unittest import mock

import pytest

import sbml_infer as si
from sbml_infer.cli import main
from tests.runs.cases import DATA, MODEL

FIT = ["fit", "decay.ant", "data.csv", "--estimate", "k=0.05:5", "--method", "multistart", "--starts", "3"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, no_report):
    def command(*options):
        with pytest.raises(SystemExit) as end:
            main([*FIT, *options])
        return end.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "decay.ant").write_text(MODEL)
    DATA.to_csv("data.csv", index=False)
    return command


def test_a_command_makes_a_folder_and_finds_it_again(command, tmp_path):
    _, first, told = command("--json", "--seed", "5")
    [folder] = tmp_path.glob("fit-*")
    assert str(folder) in told and json.loads(first)["run"]["seed"] == si.load(folder).run.seed == 5
    _, second, told = command("--json", "--seed", "5")
    assert second == first and "already finished" in told
    code, _, told = command("--seed", "6", "--quiet", "--start", str(folder))
    assert code == 0 and "Saving" not in told
    assert si.load(f"{folder}-2").run.start == f"the result in {folder.name}"


def test_ctrl_c_prints_what_there_is(command, monkeypatch):
    def step(self, subject, state, *rest):
        if state.starts:
            signal.raise_signal(signal.SIGINT)
        return original(self, subject, state, *rest)

    original = si.Multistart.step
    monkeypatch.setattr(si.Multistart, "step", step)
    code, printed, told = command("--out", "run", "--starts", "100000")
    assert code == 130 and printed.startswith("Incomplete") and "saved in" in told


def test_mistakes_with_a_cluster_get_one_message(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    for options, message in ([], "needs Dask"), (["--workers", "2"], "Give one"):
        code, _, told = command("--scheduler", "unused", *options)
        assert code == 2 and message in told


@pytest.mark.parametrize("name", ["fit", "profile", "sensitivity"])
def test_a_command_loads_its_run_folder_once(command, name, monkeypatch):
    command("--out", "run")
    monkeypatch.setattr(si, "load", load := mock.Mock(wraps=si.load))
    with pytest.raises(SystemExit, match="0"):
        main([name, "run", "--out", "next"])
    assert load.call_count == 1 and si.load("next" if name == "fit" else "next/fit").run.start.endswith("run")


def test_a_time_limit_prints_what_there_is(command):
    command("--out", "run")
    code, printed, told = command("--out", "run", "--starts", "1000000", "--time-limit", "0.3")
    assert code == 0 and printed.startswith("Incomplete") and "saved in" in told
    code, _, told = command("--time-limit", "0")
    assert code == 2 and "--time-limit" in told
