"""A span of time in which noise drives the states all along, as one line.

The solver moves the sigma points, and the rates' slopes tell what becomes of the noise that enters meanwhile.
That is exact while they are constant, so a linear model takes one stride, however stiff or long.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.kalman.gaussians import LEAST_SD, REACH, Gaussian, Line, Lost, sizes

TOLERANCE = 0.1  # the share of the noise's variance by which the views of one stride may differ
SHORTEST = 2.0**-8  # share of the span, at which a stride is taken anyway, as it must be across an event
GROWTH, FLEETING = 2.0, 2.0**-14  # e-folds of an unstable state in a stride, and the least share for that
PROBE = 0.01  # of the noise, given to the sigma points beforehand, so that they spread wherever it will


@dataclass(frozen=True)
class Diffusion:
    """Both functions take rows of vectors."""

    flow: Callable[[tuple[float, float], Floats], Floats]  # from one time to another, without noise
    rates: Callable[[float, Floats], Floats]  # of the states, which are the last entries
    variances: Floats  # that each entry gains in a unit of time
    count: int  # of the entries before the states

    def across(self, start: float, end: float, around: Gaussian) -> Line:
        whole, span = Line.identity(len(around.mean)), end - start
        time, stride, gained = start, span, whole.scatter
        shortest = max(SHORTEST * span, 8 * math.ulp(max(abs(start), abs(end))))
        before = self._slopes(time, around, span)
        while time < end:
            if (growth := np.linalg.eigvals(before).real.max()) * stride > GROWTH:
                stride = max(GROWTH / growth, FLEETING * span)
            stop = end if time + 1.01 * stride >= end else max(time + stride, math.nextafter(time, end))
            stride, first = stop - time, self._linear(before, (stop - time) / 2)
            early = first.then(first).scatter
            spread = Gaussian(around.mean, around.covariance + PROBE * early)
            line = Line.through(partial(self.flow, (time, stop)), spread)
            after = self._slopes(stop, replace(line, scatter=line.scatter + early)(around), span)
            second = self._linear(after, stride / 2)
            both = first.then(second)
            total = line.slope @ gained @ line.slope.T + both.scatter
            # The slopes at the two ends must agree, and with the solver, which has seen what lies between.
            doubts = [
                early - second.then(second).scatter,
                line.slope @ early @ line.slope.T - both.slope @ early @ both.slope.T,
            ]
            allowed = TOLERANCE * np.diag(total) + (10 * LEAST_SD * sizes(line(around).mean)) ** 2
            error = np.max(np.abs(np.diagonal(doubts, axis1=1, axis2=2)) / allowed)
            if not error <= 1 and stride > 1.2 * shortest:
                stride /= 2
                continue
            line = replace(line, scatter=line.scatter + both.scatter)
            whole, around, gained, before = whole.then(line), line(around), total, after
            time, stride = stop, stride * (2 if error < 0.5 or stride < shortest else 1)
        return whole

    def _slopes(self, time: float, around: Gaussian, span: float) -> Floats:
        """Of the rates by the states, as secants over the states' spread."""
        count, size = self.count, len(around.mean)
        least = LEAST_SD * sizes(np.abs(around.mean) + np.sqrt(self.variances * span))
        reach = REACH * np.maximum(around.sd, least)
        rates = self.rates(time, around.mean + np.vstack([np.diag(reach)[count:], -np.diag(reach)[count:]]))
        slopes = np.zeros((size, size))
        slopes[count:, count:] = (rates[: size - count] - rates[size - count :]).T / (2 * reach[count:])
        return np.where(np.isfinite(slopes), slopes, 0)

    def _linear(self, slopes: Floats, time: float) -> Line:
        """Van Loan's (1978) exponential. It overflows for a stiff state, so a short time is doubled."""
        from scipy.linalg import expm

        size, unit = len(slopes), self.variances.max()
        if not math.isfinite(norm := np.abs(slopes).sum(axis=0).max() * time):
            raise Lost
        doublings = math.ceil(math.log2(max(norm, 1)))
        blocks = np.zeros((2 * size, 2 * size))
        blocks[:size, :size], blocks[size:, size:] = -slopes, slopes.T
        blocks[:size, size:] = np.diag(self.variances / unit)
        blocks = expm(blocks * math.ldexp(time, -doublings))
        carry = blocks[size:, size:].T
        line = Line(carry, np.zeros(size), unit * carry @ blocks[:size, size:])
        for _ in range(doublings):
            line = line.then(line)
        return line
