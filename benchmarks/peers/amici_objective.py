"""pyPESTO's objective over AMICI, without priors. Run as a script, it prints one log-likelihood."""

import logging
import sys
import time
from pathlib import Path

import numpy as np
import petab.v1 as petab
import pypesto.petab
from amici.sim.sundials import SensitivityMethod

logging.disable(logging.CRITICAL)


def importer_of(path, models):
    name, tables = Path(path).parent.name, petab.Problem.from_yaml(path)
    if petab.measurement_table_has_timepoint_specific_mappings(
        tables.measurement_df, allow_scalar_numeric_noise_parameters=True
    ):
        petab.flatten_timepoint_specific_output_overrides(tables)
    return pypesto.petab.PetabImporter(tables, Path(models, name), name, validate_petab=False)


class Objective:
    def __init__(self, path, models, ids=None):
        """Rows of theta follow `ids`. `models` is the folder of AMICI's builds."""
        importer = importer_of(path, models)
        tables = importer.petab_problem
        self.objective = pypesto.Problem(
            importer.create_objective_creator().create_objective(verbose=False),
            tables.lb_scaled,
            tables.ub_scaled,
            x_fixed_indices=tables.x_fixed_indices,
            x_fixed_vals=tables.x_nominal_fixed_scaled,
            x_names=tables.x_ids,
        ).objective
        self.solver = self.objective.amici_solver
        self.solver.set_max_steps(200_000)
        self.defaults = self.solver.get_relative_tolerance(), self.solver.get_absolute_tolerance()
        self.nominal = np.array([tables.x_nominal_free])
        self.order = [(ids or tables.x_free_ids).index(name) for name in tables.x_free_ids]
        self.scales = tables.parameter_df.loc[tables.x_free_ids, "parameterScale"].to_numpy(str)

    def run(self, theta, rtol, atol):
        """The log-likelihoods, and the seconds."""
        values, seconds = self._timed(self.objective, theta, rtol, atol)
        return -np.array(values), seconds

    def gradient(self, theta, rtol, atol, method, patience):
        """Gradients on the PEtab scales, and the seconds. A solve ends after `patience`."""
        self.solver.set_sensitivity_method(getattr(SensitivityMethod, method))
        self.solver.set_max_time(patience)
        values, seconds = self._timed(self.objective.get_grad, theta, rtol, atol)
        self.solver.set_max_time(0)
        return -np.array(values)[:, np.argsort(self.order)], seconds

    def stretch(self, theta):
        """d theta / d (theta on its PEtab scale)."""
        scales = self.scales[np.argsort(self.order)]
        return np.where(scales == "lin", 1, theta * np.where(scales == "log10", np.log(10), 1))

    def _timed(self, function, theta, rtol, atol):
        rtol, atol = (rtol, atol) if rtol else self.defaults
        self.solver.set_relative_tolerance(rtol)
        self.solver.set_absolute_tolerance(atol)
        # Its test of a steady state loosens with rtol, which would cost it the loose tolerances.
        factor = 100 if (rtol, atol) == self.defaults else min(100, 1e-7 / rtol)
        self.solver.set_steady_state_tolerance_factor(factor)
        rows = [np.array(list(petab.map_scale(row[self.order], self.scales))) for row in theta]
        began = time.thread_time()
        return [function(row) for row in rows], time.thread_time() - began


if __name__ == "__main__":
    objective = Objective(*sys.argv[1:])
    print(objective.run(objective.nominal, 1e-8, 1e-16)[0][0])
