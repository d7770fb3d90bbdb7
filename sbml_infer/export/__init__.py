"""Results as SBML, Antimony, PEtab and COMBINE archives."""
