"""A choice among models, in tables and plain sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from sbml_infer.methods.optimize.objective import estimates_noise
from sbml_infer.methods.posterior import FEW_PARTICLES, PosteriorRecord
from sbml_infer.methods.records import Record
from sbml_infer.methods.selection.choice import DECISIVE, ChoiceRecord
from sbml_infer.methods.target import Generative
from sbml_infer.problem.misfit import FALSE_ALARMS, sentences
from sbml_infer.results.family import inclusion_sentences
from sbml_infer.results.posterior import Posterior
from sbml_infer.results.prediction import PredictsFromDraws

# Kass and Raftery's scale: the Bayes factor at which each reading begins.
READINGS = {150: "very strong", 20: "strong", 3: "positive", 0: "weak"}
DOUBT = 0.05  # a p-value below this is no misfit yet, but worth a remark
MANY_FAILURES = 0.01


class Choice(ChoiceRecord[Posterior], PredictsFromDraws):
    """It holds rival models' probabilities. Errors are Monte Carlo standard errors."""

    @classmethod
    def from_record(cls, record: Record) -> Choice:
        assert isinstance(record, ChoiceRecord)
        evidence = {
            name: replace(one, posterior=one.posterior and Posterior.from_record(one.posterior))
            for name, one in record.evidence.items()
        }
        return super().from_record(replace(record, evidence=evidence))

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """It holds those of the winner over each other model, the closest rival first. One with an infinite
        error is a lower bound."""
        logs, errors = self.log_evidence, self.log_evidence_errors
        log_factor = (logs[self.winner] - logs.drop(self.winner)).sort_values(kind="stable")
        error = np.hypot(errors[self.winner], errors[log_factor.index])
        at_least = logs[self.winner] - self.column("at_most")[log_factor.index]
        log_factor = log_factor.where(~log_factor.index.isin(self.bounded), at_least).sort_values(
            kind="stable"
        )
        with np.errstate(over="ignore"):
            columns = {"Bayes factor": np.exp(log_factor), "log": log_factor, "log error": error}
        readings = map(_reading, log_factor.where(log_factor < np.inf, at_least.fillna(np.inf)))
        table = pd.DataFrame(columns, log_factor.index)
        return table.assign(evidence=list(readings)).rename_axis("against")

    def verdict(self) -> list[str]:
        unsettled = [
            f"'{name}': {' '.join(draws.verdict())}"
            for name, draws in self.posteriors.items()
            if draws.doubts or (draws.goal and (draws.log_evidence is None or not draws.converged))
        ]
        return list(dict.fromkeys([*_sentences(self), *unsettled, *self.notes]))

    def tables(self) -> dict[str, pd.DataFrame]:
        columns = {
            "probability": self.probabilities,
            "error": self.probability_errors,
            "log evidence": self.log_evidence.round(2),
            "log error": self.log_evidence_errors.round(3),
            "parameters": pd.Series({name: len(problem.space) for name, problem in self.problems.items()}),
            "best log-likelihood": pd.Series({name: x.log_likelihood for name, x in self.posteriors.items()}),
            "chi-square": self.column("chi_square"),
            "fit p": self.column("p_value"),
            "prior unsolved": self.column("failed"),
        }
        tables = {
            "Models": pd.DataFrame(columns, list(self.evidence))
            .dropna(axis=1, how="all")
            .rename_axis("model")
        }
        if self.decided and self.mechanisms:
            tables = {"Inclusion": pd.concat([self.inclusion, self.inclusion_errors], axis=1)} | tables
        if self.decided and len(self.evidence) > 1:
            tables[f"Bayes factors of {self.winner}"] = self.bayes_factors
            if not self.bounded:
                tables["Probabilities under other priors"] = self.sensitivity
        if self.decided and len(self.problems[self.winner].space):
            tables[f"Parameters of {self.winner}"] = self.posterior.parameter_table()
        return tables

    def _idle_columns(self) -> list[str]:
        # Estimated noise grows until every rival's chi-square is about the number of points.
        is_covered = all(map(estimates_noise, self.problems.values())) and all(
            self.column("p_value") >= DOUBT
        )
        return ["chi-square", "fit p"] * is_covered + ["prior unsolved"] * (not self.column("failed").any())

    def _posteriors(self, draws: int) -> dict[str, tuple[PosteriorRecord, float]]:
        shares = self.probabilities
        return {
            name: (posterior, float(shares[name]))
            for name, posterior in self.posteriors.items()
            if name == self.winner or round(shares[name] * draws)
        }


def _reading(log_factor: float) -> str:
    return next(text for start, text in READINGS.items() if not start or log_factor >= math.log(start))


