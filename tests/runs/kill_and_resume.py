"""`python -m tests.runs.kill_and_resume DIR` runs each algorithm in DIR/<name>, with SIGKILLs on the way.

It forks, so that no attempt pays for imports. It prints the steps from which each run had to resume.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from sbml_infer.inference.result import Result
from sbml_infer.runs.storage import folder
from tests.runs.cases import ALGORITHMS, rivals, run_algorithm


def steps_at_kills(name, problems, out, chance):
    run_algorithm(name, problems, workers=1)  # imports what it needs
    steps, life = [], 0.02
    while True:
        if not (child := os.fork()):
            run_algorithm(name, problems, workers=1, out=out)
            os._exit(0)
        time.sleep(chance.uniform(life / 2, life))
        os.kill(child, signal.SIGKILL)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0:
            return steps
        assert status == -signal.SIGKILL
        if checkpoint := folder.Folder(out).read_checkpoint(problems):
            steps.append(checkpoint.step)
        life *= 1.3


if __name__ == "__main__":
    folder.SHORTEST_INTERVAL, folder.SHARE = 0, float("inf")
    Result.report = lambda _, path: path
    problems, chance, out = rivals(), random.Random(0), Path(sys.argv[1])
    print(json.dumps({name: steps_at_kills(name, problems, out / name, chance) for name in ALGORITHMS}))
