"""SBML's `delay`, which RoadRunner lacks, by the method of steps. See docs/delays.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.cvode import Cvode
from sbml_infer.engines.roadrunner.history import NODES, TO_POWERS, History, basis, fit, misfit
from sbml_infer.engines.roadrunner.pulses import Pulses
from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import ROUNDING, Failure, just_before, status_of
from sbml_infer.engines.roadrunner.terms import Terms
from sbml_infer.engines.roadrunner.windows import Windows
from sbml_infer.engines.task import Status, Tolerances

MAX_WINDOWS = 50_000  # attempts, in one period of an experiment
_ITERATIONS = 12
_SOLVER_FAILURES = 8  # a window's guess may be at fault, so a few are retried on a shorter one


class _Rejected(Exception):
    def __init__(self, rough_past: bool = False) -> None:
        self.rough_past = rough_past


class _Window(NamedTuple):
    start: float
    end: float
    nodes: Floats
    weights: Floats  # a column: 1 for the terms whose polynomial is a correction to their present value


class DelayLayer:
    """Advances a model in windows, in each of which every `delay` is a polynomial in time."""

    def __init__(self, rewrite: Rewrite, terms: Terms, outputs: list[str], tolerances: Tolerances) -> None:
        self._terms, self._rtol = terms, max(tolerances.rtol, 1e-11)
        scales = [
            tolerances.scales.get(name, 1.0) if name in rewrite.equations.initial else 0.0
            for name in (delay.args[0].name for delay in terms.delays)
        ]
        self._atol = tolerances.atol * np.array(scales) + 1e-300
        self._kinks = Pulses(rewrite, every_kink=True)
        # The solver's noise has to stay well below the error that a fit may have.
        finer = replace(tolerances, rtol=self._rtol / 20, atol=tolerances.atol / 20)
        self.runner = Cvode(rewrite, [*outputs, *terms.value_keys, *terms.lag_keys], True, finer)
        positions = {name: index for index, name in enumerate(self.runner.model.getGlobalParameterIds())}
        self._knobs = np.array([positions[name] for name in terms.knobs], np.int32)
        self._width = len(outputs)

    def begin(self, start: float, experiment: int | None, parameters: Mapping[str, float]) -> None:
        """Start a history. Before `start` lies the experiment's own past or, without one, the present state."""
        present = np.array(self.runner.read(self._terms.value_keys))
        pasts = {} if experiment is None else self._terms.pasts[experiment]

        def before(term: int, times: Floats) -> Floats:
            return pasts[term](parameters, times)[0] if term in pasts else present[term]

        self._history = History(len(present), start, before)
        self._windows = Windows()
        self._peak = np.abs(present)

    def advance(self, times: Sequence[float]) -> Floats:
        runner, windows, grid = self.runner, self._windows, np.array(times)
        self._values = np.array(runner.read(self._terms.value_keys))
        self._lags = np.array(runner.read(self._terms.lag_keys))
        span = (times[-1] - self._history.start) or 1.0
        kinks = self._kinks.between(runner, runner.time, times[-1])
        windows.plan(runner.time, [*kinks, times[-1]], span, 1e-3 * self._rtol * span)
        rows, done, failures = [], 0, 0
        with np.errstate(all="ignore"):
            for _ in range(MAX_WINDOWS):
                start, self._before = runner.time, runner.snapshot()
                if (end := windows.next_end(self._lags)) is None:
                    # The outputs at the very end see what happens at that moment, as those at any other do.
                    end = start + 1e3 * ROUNDING * max(abs(start), 1e-3 * span)
                    rows.append(self._solve(start, end, grid[done:], is_jump=True)[0])
                    runner.restore(self._before)
                    return np.concatenate(rows)
                count = max(done, grid.searchsorted(end - 4 * ROUNDING * abs(end)))
                try:
                    outputs, error = self._solve(start, end, grid[done:count], windows.is_shortest(end))
                except (_Rejected, RuntimeError) as reason:
                    if isinstance(reason, RuntimeError):
                        failures += 1
                        if failures > _SOLVER_FAILURES or status_of(reason) != Status.DIVERGED:
                            raise
                    runner.restore(self._before)
                    windows.reject(end, self._lags, isinstance(reason, _Rejected) and reason.rough_past)
                else:
                    self._history.keep()
                    runner.jump(end)
                    windows.accept(end, self._lags, error)
                    rows.append(outputs)
                    done = count
        raise Failure(Status.TOO_MANY_STEPS)

    def _solve(self, start: float, end: float, times: Floats, is_jump: bool) -> tuple[Floats, float]:
        """The outputs at `times`, and the error of the window's history in tolerances.

        What a term looks up may depend on the window's own solution, through a short lag or a varying one, so
        the window is repeated until the two agree. Across a jump there is nothing to fit: terms are constant.
        """
        margin = 4 * ROUNDING * abs(end)
        nodes = np.clip(start + (NODES + 1) * ((end - start) / 2), start + margin, end - margin)
        # A short lag changes little, so it converges faster as the present value plus a correction.
        window = _Window(start, end, nodes, weights=(self._lags[:, None] < (end - start) / 2) * 1.0)
        values, lags = (np.repeat(x[:, None], len(nodes), axis=1) for x in (self._values, self._lags))
        used, delayed = self._look_up(window, nodes, fit(values), lags, values)
        if is_jump:
            outputs, values, lags = self._integrate(window, used[:, -1:] + 0 * used, delayed, times)
            self._history.draft(end, fit(values[:, -1:] + 0 * values))
            self._values, self._lags = values[:, -1], lags[:, -1]
            return outputs, 0.0
        used = np.where(lags < (end - start) * (1 - 1e-6), used[:, :1], used)
        if self._error(misfit(fit(used)), delayed) > 1:
            raise _Rejected(rough_past=True)

        previous = np.inf
        for iteration in range(_ITERATIONS):
            outputs, values, lags = self._integrate(window, used, delayed, times)
            series = fit(values)
            wanted, delayed = self._look_up(window, nodes, series, lags, values)
            change = self._error(np.abs(wanted - used).max(axis=1), delayed)
            if change > 0 and self._error(misfit(fit(wanted)), delayed) > max(1, change / 2):
                raise _Rejected(rough_past=True)
            if change <= 0.5:
                break
            if iteration > 1 and not change < 0.7 * previous:
                raise _Rejected
            used, previous = wanted, change
            self.runner.restore(self._before)
        else:
            raise _Rejected

        self._check_between_nodes(window, series, lags, used, delayed)
        self._peak = np.maximum(self._peak, np.abs(values).max(axis=1))
        if not (error := self._error(misfit(series), values)) <= 1:
            raise _Rejected
        self._values, self._lags = values[:, -1], lags[:, -1]
        return outputs, error

    def _look_up(
        self, window: _Window, times: Floats, series: Floats, lags: Floats, values: Floats
    ) -> tuple[Floats, Floats]:
        """What the polynomials should be at `times`, and the terms, if the window's history is `series`."""
        self._history.draft(window.end, series)
        delayed = self._history(times - lags)
        return delayed - window.weights * values, delayed

    def _integrate(
        self, window: _Window, polynomials: Floats, delayed: Floats, times: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The outputs at `times`, and each term's present value and lag at the nodes."""
        length, count = window.end - window.start, len(window.nodes)
        slack = 4 * self._tolerance(delayed)
        slack[delayed.min(axis=1) < -slack] = 0
        knobs = np.column_stack([window.weights, slack, fit(polynomials) @ TO_POWERS])
        self.runner.model.setGlobalParameterValues(
            self._knobs, np.append([window.start + length / 2, 2 / length], knobs)
        )
        grid = np.concatenate([window.nodes, np.maximum(times, window.start), [just_before(window.end)]])
        order = grid.argsort()
        table = np.empty((len(grid), self.runner.width))
        # The solver's last step passes the end, where the polynomials soon lose their meaning.
        table[order] = self.runner.advance(grid[order].tolist(), longest_step=length / 3)
        values, lags = table[:count, self._width :].T.reshape(2, -1, count)
        if not (np.isfinite(values).all() and (lags > -self._rtol * length).all()):
            raise RuntimeError("A delayed value is undefined, or its lag is negative.")
        return table[count:-1, : self._width], values, lags

    def _check_between_nodes(
        self, window: _Window, series: Floats, lags: Floats, used: Floats, delayed: Floats
    ) -> None:
        """Look into each piece of the past that no node looked into, since it may hold a pulse."""
        sources, edges = window.nodes - lags, self._history.edges
        pieces = self._history.pieces(sources)
        gaps = np.argwhere(np.abs(np.diff(pieces)) > 1)
        if not len(gaps):
            return
        positions = []
        for term, node in gaps:
            low, high = sorted(pieces[term, node : node + 2])
            middles = (edges[low + 1 : high] + edges[low + 2 : high + 1]) / 2
            share = (middles - sources[term, node]) / (sources[term, node + 1] - sources[term, node])
            positions.append(NODES[node] + share * (NODES[node + 1] - NODES[node]))
        x = np.concatenate(positions)
        times, at_x = window.start + (x + 1) * ((window.end - window.start) / 2), basis(x).T
        wanted, _ = self._look_up(window, times, series, fit(lags) @ at_x, series @ at_x)
        if self._error(np.abs(wanted - fit(used) @ at_x).max(axis=1), delayed) > 3:
            raise _Rejected(rough_past=True)

    def _tolerance(self, values: Floats) -> Floats:
        return self._rtol * np.maximum(np.abs(values).max(axis=1), 1e-4 * self._peak) + self._atol

    def _error(self, differences: Floats, values: Floats) -> float:
        """The largest of the terms' `differences`, in tolerances."""
        return float((differences / self._tolerance(values)).max())
