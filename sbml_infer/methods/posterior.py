"""Draws from a posterior, and how far they can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.diagnostics import Convergence, Diagnosis, thinned
from sbml_infer.methods.records import Calibration, Record
from sbml_infer.methods.target import ALONE, Target
from sbml_infer.methods.weights import effective_size, normalised, resample
from sbml_infer.problem.misfit import misfits, normal_scores
from sbml_infer.problem.problem import Problem

if TYPE_CHECKING:
    import xarray

FEW_PARTICLES = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PosteriorRecord(Record):
    """Equally weighted draws: from Markov chains, or resampled particles, which form one chain."""

    problem: Target
    chains: Floats  # theta as (chains, draws, parameters), without the warm-up
    log_likelihoods: Floats  # (chains, draws); NaN for a method that has no likelihood
    best_theta: Floats
    log_likelihood: float  # at the best point
    diagnosis: Diagnosis  # of the parameters
    prediction_diagnosis: Diagnosis | None = None  # of the model's value at each measurement
    goal: Convergence | None = None  # None for particles
    steps: Ints | None = None  # the step at which each draw was made
    # By "step", warm-up included: each chain's "acceptance", "log_likelihood" and, for adaptive Metropolis,
    # the proposal's "scale" and "eigenvalues".
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    log_evidence: float | None = None
    log_evidence_error: float | None = None  # infinite where `log_evidence` is only a lower bound
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # the signs that mass is missing, whatever R-hat says

    @classmethod
    def from_particles(
        cls,
        problem: Target,
        theta: Floats,
        log_weights: Floats,
        log_likelihoods: Floats | None = None,
        notes: Sequence[str] = (),
        best: Floats | None = None,
        log_likelihood: float = math.nan,
    ) -> Self:
        """The best point is `best`, with `log_likelihood`; or else the particle that fits best, if that is
        known; or else the heaviest."""
        weights = normalised(log_weights)
        count, size = theta.shape
        chosen = resample(weights, count)
        if log_likelihoods is None:
            log_likelihoods, top = np.full(count, np.nan), int(weights.argmax())
        else:
            top = most_probable(problem, theta, log_likelihoods)
        return cls(
            problem=problem,
            chains=theta[None, chosen],
            log_likelihoods=log_likelihoods[None, chosen],
            best_theta=theta[top] if best is None else best,
            log_likelihood=float(log_likelihoods[top] if best is None else log_likelihood),
            diagnosis=Diagnosis(np.full(size, np.nan), np.full(size, effective_size(weights))),
            notes=tuple(notes),
        )

    @cached_property
    def draws(self) -> pd.DataFrame:
        """It holds the draws by chain, with a column for each parameter."""
        index = pd.MultiIndex.from_product(map(range, self.chains.shape[:2]), names=["chain", "draw"])
        return pd.DataFrame(self.theta, index=index, columns=self.problem.space.ids)

    @property
    def theta(self) -> Floats:
        """All draws, as rows."""
        return np.concatenate(self.chains)

    @property
    def best(self) -> pd.Series:
        """It holds the point seen that a fit would rank first."""
        return pd.Series(self.best_theta, self.problem.space.ids, name="best")

    @property
    def rhat(self) -> pd.Series:
        """It holds each parameter's rank-normalised split R-hat."""
        return pd.Series(self.diagnosis.rhat, self.problem.space.ids, name="R-hat")

    @property
    def ess(self) -> pd.Series:
        """It holds each parameter's effective sample size. Draws that may miss part of the posterior have
        none."""
        return pd.Series(np.nan if self.doubts else self.diagnosis.ess, self.problem.space.ids, name="ESS")

    @property
    def converged(self) -> bool:
        """It says whether the chains met their goal, or the particles are worth enough independent draws, and
        no check has found signs of missing mass."""
        if self.doubts:
            return False
        if self.goal is None:
            return self.diagnosis.smallest_ess >= FEW_PARTICLES
        judged = self.diagnosis if self.goal.of == "parameters" else self.prediction_diagnosis
        return judged is not None and self.goal.shortfall(judged) < 1

    @property
    def parameters_converged(self) -> bool:
        if self.goal is None or self.goal.of == "parameters":
            return self.converged
        return self.converged and self.goal.shortfall(self.diagnosis) < 1

    def correlations(self) -> Floats:
        """Between logarithms, for parameters on a log scale. Zero for a parameter that never moved."""
        with np.errstate(all="ignore"):
            centred = (position := self.problem.space.position(self.theta)) - position.mean(axis=0)
            unit = np.nan_to_num(centred / np.linalg.norm(centred, axis=0))
        return unit.T @ unit

    @property
    def has_series(self) -> bool:
        """Whether the problem has measured series, and a noise model by which to judge their errors."""
        return isinstance(self.problem, Problem) and math.isfinite(self.log_likelihood)

    @property
    def series_errors(self) -> pd.DataFrame:
        """For each draw, the sum of each series' residuals over the root of their number: standard normal
        where the model is right, and positive where the measurements lie above it."""
        problem, scores = self._scores
        labels, names = problem.description.measurements["series"].factorize()
        sums = np.array([np.bincount(labels, row) for row in scores]) / np.sqrt(np.bincount(labels))
        draws = map(range, (len(self.chains), len(scores) // len(self.chains)))
        index = pd.MultiIndex.from_product(draws, names=["chain", "draw"])
        return pd.DataFrame(sums, index, pd.Index(names, name="series"))

    def misfits(self) -> dict[str, str]:
        """The series that the draws miss by more than their noise explains, and how."""
        return misfits(*self._scores)

    @cached_property
    def _scores(self) -> tuple[Problem, Floats]:
        """The problem, and its residuals in some of the draws of each chain."""
        assert isinstance(self.problem, Problem)
        theta = np.concatenate(thinned(self.chains, 600))
        return self.problem, normal_scores(self.problem, theta)

    def starts(self) -> Floats:
        """The best point, and draws from all chains."""
        return np.vstack([self.best_theta, self.theta[:: max(1, len(self.theta) // 200)]])

    def support(self) -> dict[str, Floats]:
        return {ALONE: np.vstack([self.best_theta, self.theta])}

    def calibration(self) -> Calibration:
        return Calibration(self.problem, self.best_theta, self.log_likelihood, self.theta)

    def to_arviz(self) -> xarray.DataTree:
        """Return the draws, data, predictive draws and pointwise log-likelihood in ArviZ's layout."""
        from sbml_infer.methods.inference_data import data_tree

        return data_tree(self.problem, self.chains, self.log_likelihoods)


def most_probable(target: Target, theta: Floats, log_likelihoods: Floats) -> int:
    """The row that a fit would rank first."""
    return int(np.fmax(log_likelihoods + target.space.log_shapes(theta).sum(axis=-1), -np.inf).argmax())
