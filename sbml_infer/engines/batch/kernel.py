"""The solver's main loop, written once for every model and method.

A job is one row of parameters on one leg. Each lane has its own job, time and step size, and takes the next
when it is done. Lanes never affect each other: what one needs is computed in all, and kept under a mask.
"""

from __future__ import annotations

import math

from sbml_infer.engines.batch import legs as table
from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.events import BUSY, CASCADE, Watch, event_round
from sbml_infer.engines.batch.history import History, bind_windows
from sbml_infer.engines.batch.ir import INTEGER, POINTER, SCALAR, Array, Code, Lane, Routine, Value
from sbml_infer.engines.batch.legs import Legs
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import System
from sbml_infer.engines.batch.tableaus import Tableau
from sbml_infer.engines.batch.vector_math import rough_exp2, rough_log2
from sbml_infer.engines.task import STEADY_AFTER, STEADY_BEFORE, STEADY_CHANGE, Status
from sbml_infer.model.timing import CLOCK, just_after

BUFFERS = ("theta", "legs", "times", "values", "carried", "results", "rings")
COUNTS = ("rows", "first_leg", "jobs", "most_steps")
STATUS, STEPS, FINGERPRINT, RESULTS = range(4)  # what `results` holds for each row and leg

RUNGS = 8  # step sizes in each doubling; see `engines.differences` for why they are few
SAFETY, SHRINK, GROW = 0.83, 1 / 16, 10.0
IDLE, STOPPED, MOVING = 0.0, 1.0, 2.0


