"""The note that says where a model's values come from."""

from collections.abc import Sequence

import pandas as pd

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup, as_text, nest
from sbml_infer.formats.export.values import exact

MARK = "sbml-infer"  # the note's class, by which a later export finds it


def add_note(markup: Markup, sentences: Sequence[str], table: pd.DataFrame | None = None) -> None:
    lines = [f"<p>{as_text(sentence)}</p>" for sentence in sentences]
    if table is not None:
        rows = [_row("th", table.columns), *(_row("td", row) for row in table.itertuples(index=False))]
        lines += nest("table", rows)
    lines = nest("div", lines, f'xmlns="http://www.w3.org/1999/xhtml" class="{MARK}"')

    [model] = markup.root.find("model")
    if notes := model.first("notes"):
        markup.insert(notes.first("html", "body") or notes.first("body") or notes, lines)
    else:
        markup.insert(model, nest(f"{model.prefix}notes", lines), first=True)


def remove_note(markup: Markup) -> None:
    """An earlier export's note no longer holds."""
    for path in (("div",), ("body", "div"), ("html", "body", "div")):
        for element in markup.root.find("model", "notes", *path):
            if element.get("class") == MARK:
                markup.remove(element)


def note_table(estimates: Estimates, uncertainty: bool) -> pd.DataFrame:
    table = estimates.table if uncertainty else estimates.table[["estimate"]]
    table = table.dropna(axis=1, how="all").assign(estimate=table["estimate"].map(exact))
    cells = table.map(lambda x: x if isinstance(x, str) else "" if pd.isna(x) else f"{x:.6g}")
    return cells.reset_index()


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{as_text(str(cell))}</{tag}>" for cell in cells) + "</tr>"
