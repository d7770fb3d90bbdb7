"""Ready-to-run SBML for each course: its condition, equilibration, later changes and observables built in."""

from collections.abc import Iterator

import numpy as np

from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.formats.export.courses import Course, start_of
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup
from sbml_infer.formats.export.note import add_note, remove_note
from sbml_infer.formats.export.values import set_values
from sbml_infer.model.editing import Editor, Ids, at_latest_level
from sbml_infer.model.expression import TIME, apply, number, symbol, symbols
from sbml_infer.model.mathml import to_ast
from sbml_infer.model.model import Model

FIRST = 1e9  # a priority above any in a model


def condition_models(
    estimates: Estimates, model: Model, courses: list[Course], warnings: list[str]
) -> Iterator[str]:
    """The text for each course. `model` is the problem's, or its approximation."""
    shared = Editor(at_latest_level(model.document()))
    _promote(shared, model, courses)
    base = Model(shared.text(), model.name)
    equilibrated = _equilibrated(estimates, model, courses)
    for course in courses:
        editor = Editor(shared.document.clone(), shared.renamed)
        values = {name: value.value for name, value in course.periods[0].changes.items()}
        note = [*warnings, f"The experiment '{course.title}', from time {course.times[0]:g}."]
        if course in equilibrated:
            values = equilibrated[course]
            note.append(
                "Its initial values are the steady state of the equilibration, with the stimulus applied."
            )
            for event in editor.model.getListOfEvents():
                if event.isSetTrigger():  # whatever fires at the start has acted on that state already
                    event.getTrigger().setInitialValue(True)
        later = [period for period in course.periods if period.start > course.times[0] and period.changes]
        _add_events(editor, later)
        for curve in course.curves:
            editor.declare(curve.id).setName(curve.title)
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
    estimates: Estimates, model: Model, courses: list[Course]
) -> dict[Course, dict[str, float]]:
    """The state from which each course that follows an equilibration starts."""
    if not (chosen := [course for course in courses if course.periods[0].start == -np.inf]):
        return {}
    initial = model.equations.initial
    experiments = tuple(Experiment(c.periods[:2], np.array([start_of(c.periods)])) for c in chosen)
    states = estimates.solver.solve(Task(model, (), experiments, tuple(map(symbol, initial))))
    return {
        course: {name: x for name, x in zip(initial, state.tolist(), strict=True) if np.isfinite(x)}
        for course, state in zip(chosen, states, strict=True)
    }


def _add_events(editor: Editor, periods: list[Period]) -> None:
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
            trigger.setInitialValue(True)
            trigger.setPersistent(True)
            trigger.setMath(to_ast(apply("le", period.start, TIME)))
            for name in names:
                (core.getParameter(editor.id(name)) or core.getElementBySId(name)).setConstant(False)
                editor.assign_in(event, name, period.changes[name])
