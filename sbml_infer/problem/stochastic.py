"""A problem whose reactions happen one at a time, at random."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sbml_infer.arrays import Floats, Ints, Sums, group
from sbml_infer.engines.stochastic import MOST_IN_ABC, StochasticEngine
from sbml_infer.errors import Error
from sbml_infer.problem.description import Description
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

Miss = Callable[[Floats, Floats], Floats]  # from data and their residuals, linear in each point
FAR = 2.0**60  # beyond any count, as a line through 0 and 1 would magnify its rounding by the count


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

    def generate(
        self, theta: Floats, rng: np.random.Generator, noise: bool, miss: Miss | None = None
    ) -> tuple[Floats, Floats]:
        """A run stands still once it is certain that its `miss` will have a norm above 1."""
        lines = (
            partial(self._lines, theta, rng, noise, miss) if miss and self._linear_cells.max() >= 0 else None
        )
        return self._measured(theta, self.engine.solve(theta, rng, lines).values, rng, noise)

    def _measured(
        self, theta: Floats, outputs: Floats, rng: np.random.Generator, noise: bool
    ) -> tuple[Floats, Floats]:
        return self.problem.likelihood.generate(*self.problem.measurement.moments(theta, outputs), rng, noise)

    def _lines(self, theta: Floats, rng: np.random.Generator, noise: bool, miss: Miss) -> Floats:
        """`Rows.misses`, under the very measurement noise that `rng` will give these runs."""
        task, points = self.problem.task, np.flatnonzero(self._linear_cells >= 0)
        shape = len(theta), int(task.offsets[-1]), len(task.outputs)
        cells, members = np.unique(self._linear_cells[points], return_inverse=True)
        by_cell, lines = Sums(group(members)), np.zeros((len(theta), shape[1] * shape[2], 2))
        with np.errstate(all="ignore"):
            at_0, far = (
                miss(*self._measured(theta, np.full(shape, x), deepcopy(rng), noise))[:, points]
                for x in (0.0, FAR)
            )
            slopes = (far - at_0) / FAR
            # The squares of replicates add up to one square, and a constant that is left out.
            lines[:, cells, 1] = slope = np.sqrt(by_cell(slopes**2))
            lines[:, cells, 0] = by_cell(slopes * at_0) / slope
        return np.where(np.isfinite(lines).all(axis=2, keepdims=True), lines, 0).reshape(*shape, 2)

    @cached_property
    def _linear_cells(self) -> Ints:
        """For each point, the one output in which its residual is linear, or -1."""
        measurement, likelihood = self.problem.measurement, self.problem.likelihood
        # Other kinds of noise take random numbers, or widths, that depend on the predictions.
        is_plain = likelihood.powers.all() and not (likelihood.integrates_widths or measurement.references)
        is_linear = (likelihood.log_factor == 0) & (measurement.noise.outputs_read()[0] == 0) & is_plain
        return np.where(is_linear, measurement.prediction.outputs_read()[1], -1)
