"""Fast reactions: the equilibrium that they settle to, and the flows that keep them there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import truediv

from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.calculus import derivative, gradients
from sbml_infer.model.equations import Equations, conversion_factor, read_equations
from sbml_infer.model.expression import (
    ONE,
    TIME,
    ZERO,
    Evaluator,
    Expr,
    apply,
    has_operation,
    number,
    substitute,
    symbol,
    symbols,
    walk,
)
from sbml_infer.model.implicit.algebra import (
    TINY,
    Vector,
    all_of,
    eliminate,
    is_below,
    norm,
    plus,
    relative,
    select,
    sparse_plus,
    sum_of,
)
from sbml_infer.model.implicit.iteration import Iteration, Phase, Unknowns
from sbml_infer.model.implicit.writer import HASTE, Writer

MAX_FOLLOWED = 12  # independent species in a network of fast reactions that is followed exactly
# Of the fast reactions that share species, one this much slower than the fastest is taken to stand still.
_STILL = 1e-12


def detach(writer: Writer, fast: Sequence[str]) -> dict[str, dict[str, Expr]]:
    """Leave each fast reaction only its rate law. Returns the species' stoichiometries, by reaction."""
    flows = read_equations(writer.model).flows
    stoichiometry: dict[str, dict[str, Expr]] = {}
    for reaction in map(writer.model.getReaction, fast):
        for sign, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
            while len(references):
                reference = references.remove(0)
                count = number(reference.getStoichiometry() if reference.isSetStoichiometry() else 1)
                if reference.isSetId():
                    count = symbol(writer.declare(reference.getId(), count.value).getId())
                if reference.getSpecies() in flows:
                    row = stoichiometry.setdefault(reference.getSpecies(), {})
                    row[reaction.getId()] = row.get(reaction.getId(), ZERO) + sign * count
    rows = {name: {r: x for r, x in row.items() if x is not ZERO} for name, row in stoichiometry.items()}
    return {name: row for name, row in rows.items() if row}


class _Network:
    """Fast reactions that settle together, in terms of independent species, whose changes are `extents`.

    Amounts count reaction events, each of which adds one of `units` to a species' id.
    """

    def __init__(
        self,
        names: list[str],
        units: Vector,
        rows: list[dict[str, Expr]],
        flows: Vector,
        equations: Equations,
        peak: Expr,
    ) -> None:
        self.x, self.units, self.rows = [symbol(name) for name in names], units, rows
        # The species that others follow from should be those that rate laws read, which can be tiny.
        read = set(symbols(*flows))
        order = sorted(range(len(names)), key=lambda i: (names[i] not in read, -len(rows[i])))
        free, self._links, self.is_valid = _links(rows, order, equations)
        self.residuals = [flows[i] for i in free]
        seeds = [sparse_plus({}, link, unit) for unit, link in zip(units, self._links, strict=True)]
        self.matrix = gradients(self.residuals, dict(zip(self.x, seeds, strict=True)))
        self.speed = norm(row.get(k, ZERO) for k, row in enumerate(self.matrix))
        self.total = apply("max", self.size(self.x), peak) + TINY
        self.totals = [self.total * abs(unit) for unit in units]

    def amounts(self, extents: Vector) -> Vector:
        return [sum_of(share * extents[k] for k, share in link.items()) for link in self._links]

    def spread(self, extents: Vector) -> Vector:
        return [unit * amount for unit, amount in zip(self.units, self.amounts(extents), strict=True)]

    def size(self, values: Vector) -> Expr:
        return relative(values, self.units)

    def misfit(self) -> Expr:
        """The residuals, as shares of the flows that balance in them."""
        terms = gradients(self.residuals, {s: {s: s} for s in self.x})
        return relative(
            self.residuals, [norm(own.values()) + 1e-9 * self.speed * self.total + TINY for own in terms]
        )

    def step(self, pace: Expr) -> tuple[Vector, Vector]:
        """A step of ROS3 (Sandu et al. 1997), and its error. `pace` is in the fastest time scales."""
        shift = (self.speed + norm(self.residuals) / self.total + TINY) / pace
        solve, inverse = eliminate(self.matrix, shift), 0.435866521508459 * shift
        first = solve(self.residuals)
        later = substitute(self.residuals, dict(zip(self.x, plus(self.x, self.spread(first)), strict=True)))
        second = solve(plus(later, first, -1.01561710838777 * inverse))
        third = solve(
            plus(plus(later, first, 4.07599564525377 * inverse), second, 9.20767942983308 * inverse)
        )
        stages = list(zip(first, second, third, strict=True))
        return (
            self.spread([a + 6.16979470438282 * b - 0.427722565432186 * c for a, b, c in stages]),
            self.spread([0.5 * a - 2.90795587168055 * b + 0.223540698978116 * c for a, b, c in stages]),
        )


