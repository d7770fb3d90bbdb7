"""What the results of a problem with individuals add: each one's values, and predictions for any of them."""

from __future__ import annotations

import pandas as pd

from sbml_infer.errors import listing
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.problem.cohort import Cohort
from sbml_infer.results.fit import Fit, _identifiability

MUCH_SHRINKAGE = 0.3


class PopulationFit(PopulationFitRecord, Fit):
    """The typical values and spreads of a population, and each individual's own values."""

    def verdict(self) -> list[str]:
        cohort, classes = self.problem.cohort, self.curvature.intervals(0.95)[1]
        on_bounds = [x for x in self._on_bounds() if x not in cohort.population.ids or self.best[x] > 1]
        return [
            f"Marginal log-likelihood: {self.log_likelihood:.3f} ± {self.log_likelihood_error:.3f}.",
            *_about(cohort, self.shrinkage),
            self._confirmation(),
            *filter(None, [self.ending]),
            *_identifiability(self.problem.space.ids, classes, "Near this fit, "),
            *self.curvature.flat_combinations(0.95),
            *[f"On a bound, so a wider range may fit better: {listing(on_bounds)}."] * bool(on_bounds),
        ]


def _about(cohort: Cohort, shrinkage: pd.Series) -> list[str]:
    kinds = ", ".join(f"{x.id} {'log-' * x.logarithmic}normally" for x in cohort.population.effects)
    lines = [
        f"Among {len(cohort.names):,} individuals vary: {kinds}.",
        f"Shrinkage: {', '.join(f'{name} {max(value, 0):.0%}' for name, value in shrinkage.items())}.",
    ]
    if (shrinkage > MUCH_SHRINKAGE).any():
        lines[1] += f" Above {MUCH_SHRINKAGE:.0%}, an individual's estimate owes much to the population."
    return lines
