"""The rows of `benchmarks.likelihoods` as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import geometric_mean

from benchmarks.peers.ladder import SHARE

PEERS = ["RoadRunner loop", "pyPESTO + AMICI", "bngsim"]
TITLES = {"near": "Log-likelihoods near the nominal point", "prior": "Log-likelihoods over the whole prior"}
METHOD = """\
All tools run in one command, one at a time, on one thread each. Times are processor microseconds a point,
the best of repeated passes, without loading or compiling. A ratio is the peer's time over ours, so below
1 we lose.

- **Points.** Near points move each nominal value by a log-normal 5%. Prior points are drawn as a fit's
  starts are. Up to 40 of each are drawn, fewer for a slow model. A point is kept if the reference's
  log-likelihoods at rtol 1e-9 and 1e-10 agree. "Points" shows how many were kept, of how many. The
  reference is our RoadRunner engine. Above 150 states, or where that solves no near point, it is AMICI
  and, failing that, our default engine; the notes say where.
- **Tolerances.** A value agrees within 0.01 + 1e-4 |reference|. A tool has to agree on all near points
  and, separately, on nine in ten prior points. It gets the loosest rtol from 1e-2 to 1e-10 that does,
  shown in brackets, with an atol of 0.1 or 1e-5 times rtol, whichever is faster. Our tight atol is our
  default. A star marks a search that ran out of time.
- **Our time** is all of `Problem.log_likelihood` with `engine="auto"`, on up to 4,096 distinct rows:
  copies of the points, each moved by 0.1%.
- **The RoadRunner loop and bngsim** only set values and simulate each condition. They get their inputs
  and the likelihood for free, solve a shared pre-equilibration once, and take the state at time 1e9 as
  steady. bngsim uses generated code where that is faster. **pyPESTO with AMICI** is timed through its
  objective, without priors, and tests for a steady state at 1e-7 or tighter.
- **Gradients** are taken at up to five near points. AMICI uses the faster of forward and adjoint
  sensitivities, at the tolerance of its log-likelihood, and need not be accurate there. We tighten ours,
  as far as rtol 1e-7, until it is within 1e-3 of AMICI's at rtol 1e-8 (1e-7 where that fails). The
  difference is the largest share of the norm, on the PEtab scales.
- **The RoadRunner engine** runs at the loop's tolerance, and its time includes the likelihood."""


def hardware():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = [label for flag, label in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in text]
    parts = [
        name[1] if name else platform.machine(),
        *vectors[:1],
        f"{os.cpu_count()} cores",
        platform.system(),
    ]
    return ", ".join([*parts, f"Python {platform.python_version()}"])


def figure(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def micro(seconds):
    return figure(seconds and seconds * 1e6)


def ratio(theirs, ours):
    return theirs / ours if theirs and ours else None


def cell(result):
    if "seconds" not in result:
        return "fails" if result else ""
    return f"{micro(result['seconds'])} ({result['rtol']:.0e}{'*' * result['cut']})".replace("e-0", "e-")


def likelihood_cells(row, kind):
    results = row.get(kind, {})
    ours = results.get("ours", {})
    fastest = min((results[p]["seconds"] for p in PEERS if "seconds" in results.get(p, {})), default=None)
    cells = [row["states"], results.get("points", ""), ours.get("engine", ""), cell(ours)]
    return [*cells, *(cell(results.get(peer, {})) for peer in PEERS), ratio(fastest, ours.get("seconds"))]


def other_cells(row):
    near, gradient, single = row.get("near", {}), row.get("gradient", {}), row.get("single")
    loop, amici = (near.get(peer, {}).get("seconds") for peer in PEERS[:2])
    return [
        *(micro(single), ratio(amici, single)),
        *(micro(gradient.get("ours")), micro(gradient.get("amici"))),
        ratio(gradient.get("amici"), gradient.get("ours")),
        f"{gradient['difference']:.0e}" if "difference" in gradient else "",
        ratio(row.get("roadrunner engine"), loop),
    ]


def line(cells):
    return "| " + " | ".join(figure(x) if x is None or isinstance(x, float) else str(x) for x in cells) + " |"


def table(headings, rows):
    """`rows` holds cells by problem. The floats among them are ratios, which the foot sums up."""
    lines = [line(["Problem", *headings]), "|---" * (len(headings) + 1) + "|"]
    lines += [line([name, *cells]) for name, cells in rows.items()]
    columns = [[x for x in column if isinstance(x, float)] for column in zip(*rows.values(), strict=True)]
    for label, summary in (("Geometric mean", geometric_mean), ("Minimum", min), ("Maximum", max)):
        lines.append(line([f"**{label}**", *(summary(column) if column else None for column in columns)]))
    return "\n".join(lines)


def notes(row):
    results = {f"{name}, {kind} points": x for kind in SHARE for name, x in row.get(kind, {}).items()}
    found = {name: x["failure"] for name, x in results.items() if isinstance(x, dict) and "failure" in x}
    if row.get("reference", "RoadRunner engine") != "RoadRunner engine":
        found["reference"] = row["reference"]
    return [f"- {row['problem']}, {name}: {reason}" for name, reason in (found | row["failures"]).items()]


def progress(row):
    lines = [f"{row['problem']} {kind} {line(likelihood_cells(row, kind))}" for kind in SHARE]
    lines += [f"{row['problem']} other {line(other_cells(row))}"] * ("single" in row)
    spent = ", ".join(f"{name} {seconds:.1f}" for name, seconds in row["spent"].items())
    return "\n".join([*lines, *notes(row), f"  (seconds spent: {spent})"])


def report(rows):
    rows, parts = sorted(rows, key=lambda row: row["problem"]), []
    for kind, title in TITLES.items():
        headings = ["States", "Points", "Engine", "Ours, µs", *PEERS, "Ratio to the fastest"]
        parts += [f"### {title}", table(headings, {r["problem"]: likelihood_cells(r, kind) for r in rows})]
    headings = ["One vector, µs", "Ratio to AMICI", "Gradient, µs", "AMICI's, µs", "Ratio", "Difference"]
    others = table(
        [*headings, "RoadRunner engine over the loop"], {r["problem"]: other_cells(r) for r in rows}
    )
    parts += ["### Single calls, gradients and the RoadRunner engine", others]
    if remarks := [note for row in rows for note in notes(row)]:
        parts += ["### Notes", "\n".join(remarks)]
    machines = "; ".join(sorted({row["hardware"] for row in rows}))
    return "\n\n".join(
        [*parts, "### Method", f"Measured by `python -m benchmarks.likelihoods` on {machines}.", METHOD]
    )
