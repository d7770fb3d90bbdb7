"""Stochastic simulation, by RoadRunner's direct method."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import reduce

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.propensities import VALID, Step, frozen_in_time, steps
from sbml_infer.engines.roadrunner.pulses import Pulses
from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import Failure, Runner, status_of
from sbml_infer.engines.roadrunner.schedule import Inputs, plans
from sbml_infer.engines.task import Rows, Solution, Status, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import ONE, Expr, apply, substitute, symbol, symbols
from sbml_infer.model.timing import CLOCK, just_after


class GillespieEngine:
    """Amounts are numbers of molecules, and kinetic laws are propensities. Safe to call from threads."""

    def __init__(self, task: Task, max_reactions: int) -> None:
        self.task = task
        self._lock = threading.Lock()
        all_steps, rewrite = steps(task), Rewrite(task)
        self._runner = _Direct(rewrite, all_steps, max_reactions)
        self._plans = [plans(rewrite, experiment) for experiment in task.experiments]
        self._inputs = Inputs(rewrite)

    def solve(self, rows: Rows, tolerances: Tolerances) -> Solution:
        """One exact run for each row, which depends only on its parameters and its seed."""
        task, runner, theta = self.task, self._runner, rows.theta
        seeds = np.zeros(len(rows), int) if rows.seeds is None else rows.seeds
        values = np.empty((len(theta), task.offsets[-1], len(task.outputs)))
        status = np.zeros(len(theta), np.int64)
        table = self._inputs.table(theta)
        for row, (inputs, seed) in enumerate(zip(table, seeds.tolist(), strict=True)):
            named, done = dict(zip(task.parameters, theta[row].tolist(), strict=True)), 0
            try:
                with self._lock:
                    runner.integrator.setValue("seed", seed)
                    for own, columns in zip(self._plans, self._inputs.columns, strict=True):
                        runner.reset(inputs[columns].tolist(), own[0].start)
                        for period in filter(lambda period: period.times, own):
                            if period.changes:
                                period.changes.apply(runner, named, period.start)
                            values[row, done : done + period.outputs] = runner.advance(period.times)[
                                : period.outputs
                            ]
                            done += period.outputs
            except (Failure, RuntimeError) as error:
                values[row], status[row] = np.nan, status_of(error)
        return Solution(values, status)


class _Direct(Runner):
    """RoadRunner fires timed events late, and can miss others, so here they fire only at restarts.

    A run is split wherever time switches something, and all reactions halt as soon as a trigger changes.
    """

    def __init__(self, rewrite: Rewrite, all_steps: list[Step], max_reactions: int) -> None:
        equations, model = rewrite.equations, rewrite.model
        outputs = [rewrite.observe(output) for output in rewrite.task.outputs]
        self._switches = Pulses(rewrite, every_kink=True)
        self._switch_time = rewrite.add_parameter()
        frozen = _smooth_between_stops(rewrite, [step.propensity for step in all_steps])
        frozen = substitute(frozen, {CLOCK: symbol(self._switch_time)})
        conditions, laws = frozen[: len(equations.events)], frozen[len(equations.events) :]
        while (reaction := model.removeReaction(0)) is not None:
            law = equations.rules[rewrite.original(reaction.getId())]
            rewrite.assign(rewrite.add_parameter(name=reaction.getId()), law)

        self._armed = rewrite.add_parameter()
        triggers = rewrite.store_triggers(armed=self._armed)
        pairs = zip(conditions, map(symbol, triggers.values()), strict=True)
        calm = _all([apply("eq", apply("not", now), apply("not", stored)) for now, stored in pairs])
        rates = [symbol(rewrite.define(law)) for law in laws]
        # In RoadRunner every comparison with NaN is true.
        faults = [apply("lt", *pair) for rate in rates for pair in ((rate, VALID[0]), (VALID[1], rate))]
        valid = _all([apply("not", fault) for fault in faults])
        count = rewrite.add_counter()
        brief = apply("lt", symbol(count), max_reactions)
        self._flags = [rewrite.define(flag) for flag in (calm, valid, brief)]
        self._runs = rewrite.define(_all([symbol(flag) for flag in self._flags]))
        for step, rate in zip(all_steps, rates, strict=True):
            propensity = apply("select", symbol(self._runs), apply("max", rate, 0), 0)
            rewrite.add_reaction(propensity, {rewrite.id(x): n for x, n in step.changes.items()} | {count: 1})

        super().__init__(rewrite, outputs, triggers)
        self._counted = np.array(
            [
                i
                for i, x in enumerate(self.model.getFloatingSpeciesIds())
                if rewrite.original(x) in equations.flows
            ],
            np.int32,
        )
        self.roadrunner.setIntegrator("gillespie")
        self.integrator = self.roadrunner.integrator
        self.integrator.setValue("variable_step_size", False)
        # Only a call of `simulate` lets the integrator find out whether rates depend on time.
        self.model[count] = max_reactions
        self.roadrunner.simulate(0, 1e-300, 2)

    def advance(self, times: Sequence[float]) -> Floats:
        switches = self._switches.between(self, self.time, times[-1]) if self._switches else []
        # `time >= t` turns true at t, and `time > t` just after.
        stops = (
            [x for t in [self.time, *switches] for x in (t, just_after(t))][:0:-1] if self._switches else []
        )
        self._fire(self.time)
        rows = []
        for time in times:
            while stops and stops[-1] <= time:
                self._react(stop := stops.pop())
                self._fire(stop)
            self._react(time)
            rows.append(self.roadrunner.getSelectedValues())
        return np.array(rows)[:, : self.width]

    def _react(self, end: float) -> None:
        while just_after(self.time) < end:
            self.integrator.integrate(self.time, end - self.time)
            if self.model[self._runs]:
                break
            calm, valid, brief = self.read(self._flags)
            if not brief or (calm and not valid):
                raise Failure(Status.DIVERGED if brief else Status.TOO_MANY_STEPS)
            self._fire(min(self.model.getTime(), end))  # the clock stands at the last reaction
        self.jump(end)

    def _fire(self, time: float) -> None:
        self.jump(time)
        self.model[self._switch_time] = just_after(time)
        self._round()
        if self._triggers:
            self.model[self._armed] = 1
            self.restart()
            self.model[self._armed] = 0
            self._round()
            self.pause(time)

    def _round(self) -> None:
        if len(self._counted):
            self.model.setFloatingSpeciesAmounts(
                self._counted, self.model.getFloatingSpeciesAmounts(self._counted).round()
            )


def _all(conditions: list[Expr]) -> Expr:
    return reduce(lambda a, b: apply("and", a, b), conditions, ONE)


def _smooth_between_stops(rewrite: Rewrite, propensities: list[Expr]) -> list[Expr]:
    """Triggers, then propensities, with switches read at CLOCK: RoadRunner stalls at a jump in time."""
    equations, evolving = rewrite.equations, set(rewrite.equations.evolving)
    triggers = equations.with_rules([event.trigger for event in equations.events])
    marks, varies = frozen_in_time([*triggers, *propensities], lambda node: node.name not in evolving)
    # Where rates vary with time, RoadRunner does not tell when it halted.
    if varies and evolving.intersection(symbols(*triggers)):
        raise Unsupported("both rates that vary with time and events that depend on the state")
    return marks.frozen
