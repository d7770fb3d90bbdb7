"""Families and design against known answers: `python -m benchmarks.hypotheses CHECK [--corpora DIR]`."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.special import logsumexp

import sbml_infer as si

QUIET = {"workers": 1, "progress": False}
JAKSTAT = Path(__file__).parents[1] / "data" / "jakstat"


def _case(folder: Path, seed: int) -> bool:
    began, expected = time.process_time(), yaml.safe_load((folder / "expected.yaml").read_text())
    result = si.compare(si.Family.load(folder / "petab_select_problem.yaml"), seed=seed, **QUIET)
    value, wanted = (
        result.criteria.loc[result.winner, result.criterion],
        expected["criteria"][result.criterion],
    )
    is_right = result.winner == expected["model_hash"] and abs(value - wanted) < 1e-3
    print(
        f"{folder.name} seed {seed}: {'right' if is_right else 'WRONG'}, {result.winner}, {result.criterion} "
        f"{value:.4f} (expected {wanted:.4f}), {time.process_time() - began:.0f} processor s.",
        result.notes[0],
        flush=True,
    )
    return is_right


def cases(options: argparse.Namespace) -> None:
    """The first eight test cases of PEtab Select."""
    folders = sorted((options.corpora / "petab-select").glob("000[1-8]"))
    print(f"{sum(_case(folder, 0) for folder in folders)} of {len(folders)}")


def search(options: argparse.Namespace) -> None:
    """The ninth, with 2^32 models, from random starts."""
    seeds = range(options.first, options.first + (options.trials or 10))
    print(f"{sum(_case(options.corpora / 'petab-select' / '0009', seed) for seed in seeds)} of {len(seeds)}")


CASCADE = si.Model.from_antimony("""
    A' = k1 * (1 - A) / (1 + f1 * C) - k2 * A - f2 * A * B
    B' = (k3 * A + f3) * (1 - B) - k4 * B
    C' = (k5 * B + f4 * A) * (1 - C) - (0.3 + f5 * A) * C
    A = 0; B = 0; C = 0; k1 = 1; k2 = 0.3; k3 = 0.8; k4 = 0.4; k5 = 0.5
    f1 = 8; f2 = 0; f3 = 0; f4 = 0.5; f5 = 0
