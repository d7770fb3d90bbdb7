"""Stochastic simulation by Gillespie's direct method, with one run in each lane."""

from __future__ import annotations

import math
from dataclasses import replace

from sbml_infer.engines.batch import machine, vector_math
from sbml_infer.engines.batch.compiled import Compiled
from sbml_infer.engines.batch.control import RESULTS, STEPS
from sbml_infer.engines.batch.ir import Routine, Value
from sbml_infer.engines.batch.kernel import STOPPED, Kernel
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.simplify import exact_beneath_steps
from sbml_infer.engines.batch.variables import Variables
from sbml_infer.engines.propensities import VALID, frozen_in_time, steps
from sbml_infer.engines.task import Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import TIME, Expr, apply, symbol

# SplitMix64 (Steele, Lea and Flood 2014): the step of its counter, and each round's shift and factor.
_GAMMA, _ROUNDS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
UNROLLED = 64  # reactions, up to which the running sums stay in registers
_ONE = 1023 << 52  # the bits of 1.0


class BatchGillespie:
    """Amounts are numbers of molecules, and kinetic laws are propensities."""

    def __init__(self, task: Task, max_reactions: int) -> None:
        periods, self._budget = Periods(task, is_random=True), max_reactions
        # Each reaction waits for the sum of the propensities, so two registers' worth of lanes take turns.
        self._compiled = Compiled(Direct(Network(task, periods), periods, 2 * machine.register_lanes()))

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        """One exact run for each row, which depends only on its parameters and its seed."""
        return self._compiled.solution(rows, *self._compiled(rows, tolerances, self._budget))


class Network(Variables):
    """`after` gives the states from `fired`, which is 1 for the step that has happened and 0 for the rest."""

    def __init__(self, task: Task, periods: Periods) -> None:
        all_steps = steps(task)
        super().__init__(task, periods)
        roots = [*(x.trigger for x in self.events), *self._meaning(step.propensity for step in all_steps)]
        counted = set(self.states)
        marks, varies = frozen_in_time(roots, lambda leaf: leaf not in counted)
        if varies:
            raise Unsupported("rates that vary smoothly with time")
        self.next_stop, self.propensities = marks.next_stop, marks.frozen[len(self.events) :]
        self.events = [
            replace(x, trigger=frozen) for x, frozen in zip(self.events, marks.frozen, strict=False)
        ]
        self.outputs = exact_beneath_steps(self._meaning(task.outputs))
        self.fired = [symbol(f"@fired {index}") for index in range(len(all_steps))]
        terms: dict[Expr, list[Expr]] = {state: [state] for state in self.states}
        for step, fired in zip(all_steps, self.fired, strict=True):
            for name, change in step.changes.items():
                terms[self._variables[name]].append(change * fired)
        self.after = [apply("add", *own) for own in terms.values()]


