"""What problems must have in common before their evidence or their fits can be compared."""

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.target import Generative, Named, Target, problem_of
from sbml_infer.problem.priors import Improper


def require_proper_priors(targets: Named[Target]) -> None:
    for name, target in targets.items():
        for parameter in target.space.parameters:
            if isinstance(parameter.prior, Improper):
                raise Error(
                    f"The prior of '{parameter.id}' in '{name}' is improper, so the model has no evidence. "
                    "Give it finite bounds, or a distribution."
                )


def require_same_data(targets: Named[Target], by_likelihood: bool = True) -> None:
    """Ids may differ between rivals, and so may the order of rows. A likelihood is a probability for a count,
    and a density for any other value, and the two have no common scale."""
    (first, expected), *others = ((name, _data(x)[data_order(x)]) for name, x in targets.items())
    for name, found in others:
        if difference := _difference(expected, found):
            raise Error(
                f"'{first}' and '{name}' have different data: {difference}. "
                "Models can be compared only on the same measurements."
            )
        if by_likelihood and _difference(_counts(targets[first]), _counts(targets[name])):
            raise Error(
                f"One of '{first}' and '{name}' takes values for counts that the other takes as continuous, "
                "so their likelihoods cannot be compared. Give both a noise for counts, or neither."
            )


def data_order(target: Target) -> Ints:
    """Sorts the measurements by value, then by time."""
    return np.lexsort(_data(target).T[::-1])


def _data(target: Target) -> Floats:
    values = target.measured if isinstance(target, Generative) else np.empty(0)
    problem = problem_of(target)
    if not problem:
        return np.column_stack([values, np.zeros((len(values), 2))])
    times = problem.description.measurements["time"].to_numpy(float)
    return np.column_stack([values, times, problem.likelihood.censored])


def _counts(target: Target) -> Floats:
    problem, order = problem_of(target), data_order(target)
    is_count = problem.likelihood.counts if problem else np.zeros(len(order), bool)
    return _data(target)[order[is_count[order]]]


def _difference(one: Floats, other: Floats) -> str | None:
    if len(one) != len(other):
        return f"{len(one)} and {len(other)} measurements"
    same = np.isclose(one, other, rtol=1e-12, atol=0)
    if not same[:, 0].all():
        row = same[:, 0].argmin()
        return f"the value {min(one[row, 0], other[row, 0]):.12g} is in only one, or more often in one"
    if not same[:, 1].all():
        row = same[:, 1].argmin()
        return f"the value {one[row, 0]:g} is at time {one[row, 1]:g} in one, but at {other[row, 1]:g}"
    if not same.all():
        return f"the value {one[same[:, 2].argmin(), 0]:g} is a limit in one, and a measurement in the other"
    return None
