"""A bare RoadRunner loop: set values, reset, simulate each condition. `plans.RoadRunnerPlan` lays it out."""

import time

import numpy as np
import roadrunner

roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)


class Loop:
    def __init__(self, sbml, selections, fixed, states, volumes, legs):
        self.runner, self.states, self.legs = roadrunner.RoadRunner(sbml), states, legs
        self.runner.timeCourseSelections = selections
        self.runner.integrator.setValue("maximum_num_steps", 200_000)
        model = self.runner.model
        for key, value in fixed.items():
            model[key] = value
        self.runner.resetAll()
        # RoadRunner integrates amounts. As in the other tools, atol is for concentrations.
        count = len(self.runner.integrator.getAbsoluteToleranceVector())
        ids = [model.getStateVectorId(i) for i in range(count)]
        self.volumes = np.array([model[volumes[name]] if name in volumes else 1.0 for name in ids])

    def run(self, inputs, rtol, atol):
        """For each row, each leg's trajectory, or None. Also the seconds."""
        if rtol:
            self.runner.integrator.setValue("relative_tolerance", rtol)
            self.runner.integrator.setValue("absolute_tolerance", (atol * self.volumes).tolist())
        rows = inputs.tolist()
        began = time.thread_time()
        courses = [self._solve(row) for row in rows]
        return courses, time.thread_time() - began

    def _solve(self, row):
        runner, model, courses, steady = self.runner, self.runner.model, [], {}
        try:
            for settings, is_first, equilibrium, times in self.legs:
                for key, column in settings:
                    model[key] = row[column]
                if is_first:
                    runner.resetAll()
                if equilibrium in steady:
                    for key, value in steady[equilibrium]:
                        model[key] = value
                    courses.append(None)
                    continue
                courses.append(np.array(runner.simulate(times=times)))
                if equilibrium is not None:
                    steady[equilibrium] = [(key, model[key]) for key in self.states]
        except RuntimeError:
            return None
        return courses
