import errno
import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.formats.runs.folder import Numbered
from tests.runs.cases import DATA, MODEL, PriorDraws, content, decay

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def steps(monkeypatch):
    """Lists the steps taken, and calls `steps.before[n]` once, ahead of the n-th."""

    class Steps(list):
        before: dict

    def step(self, subject, state, rng, spread):
        taken.before.pop(state[0] + 1, lambda: None)()
        taken.append(state[0] + 1)
        return original(self, subject, state, rng, spread)

    taken, original = Steps(), PriorDraws.step
    taken.before = {}
    monkeypatch.setattr(PriorDraws, "step", step)
    return taken


def stop_at(step, steps, problem, out, number=signal.SIGINT, method=PriorDraws(steps=5)):  # noqa: B008
    steps.before[step] = lambda: signal.raise_signal(number)
    with pytest.raises((KeyboardInterrupt, SystemExit)) as stop:
        run(method, problem, seed=1, out=out)
    steps.clear()
    return stop.value


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_result_loads_from_a_moved_folder_without_the_original_files(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "decay.ant").write_text(MODEL)
    DATA.to_csv(source / "data.csv", index=False)
    problem = si.Problem(source / "decay.ant", source / "data.csv", {"k": si.LogUniform(0.05, 5)})
    fit = si.fit(problem, method=si.Multistart(starts=3), out=source / "run")
    shutil.move(source / "run", tmp_path / "moved")
    shutil.rmtree(source)
    loaded = si.load(tmp_path / "moved")
    assert content(loaded, loaded.problem) == content(fit, problem)
    assert loaded.problem.log_likelihood(loaded.best) == fit.log_likelihood
    assert loaded.run.folder == str(tmp_path / "moved")


def test_the_same_call_returns_a_finished_run_and_a_larger_budget_extends_it(problem, tmp_path, steps):
    first = run(PriorDraws(steps=2), problem, out=tmp_path)
    assert content(run(PriorDraws(steps=2), problem, out=tmp_path), problem) == content(first, problem)
    extended = run(PriorDraws(steps=4), problem, out=tmp_path)
    assert steps == [1, 2, 3, 4]
    assert content(extended, problem) == content(
        run(PriorDraws(steps=4), problem, seed=first.run.seed), problem
    )
    assert json.loads((tmp_path / "run.json").read_text())["method"] == "PriorDraws(steps=4, rows=4)"


def test_real_methods_are_extended(problem, tmp_path):
    for steps in (200, 400):
        si.sample(problem, si.AdaptiveMetropolis(chains=2, steps=steps), start=[0.5, 2], out=tmp_path / "a")
        assert si.load(tmp_path / "a").steps[-1] == steps
    for tolerances in ([200], [200, 50]):
        method = si.AbcSmc(
            particles=50, tolerances=tolerances, distance=lambda a, b: 400 * ((a - b) ** 2).sum(-1)
        )
        draws = si.sample(problem, method, out=tmp_path / "b").draws
        assert tolerances[-1] / 4 < (problem.residuals(draws) ** 2).sum(axis=1).max() < tolerances[-1] * 1.001
    with pytest.raises(si.Error, match="the method was AdaptiveMetropolis and is now AbcSmc"):
        si.sample(problem, method, out=tmp_path / "a")
    with pytest.raises(si.Error, match=r"tolerances was \(200.0, 50.0\)"):
        si.sample(problem, replace(method, tolerances=[100, 50, 20]), out=tmp_path / "b")
    with pytest.raises(si.Error, match=r"AbcSmc\.distance is another function"):
        si.sample(problem, replace(method, distance=lambda a, b: abs(a - b).sum(-1)), out=tmp_path / "b")


