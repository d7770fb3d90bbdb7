"""One model's way through the stages, and back to an earlier one when a check fails."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.diagnostics import Convergence
from sbml_infer.methods.flow.drawing import Drawing
from sbml_infer.methods.flow.learning import Learning
from sbml_infer.methods.flow.teacher import MOST_STINTS, Teacher
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.mcmc.population import explorer
from sbml_infer.methods.mcmc.sampler import ChainSettings
from sbml_infer.methods.method import BUDGET, Progress, Spread
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.objective import Objective
from sbml_infer.methods.optimize.search import FEWEST, Search
from sbml_infer.methods.posterior import most_probable
from sbml_infer.methods.proposals.straightening import Straightening
from sbml_infer.methods.survey import WALKERS, Survey, competitive, stride_solves
from sbml_infer.methods.target import Differentiable, Tractable, solve_seconds
from sbml_infer.methods.weights import resample
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

WORK = 1200.0  # that a course plans for, in seconds by a cautious estimate. They take 6 to 9 minutes.
OVERTIME = 2.5  # the default budget, as a multiple of that
SEARCH_SHARE = 0.3  # of the plan, at most
SURVEY_SHARE = 0.03  # likewise, for a survey that goes on as the flow's acceptance at this age is below this:
SURVEY_JUDGED_AT, ILL_SURVEYED = 2, 0.012
LEARNING_SHARE = 0.5  # of what the search leaves
EXPLORATION = 400  # steps of tempering, which stand in for the search where there are no derivatives
PRIOR_DRAWS = 256  # for the share of the prior on which the solver fails
SURPRISE = 2.0  # a draw that beats the search's best fit by this much proves the search incomplete
DRAWS_A_STICKINESS = 2500  # solves that the frozen chains need, roughly
THIN = {6: 0.05, 20: 0.1, 66: 0.1}  # by the age of the flow: the acceptance that calls for straightening
RESCUE_EVERY = 8  # rounds
LEAST_EFFORT = 40_000  # solves that are not worth saving


@dataclass(frozen=True, kw_only=True)
class Settings(ChainSettings):
    """Those of `FlowMcmc` that each model's course follows."""

    particles: int = 512
    chains: int = 8
    steps: int = field(default=20_000, metadata=BUDGET)
    until: Convergence | None = field(default_factory=Convergence)
    error: float = 0.15
    evaluations: int | None = field(default=None, metadata=BUDGET)


