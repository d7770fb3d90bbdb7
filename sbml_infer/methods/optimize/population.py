"""What the global methods share: independent populations that evolve, each with a local finish."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import Kind, Progress, Spread
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, draw
from sbml_infer.methods.target import AllFailed, Differentiable
from sbml_infer.problem.space import Space

FINISHERS = 8  # the best members of each population descend at its end
DRAWS = 20  # rounds of draws from the prior, to replace members that cannot be solved

Judge = Callable[[Floats], tuple[Floats, Floats]]  # as `Objective.cost`


@dataclass(frozen=True)
class Population:
    position: Floats
    cost: Floats
    fraction: float = 0.0  # of its evolution; the local finish follows at 1
    finished: bool = False
    memory: dict[str, Any] = field(default_factory=dict)  # the method's own


class PopulationMethod(ABC):
    kind, needs = Kind.OPTIMIZER, Differentiable

    @abstractmethod
    def sizes(self, dimension: int) -> list[int]:
        """The number of members of each population."""

    @abstractmethod
    def evolve(self, space: Space, judge: Judge, before: Population, rng: np.random.Generator) -> Population:
        """One step's worth of generations. The best point so far is then added as the last member."""

    def init(
        self, subject: Differentiable, rng: np.random.Generator, start: Floats | None
    ) -> tuple[Population, ...]:
        """Only the first population gets `start`, so that the others confirm it independently."""
        sizes = self.sizes(len(subject.space))
        return tuple(_draw(subject, size, rng, None if i else start) for i, size in enumerate(sizes))

    def step(
        self, subject: Differentiable, state: tuple[Population, ...], rng: np.random.Generator, spread: Spread
    ) -> tuple[Population, ...]:
        active = [i for i, population in enumerate(state) if not population.finished][:4]
        blocks = [(self, state[i], own) for i, own in zip(active, rng.spawn(len(active)), strict=True)]
        advanced = dict(zip(active, spread(_advance, blocks), strict=True))
        return tuple(advanced.get(i, population) for i, population in enumerate(state))

    def progress(self, state: tuple[Population, ...]) -> Progress:
        return Progress(
            all(population.finished for population in state),
            sum(population.fraction for population in state) / len(state),
            f"best cost {min(population.cost.min() for population in state):.2f}",
        )

    def finish(self, subject: Differentiable, state: tuple[Population, ...]) -> FitRecord:
        return FitRecord.of(
            subject,
            np.concatenate([population.position for population in state]),
            np.concatenate([population.cost for population in state]),
            lineage=np.arange(len(state)).repeat([len(population.cost) for population in state]),
            done=self.progress(state).done,
        )


def _draw(target: Differentiable, size: int, rng: np.random.Generator, start: Floats | None) -> Population:
    space, objective = target.space, Objective(target)
    position = draw(space, rng, size)
    if start is not None:
        position[: len(start)] = space.position(start[:size])
    position, cost = objective.cost(position)
    for _ in range(DRAWS):
        if np.isfinite(cost).all():
            break
        more, their_cost = objective.cost(draw(space, rng, size))
        position, cost = np.concatenate([position, more]), np.concatenate([cost, their_cost])
        keep = np.argsort(np.isinf(cost), kind="stable")[:size]
        position, cost = position[keep], cost[keep]
    if not np.isfinite(cost).any():
        raise AllFailed
    solved = np.resize(np.flatnonzero(np.isfinite(cost)), size)
    return Population(position[solved], cost[solved])


def _advance(
    target: Differentiable, block: tuple[PopulationMethod, Population, np.random.Generator]
) -> Population:
    method, population, rng = block
    objective = Objective(target)
    if population.fraction < 1:
        best = population.position[population.cost.argmin()], population.cost.min()

        def judge(position: Floats) -> tuple[Floats, Floats]:
            nonlocal best
            position, cost = objective.cost(position)
            if cost.min() < best[1]:
                best = position[cost.argmin()], cost.min()
            return position, cost

        now = method.evolve(target.space, judge, population, rng)
        return replace(now, position=np.vstack([now.position, best[0]]), cost=np.append(now.cost, best[1]))
    distinct = np.unique(population.cost, return_index=True)[1][:FINISHERS]
    ends = refine(objective, population.position[distinct], iterations=200)
    position = np.concatenate([ends.position, population.position])
    return replace(population, position=position, cost=np.append(ends.cost, population.cost), finished=True)
