"""COMBINE archives: the calibrated model, and each experiment ready to run, with what it should give."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.formats.export.check import check_validity
from sbml_infer.formats.export.conditions import condition_models
from sbml_infer.formats.export.courses import Course, Expected
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import nest
from sbml_infer.formats.export.sedml import Files, sedml
from sbml_infer.formats.export.solver import Mismatch, Solver
from sbml_infer.model.expression import symbol
from sbml_infer.model.model import Model

SPECIFICATIONS = "http://identifiers.org/combine.specifications"
FORMATS = {
    ".xml": f"{SPECIFICATIONS}/sbml",
    ".sedml": f"{SPECIFICATIONS}/sed-ml",
    ".csv": "http://purl.org/NET/mediatypes/text/csv",
    ".tsv": "http://purl.org/NET/mediatypes/text/tab-separated-values",
    ".yaml": "http://purl.org/NET/mediatypes/application/yaml",
    ".html": "http://purl.org/NET/mediatypes/text/html",
}


def experiment_files(
    estimates: Estimates, model: Model, expected: list[Expected], warnings: list[str]
) -> dict[str, str]:
    """By name. Each experiment has its own SED-ML, because COPASI takes one task from a file."""
    contents: dict[str, str] = {}
    texts = condition_models(estimates, model, [curves.course for curves in expected], warnings)
    for curves, text in zip(expected, texts, strict=True):
        if not contents:  # they differ in little but values, and validation is slow
            check_validity(text, model)
        _check(text, curves, estimates.solver)
        files = Files.of(curves.course)
        contents[files.model] = text
        contents[files.sedml] = sedml(curves.course, estimates.solver)
        contents[files.expected] = curves.table.to_csv(lineterminator="\n")
        contents[files.measured] = _measured(curves.course).to_csv(na_rep="NaN", lineterminator="\n")
    return contents


def write_archive(path: Path, contents: Mapping[str, str]) -> None:
    """No file is the master, so tools that can run several SED-ML files run them all."""
    entries = {".": f"{SPECIFICATIONS}/omex", "./manifest.xml": f"{SPECIFICATIONS}/omex-manifest"}
    entries |= {f"./{name}": FORMATS[Path(name).suffix] for name in contents}
    lines = [f'<content location="{location}" format="{kind}"/>' for location, kind in entries.items()]
    lines = nest("omexManifest", lines, f'xmlns="{SPECIFICATIONS}/omex-manifest"')
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("manifest.xml", "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *lines, ""]))
        for name, text in contents.items():
            archive.writestr(name, text)


def _check(text: str, expected: Expected, solver: Solver) -> None:
    course = expected.course
    experiment = Experiment((Period(course.times[0]),), course.times)
    task = Task(Model(text, course.title), (), (experiment,), tuple(symbol(c.id) for c in course.curves))
    errors = expected.errors(solver.solve(task))
    if errors.max() > solver.allowed_error:
        curve = course.curves[int(np.argmax(errors))]
        raise Mismatch(f"'{curve.title}' in '{course.title}' is off by {errors.max():.2g} of its peak")


def _measured(course: Course) -> pd.DataFrame:
    """A row for each measurement, so that replicates stay."""
    return pd.concat([curve.measured.to_frame(curve.id) for curve in course.curves]).sort_index(kind="stable")
