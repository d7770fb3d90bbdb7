"""The events that iterate all blocks of unknowns to their roots, in order, within one instant."""

from __future__ import annotations

import math
from collections.abc import Mapping

from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.algebraic import blocks
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import (
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    has_operation,
    number,
    symbol,
    symbols,
    walk,
)
from sbml_infer.model.implicit.algebra import all_of, any_of, select, sum_of
from sbml_infer.model.implicit.iteration import Iteration, Phase, Unknowns
from sbml_infer.model.implicit.reactions import event_unit, settle
from sbml_infer.model.implicit.rules import newton, wait_for_first_solution
from sbml_infer.model.implicit.writer import Writer

MAX_EVENTS = 9000  # in one iteration, after which its ids are NaN. RoadRunner gives up at 10,000


def add_cascade(
    writer: Writer, rules: dict[str, Expr], stoichiometry: dict[str, dict[str, Expr]]
) -> tuple[str, dict[str, str]]:
    """Returns the id of the cascade's phase, and the flags for the initial assignments that it replaces."""
    flows = {name: sum_of(x * symbol(r) for r, x in row.items()) for name, row in stoichiometry.items()}
    unknowns = Unknowns(writer, rules | flows)
    _refuse_rates_of(unknowns.equations, rules | flows)

    causes = {name: symbols(residual) for name, residual in unknowns.residuals.items()}
    units = {name: event_unit(unknowns, name) for name in flows}
    neighbours = {
        name: [other for other in flows if row.keys() & stoichiometry[other].keys()]
        for name, row in stoichiometry.items()
    }
    for name in flows:
        causes[name] += [*symbols(units[name]), *neighbours[name]]
    for name in flows:  # reactions that see each other's species settle together
        for other in flows.keys() & causes[name]:
            causes[other].append(name)

    restated, given = wait_for_first_solution(unknowns, rules, units.values())
    iterations = []
    for block in blocks(causes):
        if flows.keys() & block and rules.keys() & block:
            raise Unsupported(f"Both kinds determine {listing(block)} together.")
        if has_operation([unknowns.residuals[name] for name in block], "delay"):
            raise Unsupported(f"Those that determine {listing(block)} contain a delay.")
        iteration = settle(unknowns, block, stoichiometry) if block[0] in flows else newton(unknowns, block)
        iterations.append((iteration, block, {x for name in block for x in causes[name]} - set(block)))
    _add_events(unknowns, iterations, restated)
    return unknowns.phase.name, given


def _add_events(
    unknowns: Unknowns, iterations: list[tuple[Iteration, list[str], set[str]]], restated: dict[Expr, Expr]
) -> None:
    """`iterations` come with the ids that they determine, and those that they read."""
    writer, phase = unknowns.writer, unknowns.phase
    for event in writer.model.getListOfEvents():
        writer.assign_in(event, phase.name, Phase.JUMPED)
    steps = writer.variable("steps")
    begin, attempt = {phase: Phase.TRYING, steps: ZERO, unknowns.last: TIME}, {steps: steps + 1}
    judge: dict[Expr, Expr] = {}
    finish = dict(restated)
    flags: dict[str, Expr] = {}
    for iteration, block, read in iterations:
        done = writer.variable("done")
        earlier = dict.fromkeys(flag for name, flag in flags.items() if name in read)
        is_due = all_of([apply("eq", done, 0), *(apply("eq", flag, 1) for flag in earlier)])
        flags |= dict.fromkeys(block, done)
        begin |= iteration.begin | {done: ZERO}
        attempt |= iteration.attempt
        updates = iteration.judge | {done: select(iteration.converged, 1, 0)}
        judge |= {x: select(is_due, value, x) for x, value in updates.items()}
        finish |= iteration.finish
    all_done = all_of(apply("eq", judge[flag], 1) for flag in dict.fromkeys(flags.values()))
    stages = writer.in_stages(attempt)
    may_go_on = apply("lt", steps, MAX_EVENTS // (len(stages) + 1))
    judge[phase] = select(all_done, Phase.FINISHED, select(may_go_on, Phase.TRYING, Phase.FAILED))

    def during(*phases: Expr) -> Expr:
        return any_of(apply("eq", phase, x) for x in phases)

    drifted = any_of(iteration.drifted for iteration, _, _ in iterations)
    # RoadRunner drops an event that closely follows others, so a second one asks again a little later.
    for is_time in (ONE, apply("lt", unknowns.last + 1e-6 * (1 + abs(unknowns.last)), TIME)):
        writer.add_event(all_of([during(Phase.RUNNING), is_time, drifted]), {phase: Phase.DRIFTED})
    writer.add_event(during(Phase.JUMPED, Phase.DRIFTED), begin)
    for index, stage in enumerate(stages):
        following = Phase.JUDGING if stage is stages[-1] else Phase.TRYING + index + 1
        writer.add_event(during(Phase.TRYING + index), stage | {phase: following})
    writer.add_event(during(Phase.JUDGING), judge)
    writer.add_event(during(Phase.FINISHED), finish | {phase: Phase.RUNNING, unknowns.started: ONE})
    writer.add_event(during(Phase.FAILED), dict.fromkeys(finish, number(math.nan)))


def _refuse_rates_of(equations: Equations, stated: Mapping[str, Expr]) -> None:
    """Rates that keep a residual at 0 are computed from all other rates, so those cannot read them."""
    causes = equations.influences([*stated, *symbols(*stated.values())])
    formulas = [x for name, x in (equations.rules | equations.rates).items() if name in causes]
    targets = [x.args[0] for x in walk([*formulas, *stated.values()]) if x.op == "rate"]
    if needed := stated.keys() & symbols(*equations.with_rules(targets)):
        raise Unsupported(f"They depend on rateOf({min(needed)}), which depends on them.")
