"""Evidence for rival models, with and without a likelihood."""

from typing import Any

from sbml_infer.errors import Error
from sbml_infer.methods.mcmc.tempering import Tempering
from sbml_infer.methods.method import Method
from sbml_infer.methods.selection.selector import Selector
from sbml_infer.methods.smc.stepping_stone import SteppingStone


def for_models(method: Any) -> Method:
    """The method that `select` runs when it is given `method`."""
    if isinstance(method, Tempering):
        return SteppingStone(method)
    if not isinstance(method, Selector):
        raise Error(
            f"method={method!r} is not a method that chooses among models. "
            "Give si.TemperedSmc(), si.Tempering(), si.AbcSmc() or si.AbcRejection(), with the brackets."
        )
    return method
