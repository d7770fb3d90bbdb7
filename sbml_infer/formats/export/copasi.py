"""Runs an archive's SED-ML in COPASI, an independent simulator, and measures its error."""

from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.formats.export.courses import Course, Expected
from sbml_infer.formats.export.solver import Mismatch


def load_copasi() -> ModuleType:
    try:
        import COPASI
    except ImportError:
        raise Error("Verifying needs COPASI. Install it with: pip install 'sbml-infer[copasi]'") from None
    return COPASI


def errors_in_copasi(contents: dict[str, str], expected: list[Expected]) -> pd.DataFrame:
    """Each curve's largest error, as a share of its peak. `contents` holds the experiments' files."""
    rows = []
    with TemporaryDirectory() as folder:
        for name, text in contents.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        for curves in expected:
            course = curves.course
            errors = curves.errors(_run(Path(folder, course.file("sedml")), course))
            rows += [(course.title, curve.title, x) for curve, x in zip(course.curves, errors, strict=True)]
    return pd.DataFrame(rows, columns=["experiment", "curve", "error"])


def _run(sedml: Path, course: Course) -> Floats:
    copasi = load_copasi()
    copasi.CCopasiMessage.clearDeque()
    document = copasi.CRootContainer.addDatamodel()
    try:
        if document.importSEDML(str(sedml)):
            task = document.getTask("Time-Course")
            task.getProblem().setTimeSeriesRequested(True)
            if task.initializeRaw(copasi.CCopasiTask.OUTPUT_UI) and task.processRaw(True):
                return _read(task.getTimeSeries(), document, course)
    except copasi.CCopasiException:
        pass
    finally:
        copasi.CRootContainer.removeDatamodel(document)
    reason = " ".join(copasi.CCopasiMessage.getAllMessageText().split())[-300:]
    raise Mismatch(f"COPASI cannot run '{course.title}' ({reason})")


def _read(series: Any, document: Any, course: Course) -> Floats:
    columns = {series.getSBMLId(i, document): i for i in range(1, series.getNumVariables())}
    if series.getRecordedSteps() != len(course.times):
        raise Mismatch(f"COPASI stopped early in '{course.title}'")
    steps = range(len(course.times))
    return np.array([[series.getData(step, columns[curve.id]) for curve in course.curves] for step in steps])
