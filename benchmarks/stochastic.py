"""Gillespie's method against rebop, on one core, from the call to its return and with set-up counted."""

import os
import time
from collections import Counter

import numpy as np
import rebop

import sbml_infer as si

# Reactions as (rate constant, reactants, products), initial counts, end, a species and runs.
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
        200,
    ),
    "An epidemic in 10,000 people": (
        [(1e-5, "S I", "I I"), (0.01, "I", "R")],
        {"S": 9990, "I": 10},
        250,
        "R",
        1000,
    ),
    "A chain of 30 conversions": (
        [(500, "", "X0"), *((1, f"X{i}", f"X{i + 1}") for i in range(29)), (1, "X29", "")],
        {},
        30,
        "X20",
        100,
    ),
}


def ours(reactions, initial, end, species, runs):
    lines = [
        f"{used.replace(' ', ' + ')} => {made.replace(' ', ' + ')}; {' * '.join([str(k), *used.split()])}"
        for k, used, made in reactions
    ]
    counts = Counter(initial)
    names = {name for _, *sides in reactions for side in sides for name in side.split()}
    model = si.Model.from_antimony(
        "\n".join([*lines, *(f"{name} = {counts[name]}" for name in sorted(names))])
    )
    table = model.simulate(np.linspace(0, end, 201), stochastic=True, runs=runs, seed=1)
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
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ours([(1, "X", "")], {"X": 1}, 1, "X", 1)  # imports count for neither
    print("| Model | Runs | Ours, s | rebop, s | Ratio | Means apart, in standard errors |")
    print("|---|---|---|---|---|---|")
    for name, model in MODELS.items():
        (a, own), (b, other) = timed(ours, *model), timed(theirs, *model)
        z = (a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / len(a))
        print(f"| {name} | {len(a):,} | {own:.2f} | {other:.2f} | {other / own:.1f} | {z:+.1f} |", flush=True)


if __name__ == "__main__":
    main()
