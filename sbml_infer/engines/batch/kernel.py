"""The solver's main loop, written once for every model and method, deterministic or stochastic.

A job is one row of parameters in one period. Each lane has its own job, time and step size, and takes the
next when it is done. Lanes never affect each other: what one needs is computed in all, and kept under a
mask.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from sbml_infer.engines.batch import ir
from sbml_infer.engines.batch import periods as table
from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.control import RESULTS, STATUS
from sbml_infer.engines.batch.events import BUSY, CASCADE, Round
from sbml_infer.engines.batch.ir import INTEGER, POINTER, SCALAR, Array, Code, Lane, Routine, Value
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.simplify import exact_beneath_steps
from sbml_infer.engines.batch.variables import Variables
from sbml_infer.engines.task import Status
from sbml_infer.model.expression import Expr, apply
from sbml_infer.model.timing import CLOCK, first_after_clock, just_after

COUNTS = ("rows", "first_period", "jobs", "budget", "has_spans", "time_count")
IDLE, STOPPED, MOVING = 0.0, 1.0, 2.0


class Kernel(ABC):
    """Its function takes the workspace, then the `buffers` and the `COUNTS`, in order."""

    t: Array  # how far each lane has come
    time: Array  # where expressions read the time
    result: Array
    cost: int  # roughly how many instructions a step takes

    def __init__(self, system: Variables, periods: Periods, lanes: int) -> None:
        """A subclass then says where expressions read the states and the time, and calls `write`."""
        self.code = code = Code(lanes)
        self.compiler = compiler = Compiler(code)
        self._system, self.periods, self.events = system, periods, Round(system)
        self.names = list(system.initial | self.events.initial)
        self.variables = compiler.array(self.names, varying=False)  # which begin with the states
        self.parameters = compiler.array(system.parameters, varying=False)
        self.period = code.array(table.SETTINGS + len(periods.settings))
        compiler.bind(periods.settings, self.period + table.SETTINGS, varying=False)
        self.clock = compiler.array([CLOCK], varying=False)
        self.start, self.end, self.output = (
            self.period + x for x in (table.START, table.END, table.FIRST_OUTPUT)
        )
        self.phase, self.row, self.job, self.due, self.stopped_at = (code.array() for _ in range(5))
        self.staged, self.observed = code.array(len(self.names)), code.array(len(system.outputs))
        self.width = len(system.outputs)

    @abstractmethod
    def step(self, moving: Value) -> None:
        """Move these lanes on, report the outputs that they pass, and mark those that stop."""

    @abstractmethod
    def rest(self) -> None:
        """Put the time `t` and its states where expressions read them."""

    @abstractmethod
    def take(self, lane: Value, row: Value, period: Value) -> None:
        """Load what else a lane needs for its new job."""

    def look(self, stopped: Value) -> None:
        """Bring up to date what depends on the variables and the clock."""
        self.compiler.refresh()
        if self.react:
            self.rest()

    def note_event(self, busy: Value) -> None:  # noqa: B027
        """An event may have made the states of these lanes jump."""

    def write(self, **buffers: tuple[int, int]) -> None:
        """Each buffer holds so many numbers for each row, and so many in all."""
        compiler, system, periods, events = self.compiler, self._system, self.periods, self.events

        def setter(values: dict[Expr, Expr]) -> Routine:
            return compiler.routine(exact_beneath_steps(values.get(x, x) for x in self.names), hoist=False)

        self.next_stop = compiler.constants([apply("min", system.next_stop, first_after_clock(events.due))])
        self.begin, self.resume = setter(system.initial | events.initial), setter(system.resumed)
        self.react = setter(events.updates) if events.updates else None
        self.observe = compiler.routine(system.outputs)
        self.buffers = buffers | {
            "theta": (periods.width, 0),
            "periods": (0, len(periods.nodes) * (table.SETTINGS + len(periods.settings))),
            "times": (0, len(periods.times)),
            "values": ((len(periods.times) - 1) * self.width, 0),
            "results": (len(periods.nodes) * RESULTS, 0),
            "carried": (periods.slots * len(self.names), 0),
        }
        types = dict.fromkeys(self.buffers, POINTER) | dict.fromkeys(COUNTS, INTEGER)
        with self.code.function("solve", **types) as arguments:
            self.given = given = dict(zip(types, arguments, strict=True))
            self.memory = {
                name: Array(given[name], SCALAR, 0, (0, given["rows"] * each + fixed) if ir.CHECKED else None)
                for name, (each, fixed) in self.buffers.items()
            }
            self.run()
        compiler.write_refresh()

    def run(self) -> None:
        code = self.code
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
        columns, width = table.SETTINGS + len(self.periods.settings), self.periods.width
        for lane in code.lanes_of(idle):
            with code.when((job := taken.get()) < self.given["jobs"]):
                taken.set(job + 1)
                period = job / rows
                row, period = job - period * rows, period + self.given["first_period"]
                self.row.lane(lane)[0], self.job.lane(lane)[0] = row, row * len(self.periods.nodes) + period
                self.phase.lane(lane)[0] = STOPPED
                self.copy(self.parameters.lane(lane), memory["theta"] + row * width, self.periods.shared)
                self.copy(mine := self.period.lane(lane), memory["periods"] + period * columns, columns)
                for column in self.periods.lookups:
                    mine[column] = memory["theta"][row * width + mine.whole(column)]
                self.due.lane(lane)[0] = memory["times"][mine.whole(table.FIRST_OUTPUT)]
                self.take(lane, row, period)
                if self.periods.slots:
                    with code.when(mine[table.LOAD] >= 0.0):
                        self.copy(
                            self.variables.lane(lane), self.slot(row, mine.whole(table.LOAD)), len(self.names)
                        )
        self.start_jobs(idle & self.phase.get().equals(STOPPED))

    def start_jobs(self, fresh: Value) -> None:
        code = self.code
        self.t.set(self.start.get(), where=fresh)
        for index in range(RESULTS):
            (self.result + index).set(0.0, where=fresh)
        self.rest()
        with code.when(first := fresh & (self.period[table.LOAD] < 0.0)):
            self.update(self.begin, first)
        if self.periods.slots:
            with code.when(later := fresh & (self.period[table.LOAD] >= 0.0)):
                self.update(self.resume, later)

    def pass_stop(self, stopped: Value) -> None:
        """At a stop, `time >= t` holds before outputs are taken, and `time > t` only after."""
        code, t = self.code, self.t.get()
        self.settle(stopped, t if self.react else just_after(t))
        self.stopped_at.set(t, where=stopped)
        is_over = t >= self.end.get()
        with code.loop() as go_on:
            go_on(due := stopped & self.is_due() & ((self.due.get() <= t) | is_over))
            self.rest()
            self.time.set(math.inf, where=self.due.get().equals(math.inf))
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
        if not self.react:
            return self.look(stopped)
        rounds = code.integer(0)
        with code.loop() as go_on:
            self.look(stopped)
            self.update(self.react, stopped)
            go_on(busy := stopped & (self.variable(BUSY).get() > 0.0))
            self.note_event(busy)
            rounds.set(rounds.get() + 1)
            with code.when(rounds.get() > CASCADE):
                self.result.set(float(Status.STALLED), where=busy)
            go_on(rounds.get() <= CASCADE)

    def report(self, due: Value) -> None:
        """Write the outputs as expressions now read them, and move on to the next output time."""
        self.observe(self.observed)
        place = self.code.array()
        # The count is an argument, so that predictions at other times reuse the machine code.
        times = self.code.value(self.given["time_count"])
        place.set((self.row.get() * times + self.output.get()) * float(self.width))
        self.output.set(self.output.get() + 1.0, where=due)
        for lane in self.code.lanes_of(due):
            self.keep(lane, place.lane(lane).whole())
            self.due.lane(lane)[0] = self.memory["times"][self.output.lane(lane).whole()]

    def keep(self, lane: Value, place: Value) -> None:
        """Write one lane's outputs, from this place among the values on."""
        self.copy(self.memory["values"] + place, self.observed.lane(lane), self.width)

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
