"""The problem as PEtab, with the calibrated model and the estimates as nominal values."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sbml_infer.formats.export.check import check_predictions
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.solver import Mismatch
from sbml_infer.formats.petab import read_petab, write_petab
from sbml_infer.model.model import Model
from sbml_infer.problem.problem import Problem


def write_calibrated_petab(estimates: Estimates, sbml: str, path: Path) -> None:
    calibrated = replace(estimates.description, model=Model(sbml, path.name))
    write_petab(calibrated, path, estimates.parameters)
    solver, (_, rtol, atol) = estimates.solver, estimates.problem.settings
    engine = "roadrunner" if solver.on_roadrunner else "batch"
    reloaded = Problem(read_petab(path), engine, rtol or solver.tolerances.rtol, atol)
    found = reloaded.predict(reloaded.nominal)
    check_predictions(estimates, found, solver.predictions(solver.fitted))
    if calibrated.box_draper is None:  # which PEtab cannot state, as `write_petab` warns
        value, fitted = reloaded.log_likelihood(reloaded.nominal), solver.log_likelihood()
        if not np.isclose(value, fitted, rtol=1e-4, atol=0.01):
            raise Mismatch(f"its log-likelihood is {value:.8g}, and the fit's is {fitted:.8g}")
