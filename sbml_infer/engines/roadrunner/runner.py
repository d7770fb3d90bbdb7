"""One RoadRunner model that can be reset, advanced, changed and rewound."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.rewrite import RECALL_TIME, Rewrite
from sbml_infer.engines.task import Status
from sbml_infer.errors import Error, Unsupported

try:
    import roadrunner
except ImportError as error:
    raise Error(
        f"libRoadRunner cannot be imported: {error}. Run `pip install --force-reinstall libroadrunner`. "
        "If a shared library is missing, install it or add its folder to LD_LIBRARY_PATH; "
        "libpython comes with your Python, or with a package such as Debian's libpython3-dev."
    ) from error

# RoadRunner also prints each failure, which we report as a status.
roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)

_RECORD = roadrunner.SelectionRecord
_VALUES = _RECORD.RATE | _RECORD.FLOATING | _RECORD.BOUNDARY | _RECORD.COMPARTMENT | _RECORD.GLOBAL_PARAMETER
# Times that differ by less than this share are the same time.
ROUNDING = 2e-15


class Failure(Exception):
    def __init__(self, status: Status) -> None:
        self.status = status


def status_of(error: Exception) -> Status:
    if isinstance(error, Failure):
        return error.status
    is_long = "TOO_MUCH_WORK" in str(error) or "cascade" in str(error).lower()
    return Status.TOO_MANY_STEPS if is_long else Status.DIVERGED


def just_before(time: float) -> float:
    """The end of a stretch that must leave the events at `time` to the next one."""
    return time - max(ROUNDING * abs(time), 1e-300)


@dataclass(frozen=True)
class Snapshot:
    time: float
    clock: float
    values: list[Any] | bytes


class Runner:
    """`selected` are the keys that `advance` reports. With stored `triggers`, changes fire events."""

    def __init__(self, rewrite: Rewrite, selected: Sequence[str], triggers: dict[str, str]) -> None:
        self._triggers, self._recall = triggers, rewrite.recall
        try:
            with _quietly():
                self.roadrunner = cast(Any, roadrunner.RoadRunner(rewrite.text()))
        except RuntimeError as error:
            reason = re.split(r", at |\n", str(error))[0]
            raise Unsupported(f"RoadRunner cannot simulate {rewrite.task.model.name}: {reason}") from None
        self.roadrunner.timeCourseSelections = list(selected) or ["time"]
        self.width = len(selected)
        self.model, self.integrator = self.roadrunner.model, self.roadrunner.integrator
        self.time = 0.0
        self._clock = -math.inf  # where the triggers' previous values are read; -inf gives the initial ones
        self._input_keys = list(rewrite.inputs)
        self._inputs: Sequence[float] = [math.nan] * len(rewrite.inputs)
        self._queues = any(event.delay is not None for event in rewrite.equations.events)
        ruled = set(self.roadrunner.getAssignmentRuleIds())
        self._free = [
            (kind, np.array([i for i, name in enumerate(ids) if name not in ruled], np.int32))
            for kind, ids in (
                ("GlobalParameterValues", self.model.getGlobalParameterIds()),
                ("CompartmentVolumes", self.model.getCompartmentIds()),
                ("FloatingSpeciesAmounts", self.model.getFloatingSpeciesIds()),
            )
            if not ruled.issuperset(ids)
        ]
        self._boundary = [name for name in self.model.getBoundarySpeciesIds() if name not in ruled]

    def reset(self, inputs: Sequence[float], start: float) -> None:
        if self._queues:
            # Delayed events stay pending through a reset. Let them happen, at a time when none can trigger.
            self.model.setIntegrationStartTime(math.inf)
            self.integrator.setIntegrationStartTime(RECALL_TIME)
            self.integrator.restart(RECALL_TIME)
        for key, value, before in zip(self._input_keys, inputs, self._inputs, strict=True):
            if value != before:
                self.model[key] = value
        self._inputs = inputs
        # Unlike RoadRunner's own resets, the model's fires no event, so a start other than 0 is safe.
        self.model.reset(_VALUES)
        self._clock = -math.inf
        self.jump(start)

    def jump(self, time: float) -> None:
        """Set the time, and nothing else."""
        self.time = time
        self.model.setTime(time)

    def read(self, keys: Iterable[str]) -> list[float]:
        return [self.model[key] for key in keys]

    def read_at(self, time: float) -> Floats:
        """The selected values, of the present state at another time."""
        self.model.setTime(time)
        values = np.array(self.roadrunner.getSelectedValues())[: self.width]
        self.model.setTime(self.time)
        return values

    def write(self, values: Iterable[tuple[str, float]]) -> None:
        for key, value in values:
            self.model[key] = value

    def snapshot(self) -> Snapshot:
        if self._queues:  # only RoadRunner's own, much slower, copy includes pending events
            # Loading reads the triggers at time 0, and would cancel events that are not persistent.
            self.model[self._recall] = RECALL_TIME
            saved = self.roadrunner.saveStateS()
            self.model[self._recall] = 0
            return Snapshot(self.time, self._clock, saved)
        values = [getattr(self.model, "get" + kind)(indices) for kind, indices in self._free]
        return Snapshot(self.time, self._clock, [*values, self.read(self._boundary)])

    def restore(self, snapshot: Snapshot) -> None:
        if isinstance(snapshot.values, list):
            for (kind, indices), values in zip(self._free, snapshot.values, strict=False):
                getattr(self.model, "set" + kind)(indices, values)
            self.write(zip(self._boundary, snapshot.values[-1], strict=True))
        else:
            with _quietly():
                self.roadrunner.loadStateS(snapshot.values)
            self.model, self.integrator = self.roadrunner.model, self.roadrunner.integrator
            self._inputs, self.model[self._recall] = [math.nan] * len(self._input_keys), 0
        self._clock = snapshot.clock
        self.jump(snapshot.time)

    def restart(self) -> None:
        """Hand the present state to the integrator, and fire the events that are due."""
        self.model.setTime(min(self._clock, RECALL_TIME) if self._triggers else min(self._clock, self.time))
        self.model.setIntegrationStartTime(self.time)
        self.integrator.setIntegrationStartTime(self.time)
        self.integrator.restart(self.time)

    def hop(self, time: float) -> None:
        """Move the clock on by a rounding error, and fire the events that this triggers."""
        self.time = time
        self._clock = self._clock if self._triggers else self.model.getTime()
        self.restart()

    def pause(self, time: float) -> None:
        """Note that integration has reached `time`."""
        self._clock = math.inf
        self.jump(time)
        for trigger, stored in self._triggers.items():
            self.model[stored] = self.model[trigger]


def _quietly() -> warnings.catch_warnings:
    """RoadRunner warns of ids that it cannot offer as attributes, which we never use."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)
