"""The experiments that users state, and how their changes join the periods of another experiment."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from numbers import Real

from sbml_infer.engines.task import Period
from sbml_infer.errors import Error
from sbml_infer.model.expression import TIME, ZERO, Evaluator, Expr, number, substitute, symbol, symbols
from sbml_infer.model.mathml import formula
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants, require_settable
from sbml_infer.model.usage import dynamics
from sbml_infer.problem.description import Changes, start_of, substituted, timed

Stated = Mapping[str, float | str]
Periods = tuple[Period, ...]
MOST_STEPS = 100_000


@dataclass(frozen=True)
class Experiment:
    """An experiment changes a model. Each change is a number or a formula over the values just before it.
    Those in `before` hold from the very start, through any equilibration. `at` holds changes by time, which
    act as events do."""

    before: Stated = field(default_factory=dict)
    at: Mapping[float, Stated] = field(default_factory=dict)

    def __post_init__(self) -> None:
        example = "as in at={30: {'L': 0}}"
        if not isinstance(self.at, Mapping):
            raise Error(f"at={self.at!r}: give changes by time, {example}.")
        for time in self.at:
            if not (isinstance(time, Real) and math.isfinite(time)):
                raise Error(f"at= has the time {time!r}. Give finite numbers, {example}.")
        at = {float(time): _checked(self.at[time], f"at={{{time:g}: ...}}") for time in sorted(self.at)}
        vars(self).update(before=_checked(self.before, "before="), at=at)

    @classmethod
    def parse(cls, text: str) -> Experiment:
        """Read the short spelling: `ks = 0.2 * ks; L = 0 @ 30; Drug = Drug + 5 @ 0, 12, 24`."""
        found: dict[float | None, dict[str, float | str]] = {}
        for part in filter(str.strip, text.split(";")):
            change, is_timed, when = part.partition("@")
            name, _, value = (x.strip() for x in change.partition("="))
            times: Sequence[float | None] = spelt_times(when) if is_timed else [None]
            if not (name and value):
                raise Error(f"'{part.strip()}' is no change. Write ID=FORMULA, or ID=FORMULA@TIME,TIME,...")
            for time in times:
                if found.setdefault(time, {}).setdefault(name, value) != value:
                    raise Error(f"'{text}' changes '{name}' twice at the same time. Keep one.")
        return cls(found.get(None, {}), {time: x for time, x in found.items() if time is not None})

    @property
    def formulas(self) -> list[str]:
        return [x for some in (self.before, *self.at.values()) for x in some.values() if isinstance(x, str)]

    def __str__(self) -> str:
        timing: dict[str, list[str]] = {}
        for time, changes in self.at.items():
            for change in _spelt(changes):
                timing.setdefault(change, []).append(f"{time:g}")
        later = [f"{change} at {_few(times)}" for change, times in timing.items()]
        return "; ".join([*(f"{x} from the very start" for x in _spelt(self.before)), *later]) or "no change"


def as_stated(period: Period) -> dict[str, float | str]:
    """Its changes, as a user would write them."""
    plain = {now: symbol(name) for now, name in current_ids(period.changes.values()).items()}
    return {name: formula(value) for name, value in substituted(period.changes, plain).items()}


def spelt_times(text: str) -> list[float]:
    """Times with commas between them. In `0, 12, ..., 144`, the step before the dots repeats."""
    times, parts = list[float](), [part.strip() for part in text.split(",")]
    try:
        for before, part in pairwise(["", *parts]):
            if before == "...":
                last, step = times[-1], times[-1] - times[-2]
                count = (float(part) - last) / step
                if not (step > 0 and 0.5 < count <= MOST_STEPS and math.isclose(count, round(count))):
                    raise Error(f"'{text.strip()}': up to {MOST_STEPS:,} even steps must lead to {part}.")
                times += [float(f"{last + i * step:.12g}") for i in range(1, round(count))]
            if part != "...":
                times.append(float(part))
    except (ValueError, IndexError, ZeroDivisionError):
        times = []
    if not times or parts[-1] == "..." or any(map(math.isnan, times)):
        raise Error(f"'{text.strip()}' is no list of times. Write it like 0,5,30 or 0,12,...,144.")
    return times


def _checked(changes: Stated, where: str) -> dict[str, float | str]:
    if not isinstance(changes, Mapping):
        raise Error(f"{where} holds {changes!r}. Give changes by id, as in {{'L': 0}}.")
    for name, value in changes.items():
        if not (isinstance(value, str) or (isinstance(value, Real) and math.isfinite(value))):
            raise Error(f"{where} sets '{name}' to {value!r}. Give one finite number, or a formula.")
    return {name: x if isinstance(x, str) else float(x) for name, x in changes.items()}


def _spelt(changes: Stated) -> list[str]:
    return [f"{name} = {x if isinstance(x, str) else format(x, 'g')}" for name, x in changes.items()]


def _few(times: list[str]) -> str:
    return ", ".join(times if len(times) < 6 else [*times[:3], "...", times[-1]])


def current(name: str) -> Expr:
    """An id's current value in a later period. The id itself may mean the parameter for its initial value."""
    return symbol(f"current({name})")


def current_ids(formulas: Iterable[Expr]) -> dict[Expr, str]:
    """Each `current(id)` that the formulas mention, with its id."""
    return {symbol(x): x[len("current(") : -1] for x in symbols(*formulas) if x.startswith("current(")}


def require_experiment(experiment: object, where: str) -> Experiment:
    """None stands for no change."""
    if not isinstance(experiment, Experiment | None):
        raise Error(f"{where} is {experiment!r}. Give si.Experiment(before={{...}}, at={{...}}), or None.")
    return experiment or Experiment()


