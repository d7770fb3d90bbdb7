"""Tasks on libRoadRunner, which defines what a model means."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines import steady
from sbml_infer.engines.roadrunner.cvode import Crowded, Cvode
from sbml_infer.engines.roadrunner.delays import DelayLayer
from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import Failure, Snapshot, status_of
from sbml_infer.engines.roadrunner.schedule import Inputs, plans
from sbml_infer.engines.roadrunner.terms import Terms, delays_in
from sbml_infer.engines.task import Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import RESOLVED, Tolerances
from sbml_infer.model.expression import Evaluator, rebuild, substitute, symbol, symbols, transform

_NOISE = symbol("@noise")


class RoadRunnerEngine:
    def __init__(self, task: Task) -> None:
        self.task, self._lock = task, threading.Lock()
        self._rewrite = rewrite = Rewrite(task)
        self._plans = [plans(rewrite, experiment) for experiment in task.experiments]
        resumes = any(len(own) > 1 for own in self._plans)
        self._layer = None
        if delays := delays_in(task):
            terms = Terms(rewrite, delays)
            outputs = [rewrite.observe(output) for output in substitute(task.outputs, terms.replacements)]
            self._layer = DelayLayer(rewrite, terms, outputs)
            self._runner = self._layer.runner
        else:
            self._runner = Cvode(rewrite, [rewrite.observe(output) for output in task.outputs], resumes)
        self._solver = self._layer or self._runner
        self._inputs, self._offsets = Inputs(rewrite), task.offsets.tolist()
        self._needs_names = self._layer is not None or resumes

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        task = self.task
        if rows.spans is not None:
            task.require_spans()
        values = np.empty((len(rows), task.offsets[-1], len(task.outputs)))
        status, steps = np.zeros(len(rows), np.int64), np.zeros(len(rows))
        for row, inputs in enumerate(self._inputs.table(rows.theta)):
            gap = math.inf
            try:
                with self._lock:
                    before = self._runner.steps_taken()
                    while (
                        closer := self._solve_row(rows[row : row + 1], inputs, tolerances, gap, values[row])
                    ) < gap:
                        gap = closer
                    steps[row] = (self._runner.steps_taken() - before) / len(task.experiments)
            except (Failure, RuntimeError) as error:
                status[row] = status_of(error)
                if not task.effects:
                    values[row] = np.nan
        if (is_negative := values < 0).any():
            # CVODE lets a species sink below 0 by its error.
            peaks = np.abs(values).max(axis=1, keepdims=True)
            is_noise = -values < np.minimum(100 * tolerances.atol, 1e-3 * peaks)
            values[is_negative & is_noise & self._runner.safeguards.non_negative] = 0
        # Under the delay layer, most steps only start a window, and their tolerance is tighter already.
        return Solution(values, status, steps=None if self._layer else steps)

    def _solve_row(
        self, row: Rows, inputs: Floats, tolerances: Tolerances, gap: float, values: Floats
    ) -> float:
        """Fill in `values`, unless events come much closer than `gap`. Returns how close they came."""
        task, offsets = self.task, self._offsets
        named = dict(zip(task.parameters, row.theta[0].tolist(), strict=True)) if self._needs_names else {}
        settled: dict[bytes, tuple[Snapshot, Floats]] = {}
        failure: Exception | None = None
        for index, columns in enumerate(self._inputs.columns):
            if not len(own := values[offsets[index] : offsets[index + 1]]):
                continue
            start = self._plans[index][0].start if row.spans is None else row.spans[0, 0]
            try:
                self._runner.reset(inputs[columns].tolist(), start)
                self._solver.prepare(tolerances, gap)
                if row.spans is None:
                    self._run(index, inputs[columns].tobytes(), named, settled, own)
                else:
                    times = np.clip(task.experiments[index].times, *row.spans[0])
                    times, places = np.unique(times, return_inverse=True)
                    own[:] = self._runner.advance(times.tolist())[places]
            except Crowded as crowded:
                return crowded.gap
            except (Failure, RuntimeError) as error:
                if not task.effects:
                    raise
                own[:], failure = np.nan, failure or error
        if failure:
            raise failure
        return gap

    def _run(
        self,
        experiment: int,
        key: bytes,
        parameters: Mapping[str, float],
        settled: dict[bytes, tuple[Snapshot, Floats]],
        values: Floats,
    ) -> None:
        """Fill in `values`. `settled` holds this row's pre-equilibrations, by their inputs' `key`."""
        runner, own, done = self._runner, self._plans[experiment], 0
        if self._layer:
            self._layer.begin(own[0].start, experiment, parameters)
        if self.task.experiments[experiment].periods[0].start == -math.inf:
            if key in settled:
                runner.restore(settled[key][0])
            else:
                outputs = self._settle(0.0)
                settled[key] = runner.snapshot(), outputs
            values[:] = settled[key][1]
            if (own := own[1:]) and self._layer:
                self._layer.begin(own[0].start, None, parameters)
        for period in own:
            if period.changes:
                period.changes.apply(runner, parameters, period.start)
            if period.times:
                values[done : done + period.outputs] = self._solver.advance(period.times)[: period.outputs]
                done += period.outputs
            if period.settles:
                values[done:] = self._settle(period.start)

    def _settle(self, start: float) -> Floats:
        """The outputs at the steady state, by the rule in `engines.steady`."""
        runner, (places, turnover, keys) = self._runner, self._settling
        duration = max(steady.FIRST_LOOK, (runner.time - start) * steady.SPACING)
        before = peaks = np.abs(runner.read(runner.state_keys))[places]
        moved = math.nan  # at the last look, or inf if that was not quiet
        try:
            while duration <= steady.LAST_LOOK:
                [outputs] = self._solver.advance([start + duration])
                now = np.array(runner.read(runner.state_keys))[places]
                peaks, noise = np.maximum(peaks, np.abs(now)), runner.atol / steady.CHANGE
                # A state that rises out of a trough is on its way, however small it still is.
                is_rising = runner.regrows[places] & (now > 2 * before) & (before > 0)
                sizes = np.abs(now) + np.where(is_rising, 0, noise + RESOLVED * np.minimum(peaks, 1))
                shares, drift = np.abs(now - before) / sizes, math.inf
                if not math.isnan(moved) and (shares <= steady.CHANGE).all():
                    values = dict(zip(keys, runner.read(keys.values()), strict=True)) | {_NOISE.name: noise}
                    *rates, last_stop = turnover(values, runner.time)
                    is_exact = np.array(rates) * duration < steady.TURNOVERS
                    is_late = duration >= steady.EARLIEST and runner.time > last_stop * steady.SPACING
                    drift = shares.max(where=is_exact, initial=0)
                    if is_late and moved < math.inf and drift <= max(moved, steady.ROUNDING):
                        return outputs if self._layer else runner.read_at(math.inf)
                before, moved, duration = now, drift, duration * steady.SPACING
        except (Failure, RuntimeError) as error:
            if status_of(error) != Status.TOO_MANY_STEPS:
                raise
        raise Failure(Status.NO_STEADY_STATE)

    @cached_property
    def _settling(self) -> tuple[list[int], Evaluator, dict[str, str]]:
        """The places of the states that must settle, their turnover and the last stop, and keys to read."""
        structure, needed = self._runner.safeguards.structure, steady.must_settle(self.task)
        rates = structure.turnover(lambda x: abs(x) + (_NOISE if x in structure.slopes else 0))
        # At a steady state a delayed value is the present one.
        *rates, last_stop = transform(
            [*rates, self._runner.safeguards.last_stop],
            lambda node, args: args[0] if node.op == "delay" else rebuild(node, args),
        )
        by_name = {state.name: rate for state, rate in zip(structure.slopes, rates, strict=True)}
        places = [i for i, name in enumerate(self._runner.states) if name in needed and name in by_name]
        turnover = Evaluator([*(by_name[self._runner.states[i]] for i in places), last_stop])
        names = [name for name in symbols(*turnover.roots) if name != _NOISE.name]
        return places, turnover, {name: self._rewrite.key(name) for name in names}
