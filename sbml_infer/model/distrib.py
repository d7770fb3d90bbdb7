"""The distributions that a model carries in SBML's `distrib` package, as plain data."""

import math
from dataclasses import dataclass

import libsbml

from sbml_infer.errors import Error, Unsupported
from sbml_infer.model.expression import Evaluator, symbols
from sbml_infer.model.mathml import from_ast
from sbml_infer.model.model import Model

# The continuous distributions, with their arguments. Two more arguments are bounds, except for "uniform".
ARGUMENTS = {
    "uniform": ("lower", "upper"),
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),  # of the natural logarithm
    "laplace": ("location", "scale"),
    "cauchy": ("location", "scale"),
    "gamma": ("shape", "scale"),
    "exponential": ("rate",),
    "chisquare": ("degrees of freedom",),
    "rayleigh": ("scale",),
}
_POWERS = (libsbml.AST_POWER, libsbml.AST_FUNCTION_POWER)
_NAMES = {getattr(libsbml, f"AST_DISTRIB_FUNCTION_{name.upper()}"): name for name in ARGUMENTS}


@dataclass(frozen=True)
class Distribution:
    """A name from `ARGUMENTS`, or "loguniform" (its arguments are the bounds) or "loglaplace"."""

    name: str
    arguments: tuple[float, ...]
    lower: float = -math.inf
    upper: float = math.inf


def read_distributions(model: Model) -> dict[str, Distribution]:
    """By id: what Antimony writes for `k.distribution = normal(2, 0.5)`. Of several, the last counts."""
    if "/distrib/" not in model.sbml:
        return {}
    document = model.document()
    core = document.getModel()
    listed = (*core.getListOfCompartments(), *core.getListOfSpecies(), *core.getListOfParameters())
    elements = {element.getId(): element for element in listed}
    for reaction in core.getListOfReactions():
        for local in reaction.getKineticLaw().getListOfParameters() if reaction.isSetKineticLaw() else ():
            elements[f"{reaction.getId()}.{local.getId()}"] = local

    found = {}
    for name, element in elements.items():
        plugin = element.getPlugin("distrib")
        for uncertainty in plugin.getListOfUncertainties() if plugin else ():
            if stated := uncertainty.getUncertParameterByType(libsbml.DISTRIB_UNCERTTYPE_DISTRIBUTION):
                found[name] = stated
    return {name: _distribution(stated.getMath(), name, model) for name, stated in found.items()}


def _distribution(call: libsbml.ASTNode | None, name: str, model: Model) -> Distribution:
    where = f"The distribution of '{name}' in {model.name}"

    def value(node: libsbml.ASTNode) -> float:
        expression = from_ast(node, model.equations.at_start(), model.equations.functions)
        if undefined := symbols(expression):
            raise Error(f"{where} mentions '{undefined[0]}', which is not an id there. Give a number.")
        return float(Evaluator([expression])({})[0])

    # The package has no log-uniform or log-Laplace: those are exp(uniform(a, b)) or 10^uniform(a, b).
    log_base = None
    if call is not None and call.getType() == libsbml.AST_FUNCTION_EXP:
        log_base, call = 1.0, call.getChild(0)
    elif call is not None and call.getType() in _POWERS and call.getChild(0).getValue() > 1:
        log_base, call = math.log(call.getChild(0).getValue()), call.getChild(1)

    kind = _NAMES.get(call.getType()) if call is not None else None
    if call is None or kind is None or (log_base and kind not in ("uniform", "normal", "laplace")):
        raise Unsupported(
            f"{where} cannot serve as a prior. Use one of {', '.join(ARGUMENTS)}, or give the prior yourself."
        )
    numbers = [value(call.getChild(i)) for i in range(call.getNumChildren())]
    count = len(ARGUMENTS[kind])
    if len(numbers) not in (count, count if kind == "uniform" else count + 2):
        raise Error(f"{where} has {len(numbers)} arguments. Write {kind}({', '.join(ARGUMENTS[kind])}).")
    arguments, bounds = numbers[:count], numbers if kind == "uniform" else numbers[count:]
    if log_base:
        # Rounding gives back the bound that was typed: exp(ln(0.001)) is not quite 0.001.
        bounds = [float(f"{math.exp(log_base * x):.14g}") for x in bounds] or [0.0, math.inf]
        arguments = bounds if kind == "uniform" else [log_base * x for x in arguments]
        kind = "log" + kind
    return Distribution(kind, tuple(arguments), *bounds)
