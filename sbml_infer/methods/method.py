"""The protocol between algorithms and the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from sbml_infer.methods.target import by_name

Subject = TypeVar("Subject", contravariant=True)  # a target, or targets by name
State = TypeVar("State")
Outcome = TypeVar("Outcome", covariant=True)

# Marks a setting that may grow when a run is resumed: `steps: int = field(default=1000, metadata=BUDGET)`.
BUDGET = {"budget": True}

# `spread(function, blocks)` is `[function(subject, block) for block in blocks]`, on the run's workers.
# The function is defined at a module's top level, and a block holds all it needs, such as a generator from
# `rng.spawn`. How work is cut into blocks must not depend on the number of workers.
Spread = Callable[[Callable[[Any, Any], Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Progress:
    done: bool
    fraction: float  # an estimate, for the progress bar
    note: str = ""


class Method(Protocol[Subject, State, Outcome]):
    """A frozen dataclass of settings, with no I/O, clock, pool or seeding of its own.

    A state is a frozen dataclass of arrays, numbers, strings, None, and tuples, dicts and dataclasses of
    these. A step is a block of work, of up to a few seconds, and leaves its input unchanged.
    """

    def init(self, subject: Subject, rng: np.random.Generator, start: np.ndarray | None) -> State:
        """`start` holds rows of theta to begin from, best first."""
        ...

    def step(self, subject: Subject, state: State, rng: np.random.Generator, spread: Spread) -> State: ...

    def progress(self, state: State) -> Progress: ...

    def finish(self, subject: Subject, state: State) -> Outcome:
        """Works on any state, so that an interrupted run gives a result too."""
        ...


def spread_on(name: str, spread: Spread) -> Spread:
    """The spread whose functions get the one target of that name."""
    return lambda function, blocks: spread(_on_one, [(name, function, block) for block in blocks])


def _on_one(subject: Any, job: tuple[str, Callable[[Any, Any], Any], Any]) -> Any:
    name, function, block = job
    return function(by_name(subject)[name], block)
