"""Gillespie's method against rebop, on one core, from the call to its return and with set-up counted."""

import argparse
import os
import time
from collections import Counter

import numpy as np
import rebop

import sbml_infer as si

# Each model: its reactions as (rate constant, reactants, products), its initial counts, its end and a species.
MODELS = {
    "Vilar et al. 2002, oscillator": (
        [
            (50, "Da", "Da Ma"),
            (500, "Dpa", "Dpa Ma"),
            (0.01, "Dr", "Dr Mr"),
            (50, "Dpr", "Dpr Mr"),
            (50, "Ma", "Ma A"),
            (5, "Mr", "Mr R"),
            (10, "Ma", ""),
            (0.5, "Mr", ""),
            (1, "A", ""),
            (0.2, "R", ""),
            (1, "Da A", "Dpa"),
            (1, "Dr A", "Dpr"),
            (2, "A R", "C"),
            (1, "C", "R"),
            (50, "Dpa", "Da A"),
            (100, "Dpr", "Dr A"),
        ],
        {"Da": 1, "Dr": 1},
        200,
        "R",
    ),
    "An epidemic in 10,000 people": ([(1e-5, "S I", "I I"), (0.01, "I", "R")], {"S": 9990, "I": 10}, 250, "R"),
    "A chain of 30 conversions": (
        [(500, "", "X0"), *((1, f"X{i}", f"X{i + 1}") for i in range(29)), (1, "X29", "")],
        {},
        30,
        "X20",
    ),
}


def ours(reactions, initial, end, species, runs, engine):
    lines = [
        f"{used.replace(' ', ' + ')} => {made.replace(' ', ' + ')}; {' * '.join([str(k), *used.split()])}"
        for k, used, made in reactions
    ]
    counts = Counter(initial)
    names = {name for _, *sides in reactions for side in sides for name in side.split()}
    model = si.Model.from_antimony("\n".join([*lines, *(f"{name} = {counts[name]}" for name in sorted(names))]))
    table = model.simulate(np.linspace(0, end, 201), stochastic=True, runs=runs, seed=1, engine=engine)
    return table[species].to_numpy().reshape(runs, -1)[:, -1]


def theirs(reactions, initial, end, species, runs):
    model, rng = rebop.Gillespie(), np.random.default_rng(1)
    for k, used, made in reactions:
        model.add_reaction(k, used.split(), made.split())
    return np.array([model.run(initial, end, 200, rng=rng)[species][-1] for _ in range(runs)], float)


def timed(function, *arguments):
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ours(*MODELS["An epidemic in 10,000 people"][:2], 1, "R", 1, "roadrunner")  # imports count for neither
    print("| Model | Ours, s | rebop, s | Ratio | Difference of the means, in standard errors |\n|---|---|---|---|---|")
    for name, model in MODELS.items():
        (a, own), (b, other) = timed(ours, *model, runs, None), timed(theirs, *model, runs)
        z = (a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / runs)
        print(f"| {name} | {own:.2f} | {other:.2f} | {other / own:.1f} | {z:+.1f} |", flush=True)


if __name__ == "__main__":
    main()
