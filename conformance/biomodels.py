"""Curated models, against a fresh load in plain RoadRunner: as published, and with other parameter values."""

from __future__ import annotations

import warnings
from functools import cache, partial
from pathlib import Path

import libsbml
import numpy as np

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge
from sbml_infer.model.expression import number, substitute, symbol, walk
from sbml_infer.model.usage import stated_math

TIMES = np.linspace(0, 10, 21) * 1.0137  # off the whole numbers, at which models like to switch


def cases(corpora: Path) -> list[Case]:
    return [Case("biomodels", path.stem, check, path) for path in sorted(corpora.glob("biomodels/*.xml"))]


def check(path: Path) -> Verdicts:
    load = cache(lambda: si.Model.load(path))

    @cache
    def simulate(engine: str, changed: bool) -> np.ndarray:
        model = load()
        return model.simulate(
            TIMES, outputs(model), _changes(model) if changed else {}, engine=engine
        ).to_numpy()

    def compare(expected: np.ndarray, engine: str, changed: bool) -> str | None:
        return disagreement(simulate(engine, changed), expected, outputs(load()))

    verdicts = {
        "simulates": judge(lambda: None if simulate("roadrunner", False).size else "no output", si.Error)
    }
    if verdicts["simulates"].kind == "wrong":
        return verdicts
    for changed, label in ((False, "matches plain RoadRunner"), (True, "matches it after changes")):
        if verdicts["simulates"].kind == "right" and (expected := _plain(load(), changed)) is not None:
            verdicts[label] = judge(partial(compare, expected, "roadrunner", changed))
    if verdicts["simulates"].kind == "right":
        verdicts["batch"] = judge(partial(compare, simulate("roadrunner", False), "batch", False))
    return verdicts


def disagreement(
    found: np.ndarray, expected: np.ndarray, names: list[str], agreement: float = 1e-3
) -> str | None:
    """`agreement` is a share of each column's largest value."""
    sizes = np.nan_to_num(np.abs(expected), posinf=0).max(axis=0)
    # A species that stays 12 orders of magnitude below the largest is rounding noise.
    close = np.isclose(found, expected, rtol=0, atol=agreement * sizes + 1e-12 * sizes.max(), equal_nan=True)
    for row, column in np.argwhere(~close):
        return f"{names[column]} is {found[row, column]} in row {row}, not {expected[row, column]}"
    return None


def outputs(model: si.Model) -> list[str]:
    equations = model.equations
    return list(dict.fromkeys([*equations.species, *equations.evolving])) or list(equations.rules)


def _changes(model: si.Model) -> dict[str, float]:
    """Stated sizes and values, each moved by up to 5%. Whole numbers stay, as they may be switches."""
    rng, equations = np.random.default_rng(0), model.equations
    stated = {name: x.value for name, x in equations.initial.items() if x.op == "number"}
    sizes = set(equations.compartments.values())
    movable = {x: v for x, v in stated.items() if np.isfinite(v) and (not v.is_integer() or x in sizes)}
    return {name: float(f"{value * rng.uniform(0.95, 1.05):.6g}") for name, value in movable.items()}


def _plain(model: si.Model, changed: bool) -> np.ndarray | None:
    """None where plain RoadRunner cannot load or solve the model."""
    import roadrunner

    document = libsbml.readSBMLFromString(model.sbml)
    for name, value in _changes(model).items() if changed else ():
        _write(document.getModel(), name, value, name in model.equations.compartments)
    try:
        with warnings.catch_warnings(action="ignore"):
            runner = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
        runner.timeCourseSelections = [
            f"[{x}]" if x in model.equations.compartments else x for x in outputs(model)
        ]
        for setting, value in (
            ("relative_tolerance", 1e-10),
            ("absolute_tolerance", 1e-18),
            ("maximum_num_steps", 10**5),
        ):
            runner.integrator.setValue(setting, value)
        runner.integrator.setValue("maximum_time_step", TIMES[1] / 20)
        # It fires a trigger such as `time == 2` only if that is an output time.
        grid = np.union1d(TIMES, _instants(model, changed))
        return np.array(runner.simulate(times=grid))[grid.searchsorted(TIMES)]
    except RuntimeError:
        return None


def _instants(model: si.Model, changed: bool) -> list[float]:
    """0 and the values that the model tests for equality, and each whole time unit after, as for doses."""
    equations = model.equations
    initial = equations.at_start({x: number(v) for x, v in _changes(model).items()} if changed else {})
    sides = [side for node in walk(stated_math(equations)) if node.op == "eq" for side in node.args]
    values = [x.value for x in substitute(sides, {symbol(name): x for name, x in initial.items()})]
    later = [x for value in [*values, 0.0] for x in np.cumsum([value, *[1] * int(TIMES[-1])])]
    return [value for value in later if 0 < value < TIMES[-1]]


def _write(model: libsbml.Model, name: str, value: float, is_concentration: bool) -> None:
    model.removeInitialAssignment(name)
    reaction, _, local = name.partition(".")
    if local:
        model.getReaction(reaction).getKineticLaw().getParameter(local).setValue(value)
    elif (species := model.getSpecies(name)) is not None:
        (species.setInitialConcentration if is_concentration else species.setInitialAmount)(value)
    elif (compartment := model.getCompartment(name)) is not None:
        compartment.setSize(value)
    elif (parameter := model.getParameter(name)) is not None:
        parameter.setValue(value)
    else:
        model.getSpeciesReference(name).setStoichiometry(value)
