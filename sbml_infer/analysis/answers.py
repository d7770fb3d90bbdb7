"""How each kind of result answers a question: with draws, with refits, or with all parameters that fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from sbml_infer.analysis.bootstrap import reach
from sbml_infer.analysis.predictions import PredictionRecord, deterministic, evenly, quantiles
from sbml_infer.analysis.region import Quantities, Region
from sbml_infer.arrays import Floats, Ints
from sbml_infer.engines.task import Status
from sbml_infer.errors import Error
from sbml_infer.methods.diagnostics import thinned
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.problem.grid import Grid
from sbml_infer.problem.question import Question

Read = Callable[[Floats], Floats]  # from rows of a question's points to rows of quantities
BLOCK_NUMBERS = 2**22
EXAMPLES = 8


@dataclass(frozen=True, eq=False)
class Answer(ABC):
    question: Question

    columns: ClassVar[tuple[str, str, str]] = ("estimate", "lower", "upper")
    kind: ClassVar[str] = "confidence"
    level: ClassVar[float] = 0.95  # unless another is asked for

    @property
    @abstractmethod
    def simulations(self) -> PredictionRecord: ...

    @abstractmethod
    def examples(self) -> Floats:
        """A few typical rows of the question's points."""

    @abstractmethod
    def intervals(self, read: Read, level: float) -> Floats:
        """The centre, lower end and upper end (3, quantities)."""


@dataclass(frozen=True, eq=False)
class FromFit(Answer):
    region: Region

    @cached_property
    def grid(self) -> Grid:
        return self.question.grid(deterministic(self.region.target))

    @cached_property
    def simulations(self) -> PredictionRecord:
        return self._without_noise(self._best)

    def examples(self) -> Floats:
        return self.grid.predict(self.region.curvature.best[None])

    def intervals(self, read: Read, level: float) -> Floats:
        quantities = self._quantities(read)
        threshold = self.region.curvature.threshold(level, self.region.gradients(quantities))
        return np.vstack([read(self._best), self.region.extremes(quantities, threshold).ends])

    def _quantities(self, read: Read) -> Quantities:
        return Quantities(self.grid.predict, self.grid.on_points.jacobian, read)

    @cached_property
    def _best(self) -> Floats:
        theta, problem = self.region.curvature.best, self.grid.on_points
        if status := problem.engine.solve(theta[None]).status[0]:
            cause = problem.engine.explain(Status(status), theta)
            raise Error(f"At the best fit, this experiment cannot be simulated: {cause}.")
        return problem.predict(theta[None])

    def _without_noise(self, values: Floats) -> PredictionRecord:
        return PredictionRecord(self.grid.points, values[None], values[None] * np.nan, None, True)


@dataclass(frozen=True, eq=False)
class FromRefits(FromFit):
    refits: Floats
    optima: int = 1  # from which the refits come

    @cached_property
    def simulations(self) -> PredictionRecord:
        return self._without_noise(self.grid.predict(self.refits))

    def intervals(self, read: Read, level: float) -> Floats:
        from scipy.special import ndtr

        curvature, values = self.region.curvature, _in_blocks(self.grid, self.refits, read)
        multipliers = curvature.multiplier(level, self.region.gradients(self._quantities(read)))
        # Rounded, so that the many points of a curve take a few calls.
        tails, ends = ndtr(-multipliers).round(4), np.empty((2, len(multipliers)))
        for own in np.unique(tails).tolist():
            ends[:, tails == own] = quantiles(values[:, tails == own], [own, 1 - own])
        # Percentiles would be too narrow along a flat direction, where refits stay as they start, for one
        # optimum among several, and beyond the outermost refits.
        is_flat = set(curvature.classes(level)) != {IDENTIFIABLE}
        if is_flat or self.optima > 1 or multipliers.max() > 1.001 * reach(len(values)):
            _, lower, upper = super().intervals(read, level)
            ends = np.array([np.fmin(ends[0], lower), np.fmax(ends[1], upper)])
        return np.vstack([read(self._best), ends])


@dataclass(frozen=True, eq=False)
class FromDraws(Answer):
    """Of one model, or of rivals, which get draws in proportion to their probabilities."""

    posteriors: Mapping[str, tuple[PosteriorRecord, float]]
    draws: int
    seed: int

    columns, kind, level = ("median", "credible lower", "credible upper"), "credible", 0.9

    @cached_property
    def simulations(self) -> PredictionRecord:
        if len(self.posteriors) == 1:
            [(posterior, _)], [(grid, _)] = self.posteriors.values(), self._parts
            return PredictionRecord.of(posterior, grid, self.draws, self.seed)
        rng = np.random.default_rng(self.seed)
        simulated = [grid.simulate(theta, rng) for grid, theta in self._parts]
        values, noisy = (np.concatenate(parts)[None] for parts in zip(*simulated, strict=True))
        converged = all(posterior.converged for posterior, _ in self.posteriors.values())
        return PredictionRecord(self.question.points, values, noisy, None, converged)

    def examples(self) -> Floats:
        return np.concatenate([grid.predict(few(theta)) for grid, theta in self._parts])

    def intervals(self, read: Read, level: float) -> Floats:
        if "simulations" in vars(self):
            found = read(np.concatenate(self.simulations.values))
        else:  # as for the many points behind a derived quantity, which are not kept
            found = np.concatenate([_in_blocks(grid, theta, read) for grid, theta in self._parts])
        return quantiles(found, [0.5, (1 - level) / 2, (1 + level) / 2])

    @cached_property
    def _parts(self) -> list[tuple[Grid, Floats]]:
        parts = []
        for name, (posterior, share) in self.posteriors.items():
            try:
                grid = self.question.grid(deterministic(posterior.problem))
            except Error as error:
                if len(self.posteriors) == 1:
                    raise
                raise Error(f"In '{name}': {error} One model alone is in choice.posteriors.") from None
            if len(self.posteriors) == 1:
                theta = np.concatenate(thinned(posterior.chains, self.draws))
            else:
                theta = evenly(posterior.theta, max(round(share * self.draws), 1))
            parts.append((grid, theta))
        return parts


def few(rows: Floats) -> Floats:
    return rows[:: -(-len(rows) // EXAMPLES)]


def blocks(count: int, grid: Grid) -> list[Ints]:
    """The positions of so many rows, in parts whose predictions fit the memory."""
    return np.array_split(np.arange(count), min(-(-count * len(grid.points) // BLOCK_NUMBERS), count))


def _in_blocks(grid: Grid, theta: Floats, read: Read) -> Floats:
    return np.concatenate([read(grid.predict(theta[rows])) for rows in blocks(len(theta), grid)])
