"""Problems from a model, a lab table and a few words on the experiment."""

from sbml_infer.formats.tables.reader import describe

__all__ = ["describe"]
