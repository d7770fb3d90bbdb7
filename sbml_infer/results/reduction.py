"""What can be taken out of a model, and at what loss."""

import pandas as pd

from sbml_infer.analysis.idle import folded, idled
from sbml_infer.analysis.predictions import deterministic
from sbml_infer.analysis.reduction import FIX, REMOVE, Cut, ReductionRecord
from sbml_infer.errors import listing
from sbml_infer.model.expression import ZERO, symbol
from sbml_infer.results.result import Result


class Reduction(ReductionRecord, Result):
    """It holds a smaller problem that fits as well, and the steps that lead to it."""

    def verdict(self) -> list[str]:
        steps, count = self.steps, len(self.whole.space)
        if self.cuts:
            total, allowed = steps[["total loss", "allowed"]].iloc[-1]
            lines = [
                f"{len(self.problem.space)} of {count} parameters are enough. The log-likelihood falls by "
                f"{max(total, 0):.2f}, where {allowed:.2f} would be significant.",
                *(f"{i}. {self._sentence(cut)}" for i, cut in enumerate(self.cuts, 1)),
                "The reduced model holds for these experiments. Others may need what was cut.",
            ]
        else:
            lines = ["Nothing can be cut without a loss of fit."]
        if self.undetermined:
            lines.append(f"Still not identifiable: {listing(list(self.undetermined))}.")
        return lines

    def tables(self) -> dict[str, pd.DataFrame]:
        estimates = pd.DataFrame({"whole": pd.Series(self.whole_theta, self.whole.space.ids)})
        held = pd.Series({cut.parameter: cut.value for cut in self.cuts}, dtype=float)
        estimates = estimates.assign(reduced=self.best, held=held).dropna(axis=1, how="all")
        return ({"Steps": self.steps} if self.cuts else {}) | {"Estimates": estimates}

    def _sentence(self, cut: Cut) -> str:
        name, followers = cut.parameter, listing(list(cut.followers))
        before = {x.parameter: x.value for x in self.cuts[: self.cuts.index(cut)]}
        if name in idled(deterministic(self.whole), before):
            return f"Hold {name} at {cut.value:.4g}: after the steps above, it has no effect."
        if cut.action == REMOVE:
            rules = deterministic(self.whole).model.equations.expanded_rules
            rates = zip(rules, folded(rules.values(), {symbol(name): ZERO}), strict=True)
            stopped = [x for x, rate in rates if rate is ZERO and rules[x] is not ZERO]
            return f"Remove {name}: it can be 0" + (
                f", which switches off {listing(stopped)}." if stopped else "."
            )
        if cut.action == FIX:
            reason = f"{followers} can make up for it" if followers else "it hardly matters"
            return f"Fix {name} at {cut.value:.4g}: {reason}."
        along = f", with {followers} following it" * bool(followers)
        return f"Take {name} to its limit{along}: it is held at its bound of {cut.value:.4g}."
