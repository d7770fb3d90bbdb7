"""Events without priorities, and the search for the moment at which a condition turns."""

from __future__ import annotations

import math
from functools import reduce
from itertools import pairwise
from operator import add

from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.control import Control
from sbml_infer.engines.batch.ir import Array, Value
from sbml_infer.engines.batch.simplify import exact_beneath_steps
from sbml_infer.engines.batch.system import RTOL, System
from sbml_infer.engines.batch.variables import Variables
from sbml_infer.model.equations import Event
from sbml_infer.model.expression import ONE, TIME, ZERO, Expr, apply, number, substitute, symbol
from sbml_infer.model.structure import sizes_of
from sbml_infer.model.timing import just_after

LOOKS = 4  # points in each step at which the conditions are read
BISECTIONS = 52
BEFORE_CENTRE, AFTER_CENTRE = 1e-7, 1e-4  # shares of the step at which its error is checked, and it ends
PHASE = 1.2  # radians that a sine may advance in one step
PENDING = 8  # executions of one delayed event that can wait at once; a row with more is left to RoadRunner
CASCADE = 10_000  # rounds at one instant before a row is given up

BUSY = symbol("@busy")
NEVER = number(math.inf)


class Round:
    """One round of events: it notes the triggers that have turned true, and executes the first that is due.

    `initial` has the variables that this needs, and `due` those that hold the times of delayed executions.
    `has_turned` tells whether a trigger differs from what the last round saw.
    """

    def __init__(self, system: Variables) -> None:
        self._system = system
        self.initial: dict[Expr, Expr] = {}
        self.due: list[Expr] = []
        self._updates: dict[Expr, Expr] = {}
        self._has_executed = self._is_busy = self.has_turned = ZERO
        for index, event in enumerate(system.events):
            [holds] = substitute([event.trigger], system.sides)
            was = self._variable(f"@was {index}", number(event.initially_true), holds)
            rises = apply("and", holds, apply("not", was))
            falls = apply("and", was, apply("not", holds))
            self.has_turned = apply("or", self.has_turned, apply("or", rises, falls))
            lasts = ONE if event.persistent else holds
            (self._delayed if event.delay else self._immediate)(f"{index}", event, rises, lasts)
        if system.events:
            self._variable(BUSY.name, ZERO, apply("or", self._is_busy, self._has_executed))
        self.updates = dict(zip(self._updates, exact_beneath_steps(self._updates.values()), strict=True))

    def _immediate(self, name: str, event: Event, rises: Expr, lasts: Expr) -> None:
        waiting = symbol(f"@waiting {name}")
        waits = apply("or", rises, apply("and", waiting, lasts))
        self._variable(waiting.name, ZERO, apply("and", waits, self._has_executed))
        self._execute(name, event, rises, waits)

    def _delayed(self, name: str, event: Event, rises: Expr, lasts: Expr) -> None:
        assert event.delay
        self._is_busy = apply("or", self._is_busy, rises)  # the next stop has to be found again
        unplaced = apply("and", rises, apply("le", 0, event.delay))
        refused = apply("and", rises, apply("not", unplaced))
        for slot in range(PENDING):
            due = symbol(f"@due {name} {slot}")
            enters = apply("and", unplaced, apply("eq", due, NEVER))
            unplaced = apply("and", unplaced, apply("not", enters))
            time = apply("select", enters, TIME + event.delay, apply("select", lasts, due, NEVER))
            executes = self._execute(f"{name} {slot}", event, enters, apply("le", time, just_after(TIME)))
            self.due.append(self._variable(due.name, NEVER, apply("select", executes, NEVER, time)))
        # A row that cannot be carried on stays busy until it is given up.
        stuck = symbol(f"@stuck {name}")
        is_stuck = apply("or", stuck, apply("or", unplaced, refused))
        self._is_busy = apply("or", self._is_busy, self._variable(stuck.name, ZERO, is_stuck))

    def _execute(self, name: str, event: Event, triggered: Expr, is_due: Expr) -> Expr:
        executes = apply("and", is_due, apply("not", self._has_executed))
        for target, value in event.assignments.items():
            if event.uses_trigger_values:
                kept = symbol(f"@kept {name} {target}")
                self._variable(kept.name, ZERO, value := apply("select", triggered, value, kept))
            variable, value = self._system.assignment(target, value)
            self._updates[variable] = apply("select", executes, value, self._updates.get(variable, variable))
        self._has_executed = apply("or", self._has_executed, is_due)
        return executes

    def _variable(self, name: str, initial: Expr, update: Expr) -> Expr:
        self.initial[symbol(name)], self._updates[symbol(name)] = initial, update
        return symbol(name)


