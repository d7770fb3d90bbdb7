"""Our gradient against AMICI's, in time and in value, at points near the nominal one."""

from contextlib import suppress
from functools import partial

import numpy as np

from benchmarks.peers.ladder import DEFAULT, LIMIT, TIGHT, seconds_a_row
from benchmarks.peers.tools import COMPILING
from benchmarks.peers.worker import Failed

MATCH = 1e-3  # of the norm
REFERENCE = [(1e-8, 1e-12), (1e-7, 1e-8)]  # the second, where AMICI fails at the first
THIRD, STEP = (1e-10, 1e-12), 1e-3


def by_differences(tool, theta):
    """The gradient at one point, from central differences of the tool's likelihood at a tight tolerance."""
    moves = STEP * np.diag(theta)
    up, down = ([tool.run(row[None], *THIRD)[0][0] for row in theta + side] for side in (moves, -moves))
    return np.subtract(up, down) / (2 * STEP * theta)


def apart(found, expected):
    return float((np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max())


def compare(us, amici, third, theta, our_rtol, their_tolerance):
    """Where the two differ, the `third` tool tells which is right."""

    def theirs(rows, rtol, atol, method, patience):
        return amici.worker.call("gradient", rows, rtol, atol, method, patience, limit=2 * LIMIT)

    for tolerance in [their_tolerance, *REFERENCE]:
        trials = {}
        for method in ("adjoint", "forward"):
            with suppress(Failed):
                values, seconds = theirs(
                    theta[:1], *tolerance, method, min(trials.values(), default=LIMIT / 2)
                )
                if np.isfinite(values).all():
                    trials[method] = seconds
        if trials:
            break
    else:
        raise Failed("AMICI gives no gradient")
    method = min(trials, key=trials.get)
    theta, run = (
        theta[: int(np.clip(0.1 / trials[method], 1, 5))],
        partial(theirs, method=method, patience=LIMIT),
    )
    their_seconds = trials[method] if len(theta) == 1 else seconds_a_row(run, theta, *tolerance)
    row = {"amici": their_seconds, "method": method}
    for tight in REFERENCE if their_tolerance[0] else [DEFAULT, *REFERENCE]:  # its default is tighter still
        if np.isfinite(expected := run(theta, *tight)[0]).all():
            break
    else:
        raise Failed("AMICI gives no gradient at a tight tolerance")
    stretch = amici.worker.call("stretch", theta, limit=LIMIT)
    first, deadline = round(-np.log10(our_rtol or 1)), us.worker.spent + LIMIT
    ladder = [us.tolerance(digits, TIGHT) for digits in range(first, max(first, 7) + 1)]
    for rtol, atol in ladder if our_rtol else [DEFAULT]:
        found = us.worker.call("gradient", theta, rtol, atol, limit=COMPILING)[0] * stretch
        difference = apart(found, expected)
        if difference <= MATCH or us.worker.spent > deadline:
            break
    if difference > MATCH and third:
        truth = by_differences(third, theta[0]) * stretch[0]
        row["from the third"] = [apart(x[0], truth) for x in (found, expected)]
    return row | {
        "ours": us.seconds(theta, rtol, atol, "gradient"),
        "rtol": rtol,
        "difference": difference,
    }
