"""The model that users hold, which can simulate itself."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats, Ints, as_list
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.stochastic import MOST_REACTIONS, StochasticEngine
from sbml_infer.engines.task import Experiment as Course
from sbml_infer.engines.task import Status, Task
from sbml_infer.errors import Error, listing
from sbml_infer.methods.method import require_count
from sbml_infer.model import model as plain
from sbml_infer.model.expression import symbol, symbols
from sbml_infer.model.settable import as_numbers, as_times
from sbml_infer.problem.binding import PARAMETER, bound_periods
from sbml_infer.problem.interventions import Experiment, intervene, require_experiment

MAX_VALUES = 500_000_000
PROBES = 8  # rows by which the engine is chosen


class Model(plain.Model):
    """This is an SBML model. It never changes: values are given to each simulation."""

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
        values: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
        *,
        experiment: Experiment | None = None,
        engine: str | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        stochastic: bool = False,
        runs: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Return the formulas in `outputs` (every species by default) at `times`, from time 0, with the
        changes of `experiment`. Lists in `values`, or a DataFrame, give several parameter sets, which the
        index then numbers.

        The engine is by default RoadRunner for one row, and "auto" for a list of rows or a stochastic run.
        A `stochastic` simulation counts molecules. With a number of `runs`, the index is (run, time).
        """
        if stochastic and (rtol is not None or atol is not None):
            raise Error("A stochastic simulation is exact, and takes no rtol or atol.")
        if not stochastic and (runs is not None or seed is not None):
            raise Error("runs and seed apply only to a simulation with stochastic=True.")
        for what, number, least in (("runs", runs, 1), ("seed", seed, 0)):
            if number is not None:
                require_count(what, number, least)
        values = {} if values is None else values
        task, theta, names, index = simulation_task(self, times, outputs, values, experiment)
        has_rows = any(np.ndim(value) for _, value in values.items())
        if len(theta) * (runs or 1) * len(index) * len(names) > MAX_VALUES:
            raise Error(
                f"That is more than the limit of {MAX_VALUES:,} values. "
                "Ask for fewer rows, runs, times or outputs."
            )
        if stochastic:
            table = _stochastic_runs(task, theta.repeat(runs or 1, axis=0), engine or "auto", seed)
        else:
            table = _solved(task, theta, engine or ("auto" if has_rows else "roadrunner"), rtol, atol)
        levels = {"row": range(len(theta))} if has_rows else {}
        levels |= {"run": range(runs)} if runs else {}
        rows = pd.Index(task.experiments[0].times[index], name="time")
        if levels:
            rows = pd.MultiIndex.from_product([*levels.values(), rows], names=[*levels, "time"])
        return pd.DataFrame(table[:, index].reshape(len(rows), len(names)), rows, names)


def simulation_task(
    model: plain.Model,
    times: ArrayLike,
    outputs: Sequence[str] | None,
    values: Mapping[str, ArrayLike] | pd.DataFrame,
    experiment: Experiment | None = None,
) -> tuple[Task, Floats, list[str], Ints]:
    """The task, its rows of parameters, its outputs' names, and each time's place in its solution."""
    asked = as_times(times)
    if asked.ndim != 1 or not len(asked) or not (asked >= 0).all():
        raise Error("times must be a list of numbers, none below 0: a simulation starts at time 0.")
    equations, columns = model.equations, as_numbers(model, values)
    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if len(set(lengths.values())) > 1:
        counts = listing([f"{name} has {count}" for name, count in lengths.items()])
        raise Error(f"The lists in values are rows, and need the same length: {counts}.")
    theta = np.empty((max(lengths.values(), default=1), len(columns)))
    for i, column in enumerate(columns.values()):
        theta[:, i] = column
    if outputs is None:
        outputs = list(equations.species) or [*equations.evolving, *equations.rules]
    names = as_list(outputs)
    grid, index = np.unique(asked, return_inverse=True)
    given = {name: symbol(PARAMETER + name) for name in columns}
    periods = intervene(model, (), [require_experiment(experiment, "experiment=")], given)
    course = Course(bound_periods(model, periods, given), grid)
    task = Task(model, tuple(symbols(*given.values())), (course,), tuple(map(model.parse, names)))
    return task, theta, names, index


def _solved(task: Task, theta: Floats, engine: str, rtol: float | None, atol: float | None) -> Floats:
    """A row that fails is NaN, unless all do."""
    solver = AutoEngine(task, theta[:: -(-len(theta) // PROBES)], engine, rtol, atol)
    width = max(int(task.offsets[-1]) * len(task.outputs), 1)
    parts = solver.in_blocks(lambda rows: solver.solve(theta[rows]), len(theta), width)
    status = np.concatenate([part.status for part in parts])
    if len(failed := np.flatnonzero(status)):
        cause = solver.explain(Status(status[failed[0]]), theta[failed[0]])
        if len(failed) == len(theta):
            raise Error(f"The simulation of {task.model.name} failed: {cause}.")
        rows = listing(list(map(str, failed)))
        warnings.warn(
            f"The simulation failed in these rows, which are NaN: {rows}. In the first, {cause}.",
            stacklevel=3,
        )
    return np.concatenate([part.values for part in parts])


def _stochastic_runs(task: Task, theta: Floats, engine: str, seed: int | None) -> Floats:
    """One run for each row. The first goes alone, so that a model that cannot be counted fails soon."""
    solver, rng, tables = (
        StochasticEngine(task, theta[0], engine, MOST_REACTIONS),
        np.random.default_rng(seed),
        [],
    )
    for rows in filter(len, (theta[:1], theta[1:])):
        solution = solver.solve(rows, rng)
        for status in solution.status[solution.status != Status.SOLVED]:
            raise Error(
                f"The stochastic simulation of {task.model.name} failed: {solver.explain(Status(status))}."
            )
        tables.append(solution.values)
    return np.concatenate(tables)
