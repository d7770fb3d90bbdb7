"""What the form of the rates says about the states, whatever the values of the constants.

Constants whose value is not known count as positive. A solver uses the answers only to decide where to take
care, so a wrong guess costs time and leaves the equations as they are.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from sbml_infer.arrays import Bools
from sbml_infer.model.calculus import STEPWISE
from sbml_infer.model.expression import (
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    fold,
    number,
    substitute,
    walk,
)

MOST_TERMS = 24  # a product of sums is multiplied out up to this many terms
SMALLEST_SEED = 1e-24
_POSITIVE = ("exp", "abs", "cosh", "factorial", *STEPWISE)
_NONE: frozenset[Expr] = frozenset()


class Term(NamedTuple):
    """One summand of an expression."""

    weight: float
    factors: tuple[Expr, ...]  # tell one reaction's term from another's
    zeros: frozenset[Expr] = _NONE  # the states at whose 0 it is 0
    poles: frozenset[Expr] = _NONE  # and those at whose 0 it is infinite


class Structure:
    """`slopes` give each state's rate of change, with the rules put in.

    Only the formulas for which `counts` holds can make a state grow again, or matter below its peak.
    """

    def __init__(self, slopes: Mapping[Expr, Expr], counts: Callable[[Expr], bool] = lambda _: True) -> None:
        self.slopes, self.counts = dict(slopes), counts
        self._terms: dict[Expr, list[Term]] = {}

    def terms(self, root: Expr) -> list[Term]:
        known = self._terms
        for node in walk([root], stop=known.__contains__):
            if node not in known:
                known[node] = self._split(node, [known[x] for x in node.args])
        return known[root]

    def zeros(self, root: Expr) -> frozenset[Expr]:
        """The states whose 0 makes the whole expression 0."""
        return _common(self.terms(root))

    def may_be_negative(self, root: Expr) -> bool:
        return any(term.weight < 0 or term.zeros & self.signed for term in self.terms(root))

    @cached_property
    def signed(self) -> set[Expr]:
        """The states that their rates can drive below 0."""
        signed = set()
        for state, slope in self.slopes.items():
            terms = self.terms(slope)
            # In a source such as (total - bound) * kinase, the loss is taken to stay below the gain.
            gains = [term.zeros for term in terms if term.weight > 0]
            losses = (term.zeros for term in terms if term.weight < 0 and state not in term.zeros)
            if not all(any(gain == loss or (gain and gain < loss) for gain in gains) for loss in losses):
                signed.add(state)
        sources = np.array([state in signed for state in self.slopes])
        reached = self._feeds[sources].any(axis=0) if signed else sources
        return {state for state, is_signed in zip(self.slopes, reached, strict=True) if is_signed}

    @cached_property
    def noisy(self) -> set[Expr]:
        """The states that a difference feeds, as k * (x - 0.31) does, whose rounding stays as they fall."""
        return {
            state
            for state, slope in self.slopes.items()
            if any(term.weight < 0 and state not in term.zeros for term in self.terms(slope))
        }

    @cached_property
    def regrowing(self) -> set[Expr]:
        """The states that can multiply, alone or in a cycle, and so come back from any trough."""
        cycle = dict(zip(self.slopes, _cycles(self._feeds), strict=True))
        changes: dict[tuple, dict[Expr, float]] = defaultdict(lambda: defaultdict(float))
        for state, slope in self.slopes.items():
            for term in (term for term in self.terms(slope) if all(map(self.counts, term.factors))):
                changes[tuple(sorted(map(id, term.factors))), term.zeros, cycle[state]][state] += term.weight
        catalysed, split, joined = set[int](), set[int](), set[int]()
        for (_, zeros, own), change in changes.items():
            drivers = [state for state in zeros if cycle[state] == own]
            if not drivers or max(change.values()) <= 0:
                continue
            gain = sum(change.values()) / max(map(abs, change.values()))
            if any(change[state] >= 0 for state in drivers):
                catalysed.add(own)
            elif abs(gain) > 1e-9:
                (split if gain > 0 else joined).add(own)
        # A complex that splits into what it was made of multiplies nothing.
        growing = catalysed | (split - joined)
        return {state for state, own in cycle.items() if own in growing}

    def finest(self, others: Sequence[Expr], jumps: Iterable[tuple[Expr, Expr]] = ()) -> dict[Expr, Expr]:
        """The size down to which a state matters to the slopes or to `others`, where its peak does not tell.

        It is 0 for one that can grow again. In a denominator or a comparison it follows from what the state
        stands beside, such as a Michaelis constant. `jumps` are the assignments of events.
        """
        parts = (x for slope in self.slopes.values() for x in _summands(slope))
        roots = list(filter(self.counts, dict.fromkeys([*parts, *others])))
        moving = dependents(roots, self.slopes.__contains__)
        powers = fold(roots, lambda node, below: self._power_law(node, below, moving))
        nodes = [node for node in walk(roots) if node in moving]
        divisors = [x.args[-1] for x in nodes if x.op in ("div", "log") and x.args[-1] in moving]
        gaps = [x.args[0] - x.args[1] for x in nodes if x.op in ("lt", "le", "min", "max")]
        moving |= dependents(gaps, self.slopes.__contains__)
        powers |= fold(gaps, lambda node, below: self._power_law(node, below, moving))
        sizes: dict[Expr, list[Expr]] = defaultdict(list)

        def note(law: _PowerLaw, level: Expr) -> None:
            # A root falls more slowly than its argument, which must be followed the further.
            exponent = abs(law.exponent)
            depth = 1e-2 * apply("pow", 1e-6, apply("max", 1 / exponent - 1, 0))
            sizes[law.state].append(depth * apply("abs", level / law.factor) ** (1 / law.exponent))

        at_zero = dict.fromkeys([*self.slopes, TIME], ZERO)
        for total in (x for x in walk([*divisors, *gaps]) if x.op == "add" and x in moving):
            summands = _summands(total)
            laws = [law for x in summands if (law := powers[x])]
            [level] = substitute([apply("add", *(x for x in summands if not powers[x]))], at_zero)
            for law in laws if level is not ZERO else ():
                note(law, level)
        bounded = set(sizes)
        for divisor in divisors:
            if all(term.zeros for term in self.terms(divisor)):  # a ratio, of values however small
                for law in filter(None, map(powers.get, _summands(divisor))):
                    if law.state not in bounded:
                        note(law, divisor)
        for node in nodes:
            law = powers[node] if node.op == "pow" else None
            if (
                law
                and law.state not in bounded
                and (law.exponent.op != "number" or 0 < law.exponent.value < 1)
            ):
                note(law._replace(factor=ONE), ONE)
        for law in filter(None, (powers.get(x) for root in others for x in _summands(root))):
            if law.exponent is ONE and abs(law.factor.value) > 1e3:  # it is read in much smaller units
                note(law, number(1e-6))
        for state in self._seeds(jumps):
            sizes[state].append(number(SMALLEST_SEED))
        finest = {state: smallest(dict.fromkeys(own)) for state, own in sizes.items()}
        return finest | dict.fromkeys((state for state in self.slopes if state in self.regrowing), ZERO)

    def _seeds(self, jumps: Iterable[tuple[Expr, Expr]]) -> list[Expr]:
        """The states that make one that can grow again, even where that one is absent."""
        seeds = set[Expr]()
        for source in (x for state, x in (*self.slopes.items(), *jumps) if state in self.regrowing):
            gains = (term.zeros for term in self.terms(source) if term.weight > 0)
            seeds.update(*(zeros for zeros in gains if zeros.isdisjoint(self.regrowing)))
        return [state for state in self.slopes if state in seeds]

    def thresholds(self, roots: Iterable[Expr]) -> list[tuple[Expr, Expr]]:
        """For each Hill term, its exponent and an expression that changes sign where the term turns."""
        roots = list(roots)
        moving = dependents(roots, self.slopes.__contains__)
        found = []
        for total in (x.args[1] for x in walk(roots) if x.op == "div" and x.args[1] in moving):
            steep = [x for x in _summands(total) if x in moving]
            if len(steep) == 1 and steep[0].op == "pow" and steep[0] is not total:
                base, exponent = steep[0].args
                level = apply("add", *(x for x in _summands(total) if x not in moving))
                found.append((exponent, base - abs(level) ** (1 / exponent)))
        return found

    def turnover(self, size: Callable[[Expr], Expr]) -> list[Expr]:
        """For each state, the fastest relative gain or loss in it or in anything upstream."""
        states = list(self.slopes)
        causes = fold(
            self.slopes.values(), lambda node, below: _NONE.union(*below, {node} & self.slopes.keys())
        )
        reach = self._closure({state: causes[slope] for state, slope in self.slopes.items()})
        cycle, own = dict(zip(states, _cycles(reach), strict=True)), sizes_of(self.slopes.values(), size)
        members: dict[int, list[int]] = defaultdict(list)
        for index in np.argsort(reach.sum(axis=0), kind="stable"):  # upstream first
            members[cycle[states[index]]].append(index)
        fastest: dict[int, Expr] = {}
        for label, indices in members.items():
            above = sorted({cycle[x] for i in indices for x in causes[self.slopes[states[i]]]} - {label})
            rates = [own[i] / size(states[i]) for i in indices] + [fastest[x] for x in above]
            fastest[label] = largest(rates)
        return [fastest[cycle[state]] for state in states]

    @cached_property
    def _feeds(self) -> Bools:
        """Whether a state (row) makes another (column), directly or not."""
        return self._closure(
            {
                state: _NONE.union(*(term.zeros for term in self.terms(slope) if term.weight > 0))
                for state, slope in self.slopes.items()
            }
        )

    def _closure(self, causes: Mapping[Expr, Iterable[Expr]]) -> Bools:
        index = {state: i for i, state in enumerate(self.slopes)}
        reach = np.eye(len(index), dtype=bool)
        for state, own in causes.items():
            reach[[index[x] for x in own], index[state]] = True
        for middle in range(len(reach)):  # Warshall's algorithm
            reach[reach[:, middle]] |= reach[middle]
        return reach

    def _split(self, node: Expr, args: list[list[Term]]) -> list[Term]:
        whole = (node,)
        if node.op == "number":
            return [Term(node.value, ())] if node.value and math.isfinite(node.value) else []
        if not args:
            return [Term(1, whole, frozenset(whole) if node in self.slopes else _NONE)]
        if node.op in ("add", "max", "select"):
            return [term for terms in args[node.op == "select" :] for term in terms]
        if node.op == "delay":
            return args[0]
        if node.op in ("mul", "div"):
            factors = args if node.op == "mul" else [args[0], [_inverse(node, args[1])]]
            if sum(len(terms) > 1 for terms in factors) < 2 or math.prod(map(len, factors)) <= MOST_TERMS:
                return [reduce(_times, terms) for terms in product(*factors)]
        is_positive = all(term.weight > 0 for terms in args for term in terms)
        zeros = _NONE.union(*map(_common, args)) if node.op in ("mul", "min") else _NONE
        if node.op == "pow":
            is_inverse = any(term.weight < 0 for term in args[1]) and len(args[1]) == 1
            inverse = _inverse(node, args[0])
            return [inverse if is_inverse else inverse._replace(zeros=inverse.poles, poles=inverse.zeros)]
        if node.op in _POSITIVE or (is_positive and node.op in ("mul", "min")):
            return [Term(1, whole, zeros)]
        if node.op in ("sin", "tanh", "sinh", "atan"):
            zeros = _common(args[0])
        return [Term(1, whole, zeros), Term(-1, (), zeros)]

    def _power_law(self, node: Expr, below: list[_PowerLaw | None], moving: set[Expr]) -> _PowerLaw | None:
        if node in self.slopes:
            return _PowerLaw(node, ONE, ONE)
        laws = [law for arg, law in zip(node.args, below, strict=True) if arg in moving]
        if len(laws) != 1 or not (law := laws[0]):
            return None
        others = [arg for arg in node.args if arg not in moving]
        if node.op == "mul":
            return law._replace(factor=apply("mul", law.factor, *others))
        if node.op == "div" and below[1]:
            return _PowerLaw(law.state, others[0] / law.factor, -law.exponent)
        if node.op == "div":
            return law._replace(factor=law.factor / others[0])
        if node.op == "pow" and below[0]:
            return _PowerLaw(law.state, abs(law.factor) ** others[0], law.exponent * others[0])
        return law if node.op in ("delay", "abs") else None


class _PowerLaw(NamedTuple):
    """factor * state ** exponent"""

    state: Expr
    factor: Expr
    exponent: Expr


def sizes_of(roots: Iterable[Expr], size: Callable[[Expr], Expr]) -> list[Expr]:
    """How large each would be if nothing in it cancelled, given the `size` of each leaf."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if not args:
            return size(node)
        if node.op == "mul" and sum(x.op == "add" for x in node.args) > 1:
            values = list(map(abs, node.args))  # each factor's error counts with the others' values
            return apply("add", *(apply("mul", x, *values[:i], *values[i + 1 :]) for i, x in enumerate(args)))
        if node.op in ("add", "mul"):
            return apply(node.op, *args)
        if node.op in ("abs", "min", "max", "delay"):
            return apply("add", *args[: 1 if node.op == "delay" else 2])
        if node.op == "pow" and node.args[1].value >= 1:
            return args[0] * abs(node.args[0]) ** (node.args[1].value - 1)
        if node.op == "select":
            return apply("select", node.args[0], *args[1:])
        if node.op == "div":
            return args[0] / abs(node.args[1])
        return ONE if node.op in ("sin", "cos", "tanh") else abs(node) + (node.op == "log")

    roots = list(roots)
    found = fold(roots, visit)
    return [found[root] for root in roots]


