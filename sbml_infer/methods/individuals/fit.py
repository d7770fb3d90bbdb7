"""The fit of a problem with individuals, which maximises the likelihood with their effects integrated out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.individuals.ascent import Ascent, Integral, covariance
from sbml_infer.methods.individuals.ceilings import ceilings
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.curvature import Curvature
from sbml_infer.methods.optimize.descent import Descent, descend
from sbml_infer.methods.optimize.fit import SAME, FitRecord
from sbml_infer.methods.optimize.objective import Objective, units
from sbml_infer.methods.optimize.optima import Optima
from sbml_infer.methods.target import AllFailed, Hierarchical
from sbml_infer.problem.cohort import FEWEST_DRAWS, Cohort, more_draws

CANDIDATES = 16  # a pooled descent starts from the best of these
RIVALS = 3  # distinct pooled optima that are followed up, at most
MOST_ITERATIONS = 100
EQUALLY_GOOD = 2.0  # a rise in cost that a 95% interval allows
EXACT, SAMPLED = 1e-3, 0.01  # gains below which Laplace's approximation, and importance sampling, converge
NEAR = 0.02  # for each individual, the gain of a step that leaves the curvature much as it was
NOISE = 0.1  # in standard errors: how far other draws may move the estimates


@dataclass(frozen=True)
class AmongIndividuals(Curvature):
    """What is known of a population grows with its individuals. Intervals are exact for the mean and the
    variance of a normal sample of that size."""

    target: Hierarchical
    ceilings: Mapping[str, float] = field(default_factory=dict)  # as those of a record

    @property
    def freedom(self) -> None:
        return None

    @cached_property
    def precision(self) -> Floats:
        """A correlation has a short range, so it cannot make up for others without limit."""
        is_correlation = np.isin(self.space.ids, list(self.target.cohort.population.correlations))
        return super().precision + np.diag(0.1 * is_correlation)

    @cached_property
    def errors(self) -> Floats:
        """(2, parameters): standard errors downwards and upwards. The latter lead `ends` to any ceilings."""
        errors = np.tile(np.sqrt(np.diag(self.covariance)) * self.space.stretch(self.best), (2, 1))
        widening = _widening(len(self.target.cohort.names), 0.975)
        for name, top in self.ceilings.items():
            best = self.best[i := self.space.index(name)]
            errors[1, i] = (top - best) / max(1.96, best * widening / (top + best))
        return errors

    def ends(self, multiplier: Floats) -> Floats:
        """A variance counts as chi-square once the noise's share is added, which its error reveals."""
        from scipy.special import ndtri, stdtr

        space, cohort, best, sides = self.space, self.target.cohort, self.best, np.array([[-1], [1]])
        count, error = len(cohort.names), self.errors
        tails = stdtr(count - 1, sides * multiplier * math.sqrt(1 - 1 / count))
        own = np.sqrt(np.maximum(best**2 + best * error * _widening(count, tails), 0))
        own[1] = np.maximum(own[1], best + ndtri(tails[1]) * error[1])  # next to 0, where that fails
        own = np.where(sides * own < sides * space.bounds, space.position(own), sides * np.inf)
        return np.where(
            np.isin(space.ids, [x.spread for x in cohort.population.effects]), own, super().ends(multiplier)
        )

    def _student(self, level: float, gradients: Floats | None) -> tuple[Floats, Floats]:
        from scipy.special import stdtrit

        count = np.full_like(super()._student(level, gradients)[0], len(self.target.cohort.names))
        return stdtrit(count - 1, (1 + level) / 2) * np.sqrt(count / (count - 1)), count


