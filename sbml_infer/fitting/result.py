"""`Fit`, under the path by which figures that users have added import it."""

from sbml_infer.results.fit import Fit as Fit
