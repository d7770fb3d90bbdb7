"""A family of models: problems in which some parameters are either estimated or held at stated values."""

from __future__ import annotations

import math
import string
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from sbml_infer.analysis.idle import idled
from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error, unknown
from sbml_infer.methods.method import Kind, Method, Progress, Spread
from sbml_infer.methods.selection.choice import ChoiceRecord
from sbml_infer.methods.target import Subject
from sbml_infer.problem.problem import Problem

Member = tuple[int, ...]  # a subspace's position, then that of the option taken for each of its ids
_DIGITS = string.digits + string.ascii_uppercase + string.ascii_lowercase  # as PEtab Select counts


@dataclass(frozen=True)
class Subspace:
    """Every combination of the options. None stands for "estimated"."""

    name: str  # without one, members are named after what they estimate
    problem: str  # the key of the problem that estimates all these ids
    options: dict[str, tuple[float | None, ...]]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.options.values()))


@dataclass(frozen=True, eq=False, repr=False)
class Family(Mapping[str, Problem]):
    """Problems by name, each made when it is asked for. They share one compiled model."""

    problems: dict[str, Problem]
    subspaces: tuple[Subspace, ...]
    criterion: str = ""  # where a file states one
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """It says how many models there are."""
        return sum(subspace.size for subspace in self.subspaces)

    @cached_property
    def mechanisms(self) -> tuple[str, ...]:
        """It holds the ids that some of the models estimate, and others do not."""
        kinds: dict[str, set[bool]] = {x: set() for subspace in self.subspaces for x in subspace.options}
        for subspace in self.subspaces:
            ids = self.problems[subspace.problem].space.ids
            for name, seen in kinds.items():
                seen |= {x is None for x in subspace.options.get(name, [None if name in ids else 0])}
        return tuple(name for name, seen in kinds.items() if len(seen) > 1)

    def __repr__(self) -> str:
        return f"<Family of {self.size:,} models>"

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[str]:
        return map(self.name, self.members())

    def __getitem__(self, name: str) -> Problem:
        return self.variant(self.member(name))

    def members(self) -> Iterator[Member]:
        for i, subspace in enumerate(self.subspaces):
            yield from product([i], *(range(len(options)) for options in subspace.options.values()))

    def whole(self, member: Member) -> Problem:
        return self.problems[self.subspaces[member[0]].problem]

    def held(self, member: Member) -> dict[str, float]:
        options = zip(self.subspaces[member[0]].options.items(), member[1:], strict=True)
        return {name: value for (name, own), i in options if (value := own[i]) is not None}

    def held_rows(self, members: Ints) -> Floats:
        """For members of one subspace, rows of the whole problem with the held values, and NaN elsewhere."""
        subspace = self.subspaces[members[0, 0]]
        space = self.problems[subspace.problem].space
        rows = np.full((len(members), len(space)), np.nan)
        for (name, options), taken in zip(subspace.options.items(), members.T[1:], strict=True):
            rows[:, space.index(name)] = np.array(options, float)[taken]
        return rows

    def estimated(self, member: Member) -> list[str]:
        held = self.held(member)
        return [name for name in self.whole(member).space.ids if name not in held]

    def idle(self, member: Member) -> list[str]:
        """The ids that it estimates in vain, as they belong to mechanisms that are off. No criterion counts
        them, except for PEtab Select's models, whose files say what counts."""
        suspects = self._suspects[member[0]]
        return [x for x in idled(self.whole(member), self.held(member)) if x in suspects] if suspects else []

    @cached_property
    def _suspects(self) -> list[set[str]]:
        """For each subspace, what is idle with every mechanism off."""
        firsts = ((i, *[0] * len(subspace.options)) for i, subspace in enumerate(self.subspaces))
        return [
            set() if subspace.name else set(idled(self.whole(first), self.held(first)))
            for subspace, first in zip(self.subspaces, firsts, strict=True)
        ]

    def counted(self, member: Member) -> list[str]:
        idle = self.idle(member)
        return [name for name in self.estimated(member) if name not in idle]

    def variant(self, member: Member) -> Problem:
        return self.whole(member).variant(self.held(member))

    def name(self, member: Member) -> str:
        subspace, taken = self.subspaces[member[0]], member[1:]
        if subspace.name:
            is_short = max(taken, default=0) < len(_DIGITS)
            code = "".join(_DIGITS[i] for i in taken) if is_short else ".".join(map(str, taken))
            return f"{subspace.name}-{code}"
        held = self.held(member)
        included = [name for name in subspace.options if name not in held]
        return f"with {', '.join(included)}" if included else "none"

    def member(self, name: str) -> Member:
        for i, subspace in enumerate(self.subspaces):
            try:
                if subspace.name:
                    code = name.removeprefix(f"{subspace.name}-")
                    taken = [int(x) for x in code.split(".")] if "." in code else map(_DIGITS.index, code)
                else:
                    included = name.removeprefix("with ").split(", ")
                    taken = [int(x in included) for x in subspace.options]
                if self.held(member := (i, *taken)) is not None and self.name(member) == name:
                    return member
            except (ValueError, IndexError, AttributeError):
                continue
        raise NoSuchModel(f"'{name}' is not a model of this family. Its first is '{next(iter(self))}'.")


