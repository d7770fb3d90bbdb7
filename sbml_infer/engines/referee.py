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
    measure, patience = cache(measure), used.patience
    used = replace(used, patience=math.inf)  # a tighter tolerance takes more steps
    levels = sorted({used.tightening, *(x for x in TIGHTENINGS if x < used.tightening)}, reverse=True)
    candidates = [Setting(name, level) for name in (used.engine, *others) for level in levels]
    tight = {name: [Setting(name, x) for x in TIGHTENINGS] for name in (used.engine, *others)}
    # The other engine's default is often tight enough to confirm an answer, and is the cheapest.
    pairs = [(tight[used.engine][0], replace(used, engine=name)) for name in others]
    pairs += [pair for name in others for pair in zip(tight[used.engine], tight[name], strict=True)]
    pairs += [(tight[name][1], tight[name][0]) for name in sorted(tight, key="roadrunner".__ne__)]

    truth, is_open = np.full_like(measure(used), np.nan), np.ones(len(measure(used)), bool)
    for one, other in pairs:
        if is_open.any():
            settled = is_open & agree(measure(one), measure(other))
            truth[settled], is_open = measure(one)[settled], is_open & ~settled
    if is_open.any():  # where errors are magnified, it has to do that they fall steadily
        near, nearer = map(measure, tight[used.engine])
        first, second = (
            np.abs(x - nearer).reshape(len(x), -1).max(axis=1) for x in (measure(Setting(used.engine)), near)
        )
        settled = is_open & (second < 0.1 * first)
        truth[settled], is_open = nearer[settled], is_open & ~settled
    misses: dict[Setting, int] = {}
    for setting in candidates:
        misses[setting] = int((~is_open & ~agree(measure(setting), truth)).sum())
        if not misses[setting]:
            break
    return Ruling(replace(min(misses, key=misses.__getitem__), patience=patience), truth, not misses[used])
