"""The time-course cases of the SBML Test Suite, within each case's own tolerances."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge


def cases(corpora: Path) -> list[Case]:
    folders = sorted(path.parent for path in corpora.glob("sbml-test-suite/*/*-settings.txt"))
    return [Case("sbml", folder.name, check, folder) for folder in folders if _settings(folder).get("steps")]


def check(folder: Path) -> Verdicts:
    load = cache(lambda: si.Model.load(max(folder.glob(f"{folder.name}-sbml-l?v?.xml"))))

    def attempt(engine: str) -> str | None:
        model, settings = load(), _settings(folder)
        variables, amounts, concentrations = (
            settings[key].replace(",", " ").split() for key in ("variables", "amount", "concentration")
        )
        start, steps = float(settings["start"]), int(settings["steps"])
        times = start + float(settings["duration"]) * np.arange(steps + 1) / steps
        outputs = [_formula(model, name, name in amounts, name in concentrations) for name in variables]
        found = model.simulate(times, outputs, engine=engine).to_numpy()
        expected = pd.read_csv(folder / f"{folder.name}-results.csv", skipinitialspace=True).to_numpy(float)[
            :, 1:
        ]
        tolerances = float(settings["relative"]), float(settings["absolute"])
        for row, column in np.argwhere(~np.isclose(found, expected, *tolerances, equal_nan=True)):
            return (
                f"{variables[column]} at {times[row]:g} is {found[row, column]}, not {expected[row, column]}"
            )
        return None

    return {engine: judge(partial(attempt, engine)) for engine in ("roadrunner", "batch")}


def _settings(folder: Path) -> dict[str, str]:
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
