"""An engine that misbehaves on request, in the ways that RoadRunner can."""

import ctypes
import os
import signal
from pathlib import Path

import numpy as np

from sbml_infer.engines.task import Solution

CRASH, HANG, DIE_ONCE, PROCESS_ID, CTRL_C = -1.0, -2.0, -3.0, -4.0, -5.0


class Faulty:
    def __init__(self, marker):
        self.marker = Path(marker)

    def solve(self, rows, tolerances):
        theta = rows.theta
        if CRASH in theta:
            os.kill(os.getpid(), signal.SIGKILL)
        if CTRL_C in theta:
            signal.raise_signal(signal.SIGINT)
        if HANG in theta:
            self.marker.write_text(str(os.getpid()))
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        if DIE_ONCE in theta and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        os.write(1, b"a library's chatter\n")
        return Solution(
            np.where(theta == PROCESS_ID, os.getpid(), 2 * theta)[:, None], np.zeros(len(theta), int)
        )
