"""What both engines do so that a step cannot jump over what matters, nor rounding make a rate undefined.

`size` gives the size of a leaf, to which the solver's relative tolerance applies: for a state, its value
plus the size at which the absolute tolerance takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from sbml_infer.errors import Unsupported
from sbml_infer.model.calculus import STEPWISE, derivative
from sbml_infer.model.expression import (
    LOGICAL,
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    fold,
    has_operation,
    rebuild,
    substitute,
    symbol,
    walk,
)
from sbml_infer.model.implicit.writer import HELPER
from sbml_infer.model.mathml import formula
from sbml_infer.model.model import Model
from sbml_infer.model.structure import Structure, sizes_of

SLACK = 1000  # tolerances by which the solver may have taken a value below 0
STEEP = 12  # a Hill term with a larger exponent is as good as a switch
GENERATED = 12  # nodes
DEEPEST = 1e-80
NEXT_TO_ZERO, NEXT_TO_INFINITY = 1e-150, 1e100
_EXPONENTIAL = ("exp", "tanh", "cosh")


def plainness(model: Model) -> Callable[[Expr], bool]:
    """Tells the formulas that are worth the precautions.

    Those that were generated for a model that iterates take their own, and would take minutes to compile.
    They are long, or mention its helpers.
    """

    def is_plain(root: Expr) -> bool:
        nodes = list(islice(walk([root]), GENERATED))
        return len(nodes) < GENERATED and not any(node.name.startswith(HELPER) for node in nodes)

    return is_plain if model.iterates else lambda _: True


def refuse_passing_equalities(model: Model) -> None:
    """A state passes through a value between two steps, so a trigger that waits for it would fire by luck."""
    equations = model.equations
    rates = {symbol(x): rate for x, rate in (equations.flows | equations.rates).items() if rate is not ZERO}
    for event in equations.events:
        for node in walk(equations.with_rules([event.trigger]), stop=lambda x: x.op not in ("and", "or")):
            smooth = walk(node.args, stop=lambda x: x.op in (*STEPWISE, "select", "min", "max"))
            if node.op != "eq" or rates.keys().isdisjoint(smooth):
                continue
            structure = Structure(dict(zip(rates, equations.with_rules(rates.values()), strict=True)))
            if ZERO not in node.args or any(map(structure.may_be_negative, node.args)):
                raise Unsupported(
                    f"The trigger of {event.id} in {model.name} tests a value that changes continuously for "
                    f"equality: {formula(node)}. Write >= if it rises to that level, or <= if it falls."
                )


@dataclass(frozen=True)
class Hazards:
    """What can happen between two stops, at times that only the solution tells."""

    switches: list[Expr]  # values that jump: comparisons, `floor`, `ceil` and the parts of triggers
    gaps: list[Expr]  # between the sides of each comparison. One that dips to 0 and back opens a window.
    # These change sign at a pole, a kink or the top of a narrow pulse. One that stands only in exponents has
    # those beside it, whose size tells how sharp it is.
    centres: dict[Expr, list[Expr]]
    phases: list[Expr]  # of sines, of which a long step could miss whole periods
    poles: list[Expr]  # denominators that may change sign, where no solution can follow

    def __bool__(self) -> bool:
        return bool(self.switches or self.centres)

    def where(self, is_plain: Callable[[Expr], bool]) -> Hazards:
        centres = {x: exponents for x, exponents in self.centres.items() if is_plain(x)}
        return Hazards(
            self.switches,
            list(filter(is_plain, self.gaps)),
            centres,
            self.phases,
            list(filter(is_plain, self.poles)),
        )


def hazards(
    slopes: Sequence[Expr], triggers: Sequence[Expr], moves: Callable[[Expr], bool], structure: Structure
) -> Hazards:
    """`moves` tells the leaves that follow the state. What `timing` can foresee is frozen already."""
    roots = [*slopes, *triggers]
    driven = dependents(roots, moves)
    varying = driven | dependents(roots, lambda node: node is TIME)
    nodes = [node for node in walk(roots, stop=lambda x: x not in varying) if node in varying]

    def is_foreseen(node: Expr) -> bool:
        return node not in driven and not has_operation(derivative([node], {TIME: ONE}), "time")

    parts = [x for x in walk(triggers, stop=lambda x: x.op not in LOGICAL) if x.op not in LOGICAL]
    kinks = [
        x
        for x in nodes
        if x.op in ("min", "max") and structure.counts(x) and not all(map(is_foreseen, x.args))
    ]
    comparisons = [x for x in nodes if x.op in ("lt", "le")] + [apply("lt", *x.args) for x in kinks]
    switches = (
        comparisons + [x for x in nodes if x.op in ("floor", "ceil")] + [x for x in parts if x in varying]
    )
    gaps = [x.args[0] - x.args[1] for x in comparisons]
    phases = [x.args[0] for x in nodes if x.op in ("sin", "cos") and not is_foreseen(x.args[0])]

    def centres_in(arguments: list[Expr]) -> list[Expr]:
        inner = walk(arguments, stop=lambda x: x not in varying or x.op in (*LOGICAL, *_EXPONENTIAL))
        signs = (x for x in inner if x in varying and (x.op in ("add", "log") or moves(x)))
        return [x for x in signs if structure.may_be_negative(x) and not is_foreseen(x)]

    centres: dict[Expr, list[Expr]] = {}
    for exponent in (x.args[0] for x in nodes if x.op in _EXPONENTIAL):
        for centre in centres_in([exponent]):
            centres.setdefault(centre, []).append(exponent)
    sharp = centres_in([arg for node in nodes for arg in _sharp_arguments(node)])
    sharp += [apply(op, phase) for phase in phases for op in ("sin", "cos")]
    for exponent, turn in structure.thresholds(roots):
        sharp.append(apply("select", apply("lt", STEEP, abs(exponent)), turn, 1))
    # A denominator such as 1 - exp(-v), or one that a condition guards, has its 0 on purpose.
    divisors = (x.args[1] for x in walk(slopes, stop=lambda x: x.op == "select") if x.op == "div")
    poles = [x for x in dict.fromkeys(divisors) if x in sharp and not has_operation([x], *_EXPONENTIAL)]
    centres |= {x: [] for x in sharp if x.op != "number"}
    return Hazards(
        list(dict.fromkeys(switches)), list(dict.fromkeys(gaps)), centres, list(dict.fromkeys(phases)), poles
    )


def _sharp_arguments(node: Expr) -> Sequence[Expr]:
    """Those in which the node may be flat for long and then change suddenly."""
    if node.op == "pow":
        exponent = node.args[1]
        is_mild = exponent.op == "number" and exponent.value in (2, 3, 4)
        return () if is_mild else node.args
    if node.op in ("lt", "le", "min", "max"):  # a product has a root for each of its factors
        return [side for side in node.args if side.op == "mul"]
    return node.args[-1:] if node.op in ("div", "abs") else ()


def well_defined(
    roots: Sequence[Expr],
    structure: Structure,
    size: Callable[[Expr], Expr],
    rtol: Expr,
    is_plain: Callable[[Expr], bool],
    expand: Callable[[list[Expr]], list[Expr]] = list,
    compact: Callable[[Expr], Expr] = lambda x: x,
) -> dict[Expr, Expr]:
    """Replacements after which rounding leaves powers defined, and rates take their limits at 0.

    `expand` puts in the rules that `roots` mention, and `compact` shortens a value for writing.
    """
    nodes = list(walk(roots))
    full = dict(zip(nodes, expand(nodes), strict=True))
    moving = dependents(full.values(), structure.slopes.__contains__)
    limits = _finite_limits(structure)

    def settled(node: Expr) -> Expr:
        """0 where it is negative only by the solver's error."""
        if full[node] not in moving or node.op in ("exp", "abs", "pow"):
            return new[node]
        if node.op in ("mul", "div"):
            return with_limit(node, [settled(arg) for arg in node.args])
        if not is_plain(full[node]):
            return new[node]
        value, slack = compact(new[node]), compact(SLACK * rtol * sizes_of([full[node]], size)[0])
        return apply("max", apply("min", 0, 1e3 * (value + slack)), value)

    def with_limit(node: Expr, args: list[Expr]) -> Expr:
        if node.op in ("pow", "div", "log") and full[node] in limits and is_plain(full[node]):
            if node.op == "pow":
                return apply("min", NEXT_TO_INFINITY, rebuild(node, args))
            args = [*args[:-1], args[-1] + NEXT_TO_ZERO]
        return rebuild(node, args)

    new: dict[Expr, Expr] = {}
    for node in nodes:
        args = [new[arg] for arg in node.args]
        is_root = node.op == "pow" and not (node.args[1].op == "number" and node.args[1].value.is_integer())
        if is_root or (node.op == "log" and full[node] in limits):
            args[0] = settled(node.args[0])
        new[node] = with_limit(node, args)
    return {node: value for node, value in new.items() if value is not node}


