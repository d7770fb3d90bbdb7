"""Profile likelihoods: the best fit for each fixed value of a parameter (Raue et al. 2009)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats, Ints, as_list
from sbml_infer.errors import unknown
from sbml_infer.methods.method import Kind, Progress, Spread, require_level
from sbml_infer.methods.optimize.curvature import classify
from sbml_infer.methods.optimize.descent import Descent, refine, refine_spread
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, spans, units
from sbml_infer.methods.records import Estimate
from sbml_infer.methods.target import ALONE, Differentiable, Target

# Steps are judged by the root of twice the rise in cost, which is linear where the cost is quadratic.
AIM, MOST = 0.35, 0.6
BETTER = 0.05  # a cost this far below the best starts the profiles again from there
ROUNDS = 400
SECOND_OPINIONS = 3
ITERATIONS, TOLERANCE = 30, 1e-3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProfilesRecord(Estimate):
    level: float
    threshold: float  # the rise in cost at an interval's end
    parameter: Ints  # the one that was held at each point
    points: Floats  # theta
    rises: Floats  # in cost, above the best point
    unfinished: tuple[str, ...]
    # Ends (id, side) that exist only because a parameter which made up for this one ran into its bound.
    ends_by_bounds: tuple[tuple[str, int], ...]
    gain: float  # in cost, over the point from which the profiles began
    combinations: tuple[str, ...]
    misfit: tuple[str, ...] = ()

    @property
    def parameters(self) -> list[str]:
        return [self.problem.space.ids[i] for i in dict.fromkeys(self.parameter)]

    def curve(self, name: str) -> pd.Series:
        """The rise in cost, by the parameter's value."""
        rows = self._rows(name)
        values = self.points[rows, self.problem.space.ids.index(name)]
        return pd.Series(self.rises[rows], pd.Index(values, name=name), name="rise")

    def path(self, name: str) -> pd.DataFrame:
        """All parameters along one's profile, which shows the ones that make up for it."""
        return pd.DataFrame(self.points[self._rows(name)], columns=self.problem.space.ids)

    def intervals(self) -> pd.DataFrame:
        """Where each profile crosses the threshold. An open end lies on the bound."""
        names, space = self.parameters, self.problem.space
        ends = np.array([[self._end(name, side) for name in names] for side in (-1, 1)])
        closed, pending = np.isfinite(ends), np.isin(names, self.unfinished)
        bounds = space.bounds[:, [space.ids.index(name) for name in names]]
        lower, upper = np.where(closed | pending, ends, bounds)
        by_data = closed & [[(name, side) not in self.ends_by_bounds for name in names] for side in (-1, 1)]
        classes = np.where(pending, "unfinished", classify(*by_data))
        return self.best[names].to_frame().assign(lower=lower, upper=upper, identifiability=classes)

    def support(self) -> dict[str, Floats]:
        return {ALONE: np.vstack([self.theta, self.points[np.isfinite(self.rises)]])}

    def _rows(self, name: str) -> Ints:
        if name not in self.parameters:
            raise unknown(name, self.parameters, "a parameter that was profiled")
        i = self.problem.space.ids.index(name)
        rows = np.flatnonzero(self.parameter == i)
        return rows[np.unique(self.points[rows, i], return_index=True)[1]]

    def _end(self, name: str, side: int) -> float:
        """The outermost crossing of the threshold, or NaN."""
        space, rows = self.problem.space, self._rows(name)[::side]
        inside = np.flatnonzero(self.rises[rows] < self.threshold)[-1]
        if len(pair := rows[inside : inside + 2]) < 2:
            return np.nan
        low, high = np.sqrt(np.maximum(self.rises[pair], 0))
        a, b = space.position(self.points[pair])
        crossing = a + (b - a) * (np.sqrt(self.threshold) - low) / (high - low)
        return space.theta(crossing)[space.ids.index(name)]


@dataclass(frozen=True)
class Branch:
    """One parameter's profile, on one side of the best point."""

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
    threshold: float
    known: Floats  # other positions within the threshold
    rounds: int = 0


