"""`python write_folders.py format_N.tar.xz` writes run folders with every kind of prior, noise, method and
result, and beside each what the release that wrote it reads from it. All data are synthetic.

It uses public names only, so that any release can run it. Checkpoints are kept under `--checkpoints`.
"""

import json
import sys
import tarfile
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import sbml_infer as si

MODEL = "J: A -> ; k * A; A = 2; k = 0.5"
DATA = pd.DataFrame({"time": [0.0, 1, 2, 3, 4, 6], "A": [2.05, 1.17, 0.80, 0.41, 0.30, 0.06], "A_sd": 0.05})
PRIORS = {"k": si.LogUniform(0.05, 5), "A": si.Uniform(1, 3)}
BEST = [0.496, 2.028]
EVERY_PRIOR = {
    "k": si.LogNormal(-0.5, 1, upper=5),
    "A": si.Normal(2, 1, lower=0.5),
    "a": si.Laplace(0.1, 0.5, upper=4),
    "b": si.LogLaplace(-2, 0.5),
    "c": stats.gamma(2, scale=0.05),
    "d": stats.beta(2, 30),
}
LAB = """time,dose,gel,L,R,signal
0,1,a,1,0.52,1.1
1,1,a,0.6,0.81,1.5
3,1,a,0.2,0.70,1.5
0,4,b,1,0.47,1.4
1,4,b,0.6,1.75,5.4
3,4,b,0.2,1.38,4.0
inf,4,b,,0.91,
"""
PETAB = {
    "problem.yaml": """format_version: 1
parameter_file: parameters.tsv
problems:
- {sbml_files: [model.xml], condition_files: [conditions.tsv], observable_files: [observables.tsv],
   measurement_files: [measurements.tsv]}
""",
    "parameters.tsv": """parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate,\
initializationPriorType,initializationPriorParameters
part__k,log10,0.01,inf,0.5,1,uniform,0.1;1
gain,lin,-inf,inf,1,1,normal,1;0.1
sd,lin,0.01,1,0.1,0,,
""",
    "conditions.tsv": "conditionId,part__A\nlow,2\nhigh,4\n",
    "observables.tsv": """observableId,observableFormula,noiseFormula,observableTransformation,\
noiseDistribution
plain,observableParameter1_plain * part__A,noiseParameter1_plain,lin,laplace
decades,part__A,0.05,log10,normal
""",
    "measurements.tsv": """observableId,simulationConditionId,time,measurement,observableParameters,\
noiseParameters
plain,low,1,1.3,gain,sd
plain,low,2,0.7,gain,0.2
plain,high,2,3.1,2,sd
decades,high,1,2.5,,
decades,high,3,0.85,,
""",
    "model.xml": """<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"
xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"><model id="whole">
<comp:listOfSubmodels><comp:submodel comp:id="part" comp:modelRef="other"/></comp:listOfSubmodels></model>
<comp:listOfExternalModelDefinitions><comp:externalModelDefinition comp:id="other" comp:source="part.xml"/>
</comp:listOfExternalModelDefinitions></sbml>""",
}
PETAB_2 = {
    "problem.yaml": """format_version: 2.0.0
model_files: {model: {location: model.xml, language: sbml}}
parameter_files: [parameters.tsv]
condition_files: [conditions.tsv]
experiment_files: [experiments.tsv]
observable_files: [observables.tsv]
measurement_files: [measurements.tsv]
""",
    "parameters.tsv": """parameterId,lowerBound,upperBound,nominalValue,estimate,priorDistribution,\
priorParameters
k,0.05,5,0.5,true,log-uniform,0.05;5
start,0.5,8,2,true,log-normal,0.7;0.5
bolus,0.1,8,1,true,log-laplace,0;0.5
""",
    "conditions.tsv": "conditionId,targetId,targetValue\nfirst,A,start\nmore,A,A + bolus\n",
    "experiments.tsv": "experimentId,time,conditionId\ndosed,0,first\ndosed,2,more\n",
    "observables.tsv": "observableId,observableFormula,noiseFormula\namount,A,0.1\n",
    "measurements.tsv": """observableId,experimentId,time,measurement
amount,dosed,0,2.1
amount,dosed,1,1.2
amount,dosed,3,1.1
amount,dosed,5,0.4
""",
}
# What users read from each kind of result, apart from its tables.
ATTRIBUTES = {
    "Fit": "best log_likelihood ensemble repeats intervals covariance",
    "Posterior": "best log_likelihood draws rhat ess converged",
    "Choice": "winner probabilities probability_errors log_evidence log_evidence_errors sensitivity",
    "Profiles": "best intervals",
    "Bootstrap": "best intervals replicates",
    "Sobol": "first_order total",
    "LikelihoodRatio": "statistic p_value",
}


