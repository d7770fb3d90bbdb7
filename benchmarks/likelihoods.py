"""Log-likelihoods and gradients on the published problems: us beside a RoadRunner loop, AMICI and bngsim.

Every tool has its default settings, or with --tuned the loosest tolerance at which it is right.
Each row goes to standard error as it is done, and the tables to standard output. They state the method.
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import sbml_infer as si
from benchmarks.optima import corpora_argument, path_of
from benchmarks.peers import gradients, table
from benchmarks.peers.ladder import LIMIT, at_defaults, loosest, seconds_a_row, with_reference
from benchmarks.peers.tools import Amici, Us, bngsim_loop, roadrunner_loop
from benchmarks.peers.worker import ROOT, Failed, interpreter

PAGE = ROOT / "docs" / "performance.md"
BEGIN, END = "<!-- benchmarks.likelihoods: begin -->", "<!-- benchmarks.likelihoods: end -->"
LOOP, AMICI, BNGSIM = table.PEERS
ENGINE = "RoadRunner engine"
LARGE = 60  # states


def choose_points(problem, judges, patience):
    """From the first of `judges` that solves a near point. Also that judge's name."""
    for name, judge in judges.items():
        if len((near := with_reference(problem, "near", judge, 0.5 * patience)).theta):
            return {"near": near, "prior": with_reference(problem, "prior", judge, patience)}, name
    raise Failed("no reference solves a near point")


def measure(path, tools, patience, tuned):
    row = {"problem": path.parent.name.split("_")[0], "hardware": table.hardware(), "failures": {}}
    row |= {"tuned": tuned, "set-up": {}}
    before = {name: tool.worker.spent for name, tool in tools.items()}

    @contextmanager
    def attempt(name):
        try:
            yield
        except (Failed, si.Error) as failure:
            row["failures"][name] = str(failure)

    problem, loaded = si.Problem.load(path), {}
    row["states"] = len(problem.model.equations.evolving)
    for name, tool in tools.items():
        with attempt(name):
            tool.load(problem, path)
            loaded[name], row["set-up"][name] = tool, tool.worker.spent - before[name]
    with attempt("reference"):
        # RoadRunner is too slow for a large model at tight tolerances.
        order = [ENGINE] * (row["states"] <= LARGE) + ["ours"]
        points, row["reference"] = choose_points(
            problem, {x: loaded[x] for x in order if x in loaded}, patience
        )
        compare(row, loaded, points, patience, attempt)
    return row | {"spent": {name: tool.worker.spent - before[name] for name, tool in tools.items()}}


def compare(row, tools, points, patience, attempt):
    for kind, own in points.items():
        row[kind] = {"points": f"{len(own.theta)}/{own.tried}"}
        for name, tool in tools.items():
            if name != ENGINE and len(own.theta):
                with attempt(f"{name}, {kind} points"):
                    result = loosest(tool, own, 3 * patience) if row["tuned"] else at_defaults(tool, own)
                    row[kind][name] = result
                    if name == "ours" and "seconds" in result:
                        result["engine"], result["reason"] = tool.choice((result["rtol"], result["atol"]))

    us, theta = tools.get("ours"), points["near"].theta
    near = {name: (x["rtol"], x["atol"]) for name in tools if "seconds" in (x := row["near"].get(name, {}))}
    if "ours" in near:
        with attempt("single calls"):
            run = partial(us.worker.call, "one_by_one", limit=LIMIT)
            row["single"] = seconds_a_row(run, theta, *near["ours"])
    if AMICI in near and "ours" in near:
        with attempt("gradient"):
            row["gradient"] = gradients.compare(
                us, tools[AMICI], tools.get(LOOP), theta, near["ours"][0], near[AMICI]
            )


def run(options):
    tools = {"ours": Us("auto"), ENGINE: Us("roadrunner")}
    if not options.only_us:
        tools[LOOP] = roadrunner_loop()
        if options.peers:
            python = interpreter(options.peers)
            tools |= {
                AMICI: Amici(python, Path(options.models).absolute()),
                BNGSIM: bngsim_loop(python, options.tuned),
            }
    folders = sorted(Path(options.corpora).glob("petab-[bh]*/*_*/"))
    rows = []
    try:
        for name in options.problems or [folder.name.split("_")[0] for folder in folders]:
            own = {key: tool for key, tool in tools.items() if key != AMICI or name not in options.no_amici}
            rows.append(measure(path_of(options.corpora, name), own, options.patience, options.tuned))
            print(table.progress(rows[-1]), file=sys.stderr, flush=True)
            if options.save:
                options.save.write_text(json.dumps(rows, indent=1))
    finally:
        for tool in tools.values():
            tool.worker.close()
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    corpora_argument(parser)
    peers = os.environ.get("SBML_INFER_PEERS")
    models = os.environ.get("SBML_INFER_AMICI_MODELS", Path(tempfile.gettempdir(), "amici_models"))
    parser.add_argument(
        "--peers", default=peers, help="their Python; without it, only the RoadRunner loop runs"
    )
    parser.add_argument("--models", default=models, help="the folder of AMICI's builds")
    parser.add_argument("--problems", nargs="+", help="first authors, such as Boehm")
    parser.add_argument("--no-amici", nargs="+", default=[], help="problems for which AMICI is not built")
    parser.add_argument("--tuned", action="store_true", help="each tool at its loosest tolerance")
    parser.add_argument("--only-us", action="store_true", help="our tolerance and time alone")
    parser.add_argument(
        "--patience", type=float, default=1, help="multiplies the time for points and ladders"
    )
    parser.add_argument("--save", type=Path, help="a JSON file for the rows")
    parser.add_argument(
        "--merge", nargs="+", type=Path, help="show saved rows instead; a later file's row wins"
    )
    parser.add_argument("--write", action="store_true", help=f"put the tables into docs/{PAGE.name}")
    options = parser.parse_args()
    if options.write and not (PAGE.exists() and END in PAGE.read_text().partition(BEGIN)[2]):
        parser.error(f"{PAGE} needs the lines {BEGIN} and {END}")
    if options.merge:
        rows = {
            row["problem"]: row for file in options.merge for row in json.loads(file.read_text())
        }.values()
    else:
        rows = run(options)
    print(text := table.report(rows))
    if options.write:
        before, _, rest = PAGE.read_text().partition(BEGIN)
        PAGE.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{rest.partition(END)[2]}")


if __name__ == "__main__":
    main()
