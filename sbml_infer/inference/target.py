"""All that an algorithm sees of a problem. `Problem` is one target; the tests have analytic ones."""

from typing import Protocol

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.problem.likelihood import Linearization
from sbml_infer.problem.space import Space


class Target(Protocol):
    """Methods take `theta` as (rows, parameters), in the model's units. Failed rows get -inf or NaN."""

    space: Space

    def log_likelihood(self, theta: Floats) -> Floats: ...


class SmoothTarget(Target, Protocol):
    def linearize(self, theta: Floats) -> Linearization: ...


class DataTarget(Target, Protocol):
    """A target that can simulate its measurements, as ABC and the bootstrap need."""

    measured: Floats  # (points,)

    def generate(self, theta: Floats, rng: np.random.Generator, noise: bool) -> tuple[Floats, Floats]:
        """Simulated data (rows, points), with or without measurement noise, and their differences from
        `measured` in units of that noise."""
        ...