def settle(unknowns: Unknowns, block: list[str], stoichiometry: dict[str, dict[str, Expr]]) -> Iteration:
    """Fast reactions run their course in a time of their own, to the equilibrium that it leads to."""
    writer, equations = unknowns.writer, unknowns.equations
    units, rows = [event_unit(unknowns, name) for name in block], [stoichiometry[name] for name in block]
    counts = equations.with_rules(n for row in rows for n in row.values())
    if moved := sorted(set(block).intersection(symbols(*units, *counts))):
        raise Unsupported(f"A stoichiometry or a compartment's size depends on {listing(moved)}.")
    peak, pace, error, change, misfit = map(writer.variable, ("peak", "pace", "error", "change", "misfit"))
    network = _Network(block, units, rows, [unknowns.residuals[name] for name in block], equations, peak)
    x, copies = network.x, [unknowns.copies[s] for s in network.x]
    trials, highs = ([writer.variable(f"{stem}_{name}") for name in block] for stem in ("trial", "high"))

    step, estimate = network.step(pace)
    ends = plus(x, step)
    scales = [apply("max", abs(s), abs(end)) for s, end in zip(x, ends, strict=True)]
    # The course matters where reactions compete. A species that dies away need only keep its sign.
    tolerances = [
        apply("min", 0.02 * s, 1e-4 * apply("max", s, high) + 1e-8 * total) + 1e-14 * total
        for s, high, total in zip(scales, highs, network.totals, strict=True)
    ]
    # A saturated rate law looks the same beyond its pole, so no step may leap over 0.
    crossings = [apply("max", apply("min", s, -end), 0) for s, end in zip(x, ends, strict=True)]
    attempt = dict(zip(trials, ends, strict=True)) | {
        error: sum_of((e / t) ** 2 for e, t in zip(estimate, tolerances, strict=True)) ** 0.5
        + 1e12 * relative(crossings, network.totals),
        misfit: network.misfit(),
        change: relative(step, plus([1e-9 * s for s in scales], network.totals, 1e-20)),
    }
    is_good = apply("and", is_below(error, 1), is_below(norm(trials), 1 / TINY))
    # Very long steps magnify rounding where rate laws conserve a total, so those are a last resort.
    is_long = apply("lt", 1e7, pace)
    most = select(is_long, 1.5, 30)
    factor = select(is_below(error, 100), apply("min", 0.85 * (error + TINY) ** (-1 / 3), most), 0.1)
    is_still = apply("and", is_below(change, 1), apply("le", 1 / _STILL, pace))
    is_root = apply("or", is_still, apply("and", is_below(misfit, 2e-14), is_long))
    iteration = Iteration(
        drifted=ZERO,
        begin=dict(zip(copies, x, strict=True))
        | dict.fromkeys(highs, ZERO)
        | {pace: number(1e-2), peak: network.total - TINY},
        attempt=unknowns.on_copies(attempt),
        judge={z: select(is_good, trial, z) for z, trial in zip(copies, trials, strict=True)}
        | {high: apply("max", high, abs(z)) for high, z in zip(highs, copies, strict=True)}
        | {pace: pace * factor},
        converged=all_of([is_good, is_root, network.is_valid]),
        finish=dict(zip(x, copies, strict=True)),
    )
    slow = list(map(unknowns.rate_of, block))
    others = unknowns.rates_besides(block, network.residuals)
    if all(rate is ZERO for rate in slow) and others.keys().isdisjoint(walk(network.residuals)):
        return iteration
    if len(network.residuals) > MAX_FOLLOWED:
        return _pull(unknowns, network, iteration)
    return _follow(unknowns, network, slow, others, iteration)


def _follow(
    unknowns: Unknowns, network: _Network, slow: Vector, others: dict[Expr, Expr], iteration: Iteration
) -> Iteration:
    """Add the flows that keep the equilibrium, while `slow` rates and those of `others` move it."""
    x, residuals = network.x, network.residuals
    # The shift leaves alone what no reaction is changing at present. A second round takes out its effect.
    shift = _STILL * network.speed + TINY
    solve = eliminate(network.matrix, shift)
    extents = [ZERO] * len(residuals)
    for _ in range(2):
        rates = dict(zip(x, plus(slow, network.spread(extents)), strict=True))
        extents = plus(extents, last := solve(derivative(residuals, others | rates)))
    distances, kept = solve(residuals), extents
    if len(residuals) > 1:  # rate laws can conserve a total, along which the shift magnifies rounding
        distances = plus(distances, solve(distances), -shift)
        kept = plus(extents, solve([shift * part for part in solve(extents)]), -shift)
    # A rate constant that leaves 0 moves the root at once. These rates then mean nothing: the root is
    # far, or the rounds do not converge. They fade there, so that the solver can reach the event.
    doubt = norm(distances) / network.total + norm(last) / (norm(extents) + network.size(slow) + TINY)
    _add_flows(unknowns, network, kept, apply("exp", -((30 * doubt) ** 8)))

    # Where two species titrate each other, the rates carry on past the point at which one runs out. It
    # then takes a little of each reaction in reverse to leave the root that has a negative amount.
    rounding = 1e-12 * (network.total + network.size(slow) * abs(TIME))
    lows = [unknowns.writer.variable(f"low_{s.name}") for s in x]
    allowed, overdrawn = [], ZERO
    reverse: dict[str, Expr] = {}
    for s, low, unit, row in zip(x, lows, map(abs, network.units), network.rows, strict=True):
        allowed.append(apply("min", 1e-2 * abs(s), 1e-6 * network.total * unit) + rounding * unit)
        overdrawn += apply("max", low - s, 0) / (100 * rounding * unit)
        owed = apply("min", apply("max", -s / unit - rounding, 0), 1000 * rounding)
        reverse |= {r: reverse.get(r, ZERO) + 2 * owed * n for r, n in row.items()}
    starts = {
        unknowns.copies[s]: s + unit * sum_of(n * reverse[r] for r, n in row.items())
        for s, unit, row in zip(x, network.units, network.rows, strict=True)
    }
    is_near = is_below(relative(network.spread(distances), allowed), 1)
    is_root = apply("or", is_near, is_below(network.misfit(), 1e-12))
    return replace(
        iteration,
        drifted=apply("not", apply("and", is_root, apply("lt", overdrawn, 1))),
        begin=iteration.begin | starts,
        finish=iteration.finish
        | {low: 100 * apply("min", unknowns.copies[s], 0) for low, s in zip(lows, x, strict=True)},
    )


