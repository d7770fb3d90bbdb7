"""Multiple against single shooting from the same starts, and the Kalman filter beside the exact posterior."""

import argparse

import numpy as np

import sbml_infer as si
from sbml_infer.studies.files import DATA
from tests.methods.shooting.systems import LORENZ, PREDATION, lorenz, predation

QUIET = {"seed": 1, "workers": 1, "progress": False}


def shooting(count):
    cases = {
        "Lotka-Volterra, 120 points": (predation(120), PREDATION),
        "Lotka-Volterra, 20 points": (predation(20), PREDATION),
        "Lorenz, 200 points": (lorenz(20), LORENZ),
    }
    print("| Data | Single shooting | Multiple shooting | Solves for a start, single | Multiple |")
    print("|---|---|---|---|---|")
    for name, (problem, truth) in cases.items():
        starts = problem.space.draw_starts(np.random.default_rng(0), count)
        # The fit that starts at the truth tells which value counts as solved.
        best = si.fit(problem, si.MultipleShooting(0), start=truth, **QUIET).log_likelihood
        solved, solves = [], []
        for method in si.Multistart(0), si.MultipleShooting(0):
            fits = [*filter(None, (attempt(problem, method, start) for start in starts))]
            solved.append(f"{sum(fit.log_likelihood > best - 1.92 for fit in fits)} of {count}")
            solves.append(f"{np.median([fit.run.evaluations for fit in fits]):,.0f}")
        print(f"| {name} | {' | '.join(solved + solves)} |", flush=True)


def attempt(problem, method, start):
    try:
        return si.fit(problem, method, start=start, time_limit=20, **QUIET)
    except si.Error:
        return None


def kalman():
    problem = si.Problem.load(DATA / "jakstat" / "cycling.yaml")
    posteriors = [si.sample(problem, method, **QUIET) for method in (None, si.UnscentedKalman())]
    print("\n| Parameter | Default sampler | Kalman filter |\n|---|---|---|")
    for name in problem.parameter_ids:
        quantiles = (posterior.draws[name].quantile([0.5, 0.025, 0.975]) for posterior in posteriors)
        print(f"| {name} | " + " | ".join("{:.3g} ({:.3g} to {:.3g})".format(*x) for x in quantiles) + " |")
    print(*(line for posterior in posteriors for line in posterior.verdict()), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=8)
    kalman()
    shooting(parser.parse_args().starts)
