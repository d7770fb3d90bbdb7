"""Checks that a result does not rest on solver error, or on rows that only lacked steps.

Its effort follows from the run's counts and not from a clock, so that a run repeats exactly.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sbml_infer.arrays import Bools, Floats
from sbml_infer.engines.referee import Setting, referee
from sbml_infer.engines.task import Rows, Status
from sbml_infer.methods.mcmc.starts import farthest_apart
from sbml_infer.problem.problem import Problem

# A point costs about as much as 500 of the run's solves, on both engines, and the audit gets a twentieth.
SOLVES_PER_POINT, MOST_POINTS = 10_000, 24
ERROR = 0.05  # in the log-likelihood, which no conclusion notices
# And the share of its distance below the best by which a row may err. Draws are weighed by their values,
# while a fit's other points need only keep their rank.
DRAWS_SHARE, FIT_SHARE = 1e-3, 0.05
PATIENCE = 10.0  # times the steps that failed rows are given next
CANDIDATES, RETRIED = 64, 8  # rows among which failures are sought, and how many of those get more steps
COMPETITIVE = 20.0  # below the best log-likelihood
LARGE_SHARE = 0.1  # of the prior, which may hide an optimum that no single row gives away
_CURABLE = (Status.TOO_MANY_STEPS, Status.NO_STEADY_STATE, Status.STALLED, Status.CRASHED)


@dataclass(frozen=True)
class Finding:
    setting: Setting  # with which the run has to be made
    remark: str = ""


def audit(problem: Problem, support: Floats, counts: Mapping[str, int], is_fit: bool = False) -> Finding:
    """`support` has the rows that carry the result, the best first, and `counts` the run's solves."""
    engine, used = problem.engine, problem.engine.setting
    count = min(1 + counts.get("rows", 0) // SOLVES_PER_POINT, MOST_POINTS)
    points = _spread(problem, support[np.isfinite(support).all(axis=1)], count)
    with engine.guarded_if_needed(), np.errstate(all="ignore"):
        failed = sum(counts.get(status.name, 0) for status in _CURABLE)
        if failed and (patient := _with_more_steps(problem, points, failed)):
            return Finding(
                patient, "Rows that ran out of steps could matter, so the run was repeated with more."
            )
        if not len(points):
            return Finding(used)
        agree = partial(_agree, share=FIT_SHARE if is_fit else DRAWS_SHARE)
        ruling = referee(used, engine.others(), lambda setting: _values(problem, setting, points), agree)
        # A run only ever gets tighter or leaves its first engine, so that it is repeated a few times at most.
        is_back = ruling.setting.engine != used.engine != engine.decision.setting.engine
        if ruling.setting != used and not is_back:
            tighter = f" at tolerances {1 / ruling.setting.tightening:,.0f} times tighter"
            how = tighter * (ruling.setting.tightening < 1) + f" on {ruling.setting.engine}" * (
                ruling.setting.engine != used.engine
            )
            return Finding(
                ruling.setting, f"Solver error showed in the result, so the run was repeated{how}."
            )
        if is_back or (np.isnan(ruling.truth[0]) and np.isfinite(_values(problem, used, points[:1])[0])):
            return Finding(
                used,
                "The log-likelihood at the best point changes with the solver's tolerance, however tight, so "
                "do not rely on its value. The system may be chaotic, or the data free of noise.",
            )
    return Finding(used)


def _values(problem: Problem, setting: Setting, theta: Floats) -> Floats:
    """Log-likelihoods, with NaN where the solver fails."""
    solution = problem.engine.solve_with(setting, Rows(theta))
    values = problem.likelihood(*problem.measurement.moments(theta, solution.values))
    return np.where(solution.status == Status.SOLVED, values, np.nan)


def _agree(found: Floats, expected: Floats, share: float) -> Bools:
    """A row counts for less, the further it lies below the best."""
    below = np.nan_to_num(expected.max(where=np.isfinite(expected), initial=-np.inf) - expected, posinf=0)
    return np.isclose(found, expected, rtol=3e-5, atol=ERROR + share * np.maximum(below, 0))


def _spread(problem: Problem, support: Floats, count: int) -> Floats:
    """The first row, and then each time the one furthest from those chosen, so that every region has one."""
    if len(support) <= count:
        return support
    support = support[np.unique(np.linspace(0, len(support) - 1, 2000).astype(int))]
    positions = np.nan_to_num(problem.space.position(support))
    positions /= positions.std(axis=0) + 1e-12
    return support[np.unique(farthest_apart(positions, count))]


def _with_more_steps(problem: Problem, points: Floats, failed: int) -> Setting | None:
    """A more patient setting, if it solves rows that could change the result.

    They could if one competes with the best, if they fill much of the prior, or if the result's own rows use
    so many of their steps that it may be pressed against the limit.
    """
    engine, space, used = problem.engine, problem.space, problem.engine.setting
    # The more a run has spent on failures, the more it can spend on finding out what they hide.
    patient = replace(used, patience=used.patience * max(PATIENCE, failed / 1000))
    if used.patience >= engine.most_patience():
        return None
    values = _values(problem, used, points) if len(points) else np.empty(0)
    if (
        np.isnan(_values(problem, replace(used, patience=used.patience / 3), points)) > np.isnan(values)
    ).any():
        return patient
    count = min(CANDIDATES, 4 * failed + 4)
    draws = space.draw_starts(np.random.default_rng(0), count)
    centres = space.position(points[np.arange(count) % len(points)]) if len(points) else space.position(draws)
    shares = np.geomspace(0.03, 1, count)[:, None]
    rows = np.vstack([space.theta(centres + shares * (space.position(draws) - centres)), draws])
    is_failed = np.isin(engine.solve_with(used, Rows(rows)).status, _CURABLE)
    if not len(retried := np.flatnonzero(is_failed)):
        return None
    retried = retried[np.unique(np.linspace(0, len(retried) - 1, RETRIED).astype(int))]
    with engine.using(patient):
        found = problem.log_likelihood(rows[retried])
    best = values.max(where=np.isfinite(values), initial=-np.inf)
    is_large = is_failed[count:].mean() * np.isfinite(found).mean() >= LARGE_SHARE
    if (found > best - COMPETITIVE - len(space)).any():
        return patient
    return replace(used, patience=PATIENCE) if is_large and used.patience < PATIENCE else None
