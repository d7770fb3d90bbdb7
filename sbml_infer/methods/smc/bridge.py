"""The way that particles take to one model's posterior: from its prior, or from kernels that imitate it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import Spread
from sbml_infer.methods.smc.coordinates import Coordinates
from sbml_infer.methods.smc.kernels import Kernels
from sbml_infer.methods.target import in_lanes

SLOW_BLOCK = 64  # rows, where they are solved one at a time


@dataclass(frozen=True)
class Bridge:
    """The densities base * gain^beta, whose last, at a beta of 1, is prior * likelihood."""

    target: Any
    coordinates: Coordinates
    kernels: Kernels | None  # the base; without them, the prior

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return (self.kernels or self.coordinates).draw(rng, count)

    def log_base(self, points: Floats) -> Floats:
        return self.kernels.log_density(points) if self.kernels else self.coordinates.log_prior(points)

    def log_excess(self, points: Floats) -> Floats | float:
        """Of the gain over the likelihood."""
        return self.coordinates.log_prior(points) - self.log_base(points) if self.kernels else 0.0

    def log_gain(self, points: Floats, spread: Spread) -> Floats:
        count = 1 if in_lanes(self.target) else math.ceil(len(points) / SLOW_BLOCK)
        found = np.concatenate(spread(_log_likelihood, np.array_split(self.coordinates.theta(points), count)))
        return np.fmax(found + self.log_excess(points), -np.inf)


def _log_likelihood(target: Any, theta: Floats) -> Floats:
    return target.log_likelihood(theta)
