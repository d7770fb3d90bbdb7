"""What a posterior says: whether it has converged, what the data determine, and what it predicts."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.target import ALONE
from sbml_infer.problem.misfit import ONE_SIDED
from sbml_infer.problem.priors import Improper
from sbml_infer.problem.space import Space
from sbml_infer.results.prediction import PredictsFromDraws

STRONG_CORRELATION = 0.7
# Of the prior's probability on one side of the median, draws that follow the prior leave little beyond their
# 0.2% quantile. The data bound that side when the draws leave more than this.
GAP = 0.2


class Posterior(PosteriorRecord, PredictsFromDraws):
    """It holds equally weighted draws: from Markov chains, or resampled particles, which form one chain."""

    def verdict(self) -> list[str]:
        lines = [*self._convergence(), *self.notes]
        if self.log_evidence_error == math.inf:
            lines.append(f"Log evidence: AT LEAST {self.log_evidence:.2f}, and perhaps far more.")
        elif self.log_evidence is not None:
            lines.append(f"Log evidence: {self.log_evidence:.2f} ± {self.log_evidence_error:.2f}.")
        if math.isfinite(self.log_likelihood):
            lines.append(f"Log-likelihood at the best point: {self.log_likelihood:.6g}.")
        return lines

    def _convergence(self) -> list[str]:
        chains, draws, _ = self.chains.shape
        if self.doubts:
            return [f"NOT CONVERGED: {'; '.join(self.doubts)}. Do not trust the intervals."]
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
        main["data bound it"] = bounded_sides(self.problem.space, self.theta)
        return main.rename_axis("parameter")

    def tables(self) -> dict[str, pd.DataFrame]:
        title = "Parameters" if self.parameters_converged else "Parameters (NOT CONVERGED)"
        pairs = correlated_pairs(self.problem.space, self.correlations())
        tables = {title: self.parameter_table()} | ({"Correlated pairs": pairs} if len(pairs) else {})
        if self.has_series:
            tables["Normalised error by series"] = systematic_errors(self.series_errors, self.misfits())
        return tables

    def _posteriors(self, draws: int) -> dict[str, tuple[PosteriorRecord, float]]:
        return {ALONE: (self, 1.0)}


def correlated_pairs(space: Space, correlations: Floats) -> pd.DataFrame:
    """Pairs that make up for each other, the strongest first."""
    first, second = np.triu_indices(len(space), 1)
    ids = np.array(space.ids)
    pairs = pd.DataFrame({"with": ids[second], "correlation": correlations[first, second]})
    pairs = pairs.set_index(pd.Index(ids[first], name="parameter"))
    strong = pairs[pairs["correlation"].abs() >= STRONG_CORRELATION]
    return strong.sort_values("correlation", key=abs, ascending=False)


def bounded_sides(space: Space, theta: Floats) -> list[str]:
    """For each parameter, on which sides the data, and not just the prior, end its range."""
    names = {(1, 1): "on both sides", (1, 0): "from below", (0, 1): "from above", (0, 0): "no: prior only"}
    sides = []
    for prior, quantiles in zip(space.priors, np.quantile(theta, [0.002, 0.5, 0.998], axis=0).T, strict=True):
        if isinstance(prior, Improper):
            sides.append("unknown: improper prior")
            continue
        if quantiles[0] == quantiles[-1]:
            sides.append("unknown: never moved")
            continue
        low, middle, high = prior.cdf(quantiles)
        sides.append(names[int(low > GAP * middle), int(1 - high > GAP * (1 - middle))])
    return sides


def systematic_errors(errors: pd.DataFrame, missed: Mapping[str, str]) -> pd.DataFrame:
    """Each series' error, and whether the test of misfit finds it on one side. The worst comes first."""
    table = errors.quantile([0.5, 0.025, 0.975]).T.set_axis(["median", "2.5%", "97.5%"], axis=1)
    marks = [missed[name] if missed.get(name) in ONE_SIDED else "no" for name in table.index]
    return table.assign(systematic=marks).sort_values("median", key=abs, ascending=False)
