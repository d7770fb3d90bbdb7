"""The rows of `benchmarks.likelihoods` as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import geometric_mean

from benchmarks.peers.ladder import SHARE

PEERS = ["RoadRunner loop", "pyPESTO + AMICI", "bngsim"]
TITLES = {"near": "Log-likelihoods near the nominal point", "prior": "Log-likelihoods over the whole prior"}
JOB = 100_000  # log-likelihoods, about as many as a default fit of a small problem takes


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
    if not result["rtol"]:
        return micro(result["seconds"]) + f" ({result['wrong']} wrong)" * bool(result["wrong"])
    return f"{micro(result['seconds'])} ({result['rtol']:.0e}{'*' * result['cut']})".replace("e-0", "e-")


def likelihood_cells(row, kind):
    results = row.get(kind, {})
    ours = results.get("ours", {})
    fastest = min((results[p]["seconds"] for p in PEERS if "seconds" in results.get(p, {})), default=None)
    cells = [row["states"], results.get("points", ""), cell(ours)]
    return [*cells, *(cell(results.get(peer, {})) for peer in PEERS), ratio(fastest, ours.get("seconds"))]


def other_cells(row):
    near, gradient, single = row.get("near", {}), row.get("gradient", {}), row.get("single")
    amici = near.get(PEERS[1], {}).get("seconds")
    return [
        *(micro(single), ratio(amici, single)),
        *(micro(gradient.get("ours")), micro(gradient.get("amici"))),
        ratio(gradient.get("amici"), gradient.get("ours")),
        f"{gradient['difference']:.0e}" if "difference" in gradient else "",
    ]


def set_up_cells(row):
    near, set_up = row.get("near", {}), row["set-up"]
    totals = {name: set_up[name] + JOB * x["seconds"] for name, x in near.items() if "seconds" in x}
    fastest = min((totals[peer] for peer in PEERS if peer in totals), default=None)
    return [*(figure(set_up.get(name)) for name in ("ours", *PEERS)), ratio(fastest, totals.get("ours"))]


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
    found |= {x: f"on {y['engine']}" for x, y in results.items() if "engine" in y and y["engine"] != "batch"}
    if third := row.get("gradient", {}).get("from the third"):
        found["gradient"] = (
            f"central differences of the RoadRunner loop at `rtol` 1e-10 differ from ours by {third[0]:.0e}, "
            f"and from AMICI's {row['gradient']['method']} sensitivities by {third[1]:.0e}"
        )
    return [f"- {row['problem']}, {name}: {reason}" for name, reason in (found | row["failures"]).items()]


def progress(row):
    lines = [f"{row['problem']} {kind} {line(likelihood_cells(row, kind))}" for kind in SHARE]
    lines += [f"{row['problem']} other {line(other_cells(row))}"] * ("single" in row)
    spent = ", ".join(f"{name} {seconds:.1f}" for name, seconds in row["spent"].items())
    return "\n".join([*lines, *notes(row), f"  (seconds spent: {spent})"])


def report(rows):
    rows, parts = sorted(rows, key=lambda row: row["problem"]), []
    for kind, title in TITLES.items():
        headings = ["States", "Points", "Ours, µs", *PEERS, "Ratio to the fastest"]
        parts += [f"### {title}", table(headings, {r["problem"]: likelihood_cells(r, kind) for r in rows})]
    headings = ["One vector, µs", "Ratio to AMICI", "Gradient, µs", "AMICI's, µs", "Ratio", "Difference"]
    parts += ["### Single calls and gradients", table(headings, {r["problem"]: other_cells(r) for r in rows})]
    headings = ["Ours, s", *PEERS, f"Ratio for set-up and {JOB:,} near points"]
    parts += ["### Set-up", table(headings, {r["problem"]: set_up_cells(r) for r in rows})]
    if remarks := [note for row in rows for note in notes(row)]:
        parts += ["### Notes", "\n".join(remarks)]
    machines = "; ".join(sorted({row["hardware"] for row in rows}))
    return "\n\n".join([*parts, f"Measured on {machines}."])
