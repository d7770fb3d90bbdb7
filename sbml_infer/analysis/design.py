"""Which measurement to make next: candidates ranked by expected information, and a set of several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sbml_infer.analysis.information import Draws, Normal, Simulations
from sbml_infer.analysis.predictions import deterministic
from sbml_infer.analysis.region import Quantities
from sbml_infer.arrays import Bools, Floats
from sbml_infer.errors import Error
from sbml_infer.methods.method import Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.curvature import Curvature
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import Objective
from sbml_infer.methods.records import Calibration, Rivals
from sbml_infer.methods.target import Named
from sbml_infer.model.expression import ONE
from sbml_infer.problem.censoring import blind_ranges
from sbml_infer.problem.description import Observable
from sbml_infer.problem.grid import Grid, stated_noise
from sbml_infer.problem.likelihood import Likelihood
from sbml_infer.problem.noise import NORMAL
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.question import Question

PARAMETERS, MODEL = "the parameters", "which model is true"
ASSUMED_NOISE = 0.1  # of its peak, for an output that was never measured
FEWEST_LEFT = 10  # draws with any weight after an outcome, below which reweighting tells too little
HALVINGS = 5
SHORTLIST = 300  # the best candidates, from which the rest of a set comes


@dataclass(frozen=True)
class Assay:
    """How an output would be measured."""

    observable: Observable
    lower: float = np.nan  # its blind range
    upper: float = np.nan

    def likelihood(self, problem: Problem) -> Likelihood:
        point = {"observable": "", "series": "", "time": 0.0, "value": 1.0}
        table = pd.DataFrame([point | {"lower": self.lower, "upper": self.upper}])
        return Likelihood(replace(problem.description, observables={"": self.observable}, measurements=table))


@dataclass(frozen=True)
class Outlook:
    """What one model says of the candidates: under each of its draws, or at its best fit."""

    share: float  # the model's probability
    assays: tuple[Assay, ...]  # by output
    values: Floats  # (draws, candidates)
    widths: Floats
    targets: Floats  # (draws, quantities)
    # For a fit, how the values and then the targets move with each independent part of its uncertainty.
    slopes: Floats | None = None

    @classmethod
    def of(
        cls,
        problem: Problem,
        question: Question,
        theta: Floats,
        target: Quantities | None,
        sds: Mapping[str, float],
        share: float = 1.0,
        curvature: Curvature | None = None,
    ) -> Outlook:
        """`sds` replace the noise of some outputs. Draws on which the solver fails are left out."""
        grid = _with_typical_noise(question.grid(problem))
        values, widths = grid.moments(theta, np.random.default_rng(0))
        targets = target(theta) if target else np.empty((len(theta), 0))
        solved = ~np.isnan(values).all(axis=1)
        if not solved.any():
            raise Error("The solver failed on these experiments. Try them with Model.simulate to see why.")
        assays, outputs = [], grid.description.measurements["observable"].to_numpy()
        for name in question.outputs:
            own = outputs == name
            if name in sds:
                widths[:, own] = sds[name]
            assays.append(Assay(Observable(ONE, ONE)) if name in sds else _assay(problem, name))
        slopes = None
        if curvature:
            axes = _axes(curvature)
            slopes = grid.on_points.jacobian(theta[0]) @ axes
            if target:
                step = 1e-6 * np.linalg.norm(axes, axis=1)
                slopes = np.vstack([slopes, (target.slopes(theta, step[None])[0].T / step) @ axes])
        return cls(share, tuple(assays), values[solved], widths[solved], targets[solved], slopes)

    def only(self, kept: Bools) -> Outlook:
        """With these of its targets."""
        rows = np.append(np.ones(self.values.shape[1], bool), kept)
        slopes = None if self.slopes is None else self.slopes[rows]
        return replace(self, targets=self.targets[:, kept], slopes=slopes)


def _with_typical_noise(grid: Grid) -> Grid:
    """Where each row of the data has an SD of its own, a candidate gets their median."""
    description, points = grid.problem.description, grid.description.measurements.copy()
    for name, rows in description.measurements.groupby("observable"):
        for column, median in stated_noise(description, rows).median().items():
            points.loc[points["observable"] == name, column] = median
    return replace(grid, description=replace(grid.description, measurements=points))


def _assay(problem: Problem, name: str) -> Assay:
    table, observable = problem.description.measurements, problem.description.observables[name]
    family = NORMAL if observable.family.integrates_width else observable.family  # its widths are drawn
    lower, upper = blind_ranges(table[table["observable"] == name])[:, 0].tolist()
    return Assay(Observable(ONE, ONE, observable.transformation, family), lower, upper)


def around_optima(fit: FitRecord, count: int) -> Floats:
    """Rows of theta from the normal approximation at each optimum. One that fits too badly, as where it has
    left a curved valley, is drawn in towards its optimum."""
    from scipy.special import chdtri

    problem, rng, rows = deterministic(fit.problem), np.random.default_rng(0), []
    space, objective = problem.space, Objective(problem, closed_form=False)
    shares = np.exp(-fit.optima.index.to_numpy())
    for theta, share in zip(fit.optima.to_numpy(), shares / shares.sum(), strict=True):
        axes = _axes(FitRecord.at(problem, theta).curvature) / space.stretch(theta)[:, None]
        centre, moves = (
            space.position(theta),
            rng.standard_normal((round(share * count), len(space))) @ axes.T,
        )
        ceiling = objective.cost(centre[None])[1][0] + chdtri(len(space), 1e-3) / 2
        for _ in range(HALVINGS):
            moves[~(objective.cost(space.reflected(centre + moves))[1] < ceiling)] /= 2
        rows.append(space.theta(space.reflected(centre + moves)))
    return rng.permutation(np.vstack(rows))


def _axes(curvature: Curvature) -> Floats:
    """Columns of changes in theta, with the fit's covariance. No direction is wider than the priors."""
    space = curvature.space
    values, vectors = np.linalg.eigh(curvature.precision * np.outer(space.prior_sd, space.prior_sd))
    return (
        (space.stretch(curvature.best) * space.prior_sd)[:, None] * vectors / np.sqrt(np.maximum(values, 1))
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DesignRecord(Rivals):
    about: str
    candidates: pd.DataFrame  # a row of labels for each
    # For each pick, what every candidate would add to the picks before it, and the standard error of that.
    gains: Floats  # (picks, 2, candidates)
    picks: tuple[int, ...]
    most: float  # that there is to learn
    notes: tuple[str, ...]

    @property
    def ranking(self) -> pd.DataFrame:
        """It holds each candidate's expected information in nats, with its Monte Carlo error. The best comes
        first."""
        table = self.candidates.assign(information=self.gains[0, 0], error=self.gains[0, 1])
        return _numbered(table.sort_values("information", ascending=False, kind="stable"), "rank")

    @property
    def chosen(self) -> pd.DataFrame:
        """It holds a set of measurements, each with the information that it adds to those before it."""
        added, error = self.gains[np.arange(len(self.picks)), :, self.picks].T
        table = self.candidates.iloc[list(self.picks)]
        return _numbered(table.assign(information=added, error=error, together=added.cumsum()), "pick")

    def calibration(self) -> Calibration:
        raise Error("A design has no estimates. Use the result from which it was made.")

    def support(self) -> dict[str, Floats]:
        return {}


def _numbered(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name=name))


