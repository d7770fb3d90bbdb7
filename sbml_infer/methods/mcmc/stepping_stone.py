"""Model choice from one tempering run for each model."""

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.mcmc.sampler import SamplerState
from sbml_infer.methods.mcmc.tempering import Tempering
from sbml_infer.methods.method import Kind, Progress, Spread, spread_on
from sbml_infer.methods.selection.choice import ChoiceRecord, Evidence
from sbml_infer.methods.selection.rivals import require_proper_priors, require_same_data
from sbml_infer.methods.selection.selector import judged
from sbml_infer.methods.target import Named, Tractable

PRIOR_DRAWS = 256  # for the share of the prior on which the solver fails


@dataclass(frozen=True)
class SteppingStoneState:
    runs: dict[str, SamplerState]
    seed: int


@dataclass(frozen=True)
class SteppingStone:
    tempering: Tempering

    kind, needs = Kind.SELECTOR, Tractable

    def init(
        self, subject: Named[Tractable], rng: np.random.Generator, start: Floats | None
    ) -> SteppingStoneState:
        require_proper_priors(subject)
        require_same_data(subject)
        runs = {name: self.tempering.init(target, rng, None) for name, target in subject.items()}
        return SteppingStoneState(runs, int(rng.integers(2**32)))

    def step(
        self, subject: Named[Tractable], state: SteppingStoneState, rng: np.random.Generator, spread: Spread
    ) -> SteppingStoneState:
        runs = dict(state.runs)
        for name, generator in zip(runs, rng.spawn(len(runs)), strict=True):
            if not self.tempering.progress(runs[name]).done:
                runs[name] = self.tempering.step(
                    subject[name], runs[name], generator, spread_on(name, spread)
                )
        return replace(state, runs=runs)

    def progress(self, state: SteppingStoneState) -> Progress:
        each = {name: self.tempering.progress(run) for name, run in state.runs.items()}
        name = min(each, key=lambda name: (each[name].done, each[name].fraction))
        return replace(each[name], note=f"{name}: {each[name].note}")

    def finish(self, subject: Named[Tractable], state: SteppingStoneState) -> ChoiceRecord:
        rng = np.random.default_rng(state.seed)
        evidence = {}
        for name, target in subject.items():
            posterior = self.tempering.finish(target, state.runs[name])
            failed = 1 - np.isfinite(target.log_likelihood(target.space.draw_prior(rng, PRIOR_DRAWS))).mean()
            evidence[name] = Evidence.of(posterior, failed)
        choice = ChoiceRecord(problems=dict(subject), evidence=evidence, estimator="stepping-stone")
        return judged(choice, rng)
