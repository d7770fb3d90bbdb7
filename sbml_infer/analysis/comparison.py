"""Fits of rival models to the same data, compared by information criteria or by a likelihood-ratio test."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error, listing
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, draw, estimates_noise
from sbml_infer.methods.records import Calibration, Rivals
from sbml_infer.methods.selection.rivals import data_order, require_same_data
from sbml_infer.methods.target import Named, Refittable, Target, problem_of
from sbml_infer.problem.problem import Problem

CRITERIA = ("AIC", "AICc", "BIC")
SIGNIFICANCE = 0.05
BLOCK, BLOCKS = 8, 4  # data sets in a block, and blocks in a step
FRESH_STARTS = 6  # for each refit, beside the two fits to the real data
TIE = 1e-2  # on a boundary many statistics are 0, up to the optimiser's tolerance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonRecord(Rivals):
    thetas: dict[str, Floats]
    log_likelihoods: dict[str, float]
    unconfirmed: tuple[str, ...]  # models whose best fit was found only once

    @property
    def criteria(self) -> pd.DataFrame:
        """It holds AIC, AICc and BIC, with weights from exp(-criterion / 2). AICc needs over k + 1 points."""
        return self._criteria(pd.Series({name: len(x.space) for name, x in self.problems.items()}), 0.0)

    def _criteria(self, sizes: pd.Series, log_priors: pd.Series | float) -> pd.DataFrame:
        value, points = pd.Series(self.log_likelihoods), len(data_order(next(iter(self.problems.values()))))
        table = pd.DataFrame({"log-likelihood": value, "parameters": sizes})
        for name, penalty in penalties(table["parameters"].to_numpy(), points).items():
            table[name] = penalty - 2 * value
        for name in CRITERIA:
            logs = log_priors - table[name] / 2
            weight = np.exp(logs - logs.max(skipna=False))
            table[f"{name} weight"] = weight / weight.sum()
        return table.rename_axis("model")

    @property
    def winner(self) -> str:
        """It names the best model by AICc, or by AIC where there are too few points for it."""
        return str(self.weights().drop(columns="BIC").iloc[:, -1].idxmax())

    def calibration(self) -> Calibration:
        name = self.winner
        return Calibration(self.problems[name], self.thetas[name], self.log_likelihoods[name])

    def support(self) -> dict[str, Floats]:
        return {name: theta[None] for name, theta in self.thetas.items()}

    def weights(self) -> pd.DataFrame:
        table = self.criteria
        return pd.DataFrame({name: table[f"{name} weight"] for name in CRITERIA}).dropna(axis=1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodRatioRecord(Rivals):
    thetas: tuple[Floats, ...]  # as in `problems`: the null model's, then the alternative's
    log_likelihoods: tuple[float, ...]
    simulated: Floats | None = None  # the statistic for data sets from the null model

    @property
    def statistic(self) -> float:
        """It is twice the gain in log-likelihood."""
        return 2 * (self.log_likelihoods[1] - self.log_likelihoods[0])

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.thetas[1]) - len(self.thetas[0])

    @property
    def distribution(self) -> str:
        """The name of that by which `tail` goes."""
        degrees = self.degrees_of_freedom
        if self.noise_freedom:
            return f"F({degrees}, {self.noise_freedom[0]:.4g})"
        halves = f"equal parts of chi-square({degrees - 1}) and " * bool(self.freed_spreads)
        return f"{halves}chi-square({degrees})"

    @property
    def freed_spreads(self) -> list[str]:
        """Those among individuals that the null model has at 0, which is the end of their range."""
        problems = [x.description for x in map(problem_of, self.problems.values()) if x]
        if len(problems) < 2 or not problems[1].population:
            return []
        (null, alternative), spreads = problems, [x.spread for x in problems[1].population.effects]
        nonzero = {*null.given_ids} - {name for name, value in null.fixed.items() if not value}
        return [x for x in spreads if x not in nonzero and x not in alternative.fixed]

    @property
    def p_value(self) -> float:
        """It is the chance of so large a gain if the null model is true."""
        if self.simulated is None:
            return float(self.tail(np.array([self.statistic]))[0])
        return float((1 + (self.simulated >= self.statistic - TIE).sum()) / (1 + len(self.simulated)))

    @cached_property
    def noise_freedom(self) -> tuple[float, float] | None:
        """If the tested parameters rest on estimated noise: its degrees of freedom, and its points."""
        null, alternative = self.problems.values()
        if not isinstance(alternative, Problem) or alternative.has_individuals:
            return None
        if not estimates_noise(alternative):
            return None
        curvature = FitRecord.at(alternative, self.thetas[1]).curvature
        tested = ~np.isin(alternative.space.ids, null.space.ids) & ~curvature.noise
        if not (curvature.freedom and tested.any()):
            return None
        degrees, factor = curvature.freedom.blend(curvature.covariance[:, tested])
        return float(degrees.min()), float((degrees * factor)[degrees.argmin()])

    def tail(self, statistics: Floats) -> Floats:
        """The chance of each or more, in theory. For linear models it is exact, with estimated noise too."""
        from scipy.special import chdtrc, fdtrc

        tested, statistics = self.degrees_of_freedom, np.maximum(statistics, 0)
        if self.noise_freedom:
            left, points = self.noise_freedom
            with np.errstate(over="ignore"):
                return fdtrc(tested, left, np.expm1(statistics / points) * left / tested)
        # Half of the time, a freed spread stays at 0 and gains nothing.
        degrees = tested - np.arange(1 + bool(self.freed_spreads))
        return np.where(statistics > 0, chdtrc(degrees[:, None], statistics).mean(axis=0), 1.0)

    def calibration(self) -> Calibration:
        i = int(self.p_value <= SIGNIFICANCE)
        return Calibration(list(self.problems.values())[i], self.thetas[i], self.log_likelihoods[i])

    def support(self) -> dict[str, Floats]:
        return {name: theta[None] for name, theta in zip(self.problems, self.thetas, strict=True)}


def penalties(sizes: Ints, points: int) -> dict[str, Floats]:
    """What each criterion adds to minus twice the log-likelihood, for so many parameters."""
    correction = 2 * sizes * (sizes + 1) / np.where(points > sizes + 1, points - sizes - 1, np.nan)
    return {"AIC": 2.0 * sizes, "AICc": 2 * sizes + correction, "BIC": sizes * np.log(points)}


def require_comparable(problems: Named[Target]) -> None:
    require_same_data(problems)
    integrated = [
        name
        for name, x in problems.items()
        if (problem := problem_of(x)) and problem.likelihood.integrates_widths
    ]
    if 0 < len(integrated) < len(problems):
        raise Error(f"Box-Draper noise is only in {listing(integrated)}. Use it in all models or in none.")


@dataclass(frozen=True)
class RatioBootstrap:
    """Fits both models to data sets simulated from the null model. The state is their statistics."""

    null: tuple[float, ...]  # the best fits to the real data
    alternative: tuple[float, ...]
    replicates: int = field(default=200, metadata=BUDGET)

    kind, needs = Kind.ANALYSIS, Refittable

    def __post_init__(self) -> None:
        require_counts(self, replicates=19)

    def init(self, subject: Named[Refittable], rng: np.random.Generator, start: Floats | None) -> Floats:
        return np.empty(0)

    def step(
        self, subject: Named[Refittable], state: Floats, rng: np.random.Generator, spread: Spread
    ) -> Floats:
        count = min(BLOCKS, -(-(self.replicates - len(state)) // BLOCK))
        return np.concatenate([state, *spread(_statistics, [(self, own) for own in rng.spawn(count)])])

    def progress(self, state: Floats) -> Progress:
        return Progress(len(state) >= self.replicates, min(len(state) / self.replicates, 1))

    def finish(self, subject: Named[Refittable], state: Floats) -> LikelihoodRatioRecord:
        thetas = np.array(self.null), np.array(self.alternative)
        values = (x.log_likelihood(theta[None])[0] for x, theta in zip(subject.values(), thetas, strict=True))
        return LikelihoodRatioRecord(
            problems=dict(subject),
            thetas=thetas,
            log_likelihoods=tuple(map(float, values)),
            simulated=state[: self.replicates],
        )


def _statistics(problems: Named[Refittable], block: tuple[RatioBootstrap, np.random.Generator]) -> Floats:
    (null, alternative), (method, rng) = problems.values(), block
    data = null.generate(np.tile(method.null, (BLOCK, 1)), rng, True)[0]
    reordered = np.empty_like(data)
    reordered[:, data_order(alternative)] = data[:, data_order(null)]
    of_null = dict(zip(null.space.ids, method.null, strict=True))
    of_alternative = dict(zip(alternative.space.ids, method.alternative, strict=True))
    return 2 * (
        _best(alternative, reordered, [of_alternative, of_alternative | of_null], rng)
        - _best(null, data, [of_null, of_null | of_alternative], rng)
    )


def _best(
    target: Refittable, data: Floats, guesses: list[dict[str, float]], rng: np.random.Generator
) -> Floats:
    """The log-likelihood of the best fit to each data set."""
    space, starts = target.space, len(guesses) + FRESH_STARTS
    position = draw(space, rng, len(data) * starts).reshape(len(data), starts, -1)
    given = np.clip([[guess[name] for name in space.ids] for guess in guesses], *space.bounds)
    position[:, : len(guesses)] = space.position(given)
    ends = refine(Objective(target, measured=data.repeat(starts, axis=0)), np.concatenate(position))
    best = ends[ends.cost.reshape(-1, starts).argmin(axis=1) + starts * np.arange(len(data))]
    return -best.cost - space.log_shapes(space.theta(best.position)).sum(axis=1)
