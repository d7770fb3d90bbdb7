"""Problems from a model, a lab table and a few words on the experiment."""

from sbml_infer.problem.tables.reader import describe

__all__ = ["describe"]
