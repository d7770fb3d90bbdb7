"""The prediction that users hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from sbml_infer.analysis.predictions import PredictionRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Prediction(PredictionRecord):
    """Simulations of a posterior's draws."""

    def plot(self, measurements: pd.DataFrame | None = None, level: float = 0.9) -> Figure:
        """The bands, beside any `measurements` with the columns output, time and value."""
        from sbml_infer.report.plots.predictions import forecast

        return forecast(self, measurements, level)

    def cautions(self) -> list[str]:
        lines = [] if self.converged else ["NOT CONVERGED: do not trust these bands."]
        if self.failed:
            lines.append(f"The solver failed on {self.failed:.1%} of the draws, which the bands leave out.")
        return lines

    def __repr__(self) -> str:
        table = self.bands().assign(**{"R-hat": self.rhat()}).dropna(axis=1, how="all")
        return "\n".join(
            [*self.cautions(), "90% bands", table.to_string(float_format="{:.4g}".format, max_rows=60)]
        )
