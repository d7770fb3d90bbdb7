"""Which of several fits to prefer."""

import numpy as np
import pandas as pd

from sbml_infer.analysis.comparison import CRITERIA, SIGNIFICANCE, ComparisonRecord, LikelihoodRatioRecord
from sbml_infer.errors import listing
from sbml_infer.results.result import Result


class Comparison(ComparisonRecord, Result):
    """It holds fits to the same data, ranked by information criteria."""

    def verdict(self) -> list[str]:
        weights = self.weights()
        lines = [f"{c} prefers {w.idxmax()}, with a weight of {w.max():.3f}." for c, w in weights.items()]
        if weights.idxmax().nunique() > 1 or weights.max().min() < 0.9:
            lines.append("No model is a clear winner.")
        if self.unconfirmed:
            lines.append(
                f"Best fit found only once, so perhaps underrated: {listing(list(self.unconfirmed))}."
            )
        if not all(prior.flat for problem in self.problems.values() for prior in problem.space.priors):
            lines.append("The log-likelihoods are those of the fits, which also follow their priors.")
        return lines

    def tables(self) -> dict[str, pd.DataFrame]:
        table = self.criteria
        differences = {f"{name} - lowest": table[name] - table[name].min() for name in CRITERIA}
        return {"Information criteria": table, "Differences": pd.DataFrame(differences)}


class LikelihoodRatio(LikelihoodRatioRecord, Result):
    """This is a test of one fit against another."""

    def verdict(self) -> list[str]:
        null, alternative = self.problems
        p = self.p_value
        if spreads := self.freed_spreads:
            degrees = self.degrees_of_freedom
            basis = (
                f"That is by equal parts of chi-square({degrees - 1}) and chi-square({degrees}), as {null} "
                f"has {listing(spreads)} at 0."
                + " For several spreads it errs on the high side."
                * (len(spreads) > 1)
            )
        elif self.simulated is None:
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
