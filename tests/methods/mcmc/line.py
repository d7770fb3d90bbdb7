"""x' = slope, with normal priors and known noise: a problem whose posterior is normal, in closed form."""

import numpy as np
import pandas as pd

import sbml_infer as si

MODEL = "species x = 0; x' = dose * slope; slope = 1; dose = 1"
TIMES = np.array([0.0, 1, 2, 3, 4])
SD = 0.3
DATA = pd.DataFrame({"observable": "x", "time": TIMES, "value": [1.2, 2.7, 5.3, 6.9, 9.1], "sd": SD})
DESIGN = np.column_stack([np.ones(5), TIMES])
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / SD**2 + np.eye(2) / 25)
MEAN = COVARIANCE @ DESIGN.T @ DATA["value"] / SD**2


def problem(data=DATA, **options):
    priors = {"x": si.Normal(0, 5), "slope": si.Normal(0, 5)}
    return si.Problem(si.Model.from_antimony(MODEL), data, priors, **options)


def particles(problem, theta):
    return si.Posterior.from_particles(problem, theta, np.zeros(len(theta)), problem.log_likelihood(theta))
