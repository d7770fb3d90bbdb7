"""The choice among rival models."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.records import Calibration, Rivals
from sbml_infer.methods.target import ALONE
from sbml_infer.methods.weights import normalised

Draws = TypeVar("Draws", bound=PosteriorRecord)  # the users' choice holds the users' posteriors


@dataclass(frozen=True)
class Evidence(Generic[Draws]):
    """What is known of one model. Evidences are natural logarithms; NaN stands for "not computed"."""

    log: float  # -inf if no simulation was solved, or came within the tolerance
    error: float
    posterior: Draws | None = None
    failed: float = math.nan  # the share of the prior on which the solver failed
    at_most: float = math.nan  # where `log` is -inf: what the simulations could have missed
    chi_square: float = math.nan
    p_value: float = math.nan
    narrower: float = math.nan
    wider: float = math.nan
    wider_error: float = math.nan
    missed: tuple[str, ...] = ()  # the series that its best fit misses


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChoiceRecord(Rivals, Generic[Draws]):
    """The models are equally likely beforehand. Errors are Monte Carlo standard errors."""

    evidence: dict[str, Evidence[Draws]]
    estimator: str
    tolerances: Floats | None = None  # of ABC's populations
    population_evidence: Floats | None = None  # (populations, models, 2): logarithms and their errors
    notes: tuple[str, ...] = ()

    @property
    def decided(self) -> bool:
        """False for a run that ended before it had an estimate for every model."""
        return bool(np.isfinite(self.log_evidence.to_numpy().max()))

    @property
    def tolerance(self) -> float | None:
        """That of ABC's last population."""
        return None if self.tolerances is None or not len(self.tolerances) else float(self.tolerances[-1])

    @property
    def log_evidence(self) -> pd.Series:
        """Each model's log marginal likelihood; for ABC, its log probability of meeting the tolerance."""
        return self.column("log").rename("log evidence")

    @property
    def log_evidence_errors(self) -> pd.Series:
        """The standard errors of `log_evidence`."""
        return self.column("error").rename("log evidence error")

    @property
    def probabilities(self) -> pd.Series:
        """Each model's posterior probability."""
        return self._probabilities("log", "error")["probability"]

    @property
    def probability_errors(self) -> pd.Series:
        """The standard errors of `probabilities`."""
        return self._probabilities("log", "error")["error"]

    @property
    def winner(self) -> str:
        """The name of the most probable model."""
        if not self.decided:
            raise Error("This run has no winner: it ended before every model had an estimate.")
        return str(self.log_evidence.idxmax())

    @property
    def posteriors(self) -> dict[str, Draws]:
        """Of each model that has particles."""
        return {name: one.posterior for name, one in self.evidence.items() if one.posterior}

    @property
    def posterior(self) -> Draws:
        """The winner's posterior."""
        return self.posteriors[self.winner]

    @property
    def populations(self) -> pd.DataFrame:
        """ABC's model probabilities at each tolerance."""
        if self.population_evidence is None:
            raise Error("Only ABC has populations.")
        shares = normalised(self.population_evidence[..., 0])
        return pd.DataFrame(shares, pd.Index(self.tolerances, name="tolerance"), list(self.evidence))

    @property
    def sensitivity(self) -> pd.DataFrame:
        """The probabilities with all priors half as wide, as given, and twice as wide."""
        wider = self._probabilities("wider", "wider_error")
        columns = {
            "half as wide": self._probabilities("narrower", "error")["probability"],
            "as given": self.probabilities,
            "twice as wide": wider["probability"],
            "its error": wider["error"],
        }
        return pd.DataFrame(columns).dropna(axis=1, how="all")

    def column(self, field: str) -> pd.Series:
        """One field of every model's `Evidence`."""
        values = {name: getattr(one, field) for name, one in self.evidence.items()}
        return pd.Series(values, dtype=float).rename_axis("model")

    def calibration(self) -> Calibration:
        return self.posterior.calibration()

    def support(self) -> dict[str, Floats]:
        return {name: posterior.support()[ALONE] for name, posterior in self.posteriors.items()}

    def _probabilities(self, log: str, error: str) -> pd.DataFrame:
        logs = self.column(log)
        shares, errors = probabilities_of(logs.to_numpy(), self.column(error).to_numpy())
        return pd.DataFrame({"probability": shares, "error": errors}, logs.index)


def probabilities_of(logs: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """With their errors, from independent estimates of the log evidences along the last axis."""
    with np.errstate(invalid="ignore"):
        shares = normalised(logs)
    slopes = shares[..., None] * (np.eye(logs.shape[-1]) - shares[..., None, :])
    return shares, np.sqrt(np.matvec(slopes**2, np.where(logs == -np.inf, 0, errors) ** 2))
