"""How often a fit's 95% bands and derived intervals hold the truth, over synthetic data sets.

    python benchmarks/prediction_coverage.py [--sets 200]

The truth comes from closed forms. The noise is estimated, from 16 points.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import sbml_infer as si

TIMES = np.repeat([0.25, 0.5, 1, 2, 3, 5, 8, 12], 2)
ASKED = np.array([0, 1, 6, 16])
UPTAKE, REMOVAL, DOSE, HALF = 1.2, 0.3, 10.0, 2.0
CHAIN = "species A = 10, B = 0, C = 0; A -> B; {} * A; B -> C; k2 * B; k1 = 1; f = 1; k2 = 0.3"
ARMS = {"control": None, "blocked": si.Experiment(at={2: {"k2": "0.2 * k2"}})}


@dataclass(frozen=True)
class Case:
    problem: Callable[[np.random.Generator], si.Problem]
    intervals: Callable[[si.Fit], dict[str, tuple[pd.Series, float]]]  # each with its truth


def chain(times, start=(DOSE, 0.0), removal=REMOVAL):
    """A and B."""
    first, second = np.exp(-UPTAKE * times), np.exp(-removal * times)
    return start[0] * first, start[0] * UPTAKE * (second - first) / (UPTAKE - removal) + start[1] * second


def chain_problem(rate, priors):
    model = si.Model.from_antimony(CHAIN.format(rate))

    def problem(rng):
        data = pd.DataFrame({"time": TIMES, "B": chain(TIMES)[1] + 0.4 * rng.normal(size=len(TIMES))})
        return si.Problem(model, data, {"k2": (0.01, 10), **priors})

    return problem


def chain_intervals(fit):
    prediction = fit.predict(ASKED, ["A", "B"], ARMS)
    bands, difference = prediction.bands(0.95), prediction.difference().bands(0.95)
    peak_time = np.log(UPTAKE / REMOVAL) / (UPTAKE - REMOVAL)
    blocked = chain(4, chain(2), 0.2 * REMOVAL)[1]
    control = fit.predict(ASKED, "B")
    derived = {name: control.derive(name, 0.95).iloc[0] for name in ("peak", "peak_time", "auc")}
    return {
        "B, between measurements": (bands.loc[("control", "B", 6)], chain(6)[1]),
        "B, beyond them": (bands.loc[("control", "B", 16)], chain(16)[1]),
        "A, never measured": (bands.loc[("control", "A", 1)], chain(1)[0]),
        "B under an inhibitor": (bands.loc[("blocked", "B", 6)], blocked),
        "its difference": (difference.loc[("blocked - control", "B", 6)], blocked - chain(6)[1]),
        "peak": (derived["peak"], chain(peak_time)[1]),
        "time of the peak": (derived["peak_time"], peak_time),
        "area": (derived["auc"], (DOSE - sum(chain(16))) / REMOVAL),
    }


def bound(times, dose):
    return dose / (dose + HALF) * (1 - np.exp(-0.2 * (dose + HALF) * times))


def binding_problem(rng):
    model = si.Model.from_antimony("R' = on * L * (1 - R) - off * R; R = 0; on = 0.1; off = 1; L = 1")
    doses = np.tile([0.5, 8], len(TIMES) // 2)
    values = 50 * bound(TIMES, doses) + 2 * rng.normal(size=len(TIMES))
    data, priors = (
        pd.DataFrame({"time": TIMES, "L": doses, "R": values}),
        {"on": (0.01, 10), "off": (0.01, 10)},
    )
    return si.Problem(model, data, priors, scale_per="observable")


def binding_intervals(fit):
    scan = fit.predict([100], "R", values={"L": [1e-4, 3, 1e4]})
    return {
        "a new dose": (scan.bands(0.95).iloc[1], 50 * bound(100, 3)),
        "EC50": (scan.derive("ec50", 0.95).iloc[0], HALF),
    }


CASES = {
    "identifiable": Case(chain_problem("k1", {"k1": (0.01, 100)}), chain_intervals),
    "only k1 * f identifiable": Case(
        chain_problem("k1 * f", {"k1": (0.01, 100), "f": (0.01, 100)}), chain_intervals
    ),
    "unknown scale": Case(binding_problem, binding_intervals),
}


def covered(case, seeds):
    """For each data set and quantity, whether the interval holds the truth."""
    rows = []
    for seed in seeds:
        problem = case.problem(np.random.default_rng(seed))
        fit = si.fit(problem, si.Multistart(starts=8), seed=seed, progress=False, workers=1)
        found = case.intervals(fit)
        rows.append({name: ends["lower"] <= truth <= ends["upper"] for name, (ends, truth) in found.items()})
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--case", choices=list(CASES), action="append")
    arguments = parser.parse_args()
    for name in arguments.case or CASES:
        started = time.process_time()
        shares = covered(CASES[name], range(arguments.sets)).mean()
        print(f"{name}: {arguments.sets} data sets, {time.process_time() - started:.0f} processor seconds")
        print(shares.map("{:.1%}".format).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
