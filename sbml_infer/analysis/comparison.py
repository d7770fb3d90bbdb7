"""Information criteria for fits of rival models to the same data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, listing
from sbml_infer.methods.selection.rivals import require_same_data
from sbml_infer.results.fit import Estimate, Fit
from sbml_infer.results.result import Calibration, Result

CRITERIA = ("AIC", "AICc", "BIC")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """Fits to the same data, ranked by information criteria."""

    problems: dict[str, Any]
    thetas: dict[str, Floats]
    log_likelihoods: dict[str, float]
    unconfirmed: tuple[str, ...]  # models whose best fit was found only once

    @property
    def criteria(self) -> pd.DataFrame:
        """AIC, AICc and BIC, with weights from exp(-criterion / 2). AICc needs over k + 1 points."""
        value = pd.Series(self.log_likelihoods)
        k = pd.Series({name: len(problem.space) for name, problem in self.problems.items()})
        n = len(next(iter(self.problems.values())).measured)
        table = pd.DataFrame({"log-likelihood": value, "parameters": k, "AIC": 2 * k - 2 * value})
        table["AICc"] = table["AIC"] + 2 * k * (k + 1) / (n - k - 1).where(n > k + 1)
        table["BIC"] = k * np.log(n) - 2 * value
        for name in CRITERIA:
            weight = np.exp((table[name].min(skipna=False) - table[name]) / 2)
            table[f"{name} weight"] = weight / weight.sum()
        return table.rename_axis("model")

    @property
    def winner(self) -> str:
        """By AICc, or by AIC where there are too few points for it."""
        return str(self._weights().drop(columns="BIC").iloc[:, -1].idxmax())

    def verdict(self) -> list[str]:
        weights = self._weights()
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

    def calibration(self) -> Calibration:
        name = self.winner
        return Calibration(self.problems[name], self.thetas[name], self.log_likelihoods[name])

    def _weights(self) -> pd.DataFrame:
        table = self.criteria
        return pd.DataFrame({name: table[f"{name} weight"] for name in CRITERIA}).dropna(axis=1)


def compare(fits: Mapping[str, Estimate]) -> Comparison:
    """AIC, AICc and BIC with their weights, for fits given by name."""
    if not (isinstance(fits, Mapping) and len(fits) > 1):
        raise Error('compare takes two or more fits by name, as in compare({"a": fit_a, "b": fit_b}).')
    fits = {str(name): fit for name, fit in fits.items()}
    require_fits(fits)
    return Comparison(
        problems={name: fit.problem for name, fit in fits.items()},
        thetas={name: fit.theta for name, fit in fits.items()},
        log_likelihoods={name: fit.log_likelihood for name, fit in fits.items()},
        unconfirmed=tuple(name for name, fit in fits.items() if isinstance(fit, Fit) and fit.repeats < 2),
    )


def require_fits(fits: Mapping[str, Estimate]) -> None:
    for name, fit in fits.items():
        if not isinstance(fit, Estimate):
            raise Error(f"'{name}' is a {type(fit).__name__}, not a fit. Give the result of fit(problem).")
    require_comparable({name: fit.problem for name, fit in fits.items()})


def require_comparable(problems: Mapping[str, Any]) -> None:
    require_same_data(problems)
    integrated = [
        name for name, x in problems.items() if hasattr(x, "description") and x.description.box_draper
    ]
    if 0 < len(integrated) < len(problems):
        raise Error(f"Box-Draper noise is only in {listing(integrated)}. Use it in all models or in none.")
