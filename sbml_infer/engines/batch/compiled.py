"""Runs a kernel on rows of parameters."""

from __future__ import annotations

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.batch import ir, machine
from sbml_infer.engines.batch.control import FINGERPRINT, RESULTS, STATUS, STEPS
from sbml_infer.engines.batch.kernel import COUNTS, Kernel
from sbml_infer.engines.task import Rows, Solution, Status
from sbml_infer.engines.tolerances import Tolerances


class Compiled:
    """One method, compiled for one task."""

    def __init__(self, kernel: Kernel) -> None:
        self._lanes, self._vectors, self.cost = kernel.code.lanes, kernel.code.size, kernel.cost
        self._buffers, self._outputs = kernel.buffers, kernel.width
        self._fault = kernel.code.fault.start * self._lanes if ir.CHECKED else None
        arguments = 1 + len(self._buffers) + len(COUNTS)
        self._solve = machine.compile_function(str(kernel.code), "solve", arguments, machine.host())
        self._periods, self._table = kernel.periods, kernel.periods.table()

    def __call__(self, rows: Rows, tolerances: Tolerances, budget: int) -> tuple[Floats, Floats]:
        """The outputs, and the kernel's results for each row and period."""
        count, periods = len(rows), self._periods
        given = {
            "theta": np.ascontiguousarray(rows.theta, float).reshape(count, self._buffers["theta"][0]),
            "tolerances": np.array([tolerances.rtol, tolerances.atol, tolerances.scaled]),
            "periods": self._table,
            "times": periods.times,
        }
        if rows.spans is not None:
            given["spans"] = np.ascontiguousarray(rows.spans, float).reshape(count, 2)
        if rows.seeds is not None:
            given["seeds"] = np.ascontiguousarray(rows.seeds, float).reshape(count)
        buffers = {
            name: given[name] if name in given else np.empty(count * each + fixed)
            for name, (each, fixed) in self._buffers.items()
        }
        workspace = np.zeros((self._vectors + 1) * self._lanes)
        workspace = workspace[-workspace.ctypes.data % (8 * self._lanes) // 8 :]  # aligned for whole vectors
        addresses = [x.ctypes.data for x in (workspace, *buffers.values())]
        first = 0
        for size in periods.generations:
            self._solve(*addresses, count, first, count * size, budget, int("spans" in given))
            first += size
        assert self._fault is None or not workspace[self._fault], "The kernel used an index out of bounds."
        return (
            buffers["values"].reshape(count, len(periods.times) - 1, self._outputs),
            buffers["results"].reshape(count, len(periods.nodes), RESULTS),
        )

    def solution(self, values: Floats, results: Floats) -> Solution:
        """A row fails with the first of its periods that does."""
        statuses, status = results[:, :, STATUS], np.zeros(len(values), np.int64)
        if statuses.any():
            status[:] = statuses[np.arange(len(values)), (statuses != Status.SOLVED).argmax(axis=1)]
            values[status != Status.SOLVED] = np.nan
        fingerprints = results[:, :, FINGERPRINT][:, self._periods.paths].sum(axis=2)
        return Solution(values, status, fingerprints, results[:, :, STEPS].max(axis=1))
