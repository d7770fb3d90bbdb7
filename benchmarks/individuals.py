"""Fits of populations: their speed against nlmixr2's SAEM, their growth, their coverage, and a real data set.

The synthetic patients take two oral doses. Each has its own weight, dose and times, and the data come from
the closed form. Times are processor seconds of a fresh process on one core, with reading and compiling but
without loading the libraries. nlmixr2 comes from `micromamba create -p DIR -c conda-forge r-nlmixr2`.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sbml_infer as si

MODEL = Path(__file__).parents[1] / "models_sbml" / "oral.ant"  # whose values are off by a factor of 1.5
TRUTH = pd.Series(
    {"ka": 1.5, "CL": 3, "V": 30, "cv_C": 0.15, "omega_ka": 0.5, "omega_CL": 0.3, "omega_V": 0.2}
)
TIMES = np.array([0.3, 0.7, 1.5, 3, 6, 10, 13, 16, 24, 34])
ALONE = {"workers": 1, "progress": False}
# NONMEM's estimates and standard errors. The last three are variances.
NONMEM = pd.DataFrame(
    [
        [0.004696, 0.9843, 0.1589, 0.01324, 0.02935, 0.02791],
        [0.00021, 0.0269, 0.0838, 0.0023, 0.0134, 0.0075],
    ],
    ["NONMEM", "its error"],
    ["CL", "V", "apgar", "cv_DV", "omega_CL", "omega_V"],
).T
PHENOBARBITAL = """
A' = -CL * WGT / size * A; size := V * WGT * piecewise(1 + apgar, APGR < 5, 1)
A = 0; CL = 0.01; V = 2; apgar = 0.1; WGT = 1; APGR = 7
"""


def patients(count, samples, seed):
    rng, rows = np.random.default_rng(seed), []
    for patient in range(1, count + 1):
        ka, clearance, volume = TRUTH.iloc[:3] * np.exp(TRUTH.iloc[4:].to_numpy() * rng.standard_normal(3))
        weight, dose, second = np.round(rng.uniform([50, 80, 11], [100, 320, 12]), 1)
        times = np.sort(rng.choice(TIMES, samples, replace=False) * rng.uniform(0.95, 1.05, samples)).round(3)
        since, k = np.maximum(times[:, None] - [0, second], 0), clearance / volume
        body = dose * ka / (ka - k) * (np.exp(-k * since) - np.exp(-ka * since)).sum(axis=1)
        values = body / (volume * weight / 70) * (1 + TRUTH["cv_C"] * rng.standard_normal(samples))
        own = [(0, dose, np.nan), (second, dose, np.nan), *zip(times, [0] * samples, values, strict=True)]
        rows += [(patient, weight, *row) for row in sorted(own)]
    return pd.DataFrame(rows, columns=["ID", "WT", "TIME", "AMT", "C"])


def problem_of(table):
    options = {"doses": {"Gut": "AMT"}, "noise": "proportional"}
    return si.Problem(MODEL, table, individuals="ID", vary=["ka", "CL", "V"], **options)


def one(options):
    """For `ours`, which runs this in a process of its own."""
    import llvmlite.binding  # noqa: F401
    import roadrunner  # noqa: F401
    import scipy.special  # noqa: F401

    _ = si.fit, si.Problem, si.MixedEffects
    began = time.process_time()
    fit = si.fit(problem_of(options.table), seed=1, **ALONE)
    fit.intervals()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = time.process_time() - began + children.ru_utime + children.ru_stime
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": seconds, "MB": megabytes, "rows": fit.run.evaluations, **fit.best}))


def on_table(count, command, **environment):
    with tempfile.TemporaryDirectory() as folder:
        patients(count, len(TIMES), 0).to_csv(table := Path(folder, "patients.csv"), index=False)
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
        done = subprocess.run([*command, table], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])


def ours(count):
    return on_table(count, [sys.executable, "-m", "benchmarks.individuals", "one"])


def speed(options):
    programs = Path(options.nlmixr2, "bin")
    command = [programs / "Rscript", Path(__file__).with_name("individuals_nlmixr2.R")]
    peer = on_table(options.patients, command, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}")
    table = pd.DataFrame({"truth": TRUTH, "ours": ours(options.patients), "nlmixr2": peer})
    print(table.round(3).to_string())
    print(f"{table['nlmixr2']['seconds'] / table['ours']['seconds']:.1f} times faster")


def growth(options):
    print(pd.DataFrame({count: ours(count) for count in options.patients}).round(3).to_string())


def coverage(options):
    covered = []
    for seed in range(options.populations):
        fit = si.fit(problem_of(patients(options.patients, options.samples, seed)), seed=seed, **ALONE)
        ends = fit.intervals().loc[TRUTH.index]
        covered.append((ends["lower"] <= TRUTH) & (ends["upper"] >= TRUTH))
        covered[-1]["(refined)"], covered[-1]["(not converged)"] = (
            x in fit.ending for x in ("went on", "NOT")
        )
    print(pd.DataFrame(covered).mean().to_string())


def phenobarbital(options):
    problem = si.Problem(
        si.Model.from_antimony(PHENOBARBITAL),
        Path(options.corpora, "phenobarbital", "pheno.dta"),
        {"apgar": si.Uniform(-0.99, 5)},
        observe={"DV": "A / size"},
        doses={"A": "AMT"},
        noise="proportional",
        ignore=["FA1", "FA2"],
        individuals="ID",
        vary=["CL", "V"],
    )
    table = NONMEM.copy()
    for name, method in {"default": si.MixedEffects(), "tolerance=0": si.MixedEffects(tolerance=0)}.items():
        table[name] = si.fit(problem, method, seed=1, **ALONE).best[table.index] ** [1, 1, 1, 2, 2, 2]
        table[f"{name}, in errors"] = (table[name] - table["NONMEM"]) / table["its error"]
    print(table.to_string(float_format="{:.4g}".format))


def example(options):
    """data/tutorial/patients.csv"""
    patients(20, 5, 0).round(3).to_csv(sys.stdout, index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, arguments in {
        speed: {"nlmixr2": {"help": "its environment"}, "--patients": {"type": int, "default": 100}},
        growth: {"--patients": {"type": int, "nargs": "+", "default": [100, 300, 1000]}},
        coverage: {
            name: {"type": int, "default": default}
            for name, default in {"--populations": 100, "--patients": 30, "--samples": 4}.items()
        },
        phenobarbital: {"corpora": {}},
        one: {"table": {}},
        example: {},
    }.items():
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        for name, settings in arguments.items():
            command.add_argument(name, **settings)
    options = parser.parse_args()
    options.function(options)


if __name__ == "__main__":
    main()
