"""The default settings against an independent solver, on synthetic networks at many parameter values."""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import os
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import sbml_infer as si
from conformance import reference
from conformance.cases import RIGHT, Case, Verdict, Verdicts, run
from conformance.networks import Network, Values

ENGINES = ("auto", "roadrunner")
AGREEMENT = 0.01  # of a state's range
DRAWS = 64  # for each network
SECONDS = 40  # of processor time for one network on one engine, where less than one is usual

Reference = reference.Solution | str  # or why there is none


def references(network: Network, draws: Sequence[Values], cache: Path | None = None) -> list[Reference]:
    def solve(values: Values) -> list | str:
        try:
            return [part.tolist() for part in reference.solve(network, values)]
        except reference.Undecided as reason:
            return str(reason)

    key = repr((network.antimony(), network.times.tolist(), draws, reference.SETTINGS))
    path = cache and cache / f"{network.seed}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if path and path.exists():
        entries = json.loads(path.read_text())
    else:
        entries = [solve(values) for values in draws]
        if path:
            (unfinished := path.with_suffix(f".{os.getpid()}")).write_text(json.dumps(entries))
            unfinished.replace(path)
    return [x if isinstance(x, str) else reference.Solution(*map(np.array, x)) for x in entries]


def predict(network: Network, draws: Sequence[Values], engine: str) -> np.ndarray:
    """The package's solutions at its default settings, by draw, time and species."""
    table = pd.DataFrame(
        {"time": network.times} | {x + sd: 1.0 for x in network.species for sd in ("", "_sd")}
    )
    with warnings.catch_warnings(action="ignore"):  # that a placeholder lies outside its prior
        problem = si.Problem(si.Model.from_antimony(network.antimony()), table, network.ranges, engine=engine)
    predicted = problem.predict([[values[name] for name in problem.parameter_ids] for values in draws])
    measured = problem.description.measurements
    rows = [np.abs(network.times - time).argmin() for time in measured.time]
    columns = [list(network.species).index(name) for name in measured.observable]
    found = np.full((len(draws), len(network.times), len(network.species)), np.nan)
    found[:, rows, columns] = predicted
    return found


def verdict(network: Network, values: Values, found: np.ndarray, expected: reference.Solution) -> Verdict:
    """The detail of a wrong one starts with the kind of fault and a colon."""
    if not np.isfinite(found).all():
        return Verdict("wrong", "false failure: the model has a solution")
    errors = np.nan_to_num(np.abs(found - expected.values) / expected.ranges)
    broken = reference.broken_invariant(network, values, found, expected.ranges)
    if errors.max() <= AGREEMENT:
        return Verdict("wrong", f"{broken[0]}: broken by {broken[1]}") if broken else RIGHT
    row, column = np.unravel_index(errors.argmax(), errors.shape)
    return Verdict(
        "wrong",
        f"silent error: {list(network.species)[column]} at {network.times[row]:.6g} is "
        f"{found[row, column]:.6g}, not {expected.values[row, column]:.6g}, "
        f"off by {errors.max():.2g} of its range" + (f", against {broken[0]}" if broken else ""),
    )


def compare(
    network: Network, draws: Sequence[Values], expected: Sequence[Reference], engine: str
) -> Verdicts:
    """By the number of the draw. The package is asked only where the reference has a solution."""
    verdicts = {str(i): Verdict("undecided", x) for i, x in enumerate(expected) if isinstance(x, str)}
    if not (solved := {i: x for i, x in enumerate(expected) if not isinstance(x, str)}):
        return verdicts
    try:
        found = predict(network, [draws[i] for i in solved], engine)
    except Exception as error:
        refused = engine == "batch" and isinstance(error, si.Unsupported)
        failure = Verdict("refused" if refused else "wrong", f"exception: {error!r}")
        return verdicts | dict.fromkeys(map(str, solved), failure)
    return verdicts | {
        str(i): verdict(network, draws[i], rows, solved[i]) for i, rows in zip(solved, found, strict=True)
    }


