"""Tight solutions of the synthetic networks, by SciPy's LSODA. No code is shared with the package.

Populations are integrated as logarithms, so a trough of any depth is resolved. Switches are frozen between
their flips, and the solver starts afresh at each, so it only ever sees smooth rates.
"""

from __future__ import annotations

import heapq
import math
import warnings
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import LSODA
from scipy.linalg import null_space
from scipy.optimize import brentq

from conformance.networks import Network, Threshold, Timer, Values

# Each is a relative tolerance, an absolute one in the network's unit, and the fewest steps in a run.
ACCURACIES = ((1e-7, 1e-18, 23), (1e-9, 1e-21, 37), (1e-11, 1e-27, 211))
CONVERGED = 5e-4  # of a state's range, between two successive accuracies
MOST_STEPS, MOST_STARTS = 30_000, 300
ABSENT = -1e9  # the logarithm of a population of 0, from which no growth rate here returns
SMALLEST_DOUBLE = math.log(1e-290)

# A state's range is its highest value less its lowest, over the whole run and not only at the outputs.
# A nearly constant state gets this share of its size, so that 1% of it is the sixth digit.
LEAST_OF_SIZE = 1e-4
# A nearly absent one gets this share of the network's unit, so that 1% of it is rounding in a typical value.
LEAST_OF_UNIT = 1e-12
# A value this close to an event, as a share of its time, may rightly lie on either side of the jump.
AT_EVENT = 1e-4
SETTINGS = (ACCURACIES, CONVERGED, MOST_STEPS, MOST_STARTS, LEAST_OF_SIZE, LEAST_OF_UNIT, AT_EVENT)


class Undecided(Exception):
    """The reference cannot vouch for a solution."""


class Solution(NamedTuple):
    values: np.ndarray  # by time and species; NaN at an event
    ranges: np.ndarray


def solve(network: Network, values: Values) -> Solution:
    """A solution that a hundredfold looser tolerance reproduces, and that keeps the network's invariants."""
    previous, reason = None, "two tolerances disagree"
    for accuracy in ACCURACIES:
        try:
            with warnings.catch_warnings(action="ignore"):
                solution = _Run(network, values, *accuracy).solve()
        except ArithmeticError:
            previous, reason = None, "the solver failed"
            continue
        if previous and not (np.abs(previous.values - solution.values) > CONVERGED * solution.ranges).any():
            if broken := broken_invariant(network, values, solution.values, solution.ranges):
                raise Undecided(f"the reference breaks {broken[0]}")
            return solution
        previous = solution
    raise Undecided(reason)


def broken_invariant(
    network: Network, values: Values, found: np.ndarray, ranges: np.ndarray
) -> tuple[str, str] | None:
    """Positivity or conservation, and the species most involved, if it is off by more than 0.1%."""
    names = list(network.species)
    if (depths := np.nan_to_num(-found / ranges).max(axis=0)).max() > 1e-3:
        return "positivity", names[depths.argmax()]
    changes = [reaction.changes for reaction in network.reactions] + [{x.target: 1} for x in network.events]
    conserved = null_space([[change.get(name, 0) for name in names] for change in changes])
    volumes = np.array([values.get(place, 1.0) for place in network.species.values()])
    initial = np.array([values.get(name, 0.0) for name in names])
    # Each row of the projection is a conserved sum that involves only the species of one moiety or a few.
    sums = (conserved @ conserved.T).round(14) * volumes
    drifts = np.nan_to_num(np.abs((found - initial) @ sums.T)).max(axis=0)
    if (excess := drifts - 1e-3 * np.abs(sums) @ (initial + ranges)).max() > 0:
        return "conservation", names[excess.argmax()]
    return None


def _rates_source(network: Network) -> str:
    """Python for the rates, at the time `s` since the solver's last start.

    A law sees the sizes of its species, and runs backwards while one that it uses up is negative. That
    changes no true solution, and leaves no pole for a step to jump.
    """
    lines = ["time = start + s", "y = y.tolist()"]
    for i, name in enumerate(network.species):
        # The bounds keep a rate per head finite.
        size = f"exp(min(max(y[{i}], -300), 300))" if name in network.populations else f"abs(y[{i}])"
        lines.append(f"{name} = {size}")
    terms: dict[str, list[str]] = {name: [] for name in network.species}
    for j, (changes, law) in enumerate(network.reactions):
        lines.append(f"v{j} = {law.python.replace('^', '**')}")
        used = [name for name, n in changes.items() if n < 0 and name not in network.populations]
        if negative := " or ".join(f"y[{list(network.species).index(name)}] < 0" for name in used):
            lines.append(f"if {negative}: v{j} = -v{j}")
        here = network.species[next(iter(changes))]
        for name, n in changes.items():
            there = network.species[name]
            terms[name].append(f"{n}*v{j}" + (f"*{here}/{there}" if here != there else ""))
    rates = [
        f"({' + '.join(x) or 0})" + (f"/{name}" if name in network.populations else "")
        for name, x in terms.items()
    ]
    return "\n    ".join(["def rates(s, y):", *lines, f"return [{', '.join(rates)}]"])


