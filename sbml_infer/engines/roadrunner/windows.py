"""Where the delay layer's windows end."""

from __future__ import annotations

import math

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.runner import ROUNDING

# A window longer than a lag has to be repeated, which pays only if it is at least this many times longer.
_LONG = 6
# Each passage through a lag smooths a discontinuity by one derivative. After this many it is forgotten.
_GENERATIONS = 6


class Windows:
    def __init__(self) -> None:
        self._length = 0.0  # what the error allows
        self._echoes: set[tuple[int, float]] = set()  # (generation, time) of discontinuities still to arrive
        # After a long window fails, windows keep to that lag until a time, and for longer after each failure.
        self._cap, self._capped_until, self._patience = math.inf, -math.inf, 0.0

    def plan(self, start: float, kinks: list[float], span: float, resolution: float) -> None:
        """Go from `start` to the last of `kinks`, and find the time of a jump to within `resolution`."""
        self._start, self._kinks, self._resolution = start, kinks[::-1], resolution
        self._length = self._length or span / 16
        self._generation = 0
        self._limits: list[float] = []  # the ends of rejected windows, and the echoes that caused rejections

    def next_end(self, lags: Floats) -> float | None:
        start, shortest = self._start, self._shortest()
        while self._kinks and self._kinks[-1] <= start + 20 * ROUNDING * abs(start):
            self._kinks.pop()
            self._generation = 0
        if not self._kinks:
            return None
        while self._limits and self._limits[-1] < start + shortest / 2:
            self._limits.pop()
        end = min(start + max(self._length, shortest), self._kinks[-1], *self._limits[-1:])
        if start < self._capped_until:
            self._length = min(self._length, 1.5 * _LONG * self._cap)
            end = min(end, start + self._cap)
        for lag in sorted(lags.tolist(), reverse=True):
            if shortest < lag < end - start < _LONG * lag:
                end = start + lag
        return self._kinks[-1] if self._kinks[-1] - end < shortest / 2 else end

    def is_shortest(self, end: float) -> bool:
        return end - self._start <= 2 * self._shortest()

    def accept(self, end: float, lags: Floats, error: float) -> None:
        start, shortest = self._start, self._shortest()
        is_jump = self.is_shortest(end)
        generation = 0 if is_jump else self._generation
        if generation < _GENERATIONS:
            self._echoes.update((generation + 1, start + lag) for lag in lags.tolist())
        arrived = [g for g, time in self._echoes if abs(time - end) <= shortest / 2]
        self._generation = 0 if is_jump else min(arrived, default=_GENERATIONS)
        self._echoes = {echo for echo in self._echoes if echo[1] > end + shortest / 2}
        growth = min(4.0, max(1.0, (0.5 / max(error, 1e-9)) ** 0.2))
        is_capped = any(abs(start + lag - end) <= shortest for lag in lags.tolist())
        self._length = max(self._length * (min(growth, 1.5) if is_capped else 1), (end - start) * growth)
        self._start = end

    def reject(self, end: float, lags: Floats, rough_past: bool) -> None:
        start, shortest = self._start, self._shortest()
        echoes = [*self._echoes]
        if self._generation < _GENERATIONS:
            echoes += [(self._generation + 1, start + lag) for lag in lags.tolist()]
        inside = [echo for echo in echoes if start + shortest / 2 < echo[1] < end - shortest / 2]
        if rough_past and inside:
            self._limits.append(min(inside)[1])
            return
        self._limits.append(end)
        self._length = (end - start) / 2
        for lag in lags.tolist():
            if shortest < lag and 2 * lag < end - start < 2 * _LONG * lag:
                self._patience = 2 * self._patience + (end - start)
                self._cap, self._capped_until = lag, start + min(self._patience, 1000 * lag)

    def _shortest(self) -> float:
        return max(self._resolution, 1e3 * ROUNDING * abs(self._start))
