"""The default posterior and evidence of published problems: python -m benchmarks.posteriors CORPORA [NAME...]

It prints a row of a Markdown table for each problem. "erbb1" and "jakstat" name our own two studies.
"""

import argparse
import signal
import time
from itertools import combinations
from pathlib import Path

import numpy as np

import sbml_infer as si
from conformance.published import problem_file
from sbml_infer.studies import erbb1, jakstat

MOST_PARAMETERS, MOST_SPECIES = 50, 100


def sampled(problem: si.Problem, seed: int, seconds: float) -> tuple[si.Posterior | None, float]:
    """The result after at most so many processor seconds, and those that it took."""
    began = time.process_time()
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        posterior = si.sample(problem, seed=seed, workers=1, progress=False)
    except KeyboardInterrupt as stop:
        if signal.getitimer(signal.ITIMER_PROF)[0]:  # the user's
            raise
        posterior = getattr(stop, "result", None)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return posterior, time.process_time() - began


def evidence(posterior: si.Posterior | None) -> str:
    if posterior is None or posterior.log_evidence is None:
        return "none"
    log, error = posterior.log_evidence, posterior.log_evidence_error
    return f"≥ {log:.1f}" if error == np.inf else f"{log:.2f} ± {error:.2f}"


def disagreement(runs: list[si.Posterior]) -> str:
    """The most by which the share of draws below a quartile differs between two converged runs."""
    gaps = [
        np.abs((b.theta <= np.quantile(a.theta, level, axis=0)).mean(axis=0) - level).max()
        for a, b in combinations(runs, 2)
        for level in (0.25, 0.5, 0.75)
    ]
    return f"{max(gaps):.3f}" if gaps else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument(
        "names", nargs="*", help="the first letters of problems; by default, all small enough"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=float, default=1200, help="processor seconds for each run")
    arguments = parser.parse_args()
    folders = {
        x.parent for kind in ("benchmarks", "hard") for x in arguments.corpora.glob(f"petab-{kind}/*/*.yaml")
    }
    loaders = {x.name.split("_")[0]: lambda x=x: si.Problem.load(problem_file(x)) for x in sorted(folders)}
    loaders |= {"erbb1": erbb1.load, "jakstat": lambda: jakstat.load()["cycling"]}
    print(
        "| Problem | Parameters | Converged | Processor seconds | Log evidence | Disagreement |\n"
        + "|---" * 6
        + "|"
    )
    for name in [x for start in arguments.names or [""] for x in loaders if x.startswith(start)]:
        problem = loaders[name]()
        if len(problem.space) > MOST_PARAMETERS or len(problem.model.equations.evolving) >= MOST_SPECIES:
            continue
        runs, seconds = zip(
            *(sampled(problem, seed, arguments.seconds) for seed in arguments.seeds), strict=True
        )
        converged = [run for run in runs if run and run.converged]
        cells = [
            name,
            len(problem.space),
            f"{len(converged)} of {len(runs)}",
            ", ".join(f"{x:.0f}" for x in seconds),
            ", ".join(map(evidence, runs)),
            disagreement(converged),
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
