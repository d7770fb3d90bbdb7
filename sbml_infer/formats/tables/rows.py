"""Rows that hold no measurement: a second row of headers, remarks, totals, and NONMEM's events."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools
from sbml_infer.formats.sheets.numbers import MISSING, is_number, read_numbers
from sbml_infer.formats.sheets.sheet import Sheet, plain, tidy, unique_headers
from sbml_infer.formats.tables.conventions import TOTALS, is_unit
from sbml_infer.formats.tables.headers import Vocabulary, word
from sbml_infer.formats.tables.times import is_time, seconds

RESETS = "is {}, which resets the model. Give what follows as an experiment of its own."


def with_headers_as_written(sheet: Sheet, vocabulary: Vocabulary) -> Sheet:
    """pandas and R make repeated headers `S.1`, `S.2` or `S...3`, and a blank one `Unnamed: 2` or `...3`."""
    headers, seen = dict(sheet.headers), Counter[str]()
    for column, text in sheet.headers.items():
        match = re.fullmatch(r"(.*?)(?:\.\.\.\d+|\.([1-9]\d?))|Unnamed: \d+", text)
        if match and not vocabulary(text) and (not match[2] or int(match[2]) == seen[match[1]]):
            headers[column] = match[1] or ""
        seen[headers[column]] += 1
    return replace(sheet, headers=headers)


def with_one_header(sheet: Sheet) -> Sheet:
    """A second row of headers goes into brackets: units, replicates, or Prism's mean, SD and N."""
    first = sheet.cells.iloc[0].tolist() if len(sheet) else []
    if any(is_number(cell) or re.match(r"[<>\d]", cell) for cell in first):
        return sheet
    below = ["" if cell.lower() in MISSING else tidy(cell).strip("()[]") for cell in first]
    if sum(map(bool, below)) < 2 and not any(is_unit(text) or seconds(text) for text in below):
        return sheet
    texts, spanning = [], ""
    for header, text in zip(sheet.headers.values(), below, strict=True):
        spanning = header or spanning
        is_new = text and not header.endswith((f"({text})", f"[{text}]"))
        texts.append(f"{spanning} ({text})".strip() if is_new else header)
    headers = unique_headers(texts)
    return replace(
        sheet,
        cells=sheet.cells.iloc[1:].set_axis(list(headers), axis=1),
        headers=headers,
        captions=dict(zip(headers, sheet.captions.values(), strict=False)),
    )


def without_remarks(sheet: Sheet, vocabulary: Vocabulary) -> tuple[Sheet, pd.Series]:
    """The sheet without rows of one text and closing rows of totals, and those texts by their place."""
    cells = sheet.cells.to_numpy()
    filled = cells != ""
    keep = np.ones(len(sheet), bool)
    for row in np.flatnonzero((filled.sum(axis=1) == 1) & (filled.shape[1] > 1)):
        cell = cells[row, filled[row].argmax()]
        keep[row] = is_number(cell) or is_time(cell)
    remarks = pd.Series([row[row != ""][0] for row in cells[~keep]], sheet.cells.index[~keep], object)
    for row in np.flatnonzero(keep)[::-1]:
        column = filled[row].argmax()
        text = str(cells[row, column])
        if not re.fullmatch(TOTALS, plain(text)) or vocabulary(text) or (cells[:, column] == text).sum() > 1:
            break
        keep[row] = False
    counts = {"rows of text alone": len(remarks), "rows of totals": int((~keep).sum()) - len(remarks)}
    return replace(sheet, cells=sheet.cells[keep], left_out=sheet.left_out + Counter(counts)), remarks


def event_rows(sheet: Sheet, roles: Mapping[str, str], reads_events: bool) -> dict[str, Bools]:
    """The rows that NONMEM takes for no observations, by the reason. `reads_events` if an option does."""
    flags = [roles[name] for name in ("EVID", "MDV") if name in roles]
    numbers = {column: np.nan_to_num(cells) for column, cells in read_numbers(sheet, flags).items()}
    if "EVID" in roles and not reads_events:
        sheet.refuse(numbers[roles["EVID"]] > 2, roles["EVID"], RESETS)
    columns = {word(header): column for column, header in sheet.headers.items()}
    if not flags and {"amt", "dv"} <= columns.keys():
        amount, value = (pd.to_numeric(sheet[columns[name]], errors="coerce") for name in ("amt", "dv"))
        return {"rows of doses": ((amount > 0) & (value == 0)).to_numpy()}
    return {f"rows whose {column} is not 0": cells != 0 for column, cells in numbers.items()}
