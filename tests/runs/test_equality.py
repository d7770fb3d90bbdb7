"""For every algorithm, neither the workers nor being killed changes one bit of the result."""

import dataclasses
import functools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import distributed
import pytest

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.cli import main
from sbml_infer.formats.runs.codec import classes_of, our_modules
from sbml_infer.formats.runs.folder import OpenFolder
from sbml_infer.runs.cluster import Cluster
from sbml_infer.studies.files import DATA
from tests.runs.cases import (
    ALGORITHMS,
    SPREAD,
    STEPWISE,
    PriorDraws,
    content,
    decay,
    run_algorithm,
    subject_of,
)


def bits(name, rivals, **options):
    return content(run_algorithm(name, rivals, **options), subject_of(name, rivals))


@pytest.fixture(scope="module")
def unbroken(rivals):
    return functools.cache(lambda name: bits(name, rivals, workers=1))


@pytest.fixture(scope="module")
def client():
    on_loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        # Dask retires a worker that is missing 15 s after it died, as it is when a later test kills it again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def killed(tmp_path_factory, request):
    out = tmp_path_factory.mktemp("killed")
    names = [test.callspec.params["name"] for test in request.session.items if "killed" in test.fixturenames]
    command = [sys.executable, "-m", "tests.runs.kill_and_resume", out, *names]
    return out, json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=900))


def test_no_algorithm_is_left_out():
    classes = {
        kind for module in our_modules() for kind in classes_of(module) if dataclasses.is_dataclass(kind)
    }
    methods = {
        kind for kind in classes if hasattr(kind, "finish") and not getattr(kind, "__abstractmethods__", ())
    }
    assert methods == {type(method) for method, _, _ in ALGORITHMS.values()}


@pytest.mark.parametrize("name", sorted({*ALGORITHMS} - {*STEPWISE}))
def test_a_run_without_steps_is_stored_as_it_is(name, rivals, unbroken, tmp_path, no_report):
    made, stored = (bits(name, rivals, workers=2, out=tmp_path) for _ in range(2))
    assert made == stored == unbroken(name)


@pytest.mark.parametrize("name", STEPWISE)
def test_two_workers_stopped_and_resumed_equal_one_unbroken(
    name, rivals, unbroken, tmp_path, monkeypatch, no_report
):
    def stop_after_one_step(folder, checkpoint):
        if checkpoint.step == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OpenFolder, "save_if_due", stop_after_one_step)
        run_algorithm(name, rivals, workers=2, out=tmp_path)
    assert bits(name, rivals, workers=2, out=tmp_path) == unbroken(name)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("name", STEPWISE)
def test_a_run_killed_at_random_moments_equals_the_unbroken_one(name, rivals, unbroken, killed, no_report):
    out, steps = killed
    assert steps[name], "no kill came after a checkpoint"
    assert bits(name, rivals, out=out / name) == unbroken(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_cluster_equals_one_worker(name, rivals, unbroken, client):
    assert bits(name, rivals, workers=client) == unbroken(name)


def where(target, _):
    return os.getpid(), id(target.engine)


@pytest.mark.slow
def test_every_worker_gets_work_and_compiles_once(problem, client):
    class Asking(PriorDraws):
        def step(self, subject, state, rng, spread):
            seen.update(spread(where, range(20)))
            return super().step(subject, state, rng, spread)

    client.wait_for_workers(2)
    seen = set()
    run(Asking(steps=10), problem, workers=client)
    assert len(seen) == len(dict(seen)) and set(dict(seen)) == set(client.run(os.getpid).values())


@pytest.mark.slow
def test_roadrunner_on_a_cluster_equals_one_worker(client):
    problem = decay(engine="roadrunner")
    here, there = (run(PriorDraws(), problem, seed=1, workers=workers) for workers in (1, client))
    assert content(here, problem) == content(there, problem)


@pytest.mark.slow
def test_the_command_uses_a_scheduler(client, tmp_path, capsys, no_report):
    command = [
        "fit",
        str(DATA / "jakstat" / "cycling.yaml"),
        "--method",
        "multistart",
        "--starts",
        "2",
        "--seed",
        "1",
        "--json",
    ]
    with distributed.get_task_stream(client) as tasks, pytest.raises(SystemExit, match="0"):
        main([*command, "--scheduler", client.scheduler.address, "--out", str(tmp_path)])
    assert (
        tasks.data
        and json.loads(capsys.readouterr().out)["log_likelihood"] == si.load(tmp_path).log_likelihood
    )


def die_once_then(target, job):
    marker, function, block = job
    if marker and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return function(target, block)


@pytest.mark.slow
@pytest.mark.parametrize("name", SPREAD)
def test_a_worker_killed_at_work_changes_nothing(name, rivals, unbroken, client, tmp_path, monkeypatch):
    def spread(self, function, blocks):
        marker = tmp_path / "died"
        return original(
            self, die_once_then, [(marker if i == 0 else None, function, b) for i, b in enumerate(blocks)]
        )

    original = Cluster.spread
    monkeypatch.setattr(Cluster, "spread", spread)
    assert bits(name, rivals, workers=client) == unbroken(name)
    assert (tmp_path / "died").exists()
