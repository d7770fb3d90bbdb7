"""The problem as PEtab, with the calibrated model and the estimates as nominal values."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sbml_infer.export.check import Mismatch, compare_with_fit
from sbml_infer.export.estimates import Estimates
from sbml_infer.model.model import Model
from sbml_infer.problem.petab import write_petab
from sbml_infer.problem.problem import Problem


def write_calibrated_petab(estimates: Estimates, sbml: str, path: Path) -> None:
    calibrated = replace(estimates.description, model=Model(sbml, path.name))
    write_petab(calibrated, path, estimates.parameters)
    _, rtol, atol = estimates.problem.settings
    reloaded = Problem.load(path, engine="roadrunner", rtol=rtol, atol=atol)
    compare_with_fit(estimates, reloaded.predict(reloaded.nominal))
    if calibrated.box_draper is None:  # which PEtab cannot state, as `write_petab` warns
        found = reloaded.log_likelihood(reloaded.nominal)
        fitted = Problem.from_description(estimates.description, "roadrunner", rtol, atol).log_likelihood(
            estimates.best
        )
        if not np.isclose(found, fitted, rtol=1e-4, atol=0.01):
            raise Mismatch(f"its log-likelihood is {found:.8g}, and the fit's is {fitted:.8g}")
