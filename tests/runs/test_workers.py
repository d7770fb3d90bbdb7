import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import sbml_infer as si
from sbml_infer import host
from sbml_infer.api.runs import run
from sbml_infer.engines.roadrunner import guard
from sbml_infer.engines.roadrunner.guard import Guard, Solvers
from sbml_infer.engines.task import Rows, Status
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.runs.cores import Cores, local_count
from tests.runs.cases import DATA, PriorDraws, content, decay
from tests.runs.faulty import CRASH, CTRL_C, DIE_ONCE, HANG, PROCESS_ID, Faulty

ROOT = Path(__file__).parents[2]


def solve(tmp_path, rows, count=1):
    engine = Guard(partial(Faulty, tmp_path / "marker"), (1, 1), np.ones(1), Solvers(count))
    solution = engine.solve(Rows(np.array(rows)[:, None]), Tolerances(1e-6, 1e-9, patience=1))
    return solution.values.ravel(), solution.status


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_crash_or_a_hang_costs_its_row_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "SHORTEST_LIMIT", 1.0)
    monkeypatch.setattr(guard, "PATIENCE", 0)
    values, status = solve(tmp_path, [1, CRASH, 2, HANG, 3])
    np.testing.assert_array_equal(values, [2, np.nan, 4, np.nan, 6])
    assert status.tolist() == [0, Status.CRASHED, 0, Status.CRASHED, 0]


def test_a_stop_does_not_wait_for_the_blocks_of_other_threads():
    problem, started, finished = decay(engine="batch"), threading.Event(), []

    def work(subject, block):
        if not block:
            started.wait(60)
            raise SystemExit
        started.set()
        for _ in range(300):
            subject.log_likelihood(np.tile(subject.nominal, (2, 1)))
            time.sleep(0.01)
        finished.append(block)

    with pytest.raises(SystemExit), Cores(problem, 2) as cores:
        cores.spread(work, [0, 1])
    assert not finished and np.isfinite(problem.log_likelihood(np.tile(problem.nominal, (2, 1)))).all()


def test_a_process_killed_from_outside_costs_nothing(tmp_path):
    values, status = solve(tmp_path, [1, DIE_ONCE, 2])
    assert (tmp_path / "marker").exists() and values.tolist() == [2, 2 * DIE_ONCE, 4] and not status.any()


def test_a_solver_leaves_ctrl_c_to_its_parent(tmp_path):
    """Without process groups, the solver gets the signal too. Its row must not count as a crash."""
    assert not solve(tmp_path, [1, CTRL_C])[1].any()


@pytest.mark.slow
def test_a_large_call_is_shared_among_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "SHORTEST_CHUNK", 1e-12)
    seen = set()
    wait_for(lambda: seen.update(solve(tmp_path, [PROCESS_ID] * 4, count=2)[0]) or len(seen) >= 2)
    assert os.getpid() not in seen


def test_roadrunner_gives_the_same_bits_in_a_process_and_is_handed_back():
    problem = decay(engine="roadrunner")
    own = problem.engine.reference
    result = run(PriorDraws(), problem, seed=1, workers=1)
    assert problem.engine.reference is own
    assert np.array_equal(result.values, problem.log_likelihood(result.theta))
    assert content(run(PriorDraws(), problem, seed=1, workers=2), problem) == content(result, problem)


