"""Points with reference values, and the loosest tolerance at which a tool agrees on them."""

from dataclasses import dataclass

import numpy as np

from benchmarks.peers.worker import Failed

DIGITS, FIRST = range(2, 11), 4  # rtol is 10 ** -digits
TIGHT, LOOSE = 1e-5, 0.1  # atol, as a share of rtol
REFERENCE = [(1e-9, 1e-12), (1e-10, 1e-15)]
SHARE = {"near": 1.0, "prior": 0.9}  # of the points, on which a tool has to agree
MOST_POINTS, ENOUGH_POINTS = 40, 10
TIMING_SECONDS = 0.1
LIMIT = 20  # processor seconds of one call that solves


def agrees(values, reference):
    with np.errstate(invalid="ignore"):
        return np.abs(values - reference) <= 0.01 + 1e-4 * np.abs(reference)


@dataclass
class Points:
    theta: np.ndarray
    reference: np.ndarray
    share: float
    tried: int


def draw(problem, kind):
    space, rng = problem.space, np.random.default_rng(0)
    if kind == "prior":
        return space.starts(rng.random((MOST_POINTS, len(space))))
    return np.clip(problem.nominal * np.exp(0.05 * rng.normal(size=(MOST_POINTS, len(space)))), *space.bounds)


def with_reference(problem, kind, reference, seconds):
    """The draws at which two tight solves agree, as many as `seconds` allow. Longer if that gives too few."""
    kept, values, spent, tried = [], [], 0.0, 0
    for row in draw(problem, kind)[:, None]:
        if spent > seconds * (1 if len(kept) >= ENOUGH_POINTS else 3 if kept else 12):
            break
        tried += 1
        try:
            for tolerance in REFERENCE:
                reference.prepare(tolerance)
            (rough, first), (fine, second) = (reference.run(row, *tolerance) for tolerance in REFERENCE)
        except Failed:
            spent += LIMIT
            continue
        spent += first + second
        if np.isfinite(fine[0]) and agrees(rough, fine)[0]:
            kept.append(row[0])
            values.append(fine[0])
    return Points(np.array(kept), np.array(values), SHARE[kind], tried)


def passes(tool, points, tolerance):
    """Stops at the first chunk of points that settles a failure."""
    tool.prepare(tolerance)
    count, misses = len(points.theta), 0
    for chunk in filter(len, np.split(np.arange(count), [1, 4, 12])):
        misses += (~agrees(tool.run(points.theta[chunk], *tolerance)[0], points.reference[chunk])).sum()
        if count - misses < points.share * count:
            return False
    return True


def loosest(tool, points, seconds):
    """The faster of the loosest tolerances that pass with a tight atol and with a loose one.

    After `seconds` of processor time the search keeps what it has, which is then marked as cut short.
    """
    deadline, found, cut, reason = tool.worker.spent + seconds, [], False, "no tolerance agrees"

    def is_late(factor=1):
        nonlocal cut
        late = tool.worker.spent > deadline + (factor - 1) * seconds
        cut |= late
        return late

    def works(digits, share):
        nonlocal reason
        try:
            return passes(tool, points, tool.tolerance(digits, share))
        except Failed as failure:
            reason = str(failure)
            return False

    first = FIRST
    for share in (TIGHT, LOOSE):
        # A loose atol that needs a far tighter rtol gains nothing.
        for digits in range(first, min(first + 3, DIGITS.stop) if found else DIGITS.stop):
            if is_late(1 if found else 3 if share == TIGHT else 4):
                break
            if works(digits, share):
                while (
                    not found
                    and DIGITS.start < digits <= FIRST
                    and not is_late()
                    and works(digits - 1, share)
                ):
                    digits -= 1
                rtol, atol = tool.tolerance(first := digits, share)
                found.append({"rtol": rtol, "atol": atol, "seconds": tool.seconds(points.theta, rtol, atol)})
                break
    best = min(found, key=lambda result: result["seconds"], default={"failure": reason})
    return best | {"cut": cut}


def seconds_a_row(run, theta, *arguments):
    """Of the fastest pass over `theta`. `run` returns values and seconds."""
    times = [run(theta, *arguments)[1]]
    while sum(times) < 2 * TIMING_SECONDS and len(times) < 20:
        times.append(run(theta, *arguments)[1])
    return min(times) / len(theta)
