"""A family's models, fitted and ranked by an information criterion: all, or those that a search meets.

A search follows the most promising change to any good model that it has fitted. One Jacobian of the whole
problem promises a criterion for every neighbour, so that few of them need a fit.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from sbml_infer.analysis.comparison import ComparisonRecord, penalties
from sbml_infer.analysis.family import Family, Member, Odds, Subspace
from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.objective import Objective, units
from sbml_infer.methods.optimize.search import Search
from sbml_infer.methods.records import Calibration
from sbml_infer.methods.target import AllFailed, Named
from sbml_infer.problem.problem import Problem
from sbml_infer.runs.driver import HOPELESS

BATCH = 8  # models in a step
PATIENCE = 32  # models in a row that do not improve on a lineage's best, after which it ends
LINEAGES, REPEATS = 8, 3  # the fewest in all, and that must reach the best model
NEAR = 8.0  # above a lineage's best criterion, within which a model's neighbours are considered
SWAPS = 400  # of one mechanism for another, that are considered for each model
TIE = 0.01
# The best models get the default search of a fit: all of a small family, or else a few.
ALL_CONFIRMED, CONFIRMED = 64, 3
QUICK, ROUGH, THOROUGH = range(3)  # descents from given starts; a short search; the default one
KEPT = 64  # models whose estimates the result holds


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SurveyRecord(ComparisonRecord):
    """`problems` are the family's. `log_likelihoods` are by model, the best first."""

    subspaces: tuple[Subspace, ...]
    criterion: str
    odds: Odds
    notes: tuple[str, ...]

    @cached_property
    def family(self) -> Family:
        """It holds the models, by name."""
        return Family(self.problems, self.subspaces)  # type: ignore[arg-type]

    @cached_property
    def criteria(self) -> pd.DataFrame:
        """It holds each fitted model's AIC, AICc and BIC with their weights, the best first."""
        sizes = pd.Series({name: len(ids) for name, ids in self._estimated.items()})
        log_priors = pd.Series({name: self.odds.log(name, ids) for name, ids in self._estimated.items()})
        return self._criteria(sizes, log_priors)

    @property
    def winner(self) -> str:
        """It holds the name of the best model by `criterion`."""
        return next(iter(self.log_likelihoods))

    @property
    def inclusion(self) -> pd.Series:
        """For each mechanism, it holds the summed weight of the fitted models that estimate it."""
        return self.inclusions()[self.criterion].rename("inclusion")

    def inclusions(self) -> pd.DataFrame:
        mechanisms = pd.Index(self.family.mechanisms, name="mechanism")
        has = pd.DataFrame({name: mechanisms.isin(ids) for name, ids in self._estimated.items()}, mechanisms)
        return has.astype(float) @ self.weights()

    def weights(self) -> pd.DataFrame:
        weights = super().weights()
        if self.criterion not in weights:  # some models have too many parameters for AICc
            table = self.criteria
            logs = [self.odds.log(name, ids) for name, ids in self._estimated.items()] - table["AICc"] / 2
            weights["AICc"] = (shares := np.exp(logs - logs.max()).fillna(0)) / shares.sum()
        return weights

    def calibration(self) -> Calibration:
        name = self.winner
        return Calibration(self.family[name], self.thetas[name], self.log_likelihoods[name])

    def support(self) -> dict[str, Floats]:
        member = self.family.member(self.winner)
        row = filled(self.family.whole(member), self.family.held(member), self.thetas[self.winner])
        return {
            self.subspaces[member[0]].problem: np.clip(row, *self.family.whole(member).space.bounds)[None]
        }

    @cached_property
    def _estimated(self) -> dict[str, list[str]]:
        return {name: self.family.counted(self.family.member(name)) for name in self.log_likelihoods}


def filled(whole: Problem, held: dict[str, float], theta: Floats) -> Floats:
    """A variant's theta, as a row of the whole problem."""
    row = np.array([held.get(name, np.nan) for name in whole.space.ids])
    row[np.isnan(row)] = theta
    return row


