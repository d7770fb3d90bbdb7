"""The smallest effective sample size per processor second: our default sampler beside pyPESTO's two.

All start from the same best fit, on one core, with their models already compiled. Our time includes the
warm-up and the convergence checks. pyPESTO's samplers run for --seconds, and lose their first quarter.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import sbml_infer as si
from sbml_infer.methods.diagnostics import diagnose

PROBLEMS = ["Boehm_JProteomeRes2014", "Bruno_JExpBot2016", "Bertozzi_PNAS2020"]


def pypesto(arguments, yaml, sampler, start):
    """Draws as (1, draws, parameters), and the seconds that they took."""
    name = yaml.parent.name
    with tempfile.TemporaryDirectory() as folder:
        job = {
            "yaml": str(yaml),
            "name": name,
            "compiled": str((arguments.compiled or Path(folder)) / name),
            "sampler": sampler,
            "start": start.to_dict(),
            "seconds": arguments.seconds,
            "seed": arguments.seed,
            "out": f"{folder}/draws.npz",
        }
        script = Path(__file__).with_name("sampling_pypesto.py")
        path = f"{arguments.peers.parent}{os.pathsep}{os.environ['PATH']}"
        command = [arguments.peers, "-P", script, json.dumps(job)]
        done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-2000:])
        with np.load(job["out"]) as saved:
            return saved["theta"][None, len(saved["theta"]) // 4 :], float(saved["seconds"])


def disagreement(ours, theirs):
    """The share of their draws below our median, less a half, at worst: plain, and in standard errors."""
    gap = np.abs((theirs < np.median(ours.theta, axis=0)).mean(axis=(0, 1)) - 0.5)
    error = 0.5 * np.sqrt(1 / diagnose(theirs).ess + 1 / ours.diagnosis.ess)
    return gap.max(), (gap / error).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--corpora", type=Path, default=os.environ.get("SBML_INFER_CORPORA"))
    parser.add_argument("--peers", type=Path, default=os.environ.get("SBML_INFER_PEERS"))
    parser.add_argument("--compiled", type=Path, help="a folder that keeps AMICI's models between runs")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if not (arguments.corpora and arguments.peers):
        parser.error("give --corpora and --peers")
    diagnose(np.random.default_rng(0).random((2, 50, 1)))  # imports are timed on neither side
    options = {"seed": arguments.seed, "workers": 1, "progress": False}
    print(
        "| Problem | Sampler | Seconds | Smallest ESS | Per second | Ours is faster by | Worst median gap |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in arguments.problems:
        [yaml] = (arguments.corpora / "petab-benchmarks" / name).glob("*.yaml")
        problem = si.Problem.load(yaml)
        fit = si.fit(problem, si.Multistart(starts=8), start=problem.nominal, **options)
        for method in (si.PopulationMcmc(), si.FlowMcmc()):  # the ratios are those of the last, the default
            began = time.process_time()
            ours = si.sample(problem, method, start=fit.best, **options)
            seconds, size = time.process_time() - began, ours.ess.min()
            rate, label = (
                size / seconds,
                type(method).__name__ + ("" if ours.converged else ", not converged"),
            )
            cells = f"{label} | {seconds:.1f} | {size:.0f} | {rate:.3g}"
            print(f"| {name.split('_')[0]} | {cells} | | |", flush=True)
        for sampler in ("metropolis", "tempering"):
            theirs, seconds = pypesto(arguments, yaml, sampler, fit.best)
            size = diagnose(theirs).smallest_ess
            gap, errors = disagreement(ours, theirs)
            cells = f"{seconds:.1f} | {size:.0f} | {size / seconds:.3g} | {rate * seconds / size:.0f}"
            print(f"| | pyPESTO {sampler} | {cells} | {gap:.2f} ({errors:.1f} SE) |", flush=True)


if __name__ == "__main__":
    main()
