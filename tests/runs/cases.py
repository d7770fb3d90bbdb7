"""A small problem, every algorithm with a small budget, and exact comparison of results."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import sbml_infer as si
from sbml_infer.analysis.bootstrap import Bootstrapping
from sbml_infer.analysis.comparison import RatioBootstrap
from sbml_infer.analysis.profiles import Profiling
from sbml_infer.analysis.sensitivity import Saltelli
from sbml_infer.api.runs import run
from sbml_infer.formats.runs.codec import Encoder
from sbml_infer.methods.mcmc.stepping_stone import SteppingStone
from sbml_infer.methods.method import BUDGET, Kind, Progress
from sbml_infer.methods.records import Calibration
from sbml_infer.methods.target import Tractable, by_name
from sbml_infer.results.result import Result

MODEL = "J: A -> ; k * A; A = 2; k = 0.5"
# Synthetic: 2 exp(-t / 2), with errors made up.
DATA = pd.DataFrame({"time": [0.0, 1, 2, 3, 4, 6], "A": [2.05, 1.17, 0.80, 0.41, 0.30, 0.06], "A_sd": 0.05})


def decay(model=MODEL, data=DATA, engine="auto", **priors):
    priors = {"k": si.LogUniform(0.05, 5), "A": si.Uniform(1, 3)} | priors
    priors = {name: prior for name, prior in priors.items() if prior is not None}
    return si.Problem(si.Model.from_antimony(model), data, priors, engine=engine)


BEST = [0.496, 2.028]
# By name: the method, whether it compares rivals, and its start.
ALGORITHMS = {
    "default fit": (si.Search(), False, None),
    "multistart": (si.Multistart(starts=140), False, None),
    "annealing": (si.Annealing(walkers=16, populations=2), False, None),
    "cma-es": (si.CmaEs(restarts=2, generations=12), False, None),
    "evolution": (si.EvolutionStrategy(offspring=28, generations=30, populations=2), False, None),
    "shooting": (si.MultipleShooting(starts=1, segments=2), False, None),
    "kalman": (si.UnscentedKalman({"A": 0.01}, draws=100), False, BEST),
    "metropolis": (si.AdaptiveMetropolis(chains=4, steps=600), False, None),
    "flow": (si.FlowMcmc(particles=64, steps=60, until=None), False, BEST),
    "population": (si.PopulationMcmc(steps=500, exploration=200, until=None), False, BEST),
    "tempering": (si.Tempering(chains=2, steps=400, learning=200, until=None), False, BEST),
    "abc-smc": (si.AbcSmc(particles=300, tolerances=[200, 50, 20]), False, None),
    "abc-rejection": (si.AbcRejection(particles=100, tolerances=[50]), False, None),
    "abc-mcmc": (si.AbcMcmc(tolerance=50, chains=8, steps=300), False, None),
    "abc choice": (si.AbcSmc(particles=200, tolerances=[200, 50, 20]), True, None),
    "tempered smc": (si.TemperedSmc(particles=200, error=0.5), True, None),
    "stepping stone": (
        SteppingStone(si.Tempering(chains=2, steps=300, learning=100, until=None)),
        True,
        None,
    ),
    "profiles": (Profiling(("k", "A")), False, BEST),
    "bootstrap": (Bootstrapping(300), False, BEST),
    "ratio bootstrap": (RatioBootstrap((0.49,), tuple(BEST), 100), True, None),
    "sobol": (Saltelli(1024), False, None),
}


def rivals(engine="auto"):
    return {"fixed": decay(engine=engine, A=None), "free": decay(engine=engine)}


def run_algorithm(name, problems, **options):
    method, compares, start = ALGORITHMS[name]
    return run(method, problems if compares else problems["free"], start, seed=7, progress=False, **options)


def content(result, subject):
    """Every bit of a result but its clock time and its folder."""
    encode = Encoder(list(by_name(subject).values()))
    tree = encode(vars(replace(result, run=replace(result.run, seconds=0.0, folder=None))))
    return tree, [array.tobytes() for array in encode.files.values()]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sampled(Result):
    problem: object
    theta: np.ndarray
    values: np.ndarray

    def verdict(self):
        return [f"{len(self.values)} draws."]

    def tables(self):
        return {"Draws": pd.DataFrame(self.theta, columns=self.problem.space.ids)}

    def calibration(self):
        return Calibration(self.problem, self.theta[self.values.argmax()], self.values.max())


@dataclass(frozen=True)
class PriorDraws:
    """The simplest method: each step evaluates two blocks of draws from the prior."""

    steps: int = field(default=3, metadata=BUDGET)
    rows: int = 4

    kind, needs = Kind.SAMPLER, Tractable

    def init(self, subject, rng, start):
        theta = subject.space.draw_prior(rng, 1) if start is None else start
        return 0, theta, subject.log_likelihood(theta)

    def step(self, subject, state, rng, spread):
        theta = subject.space.draw_prior(rng, 2 * self.rows)
        values = spread(evaluate, np.split(theta, 2))
        return state[0] + 1, np.vstack([state[1], theta]), np.concatenate([state[2], *values])

    def progress(self, state):
        return Progress(state[0] >= self.steps, state[0] / max(self.steps, 1), f"step {state[0]}")

    def finish(self, subject, state):
        return Sampled(problem=subject, theta=state[1], values=state[2])


def evaluate(target, theta):
    return target.log_likelihood(theta)
