"""Many local descents, which advance together so that their solves fill the batch.

They start from the prior, and in the default fit also from shaken optima, until the best value repeats.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.descent import BLOCK, Descent, descend
from sbml_infer.methods.optimize.escapes import (
    JAGGED,
    along_valleys,
    crossed,
    local_groups,
    off_plateaus,
    over_edges,
    tied,
    woken,
)
from sbml_infer.methods.optimize.fit import SAME, FitRecord
from sbml_infer.methods.optimize.objective import Objective, draw, extent, spans, units
from sbml_infer.methods.optimize.rhythm import Rhythm, rhythm_of
from sbml_infer.methods.target import Differentiable, in_lanes, solve_seconds
from sbml_infer.problem.misfit import misfits, normal_scores
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

ITERATIONS = 10  # in a step
HORIZON = 20  # a descent is dropped if this many more steps like its last would not reach the best cost
MOST_ITERATIONS = 1000
STUCK = 1.0  # a descent that gains less in a step may be on a plateau
# Of the default search:
FEWEST = 256  # descents, so that a rare optimum has its chance
FEWEST_IF_RUGGED = 128  # however costly, unless most lineages agree: a few soon do on a wide, wrong basin
FEWEST_IF_POOR = 5000  # most starts of an oscillator agree on a level line
CANDIDATES = 8  # a descent starts from the best of these
TIED = 6  # of a fresh start's candidates treat all experiments alike
WIDTHS = (0.25, 0.5, 1.0)  # shares of the priors from which fresh starts come
WORK = 600.0  # the default budget, in rough processor seconds
STEPS = 16  # the fewest among which it is shared, so that a costly problem is saved and can be stopped
HOPS = (0.6, 0.8)  # the share of descents that start from a shaken optimum, before and after STUBBORN
PARENTS = 40  # the best lineages, whose chances of a hop fall as 1 / rank
STUBBORN = 1024  # descents, after which a search that is still going on tries costlier hops
CAREFUL = 0.7  # the share of its hops that then follow a valley or wake idle parameters
PROGRESS, GRACE = 0.5, 30  # a lineage's chances fall after so many descents without such a gain
ADAPTING, FINALISTS = 0.35, 4  # the share of steps in which CMA-ES makes two hops, if from so many best
DONORS = 12  # the latest ends of a lineage, with which its best is crossed
# Where the data oscillate:
SEEKING = 0.5  # the share of steps that look for more oscillators: few of them lead on to the best
DRAWS, MOST_BLOCKS = 8192, 4  # in each block of such a step
RETIMED = 0.8  # the share of an oscillator's hops that keep time


@dataclass(frozen=True)
class Pool:
    """Descents of one lineage come from one start. All given starts are one lineage, as they may be kin."""

    live: Descent
    live_lineage: Ints
    ended: Descent
    ended_lineage: Ints
    starts: int = 0  # drawn from the prior so far

    @classmethod
    def of(cls, target: Differentiable, theta: Floats) -> Pool:
        live = Descent.at(Objective(target), target.space.position(theta))
        lineage = np.full(len(live), -1)
        return cls(live, lineage, live[:0], lineage[:0])

    @property
    def all(self) -> tuple[Descent, Ints]:
        return Descent.join([self.ended, self.live]), np.append(self.ended_lineage, self.live_lineage)

    @property
    def best(self) -> float:
        return min(self.ended.cost.min(initial=np.inf), self.live.cost.min(initial=np.inf))

    def advance(self, new: Floats, lineage: Ints, spread: Spread) -> Pool:
        """Start new descents, advance all, and retire the settled and the hopeless.

        `new` is (descents, candidates, d): each descent starts from the best of its candidates.
        """
        total = len(self.live) + len(new)
        count = max(-(-total // BLOCK), 2 if total > 8 else 1)
        parts = spread(_advance, [(self.live[i::count], new[i::count], self.best) for i in range(count)])
        lineages = np.concatenate(
            [np.append(self.live_lineage[i::count], lineage[i::count]) for i in range(count)]
        )
        live, gain = Descent.join([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        over = _ends(live, gain, self.best) | (live.iterations >= MOST_ITERATIONS)
        return Pool(
            live[~over],
            lineages[~over],
            Descent.join([self.ended, live[over]]),
            np.append(self.ended_lineage, lineages[over]),
            max(self.starts, int(lineage.max(initial=-1)) + 1),
        )

    def fit(self, target: Differentiable, done: bool, ending: str = "") -> FitRecord:
        descents, lineage = self.all
        if not len(descents):
            raise Error("No start has been tried. Give start=, or let the method draw one or more.")
        return FitRecord.of(target, descents.position, descents.cost, lineage, ending, done)


@dataclass(frozen=True)
class Multistart:
    """It makes Gauss-Newton descents from `starts` draws from the prior, `together` at a time."""

    starts: int = field(default=200, metadata=BUDGET)
    together: int = 64

    kind, needs = Kind.OPTIMIZER, Differentiable

    def __post_init__(self) -> None:
        require_counts(self, starts=0, together=1)

    def init(self, subject: Differentiable, rng: np.random.Generator, start: Floats | None) -> Pool:
        return Pool.of(subject, subject.space.nominal[None][:0] if start is None else start)

    def step(self, subject: Differentiable, state: Pool, rng: np.random.Generator, spread: Spread) -> Pool:
        count = max(min(self.together - len(state.live), self.starts - state.starts), 0)
        new = draw(subject.space, rng, count)
        return state.advance(new[:, None], state.starts + np.arange(count), spread)

    def progress(self, state: Pool) -> Progress:
        done = state.starts >= self.starts and not len(state.live)
        fraction = len(state.ended) / max(self.starts, len(state.ended) + len(state.live), 1)
        return Progress(done, fraction, f"best cost {state.best:.2f}")

    def finish(self, subject: Differentiable, state: Pool) -> FitRecord:
        return state.fit(subject, self.progress(state).done)


@dataclass(frozen=True)
class SearchState:
    pool: Pool
    affordable: int  # descents, judged by the problem's size
    poor: bool = False  # the best value repeats, but hardly explains the data


@dataclass(frozen=True)
class Search:
    """It descends from fresh starts, and hops on from good ends (Wales and Doye 1997), for at most `descents`
    descents.

    It stops once `repeats` lineages agree on the best value. A lineage is a start and all hops that descend
    from it, and only the best one learns from others, so their agreement is independent evidence. The default
    budget falls with the problem's size, from 50,000 descents to 48.
    """

    descents: int | None = field(default=None, metadata=BUDGET)
    repeats: int = field(default=3, metadata=BUDGET)
    together: int = 64

    kind, needs = Kind.OPTIMIZER, Differentiable

    def __post_init__(self) -> None:
        require_counts(self, descents=1, repeats=1, together=1)

    def init(self, subject: Differentiable, rng: np.random.Generator, start: Floats | None) -> SearchState:
        """Without `start`, the model's own values are one start among the others."""
        pool = Pool.of(subject, subject.space.typical[None] if start is None else start[: self.together])
        return SearchState(pool, int(np.clip(WORK / descent_seconds(subject), 24, 50_000)))

    def step(
        self, subject: Differentiable, state: SearchState, rng: np.random.Generator, spread: Spread
    ) -> SearchState:
        # RoadRunner has no lanes to fill, so more descents would only make its steps last for minutes.
        together = self.together if in_lanes(subject) else -(-self.together // 4)
        pool, together = state.pool, min(together, max(state.affordable // STEPS, 12))
        # The pool fills gradually, so that an easy problem shows its answer at once.
        width = min(together, 8 + len(pool.ended) + len(pool.live), self._budget(state) - len(pool.ended))
        count = max(width - len(pool.live), 0)
        is_stubborn, may_hop = len(pool.ended) >= STUBBORN, np.isfinite(pool.ended.cost).sum() >= together / 2
        hops, leaders = rng.binomial(count, HOPS[is_stubborn]) if may_hop else 0, _leaders(pool)
        if is_stubborn and hops:
            chosen = rng.choice(leaders[:PARENTS], hops, p=_promise(pool, leaders[:PARENTS]))
        else:
            chosen = leaders[(PARENTS ** rng.random(hops) - 1).astype(int) % max(len(leaders), 1)]
        parents, lineage = pool.ended.position[chosen], pool.ended_lineage[chosen]
        new = np.concatenate([_hop(subject.space, parents, rng), _fresh(subject.space, count - hops, rng)])
        new[hops:, :TIED] = tied(subject, new[hops:, :TIED])
        lineage = np.append(lineage, pool.starts + np.arange(count - hops))
        careful = rng.binomial(hops, CAREFUL) if is_stubborn else 0  # the first so many
        if careful:
            parts = np.array_split(parents[:careful], -(-careful // BLOCK))
            jobs = list(zip(parts, rng.spawn(len(parts)), strict=True))
            new[:careful] = np.concatenate(spread(_careful_hop, jobs))
        if hops and (rhythm := _missed_rhythm(subject, pool.ended.position[leaders[0]])):
            if hops < count and rng.random() < SEEKING:
                blocks = rng.spawn(min(-(-state.affordable // DRAWS), MOST_BLOCKS))
                seeking = [(min(DRAWS, state.affordable), own) for own in blocks]
                found = np.concatenate(spread(_oscillators, seeking))[: count - hops]
                new[hops : hops + len(found)] = found[:, None]
            if len(rows := careful + np.flatnonzero(rng.random(hops - careful) < RETIMED)):
                rows = rows[rhythm.swings(parents[rows])]
                new[rows] = _in_time(rhythm, parents[rows], rng)[:, None]
        if local_groups(subject):
            rows = np.unique(chosen, return_index=True)[1]
            rows = rows[np.isin(chosen[rows], leaders[:FINALISTS])]
            kin = [(parents[i], _donors(pool, chosen[i], leaders, rng)) for i in rows]
            for row, child in zip(rows.tolist(), spread(crossed, kin), strict=True):
                new[row] = new[row] if child is None else child
        if is_stubborn and rng.random() < ADAPTING:
            finalists = np.intersect1d(chosen[:2], leaders[:FINALISTS])
            stuck = finalists[pool.ended.radius[finalists] < JAGGED]
            beyond = spread(over_edges, [(pool.ended.position[i], *rng.spawn(1)) for i in stuck])
            for row, (i, position) in enumerate(zip(stuck, beyond, strict=True)):
                new[row], lineage[row] = position, pool.ended_lineage[i]
        pool = pool.advance(new, lineage, spread)
        state = SearchState(pool, state.affordable)
        if self._confirmed(state) and isinstance(subject, Problem):
            best = subject.space.theta(pool.ended.position[pool.ended.cost.argmin()])
            return replace(state, poor=_explains_little(subject, best))
        return state

    def progress(self, state: SearchState) -> Progress:
        pool, budget = state.pool, self._budget(state)
        done = self._confirmed(state) or (len(pool.ended) >= budget and not len(pool.live))
        horizon = min(FEWEST, budget) if len(pool.ended) < FEWEST else budget
        note = f"best cost {pool.best:.2f}, reached {_repeats(pool)} times"
        return Progress(done, min(len(pool.ended) / horizon, 1), note)

    def finish(self, subject: Differentiable, state: SearchState) -> FitRecord:
        ending, count, done = "", len(state.pool.ended), self.progress(state).done
        if self._confirmed(state):
            ending = f"The search stopped after {count} descents, as that value repeats."
        elif done:
            ending = (
                f"The search used up its {count} descents before that value was confirmed. "
                "For more, give Search(descents=...) or --descents."
            )
        return state.pool.fit(subject, done, ending)

    def _budget(self, state: SearchState) -> int:
        return self.descents or max(state.affordable, min(2 * state.affordable, FEWEST_IF_RUGGED))

    def _confirmed(self, state: SearchState) -> bool:
        pool, repeats = state.pool, _repeats(state.pool)
        least = 24 if 2 * repeats > len(np.unique(pool.ended_lineage)) else FEWEST_IF_RUGGED
        fewest = min(FEWEST_IF_POOR if state.poor else FEWEST, max(state.affordable // 2, least))
        return len(pool.ended) >= min(fewest, self._budget(state)) and repeats >= self.repeats


def _advance(target: Differentiable, block: tuple[Descent, Floats, float]) -> tuple[Descent, Floats]:
    """The descents after a step, and what each would gain in a step at its latest pace."""
    objective = Objective(target)
    (count, choices, width), old = block[1].shape, block[0]
    candidates = Descent.at(objective, block[1].reshape(-1, width))
    best = candidates.cost.reshape(count, choices).argmin(axis=1) + choices * np.arange(count)
    start = Descent.join([old, candidates[best]])
    halfway = descend(objective, start, ITERATIONS // 2)
    end = descend(objective, halfway, ITERATIONS // 2)
    solved = np.isfinite(end.cost)
    gain = 2 * np.subtract(halfway.cost, end.cost, out=np.zeros(len(end)), where=solved)
    rows = np.flatnonzero(solved & (gain < STUCK) & _ends(end, gain, block[2]))
    position, cost = off_plateaus(objective, end.position[rows])
    better = cost < end.cost[rows] - SAME
    rows, position, cost = rows[better], position[better], cost[better]
    end.position[rows], end.cost[rows], end.radius[rows], end.stalls[rows] = position, cost, 0.5, 0
    gain[rows] = np.inf
    return end, gain


def _ends(descents: Descent, gain: Floats, best: float) -> Bools:
    """Those that have settled, or are hopeless."""
    return descents.settled | (descents.cost - HORIZON * gain > min(best, descents.cost.min()))


def descent_seconds(target: Differentiable) -> float:
    """Roughly, as `solve_seconds` is.

    Parameters that share no experiment are moved in one solve, and RoadRunner solves on both sides.
    """
    solves = len(target.space)
    if isinstance(target, Problem):
        solves = target.measurement.binding.affects.sum(axis=1).max() * (1 if in_lanes(target) else 2)
    return float(25 * (solves + 6) * solve_seconds(target))


def _repeats(state: Pool) -> int:
    """Lineages that have ended on the best value."""
    best = np.isfinite(state.ended.cost) & (state.ended.cost <= state.best + SAME)
    return len(np.unique(state.ended_lineage[best]))


def _leaders(pool: Pool) -> Ints:
    """The best end of each lineage, best first."""
    order = np.argsort(pool.ended.cost, kind="stable")
    return order[np.sort(np.unique(pool.ended_lineage[order], return_index=True)[1])]


def _promise(pool: Pool, leaders: Ints) -> Floats:
    """Each one's chance of a hop. By rank alone, a dead end that leads would take most of them for ever."""
    idle = []
    for lineage in pool.ended_lineage[leaders]:
        costs = pool.ended.cost[pool.ended_lineage == lineage]
        idle.append(len(costs) - np.argmax(costs <= costs.min() + PROGRESS))
    weights = (GRACE + np.array(idle)) ** -1.5 / np.arange(1, len(leaders) + 1)
    return weights / weights.sum()


def _donors(pool: Pool, parent: int, leaders: Ints, rng: np.random.Generator) -> Floats:
    """Some ends with which to cross it. Only the best lineage may take from others, so any that catch up
    with it have done so on their own."""
    ends = np.flatnonzero(pool.ended_lineage == pool.ended_lineage[parent])[-DONORS:]
    if parent == leaders[0]:
        ends = np.append(ends, leaders[1:DONORS])
    return pool.ended.position[rng.permutation(ends)[:DONORS]]


def _oscillators(target: Differentiable, job: tuple[int, np.random.Generator]) -> Floats:
    (draws, rng), rhythm = job, rhythm_of(target)
    assert rhythm
    return rhythm.starts(np.concatenate(_fresh(target.space, draws // CANDIDATES, rng)), rng)


def _in_time(rhythm: Rhythm, parents: Floats, rng: np.random.Generator) -> Floats:
    """Hops that keep time with the data. Most candidates no longer oscillate, so there are more of them."""
    candidates = [_hop(rhythm.problem.space, parents, rng, 0.0) for _ in range(6)]
    return rhythm.tuned(*rhythm.likest(np.concatenate(candidates, axis=1)), 6, rng)


def _careful_hop(target: Differentiable, job: tuple[Floats, np.random.Generator]) -> Floats:
    """Candidates that keep most of each parent's fit."""
    (parents, rng), objective = job, Objective(target)
    candidates = along_valleys(objective, parents, CANDIDATES, rng)
    if len(rows := np.flatnonzero(rng.random(len(parents)) < 0.5)):
        candidates[rows] = woken(objective, parents[rows], rng)[:, None]
    return candidates


def _hop(space: Space, parents: Floats, rng: np.random.Generator, freeing: float = 0.5) -> Floats:
    """Candidates near each parent. `freeing` is the added chance that a stranded value is drawn again."""
    count = len(parents)
    position, shape = parents[:, None], (count, CANDIDATES, len(space))
    # A value at the edge of its range has often switched a reaction off, and no slope leads back from there.
    stranded = np.abs((position - extent(space)[0]) / spans(space) - 0.5) > 0.4
    redrawn = rng.random(position.shape) < rng.uniform(0, 0.3, (count, 1, 1)) + freeing * stranded
    nudged = position + units(space) * rng.normal(size=shape) * rng.uniform(0, 0.7, (count, 1, 1))
    return np.where(redrawn, _fresh(space, count, rng), np.clip(nudged, *space.position_bounds))


def _fresh(space: Space, count: int, rng: np.random.Generator) -> Floats:
    """Candidates from the middle of the ranges, or from all of them.

    Far out, most rates are too fast or too slow to matter, and a descent has no slope to follow.
    """
    shape, widths = (count, CANDIDATES, len(space)), rng.choice(WIDTHS, (count, 1, 1))
    theta = space.start_quantile(0.5 + widths * (rng.random(shape) - 0.5))
    # A linear range such as 0 to 1000 says little about size, so some starts try up to six decades less.
    least = np.clip(0, *space.bounds)
    smaller = least + (theta - least) * 1e-6 ** (
        rng.random((count, CANDIDATES, 1)) * rng.random(shape) ** 0.5
    )
    return space.position(np.where(~space.log_scale & (rng.random((count, 1, 1)) < 0.3), smaller, theta))


def _missed_rhythm(target: Differentiable, position: Floats) -> Rhythm | None:
    """That of the data, if they oscillate and this fit leaves much of them unexplained."""
    rhythm = rhythm_of(target)
    return rhythm if rhythm and _unexplained(rhythm.problem, target.space.theta(position)) > 0.2 else None


def _explains_little(problem: Problem, theta: Floats) -> bool:
    """Whether the fit misses a series, and does too little better than a level line through each."""
    most = 0.2 if rhythm_of(problem) else 0.5
    return bool(_unexplained(problem, theta) > most and misfits(problem, normal_scores(problem, theta)))


def _unexplained(problem: Problem, theta: Floats) -> float:
    """The share of the typical series' variance. Replicates count by their mean: no fit explains more."""
    table, likelihood = problem.description.measurements, problem.likelihood
    values = {"data": likelihood.scaled(problem.measured), "error": likelihood.errors(problem.predict(theta))}
    means = table.assign(**values).groupby(["series", "experiment", "time"])[[*values]].mean()
    data, errors = means["data"].groupby("series"), (means["error"] ** 2).groupby("series").mean()
    return float((errors / data.var(ddof=0))[data.max() > data.min()].median())
