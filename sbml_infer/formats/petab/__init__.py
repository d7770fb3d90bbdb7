"""PEtab, the one problem format on disk."""

from sbml_infer.formats.petab.reader import read_petab
from sbml_infer.formats.petab.writer import write_petab

__all__ = ["read_petab", "write_petab"]
