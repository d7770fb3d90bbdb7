"""Each lane's ring of past steps, from which delayed terms are read."""

from __future__ import annotations

import math

from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.control import Control
from sbml_infer.engines.batch.ir import Array, Operand, Value
from sbml_infer.engines.batch.past import COEFFICIENTS, KINKED, SAME_TIME, START, WINDOW, Past
from sbml_infer.engines.batch.system import System
from sbml_infer.engines.batch.vector_math import polynomial

CAPACITY = 2**13  # steps within the longest lag; a row that needs more is left to RoadRunner
KINK = 300.0  # a jump in slope that moves a state by so many tolerances in a step is not stepped across


def ring_size(past: Past) -> int:
    """In numbers. The padding keeps the lanes' rings out of each other's cache sets."""
    return CAPACITY * past.fields + 72 if past.lags else 0


def bind_windows(compiler: Compiler, past: Past) -> list[Array]:
    return [compiler.array(past.window(lag), varying=True) for lag in past.lags]


class History:
    def __init__(
        self, compiler: Compiler, system: System, control: Control, windows: list[Array], rings: Array
    ) -> None:
        self.code = code = compiler.code
        self.past = past = system.past
        self._control, self._stepper, self._windows, self._rings = control, control.stepper, windows, rings
        self._lags = compiler.constants(past.lags)
        self._states = [system.states.index(state) for state in past.states]
        self._terms = [(system.states.index(state), past.lags.index(lag)) for state, lag in past.terms]
        self._read = compiler.routine(past.interpolated(past.terms.values()))
        self._has_jumped = code.array()
        self._newest, self._cursors = code.array(), code.array(len(past.lags))
        self._slopes = code.array(len(self._states))  # at the end of the newest entry

    def start(self, fresh: Value) -> None:
        """The first entry is the constant history."""
        stepper = self._stepper
        self._newest.set(-1.0, where=fresh)
        self._has_jumped.set(0.0, where=fresh)
        for k in range(len(self._states)):
            (self._slopes + k).set(0.0, where=fresh)
        self._append(fresh, [stepper.t.get(), 0.0, 0.0], [[stepper.y[i]] for i in self._states])
        for k in range(len(self._windows)):
            (self._cursors + k).set(0.0, where=fresh)
            self._load(k)

    def note_jump(self, where: Value) -> None:
        """The next entry may begin with one."""
        self._has_jumped.set(1.0, where=where)

    def record(self, accepted: Value, reached: Value) -> None:
        """Store the step that was just attempted, and move the windows on."""
        code, stepper, fields = self.code, self._stepper, self.past.fields
        t, h = stepper.t.get(), stepper.h.get()
        # A sliver of a step is rounding noise, useless to extrapolate from.
        kept = accepted & (h > abs(t) * 1e-11)
        curves, inverse, kink = [stepper.curve(i) for i in self._states], 1.0 / h, code.value(0.0)
        for k, (i, curve) in enumerate(zip(self._states, curves, strict=True)):
            kink = code.max(abs(curve[1] - self._slopes[k] * h) * self._control.weights[i], kink)
            final = sum(coefficient * power for power, coefficient in enumerate(curve) if power)
            (self._slopes + k).set(final * inverse, where=kept)
        self._append(kept, [t, inverse, (kink > KINK) | (self._has_jumped.get() > 0.0)], curves)
        self._has_jumped.set(0.0, where=kept)
        for k, window in enumerate(self._windows):
            then = reached - self._lags[k] + (abs(reached) + self._lags[k]) * SAME_TIME
            cursor = old = self._cursors[k]
            for ahead in range(1, WINDOW + 1):
                is_new = kept & self._newest.get().equals(old + ahead)
                cursor += code.where(is_new, t, window[ahead * fields + START]) <= then
            (self._cursors + k).set(cursor, where=accepted)
            self._load(k)

    def horizon(self) -> Value:
        """How far a step may go: to the end of its windows, or to where a past kink comes back."""
        code, fields = self.code, self.past.fields
        horizon = code.value(math.inf)
        for k, window in enumerate(self._windows):
            end = window[WINDOW * fields + START]
            for step in reversed(range(fields, WINDOW * fields, fields)):
                end = code.where(window[step + KINKED] > 0.0, window[step + START], end)
            horizon = code.min(end + self._lags[k], horizon)
        return horizon

    def overlap_error(self) -> Value:
        """A step longer than a lag extrapolates. This is the squared error that it made in doing so."""
        code, stepper = self.code, self._stepper
        stepper.fit_curve(self._states)
        error, shortest = code.local(0.0), code.value(math.inf)
        for k in range(len(self._windows)):
            shortest = code.min(self._lags[k], shortest)
        with code.when(shortest < stepper.h.get()):
            stepper.time.set(stepper.t.get() + stepper.h.get())
            self._read(used := code.array(len(self._terms)))
            for index, (i, k) in enumerate(self._terms):
                share = 1.0 - self._lags[k] / stepper.h.get()
                # The miss is greatest at the step's end, and acts on the states only through their rates.
                miss = (polynomial(share, stepper.curve(i)) - used[index]) * self._control.weights[i] * 0.2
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

    # Entries move in pairs of numbers, for all lanes at once: loops over lanes would cost twice as much.

    def _append(self, mask: Value, head: list[Operand], curves: list[list[Value]]) -> None:
        """Other lanes write to their next entry, which does not count yet."""
        code = self.code
        entry = list(head)
        for curve in curves:
            entry += [*curve, *[0.0] * (COEFFICIENTS - len(curve))]
        entry.append(0.0)
        places = self._places(self._newest.get() + 1.0)
        for pair in range(self.past.fields // 2):
            a, b = map(code.value, entry[2 * pair : 2 * pair + 2])
            for lane, place in enumerate(places):
                place[pair] = code.shuffle(a, b, [lane, code.lanes + lane])
        self._newest.set(self._newest.get() + mask)

    def _load(self, k: int) -> None:
        code, fields, window = self.code, self.past.fields, self._windows[k]
        for ahead in range(WINDOW + 1):
            places = self._places(position := self._cursors[k] + ahead)
            for pair in range(fields // 2 if ahead < WINDOW else 1):
                parts = [place[pair] for place in places]
                even, odd = self._join(parts[::2]), self._join(parts[1::2])
                picks = [i + side for i in range(0, code.lanes, 2) for side in (0, code.lanes)]
                first, second = (code.shuffle(even, odd, [i + which for i in picks]) for which in (0, 1))
                if pair == 0:
                    first = code.where(position <= self._newest.get(), first, math.inf)
                window[ahead * fields + 2 * pair] = first
                if ahead < WINDOW:
                    window[ahead * fields + 2 * pair + 1] = second

    def _join(self, pairs: list[Value]) -> Value:
        if (half := len(pairs) // 2) == 0:
            return pairs[0]
        return self.code.shuffle(self._join(pairs[:half]), self._join(pairs[half:]), range(4 * half))

    def _places(self, position: Value) -> list[Array]:
        """Each lane's entry at its position."""
        slots = self.code.each_lane((position + 2.0**52).cast("bitcast", self.code.BITS) & (CAPACITY - 1))
        starts = (slot * self.past.fields + lane * ring_size(self.past) for lane, slot in enumerate(slots))
        bounds = (0, self.past.fields // 2)
        return [Array(self._rings.address(start), "<2 x double>", 0, bounds) for start in starts]
