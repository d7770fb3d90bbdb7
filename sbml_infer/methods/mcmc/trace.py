"""What a sampler keeps of its chains' past."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trace:
    """Columns whose first axis runs over every `thin`-th step. Beyond `limit` steps, `thin` doubles."""

    thin: int = 1
    limit: int | None = None
    blocks: tuple[Columns, ...] = ()

    def __len__(self) -> int:
        return sum(len(block["step"]) for block in self.blocks)

    def add(self, step: np.ndarray, **columns: np.ndarray) -> Trace:
        kept = step % self.thin == 0
        if not kept.any():
            return self
        blocks = [*self.blocks, _rows({"step": step, **columns}, kept)]
        # Joining only blocks of like size keeps them few, without copying a long trace at every step.
        while len(blocks) > 1 and len(blocks[-1]["step"]) >= len(blocks[-2]["step"]):
            blocks[-2:] = [joined(blocks[-2:])]
        trace = Trace(self.thin, self.limit, tuple(blocks))
        if self.limit and len(trace) > self.limit:
            return Trace(2 * self.thin, self.limit).add(**joined(blocks))
        return trace

    def after(self, step: float) -> Columns:
        return joined([_rows(block, block["step"] > step) for block in self.blocks])

    def chains_after(self, step: float) -> Columns:
        """As `after`, with the chains first. It is empty if no step is left."""
        draws = self.after(step)
        if not len(draws.get("step", ())):
            return {}
        return {name: column if name == "step" else column.swapaxes(0, 1) for name, column in draws.items()}


def _rows(columns: Columns, chosen: np.ndarray) -> Columns:
    return {name: column[chosen] for name, column in columns.items()}


def joined(blocks: Sequence[Columns], axis: int = 0) -> Columns:
    names = blocks[0] if blocks else ()
    return {name: np.concatenate([block[name] for block in blocks], axis) for name in names}
