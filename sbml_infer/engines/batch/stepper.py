"""One step of any tableau, in all lanes at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from operator import add

from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.ir import Array, Operand, Value
from sbml_infer.engines.batch.linear import WRITTEN_OUT, Elimination
from sbml_infer.engines.batch.system import System
from sbml_infer.engines.batch.tableaus import Tableau
from sbml_infer.engines.batch.vector_math import polynomial
from sbml_infer.model.calculus import jacobian
from sbml_infer.model.expression import TIME, ZERO, symbol

STEP, SHIFT = symbol("@step"), symbol("@shift")
Weights = Sequence[Operand]


class Stepper:
    """Expressions read the states from `point` and the time from `time`."""

    def __init__(self, compiler: Compiler, system: System, tableau: Tableau, y: Array) -> None:
        self.code = code = compiler.code
        self.tableau, self.y = tableau, y
        self.size = n = len(system.states)
        self.t = code.array()
        self.h = compiler.array([STEP], varying=True)
        self.time = compiler.array([TIME], varying=True)
        self.point = compiler.array(system.states, varying=True)
        self.proposal = code.array(n)
        self._stages = [code.array(n) for _ in range(len(tableau.c) + 1)]
        self._curve = [code.array(n) for _ in tableau.dense]
        if not tableau.gamma:
            self._slopes = compiler.routine([STEP * slope for slope in system.slopes])
            self.cost = len(tableau.c) * (compiler.operations(system.slopes) + 5 * n)
            return

        self._slopes = compiler.routine(system.slopes)
        self._shift = compiler.array([SHIFT], varying=True)
        rows = jacobian(compiler.gathered(system.slopes), [*system.states, TIME])
        drifts = [STEP * row.pop(n, ZERO) for row in rows]
        self._drifts = drifts if any(drift is not ZERO for drift in drifts) else []
        self._plan = plan = Elimination(rows)
        matrix = [SHIFT * (i == j) - rows[i].get(j, ZERO) for i, j in plan.position]
        self._written_out = plan.multiplications <= WRITTEN_OUT
        entries = [*self._drifts, *(plan.factored(matrix) if self._written_out else matrix)]
        places = [i for i, entry in enumerate(entries) if entry is not ZERO]
        self._linearize = compiler.routine([entries[i] for i in places], places=places)
        self._drift = code.array(len(self._drifts) + len(matrix))  # one routine writes both
        self._factors = self._drift + len(self._drifts)
        factors, right, memory = (
            [symbol(f"@{name} {i}") for i in range(size)]
            for name, size in (("lu", len(matrix)), ("right", n), ("memory", n))
        )
        compiler.bind(factors, self._factors, varying=True)
        self._right = compiler.array(right, varying=True)
        self._memory = compiler.array(memory, varying=True)  # what earlier stages add to the right side
        self._solve = compiler.routine(plan.solution(factors, list(map(add, right, memory))))
        stage = compiler.operations(system.slopes) + len(matrix) + 10 * n
        self.cost = len(self._stages) * stage + compiler.operations(matrix) + plan.multiplications

    def states(self) -> Iterator[int | Value]:
        return self.code.count(self.size)

    def take_stages(self, lift: Callable[[Array], None] = lambda slopes: None) -> None:
        """Those of a step from (t, y) by h. Given the slopes, `lift` may move `point` for the Jacobian."""
        method = self.tableau
        for index, (c, a) in enumerate(zip(method.c, method.a, strict=True)):
            previous = method.a[index - 1] if index else ()
            if not method.gamma:
                self._move(c, a, previous)
                self._slopes(self._stages[index])
                continue
            if index:
                # In a function of its own, the loop keeps its weights in registers.
                with self.code.apart():
                    self._move(c, a, previous, method.coupling[index], method.drift[index])
                self._slopes(self._right)
            else:
                self.rest()
                self._slopes(self._right)
                self._shift.set(1 / method.gamma / self.h.get())
                lift(self._right)
                self._factor()
                for i in self.states():
                    self._memory[i] = method.drift[0] * self._drift[i] if self._drifts else 0.0
            self._solve(self._stages[index])

    def end(self, i: int | Value) -> tuple[Value, Value]:
        """The state at t + h, and an estimate of its error. Call it before `point` moves."""
        method = self.tableau
        return self._position(method.b, method.a[-1], i), self._sum(method.error, i)

    def errors_at(self, share: Value | float) -> Array:
        """The interpolant's errors at t + share * h, from one more stage that is fed its defect."""
        dense = self.tableau.dense
        columns = list(zip_longest(*dense, fillvalue=0.0))
        weights = [share * polynomial(share, column) for column in columns]
        slopes = [polynomial(share, [-(n + 1) * x for n, x in enumerate(column)]) for column in columns]
        errors = self._stages[-1]
        if self.tableau.gamma:
            self._move(share, weights, (), slopes)
            self._slopes(self._right)
            self._solve(errors)
        else:
            self._move(share, weights)
            self._slopes(errors)
            for i in self.states():
                errors[i] = self._sum(slopes, i, errors[i])
        return errors

    def is_unstable(self) -> Value:
        """Where something grows faster than the stiff method's step can follow.

        The matrix then has a negative determinant, and damps both that growth and the estimate of the error.
        """
        sign = self.code.local(1.0)
        for i in self.states():
            sign.set(-sign.get(), where=(self._factors[i] < 0.0) & ~self.y[i].equals(0.0))
        return sign.get() < 0.0

    def slopes_here(self) -> Array:
        """At `time` and `point`, up to a positive factor."""
        self._slopes(self._stages[-1])
        return self._stages[-1]

    def fit_curve(self, states: Sequence[int]) -> None:
        """Prepare these states of the last attempt for `curve`."""
        for i in self.each(states):
            for coefficients, weights in zip(self._curve, self.tableau.dense, strict=True):
                coefficients[i] = self._sum(weights, i)

    def curve(self, i: int | Value) -> list[Value]:
        """The state at t + s h, as coefficients of a polynomial in s."""
        return [self.y[i], *(coefficients[i] for coefficients in self._curve)]

    def rest(self) -> None:
        """Put (t, y) where expressions read them."""
        self._move(0, ())

    def each(self, states: Sequence[int]) -> Iterator[int | Value]:
        if len(states) <= 4:
            yield from states
        else:
            table = self.code.table(states)
            for k in self.code.count(len(states)):
                yield table[k]

    def set_time(self, share: Value | float) -> None:
        self.time.set(self.t.get() + self.h.get() * share if share else self.t.get())

    def _move(
        self,
        share: Operand,
        weights: Weights,
        previous: Weights = (),
        coupling: Weights = (),
        drift: float = 0,
    ) -> None:
        """Both sums over the stages are taken in one pass, since loading those is most of the work."""
        self.set_time(share)
        inverse_step = self._shift.get() * self.tableau.gamma if coupling else 0.0
        for i in self.states():
            position = self._position(weights, previous, i)
            if coupling:
                memory = self._sum(coupling, i) * inverse_step
                self._memory[i] = memory + drift * self._drift[i] if drift and self._drifts else memory
            self.point[i] = position

    def _position(self, weights: Weights, previous: Weights, i: int | Value) -> Value:
        """y + sum_j weights_j U_j. Goes on from `point` if its `previous` weights begin these."""
        if previous and tuple(weights[: len(previous)]) == tuple(previous):
            return self._sum([0] * len(previous) + list(weights[len(previous) :]), i, self.point[i])
        return self._sum(weights, i, self.y[i])

    def _factor(self) -> None:
        if self._written_out:
            return self._linearize(self._drift)
        for i in self.code.count(len(self._plan.position)):
            self._factors[i] = 0.0
        self._linearize(self._drift)
        self._plan.factor(self.code, self._factors)

    def _sum(self, weights: Weights, i: int | Value, *start: Value) -> Value:
        terms = (stage[i] * weight for weight, stage in zip(weights, self._stages, strict=False) if weight)
        return reduce(add, terms, *start)
