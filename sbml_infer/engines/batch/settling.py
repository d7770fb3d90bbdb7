"""Tells when a lane has reached its steady state, by the rule in `engines.steady`."""

from __future__ import annotations

import math

from sbml_infer.engines import steady
from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.control import Control
from sbml_infer.engines.batch.ir import Value
from sbml_infer.engines.batch.system import System


class Settling:
    def __init__(self, compiler: Compiler, system: System, control: Control) -> None:
        self.code = code = compiler.code
        self._control, self._states = control, system.settling
        self._find_turnover = compiler.routine(system.computable(system.turnover))
        self._last_stop = code.array()
        self._find_last_stop = compiler.routine([system.last_stop])
        self._turnover, self._before = code.array(len(system.states)), code.array(len(system.states))
        self._looked, self._moved = code.array(), code.array()  # the last look's time, and what it saw

    def start(self, fresh: Value) -> None:
        self._looked.set(0.0, where=fresh)
        self._moved.set(math.inf, where=fresh)

    def look(self, waiting: Value, elapsed: Value) -> Value:
        """Where the states at the stepper's `y` are steady."""
        code, control, stepper = self.code, self._control, self._control.stepper
        looked, rtol = self._looked.get(), control.rtol.get()
        is_due = waiting & (elapsed >= code.max(looked * steady.SPACING, steady.FIRST_LOOK))
        is_steady = code.local(0.0)
        with code.when(is_due):
            stepper.rest()
            self._find_turnover(self._turnover)
            self._find_last_stop(self._last_stop)
            change, drift = code.local(code.where(looked > 0.0, 0.0, math.inf)), code.local(0.0)
            for i in stepper.each(self._states):
                now, before = stepper.y[i], self._before[i]
                # A state that rises out of a trough is on its way, however small it still is.
                coarse = 1.0 / (control.atol[i] + rtol * abs(now))
                share = abs(now - before) * rtol * code.where(now > before, control.weights[i], coarse)
                change.set(code.max(share, change.get()))
                is_exact = self._turnover[i] * elapsed < steady.TURNOVERS
                drift.set(code.max(share, drift.get()), where=is_exact)
                (self._before + i).set(now, where=is_due)
            is_quiet = change.get() <= code.min(rtol * 100.0, steady.CHANGE)
            is_fading = drift.get() <= code.max(self._moved.get(), steady.ROUNDING)
            is_late = (elapsed >= steady.EARLIEST) & (
                stepper.t.get() > self._last_stop.get() * steady.SPACING
            )
            is_steady.set(is_late & is_due & is_quiet & is_fading & (self._moved.get() < math.inf))
            self._moved.set(code.where(is_quiet, drift.get(), math.inf), where=is_due)
            self._looked.set(elapsed, where=is_due)
        return is_steady.get() > 0.0
