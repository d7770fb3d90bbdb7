"""Quantities read off predicted curves: the peak, its time, the area, the EC50, or the user's own."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbml_infer.analysis.region import SOLVER_ERROR
from sbml_infer.arrays import Bools, Floats
from sbml_infer.errors import Error, listing, unknown
from sbml_infer.problem.question import Question

Quantity = str | Callable[[pd.Series], float]
OF_TIME = ("peak", "peak_time", "auc")
ROUNDS = 4  # of adding points

STRIPS, LEAST_STRIPS = 150, 20  # along a whole curve, and between two changes. Each has a time in its middle
INSTANT = 1e-9  # of the span: so long before a change, a curve has the value from which it jumps
STRAIGHT = 2e-3  # the share of a curve's range by which the middle of a strip may leave its chord
SPLIT = 8
MOST_POINTS = 40_000  # up to which strips are split

DOSES_PER_DECADE, FEWEST_DOSES, MOST_DOSES = 16, 100, 200
# The share of the effect in a scan's outermost decade: at which it goes no further, and that is a plateau.
LEVEL, NEARLY_LEVEL = 0.01, 0.05


@dataclass(frozen=True, eq=False)
class Derivation(ABC):
    question: Question  # the curves that it needs
    axis: int  # of the question's shape, along which they run

    @staticmethod
    def of(quantity: Quantity, question: Question, changes: Sequence[float]) -> Derivation:
        """Our own quantities do not rest on the points that were asked for, but on many more."""
        scans, last = question.scans, len(question.shape) - 1
        if callable(quantity):
            if len(question.times) == 1 and scans:
                name = list(scans)[-1]
                return _Own(question, last - 1, quantity, pd.Index(scans[name], name=name))
            return _Own(question, last, quantity, pd.Index(question.times, name="time"))
        if not (isinstance(quantity, str) and quantity in (*OF_TIME, "ec50")):
            raise unknown(str(quantity), [*OF_TIME, "ec50"], "a quantity to derive, nor a function")
        if quantity == "ec50":
            return _Ec50.around(question)
        return _OverTime.across(quantity, question, changes)

    def resolved(self, examples: Callable[[Question], Floats]) -> Derivation:
        """With as many points as its curves need. `examples` simulates a few typical rows of a question."""
        derivation, curves = self, self._curves(examples(self.question))
        for _ in range(ROUNDS):
            with np.errstate(all="ignore"):
                if (finer := derivation._finer(curves)) is None:
                    break
            trial = finer._curves(examples(finer.question))
            if self._unreadable(trial).sum() > self._unreadable(curves).sum():
                break
            derivation, curves = finer, trial
        derivation._warn(
            np.asarray(self._unreadable(curves).all(axis=0)), "have an undefined point, such as 0/0"
        )
        with np.errstate(all="ignore"):
            return derivation._judged(curves)

    def __call__(self, values: Floats) -> Floats:
        """From rows of the question's points to rows of quantities, which are NaN where a curve is."""
        curves = self._curves(values)
        failed = self._unreadable(curves)
        derived = np.full(failed.shape, np.nan)
        with np.errstate(all="ignore"):
            derived[~failed] = self._read(curves[~failed])
        return derived

    @property
    def points(self) -> pd.Index:
        shape, points = self.question.shape, self.question.points
        firsts = np.arange(len(points)).reshape(shape).take(0, axis=self.axis).ravel()
        return points[firsts].droplevel(self.axis - len(shape))

    @abstractmethod
    def _read(self, curves: Floats) -> Floats:
        """Of each row."""

    def _unreadable(self, curves: Floats) -> Bools:
        return np.asarray(np.isnan(curves).any(axis=-1))

    def _finer(self, curves: Floats) -> Derivation | None:
        """The same with more points, if these typical curves call for them."""
        return None

    def _judged(self, curves: Floats) -> Derivation:
        """What can be said of these typical curves, which get no more points."""
        return self

    def _curves(self, values: Floats) -> Floats:
        """(rows, quantities, points of a curve)."""
        curves = np.moveaxis(values.reshape(len(values), *self.question.shape), 1 + self.axis, -1)
        return curves.reshape(len(values), -1, curves.shape[-1])

    def _warn(self, which: Bools, what: str) -> None:
        if which.any():
            warnings.warn(
                f"These curves {what}: {listing(list(map(str, self.points[which])))}.", stacklevel=2
            )


