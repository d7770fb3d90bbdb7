"""Priors that nobody stated, such as those of scale factors and SDs, must not decide a result."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.arrays import Bools
from sbml_infer.methods.optimize.objective import nuisance_of
from sbml_infer.methods.target import AllFailed, Target, problem_of
from sbml_infer.problem.priors import LogUniform
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.stochastic import Stochastic

DESCENTS = 32
NEAR = math.log(3)  # a good fit this close to an end of a prior presses against it
# The factors by which such an end moves. Noise that is smaller still could not be told from solver error.
SCALE_REACH, NOISE_REACH = 1e8, 1e2

Ranges = dict[str, tuple[float, float]]


def with_room(target: Target) -> Target:
    """With each invented prior widened where good fits press against it, if that ends the pressure.

    The fits have a seed of their own, so that every run of a problem gets the same priors.
    """
    invented = np.array([p.invented and isinstance(p.prior, LogUniform) for p in target.space.parameters])
    if not (isinstance(target, Problem) and invented.any()) or target.has_individuals:
        return target
    space = target.space
    if not (pressed := _pressed(target) & invented).any():
        return target
    reach = np.where(nuisance_of(target).noise, NOISE_REACH, SCALE_REACH) ** np.array([[-1], [1]])

    def widened(ends: Bools) -> Problem:
        bounds = np.where(ends, space.bounds * reach, space.bounds)
        return _with_ranges(target, dict(zip(space.ids, map(tuple, bounds.T.tolist()), strict=True)))

    return widened(pressed & ~_pressed(widened(pressed)))


def shared(rivals: Mapping[str, Target]) -> dict[str, Target]:
    """Rivals whose invented priors of one id all span the widest range that any of them has."""
    ranges: Ranges = {}
    for target in rivals.values():
        for parameter in target.space.parameters:
            if parameter.invented:
                lower, upper = ranges.get(parameter.id, (math.inf, -math.inf))
                ranges[parameter.id] = min(lower, parameter.prior.lower), max(upper, parameter.prior.upper)
    result = dict(rivals)
    for name, target in rivals.items():
        if (problem := problem_of(target)) and (changed := _with_ranges(problem, ranges)) is not problem:
            result[name] = Stochastic(changed) if isinstance(target, Stochastic) else changed
    return result


def _pressed(problem: Problem) -> Bools:
    """For the lower and the upper end of each prior, whether a good fit lies at it."""
    space = problem.space
    try:
        good = run(si.Search(descents=DESCENTS), problem, seed=0, workers=1, progress=False).good
    except AllFailed:  # the run that follows searches further, and names the cause
        return np.zeros(space.bounds.shape, bool)
    return np.abs(space.position(good)[:, None] - space.position_bounds).min(axis=0) < NEAR


def _with_ranges(problem: Problem, ranges: Ranges) -> Problem:
    parameters = tuple(
        replace(p, prior=replace(p.prior, lower=ranges[p.id][0], upper=ranges[p.id][1]))  # type: ignore[type-var]
        if p.invented and ranges[p.id] != (p.prior.lower, p.prior.upper)
        else p
        for p in problem.space.parameters
    )
    if all(new is old for new, old in zip(parameters, problem.space.parameters, strict=True)):
        return problem
    return problem.from_description(
        replace(problem.description, parameters=parameters), *problem.settings, whole=problem.whole
    )
