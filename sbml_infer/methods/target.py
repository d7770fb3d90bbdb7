"""What a method may ask of a problem. A `Problem` follows every protocol; the tests have analytic targets.

All take `theta` as (rows, parameters), in the model's units. A row that fails gets -inf or NaN.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar, cast, runtime_checkable

import numpy as np

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.problem.likelihood import Linearization
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space
from sbml_infer.problem.stochastic import Stochastic

ALONE = "the model"  # the name of a target that has no rivals
BLOCK_SECONDS = 0.02  # of solves, beside which a block's own overhead is small


@runtime_checkable
class Target(Protocol):
    @property
    def space(self) -> Space: ...


@runtime_checkable
class Tractable(Target, Protocol):
    def log_likelihood(self, theta: Floats) -> Floats: ...


@runtime_checkable
class Differentiable(Tractable, Protocol):
    """It can be fitted, also to other data than its own: `measured` gives each row a data set."""

    def log_likelihood(self, theta: Floats, measured: Floats | None = None) -> Floats: ...

    def linearize(self, theta: Floats, measured: Floats | None = None) -> Linearization: ...


@runtime_checkable
class Predictive(Target, Protocol):
    def predict(self, theta: Floats) -> Floats:
        """The model's value for each measurement."""
        ...


@runtime_checkable
class Generative(Target, Protocol):
    @property
    def measured(self) -> Floats: ...

    def generate(self, theta: Floats, rng: np.random.Generator, noise: bool) -> tuple[Floats, Floats]:
        """Simulated data, with or without measurement noise, and their residuals."""
        ...


@runtime_checkable
class Refittable(Differentiable, Generative, Protocol):
    """It can be fitted to data sets that it has simulated."""


class Hierarchical(Problem):
    """What a method `needs` that takes a problem with individuals. No other method does."""


@dataclass(frozen=True)
class InSpace:
    """A target's likelihood under other priors, or in other coordinates."""

    target: Tractable
    space: Space

    def log_likelihood(self, theta: Floats) -> Floats:
        return self.target.log_likelihood(theta)


T = TypeVar("T", bound=Target)
Named = Mapping[str, T]
Subject = Target | Named[Target]  # of a run: one target, or rivals by name


class AllFailed(Error):
    """A run has nothing to show. Where the solver is the cause, the driver names that instead."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "Every evaluation failed: no point had a finite likelihood. Look for a prediction or a noise "
            "SD that is undefined or not above 0, for a negative prediction of a count or on a logarithmic "
            "scale, or for a binomial mean above its trials."
        )


def by_name(subject: T | Named[T]) -> Named[T]:
    return subject if isinstance(subject, Mapping) else {ALONE: subject}


def require(target: object, needs: type[T], name: str = ALONE, what: str = "This method") -> T:
    """Refuses a target that does not follow the protocol that a method needs."""
    if has_individuals(target) and needs is not Hierarchical:
        remedy = "Use fit or sample with the default method, and compare for rival models."
        raise not_for_individuals(what, remedy)
    if needs is Hierarchical and not has_individuals(target):
        raise Error(f"{what} needs a problem with individuals. Give it individuals= and vary=.")
    if isinstance(target, needs) or needs is Hierarchical:
        return cast(T, target)
    if isinstance(target, Stochastic):
        which = "A stochastic model" if name == ALONE else f"'{name}' is stochastic and"
        raise Error(f"{which} has no likelihood. Use ABC: method=AbcSmc(), or --method abc-smc.")
    wanted = f"a {needs.__name__} target" if isinstance(target, Target) else "a problem"
    raise Error(
        f"A {type(target).__name__} is not {wanted}. "
        'Make one with Problem(model, data, priors) or Problem.load("problem.yaml").'
    )


def require_estimates(target: Target) -> None:
    if not len(target.space):
        raise Error("The problem has nothing to estimate. Name ids with priors= or --estimate.")


def has_individuals(target: object) -> bool:
    return isinstance(target, Problem) and target.description.population is not None


def problem_of(target: Target) -> Problem | None:
    """The model and the measurements behind a target, whether it reads them as stochastic or not."""
    if isinstance(target, Stochastic):
        return target.problem
    return target if isinstance(target, Problem) else None


def in_lanes(target: Target) -> bool:
    """The batch engine wants many rows a call and threads them itself. RoadRunner solves one at a time, so
    there the rows are shared among workers, and none is evaluated that might not be needed."""
    return not (isinstance(target, Problem | Stochastic) and target.engine.name == "roadrunner")


def solve_seconds(target: Target) -> float:
    """For one row, to a factor of about 3. A method has no clock, so that its runs repeat."""
    if not isinstance(target, Problem):
        return 2e-5
    states = len(target.model.equations.evolving)
    solve = 2e-5 + 5e-7 * len(target.task.experiments) * states * (1 + states / 10)
    return solve * (1 if target.engine.name == "batch" else 10) + 4e-8 * len(target.measured)


def row_blocks(target: Target, count: int, solves: int = 1, most: int = 256) -> list[Ints]:
    """The rows of each piece of work, where each row takes so many `solves` at a time."""
    rows = np.clip(most / 256 * BLOCK_SECONDS / (solves * solve_seconds(target)), 16, most)
    # A power of 2 divides evenly among the usual numbers of workers.
    blocks = -(-count // int(rows if in_lanes(target) else rows / 4))
    return np.array_split(np.arange(count), 1 << max(blocks - 1, 0).bit_length())
