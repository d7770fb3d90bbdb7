"""The default fit: descents from fresh starts and from shaken optima, until the best value repeats."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.fitting.multistart import Pool
from sbml_infer.fitting.objective import draw, units
from sbml_infer.fitting.result import SAME, Fit
from sbml_infer.fitting.settings import require_counts
from sbml_infer.inference.method import BUDGET, Progress, Spread
from sbml_infer.problem.space import Space

FEWEST = 256  # descents: these miss an optimum that 2% of starts reach less than once in a hundred runs
HOPS = 0.5  # the share of descents that start from a shaken optimum
PARENTS = 12  # the typical rank of the optimum that is shaken


@dataclass(frozen=True)
class Search:
    """Multistart with basin hopping (Wales and Doye 1997), for at most `descents` descents.

    It stops once `repeats` lineages agree on the best value. A lineage is a start and all hops that descend
    from it, and lineages never mix, so their agreement is independent evidence.
    """

    descents: int = field(default=5000, metadata=BUDGET)
    repeats: int = field(default=3, metadata=BUDGET)
    together: int = 64

    def __post_init__(self) -> None:
        require_counts(self, descents=1, repeats=1, together=1)

    def init(self, subject: Any, rng: np.random.Generator, start: Floats | None) -> Pool:
        """Without `start`, the model's own values are one start among the others."""
        nominal = np.clip(subject.space.nominal, *subject.space.bounds)[None]
        usable = np.isfinite(subject.space.position(nominal)).all(axis=1)
        return Pool.of(subject, nominal[usable] if start is None else start[: self.together])

    def step(self, subject: Any, state: Pool, rng: np.random.Generator, spread: Spread) -> Pool:
        room = min(self.together, self.descents - len(state.ended)) - len(state.live)
        count = 0 if self._confirmed(state) else max(room, 0)
        solved = np.isfinite(state.ended.cost).sum()
        hops = rng.binomial(count, HOPS) if solved >= 32 else 0
        shaken, lineage = _hop(subject.space, state, hops, rng)
        new = np.concatenate([shaken, draw(subject.space, rng, count - hops)])
        return state.advance(new, np.append(lineage, state.starts + np.arange(count - hops)), spread)

    def progress(self, state: Pool) -> Progress:
        done = self._confirmed(state) or (len(state.ended) >= self.descents and not len(state.live))
        horizon = FEWEST if len(state.ended) < FEWEST else self.descents
        note = f"best cost {state.best:.2f}, reached {_repeats(state)} times"
        return Progress(done, min(len(state.ended) / min(horizon, self.descents), 1), note)

    def finish(self, subject: Any, state: Pool) -> Fit:
        if self._confirmed(state):
            return state.fit(
                subject, f"The search stopped after {len(state.ended)} descents, as that value repeats."
            )
        if self.progress(state).done:
            return state.fit(
                subject,
                f"The search used up its {self.descents} descents before the best value was confirmed. "
                "A larger Search(descents=...), or --descents, goes on.",
            )
        return state.fit(subject)

    def _confirmed(self, state: Pool) -> bool:
        return len(state.ended) >= FEWEST and _repeats(state) >= self.repeats


def _repeats(state: Pool) -> int:
    """Lineages that have ended on the best value."""
    best = np.isfinite(state.ended.cost) & (state.ended.cost <= state.best + SAME)
    return len(np.unique(state.ended_lineage[best]))


def _hop(space: Space, state: Pool, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """New starts near the best ends of the best lineages, and those lineages."""
    order = np.argsort(state.ended.cost, kind="stable")
    leaders = order[np.sort(np.unique(state.ended_lineage[order], return_index=True)[1])]
    parents = leaders[rng.exponential(PARENTS, count).astype(int) % max(len(leaders), 1)]
    position = state.ended.position[parents]
    redrawn = rng.random(position.shape) < rng.uniform(0, 0.4, (count, 1))
    nudged = position + units(space) * rng.normal(size=position.shape) * rng.uniform(0, 1, (count, 1))
    shaken = np.where(redrawn, draw(space, rng, count), np.clip(nudged, *space.position_bounds))
    return shaken, state.ended_lineage[parents]