@dataclass(frozen=True)
class Profiling:
    """All branches walk together, until the cost has risen by the threshold of `level` or a bound is met.

    A walk follows one valley, and could end early where another lies lower. So each end is tried again
    from the most distant good points, and the walk goes on if one of them does better.
    """

    parameters: tuple[str, ...]
    level: float = 0.95

    kind, needs = Kind.ANALYSIS, Differentiable

    @classmethod
    def of(cls, problem: Target, parameters: str | Iterable[str] | None, level: float) -> Profiling:
        require_level(level)
        given = as_list(parameters)
        for name in given:
            problem.space.index(name)
        return cls(tuple(dict.fromkeys(given or problem.space.ids)), level)

    def init(self, subject: Differentiable, rng: np.random.Generator, start: Floats | None) -> ProfileState:
        assert start is not None
        return self._begin(subject, subject.space.position(start))

    def step(
        self, subject: Differentiable, state: ProfileState, rng: np.random.Generator, spread: Spread
    ) -> ProfileState:
        advance = _walk if any(branch.walking for branch in state.branches) else _confirm
        state = replace(state, branches=advance(subject, state, spread), rounds=state.rounds + 1)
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
        fit = FitRecord.at(subject, space.theta(state.best))
        on_bound = (
            np.abs([b.path[-1] for b in branches] - space.position_bounds[:, None]) < 1e-3 * units(space)
        ).any(axis=0)
        ends_by_bounds = {
            (space.ids[branch.parameter], branch.side)
            for members, _ in fit.curvature.flat_groups(self.level)
            for branch, stopped in zip(branches, on_bound, strict=True)
            if branch.parameter in members and stopped[members].any()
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
            unfinished=tuple(sorted({space.ids[b.parameter] for b in branches if b.walking})),
            ends_by_bounds=tuple(sorted(ends_by_bounds)),
            misfit=tuple(fit.misfit()),
            gain=state.first_cost - state.cost,
            combinations=tuple(fit.curvature.flat_combinations(self.level)),
        )

    def _begin(self, target: Differentiable, positions: Floats) -> ProfileState:
        space, objective = target.space, Objective(target)
        positions, costs = objective.cost(positions)
        end = refine(objective, positions[[costs.argmin()]], tolerance=1e-7)
        curvature = FitRecord.at(target, space.theta(end.position[0])).curvature
        covariance, threshold, branches = curvature.covariance, curvature.threshold(self.level), []
        for i in map(space.ids.index, self.parameters):
            step = min(AIM * np.sqrt(covariance[i, i]), units(space)[i] / 4)
            heading = covariance[i] / covariance[i, i]
            branches += [Branch(i, side, end.position, end.cost, heading, float(step)) for side in (-1, 1)]
        cost = float(end.cost[0])
        known = positions[costs < cost + threshold]
        return ProfileState(tuple(branches), end.position[0], cost, float(costs.min()), threshold, known)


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
        walking=bool(cost < state.cost + state.threshold and limits[0, i] < position[i] < limits[1, i]),
    )


def _confirm(target: Differentiable, state: ProfileState, spread: Spread) -> tuple[Branch, ...]:
    """Try each end from other good points, and send the branch on if one stays under the threshold."""
    ceiling, unit = state.cost + state.threshold, units(target.space)
    good = np.concatenate([state.known, *(branch.path[branch.costs < ceiling] for branch in state.branches)])
    branches = [replace(branch, confirmed=True) for branch in state.branches]
    closed = [k for k, b in enumerate(state.branches) if not b.confirmed and b.costs[-1] >= ceiling]
    if not closed:
        return tuple(branches)
    guesses = np.array([_second_opinions(branches[k], good, unit) for k in closed])
    held = _held([branches[k].parameter for k in closed], len(unit)).repeat(guesses.shape[1], axis=0)
    ends = _refit(np.concatenate(guesses), held, spread)
    for k, rows in zip(closed, np.arange(len(ends)).reshape(len(closed), -1), strict=True):
        branch, row = branches[k], rows[ends.cost[rows].argmin()]
        if ends.cost[row] < min(ceiling, branch.costs[-1] - BETTER):
            jumped = ends.position[row, branch.parameter] != branch.path[-1, branch.parameter]
            kept = slice(None if jumped else -1)
            path = np.vstack([branch.path[kept], ends.position[row]])
            costs = np.append(branch.costs[kept], ends.cost[row])
            branches[k] = Branch(branch.parameter, branch.side, path, costs, 0 * unit, branch.step)
    return tuple(branches)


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
