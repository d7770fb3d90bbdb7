"""Results as SBML, Antimony, PEtab, COMBINE archives and tables, each checked before it is written."""

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.formats import Export, file_format

__all__ = ["Estimates", "Export", "file_format"]
