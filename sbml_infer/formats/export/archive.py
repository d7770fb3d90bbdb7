"""COMBINE archives: the calibrated model, and each experiment ready to run, with what it should give.

Each course has its own SBML, with its condition, equilibration, later changes and observables built in.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.formats.export.check import check_validity
from sbml_infer.formats.export.courses import Course, Expected
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup, nest, printable
from sbml_infer.formats.export.sbml import add_note, remove_note
from sbml_infer.formats.export.sedml import sedml
from sbml_infer.formats.export.solver import Mismatch, Solver
from sbml_infer.formats.export.values import set_values
from sbml_infer.model.editing import Editor, Ids, at_latest_level
from sbml_infer.model.expression import TIME, apply, number, symbol, symbols
from sbml_infer.model.mathml import to_ast
from sbml_infer.model.model import Model
from sbml_infer.problem.description import start_of

FIRST = 1e9  # a priority above any in a model
SPECIFICATIONS = "http://identifiers.org/combine.specifications"
CONTENT_TYPES = {
    ".xml": f"{SPECIFICATIONS}/sbml",
    ".sedml": f"{SPECIFICATIONS}/sed-ml",
    ".csv": "http://purl.org/NET/mediatypes/text/csv",
    ".tsv": "http://purl.org/NET/mediatypes/text/tab-separated-values",
    ".yaml": "http://purl.org/NET/mediatypes/application/yaml",
    ".html": "http://purl.org/NET/mediatypes/text/html",
}


def experiment_files(
    estimates: Estimates, model: Model, expected: list[Expected], warnings: list[str]
) -> dict[str, str]:
    """By name. Each experiment has its own SED-ML, because COPASI takes one task from a file."""
    contents: dict[str, str] = {}
    texts = _condition_models(estimates, model, [curves.course for curves in expected], warnings)
    for curves, text in zip(expected, texts, strict=True):
        if not contents:  # they differ in little but values, and validation is slow
            check_validity(text, model)
        _check(text, curves, estimates.solver)
        file = curves.course.file
        contents[file("xml")] = text
        contents[file("sedml")] = sedml(curves.course, estimates.solver)
        contents[file("expected.csv")] = curves.table.to_csv(lineterminator="\n")
        contents[file("measured.csv")] = _measured(curves.course).to_csv(na_rep="NaN", lineterminator="\n")
    return contents


def write_archive(path: Path, contents: Mapping[str, str]) -> None:
    """No file is the master, so tools that can run several SED-ML files run them all."""
    entries = {".": f"{SPECIFICATIONS}/omex", "./manifest.xml": f"{SPECIFICATIONS}/omex-manifest"}
    entries |= {f"./{name}": CONTENT_TYPES[Path(name).suffix] for name in contents}
    lines = [f'<content location="{location}" format="{kind}"/>' for location, kind in entries.items()]
    lines = nest("omexManifest", lines, f'xmlns="{SPECIFICATIONS}/omex-manifest"')
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("manifest.xml", "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *lines, ""]))
        for name, text in contents.items():
            archive.writestr(name, text)


def _check(text: str, expected: Expected, solver: Solver) -> None:
    course = expected.course
    experiment = Experiment((Period(course.times[0]),), course.times)
    task = Task(Model(text, course.title), (), (experiment,), tuple(symbol(c.id) for c in course.curves))
    errors = expected.errors(solver.solve(task))
    if errors.max() > solver.allowed_error:
        curve = course.curves[int(np.argmax(errors))]
        raise Mismatch(f"'{curve.title}' in '{course.title}' is off by {errors.max():.2g} of its peak")


def _measured(course: Course) -> pd.DataFrame:
    """A row for each measurement, so that replicates stay."""
    return pd.concat([curve.measured.to_frame(curve.id) for curve in course.curves]).sort_index(kind="stable")


def _condition_models(
    estimates: Estimates, model: Model, courses: list[Course], warnings: list[str]
) -> Iterator[str]:
    """The text for each course. `model` is the problem's, or its approximation."""
    shared = Editor(at_latest_level(model.document()))
    _promote(shared, model, courses)
    base = Model(shared.text(), model.name)
    ids, idle = model.equations.initial, []
    try:
        equilibrated = _equilibrated(estimates, model, courses, ids)
    except Mismatch:  # a waste product may grow for ever
        idle = estimates.idle(model)
        equilibrated = _equilibrated(estimates, model, courses, [x for x in ids if x not in idle])
    for course in courses:
        editor = Editor(shared.document.clone(), shared.renamed)
        values = {name: value.value for name, value in course.periods[0].changes.items()}
        note = [*warnings, f"The experiment '{course.title}', from time {course.times[0]:g}."]
        if course in equilibrated:
            state, waiting = equilibrated[course]
            values = {name: values[name] for name in idle if name in values} | state
            note.append(
                "Its initial values are the steady state of the equilibration, with the stimulus applied."
            )
            if idle:
                note.append(f"These act on nothing measured, and were not equilibrated: {', '.join(idle)}.")
            triggers = [event.getTrigger() for event in editor.model.getListOfEvents()]
            for position, trigger in enumerate(x for x in triggers if x is not None and x.isSetMath()):
                # Whatever else fires at the start has acted on that state already.
                trigger.setInitialValue(position not in waiting)
        later = course.periods[2 if course in equilibrated else 1 :]
        _add_events(editor, [period for period in later if period.changes], course.times[0])
        for curve in course.curves:
            editor.declare(curve.id).setName(printable(curve.title))
            editor.assign(curve.id, curve.formula)
        markup = Markup(editor.text())
        set_values(markup, base, {editor.id(name): value for name, value in values.items()})
        remove_note(markup)
        add_note(markup, [*note, *estimates.provenance])
        yield markup.text()


