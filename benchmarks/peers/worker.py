"""A tool in a process of its own, in any interpreter, so that a hang or a crash costs one cell of a table."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path
from pkgutil import resolve_name

ROOT = Path(__file__).parents[2]
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
LOADING_SECONDS = 1800  # AMICI may have to compile


class Failed(Exception):
    pass


def interpreter(path):
    """From a Python or its environment."""
    path = Path(path).absolute()
    return path / "bin" / "python" if path.is_dir() else path


def environment(python):
    """AMICI looks for its build tools on the PATH."""
    return os.environ | ONE_THREAD | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}


class Worker:
    """Holds one instance of `tool`, which is "module:Class". The process serves one problem after another."""

    def __init__(self, python, tool):
        self._python, self._tool = python, tool
        self._process = None
        self.spent = 0.0  # seconds in all calls, on the clock, since compilers and guards are other processes

    def load(self, *arguments):
        self._arguments = arguments
        if self._process is None:
            command, pipe = [self._python, "-m", __name__, self._tool], subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, cwd=ROOT, env=environment(self._python)
            )
        self.call("__init__", *arguments, limit=LOADING_SECONDS)

    def call(self, method, *arguments, limit):
        """`limit` is in processor seconds."""
        if self._process is None:
            self.load(*self._arguments)
        try:
            pickle.dump((method, arguments, limit), self._process.stdin)
            self._process.stdin.flush()
            error, answer, seconds = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            code = self._process.wait()
            self.close()
            self.spent += limit if code == -signal.SIGPROF else 0
            raise Failed(f"over {limit:.0f} s" if code == -signal.SIGPROF else f"exit code {code}") from None
        self.spent += seconds
        if error:
            raise Failed(error)
        return answer

    def close(self):
        if self._process:
            self._process.kill()
            with contextlib.suppress(BrokenPipeError):
                self._process.communicate()
        self._process = None


def serve(kind):
    answers = os.fdopen(os.dup(1), "wb")
    for stream in (1, 2):  # the solvers print each failure
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    tool = None
    while sys.stdin.buffer.peek(1):
        method, arguments, limit = pickle.load(sys.stdin.buffer)
        # This ends the process, even inside a solver. It coarsens the process's clock, but not a thread's.
        signal.setitimer(signal.ITIMER_PROF, limit)
        began = time.perf_counter()
        try:
            if method == "__init__":
                tool, answer = kind(*arguments), (None, None)
            else:
                answer = None, getattr(tool, method)(*arguments)
        except Exception as error:
            answer = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}", None
        pickle.dump((*answer, time.perf_counter() - began), answers)
        answers.flush()


if __name__ == "__main__":
    serve(resolve_name(sys.argv[1]))