def intervene(
    model: Model, periods: Sequence[Period], experiments: Sequence[Experiment], given_ids: Collection[str]
) -> Periods:
    """The periods of a `Description`, with the changes of all `experiments` added."""
    _refuse_conflicts(model, experiments, given_ids)
    joined = timed(periods)
    for experiment in experiments:
        if experiment.before:
            joined = _with_before(model, joined, _parsed(model, experiment.before, given_ids), given_ids)
    start = start_of(joined)
    for experiment in experiments:
        at = {time: _parsed(model, changes, given_ids) for time, changes in experiment.at.items() if changes}
        if at and min(at) < start:
            raise Error(
                f"'{next(iter(at[min(at)]))}' is changed at time {min(at):g}, before the experiment starts "
                f"at {start:g}. For a change that holds from the very start, use before=."
            )
        _refuse_idle(model, list(at.values()))
        joined = with_changes(model, joined, at)
    return joined


def with_changes(model: Model, periods: Periods, at: Mapping[float, Changes]) -> Periods:
    """Each of the changes `at` follows whatever `periods` do at its time, and reads the current values.

    So one at the start leaves the first period without length. That period still gives the initial values,
    from which the model derives others, and the past that a delay reads.
    """
    equations = model.equations
    first, *others = periods
    later = {period.start: dict(period.changes) for period in others}
    for time, changes in at.items():
        if earlier := later.get(time, {}):
            changes = dict(zip(changes, equations.with_rules(changes.values()), strict=True))
        now = {name: current(name) for name in symbols(*changes.values()) if name in equations.initial}
        for name in now.keys() & equations.compartments.keys():
            if (size := equations.compartments[name]) in earlier:
                now[name] *= current(size) / earlier[size]
        later[time] = earlier | substituted(changes, {symbol(n): x for n, x in (now | earlier).items()})
    return first, *(Period(time, later[time]) for time in sorted(later))


def _parsed(model: Model, changes: Stated, given_ids: Collection[str]) -> Changes:
    require_settable(model, changes)
    return {
        n: model.parse(x, list(given_ids)) if isinstance(x, str) else number(x) for n, x in changes.items()
    }


def _refuse_conflicts(model: Model, experiments: Sequence[Experiment], given_ids: Collection[str]) -> None:
    """Changes that build on an id's value may follow each other. One that replaces it undoes the other."""
    for one, other in combinations(experiments, 2):
        pairs = [("from the very start", one.before, other.before)]
        pairs += [(f"at {time:g}", one.at[time], other.at[time]) for time in one.at if time in other.at]
        for when, *both in pairs:
            for name in both[0].keys() & both[1].keys():
                values = [_parsed(model, {name: changes[name]}, given_ids)[name] for changes in both]
                if values[0] is not values[1] and not all(name in symbols(value) for value in values):
                    raise Error(
                        f"Two experiments of the same rows set '{name}' {when}, to {both[0][name]} and to "
                        f"{both[1][name]}. Keep one, or give that combination a label of its own."
                    )


def _refuse_idle(model: Model, changes: list[Changes]) -> None:
    equations = model.equations
    read = [*equations.rules.values(), *equations.algebraic, *dynamics(equations)]
    read += [value for some in changes for value in some.values()]
    acting = {*symbols(*read), *equations.evolving, *equations.compartments.values()}
    for name in sorted({name for some in changes for name in some} - acting):
        if derived := [other for other, value in equations.initial.items() if name in symbols(value)]:
            raise Error(
                f"'{name}' only gives '{derived[0]}' its initial value, so a change at a time would do "
                f"nothing. Change '{derived[0]}' at that time, or put '{name}' under before=."
            )


def _with_before(model: Model, periods: Periods, before: Changes, given_ids: Collection[str]) -> Periods:
    """Later periods may state a constant anew, or derive it anew, and must not undo the change by that."""
    equations, given = model.equations, {name: symbol(name) for name in given_ids}
    first, *later = periods

    def at_start(changes: Mapping[str, Expr]) -> Changes:
        return substituted(equations.at_start(given | dict(changes)), {TIME: ZERO})

    plain = at_start({})
    stated = substituted(first.changes, {symbol(name): value for name, value in plain.items()})
    start = at_start(stated)
    moved = {symbol(name): value for name, value in start.items() if value is not plain.get(name)}
    result = [Period(first.start, {**first.changes, **substituted(before, moved)})]
    start_values = {symbol(name): value for name, value in start.items()}
    held = stated | substituted(before, start_values)
    unchanging = set(constants(model))
    traced = at_start({name: current(name) for name in before})
    followers = {name for name, x in traced.items() if any(current(y).name in symbols(x) for y in before)}
    for period in later:
        changes = dict(period.changes)
        for name in before.keys() & changes.keys() & unchanging:
            own = {current(name).name, *([] if name in given else [name])}
            if own.isdisjoint(symbols(changes[name])):
                [changes[name]] = substitute([before[name]], start_values | {symbol(name): changes[name]})
        derived = (followers - before.keys()) & changes.keys()
        stated, held = (
            {name: x for name, x in {**old, **new}.items() if name not in derived}
            for old, new in ((stated, period.changes), (held, changes))
        )
        if derived:
            old, new = at_start(stated), at_start(held)
            changes |= {name: new[name] for name in derived if _same(old[name], changes[name])}
        result.append(Period(period.start, changes))
    return tuple(result)


def _same(one: Expr, other: Expr) -> bool:
    """By their values at an arbitrary point, since equal formulas may be folded in different orders."""
    point = {name: math.sqrt(2 + i) for i, name in enumerate(dict.fromkeys(symbols(one, other)))}
    return one is other or math.isclose(*Evaluator([one, other])(point))