def reproduction(seed: int, draw: int, engine: str) -> str:
    """A program that needs only the package, and prints its solution beside the reference."""
    network = Network(seed)
    values = network.draws(draw + 1)[draw]
    expected = reference.solve(network, values)
    outcome = compare(network, [values], [expected], engine)["0"]
    courses = dict(zip(network.species, expected.values.T.tolist(), strict=True))
    ranges = ", ".join(f"{name} {x:.3g}" for name, x in zip(network.species, expected.ranges, strict=True))
    return f'''# Synthetic network {seed} ({", ".join(network.parts)}), draw {draw}: {" ".join(outcome)}
# Ranges: {ranges}
import pandas as pd
from numpy import nan

import sbml_infer as si

model = si.Model.from_antimony("""
{network.antimony()}
""")
priors = {network.ranges}
values = {values}
times = {network.times.tolist()}
expected = {courses}
table = pd.DataFrame({{"time": times}} | {{name + sd: 1.0 for name in expected for sd in ("", "_sd")}})
problem = si.Problem(model, table, priors, engine="{engine}")
found = problem.description.measurements[["observable", "time"]].assign(found=problem.predict(values))
found = found.sort_values(["observable", "time"])
print(found.assign(expected=sum((expected[name] for name in sorted(expected)), [])).to_string())'''


def _check(cache: Path, count: int, engine: str | None, seed: int) -> Verdicts:
    """Without an engine, a draw is right if it has a reference."""
    draws = (network := Network(seed)).draws(count)
    expected = references(network, draws, cache)
    if engine:
        return compare(network, draws, expected, engine)
    return {str(i): Verdict("undecided", x) if isinstance(x, str) else RIGHT for i, x in enumerate(expected)}


def _outcomes(arguments: argparse.Namespace, cache: Path) -> Iterator[tuple[Case, Verdicts, float]]:
    """References come first and in cases of their own, so that a hang of the package cannot lose them."""

    def cases(seeds: Sequence[int], engine: str | None, seconds: float) -> list[Case]:
        check = partial(_check, cache, arguments.draws, engine)
        return [Case(engine or "reference", str(seed), check, seed, seconds) for seed in seeds]

    seeds, pairs = [], 0
    while not seeds or (not arguments.seeds and pairs < arguments.pairs):
        count = math.ceil((arguments.pairs - pairs) / arguments.draws)
        more = arguments.seeds or range(arguments.first + len(seeds), arguments.first + len(seeds) + count)
        seeds += more
        for outcome in run(cases(more, None, 10 * arguments.draws), arguments.workers):
            pairs += list(outcome[1].values()).count(RIGHT)
            yield outcome
    for engine in arguments.engines:
        yield from run(cases(seeds, engine, arguments.seconds), arguments.workers)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.differential", description=__doc__)
    add = parser.add_argument
    add("--pairs", type=int, default=2000, help="how many pairs of network and draw must have a reference")
    add("--first", type=int, default=0, help="the seed of the first network")
    add("--seeds", type=int, nargs="+", help="these networks, in place of --pairs and --first")
    add("--draws", type=int, default=DRAWS, help="for each network")
    add(
        "--engines", nargs="*", default=ENGINES, choices=[*ENGINES, "batch"], help="none: only fill the cache"
    )
    add("--workers", type=int, default=os.cpu_count())
    add("--seconds", type=float, default=SECONDS, help="of processor time, after which a network has hung")
    add("--cache", type=Path, help="a folder that keeps the references")
    add("--show", metavar="ENGINE/SEED/DRAW", help="print a program that reproduces one pair")
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments.show:
        engine, seed, draw = arguments.show.split("/")
        print(reproduction(int(seed), int(draw), engine))
        return 0

    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    faulty = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        (cache := arguments.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for case, verdicts, spent in _outcomes(arguments, cache):
            seconds[case.suite] += spent
            parts = ", ".join(Network(case.argument).parts)
            for draw, (kind, detail) in verdicts.items():
                if kind == "wrong":
                    print(f"{case.suite}/{case.name}/{draw} ({parts}): {detail[:300]}", flush=True)
                    tallies[case.suite][f"wrong: {detail.partition(':')[0]}"] += 1
                elif kind != "undecided":
                    tallies[case.suite]["converged" if case.suite == "reference" else kind] += 1
                elif case.suite == "reference":
                    tallies[case.suite][f"left out: {detail}"] += 1
            if any(kind == "wrong" for kind, _ in verdicts.values()):
                faulty[case.suite].append(case.name)

    print("\n| Solver | Outcome | Pairs |\n|---|---|---|")
    for solver, tally in tallies.items():
        for outcome, count in tally.most_common():
            print(f"| {solver} | {outcome} | {count} |")
    print("\nProcessor seconds: " + ", ".join(f"{solver} {x:.0f}" for solver, x in seconds.items()) + ".")
    for solver, names in faulty.items():
        print(f"Failed on {solver}, with --seeds {' '.join(names)}")
    print("--show ENGINE/SEED/DRAW prints a program that reproduces a pair." if faulty else "Passed.")
    return int(bool(faulty))


if __name__ == "__main__":
    sys.exit(main())
