"""Profile likelihoods: the best fit for each fixed value of a parameter (Raue et al. 2009)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbml_infer.analysis.formulas import expanded, formula_quantities
from sbml_infer.analysis.region import Region
from sbml_infer.arrays import Bools, Floats, Ints, as_list
from sbml_infer.errors import unknown
from sbml_infer.methods.method import Kind, Progress, Spread, require_level
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE, SEVERAL, classify
from sbml_infer.methods.optimize.descent import Descent, refine, refine_spread
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, spans, units
from sbml_infer.methods.records import Estimate
from sbml_infer.methods.target import ALONE, Differentiable, Target
from sbml_infer.problem.space import Space

# Steps are judged by the root of twice the rise in cost, which is linear where the cost is quadratic.
AIM, MOST = 0.35, 0.6
BETTER = 0.05  # a cost this far below the best starts the profiles again from there
ROUNDS = 400
SECOND_OPINIONS = 3
ITERATIONS, TOLERANCE = 30, 1e-3
# A formula's profile is found at these rises, as shares of the threshold.
RISES = np.array([0.05, 0.25, 0.5, 0.75, 0.98, 1.15]) ** 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProfilesRecord(Estimate):
    level: float
    threshold: Floats | float  # the rise in cost at an interval's end, for each id and formula or for all
    parameter: Ints  # the one that was held at each point: of the estimated ids, and then the formulas
    points: Floats  # theta
    rises: Floats  # in cost, above the best point
    unfinished: tuple[str, ...]
    # Ends (id, side) that exist only because a parameter which made up for this one ran into its bound.
    ends_by_bounds: tuple[tuple[str, int], ...]
    gain: float  # in cost, over the point from which the profiles began
    combinations: tuple[str, ...]
    misfit: tuple[str, ...] = ()
    formulas: tuple[str, ...] = ()

    @property
    def parameters(self) -> list[str]:
        return [self._names[i] for i in dict.fromkeys(self.parameter)]

    def curve(self, name: str) -> pd.Series:
        """Return the rise in cost, by the parameter's value."""
        rows = self._rows(name)
        return pd.Series(
            self.rises[rows], pd.Index(self.value(name, self.points[rows]), name=name), name="rise"
        )

    def path(self, name: str) -> pd.DataFrame:
        """Return all parameters along one's profile, which shows the ones that make up for it."""
        return pd.DataFrame(self.points[self._rows(name)], columns=self.problem.space.ids)

    def intervals(self) -> pd.DataFrame:
        """Return where each profile crosses the threshold. An open end lies on the bound."""
        names = self.parameters
        ends = np.array([[self._end(name, side) for name in names] for side in (-1, 1)])
        closed, pending = np.isfinite(ends), np.isin(names, self.unfinished)
        lower, upper = np.where(closed | pending, ends, np.transpose([self._limits(name) for name in names]))
        by_data = closed & [[(name, side) not in self.ends_by_bounds for name in names] for side in (-1, 1)]
        classes = np.where(pending, "unfinished", classify(*by_data))
        has_gap = np.array([(np.diff(self._inside(name, 1)) > 1).any() for name in names], bool)
        classes = np.where(has_gap & (classes == IDENTIFIABLE), SEVERAL, classes)
        best = pd.DataFrame({"estimate": [self.value(name, self.theta[None])[0] for name in names]}, names)
        return best.assign(lower=lower, upper=upper, identifiability=classes)

    def threshold_of(self, name: str) -> float:
        return _own(self.threshold, self._names.index(name))

    def value(self, name: str, theta: Floats) -> Floats:
        """Of a parameter or a formula, in each row."""
        if name in self.formulas:
            return formula_quantities(self.problem, [name])(theta)[:, 0]
        return theta[:, self.problem.space.index(name)]

    def support(self) -> dict[str, Floats]:
        return {ALONE: np.vstack([self.theta, self.points[np.isfinite(self.rises)]])}

    @property
    def _names(self) -> list[str]:
        return [*self.problem.space.ids, *self.formulas]

    def _limits(self, name: str) -> Floats:
        """A formula has no bounds of its own, and gets as far as those of its parameters let it."""
        if name in self.formulas:
            return self.curve(name).index.to_numpy()[[0, -1]]
        return self.problem.space.bounds[:, self.problem.space.index(name)]

    def _rows(self, name: str) -> Ints:
        if name not in self.parameters:
            raise unknown(name, self.parameters, "a parameter that was profiled")
        rows = np.flatnonzero(self.parameter == self._names.index(name))
        return rows[np.unique(self.value(name, self.points[rows]), return_index=True)[1]]

    def _inside(self, name: str, side: int) -> Ints:
        """The places of the points under the threshold, in order towards one side."""
        return np.flatnonzero(self.rises[self._rows(name)[::side]] < self.threshold_of(name))

    def _end(self, name: str, side: int) -> float:
        """The outermost crossing of the threshold, or NaN."""
        space, rows = self.problem.space, self._rows(name)[::side]
        inside = self._inside(name, side)[-1]
        if len(pair := rows[inside : inside + 2]) < 2:
            return np.nan
        low, high = np.sqrt(np.maximum(self.rises[pair], 0))
        share = (np.sqrt(self.threshold_of(name)) - low) / (high - low)
        if name in self.formulas:  # the two points may lie far apart along a curved valley
            a, b = self.value(name, self.points[pair])
            return a + (b - a) * share
        a, b = space.position(self.points[pair])
        return space.theta(a + (b - a) * share)[space.ids.index(name)]


