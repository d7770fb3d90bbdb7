"""Chooses the format from the path, and writes and checks it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

from sbml_infer.errors import Error, Unsupported, listing, unknown
from sbml_infer.formats.export import tables
from sbml_infer.formats.export.antimony import calibrated_antimony, renamed_ids
from sbml_infer.formats.export.archive import experiment_files, write_archive
from sbml_infer.formats.export.check import check_model, check_predictions, check_validity
from sbml_infer.formats.export.copasi import errors_in_copasi, load_copasi
from sbml_infer.formats.export.courses import Course, Expected, courses, expect
from sbml_infer.formats.export.delays import Approximation, approximate, has_delay
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.sbml import calibrated_sbml
from sbml_infer.formats.export.solver import Mismatch
from sbml_infer.formats.petab import read_petab, write_petab
from sbml_infer.formats.sheets.sheet import delimited
from sbml_infer.host import as_path
from sbml_infer.model.editing import Ids, spelled
from sbml_infer.model.model import Model
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.sources import digest, staged

COPASI_ERROR = 1e-3  # the most that COPASI may differ by, as a share of a curve's peak


@dataclass(frozen=True)
class Options:
    uncertainty: bool = True  # each estimate's spread and prior
    approximate: float | None = None  # the error allowed to an ODE approximation of a delay model
    verify: str | None = None  # another simulator that must reproduce the curves
    table: str | None = None  # which one a CSV or TSV file holds
    group: str | None = None  # the one whose model is written, where groups have parameters of their own


Writer = Callable[["Export", Path], None]
FORMATS: dict[
    str, tuple[Writer, tuple[str, ...]]
] = {}  # by ending: the writer, and the options that it takes


def file_format(*endings: str, options: tuple[str, ...] = ()) -> Callable[[Writer], Writer]:
    """Make a function the writer of these endings. It writes to a draft, which counts only if it returns."""

    def register(writer: Writer) -> Writer:
        FORMATS.update(dict.fromkeys(endings, (writer, options)))
        return writer

    return register


class Export:
    """One file to write, in the format that the path's ending names. See `Options` for the keywords."""

    def __init__(self, estimates: Estimates, path: str | PathLike[str], **options: Any) -> None:
        self.path = as_path(path)
        if (ending := self.path.suffix.lower()) not in FORMATS:
            raise Error(
                f"{self.path}: the ending chooses the format. Use one of {', '.join(FORMATS)}. "
                "For HTML, use `report`."
            )
        self._writer, accepted = FORMATS[ending]
        defaults = {field.name: field.default for field in fields(Options)}
        for name, value in options.items():
            if name not in defaults:
                raise unknown(name, defaults, "an option of export")
            if name not in accepted and value != defaults[name]:
                endings = ", ".join(other for other, (_, its) in FORMATS.items() if name in its)
                raise Error(f"The option '{name}' has no effect on a {ending} file. It applies to {endings}.")
        self.options, self.estimates = Options(**options), estimates
        if self.options.group is not None:
            self.estimates = estimates.of_group(str(self.options.group))
        self.beside: list[str] = []  # the names of further models, one for each group
        self.verified: pd.DataFrame | None = None
        self._check_options()

    def write(self) -> None:
        try:
            with staged(self.path, self.estimates.sources) as file:
                self._writer(self, file)
                if self.options.verify:
                    self._verify()
        except Mismatch as mismatch:
            raise Error(f"{self.path} was not written, because it failed its check: {mismatch}.") from None

    @property
    def warnings(self) -> list[str]:
        """What an approximation is, and how good."""
        return self.runnable.warnings if self.options.approximate else []

    def advice(self) -> list[str]:
        is_runnable = "approximate" in FORMATS[self.path.suffix.lower()][1]
        lines = [f"Each group's own values are in: {listing(self.beside)}."] * bool(self.beside)
        if is_runnable and has_delay(self.runnable.model):
            lines.append("RoadRunner and COPASI cannot solve its delays. For them, add --approximate 0.001.")
        return lines

    def verification(self) -> list[str]:
        if self.verified is None:
            return []
        table = self.verified.to_string(index=False, float_format="{:.1e}".format)
        return ["COPASI reproduces every curve. Its largest error, as a share of the curve's peak:", table]

    def _check_options(self) -> None:
        error, verify = self.options.approximate, self.options.verify
        if verify not in (None, "copasi"):
            raise unknown(str(verify), ["copasi"], "a simulator that can verify an export")
        if error is not None and not (isinstance(error, float) and 0 < error < 1):
            raise Error(f"approximate is {error!r}. Give the error allowed, between 0 and 1, such as 0.001.")
        if error and not has_delay(self.estimates.description.model):
            raise Error(f"{self.estimates.description.model.name} has no delay. Leave out 'approximate'.")
        if verify:
            load_copasi()
            if not error and has_delay(self.estimates.description.model):
                raise Error(
                    "COPASI cannot solve delays. Verify an approximation: set 'approximate' to 0.001."
                )

    @cached_property
    def _courses(self) -> list[Course]:
        return courses(self.estimates)

    @cached_property
    def runnable(self) -> Approximation:
        """The model that other tools get: the problem's, unless its delays are to be approximated."""
        if self.options.approximate:
            return approximate(self.estimates, self._courses, self.options.approximate)
        return Approximation(self.estimates.description.model, [])

    @cached_property
    def _expected(self) -> list[Expected]:
        return expect(self.estimates, self.runnable.model, self._courses)

    @cached_property
    def experiments(self) -> dict[str, str]:
        """An archive's files for each experiment, by name."""
        return experiment_files(self.estimates, self.runnable.model, self._expected, self.warnings)

    def sbml(self, model: Model, warnings: Sequence[str] = (), estimates: Estimates | None = None) -> str:
        """`model` with the estimates written in, after it has been checked."""
        estimates = estimates or self.estimates
        text = calibrated_sbml(estimates, model, self.options.uncertainty, warnings)
        check_validity(text, model)
        check_model(estimates, Model(text, self.path.name), model)
        return text

    def groups(self, file: Path) -> dict[Path, Estimates]:
        """Each group's estimates, by the file beside `file` that they go to."""
        labels = self.estimates.description.groups if self.estimates.group is None else ()
        names = Ids(ignore_case=True)  # as some file systems do
        return {
            file.with_stem(file.stem + names.new(f"g {spelled(label)}")[1:]): self.estimates.of_group(label)
            for label in labels
        }

    def write_models(self, file: Path, write: Callable[[Estimates, Path, list[str]], None]) -> None:
        """The model of each group, and then the one that they share. `write` also takes opening notes."""
        notes = []
        for own, estimates in self.groups(file).items():
            write(estimates, own, self.warnings)
            self.beside.append(own.name)
            # By this digest, a later export knows that it may replace the file.
            notes.append(
                f"The group '{estimates.group}' is in {own.name}, SHA-256 {digest(own.read_bytes())}."
            )
        shared = ["This model lacks the values that differ between groups."] * bool(notes)
        write(self.estimates, file, [*self.warnings, *shared, *notes])

    def _verify(self) -> None:
        self.verified = errors_in_copasi(self.experiments, self._expected)
        worst = self.verified.loc[self.verified["error"].idxmax()]
        if worst["error"] > COPASI_ERROR:
            raise Mismatch(
                f"in COPASI, '{worst['curve']}' in '{worst['experiment']}' is off by {worst['error']:.2g} of "
                "its peak. Without 'verify' it is checked on RoadRunner alone"
            )


