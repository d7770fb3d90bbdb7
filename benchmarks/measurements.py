"""Censored values, counts, groups and relative data against known answers: python -m benchmarks.measurements

`coverage`, `relative`, `workbook` and `groups` use SYNTHETIC data. `posteriors` and `workbook` read the
public collections in $SBML_INFER_CORPORA.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import roadrunner

import sbml_infer as si
from sbml_infer.methods.diagnostics import diagnose

QUIET = {"workers": 1, "progress": False}
DECAY = si.Model.from_antimony("species C = 5; C -> ; k * C; k = 1")
TRUTH = pd.Series({"k": 0.5, "C": 10.0})


def corpora():
    return Path(os.environ["SBML_INFER_CORPORA"])


def covered(problem, seed, method=None):
    """For each true value, whether the fit's 95% interval holds it."""
    found = si.fit(problem, method, seed=seed, **QUIET).intervals().reindex(TRUTH.index).dropna(how="all")
    return (found["lower"] <= TRUTH[found.index]) & (TRUTH[found.index] <= found["upper"])


def censored_table(seed, noise):
    """A decay at 20 times, of which the later half is expected below the limit; and that limit."""
    times, errors = np.linspace(0.25, 8, 20), np.random.default_rng(seed).normal(size=20)
    clean = TRUTH["C"] * np.exp(-TRUTH["k"] * times)
    values, limit = (
        clean + 0.6 * errors if noise == "normal" else clean * np.exp(0.5 * errors),
        np.median(clean),
    )
    return pd.DataFrame({"time": times, "C": [x if x >= limit else "BLQ" for x in values]}), limit


def censored_coverage(seed, noise, method=None, engine="auto"):
    """Whether k and C are covered when censored values count, and when they are left out."""
    table, limit = censored_table(seed, noise)
    counted = si.Problem(DECAY, table, ["k", "C"], noise=noise, limits=limit, engine=engine)
    dropped = si.Problem(DECAY, table, ["k", "C"], noise=noise, missing="BLQ", engine="roadrunner")
    found = {"censored": covered(counted, seed, method), "left out": covered(dropped, seed, si.Multistart(4))}
    return pd.concat(found)


def coverage(count):
    for noise in ("normal", "lognormal"):
        share = np.mean([(censored_table(seed, noise)[0]["C"] == "BLQ").mean() for seed in range(count)])
        found = pd.DataFrame([censored_coverage(seed, noise) for seed in range(count)])
        print(f"{noise} noise, {count} data sets, {share:.0%} censored\n{found.mean().to_string()}\n")


def relative_problems(seed):
    """Decays at 12 times, divided by values that are as noisy as the rest."""
    times, rng = np.linspace(0, 4, 12), np.random.default_rng(seed)
    blots = np.exp(-TRUTH["k"] * times) + 0.05 * rng.normal(size=(3, 12))
    ratios, doses = blots / blots[:, :1], np.repeat([0, 1, 2], 12)
    treated = np.exp(-TRUTH["k"] * np.outer([0, 1, 2], times) + 0.1 * rng.normal(size=(3, 12)))
    dosed = si.Model.from_antimony("species C = 5; C -> ; k * u * C; k = 1; u = 1")
    peak = {"time": times, "C": blots[0] / blots[0].max()}
    means = {
        "time": times,
        "C": ratios.mean(axis=0),
        "C_sd": 0.05 * np.hypot(1, ratios.mean(axis=0)) / 3**0.5,
    }
    means["C_sd"][0] = 0
    control = {"time": np.tile(times, 3), "u": doses, "C": (treated / treated[0]).ravel()}
    stated = {
        "scale_per": (DECAY, peak, {"scale_per": "observable"}),
        "maximum": (DECAY, peak, {"relative_to": "max"}),
        "start, means of three": (DECAY, means, {"relative_to": 0}),
        "control at each time": (dosed, control, {"relative_to": {"C": {"u": 0}}, "noise": "lognormal"}),
    }
    return {
        name: si.Problem(x, y, {"k": (0.1, 1.5)}, engine="roadrunner", **z)
        for name, (x, y, z) in stated.items()
    }


def relative(count):
    """The coverage of k."""
    rows = [
        {name: covered(x, seed, si.Multistart(2))["k"] for name, x in relative_problems(seed).items()}
        for seed in range(count)
    ]
    print(pd.DataFrame(rows).mean().to_string())


def lynx_and_hare(folder):
    given = json.loads((folder / "data.json").read_text())
    table = pd.DataFrame([given["y_init"], *given["y"]], columns=["u", "v"]).assign(time=[0, *given["ts"]])
    model = si.Model.from_antimony(
        "u' = (a - b*v)*u; v' = (d*u - c)*v; a = 1; b = .05; c = 1; d = .05; u = 10; v = 10"
    )
    rate, contact = si.Normal(1, 0.5, lower=0), si.Normal(0.05, 0.05, lower=0)
    start, sd = si.LogNormal(np.log(10), 1), si.LogNormal(-1, 1)
    priors = {"a": rate, "b": contact, "c": rate, "d": contact, "u": start, "v": start, "sd_*": sd}
    return si.Problem(model, table, priors, noise="lognormal")


