"""The model that users hold, which can simulate itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats, Ints, as_list
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.task import Experiment, Period, Rows, Status, Task
from sbml_infer.errors import Error
from sbml_infer.model import model as plain
from sbml_infer.model.expression import symbol
from sbml_infer.model.settable import require_numbers

MAX_VALUES = 500_000_000


class Model(plain.Model):
    """An SBML model. It never changes: values are given to each simulation."""

    @classmethod
    def _of(cls, model: plain.Model) -> Model:
        """The same model, without reading its document again."""
        if isinstance(model, cls):
            return model
        held = cls.__new__(cls)
        vars(held).update(vars(model))
        return held

    def simulate(
        self,
        times: ArrayLike,
        outputs: Sequence[str] | None = None,
        values: Mapping[str, float] | None = None,
        *,
        engine: str = "roadrunner",
        rtol: float | None = None,
        atol: float | None = None,
        stochastic: bool = False,
        runs: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Formulas in `outputs` (every species by default) at `times`, starting from time 0.

        A `stochastic` simulation counts molecules. With a number of `runs`, the index is (run, time).
        """
        if stochastic and (engine != "roadrunner" or rtol is not None or atol is not None):
            raise Error("A stochastic simulation is exact, and takes no engine, rtol or atol.")
        if not stochastic and (runs is not None or seed is not None):
            raise Error("runs and seed apply only to a simulation with stochastic=True.")
        for what, number, least in (("runs", runs, 1), ("seed", seed, 0)):
            if number is not None and not (isinstance(number, Integral) and number >= least):
                raise Error(f"{what} must be a whole number, at least {least}, not {number!r}.")
        task, theta, names, index = simulation_task(self, times, outputs, values or {})
        if stochastic:
            table = _stochastic_runs(task, theta, index, runs or 1, seed)
        else:
            solver = AutoEngine(task, theta, engine, rtol, atol)
            solution = solver.solve(theta)
            if status := Status(solution.status[0]):
                raise Error(f"The simulation of {self.name} failed: {solver.explain(status, theta[0])}.")
            table = solution.values[0, index]
        rows = pd.Index(task.experiments[0].times[index], name="time")
        if runs:
            rows = pd.MultiIndex.from_product([range(runs), rows], names=["run", "time"])
        return pd.DataFrame(table, rows, names)


def simulation_task(
    model: plain.Model, times: ArrayLike, outputs: Sequence[str] | None, values: Mapping[str, float]
) -> tuple[Task, Floats, list[str], Ints]:
    """The task, its one row of parameters, its outputs' names, and each time's place in its solution."""
    asked = np.atleast_1d(np.asarray(times, float))
    if asked.ndim != 1 or not len(asked) or not (asked >= 0).all():
        raise Error("times must be a list of numbers, none below 0: a simulation starts at time 0.")
    equations = model.equations
    require_numbers(model, values)
    if outputs is None:
        outputs = list(equations.species) or [*equations.evolving, *equations.rules]
    names = as_list(outputs)
    grid, index = np.unique(asked, return_inverse=True)
    period = Period(0.0, {name: symbol(f"${name}") for name in values})
    parameters = tuple(f"${name}" for name in values)
    task = Task(model, parameters, (Experiment((period,), grid),), tuple(map(model.parse, names)))
    return task, np.array([list(values.values())], float), names, index


def _stochastic_runs(task: Task, theta: Floats, index: Ints, runs: int, seed: int | None) -> Floats:
    """The outputs at the times in `index`, one run below the other."""
    from sbml_infer.engines.roadrunner.gillespie import MAX_REACTIONS, GillespieEngine

    if runs * len(index) * len(task.outputs) > MAX_VALUES:
        raise Error(
            f"That is more than the limit of {MAX_VALUES:,} values. Ask for fewer runs, times or outputs."
        )
    engine, tables = GillespieEngine(task), []
    for own_seed in np.random.default_rng(seed).integers(2**32, size=(runs, 1)):
        solution = engine.solve(Rows(theta, own_seed))
        if solution.status[0]:
            cause = (
                f"it took more than {MAX_REACTIONS:,} reactions; simulate so many molecules deterministically"
                if solution.status[0] == Status.TOO_MANY_STEPS
                else "a rate became negative or undefined; write each direction as a reaction of its own"
            )
            raise Error(f"The stochastic simulation of {task.model.name} failed: {cause}.")
        tables.append(solution.values[0, index])
    return np.concatenate(tables)
