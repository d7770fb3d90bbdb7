"""One of pyPESTO's samplers on a PEtab problem. benchmarks/sampling.py runs this in the peers' interpreter.

It reads a JSON job from its first argument, and writes the draws, in the model's units, to the job's `out`.
"""

import json
import logging
import sys
import time

import numpy as np
import petab.v1 as petab
import pypesto.petab
from pypesto import sample

job = json.loads(sys.argv[1])
logging.disable(logging.WARNING)
np.random.seed(job["seed"])  # noqa: NPY002 (pyPESTO draws from the global generator)
tables = petab.Problem.from_yaml(job["yaml"])
importer = pypesto.petab.PetabImporter(tables, output_folder=job["compiled"], model_name=job["name"])
problem = importer.create_problem()
ids = [problem.x_names[i] for i in problem.x_free_indices]
scales = list(tables.parameter_df.loc[ids, "parameterScale"])
start = np.clip(list(petab.map_scale([job["start"][name] for name in ids], scales)), problem.lb, problem.ub)

quiet = {"show_progress": False}
# At the default of 0.51 the proposal follows the chain so closely that the draws come out too narrow.
sampler = sample.AdaptiveMetropolisSampler(quiet | {"decay_constant": 0.8})
if job["sampler"] == "tempering":
    sampler = sample.AdaptiveParallelTemperingSampler(sampler, n_chains=4, options=quiet)
began = time.process_time()
sampler.initialize(problem, start)
while time.process_time() - began < job["seconds"]:
    sampler.sample(200)
seconds = time.process_time() - began
draws = dict(zip(ids, petab.map_unscale(sampler.get_samples().trace_x[0].T, scales), strict=True))
np.savez(job["out"], seconds=seconds, theta=np.column_stack([draws[name] for name in job["start"]]))
