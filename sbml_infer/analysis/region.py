"""The extremes of any quantity over the parameters that fit: the ends of its profile-likelihood interval.

This is the prediction profile of Kreutz, Raue and Timmer (2012), found at its two ends alone. Every end is
the value at a point that was simulated and that fits, so no approximation stands behind it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.optimize.curvature import Curvature
from sbml_infer.methods.optimize.descent import Descent, descend
from sbml_infer.methods.optimize.objective import Expansion, Objective, spans, units
from sbml_infer.methods.target import Differentiable

SIDES = np.array([-1, 1])
SLACK = 0.004  # the share by which a rise may exceed the threshold: half of that in an interval's width
GAIN = 1e-3  # a search ends when its quantity moves by less than this share of its distance from the best
ITERATIONS, PATIENCE = 80, 3
WAVE = 8  # quantities that are searched together
# Quantities whose deviations have this cosine peak at the same points, but for as much as it lacks of 1.
ALIKE = 0.997
SOLVER_ERROR = 1e-5
OPTIMA = 6  # around which points are scattered at first


@dataclass(frozen=True)
class Quantities:
    """`read` takes rows of `values(theta)` to rows of quantities. `jacobian` is that of `values`."""

    values: Callable[[Floats], Floats]
    jacobian: Callable[[Floats], Floats]
    read: Callable[[Floats], Floats]

    def __call__(self, theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.read(self.values(theta))

    def slopes(self, theta: Floats, steps: Floats) -> Floats:
        """(rows, parameters, quantities): the change for each of these small `steps` of theta."""
        values = self.values(theta)
        with np.errstate(all="ignore"):
            moved = values[:, None] + self.jacobian(theta).swapaxes(1, 2) * steps[:, :, None]
            return self.read(np.concatenate(moved)).reshape(*steps.shape, -1) - self.read(values)[:, None]

    def resolution(self, theta: Floats) -> Floats:
        """The change in each quantity that solver error alone could make."""
        values = self.values(theta[None])
        errors = SOLVER_ERROR * np.random.default_rng(0).choice(SIDES, (8, values.shape[1]))
        with np.errstate(all="ignore"):
            return np.abs(self.read(values * (1 + errors)) - self.read(values)).max(axis=0)


@dataclass(frozen=True)
class Region:
    """The parameters whose cost exceeds that of the best point by no more than a threshold."""

    target: Differentiable
    curvature: Curvature  # at the best point
    known: Floats  # other good theta, the best first

    def gradients(self, quantities: Quantities) -> Floats:
        """(d, quantities): at the best point, with respect to position."""
        space, theta = self.target.space, self.curvature.best[None]
        step = 1e-6 * units(space)
        return quantities.slopes(theta, step * space.stretch(theta))[0] / step[:, None]

    def extremes(self, quantities: Quantities, threshold: Floats) -> Extremes:
        """Quantities that vary alike share their extreme points, as the times of a curve do. So the most
        unlike are searched first, and each point that fits counts for all. Each has its own `threshold`."""
        found = Extremes(self, quantities, threshold)
        found.visit(self._scattered(threshold.max(initial=0)))
        searched = np.empty(0, np.int64)
        while len(wave := found.unlike(searched)):
            _search(found, wave.repeat(2), np.tile([0, 1], len(wave)))
            searched = np.append(searched, wave)
        return found

    def _scattered(self, threshold: float) -> Floats:
        """Positions along the principal axes, and along each parameter far enough to leave a plateau."""
        space = self.target.space
        unit, known = units(space), space.position(np.vstack([self.curvature.best, self.known]))
        variances, axes = np.linalg.eigh(self.curvature.covariance / np.outer(unit, unit))
        lengths = np.minimum(np.sqrt(2 * threshold * np.abs(variances)), 4)
        moves = [share * (axes * lengths).T * unit for share in (0.95, 0.5, 0.1, 0.01)]
        moves += [np.diag(share * spans(space)) for share in (0.1, 0.25, 0.5, 1)]
        costs = Objective(self.target, closed_form=False).cost(known)[1]
        optima = known[costs <= costs[0] + threshold]
        centres = optima[_far_apart(optima / unit, 0.25)]
        around = centres[:, None, None] + np.multiply.outer(SIDES, np.concatenate(moves))
        return np.vstack([optima, np.clip(around.reshape(-1, len(unit)), *space.position_bounds)])


class Extremes:
    """The lowest and highest value of each quantity, over the points seen so far that fit."""

    def __init__(self, region: Region, quantities: Quantities, threshold: Floats) -> None:
        self.quantities, self.threshold, best = quantities, threshold, region.curvature.best
        self.objective, self.space = Objective(region.target, closed_form=False), region.target.space
        position = self.space.position(best[None])
        self._cost = self.objective.cost(position)[1][0]
        self.centre, self._resolution = quantities(best[None])[0], quantities.resolution(best)
        self.ends = np.tile(self.centre, (2, 1))
        self.positions = np.tile(position, (2, len(self.centre), 1))  # where the ends were found
        self.rises = np.zeros_like(self.ends)  # in cost, there
        self._scatter = self.centre[None]

    def visit(self, position: Floats) -> tuple[Floats, Floats, Floats | None]:
        """The rises in cost, the quantities and the errors of the fit at these positions."""
        _, cost, errors = self.objective.trial(position)
        rise = np.maximum(cost - self._cost, 0)
        values = np.full((len(position), len(self.centre)), np.nan)
        if (near := rise < 100 * self.threshold.max(initial=0)).any():
            values[near] = self.quantities(self.space.theta(position[near]))
        is_within = rise[:, None] <= (1 + SLACK) * self.threshold
        if len(fits := np.flatnonzero(is_within.any(axis=1))):
            fitting = np.where(is_within[fits], values[fits], np.nan)
            for side, sign in enumerate(SIDES):
                outward = np.where(np.isnan(fitting), -np.inf, sign * fitting)
                further = np.flatnonzero(outward.max(axis=0) > sign * self.ends[side])
                rows = fits[outward.argmax(axis=0)[further]]
                self.ends[side, further] = values[rows, further]
                self.positions[side, further], self.rises[side, further] = position[rows], rise[rows]
            if len(self._scatter) == 1:
                self._scatter = values[fits]
        return rise, values, errors

    def scale(self) -> Floats:
        """Quantities are searched as asinh(value / scale). That is linear for one that changes sign, and
        else a logarithm, which tells 1e-3 from 1e-6."""
        with np.errstate(all="ignore"):
            keeps_sign, widths = self.ends.prod(axis=0) > 0, np.ptp(self.ends, axis=0)
        return np.where(keeps_sign, 1e-9 * np.abs(self.centre), 1e3 * widths) + 1e-300

    def deviations(self, values: Floats, scale: Floats, which: Ints | slice = slice(None)) -> Floats:
        with np.errstate(all="ignore"):
            return np.arcsinh(values / scale) - np.arcsinh(self.centre[which] / scale)

    def unlike(self, searched: Ints) -> Ints:
        """The next quantities to search: each is the least like those before it."""
        with np.errstate(invalid="ignore"):
            varies = np.flatnonzero(np.abs(self.ends - self.centre).max(axis=0) > self._resolution)
        if not len(varies):
            return varies
        leaders = np.unique(np.concatenate(self.positions[:, varies]), axis=0)
        values = np.vstack([self._scatter, self.quantities(self.space.theta(leaders))])
        deviations, reach = (self.deviations(x, self.scale()) for x in (values, self.ends))
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(deviations / np.abs(np.where(deviations < 0, *reach)), posinf=0, neginf=0)
        shares /= np.linalg.norm(shares, axis=0) + 1e-300
        likeness = np.abs(shares[:, searched].T @ shares[:, varies]).max(axis=0, initial=0)
        likeness[np.isin(varies, searched)] = 1
        wave: list[int] = []
        while len(wave) < WAVE and likeness.min() < (ALIKE if len(searched) else 1 - 1e-9):
            wave.append(varies[chosen := likeness.argmin()])
            likeness = np.maximum(likeness, np.abs(shares[:, wave[-1]] @ shares[:, varies]))
            likeness[chosen] = 1
        return np.array(wave, np.int64)


@dataclass(frozen=True)
class _Pull(Objective):
    """Minimises rise^2 / (2 T) - 2 T pull log(distance), where T is the threshold and the distance is that of
    the row's quantity from its best value. With a pull of 1, that ends at T on a quadratic profile."""

    found: Extremes = None  # type: ignore[assignment]
    goals: Floats = None  # type: ignore[assignment]  # (rows, 4): the quantity, its sign, scale and pull

    def rows(self, index: Ints) -> _Pull:
        return replace(self, goals=self.goals[index])

    @property
    def threshold(self) -> Floats:
        return self.found.threshold[self.goals[:, 0].astype(int)]

    def measure(self, position: Floats) -> tuple[Floats, Floats, Floats, Floats | None]:
        """The rise, the row's quantity, its distance, and the errors of the fit."""
        which, (_, sign, scale, _) = self.goals[:, 0].astype(int), self.goals.T
        rise, values, errors = self.found.visit(position)
        own = values[np.arange(len(position)), which]
        return rise, own, sign * self.found.deviations(own, scale, which), errors

    def merit(self, rise: Floats, distance: Floats) -> Floats:
        threshold = self.threshold
        with np.errstate(all="ignore"):
            merit = rise**2 / (2 * threshold) - 2 * threshold * self.goals[:, 3] * np.log(distance)
        return np.where(np.isfinite(merit), merit, np.inf)

    def trial(self, position: Floats) -> tuple[Floats, Floats, Floats | None]:
        rise, _, distance, errors = self.measure(position)
        return position, self.merit(rise, distance), errors

    def expand(self, position: Floats, rough: bool = False) -> Expansion:
        found, (which, sign, scale, pull) = self.found, self.goals.T
        space, threshold = found.space, self.threshold
        rise, own, distance, _ = self.measure(position)
        theta, step = space.theta(position), 1e-6 * units(space)
        slopes = found.quantities.slopes(theta, step * space.stretch(theta))
        slopes = slopes[np.arange(len(theta)), :, which.astype(int)] / step
        with np.errstate(all="ignore"):
            outward = slopes * (sign / np.hypot(own, scale) / distance)[:, None]  # of log(distance)
        outward = np.nan_to_num(outward, posinf=0, neginf=0)
        local, weight, force = (
            found.objective.expand(position),
            np.maximum(rise / threshold, 1e-3),
            2 * threshold * pull,
        )
        # Near the best point the merit is flat in the cost, which would leave no direction to prefer.
        firm = np.maximum(weight, 0.2)
        curvature = firm[:, None, None] * local.curvature + _outer(local.gradient) / threshold[:, None, None]
        return replace(
            local,
            gradient=weight[:, None] * local.gradient - force[:, None] * outward,
            curvature=curvature + force[:, None, None] * _outer(outward),
            weights=None if local.weights is None else local.weights * firm[:, None],
        )


