"""Default tolerances, and absolute ones that suit the sizes in a model."""

from dataclasses import replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Experiment, Task, Tolerances
from sbml_infer.errors import Error
from sbml_infer.model.expression import symbol

# The batch engine's one-step methods reach CVODE's accuracy at a looser tolerance.
RTOL = {"roadrunner": 1e-8, "batch": 1e-6}
# By default a value is resolved to `rtol` down to this share of its scale, and its scale is at most 1.
RESOLVED = 1e-4


def tolerances(engine: str, rtol: float | None, atol: float | None, scales: dict[str, float]) -> Tolerances:
    if not (rtol is None or 1e-14 <= rtol < 1) or not (atol is None or 0 < atol < np.inf):
        raise Error(f"rtol must lie between 1e-14 and 1, and atol above 0. They are {rtol} and {atol}.")
    rtol = rtol or RTOL[engine]
    return Tolerances(rtol, atol) if atol else Tolerances(rtol, rtol * RESOLVED, scales)


def pilot(task: Task) -> Task:
    """The task of following every evolving id, over a few of the experiments."""
    stride = -(-len(task.experiments) // 4)
    experiments = []
    for experiment in task.experiments[::-stride]:
        start = min((p.start for p in experiment.periods if np.isfinite(p.start)), default=0.0)
        end = experiment.times[np.isfinite(experiment.times)].max(initial=start)
        grid = start + (end - start) * np.array([0, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7])
        experiments.append(Experiment(experiment.periods, np.union1d(grid, experiment.times[-1:])))
    outputs = tuple(symbol(name) for name in task.model.equations.evolving)
    return replace(task, experiments=tuple(experiments), outputs=outputs)


def scales_from(task: Task, values: Floats) -> dict[str, float]:
    """How small each id stays, from the solution of a pilot task."""
    peaks = np.nan_to_num(np.abs(values), posinf=0).max(axis=(0, 1), initial=0)
    largest = min(peaks.max(initial=0), 1) or 1
    # A peak far below the rest may be rounding noise around 0, which no solver can resolve.
    scales = np.where(peaks > 0, np.clip(peaks, 1e-6 * largest, 1), largest)
    return {
        output.name: float(scale) for output, scale in zip(task.outputs, scales, strict=True) if scale < 1
    }
