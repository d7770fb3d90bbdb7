"""The peer's half of `fit_peers`: pyPESTO with Fides and AMICI, at their defaults. JSON in, JSON out."""

import json
import logging
import os
import sys
import time

import numpy as np
import pypesto.optimize
import pypesto.profile

from benchmarks.peers.amici_objective import importer_of


def processor_time():
    """With that of AMICI's compiler."""
    return sum(os.times()[:4])


def main():
    job = json.load(sys.stdin)
    logging.disable(logging.CRITICAL)
    began = processor_time()
    importer = importer_of(job["yaml"], job["folder"])
    problem = importer.create_problem()
    optimizer = pypesto.optimize.FidesOptimizer(options={"maxtime": job["seconds"]}, verbose=logging.CRITICAL)

    def descend(start):
        scaled = importer.petab_problem.scale_parameters(start)
        free = [scaled[problem.x_names[i]] for i in problem.x_free_indices]
        problem.set_x_guesses([problem.get_full_vector(np.array(free))])
        return pypesto.optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False)

    answer, began = {"costs": [], "jacobians": 0, "set-up": processor_time() - began}, time.process_time()
    for start in job["starts"]:
        [end] = descend(start).optimize_result.list
        answer["costs"].append(float(end.fval))
        answer["jacobians"] += end.n_grad or 0
        hits = sum(cost <= job["goal"] for cost in answer["costs"])
        if hits >= job["hits"] or time.process_time() - began > job["seconds"]:
            break
    answer["seconds"] = time.process_time() - began
    if job["profile_from"]:
        result, began = descend(job["profile_from"]), time.process_time()
        pypesto.profile.parameter_profile(problem, result, optimizer, progress_bar=False)
        answer["profile_seconds"] = time.process_time() - began
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
