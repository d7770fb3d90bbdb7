"""The choice among rival models."""

import math
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.records import Calibration, Rivals
from sbml_infer.methods.target import ALONE
from sbml_infer.methods.weights import normalised

DECISIVE = math.log(3)  # the least log Bayes factor that counts as evidence

Draws = TypeVar("Draws", bound=PosteriorRecord)  # the users' choice holds the users' posteriors


@dataclass(frozen=True)
class Evidence(Generic[Draws]):
    """What is known of one model. Evidences are natural logarithms; NaN stands for "not computed"."""

    log: float  # -inf if no simulation was solved, or came within the tolerance
    error: float  # infinite where `log` is only a lower bound
    posterior: Draws | None = None
    failed: float = math.nan  # the share of the prior on which the solver failed
    at_most: float = math.nan  # where `log` is a lower bound, or ABC's -inf: what the run could have missed
    chi_square: float = math.nan
    p_value: float = math.nan
    narrower: float = math.nan
    wider: float = math.nan
    wider_error: float = math.nan
    missed: tuple[str, ...] = ()  # the series that its best fit misses

    @classmethod
    def of(cls, posterior: Draws, failed: float) -> "Evidence[Draws]":
        """What a posterior says of itself. No evidence exceeds the largest likelihood."""
        log, error = posterior.log_evidence, posterior.log_evidence_error
        if log is None or error is None:
            return cls(math.nan, math.nan, posterior, failed)
        largest = float(np.fmax.reduce(posterior.log_likelihoods, None, initial=posterior.log_likelihood))
        return cls(log, error, posterior, failed, largest if error == math.inf else math.nan)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChoiceRecord(Rivals, Generic[Draws]):
    """Errors are Monte Carlo standard errors."""

    evidence: dict[str, Evidence[Draws]]
    estimator: str
    tolerances: Floats | None = None  # of ABC's populations
    population_evidence: Floats | None = None  # (populations, models, 2): logarithms and their errors
    notes: tuple[str, ...] = ()
    log_priors: dict[str, float] = field(default_factory=dict)  # none, if the models are equally likely
    mechanisms: tuple[str, ...] = ()  # of a family

    @property
    def decided(self) -> bool:
        """False if the run ended before every model had an estimate, or a bound leaves the choice open."""
        return bool(np.isfinite(self.log_evidence.to_numpy().max())) and not self.left_open

    @property
    def bounded(self) -> list[str]:
        """The models whose `log_evidence` is only a lower bound."""
        return [name for name, one in self.evidence.items() if one.error == math.inf]

    @property
    def left_open(self) -> list[str]:
        """Those of the `bounded` models whose true evidence could change the ranking at its top."""
        logs, ceilings = self._weighted("log"), self._weighted("at_most")
        is_open = {}
        for name in self.bounded:
            others = logs.drop(name)
            rival = ceilings.where(ceilings.index.isin(self.bounded), logs).drop(name).max()
            is_open[name] = (
                len(others) and logs[name] < rival + DECISIVE and ceilings[name] > others.max() - DECISIVE
            )
        return [name for name in self.bounded if is_open[name]]

    @property
    def tolerance(self) -> float | None:
        """That of ABC's last population."""
        return None if self.tolerances is None or not len(self.tolerances) else float(self.tolerances[-1])

    @property
    def log_evidence(self) -> pd.Series:
        """It holds each model's log marginal likelihood; for ABC, its log probability of meeting the
        tolerance.

        For the models in `bounded` it is a lower bound, and its error is infinite.
        """
        return self.column("log").rename("log evidence")

    @property
    def log_evidence_errors(self) -> pd.Series:
        """It holds the standard errors of `log_evidence`."""
        return self.column("error").rename("log evidence error")

    @property
    def probabilities(self) -> pd.Series:
        """It holds each model's posterior probability."""
        return self._probabilities("log", "error")["probability"]

    @property
    def probability_errors(self) -> pd.Series:
        """It holds the standard errors of `probabilities`."""
        return self._probabilities("log", "error")["error"]

    @property
    def winner(self) -> str:
        """It holds the name of the most probable model."""
        if self.left_open:
            raise Error(
                f"This run has no winner: the evidence of '{self.left_open[0]}' is only a lower bound. "
                "Its summary says why."
            )
        if not self.decided:
            raise Error("This run has no winner: it ended before every model had an estimate.")
        return str(self._weighted("log").idxmax())

    @property
    def posteriors(self) -> dict[str, Draws]:
        """It holds the posterior of each model that has particles."""
        return {name: one.posterior for name, one in self.evidence.items() if one.posterior}

    @property
    def posterior(self) -> Draws:
        """It holds the winner's posterior."""
        return self.posteriors[self.winner]

    @property
    def populations(self) -> pd.DataFrame:
        """It holds ABC's model probabilities at each tolerance."""
        if self.population_evidence is None:
            raise Error("Only ABC has populations.")
        shares = normalised(
            self.population_evidence[..., 0] + [self.log_priors.get(x, 0) for x in self.evidence]
        )
        return pd.DataFrame(shares, pd.Index(self.tolerances, name="tolerance"), list(self.evidence))

    @property
    def sensitivity(self) -> pd.DataFrame:
        """It holds the probabilities with all priors half as wide, as given, and twice as wide."""
        wider = self._probabilities("wider", "wider_error")
        columns = {
            "half as wide": self._probabilities("narrower", "error")["probability"],
            "as given": self.probabilities,
            "twice as wide": wider["probability"],
            "its error": wider["error"],
        }
        return pd.DataFrame(columns).dropna(axis=1, how="all")

    @property
    def inclusion(self) -> pd.Series:
        """For each mechanism of a family, it holds the probability that the true model estimates it."""
        return (self._has_mechanisms @ self.probabilities).rename("inclusion")

    @property
    def inclusion_errors(self) -> pd.Series:
        """It holds the standard errors of `inclusion`."""
        errors = self.log_evidence_errors.where(np.isfinite(self.log_evidence), 0).replace(np.inf, np.nan)
        slopes = self._has_mechanisms.sub(self.inclusion, axis=0) * self.probabilities
        return ((slopes**2 @ errors**2) ** 0.5).rename("error")

    @property
    def _has_mechanisms(self) -> pd.DataFrame:
        index = pd.Index(self.mechanisms, name="mechanism")
        columns = {name: index.isin(self.problems[name].space.ids) for name in self.evidence}
        return pd.DataFrame(columns, index, dtype=float)

    def _weighted(self, column: str) -> pd.Series:
        """A column of log evidences, with the models' log priors."""
        return self.column(column) + [self.log_priors.get(name, 0.0) for name in self.evidence]

    def column(self, key: str) -> pd.Series:
        """One field of every model's `Evidence`."""
        values = {name: getattr(one, key) for name, one in self.evidence.items()}
        return pd.Series(values, dtype=float).rename_axis("model")

    def calibration(self) -> Calibration:
        return self.posterior.calibration()

    def support(self) -> dict[str, Floats]:
        return {name: posterior.support()[ALONE] for name, posterior in self.posteriors.items()}

    def _probabilities(self, log: str, error: str) -> pd.DataFrame:
        logs = self._weighted(log) + (math.nan if self.left_open else 0)
        shares, errors = probabilities_of(
            logs.to_numpy(), self.column(error).replace(np.inf, np.nan).to_numpy()
        )
        return pd.DataFrame({"probability": shares, "error": errors}, logs.index)


def notes_on_errors(evidence: dict[str, Evidence], wanted: float, budgets: str) -> tuple[str, ...]:
    """One for each evidence that is less precise than `wanted`. A lower bound has its own verdict."""
    return tuple(
        f"The error of the log evidence of '{name}' is {one.error:.2g}, "
        f"above the {wanted:g} asked for. Raise {budgets}."
        for name, one in evidence.items()
        if wanted < one.error < math.inf
    )


def probabilities_of(logs: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """With their errors, from independent estimates of the log evidences along the last axis."""
    with np.errstate(invalid="ignore"):
        shares = normalised(logs)
    slopes = shares[..., None] * (np.eye(logs.shape[-1]) - shares[..., None, :])
    return shares, np.sqrt(np.matvec(slopes**2, np.where(logs == -np.inf, 0, errors) ** 2))
