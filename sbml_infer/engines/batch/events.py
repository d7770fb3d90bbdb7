"""Events without delays or priorities, and the search for the moment at which a condition turns."""

from __future__ import annotations

from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.ir import Value
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import System
from sbml_infer.model.expression import ZERO, Expr, apply, number, substitute, symbol

LOOKS = 4  # points in each step at which the conditions are read
BISECTIONS = 52
CASCADE = 1000  # events at one instant before a row is given up

BUSY = symbol("@busy")


def event_round(system: System) -> tuple[dict[Expr, Expr], dict[Expr, Expr]]:
    """The variables that events add, with their initial values, and the updates of one round.

    A round notes the triggers that have turned true, and executes the first event that is waiting.
    """
    sides = {condition: _side(index) for index, condition in enumerate(system.conditions)}
    initial: dict[Expr, Expr] = {}
    updates: dict[Expr, Expr] = {}
    busy = ZERO
    for index, event in enumerate(system.events):
        was, waiting = symbol(f"@was {index}"), symbol(f"@waiting {index}")
        [holds] = substitute([event.trigger], sides)
        rises = apply("and", holds, apply("not", was))
        waits = apply("or", rises, waiting if event.persistent else apply("and", waiting, holds))
        executes = apply("and", waits, apply("not", busy))
        initial |= {was: number(event.initially_true), waiting: ZERO}
        updates |= {was: holds, waiting: apply("and", waits, busy)}
        for name, value in event.assignments.items():
            if event.uses_trigger_values:
                kept = symbol(f"@kept {index} {name}")
                initial[kept] = ZERO
                updates[kept] = value = apply("select", rises, value, kept)
            variable, value = system.assignment(name, value)
            updates[variable] = apply("select", executes, value, updates.get(variable, variable))
        busy = apply("or", busy, waits)
    return (initial | {BUSY: ZERO}, updates | {BUSY: busy}) if system.events else ({}, {})


def _side(index: int) -> Expr:
    return symbol(f"@side {index}")


class Watch:
    """Holds each condition's truth at the last stop. Triggers read these, so they agree with the search."""

    def __init__(self, compiler: Compiler, system: System, stepper: Stepper) -> None:
        self.code, self._stepper = compiler.code, stepper
        self._count = len(system.conditions)
        self._states = system.states_in(system.conditions)
        self._sides = compiler.array([_side(index) for index in range(self._count)], varying=True)
        self._read = compiler.routine([apply("not", apply("not", x)) for x in system.conditions])
        self._now = self.code.array(self._count)

    def note(self, mask: Value) -> None:
        """Take the sides at the stepper's `point`."""
        self._read(self._now)
        for index in self.code.count(self._count):
            (self._sides + index).set(self._now[index], where=mask)

    def first_turn(self, accepted: Value) -> Value:
        """The share of the step just after the first condition turns, or more than 1 if none does."""
        code = self.code
        self._stepper.fit_curve(self._states)
        low, high = code.array(), code.array()
        high.set(2.0)
        for look in reversed(range(1, LOOKS + 1)):
            high.set(look / LOOKS, where=accepted & self._has_turned(code.value(look / LOOKS)))
        with code.when(found := high.get() <= 1.0):
            low.set(high.get() - 1 / LOOKS)
            for _ in code.count(BISECTIONS):
                middle = (low.get() + high.get()) * 0.5
                turned = self._has_turned(middle)
                high.set(middle, where=found & turned)
                low.set(middle, where=~turned)
        return high.get()

    def _has_turned(self, share: Value) -> Value:
        code, stepper = self.code, self._stepper
        stepper.interpolate(share, self._states)
        self._read(self._now)
        turned = code.array()
        turned.set(0.0)
        for index in code.count(self._count):
            turned.set(turned.get() + abs(self._now[index] - self._sides[index]))
        return turned.get() > 0.0