@dataclass(frozen=True)
class Branch:
    """The profile of one parameter or formula, on one side of the best point."""

    parameter: int
    side: int
    path: Floats  # positions
    costs: Floats
    heading: Floats  # how the others move as the parameter moves by 1
    step: float
    walking: bool = True
    confirmed: bool = False


@dataclass(frozen=True)
class ProfileState:
    branches: tuple[Branch, ...]
    best: Floats  # position
    cost: float
    first_cost: float
    threshold: Floats | float
    known: Floats  # other positions within the largest threshold
    rounds: int = 0

    def ceiling(self, branch: Branch) -> float:
        return self.cost + _own(self.threshold, branch.parameter)


@dataclass(frozen=True)
class Profiling:
    """All branches walk together, until the cost has risen by the threshold of `level` or a bound is met.

    A walk follows one valley, and could end early where another lies lower. So each end is tried again
    from the most distant good points, and the walk goes on if one of them does better.
    Formulas follow, by the search for their extremes under each of several rises.
    """

    parameters: tuple[str, ...]
    level: float = 0.95

    kind, needs = Kind.ANALYSIS, Differentiable

    @classmethod
    def of(cls, problem: Target, parameters: str | Iterable[str] | None, level: float) -> Profiling:
        require_level(level)
        return cls(tuple(expanded(problem, as_list(parameters)) or problem.space.ids), level)

    def init(self, subject: Differentiable, rng: np.random.Generator, start: Floats | None) -> ProfileState:
        assert start is not None
        return self._begin(subject, subject.space.position(start))

    def step(
        self, subject: Differentiable, state: ProfileState, rng: np.random.Generator, spread: Spread
    ) -> ProfileState:
        own = tuple(branch for branch in state.branches if branch.parameter < len(subject.space))
        others = state.branches[len(own) :]
        if all(branch.confirmed for branch in own):
            others = _trace(subject, state, others, self._formulas(subject))
        else:
            advance = _walk if any(branch.walking for branch in own) else _confirm
            own = advance(subject, replace(state, branches=own), spread)
        state = replace(state, branches=(*own, *others), rounds=state.rounds + 1)
        lowest = min(state.branches, key=lambda branch: branch.costs.min())
        if lowest.costs.min() < state.cost - BETTER:
            again = self._begin(subject, np.vstack([lowest.path[lowest.costs.argmin()], state.known]))
            return replace(again, first_cost=state.first_cost)
        return state

    def progress(self, state: ProfileState) -> Progress:
        confirmed = sum(branch.confirmed for branch in state.branches)
        ended = sum(not branch.walking for branch in state.branches)
        total = len(state.branches)
        done = confirmed == total or state.rounds >= ROUNDS
        return Progress(done, (3 * ended + confirmed) / (4 * total), f"{ended} of {total} ends")

    def finish(self, subject: Differentiable, state: ProfileState) -> ProfilesRecord:
        space, branches = subject.space, state.branches
        fit, formulas = FitRecord.at(subject, space.theta(state.best)), self._formulas(subject)
        names = [*space.ids, *formulas]
        on_bound = _on_bounds(space, np.array([branch.path[-1] for branch in branches]))
        ends_by_bounds = {
            (space.ids[branch.parameter], branch.side)
            for members, _ in fit.curvature.flat_groups(self.level)
            for branch, stopped in zip(branches, on_bound, strict=True)
            if branch.parameter in members and stopped[members].any()
        }
        ends_by_bounds |= {
            (names[branch.parameter], branch.side)
            for branch in branches
            if branch.parameter >= len(space) and branch.confirmed
            if _ends_by_bounds(subject, names[branch.parameter], branch.path[-2])
        }
        return ProfilesRecord(
            problem=subject,
            theta=fit.theta,
            log_likelihood=fit.log_likelihood,
            level=self.level,
            threshold=state.threshold,
            parameter=np.concatenate([np.full(len(b.costs), b.parameter) for b in branches]),
            points=space.theta(np.concatenate([b.path for b in branches])),
            rises=np.concatenate([b.costs for b in branches]) - state.cost,
            unfinished=tuple(sorted({names[b.parameter] for b in branches if b.walking})),
            ends_by_bounds=tuple(sorted(ends_by_bounds)),
            misfit=tuple(fit.misfit()),
            gain=state.first_cost - state.cost,
            combinations=tuple(fit.curvature.flat_combinations(self.level)),
            formulas=formulas,
        )

    def _formulas(self, target: Differentiable) -> tuple[str, ...]:
        return tuple(name for name in self.parameters if name not in target.space.ids)

    def _begin(self, target: Differentiable, positions: Floats) -> ProfileState:
        space, objective = target.space, Objective(target)
        positions, costs = objective.cost(positions)
        end = refine(objective, positions[[costs.argmin()]], tolerance=1e-7)
        curvature = FitRecord.at(target, space.theta(end.position[0])).curvature
        covariance, threshold, branches = curvature.covariance, curvature.threshold(self.level), []
        if formulas := self._formulas(target):
            region = Region(target, curvature, space.theta(positions))
            gradients = region.gradients(formula_quantities(target, formulas))
            threshold = np.append(threshold, curvature.threshold(self.level, gradients))
        for i in (space.ids.index(name) for name in self.parameters if name in space.ids):
            step = min(AIM * np.sqrt(covariance[i, i]), units(space)[i] / 4)
            heading = covariance[i] / covariance[i, i]
            branches += [Branch(i, side, end.position, end.cost, heading, float(step)) for side in (-1, 1)]
        for i in range(len(space), len(threshold)):
            branches += [
                Branch(i, side, end.position, end.cost, np.zeros(len(space)), 0.0) for side in (-1, 1)
            ]
        cost = float(end.cost[0])
        known = positions[costs < cost + threshold.max()]
        return ProfileState(tuple(branches), end.position[0], cost, float(costs.min()), threshold, known)


