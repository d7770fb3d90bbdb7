"""What a posterior predicts: for any output under any condition, and along each measured series."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, unknown
from sbml_infer.methods.mcmc.diagnostics import SHORTEST, rhat, thinned
from sbml_infer.methods.settings import require_level
from sbml_infer.model.expression import symbols
from sbml_infer.problem.description import Description
from sbml_infer.problem.grid import on_grid
from sbml_infer.problem.problem import Problem
from sbml_infer.results.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_TIMES = 61


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Simulations of a posterior's draws.

    `values` and `noisy` are (chains, draws, points), and NaN for a draw on which the solver failed.
    """

    points: pd.MultiIndex  # the output, or series, and the time of each
    values: Floats  # the model's
    noisy: Floats  # as a new measurement would come out; NaN for an output with no noise model
    steps: np.ndarray | None  # of the chains, at each draw
    converged: bool  # the posterior behind it
    time_unit: str

    @property
    def failed(self) -> float:
        """The share of the draws that the bands leave out."""
        return float(np.isnan(self.values).any(axis=-1).mean())

    def bands(self, level: float = 0.9) -> pd.DataFrame:
        """The credible band holds the model's true curve with probability `level`; the predictive band holds
        a new measurement."""
        require_level(level)
        ends = [(1 - level) / 2, (1 + level) / 2]
        columns = ["median", "credible lower", "credible upper", "predictive lower", "predictive upper"]
        quantiles = np.vstack([_quantiles(self.values, [0.5, *ends]), _quantiles(self.noisy, ends)])
        return pd.DataFrame(quantiles.T, self.points, columns)

    def rhat(self) -> pd.Series:
        """Each point's R-hat: NaN where all draws agree, as at time 0."""
        return pd.Series(rhat(self.values), self.points, name="R-hat")

    def rhat_by_step(self, lengths: int = 10) -> pd.DataFrame:
        """R-hat from the draws up to each of several steps, which are the columns."""
        count = self.values.shape[1]
        if self.steps is None or count < SHORTEST:
            raise Error(f"R-hat needs Markov chains of {SHORTEST} draws or more.")
        ends = np.unique(np.linspace(max(SHORTEST, count / lengths), count, lengths).astype(int))
        return pd.DataFrame({self.steps[end - 1]: rhat(self.values[:, :end]) for end in ends}, self.points)

    def plot(self, measurements: pd.DataFrame | None = None, level: float = 0.9) -> Figure:
        """The bands, beside any `measurements` with the columns output, time and value."""
        from sbml_infer.report.plots.predictions import forecast

        return forecast(self, measurements, level)

    def cautions(self) -> list[str]:
        lines = [] if self.converged else ["NOT CONVERGED: do not trust these bands."]
        if self.failed:
            lines.append(f"The solver failed on {self.failed:.1%} of the draws, which the bands leave out.")
        return lines

    def __repr__(self) -> str:
        table = self.bands().assign(**{"R-hat": self.rhat()}).dropna(axis=1, how="all")
        return "\n".join(
            [*self.cautions(), "90% bands", table.to_string(float_format="{:.4g}".format, max_rows=60)]
        )


def predict(
    posterior: Posterior,
    times: ArrayLike | None,
    outputs: Sequence[str] | None,
    experiment: str | None,
    values: Mapping[str, float] | None,
    draws: int,
    seed: int,
) -> Prediction:
    description = posterior.problem.description
    table = description.measurements
    outputs = [outputs] if isinstance(outputs, str) else outputs
    if times is None:
        measured = table["time"][np.isfinite(table["time"])]
        times = (
            np.linspace(min(0, measured.min()), measured.max(), CURVE_TIMES) if len(measured) else [np.inf]
        )
    if not np.size(times) or (outputs is not None and not len(outputs)):
        raise Error("There is nothing to predict: give at least one time and one output.")
    grid = on_grid(description, times, outputs, experiment, values or {})
    points = grid.measurements
    points = points.iloc[np.argsort(points["observable"].factorize()[0], kind="stable")]
    elsewhere = table["experiment"] != points["experiment"].iloc[0]
    series = table.iloc[np.argsort(elsewhere, kind="stable")].groupby("observable")["series"].first()
    observables = {
        name: description.observables[name] if name in series else formula
        for name, formula in grid.observables.items()
    }
    points = points.assign(series=points["observable"].map(series))
    index = pd.MultiIndex.from_frame(points[["observable", "time"]], names=["output", "time"])
    return _simulated(
        posterior, replace(grid, observables=observables, measurements=points), index, draws, seed
    )


