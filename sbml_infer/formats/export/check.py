"""An export is reloaded, simulated afresh and compared with the fit before it replaces anything."""

from collections.abc import Mapping

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.solver import Mismatch
from sbml_infer.model.expression import number, substitute, symbol
from sbml_infer.model.model import Model
from sbml_infer.model.reading import parsable
from sbml_infer.model.settable import initial_values
from sbml_infer.problem.description import substituted


def check_model(
    estimates: Estimates, exported: Model, source: Model, renamed: Mapping[str, str] | None = None
) -> None:
    """Nothing gives the exported model its estimates but its own text.

    It was made from `source`: the problem's model, or an approximation whose own error has been measured.
    """
    new, solver, held = renamed or {}, estimates.solver, estimates.values
    found = initial_values(exported)
    for name, value in initial_values(source, held).items():
        start = found.get(new.get(name, name), np.nan)
        if np.isfinite(value) and not np.isclose(start, value, 1e-9, 0):
            raise Mismatch(f"'{name}' starts at {start!r} in it, and at {value!r} in the fit")

    task, names = solver.task_on(source), {symbol(old): symbol(name) for old, name in new.items()}
    experiments = []
    for experiment in task.stated_experiments:
        first, *later = experiment.periods
        own = {
            name: x for name, x in first.changes.items() if name not in held or x is not number(held[name])
        }
        periods = tuple(
            Period(p.start, {new.get(name, name): x for name, x in substituted(p.changes, names).items()})
            for p in (Period(first.start, own), *later)
        )
        experiments.append(Experiment(periods, experiment.times))
    exported = estimates.description.switched(exported)
    outputs = solver.solve(
        Task(exported, (), tuple(experiments), tuple(substitute(task.stated_outputs, names)))
    )
    fitted = solver.fitted if source is estimates.description.model else solver.solve(task)
    # A group's model says nothing of an experiment that takes the group's ids from the shared one.
    own_ids = estimates.description.groups.get(estimates.group or "", {}).keys()
    applies = np.array([own_ids <= x.periods[0].changes.keys() for x in task.stated_experiments])
    outputs = np.where(applies.repeat(np.diff(task.offsets))[:, None], outputs, fitted)
    check_predictions(estimates, solver.predictions(outputs), solver.predictions(fitted))


def check_predictions(estimates: Estimates, found: Floats, fitted: Floats) -> None:
    table, solver = estimates.description.measurements, estimates.solver
    peaks = pd.Series(np.abs(fitted)).groupby(table["observable"].to_numpy()).transform("max").to_numpy()
    slack = solver.allowed_error * np.nan_to_num(peaks) + 100 * solver.least_atol
    for i in np.flatnonzero(~np.isclose(found, fitted, rtol=0, atol=slack, equal_nan=True)):
        row = table.iloc[i]
        raise Mismatch(
            f"it gives {found[i]:.6g} for '{row['observable']}' at time {row['time']:g} of "
            f"'{row['experiment']}', where the fit has {fitted[i]:.6g}"
        )


def check_validity(sbml: str, source: Model) -> None:
    if not (found := _errors(sbml)):
        return
    # Given a model's own text, libSBML would open the files that it imports.
    stated = libsbml.writeSBMLToString(source.document()) if source.imports else source.sbml
    if added := found.keys() - _errors(stated).keys():
        raise Mismatch(f"it is not valid SBML ({found[min(added)]})")


def _errors(sbml: str) -> dict[int, str]:
    """By number. Units and modelling practice are no part of validity, and take most of the time."""
    document = libsbml.readSBMLFromString(parsable(sbml))
    for category in (libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, libsbml.LIBSBML_CAT_MODELING_PRACTICE):
        document.setConsistencyChecks(category, False)
    document.checkConsistency()
    errors = map(document.getError, range(document.getNumErrors()))
    return {e.getErrorId(): e.getShortMessage() for e in errors if e.isError() or e.isFatal()}
