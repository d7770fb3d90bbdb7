"""The observable table, and the values that measurements give to its placeholders."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sbml_infer.errors import Error
from sbml_infer.formats.petab.files import Files
from sbml_infer.formats.petab.formulas import Names, parse_formula, split
from sbml_infer.formats.sheets.sheet import at
from sbml_infer.model.expression import Expr, symbol, symbols
from sbml_infer.problem.description import Observable
from sbml_infer.problem.noise import LAPLACE, NORMAL, NoiseFamily

KINDS = ("observable", "noise")
FAMILIES = (NORMAL, LAPLACE)  # those that PEtab has
_NOISE: dict[str, tuple[Any, NoiseFamily]] = {
    f"{prefix}{family.name}": (transformation, family)
    for family in FAMILIES
    for prefix, transformation in (("", "lin"), ("log-", "log"), ("log10-", "log10"))
}


@dataclass(frozen=True)
class Declared:
    """`observable.placeholders` are those of the formula, those of the noise, and then `by_condition`."""

    observable: Observable
    counts: tuple[int, int]
    by_condition: tuple[str, ...]  # ids that the model lacks and conditions set


def read_observables(files: Files, names: Names, set_by_conditions: Collection[str]) -> dict[str, Declared]:
    table = files.observables
    table.require("observableId", "observableFormula", "noiseFormula")
    table.require_unique("observableId")
    table.require_known("observableTransformation", ("lin", "log", "log10"), "a transformation")
    table.require_known("noiseDistribution", _NOISE, "a noise distribution")
    declared: dict[str, Declared] = {}
    plain: dict[str, Expr] = {}  # observables that later ones may mention
    for place, row in table.rows():
        with at(place):
            name = row["observableId"]
            own, noise_own = (_placeholders(row, kind, files.version) for kind in KINDS)
            meanings = {x: symbol(x) for x in (*own, *noise_own, *set_by_conditions)}
            formula = names.formula(row["observableFormula"], plain | meanings)
            itself = {} if name in names.model_ids else {name: formula}
            noise = names.formula(row["noiseFormula"], plain | itself | meanings)
            if not own:
                plain |= itself
            by_condition = tuple(x for x in symbols(formula, noise) if x in set_by_conditions)
            transformation, family = _NOISE[row.get("noiseDistribution", "normal")]
            if transformation == "lin":
                transformation = row.get("observableTransformation", "lin")
            placeholders = (*own, *noise_own, *by_condition)
            observable = Observable(formula, noise, transformation, family, placeholders)
            declared[name] = Declared(observable, (len(own), len(noise_own)), by_condition)
    return declared


def _placeholders(row: dict[str, str], kind: str, version: int) -> list[str]:
    if version == 2:
        return split(row.get(f"{kind}Placeholders", ""))
    pattern = re.compile(rf"{kind}Parameter([1-9]\d*)_{re.escape(row['observableId'])}")
    matches = filter(None, map(pattern.fullmatch, symbols(parse_formula(row[f"{kind}Formula"]))))
    found = sorted(matches, key=lambda match: int(match[1]))
    if found and int(found[-1][1]) != len(found):
        raise Error(f"the placeholders up to '{found[-1][0]}' must be numbered 1, 2, ... without a gap.")
    return [match[0] for match in found]
