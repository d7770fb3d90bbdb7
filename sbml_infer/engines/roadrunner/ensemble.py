"""Stochastic runs of a model, as a table."""

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.engines.roadrunner.gillespie import MAX_REACTIONS, GillespieEngine
from sbml_infer.engines.simulate import simulation_task
from sbml_infer.engines.task import Status
from sbml_infer.errors import Error
from sbml_infer.model.model import Model

MAX_VALUES = 500_000_000


def ensemble(
    model: Model,
    times: ArrayLike,
    outputs: Sequence[str] | None,
    values: Mapping[str, float],
    runs: int | None,
    seed: int | None,
) -> pd.DataFrame:
    for what, number, least in (("runs", runs, 1), ("seed", seed, 0)):
        if number is not None and not (isinstance(number, Integral) and number >= least):
            raise Error(f"{what} must be a whole number, at least {least}, not {number!r}.")
    task, theta, names, index = simulation_task(model, times, outputs, values)
    if (runs or 1) * len(index) * len(names) > MAX_VALUES:
        raise Error(
            f"That is more than the limit of {MAX_VALUES:,} values. Ask for fewer runs, times or outputs."
        )
    engine, tables = GillespieEngine(task), []
    for own_seed in np.random.default_rng(seed).integers(2**32, size=(runs or 1, 1)):
        solution = engine.solve(theta, own_seed)
        if solution.status[0]:
            cause = (
                f"it took more than {MAX_REACTIONS:,} reactions; simulate so many molecules deterministically"
                if solution.status[0] == Status.TOO_MANY_STEPS
                else "a rate became negative or undefined; write each direction as a reaction of its own"
            )
            raise Error(f"The stochastic simulation of {model.name} failed: {cause}.")
        tables.append(solution.values[0, index])
    rows = pd.Index(task.experiments[0].times[index], name="time")
    if runs:
        rows = pd.MultiIndex.from_product([range(runs), rows], names=["run", "time"])
    return pd.DataFrame(np.concatenate(tables), rows, names)