def _own(threshold: Floats | float, index: int) -> float:
    return float(np.take(threshold, index, mode="clip"))


def _walk(target: Differentiable, state: ProfileState, spread: Spread) -> tuple[Branch, ...]:
    """One step along each branch that has not ended."""
    space = target.space
    # Without a bound, a profile that is still low so far out counts as open.
    far = state.best + 1e3 * np.outer([-1, 1], spans(space))
    limits = np.where(np.isfinite(space.position_bounds), space.position_bounds, far)
    walking = [branch for branch in state.branches if branch.walking]
    last, each = np.array([branch.path[-1] for branch in walking]), np.arange(len(walking))
    held = _held([branch.parameter for branch in walking], len(space))
    values = np.clip(last + np.array([[b.side * b.step] for b in walking]), *limits)
    ahead = last + np.array([b.heading for b in walking]) * (values - last)[held][:, None]
    guesses = np.where(held, values, np.clip([last, ahead], *space.position_bounds))
    costs = Objective(target, held=np.vstack([held, held])).cost(np.concatenate(guesses))[1]
    ends = _refit(guesses[costs.reshape(2, -1).argmin(axis=0), each], held, spread)
    moved = (
        _extend(branch, ends.position[k], ends.cost[k], state, limits, units(space))
        for k, branch in enumerate(walking)
    )
    return tuple(next(moved) if branch.walking else branch for branch in state.branches)


def _extend(
    branch: Branch, position: Floats, cost: float, state: ProfileState, limits: Floats, unit: Floats
) -> Branch:
    i = branch.parameter
    move, distance = position[i] - branch.path[-1, i], abs(position[i] - state.best[i])
    if move == 0:
        return replace(branch, walking=False)
    before, after = np.sqrt(2 * np.maximum([branch.costs[-1] - state.cost, cost - state.cost], 0))
    if after - before > MOST and abs(move) > max(2e-3 * distance, 1e-10 * unit[i]):
        return replace(branch, step=float(abs(move) * max(AIM / (after - before), 0.2)))
    step = abs(move) * np.clip(AIM / max(abs(after - before), 1e-9), 0.5, 2.5)
    return replace(
        branch,
        path=np.vstack([branch.path, position]),
        costs=np.append(branch.costs, cost),
        heading=(position - branch.path[-1]) / move,
        step=float(min(step, max(unit[i], distance / 3))),
        walking=bool(cost < state.ceiling(branch) and limits[0, i] < position[i] < limits[1, i]),
    )


