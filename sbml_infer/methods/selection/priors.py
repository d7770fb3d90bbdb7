"""Wider and narrower priors, to see how far a verdict rests on them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats, log_sum
from sbml_infer.problem.priors import Prior
from sbml_infer.problem.space import Space

FACTOR = 2.0


def widened(space: Space) -> Space:
    """Each prior twice as wide on its own scale: away from 0 if it starts there, or about its median."""
    anchors = [
        0.0 if prior.lower == 0 and not prior.logarithmic else float(prior.quantile(np.array(0.5)))
        for prior in space.priors
    ]
    return _stretched(space, anchors, FACTOR)


def narrowing(space: Space, draws: Floats) -> float:
    """What the log evidence gains when each prior is half as wide, drawn in towards its posterior median.

    Such priors lie within the given ones, so reweighting the posterior's `draws` is enough.
    """
    narrower = _stretched(space, np.median(draws, axis=0).tolist(), 1 / FACTOR)
    ratios = np.zeros(len(draws))
    for column, new, old in zip(draws.T, narrower.priors, space.priors, strict=True):
        ratios += new.log_density(column) - old.log_density(column)
    return float(log_sum(ratios)) - math.log(len(draws))


def _stretched(space: Space, anchors: list[float], factor: float) -> Space:
    parameters = []
    for parameter, anchor in zip(space.parameters, anchors, strict=True):
        prior = parameter.prior
        with np.errstate(all="ignore"):
            ends = np.array([prior.lower, prior.upper], float)
            if prior.logarithmic:
                lower, upper = anchor * (ends / anchor) ** factor
                new: Prior = _LogStretched(prior, math.log(anchor), factor, lower, upper)
            else:
                lower, upper = anchor + factor * (ends - anchor)
                # A quantity that cannot be negative stays so.
                new = _Stretched(prior, anchor, factor, max(lower, 0.0) if prior.lower >= 0 else lower, upper)
        log_scale = parameter.log_scale and (new.logarithmic or new.lower > 0)
        parameters.append(replace(parameter, prior=new, log_scale=log_scale))
    return Space(parameters)


@dataclass(frozen=True)
class _Stretched(Prior):
    prior: Prior
    anchor: float
    factor: float
    lower: float
    upper: float

    def _log_pdf(self, scaled: Floats) -> Floats:
        return self.prior._log_pdf(self._original(scaled)) - math.log(self.factor)

    def _cdf(self, scaled: Floats) -> Floats:
        return self.prior._cdf(self._original(scaled))

    def _ppf(self, probability: Floats) -> Floats:
        return self.anchor + self.factor * (self.prior._ppf(probability) - self.anchor)

    def _original(self, scaled: Floats) -> Floats:
        return self.anchor + (scaled - self.anchor) / self.factor


class _LogStretched(_Stretched):
    logarithmic = True
