"""Where a solver could step over something, or be trapped by it."""

from __future__ import annotations

from sbml_infer.engines.roadrunner.rewrite import Rewrite
from sbml_infer.engines.roadrunner.runner import Runner
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import dependents, substitute, symbol, walk


def switches_on_state(equations: Equations) -> bool:
    """Whether a piecewise function chooses by the state, and so may flip without end."""
    if not any(node.op == "select" for node in walk([*equations.rules.values(), *equations.rates.values()])):
        return False
    rules = {symbol(name): rule for name, rule in equations.resolve(equations.rules, {}).items()}
    roots = substitute([*equations.flows.values(), *equations.rates.values()], rules)
    moving = dependents(roots, lambda node: node.name in equations.flows or node.name in equations.rates)
    return any(node.op == "select" and node.args[0] in moving for node in walk(roots))


class Pulses:
    def __init__(self, rewrite: Rewrite, every_kink: bool = False) -> None:
        pass

    def between(self, runner: Runner, start: float, end: float) -> list[float]:
        return []
