"""Draws from a posterior, and how far they can be trusted."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.mcmc import readings
from sbml_infer.methods.mcmc.diagnostics import Convergence, Diagnosis, thinned
from sbml_infer.methods.mcmc.trace import Columns
from sbml_infer.methods.weights import effective_size, normalised, resample
from sbml_infer.results.result import Calibration, Result

if TYPE_CHECKING:
    import xarray

    from sbml_infer.analysis.predictions import Prediction

FEW_PARTICLES = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Result):
    """Equally weighted draws: from Markov chains, or resampled particles, which form one chain."""

    problem: Any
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
    history: Columns = field(default_factory=dict)
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_particles(
        cls,
        problem: Any,
        theta: Floats,
        log_weights: Floats,
        log_likelihoods: Floats | None = None,
        notes: Sequence[str] = (),
        best: Floats | None = None,
        log_likelihood: float = math.nan,
    ) -> Posterior:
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
        """A column for each parameter, and a row for each chain and draw."""
        index = pd.MultiIndex.from_product(map(range, self.chains.shape[:2]), names=["chain", "draw"])
        return pd.DataFrame(self.theta, index=index, columns=self.problem.space.ids)

    @property
    def theta(self) -> Floats:
        """All draws, as rows."""
        return np.concatenate(self.chains)

    @property
    def best(self) -> pd.Series:
        """The point seen that a fit would rank first."""
        return pd.Series(self.best_theta, self.problem.space.ids, name="best")

    @property
    def rhat(self) -> pd.Series:
        """Each parameter's rank-normalised split R-hat."""
        return pd.Series(self.diagnosis.rhat, self.problem.space.ids, name="R-hat")

    @property
    def ess(self) -> pd.Series:
        """Each parameter's effective sample size."""
        return pd.Series(self.diagnosis.ess, self.problem.space.ids, name="ESS")

    @property
    def converged(self) -> bool:
        """Whether the chains met their goal, or the particles are worth enough independent draws."""
        if self.goal is None:
            return self.diagnosis.smallest_ess >= FEW_PARTICLES
        judged = self.diagnosis if self.goal.of == "parameters" else self.prediction_diagnosis
        return judged is not None and self.goal.shortfall(judged) < 1

    @property
    def parameters_converged(self) -> bool:
        if self.goal is None or self.goal.of == "parameters":
            return self.converged
        return self.converged and self.goal.shortfall(self.diagnosis) < 1

    def verdict(self) -> list[str]:
        lines = [*self._convergence(), *self.notes]
        if self.log_evidence is not None:
            lines.append(f"Log evidence: {self.log_evidence:.2f} ± {self.log_evidence_error:.2f}.")
        if math.isfinite(self.log_likelihood):
            lines.append(f"Log-likelihood at the best point: {self.log_likelihood:.6g}.")
        return lines

    def _convergence(self) -> list[str]:
        chains, draws, _ = self.chains.shape
        if self.goal is None:
            worth = f"{draws:,} particles, worth {self.diagnosis.smallest_ess:.0f} independent draws."
            return [worth if self.converged else f"TOO FEW: {worth} Use more before trusting the intervals."]
        wanted = f"R-hat below {self.goal.rhat:g}, effective sample size {self.goal.ess:g}"
        judged = self.diagnosis if self.goal.of == "parameters" else self.prediction_diagnosis
        lines = [
            f"Converged on the {self.goal.of}: {judged} (wanted: {wanted})."
            if self.converged
            else f"NOT CONVERGED on the {self.goal.of}: {judged} (wanted: {wanted}). "
            "Do not trust the intervals."
        ]
        if self.goal.of == "parameters" and self.prediction_diagnosis:
            lines.append(f"On the predictions at the measurements: {self.prediction_diagnosis}.")
        if self.converged and not self.parameters_converged:
            lines.append(
                f"The parameters have NOT converged: {self.diagnosis}. Their intervals, and predictions of "
                "what was not measured, need longer chains."
            )
        return [*lines, f"Chains: {chains}, with {draws:,} draws kept of each."]

    def parameter_table(self) -> pd.DataFrame:
        quantiles = np.quantile(self.theta, [0.5, 0.025, 0.975], axis=0).T
        main = pd.DataFrame(quantiles, self.problem.space.ids, ["median", "2.5%", "97.5%"])
        main = pd.concat([self.best, main, self.rhat, self.ess.round().astype("Int64")], axis=1).dropna(
            axis=1, how="all"
        )
        main["data bound it"] = readings.bounded_sides(self.problem.space, self.theta)
        return main.rename_axis("parameter")

    def tables(self) -> dict[str, pd.DataFrame]:
        title = "Parameters" if self.parameters_converged else "Parameters (NOT CONVERGED)"
        pairs = readings.correlated_pairs(self.problem.space, self.theta)
        tables = {title: self.parameter_table()} | ({"Correlated pairs": pairs} if len(pairs) else {})
        if self.has_series:
            tables["Normalised error by series"] = readings.systematic_errors(self.series_errors)
        return tables

    @property
    def has_series(self) -> bool:
        """Whether the problem has measured series, and a noise model by which to judge their errors."""
        return hasattr(self.problem, "residuals") and math.isfinite(self.log_likelihood)

    @cached_property
    def series_errors(self) -> pd.DataFrame:
        return readings.series_errors(self.problem, thinned(self.chains, 600))

    def predict(
        self,
        times: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        experiment: str | None = None,
        values: Mapping[str, float] | None = None,
        *,
        draws: int = 1000,
        seed: int = 0,
    ) -> Prediction:
        """Bands of observables (all that were measured, by default) or of formulas over the model's ids.

        They are simulated in `experiment` (the first, by default) with `values` changed, for about `draws`
        draws. An observable takes its scale and its noise from its first measurement there, or else anywhere.
        """
        from sbml_infer.analysis.predictions import predict

        return predict(self, times, outputs, experiment, values, draws, seed)

    def starts(self) -> Floats:
        """The best point, and draws from all chains."""
        return np.vstack([self.best_theta, self.theta[:: max(1, len(self.theta) // 200)]])

    def calibration(self) -> Calibration:
        return Calibration(self.problem, self.best_theta, self.log_likelihood, self.theta)

    def to_arviz(self) -> xarray.DataTree:
        """The draws in ArviZ's layout. `.to_netcdf(path)` writes a file that `arviz.from_netcdf` opens."""
        import xarray

        dims = ("chain", "draw")
        if clash := set(dims) & set(ids := self.problem.space.ids):
            raise Error(f"ArviZ reserves the name '{clash.pop()}'. Rename that parameter.")
        coords = dict(zip(dims, map(np.arange, self.chains.shape), strict=False))
        space = self.problem.space
        log_posterior = self.log_likelihoods + space.log_prior(space.position(self.chains))
        groups = {
            "posterior": {name: (dims, self.chains[..., i]) for i, name in enumerate(ids)},
            "sample_stats": {
                "lp": (dims, log_posterior),
                "total_log_likelihood": (dims, self.log_likelihoods),
            },
        }
        return xarray.DataTree.from_dict(
            {name: xarray.Dataset(data, coords) for name, data in groups.items()}
        )


def most_probable(target: Any, theta: Floats, log_likelihoods: Floats) -> int:
    """The row that a fit would rank first."""
    return int(np.fmax(log_likelihoods + target.space.log_shapes(theta).sum(axis=-1), -np.inf).argmax())
