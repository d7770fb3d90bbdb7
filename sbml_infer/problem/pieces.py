"""A problem's experiments cut at every measurement, so that each piece can be solved from any state."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.task import Experiment, Period, Rows, Solution, Task
from sbml_infer.errors import Unsupported, listing
from sbml_infer.model.editing import Editor
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import TIME, Evaluator, Expr, number, substitute, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.structure import Structure
from sbml_infer.problem.description import clock_at_start, start_of, substituted, timed
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

_KNOWN: WeakKeyDictionary[Problem, Pieces] = WeakKeyDictionary()


def pieces_of(problem: Problem) -> Pieces:
    if problem not in _KNOWN:
        _KNOWN[problem] = Pieces(problem)
    return _KNOWN[problem]


@dataclass(frozen=True)
class _Stage:
    """A period, as formulas over the task's parameters."""

    constants: Evaluator
    jump: Evaluator | None  # the states after its changes, from those before


class Pieces:
    """The pieces of all experiments in order, each with an entry in the arrays below.

    A piece ends at a measurement or at the end of its period. An experiment's first piece has no length.
    One compiled task solves them all, since a row brings its own span, states and constants.
    """

    def __init__(self, problem: Problem) -> None:
        task, self._parent = problem.task, problem.engine
        _refuse_what_has_no_state(problem)
        equations, self._parameters = task.model.equations, task.parameters
        self.states = equations.evolving
        changed = {name for e in task.experiments for period in e.periods for name in period.changes}
        # An initial assignment must keep the value that it had at the start, whatever the states are now.
        constants = [
            name
            for name, value in equations.initial.items()
            if name not in self.states and (name in changed or value.op != "number")
        ]
        self._stages: list[_Stage] = []
        pieces = [
            (index, *piece)
            for index, experiment in enumerate(task.experiments)
            for piece in self._cut(equations, constants, experiment, int(task.offsets[index]))
        ]
        self.experiment, self.start, self.end, self.slot, self._stage, self.jumps = map(
            np.array, zip(*pieces, strict=True)
        )
        self.opens: Bools = np.diff(self.experiment, prepend=-1) != 0
        self.outputs, self._constants = len(task.outputs), constants

        starts = tuple(_until_start(experiment) for experiment in task.experiments)
        self._starter = self._engine(Task(task.model, task.parameters, starts, (*map(symbol, self.states),)))
        given = {name: symbol(f"$constant {name}") for name in constants}
        whole = Experiment((Period(self.start.min(), given),), np.array([self.end.max()]))
        names = tuple(x.name for x in given.values())
        self._stepper = self._engine(Task(_resuming(task.model), names, (whole,), task.outputs).with_state())
        rates = equations.with_rules(map(equations.rate_of, self.states))
        self._non_negative = self._never_negative(problem.space, rates)
        fixed = equations.initial.keys() - {*constants, *self.states}
        self._rates = Evaluator(substitute(rates, {symbol(name): equations.initial[name] for name in fixed}))

    def __len__(self) -> int:
        return len(self.slot)

    def initial(self, theta: Floats, for_differences: bool = False) -> Solution:
        """The states at the start, after any equilibration, as (rows, experiments, states)."""
        return self._solve(self._starter, Rows(theta, for_differences=for_differences))

    def advance(
        self, piece: Ints, theta: Floats, states: Floats, span: tuple[float, float] | None = None
    ) -> Solution:
        """From `states` through each row's piece, or through a `span` of it that lies after any jump.

        Values are (rows, 1, the outputs and then the states).
        """
        constants, states = self._inputs(piece, theta, states, self.jumps[piece] & (span is None))
        spans = (
            np.tile(span, (len(piece), 1)) if span else np.column_stack([self.start[piece], self.end[piece]])
        )
        return self._extended(constants, states, spans)

    def jumped(self, piece: Ints, theta: Floats, states: Floats) -> Floats:
        """The states after the changes with which each row's piece begins."""
        return self._inputs(piece, theta, states, self.jumps[piece])[1]

    def rates(self, piece: Ints, theta: Floats, states: Floats, time: float) -> Floats:
        """Of the states, at a time in each row's piece. They are continued below 0 as the solution is."""
        constants, states = self._inputs(piece, theta, states, np.zeros(len(piece), bool))
        both = np.stack(self._reflected(states)[1:])
        names = [*self._constants, *self.states]
        found = self._rates(dict(zip(names, [*constants.T, *np.moveaxis(both, 2, 0)], strict=True)), time)
        at_zero, mirrored = np.stack([np.broadcast_to(x, both.shape[:2]) for x in found], axis=2)
        return 2 * at_zero - mirrored

    def observe(self, piece: Ints, theta: Floats, states: Floats) -> Floats:
        """The outputs, if these are the states at the end of each row's piece."""
        constants, states = self._inputs(piece, theta, states, np.zeros(len(piece), bool))
        spans = self.end[piece, None].repeat(2, axis=1)
        return self._extended(constants, states, spans).values[:, 0, : self.outputs]

    def _inputs(self, piece: Ints, theta: Floats, states: Floats, jumps: Bools) -> tuple[Floats, Floats]:
        constants, states = np.empty((len(piece), len(self._constants))), states.copy()
        for index in np.unique(stages := self._stage[piece]):
            stage, rows = self._stages[index], stages == index
            named = dict(zip(self._parameters, theta[rows].T, strict=True))
            for column, values in enumerate(stage.constants(named)):
                constants[rows, column] = values
            if stage.jump and (rows := rows & jumps).any():
                named = dict(
                    zip([*self._parameters, *self.states], [*theta[rows].T, *states[rows].T], strict=True)
                )
                for column, values in enumerate(stage.jump(named)):
                    states[rows, column] = values
        return constants, states

    def _extended(self, constants: Floats, states: Floats, spans: Floats) -> Solution:
        """Rate laws mean nothing for a negative amount, so the solution is continued to one by reflection
        through 0. That keeps it smooth, and is exact for a linear model."""
        again, at_zero, reflected = self._reflected(states)
        starts = np.vstack([at_zero, reflected[again]])
        rows = np.append(np.arange(len(states)), again)
        both = self._solve(self._stepper, Rows(np.hstack([constants[rows], starts]), None, spans[rows], True))
        solution, mirrored = both[: len(states)], both[len(states) :]
        solution.values[again] = 2 * solution.values[again] - mirrored.values
        solution.status[again] = np.maximum(solution.status[again], mirrored.status)
        if solution.fingerprints is not None and mirrored.fingerprints is not None:
            solution.fingerprints[again] += mirrored.fingerprints
        return solution

    def _reflected(self, states: Floats) -> tuple[Ints, Floats, Floats]:
        """The rows with a negative amount, and all rows with such amounts at 0, and then mirrored."""
        below = (states < 0) & self._non_negative
        return np.flatnonzero(below.any(axis=1)), np.where(below, 0, states), np.where(below, -states, states)

    def _solve(self, engine: AutoEngine, rows: Rows) -> Solution:
        engine.setting = self._parent.setting  # which a run changes
        engine.follow(self._parent)
        return engine.solve(rows)

    def _engine(self, task: Task) -> AutoEngine:
        parent = self._parent
        decision = parent.decision
        if decision.budgets:  # differences need the stiff method, so the other is not compiled
            decision = replace(decision, budgets=replace(decision.budgets, explicit=0))
        probes = np.ones((1, len(task.parameters)))
        return AutoEngine(task, probes, parent.request, parent.rtol, parent.atol, decision)

    def _cut(
        self, equations: Equations, constants: list[str], experiment: Experiment, offset: int
    ) -> list[tuple[float, float, int, int, bool]]:
        """Each piece's start, end, place among a solution's times (or -1), stage, and whether it jumps."""
        first, pieces = experiment.periods[0], list[tuple[float, float, int, int, bool]]()
        values = substituted(equations.at_start(first.changes), clock_at_start(first))
        values = {name: values[name] for name in equations.initial if name not in self.states}
        for period, end, own in experiment.spans():
            changes = {} if period is first else _in_terms_of(equations, values, period)
            for name in changes.keys() - {*self.states}:
                if read := {*symbols(changes[name])} & {*self.states}:
                    raise _refusal(f"'{name}' is set from {listing(sorted(read))} during an experiment")
                values[name] = changes[name]
            if period.start == -math.inf:
                continue
            stops = [*zip(experiment.times[own], range(offset + own.start, offset + own.stop), strict=True)]
            stops += [(end, -1)] * (end < math.inf)
            jumps = bool(pieces) and not changes.keys().isdisjoint(self.states)
            if not pieces and stops[0][0] > period.start:
                stops.insert(0, (period.start, -1))
            jump = Evaluator(changes.get(name, symbol(name)) for name in self.states) if jumps else None
            time = period.start
            for stop, slot in stops:
                pieces.append((time, float(stop), slot, len(self._stages), jumps))
                time, jumps = float(stop), False
            self._stages.append(_Stage(Evaluator(values[name] for name in constants), jump))
        return pieces

    def _never_negative(self, space: Space, rates: list[Expr]) -> Bools:
        structure = Structure(dict(zip(map(symbol, self.states), rates, strict=True)))
        theta = np.vstack([space.typical, space.start_quantile([[1e-3], [1 - 1e-3]])])
        # Uncounted, as a run's count must not depend on whether the pieces were known.
        starts = self._starter.solve_with(self._starter.setting, Rows(theta)).values
        starts_below = (starts < 0).any(axis=(0, 1))
        return ~starts_below & np.array([not structure.may_be_negative(symbol(x)) for x in self.states])


