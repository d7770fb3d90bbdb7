"""The SBML document, Antimony, and the mathematics that they state."""
