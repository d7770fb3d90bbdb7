"""What the curvature at the best point says: intervals, and which parameters the data leave undetermined."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.methods.method import require_level
from sbml_infer.methods.optimize.freedom import Freedom
from sbml_infer.methods.optimize.objective import DECADE, nuisance_of, prior_derivatives, spans, units
from sbml_infer.methods.target import Target, solve_seconds
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

IDENTIFIABLE = "identifiable"
NOT_IDENTIFIABLE = "not identifiable"
_CLASSES = np.array([[NOT_IDENTIFIABLE, "bounded above only"], ["bounded below only", IDENTIFIABLE]])
SEVERAL = "several optima"
_LONGEST_NAMED = 6  # factors in a combination
# In `units`: the step of the second differences, and the least curvature that counts.
STEP, LEAST = 0.02, 10.0
PAIR_SECONDS = 10.0  # at most, for second differences along pairs of directions


def classify(bounded_below: Bools, bounded_above: Bools) -> list[str]:
    return _CLASSES[bounded_below.astype(int), bounded_above.astype(int)].tolist()


@dataclass(frozen=True)
class Curvature:
    target: Target
    best: Floats
    information: Floats  # with respect to position

    @property
    def space(self) -> Space:
        return self.target.space

    @property
    def noise(self) -> Bools:
        """Which parameters describe the noise alone."""
        target = self.target
        return nuisance_of(target).noise if isinstance(target, Problem) else np.zeros(len(self.best), bool)

    @cached_property
    def precision(self) -> Floats:
        position = self.space.position(self.best)
        return self.information + np.diag(prior_derivatives(self.space, position, expected=True)[1])

    @cached_property
    def covariance(self) -> Floats:
        """Of positions. A flat direction gets a spread far beyond the bounds.

        A parameter with no effect of its own, such as a rate that is already too fast to matter, is kept
        within reach. Moving it without limit would seem to make up for others, and widen their intervals.
        """
        inert = np.diag(self.precision) * self._reach**2 < 1
        precision = self.precision + np.diag(
            np.where(inert, 2 * self._reach, 1e3 * spans(self.space)) ** -2.0
        )
        scale = np.sqrt(np.diag(precision))
        values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
        return (vectors / np.maximum(values, 1e-15)) @ vectors.T / np.outer(scale, scale)

    @cached_property
    def freedom(self) -> Freedom | None:
        """The residuals' degrees of freedom, if noise is estimated from them."""
        if not (isinstance(self.target, Problem) and self.noise.any()):
            return None
        return Freedom.at(self.target, self.best, self.information, self._reach)

    @property
    def unknown_noise(self) -> Bools:
        """The noise parameters whose points the model can all pass through."""
        unknown = self.noise.copy()
        if self.freedom:
            unknown[self.noise] = self.freedom.is_spent
        return unknown

    def multiplier(self, level: float, gradients: Floats | None = None) -> Floats:
        """Standard errors to an interval's end: the normal quantile, or Student's for estimated noise.

        There is one for each parameter, or for each quantity with a column in `gradients`.
        """
        return self._student(level, gradients)[0]

    def threshold(self, level: float, gradients: Floats | None = None) -> Floats:
        """The rise in cost at the end of a profile interval. Like `multiplier`, exact for a linear model."""
        multiplier, points = self._student(level, gradients)
        return points / 2 * np.log1p(multiplier**2 / points)

    def ends(self, multiplier: Floats) -> Floats:
        """Positions (2, d), so many standard errors away. An open end is infinite."""
        half, sides = multiplier * np.sqrt(np.diag(self.covariance)), np.array([[-1], [1]])
        ends = self.space.position(self.best) + sides * half
        is_closed = (sides * ends < sides * self.space.position_bounds) & (half < self._reach)
        return np.where(is_closed, ends, sides * np.inf)

    def classes(self, level: float) -> list[str]:
        return classify(*np.isfinite(self.ends(self.multiplier(level))))

    def flat_combinations(self, level: float) -> list[str]:
        """Sentences on parameters that make up for each other."""
        return [self._sentence(*group) for group in self.flat_groups(level)]

    def flat_groups(self, level: float) -> list[tuple[Ints, Floats]]:
        """Such parameters, each group with the projector on its flat directions."""
        multiplier, reach = self.multiplier(level), self._reach
        matters_alone = np.diag(self.precision) * reach**2 > multiplier**2
        loose = np.flatnonzero(matters_alone & (multiplier * np.sqrt(np.diag(self.covariance)) >= reach))
        if self.unknown_noise.any() or len(loose) < 2:
            return []
        from scipy.sparse.csgraph import connected_components

        block = self.precision[np.ix_(loose, loose)] * np.outer(reach[loose], reach[loose])
        values, vectors = np.linalg.eigh(block)
        flat = vectors[:, values < multiplier[loose].max() ** 2]
        projector = flat @ flat.T
        count, labels = connected_components(np.abs(projector) > 0.02, directed=False)
        groups = (np.flatnonzero(labels == label) for label in range(count))
        return [(loose[group], projector[np.ix_(group, group)]) for group in groups if len(group) > 1]

    @cached_property
    def _reach(self) -> Floats:
        """A half-width beyond which a quadratic approximation says nothing: the range, or two decades."""
        return np.minimum(np.where(self.space.log_scale, 2 * DECADE, np.inf), spans(self.space))

    def _student(self, level: float, gradients: Floats | None) -> tuple[Floats, Floats]:
        """The multipliers, and the numbers of points from which one noise parameter would give the same."""
        from scipy.special import stdtrit

        require_level(level)
        with np.errstate(all="ignore"):
            directions = self.covariance if gradients is None else self.covariance @ gradients
            known = np.full(directions.shape[1], 1e12), 1.0
            degrees, factor = self.freedom.blend(directions) if self.freedom else known
        return stdtrit(degrees, (1 + level) / 2) * np.sqrt(factor), degrees * factor

    def _sentence(self, members: Ints, projector: Floats) -> str:
        names = [self.space.ids[i] for i in members]
        values, vectors = np.linalg.eigh(projector)
        by_position = vectors[:, values < 0.5].T / self._reach[members]
        by_theta = by_position / self.space.stretch(self.best)[members]
        candidates = []
        if len(by_theta) and len(members) <= _LONGEST_NAMED:
            for weights, write in ((by_theta * self.best[members], product_text), (by_theta, sum_text)):
                rows = echelon(weights)
                whole = np.round(rows * 2) / 2
                if (error := np.abs(rows - whole).max()) < 0.03 and whole.any(axis=0).all():
                    candidates.append((error, " and ".join(write(names, row) for row in whole)))
        if candidates:  # at one point a sum can pass for a product, but only roughly
            return f"Of {', '.join(names)}, the data determine only {min(candidates)[1]}."
        return f"Changes in {', '.join(names)} make up for each other."


