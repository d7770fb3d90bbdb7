"""`python -m tests.runs.kill_and_resume DIR NAME...` runs each algorithm in DIR/NAME, and kills it often.

It forks, so that no attempt pays for imports, and picks the moments by counting calls and returns, so that a
busy machine changes nothing. It prints the step of the checkpoint that each kill left.
"""

import itertools
import json
import os
import random
import signal
import sys
from pathlib import Path

from sbml_infer.formats.runs import folder
from sbml_infer.results.result import Result
from tests.runs.cases import rivals, run_algorithm, subject_of


def run_until(moment, name, problems, out):
    """Returns the number of moments in the run, if it lives to its end."""
    clock = itertools.count()
    sys.setprofile(lambda *_: next(clock) == moment and os.kill(os.getpid(), signal.SIGKILL))
    run_algorithm(name, problems, workers=1, out=out)
    sys.setprofile(None)
    return next(clock)


def steps_at_kills(name, problems, out, chance):
    run_algorithm(name, problems, workers=1)  # imports what it needs
    length, steps = run_until(-1, name, problems, out.with_name(f"{name} whole")), []
    for attempt in range(4):
        earliest = 0.2 if steps else 0.2 * (1 + attempt)  # a short run's first checkpoint comes late
        moment = round(length * chance.uniform(earliest, earliest + 0.2))
        if not (child := os.fork()):
            run_until(moment, name, problems, out)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0:
            break
        assert status == -signal.SIGKILL
        if checkpoint := folder.Folder(out).read_checkpoint(subject_of(name, problems)):
            steps.append(checkpoint.step)
    return steps


if __name__ == "__main__":
    folder.SHORTEST_INTERVAL, folder.SHARE = 0, float("inf")
    Result.report = lambda _, path: path
    problems, chance, out = rivals(), random.Random(0), Path(sys.argv[1])
    print(json.dumps({name: steps_at_kills(name, problems, out / name, chance) for name in sys.argv[2:]}))
