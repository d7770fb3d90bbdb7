"""Evolution strategies: stochastic ranking, and CMA-ES."""

import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.method import require_counts
from sbml_infer.methods.optimize.objective import extent, spans
from sbml_infer.methods.optimize.population import Judge, Population, PopulationMethod
from sbml_infer.problem.space import Space

GENERATIONS = 25  # in a step
BY_COST = 0.45  # the chance that a pair with a member out of bounds is still compared by cost


@dataclass(frozen=True)
class EvolutionStrategy(PopulationMethod):
    """This is the stochastic ranking evolution strategy (Runarsson and Yao 2000, with their variation of
    2005).

    The best seventh of each generation has `offspring` children, whose step sizes adapt themselves. The
    bounds are the constraints: a child beyond them has the cost of the nearest point inside, and a penalty.
    """

    offspring: int = 140
    generations: int = 200
    populations: int = 4

    def __post_init__(self) -> None:
        require_counts(self, offspring=14, generations=1, populations=1)

    def sizes(self, dimension: int) -> list[int]:
        return [self.offspring] * self.populations

    def evolve(self, space: Space, judge: Judge, before: Population, rng: np.random.Generator) -> Population:
        span, root, parents = spans(space), np.sqrt(len(space)), self.offspring // 7
        position, cost = before.position[: self.offspring], before.cost[: self.offspring]
        genes = before.memory.get("genes", position)
        sizes = before.memory.get("sizes", np.broadcast_to(span / root, position.shape))
        past = before.memory.get("generations", 0)
        until = min(past + GENERATIONS, self.generations)
        for _ in range(past, until):
            penalty = (((genes - np.clip(genes, *space.position_bounds)) / span) ** 2).sum(axis=1)
            chosen = np.resize(rank_stochastically(cost, penalty, rng)[:parents], self.offspring)
            old, sizes = genes[chosen], sizes[chosen]
            shared, own = rng.normal(size=(self.offspring, 1)), rng.normal(size=old.shape)
            tried = np.minimum(
                sizes * np.exp(shared / (2**0.5 * root) + own / np.sqrt(2 * root)), span / root
            )
            genes = old + tried * rng.normal(size=old.shape)
            genes[: parents - 1] = old[: parents - 1] + 0.85 * (old[0] - old[1:parents])
            sizes[parents - 1 :] += 0.2 * (tried - sizes)[parents - 1 :]
            position, cost = judge(np.clip(genes, *space.position_bounds))
        memory = {"genes": genes, "sizes": sizes, "generations": until}
        return Population(position, cost, until / self.generations, memory=memory)


def rank_stochastically(cost: Floats, penalty: Floats, rng: np.random.Generator) -> Ints:
    """An odd-even bubble sort that compares neighbours by penalty or, by chance, by cost."""
    if not penalty.any():
        return np.argsort(cost, kind="stable")
    order = np.arange(len(cost))
    by_chance: Bools = rng.random((2 * len(cost), len(cost) // 2)) < BY_COST
    for sweep, lucky in enumerate(by_chance):
        left, right = order[sweep % 2 : -1 : 2], order[sweep % 2 + 1 :: 2]
        by_cost = lucky[: len(left)] | (penalty[left] == penalty[right])
        swap = np.where(by_cost, cost[left] > cost[right], penalty[left] > penalty[right])
        left[swap], right[swap] = right[swap], left[swap]
    return order


@dataclass(frozen=True)
class CmaEs(PopulationMethod):
    """This is CMA-ES from the `cma` library, restarted with a population that doubles (Auger and Hansen
    2005).

    The library's state cannot be stored, so each run of up to `generations` is one step.
    """

    restarts: int = 4
    generations: int = 500

    def __post_init__(self) -> None:
        require_counts(self, restarts=0, generations=1)

    def sizes(self, dimension: int) -> list[int]:
        return [max(16, 4 + int(3 * np.log(dimension))) * 2**i for i in range(self.restarts + 1)]

    def evolve(self, space: Space, judge: Judge, before: Population, rng: np.random.Generator) -> Population:
        lower, span = extent(space)[0], spans(space)
        bounds = (space.position_bounds - lower) / span
        start = np.clip((before.position[before.cost.argmin()] - lower) / span, *bounds)
        size = len(before.cost), self.generations
        [last] = deque(adapting(lambda genes: judge(lower + span * genes), start, 0.25, size, rng, bounds), 1)
        return Population(*last, 1.0)


def adapting(
    judge: Judge,
    start: Floats,
    step: float,
    size: tuple[int, int],
    rng: np.random.Generator,
    bounds: Floats | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """The positions and costs that `judge` gives for the genes of each generation of CMA-ES.

    The first lie about a `step` from `start`. `size` is the number of members, and the most generations.
    """
    with warnings.catch_warnings(action="ignore"):  # it warns of optional packages
        import cma

    # The library needs two dimensions, so a single parameter gets a twin that nothing reads.
    width = max(len(start), 2)
    options: dict[str, object] = {
        "bounds": [None, None] if bounds is None else [np.resize(x, width).tolist() for x in bounds],
        "popsize": size[0],
        "maxiter": size[1],
        "tolfun": 1e-2,
        "randn": lambda *shape: rng.normal(size=shape),
        "seed": np.nan,  # leaves NumPy's global generator alone
        "verbose": -9,
        "signals_filename": "",
    }
    strategy = cma.CMAEvolutionStrategy(np.resize(start, width), step, options)
    while not strategy.stop():
        genes = strategy.ask()
        position, cost = judge(np.array(genes)[:, : len(start)])
        strategy.tell(genes, np.minimum(cost, 1e100).tolist())
        yield position, cost