class Direct(Kernel):
    def __init__(self, network: Network, periods: Periods, lanes: int) -> None:
        super().__init__(network, periods, lanes)
        code, compiler = self.code, self.compiler
        self._size, self._count = len(network.states), len(network.fired)
        compiler.bind(network.states, self.variables, varying=True)
        self.t, self.time, self.result = (
            code.array(),
            compiler.array([TIME], varying=True),
            code.array(RESULTS),
        )
        self._stream, self._missed, self._sums = code.array(), code.array(), code.array(self._count)
        self._fired = compiler.array(network.fired, varying=True)
        self._propensities = compiler.routine(exact_beneath_steps(network.propensities))
        self._after = compiler.routine(network.after)
        self._has_turned = compiler.routine(exact_beneath_steps([self.events.has_turned]))
        self.cost = compiler.operations([*network.propensities, *network.after]) + 5 * self._count
        self.write(seeds=(1, 0), misses=(2 * (len(periods.times) - 1) * self.width, 0))

    def rest(self) -> None:
        self.time.set(self.t.get())

    def take(self, lane: Value, row: Value, period: Value) -> None:
        # The stream belongs to the seed and the period, so it is the same in any lane and any batch.
        self._stream.lane(lane)[0] = self.memory["seeds"][row] * float(len(self.periods.nodes)) + period

    def start_jobs(self, fresh: Value) -> None:
        scattered = _mix(self._stream.get().cast("bitcast", self.code.BITS))
        self._stream.set(scattered.cast("bitcast", self.code.VECTOR), where=fresh)
        self._missed.set(0.0, where=fresh)
        super().start_jobs(fresh)

    def keep(self, lane: Value, place: Value) -> None:
        super().keep(lane, place)
        missed, lines = self._missed.lane(lane), self.memory["misses"] + place * 2
        for i in self.code.count(self.width):
            miss = lines[i * 2] + lines[i * 2 + 1] * self.observed.lane(lane)[i]
            missed[0] = missed[0] + miss * miss

    def update(self, routine: Routine, mask: Value) -> None:
        """Molecules are whole."""
        super().update(routine, mask)
        for i in self.code.count(self._size):
            self.variables[i] = self.code.intrinsic("rint", self.variables[i])

    def step(self, moving: Value) -> None:
        code, t = self.code, self.t.get()
        total, is_valid = self._sum_propensities()
        is_live = (total > 0.0) & ~(self._missed.get() > 1.0)
        wait = code.where(is_live, -vector_math.log(1.0 - self._uniform()) / total, math.inf)
        # The wait has no memory, so one that passes a stop is simply drawn again there.
        stop = code.min(self.next_stop.get(), self.end.get())
        fires = moving & (t + wait < stop)
        reached = code.where(fires, t + wait, stop)
        with code.loop() as go_on:
            go_on(due := moving & self.is_inside(reached))
            self.time.set(self.due.get())
            self.report(due)
        self._fire(fires, total * self._uniform())
        self.t.set(reached, where=moving)
        stopped = moving & ~fires
        if self.react:
            self._has_turned(self.staged)
            stopped |= moving & (self.staged.get() > 0.0)
        self.phase.set(STOPPED, where=stopped)
        (self.result + STEPS).set(count := self.result[STEPS] + fires)
        self.fail(moving & ~is_valid, Status.DIVERGED)
        self.fail(moving & is_valid & (count > self.given["budget"]), Status.TOO_MANY_STEPS)

    def _sum_propensities(self) -> tuple[Value, Value]:
        """Puts the running sums in `_sums`. Gives the total, and where no propensity is amiss."""
        code, total, lowest = self.code, self.code.local(0.0), self.code.local(0.0)
        self._propensities(self._sums)
        for j in code.count(self._count, unrolled=UNROLLED):
            lowest.set(code.min(propensity := self._sums[j], lowest.get()))
            self._sums[j] = running = total.get() + code.where(propensity < 0.0, 0.0, propensity)
            total.set(running)
        return total.get(), (lowest.get() >= VALID[0]) & (total.get() <= VALID[1])

    def _fire(self, fires: Value, target: Value) -> None:
        """The step at which the running sum passes `target`."""
        code, passed = self.code, self.code.local(fires)
        target = code.where(fires, target, -1.0)
        for j in code.count(self._count, unrolled=UNROLLED):
            now = code.value(self._sums[j] <= target)
            self._fired[j] = passed.get() - now
            passed.set(now)
        self._after(self.staged)
        for i in code.count(self._size, unrolled=UNROLLED):
            self.variables[i] = self.staged[i]

    def _uniform(self) -> Value:
        """From 0 up to, but not including, 1."""
        code = self.code
        counter = self._stream.get().cast("bitcast", code.BITS) + _GAMMA
        self._stream.set(counter.cast("bitcast", code.VECTOR))
        return ((_mix(counter) >> 12) | _ONE).cast("bitcast", code.VECTOR) - 1.0


def _mix(bits: Value) -> Value:
    for shift, factor in _ROUNDS:
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> 31)
