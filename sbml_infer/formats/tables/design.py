"""The experiments of a lab table: one for each combination of the values that its rows set."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from functools import cache

import numpy as np
import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.model.expression import TIME, ZERO, Expr, number, symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants
from sbml_infer.model.usage import dynamics
from sbml_infer.problem.description import Changes, Experiments, substituted


def as_formula(cell: float | str) -> Expr:
    return symbol(cell) if isinstance(cell, str) else number(cell)


def conditions(settings: pd.DataFrame, stated: pd.DataFrame) -> tuple[dict[str, Changes], pd.Series]:
    """What each distinct row of `stated` sets, by label and in rising order, and the label of each row.

    `stated` has the cells as the user wrote them, and `settings` the values of ids that follow from those.
    """
    if stated.columns.empty:
        return {"default": {}}, pd.Series("default", stated.index)
    codes = stated.groupby([cells for _, cells in stated.items()], dropna=False).ngroup().to_numpy()
    firsts = np.unique(codes, return_index=True)[1]
    found = {}
    for shown, row in zip(stated.to_numpy(object)[firsts], settings.to_numpy(object)[firsts], strict=True):
        cells = (
            (name, str(x).removesuffix(".0")) for name, x in zip(stated, shown, strict=True) if pd.notna(x)
        )
        label = ", ".join(dict.fromkeys(f"{name}={text}" for name, text in cells)) or "default"
        found[label] = {name: as_formula(x) for name, x in zip(settings, row, strict=True) if pd.notna(x)}
    return found, pd.Series(np.array(list(found), object)[codes], stated.index)


def resting(during: Changes, equilibrate: Mapping[str, float | None]) -> Changes:
    """What holds before the stimulus. An id that is given as None has the model's value."""
    changes = {name: value for name, value in during.items() if name not in equilibrate}
    return changes | {name: number(value) for name, value in equilibrate.items() if value is not None}


def periods(
    model: Model,
    during: dict[str, Changes],
    before: dict[str, Changes] | None,
    stimuli: Collection[str],
    parameters: Collection[str],
) -> Experiments:
    if before is None:
        return {label: (Period(0.0, changes),) for label, changes in during.items()}
    # Inputs bring ids of their own that change at time 0.
    switched = [
        *stimuli,
        *(x for label in during for x, value in before[label].items() if during[label].get(x) is not value),
    ]

    @cache
    def restart(changed: tuple[str, ...]) -> Changes:
        """The values at time 0, over the ids that an experiment's row sets."""
        given = {name: symbol(name) for name in (*parameters, *changed)}
        start = model.equations.at_start(given)
        settable = [name for name in dict.fromkeys(switched) if name in model.equations.initial]
        return {name: start[name] for name in _following(model, settable, given)}

    experiments: Experiments = {}
    for label, changes in during.items():
        values = {TIME: ZERO} | {symbol(name): value for name, value in changes.items()}
        stimulus = substituted(restart(tuple(changes)), values)
        experiments[label] = (Period(-math.inf, before[label]), Period(0.0, stimulus))
    return experiments


def _following(model: Model, stimuli: list[str], given: Changes) -> list[str]:
    """The ids that take new values at time 0: the stimuli, and the constants that are derived from them.

    A stimulus that only gives species their initial values is a dose, so those species are set too.
    """
    equations, unchanging = model.equations, set(constants(model))
    start = equations.at_start(given | {name: symbol(name) for name in stimuli})
    formulas = [*equations.rules.values(), *equations.algebraic, *dynamics(equations)]
    acting = {*symbols(*formulas), *equations.compartments.values()}
    targets = list(stimuli)
    for stimulus in stimuli:
        derived = [name for name in equations.initial if stimulus in symbols(start[name])]
        is_dose = acting.isdisjoint(unchanging.intersection(derived)) and stimulus in unchanging
        targets += [name for name in derived if is_dose or name in unchanging]
    return list(dict.fromkeys(targets))
