"""Points with reference values, and a tool's time on them: at its default tolerance, or its loosest."""

from dataclasses import dataclass

import numpy as np

from benchmarks.peers.worker import Failed

DIGITS, FIRST = range(2, 11), 4  # rtol is 10 ** -digits
TIGHT, LOOSE = 1e-5, 0.1  # atol, as a share of rtol
DEFAULT = (None, None)  # as a tolerance
REFERENCE = [(1e-9, 1e-12), (1e-10, 1e-15)]
SHARE = {"near": 1.0, "prior": 0.9}  # of the points, on which a tool has to agree
MOST_POINTS, FEWEST_POINTS = 40, 8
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
        return space.start_quantile(rng.random((MOST_POINTS, len(space))))
    return np.clip(problem.nominal * np.exp(0.05 * rng.normal(size=(MOST_POINTS, len(space)))), *space.bounds)


def with_reference(problem, kind, reference, seconds):
    """The draws at which two tight solves agree, as many as `seconds` allow. Longer if that gives too few."""
    kept, values, spent, tried = [], [], 0.0, 0
    for row in draw(problem, kind)[:, None]:
        if spent > seconds * (1 if len(kept) >= FEWEST_POINTS else 120):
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


def at_defaults(tool, points):
    """The time, and the number of points with a wrong value."""
    values, seconds = zip(*(tool.run(row, *DEFAULT) for row in points.theta[:, None]), strict=True)
    wrong = int((~agrees(np.concatenate(values), points.reference)).sum())
    is_settled = sum(seconds) > 5 * TIMING_SECONDS and not tool.solves_batches
    each = np.mean(seconds) if is_settled else tool.seconds(points.theta, *DEFAULT)
    return {"rtol": None, "atol": None, "seconds": float(each), "wrong": wrong}


def loosest(tool, points, seconds):
    """The faster of the loosest tolerances that pass with a tight atol and with a loose one.

    Each atol gets `seconds` of processor time, or three times that while nothing has passed.
    """
    found, cut, reason, first = [], False, "no tolerance agrees", FIRST

    def works(digits, share):
        nonlocal reason
        try:
            return passes(tool, points, tool.tolerance(digits, share))
        except Failed as failure:
            reason = str(failure)
            return False

    for share in (TIGHT, LOOSE):
        # A loose atol that needs a far tighter rtol gains nothing.
        allowed = range(first, min(first + 3, DIGITS.stop)) if found else DIGITS
        began, digits, passed, tried = tool.worker.spent, first, None, set()
        while digits in allowed and digits not in tried:
            if tool.worker.spent - began > seconds * (1 if found or passed else 3):
                cut = True
                break
            tried.add(digits)
            if works(digits, share):
                passed, digits = digits, digits - 1
            else:
                digits += 1
        if passed:
            rtol, atol = tool.tolerance(first := passed, share)
            found.append({"rtol": rtol, "atol": atol, "seconds": tool.seconds(points.theta, rtol, atol)})
    failure = {"failure": reason + ", in the time allowed" * cut}
    return min(found, key=lambda result: result["seconds"], default=failure) | {"cut": cut}


def seconds_a_row(run, theta, *arguments):
    """Of the fastest pass over `theta`. `run` returns values and seconds."""
    times = [run(theta, *arguments)[1]]
    while sum(times) < 2 * TIMING_SECONDS and len(times) < 20:
        times.append(run(theta, *arguments)[1])
    return min(times) / len(theta)
