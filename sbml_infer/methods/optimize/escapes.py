"""Ways on from where a descent stops although it is no optimum: a plateau, an edge, or a few
experiments that lag behind the rest."""

import numpy as np

from sbml_infer.arrays import Bools, Floats, Sums, group
from sbml_infer.methods.optimize.evolution import adapting
from sbml_infer.methods.optimize.fit import SAME
from sbml_infer.methods.optimize.objective import Objective, extent, nuisance_of, spans, units
from sbml_infer.methods.target import Differentiable, solve_seconds
from sbml_infer.problem.problem import Problem

FLAT = 0.01  # the curvature below which a long step in a parameter hardly changes the cost
RUNGS = np.array([0.25, 0.5, 0.75])  # shares of its range at which such a parameter is tried
JAGGED = 1e-6  # a descent that ends with a smaller radius has met an edge, not a smooth floor
MEMBERS, SECONDS = 48, 5.0  # of CMA-ES, and its most work as `solve_seconds` reckons it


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
    most = min(35 * len(space), 1 + int(SECONDS / MEMBERS / solve_seconds(target)))
    generations = adapting(space, Objective(target).cost, start, 0.004, (MEMBERS, most), rng)
    bests = ((cost.min(), position[cost.argmin()]) for position, cost in generations)
    return min(bests, key=lambda best: best[0])[1]


def local_groups(target: Differentiable) -> list[Bools]:
    """Sets of parameters that act in some of the experiments alone."""
    if not isinstance(target, Problem):
        return []
    affects = target.measurement.binding.affects.T
    scopes = [scope for scope in np.unique(affects, axis=0) if scope.any() and not scope.all()]
    return [np.asarray(affects.any(axis=1) & ~affects[:, ~scope].any(axis=1)) for scope in scopes]


def tied(target: Differentiable, position: Floats) -> Floats:
    """With one value for all parameters that stand for one quantity of the model, in different experiments.

    Drawn apart, they would strand some of the experiments in nearly every start.
    """
    if not isinstance(target, Problem):
        return position
    space, task, firsts = target.space, target.task, dict[str, int]()
    columns, theta = {name: i for i, name in enumerate(task.parameters)}, space.theta(position)
    for period in (period for experiment in task.experiments for period in experiment.periods):
        for name, value in period.changes.items():
            if (i := columns.get(value.name)) is not None and (first := firsts.setdefault(name, i)) != i:
                theta[..., i] = np.clip(theta[..., first], *space.bounds[:, i])
    return np.where(theta == space.theta(position), position, space.position(theta))


def crossed(target: Differentiable, job: tuple[Floats, Floats]) -> Floats | None:
    """The parent, with `local_groups` from the donors that fit their experiments best. None if none gains.

    A hop mends some experiments and spoils others. Among many, it is hardly ever better as a whole. A donor
    is judged by its own curves, since its group needs a descent before it suits the parent's other values.
    """
    assert isinstance(target, Problem)
    (parent, donors), groups, binding = job, np.array(local_groups(target)), target.measurement.binding
    scopes = binding.affects @ groups.T
    with np.errstate(all="ignore"):
        predicted, noise = target.predictor.moments(target.space.theta(np.vstack([parent, donors])))
        fits = target.likelihood.pointwise(predicted, noise[[0] * len(noise)])
    fits = Sums(group(binding.experiment))(np.maximum(fits, -1e100)) @ scopes
    gains, child, taken = fits[1:] - fits[0], parent, np.zeros(len(scopes), bool)
    for i in np.argsort(-gains.max(axis=0), kind="stable"):  # where groups overlap, the greater gain prevails
        if gains[:, i].max() > SAME and not taken[scopes[:, i]].any():
            child, taken = np.where(groups[i], donors[gains[:, i].argmax()], child), taken | scopes[:, i]
    return child if taken.any() else None
