"""Fresh simulations at the best point, by which exports are made and judged."""

from dataclasses import replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.auto import AutoEngine, Decision
from sbml_infer.engines.task import Period, Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import LEAST_SCALE
from sbml_infer.errors import Error
from sbml_infer.model.expression import number, symbol
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Description, substituted
from sbml_infer.problem.grid import restated
from sbml_infer.problem.problem import Problem


class Mismatch(Error):
    """The export does not give the fit."""


class Solver:
    """RoadRunner, unless only the batch engine can solve the best point: that fit must not be stranded."""

    def __init__(self, problem: Problem, best: Floats) -> None:
        self._problem, self._best, engine = problem, best, problem.engine
        self._setting = replace(engine.setting, engine="roadrunner")
        self.tolerances = engine.tolerances(self._setting)
        # Between two solutions of the same equations, as a share of a curve's peak.
        self.allowed_error = max(1e-4, 1000 * self.tolerances.rtol)
        solution = engine.solve_with(self._setting, Rows(best[None]))
        self.on_roadrunner = engine.name == "roadrunner" or solution.status[0] == Status.SOLVED
        if not self.on_roadrunner:
            self._setting = engine.setting
        self.fitted = _values(solution) if self.on_roadrunner else self.solve(self.task_on(problem.model))
        # One absolute tolerance for all states, for other simulators and for comparisons.
        peak = np.nan_to_num(np.abs(self.fitted), posinf=0).max(initial=0)
        scale = LEAST_SCALE["roadrunner"] * (min(peak, 1) or 1) if self.tolerances.scaled else 1
        self.least_atol = self.tolerances.atol * scale

    def task_on(self, model: Model, task: Task | None = None) -> Task:
        """The problem's task, or a restatement's `task`, with the best point in place of its parameters."""
        task = task or self._problem.task
        values = zip(task.parameters, task.filled(self._best), strict=True)
        best = {symbol(name): number(value) for name, value in values}
        experiments = tuple(
            replace(e, periods=tuple(Period(p.start, substituted(p.changes, best)) for p in e.periods))
            for e in task.stated_experiments
        )
        return Task(self._problem.description.switched(model), (), experiments, task.stated_outputs)

    def solve(self, task: Task) -> Floats:
        """(times, outputs) of a task without parameters, on an engine of its own."""
        theta, decision = np.empty((1, 0)), Decision(self._setting, "")
        engine = AutoEngine(task, theta, self._setting.engine, *self._problem.settings[1:], decision)
        return _values(engine.solve(theta))

    def predictions(self, outputs: Floats, problem: Problem | None = None) -> Floats:
        """For each measurement, from a solution of the problem's task."""
        return (problem or self._problem).measurement.moments(self._best[None], outputs[None])[0][0]

    def predict(self, description: Description) -> Floats:
        """At the points of `description`, which restates the problem."""
        problem = restated(self._problem, description)
        return self.predictions(self.solve(self.task_on(description.model, problem.task)), problem)

    def log_likelihood(self) -> float:
        moments = self._problem.measurement.moments(self._best[None], self.fitted[None])
        with np.errstate(all="ignore"):
            return float(self._problem.likelihood(*moments)[0])


def _values(solution: Solution) -> Floats:
    if status := Status(solution.status[0]):
        raise Mismatch(f"it cannot be simulated at the best point ({status.explanation})")
    return solution.values[0]
