"""The density of the measurements, given predictions and their noise."""

from dataclasses import dataclass

from sbml_infer.arrays import Floats


@dataclass(frozen=True)
class Linearization:
    """The log-likelihood around each row of `theta`. Derivatives are with respect to theta."""

    theta: Floats  # (rows, d)
    log_likelihood: Floats  # (rows,)
    gradient: Floats  # (rows, d)
    information: Floats  # (rows, d, d): Fisher's, which is the Gauss-Newton curvature