def _promote(editor: Editor, model: Model, courses: list[Course]) -> None:
    """Local parameters that an observable or a later period mentions become global."""
    later = [period.changes for course in courses for period in course.periods[1:]]
    formulas = [curve.formula for course in courses for curve in course.curves]
    mentioned = [*symbols(*formulas, *(x for c in later for x in c.values())), *(x for c in later for x in c)]
    ids = Ids([*model.equations.ids, *(curve.id for course in courses for curve in course.curves)])
    for name in dict.fromkeys(mentioned):
        if "." in name:
            editor.promote(name, ids.new(name))


def _equilibrated(
    estimates: Estimates, model: Model, courses: list[Course], names: Collection[str]
) -> dict[Course, tuple[dict[str, float], set[int]]]:
    """For each course that follows an equilibration, the values of `names` from which it starts, and the
    positions of the events that have yet to act if the start triggers them, because they have a delay."""
    if not (chosen := [course for course in courses if course.periods[0].start == -np.inf]):
        return {}
    model = estimates.description.switched(model)
    waiting = {
        position: apply("select", event.trigger, 0, event.delay)
        for position, event in enumerate(model.equations.events)
        if event.delay and any(name in names for name in event.assignments)
    }
    experiments = tuple(
        Experiment(periods, np.array([start_of(c.periods)]))
        for c in chosen
        for periods in (c.periods[:2], (c.periods[0], Period(start_of(c.periods))))
    )
    values = estimates.solver.solve(Task(model, (), experiments, (*map(symbol, names), *waiting.values())))
    return {
        course: (
            {name: x for name, x in zip(names, state.tolist(), strict=False) if np.isfinite(x)},
            {position for position, delay in zip(waiting, rest[len(names) :], strict=True) if delay > 0},
        )
        for course, state, rest in zip(chosen, values[::2], values[1::2], strict=True)
    }


def _add_events(editor: Editor, periods: list[Period], start: float) -> None:
    """A period changes volumes, then the rest, and only then do the model's own events act."""
    core = editor.model
    for position, event in enumerate(core.getListOfEvents() if periods else ()):
        if not event.isSetPriority():
            event.createPriority().setMath(to_ast(number(-position)))
    for period in periods:
        volumes = [name for name in period.changes if core.getCompartment(name) is not None]
        others = [name for name in period.changes if name not in volumes]
        for priority, names in ((2 * FIRST, volumes), (FIRST, others)):
            if not names:
                continue
            event = core.createEvent()
            event.setUseValuesFromTriggerTime(True)
            event.createPriority().setMath(to_ast(number(priority)))
            trigger = event.createTrigger()
            trigger.setInitialValue(bool(period.start > start))
            trigger.setPersistent(True)
            trigger.setMath(to_ast(apply("le", period.start, TIME)))
            for name in names:
                (core.getParameter(editor.id(name)) or core.getElementBySId(name)).setConstant(False)
                editor.assign_in(event, name, period.changes[name])
