"""What methods that give an evidence share: one model or several, and a second run under wider priors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Self

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.method import Kind, Progress, Spread, State
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.selection.adequacy import adequacy
from sbml_infer.methods.selection.choice import ChoiceRecord, Evidence
from sbml_infer.methods.selection.priors import narrowing, widened
from sbml_infer.methods.selection.rivals import require_proper_priors, require_same_data
from sbml_infer.methods.target import ALONE, Generative, Named, T, Target, by_name
from sbml_infer.problem.space import Space

Spaces = Mapping[str, Space]

FEWEST_WIDER = 500  # particles in the run under wider priors, which otherwise takes a quarter


@dataclass(frozen=True)
class SelectorState(Generic[State]):
    main: State
    seed: int  # for the simulations that judge the fit at the end
    has_rivals: bool
    wider: State | None = None


@dataclass(frozen=True, kw_only=True)
class Selector(ABC, Generic[T, State]):
    """`particles` counts those of each model. `sensitivity=False` skips the run under wider priors."""

    particles: int
    sensitivity: bool = True

    kind = Kind.SELECTOR
    needs: ClassVar[type]

    @abstractmethod
    def _begin(
        self, targets: Named[T], spaces: Spaces, rng: np.random.Generator, main: State | None
    ) -> State:
        """`main` is the finished state under the given priors, when `spaces` hold the wider ones."""

    @abstractmethod
    def _advance(
        self, targets: Named[T], spaces: Spaces, state: State, rng: np.random.Generator, spread: Spread
    ) -> State: ...

    @abstractmethod
    def _status(self, state: State) -> Progress: ...

    @abstractmethod
    def _choice(
        self, targets: Named[T], spaces: Spaces, state: State, rng: np.random.Generator
    ) -> ChoiceRecord: ...

    def _for_wider_priors(self, main: State) -> Self | None:
        """The settings of the second run. None if the first gave no verdict to compare it with."""
        return replace(self, particles=max(self.particles // 4, min(self.particles, FEWEST_WIDER)))

    def init(self, subject: T | Named[T], rng: np.random.Generator, start: Floats | None) -> SelectorState:
        if start is not None:
            raise Error(f"{type(self).__name__} begins from the prior. Leave out `start`.")
        require_proper_priors(targets := by_name(subject))
        require_same_data(targets, self.needs is not Generative)
        main = self._begin(targets, _spaces(targets), rng, None)
        return SelectorState(main, int(rng.integers(2**32)), len(targets) > 1)

    def step(
        self, subject: T | Named[T], state: SelectorState, rng: np.random.Generator, spread: Spread
    ) -> SelectorState:
        targets, second = by_name(subject), self._second(state)
        if second is None:
            main = self._advance(targets, _spaces(targets), state.main, rng, spread)
            return replace(state, main=main, wider=None)
        if state.wider is None:
            return replace(state, wider=second._begin(targets, _wider(targets), rng, state.main))
        return replace(state, wider=second._advance(targets, _wider(targets), state.wider, rng, spread))

    def progress(self, state: SelectorState) -> Progress:
        main, second = self._status(state.main), self._second(state)
        if second is None:
            share = 0.8 if self.sensitivity and state.has_rivals else 1
            return replace(main, fraction=share * main.fraction)
        wider = Progress(False, 0.0) if state.wider is None else second._status(state.wider)
        return Progress(wider.done, 0.8 + 0.2 * wider.fraction, f"wider priors: {wider.note}")

    def finish(self, subject: T | Named[T], state: SelectorState) -> ChoiceRecord | PosteriorRecord:
        targets, rng = by_name(subject), np.random.default_rng(state.seed)
        choice = self._choice(targets, _spaces(targets), state.main, rng)
        if not isinstance(subject, Mapping):
            return _alone(choice)
        second = self._second(state)
        if second and state.wider is not None and second._status(state.wider).done:
            wider = second._choice(targets, _wider(targets), state.wider, rng)
            if wider.decided and not wider.bounded and wider.tolerance == choice.tolerance:
                evidence = {
                    name: replace(choice.evidence[name], wider=other.log, wider_error=other.error)
                    for name, other in wider.evidence.items()
                }
                choice = replace(choice, evidence=evidence)
        return judged(choice, rng)

    def _second(self, state: SelectorState) -> Self | None:
        wanted = self.sensitivity and state.has_rivals and self._status(state.main).done
        return self._for_wider_priors(state.main) if wanted else None


def judged(choice: ChoiceRecord, rng: np.random.Generator) -> ChoiceRecord:
    """With each model's goodness of fit, and its evidence under narrower priors."""

    def judge(one: Evidence) -> Evidence:
        if one.posterior is None or not math.isfinite(one.log):
            return replace(one, narrower=one.log)
        target = one.posterior.problem
        chi_square, p_value, missed = adequacy(target, one.posterior.best_theta, rng)
        narrower = one.log + narrowing(target.space, one.posterior.theta)
        return replace(one, chi_square=chi_square, p_value=p_value, missed=missed, narrower=narrower)

    return replace(choice, evidence={name: judge(one) for name, one in choice.evidence.items()})


def _alone(choice: ChoiceRecord) -> PosteriorRecord:
    one = choice.evidence[ALONE]
    assert one.posterior, "only a model with rivals can end without particles"
    posterior = replace(one.posterior, notes=(*one.posterior.notes, *choice.notes))
    if choice.tolerance is None and math.isfinite(one.log):
        return replace(posterior, log_evidence=one.log, log_evidence_error=one.error)
    return posterior


def _spaces(targets: Named[Target]) -> Spaces:
    return {name: target.space for name, target in targets.items()}


def _wider(targets: Named[Target]) -> Spaces:
    return {name: widened(target.space) for name, target in targets.items()}
