"""PEtab, the one problem format on disk."""

from sbml_infer.problem.petab.reader import read_petab

__all__ = ["read_petab"]
