"""Each lane's ring of past steps, from which delayed terms are read."""

from __future__ import annotations

import math
from collections.abc import Iterable

from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.ir import INTEGER, Array, Value
from sbml_infer.engines.batch.past import COEFFICIENTS, CURVES, INVERSE_STEP, ROUGH, START, WINDOW, Past
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import System
from sbml_infer.engines.batch.vector_math import polynomial

CAPACITY = 2**13  # steps within the longest lag; a row that needs more is left to RoadRunner


def ring_size(past: Past) -> int:
    """In numbers. The padding keeps the lanes' rings out of each other's cache sets."""
    return CAPACITY * past.fields + 72 if past.lags else 0


def bind_windows(compiler: Compiler, past: Past) -> list[Array]:
    return [compiler.array(past.window(lag), varying=True) for lag in past.lags]


class History:
    def __init__(
        self, compiler: Compiler, system: System, stepper: Stepper, windows: list[Array], rings: Array
    ) -> None:
        self.code = code = compiler.code
        self.past = past = system.past
        self._stepper, self._windows, self._rings = stepper, windows, rings
        self._lags = compiler.constants(past.lags)
        self._states = [system.states.index(state) for state in past.states]
        self._terms = [(system.states.index(state), past.lags.index(lag)) for state, lag in past.terms]
        self._read = compiler.routine(past.interpolated(past.terms.values()))
        self._newest, self._cursors = code.array(), code.array(len(past.lags))
        self._entry = code.array(past.fields)

    def start(self, fresh: Value) -> None:
        """The first entry is the constant history."""
        for index in range(self.past.fields):
            self._entry[index] = 0.0
        self._entry[START] = self._stepper.t.get()
        for k, i in enumerate(self._states):
            self._entry[CURVES + COEFFICIENTS * k] = self._stepper.y[i]
        self._newest.set(-1.0, where=fresh)
        for k in range(len(self._windows)):
            (self._cursors + k).set(0.0, where=fresh)
        self._append(fresh, range(1, WINDOW + 2))
        self.slide(fresh)

    def record(self, accepted: Value, rough: Value) -> None:
        """Store the step that was just attempted. It is `rough` if it began at a stop."""
        stepper = self._stepper
        t, h = stepper.t.get(), stepper.h.get()
        self._entry[START], self._entry[INVERSE_STEP], self._entry[ROUGH] = t, 1.0 / h, rough
        for k, i in enumerate(self._states):
            for power, coefficient in enumerate(stepper.curve(i)):
                self._entry[CURVES + COEFFICIENTS * k + power] = coefficient
        # A sliver of a step is rounding noise, useless to extrapolate from.
        self._append(accepted & (h > abs(t) * 1e-11), [WINDOW + 1])

    def slide(self, moved: Value) -> None:
        """Move each window on to t - lag."""
        fields = self.past.fields
        scratch = self.code.array()
        for k, window in enumerate(self._windows):
            scratch.set(self._then(k))
            for lane in self.code.lanes_of(moved):
                cursors, then = self._cursors.lane(lane), scratch.lane(lane)[0]
                cursor = old = cursors.whole(k)
                for ahead in range(1, WINDOW + 2):
                    cursor += (self._stored(lane, old + ahead)[START] <= then).cast("zext", INTEGER)
                cursors[k] = cursor
                mine = window.lane(lane)
                for ahead in range(WINDOW + 1):
                    entry = self._stored(lane, cursor + ahead)
                    for index in range(fields if ahead < WINDOW else 1):
                        mine[ahead * fields + index] = entry[index]

    def horizon(self) -> Value:
        """How far a step may go: to the end of its windows, or to where a past stop comes back."""
        code, fields = self.code, self.past.fields
        horizon = code.value(math.inf)
        for k, window in enumerate(self._windows):
            end = window[WINDOW * fields + START]
            for step in reversed(range(fields, WINDOW * fields, fields)):
                end = code.where(window[step + ROUGH] > 0.0, window[step + START], end)
            horizon = code.min(end + self._lags[k], horizon)
        return horizon

    def overlap_error(self) -> Value:
        """A step longer than a lag extrapolates. This is the squared error that it made in doing so."""
        code, stepper = self.code, self._stepper
        stepper.fit_curve(self._states)
        error, shortest = code.array(), code.value(math.inf)
        error.set(0.0)
        for k in range(len(self._windows)):
            shortest = code.min(self._lags[k], shortest)
        with code.when(shortest < stepper.h.get()):
            stepper.time.set(stepper.t.get() + stepper.h.get())
            self._read(used := code.array(len(self._terms)))
            for index, (i, k) in enumerate(self._terms):
                share = 1.0 - self._lags[k] / stepper.h.get()
                # The miss is greatest at the step's end, and acts on the states only through their rates.
                miss = (polynomial(share, stepper.curve(i)) - used[index]) * stepper.weight(i) * 0.2
                error.set(code.max(miss * miss, error.get()), where=share > 0.0)
        return error.get()

    def is_broken(self) -> Value:
        """Where a lag is negative or a ring is full."""
        broken = self.code.value(True, self.code.MASK)
        for k in range(len(self._windows)):
            broken &= (self._lags[k] >= 0.0) & (
                self._newest.get() - self._cursors[k] < CAPACITY - 2.0 * WINDOW
            )
        return ~broken

    def _then(self, k: int) -> Value:
        t = self._stepper.t.get()
        return t - self._lags[k] + (abs(t) + self._lags[k]) * 1e-13

    def _stored(self, lane: Value, position: Value) -> Array:
        return self._rings + (lane * ring_size(self.past) + (position & (CAPACITY - 1)) * self.past.fields)

    def _append(self, mask: Value, unwritten: Iterable[int]) -> None:
        """Entries that a window can reach before they are written start at infinity."""
        self._newest.set(self._newest.get() + 1.0, where=mask)
        for lane in self.code.lanes_of(mask):
            newest, mine = self._newest.lane(lane).whole(), self._entry.lane(lane)
            entry = self._stored(lane, newest)
            for index in range(self.past.fields):
                entry[index] = mine[index]
            for ahead in unwritten:
                self._stored(lane, newest + ahead)[START] = math.inf