""")
RATES = ["k1", "k2", "k3", "k4", "k5"]


def _synthetic(values: dict[str, float], times: list[float], outputs: list[str], rng: np.random.Generator):
    table = CASCADE.simulate(times, outputs, values)
    table += 0.02 * rng.normal(size=table.shape)
    return table.reset_index().assign(**{f"{name}_sd": 0.02 for name in outputs})


def variants(options: argparse.Namespace) -> None:
    """The evidence of 32 variants of a model with ten parameters. The synthetic truth has f1 and f4."""
    table = _synthetic({}, [0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16], ["A", "B", "C"], np.random.default_rng(0))
    optional = [f"f{i}" for i in range(1, 6)]
    priors = dict.fromkeys(RATES, (0.03, 10)) | dict.fromkeys(optional, (0.1, 30))
    began = time.process_time()
    choice = si.select(
        si.Problem(CASCADE, table, priors).variants(dict.fromkeys(optional, 0)),
        seed=0,
        out=options.out,
        **QUIET,
    )
    print(*choice.verdict(), f"{time.process_time() - began:.0f} processor s", sep="\n")


def design(options: argparse.Namespace) -> None:
    """Truths come from the prior. Each candidate is then measured, and reweights the posterior."""
    priors, times, outputs = dict.fromkeys(RATES, (0.1, 3)), [0.5, 1, 2, 4, 8, 16], ["A", "B", "C"]
    wins, trials = np.zeros(2, int), options.trials or 50
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        truth = dict(zip(RATES, 0.1 * 30 ** rng.random(len(RATES)), strict=True))
        problem = si.Problem(CASCADE, _synthetic(truth, [1, 4, 16], ["A", "C"], rng), priors, engine="batch")
        posterior = si.sample(problem, si.TemperedSmc(error=1), seed=seed, **QUIET)
        noise = dict.fromkeys(outputs, 0.02)
        ranking = si.design(
            posterior, times, outputs, about="k4", noise=noise, count=1, seed=seed, **QUIET
        ).ranking
        candidates = list(zip(ranking["output"], ranking["time"], strict=True))
        draws = posterior.draws.reset_index(drop=True).sort_values("k4")
        predicted = (
            CASCADE.simulate(times, outputs, draws.to_dict("list")).unstack("time")[candidates].to_numpy()
        )
        true = CASCADE.simulate(times, outputs, truth).unstack()[candidates].to_numpy()
        measured = true + 0.02 * rng.normal(size=len(true))
        mass = np.exp(-0.5 * ((predicted - measured) / 0.02) ** 2).cumsum(axis=0)
        ends = np.log(draws["k4"].to_numpy())[
            [(mass < share * mass[-1]).sum(axis=0) for share in (0.05, 0.95)]
        ]
        widths = ends[1] - ends[0]
        wins += widths[[0, -1]] < np.median(widths)
    print(f"Narrower than the median: the first in {wins[0]} of {trials}, the last in {wins[1]}")


def rivals(options: argparse.Namespace) -> None:
    """One of two feedbacks is true, with rates from the prior. Each candidate is then measured, and gives
    the true model a Bayes factor."""
    times, outputs, off = [0.5, 1, 2, 4, 8, 16], ["A", "B", "C"], {"f1": 0.0, "f2": 0.0}
    ranges = {"k1": (0.3, 3), "k3": (0.3, 3), "k5": (0.3, 3)}
    priors = {name: ranges | {name: (1, 10)} for name in off}
    factors = []
    for seed in range(options.trials or 50):
        rng, (real, other) = np.random.default_rng(seed), np.roll(list(off), seed).tolist()
        truth = off | {name: low * (high / low) ** rng.random() for name, (low, high) in priors[real].items()}
        whole = si.Problem(
            CASCADE, _synthetic(truth, [2, 16], ["C"], rng), priors[real] | priors[other], engine="batch"
        )
        problems = {real: whole.variant({other: 0}), other: whole.variant({real: 0})}
        choice = si.select(
            problems, si.TemperedSmc(particles=1000, error=1, sensitivity=False), seed=seed, **QUIET
        )
        noise = dict.fromkeys(outputs, 0.02)
        ranking = si.design(choice, times, outputs, noise=noise, count=1, seed=seed, **QUIET).ranking
        candidates = list(zip(ranking["output"], ranking["time"], strict=True))
        true = CASCADE.simulate(times, outputs, truth).unstack()[candidates].to_numpy()
        measured, logs = true + 0.02 * rng.normal(size=len(true)), {}
        for name, posterior in choice.posteriors.items():
            values = off | posterior.draws.iloc[::4].to_dict("list")
            predicted = CASCADE.simulate(times, outputs, values).unstack("time")[candidates].to_numpy()
            logs[name] = logsumexp(-0.5 * ((predicted - measured) / 0.02) ** 2, axis=0, b=1 / len(predicted))
        factors.append(logs[real] - logs[other])
    table = pd.DataFrame(factors, columns=pd.RangeIndex(1, len(candidates) + 1, name="rank"))
    wins = table.gt(table.median(axis=1), axis=0).sum()
    print(pd.DataFrame({"above the median": wins, "mean log factor": table.mean(), "error": table.sem()}))


def jakstat(options: argparse.Namespace) -> None:
    """What would best separate two mechanisms of the JAK-STAT study."""
    problems = {name: si.Problem.load(JAKSTAT / f"{name}.yaml") for name in ("cycling", "delay_x4")}
    choice = si.select(problems, seed=1, out=options.out, **QUIET)
    with pd.option_context("display.width", 200):
        print(si.design(choice, range(0, 61, 2), seed=1, **QUIET).summary())
        print(
            si.design(
                choice, range(0, 61, 2), ["pSTAT", "tSTAT", "x1", "x2", "x3", "x4"], seed=1, **QUIET
            ).summary()
        )


if __name__ == "__main__":
    checks = {check.__name__: check for check in (cases, search, variants, design, rivals, jakstat)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--corpora", type=Path, default=os.environ.get("SBML_INFER_CORPORA", "."))
    parser.add_argument("--trials", type=int)
    parser.add_argument("--first", type=int, default=0, help="The first seed of the search.")
    parser.add_argument("--out", help="A run folder for the choice.")
    arguments = parser.parse_args()
    checks[arguments.check](arguments)
