"""How much each parameter moves each observable: locally at a fit, or over the whole prior."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.method import Kind, Progress, Spread, require_counts
from sbml_infer.methods.records import Calibration, Estimate, Record
from sbml_infer.methods.target import ALONE
from sbml_infer.problem.problem import Problem

PARTS = 8  # of the sample, whose scatter gives the Monte Carlo error
PARAMETERS = 4  # in a step
MOST_NUMBERS = 50_000_000  # samples times measurements
MOST_FAILED = 0.2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SensitivityRecord(Estimate):
    problem: Problem
    slopes: Floats  # (points, parameters)
    predicted: Floats

    @property
    def derivatives(self) -> pd.DataFrame:
        """It holds the derivatives of each measurement's prediction, in the model's units."""
        index = pd.MultiIndex.from_frame(
            self.problem.description.measurements[["observable", "experiment", "time"]]
        )
        return pd.DataFrame(self.slopes, index, self.problem.space.ids)

    @property
    def relative(self) -> pd.DataFrame:
        """It holds an observable's largest change, as a share of its peak, for a relative change in a
        parameter."""
        labels = _observables(self.problem)
        peak = pd.Series(np.abs(self.predicted)).groupby(labels, sort=False).transform("max").to_numpy()
        scaled = pd.DataFrame(
            self.slopes * self.theta / np.where(peak, peak, 1)[:, None], columns=self.best.index
        )
        high, low = (scaled.groupby(labels, sort=False).agg(which) for which in ("max", "min"))
        return high.where(high >= -low, low).T


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SobolRecord(Record):
    problem: Problem
    indices: Floats  # (parameters, first-order | total | their errors, observables)
    failed: float  # the largest share of a sample that could not be solved

    @property
    def first_order(self) -> pd.DataFrame:
        """It holds the share that each parameter explains alone."""
        return self._table(0)

    @property
    def total(self) -> pd.DataFrame:
        """It holds the share that each parameter has a part in, with its interactions."""
        return self._table(1)

    @property
    def error(self) -> float:
        """The largest Monte Carlo standard error of any index."""
        return float(self.indices[:, 2:].max(initial=0))

    def calibration(self) -> Calibration:
        raise Error("Sobol indices range over the priors, and hold no estimates. Use the result of a fit.")

    def targets(self) -> dict[str, Problem]:
        return {ALONE: self.problem}

    def support(self) -> dict[str, Floats]:
        """The samples are not kept, but any others from the prior stand for them."""
        return {ALONE: self.problem.space.draw_prior(np.random.default_rng(0), 64)}

    def _table(self, which: int) -> pd.DataFrame:
        ids = self.problem.space.ids[: len(self.indices)]
        return pd.DataFrame(self.indices[:, which], ids, pd.unique(_observables(self.problem)))


@dataclass(frozen=True)
class SobolState:
    samples: Floats  # (2, samples, parameters)
    predicted: Floats | None  # (2, samples, points)
    indices: Floats
    failed: float = 0.0


@dataclass(frozen=True)
class Saltelli:
    """Saltelli's scheme, on a scrambled Sobol sequence: `samples` times (parameters + 2) solves."""

    samples: int = 4096

    kind, needs = Kind.ANALYSIS, Problem

    def __post_init__(self) -> None:
        require_counts(self, samples=64)
        if self.samples & (self.samples - 1):
            raise Error(
                f"samples={self.samples} must be a power of 2, such as {2 ** self.samples.bit_length()}."
            )

    def init(self, subject: Problem, rng: np.random.Generator, start: Floats | None) -> SobolState:
        from scipy.stats import qmc

        if self.samples * len(subject.measured) > MOST_NUMBERS:
            raise Error(f"Samples times measurements may not exceed {MOST_NUMBERS:,}. Take fewer samples.")
        cube = qmc.Sobol(2 * len(subject.space), rng=rng).random(self.samples)
        samples = subject.space.prior_quantile(np.array(np.hsplit(cube, 2)))
        return SobolState(samples, None, np.empty((0, 4, len(set(_observables(subject))))))

    def step(
        self, subject: Problem, state: SobolState, rng: np.random.Generator, spread: Spread
    ) -> SobolState:
        if state.predicted is None:
            return SobolState(state.samples, np.array(spread(_predict, list(state.samples))), state.indices)
        (a, b), columns = state.samples, np.arange(len(subject.space))
        mixed = [np.where(columns == i, b, a) for i in columns[len(state.indices) :][:PARAMETERS]]
        labels = pd.factorize(_observables(subject))[0]
        found = [_indices(np.array([*state.predicted, ab]), labels) for ab in spread(_predict, mixed)]
        indices = np.concatenate([state.indices, [one for one, _ in found]])
        return SobolState(state.samples, state.predicted, indices, max(state.failed, *(x for _, x in found)))

    def progress(self, state: SobolState) -> Progress:
        fraction = len(state.indices) / state.samples.shape[2]
        return Progress(fraction == 1, fraction)

    def finish(self, subject: Problem, state: SobolState) -> SobolRecord:
        return SobolRecord(problem=subject, indices=state.indices, failed=state.failed)


def _predict(problem: Problem, theta: Floats) -> Floats:
    """On the scale of the noise."""
    with np.errstate(all="ignore"):
        return problem.likelihood.scaled(problem.predict(theta))


def _indices(predicted: Floats, labels: np.ndarray) -> tuple[Floats, float]:
    """One parameter's indices and errors, from (A | B | A with its values from B, samples, points)."""
    from scipy.stats import sobol_indices

    solved = np.flatnonzero(np.isfinite(predicted).all(axis=(0, 2)))
    if (failed := 1 - len(solved) / predicted.shape[1]) > MOST_FAILED:
        raise Error(f"The model cannot be solved for {failed:.0%} of the samples. Narrow the priors.")
    predicted = predicted[:, np.resize(solved, predicted.shape[1])]
    variance = predicted[:2].var(axis=(0, 1))
    weights = np.equal.outer(labels, np.arange(labels.max() + 1)) * variance[:, None]
    weights /= np.maximum(weights.sum(axis=0), 1e-300)

    def estimate(part: Floats) -> Floats:
        a, b, mixed = part.transpose(0, 2, 1).copy()
        with np.errstate(all="ignore"):
            found = sobol_indices(func={"f_A": a, "f_B": b, "f_AB": mixed[None]}, n=a.shape[1])
        return np.nan_to_num([found.first_order, found.total_order]).reshape(2, -1) @ weights

    # Consecutive parts of a Sobol sequence can all share one error. Parts taken at random scatter as plain
    # Monte Carlo does, which a scrambled sequence seldom exceeds.
    parts = np.split(np.random.default_rng(0).permutation(predicted, axis=1), PARTS, axis=1)
    error = np.std([estimate(part) for part in parts], axis=0, ddof=1) / PARTS**0.5
    return np.concatenate([estimate(predicted), error]), float(failed)


def _observables(problem: Problem) -> np.ndarray:
    return problem.description.measurements["observable"].to_numpy()
