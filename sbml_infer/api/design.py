"""What to measure next, from any result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from sbml_infer.analysis.derived import Quantity
from sbml_infer.analysis.design import ASSUMED_NOISE, MODEL, PARAMETERS, Designing, Outlook, around_optima
from sbml_infer.analysis.formulas import expanded, formula_quantities
from sbml_infer.analysis.predictions import deterministic, evenly
from sbml_infer.analysis.region import Quantities
from sbml_infer.api.runs import RunOptions, run
from sbml_infer.arrays import Floats, as_list
from sbml_infer.errors import Error, listing, unknown
from sbml_infer.methods.method import require_count
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.selection.choice import ChoiceRecord
from sbml_infer.methods.target import ALONE, has_individuals
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.question import Asked, Question
from sbml_infer.results.design import Design
from sbml_infer.results.prediction import Prediction
from sbml_infer.results.result import Result

TIMES = 21
MOST_NUMBERS = 20_000_000  # candidates times draws
MOST_MODELS, LEAST_SHARE = 10, 1e-3  # rivals beyond these are left out

Basis = dict[str, tuple[Problem, Floats, float]]  # by model: its draws or its best fit, and its probability


def design(
    result: Result,
    times: ArrayLike | None = None,
    outputs: Sequence[str] | None = None,
    experiment: Asked | Mapping[str, Asked] = None,
    values: Mapping[str, ArrayLike] | None = None,
    *,
    like: str | None = None,
    about: str | Sequence[str] | Prediction | None = None,
    derive: Quantity | None = None,
    noise: Mapping[str, float] | None = None,
    count: int = 3,
    draws: int = 2000,
    **options: Unpack[RunOptions],
) -> Design:
    """Rank measurements, given as to `predict`, by their expected information, and pick a set of `count`.
    `about` names parameters, formulas or rival models, or is a prediction, of which `derive` may take a
    quantity. By default it is all parameters, or which model is true. `noise` gives outputs an SD."""
    if not isinstance(result, Result):
        raise Error(f"design takes a fit, a posterior or a choice, not a {type(result).__name__}.")
    if any(map(has_individuals, result.targets().values())):
        raise not_for_individuals("design()", "predict(individual='new') shows where individuals differ.")
    require_count("draws", draws, 200)
    if derive is not None and not isinstance(about, Prediction):
        raise Error("derive= takes a quantity of a prediction: about=result.predict(...), derive='auc'.")
    names = [] if isinstance(about, Prediction) else as_list(about)
    is_choice = isinstance(result, ChoiceRecord) and len(result.posteriors) > 1
    rivals = names if is_choice and any(name in result.targets() for name in names) else []
    basis = _basis(result, rivals, int(draws))
    problem, theta, _ = next(iter(basis.values()))
    if experiment is None and like is None:
        experiment = {name: name for name in problem.description.measurements["experiment"].unique()}
    question = Question.of(problem, times, outputs, experiment, values, like, TIMES)
    if np.prod(question.shape) * sum(len(rows) for _, rows, _ in basis.values()) > MOST_NUMBERS:
        raise Error(
            f"{np.prod(question.shape):,} candidates are too many for {draws:,} draws. "
            "Name fewer times, outputs or experiments."
        )
    label, target = (
        (MODEL, None) if rivals or (is_choice and about is None) else _target(about, derive, basis)
    )
    sds, notes = _noise(problem, question, theta, noise or {})
    is_point = not isinstance(result, ChoiceRecord | PosteriorRecord) and len(theta) == 1
    curvature = FitRecord.at(problem, theta[0]).curvature if is_point else None
    outlooks = {}
    for name, (own, rows, share) in basis.items():
        try:
            outlooks[name] = Outlook.of(own, question, rows, target and target(own), sds, share, curvature)
        except Error as error:
            raise (error if name == ALONE else Error(f"In '{name}': {error}")) from None
    _require_doubt(label, outlooks)
    candidates = question.points.to_frame(index=False)
    if not question.is_labelled:
        [(measured, added)] = question.experiments.values()
        candidates.insert(0, "experiment", str(added) if added.at or added.before else measured)
    method = Designing(label, count, candidates, outlooks, (*_remarks(result, basis, outlooks), *notes))
    return run(method, {name: own for name, (own, _, _) in basis.items()}, **options)


def _basis(result: Result, rivals: list[str], draws: int) -> Basis:
    if isinstance(result, ChoiceRecord):
        for name in rivals:
            if name not in result.posteriors:
                raise unknown(name, result.posteriors, "a model of this choice that has draws")
        if len(set(rivals)) == 1:
            raise Error(f"Name two or more rivals to tell apart, not only '{rivals[0]}'.")
        shares = result.probabilities[list(dict.fromkeys(rivals or result.posteriors))]
        shares = shares.sort_values(ascending=False, kind="stable")
        if not rivals:
            shares = shares.iloc[: np.clip((shares >= LEAST_SHARE).sum(), 2, MOST_MODELS)]
        # However unlikely a rival has become, measurements can be ranked by how well they would expose it.
        parts = {name: (result.posteriors[name], max(share, 1e-6)) for name, share in shares.items()}
    elif isinstance(result, PosteriorRecord):
        parts = {ALONE: (result, 1.0)}
    elif isinstance(result, FitRecord) and result.others:
        return {ALONE: (deterministic(result.problem), around_optima(result, draws), 1.0)}
    else:
        at = result.calibration()
        return {ALONE: (deterministic(at.problem), at.best[None], 1.0)}
    basis = {}
    for name, (posterior, share) in parts.items():
        rows = evenly(posterior.theta, min(max(draws // len(parts), 200), len(posterior.theta)))
        basis[str(name)] = deterministic(posterior.problem), rows, float(share)
    return basis


def _target(
    about: str | Sequence[str] | Prediction | None, derive: Quantity | None, basis: Basis
) -> tuple[str, Callable[[Problem], Quantities] | None]:
    if about is None:
        return PARAMETERS, None
    if isinstance(about, Prediction):
        outputs, kind = listing(about.answer.question.outputs), getattr(derive, "__name__", derive)
        label = f"the {kind} of {outputs}" if derive else f"the prediction of {outputs}"
        return label, lambda own: about.quantities(own, derive)
    if not (names := as_list(about)) or not all(isinstance(name, str) for name in names):
        raise Error("about= takes parameters, formulas or rival models by name, or a prediction.")
    problems = [problem for problem, _, _ in basis.values()]
    names = list(dict.fromkeys(x for name in names for x in _in_any(problems, name)))
    return listing(names), lambda own: formula_quantities(own, names)


def _in_any(problems: list[Problem], name: str) -> list[str]:
    """What one rival estimates, another may hold."""
    found: list[str] = []
    for problem in problems:
        with suppress(Error):
            found += expanded(problem, [name])
    return found or expanded(problems[0], [name])


def _noise(
    problem: Problem, question: Question, theta: Floats, given: Mapping[str, float]
) -> tuple[dict[str, float], list[str]]:
    """The SDs that replace an output's noise or stand in for it, and a note on each that is assumed."""
    if not isinstance(given, Mapping):
        raise Error("noise= gives an SD for each output that needs one, as in noise={'x': 0.1}.")
    for name, sd in given.items():
        if name not in question.outputs:
            raise unknown(name, question.outputs, "one of the outputs")
        if not (isinstance(sd, Real) and 0 < sd < np.inf):
            raise Error(f"The noise of '{name}' is {sd!r}. Give its SD, a number above 0.")
    sds, notes = {name: float(sd) for name, sd in given.items()}, []
    known = {*sds, *problem.description.measurements["observable"]}
    if unmeasured := [name for name in question.outputs if name not in known]:
        grid = question.grid(problem)
        typical = np.nan_to_num(
            np.ma.median(np.ma.masked_invalid(grid.predict(theta[::10])), axis=0).filled(0)
        )
        for name in unmeasured:
            peak = np.abs(typical[grid.points.get_level_values("output") == name]).max()
            sds[name] = float(f"{ASSUMED_NOISE * peak:.2g}") or 1.0
            notes.append(
                f"{name} was never measured, so its SD is ASSUMED to be {sds[name]:g}, "
                f"{ASSUMED_NOISE:.0%} of its peak. Give yours with noise= or --sd."
            )
    return sds, notes


