"""Faults of a problem that show only when it is simulated."""

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines.task import Status
from sbml_infer.errors import Error
from sbml_infer.model.expression import symbols
from sbml_infer.problem.censoring import blind_ranges
from sbml_infer.problem.problem import Problem

NO_EFFECT = 1e-3  # in units of a measurement's noise, and of the log-likelihood
SOLVER_ERROR = 1e-4  # as a share of a prediction
FAR_TRIALS = 64  # pairs of a suspect and a draw from the priors


def without_effect(problem: Problem) -> list[str]:
    """The parameters that change nothing measured, neither near the nominal point nor across the priors."""
    space = problem.space
    lower, upper = space.position_bounds
    nominal = space.position(space.typical)
    step = np.where(space.log_scale | (nominal == 0), 1, np.abs(nominal) / 2)
    step = np.minimum(step, (upper - lower) / 4)
    step = np.where(nominal + 2 * step > upper, -step, step)
    population = problem.description.population
    suspects, problem = (
        np.flatnonzero(~np.isin(space.ids, population.ids if population else [])),
        problem.pooled,
    )
    for centre in (nominal, nominal + step * np.random.default_rng(0).uniform(0.1, 0.5, len(space))):
        if suspects.size:
            theta = space.theta(np.vstack([centre, (centre + np.diag(step))[suspects]]))
            residuals = problem.residuals(theta)
            suspects = suspects[np.abs(residuals[1:] - residuals[0]).max(axis=1) < NO_EFFECT]
    if suspects.size:  # the noise of data that are fitted exactly leaves the residuals at 0
        values = problem.log_likelihood(space.theta(np.vstack([centre, (centre + np.diag(step))[suspects]])))
        suspects = suspects[np.isclose(values[1:], values[0], rtol=1e-5, atol=NO_EFFECT)]
    # A rate that is merely small where it stands matters at an end of its range, or beside other values.
    ends = space.start_quantile([[1e-3], [1 - 1e-3]])
    draws = space.draw_starts(np.random.default_rng(0), max(FAR_TRIALS // (suspects.size + 2), 2))
    for theta in (space.typical, *draws):
        if suspects.size:
            suspects = suspects[~_moves(problem, theta, suspects, ends)]
    return [space.ids[i] for i in suspects]


def _moves(problem: Problem, theta: Floats, parameters: Ints, ends: Floats) -> Bools:
    """Whether each parameter, taken from one of its `ends` to the other, moves a prediction."""
    is_moved = np.eye(len(theta), dtype=bool)[parameters]
    with np.errstate(all="ignore"):
        (low, noise), (high, _) = (problem.predictor.moments(np.where(is_moved, x, theta)) for x in ends)
        least = NO_EFFECT * np.nan_to_num(noise) + SOLVER_ERROR * np.abs(low)
        return np.asarray((np.abs(high - low) > least).any(axis=1))


def why_not_finite(problem: Problem) -> str:
    """Why the nominal point has no log-likelihood."""
    if status := problem.engine.solve(problem.nominal[None]).status[0]:
        return problem.engine.explain(Status(status), problem.nominal)
    row = int(np.isfinite(problem.residuals(problem.nominal)).argmin())
    return _about_point(problem, row, problem.predict(problem.nominal)[row])


def refuse_impossible(problem: Problem) -> None:
    """A prediction of exactly 0, as at time 0, often stays so at any values. Then a count or noise on a log
    scale cannot give more, noise in proportion to it vanishes, and nothing can be relative to it."""
    likelihood, description = problem.likelihood, problem.description
    lowest = np.where(likelihood.censored, blind_ranges(description.measurements)[0], problem.measured)
    needs_more = ((likelihood.log_factor > 0) | likelihood.counts) & (lowest > 0)
    in_noise = symbols(*(observable.noise for observable in description.observables.values()))
    if not (needs_more.any() or description.references or {*in_noise} & {*problem.model.equations.ids}):
        return

    def impossible(theta: Floats) -> tuple[Bools, Floats]:
        """For the rows that can be solved."""
        solution = problem.engine.solve(theta)
        with np.errstate(all="ignore"):
            predicted, noise = problem.measurement.moments(theta, solution.values)
        lost = ~np.isfinite(predicted) | ((noise == 0) & ~likelihood.censored)
        is_solved = solution.status == 0
        return (lost | ((predicted == 0) & needs_more))[is_solved], predicted[is_solved]

    if impossible(problem.space.typical[None])[0].any():
        found, predicted = impossible(problem.space.draw_starts(np.random.default_rng(0), 16))
        if len(found) > 8 and (stuck := found.all(axis=0)).any():
            row = int(stuck.argmax())
            remedy = "use normal noise" if predicted[0, row] == 0 else "divide by something that is not 0"
            raise Error(
                f"No values have a likelihood, as {_about_point(problem, row, predicted[0, row])}. "
                f"Leave that point out, add a background to the formula, or {remedy}."
            )


def _about_point(problem: Problem, row: int, predicted: float) -> str:
    point = problem.description.measurements.iloc[row]
    return (
        f"the model gives {predicted:g} for {point['series']} at time {point['time']:g}. "
        "A prediction must be finite, its noise above 0, and for a count or on a log scale the prediction too"
    )
