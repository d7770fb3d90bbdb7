"""Runs a kernel on rows of parameters."""

from __future__ import annotations

import ctypes

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.batch import ir, machine
from sbml_infer.engines.batch.control import FINGERPRINT, RESULTS, STATUS, STEPS
from sbml_infer.engines.batch.kernel import COUNTS, Kernel
from sbml_infer.engines.task import Rows, Solution, Status
from sbml_infer.engines.tolerances import Tolerances


class Compiled:
    """One method, compiled for one task. A call of one row takes microseconds, so each NumPy call counts."""

    def __init__(self, kernel: Kernel) -> None:
        self._lanes, self._workspace = kernel.code.lanes, kernel.code.size * kernel.code.lanes
        self._outputs, self.cost = kernel.width, kernel.cost
        self._fault = kernel.code.fault.start * self._lanes if ir.CHECKED else None
        arguments = 1 + len(kernel.buffers) + len(COUNTS)
        self._solve = machine.compile_function(str(kernel.code), "solve", arguments, machine.host())
        self._periods = kernel.periods
        self._tables = {"periods": kernel.periods.table(), "times": kernel.periods.times}
        self._names = list(kernel.buffers)
        self._addresses = {name: table.ctypes.data for name, table in self._tables.items()}
        self._buffers = {name: size for name, size in kernel.buffers.items() if name not in self._tables}
        self._each, self._fixed = map(sum, zip(*self._buffers.values(), strict=True))

    def __call__(self, rows: Rows, tolerances: Tolerances, budget: int) -> tuple[Floats, Floats]:
        """The outputs, and the kernel's results for each row and period."""
        count, periods = len(rows.theta), self._periods
        # One allocation holds the workspace, aligned for whole vectors, and the buffers, aligned for pairs.
        padding = self._lanes + len(self._buffers)
        memory = np.empty(padding + self._workspace + count * self._each + self._fixed)
        origin = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
        start = -origin % (8 * self._lanes) // 8
        memory[start : (end := start + self._workspace)] = 0
        addresses, buffers = dict(self._addresses), {}
        for name, (each, fixed) in self._buffers.items():
            end += (end - start) % 2
            addresses[name] = origin + 8 * end
            buffers[name] = slice(end, end := end + count * each + fixed)
        for name, given in vars(rows).items():
            if name in buffers:
                memory[buffers[name]] = 0 if given is None else given.ravel()
        if "tolerances" in buffers:
            memory[buffers["tolerances"]] = tolerances.rtol, tolerances.atol, tolerances.scaled
        pointers, first = [origin + 8 * start, *map(addresses.get, self._names)], 0
        has_spans, times = int(rows.spans is not None), len(periods.times) - 1
        for size in periods.generations:
            self._solve(*pointers, count, first, count * size, budget, has_spans, times)
            first += size
        assert self._fault is None or not memory[start + self._fault], (
            "The kernel used an index out of bounds."
        )
        return (
            memory[buffers["values"]].reshape(count, times, self._outputs),
            memory[buffers["results"]].reshape(count, len(periods.nodes), RESULTS),
        )

    def solution(self, rows: Rows, values: Floats, results: Floats) -> Solution:
        """A row fails with the first of its periods that does."""
        statuses, status = results[:, :, STATUS], np.zeros(len(values), np.int64)
        if np.count_nonzero(statuses):
            status[:] = statuses[np.arange(len(values)), (statuses != Status.SOLVED).argmax(axis=1)]
            values[self._periods.spoilt(statuses != Status.SOLVED)] = np.nan
        paths, steps = self._periods.paths, results[:, :, STEPS]
        fingerprints = results[:, :, FINGERPRINT][:, paths].sum(axis=2) if rows.for_differences else None
        return Solution(
            values, status, fingerprints, steps[:, 0] if steps.shape[1] == 1 else steps.max(axis=1)
        )
