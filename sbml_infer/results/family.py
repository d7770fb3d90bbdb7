"""Which of a family's mechanisms the data need."""

import math

import pandas as pd

from sbml_infer.analysis.survey import SurveyRecord
from sbml_infer.errors import listing
from sbml_infer.results.comparison import at_bounds, underrated
from sbml_infer.results.result import Result

SHOWN = 20
# The inclusion from which each reading begins: odds of 20 and of 3, for and against.
READINGS = {
    20 / 21: "Needed",
    3 / 4: "Probably needed",
    1 / 4: "Undecided",
    1 / 21: "Probably not needed",
    0: "Not needed",
}


class FamilyComparison(SurveyRecord, Result):
    """It holds a family's models, ranked by an information criterion."""

    def verdict(self) -> list[str]:
        name, criterion = self.winner, self.criterion
        value, weight = self.criteria.loc[name, criterion], self.weights().loc[name, criterion]
        estimated = [x for x in self.family.mechanisms if x in self._estimated[name]]
        which = (
            ""
            if name.startswith(("with ", "none"))
            else f" It estimates {listing(estimated) or 'no optional parameter'}."
        )
        lines = [
            f"{criterion} prefers '{name}', at {value:.3f} and with a weight of {weight:.3f}.{which}",
            *self._mechanism_sentences(),
            f"Inclusion is the summed {criterion} weight of the fitted models that have the mechanism.",
        ]
        if idle := self.family.idle(self.family.member(name)):
            lines.append(f"Without effect in '{name}', and so not counted: {listing(idle)}.")
        pressed = {repr(x): self._pressed(x) for x in list(self.thetas)[:SHOWN]}
        return [*lines, *underrated(self.unconfirmed, pressed), *self.notes]

    def tables(self) -> dict[str, pd.DataFrame]:
        best, title = (
            self.calibration(),
            "Models" if len(self.criteria) <= SHOWN else f"The best {SHOWN} models",
        )
        estimates = pd.DataFrame({"estimate": best.best}, pd.Index(best.problem.space.ids, name="parameter"))
        tables = {
            "Inclusion": self.inclusions(),
            title: self.criteria.head(SHOWN),
            "The best model": estimates.loc[self._estimated[self.winner]],
        }
        return {title: table for title, table in tables.items() if len(table)}

    def _pressed(self, name: str) -> list[str]:
        """Its ids on a bound, unless another model of the family holds them beyond it."""
        if self.log_likelihoods[name] == -math.inf:
            return []
        space, theta = self.family[name].space, self.thetas[name]
        options = self.subspaces[self.family.member(name)[0]].options
        return [
            x
            for x, side in at_bounds(space, theta).items()
            if x in self._estimated[name]
            and all(held is None or side * held < side * theta[space.index(x)] for held in options.get(x, ()))
        ]

    def _mechanism_sentences(self) -> list[str]:
        """The data say nothing of a mechanism if only the solver ruled out the models with it, or without."""
        unsolved = [name for name, found in self.log_likelihoods.items() if found == -math.inf]
        if not unsolved:
            return inclusion_sentences(self.inclusion)
        solved = [ids for name, ids in self._estimated.items() if name not in unsolved]
        untested = [x for x in self.family.mechanisms if len({x in ids for ids in solved}) < 2]
        return [
            *inclusion_sentences(self.inclusion.drop(untested)),
            *[f"NO VERDICT on {listing(untested)}."] * bool(untested),
            f"The solver failed at all values tried for {listing([repr(x) for x in unsolved])}. "
            "Such a model has no weight. Look for a held value that gives 0 / 0.",
        ]


def inclusion_sentences(inclusion: pd.Series) -> list[str]:
    readings = inclusion.map(lambda share: next(text for start, text in READINGS.items() if share >= start))
    return [
        f"{text}: {listing([f'{name} ({share:.2f})' for name, share in own.items()])}."
        for text in READINGS.values()
        if len(own := inclusion[readings == text].sort_values(ascending=False, kind="stable"))
    ]
