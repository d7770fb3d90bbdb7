"""Our default evidence beside that of nautilus, on our likelihood: python -m benchmarks.nested CORPORA

It needs nautilus-sampler, which runs at its default settings. Both use one core.
"""

import argparse
import time
from pathlib import Path

import nautilus
import numpy as np

import sbml_infer as si
from benchmarks.optima import path_of
from benchmarks.posteriors import evidence, sampled


def nested(problem: si.Problem, seed: int, seconds: float) -> list[str]:
    began = time.process_time()
    sampler = nautilus.Sampler(
        problem.space.prior_quantile,
        problem.log_likelihood,
        n_dim=len(problem.space),
        vectorized=True,
        pass_dict=False,
        seed=seed,
    )
    is_done = sampler.run(timeout=seconds)
    found = f"{sampler.log_z:.2f} ± {1 / np.sqrt(sampler.n_eff):.2f}" if is_done else "unfinished"
    return [found, f"{time.process_time() - began:.0f}", f"{sampler.n_like / 1e3:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("names", nargs="*", default=["Perelson", "Bertozzi", "Boehm"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1200, help="for each run")
    arguments = parser.parse_args()
    columns = "Processor seconds | Solves, thousands"
    print(f"| Problem | Ours | {columns} | nautilus | {columns} |\n{'|---' * 7}|")
    for name in arguments.names:
        problem = si.Problem.load(path_of(arguments.corpora, name))
        ours, seconds = sampled(problem, arguments.seed, arguments.seconds)
        cells = [name, evidence(ours), f"{seconds:.1f}", f"{ours.run.evaluations / 1e3:.0f}"]
        print(f"| {' | '.join(cells + nested(problem, arguments.seed, arguments.seconds))} |", flush=True)


if __name__ == "__main__":
    main()