def _in_terms_of(equations: Equations, constants: Mapping[str, Expr], period: Period) -> dict[str, Expr]:
    """A later period's changes, over the task's parameters and the states alone."""
    meanings = {symbol(name): value for name, value in constants.items()}
    meanings[TIME] = number(period.start)
    changes = substitute(equations.with_rules(period.changes.values()), meanings)
    return dict(zip(period.changes, changes, strict=True))


def _until_start(experiment: Experiment) -> Experiment:
    start = start_of(experiment.periods)
    return Experiment(tuple(p for p in timed(experiment.periods) if p.start <= start)[:2], np.array([start]))


def _resuming(model: Model) -> Model:
    """The model in which a trigger that is already true at the start of a piece does not fire again."""
    if all(event.initially_true for event in model.equations.events):
        return model
    editor = Editor(model.document())
    for event in editor.model.getListOfEvents():
        event.getTrigger().setInitialValue(True)
    return Model(editor.text(), model.name)


def _refusal(what: str) -> Unsupported:
    return Unsupported(
        "Multiple shooting and the Kalman filter restart the model from given states, and cannot when "
        f"{what}. Use the default method."
    )


def _refuse_what_has_no_state(problem: Problem) -> None:
    task, equations = problem.task, problem.task.model.equations
    if problem.model.iterates or problem.model.explicit:
        raise _refusal("it has fast reactions or non-linear algebraic rules")
    try:
        replace(task, experiments=()).require_spans()
    except Unsupported:
        raise _refusal("it has a delay, which needs the whole past") from None
    if not equations.evolving:
        raise _refusal("it has no states that change")
    if problem.measurement.references:
        raise _refusal("the measurements are relative to other simulated values (relative_to)")
    if any(experiment.times[-1] == math.inf for experiment in task.experiments):
        raise _refusal("a steady state is measured")
    later = [p for e in task.experiments for p in e.periods[1:] if p.start > start_of(e.periods)]
    if resized := equations.influences(equations.compartments.values()) & {
        x for p in later for x in p.changes
    }:
        raise _refusal(f"a volume changes with {listing(sorted(resized))} during an experiment")
    for event in equations.events:
        # A state that is moved past a threshold, by a method or by a period, would skip the event.
        if event.delay or later or {*symbols(*equations.with_rules([event.trigger]))} & {*equations.evolving}:
            raise _refusal(f"the event {event.id} has a delay, waits for a state, or meets timed changes")
