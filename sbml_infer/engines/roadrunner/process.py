"""A process that solves rows for its parent: `python -m sbml_infer.engines.roadrunner.process`.

A hung RoadRunner holds the GIL and ignores Python's signal handlers. Only faulthandler's timer, which is a C
thread, and the kernel can end it.
"""

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import time

IDLE_SECONDS = 60  # then it gives its memory back
_PR_SET_PDEATHSIG = 1


def serve() -> None:
    """A request is (key, pickled builder of an engine, None), or (key, what to solve, time limit)."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's, even if all get it
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Whatever a library prints must stay out of the answers.
    with os.fdopen(os.dup(1), "wb") as answers, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        engines = {}
        while True:
            faulthandler.dump_traceback_later(IDLE_SECONDS, exit=True, file=nowhere)
            try:
                key, content, limit = pickle.load(sys.stdin.buffer)
            except EOFError:
                os._exit(0)
            answer: object = True
            try:
                if limit is None:
                    faulthandler.cancel_dump_traceback_later()
                    engines[key] = pickle.loads(content)()
                else:
                    faulthandler.dump_traceback_later(limit, exit=True, file=nowhere)
                    began = time.perf_counter()
                    answer = engines[key].solve(*content), time.perf_counter() - began
            except Exception as error:
                answer = error
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


if __name__ == "__main__":
    serve()
