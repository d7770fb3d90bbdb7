"""The parametric bootstrap: fits to data sets simulated from the best fit."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.curvature import NOT_IDENTIFIABLE, Curvature, classify
from sbml_infer.methods.optimize.descent import BLOCK, refine
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective, prior_derivatives
from sbml_infer.methods.records import Estimate
from sbml_infer.methods.target import ALONE, Refittable

BLOCKS = 4  # in a step
TOLERANCE = 1e-3  # of a refit's cost, which is a twentieth of a standard error


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BootstrapRecord(Estimate):
    refits: Floats  # theta for each data set
    information: Floats  # as in `Curvature`
    misfit: tuple[str, ...] = ()

    @property
    def replicates(self) -> pd.DataFrame:
        """It holds the estimates from each data set."""
        return pd.DataFrame(self.refits, columns=self.problem.space.ids, copy=True)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Return percentile intervals, widened for estimated noise. An open end lies on the bound."""
        space = self.problem.space
        curvature = Curvature(self.problem, self.theta, self.information)
        tails = curvature.tails(level)
        if not len(self.refits):
            return self.best.to_frame().assign(lower=np.nan, upper=np.nan, identifiability="unfinished")
        ends = np.transpose([np.quantile(*x) for x in zip(self.refits.T, tails, strict=True)])
        if curvature.noise.any():
            # Each refit underestimates the noise once more, so its percentiles lie on the wrong side.
            plain = np.quantile(self.refits, [(1 + level) / 2, (1 - level) / 2], axis=0)
            # That does not hold for a part of the noise that some refits lose altogether.
            positive = curvature.noise & (plain[1] > np.maximum(self.theta / 100, 1.01 * space.bounds[0]))
            ends[:, positive] = self.theta[positive] ** 2 / plain[:, positive]
        # Refits stay where they start along a flat direction, which would look like certainty.
        flat = np.array(curvature.classes(level)) == NOT_IDENTIFIABLE
        margin = 1e-6 * np.ptp(ends, axis=0)
        closed = np.array([ends[0] - margin > space.bounds[0], ends[1] + margin < space.bounds[1]]) & ~flat
        lower, upper = np.where(closed, ends, space.bounds)
        return self.best.to_frame().assign(lower=lower, upper=upper, identifiability=classify(*closed))

    def support(self) -> dict[str, Floats]:
        return {ALONE: np.vstack([self.theta, self.refits])}


@dataclass(frozen=True)
class BootstrapState:
    theta: Floats
    refits: Floats
    prior_shifts: Floats  # (d, d): how positions move when each prior moves by its own spread


@dataclass(frozen=True)
class Bootstrapping:
    replicates: int = field(default=1000, metadata=BUDGET)

    kind, needs = Kind.ANALYSIS, Refittable

    def __post_init__(self) -> None:
        require_counts(self, replicates=40)

    def init(self, subject: Refittable, rng: np.random.Generator, start: Floats | None) -> BootstrapState:
        assert start is not None
        curvature = FitRecord.at(subject, start[0]).curvature
        of_priors = prior_derivatives(subject.space, subject.space.position(start[0]), expected=True)[1]
        return BootstrapState(start[0], start[:0], np.sqrt(of_priors)[:, None] * curvature.covariance)

    def step(
        self, subject: Refittable, state: BootstrapState, rng: np.random.Generator, spread: Spread
    ) -> BootstrapState:
        count = min(BLOCKS, -(-(self.replicates - len(state.refits)) // BLOCK))
        refits = spread(_refit, [(state.theta, state.prior_shifts, own) for own in rng.spawn(count)])
        return replace(state, refits=np.concatenate([state.refits, *refits]))

    def progress(self, state: BootstrapState) -> Progress:
        return Progress(len(state.refits) >= self.replicates, min(len(state.refits) / self.replicates, 1))

    def finish(self, subject: Refittable, state: BootstrapState) -> BootstrapRecord:
        fit = FitRecord.at(subject, state.theta)
        return BootstrapRecord(
            problem=subject,
            theta=fit.theta,
            log_likelihood=fit.log_likelihood,
            refits=state.refits[: self.replicates],
            information=fit.curvature.information,
            misfit=tuple(fit.misfit()),
        )


def _refit(target: Refittable, block: tuple[Floats, Floats, np.random.Generator]) -> Floats:
    """A prior is a measurement too. Unless it varies as well, what rests on it would seem certain."""
    theta, prior_shifts, rng = block
    rows = np.tile(theta, (BLOCK, 1))
    objective = Objective(target, measured=target.generate(rows, rng, True)[0])
    ends = refine(objective, target.space.position(rows), tolerance=TOLERANCE).position
    return target.space.theta(ends + rng.normal(size=ends.shape) @ prior_shifts)
