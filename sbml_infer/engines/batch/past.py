"""Delayed terms as expressions over a window of the stored steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sbml_infer.errors import Unsupported
from sbml_infer.model.expression import TIME, Expr, apply, rebuild, substitute, symbol, transform, walk

WINDOW = 3  # stored steps that one step may reach into; the limit keeps it from missing a narrow past event
COEFFICIENTS = 5
SAME_TIME = 1e-13  # times that differ by less than this share
START, INVERSE_STEP, KINKED, CURVES = range(4)  # the fields of a stored step, in this order


class Past:
    def __init__(self, states: Sequence[Expr]) -> None:
        self._states = set(states)
        self.terms: dict[tuple[Expr, Expr], Expr] = {}  # a symbol for each (state, lag)

    @property
    def lags(self) -> list[Expr]:
        return list(dict.fromkeys(lag for _, lag in self.terms))

    @property
    def states(self) -> list[Expr]:
        return list(dict.fromkeys(state for state, _ in self.terms))

    @property
    def fields(self) -> int:
        """An even number, as they move in pairs."""
        return (CURVES + COEFFICIENTS * len(self.states) + 1) // 2 * 2

    def window(self, lag: Expr) -> list[Expr]:
        """Symbols for the fields of the steps from t - lag on, and for the start of the next one."""
        return [symbol(f"@window {self.lags.index(lag)} {i}") for i in range(WINDOW * self.fields + 1)]

    def lower(self, roots: Sequence[Expr]) -> list[Expr]:
        """Move each delay down to the states, where it becomes one of the `terms`."""

        def visit(node: Expr, args: list[Expr]) -> Expr:
            if node.op != "delay":
                return rebuild(node, args)
            value, lag = args
            if {TIME, *self._states, *self.terms.values()} & set(walk([lag])):
                raise Unsupported("a lag that depends on time or on the state")
            earlier = {TIME: TIME - lag}
            shifts = {term: (state, before + lag) for (state, before), term in self.terms.items()}
            for leaf in walk([value]):
                if leaf in self._states or leaf in shifts:
                    key = shifts.get(leaf, (leaf, lag))
                    earlier[leaf] = self.terms.setdefault(key, symbol(f"@past {len(self.terms)}"))
            return substitute([value], earlier)[0]

        return transform(roots, visit)

    def interpolated(self, roots: Iterable[Expr]) -> list[Expr]:
        """With each of the `terms` read from its window."""
        return substitute(roots, {term: self._read(state, lag) for (state, lag), term in self.terms.items()})

    def _read(self, state: Expr, lag: Expr) -> Expr:
        window, then = self.window(lag), TIME - lag
        # A step that ends where a jump comes back must not see it yet.
        before = then - (abs(TIME) + lag) * SAME_TIME

        def field(index: int) -> Expr:
            value = window[index]
            for step in range(self.fields, WINDOW * self.fields, self.fields):
                value = apply(
                    "select", apply("le", window[step + START], before), window[step + index], value
                )
            return value

        share = (then - field(START)) * field(INVERSE_STEP)
        first = CURVES + COEFFICIENTS * self.states.index(state)
        value = field(first + COEFFICIENTS - 1)
        for index in reversed(range(first, first + COEFFICIENTS - 1)):
            value = value * share + field(index)
        return value
