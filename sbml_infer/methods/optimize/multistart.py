"""Many local descents, which advance together so that their solves fill the batch."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.descent import BLOCK, Descent, descend
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, draw
from sbml_infer.methods.target import Differentiable

ITERATIONS = 10  # in a step
HORIZON = 20  # a descent is dropped if this many more steps like its last would not reach the best cost
MOST_ITERATIONS = 1000


@dataclass(frozen=True)
class Pool:
    """Descents of one lineage come from one start. All given starts are one lineage, as they may be kin."""

    live: Descent
    live_lineage: Ints
    ended: Descent
    ended_lineage: Ints
    starts: int = 0  # drawn from the prior so far

    @classmethod
    def of(cls, target: Differentiable, theta: Floats) -> Pool:
        live = Descent.at(Objective(target), target.space.position(theta))
        lineage = np.full(len(live), -1)
        return cls(live, lineage, live[:0], lineage[:0])

    @property
    def all(self) -> tuple[Descent, Ints]:
        return Descent.join([self.ended, self.live]), np.append(self.ended_lineage, self.live_lineage)

    @property
    def best(self) -> float:
        return min(self.ended.cost.min(initial=np.inf), self.live.cost.min(initial=np.inf))

    def advance(self, new: Floats, lineage: Ints, spread: Spread) -> Pool:
        """Start new descents, advance all, and retire the settled and the hopeless.

        `new` is (descents, candidates, d): each descent starts from the best of its candidates.
        """
        total = len(self.live) + len(new)
        count = max(-(-total // BLOCK), 2 if total > 8 else 1)
        parts = spread(_advance, [(self.live[i::count], new[i::count]) for i in range(count)])
        lineages = np.concatenate(
            [np.append(self.live_lineage[i::count], lineage[i::count]) for i in range(count)]
        )
        live, gain = Descent.join([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        hopeless = live.cost - HORIZON * gain > min(self.best, live.cost.min())
        over = live.settled | hopeless | (live.iterations >= MOST_ITERATIONS)
        return Pool(
            live[~over],
            lineages[~over],
            Descent.join([self.ended, live[over]]),
            np.append(self.ended_lineage, lineages[over]),
            max(self.starts, int(lineage.max(initial=-1)) + 1),
        )

    def fit(self, target: Differentiable, ending: str = "") -> FitRecord:
        descents, lineage = self.all
        if not len(descents):
            raise Error("No start has been tried. Give start=, or let the method draw one or more.")
        return FitRecord.of(target, descents.position, descents.cost, lineage, ending)


@dataclass(frozen=True)
class Multistart:
    """Gauss-Newton descents from `starts` draws from the prior, `together` at a time."""

    starts: int = field(default=200, metadata=BUDGET)
    together: int = 64

    kind, needs = Kind.OPTIMIZER, Differentiable

    def __post_init__(self) -> None:
        require_counts(self, starts=0, together=1)

    def init(self, subject: Differentiable, rng: np.random.Generator, start: Floats | None) -> Pool:
        return Pool.of(subject, subject.space.nominal[None][:0] if start is None else start)

    def step(self, subject: Differentiable, state: Pool, rng: np.random.Generator, spread: Spread) -> Pool:
        count = max(min(self.together - len(state.live), self.starts - state.starts), 0)
        new = draw(subject.space, rng, count)
        return state.advance(new[:, None], state.starts + np.arange(count), spread)

    def progress(self, state: Pool) -> Progress:
        done = state.starts >= self.starts and not len(state.live)
        fraction = len(state.ended) / max(self.starts, len(state.ended) + len(state.live), 1)
        return Progress(done, fraction, f"best cost {state.best:.2f}")

    def finish(self, subject: Differentiable, state: Pool) -> FitRecord:
        return state.fit(subject)


def _advance(target: Differentiable, block: tuple[Descent, Floats]) -> tuple[Descent, Floats]:
    """The descents after a step, and what each would gain in a step at its latest pace."""
    objective = Objective(target)
    (count, choices, width), old = block[1].shape, block[0]
    candidates = Descent.at(objective, block[1].reshape(-1, width))
    best = candidates.cost.reshape(count, choices).argmin(axis=1) + choices * np.arange(count)
    start = Descent.join([old, candidates[best]])
    halfway = descend(objective, start, ITERATIONS // 2)
    end = descend(objective, halfway, ITERATIONS // 2)
    solved = np.isfinite(end.cost)
    return end, 2 * np.subtract(halfway.cost, end.cost, out=np.zeros(len(end)), where=solved)
