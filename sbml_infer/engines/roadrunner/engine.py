"""Tasks on libRoadRunner."""

from __future__ import annotations

import threading

import libsbml
import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Solution, Status, Task, Tolerances
from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import Evaluator
from sbml_infer.model.mathml import to_ast


class RoadRunnerEngine:
    name = "roadrunner"

    def __init__(self, task: Task, tolerances: Tolerances) -> None:
        import roadrunner

        roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
        if any(len(e.periods) > 1 or not np.isfinite(e.times).all() for e in task.experiments):
            raise Unsupported("Steady states and periods are not supported yet.")
        self.task, self.lock = task, threading.Lock()
        document = task.model.document()
        document.setLevelAndVersion(3, 2, False)
        model = document.getModel()

        def flat(name: str) -> str:
            return name.replace(".", "__dot__")

        def parameter(name: str, value: float, constant: bool = True) -> None:
            p = model.createParameter()
            p.setId(name), p.setValue(value), p.setConstant(constant)

        for reaction in model.getListOfReactions():
            law = reaction.getKineticLaw()
            while law is not None and law.getNumLocalParameters():
                local = law.removeLocalParameter(0)
                name = flat(f"{reaction.getId()}.{local.getId()}")
                parameter(name, local.getValue())
                law.renameSIdRefs(local.getId(), name)
        self.targets = list(dict.fromkeys(x for e in task.experiments for x in e.periods[0].changes))
        for name, value in task.model.equations.initial.items():
            math = to_ast(value, flat)
            if name in self.targets:
                i = self.targets.index(name)
                parameter(f"given__{i}", 0), parameter(f"use__{i}", 0)
                choice = libsbml.parseL3Formula(f"piecewise(given__{i}, use__{i} > 0)")
                choice.addChild(math.deepCopy())
                math = choice
            elif model.getSpecies(name) is None:
                continue
            model.removeInitialAssignment(flat(name))
            assignment = model.createInitialAssignment()
            assignment.setSymbol(flat(name)), assignment.setMath(math)
        for i, output in enumerate(task.outputs):
            parameter(f"out__{i}", 0, False)
            rule = model.createAssignmentRule()
            rule.setVariable(f"out__{i}"), rule.setMath(to_ast(output, flat))
        try:
            self.runner = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
        except RuntimeError as error:
            raise Unsupported(str(error)) from None
        self.runner.selections = [f"out__{i}" for i in range(len(task.outputs))]
        self.runner.integrator.setValue("relative_tolerance", tolerances.rtol)
        self.runner.integrator.setValue("absolute_tolerance", tolerances.atol)

    def solve(self, theta: Floats) -> Solution:
        task, runner = self.task, self.runner
        values = np.full((len(theta), task.offsets[-1], len(task.outputs)), np.nan)
        status = np.zeros(len(theta), np.int64)
        with self.lock:
            for k, experiment in enumerate(task.experiments):
                period = experiment.periods[0]
                given = Evaluator(period.changes.values())(dict(zip(task.parameters, theta.T, strict=True)))
                given = dict(
                    zip(period.changes, [np.broadcast_to(x, len(theta)) for x in given], strict=True)
                )
                grid = np.unique([period.start, *experiment.times])
                grid = grid if len(grid) > 1 else np.append(grid, grid[0] + 1e-9)
                for row in range(len(theta)):
                    for i, name in enumerate(self.targets):
                        runner.model[f"init(use__{i})"] = float(name in given)
                        runner.model[f"init(given__{i})"] = float(given[name][row]) if name in given else 0.0
                    try:
                        runner.resetAll()
                        result = np.array(runner.simulate(times=grid))
                        values[row, task.offsets[k] : task.offsets[k + 1]] = result[
                            grid.searchsorted(experiment.times)
                        ]
                    except RuntimeError:
                        status[row] = Status.DIVERGED
        values[status > 0] = np.nan
        return Solution(values, status)