def residual_curvature(problem: Problem, theta: Floats, information: Floats) -> Floats:
    """The term of the cost's curvature that Gauss-Newton leaves out, with respect to position.

    Where two rates could trade places, the best fit often has them equal. The predictions then stand still to
    first order, so the information vanishes in that direction, though the cost rises as a parabola.
    The term is given as 0 except along directions in which it exceeds the information.
    """
    space = problem.space
    position, unit = space.position(theta), units(space)
    information = information * np.outer(unit, unit)
    free = np.eye(len(space))[np.abs(position - space.position_bounds).min(axis=0) > 4 * STEP * unit]
    values, vectors = np.linalg.eigh(free @ information @ free.T)

    def along(directions: Floats) -> tuple[Floats, Bools]:
        near, far = _bends(problem, position, directions * unit)
        least = np.maximum(np.vecdot(directions @ information, directions), LEAST)
        # Solver noise and higher orders would each differ between the two steps.
        return near, (near > least) & (np.abs(far - near) < 0.2 * near)

    weak = values < STEP**-2
    directions = vectors.T[weak] @ free
    bends, real = along(directions)
    # Among directions with no information, rounding decides how curved and truly flat ones are blended.
    blended = real | (values[weak] < 1e-10 * values.max(initial=0))
    if real.any() and blended.sum() > 1:
        if 4 * real.sum() * blended.sum() * solve_seconds(problem) > PAIR_SECONDS:
            return np.zeros_like(information)  # which can only widen an interval
        pairs = np.array([along((one + directions[blended]) / 2)[0] for one in directions[real]])
        cross = np.nan_to_num(2 * pairs - (bends[real, None] + bends[blended]) / 2)
        directions = np.linalg.svd(cross, full_matrices=False).Vh @ directions[blended]
        bends, real = along(directions)
    directions[np.abs(directions) < 1e-3] = 0  # a trace of a flat direction would open every interval
    return (directions[real].T * bends[real]) @ directions[real] / np.outer(unit, unit)


def _bends(problem: Problem, position: Floats, directions: Floats) -> Floats:
    """What the predictions' second derivatives add to the cost's, from one step and from two."""
    likelihood, steps = problem.likelihood, STEP * np.array([1, 2])
    moves = np.multiply.outer(np.outer([1, -1], steps), directions).reshape(-1, len(position))
    predicted, noise = problem.predictor.moments(problem.space.theta(np.vstack([position, position + moves])))
    with np.errstate(all="ignore"):
        errors = likelihood.errors(predicted)
        slopes = errors[0] * likelihood.square_weights(predicted[0], noise[0])
        return ((errors[1:] - errors[0]) @ slopes).reshape(2, 2, -1).sum(axis=0) / steps[:, None] ** 2


def echelon(rows: Floats) -> Floats:
    """The reduced row echelon form: the sparsest way to write the same combinations."""
    rows = rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-300)
    done = 0
    for column in range(rows.shape[1]):
        if done == len(rows):
            break
        pivot = done + np.abs(rows[done:, column]).argmax()
        if abs(rows[pivot, column]) > 0.05:
            rows[[done, pivot]] = rows[[pivot, done]]
            lead = rows[done] / rows[done, column]
            rows -= np.outer(rows[:, column], lead)
            rows[done] = lead
            done += 1
    return rows


def product_text(names: list[str], powers: Floats) -> str:
    return "".join(
        f" {'*' if power > 0 else '/'} {name}" + (f"^{abs(power):g}" if abs(power) != 1 else "")
        for name, power in zip(names, powers, strict=True)
        if power
    ).removeprefix(" * ")


def sum_text(names: list[str], weights: Floats) -> str:
    return "".join(
        f" {'+' if weight > 0 else '-'} " + (f"{abs(weight):g} " if abs(weight) != 1 else "") + name
        for name, weight in zip(names, weights, strict=True)
        if weight
    ).removeprefix(" + ")
