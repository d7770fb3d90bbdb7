"""All that an algorithm sees of a problem. `Problem` is one target; the tests have analytic ones."""

from collections.abc import Mapping
from typing import Any, Protocol

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.problem.space import Space

ALONE = "the model"  # the name of a target that has no rivals


class Target(Protocol):
    """Methods take `theta` as (rows, parameters), in the model's units. Failed rows get -inf or NaN.

    Fits also need `linearize`, and ABC and the bootstrap `measured` and `generate`, as `Problem` has them.
    """

    space: Space

    def log_likelihood(self, theta: Floats) -> Floats: ...


class AllFailed(Error):
    """A run has nothing to show. Where the solver is the cause, the driver names that instead."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "Every evaluation failed: no point had a finite likelihood. Look for a prediction or a noise "
            "SD that is undefined or 0, or for a negative prediction on a logarithmic scale."
        )


def by_name(subject: Any) -> Mapping[str, Any]:
    """A run's subject is one target, or rival ones by name."""
    return subject if isinstance(subject, Mapping) else {ALONE: subject}


def has_likelihood(target: Any) -> bool:
    return hasattr(target, "log_likelihood") and not getattr(target, "stochastic", False)


def in_lanes(target: Any) -> bool:
    """The batch engine wants many rows a call and threads them itself. RoadRunner solves one at a time, so
    there the rows are shared among workers, and none is evaluated that might not be needed."""
    return getattr(getattr(target, "engine", None), "name", "") != "roadrunner"
