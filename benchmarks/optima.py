"""The default fit on published problems: the time to the first hit, and the time until it stops.

The published values are withheld, as most are the optimum itself.
"""

import argparse
import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import sbml_infer as si
from sbml_infer.methods.optimize.search import Pool

# Negative log-likelihoods, at second hand from Grein et al. 2026 (bioRxiv 2026.07.11.737731). Borghans's is
# PyBNF's. Lucarelli's and Isensee's (None) are those of their published values, which are better.
BEST_KNOWN = {
    "Beer": -61862.93,
    "Bertozzi": 158.86,
    "Blasi": -1090.56,
    "Boehm": 138.22,
    "Borghans": -133.29,
    "Brannmark": 141.82,
    "Bruno": -46.69,
    "Chen": 307.65,
    "Crauste": 190.46,
    "Elowitz": -65.64,
    "Fiedler": -58.58,
    "Fujita": -66.58,
    "Giordano": -3488.34,
    "Isensee": None,
    "Lucarelli": 1681.61,
    "Okuonghae": 373.55,
    "Oliveira": 7904.93,
    "Perelson": 222.28,
    "Raia": 345.31,
    "SalazarCavazos": 366.86,
    "Smith": 20922.16,
    "Zheng": -293.71,
}
SOLVED = 1.92


@dataclass
class Watch:
    goal: float
    cap: float
    until_hit: bool = False
    clock: object = time.perf_counter
    began: float = 0.0
    hit: float | None = None
    cut: bool = False

    def expired(self, cost):
        elapsed = self.clock() - self.began
        if self.hit is None and cost <= self.goal:
            self.hit = elapsed
        self.cut = elapsed > self.cap or (self.until_hit and self.hit is not None)
        return self.cut


@dataclass(frozen=True)
class Watched(si.Search):
    watch: Watch = field(default=None, repr=False)

    def init(self, subject, rng, start):
        state = super().init(subject, rng, start)
        if start is not None:  # an audit repeats the run, from its result
            return state
        self.watch.began = self.watch.clock()
        return replace(state, pool=Pool.of(subject, subject.nominal[None][:0]))

    def progress(self, state):
        now = super().progress(state)
        return replace(now, done=self.watch.expired(state.pool.best) or now.done)


def path_of(corpora, name):
    return next(Path(corpora).glob(f"petab-*/{name}_*/*.yaml"))


def cost(problem, theta):
    return -problem.log_likelihood(theta) - problem.space.log_shapes(theta).sum()


def corpora_argument(parser):
    default = os.environ.get("SBML_INFER_CORPORA")
    parser.add_argument("--corpora", default=default, required=not default)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    corpora_argument(parser)
    parser.add_argument("--problems", nargs="+", default=list(BEST_KNOWN), choices=list(BEST_KNOWN))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--cap", type=float, default=600, help="seconds for each fit")
    parser.add_argument("--until-hit", action="store_true", help="end each fit at its first hit")
    parser.add_argument("--workers", type=int, help="with 1, seconds are the processor's")
    options = parser.parse_args()
    clock = time.process_time if options.workers == 1 else time.perf_counter
    print("| Problem | Parameters | Solved | First hit, s | Stop, s | Above best known | Solves, thousands |")
    print("|---|---|---|---|---|---|---|")
    for name in options.problems:
        problem, rows, solved = si.Problem.load(path_of(options.corpora, name)), [], 0
        tight = si.Problem.load(path_of(options.corpora, name), rtol=1e-10)
        best = BEST_KNOWN[name] or cost(tight, problem.nominal)
        for seed in options.seeds:
            watch = Watch(best + SOLVED, options.cap, options.until_hit, clock)
            fit = si.fit(problem, Watched(watch=watch), seed=seed, workers=options.workers, progress=False)
            stop, excess = watch.clock() - watch.began, cost(tight, fit.theta) - best
            solved += excess <= SOLVED
            hit = "none" if watch.hit is None else f"{watch.hit:.2f}"
            rows.append(
                (hit, f"{'>' * watch.cut}{stop:.1f}", f"{excess:.2f}", f"{fit.run.evaluations / 1e3:.0f}")
            )
        cells = " | ".join(", ".join(column) for column in zip(*rows, strict=True))
        print(f"| {name} | {len(problem.space)} | {solved} of {len(rows)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
