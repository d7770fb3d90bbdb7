"""Fast reactions and non-linear algebraic rules, rewritten as rules, rates and events.

Each states that a residual is 0. While time passes, its ids move at the rates that keep it so. At the start,
after a jump, and when the solver has drifted, a cascade of events iterates to the root within one instant.
The iteration works on copies, so the model's own events never see a value from half-way.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import libsbml

from sbml_infer.errors import Unsupported
from sbml_infer.model.algebraic import take_algebraic_rules
from sbml_infer.model.editing import at_latest_level
from sbml_infer.model.equations import Equations
from sbml_infer.model.expression import ONE, Expr, substitute, symbol
from sbml_infer.model.implicit.algebra import Vector
from sbml_infer.model.implicit.cascade import add_cascade
from sbml_infer.model.implicit.iteration import Phase
from sbml_infer.model.implicit.reactions import detach
from sbml_infer.model.implicit.rules import solve_quadratics
from sbml_infer.model.implicit.writer import Writer


@dataclass(frozen=True)
class Translation:
    """How changes and formulas that were written for the stated model apply to the explicit one."""

    renamed: dict[str, str] = field(default_factory=dict)  # local parameters, which became global
    given: dict[str, str] = field(default_factory=dict)  # flags for the initial assignments that are replaced
    phase: str | None = None

    def formulas(self, roots: Iterable[Expr]) -> Vector:
        return substitute(roots, {symbol(old): symbol(new) for old, new in self.renamed.items()})

    def changes(self, changes: Mapping[str, Expr], is_first: bool) -> dict[str, Expr]:
        names = [self.renamed.get(name, name) for name in changes]
        translated = dict(zip(names, self.formulas(changes.values()), strict=True))
        if is_first:
            return translated | {self.given[name]: ONE for name in names if name in self.given}
        return translated | ({self.phase: Phase.JUMPED} if self.phase else {})


def explicit_sbml(document: libsbml.SBMLDocument, stated: Equations, name: str) -> tuple[str, Translation]:
    """The text of an equivalent model without fast reactions or algebraic rules. It edits `document`."""
    for reaction in stated.fast:
        document.getModel().getReaction(reaction).setFast(False)
    take_algebraic_rules(document.getModel())
    writer = Writer(at_latest_level(document))
    for local in (x for x in stated.initial if "." in x):
        writer.promote(local, writer.ids.new(local))
        if math.isnan(stated.initial[local].value):
            writer.model.getParameter(writer.id(local)).unsetValue()
    translation = Translation(writer.renamed)
    rules = dict(zip(stated.implicit, translation.formulas(stated.algebraic), strict=True))
    try:
        stoichiometry = detach(writer, stated.fast)
        rules = solve_quadratics(writer, rules)
        if rules or stoichiometry:
            phase, given = add_cascade(writer, rules, stoichiometry)
            translation = replace(translation, given=given, phase=phase)
    except Unsupported as refusal:
        raise Unsupported(
            f"The fast reactions or algebraic rules of {name} cannot be solved. {refusal} "
            "Write them as assignment rules, or as ordinary reactions with large rate constants."
        ) from None
    writer.flush()
    return writer.text(), translation
