"""What the results of a problem with individuals add: each one's values, and predictions for any of them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.analysis.individuals import (
    NEW,
    TYPICAL,
    FromEffects,
    FromEstimates,
    draws_of_fit,
    known_effects,
)
from sbml_infer.analysis.predictions import deterministic, thinned_steps
from sbml_infer.arrays import Floats
from sbml_infer.errors import listing, unknown
from sbml_infer.methods.diagnostics import thinned
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.methods.individuals.sampler import PopulationPosteriorRecord
from sbml_infer.methods.method import require_count
from sbml_infer.problem.cohort import Cohort
from sbml_infer.problem.question import Asked, Question
from sbml_infer.results.fit import Fit
from sbml_infer.results.identifiability import identifiability_sentences
from sbml_infer.results.posterior import Posterior
from sbml_infer.results.prediction import Prediction, Predicts, simulated

MUCH_SHRINKAGE = 0.3


class PredictsIndividuals(Predicts):
    @abstractmethod
    def _for(self, question: Question, who: str, draws: int, seed: int) -> FromEffects: ...

    def predict(
        self,
        times: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        experiment: Asked | Mapping[str, Asked] = None,
        values: Mapping[str, ArrayLike] | None = None,
        *,
        like: str | None = None,
        instead: bool = False,
        individual: str | int = TYPICAL,
        draws: int = 1000,
        seed: int = 0,
    ) -> Prediction:
        """Predict as `Fit.predict` does, for the "typical" individual, a "new" one, or a measured one by its
        label. That one has its own doses and covariates, unless `like` or `experiment` names others."""
        require_count("draws", draws, 2)
        problem, who = deterministic(self.calibration().problem), str(individual).removesuffix(".0")
        cohort, asked = (
            problem.cohort,
            experiment.values() if isinstance(experiment, Mapping) else [experiment],
        )
        if who in (everyone := [*cohort.names, *cohort.unmeasured]):
            remark = f"For the individual {who}."
            if like is None and not all(isinstance(x, str) for x in asked):
                names = [*problem.description.measurements["experiment"], *problem.description.experiments]
                like = names[cohort.population.of(names).index(who)]
            if who not in cohort.names:
                who, remark = NEW, f"{remark} It has no measurement, so the bands span the population."
        elif who in (TYPICAL, NEW):
            remark = f"For a {who} individual." + " The bands span the population." * (who == NEW)
        else:
            raise unknown(who, [TYPICAL, NEW, *everyone], "an individual of the problem")
        question = Question.of(problem, times, outputs, experiment, values, like, instead=instead)
        if held := [x.id for x in cohort.population.effects if x.id in question.values and who != TYPICAL]:
            remark += f" In {listing(held)} nobody differs here, as values= sets that for all."
        answer = self._for(question, who, draws, seed)
        return simulated(Prediction(answer, problem.description, (*self.cautions(), remark)))


class PopulationFit(PopulationFitRecord, PredictsIndividuals, Fit):
    """It holds the typical values and spreads of a population, and each individual's own values."""

    def verdict(self) -> list[str]:
        cohort, classes = self.problem.cohort, list(self.intervals()["identifiability"])
        is_degenerate = not cohort.is_possible(self.theta[None], margin=1e-3)[0]
        return [
            f"Marginal log-likelihood: {self.log_likelihood:.3f} ± {self.log_likelihood_error:.3f}.",
            self._confirmation(),
            *filter(None, [self.ending]),
            *_about(cohort, self.shrinkage),
            *["DISTINCT OPTIMA fit about equally well. The intervals span them all."] * bool(self.others),
            *["The effects are perfectly correlated, so fewer of them may do."] * is_degenerate,
            *identifiability_sentences(self.problem.space.ids, classes, "Near this fit, "),
            *self.curvature.flat_combinations(0.95),
            *self._bounds(),
        ]

    def _on_bounds(self) -> list[str]:
        """A spread near 0, or a correlation of 1, has nowhere further to go."""
        return [
            x for x in super()._on_bounds() if x not in self.problem.cohort.population.ids or self.best[x] > 1
        ]

    def _for(self, question: Question, who: str, draws: int, seed: int) -> FromEffects:
        cohort, rng = self.problem.cohort, np.random.default_rng(seed)
        theta = draws_of_fit(self, draws, rng)
        if who in cohort.names:
            effects = known_effects(self, who, theta, rng)
        else:
            effects = _unmeasured(cohort, theta, who, rng)
            effects[0] = 0
        return FromEstimates(question, self.problem, theta[None], effects[None], seed)


class PopulationPosterior(PopulationPosteriorRecord, PredictsIndividuals, Posterior):
    """It holds draws of a population's typical values and spreads, each with the effects of all
    individuals."""

    def verdict(self) -> list[str]:
        return [*super().verdict(), *_about(self.problem.cohort, self.shrinkage)]

    def _for(self, question: Question, who: str, draws: int, seed: int) -> FromEffects:
        cohort, theta = self.problem.cohort, thinned(self.chains, draws)
        if who in cohort.names:
            effects = thinned(self.effects[:, :, cohort.names.index(who)], draws)
        else:
            effects = _unmeasured(cohort, np.concatenate(theta), who, np.random.default_rng(seed))
        effects, steps = effects.reshape(*theta.shape[:2], -1), thinned_steps(self, draws)
        return FromEffects(question, self.problem, theta, effects, seed, steps, self.converged)


def _unmeasured(cohort: Cohort, theta: Floats, who: str, rng: np.random.Generator) -> Floats:
    z = rng.standard_normal((len(theta), cohort.shape[1], 1)) * (who == NEW)
    return (cohort.factor(theta) @ z)[..., 0]


def _about(cohort: Cohort, shrinkage: pd.Series) -> list[str]:
    kinds = ", ".join(f"{x.id} {'log-' * x.logarithmic}normally" for x in cohort.population.effects)
    lines = [
        f"Among {len(cohort.names):,} individuals vary: {kinds}.",
        f"Shrinkage: {', '.join(f'{name} {max(value, 0):.0%}' for name, value in shrinkage.items())}.",
    ]
    if (shrinkage > MUCH_SHRINKAGE).any():
        lines[1] += f" Above {MUCH_SHRINKAGE:.0%}, an individual's estimate owes much to the population."
    return lines