@dataclass(frozen=True)
class Course:
    """The stage is the last of `search`, `survey`, `learning` and `drawing` that is not None."""

    affordable: int  # solves, judged by the problem's size
    failed: float = math.nan  # the share of the prior
    searcher: Any = None  # a method, and its state
    search: Any = None
    optima: Floats | None = None  # theta at the search's competitive ends, best first; none if all failed
    costs: Floats | None = None
    is_lone: bool = False  # too few independent searches came near the best fit to trust that it is the best
    may_search: bool = True
    survey: Survey | None = None
    in_logs: bool = False  # whether all parameters that cannot be negative move in their logarithms
    straightening: Straightening | None = None
    learning: Learning | None = None
    freeze_after: int = 0  # solves of learning
    stranded: bool = False  # the proposal misses a basin of the survey
    drawing: Drawing | None = None
    solves: int = 0
    searched: int = 0  # those of them that the search took

    @classmethod
    def begin(cls, target: Tractable, rng: np.random.Generator, start: Floats | None) -> Course:
        space = target.space
        # The proposal costs about a microsecond for each parameter of each row.
        affordable = int(np.clip(WORK / (solve_seconds(target) + 1e-6 * len(space)), 3e5, 3e7))
        course = cls(affordable)
        if space.is_proper:
            fits = target.log_likelihood(space.draw_prior(rng, PRIOR_DRAWS if len(space) else 1))
            course = replace(course, failed=1 - np.isfinite(fits).mean(), solves=len(fits))
        if not len(space):
            return replace(course, optima=np.empty((int(course.failed < 1), 0)))
        if isinstance(target, Differentiable):
            return course._searching(target, start, rng)
        may_be_hopeless = start is None and course.failed == 1
        if may_be_hopeless and not np.isfinite(target.log_likelihood(space.draw_starts(rng, 5000))).any():
            return replace(course, optima=np.empty((0, len(space))))
        searcher = explorer(target, EXPLORATION)
        return replace(course, searcher=searcher, search=searcher.init(target, rng, start))

    def under(self, view: View, count: int, rng: np.random.Generator) -> Course:
        """A course under other priors, from the basins that this one has found."""
        course = Course(self.affordable, self.failed, optima=self.optima, costs=self.costs, may_search=False)
        if self.learning is None:
            return course
        spread, own = view.in_turn, self.framed(View(view.target, view.target.space))
        seen = Visited.join(
            (self.learning.surveyed.some(500, rng), self.learning.history[-1].some(3500, rng))
        )
        return course._learning(
            view, own.priors.theta(own.restored(seen, spread).position), count, rng, spread
        )

    def framed(self, view: View) -> View:
        """The same priors, in the coordinates of the learning and the drawing."""
        return View(view.target, _in_logs(view.priors) if self.in_logs else view.priors, self.straightening)

    def advanced(self, view: View, settings: Settings, rng: np.random.Generator, spread: Spread) -> Course:
        if self.learning:
            return (self._drawn if self.drawing else self._learnt)(self.framed(view), settings, rng, spread)
        if self.survey:
            assert isinstance(view.target, Differentiable)
            survey = self.survey.advanced(view.target, view.space, rng, spread)
            course = replace(self, survey=survey, solves=self.solves + stride_solves(view.space))
            if survey.fraction < 1:
                return course
            trail = survey.worthwhile().trail
            theta = view.space.theta(np.concatenate(trail))
            return course._learning(view, theta, settings.particles, rng, spread, trail.shape[1])
        if not self.searcher.progress(self.search).done:
            return replace(self, search=self.searcher.step(view.target, self.search, rng, spread))
        return self._searched(view, settings, rng, spread)

    def budget(self, settings: Settings) -> int:
        """A search has a budget of its own, and would leave nothing of a small one."""
        if settings.evaluations:
            return settings.evaluations + self.searched
        return int(OVERTIME * self.affordable)

    @property
    def is_trivial(self) -> bool:
        """There are no parameters, or no values that can be solved."""
        return self.optima is not None and not self.optima.size

    def is_met(self, settings: Settings) -> bool:
        drawing = self.drawing
        if not (settings.until and drawing and drawing.diagnosis and drawing.overlap):
            return False
        is_precise = not drawing.overlap.doubts() and drawing.overlap.error <= settings.error
        return is_precise and settings.until.shortfall(drawing.diagnosis) < 1

    def progress(self, settings: Settings) -> Progress:
        spent = self.solves / self.budget(settings)
        if self.is_trivial or spent >= 1 or self.is_met(settings):
            return Progress(True, 1.0)
        if drawing := self.drawing:
            note = f", R-hat {drawing.diagnosis.largest_rhat:.3f}" if drawing.diagnosis else ""
            fraction = max(spent, drawing.step / settings.steps, 0.6)
            return Progress(drawing.step >= settings.steps, fraction, f"step {drawing.step:,}{note}")
        if self.learning:
            note = f"learning, {self.learning.acceptance:.0%} of proposals accepted"
            return Progress(False, max(spent, 0.2), note)
        if self.survey:
            return Progress(False, 0.1 + 0.1 * self.survey.fraction, "surveying the basins")
        return Progress(False, 0.0, f"searching: {self.searcher.progress(self.search).note}")

    def _searching(self, target: Differentiable, start: Floats | None, rng: np.random.Generator) -> Course:
        """A start may come from a long search, but shows nothing of lesser basins. So a short one runs."""
        descents = max(int(SEARCH_SHARE * self.affordable / (25 * (len(target.space) + 6))), 48)
        searcher = Search(descents if start is None else min(descents, FEWEST))
        search = searcher.init(target, rng, start)
        course = Course(self.affordable, self.failed, searcher, search, is_lone=start is None)
        return replace(course, solves=self.solves, searched=self.searched)

    def _searched(self, view: View, settings: Settings, rng: np.random.Generator, spread: Spread) -> Course:
        target, space = view.target, view.space
        course = replace(self, searcher=None, search=None)
        if not isinstance(target, Differentiable):
            theta = self.searcher.found(target, self.search)
            course = replace(
                course, optima=theta[:1], may_search=False, solves=self.solves + 50 * EXPLORATION
            )
            return course._learning(view, theta[1:], settings.particles, rng, spread)
        ends, lineage = self.search.pool.all
        solves = int(ends.iterations.sum()) * (len(space) + 6)
        course = replace(course, solves=self.solves + solves, searched=self.searched + solves)
        if not len(rows := competitive(ends.cost, len(space))):
            return replace(course, optima=np.empty((0, len(space))))
        position, costs = ends.position[rows], ends.cost[rows]
        best = refine(Objective(target), position[:1], tolerance=1e-7)
        position[0], costs[0] = best.position[0], best.cost[0]
        # A posterior's draws fit worse than its optimum by d / 2, so such ends are as good a find.
        near = np.unique(lineage[rows][costs < costs[0] + 1 + len(space) / 4])
        course = replace(
            course, optima=space.theta(position), costs=costs, is_lone=self.is_lone and len(near) < 3
        )
        return replace(course, survey=Survey.around(target, space, space.theta(position), costs))

    def _learning(
        self,
        view: View,
        theta: Floats,
        count: int,
        rng: np.random.Generator,
        spread: Spread,
        walkers: int = WALKERS,
    ) -> Course:
        """From points of all basins, of which the last are one from each of the `walkers`."""
        course = replace(self, in_logs=_is_straighter_in_logs(view.space, theta))
        framed = course.framed(view)
        surveyed = framed.visited(theta, spread)
        learning = Learning.begin(framed.space, surveyed, surveyed[-walkers:], count, rng)
        return replace(course, learning=learning, solves=self.solves + len(theta))

    def _learnt(self, view: View, settings: Settings, rng: np.random.Generator, spread: Spread) -> Course:
        assert self.learning
        learning = self.learning.advanced(view, rng, spread)
        course = replace(self, learning=learning)._spent(view, learning.solves - self.learning.solves)
        latest = view.restored(learning.chains if view.straightening else learning.history[-1], spread)
        if (better := self._better_fit(View(view.target, view.priors), latest)) is not None:
            assert isinstance(view.target, Differentiable) and self.optima is not None
            again = course._searching(view.target, np.vstack([better, self.optima]), rng)
            return replace(again, is_lone=True)
        if self.survey and learning.flow_age == SURVEY_JUDGED_AT and learning.acceptance < ILL_SURVEYED:
            strides = min(int(SURVEY_SHARE * self.affordable / stride_solves(view.space)), 60)
            if strides > 1.3 * self.survey.strides:
                return replace(course, survey=replace(self.survey, strides=strides), learning=None)
        if learning.rounds > SURVEY_JUDGED_AT:
            course = replace(course, survey=None)
        if learning.acceptance < THIN.get(learning.flow_age, 0) and not view.straightening:
            course = course._straightened(view, rng, spread)
            if course.straightening:
                return course
        is_affordable = DRAWS_A_STICKINESS * learning.stickiness <= max(learning.solves, LEAST_EFFORT)
        is_ready = (learning.is_steady and is_affordable) or (course._is_late and learning.beta == 1)
        is_ready &= learning.solves >= self.freeze_after and learning.rounds >= learning.unsettled
        is_due = learning.beta == 1 and learning.rounds % RESCUE_EVERY == 0
        if len(learning.witnesses) and (is_ready or is_due):
            rescued = learning.rescued(view, rng, spread)
            course = replace(course, learning=rescued)._spent(view, rescued.solves - learning.solves)
            if len(rescued.witnesses):
                return replace(course, stranded=True, freeze_after=rescued.solves + LEAST_EFFORT)
        course = replace(course, stranded=self.stranded and bool(len(learning.witnesses)) and not is_ready)
        if not is_ready:
            return course
        return course._frozen(view, settings, rng, spread)

    def _frozen(self, view: View, settings: Settings, rng: np.random.Generator, spread: Spread) -> Course:
        """Unless scouts find that the posterior goes on beyond the proposal."""
        assert self.learning
        learning, solves, each = self.learning, self.solves, stride_solves(view.space)
        if isinstance(view.target, Differentiable) and learning.needs_scouts:
            strides = int(np.clip(max((solves - self.searched) / 10, self.affordable / 300) / each, 2, 20))
            learning, solves = learning.scouted(view, strides, rng, spread), solves + strides * each
        drawing = Drawing.begin(learning, settings, rng) if learning.rounds >= learning.unsettled else None
        return replace(self, learning=learning, drawing=drawing, solves=solves)

    def _straightened(self, view: View, rng: np.random.Generator, spread: Spread) -> Course:
        assert self.learning and self.learning.trainer
        if not isinstance(view.target, Problem):
            return self
        flow = rival = self.learning.trainer.flow
        if flow.axes is not None:  # straightening replaces parameters, and not their combinations
            teacher = Teacher(view, self.learning.beta, rng, spread)
            flow = teacher.plain(Visited.join(self.learning.history), MOST_STINTS).flow
        # The survey's points are from all basins, which the chains may not have reached yet.
        points = Visited.join((self.learning.chains.some(224, rng), self.learning.surveyed.some(32, rng)))
        with np.errstate(all="ignore"):
            lead = np.mean(rival.log_density(points.position) - flow.log_density(points.position))
            found = Straightening.best(view.target, view.priors, flow, points.position, max(float(lead), 0))
        if found is None:
            return self
        learning = self.learning.moved(view, replace(view, straightening=found), rng, spread)
        return replace(self, straightening=found, learning=learning)

    @property
    def _is_late(self) -> bool:
        """Whether the rest of the planned work is better spent on draws than on the proposal."""
        return self.solves - self.searched > LEARNING_SHARE * (self.affordable - self.searched)

    def _spent(self, view: View, likelihoods: int) -> Course:
        return replace(self, solves=self.solves + view.solves * likelihoods)

    def _better_fit(self, view: View, points: Visited) -> Floats | None:
        if not self.may_search or self.costs is None:
            return None
        theta = view.space.theta(points.position)
        top = most_probable(view, theta, points.log_likelihood)
        cost = -points.log_likelihood[top] - view.space.log_shapes(theta[top]).sum()
        return theta[top] if cost < self.costs[0] - SURPRISE else None

    def _drawn(self, view: View, settings: Settings, rng: np.random.Generator, spread: Spread) -> Course:
        assert self.drawing and self.learning
        drawing = self.drawing.advanced(view, settings.steps, rng, spread)
        if settings.until and drawing.step >= drawing.next_check:
            drawing = drawing.judged(view, settings)
        course = replace(self, drawing=drawing)._spent(view, drawing.solves - self.drawing.solves)
        if drawing.checked < drawing.step or course.progress(settings).done:
            return course
        assert drawing.diagnosis and drawing.overlap and settings.until
        draws = settings.kept(drawing.draws, drawing.step)
        is_sticky = drawing.diagnosis.smallest_ess < draws["log_weight"].size / 20
        is_hopeless = is_sticky and settings.until.shortfall(drawing.diagnosis) > 1.5
        patience = max(self.learning.solves, LEAST_EFFORT) * (1.5 if self._is_late else 1 / 3)
        if not ((drawing.overlap.doubts() or is_hopeless) and drawing.solves > patience):
            return course
        weights = np.concatenate(draws["log_weight"])
        heavy = resample(np.exp((weights - np.median(weights)).clip(-3, 8)), settings.particles, rng)
        points = view.visited(view.priors.theta(np.concatenate(draws["position"])[heavy]), spread)
        learning = self.learning.reminded(view.space, points, rng)
        freeze_after = int(1.5 * learning.solves) + LEAST_EFFORT
        return replace(course, learning=learning, drawing=None, freeze_after=freeze_after)


def _in_logs(space: Space) -> Space:
    return Space([replace(p, log_scale=p.log_scale or p.prior.lower >= 0) for p in space.parameters])


def _is_straighter_in_logs(space: Space, theta: Floats) -> bool:
    """Whether these points are more nearly normal so. A product that the data fix is a line in logarithms,
    and a sum is one without them."""

    def log_volume(frame: Space) -> float:
        covariance = np.atleast_2d(np.cov(frame.position(theta).T))
        return np.linalg.slogdet(covariance)[1] / 2 + np.log(frame.stretch(theta)).sum(axis=1).mean()

    with np.errstate(all="ignore"):
        return bool(log_volume(_in_logs(space)) < log_volume(space) - 0.1)
