"""The files that a PEtab YAML file names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, Unsupported
from sbml_infer.formats.sheets.files import read_sheet
from sbml_infer.formats.sheets.numbers import is_number, read_numbers
from sbml_infer.formats.sheets.sheet import Sheet, plain
from sbml_infer.model.model import Model

MAX_BYTES = 1_000_000
MAX_ALIASES = 20
_TABLES = ("parameter", "observable", "measurement", "condition", "experiment", "mapping")
_NUMBERS_OR_IDS = ("time", "measurement", "observableParameters", "noiseParameters", "noiseFormula")
# PEtab's columns in each table: those that must be filled, and those that may be blank.
_COLUMNS = {
    "parameter": (
        "parameterId estimate parameterScale",
        "parameterName lowerBound upperBound nominalValue initializationPriorType priorDistribution "
        "initializationPriorParameters objectivePriorType objectivePriorParameters priorParameters",
    ),
    "observable": (
        "observableId observableFormula noiseFormula",
        "observableName observableTransformation observablePlaceholders noiseDistribution noisePlaceholders",
    ),
    "measurement": (
        "observableId simulationConditionId measurement time",
        "preequilibrationConditionId experimentId observableParameters noiseParameters datasetId replicateId "
        "measurementType censoringBounds",
    ),
    "condition": ("conditionId targetId targetValue", "conditionName"),
    "experiment": ("experimentId time", "conditionId"),
    "mapping": ("petabEntityId", "modelEntityId"),
    "visualization": (
        "plotId",
        "plotName plotTypeSimulation plotTypeData datasetId xValues xOffset xLabel xScale "
        "yValues yOffset yLabel yScale legendEntry",
    ),
}
_LABELS = ("parameterName", "observableName", "conditionName", "datasetId", "replicateId")
# What the petab library, through pandas, takes for a blank.
_BLANKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-NaN", "-nan", "NULL", "null", "None")
# Columns that would change the problem, but that this version does not have in this table, and their place.
_MISPLACED = {
    (version, kind, column): place
    for versions, kind, columns, place in (
        ([1], "parameter", "priorType priorDistribution", "objectivePriorType"),
        ([2], "parameter", "priorType objectivePriorType", "priorDistribution"),
        ([2], "measurement", "preequilibrationConditionId simulationConditionId", "the experiment table"),
        ([1, 2], "observable", "measurementType censoringBounds", "the measurement table"),
    )
    for version in versions
    for column in columns.split()
}
# Columns of the observable table that early problems repeat for each measurement, and what a blank means.
_REPEATED = {"observableTransformation": "lin", "noiseDistribution": "normal", "noiseFormula": ""}


def _section(required: dict[str, Any], optional: dict[str, Any], others: Any = True) -> dict[str, Any]:
    """The JSON schema of a mapping, from the schemas of its entries."""
    entries = {"properties": required | optional, "additionalProperties": others}
    return {"type": "object", "required": list(required), **entries}


def _file_lists(*kinds: str) -> dict[str, Any]:
    return {f"{kind}_files": {"type": "array", "items": _TEXT} for kind in kinds}


# What the YAML file of each version holds. Version 2 allows no other key, so a misspelt one is noticed.
_TEXT = {"type": "string"}
_PROBLEM = _section(_file_lists("sbml", "observable", "measurement", "condition"), {})
_MODELS = _section({}, {}, _section({"location": _TEXT, "language": _TEXT}, {}))
_EXTENSIONS = _section({}, {}, _section({"version": _TEXT, "required": {"type": "boolean"}}, {}))
_LAYOUTS = {
    "1": _section(
        {
            "parameter_file": {"type": ["string", "array"], "items": _TEXT},
            "problems": {"type": "array", "items": _PROBLEM},
        },
        {"extensions": {"type": "object", "additionalProperties": {"type": "object"}}},
    ),
    "2": _section(
        {"model_files": _MODELS, **_file_lists("parameter", "observable", "measurement")},
        {"format_version": {}, "id": _TEXT, "extensions": _EXTENSIONS}
        | _file_lists("condition", "experiment", "mapping"),
        others=False,
    ),
}


@dataclass(frozen=True)
class Files:
    name: str
    paths: tuple[Path, ...]
    version: int
    model: Model
    visualization: tuple[str, ...]  # the names of its files
    parameters: Sheet
    observables: Sheet
    measurements: Sheet
    conditions: Sheet
    experiments: Sheet
    mapping: Sheet


def read_files(path: Path) -> Files:
    if path.suffix.lower() in (".omex", ".zip"):
        raise Error(
            f"{path.name} is an archive. Unzip it, and name its YAML file, such as petab/problem.yaml."
        )
    config, version = _read_config(path)
    if version == 1:
        problems = config["problems"]
        listed = {key: _listed(problems, key) for key in ("sbml_files", *(f"{t}_files" for t in _TABLES))}
        listed["parameter_files"] = _listed([config], "parameter_file")
        models, drawn = listed["sbml_files"], _listed(problems, "visualization_files")
    else:
        listed = {f"{table}_files": _listed([config], f"{table}_files") for table in _TABLES}
        models, drawn = [entry["location"] for entry in config["model_files"].values()], []
        for entry in config["model_files"].values():
            if entry["language"] not in ("sbml", "antimony"):
                raise Unsupported(
                    f"{path.name}: models in '{entry['language']}' are not supported. Use SBML."
                )
    if len(models) != 1:
        raise Unsupported(f"{path.name} names {len(models)} models. A problem must have exactly one.")
    for name, extension in (config.get("extensions") or {}).items():
        if extension.get("required", True):
            raise Unsupported(f"{path.name} needs the PEtab extension '{name}', which is not supported.")
    sheets = [_read_table(path, listed[f"{table}_files"], table, version) for table in _TABLES]
    tables = (locate(path, name) for table in _TABLES for name in listed[f"{table}_files"])
    paths = (path, *tables)
    name = config.get("id") or (path.resolve().parent.name if path.stem == "problem" else path.stem)
    model = Model.load(locate(path, models[0]))
    files = Files(name, paths, version, model, tuple(drawn), *sheets)
    _refuse_contradictions(files)
    return files


def read_visualization(files: Files) -> Sheet:
    return _read_table(files.paths[0], list(files.visualization), "visualization", files.version)


def _refuse_contradictions(files: Files) -> None:
    measurements, observables = files.measurements, files.observables
    for column, default in _REPEATED.items():
        stated = dict(zip(observables["observableId"], observables[column].replace("", default), strict=True))
        cells, meant = measurements[column], measurements["observableId"].map(stated)
        why = f"is {{}}, but version {files.version} states that in the observable table. Move it there."
        measurements.refuse((cells != "") & meant.notna() & (cells != meant), column, why)


def read_yaml(path: Path) -> Any:
    import yaml

    try:
        content = path.read_bytes()
        # Aliases of aliases grow exponentially once anything walks through them.
        if (
            len(content) > MAX_BYTES
            or sum(isinstance(x, yaml.AliasToken) for x in yaml.scan(content)) > MAX_ALIASES
        ):
            raise Error(f"{path.name} is over the limit of {MAX_BYTES:,} bytes or {MAX_ALIASES} aliases.")
        return yaml.safe_load(content)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise Error(f"{path.name} is not a PEtab YAML file: {error}") from None


def _read_config(path: Path) -> tuple[dict[str, Any], int]:
    from jsonschema import ValidationError, validate

    config = read_yaml(path)
    if not isinstance(config, dict) or "format_version" not in config:
        raise Error(f"{path.name} is not a PEtab YAML file: it has no 'format_version'.")
    major = str(config["format_version"]).split(".")[0]
    if major not in ("1", "2"):
        raise Unsupported(f"{path.name} is PEtab version {config['format_version']}. Use version 1 or 2.")
    config = _without_nulls(config)
    try:
        validate(config, _LAYOUTS[major])
    except ValidationError as error:
        where = "".join(f"{step}: " for step in error.absolute_path)
        raise Error(f"{path.name} is not valid PEtab: {where}{error.message}.") from None
    return config, int(major)


def _without_nulls(config: dict[str, Any]) -> dict[str, Any]:
    """An entry that is null, as R and Julia write an empty list, is one that is left out."""
    if isinstance(problems := config.get("problems"), list):
        config = config | {"problems": [_without_nulls(x) if isinstance(x, dict) else x for x in problems]}
    return {key: value for key, value in config.items() if value is not None}


def _listed(sections: list[dict[str, Any]], key: str) -> list[str]:
    return list(dict.fromkeys(str(name) for section in sections for name in as_list(section.get(key) or ())))


def locate(path: Path, name: str) -> Path:
    if "://" in name:
        raise Error(f"{path.name} names the URL {name}, and URLs are never opened. Name a local copy.")
    if not (file := path.parent / name).is_file():
        raise Error(f"{path.name} names the file {name}, which is not in {path.parent.resolve()}.")
    return file


def _read_table(path: Path, names: list[str], kind: str, version: int) -> Sheet:
    if not names:
        return Sheet(f"The {kind} table of {path.name}", pd.DataFrame())
    known = {plain(name) for name in " ".join(_COLUMNS[kind]).split()}
    sheets = [read_sheet(locate(path, name), lambda text: plain(text) in known) for name in names]
    sheets = [_as_text(sheet, kind, version) for sheet in sheets]
    cells = pd.concat([sheet.cells for sheet in sheets]).fillna("")
    sheet = Sheet(", ".join(names), cells, separator=sheets[0].separator)
    mixed = [
        c for c in cells if c in _NUMBERS_OR_IDS or (kind == "condition" and not c.endswith(("Id", "Name")))
    ]
    return _with_decimal_points(sheet, mixed)


def _with_decimal_points(sheet: Sheet, columns: list[str]) -> Sheet:
    """A spreadsheet program may have written commas into the numbers that stand among ids and formulas."""
    cells = sheet.cells[columns]
    if not any("," in cell and is_number(cell) for cell in pd.unique(cells.to_numpy().ravel())):
        return sheet
    are_numbers = cells.map(is_number)
    numbers = read_numbers(replace(sheet, cells=cells.where(are_numbers, "")), columns)
    texts = {c: cells[c].mask(are_numbers[c], list(map(repr, numbers[c].tolist()))) for c in columns}
    return replace(sheet, cells=sheet.cells.assign(**texts))


def _as_text(sheet: Sheet, kind: str, version: int) -> Sheet:
    """The cells as text, under PEtab's spelling of its own columns."""
    required, optional = (names.split() for names in _COLUMNS[kind])
    headers = {*sheet.headers.values()}
    absent = {plain(name): name for name in (*required, *optional) if name not in headers}
    if kind == "condition" and version == 1:  # its other columns are ids, in which case matters
        absent = {key: name for key, name in absent.items() if name.startswith("condition")}
    # If a required column is misspelt, then no other tool reads the table, and it has one meaning.
    is_respelt = kind == "visualization" or any(absent.get(plain(header)) in required for header in headers)
    columns: dict[str, Any] = {}
    for column, header in sheet.headers.items():
        name, cells = absent.get(plain(header), header or column), sheet.labels(column)
        if name in columns:
            raise Error(f"{sheet.name} has the column '{name}' twice. Keep one.")
        columns[name] = cells if name in required else np.where(np.isin(cells, _BLANKS), "", cells)
        if header and name != header and not is_respelt and name not in _LABELS:
            why = f"is {{}}, which other tools would not see. Head it '{name}', or delete it."
            sheet.refuse(columns[name] != "", column, why)
    text = Sheet(
        sheet.name, pd.DataFrame(columns, sheet.cells.index, dtype=object), separator=sheet.separator
    )
    for column in columns:
        if place := _MISPLACED.get((version, kind, column)):
            is_replaced = text["experimentId" if place == "the experiment table" else place] != ""
            why = f"is {{}}, but version {version} states that in {place}. Move it there."
            text.refuse((text[column] != "") & ~is_replaced, column, why)
    return text
