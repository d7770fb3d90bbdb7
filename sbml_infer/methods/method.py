"""The protocol between methods and the driver, and the checks that their settings share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Integral, Real
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from sbml_infer.errors import Error, require_types
from sbml_infer.methods.records import Record
from sbml_infer.methods.target import Subject, by_name

Given = TypeVar("Given", contravariant=True)  # a target, or targets by name
State = TypeVar("State")
Outcome = TypeVar("Outcome", bound=Record, covariant=True)

# Marks a setting that may grow when a run is resumed: `steps: int = field(default=1000, metadata=BUDGET)`.
BUDGET = {"budget": True}

# Settings that count what a method holds all at once, and the most that each may be.
_ROWS = (
    "particles",
    "chains",
    "temperatures",
    "starts",
    "together",
    "offspring",
    "walkers",
    "populations",
    "replicates",
)
MOST_ROWS = 2_000_000

# `spread(function, blocks)` is `[function(subject, block) for block in blocks]`, on the run's workers.
# The function is defined at a module's top level, and a block holds all it needs, such as a generator from
# `rng.spawn`. How work is cut into blocks must not depend on the number of workers.
Spread = Callable[[Callable[[Any, Any], Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Progress:
    done: bool
    fraction: float  # an estimate, for the progress bar
    note: str = ""


class Kind(Enum):
    """What a method does, which decides the verb that takes it."""

    OPTIMIZER = "finds the best point"
    SAMPLER = "draws from a posterior"
    SELECTOR = "draws from a posterior or chooses among models"
    ANALYSIS = "belongs to an analysis"


@runtime_checkable
class Method(Protocol[Given, State, Outcome]):
    """A frozen dataclass of settings, with no I/O, clock, pool or seeding of its own.

    A state is a frozen dataclass of arrays, numbers, strings, None, and tuples, dicts and dataclasses of
    these. A step is a block of work, of up to a few seconds, and leaves its input unchanged.
    """

    @property
    def kind(self) -> Kind: ...

    @property
    def needs(self) -> type:
        """The protocol of `target.py` that each target must follow."""
        ...

    def init(self, subject: Given, rng: np.random.Generator, start: np.ndarray | None) -> State:
        """`start` holds rows of theta to begin from, best first."""
        ...

    def step(self, subject: Given, state: State, rng: np.random.Generator, spread: Spread) -> State: ...

    def progress(self, state: State) -> Progress: ...

    def finish(self, subject: Given, state: State) -> Outcome:
        """Works on any state, so that an interrupted run gives a result too."""
        ...


def in_turn(subject: Subject) -> Spread:
    """The spread that uses no workers."""
    return lambda function, blocks: [function(subject, block) for block in blocks]


def spread_on(name: str, spread: Spread) -> Spread:
    """The spread whose functions get the one target of that name."""
    return lambda function, blocks: spread(_on_one, [(name, function, block) for block in blocks])


def _on_one(subject: Subject, job: tuple[str, Callable[[Any, Any], Any], Any]) -> Any:
    name, function, block = job
    return function(by_name(subject)[name], block)


def require_counts(method: object, **least: int) -> None:
    """Each named setting is a whole number that is large enough, or None where that is its default.

    The others have their declared types.
    """
    require_types(method)
    for name, minimum in least.items():
        value = getattr(method, name)
        if isinstance(value, float) and value.is_integer():  # such as 1e5
            object.__setattr__(method, name, value := int(value))
        if value is None and getattr(type(method), name) is None:
            continue
        require_count(name, value, minimum)
        if name in _ROWS and value > MOST_ROWS:
            raise Error(f"{name}={value:,} is above the limit of {MOST_ROWS:,}. Use fewer.")


def require_count(name: str, value: object, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise Error(f"{name}={value!r}: give a whole number, {least} or more.")


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise Error(f"The level {level!r} is not between 0 and 1. For 95% intervals, give 0.95.")
