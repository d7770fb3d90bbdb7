"""Each tool as the ladder sees it: `run(theta, rtol, atol)` gives log-likelihoods and seconds."""

import sys

from benchmarks.peers.ladder import DEFAULT, LIMIT, TIGHT, TIMING_SECONDS, seconds_a_row
from benchmarks.peers.plans import BngsimPlan, RoadRunnerPlan
from benchmarks.peers.worker import Worker

COMPILING = 180  # processor seconds


class Tool:
    solves_batches = False

    def __init__(self, name, python=sys.executable):
        self.worker = Worker(python, f"benchmarks.peers.{name}")

    def tolerance(self, digits, share):
        return float(f"1e-{digits}"), float(f"{share * 10.0**-digits:.0e}")

    def prepare(self, tolerance):
        """Whatever a tolerance needs before the first solve."""

    def run(self, theta, rtol, atol):
        return self.worker.call("run", theta, rtol, atol, limit=LIMIT)

    def seconds(self, theta, rtol, atol):
        return seconds_a_row(self.run, theta, rtol, atol)


class Us(Tool):
    solves_batches = True

    def __init__(self, engine):
        super().__init__("ours:Ours")
        self.engine = engine

    def load(self, problem, path):
        self.worker.load(path, self.engine)
        if self.engine == "auto":
            self.prepare(DEFAULT)

    def tolerance(self, digits, share):
        """Our tight atol is the default one."""
        rtol, atol = super().tolerance(digits, share)
        return rtol, None if share == TIGHT else atol

    def choice(self, tolerance):
        """The engine's name and the reason for it."""
        return self.worker.call("choice", *tolerance, limit=COMPILING)

    def prepare(self, tolerance):
        self.choice(tolerance)

    def seconds(self, theta, rtol, atol, method="log_likelihood"):
        return self.worker.call("in_batches", method, theta, rtol, atol, TIMING_SECONDS, limit=COMPILING)


class Simulator(Tool):
    """A peer that returns trajectories."""

    def __init__(self, name, layout, python=sys.executable, *options):
        super().__init__(name, python)
        self.layout, self.options = layout, options

    def load(self, problem, path):
        self.plan = self.layout(problem)
        self.worker.load(*self.plan.arguments, *self.options)

    def run(self, theta, rtol, atol):
        courses, seconds = super().run(self.plan.inputs(theta), rtol, atol)
        return self.plan.log_likelihood(theta, courses), seconds

    def seconds(self, theta, rtol, atol):
        return seconds_a_row(super().run, self.plan.inputs(theta), rtol, atol)


class Amici(Tool):
    def __init__(self, python, models):
        super().__init__("amici_objective:Objective", python)
        self.models = models

    def load(self, problem, path):
        self.worker.load(str(path.absolute()), str(self.models), problem.parameter_ids)


def roadrunner_loop():
    return Simulator("roadrunner_loop:Loop", RoadRunnerPlan)


def bngsim_loop(python, tuned):
    return Simulator("bngsim_loop:Loop", BngsimPlan, python, tuned)
