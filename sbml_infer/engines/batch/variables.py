"""What a kernel stores of a model, and how periods and events change it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.task import Task
from sbml_infer.errors import Unsupported
from sbml_infer.model.equations import Event
from sbml_infer.model.expression import ONE, ZERO, Expr, substitute, symbol, walk


class Variables:
    """They are the `states`, which each step moves, and values that are held between stops.

    A species' variable is its amount, so that it needs no care when its compartment changes.
    """

    outputs: list[Expr]
    next_stop: Expr  # the next time at which the model switches something

    def __init__(self, task: Task, periods: Periods) -> None:
        task.require_values()
        self._equations = equations = task.model.equations
        self.parameters = [symbol(name) for name in task.parameters[: periods.shared]]
        self._assigned = assigned = {
            *periods.changed(later=True),
            *(name for event in equations.events for name in event.assignments),
        }
        self._refuse_events(assigned)
        resized = {*assigned, *equations.rates, *equations.rules}
        self._sizes = {
            name: size
            for name, size in equations.compartments.items()
            if name in equations.flows
            or (size in resized and name in equations.initial and name not in equations.rates)
        }

        chosen = {
            name: periods.choice(name, equations.initial[name], later=False)
            for name in periods.changed(later=False)
        }
        self._start = start = equations.resolve({**equations.initial, **equations.rules, **chosen}, {})
        stored = {name: start[name] * start.get(self._sizes.get(name, ""), ONE) for name in equations.initial}
        self._moving = moving = [
            name for name in stored if name in equations.flows or name in equations.rates
        ]
        held = [name for name, value in stored.items() if name in assigned or value.op != "number"]
        self._variables = {name: symbol(f"@stored {name}") for name in moving + held}
        self.states = [self._variables[name] for name in moving] or [symbol("@idle")]  # the stepper needs one
        self.initial = {self.states[0]: ZERO} | {
            variable: stored[name] for name, variable in self._variables.items()
        }

        current = stored | self._variables
        concentrations = {name: current.pop(name) / symbol(size) for name, size in self._sizes.items()}
        self._values = equations.resolve(equations.rules | concentrations, current)
        self._meanings = {symbol(name): value for name, value in self._values.items()}
        self.resumed = self._resumed(periods)
        self.events = [self._event(event) for event in equations.events]
        self.sides: dict[Expr, Expr] = {}  # the switches whose values are held between stops

    def assignment(self, name: str, value: Expr) -> tuple[Expr, Expr]:
        """The variable that changes when an id takes a value, and what it becomes."""
        return self._variables[name], value * self._values.get(self._sizes.get(name, ""), ONE)

    def _meaning(self, roots: Iterable[Expr]) -> list[Expr]:
        """Expressions over the model's ids, as expressions over the variables."""
        return substitute(map(self._equations.without_rate_of, roots), self._meanings)

    def _resumed(self, periods: Periods) -> dict[Expr, Expr]:
        """The variables that a later period changes. A concentration refers to its compartment's new size."""
        new: dict[Expr, Expr] = {}
        for name in sorted(periods.changed(later=True), key=self._sizes.__contains__):
            variable, size = self.assignment(name, ONE)
            [size] = substitute([size], new)
            new[variable] = periods.choice(name, variable, True, partial(self._amount, size))
        return new

    def _amount(self, size: Expr, value: Expr) -> Expr:
        return self._meaning([value])[0] * size

    def _event(self, event: Event) -> Event:
        trigger, *values = self._meaning([event.trigger, *event.assignments.values()])
        changes = dict(self.assignment(name, ONE) for name in event.assignments)
        if changes.keys() & set(walk(changes.values())):
            raise Unsupported("an event that sets both a concentration and its compartment's size")
        [delay] = self._meaning([event.delay or ZERO])
        assignments = dict(zip(event.assignments, values, strict=True))
        return replace(
            event, trigger=trigger, assignments=assignments, delay=None if delay is ZERO else delay
        )

    def _refuse_events(self, assigned: set[str]) -> None:
        equations = self._equations
        if any(event.priority for event in equations.events):
            raise Unsupported("events with a priority")
        sizes = [size for name, size in equations.compartments.items() if name in equations.rates]
        if assigned & equations.influences(sizes):
            raise Unsupported("a rate rule for a concentration in a compartment that is suddenly resized")