def sir(folder):
    table = pd.DataFrame({"time": 17 * np.arange(10), "y": pd.read_csv(folder / "observation.csv").iloc[0]})
    model = si.Model.from_antimony("S => I; b*S*I/1e6; I => ; g*I; S = 999999; I = 1; b = 0.4; g = 0.125")
    priors = {"b": si.LogNormal(np.log(0.4), 0.5), "g": si.LogNormal(np.log(0.125), 0.2)}
    table = table.reset_index(drop=True)
    return si.Problem(model, table, priors, observe={"y": "1000 * I / 1e6"}, noise=si.Binomial(1000))


def posteriors(_):
    """How many Monte Carlo errors, ours and the reference's together, lie between each pair of quantiles."""
    for name, stated in (("lynx_hare", lynx_and_hare), ("sir", sir)):
        folder, started = corpora() / "posteriors" / name, time.process_time()
        posterior = si.sample(stated(folder), si.FlowMcmc(until=si.Convergence(ess=10_000)), seed=1, **QUIET)
        reference, scores = pd.read_csv(folder / "reference.csv").iloc[:, 1:6], []
        for level, quantiles in reference.items():
            below, p = (posterior.chains < quantiles.to_numpy()).astype(float), float(level)
            scores.append(
                (below.mean(axis=(0, 1)) - p) / np.sqrt(p * (1 - p) * (1 / diagnose(below).ess + 1e-4))
            )
        print(
            f"{name}: {np.size(scores)} quantiles, off by at most {np.abs(scores).max():.1f} errors, "
            f"RMS {np.sqrt(np.mean(np.square(scores))):.1f}; {time.process_time() - started:.0f} s"
        )


def workbook(_):
    """Kholodenko's EGFR model. Plain RoadRunner makes the data, and one command fits them."""
    path, rng = corpora() / "biomodels" / "BIOMD0000000048.xml", np.random.default_rng(0)
    truth = pd.Series({"R_A431": 180, "R_HeLa": 60, "v4.V4": 300, "v6.k6f": 1.6, "v13.k13f": 0.05})
    document = roadrunner.RoadRunner(roadrunner.RoadRunner.getParamPromotedSBML(path.read_text()))
    parts, times = [], [0, 5, 10, 20, 30, 45, 60, 120]
    for line, shc in (("A431", None), ("HeLa", None), ("HeLa", 0)):
        document.resetAll()
        document["[R]"], document["[Shc]"] = truth[f"R_{line}"], 150 if shc is None else shc
        for name in truth.index[2:]:
            document[name.replace(".", "_")] = truth[name]
        course = np.array(document.simulate(times=times, selections=["[RP]", "[PLCgP]", "[ShP]"]))
        for gel, factor in enumerate((1, 4, 0.5), 1):
            blots = pd.DataFrame(factor * course * np.exp(0.1 * rng.normal(size=course.shape)), dtype=object)
            blots = blots.mask(blots < 1, "n.d.").set_axis(["RP", "PLCgP", "ShP"], axis=1)
            parts.append(blots.assign(time=times, line=line, gel=gel, knockout=shc))
    options = (
        "--per R=line --set Shc=knockout --scale-per gel --limit 1 --noise lognormal --seed 1 --workers 1"
    )
    options += "".join(f" --estimate {name}" for name in truth.index[2:])
    with TemporaryDirectory() as folder:
        (table := pd.concat(parts)).to_excel(book := Path(folder, "synthetic.xlsx"), index=False)
        command = [sys.executable, "-m", "sbml_infer", "fit", path, book, *options.split(), "--out", "run"]
        subprocess.run([*command, "--quiet"], cwd=folder, check=True, capture_output=True)
        fit = si.load(Path(folder, "run"))
    print(f"{(table == 'n.d.').to_numpy().sum()} of {3 * len(table)} values are censored.", *fit.verdict())
    print(fit.intervals().loc[truth.index].assign(truth=truth).to_string())


def groups(_):
    """A chain of six species. Each experiment has four estimates: a group shares two, and a condition all."""
    steps = "".join(f"x{i} => x{i + 1}; k{i} * x{i} / (1 + x{i}); x{i + 1} = 0; k{i} = 1;" for i in range(5))
    model, rows = si.Model.from_antimony(steps + "x0 = 5"), {}
    for count, kind in [(1, "groups"), *((n, x) for n in (10, 100) for x in ("conditions", "groups"))]:
        own = 1 + 1e-6 * np.repeat(np.arange(count), 10)
        table = pd.DataFrame({"time": np.tile(np.arange(1, 11), count), "x5": 1.0, "x5_sd": 0.1, "own": own})
        option = {"per" if kind == "groups" else "set": {"k0": "own", "k1": "own"}}
        started = time.process_time()
        problem = si.Problem(model, table, ["k2", "k3"] + ["k4", "x0"] * (kind != "groups"), **option)
        problem.gradient(problem.nominal)
        row, theta = {"set-up, s": time.process_time() - started}, np.tile(problem.nominal, (64, 1))
        for name, call in (("likelihood", problem.log_likelihood), ("gradient", problem.gradient)):
            row[f"{name}, ms"] = min(seconds(call, theta) for _ in range(5)) / len(theta) * 1e3
            tracemalloc.start()
            call(theta)
            row[f"{name}, MB"] = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
        rows[f"{count} {kind}"] = row
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))


def seconds(call, theta):
    started = time.process_time()
    call(theta)
    return time.process_time() - started


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, relative, posteriors, workbook, groups)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data-sets", type=int, default=200)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.data_sets)
