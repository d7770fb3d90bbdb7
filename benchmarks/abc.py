"""ABC-SMC on the JAK-STAT models, on one core: its time outside the solver, and against pyABC.

python -m benchmarks.abc [--peers PYTHON]
"""

import argparse
import json
import os
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sbml_infer as si
from sbml_infer.studies import jakstat

PEER_REPEATS = 4


class Stopwatch:
    """Adds up the processor time that the problems' engines spend solving."""

    def __init__(self, problems):
        self.seconds = 0.0
        for problem in problems.values():
            problem.engine.solve = self._timed(problem.engine.solve)

    def _timed(self, solve):
        def timed(*args, **options):
            began = time.process_time()
            solution = solve(*args, **options)
            self.seconds += time.process_time() - began
            return solution

        return timed


def run(problems, particles, tolerances, seed=1):
    method = si.AbcSmc(particles=particles, tolerances=tolerances, sensitivity=False)
    began = time.process_time()
    choice = si.select(problems, method, seed=seed, workers=1, progress=False)
    return choice, time.process_time() - began


def overhead(problems, sizes):
    watch = Stopwatch(problems)
    print("| Particles a model | Simulations | Seconds | Outside the solver | P(cycling) | Peak memory, MB |")
    print("|---|---|---|---|---|---|")
    for particles in sizes:
        watch.seconds = 0.0
        choice, seconds = run(problems, particles, jakstat.TOLERANCES)
        chance = f"{choice.probabilities['cycling']:.4f} ± {choice.probability_errors['cycling']:.4f}"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"| {particles:,} | {choice.run.evaluations:,} | {seconds:.2f} "
            f"| {1 - watch.seconds / seconds:.0%} | {chance} | {peak:.0f} |",
            flush=True,
        )


def pyabc(problems, peers, particles, tolerances):
    cycling = problems["cycling"]
    table = cycling.description.measurements
    times = np.unique(table["time"])
    job = {
        "particles": particles,
        "repeats": PEER_REPEATS,
        "checks": [
            (dict(zip(p.parameter_ids, p.nominal.tolist(), strict=True)), p.predict(p.nominal).tolist())
            for p in problems.values()
        ],
        "tolerances": tolerances,
        "priors": [
            dict(zip(p.parameter_ids, p.space.bounds.T.tolist(), strict=True)) for p in problems.values()
        ],
        "times": times.tolist(),
        "input": cycling.model.simulate(times, ["EpoR_A"])["EpoR_A"].tolist(),
        "measured": cycling.measured.tolist(),
        "sd": table["override_0"].astype(float).tolist(),
    }
    command = [peers, "-P", Path(__file__).with_name("abc_pyabc.py"), json.dumps(job)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment).stdout)


def versus(problems, peers, particles, last, set_up):
    tolerances = [tolerance for tolerance in jakstat.TOLERANCES if tolerance > last] + [last]
    theirs = pyabc(problems, peers, particles, tolerances)
    ours = 100
    while (found := run(problems, ours, tolerances))[0].probability_errors.max() > max(theirs["errors"]):
        ours = int(1.5 * ours)
    choice, seconds = found
    print(f"\nTo tolerance {last:g}. Neither time includes set-up; ours took {set_up:.1f} s.")
    print(f"pyABC's figures are means of {PEER_REPEATS} runs, and its errors their standard deviation.\n")
    print(f"| | Particles | Simulations | Seconds | {' | '.join(problems)} |\n{'|---' * 7}|")
    rows = [
        (
            "pyABC",
            particles,
            theirs["simulations"],
            theirs["seconds"],
            theirs["probabilities"],
            theirs["errors"],
        ),
        (
            "sbml_infer",
            3 * ours,
            choice.run.evaluations,
            seconds,
            choice.probabilities,
            choice.probability_errors,
        ),
    ]
    for name, count, simulations, taken, shares, errors in rows:
        chances = " | ".join(
            f"{share:.3f} ± {error:.3f}" for share, error in zip(shares, errors, strict=True)
        )
        print(f"| {name} | {count:,} | {simulations:,} | {taken:.2f} | {chances} |")
    print(f"\n{theirs['seconds'] / seconds:.0f} times faster, at no larger a Monte Carlo error.")


def calibration(problems, seeds):
    """Whether the stated errors of the log evidences match their spread over seeds."""
    methods = {
        "ABC-SMC at tolerance 8": si.AbcSmc(tolerances=jakstat.TOLERANCES, sensitivity=False),
        "tempered SMC": si.TemperedSmc(sensitivity=False),
        "stepping-stone": si.Tempering(),
    }
    print("| Method | Model | Mean log evidence | Spread over seeds | Stated error |\n|---|---|---|---|---|")
    for label, method in methods.items():
        runs = [si.select(problems, method, seed=seed, progress=False) for seed in range(seeds)]
        logs = pd.DataFrame([one.log_evidence for one in runs])
        stated = (pd.DataFrame([one.log_evidence_errors for one in runs]) ** 2).mean() ** 0.5
        for name in problems:
            print(
                f"| {label} | {name} | {logs[name].mean():.2f} | {logs[name].std():.3f} "
                f"| {stated[name]:.3f} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=os.environ.get("SBML_INFER_PEERS"))
    parser.add_argument("--particles", type=int, nargs="+", default=[1000, 4000], help="ours, for each model")
    parser.add_argument("--peer-particles", type=int, default=500)
    parser.add_argument("--tolerance", type=float, default=20, help="the last, against pyABC")
    parser.add_argument("--seeds", type=int, help="instead, compare stated errors with the spread over seeds")
    arguments = parser.parse_args()
    began = time.process_time()
    problems = jakstat.load()
    run(problems, 10, 200)  # compiles the models, and imports what a run needs
    set_up = time.process_time() - began
    if arguments.seeds:
        calibration(problems, arguments.seeds)
        return
    overhead(problems, arguments.particles)
    if arguments.peers:
        versus(problems, arguments.peers, arguments.peer_particles, arguments.tolerance, set_up)


if __name__ == "__main__":
    main()
