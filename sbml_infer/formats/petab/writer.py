"""A `Description` as PEtab: version 1, which most tools read, unless the problem needs version 2."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.errors import Unsupported
from sbml_infer.formats.petab import portable
from sbml_infer.formats.petab.censoring import ELSEWHERE, censoring_columns
from sbml_infer.formats.petab.display import as_text, dataset_ids, visualization
from sbml_infer.formats.petab.experiments import v1_constants
from sbml_infer.formats.petab.formulas import formula_text
from sbml_infer.formats.petab.parameters import Row, needs_version_2, parameter_row
from sbml_infer.formats.petab.reader import FAMILIES
from sbml_infer.formats.petab.starts import with_distinct_starts
from sbml_infer.host import as_path
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import Expr, substitute, symbol, symbols
from sbml_infer.problem.censoring import is_censored
from sbml_infer.problem.description import Changes, Description, Observable
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.references import used_references
from sbml_infer.problem.sources import digest, staged

Tables = dict[str, pd.DataFrame]


def write_petab(
    description: Description, path: str | PathLike[str], nominal: Mapping[str, float] | None = None
) -> Path:
    """Write to a folder, or beside a YAML file, and return that file. `nominal` replaces the nominal values.

    What PEtab cannot express is a warning, and a comment in the YAML file.
    """
    if (path := as_path(path)).suffix.lower() not in (".yaml", ".yml"):
        path /= "problem.yaml"
    if nominal is not None:
        moved = (replace(p, nominal=float(nominal[p.id])) for p in description.parameters)
        description = replace(description, parameters=tuple(moved))
    if description.population:
        raise not_for_individuals("PEtab", "Export SBML or an archive instead.")
    if used_references(description):
        raise Unsupported(
            "PEtab cannot divide a simulation by its value elsewhere, as relative_to does. "
            "Export SBML or an archive instead, or estimate scale factors with scale_per."
        )
    lost = [ELSEWHERE] * bool(is_censored(description.measurements).any())
    for name, observable in description.observables.items():
        if observable.family.integrates_width:
            lost.append(
                f"PEtab has no noise like {observable.family}. Each series gets an estimated SD instead."
            )
            description = portable.with_sd_for_each_series(description)
            break
        if observable.family not in FAMILIES:
            raise Unsupported(
                f"PEtab has no {observable.family.name} noise, which '{name}' has. Export SBML instead."
            )
    description = portable.with_table_parameters(with_distinct_starts(description).with_clock_switch())

    recomputed = set(v1_constants(description.model))
    pairs = {
        label: _v1_pair(description, periods, recomputed)
        for label, periods in description.experiments.items()
    }
    version = (
        2 if None in pairs.values() or any(needs_version_2(p.prior) for p in description.parameters) else 1
    )
    if version == 2 and ((shown := description.display).charts or shown.experiments):
        lost.append("PEtab 2 has no visualization table and no names of conditions, so they are left out.")
        description = replace(description, display=replace(shown, charts=()))
    ids = portable.ids_beside(description)
    tables, columns = (
        _v1_conditions(description, pairs, ids) if version == 1 else _v2_conditions(description, ids)
    )
    tables |= _observations(description, columns, version, ids)
    tables["parameter"] = _parameters(description, version, lost)

    names = {kind: f"{path.stem}_{kind}s.tsv" for kind in tables}
    files = {
        names[kind]: table.to_csv(sep="\t", index=False, lineterminator="\n")
        for kind, table in tables.items()
    }
    files[f"{path.stem}_model.xml"] = description.model.sbml
    # By these digests, a later export knows which files it may replace.
    listed = [f"#   {digest(text.encode())}\n" for text in files.values()]
    config = _config(names, f"{path.stem}_model.xml", version)
    files[path.name] = "".join(
        [*(f"# {line}\n" for line in lost), config, "# SHA-256 of these files:\n", *listed]
    )
    with staged(path, [description]) as draft:
        for name, text in files.items():
            draft.with_name(name).write_bytes(text.encode())
    for line in lost:
        warnings.warn(line, stacklevel=3)
    return path


def _config(tables: dict[str, str], model: str, version: int) -> str:
    import yaml

    listed: dict[str, Any] = {f"{kind}_files": [name] for kind, name in tables.items()}
    if version == 1:
        config = {"format_version": 1, "parameter_file": listed.pop("parameter_files")[0]}
        config["problems"] = [{"sbml_files": [model], **listed}]
    else:
        config = {
            "format_version": "2.0.0",
            "model_files": {"model": {"location": model, "language": "sbml"}},
        }
        config |= listed
    return yaml.safe_dump(config, sort_keys=False)


def _named(kind: str, title: str | None) -> Row:
    return {f"{kind}Name": as_text(title)} if title else {}


def _v1_pair(
    description: Description, periods: tuple[Period, ...], recomputed: set[str]
) -> tuple[Changes | None, Changes] | None:
    """The conditions of equilibration and of simulation, if two such say what the periods say."""
    given = {name: symbol(name) for name in description.given_ids}

    def cells(changes: Mapping[str, Expr]) -> Changes:
        return {name: value for name, value in changes.items() if value.op == "number" or value.name in given}

    first = periods[0].changes
    if cells(first) != first or [period.start for period in periods] not in ([0], [-math.inf, 0]):
        return None
    if len(periods) == 1:
        return None, cells(first)
    equations = description.model.equations
    second = cells({name: first[name] for name in first if name in recomputed} | dict(periods[1].changes))
    meant = {
        name: value for name, value in equations.at_start(given | dict(first)).items() if name in recomputed
    }
    read = equations.at_start(given | second)
    meant |= periods[1].changes
    same = all(
        value is (read[name] if name in recomputed else second.get(name)) for name, value in meant.items()
    )
    return (cells(first), second) if same else None


def _v1_conditions(description: Description, pairs: dict[str, Any], ids: Ids) -> tuple[Tables, pd.DataFrame]:
    """The table, and the columns of the measurement table that refer to it."""
    rows: list[Row] = []
    resting: dict[frozenset, str] = {}
    references = {}

    def add(label: str, changes: Changes, title: str | None = None) -> str:
        cells = {target: formula_text(value) for target, value in changes.items()}
        rows.append(
            {"conditionId": (name := ids.new(label, "condition")), **_named("condition", title), **cells}
        )
        return name

    for label, (before, during) in pairs.items():
        title = description.display.experiments.get(label)
        references[label] = {"simulationConditionId": add(label.rpartition(":")[2], during, title)}
        if before is not None:
            if (key := frozenset(before.items())) not in resting:
                resting[key] = add("resting", before)
            references[label]["preequilibrationConditionId"] = resting[key]
    columns = pd.DataFrame(references).T.loc[description.measurements["experiment"]]
    return {"condition": pd.DataFrame(rows)}, columns


def _v2_conditions(description: Description, ids: Ids) -> tuple[Tables, pd.DataFrame]:
    conditions, experiments, names = [], [], {}
    for label, periods in description.experiments.items():
        names[label] = ids.new(label, "experiment")
        for index, period in enumerate(periods):
            name = ids.new(f"{label}_period{index}", "condition") if period.changes else ""
            experiments.append((names[label], period.start, name))
            conditions += [(name, target, formula_text(value)) for target, value in period.changes.items()]
    tables = {
        "condition": pd.DataFrame(conditions, columns=["conditionId", "targetId", "targetValue"]),
        "experiment": pd.DataFrame(experiments, columns=["experimentId", "time", "conditionId"]),
    }
    return tables, description.measurements["experiment"].map(names).to_frame("experimentId")


def _observations(description: Description, columns: pd.DataFrame, version: int, ids: Ids) -> Tables:
    points = description.measurements.reset_index(drop=True)
    rows, parts = [], []
    for label, own in points.groupby("observable", sort=False):
        observable = description.observables[label]
        variants = own.groupby(portable.variants(observable, own))
        for count, (_, members) in enumerate(variants, 1):
            row, used = _observable_row(
                ids.new(f"{label}_{count}" if variants.ngroups > 1 else str(label), "obs"),
                observable,
                version,
            )
            rows.append(row | _named("observable", description.display.observables.get(str(label))))
            part = pd.DataFrame({"observableId": row["observableId"]}, members.index)
            for kind, positions in used.items():
                cells = members[[f"override_{position}" for position in positions]].to_numpy()
                part[f"{kind}Parameters"] = [";".join(map(str, overrides)) for overrides in cells]
            parts.append(part)
    table = pd.concat(parts).sort_index().join(columns.reset_index(drop=True))
    table = table.assign(time=points["time"], measurement=points["value"])
    table["datasetId"] = dataset_ids(description).to_numpy()
    charts = visualization(description, table)
    tables = {"observable": pd.DataFrame(rows), "measurement": table.join(censoring_columns(points))}
    return tables | ({"visualization": charts} if len(charts) else {})


def _observable_row(name: str, observable: Observable, version: int) -> tuple[Row, dict[str, list[int]]]:
    """The row, and the positions of the overrides that its formula and its noise take."""
    row: Row = {"observableId": name}
    expressions = {"observable": observable.formula, "noise": observable.noise}
    if version == 1:
        row |= {
            "observableTransformation": observable.transformation,
            "noiseDistribution": observable.family.name,
        }
    else:
        row["noiseDistribution"] = "log-" * (observable.transformation != "lin") + observable.family.name
        if observable.transformation == "log10":
            expressions["noise"] *= math.log(10)
    used = {}
    for kind, expression in expressions.items():
        mentioned = symbols(expression)
        used[kind] = [i for i, placeholder in enumerate(observable.placeholders) if placeholder in mentioned]
        renamed = {
            symbol(observable.placeholders[i]): symbol(f"{kind}Parameter{count}_{name}")
            for count, i in enumerate(used[kind], 1)
        }
        row[f"{kind}Formula"] = formula_text(substitute([expression], renamed)[0])
        if version == 2:
            row[f"{kind}Placeholders"] = ";".join(symbols(*renamed.values()))
    return row, used


def _parameters(description: Description, version: int, lost: list[str]) -> pd.DataFrame:
    rows = []
    for parameter in description.parameters:
        row, line = parameter_row(parameter, version)
        rows.append(row)
        lost += [line] * bool(line)
    for name, value in description.fixed.items():
        own = {"estimate": 0, "parameterScale": "lin"} if version == 1 else {"estimate": "false"}
        rows.append({"parameterId": name, "nominalValue": value, **own})
    scale = ["parameterScale"] * (version == 1)
    required = ["parameterId", *scale, "lowerBound", "upperBound", "nominalValue", "estimate"]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*required, *(key for row in rows for key in row)])))
