"""Says, in a user's words, how a call differs from the run that a folder holds."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.formats.runs.records import UserFunction
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Description
from sbml_infer.problem.priors import SciPyPrior
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Parameter
from sbml_infer.runs.checkpoint import UNSAVED_RESULT, Plan

# Moving or renaming the files of a problem changes no result.
_LABELS = ("name", "time_unit", "notes", "sources", "digests", "display")


def plan_differences(old: Plan, new: Plan, seed_given: bool) -> Iterator[str]:
    if type(old.method) is type(new.method):
        yield from differences(old.method, new.method, type(new.method).__name__)
    else:
        yield f"the method was {type(old.method).__name__} and is now {type(new.method).__name__}"
    if seed_given:
        yield from differences(old.seed, new.seed, "the seed")
    # An unsaved, unseeded fit gives another start each time, and the run after it must still resume.
    if not old.origin == new.origin == UNSAVED_RESULT:
        yield from differences(old.start, new.start, "the start")
    if old.engines != new.engines:
        yield f"the engine was {', '.join(old.engines)} and is now {', '.join(new.engines)}"


def differences(old: Any, new: Any, what: str) -> Iterator[str]:
    """Budgets that have grown do not count."""
    match old, new:
        case Problem(), Problem():
            yield from _problems(old, new, what)
        case Model(), Model():
            yield from _lines(old.sbml, new.sbml, what)
            yield from differences(old.imports, new.imports, f"{what}'s imports")
        case pd.DataFrame(), pd.DataFrame():
            yield from _tables(old, new, what)
        case Mapping(), Mapping():
            yield from _mappings(old, new, what)
        case np.ndarray(), np.ndarray():
            if not np.array_equal(old, new, equal_nan=old.dtype.kind == new.dtype.kind == "f"):
                yield f"{what} had other values"
        case (Parameter(), *_), (Parameter(), *_):
            yield from _mappings({p.id: p for p in old}, {p.id: p for p in new}, what)
        case [*_], [*_] if len(old) == len(new):
            for i, (before, now) in enumerate(zip(old, new, strict=True)):
                yield from differences(before, now, f"{what}[{i}]")
        case UserFunction(), UserFunction() if old != new:
            yield f"{what} is another function now"
        case SciPyPrior(), SciPyPrior():
            if _stated(old) != _stated(new):
                yield _change(old.text(), new.text(), what)
        case Real(), Real():
            if old != new and (old == old or new == new):
                yield _change(old, new, what)
        case _ if dataclasses.is_dataclass(old) and type(old) is type(new):
            yield from _fields(old, new, what)
        case ([*_], _) | (_, [*_]) | (np.ndarray(), _) | (_, np.ndarray()):
            yield _change(old, new, what)
        case _ if old != new:
            yield _change(old, new, what)


def _stated(prior: SciPyPrior) -> tuple:
    frozen = prior.distribution
    return frozen.dist.name, frozen.args, frozen.kwds, prior.lower, prior.upper


def _problems(old: Problem, new: Problem, what: str) -> Iterator[str]:
    for field in dataclasses.fields(Description):
        if field.name not in _LABELS:
            pair = getattr(old.description, field.name), getattr(new.description, field.name)
            yield from differences(*pair, f"{what}'s {field.name}")
    for name, before, now in zip(("engine", "rtol", "atol"), old.settings, new.settings, strict=True):
        yield from differences(before, now, f"{what}'s {name}")


def _fields(old: Any, new: Any, what: str) -> Iterator[str]:
    for field in dataclasses.fields(old):
        before, now = getattr(old, field.name), getattr(new, field.name)
        if not field.compare:
            continue
        if not field.metadata.get("budget"):
            yield from differences(before, now, f"{what}.{field.name}")
        elif not _has_grown(before, now):
            yield _change(before, now, f"{what}.{field.name}") + ", but a budget can only grow"


def _has_grown(before: Any, now: Any) -> bool:
    """A count may rise, a tolerance fall and a schedule go on. None leaves the budget to the method."""
    if before is None or now is None:
        return True
    if np.ndim(before):
        return tuple(now)[: len(before)] == tuple(before) or now[0] <= before[-1]
    return now >= before if isinstance(before, Integral) else now <= before


def _mappings(old: Mapping, new: Mapping, what: str) -> Iterator[str]:
    yield from (f"{key!r} is no longer in {what}" for key in old if key not in new)
    yield from (f"{key!r} is new in {what}" for key in new if key not in old)
    if old.keys() == new.keys() and list(old) != list(new):
        yield f"{what} were in another order"
    for key in old:
        if key in new:
            yield from differences(old[key], new[key], f"{what}[{key!r}]")


def _tables(old: pd.DataFrame, new: pd.DataFrame, what: str) -> Iterator[str]:
    if len(old) != len(new):
        yield f"{what} had {len(old):,} rows and now have {len(new):,}"
    elif list(old.columns) != list(new.columns):
        yield _change(list(old.columns), list(new.columns), f"the list of columns in {what}")
    else:
        if "series" in old and np.array_equal(old["series"].factorize()[0], new["series"].factorize()[0]):
            new = new.assign(series=old["series"].to_numpy())  # only their names differ
        before, now = (table.astype(object).where(table.notna(), None).to_numpy() for table in (old, new))
        for row, column in np.argwhere(before != now)[:1]:
            cell = f"the {old.columns[column]} in row {row + 1} of {what}"
            yield _change(before[row, column], now[row, column], cell)


def _lines(old: str, new: str, what: str) -> Iterator[str]:
    for number, (before, now) in enumerate(zip_longest(old.splitlines(), new.splitlines(), fillvalue=""), 1):
        if before != now:
            yield _change(before.strip(), now.strip(), f"line {number} of {what}")
            return


def _change(old: Any, new: Any, what: str) -> str:
    return f"{what} was {_short(old)} and is now {_short(new)}"


def _short(value: Any) -> str:
    text = str(value) if isinstance(value, np.generic) else repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
