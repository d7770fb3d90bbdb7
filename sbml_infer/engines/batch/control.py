"""Each state's tolerance, the error of a step, the size of the next, and when to give up."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.ir import Array, Operand, Value
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import ATOL, RTOL, SCALED, System
from sbml_infer.engines.batch.vector_math import polynomial, rough_exp2, rough_log2
from sbml_infer.engines.precautions import NEXT_TO_ZERO
from sbml_infer.engines.task import Status
from sbml_infer.engines.tolerances import TROUGH, is_hopeless
from sbml_infer.model.expression import ZERO, apply, has_operation, number

RUNGS = 8  # step sizes in each doubling; see `engines.differences` for why they are few
SAFETY, SHRINK, GROW = 0.88, 1 / 16, 10.0
SHORTEST = -900.0  # the logarithm of a step that is still far from underflow
TROUGH_RTOL = 20.0  # times `rtol`, to which a state is followed below its absolute tolerance
RELAXED = 1e-6  # of its absolute tolerance, where it cannot be followed
ROUNDING = 1e-14  # of the terms of a rate, as it shows in a step's error
STALLS = 300.0  # steps too short to move the clock that a sharp corner may take
STATUS, STEPS, FINGERPRINT, RESULTS = range(4)  # what `result` holds


class Control:
    """Errors are squared, and in units of the tolerance."""

    def __init__(self, compiler: Compiler, system: System, stepper: Stepper, atol: Array) -> None:
        self.code = code = compiler.code
        self.stepper, self.atol, self._has_pulses = stepper, atol, system.has_pulses
        self._has_poles = bool(system.hazards.poles)
        self.rtol, self._atol_at_1 = compiler.constants([RTOL]), compiler.constants([ATOL])
        self._largest_atol = compiler.constants(system.largest_atols)
        self._fine_states = list(system.finest)
        self._power_states = [] if system.is_rational else self._fine_states
        # The tolerances of the states that matter far below their peaks.
        fine = {i: apply("select", SCALED, RTOL * x + TROUGH, math.inf) for i, x in system.finest.items()}
        roots = [fine.get(i, number(math.inf)) for i in range(stepper.size) if fine]
        moves = system.states_in(roots) or has_operation(roots, "time")
        self._find_fine = compiler.routine(roots) if moves else None
        self._fine = code.array(len(roots)) if moves else compiler.constants(roots)
        noise = [ROUNDING * system.noise.get(i, ZERO) for i in range(stepper.size) if system.noise]
        self._find_noise = compiler.routine(noise) if noise else None
        self._noise = code.array(len(noise))
        # An error in a braked state counts as many times as its trough is deep.
        self._looseness = compiler.constants(
            [number(TROUGH_RTOL * (x not in system.braked)) for x in system.states if fine]
        )
        self.weights = code.array(stepper.size)  # the inverse of each state's tolerance in the last attempt
        self.result = code.array(RESULTS)
        self.wanted = code.array()  # the next step's logarithm
        self._first_step, self._stalls, self._size = code.array(), code.array(), code.array()

    def start(self, fresh: Value, first_step: Value) -> None:
        self._first_step.set(first_step, where=fresh)
        self.wanted.set(rough_log2(first_step), where=fresh)
        for variable in (self._stalls, self._size):
            variable.set(0.0, where=fresh)

    def attempt(self, moving: Value, is_doubted: Callable[[Value], Value]) -> Value:
        """Step to the stepper's `proposal`. Where the error `is_doubted`, check the step's middle too."""
        code, stepper = self.code, self.stepper
        for find, found in ((self._find_fine, self._fine), (self._find_noise, self._noise)):
            if find:
                stepper.rest()
                find(found)
        stepper.take_stages(self._lift)
        lowest, is_short = code.local(0.0), self.is_short(1e-13)

        def propose(i: int | Value) -> Value:
            old, (new, estimate) = stepper.y[i], stepper.end(i)
            stepper.proposal[i] = new
            self.weights[i] = 1.0 / self._tolerance(i, abs(old), abs(new), is_short)
            lowest.set(code.min(code.where(old >= 0.0, new, 0.0), lowest.get()))
            return estimate

        error = code.local(self.norm(propose))
        if stepper.tableau.gamma and self._has_poles:
            error.set(math.inf, where=stepper.is_unstable())
        with code.when(doubted := moving & (error.get() <= 1.0) & is_doubted(error.get())):
            middle = self.norm(stepper.errors_at(0.5).__getitem__)
            error.set(middle, where=doubted & (middle > error.get()))
        with code.when(sunk := moving & (error.get() <= 1.0) & (lowest.get() < 0.0)):
            error.set(code.max(self._keep_non_negative(), error.get()), where=sunk)
        return error.get()

    def norm(self, error: Callable[[int | Value], Value]) -> Value:
        total = self.code.local(0.0)
        for i in self.stepper.states():
            scaled = error(i) * self.weights[i]
            total.set(total.get() + scaled * scaled)
        return total.get() * (1 / self.stepper.size)

    def _tolerance(self, i: int | Value, old: Value, new: Value, is_short: Value) -> Value:
        code = self.code
        risen = code.min(old * self._atol_at_1.get(), self._largest_atol[i])
        self.atol[i] = atol = code.max(risen, self.atol[i])
        relative = self.rtol.get() * code.max(old, new)
        if self._has_pulses:  # one that barely moves a state can have an error as large as its effect
            relative = code.min(relative * 0.2 + abs(new - old) * self.rtol.get() * 1e3, relative)
        if self._fine_states:
            # No step follows a rise from nothing, or a fall to nothing in finite time, to a relative error.
            relaxed = code.where(old.equals(0.0) | is_short, atol * RELAXED, 0.0)
            if self._find_noise:
                relaxed += self._noise[i] * self.stepper.h.get()
            atol = code.min(self._fine[i] + relaxed + relative * self._looseness[i], atol)
        return atol + relative

    def _lift(self, slopes: Array) -> None:
        """Take the Jacobian of a state that rises from 0 a little way up.

        At 0 the slope of x^1.1 vanishes and that of x^0.5 is infinite, and neither holds for any step.
        """
        code, stepper = self.code, self.stepper
        for i in stepper.each(self._power_states):
            least = code.min(code.max(stepper.h.get() * slopes[i] * 1e-3, self._fine[i]), self.atol[i])
            is_rising = (abs(stepper.y[i]) < least) & (slopes[i] > 0.0)
            stepper.point[i] = code.where(is_rising, least, stepper.y[i])

    def _keep_non_negative(self) -> Value:
        """A state cannot pass 0 where its rate at 0 is not negative. What it overshot by is error.

        A rate that has been given its limit at 0 is left with a trace of NEXT_TO_ZERO.
        """
        code, stepper = self.code, self.stepper

        def has_sunk(i: int | Value) -> Value:
            return (stepper.y[i] >= 0.0) & (stepper.proposal[i] < 0.0)

        for i in stepper.states():
            stepper.point[i] = code.where(has_sunk(i), 0.0, stepper.proposal[i])
        stepper.set_time(1)
        slopes = stepper.slopes_here()

        def overshoot(i: int | Value) -> Value:
            excess = code.where(has_sunk(i) & (slopes[i] > -(NEXT_TO_ZERO**0.7)), stepper.proposal[i], 0.0)
            stepper.proposal[i] = stepper.proposal[i] - excess
            return excess

        return self.norm(overshoot)

    def interpolate(self, share: Value, states: Sequence[int]) -> None:
        """Put t + share * h, and these states at that time, where expressions read them."""
        code, stepper = self.code, self.stepper
        stepper.set_time(share)
        lowest = code.local(0.0)
        for i in stepper.each(states):
            stepper.point[i] = value = polynomial(share, stepper.curve(i))
            lowest.set(code.min(value, lowest.get()))
        with code.when(lowest.get() < 0.0):
            for i in stepper.each(states):
                is_noise = (stepper.point[i] < 0.0) & (stepper.point[i] * self.weights[i] > -100.0)
                is_noise &= code.min(stepper.y[i], stepper.proposal[i]) >= 0.0
                stepper.point[i] = code.where(is_noise, 0.0, stepper.point[i])

    def is_short(self, share: float) -> Value:
        """Where the step is below this share of the clock, or at the start of the first step's size."""
        return self.stepper.h.get() < self.code.max(abs(self.stepper.t.get()), self._first_step.get()) * share

    def choose_step(self, moving: Value, accepted: Value, cut: Value, error: Value) -> None:
        """A NaN error shrinks it most."""
        code, wanted = self.code, self.wanted.get()
        change = math.log2(SAFETY) - rough_log2(error) * (0.5 / self.stepper.tableau.order)
        change = code.min(code.max(change, math.log2(SHRINK)), math.log2(GROW))
        new = code.intrinsic("floor", (rough_log2(self.stepper.h.get()) + change) * RUNGS + 0.5) * (1 / RUNGS)
        # A step that was cut short says nothing against a longer one.
        new = code.where(accepted & cut & (change > 0.0), code.max(new, wanted), new)
        new = code.where(accepted, new, code.min(new, wanted - 1 / RUNGS))
        self.wanted.set(code.max(new, SHORTEST), where=moving)
        mark = new + code.where(accepted, 0.3, 0.0) + code.where(cut, 0.07, 0.0)
        (self.result + FINGERPRINT).set(self.result[FINGERPRINT] * 0.99993 + mark, where=moving)
        self.count_steps(moving, 1.0)

    def count_steps(self, where: Value, steps: Operand) -> None:
        (self.result + STEPS).set(self.result[STEPS] + steps, where=where)

    def give_up(
        self, moving: Value, start: Value, end: Value, budget: Value, fail: Callable[[Value], None]
    ) -> None:
        """Note why, and call `fail` with the lanes that cannot reach `end`."""
        code, t = self.code, self.stepper.t.get()
        h, elapsed = rough_exp2(self.wanted.get()), t - start
        crawling = moving & (h < code.max(elapsed, self._first_step.get() * 1e-20) * 1e-9)
        self._stalls.set(0.0, where=moving & ~crawling)
        self._size.set(0.0, where=moving & ~crawling)
        is_spent = is_hopeless(self.result[STEPS], budget, elapsed / (end - start))
        with code.when(crawling | (moving & is_spent)):
            is_stalling = crawling & (h < code.max(abs(t) * 2e-15, self._first_step.get() * 1e-40))
            self._stalls.set(self._stalls.get() + is_stalling)
            # Near a singularity the steps collapse while the states grow without bound.
            size, before = self._largest_state(), self._size.get()
            self._size.set(size, where=crawling & before.equals(0.0))
            has_exploded = crawling & (
                ((before > 0.0) & (size > before * 1e6) & is_stalling) | (size > 1e280)
            )
            is_stuck = self._stalls.get() > STALLS
            status = code.where(
                end.equals(math.inf), float(Status.NO_STEADY_STATE), float(Status.TOO_MANY_STEPS)
            )
            status = code.where(is_stuck, float(Status.STALLED), status)
            status = code.where(
                has_exploded | (is_stuck & self._is_undefined(is_stuck)), float(Status.DIVERGED), status
            )
            self.result.set(status, where=(failed := moving & (is_stuck | has_exploded | is_spent)))
            fail(failed)

    def _is_undefined(self, where: Value) -> Value:
        """Where the rates themselves are, at (t, y), so that no other solver could do better."""
        total = self.code.local(0.0)
        with self.code.when(where):
            self.stepper.rest()
            slopes = self.stepper.slopes_here()
            for i in self.stepper.states():
                total.set(total.get() + abs(slopes[i]))
        return ~(total.get() < math.inf)

    def _largest_state(self) -> Value:
        largest = self.code.local(0.0)
        for i in self.stepper.states():
            largest.set(self.code.max(abs(self.stepper.y[i]), largest.get()))
        return largest.get()
