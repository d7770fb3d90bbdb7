"""Rows of cells as a sheet. The header is the row that looks most like one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate, islice, pairwise
from numbers import Real
from typing import Any

import pandas as pd

from sbml_infer.errors import Error
from sbml_infer.formats.sheets.numbers import is_number
from sbml_infer.formats.sheets.sheet import Sheet, tidy, unique_headers

MAX_CELLS = 50_000_000
HEADER_WITHIN = 100  # rows that are not blank
_ERRORS = "#N/A|#[A-Z/0]+[!?]"  # as spreadsheets write them

Row = tuple[int, list[Any]]  # its number in an editor, and its cells
Recognize = Callable[[str], bool]  # is this text a header that the caller knows?


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """Rows are counted from 0, as `iloc` does. A named index is a column."""
    if frame.columns.nlevels > 1:  # as `agg(["mean", "std", "count"])` gives them
        levels = (["n" if x in ("count", "size") else str(x) for x in own] for own in frame.columns)
        frame = frame.set_axis([" ".join(own) for own in levels], axis=1)
    if any(frame.index.names):
        frame = frame.reset_index([x for x in frame.index.names if x and x not in frame.columns])
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    return _assemble("the table", [tidy(str(column)) for column in frame.columns], filled(enumerate(cells)))


def filled(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Row]:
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


def find_header(rows: Iterator[Row], recognize: Recognize) -> tuple[tuple[int, int], int, list[Any]]:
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


def below_header(
    name: str, rows: Callable[[], Iterator[Row]], recognize: Recognize, separator: str = ""
) -> Sheet:
    _, position, header = find_header(rows(), recognize)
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
