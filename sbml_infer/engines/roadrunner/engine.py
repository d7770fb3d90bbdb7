"""Tasks on libRoadRunner, which defines what a model means."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.cvode import Cvode
from sbml_infer.engines.roadrunner.delays import DelayLayer
from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import Failure, Snapshot, status_of
from sbml_infer.engines.roadrunner.schedule import Inputs, stages
from sbml_infer.engines.roadrunner.terms import Terms, delays_in
from sbml_infer.engines.task import (
    STEADY_AFTER,
    STEADY_BEFORE,
    STEADY_CHANGE,
    Solution,
    Status,
    Task,
    Tolerances,
)
from sbml_infer.model.expression import substitute

# Just under a half, and no simple fraction, so that an oscillation is not sampled a whole period apart.
_FIRST_LOOK = math.sqrt(0.23)


class RoadRunnerEngine:
    name = "roadrunner"

    def __init__(self, task: Task, tolerances: Tolerances) -> None:
        self.task, self.tolerances = task, tolerances
        self._lock = threading.Lock()
        rewrite = Rewrite(task)
        self._stages = [stages(rewrite, experiment) for experiment in task.experiments]
        self._layer = None
        if delays := delays_in(task):
            terms = Terms(rewrite, delays)
            outputs = [rewrite.observe(output) for output in substitute(task.outputs, terms.replacements)]
            self._layer = DelayLayer(rewrite, terms, outputs, tolerances)
            self._runner = self._layer.runner
        else:
            outputs = [rewrite.observe(output) for output in task.outputs]
            resumes = any(len(own) > 1 for own in self._stages)
            self._runner = Cvode(rewrite, outputs, resumes, tolerances)
        self._advance = (self._layer or self._runner).advance
        self._inputs = Inputs(rewrite)
        self._needs_names = self._layer is not None or any(len(own) > 1 for own in self._stages)

    def solve(self, theta: Floats) -> Solution:
        task, offsets = self.task, self.task.offsets.tolist()
        values = np.empty((len(theta), offsets[-1], len(task.outputs)))
        status = np.zeros(len(theta), np.int64)
        for row, inputs in enumerate(self._inputs.table(theta)):
            named = dict(zip(task.parameters, theta[row].tolist(), strict=True)) if self._needs_names else {}
            settled: dict[bytes, tuple[Snapshot, Floats]] = {}
            try:
                with self._lock:
                    for index, columns in enumerate(self._inputs.columns):
                        if len(own := values[row, offsets[index] : offsets[index + 1]]):
                            self._run(index, inputs[columns], named, settled, own)
            except (Failure, RuntimeError) as error:
                values[row], status[row] = np.nan, status_of(error)
        return Solution(values, status)

    def _run(
        self,
        experiment: int,
        inputs: Floats,
        parameters: Mapping[str, float],
        settled: dict[bytes, tuple[Snapshot, Floats]],
        values: Floats,
    ) -> None:
        """Fill in `values`. `settled` holds the pre-equilibrations of this row, by their inputs."""
        runner, own, done = self._runner, self._stages[experiment], 0
        if self.task.experiments[experiment].periods[0].start == -math.inf:
            if (key := inputs.tobytes()) in settled:
                runner.restore(settled[key][0])
            else:
                self._reset(experiment, inputs.tolist(), parameters)
                steady = self._settle(0.0)
                settled[key] = runner.snapshot(), steady
            values[:] = settled[key][1]
            if (own := own[1:]) and self._layer:
                self._layer.begin(own[0].start, None, parameters)
        else:
            self._reset(experiment, inputs.tolist(), parameters)
        for stage in own:
            if stage.changes:
                stage.changes.apply(runner, parameters, stage.start)
            if stage.times:
                values[done : done + stage.outputs] = self._advance(stage.times)[: stage.outputs]
                done += stage.outputs
            if stage.settles:
                values[done:] = self._settle(stage.start)

    def _reset(self, experiment: int, inputs: Sequence[float], parameters: Mapping[str, float]) -> None:
        start = self._stages[experiment][0].start
        self._runner.reset(inputs, start)
        if self._layer:
            self._layer.begin(start, experiment, parameters)

    def _settle(self, start: float) -> Floats:
        """The outputs at the steady state that the system reaches. A root finder may find another one."""
        runner = self._runner
        duration = max(STEADY_AFTER, (runner.time - start) / _FIRST_LOOK * 1.01)
        try:
            self._advance([start + _FIRST_LOOK * duration])
            while duration <= STEADY_BEFORE:
                before = np.array(runner.read(runner.state_keys))
                [outputs] = self._advance([start + duration])
                after = np.array(runner.read(runner.state_keys))
                if (np.abs(after - before) <= STEADY_CHANGE * np.abs(after) + runner.atol).all():
                    return outputs
                duration *= 1 / _FIRST_LOOK**2
        except (Failure, RuntimeError) as error:
            if status_of(error) != Status.TOO_MANY_STEPS:
                raise
        raise Failure(Status.NO_STEADY_STATE)