class Watch:
    """Holds each switch's value at the last stop. Rates and triggers read these, and agree with the search.

    The sign of each centre is one more switch: a step ends there, and its error there is checked.
    """

    def __init__(self, compiler: Compiler, system: System, control: Control, sides: Array) -> None:
        self.code, self._control, hazards = compiler.code, control, system.hazards
        values = [x if x.op in ("floor", "ceil") else apply("not", apply("not", x)) for x in hazards.switches]
        values = system.computable(values + [apply("lt", 0, centre) for centre in hazards.centres])
        self._switches = len(hazards.switches)
        self._count, self._looks = len(values), LOOKS if hazards.switches else 1
        self._sides, self._now = sides, self.code.array(len(values))
        self._read = compiler.routine(values)

        # With the switches within it held still, a gap is smooth until the next stop.
        smooth = substitute([*hazards.gaps, *hazards.phases], system.sides)
        self._gaps, self._phases = len(hazards.gaps), len(hazards.phases)
        noise = [10 * RTOL * size for size in sizes_of(smooth[: self._gaps], system.size)]
        measures = system.computable([*smooth, *noise])
        self._measure = compiler.routine(measures)
        self._samples = [self.code.array(len(measures)) for _ in range(LOOKS + 1)]
        self._states = system.states_in([*values, *measures])

    def note(self, mask: Value) -> None:
        """Take the sides at the stepper's `point`."""
        self._read(self._now)
        for index in self.code.count(self._count):
            (self._sides + index).set(self._now[index], where=mask)

    def roughness(self) -> Value:
        """As an error. At 1 or below, no gap can have dipped to 0 and back between two looks."""
        code, worst = self.code, self.code.local(0.0)
        self._control.stepper.fit_curve(self._states)
        if not self._gaps + self._phases:
            return worst.get()
        for look, samples in enumerate(self._samples):
            self._control.interpolate(code.value(look / LOOKS), self._states)
            self._measure(samples)
        for k in code.count(self._gaps):
            values = [samples[k] for samples in self._samples]
            rises = [b - a for a, b in pairwise(values)]
            bend, distance, slope, noise = code.value(0.0), abs(values[0]), abs(rises[0]), code.value(0.0)
            for a, b in pairwise(rises):
                bend, slope = code.max(abs(b - a), bend), code.min(abs(b), slope)
            for value, samples in zip(values, self._samples, strict=True):
                distance = code.min(abs(value), distance)
                noise = code.max(samples[self._gaps + self._phases + k], noise)
            # It is safe while it is far from 0, or nearly straight, for how much it bends.
            worst.set(code.max(bend / (code.max(distance, slope) * 0.5 + noise), worst.get()))
        for k in code.count(self._gaps + self._phases, self._gaps):
            advance = reduce(add, (abs(b[k] - a[k]) for a, b in pairwise(self._samples))) * (1 / PHASE)
            worst.set(code.max(advance * advance, worst.get()))
        square = code.where(self._control.is_short(1e-12), 0.0, worst.get() * worst.get())
        return square * square

    def first_turn(self, accepted: Value) -> tuple[Value, Value]:
        """The shares of the step just before and after the first switch turns. More than 1 if none does."""
        code = self.code
        low, high = code.local(0.0), code.local(2.0)
        for look in reversed(range(1, self._looks + 1)):
            high.set(look / self._looks, where=accepted & self._has_turned(code.value(look / self._looks)))
        with code.when(found := high.get() <= 1.0):
            low.set(high.get() - 1 / self._looks)
            for _ in code.count(BISECTIONS):
                middle = (low.get() + high.get()) * 0.5
                turned = self._has_turned(middle)
                high.set(middle, where=found & turned)
                low.set(middle, where=~turned)
            # A centre may be a harmless 0 / 0, next to which rounding is all that is left of a rate.
            low.set(code.max(low.get() - BEFORE_CENTRE, 0.0))
            if self._switches < self._count:
                beyond = code.min(high.get() + AFTER_CENTRE, 1.0)
                is_calm = ~self._has_turned(high.get(), self._switches) & ~self._has_turned(
                    beyond, self._switches
                )
                high.set(beyond, where=found & is_calm)
        return low.get(), high.get()

    def _has_turned(self, share: Value, count: int | None = None) -> Value:
        """Whether any of the first `count` has, or of all."""
        code = self.code
        self._control.interpolate(share, self._states)
        self._read(self._now)
        turned = code.local(0.0)
        for index in code.count(self._count if count is None else count):
            turned.set(code.max(abs(self._now[index] - self._sides[index]), turned.get()))
        return turned.get() > 0.0