def _pull(unknowns: Unknowns, network: _Network, iteration: Iteration) -> Iteration:
    """Keep a large network at equilibrium by speeding it up, since its exact rates would not compile.

    It settles again whenever the clock has doubled. How far that moves it is its lag, which raises the
    speed, or fails the row if it is too much. A higher speed than needed would only add rounding.
    """
    haste, boost, is_check = map(unknowns.writer.variable, (HASTE, "boost", "is_check"))
    _add_flows(unknowns, network, network.residuals, haste)
    copies = [unknowns.copies[s] for s in network.x]
    scales = plus(list(map(abs, copies)), network.totals, 1e-5)
    lag = is_check * reduce(
        partial(apply, "max"), map(abs, map(truediv, plus(copies, network.x, -1), scales))
    )
    boosted = apply("max", boost, 1) * apply("max", 1e5 * lag, 1)
    needed = 1e12 * boosted / (network.speed + TINY) / (abs(TIME) + 1e-3)
    [needed] = substitute([needed], {network.speed: substitute([network.speed], unknowns.copies)[0]})
    return replace(
        iteration,
        drifted=apply("lt", unknowns.last + abs(unknowns.last) + 1e-3, TIME),
        begin=iteration.begin | {is_check: select(apply("eq", unknowns.phase, Phase.JUMPED), 0, 1)},
        converged=apply("and", iteration.converged, apply("lt", lag, 1e-3)),
        finish=iteration.finish | {boost: boosted, haste: needed},
    )


def _add_flows(unknowns: Unknowns, network: _Network, extents: Vector, factor: Expr) -> None:
    flows = dict(unknowns.equations.flows)
    for species, amount in zip(network.x, network.amounts(extents), strict=True):
        if amount is not ZERO:
            unknowns.writer.add_flow(name := species.name, factor * amount)
            flows[name] = flows.get(name, ZERO) + factor * amount * _factor(unknowns.writer, name)
    unknowns.equations = replace(unknowns.equations, flows=flows)


def _factor(writer: Writer, name: str) -> Expr:
    return conversion_factor(writer.model.getSpecies(name))


def event_unit(unknowns: Unknowns, name: str) -> Expr:
    """What one reaction event adds to the species' id."""
    size = unknowns.equations.compartments.get(name)
    return unknowns.equations.with_rules([_factor(unknowns.writer, name) / (symbol(size) if size else 1)])[0]


def _links(
    rows: list[dict[str, Expr]], order: list[int], equations: Equations
) -> tuple[list[int], list[dict[int, Expr]], Expr]:
    """Independent rows of stoichiometries, every row as a sum of those, and the condition that this holds.

    Stoichiometries that have an id count with their stated values, and other values may break the pattern.
    """
    start = equations.at_start() if symbols(*(n for row in rows for n in row.values())) else {}

    def is_zero(entry: Expr) -> bool:
        stated = substitute([entry], {symbol(name): start[name] for name in symbols(entry)})
        return not has_operation(stated, "delay") and abs(Evaluator(stated)({})[0]) < 1e-12

    free: list[int] = []
    links: list[dict[int, Expr]] = [{} for _ in rows]
    pivots: list[tuple[str, dict[str, Expr], dict[int, Expr]]] = []  # each reduced row, as a sum of free ones
    left = ZERO
    for index in order:
        row: dict[str, Expr] = rows[index]
        link: dict[int, Expr] = {}
        for reaction, reduced, combination in pivots:
            if reaction in row:
                share = row[reaction] / reduced[reaction]
                row, link = sparse_plus(row, reduced, -share), sparse_plus(link, combination, share)
                row.pop(reaction, None)
        if pivot := next((reaction for reaction, entry in row.items() if not is_zero(entry)), None):
            own = {len(free): ONE}
            pivots.append((pivot, row, sparse_plus(own, link, -ONE)))
            free.append(index)
            link = own
        else:
            left += norm(row.values())
        links[index] = link
    return free, links, is_below(left, 1e-9)
