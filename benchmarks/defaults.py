"""Likelihoods at default settings against another checkout, and the audit's share of a run."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import sbml_infer as si

ROOT = Path(__file__).parents[1]
AUDITED = ("Bertozzi", "Boehm", "Brannmark", "Fiedler", "Zheng")
PASSES, SECONDS = 7, 0.05  # the best of so many passes, each about so long


def serve():
    """Times whichever package this process has imported. A request is a problem's file, or rows for it."""
    for request in map(json.loads, sys.stdin):
        if isinstance(request, str):
            problem = si.Problem.load(request)
            problem.engine.threads, request = 1, [problem.space.typical]
        theta, began = np.array(request), time.thread_time()
        solved = np.isfinite(problem.log_likelihood(theta)).tolist()
        print(json.dumps([time.thread_time() - began, solved]), flush=True)


def ask(server, request):
    print(json.dumps(request), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def points(space, count):
    rng, centre = np.random.default_rng(1), space.position(space.typical)
    moves = 0.05 * rng.normal(size=(count, len(space))) * np.where(space.log_scale, 1, np.abs(centre))
    return space.theta(np.clip(centre + moves, *space.position_bounds)), space.draw_starts(rng, count)


def likelihoods(paths, other):
    command, pipes = (
        [sys.executable, "-P", __file__, "--serve"],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    servers = [
        subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(root)}, text=True, **pipes)
        for root in (ROOT, other)
    ]
    print("| Problem | Near, µs | Times the other's | Prior, µs | Times the other's |\n|---|---|---|---|---|")
    ratios = []
    for name, path in paths.items():
        for server in servers:
            ask(server, str(path))
        space, cells = si.Problem.load(path).space, []
        count = int(np.clip(SECONDS * 8 / ask(servers[1], points(space, 8)[0].tolist())[0], 8, 4096))
        for theta in points(space, count):
            theta = theta[np.all([ask(server, theta.tolist())[1] for server in servers], axis=0)].tolist()
            ours, theirs = np.min(
                [[ask(server, theta)[0] for server in servers] for _ in range(PASSES)], axis=0
            )
            cells += [1e6 * ours / len(theta), ours / theirs]
        ratios.append(cells[1::2])
        print("| {} | {:,.1f} | {:.2f} | {:,.1f} | {:.2f} |".format(name, *cells), flush=True)
    print("| **Geometric mean** | | {:.2f} | | {:.2f} |\n".format(*np.exp(np.log(ratios).mean(axis=0))))
    for server in servers:
        server.communicate()


def audits(paths):
    from sbml_infer.runs import driver

    audit, spent = driver.audit, []

    def timed(*arguments):
        began = time.perf_counter()
        finding = audit(*arguments)
        spent.append(time.perf_counter() - began)
        return finding

    driver.audit = timed
    print("| Problem | Run | Seconds | Audit's share | Repeated |\n|---|---|---|---|---|")
    for name in AUDITED:
        problem = si.Problem.load(paths[name])
        problem.log_likelihood(problem.nominal)
        for verb in (si.fit, si.sample) if name in AUDITED[:2] else (si.fit,):
            spent.clear()
            began = time.perf_counter()
            verb(problem, seed=1, workers=1, progress=False)
            share = sum(spent) / (seconds := time.perf_counter() - began)
            print(f"| {name} | `{verb.__name__}` | {seconds:.1f} | {share:.1%} | {len(spent) - 1} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, default=os.environ.get("SBML_INFER_CORPORA"))
    parser.add_argument("--against", type=Path, help="the other checkout; without it, only audits are timed")
    parser.add_argument("--only", nargs="+", help="these problems, without the audits")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve()
    files = sorted(options.corpora.glob("petab-benchmarks/*/*.yaml"))
    paths = {path.parent.name.split("_")[0]: path for path in files}
    if options.against:
        likelihoods({name: paths[name] for name in options.only or paths}, options.against)
    if not options.only:
        audits(paths)


if __name__ == "__main__":
    main()
