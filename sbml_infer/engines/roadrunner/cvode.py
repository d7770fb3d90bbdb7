"""Deterministic integration, with tolerances that suit the model and bounded work."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.pulses import Pulses, watch_switches, widen_moving_instants
from sbml_infer.engines.roadrunner.rewrite import Rewrite, first_time
from sbml_infer.engines.roadrunner.runner import ROUNDING, Failure, Runner
from sbml_infer.engines.task import Status, Tolerances
from sbml_infer.model.timing import just_after

MAX_STEPS = 100_000  # between two output times
FEW_TIMES = 20
# A pulse is approached in stages, each of which leaves this share of the way, until little is left.
_STAGE, _STAGES = 0.25, 12
# A step may pass the end of its stage, and the solver has chosen the one after that already.
_STEP = (1 - _STAGE) / 2


class Cvode(Runner):
    def __init__(
        self, rewrite: Rewrite, selected: Sequence[str], resumes: bool, tolerances: Tolerances
    ) -> None:
        widen_moving_instants(rewrite)
        self._may_chatter = watch_switches(rewrite)
        super().__init__(rewrite, selected, rewrite.store_triggers() if resumes else {})
        self.integrator.setValue("relative_tolerance", min(tolerances.rtol, _event_resolution(rewrite)))
        self._burst = 2000 if rewrite.equations.events else 400  # steps between two checks for a stall
        self.integrator.setValue("maximum_num_steps", self._burst)
        equations = rewrite.equations
        self._pulses = Pulses(rewrite)
        self._is_plain = not (equations.events or self._pulses or self._may_chatter)
        ids = {rewrite.id(name): name for name in equations.initial}
        count = len(self.integrator.getAbsoluteToleranceVector())
        states = [ids[self.model.getStateVectorId(i)] for i in range(count)]
        self.state_keys = [rewrite.key(name) for name in states]
        self.atol = np.array([tolerances.atol * tolerances.scales.get(name, 1.0) for name in states])
        # RoadRunner integrates amounts, so the tolerance of a concentration is multiplied by its volume.
        sizes = {name: index for index, name in enumerate(self.model.getCompartmentIds())}
        self._volume_of = [sizes.get(rewrite.id(equations.compartments.get(x, "")), -1) for x in states]
        self._volumes: bytes | None = None

    def advance(self, times: Sequence[float], longest_step: float = 0.0) -> Floats:
        """The selected values at increasing `times`, none of them in the past."""
        if self._may_chatter:
            self._rehearse(times)
        if self._is_plain and len(times) > FEW_TIMES and not longest_step:
            before = self.snapshot()
            try:
                return self._sweep(times)
            except RuntimeError:  # a long or hard stretch, which needs the care below
                self.restore(before)
        self.restart()
        stops = self._pulses.between(self, self.time, times[-1]) if self._pulses else []
        if stops or longest_step:
            rows = self._advance_warily(times, stops, longest_step or math.inf)
        else:
            rows = [self._reach(time) for time in times]
        self.pause(times[-1])
        return np.array(rows)[:, : self.width]

    def _sweep(self, times: Sequence[float]) -> Floats:
        """RoadRunner's own loop over the times is several times quicker than ours."""
        self._scale_tolerances()
        skipped = int(times[0] > self.time)
        rows = np.array(self.roadrunner.simulate(times=[self.time] * skipped + list(times)))
        self.pause(times[-1])
        return rows[skipped:, : self.width]

    def _reach(self, time: float) -> Floats:
        steps = stalls = 0
        while time > self.time + ROUNDING * abs(self.time) + 1e-290:
            try:
                self.integrator.integrate(time, 0.0)  # a start and a duration would round the time
                break
            except RuntimeError as error:
                if "TOO_CLOSE" in str(error):  # to an event, within rounding
                    break
                if "TOO_MUCH_WORK" not in str(error) or (steps := steps + self._burst) >= MAX_STEPS:
                    raise
            progress = self.integrator.getStatistics()
            self.model.setTime(now := progress["current_time"])
            self.integrator.integrate(now, 0.0)
            if progress["current_step"] < ROUNDING * abs(now):
                stalls = stalls + 1 if now - self.time < 1e-9 * abs(now) else 0
                if stalls > 2:
                    raise Failure(Status.DIVERGED)
                self._hop(now, min(just_after(now), time))
        return self.roadrunner.getSelectedValues()

    def _hop(self, now: float, time: float) -> None:
        """Get over a jump in a rate, at which the tolerance asks for a step below rounding."""
        self.model.setTime(now)
        self.model.setIntegrationStartTime(now)
        self.integrator.setIntegrationStartTime(time)
        self.integrator.restart(time)
        self.time = time

    def restart(self) -> None:
        self._scale_tolerances()
        super().restart()

    def _scale_tolerances(self) -> None:
        volumes = self.model.getCompartmentVolumes()
        if self.state_keys and (self._queues or volumes.tobytes() != self._volumes):
            self._volumes = volumes.tobytes()
            sizes = np.abs(np.append(volumes, 1.0)[self._volume_of])
            sizes[~np.isfinite(sizes) | (sizes == 0)] = 1
            self.integrator.setValue("absolute_tolerance", (self.atol * sizes).tolist())

    def _advance_warily(
        self, times: Sequence[float], stops: list[float], longest_step: float
    ) -> list[Floats]:
        """Shorten the steps towards each of `stops`, so that none jumps over what happens there."""
        plan, origin = [], self.time
        for stop in stops:
            gaps = [(stop - origin) * _STAGE**stage for stage in range(1, _STAGES + 1)]
            plan += [(stop - gap, _STEP * gap) for gap in gaps if gap > 1e3 * ROUNDING * abs(stop)]
            plan.append((stop, plan[-1][1] if plan else math.inf))
            origin = stop
        plan.append((math.inf, math.inf))
        rows: list[Floats] = []
        try:
            for end, step in plan:
                step = min(step, longest_step)
                self.integrator.setValue("maximum_time_step", step if step < math.inf else 0.0)
                rows += map(self._reach, times[len(rows) : bisect_right(times, end)])
                if len(rows) == len(times):
                    break
                self._reach(end)
        finally:
            self.integrator.setValue("maximum_time_step", 0.0)
        return rows

    def _rehearse(self, times: Sequence[float]) -> None:
        """Count the steps beforehand. RoadRunner's own count starts again at each flip of a switch."""
        if (end := times[-1]) - (time := self.time) <= 1e3 * ROUNDING * abs(end) + 1e-290:
            return
        before = self.snapshot()
        self.restart()
        self.integrator.setValue("variable_step_size", True)
        try:
            integrate, bounded_until, stalls = self.integrator.integrate, -math.inf, 0
            for _ in range(MAX_STEPS):
                if (
                    time > bounded_until
                ):  # RoadRunner would repeat for ever a step too short to move the clock
                    self.integrator.setValue("minimum_time_step", ROUNDING * abs(time) / 2)
                    bounded_until = time + abs(time) / 2
                try:
                    time = integrate(time, end - time)
                except RuntimeError:
                    if (stalls := stalls + 1) > 1000:
                        raise
                    self._hop(time, time := just_after(time))
                if time >= end - 1e3 * ROUNDING * abs(end):
                    break
            else:
                raise Failure(Status.TOO_MANY_STEPS)
        finally:
            self.integrator.setValue("variable_step_size", False)
            self.integrator.setValue("minimum_time_step", 0.0)
            self.integrator.syncWithModel(self.model)  # forgets an event that it was about to apply
            self._volumes = None
        self.restore(before)


def _event_resolution(rewrite: Rewrite) -> float:
    """RoadRunner drops events that are closer in time than its relative tolerance, in any unit of time."""
    spans = [e.times[-1] - first_time(e.periods[0].start) for e in rewrite.task.experiments if len(e.times)]
    shortest = min((span for span in spans if span > 0), default=math.inf)
    return max(1e-5 * shortest, 1e-13) if rewrite.equations.events else math.inf
