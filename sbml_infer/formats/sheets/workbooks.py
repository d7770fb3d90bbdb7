"""One sheet of an Excel workbook."""

from __future__ import annotations

import io
import posixpath
import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile, ZipFile

from sbml_infer.errors import Error, listing, unknown
from sbml_infer.formats.sheets.grids import Recognize, Row, below_header, filled, find_header
from sbml_infer.formats.sheets.numbers import is_number
from sbml_infer.formats.sheets.sheet import Sheet

MAX_BYTES = 500 * 2**20  # of any table's file, and of a workbook once it is unpacked
_DAY_0 = datetime(1899, 12, 31)
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def is_workbook(data: object) -> bool:
    return isinstance(data, str | PathLike) and Path(data).suffix.lower() in (".xlsx", ".xlsm")


def read_workbook(name: str, content: bytes, recognize: Recognize, wanted: str | None) -> Sheet:
    from openpyxl import load_workbook

    try:
        package = ZipFile(io.BytesIO(content))
        if sum(entry.file_size for entry in package.infolist()) > MAX_BYTES:
            raise Error(f"{name} unpacks to more than the limit of {MAX_BYTES // 2**20} MB for a table.")
        with warnings.catch_warnings(action="ignore"):  # about styles and drawings
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            wanted = wanted or _only_table(name, sheets, recognize)
            if wanted not in sheets:
                raise unknown(wanted, sheets, f"a sheet of {name}")
            place = name if len(sheets) == 1 else f"{name} (sheet {wanted})"
            workbook, markup = _markup(package, wanted)
            if cell := _uncomputed(workbook, markup):
                raise Error(
                    f"{place}: cell {cell} holds a formula but not its result. "
                    "Open the workbook in a spreadsheet program, have it recalculate, and save it."
                )
            merges = _merges(markup)
            sheet = below_header(place, lambda: filled(_worksheet_rows(sheets[wanted], merges)), recognize)
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise Error(f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx.") from None
    _refuse_hidden(sheet, markup)
    return sheet


def _refuse_hidden(sheet: Sheet, markup: bytes) -> None:
    """Rows are hidden to leave them out, as Excel's charts do, but also to shorten the view."""
    tags = re.findall(rb"""[<:]row (?=[^>]*\bhidden=["'](?:1|true))[^>]*?\br=["'](\d+)""", markup)
    hidden = sheet.cells[sheet.cells.index.get_level_values(1).isin(list(map(int, tags)))]
    if rows := [str(row) for (_, row), *cells in hidden.itertuples() if any(map(is_number, cells))]:
        raise Error(
            f"{sheet.name} has numbers in rows that are hidden or filtered out: {listing(rows)}. "
            "Show them if they count, or else delete them."
        )


def _markup(package: ZipFile, title: str) -> tuple[bytes, bytes]:
    """The XML of the workbook and of a sheet, which openpyxl does not hand out. Links lead to both."""

    def links(part: str, key: str) -> dict[str, str]:
        folder, file = posixpath.split(part)
        listed = fromstring(package.read(posixpath.join(folder, "_rels", f"{file}.rels")))
        paths = (posixpath.normpath(posixpath.join("/", folder, x.attrib["Target"])) for x in listed)
        return {x.attrib[key]: path[1:] for x, path in zip(listed, paths, strict=True)}

    book = links("", "Type")[f"{_LINKS}/officeDocument"]
    sheets = {x.get("name"): x for x in fromstring(package.read(book)).iterfind("{*}sheets/{*}sheet")}
    return package.read(book), package.read(links(book, "Id")[sheets[title].attrib[f"{{{_LINKS}}}id"]])


def _uncomputed(workbook: bytes, markup: bytes) -> str | None:
    """The first formula that a script wrote: with no result, or with 0 and a request to recalculate."""
    if not re.search(rb"[<:]f[ />]", markup):
        return None
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', workbook)
    for cell in fromstring(markup).iterfind("{*}sheetData/{*}row/{*}c[{*}f]"):
        result = cell.findtext("{*}v") or ""
        if result in ("", "0") if is_stale else not result and cell.get("t") != "str":
            return cell.get("r", "?")
    return None


def _only_table(name: str, sheets: dict[str, Any], recognize: Recognize) -> str:
    scores = {
        title: find_header(filled(_worksheet_rows(sheet, {})), recognize)[0][0]
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    tables = [title for title, score in scores.items() if score > 1]
    if len(tables) > 1:
        raise Error(f"{name} has tables on the sheets {', '.join(tables)}. Choose one with --sheet.")
    return max(scores, key=scores.__getitem__)


def _merges(markup: bytes) -> dict[int, list[tuple[int, int, int]]]:
    """First row -> (first column, last column, last row). openpyxl's streaming mode leaves these out."""
    from openpyxl.utils import range_boundaries

    merges: dict[int, list[tuple[int, int, int]]] = {}
    for cells in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', markup):
        left, top, right, bottom = range_boundaries(cells.decode())
        merges.setdefault(top, []).append((left - 1, right, bottom))
    return merges


def _worksheet_rows(sheet: Any, merges: dict[int, list[tuple[int, int, int]]]) -> Iterator[Row]:
    """A merged cell fills the rows that it spans and, if it is text, the columns."""
    sheet.reset_dimensions()
    spanning: list[tuple[int, int, int, Any]] = []
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        # A cell that shows 26 hours as a time of day holds a date in January 1900.
        row = [x - _DAY_0 if isinstance(x, datetime) and x.year == 1900 else x for x in values]
        for left, right, bottom in merges.get(number, ()):
            value = row[left] if left < len(row) else None
            spanning.append((left, right if isinstance(value, str) else left + 1, bottom, value))
        spanning = [merge for merge in spanning if merge[2] >= number]
        for left, right, _, value in spanning:
            row += [None] * (right - len(row))
            row[left:right] = [value] * (right - left)
        yield number, row
