"""What an engine is asked to do, and what it answers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Protocol

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.model.expression import Expr
from sbml_infer.model.model import Model

# A state is steady once it has moved by less than this share over at least the latter half of a run that has
# lasted STEADY_AFTER or more. Unlike the instantaneous rate, this mean rate is free of stiff rounding noise.
STEADY_CHANGE = 1e-6
STEADY_AFTER = 1e4
STEADY_BEFORE = 1e14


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


@dataclass(frozen=True)
class Tolerances:
    rtol: float
    atol: float
    # Multiplies `atol` for the ids named. Tolerances of concentrations are concentrations.
    scales: Mapping[str, float] = field(default_factory=dict)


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
            "the solver could not go on; look for a value that becomes undefined, or a negative lag",
        )[self]


@dataclass(frozen=True)
class Solution:
    values: Floats  # (rows, times of all experiments, outputs); NaN in rows that failed
    status: Ints  # (rows,)
    # (rows, experiments). Rows with equal fingerprints took the same steps, so their difference
    # is free of solver noise. None where the engine cannot tell.
    fingerprints: Floats | None = None

    def __getitem__(self, rows: slice) -> Solution:
        fingerprints = None if self.fingerprints is None else self.fingerprints[rows]
        return Solution(self.values[rows], self.status[rows], fingerprints)

    def same_steps(self, other: Solution, rows: Ints) -> Bools:
        """For each row and experiment, whether it was solved with the steps of `other`'s `rows`."""
        assert self.fingerprints is not None and other.fingerprints is not None
        return (self.fingerprints == other.fingerprints[rows]) & (self.status == 0)[:, None]


class Engine(Protocol):
    """Built as `Engine(task, tolerances)`, which raises `Unsupported` for a model that it cannot solve."""

    name: str

    def solve(self, theta: Floats) -> Solution:
        """One row for each row of `theta`. A row never depends on another, nor on earlier calls."""
        ...
