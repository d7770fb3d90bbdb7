"""Text files, workbooks and DataFrames as sheets. The header is the row that looks most like one."""

from __future__ import annotations

import csv
import io
import posixpath
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import accumulate, islice, pairwise
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile, ZipFile

import pandas as pd

from sbml_infer.errors import Error, unknown
from sbml_infer.formats.sheets.numbers import is_number
from sbml_infer.formats.sheets.sheet import Sheet, tidy, unique_headers

MAX_BYTES = 500 * 2**20
MAX_CELLS = 50_000_000
HEADER_WITHIN = 100  # rows that are not blank
_ERRORS = "#N/A|#[A-Z/0]+[!?]"  # as spreadsheets write them
_DAY_0 = datetime(1899, 12, 31)
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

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
    if frame.columns.nlevels > 1:  # as `agg(["mean", "std", "count"])` gives them
        levels = (["n" if x in ("count", "size") else str(x) for x in own] for own in frame.columns)
        frame = frame.set_axis([" ".join(own) for own in levels], axis=1)
    if any(frame.index.names):
        frame = frame.reset_index([x for x in frame.index.names if x and x not in frame.columns])
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    return _assemble("the table", [tidy(str(column)) for column in frame.columns], _filled(enumerate(cells)))


def _from_text(name: str, content: bytes, recognize: Recognize) -> Sheet:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise Error(f"{name} is not text in a known encoding. Save it as CSV (UTF-8) or .xlsx.")

    text = _with_header_of_row_names(text)

    def rows(separator: str) -> Iterator[Row]:
        spaced = text.replace("\t", " ") if separator == " " else text
        reader = csv.reader(io.StringIO(spaced, newline=None), delimiter=separator, skipinitialspace=True)
        return _filled((reader.line_num, row) for row in reader)

    def merit(separator: str) -> tuple[bool, tuple[int, int]]:
        """Spaces also stand within headers, so they separate only where nothing else does."""
        score = _find_header(rows(separator), recognize)[0]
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


