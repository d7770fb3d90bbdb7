"""The ErbB1 problem on one core: both engines' likelihoods, and the paper's three chains of 900,000 steps."""

import argparse
import resource
import time
from dataclasses import replace

import numpy as np

import sbml_infer as si
from sbml_infer.studies import erbb1

PAPER_HOURS = 1650


def timed(problem, theta):
    problem.engine.threads = 1
    problem.log_likelihood(theta[:16])
    began = time.process_time()
    values = problem.log_likelihood(theta)
    return values, (time.process_time() - began) / len(theta) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the paper's chain length")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    options = {"seed": arguments.seed, "workers": 1, "progress": False}
    lengths = {
        name: int(getattr(erbb1.PAPER, name) * arguments.share) for name in ("steps", "learning", "warmup")
    }
    began = time.process_time()
    problem = erbb1.load()
    fit = si.fit(problem, si.Annealing(), **options)
    posterior = si.sample(problem, replace(erbb1.PAPER, **lengths), start=fit, **options)
    seconds = time.process_time() - began
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    theta = np.random.default_rng(0).choice(posterior.theta, 1000)
    (fast, batch), (slow, roadrunner) = (
        timed(erbb1.load(engine), theta) for engine in ("batch", "roadrunner")
    )
    rows = {
        "A likelihood on the batch engine, at posterior draws": f"{batch:.0f} µs",
        "On RoadRunner": f"{roadrunner:.0f} µs ({roadrunner / batch:.1f} times as long)",
        "Largest difference in log-likelihood": f"{np.abs(fast - slow).max():.1g}",
        f"Annealing and three chains of {lengths['steps']:,} steps": f"{seconds / 60:.1f} processor minutes",
        "The paper's three chains of 900,000 steps, in 2009": f"{PAPER_HOURS:,} core-hours",
        "Peak memory": f"{megabytes:.0f} MB",
        "Predictions": posterior.prediction_diagnosis or "not judged, as the parameters converged",
        "Parameters": posterior.diagnosis,
    }
    print("| ErbB1, one core | |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in rows.items()))


if __name__ == "__main__":
    main()
