"""ABC by sequential Monte Carlo and by rejection, for one model or a choice among several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from sbml_infer.arrays import Floats, log_sum
from sbml_infer.errors import Error
from sbml_infer.methods.abc import schedule
from sbml_infer.methods.abc.distance import Distance, Metric, Scaling, Summary
from sbml_infer.methods.abc.outcome import Reached, abc_choice
from sbml_infer.methods.abc.particles import Particles, Proposals, block_sizes, simulate
from sbml_infer.methods.abc.schedule import ModelRun
from sbml_infer.methods.method import BUDGET, Progress, Spread, require_counts
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.proposals.coordinates import Coordinates
from sbml_infer.methods.selection.choice import ChoiceRecord
from sbml_infer.methods.selection.selector import Selector, SelectorState, Spaces
from sbml_infer.methods.target import Generative, Named, Tractable

SIMULATIONS_A_PARTICLE = 5000  # the default budget, for each model

Targets = Named[Generative]


@dataclass(frozen=True)
class AbcState:
    models: dict[str, ModelRun]
    scaling: Scaling
    goal: float | None = math.inf  # the tolerance that all models head for; None once the schedule ends
    reached: Reached | None = None  # the populations so far
    simulations: int = 0
    stuck: bool = False  # no model can reach the goal
    probing: bool = False  # the goal is too small for a result, and only looks for a better fit
    probes: int = 0


@dataclass(frozen=True, kw_only=True)
class AbcSmc(Selector[Generative, AbcState]):
    """Each population is an importance sample of the simulations within its tolerance, proposed from a
    mixture fitted to the population before. A model's mean weight is its probability of coming that close.

    Without `tolerances`, each is the median distance of the population before, until going on gains little.
    `simulations` is the budget of all models together: by default 5,000 for each particle.
    `summary(data)` and `distance(simulated, observed)` take a row for each simulation.
    `noise` adds measurement noise to the simulations: by default, if any model is stochastic.
    `adaptive_weights` scales each statistic by its spread.
    """

    particles: int = 1000
    tolerances: Sequence[float] | float | None = field(default=None, metadata=BUDGET)
    simulations: int | None = field(default=None, metadata=BUDGET)
    summary: Summary | None = None
    distance: Distance | None = None
    adaptive_weights: bool = False
    noise: bool | None = None

    needs = Generative
    learns: ClassVar[bool] = True
    estimator: ClassVar[str] = "ABC-SMC"

    def __post_init__(self) -> None:
        require_counts(self, particles=10, simulations=self.particles)
        object.__setattr__(self, "tolerances", schedule.checked(self.tolerances))
        for name in ("summary", "distance"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise Error(f"{name}={getattr(self, name)!r} must be a function of arrays.")

    def metric(self, scaling: Scaling) -> Metric:
        return Metric(self.summary, self.distance, scaling)

    def _begin(
        self, targets: Targets, spaces: Spaces, rng: np.random.Generator, main: AbcState | None
    ) -> AbcState:
        if main and main.reached:
            scaling = main.reached.scaling
        else:
            # Without noise, only a stochastic model could explain the scatter of the measurements.
            stochastic = not all(isinstance(target, Tractable) for target in targets.values())
            noise = stochastic if self.noise is None else self.noise
            scaling = self.metric(Scaling(noise)).calibrated(targets, self.adaptive_weights, rng).scaling
        empty = {name: Particles.empty(math.inf, None, len(space)) for name, space in spaces.items()}
        return AbcState({name: ModelRun(None, population) for name, population in empty.items()}, scaling)

    def _for_wider_priors(self, main: AbcState) -> Self | None:
        second = super()._for_wider_priors(main)
        if not (second and main.reached and len(main.reached.tolerances)):
            return None
        budget = max(min(self._budget(main) - main.simulations, 4 * main.simulations), 0)
        last = float(main.reached.tolerances[-1])
        return replace(second, tolerances=last, simulations=budget) if budget >= second.particles else None

    def _advance(
        self, targets: Targets, spaces: Spaces, state: AbcState, rng: np.random.Generator, spread: Spread
    ) -> AbcState:
        state = replace(state, goal=(goal := self._goal(state)))
        assert goal is not None
        models, metric = dict(state.models), self.metric(state.scaling)
        busy = self._busy(state.models, goal)
        allowance = math.ceil((self._budget(state) - state.simulations) / max(len(busy), 1))
        jobs, left = [], self._budget(state) - state.simulations
        for name in busy:
            model = models[name] = models[name].begun(goal, self.particles, self.learns, rng)
            assert model.filling is not None
            sizes = block_sizes(targets[name], min(model.needs(self.particles), allowance, left))
            coordinates, left = Coordinates(spaces[name]), left - sum(sizes)
            mixture, tolerance = model.filling.mixture, model.filling.tolerance
            for rows, generator in zip(sizes, rng.spawn(len(sizes)), strict=True):
                jobs.append(
                    Proposals(name, coordinates, mixture, metric, tolerance, self._reweighs, rows, generator)
                )
        blocks = spread(simulate, jobs)
        for name in busy:
            own = [block for job, block in zip(jobs, blocks, strict=True) if job.name == name]
            models[name] = models[name].extended(own, goal, self.particles)
        state = replace(state, models=models, simulations=state.simulations + sum(job.count for job in jobs))
        return state if self._busy(models, goal) else self._arrived(targets, state, goal)

    def _busy(self, models: dict[str, ModelRun], goal: float) -> list[str]:
        full = [one.full.evidence()[0] for one in models.values() if one.full and one.reached(goal)]
        total = float(log_sum(np.array(full)))
        return [name for name, one in models.items() if not one.settled(goal, total, self.particles)]

    def _arrived(self, targets: Targets, state: AbcState, goal: float) -> AbcState:
        """Records the population, and sets the next goal."""
        if not any(one.reached(goal) for one in state.models.values()):
            return _ended(state) if state.probing else replace(state, stuck=True)
        if state.probing:
            state = replace(state, probes=state.probes + 1)
        else:
            state = replace(state, reached=Reached.of(goal, state.models, state.scaling, state.reached))
        if self.tolerances is not None:
            return replace(state, goal=self._next_listed(state))
        assert state.reached
        metric, models = self.metric(state.scaling), state.models
        samples = [one.full for one in models.values() if one.full and one.reached(goal)]
        if self.learns and schedule.has_ended(samples, state.reached.tolerances, metric):
            return _ended(state)
        target = next(iter(targets.values()))
        if self._reweighs and goal < math.inf:
            metric = metric.reweighted(
                target, np.concatenate([one.seen for one in samples if one.seen is not None])
            )
            models = {name: _remeasured(one, metric, target) for name, one in models.items()}
            samples = [_measured(one, metric, target) for one in samples]
        passed = len(state.reached.tolerances) + state.probes
        following, probing = schedule.following(samples, passed, len(target.measured), metric)
        if following is None and state.probing:
            return _ended(state)
        return replace(state, goal=following, models=models, scaling=metric.scaling, probing=probing)

    def _goal(self, state: AbcState) -> float | None:
        """A run that had ended may be resumed with further tolerances."""
        return self._next_listed(state) if state.goal is None else state.goal

    def _next_listed(self, state: AbcState) -> float | None:
        if self.tolerances is None or state.reached is None:
            return None
        last = state.reached.tolerances.min(initial=math.inf)
        return next(
            (tolerance for tolerance in np.atleast_1d(self.tolerances).tolist() if tolerance < last), None
        )

    @property
    def _reweighs(self) -> bool:
        """A given tolerance means something only under fixed weights."""
        return self.adaptive_weights and self.learns and self.tolerances is None

    def _budget(self, state: AbcState) -> int:
        return self.simulations or SIMULATIONS_A_PARTICLE * self.particles * len(state.models)

    def _status(self, state: AbcState) -> Progress:
        goal = self._goal(state)
        spent = state.simulations / self._budget(state)
        if goal is None or state.stuck or spent >= 1:
            return Progress(True, 1.0)
        passed = len(state.reached.tolerances) if state.reached else 0
        planned = passed + 10 if self.tolerances is None else np.size(self.tolerances)
        return Progress(
            False, max(passed / planned, spent), f"tolerance {goal:.4g}, {state.simulations:,} simulations"
        )

    def _choice(
        self, targets: Targets, spaces: Spaces, state: AbcState, rng: np.random.Generator
    ) -> ChoiceRecord:
        notes = []
        if self._status(state).done and state.goal is not None and not state.probing:
            notes.append(self._shortfall(state, state.goal))
        if self.metric(state.scaling).uses_residuals and state.scaling.scale is not None:
            notes.append(
                "The noise is estimated, or differs among the models, so distances are in standard "
                "deviations of each observable's measurements. They say little about the noise's parameters."
            )
        return abc_choice(targets, spaces, state.reached, self.estimator, notes, rng)

    def finish(self, subject: Generative | Targets, state: SelectorState) -> ChoiceRecord | PosteriorRecord:
        self.require_population(state.main)
        return super().finish(subject, state)

    def require_population(self, state: AbcState) -> None:
        """Refuses a run that has ended without reaching any tolerance."""
        if self._status(state).done and not (state.reached and len(state.reached.tolerances)):
            raise Error(self._shortfall(state, state.goal or 0.0))

    def _shortfall(self, state: AbcState, goal: float) -> str:
        samples = [p for one in state.models.values() for p in (one.full, one.filling) if p]
        least = min((p.distances.min() for p in samples), default=math.inf)
        closest = f"The closest simulation was at {least:.4g}."
        if state.stuck:
            return (
                f"Tolerance {goal:.4g} was NOT REACHED, and seems out of reach. {closest} Use a larger one."
            )
        if self.tolerances is None and state.reached and len(state.reached.tolerances):
            return f"The budget of {state.simulations:,} simulations set the last tolerance. {closest}"
        return (
            f"Tolerance {goal:.4g} was NOT REACHED within the budget of {state.simulations:,} simulations. "
            f"{closest} Raise `simulations`, or use a larger tolerance."
        )


@dataclass(frozen=True, kw_only=True)
class AbcRejection(AbcSmc):
    """It draws from the prior until `particles` of them come within the tolerance.

    Without `tolerances`, it halves the share accepted while `simulations` last and the result gains.
    """

    learns: ClassVar[bool] = False
    estimator: ClassVar[str] = "ABC rejection"


def _ended(state: AbcState) -> AbcState:
    """Back at the last population that was no probe, from which further tolerances would go on."""
    assert state.reached
    return replace(state, goal=None, models=state.reached.models, probing=False)


def _measured(population: Particles, metric: Metric, target: Generative) -> Particles:
    distances: Floats = metric.distances(target, population.statistics)
    return replace(population, distances=distances, tolerance=float(distances.max()))


def _remeasured(model: ModelRun, metric: Metric, target: Generative) -> ModelRun:
    if not model.full:
        return model
    return replace(model, full=_measured(model.full, metric, target), filling=None, stale=True)
