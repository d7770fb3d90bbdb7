"""Optimisers, and the fit that they return."""

from sbml_infer.fitting.search import Search


def default() -> Search:
    """The method of a fit that names none."""
    return Search()