def decay(priors=PRIORS, data=DATA, model=MODEL, **options):
    return si.Problem(si.Model.from_antimony(model), data, priors, **options)


def rivals():
    return {"fixed": decay({"k": PRIORS["k"]}), "free": decay()}


def lab():
    Path("lab.ant").write_text("R' = 0.5 + k * dose * L - R; R = 0; k = 0.6; dose = 0; L = 1")
    Path("lab.csv").write_text(LAB)
    return si.Problem(
        "lab.ant",
        "lab.csv",
        {"k": si.LogUniform(0.05, 5)},
        observe={"signal": "R + 0.01 * time"},
        inputs={"L": "L"},
        scale_per="gel",
        equilibrate={"dose": 0},
        noise={"R": "laplace", "signal": "lognormal"},
        time_unit="min",
    )


def petab(files):
    model = si.Model.from_antimony(MODEL).sbml
    for name, text in ({"model.xml": model, "part.xml": model} | files).items():
        Path(name).write_text(text.replace(",", "\t") if name.endswith(".tsv") else text)
    return si.Problem.load("problem.yaml")


def distance(simulated, measured):
    return 400 * ((simulated - measured) ** 2).sum(-1)


def fitted(problem):
    return si.fit(problem, si.Multistart(starts=2), seed=1, progress=False)


def fit(method, problem=decay, **options):
    return lambda **run: si.fit(problem(), method, **options, **run)


def sample(method, problem=decay, **options):
    return lambda **run: si.sample(problem(), method, **options, **run)


def select(method, problems=rivals):
    return lambda **run: si.select(problems(), method, **run)


def counted():
    data = pd.DataFrame({"time": [1.0, 2], "A": [13, 7], "A_sd": 2})
    return si.Stochastic(decay({"k": PRIORS["k"]}, data, "J: A -> ; k * A; A = 20; k = 0.5"))


def both_readings():
    stochastic = counted()
    return {"random": stochastic, "smooth": stochastic.problem}


class Bell:
    """A target that is code."""

    def __init__(self):
        self.space = decay().space

    def log_likelihood(self, theta):
        return -50 * ((theta - BEST) ** 2).sum(-1)


