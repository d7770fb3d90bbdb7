"""What problems must have in common before their evidence can be compared."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sbml_infer.errors import Error
from sbml_infer.problem.priors import Improper

ALONE = "the model"  # the name of a problem that has no rivals


def by_name(subject: Any) -> Mapping[str, Any]:
    return subject if isinstance(subject, Mapping) else {ALONE: subject}


def require_comparable(targets: Mapping[str, Any]) -> None:
    first, *others = targets
    for name, target in targets.items():
        for parameter in target.space.parameters:
            if isinstance(parameter.prior, Improper):
                raise Error(
                    f"The prior of '{parameter.id}' in '{name}' is improper, so the model has no evidence. "
                    "Give it finite bounds, or a distribution."
                )
    for name in others:
        if difference := _difference(_data(targets[first]), _data(targets[name])):
            raise Error(
                f"'{first}' and '{name}' have different data: {difference}. "
                "Evidence can be compared only on the same measurements."
            )


def require_likelihoods(targets: Mapping[str, Any]) -> None:
    for name, target in targets.items():
        if not has_likelihood(target):
            raise Error(f"'{name}' is stochastic and has no likelihood. Use method=AbcSmc().")


def has_likelihood(target: Any) -> bool:
    return hasattr(target, "log_likelihood") and not getattr(target, "stochastic", False)


def _data(target: Any) -> np.ndarray:
    """Rows of value and time, sorted. Ids may differ between rivals, and so may the order of rows."""
    values = getattr(target, "measured", np.empty(0))
    timed = hasattr(target, "description")
    times = target.description.measurements["time"].to_numpy(float) if timed else np.zeros(len(values))
    return np.column_stack([values, times])[np.lexsort([times, values])]


def _difference(one: np.ndarray, other: np.ndarray) -> str | None:
    if len(one) != len(other):
        return f"{len(one)} and {len(other)} measurements"
    same = np.isclose(one, other, rtol=1e-12, atol=0)
    if not same[:, 0].all():
        row = same[:, 0].argmin()
        return f"the value {min(one[row, 0], other[row, 0]):.12g} is in only one, or more often in one"
    if not same.all():
        row = same[:, 1].argmin()
        return f"the value {one[row, 0]:g} is at time {one[row, 1]:g} in one, but at {other[row, 1]:g}"
    return None
