"""What to measure next."""

import math

import pandas as pd

from sbml_infer.analysis.design import MODEL, PARAMETERS, DesignRecord
from sbml_infer.methods.target import problem_of
from sbml_infer.results.result import Result

SHOWN = 10
LITTLE = 0.02  # nats


class Design(DesignRecord, Result):
    """It holds candidate measurements, ranked by what they are expected to tell."""

    def verdict(self) -> list[str]:
        ranking, chosen = self.ranking, self.chosen
        best, error = ranking.loc[1, ["information", "error"]]
        amount = f"{best:.3g}" + (f" ± {error:.2g}" if error > 0 else "")
        lines = [
            f"To learn about {self.about}, measure {self._name(ranking.loc[1])}.",
            f"That is expected to give {amount} nats{self._meaning(best)}. "
            f"The median of the {len(ranking)} candidates gives {ranking['information'].median():.3g}.",
        ]
        if ties := (best - ranking["information"] < (error**2 + ranking["error"] ** 2) ** 0.5)[1:].sum():
            lines.append(f"Within the Monte Carlo error, {ties} more may be as good.")
        if len(chosen) > 1:
            names, total = (
                "; ".join(self._name(row) for _, row in chosen.iterrows()),
                chosen["together"].max(),
            )
            lines.append(
                f"For {len(chosen)} measurements: {names}. Together {total:.3g} nats{self._meaning(total)}."
            )
        if best < LITTLE * min(self.most, 1):
            lines.append("No candidate tells much. Try other outputs or experiments, or less noise.")
        return [*lines, *self.notes]

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"The best single measurements": self.ranking.head(SHOWN), "The chosen set": self.chosen}
        return {title: table.dropna(axis=1, how="all") for title, table in tables.items()}

    def _name(self, row: pd.Series) -> str:
        scans = self.candidates.columns.drop(["experiment", "output", "time"])
        where = f" in '{row['experiment']}'" * (self.candidates["experiment"].nunique() > 1)
        problem = problem_of(next(iter(self.problems.values())))
        unit = problem.description.shown_time_unit if problem else ""
        when = "steady state" if row["time"] == math.inf else f"time {row['time']:g} {unit}".strip()
        return f"{row['output']} at {when}{where}" + "".join(f", with {x} = {row[x]:g}" for x in scans)

    def _meaning(self, nats: float) -> str:
        if self.about == MODEL:
            return f", of the {self.most:.3g} that would settle it"
        what = "the volume of their joint region" if self.about == PARAMETERS else "an interval"
        return f", which shrinks {what} to about {float(f'{100 * math.exp(-nats):.2g}'):g}%"
