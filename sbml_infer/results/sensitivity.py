"""Which parameters matter, near a fit or over the prior."""

import pandas as pd

from sbml_infer.analysis.sensitivity import SensitivityRecord, SobolRecord
from sbml_infer.errors import listing
from sbml_infer.results.result import Result


class Sensitivity(SensitivityRecord, Result):
    """It says how the predictions respond to each parameter, at the best fit."""

    def verdict(self) -> list[str]:
        return _influence(self.relative.abs(), "Near this fit")

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Change in each observable, in % of its peak, for 1% more of a parameter": self.relative}


class Sobol(SobolRecord, Result):
    """It holds the shares of each observable's variance over the prior, summed over its measurements."""

    def verdict(self) -> list[str]:
        lines = [*_influence(self.total, "Over the prior"), f"Monte Carlo error: up to {self.error:.2g}."]
        if self.error > 0.1:
            lines.append("That is too large to rank parameters. Take more samples, or narrow the priors.")
        if self.failed:
            lines.append(f"Up to {self.failed:.1%} of the samples could not be solved, and were left out.")
        return lines

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Total Sobol indices": self.total, "First-order Sobol indices": self.first_order}


def _influence(table: pd.DataFrame, where: str) -> list[str]:
    largest = table.max(axis=1).sort_values(ascending=False)
    leading = listing(list(largest.index[largest >= 0.01][:3])) or "no parameter"
    lines = [f"{where}, the predictions depend most on {leading}."]
    if len(idle := largest.index[largest < 0.01]):
        lines.append(f"Below 0.01 for every observable: {listing(list(idle))}.")
    return lines