@dataclass(frozen=True)
class Picks:
    seed: int  # of the simulated outcomes
    gains: tuple[Floats, ...] = ()
    picks: tuple[int, ...] = ()
    exhausted: bool = False


@dataclass(frozen=True)
class Designing:
    """Each step picks the candidate that adds most to the picks so far."""

    about: str
    count: int
    candidates: pd.DataFrame = field(repr=False)
    outlooks: dict[str, Outlook] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    kind, needs = Kind.ANALYSIS, Problem

    def __post_init__(self) -> None:
        require_counts(self, count=1)

    def init(self, subject: Named[Problem], rng: np.random.Generator, start: Floats | None) -> Picks:
        return self.step(subject, Picks(int(rng.integers(2**32))))

    def step(self, subject: Named[Problem], state: Picks, *_: np.random.Generator | Spread) -> Picks:
        models, taken = self._simulations(subject, np.random.default_rng(state.seed)), state.picks
        order = np.argsort(-state.gains[0][0], kind="stable")[:SHORTLIST] if taken else self.candidates.index
        open_ = np.setdiff1d(order, taken)
        gains = np.full((2, len(self.candidates)), np.nan)
        first, *_others = outlooks = self.outlooks.values()
        if first.slopes is not None:
            gains[0, open_] = _linear(models[0], first.slopes).gains(taken)[open_]
        else:
            shares, targets = np.array([x.share for x in outlooks]), np.vstack([x.targets for x in outlooks])
            draws = Draws(models, shares, targets, self.about == MODEL)
            gain, error, left = np.transpose([draws.gain(candidate, taken) for candidate in open_])
            is_thin = left < FEWEST_LEFT
            if taken and self.about == MODEL and is_thin[gain.argmax()]:
                return replace(state, exhausted=True)
            if is_thin.any() and self.about != MODEL:
                gain = np.where(is_thin, draws.as_normal().gains(taken)[open_], gain)
                error = np.where(is_thin, np.nan, error)
            gains[:, open_] = gain, error
        if taken and not np.nanmax(gains[0]) > 0:
            return replace(state, exhausted=True)
        return Picks(state.seed, (*state.gains, gains), (*taken, int(np.nanargmax(gains[0]))))

    def progress(self, state: Picks) -> Progress:
        count = min(self.count, len(self.candidates), SHORTLIST)
        return Progress(state.exhausted or len(state.picks) >= count, len(state.picks) / count)

    def finish(self, subject: Named[Problem], state: Picks) -> DesignRecord:
        shares = np.array([outlook.share for outlook in self.outlooks.values()])
        shares = shares[shares > 0] / shares.sum()
        short = "The set is shorter than asked: the draws show no gain from a further measurement."
        return DesignRecord(
            problems=dict(subject),
            about=self.about,
            candidates=self.candidates,
            gains=np.array(state.gains),
            picks=state.picks,
            most=float(-shares @ np.log(shares)) if self.about == MODEL else np.inf,
            notes=(*self.notes, *[short] * state.exhausted),
        )

    def _simulations(self, problems: Named[Problem], rng: np.random.Generator) -> list[Simulations]:
        models, output = [], self.candidates["output"].factorize()[0]
        for name, one in self.outlooks.items():
            own = [assay.likelihood(problems[name]) for assay in one.assays]
            plain = Simulations(one.values, one.widths, one.values, [own[i] for i in output])
            models.append(replace(plain, outcomes=plain.each(lambda x, *moments: x.draw(*moments, rng))))
        return models


def _linear(best: Simulations, slopes: Floats) -> Normal:
    candidates, targets = np.split(slopes, [len(best.likelihoods)])
    with np.errstate(all="ignore"):
        return Normal(np.nan_to_num(candidates * np.sqrt(best.precisions().T), posinf=0, neginf=0), targets)