def _widening(count: int, tails: Floats | float) -> Floats:
    """From the variance of a normal sample to the ends of its interval, in halves of its standard error."""
    from scipy.special import chdtri

    return math.sqrt(2 * count) * (count / chdtri(count - 1, tails) - 1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PopulationFitRecord(FitRecord):
    """`log_likelihood` is the marginal one, and `information` the observed one."""

    problem: Hierarchical
    effects: Floats  # (individuals, effects): the likeliest, given each one's data
    log_likelihood_error: float  # its Monte Carlo standard error
    ceilings: dict[str, float] = field(default_factory=dict)  # upper 95% limits of the spreads near 0

    @cached_property
    def curvature(self) -> AmongIndividuals:
        return AmongIndividuals(self.problem, self.theta, self.information, self.ceilings)

    @cached_property
    def _optima(self) -> Optima:
        others = [AmongIndividuals(self.problem, theta, information) for theta, _, information in self.others]
        return Optima([self.curvature, *others], np.array([0, *(rise for _, rise, _ in self.others)], float))

    @property
    def likeliest_effects(self) -> Floats:
        return self.effects

    @property
    def individuals(self) -> pd.DataFrame:
        """It holds each individual's likeliest values, and its effects as `eta_<id>`."""
        return individual_values(self.problem, self.theta[None], self.effects[None])

    @property
    def shrinkage(self) -> pd.Series:
        """It says by how much the individuals' estimates scatter less than the population: 0 where each one's
        data tell its value, and 1 where they tell nothing."""
        return shrinkage(self.problem.cohort, self.theta, self.effects)

    def misfit(self) -> list[str]:
        """The test by series assumes that no series has parameters of its own."""
        return []


def individual_values(target: Hierarchical, theta: Floats, effects: Floats) -> pd.DataFrame:
    """The medians over rows. An individual that is in several groups has a value in each, and one that was
    never measured has the typical ones."""
    cohort, columns = target.cohort, {}
    effects = np.pad(effects.astype(float), [(0, 0), (0, len(cohort.unmeasured)), (0, 0)])
    for effect, eta in zip(cohort.population.effects, np.moveaxis(effects, -1, 0), strict=True):
        for name in effect.typical:
            typical = cohort.values(theta, name)[:, None]
            values = np.median(typical * np.exp(eta) if effect.logarithmic else typical + eta, axis=0)
            columns[name] = np.where(cohort.uses(name), values, np.nan)
    for effect, eta in zip(cohort.population.effects, np.median(effects, axis=0).T, strict=True):
        columns[f"eta_{effect.id}"] = eta
    return pd.DataFrame(columns, pd.Index([*cohort.names, *cohort.unmeasured], name="individual"))


def shrinkage(cohort: Cohort, theta: Floats, effects: Floats) -> pd.Series:
    spreads = np.maximum(cohort.spreads(theta[None])[0], 1e-300)
    values = 1 - np.sqrt((effects**2).mean(axis=0)) / spreads
    return pd.Series(values, [effect.id for effect in cohort.population.effects], name="shrinkage")


@dataclass(frozen=True)
class Climbing:
    live: tuple[Ascent, ...]
    ended: tuple[Ascent, ...] = ()  # under Laplace's approximation, the best first
    integral: Integral = field(default_factory=Integral)
    measured: int = 0  # the draws with which the whole curvature was last found, if that was near here
    is_done: bool = False
    offset: float | None = None  # of Laplace's optimum from the sampled one, in standard errors, once checked

    @property
    def best(self) -> Ascent:
        return self.live[0] if self.integral.draws else min(self.live + self.ended, key=lambda x: x.cost)


@dataclass(frozen=True)
class MixedEffects:
    """It maximises the marginal likelihood of a problem with individuals.

    Pooled fits from `starts` points give the starts, from which Newton's method climbs Laplace's
    approximation (FOCE with interaction). Importance sampling, with up to `draws` draws for each individual,
    checks the best end. If an estimate is off by `tolerance` standard errors, the climb goes on with draws.
    """

    starts: int = 8
    tolerance: float = 0.5
    draws: int = field(default=4096, metadata=BUDGET)

    kind, needs = Kind.OPTIMIZER, Hierarchical

    def __post_init__(self) -> None:
        require_counts(self, starts=1, draws=2 * FEWEST_DRAWS)
        if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise Error(f"MixedEffects(tolerance={self.tolerance!r}): give a number, 0 or more.")

    def init(self, subject: Hierarchical, rng: np.random.Generator, start: Floats | None) -> Climbing:
        if start is not None:
            return Climbing(tuple(Ascent.at(subject, x, 1) for x in subject.space.position(start[:RIVALS])))
        return Climbing(_from_pooled_fits(subject, self.starts, rng))

    def step(
        self, subject: Hierarchical, state: Climbing, rng: np.random.Generator, spread: Spread
    ) -> Climbing:
        if not state.integral.draws:
            state = climb(subject, state, rng, spread)
            if state.live:
                return state
            first = Integral(FEWEST_DRAWS, int(rng.integers(2**32)))
            return replace(
                state, live=(replace(state.best, cost=math.inf, iterations=0, radius=1.0),), integral=first
            )
        old, draws, most = state.best, state.integral.draws, self.draws // 16 * 8
        fully = draws > 4 * state.measured or old.iterations % 4 == 3
        new = old.advance(subject, state.integral, rng, spread, fully)
        measured = (draws if fully else state.measured) * (new.gain < max(1, NEAR * len(new.effects)))
        state, offset, excess = replace(state, measured=measured), state.offset, new.noise / NOISE
        if offset is None:
            errors = np.sqrt(np.diag(covariance(subject.space, old.position, new.information)))
            offset = float((np.abs(new.position - old.position) / errors).max())
        is_open = state.offset is None and max(offset - new.noise, new.gain) < self.tolerance
        if is_open and offset >= self.tolerance and draws == FEWEST_DRAWS:
            excess = max(excess, 1.5)  # a close call gets a second look
        if 1 < excess < math.inf and draws < most:
            more = replace(state.integral, draws=more_draws(draws, excess, most))
            new = replace(old, information=new.information) if is_open else replace(new, cost=math.inf)
            return replace(state, live=(new,), integral=more, offset=None if is_open else offset)
        if is_open and offset < self.tolerance:
            kept = replace(new, position=old.position, iterations=0)
            return replace(state, live=(kept,), is_done=True, offset=offset)
        is_done = (measured > 0 and new.gain < SAMPLED) or new.iterations >= MOST_ITERATIONS
        return replace(state, live=(new,), is_done=is_done, offset=offset)

    def progress(self, state: Climbing) -> Progress:
        fraction = 0.8 if state.integral.draws else min(state.best.iterations / 20, 0.5)
        return Progress(
            state.is_done,
            1.0 if state.is_done else fraction,
            "importance sampling" if state.integral.draws else f"cost {state.best.cost:.2f}",
        )

    def finish(self, subject: Hierarchical, state: Climbing) -> PopulationFitRecord:
        space, cohort, best = subject.space, subject.cohort, state.best
        theta = space.theta(best.position)
        modes = cohort.modes(theta[None], best.effects[None], 30, 1e-6)
        effects = modes.effects[0]
        value, error = cohort.integrate(theta, effects, state.integral.seed + 1)
        cost = -value - space.log_shapes(theta).sum()
        # Other optima keep their distance from the best, as Laplace's approximation has it.
        ends = [best, *state.ended[1:]] if state.integral.draws else [best]
        excess = [0.0, *(x.cost - state.ended[0].cost for x in ends[1:])]
        counts = [x.searches for x in ends]
        others = tuple(
            (space.theta(x.position), rise, x.information)
            for x, rise in zip(ends[1:], excess[1:], strict=True)
            if rise < EQUALLY_GOOD
        )
        # Residuals about the modes are too small. Those about a draw of the effects are standard normal.
        drawn = cohort.known_effects(modes, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            scores = subject.likelihood.normal_scores(*cohort.moments(theta[None], drawn))[0]
        return PopulationFitRecord(
            problem=subject,
            theta=theta,
            log_likelihood=value,
            log_likelihood_error=error,
            effects=effects,
            ceilings=ceilings(subject, replace(best, effects=effects), state.integral)
            if state.is_done
            else {},
            ends=space.theta(np.repeat([x.position for x in ends], counts, axis=0)),
            costs=cost + np.repeat(excess, counts),
            good=np.array([theta, *(other[0] for other in others)]),
            information=best.information,
            scores=scores,
            ending=_ending(state),
            others=others,
        )


def climb(target: Hierarchical, state: Climbing, rng: np.random.Generator, spread: Spread) -> Climbing:
    """One iteration of each live ascent under Laplace's approximation."""
    moved = [x.advance(target, Integral(), rng, spread, fully=x.iterations % 3 == 2) for x in state.live]
    everyone = [(x, x.gain < EXACT or x.iterations >= MOST_ITERATIONS) for x in moved]
    everyone = sorted([*everyone, *((x, True) for x in state.ended)], key=lambda x: x[0].cost)
    if not math.isfinite(least := everyone[0][0].cost):
        raise AllFailed
    kept: list[tuple[Ascent, bool]] = []
    for ascent, is_over in everyone:
        for i, (better, has_ended) in enumerate(kept):
            if _are_same(target, ascent, better):
                kept[i] = replace(better, searches=better.searches + ascent.searches), has_ended
                break
        else:
            is_hopeless = ascent.iterations > 2 and ascent.cost - 10 * ascent.gain > least + 3
            kept += [(ascent, is_over or is_hopeless)] * math.isfinite(ascent.cost)
    return Climbing(
        tuple(x for x, is_over in kept if not is_over), tuple(x for x, is_over in kept if is_over)
    )


def _are_same(target: Hierarchical, one: Ascent, better: Ascent) -> bool:
    """Within a standard error, or else level and apart only in what matters to neither."""
    apart = one.position - better.position
    wide = covariance(target.space, better.position, better.information)
    rises = [one.cost - better.cost, *(float(apart @ x.information @ apart) / 2 for x in (one, better))]
    return bool(apart @ np.linalg.solve(wide, apart) < 1 or max(rises) < SAME)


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
    ascents: list[Ascent] = []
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
    if best.noise > 5 * NOISE:
        return (
            f"NOT CONVERGED: with {draws:,} draws for each individual, other draws would still move the "
            f"estimates by {best.noise:.1f} standard errors. Give MixedEffects(draws=...) more."
        )
    found = f"Importance sampling, with {draws:,} draws for each individual, found Laplace's approximation"
    noise = f"Other draws would move that by about {best.noise:.2f}."
    noise += " For less, give MixedEffects(draws=...)." * (best.noise > NOISE)
    if not best.iterations:
        return f"{found} within {state.offset:.2f} standard errors of the optimum, so it stands. {noise}"
    return f"{found} off by {state.offset:.2f} standard errors, and went on to the optimum. {noise}"
