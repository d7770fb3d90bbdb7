"""The analyses that users ask of a fit. `options` are the run options of `fit`."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from sbml_infer.analysis.bootstrap import Bootstrapping
from sbml_infer.analysis.comparison import RatioBootstrap, require_comparable
from sbml_infer.analysis.family import Family, Odds
from sbml_infer.analysis.profiles import Profiling
from sbml_infer.analysis.reduction import Reducing
from sbml_infer.analysis.sensitivity import Saltelli
from sbml_infer.api.families import survey
from sbml_infer.api.runs import RunOptions, run
from sbml_infer.errors import Error, Unsupported
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE
from sbml_infer.methods.optimize.fit import SAME
from sbml_infer.methods.records import Calibration, Estimate
from sbml_infer.methods.target import has_individuals, require
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.problem import Problem
from sbml_infer.results.comparison import Comparison, LikelihoodRatio
from sbml_infer.results.family import FamilyComparison
from sbml_infer.results.fit import Bootstrap, Fit, Profiles
from sbml_infer.results.reduction import Reduction
from sbml_infer.results.result import Result
from sbml_infer.results.sensitivity import Sensitivity, Sobol
from sbml_infer.results.states import SegmentedFit


def profile(
    fit: Result,
    parameters: str | Iterable[str] | None = None,
    level: float = 0.95,
    **options: Unpack[RunOptions],
) -> Profiles:
    """Compute the profile likelihoods of the named parameters, or of all."""
    problem = _calibration(fit, "profile").problem
    options.setdefault("start", fit)
    return run(Profiling.of(problem, parameters, level), problem, **options)


def reduce(fit: Result, level: float = 0.95, **options: Unpack[RunOptions]) -> Reduction:
    """Remove, fix or take to its limit what the data do not determine. It takes a fit or its profiles."""
    problem = require(_calibration(fit, "reduce").problem, Problem)
    suspects = problem.space.ids
    if isinstance(fit, Profiles) and fit.level == level:
        known = fit.intervals().query(f"identifiability == '{IDENTIFIABLE}' and lower * upper > 0")
        suspects = [name for name in suspects if name not in known.index]
    options.setdefault("start", fit)
    return run(Reducing(tuple(suspects), level), problem, **options)


def bootstrap(fit: Result, replicates: int = 1000, **options: Unpack[RunOptions]) -> Bootstrap:
    """Fit again to `replicates` data sets simulated from the fit."""
    options.setdefault("start", fit)
    problem = _calibration(fit, "bootstrap").problem
    others = tuple(tuple(theta.tolist()) for theta, _, _ in fit.others) if isinstance(fit, Fit) else ()
    return run(Bootstrapping(replicates, others), problem, **options)


def sensitivity(fit: Result) -> Sensitivity:
    """Return the derivatives of the predictions at the best point."""
    at = _calibration(fit, "sensitivity")
    problem = require(at.problem, Problem)
    if not np.isfinite(predicted := problem.predict(at.best)).all():
        raise Error("The model cannot be solved at this result's best point.")
    return Sensitivity(
        problem=problem,
        theta=at.best,
        log_likelihood=at.log_likelihood,
        slopes=problem.jacobian(at.best),
        predicted=predicted,
    )


def sobol(problem: Problem, samples: int = 4096, **options: Unpack[RunOptions]) -> Sobol:
    """Compute Sobol indices of the predictions, over the priors. `samples` is a power of 2."""
    return run(Saltelli(samples), require(problem, Problem, what="sobol()"), **options)


def compare(
    fits: Mapping[str, Estimate] | Family,
    *,
    criterion: str | None = None,
    prior: Mapping[str, float] | float | None = None,
    models: int | None = None,
    **options: Unpack[RunOptions],
) -> Comparison | FamilyComparison:
    """Compute AIC, AICc and BIC with their weights, for fits given by name. A family's models are fitted
    first, up to 2,000 `models` or else by a search, and ranked by `criterion`. `prior` is as in `select`."""
    if isinstance(fits, Family):
        return survey(fits, criterion, Odds.of(prior, fits), models, **options)
    for name, value in ({"criterion": criterion, "prior": prior, "models": models} | options).items():
        if value is not None:
            raise Error(f"{name}= is for a family of models, which compare has to fit. Leave it out.")
    if not (isinstance(fits, Mapping) and len(fits) > 1):
        raise Error('compare takes two or more fits by name, as in compare({"a": fit_a, "b": fit_b}).')
    named: dict[str, Any] = {str(name): fit for name, fit in fits.items()}
    _require_fits(named)
    return Comparison(
        problems={name: fit.problem for name, fit in named.items()},
        thetas={name: fit.theta for name, fit in named.items()},
        log_likelihoods={name: fit.log_likelihood for name, fit in named.items()},
        unconfirmed=tuple(name for name, fit in named.items() if isinstance(fit, Fit) and fit.repeats < 2),
    )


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
    _require_fits(fits)
    problems = {name: fit.problem for name, fit in fits.items()}
    if replicates is not None:
        method = RatioBootstrap(tuple(null.theta.tolist()), tuple(alternative.theta.tolist()), replicates)
        return run(method, problems, **options)
    if len(alternative.theta) <= len(null.theta) or alternative.log_likelihood < null.log_likelihood - SAME:
        raise Error(
            f"Chi-square needs {names[1]} to have more parameters than {names[0]}, and to fit as well. "
            "If a range holds it back, widen that. "
            "For models that are not nested, give a number of bootstrap replicates, such as 200."
        )
    values = null.log_likelihood, alternative.log_likelihood
    return LikelihoodRatio(problems=problems, thetas=(null.theta, alternative.theta), log_likelihoods=values)


def _calibration(fit: Result, caller: str) -> Calibration:
    if not isinstance(fit, Result):
        raise Error(f"{caller} takes a fit, not a {type(fit).__name__}: {caller}(fit(problem)).")
    if isinstance(fit, SegmentedFit):
        raise Unsupported(
            f"{caller} solves one trajectory from the start, which this unstable system does not allow. "
            "Use the fit's own intervals()."
        )
    if has_individuals(fit.calibration().problem):
        raise not_for_individuals(f"{caller}()", "Its fit has intervals, and sample() gives its posterior.")
    return fit.calibration()


def _require_fits(fits: Mapping[str, Estimate]) -> None:
    for name, fit in fits.items():
        if not isinstance(fit, Estimate):
            raise Error(f"'{name}' is a {type(fit).__name__}, not a fit. Give the result of fit(problem).")
    require_comparable({name: fit.problem for name, fit in fits.items()})