def smallest(values: Iterable[Expr]) -> Expr:
    return _pairwise("min", list(values))


def largest(values: Iterable[Expr]) -> Expr:
    return _pairwise("max", list(values))


def _pairwise(op: str, values: list[Expr]) -> Expr:
    """As a balanced tree, since a chain over thousands of species would nest too deeply."""
    half = len(values) // 2
    return apply(op, _pairwise(op, values[:half]), _pairwise(op, values[half:])) if half else values[0]


def _summands(root: Expr) -> list[Expr]:
    return [x for x in walk([root], stop=lambda x: x.op != "add") if x.op != "add"]


def _common(terms: list[Term]) -> frozenset[Expr]:
    return frozenset.intersection(*(term.zeros for term in terms)) if terms else _NONE


def _times(a: Term, b: Term) -> Term:
    zeros, poles = a.zeros | b.zeros, a.poles | b.poles
    return Term(a.weight * b.weight, a.factors + b.factors, zeros - poles, poles - zeros)


def _inverse(node: Expr, terms: list[Term]) -> Term:
    if node.op == "div" and node.args[1].op == "number" and terms:
        return Term(1 / terms[0].weight, ())
    name = node.args[1] if node.op == "div" else node
    return Term(1, (name,), _NONE.union(*(term.poles for term in terms)), _common(terms))


def _cycles(reach: Bools) -> list[int]:
    """The same label for states that reach each other."""
    return (reach & reach.T).argmax(axis=1).tolist() if len(reach) else []
