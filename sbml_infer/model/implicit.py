"""Fast reactions and non-linear algebraic rules, rewritten as rules, rates and events.

Each states that a residual is 0. While time passes, its ids move at the rates that keep it so. At the start,
after a jump, and when the solver has drifted, a cascade of events iterates to the root within one instant.
The iteration works on copies, so the model's own events never see a value from half-way.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import truediv

import libsbml

from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.algebraic import blocks, degree, element, take_algebraic_rules
from sbml_infer.model.calculus import Key, derivative, gradients, jacobian
from sbml_infer.model.editing import Editor, Ids, at_latest_level
from sbml_infer.model.equations import Equations, read_equations
from sbml_infer.model.expression import (
    COMPARISONS,
    LOGICAL,
    ONE,
    TIME,
    ZERO,
    Evaluator,
    Expr,
    apply,
    dependents,
    fold,
    has_operation,
    number,
    rebuild,
    substitute,
    symbol,
    symbols,
    transform,
    walk,
)
from sbml_infer.model.usage import stated_math

MAX_EVENTS = 9000  # in one iteration, after which its ids are NaN. RoadRunner gives up at 10,000
MAX_FOLLOWED = 12  # independent species in a network of fast reactions that is followed exactly
_TINY = 1e-100  # keeps 0 / 0 out
# Of the fast reactions that share species, one this much slower than the fastest is taken to stand still.
_STILL = 1e-12
# The phases of the cascade. Events and periods cause JUMPED. TRYING counts up through its stages.
_RUNNING, _JUMPED, _DRIFTED, _JUDGING, _FINISHED, _FAILED, _TRYING = map(number, range(7))

Vector = list[Expr]
Solver = Callable[[Vector], Vector]


@dataclass(frozen=True)
class Translation:
    """How changes and formulas that were written for the stated model apply to the explicit one."""

    renamed: dict[str, str] = field(default_factory=dict)  # local parameters, which became global
    given: dict[str, str] = field(default_factory=dict)  # flags for the initial assignments that are replaced
    phase: str | None = None

    def formulas(self, roots: Iterable[Expr]) -> Vector:
        return substitute(roots, {symbol(old): symbol(new) for old, new in self.renamed.items()})

    def changes(self, changes: Mapping[str, Expr], is_first: bool) -> dict[str, Expr]:
        names = [self.renamed.get(name, name) for name in changes]
        translated = dict(zip(names, self.formulas(changes.values()), strict=True))
        if is_first:
            return translated | {self.given[name]: ONE for name in names if name in self.given}
        return translated | ({self.phase: _JUMPED} if self.phase else {})


def explicit_sbml(document: libsbml.SBMLDocument, stated: Equations, name: str) -> tuple[str, Translation]:
    """The text of an equivalent model without fast reactions or algebraic rules. It edits `document`."""
    for reaction in stated.fast:
        document.getModel().getReaction(reaction).setFast(False)
    take_algebraic_rules(document.getModel())
    writer = _Writer(at_latest_level(document))
    for local in (x for x in stated.initial if "." in x):
        writer.promote(local, writer.ids.new(local))
        if math.isnan(stated.initial[local].value):
            writer.model.getParameter(writer.id(local)).unsetValue()
    translation = Translation(writer.renamed)
    rules = dict(zip(stated.implicit, translation.formulas(stated.algebraic), strict=True))
    try:
        stoichiometry = _detach(writer, stated.fast)
        rules = _solve_quadratics(writer, rules)
        if rules or stoichiometry:
            cascade = _Cascade(writer, rules, stoichiometry)
            translation = replace(translation, given=cascade.given, phase=cascade.phase.name)
    except Unsupported as refusal:
        raise Unsupported(
            f"The fast reactions or algebraic rules of {name} cannot be solved. {refusal} "
            "Write them as assignment rules, or as ordinary reactions with large rate constants."
        ) from None
    writer.flush()
    return writer.text(), translation


class _Writer(Editor):
    """Holds formulas back until `flush` names their shared parts, which MathML could only repeat."""

    def __init__(self, document: libsbml.SBMLDocument) -> None:
        super().__init__(document)
        self.ids = Ids(x.getIdAttribute() for x in document.getListOfAllElements())
        self._formulas: list[tuple[libsbml.SBase, Expr]] = []

    def variable(self, stem: str, value: float = 0.0) -> Expr:
        return symbol(self.declare(self.ids.new(f"implicit_{stem}"), value).getId())

    def write(self, holder: libsbml.SBase, value: Expr, variable: str | None = None) -> None:
        if variable:
            holder.setVariable(variable)
        self._formulas.append((holder, value))

    def determine(self, name: str, value: Expr) -> None:
        self.model.removeInitialAssignment(name)
        self.write(self.model.createAssignmentRule(), value, name)

    def add_flow(self, species: str, rate: Expr) -> None:
        reaction = self.model.createReaction()
        reaction.setId(self.ids.new(f"implicit_flow_{species}"))
        reaction.setReversible(True)
        product = reaction.createProduct()
        product.setSpecies(species)
        product.setStoichiometry(1)
        product.setConstant(True)
        self.write(reaction.createKineticLaw(), rate)

    def add_event(self, condition: Expr, assignments: Mapping[Expr, Expr]) -> None:
        event = self.model.createEvent()
        event.setUseValuesFromTriggerTime(False)
        trigger = event.createTrigger()
        trigger.setInitialValue(False)
        trigger.setPersistent(False)
        self.write(trigger, condition)
        for target, value in assignments.items():
            self.write(event.createEventAssignment(), value, target.name)

    def in_stages(self, assignments: dict[Expr, Expr]) -> list[dict[Expr, Expr]]:
        """Assignments that have the same effect in turn, each with few shared parts in a row.

        RoadRunner compiles each part anew with all that it rests on, which takes minutes for a large network.
        """
        shared = _shared(list(assignments.values()))
        depths: dict[Expr, int] = fold(
            assignments.values(), lambda x, below: max(below, default=0) + (x in shared)
        )
        stages, stored = [assignments], dict[Expr, Expr]()
        for limit in reversed(range(0, max(depths.values()), 16 if len(shared) > 200 else 1000)):
            early = {x for x in shared if depths[x] <= limit}
            needed = [x for x in walk(stages[0].values(), stop=early.__contains__) if x in early]
            stored |= {x: self.variable("stored") for x in needed if x not in stored}
            values = substitute(stages[0].values(), {x: stored[x] for x in needed})
            stage = {x: value for x, value in zip(stages[0], values, strict=True) if value is not x}
            stages[:1] = [{stored[x]: x for x in needed}, stage]
        return stages[1:]

    def flush(self) -> None:
        roots = [value for _, value in self._formulas]
        shared = _shared(roots)

        def visit(node: Expr, args: Vector) -> Expr:
            value = rebuild(node, args)
            if node not in shared:
                return value
            self.assign((part := self.variable("part")).name, value)
            return part

        for (holder, _), value in zip(self._formulas, transform(roots, visit), strict=True):
            holder.setMath(self.math(value))
        self._formulas.clear()


def _detach(writer: _Writer, fast: Sequence[str]) -> dict[str, dict[str, Expr]]:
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


def _guess(equations: Equations, name: str) -> Expr:
    """The stated initial value of an id that a rule determines, which serves only to choose the root."""
    value = equations.initial[name]
    return ONE if math.isnan(value.value) else value


def _solve_quadratics(writer: _Writer, rules: dict[str, Expr]) -> dict[str, Expr]:
    """Give a formula to each id that a quadratic determines. Returns the other rules."""
    equations, left = read_equations(writer.model), dict[str, Expr]()
    expanded = dict(zip(rules, equations.with_rules(rules.values()), strict=True))
    for block in blocks({name: symbols(rule) for name, rule in expanded.items()}):
        name, x, rule = block[0], symbol(block[0]), expanded[block[0]]
        if len(block) > 1 or degree(rule, block) > 2 or left.keys() & symbols(rule):
            left |= {name: rules[name] for name in block}
            continue
        [slope] = derivative([rule], {x: ONE})
        a, b, c = substitute([0.5 * derivative([slope], {x: ONE})[0], slope, rule], {x: ZERO})
        root, side = (b * b - 4 * a * c) ** 0.5, writer.variable(f"side_{name}")

        def solution(sign: Expr, a: Expr = a, b: Expr = b, c: Expr = c, root: Expr = root) -> Expr:
            """(sign * root - b) / 2a, in a form that does not cancel, and holds where a is 0."""
            return sign * ((_abs(b) - sign * b) / (2 * a + _TINY) - 2 * c / (_abs(b) + root + _TINY))

        upper = _select(apply("lt", a, 0), -1, 1)
        is_upper = apply("le", 0, upper * (2 * a * _guess(equations, name) + b))
        chosen = _select(is_upper, upper, -upper)
        if name in equations.species:
            only = _select(apply("le", 0, solution(upper)), upper, math.nan)
            chosen = _select(apply("lt", solution(-upper), 0), only, chosen)
        writer.assign_initially(
            side.name, _select(apply("eq", a, 0), _select(apply("lt", b, 0), -1, 1), chosen)
        )
        writer.determine(name, solution(side))
    writer.flush()
    return left


@dataclass(frozen=True)
class _Iteration:
    """What the cascade does for one block of ids. Formulas of `attempt` and `judge` read the copies."""

    drifted: Expr
    begin: dict[Expr, Expr]
    attempt: dict[Expr, Expr]
    judge: dict[Expr, Expr]
    converged: Expr  # read together with `judge`
    finish: dict[Expr, Expr]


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
        seeds = [_sparse_plus({}, link, unit) for unit, link in zip(units, self._links, strict=True)]
        self.matrix = gradients(self.residuals, dict(zip(self.x, seeds, strict=True)))
        self.speed = _norm(row.get(k, ZERO) for k, row in enumerate(self.matrix))
        self.total = apply("max", self.size(self.x), peak) + _TINY
        self.totals = [self.total * _abs(unit) for unit in units]

    def amounts(self, extents: Vector) -> Vector:
        return [_total(share * extents[k] for k, share in link.items()) for link in self._links]

    def spread(self, extents: Vector) -> Vector:
        return [unit * amount for unit, amount in zip(self.units, self.amounts(extents), strict=True)]

    def size(self, values: Vector) -> Expr:
        return _relative(values, self.units)

    def misfit(self) -> Expr:
        """The residuals, as shares of the flows that balance in them."""
        terms = gradients(self.residuals, {s: {s: s} for s in self.x})
        return _relative(
            self.residuals, [_norm(own.values()) + 1e-9 * self.speed * self.total + _TINY for own in terms]
        )

    def step(self, pace: Expr) -> tuple[Vector, Vector]:
        """A step of ROS3 (Sandu et al. 1997), and its error. `pace` is in the fastest time scales."""
        shift = (self.speed + _norm(self.residuals) / self.total + _TINY) / pace
        solve, inverse = _eliminate(self.matrix, shift), 0.435866521508459 * shift
        first = solve(self.residuals)
        later = substitute(self.residuals, dict(zip(self.x, _plus(self.x, self.spread(first)), strict=True)))
        second = solve(_plus(later, first, -1.01561710838777 * inverse))
        third = solve(
            _plus(_plus(later, first, 4.07599564525377 * inverse), second, 9.20767942983308 * inverse)
        )
        stages = list(zip(first, second, third, strict=True))
        return (
            self.spread([a + 6.16979470438282 * b - 0.427722565432186 * c for a, b, c in stages]),
            self.spread([0.5 * a - 2.90795587168055 * b + 0.223540698978116 * c for a, b, c in stages]),
        )


class _Cascade:
    def __init__(
        self, writer: _Writer, rules: dict[str, Expr], stoichiometry: dict[str, dict[str, Expr]]
    ) -> None:
        self._writer, self._stoichiometry = writer, stoichiometry
        self._equations = equations = read_equations(writer.model)
        self.phase, self._started = writer.variable("phase", _JUMPED.value), writer.variable("started")
        self._last = writer.variable("last")  # when an iteration last began
        flows = {name: _total(x * symbol(r) for r, x in row.items()) for name, row in stoichiometry.items()}
        stated = rules | flows
        self._residuals = dict(zip(stated, equations.with_rules(stated.values()), strict=True))
        self._copies = {symbol(name): writer.variable(f"copy_{name}") for name in stated}
        self._refuse_rates_of(stated)

        causes = {name: symbols(residual) for name, residual in self._residuals.items()}
        self._units = {name: self._unit(name) for name in flows}
        self._neighbours = {
            name: [other for other in flows if row.keys() & stoichiometry[other].keys()]
            for name, row in stoichiometry.items()
        }
        for name in flows:
            causes[name] += [*symbols(self._units[name]), *self._neighbours[name]]
        for name in flows:  # reactions that see each other's species settle together
            for other in flows.keys() & causes[name]:
                causes[other].append(name)

        self.given: dict[str, str] = {}
        restated = self._wait_for_first_solution(rules)
        iterations = []
        for block in blocks(causes):
            if flows.keys() & block and rules.keys() & block:
                raise Unsupported(f"Both kinds determine {listing(block)} together.")
            if has_operation([self._residuals[name] for name in block], "delay"):
                raise Unsupported(f"Those that determine {listing(block)} contain a delay.")
            iteration = self._reactions(block) if block[0] in flows else self._rules(block)
            iterations.append((iteration, block, {x for name in block for x in causes[name]} - set(block)))
        self._add_events(iterations, restated)

    def _add_events(
        self, iterations: list[tuple[_Iteration, list[str], set[str]]], restated: dict[Expr, Expr]
    ) -> None:
        """`iterations` come with the ids that they determine, and those that they read."""
        writer, phase = self._writer, self.phase
        for event in writer.model.getListOfEvents():
            writer.assign_in(event, phase.name, _JUMPED)
        steps = writer.variable("steps")
        begin, attempt = {phase: _TRYING, steps: ZERO, self._last: TIME}, {steps: steps + 1}
        judge: dict[Expr, Expr] = {}
        finish = dict(restated)
        flags: dict[str, Expr] = {}
        for iteration, block, read in iterations:
            done = writer.variable("done")
            earlier = dict.fromkeys(flag for name, flag in flags.items() if name in read)
            is_due = _all([apply("eq", done, 0), *(apply("eq", flag, 1) for flag in earlier)])
            flags |= dict.fromkeys(block, done)
            begin |= iteration.begin | {done: ZERO}
            attempt |= iteration.attempt
            updates = iteration.judge | {done: _select(iteration.converged, 1, 0)}
            judge |= {x: _select(is_due, value, x) for x, value in updates.items()}
            finish |= iteration.finish
        all_done = _all(apply("eq", judge[flag], 1) for flag in dict.fromkeys(flags.values()))
        stages = writer.in_stages(attempt)
        may_go_on = apply("lt", steps, MAX_EVENTS // (len(stages) + 1))
        judge[phase] = _select(all_done, _FINISHED, _select(may_go_on, _TRYING, _FAILED))

        def during(*phases: Expr) -> Expr:
            return _any(apply("eq", phase, x) for x in phases)

        drifted = _any(iteration.drifted for iteration, _, _ in iterations)
        # RoadRunner drops an event that closely follows others, so a second one asks again a little later.
        for is_time in (ONE, apply("lt", self._last + 1e-6 * (1 + _abs(self._last)), TIME)):
            writer.add_event(_all([during(_RUNNING), is_time, drifted]), {phase: _DRIFTED})
        writer.add_event(during(_JUMPED, _DRIFTED), begin)
        for index, stage in enumerate(stages):
            following = _JUDGING if stage is stages[-1] else _TRYING + index + 1
            writer.add_event(during(_TRYING + index), stage | {phase: following})
        writer.add_event(during(_JUDGING), judge)
        writer.add_event(during(_FINISHED), finish | {phase: _RUNNING, self._started: ONE})
        writer.add_event(during(_FAILED), dict.fromkeys(finish, number(math.nan)))

    def _reactions(self, block: list[str]) -> _Iteration:
        """Fast reactions run their course in a time of their own, to the equilibrium that it leads to."""
        writer, equations = self._writer, self._equations
        units, rows = [self._units[name] for name in block], [self._stoichiometry[name] for name in block]
        counts = equations.with_rules(n for row in rows for n in row.values())
        if moved := sorted(set(block).intersection(symbols(*units, *counts))):
            raise Unsupported(f"A stoichiometry or a compartment's size depends on {listing(moved)}.")
        peak, pace, error, change, misfit = map(
            writer.variable, ("peak", "pace", "error", "change", "misfit")
        )
        network = _Network(block, units, rows, [self._residuals[name] for name in block], equations, peak)
        x, copies = network.x, [self._copies[s] for s in network.x]
        trials, highs = ([writer.variable(f"{stem}_{name}") for name in block] for stem in ("trial", "high"))

        step, estimate = network.step(pace)
        ends = _plus(x, step)
        scales = [apply("max", _abs(s), _abs(end)) for s, end in zip(x, ends, strict=True)]
        # The course matters where reactions compete. A species that dies away need only keep its sign.
        tolerances = [
            apply("min", 0.02 * s, 1e-4 * apply("max", s, high) + 1e-8 * total) + 1e-14 * total
            for s, high, total in zip(scales, highs, network.totals, strict=True)
        ]
        # A saturated rate law looks the same beyond its pole, so no step may leap over 0.
        crossings = [apply("max", apply("min", s, -end), 0) for s, end in zip(x, ends, strict=True)]
        attempt = dict(zip(trials, ends, strict=True)) | {
            error: _total((e / t) ** 2 for e, t in zip(estimate, tolerances, strict=True)) ** 0.5
            + 1e12 * _relative(crossings, network.totals),
            misfit: network.misfit(),
            change: _relative(step, _plus([1e-9 * s for s in scales], network.totals, 1e-20)),
        }
        is_good = apply("and", _is_below(error, 1), _is_below(_norm(trials), 1 / _TINY))
        # Very long steps magnify rounding where rate laws conserve a total, so those are a last resort.
        is_long = apply("lt", 1e7, pace)
        most = _select(is_long, 1.5, 30)
        factor = _select(_is_below(error, 100), apply("min", 0.85 * (error + _TINY) ** (-1 / 3), most), 0.1)
        is_still = apply("and", _is_below(change, 1), apply("le", 1 / _STILL, pace))
        is_root = apply("or", is_still, apply("and", _is_below(misfit, 2e-14), is_long))
        iteration = _Iteration(
            drifted=ZERO,
            begin=dict(zip(copies, x, strict=True))
            | dict.fromkeys(highs, ZERO)
            | {pace: number(1e-2), peak: network.total - _TINY},
            attempt=self._on_copies(attempt),
            judge={z: _select(is_good, trial, z) for z, trial in zip(copies, trials, strict=True)}
            | {high: apply("max", high, _abs(z)) for high, z in zip(highs, copies, strict=True)}
            | {pace: pace * factor},
            converged=_all([is_good, is_root, network.is_valid]),
            finish=dict(zip(x, copies, strict=True)),
        )
        slow = list(map(self._rate_of, block))
        others = self._rates_besides(block, network.residuals)
        if all(rate is ZERO for rate in slow) and others.keys().isdisjoint(walk(network.residuals)):
            return iteration
        if len(network.residuals) > MAX_FOLLOWED:
            return self._pull(network, iteration)
        return self._follow(network, slow, others, iteration)

    def _follow(
        self, network: _Network, slow: Vector, others: dict[Expr, Expr], iteration: _Iteration
    ) -> _Iteration:
        """Add the flows that keep the equilibrium, while `slow` rates and those of `others` move it."""
        x, residuals = network.x, network.residuals
        # The shift leaves alone what no reaction is changing at present. A second round takes out its effect.
        shift = _STILL * network.speed + _TINY
        solve = _eliminate(network.matrix, shift)
        extents = [ZERO] * len(residuals)
        for _ in range(2):
            rates = dict(zip(x, _plus(slow, network.spread(extents)), strict=True))
            extents = _plus(extents, last := solve(derivative(residuals, others | rates)))
        distances, kept = solve(residuals), extents
        if len(residuals) > 1:  # rate laws can conserve a total, along which the shift magnifies rounding
            distances = _plus(distances, solve(distances), -shift)
            kept = _plus(extents, solve([shift * part for part in solve(extents)]), -shift)
        # A rate constant that leaves 0 moves the root at once. These rates then mean nothing: the root is
        # far, or the rounds do not converge. They fade there, so that the solver can reach the event.
        doubt = _norm(distances) / network.total + _norm(last) / (_norm(extents) + network.size(slow) + _TINY)
        self._add_flows(network, kept, apply("exp", -((30 * doubt) ** 8)))

        # Where two species titrate each other, the rates carry on past the point at which one runs out. It
        # then takes a little of each reaction in reverse to leave the root that has a negative amount.
        rounding = 1e-12 * (network.total + network.size(slow) * _abs(TIME))
        lows = [self._writer.variable(f"low_{s.name}") for s in x]
        allowed, overdrawn = [], ZERO
        reverse: dict[str, Expr] = {}
        for s, low, unit, row in zip(x, lows, map(_abs, network.units), network.rows, strict=True):
            allowed.append(apply("min", 1e-2 * _abs(s), 1e-6 * network.total * unit) + rounding * unit)
            overdrawn += apply("max", low - s, 0) / (100 * rounding * unit)
            owed = apply("min", apply("max", -s / unit - rounding, 0), 1000 * rounding)
            reverse |= {r: reverse.get(r, ZERO) + 2 * owed * n for r, n in row.items()}
        starts = {
            self._copies[s]: s + unit * _total(n * reverse[r] for r, n in row.items())
            for s, unit, row in zip(x, network.units, network.rows, strict=True)
        }
        is_near = _is_below(_relative(network.spread(distances), allowed), 1)
        is_root = apply("or", is_near, _is_below(network.misfit(), 1e-12))
        return replace(
            iteration,
            drifted=apply("not", apply("and", is_root, apply("lt", overdrawn, 1))),
            begin=iteration.begin | starts,
            finish=iteration.finish
            | {low: 100 * apply("min", self._copies[s], 0) for low, s in zip(lows, x, strict=True)},
        )

    def _pull(self, network: _Network, iteration: _Iteration) -> _Iteration:
        """Keep a large network at equilibrium by speeding it up, since its exact rates would not compile.

        It settles again whenever the clock has doubled. How far that moves it is its lag, which raises the
        speed, or fails the row if it is too much. A higher speed than needed would only add rounding.
        """
        haste, boost, is_check = map(self._writer.variable, ("haste", "boost", "is_check"))
        self._add_flows(network, network.residuals, haste)
        copies = [self._copies[s] for s in network.x]
        scales = _plus(list(map(_abs, copies)), network.totals, 1e-5)
        lag = is_check * reduce(
            partial(apply, "max"), map(_abs, map(truediv, _plus(copies, network.x, -1), scales))
        )
        boosted = apply("max", boost, 1) * apply("max", 1e5 * lag, 1)
        needed = 1e12 * boosted / (network.speed + _TINY) / (_abs(TIME) + 1e-3)
        [needed] = substitute([needed], {network.speed: substitute([network.speed], self._copies)[0]})
        return replace(
            iteration,
            drifted=apply("lt", self._last + _abs(self._last) + 1e-3, TIME),
            begin=iteration.begin | {is_check: _select(apply("eq", self.phase, _JUMPED), 0, 1)},
            converged=apply("and", iteration.converged, apply("lt", lag, 1e-3)),
            finish=iteration.finish | {boost: boosted, haste: needed},
        )

    def _add_flows(self, network: _Network, extents: Vector, factor: Expr) -> None:
        flows = dict(self._equations.flows)
        for species, amount in zip(network.x, network.amounts(extents), strict=True):
            if amount is not ZERO:
                self._writer.add_flow(name := species.name, factor * amount)
                flows[name] = flows.get(name, ZERO) + factor * amount * self._factor(name)
        self._equations = replace(self._equations, flows=flows)

    def _rules(self, block: list[str]) -> _Iteration:
        """Newton's method, damped so that it stays on its way to the root that the start belongs to."""
        writer, equations = self._writer, self._equations
        x, residuals = [symbol(name) for name in block], [self._residuals[name] for name in block]
        solve = _rotate(jacobian(residuals, x))
        correction = solve(residuals)
        misfit = _relative(residuals, [_magnitude(residual, x) + _TINY for residual in residuals])

        def at(values: Vector, roots: Iterable[Expr]) -> Vector:
            return substitute(roots, dict(zip(x, values, strict=True)))

        # The solver moves estimates, and two steps of Newton's method take its error out of them.
        estimates = [writer.variable(f"estimate_{name}") for name in block]
        rates = [-rate for rate in solve(derivative(residuals, self._rates_besides(block, residuals)))]
        better = _plus(estimates, at(estimates, correction), -1)
        best = _plus(better, at(better, correction), -1)
        for name, estimate, rate, value in zip(block, estimates, rates, best, strict=True):
            writer.assign_initially(estimate.name, _guess(equations, name))
            writer.write(writer.model.createRateRule(), rate, estimate.name)
            writer.determine(name, _select(apply("eq", self.phase, _RUNNING), value, estimate))
        self._equations = replace(equations, rates=equations.rates | dict(zip(block, rates, strict=True)))

        pace, error, change, restarts = map(writer.variable, ("pace", "error", "change", "restarts"))
        trials, copies = [writer.variable(f"trial_{name}") for name in block], [self._copies[s] for s in x]
        lowest = _select(apply("eq", self._started, 1), -math.inf, 0)
        ends = [
            apply("max", end, lowest) if name in equations.species else end
            for name, end in zip(block, _plus(x, correction, -pace), strict=True)
        ]
        scales = [
            _abs(s) + _abs(end) + 1e-3 * _norm(correction) + _TINY for s, end in zip(x, ends, strict=True)
        ]
        bend = _relative(_plus(solve(at(ends, residuals)), correction, pace - 1), scales)
        attempt = dict(zip(trials, ends, strict=True)) | {
            error: bend / (0.5 * pace * _relative(correction, scales)),
            change: misfit,
        }
        # From a start that leads nowhere, it tries 0, 1, 0.1, 10 and so on, with either sign. After mere
        # drift it does not: the root has ended, and any other is no continuation of it. The exception is a
        # root that leaves 0 at infinite speed, as that of x^3 = time does.
        may_restart = apply("or", apply("eq", self.phase, _JUMPED), apply("lt", _norm(estimates), 1e-20))
        is_good, is_root = _is_below(error, 1), _is_below(change, 1e-12)
        is_stuck = _all([apply("lt", pace, 1e-14), apply("le", 0, restarts), apply("not", is_root)])
        decade = apply("ceil", apply("floor", restarts / 2) / 2) * apply(
            "cos", math.pi * apply("floor", restarts / 2)
        )
        sign = apply("cos", math.pi * restarts)
        judge = {
            pace: _select(is_stuck, 1, _select(is_good, apply("min", 4 * pace, 1), pace / 8)),
            restarts: _select(is_stuck, restarts + 1, restarts),
        }
        for index, (name, z, trial) in enumerate(zip(block, copies, trials, strict=True)):
            fresh = number(10) ** decade * (1 + index / math.pi) * (1 if name in equations.species else sign)
            fresh = _select(apply("and", apply("eq", restarts, 0), apply("lt", _abs(z), 1e-10)), 0, fresh)
            judge[z] = _select(is_root, z, _select(is_stuck, fresh, _select(is_good, trial, z)))
        return _Iteration(
            drifted=apply("not", _is_below(at(better, [misfit])[0], 1e-6)),
            begin=dict(zip(copies, estimates, strict=True))
            | {pace: ONE, restarts: _select(may_restart, 0, -1)},
            attempt=self._on_copies(attempt),
            judge=judge,
            converged=is_root,
            finish=dict(zip(estimates, copies, strict=True)),
        )

    def _wait_for_first_solution(self, rules: Mapping[str, Expr]) -> dict[Expr, Expr]:
        """Algebraic rules hold from the very start, so no trigger or initial value may rest on a guess.

        Returns what the ids with such an initial assignment become when an iteration finishes.
        """
        writer, equations = self._writer, self._equations
        is_started = apply("eq", self._started, 1)
        events = [
            x for x in writer.model.getListOfEvents() if x.isSetTrigger() and x.getTrigger().isSetMath()
        ]
        for event, stated in zip(events, equations.events, strict=True) if rules else ():
            writer.write(event.getTrigger(), _select(is_started, stated.trigger, stated.initially_true))

        start = equations.at_start({name: symbol(name) for name in rules})
        late = [name for name in equations.initial if name not in rules and symbols(start[name])]
        delayed = [x.args[0] for x in walk(stated_math(equations)) if x.op == "delay"]
        if needed := {*rules, *late}.intersection(symbols(*equations.with_rules(delayed))):
            raise Unsupported(f"A delay reads {listing(sorted(needed))} from before the start.")
        sizes = [species.getCompartment() for species in writer.model.getListOfSpecies()]
        read = {*self._residuals, *symbols(*self._residuals.values(), *self._units.values())}
        if needed := read.intersection(late) | {*rules, *late}.intersection(
            symbols(*equations.with_rules(map(symbol, sizes)))
        ):
            raise Unsupported(f"The initial value of {listing(sorted(needed))} is needed before they are.")
        choices = {}
        for name in late:
            element(writer.model, name).setConstant(False)
            self.given[name] = (flag := writer.variable(f"given_{name}")).name
            is_kept = apply("or", is_started, apply("eq", flag, 1))
            choices[name] = _select(is_kept, symbol(f"@{name}"), equations.initial[name])
        values = equations.resolve(equations.rules | choices, {x: self._copies[symbol(x)] for x in rules})
        present = {symbol(f"@{name}"): symbol(name) for name in late}
        return {symbol(name): substitute([values[name]], present)[0] for name in late}

    def _refuse_rates_of(self, stated: Mapping[str, Expr]) -> None:
        """Rates that keep a residual at 0 are computed from all other rates, so those cannot read them."""
        equations = self._equations
        causes = equations.influences([*stated, *symbols(*stated.values())])
        formulas = [x for name, x in (equations.rules | equations.rates).items() if name in causes]
        targets = [x.args[0] for x in walk([*formulas, *stated.values()]) if x.op == "rate"]
        if needed := stated.keys() & symbols(*equations.with_rules(targets)):
            raise Unsupported(f"They depend on rateOf({min(needed)}), which depends on them.")

    def _rates_besides(self, block: list[str], residuals: Vector) -> dict[Expr, Expr]:
        others = [name for name in symbols(*residuals) if name not in block]
        rates = {symbol(name): self._rate_of(name) for name in others}
        return {TIME: ONE} | {x: rate for x, rate in rates.items() if rate is not ZERO}

    def _rate_of(self, name: str) -> Expr:
        rate = self._equations.rate_of(name)
        return ZERO if rate.op == "div" and rate.args[0] is ZERO else rate

    def _factor(self, name: str) -> Expr:
        model = self._writer.model
        factor = model.getSpecies(name).getConversionFactor() or model.getConversionFactor()
        return symbol(factor) if factor else ONE

    def _unit(self, name: str) -> Expr:
        """What one reaction event adds to the species' id."""
        size = self._equations.compartments.get(name)
        return self._equations.with_rules([self._factor(name) / (symbol(size) if size else 1)])[0]

    def _on_copies(self, assignments: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
        return dict(zip(assignments, substitute(assignments.values(), self._copies), strict=True))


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
                row, link = _sparse_plus(row, reduced, -share), _sparse_plus(link, combination, share)
                row.pop(reaction, None)
        if pivot := next((reaction for reaction, entry in row.items() if not is_zero(entry)), None):
            own = {len(free): ONE}
            pivots.append((pivot, row, _sparse_plus(own, link, -ONE)))
            free.append(index)
            link = own
        else:
            left += _norm(row.values())
        links[index] = link
    return free, links, _is_below(left, 1e-9)


def _eliminate(matrix: list[dict[int, Expr]], shift: Expr) -> Solver:
    """Solves with (shift - matrix). The diagonal of a reaction network's Jacobian makes good pivots."""
    rows = {k: _sparse_plus({k: shift}, row, -ONE) for k, row in enumerate(matrix)}
    steps = []
    while rows:
        heights = Counter(column for row in rows.values() for column in row)
        k = min(rows, key=lambda k: (len(rows[k]) - 1) * (heights[k] - 1))  # the least fill, after Markowitz
        row = rows.pop(k)
        pivot = row.pop(k)
        shares = {i: other.pop(k) / pivot for i, other in rows.items() if k in other}
        rows |= {i: _sparse_plus(rows[i], row, -share) for i, share in shares.items()}
        steps.append((k, pivot, row, shares))

    def solve(right: Vector) -> Vector:
        values = list(right)
        for k, _, _, shares in steps:
            for i, share in shares.items():
                values[i] -= share * values[k]
        for k, pivot, row, _ in reversed(steps):
            rest = values[k] - _total(entry * values[j] for j, entry in row.items())
            values[k] = ZERO if rest is ZERO else rest / pivot
        return values

    return solve


def _rotate(matrix: list[dict[int, Expr]]) -> Solver:
    """Givens rotations need no choice of pivots, which would be a switch. A singular direction gets 0."""

    def solve(right: Vector) -> Vector:
        count = len(matrix)
        rows = [row | {count: value} for row, value in zip(matrix, right, strict=True)]
        for k in range(count):
            for i in (i for i in range(k + 1, count) if k in rows[i]):
                a, b = rows[k].get(k, ZERO) + _TINY, rows[i][k]
                length = (a * a + b * b) ** 0.5
                rows[k], rows[i] = (
                    _sparse_plus(_sparse_plus({}, rows[k], c / length), rows[i], s / length)
                    for c, s in ((a, b), (-b, a))
                )
        values = [ZERO] * count
        for k, row in reversed(list(enumerate(rows))):
            known = _total(row[j] * values[j] for j in row if k < j < count)
            pivot = row.get(k, ZERO)
            values[k] = (row.get(count, ZERO) - known) * pivot / (pivot * pivot + _TINY)
        return values

    return solve


def _magnitude(root: Expr, unknowns: Vector) -> Expr:
    """The size that the rounding error of `root` is a share of."""
    varying = dependents([root], unknowns.__contains__)
    sizes: dict[Expr, Expr] = {}
    for node in walk([root], stop=lambda node: node not in varying):
        operands = dict.fromkeys(node.args if node in varying else ())
        slopes = {x: derivative([node], {y: ONE if y is x else ZERO for y in operands})[0] for x in operands}
        sizes[node] = _abs(node) + _total(
            _abs(slope) * sizes[x] for x, slope in slopes.items() if x in varying
        )
    return sizes[root]


def _is_below(value: Expr, limit: float) -> Expr:
    """False for NaN, which RoadRunner finds to be both less and greater than any number."""
    return apply("and", apply("lt", value, limit), apply("not", apply("lt", limit, value)))


def _shared(roots: Vector) -> set[Expr]:
    """The numerical parts that occur more than once, and are worth a name."""
    uses = Counter([*roots, *(x for node in walk(roots) for x in node.args)])
    repeated = (node for node, count in uses.items() if count > 1 and node.op not in (*COMPARISONS, *LOGICAL))
    return {node for node in repeated if any(x.args for x in node.args)}


def _plus(a: Vector, b: Vector, factor: Expr | float = 1) -> Vector:
    return [x + factor * y for x, y in zip(a, b, strict=True)]


def _sparse_plus(a: Mapping[Key, Expr], b: Mapping[Key, Expr], factor: Expr) -> dict[Key, Expr]:
    sums = {key: a.get(key, ZERO) + factor * b.get(key, ZERO) for key in {**a, **b}}
    return {key: value for key, value in sums.items() if value is not ZERO}


def _relative(values: Vector, scales: Vector) -> Expr:
    return _norm(value / scale for value, scale in zip(values, scales, strict=True))


def _norm(values: Iterable[Expr]) -> Expr:
    return _total(map(_abs, values))


def _total(terms: Iterable[Expr]) -> Expr:
    return apply("add", *terms)


_abs, _select = partial(apply, "abs"), partial(apply, "select")
_all, _any = (partial(reduce, partial(apply, op)) for op in ("and", "or"))
