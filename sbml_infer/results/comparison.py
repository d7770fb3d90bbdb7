"""Which of several fits to prefer."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from sbml_infer.analysis.comparison import CRITERIA, SIGNIFICANCE, ComparisonRecord, LikelihoodRatioRecord
from sbml_infer.arrays import Floats
from sbml_infer.errors import listing
from sbml_infer.problem.space import Space
from sbml_infer.results.result import Result


class Comparison(ComparisonRecord, Result):
    """It holds fits to the same data, ranked by information criteria."""

    def verdict(self) -> list[str]:
        weights = self.weights()
        lines = [f"{c} prefers {w.idxmax()}, with a weight of {w.max():.3f}." for c, w in weights.items()]
        if weights.idxmax().nunique() > 1 or weights.max().min() < 0.9:
            lines.append("No model is a clear winner.")
        pressed = {name: at_bounds(self.problems[name].space, x) for name, x in self.thetas.items()}
        lines += underrated(self.unconfirmed, pressed)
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
            basis = f"That is by {self.distribution}, as {null} has {listing(spreads)} at 0."
            basis += " For several spreads it errs on the high side." * (len(spreads) > 1)
        elif self.simulated is None:
            basis = (
                f"That is by {self.distribution}, right if {null} is {alternative} "
                "with some parameters fixed inside their ranges. If not, use the bootstrap."
            )
        else:
            error = np.sqrt(p * (1 - p) / max(len(self.simulated), 1))
            basis = f"That is from {len(self.simulated)} simulated data sets (Monte Carlo error {error:.2g})."
        fits = zip(self.problems.items(), self.thetas, strict=True)
        outcome = "is rejected" if p <= SIGNIFICANCE else "is not rejected"
        return [
            f"At the 5% level, {null} {outcome} in favour of {alternative}.",
            f"The statistic is {self.statistic:.3f} and the p-value {p:.3g}.",
            basis,
            *underrated((), {name: at_bounds(x.space, theta) for (name, x), theta in fits}),
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        columns = {"log-likelihood": self.log_likelihoods, "parameters": [len(row) for row in self.thetas]}
        return {"Models": pd.DataFrame(columns, pd.Index(list(self.problems), name="model"))}


def at_bounds(space: Space, theta: Floats) -> dict[str, int]:
    """The ids that lie on an end of their range, with -1 or 1 for which. One of 0 is taken to be nature's."""
    is_there = np.isclose(theta, space.bounds, rtol=1e-4, atol=0) & (space.bounds != 0)
    return {space.ids[i]: 2 * int(side) - 1 for i, side in np.argwhere(is_there.T)}


def underrated(unconfirmed: Sequence[str], pressed: Mapping[str, Collection[str]]) -> list[str]:
    """Why a model might fit better than it is shown to. `pressed` has each model's ids on a bound."""
    lines = []
    if unconfirmed:
        lines.append(f"Best fit found only once, so perhaps underrated: {listing(list(unconfirmed))}.")
    if bounded := [f"{name} ({listing(list(ids), 4)})" for name, ids in pressed.items() if ids]:
        lines.append(f"ON A BOUND, so a wider range may change the verdict: {listing(bounded)}.")
    return lines
