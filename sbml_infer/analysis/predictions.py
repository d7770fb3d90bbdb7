"""Simulations of many draws on a grid, with their bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.diagnostics import SHORTEST, rhat, thinned
from sbml_infer.methods.method import require_level
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.target import Target
from sbml_infer.problem.grid import Grid
from sbml_infer.problem.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class PredictionRecord:
    """`values` and `noisy` are (chains, draws, points), and NaN for a draw on which the solver failed."""

    points: pd.Index  # as in `Grid`
    values: Floats  # the model's
    noisy: Floats  # as a new measurement would come out; NaN for an output with no noise model
    steps: np.ndarray | None  # of the chains, at each draw
    converged: bool  # the posterior behind it

    @classmethod
    def of(cls, posterior: PosteriorRecord, grid: Grid, draws: int = 1000, seed: int = 0) -> Self:
        chains, steps = thinned(posterior.chains, draws), thinned_steps(posterior, draws)
        simulated = grid.simulate(np.concatenate(chains), np.random.default_rng(seed))
        values, noisy = (part.reshape(*chains.shape[:2], -1) for part in simulated)
        return cls(grid.points, values, noisy, steps, posterior.converged)

    @property
    def failed(self) -> float:
        """The share of the draws that the bands leave out. A point may be undefined in all, as 0/0 is."""
        missing = np.isnan(self.values)
        lacking = (missing & ~missing.all(axis=(0, 1))).any(axis=-1)
        return float((lacking | missing.all(axis=-1)).mean())

    def bands(self, level: float = 0.9) -> pd.DataFrame:
        """The credible band holds the model's true curve with probability `level`; the predictive band holds
        a new measurement."""
        require_level(level)
        ends = [(1 - level) / 2, (1 + level) / 2]
        columns = ["median", "credible lower", "credible upper", "predictive lower", "predictive upper"]
        found = np.vstack([quantiles(self.values, [0.5, *ends]), quantiles(self.noisy, ends)])
        return pd.DataFrame(found.T, self.points, columns)

    def rhat(self) -> pd.Series:
        """Return each point's R-hat: NaN where all draws agree, as at time 0."""
        return pd.Series(rhat(self.values), self.points, name="R-hat")

    def rhat_by_step(self, lengths: int = 10) -> pd.DataFrame:
        """R-hat from the draws up to each of several steps, which are the columns."""
        count = self.values.shape[1]
        if self.steps is None or count < SHORTEST:
            raise Error(f"R-hat needs Markov chains of {SHORTEST} draws or more.")
        ends = np.unique(np.linspace(max(SHORTEST, count / lengths), count, lengths).astype(int))
        return pd.DataFrame({self.steps[end - 1]: rhat(self.values[:, :end]) for end in ends}, self.points)


def thinned_steps(posterior: PosteriorRecord, draws: int) -> np.ndarray | None:
    """Those of the draws that `thinned` keeps."""
    steps = posterior.steps
    return None if steps is None else thinned(np.tile(steps, (len(posterior.chains), 1)), draws)[0]


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """The middle row of each of so many equal parts."""
    return rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]


def deterministic(target: Target) -> Problem:
    if not isinstance(target, Problem):
        raise Error(
            "Predictions need a deterministic Problem. Simulate posterior.draws with the model instead."
        )
    return target


def quantiles(values: Floats, probabilities: Sequence[float]) -> Floats:
    """Of each point, along the last axis, without the draws that are NaN there."""
    table = pd.DataFrame(values.reshape(-1, values.shape[-1]))
    with np.errstate(invalid="ignore"):
        found = table.quantile(probabilities)
    if np.isinf(values).any():  # towards which nothing can be interpolated
        found = found.fillna(table.quantile(probabilities, interpolation="nearest"))
    return found.to_numpy()
