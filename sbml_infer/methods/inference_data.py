"""A posterior in ArviZ's layout, with what its model checks need at each measurement."""

from __future__ import annotations

import numpy as np
import xarray

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.target import Generative, Target, problem_of
from sbml_infer.problem.problem import Problem

MOST_VALUES = 25_000_000  # in a group with a value for each draw and measurement
DRAWS, POINT = ("chain", "draw"), "point"


def data_tree(target: Target, chains: Floats, log_likelihoods: Floats) -> xarray.DataTree:
    space = target.space
    if clash := set(DRAWS) & set(space.ids):
        raise Error(f"ArviZ reserves the name '{clash.pop()}'. Rename that parameter.")
    coords = dict(zip(DRAWS, map(np.arange, chains.shape), strict=False))
    log_posterior = log_likelihoods + space.log_prior(space.position(chains))
    variables = {
        "posterior": {name: (DRAWS, chains[..., i]) for i, name in enumerate(space.ids)},
        "sample_stats": {"lp": (DRAWS, log_posterior), "total_log_likelihood": (DRAWS, log_likelihoods)},
    }
    groups = {name: xarray.Dataset(data, coords) for name, data in variables.items()}
    if isinstance(target, Generative) and (problem := problem_of(target)):
        groups |= _at_measurements(target, problem, chains)
    return xarray.DataTree.from_dict(groups)


def _at_measurements(target: Generative, problem: Problem, chains: Floats) -> dict[str, xarray.Dataset]:
    """One variable holds all observables, since `loo` takes no more than one."""
    table, likelihood = problem.description.measurements, problem.likelihood
    points = {POINT: np.arange(len(table)), "time": (POINT, table["time"].to_numpy(float))}
    points |= {name: (POINT, table[name].to_numpy(str)) for name in ("observable", "experiment", "series")}
    points["censored"] = (POINT, likelihood.censored)
    stride = -(-chains[..., 0].size * len(table) // MOST_VALUES)
    kept = chains[:, ::stride]
    theta, rng = np.concatenate(kept), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        if target is problem and not problem.has_individuals:
            distinct, rows = np.unique(theta, axis=0, return_inverse=True)  # chains often stand still
            predicted, noise = (x[rows] for x in problem.predictor.moments(distinct))
            values = {
                "posterior_predictive": likelihood.generate(predicted, noise, rng, True)[0],
                "log_likelihood": likelihood.pointwise(predicted, noise),
            }
        else:  # a stochastic model, or new individuals, whose points have no likelihood of their own
            values = {"posterior_predictive": target.generate(theta, rng, True)[0]}
    coords = points | {"chain": np.arange(len(chains)), "draw": np.arange(chains.shape[1])[::stride]}
    return {"observed_data": xarray.Dataset({"measurement": (POINT, problem.measured)}, points)} | {
        name: xarray.Dataset({"measurement": ((*DRAWS, POINT), x.reshape(*kept.shape[:2], -1))}, coords)
        for name, x in values.items()
    }
