"""A result as one self-contained page, and as a notebook's output. Templates escape every value."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import re
import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import jinja2
import numpy as np
import pandas as pd

from sbml_infer.errors import Error, listing
from sbml_infer.host import as_path, replacing
from sbml_infer.methods.records import Record, Run
from sbml_infer.methods.target import ALONE, problem_of
from sbml_infer.problem.overview import overview_text, problem_overview
from sbml_infer.problem.problem import Problem
from sbml_infer.report import rounded

if TYPE_CHECKING:
    from sbml_infer.report.catalog import Plot

Tables = dict[str, pd.DataFrame]  # by title

PAGE_ROWS, NOTEBOOK_ROWS = 2000, 60
PIXELS_PER_INCH = 130  # at which the figures' 8-point labels are about as large as the page's text
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# A result never changes, and its run folder, its archive and its user may each ask for a report.
_DRAWN: WeakKeyDictionary[Record, dict[str, dict[str, Any]]] = WeakKeyDictionary()


def report(
    result: Record, cautions: list[str], verdict: list[str], tables: Tables, path: str | PathLike[str]
) -> Path:
    from sbml_infer.report.catalog import plots_of

    path = as_path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise Error(f"A report is an HTML page, so its name must end in .html, unlike {path}.")
    problems = _problems(result)
    drawn = _DRAWN.setdefault(result, {})
    figures = [drawn.get(name) or _figure(result, name, entry) for name, entry in plots_of(result).items()]
    drawn |= {figure["name"]: figure for figure in figures if "image" in figure}
    page = _render(
        "report.html",
        tables,
        PAGE_ROWS,
        cautions=cautions,
        verdict=verdict,
        title=": ".join(filter(None, [_kind(result), listing(list(problems))])),
        figures=figures,
        facts=_facts(result.run) if result.run else {},
        problems={name: _overview(problem) for name, problem in problems.items()},
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def notebook(cautions: list[str], verdict: list[str], tables: Tables) -> str:
    return _render("notebook.html", tables, NOTEBOOK_ROWS, cautions=cautions, verdict=verdict)


def _render(template: str, tables: Tables, most_rows: int, **content: Any) -> str:
    shown = [_table(title, table, most_rows) for title, table in tables.items()]
    return _templates().get_template(template).render(tables=shown, **content).strip()


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("sbml_infer.report")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def _kind(result: Record) -> str:
    return re.sub(r"(?<=.)([A-Z])", r" \1", type(result).__name__).capitalize()


def _problems(result: Record) -> dict[str, Problem]:
    found = {name: problem_of(target) for name, target in result.targets().items()}
    return {x.description.name if name == ALONE else name: x for name, x in found.items() if x}


def _figure(result: Record, name: str, entry: Plot) -> dict[str, Any]:
    about: dict[str, Any] = {"name": name, "title": entry.title, "caption": entry.caption}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text
            figure = entry.draw(result)
            figure.savefig(image := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    except Exception as error:  # one figure must not cost the report, nor the run that writes it
        failure = f"The figure '{name}' could not be drawn: {error}"
        warnings.warn(failure, stacklevel=2)
        return about | {"failure": failure}
    width, height = (round(inches * PIXELS_PER_INCH) for inches in figure.get_size_inches())
    encoded = base64.b64encode(_NOT_XML.sub(b" ", image.getvalue())).decode()
    return about | {"image": encoded, "width": width, "height": height}


def _table(title: str, table: pd.DataFrame, most_rows: int) -> dict[str, Any]:
    shown = table.head(most_rows)
    columns = [(_cell(name), column) for name, column in shown.items()]
    if table.index.names != [None] or not isinstance(table.index, pd.RangeIndex):
        levels = enumerate(table.index.names)
        columns[:0] = [(_cell(name), shown.index.get_level_values(i)) for i, name in levels]
    return {
        "title": title,
        "header": [(name, "right" if column.dtype.kind in "fiu" else "left") for name, column in columns],
        "rows": list(zip(*(map(_cell, column) for _, column in columns), strict=True)),
        "left_out": len(table) - len(shown),
    }


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return " / ".join(map(_cell, value))
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else rounded(float(value))
    return "" if value is None else str(value)


def _facts(run: Run) -> dict[str, str]:
    facts = {
        "Method": run.method,
        "Seed": str(run.seed),
        "Start": run.start,
        "Engine": run.engine,
        "Solves": f"{run.evaluations:,}, of which {run.failures:,} failed" if run.evaluations else "",
        "Time": f"{run.seconds:,.1f} s",
        "Versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        # A report is passed around, so it gives no more of a path than its last part.
        "Run folder": f"{Path(run.folder).name}, which holds the problem itself" if run.folder else "",
    }
    return {term: text for term, text in facts.items() if text}


def _overview(problem: Problem) -> str:
    engine, rtol, atol = (setting or "default" for setting in problem.settings)
    return "\n".join(
        [
            overview_text(problem_overview(problem.description), PAGE_ROWS),
            f"Engine: {engine}; rtol: {rtol}; atol: {atol}",
            f"SHA-256 of the SBML text: {hashlib.sha256(problem.model.sbml.encode()).hexdigest()}",
        ]
    )
