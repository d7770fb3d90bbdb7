"""The parametric bootstrap: fits to data sets simulated from the best fit.

A refit stays near its start. So where several optima fit equally well, they take turns as the truth.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.curvature import NOT_IDENTIFIABLE, Curvature
from sbml_infer.methods.optimize.descent import BLOCK, refine
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, prior_derivatives
from sbml_infer.methods.optimize.optima import spanned
from sbml_infer.methods.records import Estimate
from sbml_infer.methods.target import ALONE, Refittable

BLOCKS = 4  # in a step
TOLERANCE = 1e-3  # of a refit's cost, which is a twentieth of a standard error
FEWEST = 40  # refits of each optimum


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BootstrapRecord(Estimate):
    refits: Floats  # theta for each data set
    information: Floats  # as in `Curvature`
    misfit: tuple[str, ...] = ()
    others: tuple[tuple[Floats, Floats], ...] = ()  # the theta and information of each further optimum

    @property
    def replicates(self) -> pd.DataFrame:
        """It holds the estimates from each data set."""
        return pd.DataFrame(self.refits, columns=self.problem.space.ids, copy=True)

    @cached_property
    def curvatures(self) -> list[Curvature]:
        return [Curvature(self.problem, *one) for one in ((self.theta, self.information), *self.others)]

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Return percentile intervals, widened for estimated noise, that span all optima of the fit. An open
        end lies on the bound."""
        count = len(self.curvatures)
        if len(self.refits) < count:
            return self.best.to_frame().assign(lower=np.nan, upper=np.nan, identifiability="unfinished")
        ends = [_ends(one, self.refits[i::count], level) for i, one in enumerate(self.curvatures)]
        (lower, upper), classes = spanned(self.problem.space, np.array(ends))
        return self.best.to_frame().assign(lower=lower, upper=upper, identifiability=classes)

    def support(self) -> dict[str, Floats]:
        return {ALONE: np.vstack([self.theta, self.refits])}


def reach(count: int) -> float:
    """In standard errors, how far out so many refits have a percentile. Past 95%, a few must lie beyond."""
    return NormalDist().inv_cdf(max(1 - 2.5 / count, 0.975))


def _ends(curvature: Curvature, refits: Floats, level: float) -> Floats:
    """Positions (2, d) from the refits of one optimum. An open end is infinite."""
    from scipy.special import ndtr

    space, theta, sides = curvature.space, curvature.best, np.array([[-1], [1]])
    wanted, middle = curvature.multiplier(level), space.position(np.median(refits, axis=0))
    seen = np.minimum(wanted, reach(len(refits)))
    ends = np.transpose([np.quantile(*x) for x in zip(refits.T, ndtr(sides * seen).T, strict=True)])
    ends = middle + (space.position(ends) - middle) * wanted / seen
    if curvature.noise.any():
        # Each refit underestimates the noise once more, so its percentiles lie on the wrong side.
        plain = np.quantile(refits, [(1 + level) / 2, (1 - level) / 2], axis=0)
        # That does not hold for a part of the noise that some refits lose altogether.
        positive = curvature.noise & (plain[1] > np.maximum(theta / 100, 1.01 * space.bounds[0]))
        ends[:, positive] = space.position(theta**2 / np.where(positive, plain, 1))[:, positive]
    # Refits stay where they start along a flat direction, which would look like certainty.
    flat = np.array(curvature.classes(level)) == NOT_IDENTIFIABLE
    is_inside = sides * ends + 1e-6 * np.ptp(ends, axis=0) < sides * space.position_bounds
    return np.where(is_inside & ~flat, ends, sides * np.inf)


@dataclass(frozen=True)
class BootstrapState:
    theta: Floats
    refits: Floats
    prior_shifts: Floats  # (d, d): how positions move when each prior moves by its own spread
    others: tuple[tuple[Floats, Floats], ...] = ()  # the theta and prior shifts of each further optimum


@dataclass(frozen=True)
class Bootstrapping:
    replicates: int = field(default=1000, metadata=BUDGET)
    others: tuple[tuple[float, ...], ...] = field(default=(), repr=False)  # optima beside the start

    kind, needs = Kind.ANALYSIS, Refittable

    def __post_init__(self) -> None:
        require_counts(self, replicates=FEWEST)

    def init(self, subject: Refittable, rng: np.random.Generator, start: Floats | None) -> BootstrapState:
        assert start is not None
        others = tuple((theta, _prior_shifts(subject, theta)) for theta in np.array(self.others))
        return BootstrapState(start[0], start[:0], _prior_shifts(subject, start[0]), others)

    def step(
        self, subject: Refittable, state: BootstrapState, rng: np.random.Generator, spread: Spread
    ) -> BootstrapState:
        count = min(BLOCKS, -(-(self._total - len(state.refits)) // BLOCK))
        theta, shifts = map(np.array, zip((state.theta, state.prior_shifts), *state.others, strict=True))
        turns = (len(state.refits) + np.arange(count * BLOCK).reshape(count, -1)) % len(theta)
        blocks = [(theta, shifts, *own) for own in zip(turns, rng.spawn(count), strict=True)]
        return replace(state, refits=np.concatenate([state.refits, *spread(_refit, blocks)]))

    def progress(self, state: BootstrapState) -> Progress:
        return Progress(len(state.refits) >= self._total, min(len(state.refits) / self._total, 1))

    def finish(self, subject: Refittable, state: BootstrapState) -> BootstrapRecord:
        fit = FitRecord.at(subject, state.theta)
        return BootstrapRecord(
            problem=subject,
            theta=fit.theta,
            log_likelihood=fit.log_likelihood,
            refits=state.refits[: self._total],
            information=fit.curvature.information,
            misfit=tuple(fit.misfit()),
            others=tuple((x, FitRecord.at(subject, x).curvature.information) for x, _ in state.others),
        )

    @property
    def _total(self) -> int:
        return max(self.replicates, FEWEST * (1 + len(self.others)))


def _prior_shifts(target: Refittable, theta: Floats) -> Floats:
    of_priors = prior_derivatives(target.space, target.space.position(theta), expected=True)[1]
    return np.sqrt(of_priors)[:, None] * FitRecord.at(target, theta).curvature.covariance


def _refit(target: Refittable, block: tuple[Floats, Floats, Ints, np.random.Generator]) -> Floats:
    """A prior is a measurement too. Unless it varies as well, what rests on it would seem certain."""
    optima, prior_shifts, turns, rng = block
    objective = Objective(target, measured=target.generate(optima[turns], rng, True)[0])
    ends = refine(objective, target.space.position(optima[turns]), tolerance=TOLERANCE).position
    shifts = (rng.normal(size=ends.shape) @ prior_shifts)[turns, np.arange(len(turns))]
    return target.space.theta(ends + shifts)
