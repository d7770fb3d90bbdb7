"""Simulated annealing with populations of walkers."""

from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import require_counts
from sbml_infer.methods.metropolis import Points, metropolis_step
from sbml_infer.methods.optimize.objective import spans
from sbml_infer.methods.optimize.population import Judge, Population, PopulationMethod
from sbml_infer.methods.weights import resample
from sbml_infer.problem.space import Space

ACCEPTANCE = 0.25
SURVIVAL = 0.6  # the effective share of walkers that a drop in temperature leaves
LEVELS = 200  # temperatures at most, should the cost have no floor


@dataclass(frozen=True)
class Annealing(PopulationMethod):
    """It anneals populations (Hukushima and Iba 2003), down to the temperature of the likelihood itself.

    Each drop in temperature is as large as the walkers' costs allow, and the walkers are resampled by their
    Boltzmann weights. They then make `sweeps` Metropolis moves along the differences between other walkers,
    scaled to a steady acceptance. The walkers end as an ensemble of good points, and the best descend.
    """

    walkers: int = 64
    populations: int = 4
    sweeps: int = 25

    def __post_init__(self) -> None:
        require_counts(self, walkers=8, populations=1, sweeps=1)

    def sizes(self, dimension: int) -> list[int]:
        return [self.walkers] * self.populations

    def evolve(self, space: Space, judge: Judge, before: Population, rng: np.random.Generator) -> Population:
        memory = {"beta": 0.0, "scale": 0.5, "level": 0} | before.memory
        excess = before.cost[: self.walkers] - before.cost[: self.walkers].min()
        drop = _cooling(excess, 1 - memory["beta"])
        beta, scale, level = memory["beta"] + drop, memory["scale"], memory["level"] + 1
        chosen = resample(np.exp(-drop * excess), self.walkers, rng)
        flat = np.zeros(self.walkers)  # the priors are in the cost, and are cooled with it
        walkers = Points(before.position[chosen], flat, -before.cost[chosen])
        jitter = 1e-3 * spans(space)
        for _ in range(self.sweeps):
            moves = scale * _moves(walkers.position, jitter, rng)
            trial, trial_cost = judge(space.reflected(walkers.position + moves))
            accepted = metropolis_step(walkers, Points(trial, flat, -trial_cost), 0.0, rng, beta)
            scale = min(scale * np.exp(accepted.mean() - ACCEPTANCE), 2.0)
        first = memory.get("first", beta)
        cold = beta > 1 - 1e-9 or level == LEVELS
        fraction = 1.0 if cold else min(1 - float(np.log(beta) / np.log(first)), 0.99)
        memory = {"beta": beta, "scale": float(scale), "level": level, "first": first}
        return Population(walkers.position, -walkers.log_likelihood, fraction, memory=memory)


def _cooling(excess: Floats, most: float) -> float:
    """The largest rise in inverse temperature, up to `most`, whose weights keep enough walkers in play."""
    rises = most * 2.0 ** -np.arange(0, 400, 0.25)
    weights = np.exp(-np.outer(rises, excess))
    enough = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1) >= SURVIVAL * len(excess)
    return float(rises[enough.argmax() if enough.any() else -1])


def _moves(position: Floats, jitter: Floats, rng: np.random.Generator) -> Floats:
    """Differences follow the valleys. Moving only some coordinates lets walkers leave the others' span."""
    count, dimension = position.shape
    moves = position[rng.permutation(count)] - position[rng.permutation(count)]
    moves += jitter * rng.normal(size=position.shape) * 10 ** rng.uniform(-3, 0, (count, 1))
    order = rng.random(position.shape).argsort(axis=1)
    moving = np.where(rng.random((count, 1)) < 0.5, dimension, rng.geometric(0.5, (count, 1)))
    return moves * (order < moving) * rng.exponential(size=(count, 1)) / np.sqrt(moving)
