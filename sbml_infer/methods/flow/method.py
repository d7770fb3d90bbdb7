"""The settings of the default sampler, and the result of each model's course."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.diagnostics import Convergence
from sbml_infer.methods.flow.course import LEAST_EFFORT, Course, Settings
from sbml_infer.methods.flow.view import View
from sbml_infer.methods.mcmc.sampler import from_chains, without_draws
from sbml_infer.methods.method import Progress, Spread, require_counts, spread_on
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.second_opinion import rounded_off
from sbml_infer.methods.selection.choice import ChoiceRecord, Evidence, notes_on_errors
from sbml_infer.methods.selection.selector import Selector, SelectorState, Spaces
from sbml_infer.methods.target import ALONE, AllFailed, Named, Target, Tractable

Targets = Named[Tractable]
Courses = dict[str, Course]

STRANDED = "the proposal misses a basin that the search found"
UNFINISHED = "the proposal was still being learnt"
LONE = (
    "fewer than three independent searches came near the best fit, so a better one may exist "
    "(give a longer fit as start=)"
)


@dataclass(frozen=True, kw_only=True)
class FlowMcmc(Settings, Selector[Tractable, Courses]):
    """It searches for all basins, learns a proposal from them with `particles` chains, and freezes it. Then
    `chains` chains draw from the posterior, and the weights of their proposals give the evidence.

    A run ends once it meets `until`, its checks for missing mass pass, and the log evidence's error is at
    most `error`. `evaluations` is each model's budget of likelihoods: by default, some 20 processor minutes'.
    """

    needs = Tractable

    def __post_init__(self) -> None:
        require_counts(self, particles=64, evaluations=1)
        if not self.error > 0:
            raise Error(f"FlowMcmc(error={self.error!r}): give a standard error above 0.")
        super().__post_init__()

    def init(
        self, subject: Tractable | Targets, rng: np.random.Generator, start: Floats | None
    ) -> SelectorState:
        """A model without rivals may have a start, and an improper prior."""
        if not isinstance(subject, Target):
            return super().init(subject, rng, start)
        self._require_suited(subject)
        return SelectorState({ALONE: Course.begin(subject, rng, start)}, int(rng.integers(2**32)), False)

    def _begin(
        self, targets: Targets, spaces: Spaces, rng: np.random.Generator, main: Courses | None
    ) -> Courses:
        if main is None:
            return {name: Course.begin(target, rng, None) for name, target in targets.items()}
        return {
            name: main[name].under(View(x, spaces[name]), self.particles, rng) for name, x in targets.items()
        }

    def _for_wider_priors(self, main: Courses) -> Self | None:
        if not all(course.drawing or course.is_trivial for course in main.values()):
            return None
        spent = max(course.solves for course in main.values())
        loose = Convergence(rhat=1.1, ess=100)
        return replace(self, until=loose, error=3 * self.error, evaluations=2 * spent + 4 * LEAST_EFFORT)

    def _advance(
        self, targets: Targets, spaces: Spaces, state: Courses, rng: np.random.Generator, spread: Spread
    ) -> Courses:
        courses = dict(state)
        for (name, course), generator in zip(state.items(), rng.spawn(len(state)), strict=True):
            if not course.progress(self).done:
                view = View(targets[name], spaces[name])
                courses[name] = course.advanced(view, self, generator, spread_on(name, spread))
        return courses

    def _status(self, state: Courses) -> Progress:
        each = {name: course.progress(self) for name, course in state.items()}
        slowest = each[name := min(each, key=lambda name: (each[name].done, each[name].fraction))]
        note = slowest.note if name == ALONE else f"{name}: {slowest.note}"
        return Progress(slowest.done, sum(one.fraction for one in each.values()) / len(each), note)

    def _choice(
        self, targets: Targets, spaces: Spaces, state: Courses, rng: np.random.Generator
    ) -> ChoiceRecord:
        evidence = {name: self._evidence(View(targets[name], spaces[name]), x) for name, x in state.items()}
        if all(one.posterior is None for one in evidence.values()):
            raise AllFailed
        notes = notes_on_errors(evidence, self.error, "`evaluations` or `steps`")
        estimator = "bridge sampling from a learnt proposal"
        return ChoiceRecord(problems=dict(targets), evidence=evidence, estimator=estimator, notes=notes)

    def _evidence(self, view: View, course: Course) -> Evidence:
        target, goal = view.target, self.until or Convergence()
        if course.optima is not None and not len(course.optima):
            return Evidence(-math.inf, math.nan, failed=1.0)
        if not len(view.space):
            fit = target.log_likelihood(theta := np.empty((1, 0)))
            return Evidence(float(fit[0]), 0.0, PosteriorRecord.from_particles(target, theta, fit, fit), 0.0)
        if not (course.learning and course.learning.overlaps):
            best = (
                course.optima
                if course.search is None
                else course.searcher.finish(target, course.search).starts()
            )
            assert best is not None
            return Evidence(math.nan, math.nan, without_draws(target, best[0], goal))
        posterior = self._posterior(course.framed(view), course, goal)
        return Evidence.of(posterior, course.failed)

    def _posterior(self, view: View, course: Course, goal: Convergence) -> PosteriorRecord:
        assert course.learning and course.optima is not None
        target, best, learning = view.target, course.optima[0], course.learning
        drawing = course.drawing and course.drawing.judged(view, self)
        note, limit = f"Stopped after {course.solves:,} likelihoods.", "evaluations"
        if drawing and drawing.overlap and drawing.diagnosis:
            overlap, doubts = drawing.overlap, drawing.overlap.doubts()
            draws = self.kept(drawing.draws, drawing.step)
            posterior = from_chains(target, view.priors, draws, drawing.stats, best, goal, drawing.diagnosis)
            # Chains that disagree cannot vouch for the proposal.
            is_earned = not doubts and drawing.diagnosis.largest_rhat < max(goal.rhat, 1.05)
            limit = "steps" if drawing.step >= self.steps else limit
        else:
            overlap, is_earned = max(learning.overlaps[-4:], key=lambda one: one.at_least), False
            doubts = (STRANDED,) if course.stranded else learning.overlaps[-1].doubts() or (UNFINISHED,)
            position, log_likelihood = view.restored(learning.history[-1], view.in_turn).start
            posterior = without_draws(target, best, goal)
            posterior = replace(
                posterior, chains=view.priors.theta(position)[None], log_likelihoods=log_likelihood[None]
            )
            note += " The draws are those of the chains that teach the proposal."
        if course.progress(self).done and (doubts or not posterior.converged):
            note += f" The budget ended first: raise `{limit}`."
        doubts = (*doubts, *[LONE] * course.is_lone, *rounded_off(view.priors, posterior.theta))
        posterior = replace(posterior, notes=(note,), doubts=doubts)
        if not view.priors.is_proper:
            return posterior
        if is_earned and not doubts:
            return replace(posterior, log_evidence=overlap.log_evidence, log_evidence_error=overlap.error)
        return replace(posterior, log_evidence=overlap.at_least, log_evidence_error=math.inf)
