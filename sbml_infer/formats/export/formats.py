"""Chooses the format from the path, and writes and checks it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import catch_warnings

import pandas as pd

from sbml_infer.errors import Error, Unsupported, unknown
from sbml_infer.formats.export import tables
from sbml_infer.formats.export.antimony import calibrated_antimony, renamed_ids
from sbml_infer.formats.export.archive import experiment_files, write_archive
from sbml_infer.formats.export.check import check_model, check_validity
from sbml_infer.formats.export.copasi import errors_in_copasi, load_copasi
from sbml_infer.formats.export.courses import Course, Expected, courses, expect
from sbml_infer.formats.export.delays import Approximation, approximate, has_delay
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.petab import write_calibrated_petab
from sbml_infer.formats.export.sbml import calibrated_sbml
from sbml_infer.formats.export.solver import Mismatch
from sbml_infer.formats.sheets.sheet import delimited
from sbml_infer.model.model import Model
from sbml_infer.problem.sources import staged
from sbml_infer.results.result import Result

COPASI_ERROR = 1e-3  # the most that COPASI may differ by, as a share of a curve's peak


@dataclass(frozen=True)
class Options:
    uncertainty: bool = True  # each estimate's spread and prior
    approximate: float | None = None  # the error allowed to an ODE approximation of a delay model
    verify: str | None = None  # another simulator that must reproduce the curves
    table: str | None = None  # which one a CSV or TSV file holds


def export(result: Result, path: str | PathLike[str], **options: Any) -> Path:
    """Write `result` in the format that the path's ending names. See `Options` for the keywords."""
    job = Export(result, path, **options)
    job.write()
    for line in job.verification():
        print(line)
    return job.path


class Export:
    def __init__(self, result: Result, path: str | PathLike[str], **options: Any) -> None:
        self.path = Path(path).expanduser()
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
        self.options, self.estimates = Options(**options), Estimates(result)
        self.verified: pd.DataFrame | None = None
        self._check_options()

    def write(self) -> None:
        problems = getattr(self.estimates.result, "problems", {}).values()
        sources = [problem.description for problem in problems if hasattr(problem, "description")]
        sources += [self.estimates.description] if self.estimates.has_model else []
        try:
            with staged(self.path, sources) as file:
                self._writer(self, file)
                if self.options.verify:
                    self._verify()
        except Mismatch as mismatch:
            raise Error(f"{self.path} was not written, because it failed its check: {mismatch}.") from None

    @property
    def warnings(self) -> list[str]:
        """What an approximation is, and how good."""
        return self._runnable.warnings if self.options.approximate else []

    def advice(self) -> list[str]:
        is_runnable = "approximate" in FORMATS[self.path.suffix.lower()][1]
        if is_runnable and has_delay(self._runnable.model):
            return ["RoadRunner and COPASI cannot solve its delays. For them, add --approximate 0.001."]
        return []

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
    def _runnable(self) -> Approximation:
        if self.options.approximate:
            return approximate(self.estimates, self._courses, self.options.approximate)
        return Approximation(self.estimates.description.model, [])

    @cached_property
    def _expected(self) -> list[Expected]:
        return expect(self.estimates, self._runnable.model, self._courses)

    @cached_property
    def _experiments(self) -> dict[str, str]:
        return experiment_files(self.estimates, self._runnable.model, self._expected, self.warnings)

    def _sbml(self, model: Model, warnings: list[str]) -> str:
        text = calibrated_sbml(self.estimates, model, self.options.uncertainty, warnings)
        check_validity(text, model)
        check_model(self.estimates, Model(text, self.path.name), model)
        return text

    def _verify(self) -> None:
        self.verified = errors_in_copasi(self._experiments, self._expected)
        worst = self.verified.loc[self.verified["error"].idxmax()]
        if worst["error"] > COPASI_ERROR:
            raise Mismatch(
                f"in COPASI, '{worst['curve']}' in '{worst['experiment']}' is off by {worst['error']:.2g} of "
                "its peak. Without 'verify' it is checked on RoadRunner alone"
            )

    def _write_sbml(self, file: Path) -> None:
        file.write_bytes(self._sbml(self._runnable.model, self.warnings).encode())

    def _write_antimony(self, file: Path) -> None:
        model = self._runnable.model
        text = calibrated_antimony(self.estimates, model, self.options.uncertainty, self.warnings)
        file.write_bytes(text.encode())
        try:
            reloaded = Model.load(file)
            check_model(self.estimates, reloaded, model, renamed_ids(model, reloaded))
        except Error as error:
            fault = str(error).splitlines()[0].rstrip(".")
            raise Mismatch(
                f"{fault}. Antimony cannot state every SBML model: export this one to .xml"
            ) from None

    def _write_petab(self, file: Path) -> None:
        write_calibrated_petab(self.estimates, self._sbml(self.estimates.description.model, []), file)

    def _write_archive(self, file: Path) -> None:
        contents = {"model.xml": self._sbml(self.estimates.description.model, [])}
        if self.options.approximate:
            contents["ode_approximation.xml"] = self._sbml(self._runnable.model, self.warnings)
        contents |= self._experiments
        for name in tables.table_names(self.estimates):
            contents[f"{name}.csv"] = delimited(tables.table(self.estimates, name))
        contents |= self._petab_files(contents["model.xml"])
        report = self.estimates.result.report(file.with_name("report.html"))
        contents[report.name] = report.read_text(encoding="utf-8")
        report.unlink()
        write_archive(file, contents)

    def _petab_files(self, sbml: str) -> dict[str, str]:
        """They state the likelihood, which SED-ML cannot. What PEtab cannot state is noted in them."""
        with TemporaryDirectory() as folder, catch_warnings(action="ignore"), suppress(Unsupported):
            write_calibrated_petab(self.estimates, sbml, Path(folder, "problem.yaml"))
            return {f"petab/{file.name}": file.read_text("utf-8") for file in sorted(Path(folder).iterdir())}
        return {}

    def _write_delimited(self, file: Path) -> None:
        tables.write_delimited(self.estimates, file, self.options.table or "estimates")

    def _write_workbook(self, file: Path) -> None:
        tables.write_workbook(self.estimates, file)

    def _write_netcdf(self, file: Path) -> None:
        tables.write_netcdf(self.estimates, file)


_RUNNABLE = ("uncertainty", "approximate", "verify")
# By ending: the writer, and the options that it takes.
FORMATS: dict[str, tuple[Callable[[Export, Path], None], tuple[str, ...]]] = {
    **dict.fromkeys([".xml", ".sbml"], (Export._write_sbml, _RUNNABLE)),
    ".ant": (Export._write_antimony, ("uncertainty", "approximate")),
    ".omex": (Export._write_archive, _RUNNABLE),
    **dict.fromkeys([".yaml", ".yml"], (Export._write_petab, ("uncertainty",))),
    **dict.fromkeys([".csv", ".tsv"], (Export._write_delimited, ("table",))),
    ".xlsx": (Export._write_workbook, ()),
    ".nc": (Export._write_netcdf, ()),
}
