"""Ways on from where a descent stops although it is no optimum: a plateau, or an edge."""

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.optimize.evolution import adapting
from sbml_infer.methods.optimize.objective import Objective, extent, nuisance_of, spans, units
from sbml_infer.methods.target import Differentiable
from sbml_infer.problem.problem import Problem

FLAT = 0.01  # the curvature below which a long step in a parameter hardly changes the cost
RUNGS = np.array([0.25, 0.5, 0.75])  # shares of its range at which such a parameter is tried
JAGGED = 1e-6  # a descent that ends with a smaller radius has met an edge, not a smooth floor


def off_plateaus(objective: Objective, position: Floats) -> tuple[Floats, Floats]:
    """For each row, the best position and cost from moving one idle parameter far. Infinite if it has none.

    A rate that is decades too slow or too fast has no slope in its logarithm, however much the fit needs it.
    """
    target, space = objective.target, objective.target.space
    best, lowest = position.copy(), np.full(len(position), np.inf)
    movable = space.log_scale & ~(nuisance_of(target).solved if isinstance(target, Problem) else np.False_)
    if not (len(position) and movable.any()):
        return best, lowest
    curvature = np.einsum("rii->ri", objective.expand(position).curvature) * units(space) ** 2
    rows, columns = (x.repeat(len(RUNGS)) for x in np.nonzero(movable & (curvature < FLAT)))
    if len(rows):
        trials, shares = position[rows], np.resize(RUNGS, len(rows))
        trials[np.arange(len(rows)), columns] = extent(space)[0, columns] + shares * spans(space)[columns]
        trials, cost = objective.cost(trials)
        order = np.lexsort([cost, rows])
        first = order[np.unique(rows[order], return_index=True)[1]]
        best[rows[first]], lowest[rows[first]] = trials[first], cost[first]
    return best, lowest


def over_edges(target: Differentiable, job: tuple[Floats, np.random.Generator]) -> Floats:
    """The best position that CMA-ES finds near the given one.

    A sharp rise of a curve makes the cost jump as it passes a measured time, and derivatives cannot see that.
    """
    (start, rng), space = job, target.space
    generations = adapting(space, Objective(target).cost, start, 0.004, (48, 35 * len(space)), rng)
    bests = ((cost.min(), position[cost.argmin()]) for position, cost in generations)
    return min(bests, key=lambda best: best[0])[1]