class NoSuchModel(Error, KeyError):
    __str__ = Error.__str__


@dataclass(frozen=True)
class Odds:
    """Prior weights of models, and prior probabilities of mechanisms, which count as independent."""

    models: dict[str, float] = field(default_factory=dict)
    mechanisms: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, prior: Any, models: Mapping[str, Any]) -> Odds:
        mechanisms = models.mechanisms if isinstance(models, Family) else ()
        if isinstance(prior, Real) and mechanisms:
            prior = dict.fromkeys(mechanisms, prior)
        if not (prior is None or hasattr(prior, "items")):
            raise Error("prior= gives weights by model, or for a family, probabilities by mechanism.")
        odds = cls()
        for name, value in () if prior is None else prior.items():
            if name not in mechanisms and name not in models:
                what = "a mechanism or a model of the family" if mechanisms else "one of the models"
                raise unknown(name, mechanisms or models, what)
            if not (isinstance(value, Real) and 0 < float(value) < (1 if name in mechanisms else math.inf)):
                wanted = "a probability between 0 and 1" if name in mechanisms else "a weight above 0"
                raise Error(f"The prior of '{name}' is {value!r}. Give {wanted}.")
            (odds.mechanisms if name in mechanisms else odds.models)[name] = float(value)
        if odds.models and len(odds.models) < (models.size if isinstance(models, Family) else len(models)):
            missing = next(name for name in models if name not in odds.models)
            raise Error(f"prior= has no weight for '{missing}'. Give one for every model.")
        return odds

    def log(self, name: str, estimated: Collection[str]) -> float:
        shares = (p if x in estimated else 1 - p for x, p in self.mechanisms.items())
        return math.log(self.models.get(name, 1.0)) + sum(map(math.log, shares))


@dataclass(frozen=True)
class Weighing:
    """A method that chooses among models, with what is known of them beforehand."""

    method: Method
    odds: Odds
    mechanisms: tuple[str, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False, compare=False)

    kind = Kind.SELECTOR

    @property
    def needs(self) -> type:
        return self.method.needs

    def init(self, subject: Subject, rng: np.random.Generator, start: Floats | None) -> Any:
        return self.method.init(subject, rng, start)

    def step(self, subject: Subject, state: Any, rng: np.random.Generator, spread: Spread) -> Any:
        return self.method.step(subject, state, rng, spread)

    def progress(self, state: Any) -> Progress:
        return self.method.progress(state)

    def finish(self, subject: Subject, state: Any) -> ChoiceRecord:
        choice: ChoiceRecord = self.method.finish(subject, state)
        logs = {name: self.odds.log(name, target.space.ids) for name, target in choice.problems.items()}
        return replace(
            choice,
            log_priors={} if self.odds == Odds() else logs,
            mechanisms=self.mechanisms,
            notes=(*choice.notes, *self.notes),
        )