def trough_brakes(structure: Structure, unit: Callable[[Expr], Expr]) -> dict[Expr, Expr]:
    """Factors for the slopes of the states that grow in proportion to themselves, so that none underflows.

    With the factor x / (x + F), the quantity log(x) - F / x moves as log(x) did. So x is unchanged while it
    is well above F, and comes back from any depth at the right time. `unit` gives a concentration of 1.
    """
    brakes = {}
    for state, slope in structure.slopes.items():
        if state in structure.regrowing:
            pasts = dict.fromkeys((node for node in walk([slope]) if node.op == "delay"), ONE)
            if state in structure.zeros(substitute([slope], pasts)[0]):
                brakes[state] = abs(state) / (abs(state) + DEEPEST * unit(state))
    return brakes


def _finite_limits(structure: Structure) -> set[Expr]:
    """The nodes of the slopes that are undefined at a state's 0, where what holds them is not.

    So it is for V / (1 + (K / x)^n), x * log(x) and x * y / (x + y).
    """
    roots = list(structure.slopes.values())
    states = fold(roots, lambda node, below: frozenset().union(*below, {node} & structure.slopes.keys()))

    def is_singular(node: Expr) -> bool:
        if node.op == "pow":
            return any(term.poles for term in structure.terms(node))
        terms = structure.terms(node.args[-1]) if node.op in ("div", "log") else []
        return bool(terms) and all(term.zeros or term.poles for term in terms)

    singular = {node for node, used in states.items() if used and is_singular(node)}
    holders = dependents(roots, singular.__contains__)
    tamed: list[Expr] = []
    for node in holders:
        if node.op == "div":
            tamed += [node.args[1]] + [node.args[0]] * (node.args[1] in holders)
            if all(len(term.zeros) > 1 for term in structure.terms(node.args[0])):
                tamed.append(node)
        elif node.op == "mul":
            zeros = frozenset().union(*(structure.zeros(x) for x in node.args if x not in holders))
            tamed += [x for x in node.args if x in holders and zeros & states[x]]
    return singular.intersection(walk(tamed))
