"""The analyses that users ask of a fit. `options` are the run options of `fit`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Unpack

import numpy as np

from sbml_infer.analysis.bootstrap import Bootstrap, Bootstrapping
from sbml_infer.analysis.comparison import require_fits
from sbml_infer.analysis.likelihood_ratio import LikelihoodRatio, RatioBootstrap, observed
from sbml_infer.analysis.profile_result import Profiles
from sbml_infer.analysis.profiles import Profiling
from sbml_infer.analysis.sensitivity import Saltelli, Sensitivity, Sobol
from sbml_infer.api.inference import checked
from sbml_infer.errors import Error
from sbml_infer.problem.problem import Problem
from sbml_infer.results.fit import SAME, Estimate
from sbml_infer.results.result import Calibration, Result
from sbml_infer.runs.driver import RunOptions, run


def profile(
    fit: Result,
    parameters: str | Iterable[str] | None = None,
    level: float = 0.95,
    **options: Unpack[RunOptions],
) -> Profiles:
    """Profile likelihoods of the named parameters, or of all."""
    problem = _calibration(fit, "profile").problem
    options["start"] = options.get("start", fit)
    return run(Profiling.of(problem, parameters, level), problem, **options)


def bootstrap(fit: Result, replicates: int = 1000, **options: Unpack[RunOptions]) -> Bootstrap:
    """Fit again to `replicates` data sets simulated from the fit."""
    problem = _calibration(fit, "bootstrap").problem
    options["start"] = options.get("start", fit)
    return run(Bootstrapping(replicates), problem, **options)


def sensitivity(fit: Result) -> Sensitivity:
    """The derivatives of the predictions at the best point."""
    at = _calibration(fit, "sensitivity")
    if not np.isfinite(predicted := at.problem.predict(at.best)).all():
        raise Error("The model cannot be solved at this result's best point.")
    return Sensitivity(
        problem=at.problem,
        theta=at.best,
        log_likelihood=at.log_likelihood,
        slopes=at.problem.jacobian(at.best),
        predicted=predicted,
    )


def sobol(problem: Problem, samples: int = 4096, **options: Unpack[RunOptions]) -> Sobol:
    """Sobol indices of the predictions, over the priors. `samples` is a power of 2."""
    return run(Saltelli(samples), checked(problem), **options)


def likelihood_ratio_test(
    null: Estimate,
    alternative: Estimate,
    replicates: int | None = None,
    names: tuple[str, str] = ("the null model", "the alternative"),
    **options: Unpack[RunOptions],
) -> LikelihoodRatio:
    """Does `alternative` fit better than chance allows, if `null` is true?

    Nested models are judged by chi-square. For any others, and for a null model on a boundary of the
    alternative, give the number of `replicates` of a parametric bootstrap.
    """
    fits = dict(zip(names, (null, alternative), strict=True))
    require_fits(fits)
    problems = {name: fit.problem for name, fit in fits.items()}
    if replicates is not None:
        method = RatioBootstrap(tuple(null.theta.tolist()), tuple(alternative.theta.tolist()), replicates)
        return run(method, problems, **options)
    if len(alternative.theta) <= len(null.theta) or alternative.log_likelihood < null.log_likelihood - SAME:
        raise Error(
            f"Chi-square needs {names[1]} to have more parameters than {names[0]}, and to fit as well. "
            "For models that are not nested, give a number of bootstrap replicates, such as 200."
        )
    return observed(problems, (null.theta, alternative.theta), None)


def _calibration(fit: Result, caller: str) -> Calibration:
    if not isinstance(fit, Result):
        raise Error(f"{caller} takes a fit, not a {type(fit).__name__}: {caller}(fit(problem)).")
    return fit.calibration()
