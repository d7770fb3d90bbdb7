"""The fit of a problem with individuals, which maximises the likelihood with their effects integrated out."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats
from sbml_infer.methods.individuals.ascent import Ascent, Integral, covariance
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.curvature import Curvature, classify
from sbml_infer.methods.optimize.descent import Descent, descend
from sbml_infer.methods.optimize.fit import SAME, FitRecord
from sbml_infer.methods.optimize.objective import Objective, units
from sbml_infer.methods.target import AllFailed, Hierarchical
from sbml_infer.problem.cohort import FEWEST_DRAWS, Cohort, more_draws

CANDIDATES = 16  # a pooled descent starts from the best of these
RIVALS = 3  # distinct pooled optima that are followed up, at most
MOST_ITERATIONS = 100
ROUGH, FINE = 0.05, 0.01  # gains below which Laplace's approximation, and importance sampling, have converged
NOISE = 0.1  # in standard errors: how far other draws may move the estimates


@dataclass(frozen=True)
class AmongIndividuals(Curvature):
    """What is known of a population grows with its individuals. Intervals are exact for the mean and the
    variance of a normal sample of that size."""

    individuals: int = 2
    spreads: Bools | None = None

    def multiplier(self, level: float) -> float:
        from scipy.special import stdtrit

        super().multiplier(level)  # which checks the level
        count = self.individuals
        return float(stdtrit(count - 1, (1 + level) / 2) * math.sqrt(count / (count - 1)))

    def intervals(self, level: float) -> tuple[Floats, list[str]]:
        """A variance counts as chi-square once the noise's share is added, which its error reveals."""
        from scipy.special import chdtri, ndtri

        ends, count, best = super().intervals(level)[0], self.individuals, self.best
        error = np.sqrt(np.diag(self.covariance)) * self.space.stretch(best)
        ratios = count / chdtri(count - 1, np.array([[1 - level], [1 + level]]) / 2)
        own = np.sqrt(np.maximum(best**2 + best * error * math.sqrt(2 * count) * (ratios - 1), 0))
        own[1] = np.maximum(own[1], best + ndtri((1 + level) / 2) * error)  # next to 0, where that fails
        ends = np.where(self.spreads, np.clip(own, *self.space.bounds), ends)
        return ends, classify(*(ends != self.space.bounds))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PopulationFitRecord(FitRecord):
    """`log_likelihood` is the marginal one, and `information` the observed one."""

    problem: Hierarchical
    effects: Floats  # (individuals, effects): the likeliest, given each one's data
    log_likelihood_error: float  # its Monte Carlo standard error

    @cached_property
    def curvature(self) -> Curvature:
        space, cohort = self.problem.space, self.problem.cohort
        spreads = np.isin(space.ids, [effect.spread for effect in cohort.population.effects])
        return AmongIndividuals(
            space, self.theta, self.information, individuals=len(cohort.names), spreads=spreads
        )

    @property
    def individuals(self) -> pd.DataFrame:
        """Each individual's likeliest values, and its effects as `eta_<id>`."""
        return individual_values(self.problem, self.theta[None], self.effects[None])

    @property
    def shrinkage(self) -> pd.Series:
        """By how much the individuals' estimates scatter less than the population: 0 where each one's data
        tell its value, and 1 where they tell nothing."""
        return shrinkage(self.problem.cohort, self.theta, self.effects)

    def misfit(self) -> list[str]:
        """The test by series assumes that no series has parameters of its own."""
        return []


def individual_values(target: Hierarchical, theta: Floats, effects: Floats) -> pd.DataFrame:
    """The medians over rows. An individual that is in several groups has a value in each."""
    cohort, columns = target.cohort, {}
    for effect, eta in zip(cohort.population.effects, np.moveaxis(effects, -1, 0), strict=True):
        for name in effect.typical:
            typical = cohort.values(theta, name)[:, None]
            values = np.median(typical * np.exp(eta) if effect.logarithmic else typical + eta, axis=0)
            columns[name] = np.where(cohort.uses(name), values, np.nan)
    for effect, eta in zip(cohort.population.effects, np.median(effects, axis=0).T, strict=True):
        columns[f"eta_{effect.id}"] = eta
    return pd.DataFrame(columns, pd.Index(cohort.names, name="individual"))


