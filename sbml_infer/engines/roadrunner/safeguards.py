"""`engines.precautions`, written into the SBML, since CVODE's steps are out of our reach."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from sbml_infer.engines.precautions import Hazards, hazards, plainness, trough_brakes, well_defined
from sbml_infer.engines.roadrunner.rewrite import Rewrite, first_time
from sbml_infer.engines.steady import EARLIEST
from sbml_infer.model.expression import ONE, TIME, ZERO, Expr, apply, dependents, substitute, symbol, walk
from sbml_infer.model.structure import Structure, largest, sizes_of
from sbml_infer.model.timing import CLOCK, timing
from sbml_infer.model.usage import stated_math

TRACKER_ATOL = 0.03
_TRACKER_SPEED = 1e9  # in spans of the longest experiment
_NEAR = 300  # tolerances from 0, within which a gap is followed no further
_AT_POLE = 1e-7  # of the size of a denominator's terms
_MILD = 100  # an exponent whose terms stay below this size makes no pulse that error control would miss


class Safeguards:
    """Adds the parameters `rtol` and `atol`, for the solver to set, and a `tracker` where one is needed.

    The tracker is one more state. It follows the logarithm of each hazard's distance from 0, which puts that
    under CVODE's error control: steps shorten as a condition comes near to turning.
    """

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite, equations = rewrite, rewrite.equations
        self.rtol, self.atol = rewrite.add_parameter(1e-8), rewrite.add_parameter(1e-14)
        rates = {**equations.flows, **equations.rates}
        states, slopes = list(map(symbol, rates)), equations.with_rules(rates.values())
        outputs = equations.with_rules(rewrite.task.outputs)
        triggers = equations.with_rules(event.trigger for event in equations.events)
        self._is_plain = plainness(rewrite.task.model)
        self.structure = Structure(dict(zip(states, slopes, strict=True)), self._is_plain)
        self.non_negative = np.array([not self.structure.may_be_negative(x) for x in outputs], bool)

        # A size that follows the states cannot be set beforehand, so such a state is resolved all the way.
        assigned = (
            (symbol(x), value) for event in equations.events for x, value in event.assignments.items()
        )
        jumps = [
            (x, equations.with_rules([value])[0]) for x, value in assigned if x in self.structure.regrowing
        ]
        finest = self.structure.finest([*outputs, *triggers], jumps)
        moving = dependents(finest.values(), lambda node: node in self.structure.slopes or node.op == "delay")
        self.deep = {x.name for x, size in finest.items() if size is ZERO or size in moving}
        self.finest = {
            x.name: rewrite.observe(rewrite.compact(size))
            for x, size in finest.items()
            if x.name not in self.deep
        }

        # From here on each delay is the parameter that stands in for it.
        delayed = {new: old.args[0] for old, new in rewrite.replaced.items() if old.op == "delay"}
        expanded = {
            equations.with_rules([x])[0]: new for x, new in rewrite.replaced.items() if new in delayed
        }
        slopes, triggers = (rewrite.current(substitute(roots, expanded)) for roots in (slopes, triggers))
        pasts = dict(zip(delayed, rewrite.current(equations.with_rules(delayed.values())), strict=True))
        self._current = current = Structure(dict(zip(states, slopes, strict=True)) | pasts, self._is_plain)
        changing = {*current.slopes, *map(symbol, equations.evolving)}
        marks = timing([*slopes, *triggers], lambda leaf: leaf not in changing)
        waits = equations.with_rules(x for event in equations.events if (x := event.delay))
        waits += equations.with_rules(old.args[1] for old in rewrite.replaced if old.op == "delay")
        frozen, self.last_stop = marks.frozen, largest([marks.last_stop, *waits])
        found = hazards(frozen[: len(slopes)], frozen[len(slopes) :], changing.__contains__, current)
        found = found.where(self._is_plain)
        self.has_poles = bool(found.poles and states)
        self.floored = floored = [state for state in finest if state not in current.signed]
        for state, factor in trough_brakes(self.structure, lambda _: ONE).items():
            rewrite.scale_rate(state.name, factor)
        self._keep_defined(delayed.values())
        self.tracker, self.target = self._track(found, floored) if found or floored else ("", "")

    def size(self, leaf: Expr) -> Expr:
        """What the relative tolerance applies to."""
        is_state = leaf in self._current.slopes
        return abs(leaf) + (symbol(self.atol) / symbol(self.rtol) if is_state else 0)

    def _keep_defined(self, delayed: Iterable[Expr]) -> None:
        rewrite, equations = self._rewrite, self._rewrite.equations
        stated = rewrite.current([*stated_math(equations), *rewrite.task.outputs, *delayed])
        hidden = [node for node in walk(stated) if node.op == "rate" or node.name in equations.rules]
        meanings = dict(zip(hidden, rewrite.current(equations.with_rules(hidden)), strict=True))
        safe = well_defined(
            stated,
            self._current,
            self.size,
            symbol(self.rtol),
            self._is_plain,
            expand=lambda nodes: substitute(nodes, meanings),
            compact=rewrite.compact,
        )
        # Restated, `rem` and `quotient` mean what they mean on the batch engine: rem(1, 0.1) is 0.
        rewrite.replace(safe, restate=("floor", "ceil"))

    def _track(self, found: Hazards, floored: list[Expr]) -> tuple[str, str]:
        """The tracker's id, and that of the value which it follows."""
        rewrite, rtol = self._rewrite, symbol(self.rtol)
        stairs = [apply("sin", math.pi * x.args[0]) for x in found.switches if x.op in ("floor", "ceil")]
        followed = list(dict.fromkeys([*found.gaps, *stairs, *found.centres]))
        terms = []
        for index, (gap, size) in enumerate(zip(followed, sizes_of(followed, self.size), strict=True)):
            [ratio] = substitute([gap / (_NEAR * rtol * size + 1e-300)], {CLOCK: TIME})
            ratio = symbol(rewrite.define(rewrite.compact(ratio)))
            # Much like asinh, which RoadRunner computes with no digits left where it is negative.
            term = ratio / (abs(ratio) + 1) * apply("log", abs(ratio) + 2)
            if gap not in found.gaps and (exponents := found.centres.get(gap)):
                steepness = apply("add", *sizes_of(exponents, self.size)) / _MILD
                term *= apply("min", 1, apply("max", 0, steepness - 1))
            value = symbol(rewrite.define(rewrite.compact(substitute([term], {CLOCK: TIME})[0])))
            # Unequal weights keep the terms from cancelling. In RoadRunner every comparison with NaN is true.
            weight = 1 + math.modf(index * math.sqrt(2))[0]
            terms.append(weight * apply("select", apply("lt", 1e300, abs(value)), 0, value))
        # Past 0 lie the poles of rate laws, so a state that sinks there makes the tracker leap.
        slack = 100 * symbol(self.atol)
        terms += [1e3 * apply("min", 0, x + slack) / (abs(x) + slack) for x in floored]
        for pole, size in zip(found.poles, sizes_of(found.poles, abs), strict=True):
            # Terms that cancel make a pole. Terms that are all tiny, as in x / (x + 1e-16), make none.
            ratio = rewrite.compact(substitute([(pole + slack) / (size + slack)], {CLOCK: TIME})[0])
            # It leaps at a crossing, and is undefined so near that CVODE's Newton steps would go astray.
            terms.append(1e3 * ratio / abs(ratio) + 1e-3 * apply("log", abs(ratio) - _AT_POLE))
        target, tracker = rewrite.define(apply("add", *terms)), rewrite.add_parameter()
        spans = [
            e.times[np.isfinite(e.times)].max(initial=0) - first_time(e.periods[0].start)
            for e in rewrite.task.experiments
        ]
        speed = _TRACKER_SPEED / (max(spans, default=0) or EARLIEST)
        rewrite.assign_rate(tracker, speed * (symbol(target) - symbol(tracker)))
        return tracker, target
