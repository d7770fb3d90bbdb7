"""A file as a sheet: delimited text in any common encoding, or else a workbook."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from sbml_infer.errors import Error
from sbml_infer.formats.sheets.grids import Recognize, Row, below_header, filled, find_header
from sbml_infer.formats.sheets.sheet import Sheet
from sbml_infer.formats.sheets.workbooks import MAX_BYTES, is_workbook, read_workbook


def read_sheet(path: Path, recognize: Recognize, worksheet: str | None = None) -> Sheet:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Error(f"{path.name} is over the limit of {MAX_BYTES // 2**20} MB for a table.")
        content = path.read_bytes()
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from None
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise Error(f"{path.name} is in a format that cannot be read. Save it as .xlsx or CSV.")
    if is_workbook(path):
        return read_workbook(path.name, content, recognize, worksheet)
    if worksheet:
        raise Error(f"{path.name} is not a workbook, so it has no sheet '{worksheet}'.")
    return _from_text(path.name, content, recognize)


def _from_text(name: str, content: bytes, recognize: Recognize) -> Sheet:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise Error(f"{name} is not text in a known encoding. Save it as CSV (UTF-8) or .xlsx.")

    text = _with_header_of_row_names(text)

    def rows(separator: str) -> Iterator[Row]:
        spaced = text.replace("\t", " ") if separator == " " else text
        reader = csv.reader(io.StringIO(spaced, newline=None), delimiter=separator, skipinitialspace=True)
        return filled((reader.line_num, row) for row in reader)

    def merit(separator: str) -> tuple[bool, tuple[int, int]]:
        """Spaces also stand within headers, so they separate only where nothing else does."""
        score = find_header(rows(separator), recognize)[0]
        return separator != " " and score[0] > 0 and score[1] > 1, score

    try:
        separator = max("\t,;| ", key=merit)
        sheet = below_header(name, lambda: rows(separator), recognize, separator)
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
