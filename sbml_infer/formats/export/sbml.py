"""The user's SBML document with the estimates written in.

A note says where they come from, and the `distrib` package of Level 3 holds each one's spread and prior.
"""

import math
from collections.abc import Mapping, Sequence

import libsbml
import numpy as np
import pandas as pd

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Element, Markup, as_text, nest
from sbml_infer.formats.export.values import exact, set_values, sites
from sbml_infer.model.expression import number
from sbml_infer.model.mathml import formula
from sbml_infer.model.model import Model
from sbml_infer.problem.population import Population
from sbml_infer.problem.priors import Prior

MARK = "sbml-infer"  # the note's class, by which a later export finds it
NAMESPACE = "http://www.sbml.org/sbml/level3/version1/distrib/version1"
# By these names a later export knows what to replace.
PRIOR, ESTIMATE, INDIVIDUALS = OURS = "sbml-infer prior", "sbml-infer estimate", "sbml-infer individuals"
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
    varied = estimates.description.changed_ids
    set_values(markup, model, changed, varied)
    remove_uncertainty(markup, {*changed, *estimates.space.ids})
    if uncertainty and markup.root.get("level") == "3":
        add_uncertainty(markup, estimates)
    remove_note(markup)
    if not estimates.solver.on_roadrunner:
        remarks.append("RoadRunner fails at this point, so this file was checked on the batch engine.")
    return markup, [*estimates.provenance, *remarks, *_remarks(estimates, model, changed, varied)]


def _remarks(estimates: Estimates, model: Model, changed: Mapping[str, float], varied: set[str]) -> list[str]:
    document, homes = model.document(), estimates.homes
    population = estimates.description.population or Population({}, ())
    held, effects = {*estimates.values, *homes.values(), *population.ids}, population.effects
    listed = {
        f"This is the model of the group '{estimates.group}'. Its own values are": [
            f"{name} = {parameter}" for name, parameter in homes.items() if name != parameter
        ],
        "These are typical values, whose distribution among individuals is stated in distrib": [
            f"{x.id}, with the SD {x.spread}{' of its logarithm' * x.logarithmic}" for x in effects
        ],
        "These estimates belong to the observables or experiments, and are not ids of the model": [
            name for name in estimates.space.ids if name not in held
        ],
        "The problem also sets these values": [
            f"{name} = {exact(value)}"
            for name, value in changed.items()
            if homes.get(name) not in estimates.space.ids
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


def add_uncertainty(markup: Markup, estimates: Estimates) -> None:
    root, found = markup.root, sites(markup)
    declared = [key.removeprefix("xmlns:") for key, value in root.attributes.items() if value == NAMESPACE]
    ns = declared[0] if declared else "distrib"
    name = f"{ns}:name" if root.get("version") == "1" else "name"

    written = False
    estimated = {parameter.id: parameter for parameter in estimates.description.parameters}
    for home, own in estimates.homes.items():
        stated = {INDIVIDUALS: _among_individuals(estimates, own, ns)}
        if own in estimated:
            stated |= {PRIOR: _prior(estimated[own].prior, ns), ESTIMATE: _spread(estimates, own, ns)}
        lines = [
            line
            for title, content in stated.items()
            if content
            for line in nest(f"{ns}:uncertainty", content, f'{name}="{title}"')
        ]
        if lines and home in found:
            _attach(markup, found[home].element, lines, ns)
            written = True
    if written and not declared:
        markup.set(root, f"xmlns:{ns}", NAMESPACE)
        markup.set(root, f"{ns}:required", "true")


def remove_uncertainty(markup: Markup, names: set[str]) -> None:
    """Drop what an earlier export said about ids that now get other values."""
    for name, site in sites(markup).items():
        for listed in site.element.find("listOfUncertainties") if name in names else ():
            ours = [element for element in listed.children if element.get("name") in OURS]
            for element in [listed] if ours and ours == listed.children else ours:
                markup.remove(element)


def _attach(markup: Markup, element: Element, lines: list[str], ns: str) -> None:
    if listed := element.first("listOfUncertainties"):
        markup.insert(listed, lines)
    else:
        markup.insert(element, nest(f"{ns}:listOfUncertainties", lines))


def _spread(estimates: Estimates, name: str, ns: str) -> list[str]:
    row = estimates.table.loc[name]
    lines = [
        f'<{ns}:uncertParameter {ns}:type="{kind}" {ns}:value="{exact(row[column])}"/>'
        for kind, column in (("mean", "mean"), ("standardDeviation", "sd"))
        if math.isfinite(row[column])
    ]
    if math.isfinite(row["lower"]) and math.isfinite(row["upper"]):
        kind = "confidenceInterval" if estimates.draws is None else "credibleInterval"
        ends = f'{ns}:valueLower="{exact(row["lower"])}" {ns}:valueUpper="{exact(row["upper"])}"'
        lines.append(f'<{ns}:uncertSpan {ns}:type="{kind}" {ends}/>')
    return lines


def _prior(prior: Prior, ns: str) -> list[str]:
    return _stated(call, ns) if (call := _distribution(prior)) else []


def _among_individuals(estimates: Estimates, name: str, ns: str) -> list[str]:
    population, values = estimates.description.population, estimates.parameters
    for effect in population.effects if population else ():
        if name in effect.typical and effect.logarithmic and values[name] > 0:
            return _stated(_call("lognormal", (math.log(values[name]), values[effect.spread]), []), ns)
        if name in effect.typical and not effect.logarithmic:
            return _stated(_call("normal", (values[name], values[effect.spread]), []), ns)
    return []


def _stated(call: str, ns: str) -> list[str]:
    mathml = f'<math xmlns="http://www.w3.org/1998/Math/MathML">{call}</math>'
    return nest(f"{ns}:uncertParameter", [mathml], f'{ns}:type="distribution"')


def _distribution(prior: Prior) -> str | None:
    """MathML that `read_distributions` reads back, or None for a prior that only the note can state."""
    if (stated := prior.stated()) is None or stated.family == "improper":
        return None
    bounds = [_number(prior.lower), _number(prior.upper)] if stated.is_cut else []
    if stated.logarithmic and stated.family == "normal":
        return _call("lognormal", stated.arguments, bounds)
    arguments = () if stated.is_flat else stated.arguments
    if stated.family == "exponential":  # distrib takes its rate
        arguments = (1 / arguments[0],)
    if not stated.logarithmic:
        return _call(stated.family, arguments, bounds)
    call = _call(stated.family, arguments, [f"<apply><ln/>{bound}</apply>" for bound in bounds])
    return f"<apply><exp/>{call}</apply>"


def _call(kind: str, arguments: tuple[float, ...], bounds: list[str]) -> str:
    url = f"http://www.sbml.org/sbml/symbols/distrib/{kind}"
    operands = "".join([*map(_number, arguments), *bounds])
    return f'<apply><csymbol encoding="text" definitionURL="{url}">{kind}</csymbol>{operands}</apply>'


def _number(value: float) -> str:
    if math.isinf(value):
        return "<infinity/>" if value > 0 else "<apply><minus/><infinity/></apply>"
    return f"<cn>{np.format_float_positional(float(value), trim='-')}</cn>"
