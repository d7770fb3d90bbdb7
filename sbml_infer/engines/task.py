"""What an engine is asked to do, and what it answers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import Expr, has_operation, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.usage import stated_math


@dataclass(frozen=True)
class Period:
    """A stretch of an experiment, from `start` to the next period. From -inf, it runs to steady state.

    In the first period, `changes` replace initial values (and initial assignments) of the model, and may
    mention only the task's parameters. In later periods they act on the running system, all at once, and may
    also mention the model's ids, with the values that these had just before. A changed compartment keeps the
    amounts in it. The clock of a period that runs to steady state starts at 0.
    """

    start: float = 0.0
    changes: Mapping[str, Expr] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Experiment:
    periods: tuple[Period, ...]
    times: Floats  # increasing, none before the first finite start; a last one of inf is the steady state

    def spans(self) -> list[tuple[Period, float, slice]]:
        """Each period, the next one's start (or inf), and its slice of the times.

        Periods that start after the last time are left out.
        """
        last = self.times.max(initial=-math.inf)
        periods = [p for i, p in enumerate(self.periods) if i == 0 or p.start <= last]
        ends = [*(period.start for period in periods[1:]), math.inf]
        cuts = [0, *np.searchsorted(self.times, ends[:-1]).tolist(), len(self.times)]
        return list(zip(periods, ends, map(slice, cuts, cuts[1:]), strict=False))


@dataclass(frozen=True, eq=False)
class Task:
    """Compute `outputs` at the times of each experiment, for any values of the parameters.

    Parameters are symbols of their own, not ids of the model: they act only through the periods' changes.
    Outputs mention the model's ids and time. An output at the start of a period sees that period's changes.
    """

    model: Model
    parameters: tuple[str, ...]
    experiments: tuple[Experiment, ...]
    outputs: tuple[Expr, ...]
    # So many of the last parameters are individuals' effects. Each belongs to a few of many experiments, so
    # one of those that fails then leaves the values of the others.
    effects: int = 0
    # No engine knows fast reactions or algebraic rules, so a task holds its model's explicit form, and the
    # fields above are translated to that. These two stay as they were given.
    stated_experiments: tuple[Experiment, ...] = field(init=False)
    stated_outputs: tuple[Expr, ...] = field(init=False)

    def __post_init__(self) -> None:
        vars(self).update(stated_experiments=self.experiments, stated_outputs=self.outputs)
        if self.model.explicit:
            model, translation = self.model.explicit

            def translated(experiment: Experiment) -> Experiment:
                periods = enumerate(experiment.periods)
                own = (Period(p.start, translation.changes(p.changes, not i)) for i, p in periods)
                return Experiment(tuple(own), experiment.times)

            experiments, outputs = map(translated, self.experiments), translation.formulas(self.outputs)
            vars(self).update(model=model, experiments=tuple(experiments), outputs=tuple(outputs))

    @cached_property
    def offsets(self) -> Ints:
        """Where each experiment's times start in a solution, and where the last one's end."""
        return np.cumsum([0, *(len(experiment.times) for experiment in self.experiments)])

    @cached_property
    def parameter_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.parameters)}

    def filled(self, theta: Floats) -> Floats:
        """Rows that leave out the effects are those of typical individuals, whose effects are 0."""
        if not self.effects or theta.shape[-1] == len(self.parameters):
            return theta
        return np.concatenate([theta, np.zeros((*theta.shape[:-1], self.effects))], axis=-1)

    def with_state(self) -> Task:
        """The task that also takes the model's evolving ids at the start, after its own parameters, and
        reports them, after its own outputs. With a span for each row, that solves a trajectory in parts."""
        names = self.model.equations.evolving
        given = {name: symbol(f"$state {name}") for name in names}
        experiments = tuple(
            Experiment((Period(first.start, {**first.changes, **given}), *later), experiment.times)
            for experiment in self.experiments
            for first, *later in [experiment.periods]
        )
        parameters = (*self.parameters, *symbols(*given.values()))
        outputs = (*self.outputs, *map(symbol, names))
        return replace(self, parameters=parameters, experiments=experiments, outputs=outputs)

    def require_values(self) -> None:
        """Refuse if something that matters has no value, in the file or in every experiment."""
        given = [set(experiment.periods[0].changes) for experiment in self.experiments]
        self.model.require_values(set.intersection(*given) if given else (), self.outputs)

    def require_spans(self) -> None:
        """Refuse unless a state and a time are all that a row needs to go on from."""
        if any(len(e.periods) > 1 or e.periods[0].start == -math.inf for e in self.experiments):
            raise Unsupported(
                "An experiment with several periods or an equilibration cannot be solved in parts."
            )
        if self.model.iterates or has_operation([*stated_math(self.model.equations), *self.outputs], "delay"):
            raise Unsupported(
                "A model with delays, fast reactions or non-linear algebraic rules cannot be solved in parts."
            )


class Status(IntEnum):
    SOLVED = 0
    DIVERGED = 1
    TOO_MANY_STEPS = 2
    NO_STEADY_STATE = 3
    CRASHED = 4
    STALLED = 5

    @property
    def explanation(self) -> str:
        return (
            "it was solved",
            "the solution blew up or became undefined; look for a division by zero or a missing value",
            "the solver ran out of steps; look for a switch that chatters or a very fast oscillation",
            "the system did not reach a steady state",
            "the solver crashed or hung",
            "the solver could not go on; look for an undefined value, a negative lag or a flood of events",
        )[self]


@dataclass(frozen=True)
class Solution:
    values: Floats  # (rows, times of all experiments, outputs); NaN in rows that failed
    status: Ints  # (rows,)
    # (rows, experiments). Rows with equal fingerprints took the same steps, so their difference is free of
    # solver noise. None where the engine cannot tell, or the rows are not for differences.
    fingerprints: Floats | None = None
    steps: Floats | None = None  # (rows,): about how many a period took

    def __getitem__(self, rows: slice | Ints) -> Solution:
        fingerprints = None if self.fingerprints is None else self.fingerprints[rows]
        steps = None if self.steps is None else self.steps[rows]
        return Solution(self.values[rows], self.status[rows], fingerprints, steps)

    def put(self, rows: Ints, other: Solution) -> None:
        """Replace these rows by those of `other`."""
        self.values[rows], self.status[rows] = other.values, other.status
        if self.steps is not None and other.steps is not None:
            self.steps[rows] = other.steps
        if self.fingerprints is not None:
            self.fingerprints[rows] = np.nan if other.fingerprints is None else other.fingerprints

    def same_steps(self, other: Solution, rows: Ints) -> Bools:
        """For each row and experiment, whether it was solved with the steps of `other`'s `rows`."""
        assert self.fingerprints is not None and other.fingerprints is not None
        return (self.fingerprints == other.fingerprints[rows]) & (self.status == 0)[:, None]


@dataclass(frozen=True)
class Rows:
    """What differs between the rows of one call."""

    theta: Floats
    seeds: Ints | None = None  # below 2**32, for an engine that draws random numbers
    # (rows, 2): each row's own start and end, in place of the experiments'. An output time outside them sees
    # the nearer of the two. See `Task.with_state`.
    spans: Floats | None = None
    for_differences: bool = False  # asks for steps that vary smoothly from row to row
    # (rows, times, outputs, 2): an offset and a slope for each output. Once the squares of these lines add up
    # to over 1, a random run is of no more interest, and may stand still from there on.
    misses: Floats | None = None

    def __len__(self) -> int:
        return len(self.theta)

    def __getitem__(self, rows: slice | Ints) -> Rows:
        own: dict[str, Any] = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **own)


class Engine(Protocol):
    """Built as `Engine(task)`, which raises `Unsupported` for a model that it cannot solve."""

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        """A row never depends on another, nor on earlier calls."""
        ...
