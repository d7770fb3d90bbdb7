"""Faults of a problem that show only when it is simulated."""

import numpy as np

from sbml_infer.engines.task import Status
from sbml_infer.errors import Error
from sbml_infer.problem.censoring import blind_ranges
from sbml_infer.problem.problem import Problem

NO_EFFECT = 1e-3  # in units of a measurement's noise, and of the log-likelihood


def without_effect(problem: Problem) -> list[str]:
    """The parameters that change nothing measured, neither at the nominal point nor at one some way off."""
    space = problem.space
    lower, upper = space.position_bounds
    nominal = space.position(space.typical)
    step = np.where(space.log_scale | (nominal == 0), 1, np.abs(nominal) / 2)
    step = np.minimum(step, (upper - lower) / 4)
    step = np.where(nominal + 2 * step > upper, -step, step)
    suspects = np.arange(len(space))
    for centre in (nominal, nominal + step * np.random.default_rng(0).uniform(0.1, 0.5, len(space))):
        if suspects.size:
            theta = space.theta(np.vstack([centre, (centre + np.diag(step))[suspects]]))
            residuals = problem.residuals(theta)
            suspects = suspects[np.abs(residuals[1:] - residuals[0]).max(axis=1) < NO_EFFECT]
    if suspects.size:  # the noise of data that are fitted exactly leaves the residuals at 0
        values = problem.log_likelihood(space.theta(np.vstack([centre, (centre + np.diag(step))[suspects]])))
        suspects = suspects[np.isclose(values[1:], values[0], rtol=1e-5, atol=NO_EFFECT)]
    return [space.ids[i] for i in suspects]


def why_not_finite(problem: Problem) -> str:
    """Why the nominal point has no log-likelihood."""
    if status := problem.engine.solve(problem.nominal[None]).status[0]:
        return problem.engine.explain(Status(status), problem.nominal)
    row = int(np.isfinite(problem.residuals(problem.nominal)).argmin())
    return _about_point(problem, row, problem.predict(problem.nominal)[row])


def refuse_impossible(problem: Problem) -> None:
    """A prediction of exactly 0, as at time 0, often stays so at any values. Then neither noise on a log
    scale nor a count can give more."""
    likelihood = problem.likelihood
    lowest = np.where(
        likelihood.censored, blind_ranges(problem.description.measurements)[0], problem.measured
    )
    if not (needs_more := ((likelihood.log_factor > 0) | likelihood.counts) & (lowest > 0)).any():
        return
    stuck = (problem.predict(problem.space.typical) == 0) & needs_more
    if stuck.any():
        predicted = problem.predict(problem.space.draw_starts(np.random.default_rng(0), 16))
        solved = predicted[~np.isnan(predicted).all(axis=1)]
        if len(solved) > 8 and (stuck := stuck & (solved == 0).all(axis=0)).any():
            raise Error(
                f"No values have a likelihood, as {_about_point(problem, int(stuck.argmax()), 0)}. "
                "Leave that point out, add a background to the formula, or use normal noise."
            )


def _about_point(problem: Problem, row: int, predicted: float) -> str:
    point = problem.description.measurements.iloc[row]
    return (
        f"the model gives {predicted:g} for {point['series']} at time {point['time']:g}. "
        "A prediction must be finite, its noise above 0, and for a count or on a log scale the prediction too"
    )
