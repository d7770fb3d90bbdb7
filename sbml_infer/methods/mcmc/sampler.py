"""What all Markov chain samplers share: finding a start, keeping draws, and deciding when to stop."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.diagnostics import Convergence, Diagnosis, diagnose, diagnose_predictions
from sbml_infer.methods.mcmc.trace import Columns, Trace
from sbml_infer.methods.method import BUDGET, Kind, Method, Progress, Spread, require_counts
from sbml_infer.methods.optimize.search import Search
from sbml_infer.methods.posterior import PosteriorRecord, most_probable
from sbml_infer.methods.second_opinion import second_opinion
from sbml_infer.methods.target import Differentiable, Predictive, Tractable
from sbml_infer.problem.space import Space

KEPT_DRAWS = 4000  # of each chain, unless `thin` is given
KEPT_STATS = 400
BLIND_STARTS = 2000  # for a target that cannot be fitted, as it has no derivatives
LARGEST_TRACE = 4e9  # bytes


@dataclass(frozen=True)
class SamplerState:
    searcher: Any = None  # the method that looks for starts, and its state, while it runs
    search: Any = None
    walkers: Any = None  # the sampler's own state, once the chains run
    best: Floats | None = None  # the best start
    step: int = 0
    draws: Trace = field(default_factory=Trace)
    stats: Trace = field(default_factory=Trace)
    next_check: int = 0
    checked: int = 0  # the step of the latest diagnosis
    diagnosis: Diagnosis | None = None


@dataclass(frozen=True, kw_only=True)
class ChainSettings:
    """`steps` is the length of each chain, or the most that it may take if `until` says when to stop.

    The first `warmup` steps are discarded; by default, a share of however many are taken. Every `thin`-th
    step is kept; by default, as many as leave a chain with at most 4,000.
    """

    chains: int = 8
    steps: int = field(default=200_000, metadata=BUDGET)
    until: Convergence | None = None
    warmup: int | None = None
    thin: int | None = None

    discarded_share: ClassVar[float] = 0.1

    def __post_init__(self) -> None:
        require_counts(self, chains=1, steps=1, warmup=0, thin=1)
        self._require_steps_after("warmup", self.warmup or 0)
        if self.thin and self.thin > self.steps - self._discarded(self.steps):
            raise Error(f"thin={self.thin} would keep no draw after the warm-up. Lower it, or raise `steps`.")
        if not isinstance(self.until, Convergence | None):
            raise Error(f"until={self.until!r}: give a Convergence(...), or None to take all the steps.")

    def _require_steps_after(self, setting: str, count: int) -> None:
        if count >= self.steps:
            raise Error(f"{setting}={count} would take all {self.steps} steps. Lower it, or raise `steps`.")

    def _require_suited(self, subject: Tractable) -> None:
        if self.until and self.until.of == "predictions" and not isinstance(subject, Predictive):
            raise Error("This target makes no predictions. Judge convergence on its parameters.")
        kept = self.steps / self.thin if self.thin else KEPT_DRAWS
        if (size := 8 * self.chains * kept * (len(subject.space) + 1)) > LARGEST_TRACE:
            raise Error(f"The draws would take {size / 1e9:.0f} GB. Raise `thin`, or use fewer chains.")

    def _learning(self) -> int:
        """Steps that never count as draws."""
        return 0

    def _discarded(self, step: int) -> float:
        return max(self._learning(), self.discarded_share * step if self.warmup is None else self.warmup)

    def kept(self, draws: Trace, step: int) -> Columns:
        """The draws after the warm-up, with chains first; for a run stopped within it, its latter half."""
        return draws.chains_after(self._discarded(step)) or draws.chains_after(step / 2)

    def empty_trace(self) -> Trace:
        return Trace(self.thin) if self.thin else Trace(limit=KEPT_DRAWS)


@dataclass(frozen=True, kw_only=True)
class Sampler(ChainSettings, ABC):
    """Chains that adapt as they go."""

    kind, needs = Kind.SAMPLER, Tractable
    window: ClassVar[int]  # steps between adaptations

    @abstractmethod
    def _begin(self, target: Tractable, theta: Floats, rng: np.random.Generator) -> Any:
        """The walkers, from rows of theta."""

    @abstractmethod
    def _advance(
        self, target: Tractable, walkers: Any, step: np.ndarray, rng: np.random.Generator, spread: Spread
    ) -> tuple[Any, Columns, Columns]:
        """Takes the steps of these numbers. Returns the walkers, their "position" and "log_likelihood" at
        each step, and one entry for the sample statistics."""

    def _may_stop(self, walkers: Any) -> bool:
        return True

    def _extras(self, state: SamplerState, draws: Columns) -> dict[str, Any]:
        """Further fields of the result."""
        return {}

    def _searcher(self, target: Tractable, start: Floats | None) -> Method | None:
        """What runs before the chains."""
        return Search() if start is None and isinstance(target, Differentiable) else None

    def _found(self, target: Tractable, state: SamplerState) -> Floats:
        """Rows of theta from the search, best first. Lesser optima are among them: they may be modes too."""
        fit = state.searcher.finish(target, state.search)
        return np.vstack([fit.ends, fit.good])

    def init(self, subject: Tractable, rng: np.random.Generator, start: Floats | None) -> SamplerState:
        self._require_suited(subject)
        if searcher := self._searcher(subject, start):
            return SamplerState(searcher, searcher.init(subject, rng, start))
        if start is None:
            start = subject.space.draw_starts(rng, BLIND_STARTS)
        return self._started(subject, start, rng)

    def _started(self, target: Tractable, theta: Floats, rng: np.random.Generator) -> SamplerState:
        leading = theta[:BLIND_STARTS]
        return SamplerState(
            walkers=self._begin(target, theta, rng),
            best=leading[most_probable(target, leading, target.log_likelihood(leading))],
            draws=self.empty_trace(),
            stats=Trace(self.window, KEPT_STATS),
            next_check=max(2 * self._learning(), self.warmup or 0) + 5 * self.window,
        )

    def step(
        self, subject: Tractable, state: SamplerState, rng: np.random.Generator, spread: Spread
    ) -> SamplerState:
        if state.walkers is None:
            if state.searcher.progress(state.search).done:
                return self._started(subject, self._found(subject, state), rng)
            return replace(state, search=state.searcher.step(subject, state.search, rng, spread))
        end = min((state.step // self.window + 1) * self.window, self.steps)
        step = np.arange(state.step, end) + 1
        walkers, draws, entry = self._advance(subject, state.walkers, step, rng, spread)
        entry = {"log_likelihood": draws["log_likelihood"][-1], **entry}
        stats = state.stats.add(step[-1:], **{name: value[None] for name, value in entry.items()})
        state = replace(state, walkers=walkers, step=end, draws=state.draws.add(step, **draws), stats=stats)
        if self.until and end >= state.next_check and self._may_stop(walkers):
            return self._checked(subject, state, self.until)
        return state

    def _checked(self, target: Tractable, state: SamplerState, goal: Convergence) -> SamplerState:
        if not (draws := self.kept(state.draws, state.step)):
            return state
        diagnosis = goal.diagnosis(target, target.space.theta(draws["position"]))
        growth = min(max(goal.shortfall(diagnosis), 1.2), 2.0)
        return replace(state, diagnosis=diagnosis, checked=state.step, next_check=int(growth * state.step))

    def found(self, target: Tractable, state: SamplerState) -> Floats:
        """Rows of theta from a run that explores for another: the best start, and then the draws."""
        if not (draws := self.kept(state.draws, state.step)):
            return self.finish(target, state).theta
        assert state.best is not None
        return np.vstack([state.best, target.space.theta(np.concatenate(draws["position"]))])

    def progress(self, state: SamplerState) -> Progress:
        if state.walkers is None:
            return Progress(False, 0.0, f"finding starts: {state.searcher.progress(state.search).note}")
        fraction, note = state.step / self.steps, f"step {state.step:,}"
        if self.until and state.diagnosis:
            shortfall = self.until.shortfall(state.diagnosis)
            if shortfall < 1:
                return Progress(True, 1.0, note)
            fraction = max(fraction, min(state.step / (state.checked * shortfall), 0.99))
            note += f", R-hat {state.diagnosis.largest_rhat:.3f}"
        return Progress(state.step >= self.steps, fraction, note)

    def finish(self, subject: Tractable, state: SamplerState) -> PosteriorRecord:
        goal = self.until or Convergence()
        if not (draws := self.kept(state.draws, state.step)):
            best = self._found(subject, state)[0] if state.best is None else state.best
            return without_draws(subject, best, goal)
        known = state.diagnosis if state.checked == state.step else None
        assert state.best is not None
        posterior = from_chains(subject, subject.space, draws, state.stats, state.best, goal, known)
        posterior = replace(posterior, **self._extras(state, draws))
        notes = (self._ending(state.step, posterior.converged), *posterior.notes)
        return second_opinion(subject, replace(posterior, notes=notes))

    def _ending(self, step: int, converged: bool) -> str:
        if converged or step < self.steps:
            return f"Stopped after {step:,} steps."
        return f"The budget of {step:,} steps ended first. Raise `steps`, or try the default method."


def from_chains(
    target: Tractable,
    space: Space,
    draws: Columns,
    stats: Trace,
    best: Floats,
    goal: Convergence,
    known: Diagnosis | None,
) -> PosteriorRecord:
    """From positions in `space`. `known` is the diagnosis of what the goal is about, if it has been made."""
    chains, log_likelihoods = space.theta(draws["position"]), draws["log_likelihood"]
    diagnosis, on_predictions = (known, None) if goal.of == "parameters" else (None, known)
    diagnosis = diagnosis or diagnose(chains)
    wanted = goal.of == "predictions" or goal.shortfall(diagnosis) >= 1
    if wanted and not on_predictions and isinstance(target, Predictive):
        on_predictions = diagnose_predictions(target, chains)
    theta = np.concatenate(chains)
    rivals = np.array([theta[most_probable(target, theta, log_likelihoods.ravel())], best])
    fits = target.log_likelihood(rivals)
    top = most_probable(target, rivals, fits)
    return PosteriorRecord(
        problem=target,
        chains=chains,
        log_likelihoods=log_likelihoods,
        best_theta=rivals[top],
        log_likelihood=float(fits[top]),
        diagnosis=diagnosis,
        prediction_diagnosis=on_predictions,
        goal=goal,
        steps=draws["step"],
        sample_stats=stats.after(0),
    )


def without_draws(target: Tractable, best: Floats, goal: Convergence) -> PosteriorRecord:
    log_likelihood = target.log_likelihood(best[None])
    return PosteriorRecord(
        problem=target,
        chains=best[None, None],
        log_likelihoods=log_likelihood[None],
        best_theta=best,
        log_likelihood=float(log_likelihood[0]),
        diagnosis=Diagnosis(*np.full((2, len(best)), math.nan)),
        goal=goal,
        notes=("The run ended before the chains began: the only draw is the best point so far.",),
    )
