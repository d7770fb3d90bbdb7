"""Scale, offset and noise parameters, whose best values have a closed form once the model is solved.

Only parameters with flat priors qualify. Any other is left to the optimiser, which gives the same optimum.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints, Sums, group
from sbml_infer.model.calculus import is_linear
from sbml_infer.model.expression import Expr
from sbml_infer.problem.measurement import Formulas
from sbml_infer.problem.problem import Problem


@dataclass(frozen=True)
class _Use:
    """A parameter stands for the symbol `name` of `formula`, at these points."""

    formula: Expr
    name: str
    points: Ints

    @property
    def is_factor(self) -> bool:
        return is_linear(self.formula, {self.name}, proportional=True)


class Nuisance:
    def __init__(self, problem: Problem) -> None:
        self._model, self._likelihood = problem.measurement, problem.likelihood
        self._bounds, count = problem.space.bounds, len(problem.space)
        in_mean, in_noise = _uses(self._model.prediction, count), _uses(self._model.noise, count)
        passive = np.flatnonzero(~self._model.binding.affects.any(axis=0)).tolist()
        if self._model.at_references:  # a reference would have to follow such a parameter
            passive = sorted({*passive} - _uses(self._model.at_references, count).keys())
        self.noise = np.isin(np.arange(count), [i for i in passive if i in in_noise and i not in in_mean])
        self.scales = np.isin(np.arange(count), [i for i in passive if i in in_mean])  # and offsets
        self.has_estimated_noise = np.zeros(len(problem.measured), bool)  # for each point
        for i in np.flatnonzero(self.noise).tolist():
            self.has_estimated_noise[_points(in_noise[i])] = True
        flat = [i for i in passive if problem.space.priors[i].flat]

        # Points of one pool keep their relative weights, whatever the noise turns out to be.
        pool = np.full(len(problem.measured), -1)
        if self._likelihood.integrates_widths:
            pool = problem.description.measurements["series"].factorize()[0]
        levels, powers = {}, self._likelihood.powers
        for i in flat:
            if self.noise[i] and all(use.is_factor for use in in_noise[i]):
                points = _points(in_noise[i])
                is_free = _distinct(points) and (pool[points] < 0).all()
                if is_free and _alike(powers[points]) and powers[points[0]]:
                    pool[points], levels[i] = i, points
        self._levels, self._level_sums = np.array(list(levels), np.int64), Sums(list(levels.values()))
        self._powers = np.array([powers[points[0]] for points in levels.values()])

        pairs = self._pairs({i: in_mean[i] for i in flat if i in in_mean and i not in in_noise}, pool)
        sets = [_points(in_mean[pair[0]]) for pair in pairs]
        self._first, self._second = (np.array([pair[k] for pair in pairs], np.int64) for k in (0, -1))
        self._paired, self._sums = self._first != self._second, Sums(sets)
        self._logged = np.array([self._likelihood.log_factor[points[0]] > 0 for points in sets], bool)
        self.solved = np.isin(np.arange(count), np.concatenate([self._levels, self._first, self._second]))

    def solve(
        self, theta: Floats, outputs: Floats, measured: Floats | None = None, held: Bools | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Theta with the `solved` parameters at their best, unless `held`; its log-likelihood and errors."""
        lower, upper = (np.where(False if held is None else held, theta, end) for end in self._bounds)
        lower, upper = np.broadcast_to(lower, theta.shape), np.broadcast_to(upper, theta.shape)
        table, levels = self._model.table(theta, outputs), self._levels
        table[:, levels] = 1
        with np.errstate(all="ignore"):
            noise = self._model.noise(table)
            if len(self._first):
                self._regress(table, noise**-2, measured, lower, upper)
            predicted = self._model.prediction(table)
            errors = self._likelihood.errors(predicted, measured)
            if len(levels):
                sizes = np.abs(errors / noise)
                moments = self._level_sums(np.where(self._likelihood.least_squares, sizes * sizes, sizes))
                best = (moments / self._level_sums.sizes) ** (1 / self._powers)
                # Data that are matched exactly would otherwise get a noise of 0, which has no density.
                table[:, levels] = np.clip(np.maximum(best, 1e-100), lower[:, levels], upper[:, levels])
                noise = self._model.noise(table)
            value = self._likelihood(predicted, noise, measured)
        return np.where(np.isfinite(value)[:, None], table[:, : theta.shape[1]], theta), value, errors

    def _pairs(self, candidates: dict[int, list[_Use]], pool: Ints) -> list[list[int]]:
        """For each set of points, one or two parameters in which its errors are linear, or log-linear."""
        logged = self._likelihood.log_factor > 0
        owner = np.full(len(pool), -1)
        pairs: list[list[int]] = []
        for i in sorted(candidates, key=lambda i: len(_points(candidates[i]))):
            uses = candidates[i]
            points = _points(uses)
            if not (self._likelihood.least_squares[points].all() and _distinct(points)):
                continue
            if not all(_alike(labels[points]) for labels in (pool, logged, owner)):
                continue
            if logged[points[0]] and not (self._bounds[0, i] >= 0 and all(use.is_factor for use in uses)):
                continue
            if not all(is_linear(use.formula, {use.name}) for use in uses):
                continue
            if owner[points[0]] < 0:
                owner[points] = len(pairs)
                pairs.append([i])
            elif len(pair := pairs[owner[points[0]]]) == 1 and not logged[points[0]]:
                together = ((a, b) for a in uses for b in candidates[pair[0]] if a.formula is b.formula)
                if all(is_linear(a.formula, {a.name, b.name}) for a, b in together):
                    pair.append(i)
        return pairs

    def _regress(
        self, table: Floats, weights: Floats, measured: Floats | None, lower: Floats, upper: Floats
    ) -> None:
        """Write the weighted least-squares values of each pair into the table, within their bounds."""
        first, second, logged = self._first, self._second, self._logged

        def predict(a: float, b: float) -> Floats:
            table[:, second] = b
            table[:, first] = np.where(logged, np.exp(a), a)
            return self._model.prediction(table)

        def on_scale(values: Floats) -> Floats:
            return np.where(logged, np.log(values[:, first]), values[:, first])

        now, other = on_scale(table), table[:, second]
        low, high = on_scale(lower), on_scale(upper)
        base = predict(0, 0)
        y, origin = self._likelihood.errors(base, measured), self._likelihood.scaled(base)
        x = self._likelihood.scaled(predict(1, 0)) - origin
        xx, xy = self._sums(weights * x * x), self._sums(weights * x * y)
        if self._paired.any():
            z = self._likelihood.scaled(predict(0, 1)) - origin
            xz, zz, zy = (self._sums(weights * z * v) for v in (x, z, y))
            determinant = xx * zz - xz * xz
            a = np.where(determinant > 1e-12 * xx * zz, (xy * zz - xz * zy) / determinant, now)
            # In two dimensions, clipping the first, the second and the first again is exact.
            b = np.where(zz > 0, (zy - xz * np.clip(a, low, high)) / zz, other)
            table[:, second] = b = np.clip(b, lower[:, second], upper[:, second])
            xy = xy - xz * b
        a = np.where(xx > 0, xy / xx, now)
        table[:, first] = np.clip(np.where(logged, np.exp(a), a), lower[:, first], upper[:, first])


def _uses(formulas: Formulas, count: int) -> dict[int, list[_Use]]:
    uses = defaultdict(list)
    for shape in formulas.shapes:
        for slot, columns in enumerate(shape.columns):
            for i, where in enumerate(group(np.minimum(columns, count))[:count]):
                if len(where):
                    uses[i].append(_Use(shape.formula, str(slot), shape.points[where]))
    return dict(uses)


def _points(uses: list[_Use]) -> Ints:
    return np.concatenate([use.points for use in uses])


def _distinct(points: Ints) -> bool:
    return len(np.unique(points)) == len(points)


def _alike(labels: np.ndarray) -> bool:
    return bool((labels == labels[0]).all())