def _sentences(choice: Choice) -> Iterator[str]:
    if choice.left_open:
        bounds = ", ".join(f"'{name}' ({choice.log_evidence[name]:.2f})" for name in choice.left_open)
        yield f"NO VERDICT: the log evidence is only a lower bound for {bounds}, so the choice is open."
        return
    if not choice.decided:
        yield "No verdict: the run ended before every model had an estimate."
        return
    if passed_over := _passed_over(choice):
        yield (
            f"NO VERDICT YET: '{choice.winner}' leads, but does not fit, while '{passed_over}' does. "
            "The tolerance is too loose to tell them apart: give a smaller one, or more simulations."
        )
    elif len(choice.evidence) > 1:
        yield from inclusion_sentences(choice.inclusion)
        yield _ranking(choice)
    if not passed_over:
        yield from _fit(choice)
    if len(choice.evidence) > 1 and not choice.bounded:
        yield from _priors(choice)
    yield from _gaps(choice)
    at = "" if choice.tolerance is None else f" at tolerance {choice.tolerance:.4g}"
    prior = "the prior weights given" if choice.log_priors else "the models equally likely beforehand"
    yield f"By {choice.estimator}{at}, with {prior}. Errors are standard errors."


def _passed_over(choice: Choice) -> str | None:
    """A model that fits, where ABC's leader does not."""
    p_values = choice.column("p_value")
    is_misled = (
        choice.tolerance is not None and p_values[choice.winner] < FALSE_ALARMS and p_values.max() >= DOUBT
    )
    return str(p_values.idxmax()) if is_misled else None


def _ranking(choice: Choice) -> str:
    winner, rivals = choice.winner, choice.bayes_factors
    rival, (factor, log_factor, error, strength) = rivals.index[0], rivals.iloc[0]
    chance = f"{choice.probabilities[winner]:.3f} ± {choice.probability_errors[winner]:.3f}"
    if math.isinf(log_factor):
        return f"'{winner}' is the only model whose simulations came close to the data: {strength} evidence."
    if math.isinf(error):
        return (
            f"The data favour '{winner}', with at least {strength} evidence: a Bayes factor of "
            f"10^{log_factor / math.log(10):.1f} or more over '{rival}'. Only a bound is known."
        )
    if error < 0.3 and factor < 1e6:
        digits = max(0, 1 - math.floor(math.log10(max(factor * error, 0.01))))
        size = f"{factor:,.{digits}f} ± {factor * error:,.{digits}f}"
    else:
        size = f"10^({log_factor / math.log(10):.1f} ± {error / math.log(10):.2g})"
    details = f"'{winner}' has probability {chance}, and a Bayes factor of {size} over '{rival}'."
    if choice.log_priors and log_factor < 0:
        return f"'{winner}' leads only by its prior weight. {details}"
    if log_factor - 2 * error < 0 and log_factor + 2 * error > DECISIVE:
        return (
            f"The Monte Carlo error is too large to tell '{winner}' from '{rival}': run for longer. {details}"
        )
    if log_factor < DECISIVE:
        tied = ", ".join(f"'{name}'" for name in rivals.index[rivals["log"] < DECISIVE])
        return f"The data cannot tell '{winner}' from {tied}. {details}"
    return f"The data favour '{winner}', with {strength} evidence. {details}"


def _fit(choice: Choice) -> Iterator[str]:
    name, one = choice.winner, choice.evidence[choice.winner]
    if math.isnan(one.p_value) or not isinstance(target := choice.problems[name], Generative):
        return
    points = len(target.measured)
    figures = f"chi-square is {one.chi_square:.4g} for {points} points at its best (p = {one.p_value:.2g})"
    remedy = "A mechanism may be missing, or the noise understated."
    if one.p_value < FALSE_ALARMS:
        yield f"Even '{name}' DOES NOT FIT: {figures}. {remedy}"
    elif one.p_value < DOUBT:
        yield f"The fit of '{name}' is doubtful: {figures}. {remedy}"
    elif not one.missed and estimates_noise(target):
        yield "The noise is estimated, and grows to cover any misfit: judge the winner's fit by its figure."
    elif not one.missed:
        yield f"'{name}' fits within the noise: {figures}."
    yield from sentences(one.missed)


def _priors(choice: Choice) -> Iterator[str]:
    table, winner = choice.sensitivity, choice.winner
    errors = {"half as wide": choice.probability_errors, "twice as wide": table.get("its error")}
    moves, turns = [], ""
    for width, error in errors.items():
        if width in table:
            shares, leader = table[width], table[width].idxmax()
            moves.append(f"{shares[winner]:.2f} with priors {width}")
            if shares[leader] > max(1.5 * shares[winner], shares[winner] + 2 * error[leader]):
                turns += f" With priors {width}, '{leader}' leads."
    if moves:
        lead = "The verdict RESTS ON THE PRIORS: the" if turns else "The"
        yield f"{lead} probability of '{winner}' is {' and '.join(moves)}.{turns}"


def _gaps(choice: Choice) -> Iterator[str]:
    best, draws = choice.log_evidence[choice.winner], choice.evidence[choice.winner].posterior
    if draws and draws.goal is None and draws.diagnosis.smallest_ess < FEW_PARTICLES:
        yield (
            f"TOO FEW PARTICLES: the winner's are worth {draws.diagnosis.smallest_ess:.0f} draws, "
            "so the errors may be understated. Use more."
        )
    for name, one in choice.evidence.items():
        if one.failed >= MANY_FAILURES:
            yield f"The solver failed on {one.failed:.0%} of the prior of '{name}', which counts against it."
        if one.log == -math.inf and not math.isnan(one.at_most):
            bound = math.exp(min(one.at_most - best, 0))
            yield (
                f"No simulation of '{name}' came within the tolerance. "
                f"Its probability is below about {bound:.1g}."
            )
