"""The chains that count: a few long ones, under a proposal that no longer changes.

Chains that adapt look well mixed while they are still too narrow.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sbml_infer.methods.diagnostics import Convergence, Diagnosis
from sbml_infer.methods.flow.cycles import Cycle
from sbml_infer.methods.flow.learning import Learning
from sbml_infer.methods.flow.view import View, Visited
from sbml_infer.methods.mcmc.sampler import KEPT_STATS, ChainSettings
from sbml_infer.methods.mcmc.trace import Trace
from sbml_infer.methods.method import Spread
from sbml_infer.methods.overlap import Overlap

WINDOW = 50  # cycles at a time
FIRST_CHECK = 250
MOST_PROPOSALS = 24  # in a cycle


@dataclass(frozen=True)
class Drawing:
    cycle: Cycle
    chains: Visited
    draws: Trace  # under the view's `priors`
    next_check: int
    stats: Trace = field(default_factory=lambda: Trace(WINDOW, KEPT_STATS))
    proposed: Trace = field(default_factory=Trace)  # the log weights of each cycle's independent proposals
    step: int = 0
    solves: int = 0
    checked: int = 0  # the step of the next two
    diagnosis: Diagnosis | None = None
    overlap: Overlap | None = None

    @classmethod
    def begin(cls, learning: Learning, settings: ChainSettings, rng: np.random.Generator) -> Drawing:
        cycle = replace(learning.cycle, proposals=int(np.clip(learning.stickiness, 4, MOST_PROPOSALS)))
        chains = learning.chains.some(settings.chains, rng)
        return cls(cycle, chains, settings.empty_trace(), FIRST_CHECK + (settings.warmup or 0))

    def advanced(self, view: View, most: int, rng: np.random.Generator, spread: Spread) -> Drawing:
        """Up to the end of a window, or to the step `most`."""
        step = np.arange(self.step, min((self.step // WINDOW + 1) * WINDOW, most)) + 1
        path = self.cycle.run(view, self.chains.start, len(step), rng, spread)
        states = Visited(*(np.concatenate(path.columns[x]) for x in ("position", "log_likelihood")))
        (position, log_likelihood), log_weight = (
            view.restored(states, spread).start,
            path.columns["log_weight"],
        )
        columns = {
            "position": position.reshape(*log_weight.shape, -1),
            "log_likelihood": log_likelihood.reshape(log_weight.shape),
            "log_weight": log_weight,
        }
        acceptance = path.columns["acceptance"].mean(axis=0, keepdims=True)
        return replace(
            self,
            chains=Visited(*path.end),
            draws=self.draws.add(step, **columns),
            stats=self.stats.add(
                step[-1:], log_likelihood=columns["log_likelihood"][-1:], acceptance=acceptance
            ),
            proposed=self.proposed.add(step, log_weight=path.proposed.reshape(len(step), -1)),
            step=int(step[-1]),
            solves=self.solves + path.solves,
        )

    def judged(self, view: View, settings: ChainSettings) -> Drawing:
        if self.checked == self.step or not (draws := settings.kept(self.draws, self.step)):
            return self
        goal = settings.until or Convergence()
        diagnosis = goal.diagnosis(view.target, view.priors.theta(draws["position"]))
        overlap = Overlap.of(self.proposed.after(0)["log_weight"].ravel(), draws["log_weight"].T)
        next_check = int(self.step * np.clip(goal.shortfall(diagnosis), 1.2, 1.6))
        return replace(self, checked=self.step, diagnosis=diagnosis, overlap=overlap, next_check=next_check)