def along_series(
    posterior: Posterior,
    series: Sequence[str] | None = None,
    *,
    times: int = CURVE_TIMES,
    draws: int = 1000,
    seed: int = 0,
) -> Prediction:
    """Predictions for each measured series: at `times` times where it is one curve, else at its points."""
    description = posterior.problem.description
    groups = dict(list(description.measurements.groupby("series", sort=False)))
    parts = []
    for name in groups if series is None else series:
        if name not in groups:
            raise unknown(name, groups, "a series of the problem")
        rows = groups[name]
        if is_curve(description, rows):
            periods = description.experiments[rows["experiment"].iloc[0]]
            start = min((period.start for period in periods if np.isfinite(period.start)), default=0.0)
            # Closer together at first, where most responses are fastest.
            grid = start + (rows["time"].max() - start) * np.linspace(0, 1, times) ** 1.5
            grid = np.union1d(grid[:-1], rows["time"])
            noise = _stated_noise(description, rows).groupby(rows["time"]).mean()
            between = {column: np.interp(grid, noise.index, noise[column]) for column in noise}
            rows = rows.iloc[np.zeros(len(grid), int)].assign(time=grid, **between)
        parts.append(rows)
    points = pd.concat(parts)
    index = pd.MultiIndex.from_frame(points[["series", "time"]])
    return _simulated(posterior, replace(description, measurements=points), index, draws, seed)


def is_curve(description: Description, rows: pd.DataFrame) -> bool:
    """Whether these measurements, at several times, follow one formula in one experiment."""
    settings = rows[["observable", "experiment", *rows.filter(like="override_")]]
    alike = len(settings.drop(columns=_stated_noise(description, rows).columns).drop_duplicates()) == 1
    return alike and rows["time"].nunique() > 1 and bool(np.isfinite(rows["time"]).all())


def _stated_noise(description: Description, rows: pd.DataFrame) -> pd.DataFrame:
    """The overrides that are numbers which only the noise uses, such as an SD for each row."""
    observable = description.observables[rows["observable"].iloc[0]]
    used = symbols(observable.formula)
    columns = [f"override_{i}" for i, name in enumerate(observable.placeholders) if name not in used]
    return rows[columns].apply(pd.to_numeric, errors="coerce").dropna(axis=1)


def _simulated(
    posterior: Posterior, grid: Description, index: pd.MultiIndex, draws: int, seed: int
) -> Prediction:
    """The series of `grid` name the measured series whose noise each point shares, if any."""
    problem, rng = posterior.problem, np.random.default_rng(seed)
    if not isinstance(problem, Problem):
        raise Error(
            "Predictions need a deterministic Problem. Simulate posterior.draws with the model instead."
        )
    chains = thinned(posterior.chains, draws)
    theta = np.concatenate(chains)
    series = grid.measurements["series"]
    points = grid.measurements.assign(value=1.0, series="").reset_index(drop=True)
    probe = Problem.from_description(replace(grid, measurements=points, box_draper=None), *problem.settings)
    values, noise = probe.moments(theta)
    with np.errstate(all="ignore"):
        if problem.description.box_draper:
            noise = _unknown_noise(problem, theta, series, rng)
        noisy = np.where(series.notna(), probe.likelihood.draw(values, noise, rng), np.nan)
    steps = None if posterior.steps is None else thinned(np.tile(posterior.steps, (len(chains), 1)), draws)[0]
    shape = (*chains.shape[:2], -1)
    return Prediction(
        index, values.reshape(shape), noisy.reshape(shape), steps, posterior.converged, grid.time_unit
    )


def _unknown_noise(problem: Problem, theta: Floats, series: pd.Series, rng: np.random.Generator) -> Floats:
    """Box-Draper standard deviations, drawn from their posterior given each row's fit to each series."""
    assert problem.description.box_draper is not None
    labels, names = problem.description.measurements["series"].factorize()
    _, first, counts = np.unique(labels, return_index=True, return_counts=True)
    errors = problem.likelihood.errors(problem.predict(theta))
    typical = problem.likelihood.spread(errors, errors)[:, first]
    freedom = counts + problem.description.box_draper.nu
    return (typical * np.sqrt(freedom / rng.chisquare(freedom, typical.shape)))[:, names.get_indexer(series)]


def _quantiles(values: Floats, probabilities: Sequence[float]) -> Floats:
    return pd.DataFrame(values.reshape(-1, values.shape[-1])).quantile(probabilities).to_numpy()
