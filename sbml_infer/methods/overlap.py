"""The evidence from the weights posterior / proposal, and whether the proposal and the chains vouch for it.

Draws from the proposal find mass that the chains have lost, and the chains find mass that the proposal
lacks. Either parts plain importance sampling from the bridge estimate (Meng and Wong 1996), which uses both.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats, log_sum

HEAVY = math.log(100)  # a state whose weight exceeds the evidence by this is hardly ever proposed
MOST_HEAVY = 0.1
MOST_GAP = 0.1
MOST_DRIFT = 0.05  # beyond what chance explains
UNSEEN = 0.01  # of the error, for regions that are too light for either side to have met
TRIMMED = 3  # weights that a lower bound does not take at their word


@dataclass(frozen=True)
class Overlap:
    log_evidence: float  # the bridge estimate
    noise: float  # its standard error
    gap: float  # importance sampling minus the bridge estimate
    drift: float  # from the first half of the run to the second
    heavy: float  # the share of the chains' states
    at_least: float

    @classmethod
    def of(cls, proposed: Floats, visited: Floats) -> Overlap:
        """From the log weights of independent draws from the proposal, and of the chains (steps, chains)."""
        log_evidence, noise = bridge(proposed, visited)
        halves = zip(np.array_split(proposed, 2), np.array_split(visited, 2), strict=True)
        early, late = (bridge(*half)[0] for half in halves) if len(visited) > 1 else (0.0, math.inf)
        return cls(
            log_evidence=log_evidence,
            noise=noise,
            gap=float(log_sum(proposed)) - math.log(len(proposed)) - log_evidence,
            drift=late - early,
            heavy=float((visited > log_evidence + HEAVY).mean()),
            at_least=lower_bound(proposed),
        )

    @property
    def error(self) -> float:
        """The standard error, and as much again as the checks leave unexplained."""
        return self.noise + abs(self.gap) + abs(self.drift) / 4 + self.heavy / 2 + UNSEEN

    def doubts(self) -> tuple[str, ...]:
        """Why neither the draws nor the evidence can be trusted. NaN fails each check."""
        doubts = []
        if not self.heavy <= MOST_HEAVY:
            doubts.append(f"the proposal hardly reaches {self.heavy:.0%} of the chains' draws")
        if self.gap > MOST_GAP:
            doubts.append(
                f"independent proposals find more mass than the chains do, by {self.gap:.2g} log units"
            )
        elif not self.gap >= -MOST_GAP:
            doubts.append("independent proposals find less mass than the chains do")
        if not abs(self.drift) <= MOST_DRIFT + 4 * self.noise:
            doubts.append("the log evidence still drifts")
        return tuple(doubts)


def bridge(proposed: Floats, visited: Floats) -> tuple[float, float]:
    """The log evidence at which both samples see the same overlap, and its standard error.

    The two count equally whatever their sizes, as the states of a chain are not independent.
    """
    from scipy.optimize import brentq
    from scipy.special import expit

    def excess(log_evidence: float) -> float:
        return expit(proposed - log_evidence).mean() - expit(log_evidence - visited).mean()

    if not np.isfinite(top := proposed.max(initial=-np.inf)):
        return -math.inf, math.inf
    root = brentq(excess, min(top, visited.min()) - 50, max(top, visited.max()) + 50, xtol=1e-6, disp=False)
    ours, theirs = expit(proposed - root), expit(root - visited)
    # Whole chains are independent of each other; a few are cut into pieces.
    pieces = np.array_split(theirs, min(-(-16 // theirs.shape[1]), len(theirs)))
    means = np.concatenate([piece.mean(axis=0) for piece in pieces])
    return root, math.sqrt(ours.var() / len(ours) + means.var() / len(means)) / max(ours.mean(), 1e-300)


def lower_bound(proposed: Floats) -> float:
    """On the log evidence. Importance sampling can miss mass, but overshoots only by a few lucky draws."""
    if np.isfinite(proposed).sum() <= TRIMMED:
        return -math.inf
    cap = np.partition(proposed, -TRIMMED)[-TRIMMED]
    weights = np.exp(np.minimum(proposed - cap, 0))
    return float(cap + np.log(weights.mean()) - 3 * weights.std() / weights.mean() / len(weights) ** 0.5)
