"""A prior in coordinates without bounds, where particles live."""

from __future__ import annotations

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.mcmc.unbounded import Unbounded
from sbml_infer.problem.space import Space


class Coordinates:
    def __init__(self, space: Space) -> None:
        self.space, self._unbounded = space, Unbounded(space.position_bounds)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Points from the prior."""
        return self.point(self.space.draw_prior(rng, count))

    def point(self, theta: Floats) -> Floats:
        return self._unbounded.point(self.space.position(theta))

    def theta(self, point: Floats) -> Floats:
        return self.space.theta(self._unbounded.position(point))

    def log_prior(self, point: Floats) -> Floats:
        position = self._unbounded.position(point).clip(*self.space.position_bounds)
        return self.space.log_prior(position) + self._unbounded.log_stretch(point)
