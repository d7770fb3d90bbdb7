"""A problem whose reactions happen one at a time, at random."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.auto import Tally
from sbml_infer.engines.task import Engine, Solution, Status, Task
from sbml_infer.errors import Error
from sbml_infer.problem.description import Description
from sbml_infer.problem.likelihood import Likelihood
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

MOST_REACTIONS = 2_000_000  # in one run: beyond this, the many runs of ABC would take days


@dataclass(frozen=True, eq=False)
class Stochastic:
    """The same model, priors and data, with amounts as numbers of molecules and rate laws as propensities.

    Each simulated data set is one run of each experiment. There is no likelihood, so only ABC applies.
    """

    problem: Problem

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise Error(f"Stochastic takes a Problem, not a {type(self.problem).__name__}.")

    def __reduce__(self) -> tuple:
        return Stochastic, (self.problem,)

    @property
    def description(self) -> Description:
        return self.problem.description

    @property
    def space(self) -> Space:
        return self.problem.space

    @property
    def measured(self) -> Floats:
        return self.problem.measured

    @property
    def likelihood(self) -> Likelihood:
        """That of the measurement noise, given one run."""
        return self.problem.likelihood

    @cached_property
    def engine(self) -> StochasticEngine:
        return StochasticEngine(self.problem.task)

    def generate(self, theta: Floats, rng: np.random.Generator, noise: bool) -> tuple[Floats, Floats]:
        moments = self.problem.measurement.moments(theta, self.engine.solve(theta, rng).values)
        return self.likelihood.generate(*moments, rng, noise)


class StochasticEngine:
    """Counts its solves, and lets a run put RoadRunner in processes of its own, as `AutoEngine` does."""

    name, reason = "roadrunner", "the model is read as stochastic, by Gillespie's method"

    def __init__(self, task: Task) -> None:
        self.task, self.tally, self.threads = task, Tally(), 1
        self.build_reference: Callable[[], Engine] = partial(_Seeded, task)
        self.reference = self.build_reference()
        self._lock = threading.Lock()

    def solve(self, theta: Floats, rng: np.random.Generator) -> Solution:
        solution = self.reference.solve(np.column_stack([theta, rng.integers(2**32, size=len(theta))]))
        with self._lock:
            self.tally.rows += len(theta)
            self.tally.failures.update(map(Status, solution.status[solution.status != 0]))
        return solution


class _Seeded:
    """Gillespie's method as an `Engine`: a column after the parameters holds each row's seed."""

    name = "gillespie"

    def __init__(self, task: Task) -> None:
        from sbml_infer.engines.roadrunner.gillespie import GillespieEngine

        self._engine, self._size = GillespieEngine(task, MOST_REACTIONS), len(task.parameters)

    def solve(self, theta: Floats) -> Solution:
        # A row that only times the solver comes without a seed.
        return self._engine.solve(theta[:, : self._size], theta[:, self._size :].sum(axis=1).astype(np.int64))
