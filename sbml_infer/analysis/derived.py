"""Quantities read off predicted curves: the peak, its time, the area, the EC50, or the user's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.problem.question import Question

Quantity = str | Callable[[pd.Series], float]
TIMES, LEAST_TIMES = 300, 40  # along a whole curve, and between two changes
DOSES = 100
INSTANT = 1e-9  # of the span: so long before a change, a curve has the value from which it jumps


@dataclass(frozen=True)
class Derivation:
    question: Question  # the curves that it needs
    axis: int  # of the question's shape, along which they run
    function: Callable[[Floats], Floats]  # of curves along the last axis

    @classmethod
    def of(cls, quantity: Quantity, question: Question, changes: Sequence[float]) -> Derivation:
        """Our own quantities do not rest on the points that were asked for, but on many more between them."""
        scans, last = question.scans, len(question.shape) - 1
        if callable(quantity):
            if len(question.times) == 1 and scans:
                name, axis = list(scans)[-1], last - 1
                return cls(question, axis, partial(_own, quantity, pd.Index(scans[name], name=name)))
            return cls(question, last, partial(_own, quantity, pd.Index(question.times, name="time")))
        if quantity == "ec50":
            if not scans:
                raise Error("An EC50 needs a scan of doses, as in values={'L': [0.01, 0.1, 1, 10]}.")
            name = next(iter(scans))
            doses = _doses(name, scans[name])
            return cls(replace(question, values=question.values | {name: doses}), 2, partial(_ec50, doses))
        if quantity not in OF_TIME:
            raise unknown(quantity, [*OF_TIME, "ec50"], "a quantity to derive, nor a function")
        times, weights = _times(quantity, question.times, changes)
        return cls(replace(question, times=times), last, partial(OF_TIME[quantity], times, weights))

    def __call__(self, values: Floats) -> Floats:
        """From rows of the question's points to rows of quantities, which are NaN where a curve is."""
        curves = np.moveaxis(values.reshape(len(values), *self.question.shape), 1 + self.axis, -1)
        failed = np.isnan(curves).any(axis=-1)
        derived = np.full(failed.shape, np.nan)
        with np.errstate(all="ignore"):
            derived[~failed] = self.function(curves[~failed])
        return derived.reshape(len(values), -1)

    @property
    def points(self) -> pd.Index:
        shape, points = self.question.shape, self.question.points
        firsts = np.arange(len(points)).reshape(shape).take(0, axis=self.axis).ravel()
        return points[firsts].droplevel(self.axis - len(shape))


def _times(quantity: str, asked: Floats, changes: Sequence[float]) -> tuple[Floats, Floats]:
    """Times across the span, and their weights in an integral."""
    first, last = asked.min(), asked.max()
    if not first < last < np.inf:
        raise Error(
            f"'{quantity}' is taken between the first and the last time. Give two finite times or more."
        )
    knots = np.unique([first, *(time for time in changes if first < time <= last), last])
    # Closer together after each change, where most responses are fastest.
    even = np.linspace(0, 1, max(TIMES // (len(knots) - 1), LEAST_TIMES) | 1)
    simpson = np.append(np.resize([2, 4], len(even) - 1), 1) * even[1] / 3
    lengths = np.diff(knots)[:, None]
    times = knots[:-1, None] + lengths * (1 - INSTANT) * even**2
    return np.append(times, last), np.append(lengths * 2 * even * simpson, 0)


def _doses(name: str, asked: Floats) -> Floats:
    positive = asked[asked > 0]
    if asked.min() < 0 or not asked.min() < asked.max() < np.inf:
        raise Error(f"An EC50 needs two or more finite values of '{name}', with none below 0.")
    if asked.min() == 0:
        return np.append(0, np.geomspace(positive.min() / 100, positive.max(), DOSES))
    return np.geomspace(positive.min(), positive.max(), DOSES)


def _vertex(times: Floats, curves: Floats) -> tuple[Floats, Floats]:
    """The time and height of the peak, from a parabola through the highest point and its neighbours."""
    top, each = curves.argmax(axis=1), np.arange(len(curves))
    near = np.clip(top + np.array([[-1], [0], [1]]), 0, len(times) - 1)
    (before, after), (rise, fall) = np.diff(times[near], axis=0), np.diff(curves[each, near], axis=0)
    bend = (fall / after - rise / before) / (before + after)
    slope = rise / before + bend * before
    # An end has no neighbour, and beside a change the curve may jump or have a corner.
    is_smooth = (bend < 0) & (np.minimum(before, after) > 0.01 * np.maximum(before, after))
    shift = np.where(is_smooth, -slope / (2 * bend), 0)
    return times[top] + shift, curves[each, top] + np.where(is_smooth, slope * shift / 2, 0)


def _ec50(doses: Floats, curves: Floats) -> Floats:
    """The lowest dose that gives half of the largest effect, up or down, beyond that of the first dose."""
    effect, each = curves - curves[:, :1], np.arange(len(curves))
    largest = effect[each, np.abs(effect).argmax(axis=1)]
    shares = effect / largest[:, None]
    above = (shares >= 0.5).argmax(axis=1)
    low, high = shares[each, above - 1], shares[each, above]
    a, b, along = doses[above - 1], doses[above], (0.5 - low) / (high - low)
    half = np.where(a > 0, a * (b / a) ** along, b * along)
    return np.where(np.abs(largest) > 1e-5 * np.abs(curves[:, 0]), half, np.nan)


def _own(function: Callable[[pd.Series], float], index: pd.Index, curves: Floats) -> Floats:
    results = [function(pd.Series(curve, index)) for curve in curves]
    if results and (np.ndim(results[0]) or np.asarray(results[0]).dtype.kind not in "biuf"):
        raise Error(
            f"A function to derive takes a curve, as a Series by {index.name}, and returns one number."
        )
    return np.array(results, float)


OF_TIME: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "peak": lambda times, _, curves: _vertex(times, curves)[1],
    "peak_time": lambda times, _, curves: _vertex(times, curves)[0],
    "auc": lambda _, weights, curves: curves @ weights,
}
