"""A task's experiments, laid out so that running one does little but call RoadRunner."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import Runner, just_before
from sbml_infer.engines.task import Experiment
from sbml_infer.model.expression import Evaluator, Expr, symbols


class Changes:
    """What a later period does to the running system."""

    def __init__(self, rewrite: Rewrite, changes: Mapping[str, Expr]) -> None:
        # Concentrations come last, so that they hold in the volumes that the other changes leave.
        names = sorted(changes, key=rewrite.equations.compartments.__contains__)
        self._keys = [rewrite.key(name) for name in names]
        self._evaluate = Evaluator(changes[name] for name in names)
        names, known = symbols(*changes.values()), rewrite.task.parameter_index
        self._parameters, self._ids = [x for x in names if x in known], [x for x in names if x not in known]
        self._id_keys = [rewrite.key(name) for name in self._ids]

    def apply(self, runner: Runner, parameters: Mapping[str, float], time: float) -> None:
        runner.jump(time)  # first, as rules that mention time may be read
        present = dict(zip(self._ids, runner.read(self._id_keys), strict=True))
        values = self._evaluate(present | {name: parameters[name] for name in self._parameters}, time)
        runner.write(zip(self._keys, map(float, values), strict=True))


@dataclass(frozen=True)
class PeriodPlan:
    """A period as it is run: advanced through `times`, the first `outputs` of which are reported."""

    start: float
    changes: Changes | None
    times: list[float]
    outputs: int
    settles: bool  # whether it then runs to steady state


def plans(rewrite: Rewrite, experiment: Experiment) -> list[PeriodPlan]:
    result: list[PeriodPlan] = []
    for period, end, own in experiment.spans():
        changes = Changes(rewrite, period.changes) if result else None
        if period.start == -math.inf:
            result.append(PeriodPlan(0.0, changes, [], 0, settles=True))
            continue
        times = [time for time in experiment.times[own].tolist() if time < math.inf]
        last = [max(just_before(end), period.start, *times[-1:])] if end < math.inf else []
        settles = math.inf in experiment.times[own]
        result.append(PeriodPlan(period.start, changes, times + last, len(times), settles))
    return result


class Inputs:
    """The values to set before each reset, computed for all rows at once."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._parameters = rewrite.task.parameters
        columns: dict[Expr, int] = {}
        places = [[columns.setdefault(x, len(columns)) for x in values] for values in rewrite.inputs.values()]
        # For each experiment, the columns of the table that hold its inputs.
        self.columns = np.array(places, int).reshape(len(places), len(rewrite.task.experiments)).T.copy()
        self._evaluate = Evaluator(columns)

    def table(self, theta: Floats) -> Floats:
        table = np.empty((len(theta), len(self._evaluate.roots)))
        for column, values in enumerate(self._evaluate(dict(zip(self._parameters, theta.T, strict=True)))):
            table[:, column] = values
        return table
