"""What every format takes from a result."""

from __future__ import annotations

import copy
import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sbml_infer import __version__
from sbml_infer.analysis.bootstrap import BootstrapRecord
from sbml_infer.analysis.profiles import ProfilesRecord
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.export.solver import Solver
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.records import Record
from sbml_infer.methods.target import Differentiable, problem_of
from sbml_infer.model.expression import Evaluator, symbols
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Description
from sbml_infer.problem.problem import Problem


class Estimates:
    """A result's record, with what the layers above make of it: its verdict, and its HTML report."""

    def __init__(self, record: Record, verdict: Sequence[str], write_report: Callable[[Path], Path]) -> None:
        self.record, self._verdict, self.write_report = record, verdict, write_report
        self._calibration = record.calibration()
        self.best, self.draws = self._calibration.best, self._calibration.draws
        self.log_likelihood = float(self._calibration.log_likelihood)
        self.space = self._calibration.problem.space
        self.has_model = problem_of(self._calibration.problem) is not None
        self.group: str | None = None  # whose own parameters the calibrated model holds too
        self.sources = [x.description for x in map(problem_of, record.targets().values()) if x]
        if not np.isfinite(self.best).all():
            raise Error("The result has no best point to export. Resume its run, or see its summary for why.")

    @cached_property
    def problem(self) -> Problem:
        """For a stochastic reading of a model, its deterministic one."""
        if not (problem := problem_of(self._calibration.problem)):
            raise Error("This result has no SBML model. Export a table: .csv, .tsv, .xlsx or .nc.")
        return problem

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.problem, self.best)

    @property
    def description(self) -> Description:
        return self.problem.description

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The fixed and the estimated ones, whether or not they are ids of the model."""
        return self.description.fixed | dict(zip(self.space.ids, self.best.tolist(), strict=True))

    @cached_property
    def references(self) -> dict[str, float]:
        """What relative measurements are divided by, at the best point. A control that changes with time is
        beyond one experiment's model, and counts as 1."""
        values = self.problem.measurement.reference_values(self.best, self.solver.fitted)
        return {name: values.get(name, 1.0) for name in self.description.references}

    @property
    def homes(self) -> dict[str, str]:
        """For each id of the calibrated model that holds a parameter, that parameter."""
        initial = self.description.model.equations.initial
        own = {} if self.group is None else self.description.groups[self.group]
        return {name: name for name in self.parameters if name in initial} | own

    @property
    def values(self) -> dict[str, float]:
        """What the calibrated model holds, by id."""
        return self._shared_by_experiments() | {name: self.parameters[x] for name, x in self.homes.items()}

    def of_group(self, label: str) -> Estimates:
        if label not in self.description.groups:
            raise unknown(label, self.description.groups, "a group with parameters of its own")
        _ = self.solver, self.provenance  # which all groups then share
        own = copy.copy(self)
        own.group = label
        return own

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter: the estimate, its mean, SD and 95% interval (NaN where unknown), and its prior."""
        table = pd.DataFrame({"estimate": self.best}, pd.Index(self.space.ids, name="parameter"))
        table[["mean", "sd", "lower", "upper"]] = math.nan
        target = self._calibration.problem
        if self.draws is not None and len(self.draws) > 1:
            table["mean"], table["sd"] = self.draws.mean(axis=0), self.draws.std(axis=0, ddof=1)
            table["lower"], table["upper"] = np.quantile(self.draws, [0.025, 0.975], axis=0)
        elif self.draws is None and math.isfinite(self.log_likelihood) and isinstance(target, Differentiable):
            record, columns = self.record, ["sd", "lower", "upper"]
            fit = record if isinstance(record, FitRecord) else FitRecord.at(target, self.best)
            table[columns] = fit.intervals()[columns]
            # Profiles and the bootstrap know better intervals than the curvature does.
            if isinstance(record, BootstrapRecord) or (
                isinstance(record, ProfilesRecord) and record.level == 0.95
            ):
                table.update(record.intervals()[["lower", "upper"]])
            table["mean"] = table["estimate"].where(table["sd"].notna())
        return table.assign(prior=[prior.text() for prior in self.space.priors])

    @cached_property
    def provenance(self) -> list[str]:
        """How the estimates came about, in sentences."""
        lines = [f"Calibrated with sbml-infer {__version__}."]
        if run := self.record.run:
            lines.append(f"Method: {run.method}, with seed {run.seed}.")
        lines += self._verdict
        if self.has_model:
            table = self.description.measurements
            checksum = hashlib.sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()
            lines.append(
                f"Data: {len(table):,} measurements of '{self.description.name}', SHA-256 {checksum}."
            )
        if math.isfinite(self.log_likelihood):
            lines.append(f"The estimates are one point, whose log-likelihood is {self.log_likelihood!r}.")
        if self.draws is not None:
            lines.append(f"Means, SDs and 95% intervals come from {len(self.draws):,} draws.")
        elif self.table["lower"].notna().any():
            lines.append(
                "Intervals are 95% confidence intervals. An end that the data leave open is the bound."
            )
        return lines

    def idle(self, model: Model) -> list[str]:
        """The evolving ids that act on nothing measured. An equilibration does not wait for them."""
        description = self.description
        formulas = [x for o in description.observables.values() for x in (o.formula, o.noise)]
        formulas += [
            x for own in description.experiments.values() for p in own[1:] for x in p.changes.values()
        ]
        acting = model.equations.influences(symbols(*formulas))
        return [name for name in model.equations.evolving if name not in acting]

    def _shared_by_experiments(self) -> dict[str, float]:
        """Ids that every experiment ties to the same estimates, as PEtab does for initial values."""
        experiments = [periods for periods in self.description.experiments.values() if periods]
        if len(experiments) < len(self.description.experiments):
            return {}
        firsts = [periods[0].changes for periods in experiments]
        read = set(symbols(*(value for changes in firsts for value in changes.values())))
        changed_later = {name for periods in experiments for period in periods[1:] for name in period.changes}
        if not read <= self.parameters.keys():  # a change relative to the model's value would apply twice
            return {}
        shared = {
            name: value
            for name, value in firsts[0].items()
            if name not in changed_later
            and set(symbols(value)) & set(self.space.ids)
            and all(changes.get(name) is value for changes in firsts)
        }
        return dict(zip(shared, map(float, Evaluator(shared.values())(self.parameters)), strict=True))
