"""Initial values, written into the text of an SBML document."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sbml_infer.formats.export.markup import Element, Markup
from sbml_infer.model.expression import symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.settable import initial_values


class Site(NamedTuple):
    """Where the text states an id's value."""

    element: Element
    model: Element  # the model, or the definition of a submodel


def sites(markup: Markup) -> dict[str, Site]:
    """By id. A submodel's ids are here only if this document defines that submodel and uses it once."""
    [main] = markup.root.find("model")
    definitions = {d.get("id"): d for d in markup.root.find("listOfModelDefinitions", "modelDefinition")}
    instances = [("", main)]
    for prefix, model in instances:
        for submodel in model.find("listOfSubmodels", "submodel"):
            if definition := definitions.get(submodel.get("modelRef")):
                instances.append((f"{prefix}{submodel.get('id')}__", definition))
    uses = Counter(model for _, model in instances)
    key = "name" if markup.root.get("level") == "1" else "id"

    found = {}
    for prefix, model in instances:
        if uses[model] > 1:
            continue
        for element in (
            *model.find("listOfCompartments", "compartment"),
            *model.find("listOfSpecies", "species|specie"),
            *model.find("listOfParameters", "parameter"),
            *model.find("listOfReactions", "reaction", "listOfReactants|listOfProducts", "speciesReference"),
        ):
            if element.get(key) and not element.first("replacedBy"):
                found[f"{prefix}{element.get(key)}"] = Site(element, model)
        for reaction in model.find("listOfReactions", "reaction"):
            lists = "listOfParameters|listOfLocalParameters"
            for element in reaction.find("kineticLaw", lists, "parameter|localParameter"):
                found[f"{prefix}{reaction.get(key)}.{element.get(key)}"] = Site(element, model)
    return found


def set_values(
    markup: Markup, model: Model, values: Mapping[str, float], varied: Collection[str] = ()
) -> None:
    """Write values, and drop the initial assignments that they replace.

    A species stays stated as an amount or as a concentration, unless the size of its compartment depends on
    the `varied` ids: no one amount then means the same concentration in every experiment.
    """
    found = sites(markup)
    sizes = initial_values(model, values, model.equations.ids)
    if varied:
        start = model.equations.at_start({name: symbol(name) for name in varied})
        sizes |= {name: math.nan for name, value in start.items() if symbols(value)}
    document = model.document()
    level = document.getLevel()

    for name, value in values.items():
        element = found[name].element
        if element.name in ("species", "specie"):
            size = sizes[document.getModel().getSpecies(name).getCompartment()]
            _set_species(markup, element, value, size, name in model.equations.compartments)
        else:
            attributes = {
                "compartment": "size" if level > 1 else "volume",
                "speciesReference": "stoichiometry",
            }
            markup.set(element, attributes.get(element.name, "value"), exact(value))

    replaced = {(found[name].model, found[name].element.get("id")) for name in values if "." not in name}
    for owner in {owner for owner, _ in replaced}:
        for assignments in owner.find("listOfInitialAssignments"):
            listed = list(assignments.find("initialAssignment"))
            gone = [element for element in listed if (owner, element.get("symbol")) in replaced]
            for element in [assignments] if gone and gone == listed else gone:  # an empty list is invalid
                markup.remove(element)


def _set_species(markup: Markup, element: Element, value: float, size: float, is_concentration: bool) -> None:
    meant, other = ("initialConcentration", "initialAmount")[:: 1 if is_concentration else -1]
    if element.get(other) is not None and 0 < size < math.inf:
        markup.set(element, other, exact(value * size if is_concentration else value / size))
    else:
        markup.set(element, meant, exact(value), instead_of=other)


def exact(value: float) -> str:
    """The shortest text that reads back as the same double, in XML's spelling."""
    return repr(float(value)).replace("inf", "INF").replace("nan", "NaN")
