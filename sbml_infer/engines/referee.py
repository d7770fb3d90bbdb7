"""Finds out which engine, at which tolerance, is right about some rows. Neither is assumed to be."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sbml_infer.arrays import Bools, Floats

TIGHTENINGS = (1e-3, 1e-6)


@dataclass(frozen=True)
class Setting:
    """How rows are solved."""

    engine: str
    tightening: float = 1.0  # multiplies the tolerances
    patience: float = math.inf  # see `Tolerances`


@dataclass(frozen=True)
class Ruling:
    setting: Setting  # the cheapest that is right on most rows
    truth: Floats  # NaN in the rows on which nothing converged
    was_right: bool  # whether the setting in use agrees with all of that


def referee(
    used: Setting,
    others: Sequence[str],
    measure: Callable[[Setting], Floats],
    agree: Callable[[Floats, Floats], Bools],
) -> Ruling:
    """`measure` gives numbers for each row, and `agree` compares two such answers, row by row.

    A row's truth is what both engines give when tightened, or else what one of them gives twice. If each
    keeps to an answer of its own, RoadRunner defines what the model means.
    """
    measure = cache(measure)
    levels = sorted({used.tightening, *(x for x in TIGHTENINGS if x < used.tightening)}, reverse=True)
    own = [replace(used, tightening=level) for level in levels]
    rivals = [replace(used, engine=name, tightening=level) for name in others for level in levels]
    tight = {name: [Setting(name, x, used.patience) for x in TIGHTENINGS] for name in (used.engine, *others)}
    # The other engine's default is often tight enough to confirm an answer, and is the cheapest.
    pairs = [(tight[used.engine][0], replace(used, engine=name)) for name in others]
    pairs += [pair for name in others for pair in zip(tight[used.engine], tight[name], strict=True)]
    pairs += [(tight[name][1], tight[name][0]) for name in sorted(tight, key="roadrunner".__ne__)]

    truth, is_open = np.full_like(measure(used), np.nan), np.ones(len(measure(used)), bool)
    for first, second in pairs:
        if is_open.any():
            settled = is_open & agree(measure(first), measure(second))
            truth[settled], is_open = measure(first)[settled], is_open & ~settled
    misses: dict[Setting, int] = {}
    for setting in (*own, *rivals):
        misses[setting] = int((~is_open & ~agree(measure(setting), truth)).sum())
        if not misses[setting]:
            break
    return Ruling(min(misses, key=misses.__getitem__), truth, not misses[used])
