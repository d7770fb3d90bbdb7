"""The user's SBML document with the estimates written in."""

from collections.abc import Mapping, Sequence

import libsbml

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup
from sbml_infer.formats.export.note import add_note, note_table, remove_note
from sbml_infer.formats.export.uncertainty import add_uncertainty, remove_uncertainty
from sbml_infer.formats.export.values import exact, set_values, sites
from sbml_infer.model.expression import number
from sbml_infer.model.mathml import formula
from sbml_infer.model.model import Model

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
