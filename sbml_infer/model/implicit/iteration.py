"""What the iterations for fast reactions and for algebraic rules have in common."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sbml_infer.model.equations import read_equations
from sbml_infer.model.expression import ONE, TIME, ZERO, Expr, number, substitute, symbol, symbols
from sbml_infer.model.implicit.algebra import Vector
from sbml_infer.model.implicit.writer import Writer


class Phase:
    """Those of the cascade. Events and periods cause JUMPED. TRYING counts up through its stages."""

    RUNNING, JUMPED, DRIFTED, JUDGING, FINISHED, FAILED, TRYING = map(number, range(7))


@dataclass(frozen=True)
class Iteration:
    """What the cascade does for one block of ids. Formulas of `attempt` and `judge` read the copies."""

    drifted: Expr
    begin: dict[Expr, Expr]
    attempt: dict[Expr, Expr]
    judge: dict[Expr, Expr]
    converged: Expr  # read together with `judge`
    finish: dict[Expr, Expr]


class Unknowns:
    """The ids that the cascade determines, each with its residual and its copy, and the cascade's state."""

    def __init__(self, writer: Writer, stated: Mapping[str, Expr]) -> None:
        self.writer = writer
        self.equations = read_equations(writer.model)  # each block adds the rates that it gives its ids
        self.phase, self.started = writer.variable("phase", Phase.JUMPED.value), writer.variable("started")
        self.last = writer.variable("last")  # when an iteration last began
        self.residuals = dict(zip(stated, self.equations.with_rules(stated.values()), strict=True))
        self.copies = {symbol(name): writer.variable(f"copy_{name}") for name in stated}

    def rates_besides(self, block: list[str], residuals: Vector) -> dict[Expr, Expr]:
        others = [name for name in symbols(*residuals) if name not in block]
        rates = {symbol(name): self.rate_of(name) for name in others}
        return {TIME: ONE} | {x: rate for x, rate in rates.items() if rate is not ZERO}

    def rate_of(self, name: str) -> Expr:
        rate = self.equations.rate_of(name)
        return ZERO if rate.op == "div" and rate.args[0] is ZERO else rate

    def on_copies(self, assignments: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
        return dict(zip(assignments, substitute(assignments.values(), self.copies), strict=True))
