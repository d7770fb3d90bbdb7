"""Optimisers, and the fit that they return."""

from sbml_infer.fitting.multistart import Multistart


def default() -> Multistart:
    """The method of a fit that names none."""
    return Multistart()
