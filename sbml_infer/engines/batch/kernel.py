"""The solver's main loop, written once for every model and method.

A job is one row of parameters in one period. Each lane has its own job, time and step size, and takes the
next when it is done. Lanes never affect each other: what one needs is computed in all, and kept under a
mask.
"""

from __future__ import annotations

import math
from functools import partial

from sbml_infer.engines import steady
from sbml_infer.engines.batch import periods as table
from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.control import RESULTS, STATUS, Control
from sbml_infer.engines.batch.events import BUSY, CASCADE, Round, Watch
from sbml_infer.engines.batch.history import History, bind_windows, ring_size
from sbml_infer.engines.batch.ir import INTEGER, POINTER, SCALAR, Array, Code, Lane, Routine, Value
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.settling import Settling
from sbml_infer.engines.batch.simplify import exact_beneath_steps
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import TOLERANCES, System
from sbml_infer.engines.batch.tableaus import Tableau
from sbml_infer.engines.batch.vector_math import rough_exp2
from sbml_infer.engines.task import Status
from sbml_infer.model.expression import Expr, apply
from sbml_infer.model.timing import CLOCK, first_after_clock, just_after

COUNTS = ("rows", "first_period", "jobs", "budget", "has_spans")
IDLE, STOPPED, MOVING = 0.0, 1.0, 2.0
TURN_STEPS = 20.0  # what the turn of a switch counts as, for the search and the events that it takes


