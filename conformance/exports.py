"""Exports of published models at a perturbed point, judged without the export's own check."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import libsbml
import numpy as np
import pandas as pd

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge
from sbml_infer.engines.task import Period
from sbml_infer.formats.export.delays import has_delay
from sbml_infer.model.expression import ONE, number, substitute, symbol
from sbml_infer.model.settable import initial_values
from sbml_infer.problem.description import Description, Observable
from sbml_infer.problem.space import Parameter

TIMES = np.linspace(0, 10, 11)
VALUES = ("value", "size", "initialAmount", "initialConcentration")


def cases(corpora: Path) -> list[Case]:
    problems = sorted(corpora.glob("petab-benchmarks/*/*.yaml"))
    models = sorted(corpora.glob("biomodels/*.xml"))
    return [
        *(Case("export-benchmarks", path.parent.name, check_problem, path) for path in problems),
        *(Case("export-biomodels", path.stem, check_model, path) for path in models),
    ]


def check_problem(path: Path) -> Verdicts:
    def attempt() -> str | None:
        problem = si.Problem.load(path, engine="roadrunner")
        result = perturbed(problem)
        if not np.isfinite(result.log_likelihood):  # RoadRunner comes first because it compiles less
            problem = si.Problem.load(path, engine="batch", rtol=1e-8)
            result = perturbed(problem)
        if not np.isfinite(result.log_likelihood):
            return "the perturbed point has no likelihood"
        text = exported(result)
        if added := libsbml_errors(text) - libsbml_errors(problem.model.sbml):
            return f"libSBML finds new errors: {dict(added)}"
        reloaded = without_own_values(problem, si.Model(text), result.best.to_dict())
        found = reloaded.log_likelihood(reloaded.nominal)
        if not np.isclose(found, result.log_likelihood, rtol=1e-5, atol=1e-3):
            return f"the log-likelihood is {found}, not {result.log_likelihood}"
        return None

    return {"valid, same likelihood": judge(attempt)}


def check_model(path: Path) -> Verdicts:
    @cache
    def prepared() -> tuple[si.Model, dict[str, float], str]:
        try:
            model = si.Model.load(path)
            model.require_values((), map(symbol, _followed(model)))
        except si.Error as refusal:  # of the source, not of an export
            raise si.Unsupported(str(refusal)) from None
        result = perturbed(_some_problem(model))
        return model, result.best.to_dict(), exported(result)

    def intact() -> str | None:
        model, values, text = prepared()
        return difference(model.sbml, text, {name.rpartition(".")[2] for name in values})

    def simulated() -> str | None:
        model, values, text = prepared()
        if has_delay(model):
            raise si.Unsupported("Plain RoadRunner has no delays.")
        if model.equations.fast:
            raise si.Unsupported("Plain RoadRunner has no fast reactions.")
        fault = _disagreement(text, model, values)
        if fault and _disagreement(model.sbml, model, {}):
            raise si.Unsupported(f"Plain RoadRunner differs on the source too: {fault}")
        return fault

    return {"nothing else changed": judge(intact), "plain RoadRunner": judge(simulated)}


def perturbed(problem: si.Problem) -> si.Posterior:
    """A synthetic result near the nominal point, with draws so that uncertainty is written too."""
    factors = np.random.default_rng(0).uniform(0.99, 1.01, (20, len(problem.nominal)))
    theta = np.clip(problem.nominal * factors, *problem.space.bounds)
    value = problem.log_likelihood(theta[0])
    return si.Posterior.from_particles(problem, theta, np.zeros(20), best=theta[0], log_likelihood=value)


def exported(result: si.Posterior) -> str:
    with tempfile.TemporaryDirectory() as folder:
        return result.export(Path(folder, "calibrated.xml")).read_bytes().decode()


def without_own_values(problem: si.Problem, model: si.Model, best: dict[str, float]) -> si.Problem:
    """The problem on `model`, whose ids keep the values in its text. The rest of `best` is fixed."""
    description, held = problem.description, model.equations.initial
    given = description.fixed | best
    inside = {name: value for name, value in given.items() if name in held}
    numbers = {symbol(name): number(value) for name, value in inside.items()}
    experiments = {
        name: tuple(
            Period(p.start, dict(zip(p.changes, substitute(p.changes.values(), numbers), strict=True)))
            for p in periods
        )
        for name, periods in description.experiments.items()
    }
    table = description.measurements.copy()
    for column in table.filter(like="override_"):
        table[column] = table[column].map(lambda cell: inside.get(cell, cell))
    bare = replace(
        description,
        model=model,
        parameters=(Parameter("unused__", si.Uniform(0, 1), 0.5, False),),
        fixed={name: value for name, value in given.items() if name not in held},
        experiments=experiments,
        measurements=table,
    )
    return si.Problem.from_description(bare, *problem.settings)


def libsbml_errors(text: str) -> Counter[int]:
    document = libsbml.readSBMLFromString(text)
    document.checkConsistency()
    errors = map(document.getError, range(document.getNumErrors()))
    return Counter(error.getErrorId() for error in errors if error.isError() or error.isFatal())


def _plain_roadrunner(text: str, model: si.Model, names: list[str]) -> np.ndarray:
    import roadrunner

    runner = roadrunner.RoadRunner(text)
    runner.integrator.setValue("relative_tolerance", 1e-8)
    runner.integrator.setValue("absolute_tolerance", 1e-13)
    selections = [f"[{name}]" if name in model.equations.compartments else name for name in names]
    return np.array(runner.simulate(times=TIMES, selections=selections))


def _disagreement(text: str, model: si.Model, values: dict[str, float]) -> str | None:
    names = _followed(model)
    expected = model.simulate(TIMES, names, values).to_numpy()
    try:
        found = _plain_roadrunner(text, model, names)
    except RuntimeError as error:
        return str(error)
    slack = 1e-4 * np.abs(expected).max(axis=0) + 1e-9 * np.nanmax(np.abs(expected))
    for row, column in np.argwhere(~np.isclose(found, expected, 0, slack, equal_nan=True)):
        return f"{names[column]} at {TIMES[row]:g} is {found[row, column]}, not {expected[row, column]}"
    return None


def difference(source: str, export: str, ids: Collection[str]) -> str | None:
    """What differs, comments included, but for our note, the uncertainty and the values of `ids`."""
    before, after = (_stripped(text, ids) for text in (source, export))
    for a, b in zip([*before, None], [*after, None], strict=False):
        if a != b:
            return f"{a} became {b}"
    return None


def _stripped(text: str, ids: Collection[str]) -> list[tuple]:
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))

    def describe(element: ElementTree.Element) -> list[tuple]:
        name = str(element.tag).rpartition("}")[2]
        is_ours = element.get("class") == "sbml-infer" or name == "listOfUncertainties"
        if is_ours or (name == "initialAssignment" and element.get("symbol") in ids):
            return []
        children = [item for child in element for item in describe(child)]
        content = (element.text or "").strip()
        if name in ("notes", "listOfInitialAssignments") and not (children or content):
            return []
        attributes = {key: value for key, value in element.attrib.items() if "/distrib/" not in key}
        if element.get("id") in ids:
            stated = [key for key in VALUES if attributes.pop(key, None) and key.startswith("initial")]
            attributes["stated as"] = "".join(stated)
        return [(element.tag, attributes, content, (element.tail or "").strip()), *children, ("end", name)]

    return describe(ElementTree.fromstring(text.encode(), parser))


def _followed(model: si.Model) -> list[str]:
    return list(model.equations.species) or list(model.equations.evolving) or list(model.equations.rules)


def _some_problem(model: si.Model) -> si.Problem:
    """Estimates two ids of each kind that the model has, against synthetic zeros."""
    equations, start = model.equations, initial_values(model, {})
    document = model.document()
    core = document.getModel()
    free = [name for name in equations.initial if np.isfinite(start[name]) and start[name] > 0]
    kinds = [
        [name for name in free if "." in name],
        [name for name in free if core.getParameter(name) is not None],
        [name for name in free if name in equations.species and not core.getInitialAssignment(name)],
        [
            name
            for name in free
            if core.getCompartment(name) is not None and core.getCompartment(name).isSetSize()
        ],
        [name for name in free if core.getInitialAssignment(name) and core.getParameter(name) is not None],
    ]
    parameters = tuple(
        Parameter(name, si.LogUniform(start[name] / 10, start[name] * 10), start[name], True)
        for name in dict.fromkeys(name for kind in kinds for name in kind[:2])
    )
    observables = {name: Observable(symbol(name), ONE) for name in _followed(model)[:5]}
    rows = [(name, "only", time, 0.0, name) for name in observables for time in TIMES]
    table = pd.DataFrame(rows, columns=["observable", "experiment", "time", "value", "series"])
    description = Description(model, parameters, observables, {"only": (Period(),)}, table)
    return si.Problem.from_description(description, "roadrunner")