class Kernel:
    def __init__(self, system: System, legs: Legs, tableau: Tableau, rtol: float, lanes: int) -> None:
        self.code = code = Code(lanes)
        self.compiler = compiler = Compiler(code)
        self.system, self.legs = system, legs
        self.has_steady_legs = any(leg.end == math.inf for leg in legs.legs)
        extra, updates = event_round(system)
        self.initial = system.initial | extra
        self.carried = len(self.initial)
        self.variables = compiler.array(list(self.initial), varying=False)
        self.parameters = compiler.array(system.parameters, varying=False)
        self.leg = code.array(table.SETTINGS)
        compiler.array(legs.settings, varying=False)  # follows `leg` in the workspace, as in the table
        self.clock = compiler.array([CLOCK], varying=False)
        windows = bind_windows(compiler, system.past)
        self.stepper = Stepper(compiler, system, tableau, self.variables, rtol)
        self.watch = Watch(compiler, system, self.stepper) if system.conditions else None
        self.next_stop = compiler.constants([system.next_stop])
        self.t, self.end, self.output = self.stepper.t, self.leg + table.END, self.leg + table.FIRST_OUTPUT
        self.phase, self.row, self.job, self.due, self.wanted, self.size = (code.array() for _ in range(6))
        self.result = code.array(RESULTS)

        self.staged = code.array(self.carried)
        self.begin = compiler.routine(list(self.initial.values()), hoist=False)
        self.resume = compiler.routine([system.resumed.get(x, x) for x in self.initial], hoist=False)
        self.react = (
            compiler.routine([updates.get(x, x) for x in self.initial], hoist=False) if updates else None
        )
        self.observe = compiler.routine(system.outputs)
        self.observed = code.array(len(system.outputs))

        types = dict.fromkeys(BUFFERS, POINTER) | dict.fromkeys(COUNTS, INTEGER)
        with code.function("solve", **types) as arguments:
            self.buffers = {name: Array(x, SCALAR) for name, x in zip(BUFFERS, arguments, strict=False)}
            self.rows, self.first_leg, self.jobs, self.most_steps = arguments[len(BUFFERS) :]
            rings = self.buffers["rings"]
            self.history = History(compiler, system, self.stepper, windows, rings) if windows else None
            self.run()
        compiler.write_refresh()

    def run(self) -> None:
        code = self.code
        taken = code.integer(0)
        with code.loop() as go_on:
            with code.loop() as settle:
                with code.when(taken.get() < self.jobs), code.when(idle := self.phase.get().equals(IDLE)):
                    self.take_jobs(idle, taken)
                settle(stopped := self.phase.get().equals(STOPPED))
                self.pass_stop(stopped)
            go_on(moving := self.phase.get().equals(MOVING))
            self.step(moving)

    def take_jobs(self, idle: Value, taken: Array) -> None:
        code, stepper = self.code, self.stepper
        columns, width = table.SETTINGS + len(self.legs.settings), len(self.system.parameters)
        for lane in code.lanes_of(idle):
            with code.when((job := taken.get()) < self.jobs):
                taken.set(job + 1)
                leg = job / self.rows
                row, leg = job - leg * self.rows, leg + self.first_leg
                self.row.lane(lane)[0], self.job.lane(lane)[0] = row, row * len(self.legs.legs) + leg
                self.phase.lane(lane)[0] = STOPPED
                self.copy(self.parameters.lane(lane), self.buffers["theta"] + row * width, width)
                self.copy(mine := self.leg.lane(lane), self.buffers["legs"] + leg * columns, columns)
                self.due.lane(lane)[0] = self.buffers["times"][mine.whole(table.FIRST_OUTPUT)]
                if self.legs.slots:
                    with code.when(mine[table.LOAD] >= 0.0):
                        self.copy(
                            self.variables.lane(lane), self.slot(row, mine.whole(table.LOAD)), self.carried
                        )

        fresh = idle & self.phase.get().equals(STOPPED)
        self.t.set(self.leg[table.START], where=fresh)
        self.wanted.set(rough_log2(self.leg[table.FIRST_STEP]), where=fresh)
        for index in range(RESULTS):
            (self.result + index).set(0.0, where=fresh)
        self.size.set(0.0, where=fresh)
        stepper.rest()
        with code.when(first := fresh & (self.leg[table.LOAD] < 0.0)):
            self.update(self.begin, first)
        if self.legs.slots:
            with code.when(later := fresh & (self.leg[table.LOAD] >= 0.0)):
                self.update(self.resume, later)
        if self.history:
            self.compiler.refresh()
            self.history.start(fresh)

    def pass_stop(self, stopped: Value) -> None:
        """At a stop, `time >= t` holds before outputs are taken, and `time > t` only after."""
        code, t = self.code, self.t.get()
        self.settle(stopped, t if self.react else just_after(t))
        with code.when(due := stopped & self.is_due() & (self.due.get() <= t)):
            self.stepper.rest()
            self.report(due)
        self.phase.set(MOVING, where=stopped)
        with code.when(ended := stopped & ((t >= self.end.get()) | (self.result[STATUS] > 0.0))):
            self.finish(ended)
        if self.react:
            self.settle(stopped & ~ended, just_after(t))
        self.size.set(code.max(self.largest_state(), self.size.get()), where=stopped)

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
            go_on(busy := stopped & (self.variables[list(self.initial).index(BUSY)] > 0.0))
            rounds.set(rounds.get() + 1)
            with code.when(rounds.get() > CASCADE):
                self.result.set(float(Status.STALLED), where=busy)
            go_on(rounds.get() <= CASCADE)

    def step(self, moving: Value) -> None:
        code, stepper, t = self.code, self.stepper, self.t.get()
        stop = code.min(self.next_stop.get(), self.end.get())
        limit = code.min(self.history.horizon(), stop) if self.history else stop
        h = rough_exp2(self.wanted.get())
        cut = t + h * 1.05 >= limit
        stepper.h.set(h := code.where(cut, limit - t, h))
        reached = code.where(cut, limit, t + h)
        is_inside = self.is_due() & (self.due.get() < reached)
        error = stepper.attempt(moving if self.history or self.watch else moving & is_inside)
        if self.history:
            error = code.where((overlap := self.history.overlap_error()) > error, overlap, error)
        accepted = moving & (error <= 1.0)
        self.choose_step(moving, accepted, cut, error)

        stopped = accepted & (reached >= stop)
        if self.watch:
            turned = (share := self.watch.first_turn(accepted)) <= 1.0
            reached = code.where(turned & (share < 1.0), t + share * h, reached)
            stopped |= turned
            with code.when(turned):
                stepper.fit_curve(everything := range(stepper.size))
                stepper.interpolate(share, everything)
                for i in stepper.states():
                    (stepper.proposal + i).set(stepper.point[i], where=turned)
        self.report_within(accepted, reached)
        if self.history:
            self.history.record(accepted, reached)
        if self.has_steady_legs:
            stopped |= self.end_if_steady(accepted, reached)
        for i in stepper.states():
            (stepper.y + i).set(stepper.proposal[i], where=accepted)
        self.t.set(reached, where=accepted)
        self.phase.set(STOPPED, where=stopped)
        self.give_up(moving & ~accepted, moving)

    def choose_step(self, moving: Value, accepted: Value, cut: Value, error: Value) -> None:
        """`wanted` is the next step's logarithm. A NaN error shrinks it most."""
        code, wanted = self.code, self.wanted.get()
        change = math.log2(SAFETY) - rough_log2(error) * (0.5 / self.stepper.tableau.order)
        change = code.min(code.max(change, math.log2(SHRINK)), math.log2(GROW))
        new = code.intrinsic("floor", (rough_log2(self.stepper.h.get()) + change) * RUNGS + 0.5) * (1 / RUNGS)
        # A step that was cut short says nothing against a longer one.
        new = code.where(accepted & cut & (change > 0.0), code.max(new, wanted), new)
        new = code.where(accepted, new, code.min(new, wanted - 1 / RUNGS))
        self.wanted.set(new, where=moving)
        mark = new + code.where(accepted, 0.3, 0.0) + code.where(cut, 0.07, 0.0)
        (self.result + FINGERPRINT).set(self.result[FINGERPRINT] * 0.99993 + mark, where=moving)
        (self.result + STEPS).set(self.result[STEPS] + 1.0, where=moving)

    def end_if_steady(self, accepted: Value, reached: Value) -> Value:
        code, stepper, start = self.code, self.stepper, self.leg[table.START]
        waiting = accepted & self.end.get().equals(math.inf) & ~(self.is_due() & (self.due.get() < math.inf))
        waiting &= (reached - start >= STEADY_AFTER) & (reached - self.t.get() >= (reached - start) * 0.5)
        moved = code.array()
        moved.set(math.inf)
        with code.when(waiting):
            moved.set(0.0)
            for i in stepper.states():
                moved.set(code.max(abs(stepper.proposal[i] - stepper.y[i]) * stepper.weight(i), moved.get()))
        steady = waiting & (moved.get() <= min(STEADY_CHANGE / stepper.rtol, 100))
        self.end.set(reached, where=steady)
        self.due.set(reached, where=steady)
        return steady

    def give_up(self, rejected: Value, moving: Value) -> None:
        code, t, steps = self.code, self.t.get(), self.result[STEPS]
        h, elapsed = rough_exp2(self.wanted.get()), t - self.leg[table.START]
        stuck = rejected & (h < code.max(abs(t) * 2e-15, self.leg[table.FIRST_STEP] * 1e-40))
        stalled = stuck | self.history.is_broken() if self.history else stuck
        is_open = self.end.get().equals(math.inf)
        spent = (steps > self.most_steps) | (is_open & (t > STEADY_BEFORE))
        crawling = h < elapsed * 1e-9
        with code.when(moving & (stalled | spent | crawling)):
            # Near a singularity the steps collapse while the states grow without bound.
            has_exploded = crawling & (self.size.get() > 0.0) & (self.largest_state() > self.size.get() * 1e6)
            status = code.where(is_open, float(Status.NO_STEADY_STATE), float(Status.TOO_MANY_STEPS))
            status = code.where(stalled, float(Status.STALLED), status)
            status = code.where(has_exploded | (stuck & elapsed.equals(0.0)), float(Status.DIVERGED), status)
            self.result.set(status, where=(failed := moving & (stalled | spent | has_exploded)))
            self.finish(failed)

    def report_within(self, accepted: Value, reached: Value) -> None:
        code, stepper = self.code, self.stepper
        states = self.system.states_in(self.system.outputs)

        def inside() -> Value:
            return accepted & self.is_due() & (self.due.get() < reached)

        with code.when(inside()):
            stepper.fit_curve(states)
            inverse_step = 1.0 / stepper.h.get()
            with code.loop() as go_on:
                go_on(due := inside())
                stepper.interpolate((self.due.get() - self.t.get()) * inverse_step, states)
                stepper.time.set(self.due.get())
                self.report(due)

    def report(self, due: Value) -> None:
        """Write the outputs at the stepper's `point`, and move on to the next output time."""
        width = len(self.system.outputs)
        self.observe(self.observed)
        place = self.code.array()
        place.set((self.row.get() * (len(self.legs.times) - 1.0) + self.output.get()) * float(width))
        self.output.set(self.output.get() + 1.0, where=due)
        for lane in self.code.lanes_of(due):
            self.copy(self.buffers["values"] + place.lane(lane).whole(), self.observed.lane(lane), width)
            self.due.lane(lane)[0] = self.buffers["times"][self.output.lane(lane).whole()]

    def finish(self, ended: Value) -> None:
        code = self.code
        self.phase.set(IDLE, where=ended)
        for lane in code.lanes_of(ended):
            self.copy(
                self.buffers["results"] + self.job.lane(lane).whole() * RESULTS,
                self.result.lane(lane),
                RESULTS,
            )
            if self.legs.slots:
                with code.when((save := self.leg.lane(lane).whole(table.SAVE)) >= 0):
                    self.copy(
                        self.slot(self.row.lane(lane).whole(), save), self.variables.lane(lane), self.carried
                    )

    def is_due(self) -> Value:
        """Where outputs remain."""
        return self.output.get() < self.leg[table.LAST_OUTPUT]

    def largest_state(self) -> Value:
        largest = self.code.array()
        largest.set(0.0)
        for i in self.stepper.states():
            largest.set(self.code.max(abs(self.variables[i]), largest.get()))
        return largest.get()

    def update(self, routine: Routine, mask: Value) -> None:
        routine(self.staged)
        for i in self.code.count(self.carried):
            (self.variables + i).set(self.staged[i], where=mask)

    def slot(self, row: Value, slot: Value) -> Array:
        return self.buffers["carried"] + (row * self.legs.slots + slot) * self.carried

    def copy(self, target: Array | Lane, source: Array | Lane, count: int) -> None:
        for i in self.code.count(count):
            target[i] = source[i]
