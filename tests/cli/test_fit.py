import json

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.cli import main
from sbml_infer.report.catalog import plots_of

PROBLEM = ["decay.ant", "synthetic.csv", "--estimate", "k*=0.01:10"]
RIVALS = ["decay.ant", "source.ant", *PROBLEM[1:]]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sbml_infer.results.result.Result.report", lambda _, path: path)
    (tmp_path / "decay.ant").write_text("S -> ; k * S; S = 1; k = 1")
    (tmp_path / "source.ant").write_text("S -> ; k * S; -> S; k0; S = 1; k = 1; k0 = 0.1")
    times = np.arange(1, 13) / 3
    values = np.exp(-0.6 * times) + 0.01 * np.random.default_rng(0).normal(size=12)
    rows = (f"{t},{y},0.01" for t, y in zip(times, values, strict=True))
    (tmp_path / "synthetic.csv").write_text("\n".join(["time,S,S_sd", *rows]))

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main([*arguments, "--json", "--quiet", "--seed", "1", "--workers", "1"])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed.err if code else json.loads(printed.out)

    return run


def table(answer):
    return next(iter(answer["tables"].values()))


def drawn(result):
    """The names of the result's plots, each of which has to draw something."""
    names = list(plots_of(result))
    assert all(result.plot(name).axes[0].has_data() for name in names)
    return set(names)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--descents 9 --repeats 2", "Search(descents=9, repeats=2"),
        ("--method multistart --starts 3", "Multistart(starts=3"),
        ("--method annealing --populations 1", "populations=1"),
        ("--method evolution --generations 2", "generations=2"),
        ("--method cma-es --generations 2", "CmaEs("),
    ],
)
def test_fit_runs_each_method(command, options, settings):
    answer = command("fit", *PROBLEM, *options.split())
    assert table(answer)["k"]["lower"] < 0.6 < table(answer)["k"]["upper"] < 0.65
    assert settings in answer["run"]["method"]


def test_a_larger_budget_extends_a_fit(command):
    first = command("fit", *PROBLEM, "--descents", "4", "--out", "run")
    second = command("fit", *PROBLEM, "--descents", "12", "--out", "run")
    assert "4 descents" in " ".join(first["verdict"]) and "12 descents" in " ".join(second["verdict"])


def test_analyses_begin_from_a_stored_fit_and_are_stored_with_their_plots(command):
    expected = table(command("fit", *PROBLEM, "--out", "run"))["k"]
    profile = command(
        "profile", *PROBLEM, "--start", "run", "--parameter", "k", "--level", "0.5", "--out", "p"
    )
    assert expected["lower"] < table(profile)["k"]["lower"] < expected["estimate"]
    bootstrap = command("bootstrap", *PROBLEM, "--start", "run", "--replicates", "200", "--out", "b")
    assert table(bootstrap)["k"]["lower"] == pytest.approx(expected["lower"], rel=0.01)
    assert table(command("sensitivity", *PROBLEM, "--start", "run"))["k"]["S"] < -0.3
    sobol = command("sensitivity", *PROBLEM, "--sobol", "256", "--out", "s")
    assert table(sobol)["k"]["S"] == pytest.approx(1, abs=0.05)
    assert drawn(si.load("run")) >= {"curves", "residuals", "waterfall", "spectrum"}
    assert "profiles" in drawn(si.load("p")) and "replicates" in drawn(si.load("b"))
    assert "indices" in drawn(si.load("s")) and "sensitivities" in drawn(si.sensitivity(si.load("run")))


def test_compare(command):
    assert table(command("compare", *RIVALS, "--out", "c"))["decay"]["BIC weight"] > 0.5
    assert "criteria" in drawn(si.compare({name: si.load(f"c/{name}") for name in ("fit-1", "fit-2")}))
    with pytest.raises(si.Error, match="one of the runs in it: fit-1, fit-2"):
        si.load("c")
    assert (
        "decay is not rejected"
        in command("compare", *RIVALS, "--replicates", "19", "--out", "c")["verdict"][0]
    )
    assert "null_distribution" in drawn(si.load("c"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", *PROBLEM, "--starts", "3"], "--starts does not apply"),
        (["profile", *PROBLEM, "--parameter", "K"], "Did you mean 'k'"),
        (["profile", *PROBLEM, "--level", "95"], "give 0.95"),
        (["compare", *PROBLEM], "two or more"),
        (["profile", "runn"], "no file or folder runn"),
        (["fit", *PROBLEM, "--relative-to", "line=WT,time=0"], "Name the observable"),
        (["compare", "source.ant", "decay.ant", *PROBLEM[1:], "--test"], "not nested"),
    ],
)
def test_mistakes_get_a_message(command, arguments, message):
    assert message in command(*arguments, code=2)


def test_a_default_fit_can_be_told_to_go_on(command):
    first = command("fit", *PROBLEM, "--out", "run")
    second = command("fit", *PROBLEM, "--descents", "400", "--repeats", "999", "--out", "run")
    assert second["run"]["evaluations"] > first["run"]["evaluations"]
