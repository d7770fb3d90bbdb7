"""bngsim: set values and the state, simulate each condition. `plans.BngsimPlan` lays it out."""

import os
import tempfile
import time

import numpy as np

_CACHE = tempfile.TemporaryDirectory()
os.environ["BNGSIM_CODEGEN_CACHE_DIR"] = _CACHE.name

import bngsim  # noqa: E402


class Loop:
    def __init__(self, sbml, states, legs, nominal, tuned):
        """Each of `states` starts at 1 in `sbml`, which tells the unit in which bngsim stores it."""
        self.legs, trials = legs, []
        for codegen in (True, False) if tuned else (None,):
            self.model = model = bngsim.Model.from_sbml_string(sbml)
            self.order = [model.species_names.index(name) for name in states]
            self.start = model.get_state()
            self.units = self.start[self.order]
            self.simulator = bngsim.Simulator(model, codegen=codegen)
            seconds = min(self.run(nominal, 1e-4, 1e-6)[1] for _ in range(3)) if tuned else 0
            trials.append((seconds, model, self.simulator))
        _, self.model, self.simulator = min(trials, key=lambda trial: trial[0])

    def run(self, inputs, rtol, atol):
        """For each row, each leg's states over time, or None. Also the seconds."""
        options = {"rtol": rtol, "atol": atol and bngsim.ExactAtol(atol), "max_steps": 200_000}
        rows = [[self._prepare(row, *leg) for leg in self.legs] for row in inputs]
        began = time.thread_time()
        courses = [self._solve(legs, options) for legs in rows]
        seconds = time.thread_time() - began
        return [
            c and [x if x is None else x[:, self.order] / self.units for x in c] for c in courses
        ], seconds

    def _prepare(self, row, settings, changed, columns, is_first, equilibrium, times):
        values = {name: float(row[column]) for name, column in settings}
        places = np.array(self.order, int)[changed]
        return values, places, row[columns] * self.units[changed], is_first, equilibrium, times

    def _solve(self, legs, options):
        model, courses, steady = self.model, [], {}
        try:
            for values, places, amounts, is_first, equilibrium, times in legs:
                if values:
                    model.set_params(values)
                if equilibrium in steady:
                    model.set_state(steady[equilibrium])
                    courses.append(None)
                    continue
                state = self.start.copy() if is_first else model.get_state()
                state[places] = amounts
                model.set_state(state)
                courses.append(self.simulator.run(sample_times=times, **options).state)
                if equilibrium is not None:
                    steady[equilibrium] = model.get_state()
        except bngsim.SimulationError:
            return None
        return courses
