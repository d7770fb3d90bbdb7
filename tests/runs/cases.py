"""A small problem, every algorithm with a small budget, and exact comparison of results."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

import sbml_infer as si
from sbml_infer.analysis.bootstrap import Bootstrapping
from sbml_infer.analysis.comparison import RatioBootstrap
from sbml_infer.analysis.design import Assay, Designing, Outlook
from sbml_infer.analysis.family import Odds, Subspace, Weighing
from sbml_infer.analysis.identifiability import StructuralAnalysis
from sbml_infer.analysis.profiles import Profiling
from sbml_infer.analysis.reduction import Reducing
from sbml_infer.analysis.sensitivity import Saltelli
from sbml_infer.analysis.survey import Surveying
from sbml_infer.api.runs import run
from sbml_infer.formats.runs.codec import Encoder
from sbml_infer.methods.individuals.sampler import ROUND
from sbml_infer.methods.mcmc.stepping_stone import SteppingStone
from sbml_infer.methods.method import BUDGET, Kind, Progress
from sbml_infer.methods.records import Calibration
from sbml_infer.methods.target import Tractable, by_name
from sbml_infer.model.expression import ONE
from sbml_infer.problem.description import Observable
from sbml_infer.results.result import Result

MODEL = "J: A -> ; k * A; A = 2; k = 0.5"
# Synthetic: 2 exp(-t / 2), with errors made up.
DATA = pd.DataFrame({"time": [0.0, 1, 2, 3, 4, 6], "A": [2.05, 1.17, 0.80, 0.41, 0.30, 0.06], "A_sd": 0.05})


def decay(model=MODEL, data=DATA, engine="auto", **priors):
    priors = {"k": si.LogUniform(0.05, 5), "A": si.Uniform(1, 3)} | priors
    priors = {name: prior for name, prior in priors.items() if prior is not None}
    return si.Problem(si.Model.from_antimony(model), data, priors, engine=engine)


def alone(problems):
    return problems["free"]


def both(problems):
    return problems


def named(problems):
    return {"free": problems["free"]}


@cache
def idle():
    """Its `b` has no effect."""
    return decay(MODEL + "; b = 1", A=None, b=si.Uniform(0, 2))


@cache
def individuals():
    rates = {"a": 0.8, "b": 1.0, "c": 1.15, "d": 1.3}
    table = pd.concat(DATA.assign(ID=name, time=DATA["time"] * rate) for name, rate in rates.items())
    priors = {"k": si.LogUniform(0.05, 5)}
    return si.Problem(si.Model.from_antimony(MODEL), table, priors, individuals="ID", vary=["k"])


def designing():
    """About k, from draws of it and the decay's closed form."""
    k, times = np.random.default_rng(0).normal(0.5, 0.03, (200, 1)), [1.0, 2, 4, 8]
    outlook = Outlook(1.0, (Assay(Observable(ONE, ONE)),), 2 * np.exp(-k * times), np.full((200, 4), 0.05), k)
    return Designing("k", 4, pd.DataFrame({"output": "A", "time": times}), {"free": outlook}, ())


BEST = [0.496, 2.028]
# By name: the method, what it runs on (given the rivals), and its start.
ALGORITHMS = {
    "default fit": (si.Search(), alone, None),
    "multistart": (si.Multistart(starts=140), alone, None),
    "annealing": (si.Annealing(walkers=16, populations=2), alone, None),
    "cma-es": (si.CmaEs(restarts=2, generations=12), alone, None),
    "evolution": (si.EvolutionStrategy(offspring=28, generations=30, populations=2), alone, None),
    "shooting": (si.MultipleShooting(starts=1, segments=2), alone, None),
    "kalman": (si.UnscentedKalman({"A": 0.01}, draws=100), alone, BEST),
    "metropolis": (si.AdaptiveMetropolis(chains=4, steps=600), alone, None),
    "flow": (si.FlowMcmc(particles=64, steps=60, until=None), alone, BEST),
    "population": (si.PopulationMcmc(steps=500, exploration=200, until=None), alone, BEST),
    "tempering": (si.Tempering(chains=2, steps=400, learning=200, until=None), alone, BEST),
    "abc-smc": (si.AbcSmc(particles=300, tolerances=[200, 50, 20]), alone, None),
    "abc-rejection": (si.AbcRejection(particles=100, tolerances=[50]), alone, None),
    "abc-mcmc": (si.AbcMcmc(tolerance=50, chains=8, steps=300), alone, None),
    "abc choice": (si.AbcSmc(particles=200, tolerances=[200, 50, 20]), both, None),
    "tempered smc": (si.TemperedSmc(particles=200, error=0.5), both, None),
    "stepping stone": (
        SteppingStone(si.Tempering(chains=2, steps=300, learning=100, until=None)),
        both,
        None,
    ),
    "profiles": (Profiling(("k", "A")), alone, BEST),
    "bootstrap": (Bootstrapping(300), alone, BEST),
    "ratio bootstrap": (RatioBootstrap((0.49,), tuple(BEST), 100), both, None),
    "sobol": (Saltelli(1024), alone, None),
    "weighing": (
        Weighing(si.AbcSmc(particles=100, tolerances=[200, 50, 20]), Odds({}, {"A": 0.2}), ("A",), ()),
        both,
        None,
    ),
    "survey": (Surveying((Subspace("", "free", {"A": (2.0, None)}),), "AIC", Odds(), (), 2), named, None),
    "reduction": (Reducing(("k", "b")), lambda _: idle(), [0.49, 1]),
    "design": (designing(), named, None),
    "identifiability": (StructuralAnalysis(), lambda _: idle(), None),
    "mixed effects": (si.MixedEffects(starts=2), lambda _: individuals(), None),
    "hierarchical": (
        si.HierarchicalMcmc(chains=2, steps=8 * ROUND, until=None),
        lambda _: individuals(),
        None,
    ),
}
# The structural analysis takes no step, so it has no checkpoint to go on from. Nor does a design use workers.
STEPWISE = [name for name in ALGORITHMS if name != "identifiability"]
SPREAD = [name for name in STEPWISE if name != "design"]


def rivals(engine="auto"):
    return {"fixed": decay(engine=engine, A=None), "free": decay(engine=engine)}


def subject_of(name, problems):
    return ALGORITHMS[name][1](problems)


def run_algorithm(name, problems, **options):
    method, _, start = ALGORITHMS[name]
    return run(method, subject_of(name, problems), start, seed=7, progress=False, **options)


def content(result, subject):
    """Every bit of a result but its clock time and its folder."""
    encode = Encoder(list(by_name(subject).values()))
    tree = encode(vars(replace(result, run=replace(result.run, seconds=0.0, folder=None))))
    return tree, [x if isinstance(x, str) else x.tobytes() for x in encode.files.values()]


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