def _with_header_of_row_names(text: str) -> str:
    """R's write.table quotes its headers and its row names, but no number, and gives the names no header."""
    lines = text[:10_000].splitlines()[:2]
    if len(lines) == 2 and (start := re.match(r'"[^"]*"([\t ,;])', lines[1])) and lines[0].startswith('"'):
        header, row = (next(csv.reader([line], delimiter=start[1])) for line in lines)
        if len(row) == len(header) + 1 and lines[1].count('"') < 2 * len(row):
            return f'""{start[1]}{text}'
    return text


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
            workbook, markup = _markup(package, wanted)
            if cell := _uncomputed(workbook, markup):
                raise Error(
                    f"{place}: cell {cell} holds a formula but not its result. "
                    "Open the workbook in a spreadsheet program, have it recalculate, and save it."
                )
            merges = _merges(markup)
            return _below_header(place, lambda: _filled(_worksheet_rows(sheets[wanted], merges)), recognize)
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise Error(f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx.") from None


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
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    return value if type(value) in (float, int) else float(value) if isinstance(value, Real) else str(value)


def _is_comment(row: Sequence[Any]) -> bool:
    return str(row[0]).startswith("#")


def _find_header(rows: Iterator[Row], recognize: Recognize) -> tuple[tuple[int, int], int, list[Any]]:
    """The best row's score (known headers, then different cells), its position, and its cells."""
    top = [row for _, row in islice(rows, HEADER_WITHIN)]
    headers = [_after_hash(row, top[i:]) if _is_comment(row) else row for i, row in enumerate(top)]
    known = [sum(recognize(cell) for cell in set(row) if isinstance(cell, str)) for row in headers]
    if not any(known):
        return (0, 0), 0, headers[0] or top[0] if top else []
    best, below = [i for i, count in enumerate(known) if count == max(known)], [*top[1:], []]
    position = next((i for i in best if sum(map(is_number, below[i])) > 1), best[0])
    score = known[position], len(set(headers[position]))
    if position and any(  # Prism's row of mean, SD and N leaves the time to the row above it
        own == "" and isinstance(name, str) and recognize(name) and is_number(cell)
        for name, own, cell in zip(headers[position - 1], headers[position], below[position], strict=False)
    ):
        position -= 1
    return score, position, headers[position]


def _after_hash(row: list[Any], rest: list[list[Any]]) -> list[Any]:
    """BioNetGen, COPASI and NumPy write the header as a comment. It stands above numbers, and is as wide."""
    below = next((other for other in rest if not _is_comment(other)), [])
    if not any(map(is_number, below)):
        return [] if below or row[0] != "#" else row
    width = max(len(other) for other in rest if not _is_comment(other))
    if first := row[0].lstrip("# "):
        row = [first, *row[1:]]
    elif len(row) > width:
        row = row[1:]
    is_last = rest[1] is below
    return row if len(row) == width or (is_last and len(row) > width) else []


def _below_header(
    name: str, rows: Callable[[], Iterator[Row]], recognize: Recognize, separator: str = ""
) -> Sheet:
    _, position, header = _find_header(rows(), recognize)
    if not header:
        raise Error(f"{name} is empty.")
    body = rows()
    *above, (_, written) = islice(body, position + 1)
    for (number, row), (_, below) in pairwise(above):
        is_header = not _is_comment(row) and sum(isinstance(x, str) and recognize(x) for x in row) > 1
        if is_header and all(map(is_number, below)):
            raise Error(
                f"{name}, row {number}: it heads another table than the one below. Give both one header."
            )
    # Tables that were pasted together repeat their header.
    data = (row for row in body if row[1] != written)
    captions = above[-1][1] if above and not _is_comment(above[-1][1]) else []
    sheet = _assemble(name, [tidy(str(cell)) for cell in header], data, separator, captions)
    left_out = sheet.left_out + Counter({"rows above the header": len(above)})
    return replace(sheet, asides=_texts(above) + sheet.asides, left_out=left_out)


def _texts(rows: list[Row]) -> tuple[str, ...]:
    return tuple(tidy(" ".join(map(str, row))) for _, row in rows)


def _without_comments(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The data and the comments. A row such as `#1,6` is one that was taken out, unless `#1` is a label."""
    firsts = [row[0] for _, row in rows if not _is_comment(row) and any(map(is_number, row))]
    labels = _ERRORS if any(map(is_number, firsts)) else rf"{_ERRORS}|# ?\d+" if firsts else "#.+"
    data: list[Row] = []
    comments: list[Row] = []
    for number, row in rows:
        is_data = not _is_comment(row) or (re.fullmatch(labels, row[0]) and any(map(is_number, row)))
        (data if is_data else comments).append((number, row))
    return data, comments


def _assemble(
    name: str, header: list[str], rows: Iterable[Row], separator: str = "", above: Sequence[Any] = ()
) -> Sheet:
    held: list[Row] = []
    width = len(header)
    for number, row in rows:
        held.append((number, row))
        if len(held) * (width := max(width, len(row))) > MAX_CELLS:
            raise Error(f"{name} is over the limit of {MAX_CELLS:,} cells for a table.")
    data, comments = _without_comments(held)
    numbers, cells, width = [number for number, _ in data], [row for _, row in data], len(header)
    for number, row in data:
        # Prism's second row of headers is wider than its first.
        if len(row) > width and separator and (row is not cells[0] or any(map(is_number, row))):
            raise Error(
                f"{name}, row {number}: it has {len(row)} cells under {len(header)} headers. Name every "
                f"column, replicates alike, and put quotes around cells that hold a {separator!r}."
            )
        if separator == " " and 1 < len(row) < width and any(map(is_number, row)):
            raise Error(
                f"{name}, row {number}: it has {len(row)} cells under {len(header)} headers, and spaces do "
                "not show which is missing. Write NA in its place."
            )
        width = max(width, len(row))
    for row in cells:
        row += [""] * (width - len(row))
    every = unique_headers(header + [""] * (width - len(header)))
    frame = pd.DataFrame(cells, pd.MultiIndex.from_product([[name], numbers]), list(every), dtype=object)
    headers = {column: text for column, text in every.items() if text or (frame[column] != "").any()}
    texts = [tidy(str(cell)) for cell in above]
    carried: Iterable[str] = accumulate(texts + [""] * width, lambda left, text: text or left)
    spanning = dict(zip(every, carried, strict=False))
    left_out = Counter({"rows of comments": len(comments)})
    sheet = Sheet(name, frame[list(headers)], headers, separator, asides=_texts(comments), left_out=left_out)
    if len(titles := {*texts} - {""}) == 1:
        return replace(sheet, title=titles.pop())
    # Above headers that all differ, several texts are a line such as "Operator: AB, Date: 3 May".
    return replace(sheet, captions={x: spanning[x] for x in headers} if len({*header}) < len(header) else {})
