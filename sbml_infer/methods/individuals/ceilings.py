"""The upper limit of a spread near 0, by its profile. The likelihood is even in a spread, so there it may
fall with the fourth power, of which the curvature sees nothing."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sbml_infer.methods.individuals.ascent import Ascent, Integral, covariance
from sbml_infer.methods.method import in_turn
from sbml_infer.methods.target import Hierarchical
from sbml_infer.problem.cohort import FEWEST_DRAWS, Cohort
from sbml_infer.problem.space import Space

NEAR = 2.0  # standard errors from 0
TRIALS, ITERATIONS = 10, 6  # values of a spread, and Newton steps at each
LEVEL = 0.02  # a gain that is too small to go on for


@dataclass(frozen=True)
class _Held:
    space: Space
    cohort: Cohort


def ceilings(target: Hierarchical, best: Ascent, integral: Integral) -> dict[str, float]:
    """At 95%. The fit's `integral` serves if Laplace's optimum did not stand."""
    space, found = target.space, {}
    theta = space.theta(best.position)
    errors = np.sqrt(np.diag(covariance(space, best.position, best.information))) * space.stretch(theta)
    integral = replace(integral, draws=min(integral.draws, 4 * FEWEST_DRAWS) * bool(best.iterations))
    for name in (x.spread for x in target.cohort.population.effects if x.spread in space.ids):
        i = space.index(name)
        if theta[i] < NEAR * errors[i] or theta[i] == space.bounds[0, i]:
            first = min(2 * errors[i] if theta[i] else math.inf, space.typical[i] or errors[i])
            if top := _ceiling(target, best, integral, name, max(first, theta[i] / 4)):
                found[name] = top
    return found


def _ceiling(target: Hierarchical, best: Ascent, integral: Integral, name: str, gap: float) -> float | None:
    """Starting `gap` above the estimate. None if the profile cannot be followed."""
    from scipy.special import chdtri

    space, count = target.space, len(target.cohort.names)
    theta, i = space.theta(best.position), space.index(name)
    # The rise at which the variance of a normal sample has its exact limit.
    ratio = count / chdtri(count - 1, 0.975)
    goal, room = count / 2 * (math.log(ratio) + 1 / ratio - 1), space.bounds[1, i] - theta[i]
    if not room > 0:
        return None
    least, power, last = _least_cost(target, best, integral, name, theta[i]), 3.0, None
    for _ in range(TRIALS):
        gap = min(gap, room)
        rise = _least_cost(target, best, integral, name, theta[i] + gap) - least
        if not math.isfinite(rise):
            return None
        excess = math.log(max(rise, LEVEL) / goal)
        if gap == room and excess < 0:
            return float(theta[i] + 2 * room)  # beyond the bound, so the end is open
        if last and gap != last[0]:
            power = float(np.clip((excess - last[1]) / math.log(gap / last[0]), 1, 8))
        last, gap = (gap, excess), gap * math.exp(np.clip(-excess / power, -2, 1))
        if abs(excess) < 0.15:
            return float(theta[i] + gap)
    return None


def _least_cost(target: Hierarchical, start: Ascent, integral: Integral, name: str, value: float) -> float:
    """With the spread held. Its own column of theta then does nothing, and its prior counts at `value`."""
    space, rng = target.space, np.random.default_rng(0)
    held = cast(Hierarchical, _Held(space, target.cohort.holding(name, value)))
    is_other = np.array(space.ids) != name
    information = start.information * (np.outer(is_other, is_other) | np.eye(len(space), dtype=bool))
    ascent = Ascent(start.position, start.effects, information)
    for _ in range(ITERATIONS):
        ascent = ascent.advance(held, integral, rng, in_turn(held), ascent.iterations == 1)
        if ascent.gain < LEVEL:
            break
    theta = space.theta(ascent.position)
    return (
        ascent.cost + space.log_shapes(theta).sum() - space.log_shapes(np.where(is_other, theta, value)).sum()
    )