@dataclass(frozen=True)
class Models:
    """Rows are padded, since subspaces differ in their ids."""

    members: Ints  # -1 beyond their end
    rows: Floats  # theta of the whole problem
    scores: Floats  # the criterion, less twice the log prior: as fitted, or as promised
    log_likelihoods: Floats
    efforts: Ints
    repeats: Ints

    @classmethod
    def of(cls, family: Family, members: list[Member], rows: list[Floats], scores: object) -> Models:
        count = len(members)
        codes = np.full((count, 1 + max(len(x.options) for x in family.subspaces)), -1)
        padded = np.full((count, max(len(x.space) for x in family.problems.values())), np.nan)
        for i, (member, row) in enumerate(zip(members, rows, strict=True)):
            codes[i, : len(member)], padded[i, : len(row)] = member, row
        zeros = np.zeros(count, np.int64)
        return cls(codes, padded, np.zeros(count) + scores, np.full(count, -np.inf), zeros, zeros)  # type: ignore[operator]

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: Ints | slice | list[int]) -> Models:
        return Models(*(column[index] for column in vars(self).values()))

    def __add__(self, other: Models) -> Models:
        """The best first, and each model with its best score."""
        both = Models(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        both = both[np.lexsort([-both.efforts, both.scores])]
        firsts = {key.tobytes(): i for i, key in reversed(list(enumerate(both.members)))}
        return both[sorted(firsts.values())]

    def keys(self) -> list[Member]:
        return [tuple(code for code in codes if code >= 0) for codes in self.members.tolist()]

    def without(self, others: Models) -> Models:
        known = {key.tobytes() for key in others.members}
        return self[[i for i, key in enumerate(self.members) if key.tobytes() not in known]]


@dataclass(frozen=True)
class SurveyState:
    fitted: Models
    waiting: Models
    lineage: Models  # what the current one has visited
    idle: int = 0  # models that it has fitted since its best. A known optimum is so explored ever further
    ends: tuple[float, ...] = ()  # the best score of each finished lineage
    polished: bool = False  # nothing is left but to search further, if the budget allows


@dataclass(frozen=True)
class Surveying:
    """A family of more than `models` is searched."""

    subspaces: tuple[Subspace, ...] = field(repr=False)
    criterion: str
    odds: Odds
    notes: tuple[str, ...] = field(repr=False, compare=False)
    models: int = field(metadata=BUDGET)

    kind, needs = Kind.ANALYSIS, Problem

    def __post_init__(self) -> None:
        require_counts(self, models=1)

    def init(self, subject: Named[Problem], rng: np.random.Generator, start: Floats | None) -> SurveyState:
        nothing = Models.of(self._family(subject), [], [], 0)
        return SurveyState(nothing, nothing, nothing)

    def step(
        self, subject: Named[Problem], state: SurveyState, rng: np.random.Generator, spread: Spread
    ) -> SurveyState:
        family, fitted = self._family(subject), state.fitted
        if self._is_searching(state):
            return self._search(family, state, rng, spread)
        if self._size <= self.models and len(fitted) < self._size:
            known = set(fitted.keys())
            members, effort = list(islice((x for x in family.members() if x not in known), BATCH)), ROUGH
        elif members := _unfitted_neighbours(family, fitted)[: self._size > self.models and BATCH]:
            effort = QUICK
        else:
            best = fitted[: self._size if self._size <= ALL_CONFIRMED else CONFIRMED]
            members, effort = best[np.flatnonzero(best.efforts < THOROUGH)[:2]].keys(), THOROUGH
        if not members:
            return replace(state, polished=True)
        jobs = [(member, _borrowed(family, member, fitted, effort), effort) for member in members]
        new = self._fit(family, jobs, rng, spread)
        # A better fit stands, but now counts as confirmed.
        again = np.array([key in members for key in fitted.keys()], bool)  # noqa: SIM118
        return replace(state, fitted=new + replace(fitted, efforts=np.where(again, effort, fitted.efforts)))

    def progress(self, state: SurveyState) -> Progress:
        count, thorough = len(state.fitted), (state.fitted.efforts == THOROUGH).sum()
        has_more = self._is_searching(state) or count < self._size <= self.models
        share = 0.5 * count / min(self._size, self.models) + 0.5 * thorough / min(self._size, ALL_CONFIRMED)
        best = f", best {self.criterion} {state.fitted.scores[0]:.2f}" if count else ""
        return Progress(state.polished and not has_more, min(share, 1), f"{count} models{best}")

    def finish(self, subject: Named[Problem], state: SurveyState) -> SurveyRecord:
        family, fitted = self._family(subject), state.fitted
        if not np.isfinite(fitted.log_likelihoods).any():
            raise AllFailed
        members = fitted.keys()
        names = [family.name(member) for member in members]
        thetas = {
            name: row[: len(ids)][np.isin(ids, family.estimated(member))]
            for name, member, row in zip(names[:KEPT], members, fitted.rows, strict=False)
            for ids in [family.whole(member).space.ids]
        }
        is_lone = (fitted.efforts == THOROUGH) & (fitted.repeats < 2) & np.isfinite(fitted.log_likelihoods)
        return SurveyRecord(
            problems=dict(subject),
            thetas=thetas,
            log_likelihoods=dict(zip(names, fitted.log_likelihoods.tolist(), strict=True)),
            unconfirmed=tuple(names[i] for i in np.flatnonzero(is_lone)),
            subspaces=self.subspaces,
            criterion=self.criterion,
            odds=self.odds,
            notes=(self._coverage(state), *self.notes),
        )

    @property
    def _size(self) -> int:
        return sum(subspace.size for subspace in self.subspaces)

    def _family(self, subject: Named[Problem]) -> Family:
        return Family(dict(subject), self.subspaces)

    def _coverage(self, state: SurveyState) -> str:
        if (count := len(state.fitted)) == self._size:
            return f"All {count:,} models were fitted."
        text = f"Only {count:,} of the {self._size:,} models were fitted ({100 * count / self._size:.2g}%)."
        if self._size <= self.models:
            return text
        repeats = _repeats(state)
        advice = "" if repeats >= REPEATS else " A better one may exist: raise models= or --models."
        return f"{text} {repeats} of {len(state.ends)} searches from random models reached the best.{advice}"

    def _is_searching(self, state: SurveyState) -> bool:
        # Each subspace gets a search of its own.
        is_settled = _repeats(state) >= REPEATS and len(state.ends) >= max(len(self.subspaces), LINEAGES)
        return len(state.fitted) < self.models < self._size and not is_settled

    def _search(
        self, family: Family, state: SurveyState, rng: np.random.Generator, spread: Spread
    ) -> SurveyState:
        fitted, lineage, next_ = state.fitted, state.lineage, state.waiting[:BATCH]
        effort = QUICK if len(lineage) else ROUGH
        if not len(lineage):
            if (i := len(state.ends)) >= len(self.subspaces) and len(fitted):
                i = int(fitted.members[rng.integers(min(len(fitted), 100)), 0])
            member = (i, *(int(rng.integers(len(x))) for x in self.subspaces[i].options.values()))
            next_ = Models.of(family, [member], [family.whole(member).space.draw_starts(rng, 1)[0]], 0)
        unseen = next_.without(fitted)
        jobs = [
            (member, np.vstack([row, _borrowed(family, member, lineage, QUICK)[:1]]), effort)
            for member, row in zip(unseen.keys(), unseen.rows, strict=True)
        ]
        fitted = fitted + self._fit(family, jobs, rng, spread)
        visited = fitted.without(fitted.without(next_))
        is_better = not len(lineage) or visited.scores[0] < lineage.scores[0] - TIE
        lineage, idle = lineage + visited, 0 if is_better else state.idle + len(unseen)
        waiting, near = state.waiting, visited[np.flatnonzero(visited.scores < lineage.scores[0] + NEAR)]
        for member, row, value in zip(near.keys(), near.rows, near.log_likelihoods, strict=True):
            waiting += self._neighbours(family, member, row, value, rng)
        waiting = waiting.without(lineage)[: 4 * PATIENCE]
        if idle < PATIENCE and len(waiting) and waiting.scores[0] < lineage.scores[0] + NEAR:
            return SurveyState(fitted, waiting, lineage, idle, state.ends)
        return SurveyState(fitted, waiting[:0], lineage[:0], 0, (*state.ends, float(lineage.scores[0])))

    def _fit(
        self, family: Family, jobs: list[tuple[Member, Floats, int]], rng: np.random.Generator, spread: Spread
    ) -> Models:
        members = [member for member, _, _ in jobs]
        blocks = [(self.subspaces, *job, own) for job, own in zip(jobs, rng.spawn(len(jobs)), strict=True)]
        found = spread(_fitted, blocks)
        values = np.array([value for _, value, _ in found])
        scores = [
            self._scores(family.whole(member), _among(family, member, family.counted(member))[None], value)[0]
            - 2 * np.log(self.odds.models.get(family.name(member), 1))
            for member, value in zip(members, values, strict=True)
        ]
        return replace(
            Models.of(family, members, [row for row, _, _ in found], scores),
            log_likelihoods=values,
            efforts=np.array([effort for _, _, effort in jobs], np.int64),
            repeats=np.array([repeats for _, _, repeats in found], np.int64),
        )

    def _scores(self, whole: Problem, free: Bools, log_likelihoods: Floats) -> Floats:
        """`free` has a row for each model, over the whole problem's ids. Weights by model are left out."""
        shares = np.array([self.odds.mechanisms.get(name, 0.5) for name in whole.space.ids])
        scores = penalties(free.sum(axis=1), len(whole.measured))[self.criterion]
        scores = scores - 2 * (log_likelihoods + free @ np.log(shares / (1 - shares)))
        return np.nan_to_num(scores, nan=np.inf, posinf=np.inf)

    def _neighbours(
        self, family: Family, member: Member, row: Floats, value: float, rng: np.random.Generator
    ) -> Models:
        """The most promising, with the scores and estimates of the quadratic model around this fit."""
        whole, singles = family.whole(member), _changes(family, member)
        if not len(singles):
            return Models.of(family, [], [], 0)
        added = np.isnan(family.held_rows(singles)).sum(axis=1) - len(family.estimated(member))
        swaps = (singles[added > 0, None] + singles[added < 0] - member).reshape(-1, len(member))
        members = np.vstack([singles, rng.permutation(swaps)[:SWAPS]])
        held = family.held_rows(members)
        rows, gains = _promises(whole, row[: len(whole.space)], held)
        counted = np.isnan(held) & ~_among(family, member, family.idle(member))
        scores = self._scores(whole, counted, value + gains)
        best = np.argsort(scores, kind="stable")[:PATIENCE]
        return Models.of(family, members[best].tolist(), list(rows[best]), scores[best])


def _among(family: Family, member: Member, ids: list[str]) -> Bools:
    return np.isin(family.whole(member).space.ids, ids)


def _promises(whole: Problem, row: Floats, held: Floats) -> tuple[Floats, Floats]:
    """For each row of `held`, the best theta of the quadratic model around `row`, and what it gains.

    The model is in theta and not its logarithm: rates that stand in for each other mostly do so as a sum.
    """
    space, local, free = whole.space, whole.linearize(row[None], reweigh=True), np.isnan(held)
    unit = np.where(space.log_scale, np.where(row > 0, row, space.typical), units(space))
    gradient = np.nan_to_num(local.gradient[0] * unit, posinf=0, neginf=0)
    curvature = np.nan_to_num(local.information[0] * np.outer(unit, unit), posinf=0, neginf=0)
    rows, damping = held, np.diag(1e-5 + 1e-12 * np.diag(curvature))
    with np.errstate(all="ignore"):
        for _ in range(2):  # what leaves its bounds is held there, and the rest is solved again
            forced = np.where(free, 0, (rows - row) / unit)
            system = curvature * free[:, :, None] * free[:, None] + damping
            steps = (
                forced + np.linalg.solve(system, (free * (gradient - forced @ curvature))[..., None])[..., 0]
            )
            rows = np.where(free, np.clip(row + steps * unit, *space.bounds), rows)
            free = free & (rows > space.bounds[0]) & (rows < space.bounds[1])
        steps = (rows - row) / unit
        return rows, steps @ gradient - np.vecdot(steps @ curvature, steps) / 2


def _repeats(state: SurveyState) -> int:
    return sum(end < state.fitted.scores[0] + TIE for end in state.ends)


def _changes(family: Family, member: Member) -> Ints:
    """The members that differ in one id."""
    options = family.subspaces[member[0]].options.values()
    changes = [
        (place, x) for place, own in enumerate(options, 1) for x in range(len(own)) if x != member[place]
    ]
    members = np.tile(member, (len(changes), 1))
    for row, (place, option) in zip(members, changes, strict=True):
        row[place] = option
    return members


def _unfitted_neighbours(family: Family, fitted: Models) -> list[Member]:
    """Those of the best model, without which the weight of a mechanism would mean nothing."""
    known = fitted.keys()
    return [member for member in map(tuple, _changes(family, known[0]).tolist()) if member not in known]


def _borrowed(family: Family, member: Member, fitted: Models, effort: int) -> Floats:
    """The estimates of the best models of the same problem, as starts."""
    key = family.subspaces[member[0]].problem
    same = np.array([x.problem == key for x in family.subspaces])[fitted.members[:, 0]]
    return fitted.rows[same][: (1, 8, 64)[effort]]


def _fitted(
    problems: Named[Problem], block: tuple[tuple[Subspace, ...], Member, Floats, int, np.random.Generator]
) -> tuple[Floats, float, int]:
    """The whole problem's theta at a member's best fit, its log-likelihood, and how often that was found."""
    subspaces, member, rows, effort, rng = block
    family = Family(dict(problems), subspaces)
    whole, held, variant = family.whole(member), family.held(member), family.variant(member)
    space = variant.space
    rows = rows[:, : len(whole.space)][:, np.isin(whole.space.ids, space.ids)]
    # A mechanism that was off has no slope at its bound, so it also starts from somewhere within its prior.
    is_inside = (rows > space.bounds[0]) & (rows < space.bounds[1])
    redrawn = np.where(is_inside, rows, space.draw_starts(rng, len(rows)))[~is_inside.all(axis=1)]
    starts = np.vstack([np.clip(np.nan_to_num(rows), *space.bounds), redrawn])
    if effort == QUICK or not len(space):
        (theta, value), repeats = descended(variant, starts), REPEATS
    elif _is_hopeless(variant, np.vstack([space.typical, starts]), rng):
        theta, value, repeats = space.typical, -np.inf, 0
    else:
        search = Search(descents=16 if effort == ROUGH else None)
        state = search.init(variant, rng, np.vstack([space.typical, starts]))
        while not search.progress(state).done:
            state = search.step(variant, state, rng, lambda work, parts: [work(variant, x) for x in parts])
        try:
            fit = search.finish(variant, state)
            theta, value, repeats = fit.theta, fit.log_likelihood, fit.repeats
        except AllFailed:
            theta, value, repeats = space.typical, -np.inf, 0
    return filled(whole, held, theta), value, repeats


def _is_hopeless(problem: Problem, starts: Floats, rng: np.random.Generator) -> bool:
    """As a run gives up, if all its first rows fail."""
    return not (
        np.isfinite(problem.log_likelihood(starts)).any()
        or np.isfinite(problem.log_likelihood(problem.space.draw_starts(rng, HOPELESS))).any()
    )


def descended(problem: Problem, starts: Floats, tolerance: float = 1e-3) -> tuple[Floats, float]:
    """The best theta that descents from these reach, and its log-likelihood."""
    theta, space = np.empty(0), problem.space
    if len(space):
        ends = refine(Objective(problem), space.position(starts), 40, tolerance)
        theta = space.theta(ends.position[ends.cost.argmin()])
    return theta, float(problem.log_likelihood(theta))
