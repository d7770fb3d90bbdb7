"""Processor time on one core against pyPESTO with Fides and AMICI, and against SciPy's least_squares.

No time includes loading or compiling a model. The peer's time to a solved fit is its total time over the
starts that solve the problem. Ours is the mean time to the default's first hit, without the published values.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
from scipy.optimize import least_squares

import sbml_infer as si
from benchmarks.optima import BEST_KNOWN, SOLVED, Watch, Watched, corpora_argument, path_of
from sbml_infer.methods.optimize.descent import Descent, descend
from sbml_infer.methods.optimize.objective import Objective, draw, nuisance_of

PROBLEMS = ["Bertozzi", "Blasi", "Boehm", "Bruno", "Oliveira", "Perelson"]


def peer(options, path, problem, starts, profile_from):
    job = {
        "yaml": str(path),
        "name": path.parent.name,
        "folder": str(Path(options.models, path.parent.name)),
        "starts": [dict(zip(problem.parameter_ids, row, strict=True)) for row in problem.space.theta(starts)],
        "seconds": options.seconds,
        "profile_from": profile_from,
    }
    python = Path(options.peers)
    python = python / "bin" / "python" if python.is_dir() else python
    environment = os.environ | {
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [python, Path(__file__).with_name("fit_pypesto.py")]
    done = subprocess.run(command, input=json.dumps(job), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])


def ours_locally(problem, starts):
    objective = Objective(problem)
    ends = descend(objective, Descent.at(objective, starts), 1000)
    return ends.cost, ends.iterations.sum()


def scipy_locally(problem, starts):
    """On our own residuals and Jacobians, which describe the likelihood only if the noise is known."""
    space, costs, jacobians = problem.space, [], 0

    def residuals(position):
        return problem.residuals(space.theta(position))

    def jacobian(position):
        theta = space.theta(position)
        predicted, noise, jacobians = problem.predictor.differentiate(theta[None])
        slopes = -(problem.likelihood.stretch(predicted) / noise).T * jacobians[0].dense()[0]
        return np.nan_to_num(slopes * space.stretch(theta))

    for start in starts:
        if np.isfinite(residuals(start)).all():
            end = least_squares(residuals, start, jacobian, bounds=tuple(space.position_bounds))
            costs.append(-problem.log_likelihood(space.theta(end.x)))
            jacobians += end.njev
    return costs, jacobians


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    corpora_argument(parser)
    peers = os.environ.get("SBML_INFER_PEERS")
    parser.add_argument("--peers", default=peers, required=not peers, help="their Python, or its environment")
    parser.add_argument(
        "--models", default=Path(tempfile.gettempdir(), "amici_models"), help="AMICI's builds"
    )
    parser.add_argument("--problems", nargs="+", default=PROBLEMS, choices=list(BEST_KNOWN))
    parser.add_argument("--seconds", type=float, default=15, help="of the peer's starts on each problem")
    parser.add_argument("--profile", default="Boehm", help="the problem to profile, if it is among them")
    options = parser.parse_args()
    to_solved, locally, profiles, ratios = [], [], [], []
    for name in options.problems:
        path, goal = path_of(options.corpora, name), BEST_KNOWN[name] + SOLVED
        problem = si.Problem.load(path)
        alone = {"workers": 1, "progress": False}
        si.fit(problem, si.Multistart(1), seed=0, **alone)  # compiles and imports
        watches = [Watch(goal, 600, True, time.process_time) for _ in range(5)]
        fits = [si.fit(problem, Watched(watch=w), seed=i, **alone) for i, w in enumerate(watches)]
        ours = fmean(watch.hit or watch.cap for watch in watches)
        best = max(fits, key=lambda fit: fit.log_likelihood)
        with_profiles = name == options.profile
        starts = draw(problem.space, np.random.default_rng(0), 1000)
        theirs = peer(options, path, problem, starts, best.best.to_dict() if with_profiles else None)
        hits = int((np.array(theirs["costs"]) <= goal).sum())
        per_hit, more = theirs["seconds"] / max(hits, 1), ">" * (not hits)
        ratios.append(per_hit / ours)
        to_solved.append(f"| {name} | {ours:.3f} | {more}{per_hit:.2f} | {more}{ratios[-1]:.1f} |")

        starts, problem.engine.threads = starts[: len(theirs["costs"])], 1
        runs = {"ours": timed(ours_locally, problem, starts)}
        runs["Fides with AMICI"] = (theirs["costs"], theirs["jacobians"]), theirs["seconds"]
        if not nuisance_of(problem).noise.any():
            runs["least_squares on our engine"] = timed(scipy_locally, problem, starts)
        for optimiser, ((costs, jacobians), seconds) in runs.items():
            solved = f"{(np.array(costs) <= goal).sum()} of {len(starts)}"
            locally.append(
                f"| {name} | {optimiser} | {solved} | {jacobians / len(starts):.0f} | {seconds:.2f} |"
            )
        if with_profiles:
            seconds, other = timed(si.profile, best, **alone)[1], theirs["profile_seconds"]
            profiles.append(
                f"\n{name}'s profiles: {seconds:.2f} s against {other:.1f} s, {other / seconds:.0f} times."
            )
    print("| Time to a solved fit | Ours, s | pyPESTO, s | Ratio |\n|---|---|---|---|", *to_solved, sep="\n")
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f} |\n")
    print("| Same starts | Optimiser | Solved | Jacobians a start | Seconds |\n|---|---|---|---|---|")
    print(*locally, *profiles, sep="\n")


if __name__ == "__main__":
    main()