@file_format(".xml", ".sbml", options=("uncertainty", "approximate", "verify", "group"))
def _sbml(job: Export, file: Path) -> None:
    def write(estimates: Estimates, path: Path, notes: list[str]) -> None:
        path.write_bytes(job.sbml(job.runnable.model, notes, estimates).encode())

    job.write_models(file, write)


@file_format(".ant", options=("uncertainty", "approximate", "group"))
def _antimony(job: Export, file: Path) -> None:
    job.write_models(file, partial(_write_antimony, job))


def _write_antimony(job: Export, estimates: Estimates, file: Path, notes: list[str]) -> None:
    model = job.runnable.model
    file.write_bytes(calibrated_antimony(estimates, model, job.options.uncertainty, notes).encode())
    try:
        reloaded = Model.load(file)
        check_model(estimates, reloaded, model, renamed_ids(model, reloaded))
    except Error as error:
        fault = str(error).splitlines()[0].rstrip(".")
        raise Mismatch(f"{fault}. Antimony cannot state every SBML model: export this one to .xml") from None


@file_format(".omex", options=("uncertainty", "approximate", "verify"))
def _archive(job: Export, file: Path) -> None:
    estimates = job.estimates
    contents = {"model.xml": job.sbml(estimates.description.model)}
    for path, own in job.groups(Path("model.xml")).items():
        contents[path.name] = job.sbml(estimates.description.model, estimates=own)
    if job.options.approximate:
        contents["ode_approximation.xml"] = job.sbml(job.runnable.model, job.warnings)
    contents |= job.experiments
    for name in tables.table_names(estimates):
        contents[f"{name}.csv"] = delimited(tables.table(estimates, name))
    # PEtab states the likelihood, which SED-ML cannot. What PEtab cannot state is noted in its files.
    with TemporaryDirectory() as folder, catch_warnings(action="ignore"), suppress(Unsupported):
        _write_petab(estimates, contents["model.xml"], Path(folder, "problem.yaml"))
        contents |= {f"petab/{x.name}": x.read_text("utf-8") for x in sorted(Path(folder).iterdir())}
    report = estimates.write_report(file.with_name("report.html"))
    contents[report.name] = report.read_text(encoding="utf-8")
    report.unlink()
    write_archive(file, contents)


@file_format(".yaml", ".yml", options=("uncertainty",))
def _petab(job: Export, file: Path) -> None:
    _write_petab(job.estimates, job.sbml(job.estimates.description.model), file)


def _write_petab(estimates: Estimates, sbml: str, path: Path) -> None:
    """The problem with the calibrated model, and the estimates as nominal values."""
    write_petab(replace(estimates.description, model=Model(sbml, path.name)), path, estimates.parameters)
    solver, (_, rtol, atol) = estimates.solver, estimates.problem.settings
    engine = "roadrunner" if solver.on_roadrunner else "batch"
    reloaded = Problem(read_petab(path), engine, rtol or solver.tolerances.rtol, atol)
    check_predictions(estimates, reloaded.predict(reloaded.nominal), solver.predictions(solver.fitted))
    if not estimates.problem.likelihood.integrates_widths:  # which PEtab cannot state, as `write_petab` warns
        value, fitted = reloaded.log_likelihood(reloaded.nominal), solver.log_likelihood()
        if not np.isclose(value, fitted, rtol=1e-4, atol=0.01):
            raise Mismatch(f"its log-likelihood is {value:.8g}, and the fit's is {fitted:.8g}")


@file_format(".csv", ".tsv", options=("table",))
def _delimited(job: Export, file: Path) -> None:
    tables.write_delimited(job.estimates, file, job.options.table or "estimates")


file_format(".xlsx")(lambda job, file: tables.write_workbook(job.estimates, file))
file_format(".nc")(lambda job, file: tables.write_netcdf(job.estimates, file))
