"""What a header may refer to, however it is typed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from sbml_infer.formats.sheets.sheet import plain
from sbml_infer.formats.tables.units import seconds
from sbml_infer.model.model import Model

ROLES = {
    "time": ("time", "times", "timepoint", "timepoints", "t"),
    "observable": ("observable", "observableid", "variable", "species", "readout", "analyte"),
    "value": ("value", "values", "measurement", "mean"),
    "sd": ("sd", "std", "stdev", "stddev", "sigma", "se", "sem", "err", "error"),
    "series": ("series",),
}
_BRACKETS = re.compile(r"(.+?)[ _]*[(\[{]([^()\[\]]*)[)\]}]")
_TIME_AND_UNIT = re.compile(r"(t|time(?:[ _]?point)?s?)(?: in |[ _/,.-]+)(\S+)", re.IGNORECASE)
_SD = "|".join(ROLES["sd"])
_SD_OF = re.compile(rf"(.+?)[ _.-]+\(?(?:{_SD})\)?|(?:{_SD})[ _.-]+(.+)|(?:{_SD}) ?\((.+)\)", re.IGNORECASE)
_REPLICATE_OF = re.compile(r"(.+?)[ _.-]+rep(?:licate)?[ _.-]*\d+", re.IGNORECASE)


_REPEAT = re.compile(
    r"((rep(licate|eat)?|exp(eriment|t)?|gel|blot|run|trial|n|r)\W*(\d+|\b[a-z])|#?\d|[a-z])\W*",
    re.IGNORECASE,
)


def is_repeat(label: str) -> bool:
    """Such as "rep 2", "Gel B" or "1"."""
    return bool(_REPEAT.fullmatch(label))


def split_unit(header: str) -> tuple[str, str]:
    """ "Time (min)" is ("Time", "min")."""
    if match := _BRACKETS.fullmatch(header):
        return match[1], match[2].strip()
    if (match := _TIME_AND_UNIT.fullmatch(header)) and seconds(match[2]):
        return match[1], match[2]
    if len(header) > 2 and seconds(header):
        return "time", header
    return header, ""


def role(header: str) -> str | None:
    name = "time" if re.match(r"(?i)time (since|after|post)\b", header) else plain(split_unit(header)[0])
    return next((role for role, names in ROLES.items() if name in names), None)


def sd_of(header: str) -> str | None:
    """The header of the values whose SD this column holds, if it is such a column."""
    match = _SD_OF.fullmatch(header) or _SD_OF.fullmatch(split_unit(header)[0])
    return match and (match[1] or match[2] or match[3])


def replicate_of(header: str) -> str:
    match = _REPLICATE_OF.fullmatch(split_unit(header)[0])
    return match[1] if match else header


class Matcher:
    """Finds the one name that a text spells: exactly, or else apart from its unit, case and spacing."""

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self._exact = dict.fromkeys(names)
        self._aliases = aliases or {}

    @classmethod
    def of_model(cls, model: Model) -> Matcher:
        """Published models often have ids such as `s12`, and say what is meant in the names."""
        document = model.document()
        sbml = document.getModel()
        elements = (*sbml.getListOfSpecies(), *sbml.getListOfParameters())
        return cls(model.equations.ids, {x.getId(): x.getName() for x in elements if x.getName()})

    @cached_property
    def _loose(self) -> list[dict[str, list[str]]]:
        tables: list[dict[str, list[str]]] = [{}, {}]
        for name in self._exact:
            tables[0].setdefault(plain(name), []).append(name)
        for name, alias in self._aliases.items():
            tables[1].setdefault(plain(alias), []).append(name)
        return tables

    def __call__(self, text: str) -> str | None:
        spellings = (text, split_unit(text)[0], split_unit(text)[0].removeprefix("[").removesuffix("]"))
        for spelling in spellings:
            if spelling in self._exact:
                return spelling
        for table in self._loose:
            for spelling in spellings:
                if len(found := table.get(plain(spelling), [])) == 1:
                    return found[0]
        return None
