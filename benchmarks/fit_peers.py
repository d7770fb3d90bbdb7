"""A whole default fit, against pyPESTO with Fides and AMICI until it reaches the same optimum three times.

Times are processor seconds on one core, with loading and compiling. The published values are withheld.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from statistics import geometric_mean

import numpy as np

import sbml_infer as si
from benchmarks.optima import BEST_KNOWN, SOLVED, Watch, Watched, corpora_argument, path_of
from benchmarks.peers.worker import ROOT, environment, interpreter
from sbml_infer.methods.optimize.objective import draw

PROBLEMS = [
    *("Bertozzi", "Blasi", "Boehm", "Brannmark", "Bruno", "Crauste"),
    *("Fiedler", "Okuonghae", "Oliveira", "Perelson", "Raia", "Zheng"),
]
HITS = 3
ALONE = {"workers": 1, "progress": False}


def peer(options, path, problem, goal, profile_from):
    starts = problem.space.theta(draw(problem.space, np.random.default_rng(0), 1000))
    job = {
        "yaml": str(path.absolute()),
        "folder": str(options.models),
        "starts": [dict(zip(problem.parameter_ids, row, strict=True)) for row in starts],
        "seconds": options.seconds,
        "goal": goal,
        "hits": HITS,
        "profile_from": profile_from,
    }
    python = interpreter(options.peers)
    command = [python, "-m", "benchmarks.fit_pypesto"]
    done = subprocess.run(
        command, input=json.dumps(job), env=environment(python), cwd=ROOT, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])


def whole_fit(path):
    return si.fit(si.Problem.load(path), Watched(watch=Watch(-math.inf, math.inf)), seed=1, **ALONE)


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    corpora_argument(parser)
    peers = os.environ.get("SBML_INFER_PEERS")
    parser.add_argument("--peers", default=peers, required=not peers, help="their Python, or its environment")
    parser.add_argument("--models", default=tempfile.mkdtemp(), help="an empty folder for AMICI's builds")
    parser.add_argument(
        "--problems", nargs="+", default=PROBLEMS, choices=[*filter(BEST_KNOWN.get, BEST_KNOWN)]
    )
    parser.add_argument("--seconds", type=float, default=600, help="after which the peer's starts end")
    parser.add_argument("--profile", default="Boehm", help="the problem to profile, if it is among them")
    options = parser.parse_args()
    whole_fit(path_of(options.corpora, "Perelson"))  # imports count for neither
    print("| Problem | Ours, s | Above the best known | pyPESTO's set-up, s | Its starts, s | Hits | Ratio |")
    print("|---" * 7 + "|")
    ratios, remark = [], ""
    for name in options.problems:
        fit, ours = timed(whole_fit, path := path_of(options.corpora, name))
        goal, with_profiles = SOLVED - fit.log_likelihood, name == options.profile
        theirs = peer(options, path, fit.problem, goal, fit.best.to_dict() if with_profiles else None)
        hits = sum(cost <= goal for cost in theirs["costs"])
        ratios.append((theirs["set-up"] + theirs["seconds"]) / ours)
        print(
            f"| {name} | {ours:.1f} | {max(-fit.log_likelihood - BEST_KNOWN[name], 0):.1f} "
            f"| {theirs['set-up']:.0f} | {theirs['seconds']:.0f} | {hits} of {len(theirs['costs'])} "
            f"| {'over ' * (hits < HITS)}{ratios[-1]:.1f} |",
            flush=True,
        )
        if with_profiles:
            seconds = timed(si.profile, fit, **ALONE)[1]
            remark = f"{name}'s profiles take {seconds:.2f} s, against {theirs['profile_seconds']:.0f} s."
    print(f"| **Geometric mean** | | | | | | {geometric_mean(ratios):.1f} |\n\n{remark}")


if __name__ == "__main__":
    main()
