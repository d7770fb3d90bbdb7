"""Estimates, draws and fitted values as CSV, TSV, workbooks and netCDF."""

from pathlib import Path

import numpy as np
import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import printable
from sbml_infer.formats.export.solver import Mismatch
from sbml_infer.formats.sheets.sheet import delimited
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.methods.individuals.sampler import PopulationPosteriorRecord
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.selection.choice import ChoiceRecord

SHEET_ROWS, SHEET_COLUMNS = 2**20 - 1, 2**14  # the most that Excel opens
_POPULATIONS = (PopulationFitRecord, PopulationPosteriorRecord)


def table_names(estimates: Estimates) -> list[str]:
    names = ["estimates", *["draws"] * (estimates.draws is not None), *["measurements"] * estimates.has_model]
    return names + ["individuals"] * isinstance(estimates.record, _POPULATIONS)


def table(estimates: Estimates, name: str) -> pd.DataFrame:
    if name not in table_names(estimates):
        raise unknown(name, table_names(estimates), "a table of this result")
    if name == "estimates":
        return estimates.table.dropna(axis=1, how="all").reset_index()
    if name == "draws":
        if (posterior := _posterior(estimates)) is None:
            return pd.DataFrame(estimates.draws, columns=estimates.space.ids)
        places = [f".{x}" if x in estimates.space.ids else x for x in posterior.draws.index.names]
        return posterior.draws.reset_index(names=places)
    if isinstance(estimates.record, _POPULATIONS) and name == "individuals":
        return estimates.record.individuals.reset_index()
    points, problem = estimates.description.measurements, estimates.problem
    censored = problem.likelihood.censored
    ranges = {end: points[end].where(censored) for end in ("lower", "upper") if censored.any()}
    found = points[["observable", "experiment", "series", "time"]].assign(
        measured=np.where(censored, np.nan, problem.measured),
        **ranges,
        fitted=problem.predict(estimates.best),
        residual=problem.residuals(estimates.best),
    )
    if not isinstance(estimates.record, _POPULATIONS):
        return found
    cohort = problem.cohort
    predicted, noise = cohort.moments(estimates.best[None], estimates.record.likeliest_effects[None])
    return found.assign(
        fitted=predicted[0],
        residual=problem.likelihood.residuals(predicted, noise)[0],
        individual=np.array(cohort.names)[cohort.individual],
        typical=found["fitted"],
    )


def write_delimited(estimates: Estimates, path: Path, name: str) -> None:
    frame, separator = table(estimates, name), "\t" if path.suffix.lower() == ".tsv" else ","
    path.write_text(delimited(frame, separator), encoding="utf-8")
    _check(frame, pd.read_csv(path, sep=separator, dtype=object))


def write_workbook(estimates: Estimates, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    sheets = {name: table(estimates, name) for name in table_names(estimates)}
    sheets["about"] = pd.DataFrame({"about": estimates.provenance})
    for name, frame in sheets.items():
        if len(frame) > SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
            raise Error(f"The {name} do not fit in a worksheet. Export them to .csv, with table='{name}'.")
    book = Workbook(write_only=True)

    def cell(value: object) -> object:
        if isinstance(value, float) and not np.isinf(value):
            return None if np.isnan(value) else value
        if isinstance(value, int):
            return value
        text = WriteOnlyCell(book.worksheets[-1], printable(str(value)))
        text.data_type = "s"  # also when it starts with "="
        return text

    for name, frame in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for row in (frame.columns, *frame.itertuples(index=False)):
            sheet.append([cell(value) for value in row])
    book.save(path)
    _check(sheets["estimates"], pd.read_excel(path, "estimates"))


def write_netcdf(estimates: Estimates, path: Path) -> None:
    import xarray

    if (posterior := _posterior(estimates)) is None:
        raise Error(
            "A .nc file holds a posterior, as `sample` gives it. Export this result to .csv or .xlsx."
        )
    tree = posterior.to_arviz()
    tree.attrs["about"] = printable("\n".join(estimates.provenance))
    # Through memory, because HDF5 fails on a file that it cannot lock.
    path.write_bytes(content := tree.to_netcdf(engine="h5netcdf"))
    with xarray.open_dataset(content, group="posterior", engine="h5netcdf") as stored:
        _check(posterior.draws, stored.to_dataframe())


def _posterior(estimates: Estimates) -> PosteriorRecord | None:
    record = estimates.record.posterior if isinstance(estimates.record, ChoiceRecord) else estimates.record
    return record if isinstance(record, PosteriorRecord) else None


def _check(written: pd.DataFrame, read: pd.DataFrame) -> None:
    numeric = [i for i, kind in enumerate(written.dtypes) if pd.api.types.is_float_dtype(kind)]
    ours, theirs = (frame.iloc[:, numeric].to_numpy(float) for frame in (written, read))
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-15, atol=0, equal_nan=True):
        raise Mismatch("its numbers read back differently")