def _require_doubt(label: str, outlooks: dict[str, Outlook]) -> None:
    """Quantities that are certain, such as a known start, are dropped from the target."""
    first = next(iter(outlooks.values()))
    if not (count := first.targets.shape[1]):
        return
    if first.slopes is not None:
        doubtful = np.nan_to_num(np.abs(first.slopes[-count:]).max(axis=1), posinf=0) > 0
    else:
        targets = np.vstack([outlook.targets for outlook in outlooks.values()])
        doubtful = np.fmax.reduce(targets) > np.fmin.reduce(targets)
    if not doubtful.any():
        raise Error(f"There is nothing to learn about {label}: it is certain, or has no value.")
    for name, outlook in outlooks.items():
        outlooks[name] = outlook.only(doubtful)


def _remarks(result: Result, basis: Basis, outlooks: dict[str, Outlook]) -> list[str]:
    if isinstance(result, FitRecord) and result.others:
        return [f"Averaged over points around the fit's {len(result.optima)} distinct optima."]
    if not isinstance(result, ChoiceRecord | PosteriorRecord):
        return ["The model is linearised at the best fit. A posterior would allow for its curvature."]
    posteriors = result.posteriors if isinstance(result, ChoiceRecord) else {ALONE: result}
    lines = [f"Averaged over the posterior{'s of ' + listing(list(basis)) if ALONE not in basis else ''}."]
    if not all(posteriors[name].converged for name in basis):
        lines.append("The draws have NOT CONVERGED, so do not trust this ranking.")
    kept = sum(len(x.values) for x in outlooks.values()) / sum(len(rows) for _, rows, _ in basis.values())
    return lines + [f"The solver failed on {1 - kept:.1%} of the draws, which are left out."] * (kept < 1)
