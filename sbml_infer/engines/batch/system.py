"""A task as the expressions that the kernel needs, or a refusal that names what it cannot do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sbml_infer.engines.batch.past import Past
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.simplify import exact_beneath_steps, without_cancelling_numbers
from sbml_infer.engines.batch.variables import Variables
from sbml_infer.engines.precautions import hazards, plainness, trough_brakes, well_defined
from sbml_infer.engines.steady import must_settle
from sbml_infer.engines.task import Task
from sbml_infer.engines.tolerances import LEAST_SCALE, SEED_SCALE
from sbml_infer.errors import Unsupported
from sbml_infer.model.calculus import STEPWISE
from sbml_infer.model.expression import (
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    has_operation,
    substitute,
    symbol,
    walk,
)
from sbml_infer.model.implicit.writer import HASTE, HELPER
from sbml_infer.model.structure import Structure, largest, sizes_of, smallest
from sbml_infer.model.timing import first_after_clock, timing
from sbml_infer.model.usage import stated_math

# What each call of the kernel is told about its tolerances.
TOLERANCES = RTOL, ATOL, SCALED = [symbol(name) for name in ("@rtol", "@atol", "@scaled")]


class System(Variables):
    """The variables with their differential equations."""

    def __init__(self, task: Task, periods: Periods) -> None:
        super().__init__(task, periods)
        equations, start, moving = self._equations, self._start, self._moving
        self._is_plain = plainness(task.model)
        units = [_unit(start.get(self._sizes.get(name, ""), ONE)) for name in moving] or [ONE]
        self.largest_atols = [ATOL * self._hold(unit) for unit in units]
        # Each state's absolute tolerance, which follows its peak.
        self.atols = [symbol(f"@atol {index}") for index in range(len(self.states))]
        least = ATOL * _least_scale([start[name] for name in moving])
        self.initial |= {atol: least * unit for atol, unit in zip(self.atols, units, strict=True)}
        self._floors = {state: atol / RTOL for state, atol in zip(self.states, self.atols, strict=True)}

        slopes = self._meaning(equations.rates.get(x) or equations.flows[x] for x in moving) or [ZERO]
        slopes = without_cancelling_numbers(slopes)
        outputs, triggers = self._meaning(task.outputs), [event.trigger for event in self.events]
        structure = Structure(dict(zip(self.states, slopes, strict=True)), self._is_plain)
        jumps = [self.assignment(*pair) for event in self.events for pair in event.assignments.items()]
        finest = structure.finest([*outputs, *triggers], jumps)
        deep = (structure.slopes[state] for state, size in finest.items() if size is ZERO)
        if any(HELPER + HASTE in node.name for node in walk(deep)):
            raise Unsupported("a large network of fast reactions whose species can multiply")
        held_units = dict(zip(self.states, map(self._hold, units), strict=True))
        self.braked = brakes = trough_brakes(structure, held_units.__getitem__)

        self.past = Past(self.states)
        self._refuse_delays(task, periods, [*slopes, *outputs, *triggers])
        slopes, outputs, triggers = map(self.past.lower, (slopes, outputs, triggers))
        delayed = {term: state for (state, _), term in self.past.terms.items()}
        self._floors |= {term: self._floors[state] for term, state in delayed.items()}
        marks = timing([*slopes, *triggers], lambda leaf: leaf not in self._floors)
        slopes, triggers = marks.frozen[: len(slopes)], marks.frozen[len(slopes) :]
        # History has a kink at the start, which comes back after each lag, smoother every time.
        echoes = [self._hold(TIME) + n * lag for lag in self.past.lags for n in (1, 2)]
        self.next_stop = apply("min", marks.next_stop, first_after_clock(echoes))

        structure = Structure(dict(zip(self.states, slopes, strict=True)) | delayed, self._is_plain)
        self.hazards = hazards(slopes, triggers, self._floors.__contains__, structure).where(self._is_plain)
        # Each switch is held between stops, so that no step has a jump in it.
        self.sides = {switch: symbol(f"@side {index}") for index, switch in enumerate(self.hazards.switches)}
        slopes = substitute(slopes, {x: side for x, side in self.sides.items() if x.op in STEPWISE})
        self._structure = Structure(dict(zip(self.states, slopes, strict=True)) | delayed)
        self.events = [replace(event, trigger=x) for event, x in zip(self.events, triggers, strict=True)]
        self.slopes = [
            x * brakes.get(state, ONE) for state, x in zip(self.states, self.computable(slopes), strict=True)
        ]
        self.outputs = self.computable(outputs)
        varying = dependents(slopes, lambda node: node is TIME or node in self._floors)
        curved = [node for node in varying if not _is_polynomial(varying, node)]
        self.is_polynomial, self.is_rational = not curved, all(node.op == "div" for node in curved)
        self.finest = {
            self.states.index(state): size
            for state, size in zip(
                finest, self.computable(self.past.lower(list(finest.values()))), strict=True
            )
        }
        # The size of the rates whose rounding limits how far down such a state can be followed.
        noisy = [i for i in self.finest if self.states[i] in structure.noisy]
        self.noise = dict(zip(noisy, sizes_of([self.slopes[i] for i in noisy], abs), strict=True))
        self.has_pulses = bool(marks.peaks or self.hazards.centres)
        self.last_stop = largest([marks.last_stop, *(event.delay for event in self.events if event.delay)])
        settles = any(node.end == math.inf for node in periods.nodes)
        needed = must_settle(task) if settles else ()
        self.settling = [index for index, name in enumerate(moving) if name in needed]
        self.turnover = self._structure.turnover(self.size)[: len(self.states)] if settles else []

    def size(self, leaf: Expr) -> Expr:
        """What the relative tolerance applies to."""
        return abs(leaf) + self._floors.get(leaf, ZERO)

    def computable(self, roots: Sequence[Expr]) -> list[Expr]:
        """As the kernel evaluates them."""
        safe = substitute(roots, well_defined(roots, self._structure, self.size, RTOL, self._is_plain))
        return self.past.interpolated(exact_beneath_steps(safe))

    def states_in(self, roots: Iterable[Expr]) -> list[int]:
        used = set(walk(roots))
        return [i for i, state in enumerate(self.states) if state in used]

    def _hold(self, value: Expr) -> Expr:
        """A variable that keeps this initial value."""
        if value.op == "number":
            return value
        same = (
            variable
            for variable, x in self.initial.items()
            if x is value and variable.name.startswith("@held")
        )
        variable = next(same, symbol(f"@held {len(self.initial)}"))
        self.initial[variable] = value
        return variable

    def _refuse_delays(self, task: Task, periods: Periods, roots: list[Expr]) -> None:
        in_events = [x for event in self.events for x in (event.delay or ZERO, *event.assignments.values())]
        if has_operation([*in_events, *self.initial.values(), *self.resumed.values()], "delay"):
            raise Unsupported("a delay in an event's assignment, a condition or an initial value")
        if delays := [node for node in walk(roots) if node.op == "delay"]:
            if len(periods.generations) > 1 or any(node.end == math.inf for node in periods.nodes):
                raise Unsupported("delays together with several periods or steady states")
            # Only the states have a stored past.
            if {self._variables[name] for name in self._assigned}.difference(self.states) & set(walk(delays)):
                raise Unsupported("a delay of a parameter that an event sets, or by such a lag")
            if has_operation([*stated_math(self._equations), *task.outputs], "rate"):
                raise Unsupported("delays together with rateOf")  # nothing reacts before the start
            if TIME in set(walk(self.initial.values())):
                raise Unsupported("delays together with an initial value that depends on time")


def _is_polynomial(varying: set[Expr], node: Expr) -> bool:
    if node.op == "pow":
        return node.args[1].value in (2, 3)
    return node.op in ("symbol", "time", "add", "mul") or (node.op == "div" and node.args[1] not in varying)


def _unit(size: Expr) -> Expr:
    """The amount at a concentration of 1."""
    return apply("select", apply("lt", 0, abs(size)), abs(size), 1)


def _least_scale(values: list[Expr]) -> Expr:
    """See `tolerances.LEAST_SCALE`."""
    sizes = list(dict.fromkeys(abs(x) for x in values if x is not ZERO)) or [ONE]
    top = largest(sizes)
    least = LEAST_SCALE["batch"] * apply("select", apply("lt", 0, top), apply("min", top, 1), 1)
    seed = smallest(apply("select", apply("lt", 0, x), x, 1) for x in sizes)
    return apply("select", SCALED, apply("max", apply("min", seed, least), SEED_SCALE * least), 1)
