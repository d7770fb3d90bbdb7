"""Deterministic integration, with tolerances that suit the model and bounded work."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.pulses import Pulses, time_events, watch_switches, widen_moving_instants
from sbml_infer.engines.roadrunner.rewrite import Rewrite, first_time
from sbml_infer.engines.roadrunner.runner import ROUNDING, Failure, Runner
from sbml_infer.engines.roadrunner.safeguards import TRACKER_ATOL, Safeguards
from sbml_infer.engines.steady import LAST_LOOK
from sbml_infer.engines.task import Status
from sbml_infer.engines.tolerances import (
    FINEST_RTOL,
    LEAST_SCALE,
    ROADRUNNER_PATIENCE,
    SEED_SCALE,
    TROUGH,
    Tolerances,
    is_hopeless,
)
from sbml_infer.model.expression import symbol

USUAL_STEPS = 100_000  # in one period
FEW_TIMES = 20
_CRAWL = 400_000  # steps that a period would take at the pace so far
_MOST_STALLS = 8  # leaps at one place
_EMPTY = 1e-12  # lowers the tolerance of a state at 0, whose rise no step could follow to a relative error
# A pulse is approached in stages, each of which leaves this share of the way, until little is left.
_STAGE, _STAGES = 0.25, 12
# A step may pass the end of its stage, and the solver has chosen the one after that already.
_STEP = (1 - _STAGE) / 2


class Crowded(Exception):
    """Two events were so close that RoadRunner may have dropped a later one."""

    def __init__(self, gap: float) -> None:
        self.gap = gap


class Cvode(Runner):
    def __init__(self, rewrite: Rewrite, selected: Sequence[str], resumes: bool) -> None:
        equations = rewrite.equations
        widen_moving_instants(rewrite)
        self.safeguards = safeguards = Safeguards(rewrite)
        self._may_chatter = watch_switches(rewrite)
        self._event_times = time_events(rewrite) if equations.events else ()
        queues = any(event.delay for event in equations.events)
        super().__init__(rewrite, selected, rewrite.store_triggers() if resumes or queues else {})
        self._events_per_step = 1.0 if rewrite.task.model.iterates else 0.25
        self._has_leapt = False
        self._usual_resolution = _event_resolution(rewrite)
        self._burst = 2000 if equations.events else 400  # steps between two checks for a stall
        self.integrator.setValue("maximum_num_steps", self._burst)
        self._pulses = Pulses(rewrite)
        self._is_plain = not (equations.events or self._pulses or self._may_chatter)
        self._size = len(self.integrator.getAbsoluteToleranceVector())
        ids = [rewrite.original(self.model.getStateVectorId(i)) for i in range(self._size)]
        self.states = [name for name in ids if name != safeguards.tracker]
        self.state_keys = [rewrite.key(name) for name in self.states]
        self._amount_keys = [rewrite.id(name) for name in self.states]
        self._places = [ids.index(name) for name in self.states]
        self.regrows = np.array([symbol(x) in safeguards.structure.regrowing for x in self.states], bool)
        self._floored = np.array([symbol(x) in safeguards.floored for x in self.states], bool)
        self._signed = np.array([symbol(x) in safeguards.structure.signed for x in self.states], bool)
        self._finest = {i: key for i, name in enumerate(self.states) if (key := safeguards.finest.get(name))}
        # RoadRunner integrates amounts, so the tolerance of a concentration is multiplied by its volume.
        sizes = {name: index for index, name in enumerate(self.model.getCompartmentIds())}
        self._volume_of = [sizes.get(rewrite.id(equations.compartments.get(x, "")), -1) for x in self.states]
        self._given: tuple = ()  # what the integrator's tolerances were last made from
        self._empty: list[str] = []  # the keys of the states that can grow again and are still 0

    def prepare(self, tolerances: Tolerances, event_gap: float) -> None:
        """Take the tolerances for the experiment that has just been reset, whose events may be so close."""
        self._event_resolution = max(min(self._usual_resolution, event_gap / 100), FINEST_RTOL)
        self._rtol, self.atol, self._scaled = tolerances.rtol, tolerances.atol, tolerances.scaled
        self._longest_share = tolerances.longest_share
        self._deep = [i for i, name in enumerate(self.states) if name in self.safeguards.deep]
        self._budget = USUAL_STEPS * min(tolerances.patience, ROADRUNNER_PATIENCE)
        sizes = [abs(x) for x in self.read(self.state_keys) if x]
        self._largest = max(sizes, default=1)
        if tolerances.scaled:
            least = LEAST_SCALE["roadrunner"] * min(self._largest, 1)
            self.atol *= max(min(least, *sizes, 1), SEED_SCALE * least)

    def steps_taken(self) -> int:
        return int(self.integrator.getStatistics()["num_steps"])

    def advance(self, times: Sequence[float], longest_step: float = 0.0) -> Floats:
        """The selected values at increasing `times`, none of them in the past."""
        self._span, self._steps, self._stalls = (self.time, times[-1]), 0, 0
        if self._has_leapt:
            self.integrator.setValue("initial_time_step", 0.0)
            self._has_leapt = False
        if times[-1] > 1.5 * LAST_LOOK:
            raise Failure(Status.STALLED)
        if self._event_times:
            self.model[self._event_times[2]] = self._budget * self._events_per_step
        longest_step = longest_step or self._longest_share * (times[-1] - self.time)
        if self._may_chatter:
            self._rehearse(times)
            self._steps = self._stalls = 0
        self._set_tolerances()
        if self._is_plain and len(times) > FEW_TIMES and not longest_step and not self._empty:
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
        if self._event_times and self.model[self._event_times[2]] <= 0:
            raise Failure(Status.TOO_MANY_STEPS)
        if self._event_times and (gap := self.model[self._event_times[1]]) < min(
            self._rtol, self._event_resolution
        ):
            raise Crowded(gap)
        return np.array(rows)[:, : self.width]

    def _sweep(self, times: Sequence[float]) -> Floats:
        """RoadRunner's own loop over the times is several times quicker than ours."""
        skipped = int(times[0] > self.time)
        rows = np.array(self.roadrunner.simulate(times=[self.time] * skipped + list(times)))
        self.pause(times[-1])
        return rows[skipped:, : self.width]

    def _reach(self, time: float) -> Floats:
        while time > self.time + ROUNDING * abs(self.time) + 1e-290:
            try:
                self.integrator.integrate(time, 0.0)  # a start and a duration would round the time
                break
            except RuntimeError as error:
                if "TOO_CLOSE" in str(error):  # to an event, within rounding
                    break
                self._recover(error, time)
        self._deepen(time)
        return self.roadrunner.getSelectedValues()

    def _deepen(self, now: float) -> None:
        """Resolve the troughs of states that have left 0. CVODE takes new tolerances only at a restart."""
        if any(self.read(self._empty)):
            self.pause(now)
            self.restart()

    def _require_hope(self, steps: int, now: float) -> None:
        start, end = self._span
        if is_hopeless(steps, self._budget, (now - start) / (end - start)):
            raise Failure(Status.TOO_MANY_STEPS)

    def _recover(self, error: RuntimeError, goal: float) -> None:
        """Go on from where CVODE stopped, after a burst of steps or for want of a step short enough."""
        is_busy = "TOO_MUCH_WORK" in str(error)
        if not (is_busy or "CV_ERR_FAILURE" in str(error) or "CV_CONV_FAILURE" in str(error)):
            raise error
        progress = self.integrator.getStatistics()
        self.model.setTime(now := progress["current_time"])
        if now > self.time:
            self.integrator.integrate(now, 0.0)
        self._steps += self._burst
        self._require_hope(self._steps, now)
        if not is_busy or progress["current_step"] < ROUNDING * abs(now):
            self._stalls = self._stalls + 1 if now - self.time < 1e-9 * abs(now) + 1e-290 else 0
            if self._stalls > _MOST_STALLS:
                raise Failure(Status.DIVERGED)
            self._leap(now, goal)
        elif self._is_lost_in_noise(now):
            self._deep = [i for i in self._deep if not self._signed[i]]
            self.pause(now)
            self.restart()
        else:
            self._deepen(now)

    def _is_lost_in_noise(self, now: float) -> bool:
        """A state that a difference feeds, as k * (x - 0.31) does, has only rounding noise in its depths."""
        start, end = self._span
        is_crawling = self._steps >= max(10 * self._burst, _CRAWL * (now - start) / (end - start))
        return is_crawling and bool(self._signed[self._deep].any())

    def _leap(self, now: float, goal: float) -> None:
        """Take one step without error control, of a few times the clock's rounding error.

        That gets over a jump or a sharp corner, at which the tolerance would ask for a step below rounding.
        """
        integrator, length = self.integrator, 20 * ROUNDING * max(abs(now), 1e-9 * (self._span[1] - now))
        if goal <= now + length:  # what happens at the goal has not happened before it
            self.pause(now)
            self.hop(goal)
            return
        if self.safeguards.has_poles and now > self._span[0]:
            amounts, rates = (
                np.abs(self.read(x + mark for x in self._amount_keys)).max() for mark in ("", "'")
            )
            if not rates * length <= 1e-9 * amounts:
                raise Failure(Status.DIVERGED)  # the rates are those next to a pole
        before, longest = np.array(self.read(self.state_keys)), integrator.getValue("maximum_time_step")
        try:
            integrator.setValue("absolute_tolerance", [1e100] * self._size)
            integrator.setValue("maximum_time_step", length)
            integrator.setValue("initial_time_step", length)
            self.pause(now)
            super().restart()
            self._given = ()
            integrator.integrate(end := now + length, 0.0)
            after = np.array(self.read(self.state_keys))
            top = np.abs(before).argmax() if len(before) else None
            if (
                top is not None
                and abs(before[top]) > self._largest
                and not np.isclose(after[top], before[top], 1e-3, 0)
            ):
                raise Failure(Status.DIVERGED)  # the step has crossed a singularity
            self.write(
                (self.state_keys[i], 0.0) for i in np.flatnonzero((before >= 0) & (after < 0) & self._floored)
            )
            self.pause(end)
        except RuntimeError:
            raise Failure(Status.DIVERGED) from None  # the rates are undefined just ahead
        finally:
            integrator.setValue("maximum_time_step", longest)
            # CVODE's own first step may be so long that it gives up before it finds one that works.
            integrator.setValue("initial_time_step", length * 1e-3)
            self._has_leapt = True
        self.restart()

    def restart(self) -> None:
        self._set_tolerances()
        if self._event_times:
            self.model[self._event_times[0]] = -math.inf  # the clock may have been set back
        if self.safeguards.tracker:
            self.model[self.safeguards.tracker] = self.model[self.safeguards.target]
        super().restart()

    def _set_tolerances(self) -> None:
        self.write([(self.safeguards.rtol, self._rtol), (self.safeguards.atol, self.atol)])
        finest = self.read(self._finest.values()) if self._scaled else []
        empty = [not self.model[self.state_keys[i]] for i in self._deep] if self._scaled else []
        self._empty = [self.state_keys[i] for i, is_empty in zip(self._deep, empty, strict=False) if is_empty]
        volumes = self.model.getCompartmentVolumes()
        if (
            given := (self._rtol, self._event_resolution, self.atol, volumes.tobytes(), finest, empty)
        ) == self._given and not self._queues:
            return
        self._given = given
        # A value that passes through 0 is a difference, whose rounding noise does not fall with it.
        own = self.atol / np.where(self._signed & self._scaled, LEAST_SCALE["roadrunner"], 1)
        for i, size in zip(self._finest, finest, strict=False):
            own[i] = min(own[i], max(self._rtol * size, self.atol * _EMPTY))
        for i, is_empty in zip(self._deep, empty, strict=False):
            own[i] = self.atol * _EMPTY ** (1 + self.regrows[i]) if is_empty else TROUGH
        sizes = np.abs(np.append(volumes, 1.0)[self._volume_of])
        sizes[~np.isfinite(sizes) | (sizes == 0)] = 1
        vector = np.full(self._size, TRACKER_ATOL)
        vector[self._places] = own * sizes
        self.integrator.setValue("relative_tolerance", min(self._rtol, self._event_resolution))
        if self._size:
            self.integrator.setValue("absolute_tolerance", vector.tolist())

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
        reached = self.time
        try:
            for end, step in plan:
                step = min(step, longest_step)
                self.integrator.setValue("maximum_time_step", step if step < math.inf else 0.0)
                # CVODE heeds the limit only when it lengthens a step, or starts afresh.
                if reached > self.time and self.integrator.getStatistics()["current_step"] > step:
                    self.pause(reached)
                    self.restart()
                rows += map(self._reach, times[len(rows) : bisect_right(times, end)])
                if len(rows) == len(times):
                    break
                self._reach(reached := end)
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
            integrate, bounded_until = self.integrator.integrate, -math.inf
            while time < end - 1e3 * ROUNDING * abs(end):
                self._steps += 1
                self._require_hope(self._steps, time)
                # RoadRunner would repeat for ever a step too short to move the clock.
                if time > bounded_until:
                    self.integrator.setValue("minimum_time_step", ROUNDING * abs(time) / 2)
                    bounded_until = time + abs(time) / 2
                try:
                    time = integrate(time, end - time)
                except RuntimeError as error:
                    self.integrator.setValue("variable_step_size", False)
                    self._recover(error, end)
                    self.integrator.setValue("variable_step_size", True)
                    time = max(time, self.time)
        finally:
            self.integrator.setValue("variable_step_size", False)
            self.integrator.setValue("minimum_time_step", 0.0)
            self.integrator.syncWithModel(self.model)  # forgets an event that it was about to apply
            self._given = ()
        self.restore(before)


def _event_resolution(rewrite: Rewrite) -> float:
    """RoadRunner drops events that are closer in time than its relative tolerance, in any unit of time."""
    spans = [e.times[-1] - first_time(e.periods[0].start) for e in rewrite.task.experiments if len(e.times)]
    shortest = min((span for span in spans if span > 0), default=math.inf)
    return 1e-5 * shortest if rewrite.equations.events else math.inf