def _search(found: Extremes, which: Ints, side: Ints) -> None:
    """Pull each quantity outwards, and adjust the pull until the rise is the threshold."""
    count, threshold = len(which), found.threshold[which]
    position, scale = found.positions[side, which], found.scale()[which]
    pull, radius, stalls = np.ones(count), np.full(count, 0.2), np.zeros(count, np.int64)
    for _ in range(ITERATIONS):
        if not len(rows := np.flatnonzero(stalls < PATIENCE)):
            break
        goals = np.column_stack([which, SIDES[side], scale, pull])[rows]
        objective = _Pull(found.objective.target, found=found, goals=goals)
        rise, _, before, _ = objective.measure(position[rows])
        fresh = np.zeros(len(rows), np.int64)
        merit = objective.merit(rise, before)
        start = Descent(position[rows], merit, radius[rows], fresh, np.where(merit < np.inf, 0, 10))
        end = descend(objective, start, 1, tolerance=0)
        rise, _, after, _ = objective.measure(end.position)
        is_speeding_up = end.radius > 2 * radius[rows]
        position[rows], radius[rows] = end.position, np.maximum(end.radius, 1e-4)
        with np.errstate(all="ignore"):
            still = ~(np.abs(after - before) > _margin(before)) & ~is_speeding_up
            ratio = threshold[rows] / rise
        # Short of the threshold, a quantity may be at its limit, which shows when more pull does nothing.
        stalls[rows] = np.where(still & (ratio * (1 + SLACK) >= 1), stalls[rows] + 1, 0)
        stalls[rows[~(after > 0)]] = PATIENCE
        pull[rows] = np.minimum(pull[rows] * np.clip(ratio**1.5, 1 / 3, 3), 1e4)
        # Another search may have got further, or shown that the quantity changes sign.
        ends, latest = found.ends[side, which], found.scale()[which]
        ahead = SIDES[side] * found.deviations(ends, scale, which)
        again = latest > 1e6 * scale
        again[rows] |= (ahead[rows] > after + 5 * _margin(after)) & (stalls[rows] > 0)
        position[again], scale[again] = found.positions[side, which][again], latest[again]
        pull[again], radius[again], stalls[again] = 1, 0.2, 0


def _margin(distance: Floats) -> Floats:
    """A change that does not count. Far out on a logarithmic scale, it is a share of the value itself."""
    return GAIN * np.minimum(distance, 2)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None, :]


def _far_apart(points: Floats, least: float) -> list[int]:
    """The first point, and then always the furthest from those chosen, while it is `least` away."""
    chosen, distances = [0], np.linalg.norm(points - points[0], axis=1)
    while distances.max() > least and len(chosen) < OPTIMA:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
