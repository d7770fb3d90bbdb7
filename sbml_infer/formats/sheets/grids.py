"""Text files, workbooks and DataFrames as sheets. The header is the row that looks most like one."""

from __future__ import annotations

import csv
import io
import posixpath
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile, ZipFile

import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.sheets.numbers import is_number
from sbml_infer.formats.sheets.sheet import Sheet, tidy

MAX_BYTES = 500 * 2**20
MAX_CELLS = 50_000_000
HEADER_WITHIN = 100  # rows that are not blank
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
# Scripts write formulas without results, and openpyxl reads those as blanks.
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')

Row = tuple[int, list[Any]]  # its number in an editor, and its cells
Recognize = Callable[[str], bool]  # is this text a header that the caller knows?


def read_sheet(path: Path, recognize: Recognize, worksheet: str | None = None) -> Sheet:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Error(f"{path.name} is over the limit of {MAX_BYTES // 2**20} MB for a table.")
        content = path.read_bytes()
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from None
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise Error(f"{path.name} is in a format that cannot be read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _from_workbook(path.name, content, recognize, worksheet)
    if worksheet:
        raise Error(f"{path.name} is not a workbook, so it has no sheet '{worksheet}'.")
    return _from_text(path.name, content, recognize)


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """Rows are counted from 0, as `iloc` does. A named index is a column."""
    if any(frame.index.names):
        frame = frame.reset_index([x for x in frame.index.names if x and x not in frame.columns])
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    return _assemble("the table", [tidy(str(column)) for column in frame.columns], _filled(enumerate(cells)))


def _from_text(name: str, content: bytes, recognize: Recognize) -> Sheet:
    from charset_normalizer import from_bytes

    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise Error(f"{name} is not text in a known encoding. Save it as CSV (UTF-8) or .xlsx.")

    def rows(separator: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        return _filled((reader.line_num, row) for row in reader)

    def merit(separator: str) -> tuple[bool, tuple[int, int]]:
        """Spaces also stand within headers, so they separate only where nothing else does."""
        score, _ = _find_header(rows(separator), recognize)
        return separator != " " and score[0] > 0 and score[1] > 1, score

    try:
        separator = max("\t,;| ", key=merit)
        sheet = _below_header(name, lambda: rows(separator), recognize, separator)
    except csv.Error as error:
        raise Error(
            f"{name} cannot be read as a table: {error}. Look for a quote that is not closed."
        ) from None
    if '"' in text:
        # A quote left open in a column of remarks would swallow the rows below it.
        for column in sheet.cells:
            swallowed = [
                str(cell).count(separator) >= len(sheet.cells.columns) - 1 > 0 and "\n" in str(cell)
                for cell in sheet[column]
            ]
            sheet.refuse(swallowed, column, "holds other rows. Close the quote that starts it.")
    return sheet


def _from_workbook(name: str, content: bytes, recognize: Recognize, wanted: str | None) -> Sheet:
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
            markup = _worksheet_markup(package, wanted)
            if cell := _UNCOMPUTED.search(markup):
                raise Error(
                    f"{place}: cell {cell[1].decode()} holds a formula but not its result. "
                    "Open the workbook in a spreadsheet program and save it."
                )
            merges = _merges(markup)
            return _below_header(place, lambda: _filled(_worksheet_rows(sheets[wanted], merges)), recognize)
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise Error(f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx.") from None


def _worksheet_markup(package: ZipFile, title: str) -> bytes:
    """A sheet's XML, which openpyxl does not hand out. Links lead to the workbook, and on to its sheets."""

    def links(part: str, key: str) -> dict[str, str]:
        folder, file = posixpath.split(part)
        listed = fromstring(package.read(posixpath.join(folder, "_rels", f"{file}.rels")))
        paths = (posixpath.normpath(posixpath.join("/", folder, x.attrib["Target"])) for x in listed)
        return {x.attrib[key]: path[1:] for x, path in zip(listed, paths, strict=True)}

    book = links("", "Type")[f"{_LINKS}/officeDocument"]
    sheets = {x.get("name"): x for x in fromstring(package.read(book)).iterfind("{*}sheets/{*}sheet")}
    return package.read(links(book, "Id")[sheets[title].attrib[f"{{{_LINKS}}}id"]])


def _only_table(name: str, sheets: dict[str, Any], recognize: Recognize) -> str:
    scores = {
        title: _find_header(_filled(_worksheet_rows(sheet, {})), recognize)[0][0]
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
        row = list(values)
        for left, right, bottom in merges.get(number, ()):
            value = row[left] if left < len(row) else None
            spanning.append((left, right if isinstance(value, str) else left + 1, bottom, value))
        spanning = [merge for merge in spanning if merge[2] >= number]
        for left, right, _, value in spanning:
            row += [None] * (right - len(row))
            row[left:right] = [value] * (right - left)
        yield number, row


def _filled(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Row]:
    """The rows that are not blank, without blanks at their ends."""
    for number, values in rows:
        row = [
            value.strip(" \t\r\n\xa0\u200b\ufeff") if type(value) is str else _cell(value) for value in values
        ]
        while row and row[-1] == "":
            row.pop()
        if row:
            yield number, row


def _cell(value: Any) -> Any:
    if value is None:
        return ""
    return value if type(value) in (float, int) else float(value) if isinstance(value, Real) else str(value)


def _find_header(rows: Iterator[Row], recognize: Recognize) -> tuple[tuple[int, int], int]:
    """The best row's score (known headers, then different cells), and its position."""
    scores = [
        (sum(recognize(cell) for cell in set(row) if isinstance(cell, str)), len(set(row)))
        for _, row in islice(rows, HEADER_WITHIN)
    ]
    known = [count for count, _ in scores]
    position = known.index(max(known)) if scores else 0
    return (scores[position] if any(known) else (0, 0)), position


def _below_header(
    name: str, rows: Callable[[], Iterator[Row]], recognize: Recognize, separator: str = ""
) -> Sheet:
    body = rows()
    above = [row for _, row in islice(body, _find_header(rows(), recognize)[1])]
    _, header = next(body, (0, []))
    if not header:
        raise Error(f"{name} is empty.")
    # Tables that were pasted together repeat their header.
    data = (row for row in body if row[1] != header)
    return _assemble(name, [tidy(str(cell)) for cell in header], data, separator, above[-1] if above else [])


def _assemble(
    name: str, header: list[str], rows: Iterable[Row], separator: str = "", above: Sequence[Any] = ()
) -> Sheet:
    numbers, cells, width = [], [], len(header)
    for number, row in rows:
        if str(row[0]).startswith("#") and not any(map(is_number, row)):
            continue
        if len(row) > len(header) and separator:
            raise Error(
                f"{name}, row {number}: it has {len(row)} cells under {len(header)} headers. "
                f"Name every column, and put quotes around cells that hold a '{separator}'."
            )
        width = max(width, len(row))
        numbers.append(number)
        cells.append(row)
        if len(cells) * width > MAX_CELLS:
            raise Error(f"{name} is over the limit of {MAX_CELLS:,} cells for a table.")
    for row in cells:
        row += [""] * (width - len(row))
    header = header + [""] * (width - len(header))
    index = pd.MultiIndex.from_product([[name], numbers])
    frame = pd.DataFrame(cells, index, range(width), dtype=object)
    headers: dict[str, str] = {}
    captions, caption = {}, ""
    texts = {tidy(str(cell)) for cell in above} - {""}
    for position, text in enumerate(header):
        caption = tidy(str(above[position])) or caption if position < len(above) else caption
        if text or (frame[position] != "").any():
            unique = text if text and text not in headers else f"{text} (column {position + 1})".strip()
            headers[unique], captions[unique] = text, caption
        else:
            del frame[position]
    sheet = Sheet(name, frame.set_axis(list(headers), axis=1), headers, separator)
    # Above headers that all differ, several texts are a line such as "Operator: AB, Date: 3 May".
    return (
        replace(sheet, title=texts.pop())
        if len(texts) == 1
        else replace(sheet, captions=captions if len(set(header)) < len(header) else {})
    )
