"""What checkpoints cost, and how the methods scale with workers and with size."""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from typing import Any
from unittest import mock

import dask
import distributed
import pandas as pd

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.formats.runs import archive
from sbml_infer.results.result import Result
from sbml_infer.runs.cores import Cores
from sbml_infer.studies import jakstat

Job = Callable[..., Result]


def job(method: Any, subject: Any, start: Any = None) -> Job:
    return lambda **options: run(method, subject, start, seed=1, progress=False, **options)


def jobs(rivals: dict[str, si.Problem], size: float) -> dict[str, Job]:
    one = rivals["delay_x4"]
    abc = si.AbcSmc(particles=round(4000 * size), tolerances=jakstat.TOLERANCES, sensitivity=False)
    chains = {"steps": round(10_000 * size) + 2000, "until": None}
    return {
        "AbcSmc": job(abc, rivals),
        "Multistart": job(si.Multistart(starts=round(2000 * size), together=512), one),
        "Annealing": job(si.Annealing(), one),
        "FlowMcmc": job(si.FlowMcmc(sensitivity=False), rivals),
        "TemperedSmc": job(si.TemperedSmc(sensitivity=False), rivals),
        "PopulationMcmc": job(si.PopulationMcmc(**chains), one, one.nominal),
        "Tempering": job(si.Tempering(**chains | {"steps": chains["steps"] // 2}), one, one.nominal),
    }


def timed(function: Callable[..., Any], log: list[float]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments, **options)
        log.append(time.perf_counter() - began)
        return result

    return wrapper


def shares(all_jobs: dict[str, Job]) -> Iterator[list[str]]:
    """One worker, with every write and every block timed."""
    yield ["Method", "Run (s)", "Checkpoints", "Serial share", "Estimated gain, 2 workers", "8", "64"]
    for name, task in all_jobs.items():
        writes: list[float] = []
        spreads: list[list[float]] = []

        def spread(cores: Cores, function: Any, blocks: Any, spreads: list = spreads) -> list[Any]:
            spreads.append(log := [])
            return [timed(function, log)(cores.subject, block) for block in blocks]

        with (
            tempfile.TemporaryDirectory() as out,
            mock.patch.object(archive, "write", timed(archive.write, writes)),
            mock.patch.object(Cores, "spread", spread),
            mock.patch.object(Result, "report"),
        ):
            seconds = task(workers=1, out=out).run.seconds
        work = seconds - sum(
            writes[1:-2]
        )  # the problem, the last checkpoint and the result are off its clock
        serial = work - sum(map(sum, spreads))
        # A step can end no sooner than its longest block.
        gains = [work / (serial + sum(max(sum(s) / n, *s) for s in spreads if s)) for n in (2, 8, 64)]
        cells = [f"{seconds:.1f}", f"{sum(writes) / seconds:.1%}", f"{serial / work:.0%}"]
        yield [name, *cells, *(f"{gain:.1f}" for gain in gains)]


def workers(all_jobs: dict[str, Job], warm_ups: dict[str, Job]) -> Iterator[list[str]]:
    yield [
        "Method",
        "1 thread (s)",
        "2 threads (s)",
        "Gain",
        "1 Dask worker (s)",
        "2 Dask workers (s)",
        "Gain",
    ]
    seconds = {name: [all_jobs[name](workers=n).run.seconds for n in (1, 2)] for name in all_jobs}
    loopback: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
    }
    keep_memory = {
        "MALLOC_TRIM_THRESHOLD_": 2**26,
        "MALLOC_MMAP_THRESHOLD_": 2**25,
    }  # as docs/runs.md advises
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": x for name, x in keep_memory.items()})
    for count in (1, 2):
        with distributed.LocalCluster(n_workers=count, **loopback) as cluster, cluster.get_client() as client:
            for name in all_jobs:
                warm_ups[name](workers=client)  # so that the workers have imported and compiled
                seconds[name].append(all_jobs[name](workers=client).run.seconds)
    for name, (a, b, c, d) in seconds.items():
        yield [name, *(f"{x:.2f}" for x in (a, b, a / b, c, d, c / d))]


def sized(what: str, amount: int) -> tuple[float, float]:
    """Seconds, and the peak memory in MB. It runs in a process of its own."""
    problem = jakstat.load()["cycling"]
    method: Any = si.AdaptiveMetropolis(steps=amount if what == "MCMC steps" else 5000)
    start = problem.nominal
    if what == "ABC-SMC particles":
        method, start = si.AbcSmc(particles=amount, tolerances=jakstat.TOLERANCES), None
    if what == "MCMC data points":
        table = problem.description.measurements
        copies = [table.assign(time=table["time"] + i / 1000) for i in range(amount // len(table))]
        problem = problem.from_description(
            replace(problem.description, measurements=pd.concat(copies, ignore_index=True))
        )
    with tempfile.TemporaryDirectory() as out, mock.patch.object(Result, "report"):
        seconds = job(method, problem, start)(out=out).run.seconds
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def growth(size: float) -> Iterator[list[str]]:
    yield ["Quantity", "Usual", "Seconds", "Peak MB", "Ten times", "Seconds", "Peak MB"]
    points = len(jakstat.load()["cycling"].measured)
    usual = {
        "ABC-SMC particles": round(5000 * size),
        "MCMC steps": round(10_000 * size),
        "MCMC data points": points,
    }
    # A spawned process would inherit the record of this one's peak memory.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as fresh:
        for what, amount in usual.items():
            row = [what]
            for scaled in (amount, 10 * amount):
                seconds, memory = fresh.submit(sized, what, scaled).result()
                row += [f"{scaled:,}", f"{seconds:.1f}", f"{memory:.0f}"]
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="scales the particles, starts and steps")
    parser.add_argument("--sample", help="a PEtab file: time its default `sample` in place of the methods")
    parser.add_argument("--only", choices=["shares", "workers", "growth"])
    options = parser.parse_args()
    rivals, size = jakstat.load(), options.size
    usual = jobs(rivals, size)
    large = {name: jobs(rivals, 3 * size)[name] for name in ("AbcSmc", "Multistart", "FlowMcmc")}
    if options.sample:
        usual = large = {"FlowMcmc": job(si.FlowMcmc(), si.Problem.load(options.sample))}
    for table in (shares(usual), workers(large, jobs(rivals, 0.05)), growth(size)):
        if options.only in (None, table.__name__):
            header = next(table)
            print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            for row in table:
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
