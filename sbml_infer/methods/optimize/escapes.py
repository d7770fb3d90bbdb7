"""Ways on from where a descent stops although it is no optimum: a plateau, an edge, a narrow valley, an idle
part of the model, or a few experiments that lag behind the rest."""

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
MEMBERS, SECONDS = 32, 5.0  # of CMA-ES, and its most work as `solve_seconds` reckons it
STAGNANT = 200  # generations without a gain, after which it gives up
RISE = 10.0  # about what a hop from a good end may add to the cost, for a descent still to lead back
REDRAWS = 64  # of the idle parameters, in a hop that wakes them


def off_plateaus(objective: Objective, position: Floats) -> tuple[Floats, Floats]:
    """For each row, the best position and cost from moving one idle parameter far. Infinite if it has none.

    A rate that is decades too slow or too fast has no slope in its logarithm, however much the fit needs it.
    """
    target, space = objective.target, objective.target.space
    best, lowest = position.copy(), np.full(len(position), np.inf)
    movable = space.log_scale & ~(nuisance_of(target).solved if isinstance(target, Problem) else np.False_)
    if not (len(position) and movable.any()):
        return best, lowest
    curvature = np.einsum("rii->ri", _curvature(objective, position, rough=False))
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
    (start, rng), objective, space = job, Objective(target), target.space
    [axes] = _valley_axes(objective, start[None], np.array([0.05]), rise=0.2)

    def judge(genes: Floats) -> tuple[Floats, Floats]:
        wanted = start + genes @ axes
        allowed = np.clip(wanted, *space.position_bounds)
        position, cost = objective.cost(allowed)
        return position, cost + (((wanted - allowed) / units(space)) ** 2).sum(axis=1)

    most = min(50 * len(space), 1 + int(SECONDS / MEMBERS / solve_seconds(target)))
    best, lowest = start, [np.inf]
    for position, cost in adapting(judge, np.zeros(len(space)), 1.0, (MEMBERS, most), rng):
        best = position[cost.argmin()] if cost.min() < lowest[-1] else best
        lowest.append(min(lowest[-1], cost.min()))
        if len(lowest) > STAGNANT and lowest[-1] > lowest[-STAGNANT] - SAME:
            break
    return best


def along_valleys(objective: Objective, parents: Floats, count: int, rng: np.random.Generator) -> Floats:
    """So many candidates for each parent, which move far only in directions that hardly change its fit.

    A nudge to each parameter on its own spoils what they must get right together, such as a period.
    """
    axes = _valley_axes(objective, parents, 10 ** rng.uniform(-1.3, 0, len(parents)), RISE)
    moves = rng.normal(size=(len(parents), count, parents.shape[1])) @ axes
    return np.clip(parents[:, None] + moves, *objective.target.space.position_bounds)


def woken(objective: Objective, parents: Floats, rng: np.random.Generator) -> Floats:
    """Each parent with all its idle parameters drawn again, so that they matter, but not too much.

    Where a whole part of the model is switched off, no one parameter brings it back. Most draws leave it off,
    and would win on cost. Most others ruin the fit.
    """
    space, (count, width) = objective.target.space, parents.shape
    stiffness = np.einsum("rii->ri", _curvature(objective, parents))
    idle = stiffness < 10 ** rng.uniform(0, 2.5, (count, 1))
    draws = space.position(space.start_quantile(rng.uniform(0.15, 0.85, (count, REDRAWS, width))))
    trials = np.where(idle[:, None], draws, parents[:, None])
    before, after = objective.cost(parents)[1], objective.cost(np.concatenate(trials))[1]
    with np.errstate(all="ignore"):
        misses = np.abs(np.log(np.abs(after.reshape(count, -1) - before[:, None]) / RISE))
    return trials[np.arange(count), misses.argmin(axis=1)]


def _curvature(objective: Objective, position: Floats, rough: bool = True) -> Floats:
    """In `units`."""
    unit = units(objective.target.space)
    with np.errstate(over="ignore"):
        return np.clip(objective.expand(position, rough).curvature * np.outer(unit, unit), -1e300, 1e300)


def _valley_axes(objective: Objective, position: Floats, longest: Floats, rise: float) -> Floats:
    """(rows, axes, d): steps that each add about half of `rise` to the cost, or else are `longest` units."""
    values, vectors = np.linalg.eigh(_curvature(objective, position))
    lengths = (np.maximum(values, 0) / rise + longest[:, None] ** -2) ** -0.5
    return vectors.swapaxes(1, 2) * lengths[:, :, None] * units(objective.target.space)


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