@pytest.mark.parametrize(
    ("problem_change", "call_change", "message"),
    [
        ({"model": MODEL.replace("k * A", "k * A * A")}, {}, r"line \d+ of the problem's model was"),
        (
            {"data": DATA.replace(0.8, 0.9)},
            {},
            "value in row 3 of the problem's measurements was 0.8 and is now 0.9",
        ),
        ({"data": DATA[:-1]}, {}, "had 6 rows and now have 5"),
        ({"data": DATA.assign(A_sd=0.1)}, {}, "was 0.05 and is now 0.1"),
        ({"k": si.LogUniform(0.05, 50)}, {}, r"\['k'\].prior.upper was 5(.0)? and is now 50"),
        ({"A": None}, {}, "'A' is no longer in the problem's parameters"),
        ({"engine": "roadrunner"}, {}, "engine was 'auto' and is now 'roadrunner'"),
        ({}, {"method": PriorDraws(rows=5)}, "PriorDraws.rows was 4 and is now 5"),
        ({}, {"method": PriorDraws(steps=2)}, "steps was 3 and is now 2, but a budget can only grow"),
        ({}, {"seed": 2}, "the seed was 1 and is now 2"),
        ({}, {"start": [0.3, 2]}, "the start"),
    ],
)
def test_a_change_is_refused_by_name_and_nothing_is_lost(
    problem, tmp_path, problem_change, call_change, message
):
    call = {"method": PriorDraws(), "seed": 1, "out": tmp_path}
    run(subject=problem, **call)
    before = files(tmp_path)
    with pytest.raises(si.Error, match=message):
        run(subject=decay(**problem_change) if problem_change else problem, **call | call_change)
    assert files(tmp_path) == before


def test_a_script_that_starts_from_an_unseeded_result_resumes_and_is_told(problem, tmp_path):
    first, second = (run(PriorDraws(), problem, run(PriorDraws(), problem), out=tmp_path) for _ in range(2))
    assert np.array_equal(first.theta, second.theta)
    assert "began from another start" in second.summary()


