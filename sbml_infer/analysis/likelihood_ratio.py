"""The likelihood-ratio test of one model against another, by chi-square or by parametric bootstrap."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import BUDGET, Progress, Spread
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.objective import Objective, draw
from sbml_infer.methods.selection.rivals import data_order
from sbml_infer.methods.settings import require_counts
from sbml_infer.results.result import Calibration, Result

SIGNIFICANCE = 0.05
BLOCK, BLOCKS = 8, 4  # data sets in a block, and blocks in a step
FRESH_STARTS = 6  # for each refit, beside the two fits to the real data
TIE = 1e-2  # on a boundary many statistics are 0, up to the optimiser's tolerance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodRatio(Result):
    """A test of one fit against another."""

    problems: dict[str, Any]  # the null model, then the alternative
    thetas: tuple[Floats, ...]
    log_likelihoods: tuple[float, ...]
    simulated: Floats | None = None  # the statistic for data sets from the null model

    @property
    def statistic(self) -> float:
        """Twice the gain in log-likelihood."""
        return 2 * (self.log_likelihoods[1] - self.log_likelihoods[0])

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.thetas[1]) - len(self.thetas[0])

    @property
    def p_value(self) -> float:
        """The chance of so large a gain if the null model is true."""
        if self.simulated is None:
            from scipy.special import chdtrc

            return float(chdtrc(self.degrees_of_freedom, max(self.statistic, 0)))
        return float((1 + (self.simulated >= self.statistic - TIE).sum()) / (1 + len(self.simulated)))

    def verdict(self) -> list[str]:
        null, alternative = self.problems
        p = self.p_value
        if self.simulated is None:
            basis = (
                f"That is by chi-square({self.degrees_of_freedom}), right if {null} is {alternative} "
                "with some parameters fixed inside their ranges. If not, use the bootstrap."
            )
        else:
            error = np.sqrt(p * (1 - p) / max(len(self.simulated), 1))
            basis = f"That is from {len(self.simulated)} simulated data sets (Monte Carlo error {error:.2g})."
        outcome = "is rejected" if p <= SIGNIFICANCE else "is not rejected"
        return [
            f"At the 5% level, {null} {outcome} in favour of {alternative}.",
            f"The statistic is {self.statistic:.3f} and the p-value {p:.3g}.",
            basis,
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        columns = {"log-likelihood": self.log_likelihoods, "parameters": [len(row) for row in self.thetas]}
        return {"Models": pd.DataFrame(columns, pd.Index(list(self.problems), name="model"))}

    def calibration(self) -> Calibration:
        i = int(self.p_value <= SIGNIFICANCE)
        return Calibration(list(self.problems.values())[i], self.thetas[i], self.log_likelihoods[i])


def observed(
    problems: dict[str, Any], thetas: tuple[Floats, ...], simulated: Floats | None
) -> LikelihoodRatio:
    values = (p.log_likelihood(theta[None])[0] for p, theta in zip(problems.values(), thetas, strict=True))
    return LikelihoodRatio(
        problems=problems, thetas=thetas, log_likelihoods=tuple(map(float, values)), simulated=simulated
    )


@dataclass(frozen=True)
class RatioBootstrap:
    """Fits both models to data sets simulated from the null model. The state is their statistics."""

    null: tuple[float, ...]  # the best fits to the real data
    alternative: tuple[float, ...]
    replicates: int = field(default=200, metadata=BUDGET)

    def __post_init__(self) -> None:
        require_counts(self, replicates=19)

    def init(self, subject: dict[str, Any], rng: np.random.Generator, start: Floats | None) -> Floats:
        return np.empty(0)

    def step(
        self, subject: dict[str, Any], state: Floats, rng: np.random.Generator, spread: Spread
    ) -> Floats:
        count = min(BLOCKS, -(-(self.replicates - len(state)) // BLOCK))
        return np.concatenate([state, *spread(_statistics, [(self, own) for own in rng.spawn(count)])])

    def progress(self, state: Floats) -> Progress:
        return Progress(len(state) >= self.replicates, min(len(state) / self.replicates, 1))

    def finish(self, subject: dict[str, Any], state: Floats) -> LikelihoodRatio:
        return observed(subject, (np.array(self.null), np.array(self.alternative)), state[: self.replicates])


def _statistics(problems: dict[str, Any], block: tuple[RatioBootstrap, np.random.Generator]) -> Floats:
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


def _best(target: Any, data: Floats, guesses: list[dict[str, float]], rng: np.random.Generator) -> Floats:
    """The log-likelihood of the best fit to each data set."""
    space, starts = target.space, len(guesses) + FRESH_STARTS
    position = draw(space, rng, len(data) * starts).reshape(len(data), starts, -1)
    given = np.clip([[guess[name] for name in space.ids] for guess in guesses], *space.bounds)
    position[:, : len(guesses)] = space.position(given)
    ends = refine(Objective(target, measured=data.repeat(starts, axis=0)), np.concatenate(position))
    best = ends[ends.cost.reshape(-1, starts).argmin(axis=1) + starts * np.arange(len(data))]
    return -best.cost - space.log_shapes(space.theta(best.position)).sum(axis=1)
