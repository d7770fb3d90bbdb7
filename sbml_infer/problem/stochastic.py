"""A problem whose reactions happen one at a time, at random."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.stochastic import MOST_IN_ABC, StochasticEngine
from sbml_infer.errors import Error
from sbml_infer.problem.description import Description
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space


@dataclass(frozen=True, eq=False)
class Stochastic:
    """This reads a problem's amounts as numbers of molecules and its rate laws as propensities.

    Each simulated data set is one run of each experiment. There is no likelihood, so only ABC applies.
    """

    problem: Problem

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise Error(f"Stochastic takes a Problem, not a {type(self.problem).__name__}.")
        if self.problem.description.population:
            raise not_for_individuals("Stochastic", "Leave out individuals= and vary=.")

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

    @cached_property
    def engine(self) -> StochasticEngine:
        return StochasticEngine(self.problem.task, self.space.typical, self.problem.settings[0], MOST_IN_ABC)

    def generate(self, theta: Floats, rng: np.random.Generator, noise: bool) -> tuple[Floats, Floats]:
        moments = self.problem.measurement.moments(theta, self.engine.solve(theta, rng).values)
        return self.problem.likelihood.generate(*moments, rng, noise)
