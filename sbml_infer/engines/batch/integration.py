"""The kernel that integrates differential equations."""

from __future__ import annotations

import math
from functools import partial

from sbml_infer.engines import steady
from sbml_infer.engines.batch import periods as table
from sbml_infer.engines.batch.control import Control
from sbml_infer.engines.batch.events import Watch
from sbml_infer.engines.batch.history import History, bind_windows, ring_size
from sbml_infer.engines.batch.ir import Value
from sbml_infer.engines.batch.kernel import STOPPED, Kernel
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.settling import Settling
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import TOLERANCES, System
from sbml_infer.engines.batch.tableaus import Tableau
from sbml_infer.engines.batch.vector_math import rough_exp2
from sbml_infer.engines.task import Status

TURN_STEPS = 20.0  # what the turn of a switch counts as, for the search and the events that it takes


class Integration(Kernel):
    def __init__(self, system: System, periods: Periods, tableau: Tableau, lanes: int) -> None:
        super().__init__(system, periods, lanes)
        self.system, compiler = system, self.compiler
        compiler.bind(system.atols, atols := self.variable(system.atols[0]), varying=True)
        self.tolerances = compiler.array(TOLERANCES, varying=False)
        self._windows = bind_windows(compiler, system.past)
        sides = self.code.array(len(system.sides) + len(system.hazards.centres))
        compiler.bind(system.sides.values(), sides, varying=True)
        self.stepper = Stepper(compiler, system, tableau, self.variables)
        self.control = control = Control(compiler, system, self.stepper, atols)
        self.watch = Watch(compiler, system, control, sides) if system.hazards else None
        self.settling = Settling(compiler, system, control) if system.turnover else None
        self.t, self.time, self.result = self.stepper.t, self.stepper.time, control.result
        self.cost = self.stepper.cost
        self.write(spans=(2, 0), tolerances=(0, len(TOLERANCES)), rings=(0, ring_size(system.past) * lanes))

    def run(self) -> None:
        windows, rings = self._windows, self.memory["rings"]
        self.history = History(self.compiler, self.system, self.control, windows, rings) if windows else None
        for index in range(len(TOLERANCES)):
            self.tolerances[index] = self.memory["tolerances"][index]
        super().run()

    def take(self, lane: Value, row: Value, period: Value) -> None:
        with self.code.when(self.given["has_spans"] > 0):
            mine, spans = self.period.lane(lane), self.memory["spans"]
            mine[table.START], mine[table.END] = spans[row * 2], spans[row * 2 + 1]

    def start_jobs(self, fresh: Value) -> None:
        self.control.start(fresh, self.period[table.FIRST_STEP])
        super().start_jobs(fresh)
        if self.settling:
            self.settling.start(fresh)
        if self.history:
            self.compiler.refresh()
            self.history.start(fresh)

    def rest(self) -> None:
        self.stepper.rest()

    def look(self, stopped: Value) -> None:
        super().look(stopped)
        if self.watch:
            self.rest()
            self.watch.note(stopped)

    def note_event(self, busy: Value) -> None:
        if self.history:
            self.history.note_jump(busy)

    def step(self, moving: Value) -> None:
        code, stepper, control, t = self.code, self.stepper, self.control, self.t.get()
        stop = code.min(self.next_stop.get(), self.end.get())
        limit = code.min(self.history.horizon(), stop) if self.history else stop
        h = rough_exp2(control.wanted.get())
        cut = t + h * 1.05 >= limit
        stepper.h.set(h := code.where(cut, limit - t, h))
        reached = code.where(cut, limit, t + h)
        error = control.attempt(moving, partial(self.is_doubted, reached))
        if self.history:
            error = code.where((overlap := self.history.overlap_error()) > error, overlap, error)
        if self.watch:
            error, share = self.watched(moving, error)
        accepted = moving & (error <= 1.0)
        control.choose_step(moving, accepted, cut, error)

        stopped = accepted & (reached >= stop)
        if self.watch:
            turned = accepted & (share <= 1.0)
            reached = code.where(turned & (share < 1.0), t + share * h, reached)
            stopped |= turned
            with code.when(turned):
                control.count_steps(turned, TURN_STEPS)
                stepper.fit_curve(everything := range(stepper.size))
                control.interpolate(share, everything)
                for i in stepper.states():
                    (stepper.proposal + i).set(stepper.point[i], where=turned)
        self.report_within(accepted, reached)
        if self.history:
            self.history.record(accepted, reached)
        for i in stepper.states():
            (stepper.y + i).set(stepper.proposal[i], where=accepted)
        self.t.set(reached, where=accepted)
        if self.settling:
            stopped |= self.end_if_steady(self.settling, accepted)
        self.phase.set(STOPPED, where=stopped)
        budget = code.value(self.given["budget"])
        control.give_up(moving, self.start.get(), self.end.get(), budget, self.finish)
        if self.history:
            self.fail(moving & self.history.is_broken(), Status.STALLED)

    def is_doubted(self, reached: Value, error: Value) -> Value:
        """Where the method's own estimate of the `error` may miss something."""
        system = self.system
        if not self.stepper.tableau.gamma:
            # It all but ignores the start of a step, which after a stop may be the top of a pulse.
            return self.t.get().equals(self.stopped_at.get()) & (bool(self.watch) or not system.is_rational)
        # A stiff state is right at the end of even a very long step, but perhaps not at an output inside it.
        doubted = self.is_inside(reached)
        # The estimate is also blind to a function of time, or of a state that is a line. A ratio is gentle
        # enough for that to matter only where nothing else holds the steps back.
        if self.history or system.hazards.switches or not system.is_rational:
            return doubted | True
        return doubted if system.is_polynomial else doubted | (error < 1e-3)

    def watched(self, moving: Value, error: Value) -> tuple[Value, Value]:
        """The step's error with the conditions under control too, and the share at which one turns."""
        assert self.watch
        code = self.code
        total = code.local(code.where((roughness := self.watch.roughness()) > error, roughness, error))
        before, after = self.watch.first_turn(moving & (total.get() <= 1.0))
        with code.when(turned := after <= 1.0):
            # The stages may all have missed a pole, a pulse or a window. Explicit defects overstate errors.
            defect = self.control.norm(self.stepper.errors_at(before).__getitem__)
            halfway = self.control.norm(self.stepper.errors_at(before * 0.5).__getitem__)
            defect = code.where(halfway > defect, halfway, defect)
            defect *= 1.0 if self.stepper.tableau.gamma else 0.04
            total.set(defect, where=turned & ~(defect <= total.get()) & ~self.control.is_short(1e-14))
        return total.get(), after

    def end_if_steady(self, settling: Settling, accepted: Value) -> Value:
        t = self.t.get()
        waiting = accepted & self.end.get().equals(math.inf) & ~(self.is_due() & (self.due.get() < math.inf))
        is_steady = settling.look(waiting, t - self.start.get())
        self.end.set(t, where=is_steady)
        is_late = waiting & ~is_steady & (t > steady.LAST_LOOK)
        self.result.set(float(Status.NO_STEADY_STATE), where=is_late)
        return is_steady | is_late

    def report_within(self, accepted: Value, reached: Value) -> None:
        code, stepper = self.code, self.stepper
        states = self.system.states_in(self.system.outputs)
        with code.when(accepted & self.is_inside(reached)):
            stepper.fit_curve(states)
            inverse_step = 1.0 / stepper.h.get()
            with code.loop() as go_on:
                go_on(due := accepted & self.is_inside(reached))
                self.control.interpolate((self.due.get() - self.t.get()) * inverse_step, states)
                stepper.time.set(self.due.get())
                self.report(due)
