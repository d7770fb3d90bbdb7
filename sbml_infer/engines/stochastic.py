"""Chooses an engine for Gillespie's method."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.managed import THREAD_SECONDS, ManagedEngine
from sbml_infer.engines.task import Engine, Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.errors import Unsupported

MOST_REACTIONS = 20_000_000  # in one run
MOST_IN_ABC = 2_000_000  # beyond this, its many runs would take days


class StochasticEngine(ManagedEngine):
    """Both engines are exact, so the batch engine is taken wherever it accepts the model."""

    def __init__(self, task: Task, typical: Floats, request: str, most_reactions: int) -> None:
        from sbml_infer.engines.batch.gillespie import BatchGillespie

        super().__init__(task, partial(_roadrunner, task, most_reactions), typical, request)
        self.reason, self._most_reactions = "the model is read as stochastic", most_reactions
        self._seconds_per_solve = THREAD_SECONDS / 16
        self._batch, refusal = None, None
        try:
            self._batch = None if request == "roadrunner" else BatchGillespie(task, most_reactions)
        except Unsupported as error:
            refusal = error
        if not self._batch:
            self._local = self._build()  # refuses now what cannot be counted
        if refusal and request == "batch":
            raise Unsupported(
                f"The batch engine cannot simulate {refusal} stochastically. Use engine='auto'."
            )
        if refusal:
            self.reason += f", and the batch engine cannot simulate {refusal}"

    @property
    def name(self) -> str:
        return "batch" if self._batch else "roadrunner"

    def solve(
        self, theta: Floats, rng: np.random.Generator, misses: Callable[[], Floats] | None = None
    ) -> Solution:
        """`misses` gives those of `Rows`, once the seeds have been drawn."""
        seeds, tolerances = rng.integers(2**32, size=len(theta)), Tolerances.of(self.name)
        rows = Rows(theta, seeds, misses=misses() if misses and self._batch else None)
        engine, width = self._batch or self.reference, int(self.task.offsets[-1]) * len(self.task.outputs)
        parts = self.in_blocks(lambda own: engine.solve(rows[own], tolerances), len(rows), max(width, 1))
        values, status = np.concatenate([x.values for x in parts]), np.concatenate([x.status for x in parts])
        return self._count(Solution(values, status))

    def explain(self, status: Status) -> str:
        return {
            Status.TOO_MANY_STEPS: f"it took more than {self._most_reactions:,} reactions; "
            "simulate so many molecules deterministically",
            Status.DIVERGED: "a rate became negative or undefined; "
            "write each direction as a reaction of its own",
        }.get(status, status.explanation)


def _roadrunner(task: Task, most_reactions: int) -> Engine:
    from sbml_infer.engines.roadrunner.gillespie import GillespieEngine

    try:
        return GillespieEngine(task, most_reactions)
    except Unsupported as refusal:
        raise Unsupported(
            f"{task.model.name} cannot be simulated stochastically: it has {refusal}."
        ) from None