FEW, BARE = si.Multistart(starts=2), DATA.drop(columns="A_sd")
ON_PREDICTIONS = si.Convergence("predictions", 1.2, 20)
# Each takes the options of a run.
CALLS = {
    "search": fit(si.Search(descents=12, repeats=12, together=2)),
    "annealing": fit(si.Annealing(walkers=8, populations=1, sweeps=3)),
    "evolution": fit(si.EvolutionStrategy(offspring=14, generations=4, populations=1)),
    "cma-es": fit(si.CmaEs(restarts=1, generations=4)),
    "priors": fit(
        FEW, partial(decay, EVERY_PRIOR, model="A' = a + b - (k + c + d) * A; A=2; k=1; a=0; b=1; c=1; d=0.1")
    ),
    "box-draper": fit(FEW, partial(decay, data=BARE, noise=si.BoxDraper(3, 0.1))),
    "default box-draper": fit(FEW, partial(decay, data=BARE, noise="box-draper")),
    "loglaplace": fit(FEW, partial(decay, data=BARE, noise="loglaplace")),
    "roadrunner": fit(FEW, partial(decay, engine="roadrunner", rtol=1e-7, atol=1e-11), start={"k": 0.4}),
    "delay": fit(FEW, partial(decay, model="A' = -k * delay(A, 0.1); A = 2; k = 0.5")),
    "lab": fit(FEW, lab),
    "petab": fit(FEW, partial(petab, PETAB)),
    "petab 2": fit(FEW, partial(petab, PETAB_2)),
    "metropolis": sample(si.AdaptiveMetropolis(chains=2, steps=1500, thin=20), start=BEST),
    "population": sample(
        si.PopulationMcmc(chains=4, steps=160, exploration=100, thin=4, until=ON_PREDICTIONS), start=BEST
    ),
    "tempering": sample(
        si.Tempering(chains=2, steps=140, learning=100, temperatures=3, until=None), start=BEST
    ),
    "smc": sample(si.TemperedSmc(particles=128, error=1)),
    "abc-smc": sample(si.AbcSmc(particles=30, tolerances=[200, 50], distance=distance)),
    "abc-rejection": sample(si.AbcRejection(particles=20, tolerances=[200])),
    "abc-mcmc": sample(si.AbcMcmc(tolerance=200, chains=2, steps=40)),
    "stochastic": sample(si.AbcSmc(particles=20, tolerances=[20]), counted),
    "own target": sample(si.AdaptiveMetropolis(chains=2, steps=60), Bell, start=BEST),
    "readings": select(si.AbcSmc(particles=20, tolerances=[20], sensitivity=False), both_readings),
    "abc choice": select(si.AbcSmc(particles=30, tolerances=[200, 50])),
    "smc choice": select(si.TemperedSmc(particles=128, error=1, sensitivity=False)),
    "tempering choice": select(si.Tempering(chains=2, steps=300, learning=100, thin=5, until=None)),
    "profiles": lambda **run: si.profile(fitted(decay()), start=BEST, **run),
    "bootstrap": lambda **run: si.bootstrap(fitted(decay()), 40, start=BEST, **run),
    "sobol": lambda **run: si.sobol(decay(), 64, **run),
    "ratio": lambda **run: si.likelihood_ratio_test(*map(fitted, rivals().values()), 40, **run),
}
UNFINISHED = {"search": si.Search, "metropolis": si.AdaptiveMetropolis, "abc-smc": si.AbcSmc}


class Killed(BaseException):
    """Leaves a checkpoint and no result, as SIGKILL does."""


def stop(name, out, signal):
    def step(*arguments):
        if next(steps, None) is None:
            raise signal
        return original(*arguments)

    steps, original = iter(range(1)), UNFINISHED[name].step
    with mock.patch.object(UNFINISHED[name], "step", step), suppress(signal):
        CALLS[name](seed=7, out=out, progress=False)


def plain(value):
    value = value() if callable(value) else value
    value = value.to_dict() if isinstance(value, pd.Series | pd.DataFrame) else value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return np.asarray(value).tolist()


def reading(result):
    """What the public names give."""
    kind, whole = type(result).__name__, result.to_dict()
    found = {name: plain(getattr(result, name)) for name in ATTRIBUTES[kind].split()}
    problems = result.problems if kind in ("Choice", "LikelihoodRatio") else {"": result.problem}
    return {
        "kind": kind,
        "run": whole["run"] | {"folder": None},
        "verdict": whole["verdict"],
        "tables": whole["tables"],
        "attributes": found,
        "problems": {name: problem_reading(problem) for name, problem in problems.items()},
    }


def problem_reading(given):
    problem = given.problem if isinstance(given, si.Stochastic) else given
    if not isinstance(problem, si.Problem):
        return {"ids": list(problem.space.ids)}
    theta = problem.nominal * 1.1
    return {
        "kind": type(given).__name__,
        "summary": str(problem.summary()),
        "ids": list(problem.parameter_ids),
        "predicted": plain(problem.predict(theta)),
        "log_likelihood": plain(problem.log_likelihood(theta)),
        "log_prior": plain(problem.space.log_prior(problem.space.position(theta))),
        "starts": plain(problem.space.start_quantile(0.3)),
    }


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as scratch, chdir(scratch), mock.patch.object(si.Result, "report"):
        for name, call in CALLS.items():
            call(seed=7, out=name, progress=False)
        for name in UNFINISHED:
            stop(name, f"stopped {name}", KeyboardInterrupt)
            if "--checkpoints" in sys.argv:
                stop(name, f"killed {name}", Killed)
        with tarfile.open(target, "w:xz") as bundle:
            for folder in sorted(filter(Path.is_dir, Path().iterdir())):
                (folder / "reading.json").write_text(json.dumps(reading(si.load(folder))))
                for file in sorted(folder.glob("[!.]*")):
                    if "--checkpoints" in sys.argv or not file.name.startswith("checkpoint"):
                        bundle.add(file)