def shrinkage(cohort: Cohort, theta: Floats, effects: Floats) -> pd.Series:
    spreads = np.maximum(cohort.spreads(theta[None])[0], 1e-300)
    values = 1 - np.sqrt((effects**2).mean(axis=0)) / spreads
    return pd.Series(values, [effect.id for effect in cohort.population.effects], name="shrinkage")


@dataclass(frozen=True)
class Climbing:
    live: tuple[Ascent, ...]
    ended: tuple[Ascent, ...] = ()  # under Laplace's approximation, the best first
    integral: Integral = field(default_factory=Integral)
    is_near: bool = False  # so that the next iteration should be the last
    is_done: bool = False

    @property
    def best(self) -> Ascent:
        return self.live[0] if self.integral.draws else min(self.live + self.ended, key=lambda x: x.cost)


@dataclass(frozen=True)
class MixedEffects:
    """Maximises the marginal likelihood of a problem with individuals.

    Pooled fits from `starts` points give the starts. Newton's method climbs Laplace's approximation from each
    distinct one, and from the best end goes on by importance sampling. That takes more draws for each
    individual, up to `draws`, until other draws would move no estimate by a tenth of its standard error.
    """

    starts: int = 8
    draws: int = field(default=4096, metadata=BUDGET)

    kind, needs = Kind.OPTIMIZER, Hierarchical

    def __post_init__(self) -> None:
        require_counts(self, starts=1, draws=2 * FEWEST_DRAWS)

    def init(self, subject: Hierarchical, rng: np.random.Generator, start: Floats | None) -> Climbing:
        if start is not None:
            return Climbing(tuple(Ascent.at(subject, x, 1) for x in subject.space.position(start[:RIVALS])))
        return Climbing(_from_pooled_fits(subject, self.starts, rng))

    def step(
        self, subject: Hierarchical, state: Climbing, rng: np.random.Generator, spread: Spread
    ) -> Climbing:
        if not state.integral.draws:
            state = approximate(subject, state, rng, spread)
            if state.live:
                return state
            first = Integral(FEWEST_DRAWS, int(rng.integers(2**32)))
            return replace(state, live=(replace(state.best, iterations=1),), integral=first)
        old, integral = state.best, state.integral
        new = old.advance(subject, integral, rng, spread, fully=state.is_near or old.iterations % 4 == 0)
        if NOISE < new.noise < math.inf and integral.draws < (most := self.draws // 16 * 8):
            integral = replace(integral, draws=more_draws(integral.draws, new.noise / NOISE, most))
        is_done = state.is_near and new.gain < FINE and integral is state.integral
        is_done |= new.iterations >= MOST_ITERATIONS
        return Climbing((new,), state.ended, integral, new.gain < 10 * FINE, is_done)

    def progress(self, state: Climbing) -> Progress:
        fraction = 0.6 + 0.2 * state.is_near if state.integral.draws else min(state.best.iterations / 20, 0.5)
        return Progress(state.is_done, 1.0 if state.is_done else fraction, f"cost {state.best.cost:.2f}")

    def finish(self, subject: Hierarchical, state: Climbing) -> PopulationFitRecord:
        space, cohort, best = subject.space, subject.cohort, state.best
        theta = space.theta(best.position)
        effects = cohort.modes(theta[None], best.effects[None], 30, 1e-6).effects[0]
        value, error = cohort.integrate(theta, effects, state.integral.seed + 1)
        cost = -value - space.log_shapes(theta).sum()
        # Other optima keep their distance from the best, as Laplace's approximation has it.
        ends = [best, *state.ended[1:]] if state.integral.draws else [best]
        excess = [0.0, *(x.cost - state.ended[0].cost for x in ends[1:])]
        counts = [x.searches for x in ends]
        with np.errstate(all="ignore"):
            scores = subject.likelihood.normal_scores(*cohort.moments(theta[None], effects[None]))[0]
        return PopulationFitRecord(
            problem=subject,
            theta=theta,
            log_likelihood=value,
            log_likelihood_error=error,
            effects=effects,
            ends=space.theta(np.repeat([x.position for x in ends], counts, axis=0)),
            costs=cost + np.repeat(excess, counts),
            good=theta[None],
            information=best.information,
            scores=scores,
            ending=_ending(state),
        )


def approximate(target: Hierarchical, state: Climbing, rng: np.random.Generator, spread: Spread) -> Climbing:
    """One iteration of each live ascent under Laplace's approximation."""
    moved = [x.advance(target, Integral(), rng, spread, fully=x.iterations % 3 == 0) for x in state.live]
    everyone = [(x, x.gain < ROUGH or x.iterations >= MOST_ITERATIONS) for x in moved]
    everyone = sorted([*everyone, *((x, True) for x in state.ended)], key=lambda x: x[0].cost)
    if not math.isfinite(least := everyone[0][0].cost):
        raise AllFailed
    kept: list[tuple[Ascent, bool]] = []
    for ascent, is_over in everyone:
        for i, (better, has_ended) in enumerate(kept):
            apart = ascent.position - better.position
            if (
                apart @ np.linalg.solve(covariance(target.space, better.position, better.information), apart)
                < 1
            ):
                kept[i] = replace(better, searches=better.searches + ascent.searches), has_ended
                break
        else:
            is_hopeless = ascent.iterations > 3 and ascent.cost - 10 * ascent.gain > least + 3
            kept += [(ascent, is_over or is_hopeless)] * math.isfinite(ascent.cost)
    return Climbing(*(tuple(x for x, is_over in kept if is_over == wanted) for wanted in (False, True)))


def _from_pooled_fits(target: Hierarchical, count: int, rng: np.random.Generator) -> tuple[Ascent, ...]:
    """The distinct optima of the pooled model. Among equals, the nearest to its own values comes first."""
    space, cohort = target.space, target.cohort
    held, own = np.isin(space.ids, cohort.population.ids), space.position(space.typical)
    widths = rng.choice([0.25, 0.5, 1.0], (count, 1, 1))
    drawn = space.position(
        space.start_quantile(0.5 + widths * (rng.random((count, CANDIDATES, len(own))) - 0.5))
    )
    drawn[0], drawn[..., held] = own, own[held]
    objective = Objective(target.pooled)
    tried = Descent.at(objective, np.concatenate(drawn))
    first = tried[tried.cost.reshape(count, -1).argmin(axis=1) + CANDIDATES * np.arange(count)]
    ends = descend(objective, first, 30, tolerance=1e-2)
    if not np.isfinite(ends.cost).any():
        raise AllFailed
    distance = np.linalg.norm((ends.position - own) / units(space), axis=1)
    order = np.lexsort([distance, np.maximum(ends.cost, ends.cost.min() + SAME)])
    ascents = []
    while len(order) and len(ascents) < RIVALS:
        leader = ends[order[0]]
        is_same = np.abs((ends.position[order] - leader.position) / units(space)).max(axis=1) < 0.05
        # Individuals that are out of step blur a pooled fit, so the model's own values get their chance too.
        if leader.cost < ends.cost.min() + 0.1 * len(cohort.individual) or 0 in order[is_same]:
            ascents.append(Ascent.at(target, _with_spreads(target, leader.position), int(is_same.sum())))
        order = order[~is_same]
    return tuple(ascents)


def _with_spreads(target: Hierarchical, position: Floats) -> Floats:
    """A spread on a linear scale starts at the size that would explain its share of the pooled residuals."""
    space, cohort = target.space, target.cohort
    theta = space.theta(position)
    root = cohort.modes(theta[None], np.zeros((1, *cohort.shape)), 0).root[0]
    information = np.einsum("nii->i", np.linalg.inv(root @ root.mT)) - len(root)
    for effect, own in zip(cohort.population.effects, information, strict=True):
        if not effect.logarithmic and effect.spread in space.ids and own > 1e-9:
            theta[space.index(effect.spread)] *= math.sqrt(len(cohort.individual) / cohort.shape[1] / own)
    return space.position(np.clip(theta, *space.bounds))


def _ending(state: Climbing) -> str:
    best, draws = state.best, 2 * state.integral.draws
    if not state.is_done:
        return ""
    if math.isinf(best.noise):
        return (
            "NOT CONVERGED: the model fails next to this point. Narrow the priors to where it can be solved."
        )
    if best.iterations >= MOST_ITERATIONS:
        return (
            f"NOT CONVERGED: the likelihood still rose after {MOST_ITERATIONS} iterations. Go on with start=."
        )
    more = " For less, give MixedEffects(draws=...)." * (best.noise > NOISE)
    return (
        f"Importance sampling took {draws:,} draws for each individual. "
        f"Other draws would move the estimates by about {best.noise:.2f} standard errors.{more}"
    )
