"""The user's SBML document with the estimates written in, and a note that says where they come from."""

from collections.abc import Mapping, Sequence

import libsbml
import pandas as pd

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup, as_text, nest
from sbml_infer.formats.export.uncertainty import add_uncertainty, remove_uncertainty
from sbml_infer.formats.export.values import exact, set_values, sites
from sbml_infer.model.expression import number
from sbml_infer.model.mathml import formula
from sbml_infer.model.model import Model

MARK = "sbml-infer"  # the note's class, by which a later export finds it
FLATTENED = (
    "The hierarchical model was flattened, because it refers to other files or because an estimate lies in a "
    "submodel that is used more than once."
)


def calibrated_sbml(
    estimates: Estimates, model: Model, uncertainty: bool, warnings: Sequence[str] = ()
) -> str:
    """`model` is the problem's, or one with the same ids. `warnings` open the note."""
    markup, sentences = with_estimates(estimates, model, uncertainty)
    add_note(markup, [*warnings, *sentences], note_table(estimates, uncertainty))
    return markup.text()


def with_estimates(estimates: Estimates, model: Model, uncertainty: bool) -> tuple[Markup, list[str]]:
    """The edited document, and what a note must say about it."""
    markup, remarks = Markup(model.sbml), []
    if markup.root.first("listOfExternalModelDefinitions") or estimates.values.keys() - sites(markup).keys():
        markup, remarks = Markup(libsbml.writeSBMLToString(model.document())), [FLATTENED]
    initial = model.equations.initial
    changed = {name: value for name, value in estimates.values.items() if initial[name] is not number(value)}
    varied = {
        name for periods in estimates.description.experiments.values() for p in periods for name in p.changes
    }
    set_values(markup, model, changed, varied)
    remove_uncertainty(markup, {*changed, *estimates.space.ids})
    if uncertainty and markup.root.get("level") == "3":
        add_uncertainty(markup, estimates)
    remove_note(markup)
    if not estimates.solver.on_roadrunner:
        remarks.append("RoadRunner fails at this point, so this file was checked on the batch engine.")
    return markup, [*estimates.provenance, *remarks, *_remarks(estimates, model, changed, varied)]


def _remarks(estimates: Estimates, model: Model, changed: Mapping[str, float], varied: set[str]) -> list[str]:
    document = model.document()
    listed = {
        "These estimates belong to the observables or experiments, and are not ids of the model": [
            name for name in estimates.space.ids if name not in estimates.values
        ],
        "The problem also sets these values": [
            f"{name} = {exact(value)}" for name, value in changed.items() if name not in estimates.space.ids
        ],
        "Experiments change these ids; a COMBINE archive (.omex) has a model for each": sorted(varied),
        "Values took the place of these initial assignments": [
            f"{name} = {formula(model.equations.initial[name])}"
            for name in changed
            if document.getModel().getInitialAssignment(name) is not None
        ],
    }
    return [f"{title}: {'; '.join(items)}." for title, items in listed.items() if items]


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
