"""PEtab's names for conditions and observables, and its visualization table, read and written."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.petab.files import Files, read_visualization
from sbml_infer.formats.petab.formulas import NUMBER, Names
from sbml_infer.formats.sheets.sheet import Sheet, at
from sbml_infer.model.editing import Ids
from sbml_infer.problem.description import Description
from sbml_infer.problem.display import Chart, Display, Line

_CHOICES = {
    "plotTypeSimulation": ("LinePlot", "BarPlot", "ScatterPlot"),
    "plotTypeData": ("MeanAndSD", "MeanAndSEM", "replicate", "provided"),
    "xScale": ("lin", "log", "log10", "order"),
    "yScale": ("lin", "log", "log10"),
}
_TITLES = ("plotName", "xLabel", "yLabel")
_SCRIPTS = {
    "_": str.maketrans("0123456789+-aeijmnotx", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑᵢⱼₘₙₒₜₓ"),
    "^": str.maketrans("0123456789+-n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ"),
}


def with_display(description: Description, files: Files, names: Names) -> Description:
    """A faulty visualization table changes no likelihood, so it costs a note and not the problem."""
    named = _names(files.conditions, "condition") if files.version == 1 else {}
    conditions = dict(
        zip(description.measurements["experiment"], files.measurements["simulationConditionId"], strict=True)
    )
    display = Display(
        {label: named[own] for label, own in conditions.items() if own in named},
        _names(files.observables, "observable"),
        datasets=dict(zip(description.measurements["series"], files.measurements["datasetId"], strict=True)),
    )
    try:
        display = replace(display, charts=tuple(_charts(description, files, names)))
    except Error as error:
        note = f"Figures leave the visualization table aside. {error}"
        description = replace(description, notes=(*description.notes, note))
    return replace(description, display=display)


def _names(table: Sheet, kind: str) -> dict[str, str]:
    pairs = zip(table[f"{kind}Id"], table[f"{kind}Name"], strict=True)
    return {own: without_tex(name) for own, name in pairs if name and name != own}


def _charts(description: Description, files: Files, names: Names) -> Iterator[Chart]:
    if not len(table := read_visualization(files)):
        return
    for column, known in _CHOICES.items():
        table.require_known(column, known, f"a value of '{column}'")
    series = description.measurements.assign(dataset=files.measurements["datasetId"].to_numpy())
    series = series.drop_duplicates("series")
    plots: dict[str, list[tuple[dict[str, str], Line]]] = {}
    for place, row in table.rows():
        with at(place):
            along = row.setdefault("xValues", "time")
            if along not in ("time", "condition"):
                row["xValues"] = names.resolve(along)
                if row["xValues"] not in description.changed_ids:
                    raise unknown(along, ["time", *description.changed_ids], "an id that a condition sets")
            if (line := _line(row, series)).series:  # tables also list what was only simulated
                plots.setdefault(row.get("plotId", ""), []).append((row, line))
    for members in plots.values():
        shared = {column: cell for row, _ in reversed(members) for column, cell in row.items()}
        kind, data, x_scale, y_scale = (shared.get(column, known[0]) for column, known in _CHOICES.items())
        title, x_label, y_label = (without_tex(shared.get(x, "")) for x in _TITLES)
        yield Chart(tuple(line for _, line in members), title, kind, data, x_label, y_label, x_scale, y_scale)


def _line(row: dict[str, str], series: pd.DataFrame) -> Line:
    for column, key in (("datasetId", "dataset"), ("yValues", "observable")):
        if column in row:
            series = series[series[key] == row[column]]
    offsets = [row.get(column, "0") for column in ("xOffset", "yOffset")]
    if not all(NUMBER.fullmatch(text) and math.isfinite(float(text)) for text in offsets):
        raise Error("'xOffset' and 'yOffset' must be numbers.")
    label = without_tex(row.get("legendEntry", ""))
    return Line(tuple(series["series"]), label, row["xValues"], *map(float, offsets))


def as_text(label: str) -> str:
    """For a cell. Reading would flatten subscripts and superscripts, so they become TeX again."""
    for sign, forms in _SCRIPTS.items():
        plain = {form: code for code, form in forms.items()}
        for run in sorted({*re.findall(f"[{''.join(map(chr, plain))}]+", label)}, key=len, reverse=True):
            label = label.replace(run, f"${sign}{{{run.translate(plain)}}}$")
    # Readers drop the space, by which a spreadsheet takes no label for a formula.
    return f" {label}" if label.startswith(tuple("=+-@")) else label


def dataset_ids(description: Description) -> pd.Series:
    """For each measurement, the one that it was read with, or else one for its series."""
    series, stated = description.measurements["series"], description.display.datasets
    ids = Ids(stated.values())
    return series.map({x: as_text(stated.get(x, "")) or ids.new(str(x), "series") for x in series.unique()})


def visualization(description: Description, written: pd.DataFrame) -> pd.DataFrame:
    """The table of the charts, which chooses each line's rows in the `written` measurement table."""
    points, charts = description.measurements.reset_index(drop=True), description.display.charts
    members = {line: points["series"].isin(line.series) for chart in charts for line in chart.lines}
    keys = pd.DataFrame({"datasetId": written["datasetId"], "yValues": written["observableId"]})
    # The petab library takes no blank among the datasets, so they stand in all rows or in the fewest.
    by_dataset = all(keys["datasetId"][own].nunique() <= 1 for own in members.values())
    rows = []
    for count, chart in enumerate(charts, 1):
        shared = {"plotId": f"plot{count}"}
        shared |= zip(_CHOICES, (chart.kind, chart.data, chart.x_scale, chart.y_scale), strict=True)
        shared |= zip(_TITLES, map(as_text, (chart.title, chart.x_label, chart.y_label)), strict=True)
        for line in chart.lines:
            observed = points["observable"][own := members[line]].unique()
            is_one = len(observed) == 1
            is_whole = own.all() or (is_one and own.equals(points["observable"].isin(observed)))
            columns = ["datasetId"] * (by_dataset or not is_whole) + ["yValues"] * is_one
            cells = {"xValues": line.along, "xOffset": line.x_offset, "yOffset": line.y_offset}
            for choice in dict.fromkeys(map(tuple, keys.loc[own, columns].to_numpy())):
                chosen = dict(zip(columns, choice, strict=True))
                rows.append({**shared, **chosen, **cells, "legendEntry": as_text(line.label)})
    return pd.DataFrame(rows)


def without_tex(text: str) -> str:
    """Labels are plain text, so Greek letters, subscripts and superscripts between `$` become Unicode."""

    def letter(match: re.Match[str]) -> str:
        name, case = match[1].upper().replace("LAMBDA", "LAMDA"), "CAPITAL" if match[1].istitle() else "SMALL"
        try:
            return unicodedata.lookup(f"GREEK {case} LETTER {name}")
        except KeyError:
            return {"times": "\N{MULTIPLICATION SIGN}", "cdot": "·", "pm": "±"}.get(match[1], match[0])

    def script(match: re.Match[str]) -> str:
        content, forms = match[2] or match[3], _SCRIPTS[match[1]]
        return content.translate(forms) if all(ord(x) in forms for x in content) else match[0]

    def formula(match: re.Match[str]) -> str:
        plain = re.sub(r"([_^])(?:\{([^{}]+)\}|(\w))", script, re.sub(r"\\+([A-Za-z]+) ?", letter, match[1]))
        return match[0] if plain == match[1] else plain

    return re.sub(r"\$([^$]+)\$", formula, text)
