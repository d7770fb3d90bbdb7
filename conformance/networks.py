"""Seeded synthetic networks, built from the usual rate laws, with parameters that span many decades.

Each formula is written twice: in Antimony for the package, and in Python for `conformance.reference`.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

Values = Mapping[str, float]


class Formula(NamedTuple):
    """In the Python spelling, `on[i]` is the network's switch i and `past(i, t)` its delayed value i."""

    antimony: str
    python: str

    def within(self, template: str) -> Formula:
        return Formula(template.format(self.antimony), template.format(self.python))


class Reaction(NamedTuple):
    changes: dict[str, int]
    law: Formula  # a concentration per time, in the compartment of the first species that changes


class Threshold(NamedTuple):
    """A switch that is on while a species, as it was `lag` ago, is above a level."""

    species: str
    level: Callable[[Values], float]
    lag: str | None


class Timer(NamedTuple):
    """A switch that starts off, and flips at known times."""

    flips: Callable[[Values], list[float]]


class Event(NamedTuple):
    """It sets `target` to `keep * target + dose`. A missing `keep` is 1, and a missing `dose` is 0."""

    trigger: Formula
    target: str
    keep: str | None
    dose: str | None
    delay: str | None
    persistent: bool
    from_trigger: bool


class Network:
    """A core of reactions or populations, with a few further parts attached. All follows from the seed."""

    def __init__(self, seed: int) -> None:
        self.seed, self._random = seed, random.Random(seed)
        self.end = self._pick(1.0, 10.0, 100.0, 10 ** self._random.uniform(-2, 5))
        self.unit = self._pick(1.0, 1.0, 1e-9, 1e-6, 1e-3, 1e3, 1e6)  # of concentration
        self.ranges: dict[str, tuple[float, float]] = {}  # species that are not here start at 0
        self.species: dict[str, str | None] = {}  # with their compartments
        self.populations: set[str] = set()  # species whose every rate is proportional to themselves
        self.reactions: list[Reaction] = []
        self.switches: list[Threshold | Timer] = []
        self.delayed: list[tuple[str, str]] = []  # species and lag
        self.events: list[Event] = []

        self._as_rate_rules = self._chance(0.2)
        volume = self._pick(1, 1, 1e-15, 1e-6, 1e3)
        count = 0 if self._as_rate_rules else self._pick(0, 1, 2)
        self._compartments = [self._parameter("vol", volume / 30, volume * 30) for _ in range(count)]
        cores = [self._mass_action, self._enzymes, self._genes, self._logistic]
        core = self._pick(*cores * 3, self._epidemic, self._culture, self._predation, self._oscillator)
        parts = [self._conversion, self._enzyme, self._regulation, self._switch, self._switch]
        parts += [self._pulses, self._event, self._event, self._delayed_regulation]
        chosen = [core, *self._random.choices(parts, k=self._pick(0, 1, 1, 2, 2, 3))]
        for part in chosen:
            part()
        self.parts = [part.__name__.strip("_") for part in chosen]

        count = self._pick(1, 3, 10, 10, 25)
        self.times = self.end * self._pick(
            np.arange(1, count + 1) / count, np.geomspace(1, 1e-3, count)[::-1]
        )
        # The file holds placeholders, or a draw that has nothing to do with the others.
        placeholders = self._chance(0.3)
        self.nominal = {
            name: 1.0 if placeholders else low * (high / low) ** self._random.random()
            for name, (low, high) in self.ranges.items()
        }

    def draws(self, count: int) -> list[dict[str, float]]:
        """Log-uniform values. A longer list begins with the shorter one."""
        low, high = np.array(list(self.ranges.values())).T
        shares = np.random.default_rng(self.seed).random((count, len(low)))
        return [
            {name: float(f"{x:.9g}") for name, x in zip(self.ranges, row, strict=True)}
            for row in low * (high / low) ** shares
        ]

    def antimony(self) -> str:
        lines = [f"compartment {name}" for name in self._compartments]
        if self._as_rate_rules:
            for name in self.species:
                terms = [f"{r.changes[name]}*({r.law.antimony})" for r in self.reactions if name in r.changes]
                lines.append(f"{name}' = {' + '.join(terms) or 0}")
        else:
            lines += [f"species {x}" + (f" in {place}" if place else "") for x, place in self.species.items()]
            for changes, law in self.reactions:
                left, right = (
                    " + ".join(f"{abs(n)} {x}" for x, n in changes.items() if n * sign > 0)
                    for sign in (-1, 1)
                )
                place = self.species[next(iter(changes))]
                lines.append(
                    f"{left} -> {right}; " + (f"{place}*({law.antimony})" if place else law.antimony)
                )
        for event in self.events:
            after = f"{event.delay} after " if event.delay else ""
            options = f"persistent={event.persistent}, fromTrigger={event.from_trigger}"
            value = "*".join(filter(None, [event.keep, event.target])) + (
                f" + {event.dose}" * bool(event.dose)
            )
            options = options.replace("True", "true").replace("False", "false")
            lines.append(f"at {after}({event.trigger.antimony}), {options}: {event.target} = {value}")
        if any("clock" in line for line in lines):
            lines.append("clock = 0; clock' = 1")
        values = dict.fromkeys(self.species, 0.0) | self.nominal
        return "\n".join([*lines, "; ".join(f"{name} = {value:.6g}" for name, value in values.items())])

    # Cores

    def _mass_action(self) -> None:
        a, b, bound = self._new_species(), self._new_species(), self._new_species(empty=0.7)
        self._react({a: -1, b: -1, bound: 1}, f"{self._rate(order=2)}*{a}*{b}")
        self._react({bound: -1, a: 1, b: 1}, f"{self._rate()}*{bound}")
        if self._chance(0.6):
            self._react({bound: -1, a: 1, self._new_species(empty=0.7): 1}, f"{self._rate()}*{bound}")
        if self._chance(0.4):
            self._react({b: -2, self._new_species(empty=0.7): 1}, f"{self._rate(order=2)}*{b}^2")
        if self._chance(0.3):
            self._react({b: 1}, self._rate(order=0))

    def _enzymes(self) -> None:
        chain = [self._new_species(), *(self._new_species(empty=0.7) for _ in range(self._pick(1, 1, 2, 3)))]
        for substrate, product in zip(chain, chain[1:] + chain[: self._pick(0, 1)], strict=False):
            self._react({substrate: -1, product: 1}, self._saturating(substrate))

    def _genes(self) -> None:
        self._decay(signal := self._new_species())
        for _ in range(self._pick(1, 2)):
            self._decay(product := self._new_species(empty=0.7))
            self._react({product: 1}, self._hill(Formula(signal, signal)))
            signal = product

    def _logistic(self) -> None:
        cells, drug = self._new_population(), self._new_species()
        growth = self._parameter("r", 1 / self.end, 300 / self.end)
        self._react({cells: 1}, f"{growth}*{cells}*(1 - {cells}/{self._level(0.1, 1e3)})")
        self._react({drug: -1}, f"{self._parameter('k', 1 / self.end, 100 / self.end)}*{drug}")
        kill = self._parameter("k", 3 / self.end, 3e3 / self.end)
        effect = self._pick(f"{drug}/{self.unit}", f"{drug}/({self._level(1e-2, 10)} + {drug})")
        self._react({cells: -1}, f"{kill}*{cells}*{effect}")

    def _epidemic(self) -> None:
        healthy, ill, immune = self._new_species(), self._new_population(1e-9, 1), self._new_species(empty=1)
        self._react({ill: 1, healthy: -1}, f"{self._rate(order=2, fastest=100)}*{healthy}*{ill}")
        self._react({ill: -1, immune: 1}, f"{self._parameter('k', 1 / self.end, 300 / self.end)}*{ill}")
        self._react({immune: -1, healthy: 1}, f"{self._rate(fastest=10)}*{immune}")

    def _culture(self) -> None:
        cells, food = self._new_population(1e-6, 1), self._new_species()
        growth = self._parameter("r", 1 / self.end, 300 / self.end)
        self._react({cells: 1, food: -1}, f"{growth}*{cells}*{food}/({self._level(1e-7, 10)} + {food})")
        self._react({cells: -1}, f"{self._rate(fastest=100)}*{cells}")

    def _predation(self) -> None:
        prey, hunters = self._new_population(0.03, 30), self._new_population(0.03, 30)
        growth, death = (self._parameter("r", 1 / self.end, 50 / self.end) for _ in range(2))
        self._react({prey: 1}, f"{growth}*{prey}*(1 - {prey}/{self._level(1, 1e3)})")
        self._react({prey: -1, hunters: 1}, f"{self._rate(order=2, fastest=100)}*{prey}*{hunters}")
        self._react({hunters: -1}, f"{death}*{hunters}")

    def _oscillator(self) -> None:
        """The Brusselator, which rests or oscillates according to `b`."""
        x, y = self._new_species(), self._new_species(empty=0.5)
        self.species[y] = self.species[x]
        pace, b = self._parameter("k", 3 / self.end, 200 / self.end), self._parameter("b", 0.3, 6)
        self._react({x: 1}, f"{pace}*({self.unit} - {x})")
        self._react({x: -1, y: 1}, f"{pace}*{b}*{x}")
        self._react({y: -1, x: 1}, f"{pace}*({x}/{self.unit})^2*{y}")

    # Parts that attach to what is there

    def _conversion(self) -> None:
        source = self._any_species()
        self._react({source: -1, self._target(besides=source): 1}, f"{self._rate()}*{source}")

    def _enzyme(self) -> None:
        source = self._any_species()
        self._react({source: -1, self._target(besides=source): 1}, self._saturating(source))

    def _regulation(self) -> None:
        signal = self._any_species()
        self._react({self._target(): 1}, self._hill(Formula(signal, signal)))

    def _delayed_regulation(self) -> None:
        signal, lag = self._any_species(), self._duration(0.01, 0.5)
        past = Formula(f"delay({signal}, {lag})", f"past({len(self.delayed)}, time)")
        self.delayed.append((signal, lag))
        if self._chance(0.6):
            self._react({self._target(): 1}, self._hill(past))
        else:
            self._react({self._target(new=1): 1}, past.within(self._rate() + "*{}"))

    def _switch(self) -> None:
        condition = self._condition()
        if self._chance(0.75):
            changes, law = {self._target(new=0.8): 1}, self._rate(order=0)
        else:
            source = self._any_species()
            changes, law = {source: -1, self._target(new=1): 1}, f"{self._rate()}*{source}"
        spelling = self._pick("piecewise({0}, {1}, 0)", "{0}*piecewise(1, {1}, 0)", "{0}*({1})")
        self._react(changes, Formula(spelling.format(law, condition.antimony), f"{law}*({condition.python})"))

    def _pulses(self) -> None:
        width, dose = self._duration(1e-5, 0.03), self._level(1e-2, 1e2)
        centres = [self._duration(0.03, 1) for _ in range(self._pick(1, 1, 3))]
        bells = " + ".join(f"exp(-((time - {centre})/{width})^2)" for centre in centres)
        # No rate reads this switch. It makes the reference stop at each pulse.
        self._add(Timer(lambda p: sorted(p[c] + i * p[width] for c in centres for i in (-7, 7))))
        self._react({self._target(): 1}, f"{dose}/{width}*({bells})")

    def _event(self) -> None:
        keep, dose = None, None
        if self._chance(0.25):  # a reset, as in cell division
            target = self._any_species()
            trigger, keep = self._above(target, self._level(0.1, 1e2)), self._parameter("f", 1e-3, 0.5)
        else:
            trigger, target = self._condition(), self._pick(self._any_species, self._target)()
            if target in self.ranges and self._chance(0.4):
                keep = self._parameter("f", 1e-12 if target in self.populations else 1e-3, 0.9)
            else:
                dose = self._level(1e-2, 1e2)
                if target in self.populations and self._chance(0.5):
                    self.ranges.pop(target, None)  # it is absent until the event brings it in
        delay = self._duration(1e-3, 0.5) if self._chance(0.5) else None
        self.events.append(Event(trigger, target, keep, dose, delay, self._chance(0.6), self._chance(0.5)))

    # Rate laws and conditions

    def _saturating(self, substrate: str) -> str:
        most, half = self._rate(order=0), self._level(1e-8, 1e2)
        if self._chance(0.7):
            return f"{most}*{substrate}/({half} + {substrate})"
        n = self._parameter("n", 1, 4)
        return f"{most}*{substrate}^{n}/({half}^{n} + {substrate}^{n})"

    def _hill(self, signal: Formula) -> Formula:
        most, half = self._rate(order=0), self._level(1e-3, 1e2)
        n = self._parameter("n", 0.5, 8) if self._chance(0.8) else self._pick(2, 2.5, 4)
        x, ratio = signal.antimony, f"({signal.python}/{half})^{n}"
        if self._chance(0.6):
            spelling = self._pick(f"{most}*{x}^{n}/({half}^{n} + {x}^{n})", f"{most}/(({half}/{x})^{n} + 1)")
            return Formula(spelling, f"{most}*{ratio}/(1 + {ratio})")
        spelling = self._pick(f"{most}*{half}^{n}/({half}^{n} + {x}^{n})", f"{most}/(1 + ({x}/{half})^{n})")
        return Formula(spelling, f"{most}/(1 + {ratio})")

    def _condition(self) -> Formula:
        return self._pick(self._on_state, self._on_time)()

    def _on_state(self) -> Formula:
        name, level = self._any_species(), self._level(1e-2, 30)
        lag = self._duration(0.01, 0.5) if self._chance(0.2) else None
        x = f"delay({name}, {lag})" if lag else name
        if self._chance(0.5):
            above = self._add(Threshold(name, lambda p: p[level], lag))
            return self._pick(Formula(f"{x} > {level}", above), Formula(f"{x} < {level}", f"not {above}"))
        share = self._parameter("w", 1e-3, 0.9)
        low = self._add(Threshold(name, lambda p: p[level] * (1 - p[share]), lag))
        high = self._add(Threshold(name, lambda p: p[level] * (1 + p[share]), lag))
        return Formula(self._window(x, level, share), f"{low} and not {high}")

    def _above(self, name: str, level: str) -> Formula:
        return Formula(f"{name} > {level}", self._add(Threshold(name, lambda p: p[level], None)))

    def _on_time(self) -> Formula:
        """On time itself, or on a state that keeps it."""
        clock, kind = self._pick("time", "time", "clock"), self._pick("step", "window", "window", "periodic")
        if kind == "periodic":
            period, gap = self._duration(0.1, 1), self._parameter("w", 1e-4, 0.9)

            def flips(p: Values) -> list[float]:
                phase = math.asin(1 - p[gap]) / (2 * math.pi)
                return [p[period] * (cycle + x) for cycle in range(11) for x in (phase, 0.5 - phase)]

            return Formula(f"sin(2*pi*{clock}/{period}) > 1 - {gap}", self._add(Timer(flips)))
        centre = self._duration(0.01, 1)
        if kind == "step":
            return Formula(f"{clock} >= {centre}", self._add(Timer(lambda p: [p[centre]])))
        share = self._parameter("w", 1e-4, 0.9)
        timer = Timer(lambda p: [p[centre] * (1 - p[share]), p[centre] * (1 + p[share])])
        return Formula(self._window(clock, centre, share), self._add(timer))

    def _window(self, x: str, centre: str, share: str) -> str:
        between = f"{x} > {centre}*(1 - {share}) && {x} < {centre}*(1 + {share})"
        return self._pick(between, f"abs({x} - {centre}) < {centre}*{share}")

    # Bookkeeping

    def _add(self, switch: Threshold | Timer) -> str:
        self.switches.append(switch)
        return f"on[{len(self.switches) - 1}]"

    def _react(self, changes: dict[str, int], law: Formula | str) -> None:
        self.reactions.append(Reaction(changes, Formula(law, law) if isinstance(law, str) else law))

    def _decay(self, name: str) -> None:
        self._react({name: -1}, f"{self._rate(fastest=1e3)}*{name}")

    def _new_species(self, empty: float = 0, low: float = 1e-3, high: float = 1e3) -> str:
        """`empty` is the chance that it starts at 0."""
        name = f"S{len(self.species)}"
        self.species[name] = self._pick(*self._compartments or [None])
        if not self._chance(empty):
            self.ranges[name] = (low * self.unit, high * self.unit)
        return name

    def _new_population(self, low: float = 1e-3, high: float = 1e2) -> str:
        self.populations.add(name := self._new_species(0, low, high))
        return name

    def _any_species(self) -> str:
        return self._pick(*self.species)

    def _target(self, new: float = 0.5, besides: str = "") -> str:
        """A species to produce. `new` is the chance that it is a new one, which may decay."""
        known = [name for name in self.species if name not in self.populations and name != besides]
        if known and not self._chance(new):
            return self._pick(*known)
        name = self._new_species(empty=0.8)
        if self._chance(0.5):
            self._decay(name)
        return name

    def _rate(self, order: int = 1, fastest: float = 1e4) -> str:
        scale = self.unit ** (1 - order) / self.end
        return self._parameter("k", 0.03 * scale, fastest * scale)

    def _level(self, low: float, high: float) -> str:
        return self._parameter("K", low * self.unit, high * self.unit)

    def _duration(self, low: float, high: float) -> str:
        return self._parameter("T", low * self.end, high * self.end)

    def _parameter(self, letter: str, low: float, high: float) -> str:
        name = f"{letter}{1 + sum(x.rstrip('0123456789') == letter for x in self.ranges)}"
        self.ranges[name] = (low, high)
        return name

    def _pick(self, *options):
        return self._random.choice(options)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability
