"""Where the delay layer's windows end."""

from __future__ import annotations

import math
from bisect import bisect_left, insort

import numpy as np

from sbml_infer.engines.roadrunner.history import NODES
from sbml_infer.engines.roadrunner.runner import ROUNDING

# A window longer than a lag has to be repeated, which pays only if it is at least this many times longer.
_LONG = 6
# Each passage through a lag smooths a discontinuity by one derivative. After this many it is forgotten.
_GENERATIONS = 6


class Rejected(Exception):
    """A window was too long. The cause may be an event in it, or a discontinuity in its past."""

    def __init__(self, rough_past: bool = False, event: float | None = None) -> None:
        self.rough_past, self.event = rough_past, event


class Window:
    """Its nodes keep a margin from both ends, so a jump that close to an end counts as being there."""

    def __init__(self, start: float, end: float, shortest: float, lags: list[float]) -> None:
        self.start, self.end, self.lags = start, end, lags
        self.is_jump = end - start <= 2 * shortest
        self.middle, self.radius = (start + end) / 2, (end - start) / 2 - min(shortest, end - start) / 4
        self.nodes = self.middle + self.radius * NODES
        self.ahead = np.array(
            [lag < end - start - shortest for lag in lags]
        )  # terms that look into this window
        # A short lag changes little, so it converges faster as the present value plus a correction.
        self.weights = np.array([[float(lag < (end - start) / 2)] for lag in lags])


class Windows:
    def __init__(self) -> None:
        self._length = 0.0  # what the error allows
        self._echoes: list[tuple[float, int]] = []  # (time, generation) of discontinuities still to arrive
        # After a long window fails, windows keep to that lag until a time, and for longer after each failure.
        self._cap, self._capped_until, self._patience = math.inf, -math.inf, 0.0

    def plan(self, start: float, kinks: list[float], span: float, resolution: float) -> None:
        """Go from `start` to the last of `kinks`, and find the time of a jump to within `resolution`."""
        self._start, self._kinks, self._span, self._resolution = start, kinks[::-1], span, resolution
        self._length = self._length or span / 16
        self._generation = 0  # of the discontinuity at the start
        self._event = math.nan  # the last one that cut a window short
        self._limits: list[float] = []  # the ends of rejected windows, and the causes of rejections

    def propose(self, lags: list[float]) -> Window | None:
        start = self._start
        self._shortest = shortest = max(self._resolution, 1e3 * ROUNDING * abs(start))
        while self._kinks and self._kinks[-1] <= start + 20 * ROUNDING * abs(start):
            self._kinks.pop()
            self._generation = 0
        if not self._kinks:
            return None
        while self._limits and self._limits[-1] < start + shortest / 4:
            self._limits.pop()
        end = min(start + max(self._length, shortest), self._kinks[-1], *self._limits[-1:])
        if start < self._capped_until:
            self._length = min(self._length, 1.5 * _LONG * self._cap)
            end = min(end, start + self._cap)
        for lag in sorted(lags, reverse=True):
            if shortest < lag < end - start < _LONG * lag:
                end = start + lag
        self._window = Window(
            start, self._kinks[-1] if self._kinks[-1] - end < shortest / 4 else end, shortest, lags
        )
        return self._window

    def glimpse(self, lags: list[float]) -> Window:
        """The shortest window there can be, from the end."""
        length = 1e3 * ROUNDING * max(abs(self._start), 1e-3 * self._span)
        return Window(self._start, self._start + length, length, lags)

    def accept(self, error: float, event: float) -> None:
        """`event` is the time of the last one in the window, which lies in a margin, or else -inf."""
        window, margin = self._window, self._shortest / 4
        is_cornered = window.is_jump and self._length <= 4 * self._shortest
        echoes = self._own_echoes(0 if is_cornered else self._generation)
        if event > -math.inf:
            echoes = [(event + lag, 1) for lag in set(window.lags)] + (
                echoes if event > window.middle else []
            )
        for echo in echoes:
            insort(self._echoes, echo)
        past = bisect_left(self._echoes, (window.end + margin, 0))
        arrived = [generation for time, generation in self._echoes[:past] if time > window.end - margin]
        del self._echoes[:past]
        is_rough = is_cornered or window.end == self._event
        self._generation = 0 if is_rough else min(arrived, default=_GENERATIONS)
        growth = min(4.0, max(1.0, (0.5 / max(error, 1e-9)) ** 0.2))
        if any(abs(window.start + lag - window.end) <= margin for lag in window.lags):
            self._length *= min(growth, 1.5)
        self._length = min(max(self._length, (window.end - window.start) * growth), self._span)
        self._start = window.end

    def reject(self, reason: Rejected) -> None:
        start, end, margin = self._start, self._window.end, self._shortest / 4
        if reason.event is not None:
            self._event = reason.event
            self._limits.append(reason.event)
            self._length = max(reason.event - start, (end - start) / 4)
            return
        if reason.rough_past:
            echoes = self._echoes[: bisect_left(self._echoes, (end, 0))] + self._own_echoes(self._generation)
            if inside := [(generation, t) for t, generation in echoes if start + margin < t < end - margin]:
                self._limits.append(min(inside)[1])
                return
        self._limits.append(end)
        self._length = (end - start) / 2
        for lag in self._window.lags:
            if self._shortest < lag and 2 * lag < end - start < 2 * _LONG * lag:
                self._patience = 2 * self._patience + (end - start)
                self._cap, self._capped_until = lag, start + min(self._patience, 1000 * lag)

    def _own_echoes(self, generation: int) -> list[tuple[float, int]]:
        lags = set(self._window.lags) if generation < _GENERATIONS else ()
        return [(self._start + lag, generation + 1) for lag in lags]