def _confirm(target: Differentiable, state: ProfileState, spread: Spread) -> tuple[Branch, ...]:
    """Try each end from other good points, and send the branch on if one stays under the threshold."""
    ceiling, unit = state.cost + np.max(state.threshold), units(target.space)
    good = np.concatenate([state.known, *(branch.path[branch.costs < ceiling] for branch in state.branches)])
    branches = [replace(branch, confirmed=True) for branch in state.branches]
    closed = [k for k, b in enumerate(state.branches) if not b.confirmed and b.costs[-1] >= state.ceiling(b)]
    if not closed:
        return tuple(branches)
    guesses = np.array([_second_opinions(branches[k], good, unit) for k in closed])
    held = _held([branches[k].parameter for k in closed], len(unit)).repeat(guesses.shape[1], axis=0)
    ends = _refit(np.concatenate(guesses), held, spread)
    for k, rows in zip(closed, np.arange(len(ends)).reshape(len(closed), -1), strict=True):
        branch, row = branches[k], rows[ends.cost[rows].argmin()]
        if ends.cost[row] < min(state.ceiling(branch), branch.costs[-1] - BETTER):
            jumped = ends.position[row, branch.parameter] != branch.path[-1, branch.parameter]
            kept = slice(None if jumped else -1)
            path = np.vstack([branch.path[kept], ends.position[row]])
            costs = np.append(branch.costs[kept], ends.cost[row])
            branches[k] = Branch(branch.parameter, branch.side, path, costs, 0 * unit, branch.step)
    return tuple(branches)


def _trace(
    target: Differentiable, state: ProfileState, branches: tuple[Branch, ...], formulas: tuple[str, ...]
) -> tuple[Branch, ...]:
    """The next point on both sides of each formula: its extremes under the next of the rises."""
    space, done = target.space, len(branches[0].costs) - 1
    known = space.theta(np.concatenate([state.known, *(branch.path for branch in state.branches)]))
    region = Region(target, FitRecord.at(target, space.theta(state.best)).curvature, known)
    threshold = np.array([_own(state.threshold, branch.parameter) for branch in branches[::2]])
    found = region.extremes(formula_quantities(target, formulas), RISES[done] * threshold)
    is_last = done + 1 == len(RISES)
    return tuple(
        replace(
            branch,
            path=np.vstack([branch.path, found.positions[end]]),
            costs=np.append(branch.costs, state.cost + found.rises[end]),
            walking=not is_last,
            confirmed=is_last,
        )
        for branch in branches
        for end in [(int(branch.side > 0), branch.parameter - len(space))]
    )


def _ends_by_bounds(target: Differentiable, formula: str, end: Floats) -> bool:
    """Whether the formula would vary far more at this position if its parameters could leave their bounds."""
    space, theta, step = target.space, target.space.theta(end[None]), 1e-6 * units(target.space)
    slopes = formula_quantities(target, [formula]).slopes(theta, step * space.stretch(theta))[0, :, 0] / step
    covariance, held = FitRecord.at(target, theta[0]).curvature.covariance, _on_bounds(space, end[None])[0]
    shared = (covariance @ slopes)[held]
    following, variance = (
        np.linalg.lstsq(covariance[np.ix_(held, held)], shared)[0],
        slopes @ covariance @ slopes,
    )
    # A formula that levels off, as V / K does where both grow, still has a slope, which a flat direction
    # would multiply without end. So one long step beyond the bound must matter too.
    explained, move = shared @ following, np.abs(following) @ units(space)[held]
    return bool(explained > 0.9 * variance and move**2 > 4 * (variance - explained))


def _on_bounds(space: Space, positions: Floats) -> Bools:
    return np.asarray((np.abs(positions - space.position_bounds[:, None]) < 1e-3 * units(space)).any(axis=0))


def _second_opinions(branch: Branch, good: Floats, unit: Floats) -> Floats:
    """The good point furthest out on this side, and those least like the branch's end and each other."""
    i, end = branch.parameter, branch.path[-1]
    chosen = [good[(branch.side * good[:, i]).argmax()]]
    while len(chosen) < SECOND_OPINIONS + 1:
        distances = np.linalg.norm((good[:, None] - np.array([end, *chosen])) / unit, axis=2)
        chosen.append(good[distances.min(axis=1).argmax()])
    guesses = np.array(chosen)
    guesses[:, i] = np.where(branch.side * (guesses[:, i] - end[i]) > 0, guesses[:, i], end[i])
    return guesses


def _held(parameters: list[int] | Ints, count: int) -> Bools:
    return np.eye(count, dtype=bool)[parameters]


def _refit(positions: Floats, held: Bools, spread: Spread) -> Descent:
    return refine_spread(spread, positions, held, ITERATIONS, TOLERANCE)
