"""Lets SIGTERM unwind a run as Ctrl-C does, unless the program has a handler of its own."""

from __future__ import annotations

import signal
import threading
import time
from typing import Self

ECHO = 5.0  # seconds within which a further signal is the same one, passed on by a scheduler or a shell


class Termination:
    """Python drops an exception that is raised in a finaliser or in a callback from C, where a signal may
    find it. So `stop` keeps the exception, for the run to raise again."""

    def __init__(self) -> None:
        self.stop: SystemExit | None = None
        self._raised = 0.0
        is_main = threading.current_thread() is threading.main_thread()
        self._is_ours = is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL

    def __enter__(self) -> Self:
        if self._is_ours:
            signal.signal(signal.SIGTERM, self._unwind)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _unwind(self, number: int, _: object) -> None:
        if self.stop is None or time.monotonic() > self._raised + ECHO:
            self.stop, self._raised = SystemExit(128 + number), time.monotonic()
            raise self.stop
