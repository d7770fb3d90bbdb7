"""Divides a description into what needs a solver and what does not.

An engine computes only the parts of observables that involve the model's state. Scale, offset and noise
parameters stay above it, so changing them costs no solve.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Ints, group
from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.errors import Error
from sbml_infer.model.expression import (
    Expr,
    apply,
    dependents,
    has_operation,
    number,
    substitute,
    symbol,
    symbols,
    walk,
)
from sbml_infer.model.model import Model
from sbml_infer.model.settable import refuse_computed
from sbml_infer.problem.description import Description, clock_at_start, substituted
from sbml_infer.problem.interventions import current_ids
from sbml_infer.problem.population import Population

# These prefixes keep symbols apart from any id of a model.
PARAMETER, OUTPUT, OVERRIDE, EFFECT = "$", "@", "#", "~"


@dataclass(frozen=True)
class Binding:
    task: Task
    # Each observable's formula and noise, over "$id" (an estimated parameter), "@i" (the task's i-th output)
    # "#i" (the measurement's i-th override) and "~i" (the i-th effect of its individual).
    formulas: dict[str, tuple[Expr, Expr]]
    experiment: Ints  # of each measurement
    time: Ints  # of each measurement, as an index into a solution
    affects: Bools  # (experiments, parameters): whether the parameter can change the experiment's outputs
    individuals: list[str]  # in the order of the task's effects
    individual: Ints  # of each measurement

    def holding(self, values: Mapping[str, float]) -> Binding:
        """With numbers for some of the task's parameters. The outputs and formulas stay as they are."""
        numbers = {symbol(PARAMETER + name): number(value) for name, value in values.items()}
        free = [i for i, name in enumerate(self.task.parameters) if symbol(name) not in numbers]
        experiments = tuple(
            Experiment(tuple(Period(p.start, substituted(p.changes, numbers)) for p in e.periods), e.times)
            for e in self.task.experiments
        )
        parameters = tuple(self.task.parameters[i] for i in free)
        task = replace(self.task, parameters=parameters, experiments=experiments)
        return replace(self, task=task, affects=self.affects[:, free])


def bind(description: Description) -> Binding:
    description = description.with_clock_switch()
    values = {name: number(value) for name, value in description.fixed.items()}
    values |= {p.id: symbol(PARAMETER + p.id) for p in description.parameters}
    table = description.measurements
    experiment, names = table["experiment"].factorize()
    measured_at = table["time"].to_numpy(float)
    time = np.empty(len(table), np.int64)
    experiments: list[Experiment] = []
    population = description.population or Population({}, ())
    owners, individuals = pd.Index(population.of(names)).factorize()
    kinds, offset = range(len(population.effects)), 0
    effects = [[f"{PARAMETER}{EFFECT}{kind} {i}" for kind in kinds] for i in range(len(individuals))]
    for name, owner, rows in zip(names, owners, group(experiment), strict=True):
        times, index = np.unique(measured_at[rows], return_inverse=True)
        time[rows] = offset + index
        offset += len(times)
        own = population.moved(values, [symbol(x) for x in effects[owner]])
        periods = bound_periods(description.model, description.experiments[name], own)
        experiments.append(Experiment(periods, times))

    outputs: dict[Expr, int] = {}
    values = population.moved(values, [symbol(f"{EFFECT}{kind}") for kind in kinds])
    formulas = _formulas(description, table["observable"].unique(), values, outputs)
    parameters = tuple(PARAMETER + p.id for p in description.parameters)
    etas = [name for own in effects for name in own]
    task = Task(description.model, (*parameters, *etas), tuple(experiments), tuple(outputs), len(etas))
    return Binding(task, formulas, experiment, time, _affects(task), list(individuals), owners[experiment])


def bound_periods(model: Model, periods: tuple[Period, ...], values: dict[str, Expr]) -> tuple[Period, ...]:
    """The periods of a description as those of a task, in which its parameters have these `values`."""
    equations = model.equations
    meanings = {symbol(name): value for name, value in values.items()}
    read = current_ids(value for period in periods for value in period.changes.values())
    meanings |= {node: symbol(name) for node, name in read.items()}
    first, *later = (Period(p.start, substituted(p.changes, meanings)) for p in periods or (Period(),))
    refuse_computed(model, [*values, *(name for period in periods for name in period.changes)])
    defaults = {name: value for name, value in values.items() if name in equations.initial}
    changes = first.changes
    if any(not name.startswith(PARAMETER) for name in symbols(*changes.values())):
        changes = substituted(changes, {symbol(name): x for name, x in equations.at_start(defaults).items()})
    changes = substituted(changes, clock_at_start(first))
    return Period(first.start, defaults | changes), *later


def _formulas(
    description: Description, used: Iterable[str], values: dict[str, Expr], outputs: dict[Expr, int]
) -> dict[str, tuple[Expr, Expr]]:
    equations = description.model.equations
    changed = description.changed_ids
    changed |= {name for name, size in equations.compartments.items() if size in changed}
    changed |= set(equations.evolving)
    meanings = {
        symbol(n): value for n, value in values.items() if n not in changed or n not in equations.initial
    }

    # Models often hold their observables as rules. Opening those frees their scale parameters too.
    passive = {p.id for p in description.parameters} - equations.influences(equations.evolving)
    if passive & set(equations.initial):
        for name, rule in equations.expanded_rules.items():
            if passive.intersection(symbols(rule)) and not has_operation([rule], "delay"):
                [meanings[symbol(name)]] = substitute([rule], meanings)

    formulas = {}
    for name in used:
        observable = description.observables[name]
        overrides = {symbol(p): symbol(f"{OVERRIDE}{i}") for i, p in enumerate(observable.placeholders)}
        noise = observable.noise if observable.family.has_width else number(1)
        # Only a solver can look back, or take a rate, so those terms keep to the model's own ids.
        whole = {node: node for node in walk([observable.formula, noise]) if node.op in ("delay", "rate")}
        for stranger in set(symbols(*whole)).difference(equations.ids):
            raise Error(
                f"'{name}' has '{stranger}' inside delay or rateOf. Make it a parameter of the model."
            )
        both = substitute([observable.formula, noise], meanings | overrides | whole)
        formulas[name] = _split(both[0], outputs), _split(both[1], outputs)
    return formulas


def _split(root: Expr, outputs: dict[Expr, int]) -> Expr:
    """Replace the largest parts that are free of parameters and overrides by outputs."""
    upper = dependents([root], lambda node: node.name.startswith((PARAMETER, OVERRIDE, EFFECT)))

    def visit(node: Expr) -> Expr:
        if node not in upper:
            return (
                node if node.op == "number" else symbol(f"{OUTPUT}{outputs.setdefault(node, len(outputs))}")
            )
        args = node.args
        if node.op in ("add", "mul"):
            args = (*(x for x in args if x in upper), apply(node.op, *(x for x in args if x not in upper)))
        return apply(node.op, *map(visit, args)) if args else node

    return visit(root)


def _affects(task: Task) -> Bools:
    read_later = [
        value for e in task.experiments for period in e.periods[1:] for value in period.changes.values()
    ]
    relevant = task.model.equations.influences(symbols(*task.outputs, *read_later))
    parameters = task.parameters[: len(task.parameters) - task.effects]
    affects = np.zeros((len(task.experiments), len(parameters)), bool)
    for row, experiment in zip(affects, task.experiments, strict=True):
        used = set(
            symbols(*(x for p in experiment.periods for name, x in p.changes.items() if name in relevant))
        )
        row[:] = [name in used for name in parameters]
    return affects