@dataclass(frozen=True, eq=False)
class _Own(Derivation):
    function: Callable[[pd.Series], float]
    index: pd.Index

    def _unreadable(self, curves: Floats) -> Bools:
        """The function may well pass over an undefined point."""
        return np.asarray(np.isnan(curves).all(axis=-1))

    def _read(self, curves: Floats) -> Floats:
        usage = (
            f"A function to derive takes a curve, as a Series by {self.index.name}, and returns one number"
        )
        try:
            results = [self.function(pd.Series(curve, self.index)) for curve in curves]
        except KeyError as error:
            asked = listing([f"{x:g}" for x in self.index])
            raise Error(f"{usage}. It read {error}, but the prediction has only {asked}.") from error
        if results and (np.ndim(results[0]) or np.asarray(results[0]).dtype.kind not in "biuf"):
            raise Error(f"{usage}.")
        return np.array(results, float)


@dataclass(frozen=True, eq=False)
class _OverTime(Derivation):
    """Its times are the edges of strips, and between them their middles."""

    quantity: str
    borders: Floats  # the first and the last time, and both sides of each change

    @classmethod
    def across(cls, quantity: str, question: Question, changes: Sequence[float]) -> _OverTime:
        first, last = question.times.min(), question.times.max()
        if not first < last < np.inf:
            raise Error(
                f"'{quantity}' is taken between the first and the last time. Give two finite times or more."
            )
        knots = np.unique([first, *(time for time in changes if first < time <= last), last])
        count = max(max(STRIPS, len(question.times)) // (len(knots) - 1), LEAST_STRIPS)
        # Closer together after each change, where most responses are fastest.
        edges = knots[:-1, None] + np.diff(knots)[:, None] * (1 - INSTANT) * np.linspace(0, 1, count + 1) ** 2
        borders = np.append(edges[:, [0, -1]], last)
        return cls(question, len(question.shape) - 1, quantity, borders)._with(np.append(edges, last))

    def _with(self, edges: Floats) -> _OverTime:
        times = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), edges)
        return replace(self, question=replace(self.question, times=times))

    def _read(self, curves: Floats) -> Floats:
        times = self.question.times
        if self.quantity == "auc":  # by Simpson's rule
            return (curves[:, :-1:2] + 4 * curves[:, 1::2] + curves[:, 2::2]) @ np.diff(times[::2]) / 6
        time, height = _vertex(times, curves)
        if self.quantity == "peak":
            return height
        # On a plateau, solver error alone would choose the highest point. A curve rises until its border.
        noise = np.minimum(SOLVER_ERROR * np.abs(height), 1e-3 * np.ptp(curves, axis=1))
        is_tied, at = curves >= (height - noise)[:, None], np.searchsorted(times, self.borders)
        has_left = np.logical_or.accumulate(np.logical_or.accumulate(is_tied, 1) & ~is_tied, 1)
        on_first = (is_tied & ~has_left)[:, at]  # the borders on the first plateau
        last = len(at) - 1 - on_first[:, ::-1].argmax(axis=1)
        return np.where(on_first.any(axis=1), self.borders[np.where(is_tied[:, 0], 0, last)], time)

    def _bends(self, curves: Floats) -> Floats:
        """(quantities, strips): how far a middle is from its chord, as a share of the curve's range."""
        off = np.abs(curves[..., 1::2] - (curves[..., :-1:2] + curves[..., 2::2]) / 2)
        size = np.maximum(np.ptp(curves, axis=-1), 1e3 * SOLVER_ERROR * np.abs(curves).max(axis=-1))
        edges = self.question.times[::2]
        is_wide = np.diff(edges) > 1e3 * INSTANT * np.ptp(edges)  # the others hold a jump, and have found it
        return np.nan_to_num(off / size[..., None], posinf=0).max(axis=0) * is_wide

    def _finer(self, curves: Floats) -> _OverTime | None:
        edges, bends = self.question.times[::2], self._bends(curves).max(axis=0)
        room = max(MOST_POINTS // curves.shape[1] - curves.shape[2], 0) // (2 * (SPLIT - 1))
        # Where many are far from straight, others may look so only because they span whole waves.
        count = len(bends) if (bends > 0.1).mean() > 0.1 else (bends > STRAIGHT).sum()
        worst = np.argsort(-bends)[: min(room, count)]
        added = np.linspace(edges[worst], edges[worst + 1], SPLIT + 1)[1:-1]
        return self._with(np.union1d(edges, added)) if len(worst) else None

    def _judged(self, curves: Floats) -> _OverTime:
        widths = np.diff(self.question.times[::2])
        errors = self._bends(curves) @ widths / widths.sum()
        self._warn(errors > 10 * STRAIGHT, f"vary too fast for an exact '{self.quantity}'; shorten the span")
        return self


def _vertex(times: Floats, curves: Floats) -> tuple[Floats, Floats]:
    """The time and height of the peak, from a parabola through the highest point and its neighbours."""
    top, each = curves.argmax(axis=1), np.arange(len(curves))
    near = np.clip(top + np.array([[-1], [0], [1]]), 0, len(times) - 1)
    (before, after), (rise, fall) = np.diff(times[near], axis=0), np.diff(curves[each, near], axis=0)
    bend = (fall / after - rise / before) / (before + after)
    slope = rise / before + bend * before
    # An end has no neighbour, and at a change or an event the curve may jump or have a corner.
    is_smooth = (bend < 0) & (np.minimum(before, after) > 0.01 * np.maximum(before, after))
    is_smooth &= rise - fall < 5 * STRAIGHT * np.ptp(curves, axis=1)
    shift = np.where(is_smooth, -slope / (2 * bend), 0)
    return times[top] + shift, curves[each, top] + np.where(is_smooth, slope * shift / 2, 0)


@dataclass(frozen=True, eq=False)
class _Ec50(Derivation):
    """Half of the effect is known only if both plateaus are, so the scan goes on until it has them."""

    name: str
    is_open: Bools | bool = False  # the quantities whose curves have no plateau

    @classmethod
    def around(cls, question: Question) -> _Ec50:
        if not question.scans:
            raise Error("An EC50 needs a scan of doses, as in values={'L': [0.01, 0.1, 1, 10]}.")
        name, asked = next(iter(question.scans.items()))
        if asked.min() < 0 or not asked.min() < asked.max() < np.inf:
            raise Error(f"An EC50 needs two or more finite values of '{name}', with none below 0.")
        return cls(question, 2, name)._with(asked.min() or asked[asked > 0].min() / 100, asked.max())

    @property
    def doses(self) -> Floats:
        return self.question.values[self.name]

    def _with(self, lowest: float, highest: float) -> _Ec50:
        count = int(np.clip(DOSES_PER_DECADE * np.log10(highest / lowest), FEWEST_DOSES, MOST_DOSES))
        doses = np.append([0] * bool(self.doses.min() == 0), np.geomspace(lowest, highest, count))
        return replace(
            self, question=replace(self.question, values=self.question.values | {self.name: doses})
        )

    def __call__(self, values: Floats) -> Floats:
        return np.where(self.is_open, np.nan, super().__call__(values))

    def _read(self, curves: Floats) -> Floats:
        """The lowest dose that gives half of the largest effect, up or down, beyond that of the first."""
        shares, each = _effects(curves), np.arange(len(curves))
        above = (shares >= 0.5).argmax(axis=1)
        low, high = shares[each, above - 1], shares[each, above]
        a, b, along = self.doses[above - 1], self.doses[above], (0.5 - low) / (high - low)
        return np.where(a > 0, a * (b / a) ** along, b * along)

    def _slopes(self, curves: Floats) -> Floats:
        """(2, rows, quantities): the share of the effect in the first decade, and in the last, unless the
        effect has passed its peak by then."""
        doses, shares = self.doses, _effects(curves)
        inner = np.searchsorted(doses, [10 * doses[doses > 0][0], doses[-1] / 10])
        first, last = np.minimum(inner, len(doses) - 1)
        slopes = [
            shares[..., first],
            (shares[..., -1] - shares[..., last]) * (shares[..., last:].max(-1) == 1),
        ]
        return np.nan_to_num(np.abs(slopes))

    def _finer(self, curves: Floats) -> _Ec50 | None:
        below, above = np.where(self._slopes(curves).max(axis=(1, 2)) > LEVEL, 100, 1)
        doses = self.doses[self.doses > 0]
        return self._with(doses[0] / below, doses[-1] * above) if below * above > 1 else None

    def _judged(self, curves: Floats) -> _Ec50:
        is_open = np.median(self._slopes(curves).max(axis=0), axis=0) > NEARLY_LEVEL
        span = f"{self.name} = {self.doses[0]:g} to {self.doses[-1]:g}"
        self._warn(is_open, f"do not level off at both ends of {span}, and so have no EC50")
        return replace(self, is_open=is_open)


def _effects(curves: Floats) -> Floats:
    """Changes from the first dose, as shares of the largest. They are NaN if solver error could make that."""
    effect = curves - curves[..., :1]
    largest = np.take_along_axis(effect, np.abs(effect).argmax(axis=-1)[..., None], axis=-1)
    return effect / np.where(np.abs(largest) > SOLVER_ERROR * np.abs(curves[..., :1]), largest, np.nan)
