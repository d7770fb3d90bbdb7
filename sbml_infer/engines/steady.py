"""When a system counts as steady. Both engines integrate to it, since a root finder may find another state.

The states are compared at times that grow by a factor of about four. Unlike the instantaneous rate, the
change between two such looks is free of stiff rounding noise. A look is quiet if no state has moved by more
than CHANGE of its size. The system is steady at a second quiet look that shows no more movement than the
first, because a slow drift shows more at each. Rounding makes a conserved pool drift too, so that test leaves
out a state that has turned over TURNOVERS times. No system is steady before EARLIEST, or before its last
timed input has long passed.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.model.expression import symbol, symbols

CHANGE = 1e-6
ROUNDING = 1e-13  # a change that counts as none
TURNOVERS = 1e9
FIRST_LOOK, EARLIEST = 1e2, 1e4
LAST_LOOK = 5e15  # RoadRunner stands still at times to which 1 cannot be added
# No simple fraction, so that an oscillation is not sampled a whole number of periods apart.
SPACING = math.sqrt(19)
_GLANCES = 16


def must_settle(task: Task) -> set[str]:
    """The ids that can change an output at or after a steady state. A waste product may grow for ever."""
    equations = task.model.equations
    later = [period.changes for experiment in task.experiments for period in experiment.periods[1:]]
    needed = equations.influences(symbols(*task.outputs, *(x for changes in later for x in changes.values())))
    if any(math.inf in experiment.times for experiment in task.experiments):
        return needed
    # What the next period sets afresh matters only through what it acts on until then.
    resting = [e.periods[1].changes for e in task.experiments if e.periods[0].start == -math.inf]
    read = symbols(*(x for changes in resting for x in changes.values()))
    return equations.influences([*read, *(x for x in needed if not all(x in own for own in resting))])


def approach(task: Task) -> Task:
    """The task of following what must settle, on the way to each steady state, to see what does not."""
    needed, times = must_settle(task), np.geomspace(FIRST_LOOK, EARLIEST, _GLANCES)
    experiments = []
    for experiment in task.experiments:
        if (first := experiment.periods[0]).start == -math.inf:
            experiments.append(Experiment((Period(0.0, first.changes),), times))
        elif math.inf in experiment.times:
            experiments.append(Experiment(experiment.periods, experiment.periods[-1].start + times))
    outputs = tuple(symbol(name) for name in task.model.equations.evolving if name in needed)
    return replace(task, experiments=tuple(experiments), outputs=outputs)


def restless(task: Task, values: Floats) -> list[str]:
    """The ids that move most in the later half of each experiment, in a solution of `approach`."""
    late = np.nan_to_num(values.reshape(len(task.experiments), -1, len(task.outputs))[:, _GLANCES // 2 :])
    moves = (np.ptp(late, axis=1) / (np.abs(late).max(axis=1) + 1e-9)).max(axis=0, initial=0)
    least = max(CHANGE, 0.01 * moves.max(initial=0))
    return [task.outputs[i].name for i in np.argsort(-moves, kind="stable") if moves[i] > least]