class Kernel:
    """Its function takes the workspace, then the `buffers` and the `COUNTS`, in order."""

    def __init__(self, system: System, periods: Periods, tableau: Tableau, lanes: int) -> None:
        self.code = code = Code(lanes)
        self.compiler = compiler = Compiler(code)
        self.system, self.periods = system, periods
        events = Round(system)
        self.names = list(initial := system.initial | events.initial)
        self.variables = compiler.array(self.names, varying=False)  # which begin with the states
        compiler.bind(system.atols, atols := self.variable(system.atols[0]), varying=True)
        self.parameters = compiler.array(system.parameters, varying=False)
        self.tolerances = compiler.array(TOLERANCES, varying=False)
        self.period = code.array(table.SETTINGS + len(periods.settings))
        compiler.bind(periods.settings, self.period + table.SETTINGS, varying=False)
        self.clock = compiler.array([CLOCK], varying=False)
        windows = bind_windows(compiler, system.past)
        sides = code.array(len(system.sides) + len(system.hazards.centres))
        compiler.bind(system.sides.values(), sides, varying=True)
        self.stepper = Stepper(compiler, system, tableau, self.variables)
        self.control = control = Control(compiler, system, self.stepper, atols)
        self.watch = Watch(compiler, system, control, sides) if system.hazards else None
        self.settling = Settling(compiler, system, control) if system.turnover else None
        self.next_stop = compiler.constants([apply("min", system.next_stop, first_after_clock(events.due))])
        self.t, self.result = self.stepper.t, control.result
        self.start, self.end, self.output = (
            self.period + x for x in (table.START, table.END, table.FIRST_OUTPUT)
        )
        self.phase, self.row, self.job, self.due, self.stopped_at = (code.array() for _ in range(5))

        def setter(values: dict[Expr, Expr]) -> Routine:
            return compiler.routine(exact_beneath_steps(values.get(x, x) for x in self.names), hoist=False)

        self.staged = code.array(len(self.names))
        self.begin, self.resume = setter(initial), setter(system.resumed)
        self.react = setter(events.updates) if events.updates else None
        self.observe = compiler.routine(system.outputs)
        self.observed = code.array(len(system.outputs))

        # The numbers in each buffer: so many for each row, and so many in all.
        self.buffers = {
            "theta": (len(system.parameters), 0),
            "spans": (2, 0),
            "tolerances": (0, len(TOLERANCES)),
            "periods": (0, len(periods.nodes) * (table.SETTINGS + len(periods.settings))),
            "times": (0, len(periods.times)),
            "values": ((len(periods.times) - 1) * len(system.outputs), 0),
            "results": (len(periods.nodes) * RESULTS, 0),
            "carried": (periods.slots * len(self.names), 0),
            "rings": (0, ring_size(system.past) * lanes),
        }
        types = dict.fromkeys(self.buffers, POINTER) | dict.fromkeys(COUNTS, INTEGER)
        with code.function("solve", **types) as arguments:
            self.given = given = dict(zip(types, arguments, strict=True))
            self.memory = {
                name: Array(given[name], SCALAR, 0, (0, given["rows"] * each + fixed))
                for name, (each, fixed) in self.buffers.items()
            }
            self.history = (
                History(compiler, system, control, windows, self.memory["rings"]) if windows else None
            )
            self.run()
        compiler.write_refresh()

    def run(self) -> None:
        code = self.code
        for index in range(len(TOLERANCES)):
            self.tolerances[index] = self.memory["tolerances"][index]
        taken = code.integer(0)
        with code.loop() as go_on:
            with code.loop() as settle:
                with (
                    code.when(taken.get() < self.given["jobs"]),
                    code.when(idle := self.phase.get().equals(IDLE)),
                ):
                    self.take_jobs(idle, taken)
                settle(stopped := self.phase.get().equals(STOPPED))
                self.pass_stop(stopped)
            go_on(moving := self.phase.get().equals(MOVING))
            self.step(moving)

    def take_jobs(self, idle: Value, taken: Array) -> None:
        code, memory, rows = self.code, self.memory, self.given["rows"]
        columns, width = table.SETTINGS + len(self.periods.settings), len(self.system.parameters)
        for lane in code.lanes_of(idle):
            with code.when((job := taken.get()) < self.given["jobs"]):
                taken.set(job + 1)
                period = job / rows
                row, period = job - period * rows, period + self.given["first_period"]
                self.row.lane(lane)[0], self.job.lane(lane)[0] = row, row * len(self.periods.nodes) + period
                self.phase.lane(lane)[0] = STOPPED
                self.copy(self.parameters.lane(lane), memory["theta"] + row * width, width)
                self.copy(mine := self.period.lane(lane), memory["periods"] + period * columns, columns)
                for column in self.periods.lookups:
                    mine[column] = memory["theta"][row * width + mine.whole(column)]
                self.due.lane(lane)[0] = memory["times"][mine.whole(table.FIRST_OUTPUT)]
                with code.when(self.given["has_spans"] > 0):
                    mine[table.START], mine[table.END] = (
                        memory["spans"][row * 2],
                        memory["spans"][row * 2 + 1],
                    )
                if self.periods.slots:
                    with code.when(mine[table.LOAD] >= 0.0):
                        self.copy(
                            self.variables.lane(lane), self.slot(row, mine.whole(table.LOAD)), len(self.names)
                        )

        fresh = idle & self.phase.get().equals(STOPPED)
        self.t.set(self.start.get(), where=fresh)
        self.control.start(fresh, self.period[table.FIRST_STEP])
        self.stepper.rest()
        with code.when(first := fresh & (self.period[table.LOAD] < 0.0)):
            self.update(self.begin, first)
        if self.periods.slots:
            with code.when(later := fresh & (self.period[table.LOAD] >= 0.0)):
                self.update(self.resume, later)
        if self.settling:
            self.settling.start(fresh)
        if self.history:
            self.compiler.refresh()
            self.history.start(fresh)

    def pass_stop(self, stopped: Value) -> None:
        """At a stop, `time >= t` holds before outputs are taken, and `time > t` only after."""
        code, t = self.code, self.t.get()
        self.settle(stopped, t if self.react else just_after(t))
        self.stopped_at.set(t, where=stopped)
        is_over = t >= self.end.get()
        with code.loop() as go_on:
            go_on(due := stopped & self.is_due() & ((self.due.get() <= t) | is_over))
            self.stepper.rest()
            self.stepper.time.set(math.inf, where=self.due.get().equals(math.inf))
            self.report(due)
        self.phase.set(MOVING, where=stopped)
        with code.when(ended := stopped & (is_over | (self.result[STATUS] > 0.0))):
            self.finish(ended)
        if self.react:
            self.settle(stopped & ~ended, just_after(t))

    def settle(self, stopped: Value, clock: Value) -> None:
        """Read the switches at `clock`, and execute events until none is left."""
        code = self.code
        self.clock.set(clock, where=stopped)

        def look() -> None:
            self.compiler.refresh()
            if self.watch or self.react:
                self.stepper.rest()
            if self.watch:
                self.watch.note(stopped)

        if not self.react:
            return look()
        rounds = code.integer(0)
        with code.loop() as go_on:
            look()
            self.update(self.react, stopped)
            go_on(busy := stopped & (self.variable(BUSY).get() > 0.0))
            if self.history:
                self.history.note_jump(busy)
            rounds.set(rounds.get() + 1)
            with code.when(rounds.get() > CASCADE):
                self.result.set(float(Status.STALLED), where=busy)
            go_on(rounds.get() <= CASCADE)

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
        code, total = self.code, self.code.array()
        total.set(code.where((roughness := self.watch.roughness()) > error, roughness, error))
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

    def report(self, due: Value) -> None:
        """Write the outputs at the stepper's `point`, and move on to the next output time."""
        width = len(self.system.outputs)
        self.observe(self.observed)
        place = self.code.array()
        place.set((self.row.get() * (len(self.periods.times) - 1.0) + self.output.get()) * float(width))
        self.output.set(self.output.get() + 1.0, where=due)
        for lane in self.code.lanes_of(due):
            self.copy(self.memory["values"] + place.lane(lane).whole(), self.observed.lane(lane), width)
            self.due.lane(lane)[0] = self.memory["times"][self.output.lane(lane).whole()]

    def fail(self, failed: Value, status: Status) -> None:
        with self.code.when(failed):
            self.result.set(float(status), where=failed)
            self.finish(failed)

    def finish(self, ended: Value) -> None:
        code = self.code
        self.phase.set(IDLE, where=ended)
        for lane in code.lanes_of(ended):
            results = self.memory["results"] + self.job.lane(lane).whole() * RESULTS
            self.copy(results, self.result.lane(lane), RESULTS)
            if self.periods.slots:
                with code.when((save := self.period.lane(lane).whole(table.SAVE)) >= 0):
                    slot = self.slot(self.row.lane(lane).whole(), save)
                    self.copy(slot, self.variables.lane(lane), len(self.names))

    def is_due(self) -> Value:
        """Where outputs remain."""
        return self.output.get() < self.period[table.LAST_OUTPUT]

    def is_inside(self, reached: Value) -> Value:
        """Where the next output lies before `reached`."""
        return self.is_due() & (self.due.get() < reached)

    def variable(self, name: Expr) -> Array:
        return self.variables + self.names.index(name)

    def update(self, routine: Routine, mask: Value) -> None:
        routine(self.staged)
        for i in self.code.count(len(self.names)):
            (self.variables + i).set(self.staged[i], where=mask)

    def slot(self, row: Value, slot: Value) -> Array:
        return self.memory["carried"] + (row * self.periods.slots + slot) * len(self.names)

    def copy(self, target: Array | Lane, source: Array | Lane, count: int) -> None:
        for i in self.code.count(count):
            target[i] = source[i]
