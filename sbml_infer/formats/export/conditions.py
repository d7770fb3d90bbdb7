"""Ready-to-run SBML for each course: its condition, equilibration, later changes and observables built in."""

from collections.abc import Callable, Iterator

import libsbml
import numpy as np

from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.formats.export.courses import Course, start_of
from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup
from sbml_infer.formats.export.note import add_note, remove_note
from sbml_infer.formats.export.values import set_values
from sbml_infer.model.editing import Ids, add_parameter, assign, at_latest_level, promote
from sbml_infer.model.expression import TIME, apply, number, symbol, symbols
from sbml_infer.model.mathml import to_ast
from sbml_infer.model.model import Model

FIRST = 1e9  # a priority above any in a model


def condition_models(
    estimates: Estimates, model: Model, courses: list[Course], warnings: list[str]
) -> Iterator[str]:
    """The text for each course. `model` is the problem's, or its approximation."""
    document = at_latest_level(model.document())
    renamed = _promote(document.getModel(), model, courses)
    base = Model(libsbml.writeSBMLToString(document), model.name)
    equilibrated = _equilibrated(estimates, model, courses)

    def rename(name: str) -> str:
        return renamed.get(name, name)

    for course in courses:
        copy = document.clone()
        core = copy.getModel()
        values = {name: value.value for name, value in course.periods[0].changes.items()}
        note = [*warnings, f"The experiment '{course.title}', from time {course.times[0]:g}."]
        if course in equilibrated:
            values = equilibrated[course]
            note.append(
                "Its initial values are the steady state of the equilibration, with the stimulus applied."
            )
            for event in core.getListOfEvents():
                if event.isSetTrigger():  # whatever fires at the start has acted on that state already
                    event.getTrigger().setInitialValue(True)
        later = [period for period in course.periods if period.start > course.times[0] and period.changes]
        _add_events(core, later, rename)
        for curve in course.curves:
            add_parameter(core, curve.id).setName(curve.title)
            assign(core.createAssignmentRule(), curve.id, to_ast(curve.formula, rename))
        markup = Markup(libsbml.writeSBMLToString(copy))
        set_values(markup, base, {rename(name): value for name, value in values.items()})
        remove_note(markup)
        add_note(markup, [*note, *estimates.provenance])
        yield markup.text()


def _promote(core: libsbml.Model, model: Model, courses: list[Course]) -> dict[str, str]:
    """Local parameters that an observable or a later period mentions become global."""
    later = [period.changes for course in courses for period in course.periods[1:]]
    formulas = [curve.formula for course in courses for curve in course.curves]
    mentioned = [*symbols(*formulas, *(x for c in later for x in c.values())), *(x for c in later for x in c)]
    ids = Ids([*model.equations.ids, *(curve.id for course in courses for curve in course.curves)])
    renamed = {name: ids.new(name) for name in dict.fromkeys(mentioned) if "." in name}
    for local, name in renamed.items():
        promote(core, local, name)
    return renamed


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


def _add_events(core: libsbml.Model, periods: list[Period], rename: Callable[[str], str]) -> None:
    """A period changes volumes, then the rest, and only then do the model's own events act."""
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
                (core.getParameter(rename(name)) or core.getElementBySId(name)).setConstant(False)
                assign(event.createEventAssignment(), rename(name), to_ast(period.changes[name], rename))
