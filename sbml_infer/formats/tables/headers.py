"""What a header or a label refers to. Only what a convention explains is ever taken off it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from sbml_infer.errors import Error, listing
from sbml_infer.formats.sheets.sheet import plain, tidy
from sbml_infer.formats.tables.conventions import (
    FORMS,
    REPEAT,
    ROLES,
    STATISTICS,
    is_repeat,
    is_unit,
    look_up,
)
from sbml_infer.formats.tables.times import seconds
from sbml_infer.model.expression import Expr, symbol
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants

_BRACKETS = re.compile(r"(.+?)[ _]*[(\[{]([^()\[\]]*)[)\]}]")
_TIME_AND_UNIT = re.compile(
    r"(t|elapsed(?:[ _]time)?|time(?:[ _]?point)?s?)(?: in |[ _/,.-]+)(\S+)", re.IGNORECASE
)
_WORDS = "|".join(STATISTICS.values())
_AFFIXES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<name>.+?)[ _.:-]+(?P<word>{_WORDS}|(?=rep)(?:{REPEAT})|(?<=:)y\d+)",
        rf"(?P<word>{_WORDS}) ?\((?P<name>.+)\)",
        rf"(?P<word>{_WORDS})[ _.-]+(?P<name>.+)",
    )
]


@dataclass(frozen=True)
class Label:
    """A text taken apart. `ids` are all that its name may mean."""

    name: str
    unit: str = ""
    statistic: str = ""
    is_concentration: bool = False
    is_initial: bool = False
    ids: tuple[str, ...] = ()
    is_exact: bool = False

    @property
    def id(self) -> str:
        if len(self.ids) > 1:
            raise Error(f"'{self.name}' may mean {listing(self.ids)}. Write the id in its place.")
        return self.ids[0]


def split_brackets(header: str) -> tuple[str, str]:
    """ "Time (min)", "time_min" and "minutes" are all a time and its unit."""
    if match := _BRACKETS.fullmatch(header):
        return match[1], match[2].strip()
    if (match := _TIME_AND_UNIT.fullmatch(header)) and seconds(match[2]):
        return match[1], match[2]
    return ("time", header) if len(header) > 2 and seconds(header) else (header, "")


def word(header: str) -> str:
    """The header as the conventions see it."""
    return plain(split_brackets(header)[0])


def role(header: str) -> str:
    return look_up(ROLES, word(header))


def readings(text: str) -> Iterator[Label]:
    """The whole text as a name, and then what is left as each unit, statistic or form comes off."""
    label: Label | None = Label(text)
    while label:
        yield label
        label = _peeled(label)


def _peeled(label: Label) -> Label | None:
    for pattern, (is_concentration, is_initial) in FORMS.items():
        if match := re.fullmatch(pattern, label.name):
            name = next(filter(None, match.groups())).strip('"')
            if name.count("[") == name.count("]") and not re.search(r"\].*\[", name):
                return replace(label, name=name, is_concentration=is_concentration, is_initial=is_initial)
    parts = [(match["name"], match["word"]) for x in _AFFIXES if (match := x.fullmatch(label.name))]
    if match := _BRACKETS.fullmatch(label.name):
        parts.insert(0, (match[1], match[2].strip()))
    for name, part in parts:
        if (statistic := look_up(STATISTICS, part.lower())) and label.statistic in ("", "mean", statistic):
            return replace(label, name=name, statistic=statistic)
        if is_repeat(part) or statistic == "mean":
            return replace(label, name=name)
        if is_unit(part) and not label.unit:
            return replace(label, name=name, unit=part)
    return None


class Vocabulary:
    """The names that a table may use: the user's own, the model's ids, and its SBML names, in that order."""

    def __init__(self, model: Model, observed: Collection[str]) -> None:
        self.observed = observed
        self.names = [*observed, *model.equations.ids]
        self.constants = set(constants(model)).difference(observed)
        document = model.document()
        sbml = document.getModel()
        species = list(sbml.getListOfSpecies())
        places = {x.getId(): x for x in sbml.getListOfCompartments()}
        self._volumes = {
            x.getId(): x.getCompartment()
            for x in species
            if x.getHasOnlySubstanceUnits() and places[x.getCompartment()].getSpatialDimensionsAsDouble() != 0
        }
        # Published models often have ids such as `s12`, and say what is meant in the names.
        titled = ([*species, *sbml.getListOfParameters()], [*places.values(), *sbml.getListOfReactions()])
        ranks = [
            [(name, name) for name in observed],
            [(name, name) for name in model.equations.ids],
            *([(x.getName(), x.getId()) for x in elements if x.getName()] for elements in titled),
            # COPASI tells namesakes apart by their compartments.
            [(f"{_title(x)}{{{_title(places[x.getCompartment()])}}}", x.getId()) for x in species],
        ]
        self._indexes = {spell: [_index(rank, spell) for rank in ranks] for spell in (tidy, plain)}

    def __call__(self, text: str) -> Label | None:
        """Any exact reading wins over every reading that disregards case and spacing."""
        labels = list(readings(text))
        for spell, indexes in self._indexes.items():
            for label in labels:
                for index in indexes:
                    if ids := index.get(spell(label.name)):
                        return replace(label, ids=tuple(ids), is_exact=spell is tidy)
        return None

    def refuse_brackets(self, text: str, place: str) -> None:
        """For a text that matches nothing: a known name with unknown brackets is no stranger to the model."""
        for name, inside in (split_brackets(label.name) for label in readings(text)):
            if inside and (label := self(name)):
                option = (
                    f"--set '{label.id}={text}'"
                    if label.id in self.constants
                    else f"--observe '{text}=FORMULA'"
                )
                raise Error(
                    f"{place}: '{text}' names {label.id}, but '{inside}' is no known unit. "
                    f"Say what it means with {option}, or use --ignore '{text}'."
                )

    def needs_volume(self, label: Label) -> bool:
        """Whether this is the concentration of a species that the model counts as an amount."""
        return label.is_concentration and label.id in self._volumes and label.id not in self.observed

    def observable(self, label: Label) -> tuple[str, Expr]:
        """Its name and its formula."""
        if self.needs_volume(label):
            return f"{label.id}_concentration", symbol(label.id) / symbol(self._volumes[label.id])
        return label.id, symbol(label.id)


def _title(element: Any) -> str:
    return str(element.getName() or element.getId())


def _index(names: list[tuple[str, str]], spell: Callable[[str], str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for text, meant in names:
        index.setdefault(spell(text), []).append(meant)
    return index
