"""The time-course cases of the SBML Test Suite, within each case's own tolerances."""

from __future__ import annotations

from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge


def cases(corpora: Path) -> list[Case]:
    folders = sorted(path.parent for path in corpora.glob("sbml-test-suite/*/*-settings.txt"))
    return [
        Case("sbml", folder.name, check, folder) for folder in folders if settings_of(folder).get("steps")
    ]


class Request(NamedTuple):
    """What a case asks for."""

    times: np.ndarray
    variables: list[str]
    outputs: list[str]  # their formulas
    expected: pd.DataFrame

    @classmethod
    def of(cls, folder: Path, model: si.Model) -> Request:
        settings = settings_of(folder)
        variables, amounts, concentrations = (
            settings[key].replace(",", " ").split() for key in ("variables", "amount", "concentration")
        )
        start, steps = float(settings["start"]), int(settings["steps"])
        times = start + float(settings["duration"]) * np.arange(steps + 1) / steps
        outputs = [_formula(model, name, name in amounts, name in concentrations) for name in variables]
        return cls(
            times,
            variables,
            outputs,
            pd.read_csv(folder / f"{folder.name}-results.csv", skipinitialspace=True),
        )


@lru_cache(1)
def load(folder: Path) -> si.Model:
    return si.Model.load(max(folder.glob(f"{folder.name}-sbml-l?v?.xml")))


def check(folder: Path) -> Verdicts:
    def attempt(engine: str) -> str | None:
        times, variables, outputs, table = Request.of(folder, model := load(folder))
        found, expected = (
            model.simulate(times, outputs, engine=engine).to_numpy(),
            table.to_numpy(float)[:, 1:],
        )
        settings = settings_of(folder)
        tolerances = float(settings["relative"]), float(settings["absolute"])
        for row, column in np.argwhere(~np.isclose(found, expected, *tolerances, equal_nan=True)):
            return (
                f"{variables[column]} at {times[row]:g} is {found[row, column]}, not {expected[row, column]}"
            )
        return None

    return {engine: judge(partial(attempt, engine)) for engine in ("roadrunner", "batch")}


def settings_of(folder: Path) -> dict[str, str]:
    lines = (folder / f"{folder.name}-settings.txt").read_text().splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _formula(model: si.Model, name: str, as_amount: bool, as_concentration: bool) -> str:
    sizes = model.equations.compartments
    if name in sizes:
        return f"{name} * {sizes[name]}" if as_amount else name
    if as_concentration and name in model.equations.species:
        document = model.document()
        return f"{name} / {document.getModel().getSpecies(name).getCompartment()}"
    return name
