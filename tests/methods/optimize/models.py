"""Small SBML problems whose solutions have closed forms. All data are synthetic."""

from functools import cache

import numpy as np
import pandas as pd

import sbml_infer as si
from sbml_infer.engines.task import Period
from sbml_infer.problem.description import Description, Observable
from sbml_infer.problem.space import Parameter

TIMES = np.linspace(0.25, 4, 16)
WIDE = si.LogUniform(1e-3, 1e3)


@cache
def model(text):
    return si.Model.from_antimony(text)


def problem(text, formula, noise, values, priors, times=TIMES, **observable):
    """`formula` and `noise` are one observable's, or lists for several, each with its row of `values`."""
    source = model(text)
    formulas, noises = np.broadcast_arrays(np.atleast_1d(formula), noise)
    observables = {
        f"y{i}": Observable(
            source.parse(str(f), list(priors)), source.parse(str(n), list(priors)), **observable
        )
        for i, (f, n) in enumerate(zip(formulas, noises, strict=True))
    }
    names = np.repeat(list(observables), len(times))
    table = {"observable": names, "experiment": "e", "time": np.tile(times, len(observables))}
    measurements = pd.DataFrame(table | {"value": np.ravel(values), "series": names})
    parameters = tuple(
        Parameter(name, prior, float(prior.quantile(np.array(0.4))), prior.logarithmic)
        for name, prior in priors.items()
    )
    description = Description(source, parameters, observables, {"e": (Period(),)}, measurements)
    return si.Problem.from_description(description)


DECAY = "x' = -k * x; x = 1; k = 0.6"
RAMP = "x' = k; x = 0; k = 1"


def noise(seed, sd, shape=TIMES.shape):
    return sd * np.random.default_rng(seed).normal(size=shape)


def line(values, sd="sd"):
    """a + k t."""
    priors = {"a": si.Uniform(-20, 20), "k": si.Uniform(-20, 20)} | ({"sd": WIDE} if sd == "sd" else {})
    return problem(RAMP, "a + x", sd, values, priors)


def fit(target, method=None, **options):
    return si.fit(
        target, method or si.Multistart(8), **{"seed": 0, "progress": False, "workers": 1} | options
    )