@pytest.mark.parametrize("count", [1, 2])
def test_blocks_run_on_as_many_threads_as_asked_for(problem, count):
    together, before = threading.Barrier(count, timeout=60), problem.engine.threads

    def block(target, _):
        together.wait()
        return threading.get_ident(), target.engine.threads

    with Cores(problem, count) as cores:
        assert problem.engine.threads == count
        threads, shares = zip(*cores.spread(block, range(4)), strict=True)
    assert len(set(threads)) == count and set(shares) == {1} and problem.engine.threads == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_the_default_respects_affinity(problem):
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(allowed)})
        assert local_count(None, problem) == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1600000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_default_respects_a_container_quota(problem, files, count, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert local_count(None, problem) == count


@pytest.mark.slow
def test_stochastic_runs_are_counted_stored_and_the_same_on_two_workers(tmp_path, no_report):
    model = "J: A -> ; k * A; A = 200; k = 0.5"
    target = si.Stochastic(decay(model, DATA.assign(A=100 * DATA["A"], A_sd=5), A=None))
    sample = partial(si.sample, target, si.AbcSmc(particles=50, tolerances=[300, 50]), seed=1)
    one, two = sample(workers=1), sample(workers=2, out=tmp_path)
    assert one.run.evaluations >= 50 and content(one, target) == content(two, target)
    assert isinstance(si.load(tmp_path).problem, si.Stochastic)


HANGING_SCRIPT = """
import functools, sys, numpy
from sbml_infer.engines.roadrunner.guard import Guard, Solvers
from sbml_infer.engines.task import Rows
from sbml_infer.engines.tolerances import Tolerances
from tests.runs.faulty import HANG, Faulty
build = functools.partial(Faulty, sys.argv[1])
Guard(build, (1, 1), numpy.array([HANG]), Solvers(1)).solve(Rows(numpy.ones((1, 1))), Tolerances(1e-6, 1e-9))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a hung solver ends at its time limit")
def test_a_hung_solver_does_not_outlive_a_killed_parent(tmp_path):
    marker = tmp_path / "marker"
    with subprocess.Popen([sys.executable, "-c", HANGING_SCRIPT, marker], cwd=ROOT) as parent:
        try:
            wait_for(lambda: marker.exists() and marker.read_text())
            solver = psutil.Process(int(marker.read_text()))
        finally:
            parent.kill()

    def has_ended():
        try:
            return solver.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)


UNGUARDED_SCRIPT = """
import sys, sbml_infer as si
from tests.runs.cases import decay
print("started", flush=True)
method = si.AdaptiveMetropolis(chains=2, steps=10**7)
si.sample(decay(engine="roadrunner"), method, start=[0.5, 2], out=sys.argv[1], workers=2)
print("went on")
"""


@pytest.mark.slow
def test_a_script_without_a_main_guard_locks_its_folder_opens_no_port_and_saves_on_sigterm(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    out, environment = tmp_path / "run", os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, script, out], env=environment, stdout=subprocess.PIPE) as parent:
        try:
            wait_for((out / "checkpoint.previous.zip").exists)
            with pytest.raises(si.Error, match="Another process"):
                run(PriorDraws(), decay(), out=out)
            family = [process := psutil.Process(parent.pid), *process.children()]
            assert len(family) > 1 and not any(member.net_connections() for member in family)
            parent.terminate()
            assert parent.communicate(timeout=120)[0] == b"started\n"
        finally:
            parent.kill()
    assert parent.returncode == 128 + signal.SIGTERM
    posterior = si.load(out)
    assert not posterior.run.complete and len(posterior.draws) > 2
    assert "Incomplete" in (out / "report.html").read_text()


@pytest.mark.slow
def test_a_hang_in_roadrunner_costs_its_row_and_not_the_run(monkeypatch):
    monkeypatch.setattr(guard, "SHORTEST_LIMIT", 2.0)
    # A reaches 0 at time 2 / k, and from then on events pile up in RoadRunner's queue without end.
    model = "A' = -k; A = 2; k = 0.1; n = 0; at A < 0: A = 1e-6; at 1000 after A < 5e-7: n = n + 1"
    problem = decay(model, engine="roadrunner", A=None)
    result = run(PriorDraws(steps=0), problem, start=[[0.1], [3.0], [0.2]])
    assert np.isfinite(result.values).tolist() == [True, False, True] and result.run.failures == 1
    assert "crashed or hung on 1 of" in result.summary()
