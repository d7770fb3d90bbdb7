"""The stochastic test suite (Evans, Gillespie and Wilkinson 2008), by its own statistics."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path

import numpy as np

from conformance.cases import Case, Verdicts, judge
from conformance.sbml_suite import Request, load, settings_of

RUNS = {"roadrunner": 1000, "batch": 10_000}
# The suite allows a right simulator one value out of range, and more unless they come back in a repeat.
ALLOWED, SEEDS = 1, (1, 2, 3)


def cases(corpora: Path) -> list[Case]:
    folders = sorted(path.parent for path in corpora.glob("sbml-stochastic-suite/*/*-settings.txt"))
    return [Case("stochastic", folder.name, check, folder) for folder in folders]


def check(folder: Path) -> Verdicts:
    def attempt(engine: str) -> str | None:
        request, settings, runs = Request.of(folder, model := load(folder)), settings_of(folder), RUNS[engine]
        mean, sd = (
            request.expected[[f"{x}-{what}" for x in request.variables]].to_numpy() for what in ("mean", "sd")
        )
        z_limit, y_limit = (
            float(settings[key].strip("()").split(",")[1]) for key in ("meanRange", "sdRange")
        )
        is_always_out = np.ones((2, *mean.shape), bool)
        for seed in SEEDS:
            table = model.simulate(
                request.times, request.outputs, stochastic=True, runs=runs, seed=seed, engine=engine
            )
            errors = table.to_numpy().reshape(runs, *mean.shape) - mean
            # Where nothing is random, any error but rounding is out of range.
            is_always_out &= [
                ~(np.abs(errors.mean(axis=0)) * math.sqrt(runs) <= z_limit * sd + 1e-6),
                ~(np.abs((errors**2).mean(axis=0) - sd**2) * math.sqrt(runs / 2) <= y_limit * sd**2 + 1e-6),
            ]
            if is_always_out.sum() <= ALLOWED:
                return None
        return "{} means and {} variances are out of range on every seed".format(
            *is_always_out.sum(axis=(1, 2))
        )

    return {engine: judge(partial(attempt, engine)) for engine in RUNS}
