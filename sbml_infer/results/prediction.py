"""What a result predicts: curves with bands, their differences and ratios, and quantities read off them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.analysis.answers import Answer, FromDraws
from sbml_infer.analysis.derived import Derivation, Quantity
from sbml_infer.analysis.predictions import PredictionRecord, deterministic
from sbml_infer.analysis.region import Quantities
from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.methods.method import require_count, require_level
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.problem.description import Description
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.question import Asked, Question
from sbml_infer.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CONTRASTS: dict[str, Callable[[Floats, Floats], Floats]] = {"-": np.subtract, "/": np.divide}


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """It holds simulations of what was asked, with the uncertainty that the result leaves."""

    answer: Answer
    description: Description
    remarks: tuple[str, ...] = ()  # on the result behind it
    contrast: tuple[str, str] | None = None  # "-" or "/", and the label of the reference
    _bands: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def points(self) -> pd.Index:
        """The experiment (if there are several), the output, each scanned id, and the time."""
        return self.simulations.points

    @property
    def values(self) -> Floats:
        """The simulations (chains, draws, points): of a posterior's draws, of refits, or of the best fit."""
        return self.simulations.values

    @property
    def noisy(self) -> Floats:
        """A posterior's `values` as new measurements would come out: NaN where there is no noise model."""
        return self.simulations.noisy

    @property
    def failed(self) -> float:
        """It holds the share of the draws that the bands leave out."""
        return self.answer.simulations.failed

    @cached_property
    def simulations(self) -> PredictionRecord:
        plain = self.answer.simulations
        if not self.contrast:
            return plain
        values = self._compared(np.concatenate(plain.values)).reshape(*plain.values.shape[:2], -1)
        return replace(plain, points=self._labelled(plain.points), values=values, noisy=values * np.nan)

    def bands(self, level: float | None = None) -> pd.DataFrame:
        """Return the centre, and the lower and upper end of the band for the model's true curve: by default
        95% for a fit and 90% for a posterior. A posterior adds its predictive band, for a new measurement."""
        level = self._level(level)
        if self.answer.kind == "credible":
            return self.simulations.bands(level)
        if level not in self._bands:
            self._bands[level] = self._table(self.answer.intervals(self._compared, level), self.points)
        return self._bands[level].copy()

    def derive(self, quantity: Quantity, level: float | None = None) -> pd.DataFrame:
        """Return each curve's "peak", "peak_time", "auc" or "ec50", or a function of it as a Series, with its
        interval. After `difference` or `ratio`, it is the difference or ratio of those quantities."""
        level, (derivation, answer) = self._level(level), self._derivation(quantity)
        intervals = answer.intervals(lambda values: self._compared(derivation(values)), level)
        return self._table(intervals, self._labelled(derivation.points))

    def quantities(self, problem: Problem, quantity: Quantity | None = None) -> Quantities:
        """Its points, or a quantity derived from them, as a function of that problem's parameters."""
        derivation = None if quantity is None else self._derivation(quantity)[0]
        grid, read = (derivation or self.answer).question.grid(problem), derivation or np.asarray
        return Quantities(grid.predict, grid.on_points.jacobian, lambda values: self._compared(read(values)))

    def difference(self, reference: str | None = None) -> Prediction:
        """Return each other experiment minus the reference (by default the first), under the same
        parameters."""
        return self._against("-", reference)

    def ratio(self, reference: str | None = None) -> Prediction:
        """Return each other experiment over the reference (by default the first), under the same
        parameters."""
        return self._against("/", reference)

    def rhat(self) -> pd.Series:
        """Return each point's R-hat: NaN where all draws agree, as at time 0."""
        return self._draws().rhat()

    def rhat_by_step(self, lengths: int = 10) -> pd.DataFrame:
        """R-hat from the draws up to each of several steps, which are the columns."""
        return self._draws().rhat_by_step(lengths)

    def plot(self, measurements: pd.DataFrame | None = None, level: float | None = None) -> Figure:
        """Return the bands, beside any `measurements` with the columns output, time and value."""
        from sbml_infer.report.plots.forecast import forecast

        if measurements is not None and not {"output", "value"} <= {*getattr(measurements, "columns", ())}:
            raise Error("measurements= takes a DataFrame with the columns output, time and value.")
        return forecast(
            self.bands(level),
            f"{self._level(level):.0%} {self.answer.kind}",
            [*self.cautions(), *self.experiments()],
            self.answer.question.change_times(self.description),
            self.description.shown_time_unit,
            measurements,
        )

    def experiments(self) -> list[str]:
        """Say which experiments these are, and where their changes act."""
        return list(self.answer.question.shown(self.description))

    def headings(self) -> list[str]:
        """What stands above its numbers. The model's unit of time may not be that of the table."""
        unit = self.description.shown_time_unit
        return [*self.cautions(), *self.experiments(), *[f"Times are in {unit}."] * bool(unit)]

    def cautions(self) -> list[str]:
        lines = [] if self.simulations.converged else ["NOT CONVERGED: do not trust these bands."]
        if self.failed:
            lines.append(f"The solver failed on {self.failed:.1%} of the draws, which the bands leave out.")
        return [*lines, *self.answer.question.cautions(), *self.remarks]

    def __repr__(self) -> str:
        table = self.bands()
        if self.simulations.steps is not None:
            table["R-hat"] = self.rhat()
        text = table.dropna(axis=1, how="all").to_string(float_format="{:.4g}".format, max_rows=60)
        return "\n".join([*self.headings(), f"{self.answer.level:.0%} bands", text])

    def _derivation(self, quantity: Quantity) -> tuple[Derivation, Answer]:
        """With the answer that has the curves which it needs."""
        question = self.answer.question

        @cache
        def answer(asked: Question) -> Answer:
            return self.answer if asked is question else replace(self.answer, question=asked)

        first = Derivation.of(quantity, question, question.change_times(self.description))
        derivation = first.resolved(lambda asked: answer(asked).examples())
        return derivation, answer(derivation.question)

    def _level(self, level: float | None) -> float:
        require_level(level := self.answer.level if level is None else level)
        return level

    def _draws(self) -> PredictionRecord:
        if self.answer.kind != "credible":
            raise Error("Only the predictions of a posterior have an R-hat.")
        return self.simulations

    def _table(self, intervals: Floats, points: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(intervals.T, points, list(self.answer.columns))

    def _against(self, operator: str, reference: str | None) -> Prediction:
        labels = list(self.answer.question.experiments)
        if len(labels) < 2 or self.contrast:
            raise Error(
                "A difference or ratio takes a prediction of several experiments, as with "
                "experiment={'control': None, 'drug': si.Experiment(...)}."
            )
        if (reference := labels[0] if reference is None else str(reference)) not in labels:
            raise unknown(reference, labels, "an experiment of this prediction")
        return replace(self, contrast=(operator, reference))

    def _compared(self, values: Floats) -> Floats:
        """Of rows whose entries run over the experiments first."""
        if not self.contrast:
            return values
        (operator, reference), labels = self.contrast, list(self.answer.question.experiments)
        each, i = values.reshape(len(values), len(labels), -1), labels.index(reference)
        with np.errstate(all="ignore"):
            return _CONTRASTS[operator](np.delete(each, i, axis=1), each[:, [i]]).reshape(len(values), -1)

    def _labelled(self, points: pd.Index) -> pd.Index:
        if not self.contrast:
            return points
        operator, reference = self.contrast
        others = points[points.get_level_values(0) != reference].remove_unused_levels()
        return others.set_levels(others.levels[0] + f" {operator} {reference}", level=0)


class Predicts(Result):
    """Each kind has the arguments of a fit's `predict`, and may add its own."""

    predict: Callable[..., Prediction]


class PredictsFromFit(Predicts):
    @abstractmethod
    def _answer(self, question: Question) -> Answer: ...

    def predict(
        self,
        times: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        experiment: Asked | Mapping[str, Asked] = None,
        values: Mapping[str, ArrayLike] | None = None,
        *,
        like: str | None = None,
        instead: bool = False,
    ) -> Prediction:
        """Return the best curves of observables or formulas, with confidence bands. `experiment` is a
        measured one's name, an `Experiment` that adds to the one named by `like` (or else the first), or a
        dict of either. `values` change ids from its start, and a list of them is a scan. With `instead`, an
        `Experiment` takes the place of the measured one's doses and timed changes."""
        problem = deterministic(self.calibration().problem)
        answer = self._answer(Question.of(problem, times, outputs, experiment, values, like, instead=instead))
        return simulated(Prediction(answer, problem.description, tuple(self.cautions())))


class PredictsFromDraws(Predicts):
    @abstractmethod
    def _posteriors(self, draws: int) -> dict[str, tuple[PosteriorRecord, float]]:
        """Those that get any of the draws, with their shares."""

    def predict(
        self,
        times: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        experiment: Asked | Mapping[str, Asked] = None,
        values: Mapping[str, ArrayLike] | None = None,
        *,
        like: str | None = None,
        instead: bool = False,
        draws: int = 1000,
        seed: int = 0,
    ) -> Prediction:
        """Predict as `Fit.predict` does, with credible and predictive bands from about `draws` draws. A
        choice shares them among its models by their probabilities."""
        require_count("draws", draws, 1)
        problem, posteriors = deterministic(self.calibration().problem), self._posteriors(draws)
        question = Question.of(problem, times, outputs, experiment, values, like, instead=instead)
        shares = ", ".join(f"{name} {share:.1%}" for name, (_, share) in posteriors.items())
        remarks = (f"Averaged over the models: {shares}.",) if len(posteriors) > 1 else ()
        answer = FromDraws(question, posteriors, draws, seed)
        return simulated(Prediction(answer, problem.description, (*self.cautions(), *remarks)))


def simulated(prediction: Prediction) -> Prediction:
    """A mistake shows in the call that made it, and not at the first look at the bands."""
    if prediction.failed == 1:
        raise Error(
            "The solver failed on every draw of this experiment, or all its outputs are undefined. "
            "Try it with Model.simulate to see why."
        )
    return prediction
