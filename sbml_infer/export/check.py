"""An export is reloaded, simulated afresh and compared with the fit before it replaces anything."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine
from sbml_infer.engines.task import Experiment, Period, Solution, Status, Task, Tolerances
from sbml_infer.engines.tolerances import tolerances
from sbml_infer.errors import Error
from sbml_infer.export.estimates import Estimates
from sbml_infer.export.values import initial_values
from sbml_infer.model.expression import Expr, number, substitute, symbol
from sbml_infer.model.model import Model
from sbml_infer.model.reading import parsable


class Mismatch(Error):
    """The export does not give the fit."""


def solver_tolerances(estimates: Estimates) -> Tolerances:
    engine = estimates.problem.engine
    return tolerances("roadrunner", engine.rtol, engine.atol, engine.decision.scales)


def allowed_error(used: Tolerances) -> float:
    """Between two solutions of the same equations, as a share of a curve's peak."""
    return max(1e-4, 1000 * used.rtol)


def solve(task: Task, used: Tolerances) -> Floats:
    """(times, outputs) of a task without parameters, on a RoadRunner of its own."""
    return _solved(RoadRunnerEngine(task, used).solve(np.empty((1, 0))))


def fitted_task(estimates: Estimates, model: Model) -> Task:
    """The problem's task on `model`, with the best point in place of its parameters."""
    task = estimates.problem.task
    best = {symbol(name): number(value) for name, value in zip(task.parameters, estimates.best, strict=True)}
    experiments = tuple(
        replace(e, periods=tuple(Period(p.start, _substituted(p.changes, best)) for p in e.periods))
        for e in task.experiments
    )
    return Task(model, (), experiments, task.outputs)


def check_model(
    estimates: Estimates, exported: Model, source: Model, renamed: Mapping[str, str] | None = None
) -> None:
    """Nothing gives the exported model its estimates but its own text.

    It was made from `source`: the problem's model, or an approximation whose own error has been measured.
    """
    new, used = renamed or {}, solver_tolerances(estimates)
    found = initial_values(exported, {})
    for name, value in initial_values(source, estimates.values).items():
        held = found.get(new.get(name, name), np.nan)
        if (
            name in source.equations.initial
            and np.isfinite(value)
            and not abs(held - value) <= 1e-9 * abs(value)
        ):
            raise Mismatch(f"'{name}' starts at {held!r} in it, and at {value!r} in the fit")

    task, names = fitted_task(estimates, exported), {symbol(old): symbol(name) for old, name in new.items()}
    experiments = []
    for experiment in task.experiments:
        first, *later = experiment.periods
        periods = (Period(first.start, own_changes(first, estimates)), *later)
        periods = tuple(
            Period(p.start, {new.get(name, name): x for name, x in _substituted(p.changes, names).items()})
            for p in periods
        )
        experiments.append(Experiment(periods, experiment.times))
    task = Task(exported, (), tuple(experiments), tuple(substitute(task.outputs, names)))
    exact = source is estimates.description.model
    outputs = None if exact else solve(fitted_task(estimates, source), used)
    compare_with_fit(estimates, _predictions(estimates, solve(task, used)), outputs)


def own_changes(first: Period, estimates: Estimates) -> dict[str, Expr]:
    """What an experiment sets at its start that the calibrated model does not hold already."""
    held = estimates.values
    return {name: x for name, x in first.changes.items() if name not in held or x is not number(held[name])}


def compare_with_fit(estimates: Estimates, predicted: Floats, outputs: Floats | None = None) -> None:
    """The fit is the best point on RoadRunner, unless `outputs` stand in for it."""
    if outputs is None:
        outputs = _solved(estimates.problem.engine.reference.solve(estimates.best[None]))
    fitted = _predictions(estimates, outputs)
    table, used = estimates.description.measurements, solver_tolerances(estimates)
    peaks = pd.Series(np.abs(fitted)).groupby(table["observable"].to_numpy()).transform("max").to_numpy()
    slack = allowed_error(used) * peaks + 100 * least_atol(used)
    if len(wrong := np.flatnonzero(~np.isclose(predicted, fitted, rtol=0, atol=slack, equal_nan=True))):
        row, i = table.iloc[wrong[0]], wrong[0]
        raise Mismatch(
            f"it gives {predicted[i]:.6g} for '{row['observable']}' at time {row['time']:g} of "
            f"'{row['experiment']}', where the fit has {fitted[i]:.6g}"
        )


def least_atol(used: Tolerances) -> float:
    return used.atol * min(used.scales.values(), default=1)


def check_validity(sbml: str, source: Model) -> None:
    if (found := libsbml_errors(sbml)) and (added := found.keys() - libsbml_errors(source.sbml).keys()):
        raise Mismatch(f"it is not valid SBML ({found[min(added)]})")


def libsbml_errors(sbml: str) -> dict[int, str]:
    """By number. Units and modelling practice are no part of validity, and take most of the time."""
    document = libsbml.readSBMLFromString(parsable(sbml))
    for category in (libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, libsbml.LIBSBML_CAT_MODELING_PRACTICE):
        document.setConsistencyChecks(category, False)
    document.checkConsistency()
    errors = map(document.getError, range(document.getNumErrors()))
    return {
        e.getErrorId(): e.getShortMessage() for e in errors if e.getSeverity() >= libsbml.LIBSBML_SEV_ERROR
    }


def _predictions(estimates: Estimates, outputs: Floats) -> Floats:
    measurement = estimates.problem.measurement
    with np.errstate(all="ignore"):
        return measurement.prediction(measurement.table(estimates.best[None], outputs[None]))[0]


def _solved(solution: Solution) -> Floats:
    if status := Status(solution.status[0]):
        raise Mismatch(f"RoadRunner cannot simulate it at the best point ({status.explanation})")
    return solution.values[0]


def _substituted(changes: Mapping[str, Expr], replacements: Mapping[Expr, Expr]) -> dict[str, Expr]:
    return dict(zip(changes, substitute(changes.values(), replacements), strict=True))
