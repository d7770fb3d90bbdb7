"""Coordinates without bounds, in which a uniform prior is a standard normal one.

No proposal is then lost beyond a bound, parameters that the data leave open cost a mixture nothing, and a
thin arm of the posterior that runs along a bound becomes wide.
"""

import math

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.problem.space import Space

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_TINY = np.finfo(float).tiny


class Unbounded:
    """A `point` maps to a position by the normal CDF between two bounds, and by `exp` away from one."""

    def __init__(self, bounds: Floats) -> None:
        lower, upper = bounds
        has_lower, has_upper = np.isfinite(bounds)
        self._between = np.flatnonzero(has_lower & has_upper)
        self._lower, self._width = lower[self._between], (upper - lower)[self._between]
        self._beyond = np.flatnonzero(has_lower != has_upper)
        self._edge = np.where(has_lower, lower, upper)[self._beyond]
        self._side = np.where(has_lower, 1.0, -1.0)[self._beyond]
        self._log_peak = (np.log(self._width) - _LOG_ROOT_TWO_PI).sum()

    def point(self, position: Floats) -> Floats:
        from scipy.special import ndtri

        point = position.copy()
        if self._between.size:
            share = (position[..., self._between] - self._lower) / self._width
            point[..., self._between] = ndtri(share.clip(_TINY, 1 - 1e-16))
        if self._beyond.size:
            distance = self._side * (position[..., self._beyond] - self._edge)
            point[..., self._beyond] = np.log(distance.clip(_TINY))
        return point

    def position(self, point: Floats) -> Floats:
        from scipy.special import ndtr

        position = point.copy()
        if self._between.size:
            position[..., self._between] = self._lower + self._width * ndtr(point[..., self._between])
        if self._beyond.size:
            distance = np.exp(point[..., self._beyond].clip(max=700))
            position[..., self._beyond] = self._edge + self._side * distance
        return position

    def slope(self, point: Floats) -> Floats:
        """d position / d point."""
        slope = np.ones_like(point)
        slope[..., self._between] = self._width * np.exp(
            -(point[..., self._between] ** 2) / 2 - _LOG_ROOT_TWO_PI
        )
        slope[..., self._beyond] = self._side * np.exp(point[..., self._beyond].clip(max=700))
        return slope

    def log_stretch(self, point: Floats) -> Floats:
        """Of volumes, from points to positions."""
        log_stretch = self._log_peak + point[..., self._beyond].sum(axis=-1)
        return log_stretch - 0.5 * (point[..., self._between] ** 2).sum(axis=-1)


class Coordinates:
    """A prior in these coordinates, where particles live."""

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
