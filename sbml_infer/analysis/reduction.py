"""Model reduction by profile likelihoods, one parameter at a time (Maiwald et al. 2016)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.analysis.profiles import ProfilesRecord, ProfileState, Profiling
from sbml_infer.analysis.survey import descended
from sbml_infer.arrays import Floats
from sbml_infer.methods.method import Kind, Progress, Spread, require_level
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE, NOT_IDENTIFIABLE, SEVERAL
from sbml_infer.methods.records import Estimate
from sbml_infer.methods.target import ALONE, Named, Target
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.revisions import with_fixed

REMOVE, LIMIT, FIX = ACTIONS = "remove", "limit", "fix"  # the most telling first
FOLLOWING = 0.3  # the least share of a parameter's move, in logarithms, by which another one follows it
NO_LOSS = 0.01
PLATEAU = 2.0  # the factor that a rate's interval must span, for it to be open and not just near a bound


@dataclass(frozen=True)
class Cut:
    parameter: str
    action: str
    value: float
    log_likelihood: float  # of the model that is left
    followers: tuple[str, ...]  # the parameters that move along with it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReductionRecord(Estimate):
    """`problem` is the reduced one, and `theta` its best fit."""

    whole: Target
    whole_theta: Floats
    whole_log_likelihood: float
    level: float
    cuts: tuple[Cut, ...]
    limits: Floats  # on the total loss, after each cut
    undetermined: tuple[str, ...]  # even so

    @property
    def steps(self) -> pd.DataFrame:
        """It says what was done to each parameter, in order, with the loss in log-likelihood."""
        table = pd.DataFrame(
            [(cut.parameter, cut.action, cut.value) for cut in self.cuts],
            pd.RangeIndex(1, len(self.cuts) + 1, name="step"),
            ["parameter", "action", "value"],
        )
        total = np.array([self.whole_log_likelihood - cut.log_likelihood for cut in self.cuts]).round(6)
        return table.assign(loss=np.diff(total, prepend=0), **{"total loss": total}, allowed=self.limits)

    def targets(self) -> Named[Target]:
        return {"whole": self.whole, "reduced": self.problem}

    def support(self) -> dict[str, Floats]:
        return {ALONE: self.whole_theta[None]}


@dataclass(frozen=True)
class ReductionState:
    whole_theta: Floats
    whole_log_likelihood: float
    theta: Floats  # of the model so far
    suspects: tuple[str, ...]  # which are being profiled
    profiles: ProfileState | None  # None at the end
    cuts: tuple[Cut, ...] = ()
    threshold: float = 0.0  # of the first profiles

    @property
    def held(self) -> dict[str, float]:
        return {cut.parameter: cut.value for cut in self.cuts}


@dataclass(frozen=True)
class Reducing:
    """A cut may lose no more than a profile's threshold, and all cuts together must pass a likelihood-ratio
    test. Holding a parameter narrows the others' intervals, so only the suspects are profiled again."""

    parameters: tuple[str, ...]
    level: float = 0.95

    kind, needs = Kind.ANALYSIS, Problem

    def __post_init__(self) -> None:
        require_level(self.level)

    def init(self, subject: Problem, rng: np.random.Generator, start: Floats | None) -> ReductionState:
        assert start is not None
        theta, value = descended(subject, start[:1], 1e-7)
        return self._profiling(
            subject, ReductionState(theta, value, theta, self.parameters, None), start, rng
        )

    def step(
        self, subject: Problem, state: ReductionState, rng: np.random.Generator, spread: Spread
    ) -> ReductionState:
        assert state.profiles
        variant, profiling = subject.variant(state.held), Profiling(state.suspects, self.level)

        def on_variant(function: Callable[[Any, Any], Any], blocks: Any) -> list[Any]:
            return spread(_on_variant, [(state.held, function, block) for block in blocks])

        if not profiling.progress(state.profiles).done:
            return replace(state, profiles=profiling.step(variant, state.profiles, rng, on_variant))
        profiles = profiling.finish(variant, state.profiles)
        state, threshold = (
            replace(state, theta=profiles.theta, profiles=None),
            float(np.median(profiles.threshold)),
        )
        if state.cuts:  # the profiles may have found a better fit
            last = replace(state.cuts[-1], log_likelihood=profiles.log_likelihood)
            state = replace(state, cuts=(*state.cuts[:-1], last))
        else:
            best = profiles.theta, profiles.log_likelihood
            state = ReductionState(*best, profiles.theta, state.suspects, None, (), threshold)

        table, proposals = _intervals(profiles), list(_proposals(profiles))
        jobs = [(state.held | {cut.parameter: cut.value}, _refit, starts) for cut, starts in proposals]
        least = max(
            profiles.log_likelihood - threshold,
            state.whole_log_likelihood - self._limits(state, len(state.cuts) + 1)[-1],
        )
        passed = [
            (replace(cut, log_likelihood=value), theta)
            for (cut, _), (theta, value) in zip(proposals, spread(_on_variant, jobs), strict=True)
            if value > least
        ]
        if not passed:
            return replace(
                state, suspects=tuple(table.index[~table["identifiability"].isin([IDENTIFIABLE, SEVERAL])])
            )
        cut, theta = min(
            passed, key=lambda x: (ACTIONS.index(x[0].action), -(x[0].log_likelihood // NO_LOSS))
        )
        suspects = tuple(dict.fromkeys(x.parameter for x, _ in proposals if x.parameter != cut.parameter))
        state = replace(state, theta=theta, cuts=(*state.cuts, cut), suspects=suspects)
        return self._profiling(subject, state, theta[None], rng)

    def progress(self, state: ReductionState) -> Progress:
        share = (len(state.cuts) + 0.5) / (len(state.cuts) + len(state.suspects) + 1)
        return Progress(state.profiles is None, share, f"{len(state.cuts)} parameters cut")

    def finish(self, subject: Problem, state: ReductionState) -> ReductionRecord:
        return ReductionRecord(
            problem=subject.from_description(with_fixed(subject.description, state.held), *subject.settings),
            theta=state.theta,
            log_likelihood=state.cuts[-1].log_likelihood if state.cuts else state.whole_log_likelihood,
            whole=subject,
            whole_theta=state.whole_theta,
            whole_log_likelihood=state.whole_log_likelihood,
            level=self.level,
            cuts=state.cuts,
            limits=self._limits(state, len(state.cuts)),
            undetermined=() if state.profiles else state.suspects,
        )

    def _profiling(
        self, subject: Problem, state: ReductionState, start: Floats, rng: np.random.Generator
    ) -> ReductionState:
        if not state.suspects:
            return state
        profiles = Profiling(state.suspects, self.level).init(subject.variant(state.held), rng, start)
        return replace(state, profiles=profiles)

    def _limits(self, state: ReductionState, count: int) -> Floats:
        """Chi-square's quantiles, widened as a profile's threshold is for estimated noise."""
        from scipy.special import chdtri

        return state.threshold * chdtri(np.arange(1, count + 1), 1 - self.level) / chdtri(1, 1 - self.level)


def _on_variant(whole: Problem, job: tuple[dict[str, float], Callable[[Any, Any], Any], Any]) -> Any:
    held, function, block = job
    return function(whole.variant(held), block)


def _refit(problem: Problem, starts: Floats) -> tuple[Floats, float]:
    return descended(problem, starts, 1e-6)


def _intervals(profiles: ProfilesRecord) -> pd.DataFrame:
    """A rate that is held at its bound may pin another close to its own, which is no limit of that one."""
    table, space = profiles.intervals(), profiles.problem.space
    is_rate = space.log_scale[[space.index(name) for name in table.index]]
    is_narrow = is_rate & (table["upper"] < PLATEAU * table["lower"])
    table.loc[is_narrow & table["identifiability"].str.startswith("bounded"), "identifiability"] = (
        IDENTIFIABLE
    )
    return table


def _proposals(profiles: ProfilesRecord) -> Iterator[tuple[Cut, Floats]]:
    """Each with starts for the parameters that it leaves."""
    space = profiles.problem.space
    for name, (estimate, lower, upper, kind) in _intervals(profiles).iterrows():
        i, path = space.index(str(name)), profiles.path(str(name)).to_numpy()
        low = space.bounds[0, i]
        is_open = kind in (NOT_IDENTIFIABLE, "bounded above only"), kind == "bounded below only"
        options = [(REMOVE, 0.0)] * bool(lower <= 0 <= upper or (is_open[0] and low > 0))
        if kind == NOT_IDENTIFIABLE:
            nominal = space.typical[i]
            options += [(FIX, nominal if lower <= nominal <= upper else estimate), (FIX, estimate)]
        elif any(is_open):
            options += [(LIMIT, (lower, upper)[is_open.index(True)])]
        for action, value in dict.fromkeys(options):
            order = np.argsort(np.abs(path[:, i] - value), kind="stable")
            with np.errstate(all="ignore"):
                moves = np.log(np.abs(path[order[0]] / path[order[min(1, len(order) - 1)]]))
            follows = (np.abs(moves) > FOLLOWING * abs(moves[i])) & (np.arange(len(space)) != i)
            followers = tuple(space.ids[j] for j in np.flatnonzero(follows))
            starts = np.delete([path[order[0]], profiles.theta], i, axis=1)
            if np.isfinite(value):
                yield Cut(str(name), action, float(value), np.nan, followers), starts
