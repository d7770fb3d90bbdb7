"""Changes at the very start of an experiment, which PEtab cannot tell from its initial conditions."""

from __future__ import annotations

from dataclasses import replace

from sbml_infer.engines.task import Period
from sbml_infer.model.expression import TIME, has_operation, number, symbol
from sbml_infer.model.usage import stated_math
from sbml_infer.problem.description import Description, substituted
from sbml_infer.problem.interventions import current

INSTANT = 1e-9


def with_distinct_starts(description: Description) -> Description:
    """The same problem, in which no experiment has two periods with one start.

    The two become one, unless something can tell that the first was there: an event, a delay, or the amounts
    in a compartment. Then the second, and what is measured at its start, come an instant later.
    """
    model, experiments, points = description.model, dict(description.experiments), description.measurements
    equations = model.equations
    remembers = model.explicit or equations.events or has_operation(stated_math(equations), "delay")
    for label, periods in description.experiments.items():
        if len(periods) < 2 or periods[0].start != periods[1].start:
            continue
        first, second, *later = periods
        if remembers or second.changes.keys() & equations.compartments.values():
            # A dose that follows a sample at the start is itself an instant late.
            start = first.start + INSTANT * max(abs(first.start), 1) / 2
            experiments[label] = (first, Period(start, second.changes), *later)
            is_then = (points["experiment"] == label) & (points["time"] == first.start)
            points = points.assign(time=points["time"].mask(is_then, start))
        else:
            experiments[label] = (_merged(description, first, second), *later)
    return replace(description, experiments=experiments, measurements=points)


def _merged(description: Description, first: Period, second: Period) -> Period:
    equations, given = description.model.equations, {name: symbol(name) for name in description.given_ids}
    plain = {symbol(name): value for name, value in equations.at_start(given).items()}
    stated = substituted(first.changes, plain)
    before = equations.at_start(given | stated)
    now = {current(name): value for name, value in before.items()}
    now |= {symbol(name): value for name, value in before.items() if name not in given}
    changes = substituted(second.changes, now)
    # Initial assignments would follow the changes, which they did not.
    after = equations.at_start(given | stated | changes)
    kept = {name: before[name] for name in equations.initial if after[name] is not before[name]}
    return Period(first.start, substituted(stated | kept | changes, {TIME: number(first.start)}))
