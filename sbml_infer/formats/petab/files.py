"""The files that a PEtab YAML file names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, Unsupported
from sbml_infer.formats.sheets.grids import read_sheet
from sbml_infer.formats.sheets.numbers import is_number, read_numbers
from sbml_infer.formats.sheets.sheet import Sheet, plain
from sbml_infer.model.model import Model

MAX_BYTES = 1_000_000
MAX_ALIASES = 20
_TABLES = ("parameter", "observable", "measurement", "condition", "experiment", "mapping")
_NUMBERS_OR_IDS = ("time", "measurement", "observableParameters", "noiseParameters", "noiseFormula")
# PEtab's names for columns, by their plain spelling.
_COLUMNS = {
    plain(name): name
    for names in (
        "parameterId parameterName parameterScale lowerBound upperBound estimate nominalValue",
        "initializationPriorType initializationPriorParameters objectivePriorType objectivePriorParameters",
        "priorDistribution priorParameters",
        "observableId observableName observableFormula observableTransformation observablePlaceholders",
        "noiseFormula noiseDistribution noisePlaceholders",
        "preequilibrationConditionId simulationConditionId experimentId measurement time",
        "observableParameters noiseParameters datasetId replicateId measurementType censoringBounds",
        "conditionId conditionName targetId targetValue petabEntityId modelEntityId",
    )
    for name in names.split()
}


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
        {"extensions": {"type": ["object", "null"], "additionalProperties": {"type": "object"}}},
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
        models = listed["sbml_files"]
    else:
        listed = {f"{table}_files": _listed([config], f"{table}_files") for table in _TABLES}
        models = [entry["location"] for entry in config["model_files"].values()]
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
    sheets = [_read_table(path, listed[f"{table}_files"], table) for table in _TABLES]
    tables = (_locate(path, name) for table in _TABLES for name in listed[f"{table}_files"])
    paths = (path, *tables)
    name = config.get("id") or (path.resolve().parent.name if path.stem == "problem" else path.stem)
    model = Model.load(_locate(path, models[0]))
    return Files(name, paths, version, model, *sheets)


def _read_config(path: Path) -> tuple[dict[str, Any], int]:
    import yaml
    from jsonschema import ValidationError, validate

    try:
        content = path.read_bytes()
        # Aliases of aliases grow exponentially once anything walks through them.
        if (
            len(content) > MAX_BYTES
            or sum(isinstance(x, yaml.AliasToken) for x in yaml.scan(content)) > MAX_ALIASES
        ):
            raise Error(f"{path.name} is over the limit of {MAX_BYTES:,} bytes or {MAX_ALIASES} aliases.")
        config = yaml.safe_load(content)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise Error(f"{path.name} is not a PEtab YAML file: {error}") from None
    if not isinstance(config, dict) or "format_version" not in config:
        raise Error(f"{path.name} is not a PEtab YAML file: it has no 'format_version'.")
    major = str(config["format_version"]).split(".")[0]
    if major not in ("1", "2"):
        raise Unsupported(f"{path.name} is PEtab version {config['format_version']}. Use version 1 or 2.")
    try:
        validate(config, _LAYOUTS[major])
    except ValidationError as error:
        where = "".join(f"{step}: " for step in error.absolute_path)
        raise Error(f"{path.name} is not valid PEtab: {where}{error.message}.") from None
    return config, int(major)


def _listed(sections: list[dict[str, Any]], key: str) -> list[str]:
    return list(dict.fromkeys(name for section in sections for name in as_list(section.get(key) or ())))


def _locate(path: Path, name: str) -> Path:
    if "://" in name:
        raise Error(f"{path.name} names the URL {name}, and URLs are never opened. Name a local copy.")
    if not (file := path.parent / name).is_file():
        raise Error(f"{path.name} names the file {name}, which is not in {path.parent.resolve()}.")
    return file


def _read_table(path: Path, names: list[str], kind: str) -> Sheet:
    if not names:
        return Sheet(f"The {kind} table of {path.name}", pd.DataFrame())
    sheets = [
        _as_text(read_sheet(_locate(path, name), lambda text: plain(text) in _COLUMNS)) for name in names
    ]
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


def _as_text(sheet: Sheet) -> Sheet:
    """With PEtab's spelling of its own columns: an optional one that went unseen would change the problem."""
    columns: dict[str, Any] = {}
    for column, header in sheet.headers.items():
        name = _COLUMNS.get(plain(header), header or column)
        if name in columns:
            raise Error(f"{sheet.name} has the column '{name}' twice. Keep one.")
        columns[name] = sheet.labels(column)
    return Sheet(
        sheet.name, pd.DataFrame(columns, sheet.cells.index, dtype=object), separator=sheet.separator
    )
