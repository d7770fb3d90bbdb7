"""Which of a model's statements a simulation depends on."""

from __future__ import annotations

from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import Expr


def dynamics(equations: Equations) -> list[Expr]:
    """The expressions that drive the model: flows, rate rules and all parts of events."""
    roots = [*equations.flows.values(), *equations.rates.values()]
    for event in equations.events:
        roots += filter(None, [event.trigger, event.delay, event.priority, *event.assignments.values()])
    return roots


def stated_math(equations: Equations) -> list[Expr]:
    return [*equations.initial.values(), *equations.rules.values(), *dynamics(equations)]