class _Run:
    def __init__(self, network: Network, values: Values, rtol: float, atol: float, steps: int) -> None:
        self.network, self.values, self.names = network, values, list(network.species)
        self.logarithmic = np.array([name in network.populations for name in self.names])
        self.rtol = np.where(self.logarithmic, 1e-13, rtol)
        self.atol = np.where(self.logarithmic, rtol, atol * network.unit)
        self.lags = [values[lag] for _, lag in network.delayed]
        self.longest_step = min([network.end / steps, *self.lags])
        self.time = 0.0
        self.y = np.array([self._coordinate(name, values.get(name, 0.0)) for name in self.names])
        self.visited, self.outputs, self.event_times = [self.y.copy()], [], []
        self.history_ends: list[float] = []
        self.history: list[tuple[float, Callable]] = []  # each step's interpolant, and its origin in time

        self.stops = [network.end]  # a heap of the times at which the solver must start afresh
        self.flips: list[tuple[float, int]] = []  # a heap of times and switches
        self.pending: list[tuple[float, int, float]] = []  # times, events, and their targets when triggered
        self.on, self.thresholds, self.above = [False] * len(network.switches), {}, {}
        for i, switch in enumerate(network.switches):
            if isinstance(switch, Timer):
                for time in switch.flips(values):
                    self._schedule_flip(time, i)
            else:
                column = self.names.index(switch.species)
                level = self._coordinate(switch.species, switch.level(values))
                self.thresholds[i] = (column, level)
                self.on[i] = self.above[i] = bool(self.y[column] > level)
        self.scope = {**values, "exp": math.exp, "on": self.on, "past": self._past}
        exec(_rates_source(network), self.scope)
        self.triggered = [eval(event.trigger.python, self.scope) for event in network.events]
        self._stop(0.0)

    def solve(self) -> Solution:
        last_crossing = -math.inf
        for _ in range(MOST_STARTS):
            self._settle()
            if self.time >= self.network.end:
                return self._solution()
            while self.stops[0] <= self.time:
                heapq.heappop(self.stops)
            if self._advance(self.stops[0]):
                if self.time - last_crossing < 1e-11 * self.time:
                    raise Undecided("a switch slides, or flips faster than time is resolved")
                last_crossing = self.time
        raise Undecided(f"more than {MOST_STARTS} switches and events")

    def _settle(self) -> None:
        """Flip the switches and run the events that are due now, and those that they set off."""
        for _ in range(MOST_STARTS):
            for i, (column, level) in self.thresholds.items():
                if self.above[i] != (self.y[column] > level):
                    self.above[i] = not self.above[i]
                    switch = self.network.switches[i]
                    assert isinstance(switch, Threshold)
                    self._schedule_flip(self.time + self.values.get(switch.lag, 0.0), i)
            while self.flips and self.flips[0][0] <= self.time:
                self.on[heapq.heappop(self.flips)[1]] ^= True
            for i, event in enumerate(self.network.events):
                holds = eval(event.trigger.python, self.scope)
                if holds and not self.triggered[i]:
                    time = self.time + self.values.get(event.delay, 0.0)
                    self.pending.append((time, i, self.y[self.names.index(event.target)]))
                    self._stop(time)
                elif not holds and not event.persistent:
                    self.pending = [entry for entry in self.pending if entry[1] != i]
                self.triggered[i] = holds
            if not (due := [entry for entry in self.pending if entry[0] <= self.time]):
                return
            if len(due) > 1:
                raise Undecided("the order of simultaneous events is open")
            self.pending.remove(due[0])
            self._execute(*due[0][1:])
        raise Undecided("events set each other off without end")

    def _execute(self, index: int, when_triggered: float) -> None:
        event = self.network.events[index]
        column = self.names.index(event.target)
        old = when_triggered if event.from_trigger else self.y[column]
        keep, dose = self.values.get(event.keep, 1.0), self.values.get(event.dose, 0.0)
        self.y = self.y.copy()
        if self.logarithmic[column]:
            self.y[column] = np.logaddexp(old + math.log(keep), self._coordinate(event.target, dose))
        else:
            self.y[column] = keep * old + dose
        self.visited.append(self.y)
        self.event_times.append(self.time)

    def _advance(self, stop: float) -> bool:
        """Integrate to `stop`, or to the first crossing of a threshold. Says whether there was one.

        The solver's clock starts at 0, which lets its first steps be as short as they need to be.
        """
        start, span, times = self.time, stop - self.time, self.network.times
        self.scope["start"], self.stop = start, stop
        longest = min(self.longest_step, span / 8)
        solver = LSODA(self.scope["rates"], 0, self.y, span, None, 0, longest, self.rtol, self.atol)
        due = [time - start for time in times[len(self.outputs) :].tolist()] + [math.inf]
        crossing, before = None, self.y
        while solver.status == "running" and not crossing:
            if solver.step() or not math.isfinite(solver.y[0]):
                raise ArithmeticError
            if len(self.visited) > MOST_STEPS:
                raise Undecided(f"more than {MOST_STEPS} steps")
            reached, y = solver.t, solver.y
            if self.thresholds and (crossing := self._crossing(solver, before)):
                reached, y = crossing
            while due[0] <= reached:
                self.outputs.append(solver.dense_output()(due.pop(0)))
            if self.lags:
                self.history_ends.append(start + reached)
                self.history.append((start, solver.dense_output()))
            before, self.y = self.y, y
            self.visited.append(y)
        self.time = start + reached if crossing else stop
        return bool(crossing)

    def _crossing(self, solver: LSODA, before: np.ndarray) -> tuple[float, np.ndarray] | None:
        """The first crossing in the last step, with the state just past it. `before` is two steps back."""
        found = []
        for i, (column, level) in self.thresholds.items():
            a, b, c = before[column] - level, self.y[column] - level, solver.y[column] - level
            if min(abs(b), abs(c)) > 2 * max(abs(b - a), abs(c - b)):
                continue
            # So close to the level, the state might cross it and return within the step.
            dense, grid = solver.dense_output(), np.linspace(solver.t_old, solver.t, 33)
            crossed = (dense(grid)[column] > level) != self.above[i]
            if crossed[1:].any():
                first = 1 + crossed[1:].argmax()
                left, right = grid[first - 1 : first + 1]

                def gap(s: float, dense=dense, column=column, level=level) -> float:
                    return dense(s)[column] - level

                s = brentq(gap, left, right, xtol=1e-300, disp=False) if gap(left) * gap(right) < 0 else left
                y = dense(s)
                y[column] = level + (-4 if self.above[i] else 4) * math.ulp(level)
                found.append((s, y))
        return min(found, key=lambda crossing: crossing[0], default=None)

    def _past(self, index: int, time: float) -> float:
        """Keeps just inside the present stretch, at whose ends the delayed value may jump."""
        column, margin = self.names.index(self.network.delayed[index][0]), 1e-14 * self.stop
        then = min(max(time, self.time + margin), self.stop - margin) - self.lags[index]
        if then <= 0 or not self.history:
            y = self.visited[0][column]
        else:
            origin, dense = self.history[min(bisect_left(self.history_ends, then), len(self.history) - 1)]
            y = dense(then - origin)[column]
        return math.exp(y) if self.logarithmic[column] else abs(float(y))

    def _schedule_flip(self, time: float, switch: int) -> None:
        heapq.heappush(self.flips, (max(time, 0.0), switch))
        self._stop(time)

    def _stop(self, time: float) -> None:
        """What changes abruptly does so again, more gently, after each lag."""
        echoes = [time + a + b for a in (0, *self.lags) for b in (0, *self.lags)]
        for echo in echoes:
            if all(abs(echo - stop) > 1e-14 * echo for stop in self.stops) or echo == time:
                heapq.heappush(self.stops, echo)

    def _coordinate(self, name: str, value: float) -> float:
        if name not in self.network.populations:
            return value
        return math.log(value) if value else ABSENT

    def _solution(self) -> Solution:
        visited, unit = np.array(self.visited), self.network.unit
        logarithms = visited[:, self.logarithmic]
        lost = np.maximum.accumulate((logarithms < SMALLEST_DOUBLE) & (logarithms > ABSENT / 2))
        if (lost & (logarithms > math.log(1e-3 * LEAST_OF_UNIT * unit))).any():
            raise Undecided("a population returns from below the smallest double")
        course, values = (np.where(self.logarithmic, np.exp(x), x) for x in (visited, np.array(self.outputs)))
        if not (np.abs(course) < 1e100).all():
            raise ArithmeticError
        for time in [*self.event_times, *(entry[0] for entry in self.pending)]:
            values[np.abs(self.network.times - time) < AT_EVENT * time] = np.nan
        least = np.maximum(LEAST_OF_SIZE * course.max(axis=0), LEAST_OF_UNIT * unit)
        return Solution(values, np.maximum(np.ptp(course, axis=0), least))
