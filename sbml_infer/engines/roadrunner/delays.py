"""SBML's `delay`, which RoadRunner lacks, by the method of steps. See docs/methods.md."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.engines.roadrunner.cvode import Cvode
from sbml_infer.engines.roadrunner.history import NODES, TO_POWERS, History, basis, fit, misfit
from sbml_infer.engines.roadrunner.pulses import Pulses
from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import ROUNDING, Failure, just_before, status_of
from sbml_infer.engines.roadrunner.terms import Terms
from sbml_infer.engines.roadrunner.windows import Rejected, Window, Windows
from sbml_infer.engines.task import Status
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.model.expression import symbols

MAX_WINDOWS = 100_000  # attempts, in one period of an experiment
_ITERATIONS = 12
_SOLVER_FAILURES = 8  # retries for windows that rest on a guess, which may be at fault
_FLAT = np.ones(len(NODES))


class _Demand(NamedTuple):
    """What the history asks of a window. Arrays are (terms, nodes)."""

    polynomials: Floats
    delayed: Floats
    pieces: Ints
    tolerance: Floats  # (terms,)


class DelayLayer:
    """Advances a model in windows, in each of which every `delay` is a polynomial in time."""

    def __init__(self, rewrite: Rewrite, terms: Terms, outputs: list[str]) -> None:
        self._terms = terms
        self._is_id = np.array([delay.args[0].name in rewrite.equations.initial for delay in terms.delays])
        # An error in the state moves such a lag, and comes back magnified.
        lags = rewrite.equations.influences(symbols(*(delay.args[1] for delay in terms.delays)))
        self._care = 0.2 if lags.intersection(rewrite.equations.evolving) else 1.0
        self._kinks = Pulses(rewrite, every_kink=True)
        self._has_events = bool(rewrite.equations.events)
        self.runner = Cvode(rewrite, [*outputs, *terms.value_keys, *terms.lag_keys], True)
        positions = {name: index for index, name in enumerate(self.runner.model.getGlobalParameterIds())}
        self._knobs = np.array([positions[name] for name in terms.knobs], np.int32)
        self._width = len(outputs)

    def prepare(self, tolerances: Tolerances, event_gap: float) -> None:
        self._rtol = max(tolerances.rtol * self._care, 1e-11)
        # The solver's noise has to stay well below the error that a fit may have.
        self.runner.prepare(replace(tolerances, rtol=self._rtol / 20, atol=tolerances.atol / 20), event_gap)
        self._atol = 20 * self.runner.atol * self._is_id + 1e-300

    def begin(self, start: float, experiment: int | None, parameters: Mapping[str, float]) -> None:
        """Start a history. Before `start` lies the experiment's own past, or else the present state."""
        present = np.array(self.runner.read(self._terms.value_keys))

        def before(term: int, times: Floats) -> Floats:
            return (
                present[term]
                if experiment is None
                else self._terms.pasts[experiment][term](parameters, times)[0]
            )

        self._history = History(len(present), start, before)
        self._windows = Windows()
        self._floor = self._atol  # of the tolerances

    def advance(self, times: Sequence[float]) -> Floats:
        runner, windows = self.runner, self._windows
        self._values = np.array(runner.read(self._terms.value_keys))[:, None]
        self._lags = np.array(runner.read(self._terms.lag_keys))[:, None]
        span = (times[-1] - self._history.start) or 1.0
        kinks = [kink for kink in self._kinks.between(runner, runner.time, times[-1]) if kink < times[-1]]
        windows.plan(runner.time, [*kinks, times[-1]], span, 1e-3 * self._rtol * span)
        rows, done, failures = [], 0, 0
        self._before = runner.snapshot()
        with np.errstate(all="ignore"):
            for _ in range(MAX_WINDOWS):
                if (window := windows.propose(lags := self._lags[:, 0].tolist())) is None:
                    # The outputs at the very end see what happens at that moment, as those at any other do.
                    rows.append(self._cross(windows.glimpse(lags), times[done:]))
                    runner.restore(self._before)
                    return np.concatenate(rows)
                count = max(done, bisect_left(times, window.end - 4 * ROUNDING * abs(window.end)))
                self._moved, error = False, 0.0
                try:
                    if window.is_jump:
                        outputs = self._cross(window, times[done:count])
                    else:
                        outputs, error = self._solve(window, times[done:count])
                except (Rejected, Failure, RuntimeError) as reason:
                    if not isinstance(reason, Rejected):
                        failures += 1 if window.ahead.any() else _SOLVER_FAILURES + 1
                        if failures > _SOLVER_FAILURES or status_of(reason) != Status.DIVERGED:
                            raise
                    if self._moved:
                        runner.restore(self._before)
                    windows.reject(reason if isinstance(reason, Rejected) else Rejected())
                else:
                    self._history.keep()
                    runner.jump(window.end)
                    self._before = runner.snapshot()
                    windows.accept(error, runner.model[self._terms.event_keys[1]])
                    rows.append(outputs)
                    done = count
        raise Failure(Status.TOO_MANY_STEPS)

    def _cross(self, window: Window, times: Sequence[float]) -> Floats:
        """Cross a jump, where there is nothing to fit: each term keeps the value that it has afterwards."""
        demand = self._demand(window, self._values * _FLAT, self._lags)
        demand = demand._replace(polynomials=demand.polynomials[:, -1:] * _FLAT)
        outputs, values, lags = self._integrate(window, demand, times)
        self._values, self._lags = values[:, -1:], lags[:, -1:]
        self._history.draft(window.start, window.middle, window.radius, fit(self._values * _FLAT))
        return outputs

    def _solve(self, window: Window, times: Sequence[float]) -> tuple[Floats, float]:
        """The outputs at `times`, and the error of the window's history in tolerances.

        What a term looks up may depend on the window's own solution, through a short lag or a varying one, so
        the window is repeated until the two agree.
        """
        lags = self._lags
        used = self._demand(window, self._values * _FLAT, lags)
        if looks_ahead := bool(window.ahead.any()):
            used.polynomials[window.ahead] = used.polynomials[window.ahead, :1]
        self._require_smooth(used, 1)
        previous = math.inf
        for iteration in range(_ITERATIONS):
            outputs, values, found = self._integrate(window, used, times)
            if self._has_events and (first := self.runner.read(self._terms.event_keys)[0]) < window.nodes[-1]:
                raise Rejected(event=first)
            if not looks_ahead and (found == lags).all():
                self._history.draft(window.start, window.middle, window.radius, fit(values))
                break
            wanted = self._demand(window, values, lags := found)
            change = (np.abs(wanted.polynomials - used.polynomials).max(axis=1) / wanted.tolerance).max()
            self._require_smooth(wanted, max(1, change / 2))
            if change <= 0.5:
                break
            if iteration > 1 and not change < 0.7 * previous:
                raise Rejected
            used, previous, looks_ahead = wanted, change, True
            self.runner.restore(self._before)
        else:
            raise Rejected

        self._check_between_nodes(window, used, values, found)
        sizes = self._rtol * np.abs(values).max(axis=1)
        self._floor = np.maximum(self._floor, 1e-4 * sizes)
        if not (error := float((misfit(values) / (sizes + self._floor)).max())) <= 1:
            raise Rejected
        self._values, self._lags = values[:, -1:], found[:, -1:]
        return outputs, error

    def _demand(self, window: Window, values: Floats, lags: Floats) -> _Demand:
        """If the delayed expressions have `values` at the window's nodes."""
        self._history.draft(window.start, window.middle, window.radius, fit(values))
        delayed, pieces = self._history(window.nodes - lags)
        tolerance = self._rtol * np.abs(delayed).max(axis=1) + self._floor
        return _Demand(delayed - window.weights * values, delayed, pieces, tolerance)

    def _integrate(
        self, window: Window, demand: _Demand, times: Sequence[float]
    ) -> tuple[Floats, Floats, Floats]:
        """The outputs at `times`, and each term's present value and lag at the nodes."""
        slack = 4 * demand.tolerance[:, None]
        slack *= demand.delayed.min(axis=1, keepdims=True) > -slack
        knobs = np.concatenate([window.weights, slack, fit(demand.polynomials) @ TO_POWERS], axis=1)
        shared = [window.middle, 1 / window.radius, window.nodes[0], math.inf, -math.inf]
        self.runner.model.setGlobalParameterValues(self._knobs, np.concatenate([shared, knobs.ravel()]))
        grid = np.concatenate([window.nodes, times, [just_before(window.end)]])
        order = grid.argsort()
        table = np.empty((len(grid), self.runner.width))
        self._moved = True
        # The solver's last step passes the end, where the polynomials soon lose their meaning.
        table[order] = self.runner.advance(grid[order].tolist(), longest_step=window.radius * 0.7)
        values, lags = table[: len(NODES), self._width :].T.reshape(2, -1, len(NODES))
        if not (math.isfinite(values.sum()) and lags.min() > -self._rtol * window.radius):
            raise RuntimeError("A delayed value is undefined, or its lag is negative.")
        return table[len(NODES) : -1, : self._width], values, lags

    def _require_smooth(self, demand: _Demand, tolerances: float) -> None:
        if (misfit(demand.polynomials) / demand.tolerance).max() > tolerances:
            raise Rejected(rough_past=True)

    def _check_between_nodes(self, window: Window, used: _Demand, values: Floats, lags: Floats) -> None:
        """Look into each piece of the past that no node looked into, since it may hold a pulse."""
        skips = np.abs(used.pieces[:, 1:] - used.pieces[:, :-1])
        if skips.max() < 2:
            return
        sources, positions = window.nodes - lags, []
        for term, node in np.argwhere(skips > 1):
            low, high = sorted(used.pieces[term, node : node + 2])
            left, right = sources[term, node : node + 2]
            share = (self._history.middles[low + 1 : high] - left) / (right - left)
            positions.append(NODES[node] + np.clip(share, 0, 1) * (NODES[node + 1] - NODES[node]))
        x = np.concatenate(positions)
        polynomials, present, lag = (
            fit(np.concatenate([used.polynomials, values, lags])).reshape(3, len(lags), -1) @ basis(x).T
        )
        delayed, _ = self._history(window.middle + window.radius * x - lag)
        if (np.abs(delayed - window.weights * present - polynomials).max(axis=1) > 3 * used.tolerance).any():
            raise Rejected(rough_past=True)
