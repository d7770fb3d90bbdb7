"""Results as SBML, Antimony, PEtab, COMBINE archives and tables, each checked before it is written."""

from sbml_infer.formats.export.formats import export

__all__ = ["export"]
