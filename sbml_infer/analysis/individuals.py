"""Predictions for a typical individual, a measured one or a new one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbml_infer.analysis.answers import Answer, FromDraws, Read, blocks, few
from sbml_infer.analysis.predictions import PredictionRecord, quantiles
from sbml_infer.arrays import Floats
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.problem.grid import Grid
from sbml_infer.problem.problem import Problem

TYPICAL, NEW = "typical", "new"


@dataclass(frozen=True, eq=False)
class FromEffects(Answer):
    """Each draw is one individual, who goes through all experiments of the question."""

    problem: Problem
    theta: Floats  # (chains, draws, parameters)
    effects: Floats  # (chains, draws, effects)
    seed: int
    steps: np.ndarray | None = None
    converged: bool = True

    columns, kind, level = FromDraws.columns, FromDraws.kind, FromDraws.level

    @cached_property
    def grid(self) -> Grid:
        return self.question.grid(self.problem)

    @cached_property
    def simulations(self) -> PredictionRecord:
        grid, shape = self.grid, (*self.theta.shape[:2], -1)
        values, noise = self._moments(np.concatenate(self.theta), np.concatenate(self.effects))
        with np.errstate(all="ignore"):
            noisy = grid.on_points.likelihood.draw(values, noise, np.random.default_rng([self.seed, 1]))
        noisy = np.where(grid.description.measurements["series"].notna(), noisy, np.nan).reshape(shape)
        return PredictionRecord(grid.points, values.reshape(shape), noisy, self.steps, self.converged)

    def examples(self) -> Floats:
        return self._moments(*(few(np.concatenate(x)) for x in (self.theta, self.effects)))[0]

    def intervals(self, read: Read, level: float) -> Floats:
        theta, effects = np.concatenate(self.theta), np.concatenate(self.effects)
        parts = blocks(len(theta), self.grid)
        found = np.concatenate([read(self._moments(theta[rows], effects[rows])[0]) for rows in parts])
        return quantiles(found, [0.5, (1 - level) / 2, (1 + level) / 2])

    def _moments(self, theta: Floats, effects: Floats) -> tuple[Floats, Floats]:
        return self.grid.on_points.cohort.moments(theta, effects[:, None].astype(float))


@dataclass(frozen=True, eq=False)
class FromEstimates(FromEffects):
    """The first draw is the estimate."""

    columns, kind, level = Answer.columns, Answer.kind, Answer.level

    def intervals(self, read: Read, level: float) -> Floats:
        centre = read(self._moments(self.theta[0, :1], self.effects[0, :1])[0])
        return np.vstack([centre, super().intervals(read, level)[1:]])


def draws_of_fit(fit: PopulationFitRecord, count: int, rng: np.random.Generator) -> Floats:
    """The estimate, and then rows of theta from the normal approximation about it."""
    space = fit.problem.space
    values, vectors = np.linalg.eigh(fit.curvature.covariance)
    widening = fit.curvature.multiplier(0.95)[0] / 1.96
    moves = rng.standard_normal((count, len(space))) @ (vectors * np.sqrt(np.maximum(values, 0))).T
    moves[0] = 0
    downwards, upwards = fit.curvature.errors
    moves *= upwards / downwards  # which differ for a spread near 0
    return fit.problem.cohort.possible(
        space.theta(space.reflected(space.position(fit.theta) + widening * moves))
    )


def known_effects(fit: PopulationFitRecord, name: str, theta: Floats, rng: np.random.Generator) -> Floats:
    """For each row, a draw of this individual's effects given its data. The first is the estimate."""
    description, index = fit.problem.description, fit.problem.cohort.names.index(name)
    own = description.measurements[fit.problem.cohort.individual == index].reset_index(drop=True)
    cohort = Problem(replace(description, measurements=own), *fit.problem.settings).cohort
    parts = np.array_split(theta, -(-len(theta) // cohort.rows_at_once(128)))
    modes = (cohort.modes(rows, np.tile(fit.effects[index], (len(rows), 1, 1)), 8) for rows in parts)
    drawn = np.concatenate([cohort.known_effects(x, rng)[:, 0] for x in modes])
    return np.vstack([fit.effects[index], drawn[1:]])
