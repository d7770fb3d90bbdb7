"""How exactly a row is solved, and how much work it may take. Nothing here depends on another row."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sbml_infer.errors import Error

# The batch engine's one-step methods reach CVODE's accuracy at a looser tolerance.
RTOL = {"roadrunner": 1e-8, "batch": 1e-6}
FINEST_RTOL = 1e-13
# By default a value is resolved to `rtol` down to this share of its scale, and its scale is at most 1.
RESOLVED = 1e-4
# The scale of a state that has yet to rise, as a share of the largest initial value. RoadRunner's scales
# cannot follow a state's peak, so they stay there. Both engines then have the same least tolerance.
LEAST_SCALE = {"roadrunner": 1e-2, "batch": 1e-4}
# The smallest initial value lowers it further, by up to this factor.
SEED_SCALE = 1e-12
TROUGH = 1e-280  # the absolute tolerance of a state that can grow again
ROADRUNNER_PATIENCE = 20.0  # the most that it has
# A row is judged by its progress once it has had this share of its budget, and so many steps.
TRIAL, TRIAL_STEPS = 0.1, 5000.0


@dataclass(frozen=True)
class Tolerances:
    rtol: float
    atol: float  # for concentrations, a concentration
    scaled: bool = False  # whether `atol` is for a state of scale 1, and each state gets its own from that
    patience: float = math.inf  # times the usual number of steps that a row may take, up to the engine's most
    longest_share: float = 0.0  # of a period, that one step of RoadRunner may take; 0 for no limit

    @classmethod
    def of(cls, engine: str, rtol: float | None = None, atol: float | None = None) -> Tolerances:
        """From what a user gave."""
        if not (
            all(x is None or isinstance(x, Real) for x in (rtol, atol))
            and (rtol is None or 1e-14 <= rtol < 1)
            and (atol is None or 0 < atol < math.inf)
        ):
            raise Error(
                f"rtol must lie between 1e-14 and 1, and atol above 0. They are {rtol!r} and {atol!r}."
            )
        rtol = rtol or RTOL[engine]
        return cls(rtol, atol or rtol * RESOLVED, scaled=not atol)

    def adjusted(self, tightening: float, patience: float) -> Tolerances:
        """`atol` falls further than `rtol`, since it is the one that can hide a whole state."""
        rtol = max(self.rtol * tightening, min(FINEST_RTOL, self.rtol))
        # No tolerance shows what a step has jumped over, so the very tightest also limits the steps' length.
        longest_share = 1e-4 if tightening <= 1e-6 else 0.0
        atol = self.atol * min(tightening**1.5, tightening)
        return Tolerances(rtol, atol, self.scaled, patience, longest_share)


def is_hopeless(steps: Any, budget: Any, share_done: Any) -> Any:
    """Whether a row has used its steps, or many of them for next to no progress.

    It works on numbers and on the batch engine's vectors alike.
    """
    return (steps > budget) | (
        (steps > budget * TRIAL) & (steps > TRIAL_STEPS) & (steps > budget * share_done * 10.0)
    )