@pytest.mark.parametrize(
    ("number", "kind"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_an_incomplete_result_and_the_same_call_resumes(
    problem, tmp_path, steps, number, kind
):
    stop = stop_at(3, steps, problem, tmp_path, number)
    assert type(stop) is kind and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert len(stop.result.theta) == 17 and stop.result.summary().startswith("Incomplete")
    resumed = run(PriorDraws(steps=5), problem, out=tmp_path)
    assert steps == [3, 4, 5]
    assert content(resumed, problem) == content(run(PriorDraws(steps=5), problem, seed=1), problem)


def lost_sigterm():
    with suppress(SystemExit):  # as in a finaliser
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(("step", "taken"), [(2, [1, 2]), (5, [1, 2, 3, 4, 5])])
def test_a_sigterm_whose_exception_is_lost_still_ends_the_program(problem, steps, step, taken):
    steps.before[step] = lost_sigterm
    with pytest.raises(SystemExit) as stop:
        run(PriorDraws(steps=5), problem)
    assert steps == taken and stop.value.code == 143


@pytest.mark.parametrize(("echo", "taken"), [(60, [1, 2]), (-1, [1])])
def test_a_second_sigterm_counts_unless_it_is_an_echo(problem, steps, monkeypatch, echo, taken):
    monkeypatch.setattr("sbml_infer.runs.termination.ECHO", echo)
    steps.before[2] = lambda: (lost_sigterm(), signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        run(PriorDraws(steps=5), problem)
    assert steps == taken


def test_at_a_prompt_ctrl_c_returns_the_result(problem, steps, monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    steps.before[2] = lambda: signal.raise_signal(signal.SIGINT)
    result = run(PriorDraws(), problem)
    assert len(result.theta) == 9 and not result.run.complete


def test_a_second_run_cannot_write_into_a_live_folder(problem, tmp_path, steps):
    def intrude():
        with pytest.raises(si.Error, match="Another process is writing"):
            run(PriorDraws(), problem, out=tmp_path)

    steps.before[2] = intrude
    assert run(PriorDraws(), problem, out=tmp_path).run.complete and not steps.before


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(problem, tmp_path, steps, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    def intrude():
        with pytest.raises(si.Error, match=r"If its run has ended, delete .*\.running"):
            run(PriorDraws(), problem, out=tmp_path)

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    (tmp_path / ".lock").touch()  # as in a folder that was copied here
    steps.before[2] = intrude
    assert run(PriorDraws(), problem, out=tmp_path).run.complete and not steps.before
    assert not (tmp_path / ".running").exists()


def test_a_full_disk_is_a_clear_error_and_keeps_the_last_checkpoint(
    problem, tmp_path, steps, save_every_step, monkeypatch
):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as disk:
        steps.before[3] = lambda: disk.setattr(os, "fsync", full)
        with pytest.raises(si.Error, match=r"No space left.*last checkpoint is kept"):
            run(PriorDraws(steps=5), problem, out=tmp_path)
    assert not list(tmp_path.glob("*.partial"))
    steps.clear()
    run(PriorDraws(steps=5), problem, out=tmp_path)
    assert steps == [3, 4, 5]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(problem, tmp_path, steps, save_every_step, capsys):
    stop_at(4, steps, problem, tmp_path)
    os.truncate(tmp_path / "checkpoint.zip", 500)
    resumed = run(PriorDraws(steps=5), problem, out=tmp_path)
    assert steps == [3, 4, 5] and "checkpoint.zip is damaged" in capsys.readouterr().err
    assert content(resumed, problem) == content(run(PriorDraws(steps=5), problem, seed=1), problem)


def test_damage_with_nothing_to_go_back_to_is_an_error(problem, tmp_path):
    run(PriorDraws(), problem, out=tmp_path)
    os.truncate(tmp_path / "checkpoint.zip", 500)
    with pytest.raises(si.Error, match=r"checkpoint\.zip is damaged"):
        run(PriorDraws(steps=5), problem, out=tmp_path)


def test_a_damaged_result_is_not_loaded_and_is_made_again(problem, tmp_path):
    fit = si.fit(problem, si.Multistart(starts=2), out=tmp_path)
    os.truncate(tmp_path / "result.zip", 500)
    with pytest.raises(si.Error, match=r"result\.zip is damaged"):
        si.load(tmp_path)
    si.fit(problem, si.Multistart(starts=2), out=tmp_path)
    assert si.load(tmp_path).best.equals(fit.best)


def test_other_files_are_never_overwritten(problem, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(si.Error, match="would be overwritten"):
        run(PriorDraws(), problem, out=tmp_path)
    with pytest.raises(si.Error, match="Cannot use"):
        run(PriorDraws(), problem, out=tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_numbered_folder_is_that_of_the_same_run_or_a_new_one(problem, tmp_path):
    out = Numbered(tmp_path / "fit")
    folders = [run(PriorDraws(), problem, seed=seed, out=out).run.folder for seed in (1, 2, 1, 2)]
    assert [Path(folder).name for folder in folders] == ["fit", "fit-2", "fit", "fit-2"]


def test_a_result_of_the_program_s_own_class_loads(problem, tmp_path):
    result = run(PriorDraws(), problem, out=tmp_path)
    loaded = si.load(tmp_path)
    assert type(loaded) is type(result) and content(loaded, loaded.problem) == content(result, problem)


def test_what_is_not_a_run_folder_of_ours_is_named(tmp_path):
    with pytest.raises(si.Error, match="not a run folder"):
        si.load(tmp_path)
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(si.Error, match=r"format 99.*Upgrade"):
        si.load(tmp_path)


@pytest.mark.parametrize("file", ["result.zip", "checkpoint.zip"])
@pytest.mark.parametrize(
    "change", [{"A": None}, {"data": DATA.replace(0.8, 0.9)}, {"data": DATA.assign(A_sd=0.1)}]
)
def test_a_file_from_another_problem_is_refused(problem, tmp_path, file, change):
    for name, one in (("ours", problem), ("theirs", decay(**change))):
        si.fit(one, si.Multistart(starts=2), seed=1, out=tmp_path / name)
    (tmp_path / "ours" / "result.zip").unlink()
    shutil.copy(tmp_path / "theirs" / file, tmp_path / "ours")
    with pytest.raises(si.Error, match="belongs to another problem"):
        si.load(tmp_path / "ours")
    with pytest.raises(si.Error, match="belongs to another problem"):
        si.fit(problem, si.Multistart(starts=4), out=tmp_path / "ours")
