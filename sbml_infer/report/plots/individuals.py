"""A population: each individual's fit, and whether simulated populations look like the measured one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbml_infer.arrays import Floats, group
from sbml_infer.errors import unknown
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.methods.individuals.sampler import PopulationPosteriorRecord
from sbml_infer.problem.censoring import blind_ranges, is_censored
from sbml_infer.problem.description import Description, start_of
from sbml_infer.problem.grid import is_curve, restated
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.report.panels import draw_measurements, on_page
from sbml_infer.report.tiles import Tile, limits, small_multiples

Population = PopulationFitRecord | PopulationPosteriorRecord
KINDS = (PopulationFitRecord, PopulationPosteriorRecord)
POPULATIONS, BINS, FEWEST = 400, 10, 15  # simulated; of time, at most; points in a bin
PERCENTILES = (0.1, 0.5, 0.9)
MOST_PANELS = 200  # of individuals
TIMES = 401  # of a curve, which doses make jagged


@plot(*KINDS, title="Individuals", order=5)
def individuals(
    result: Population, labels: Sequence[str | int] | None = None, page: int | None = None
) -> Figure:
    """Each individual's measurements and fit (blue), and a typical individual with the same doses and
    covariates (grey)."""
    problem, cohort = result.problem, result.problem.cohort
    theta, effects = result.calibration().best, result.likeliest_effects
    description = problem.description
    table = description.measurements.assign(owner=np.array(cohort.names)[cohort.individual])
    wanted = cohort.names if labels is None else [str(x).removesuffix(".0") for x in np.ravel(labels)]
    for name in {*wanted} - {*cohort.names} if wanted else [""]:
        raise unknown(name, cohort.names, "an individual with measurements")
    keys = ["owner", "observable", "experiment"]
    curves = on_page([rows for _, rows in table[table["owner"].isin(wanted)].groupby(keys, sort=False)], page)
    courses = [_course(description, rows) for rows in curves]
    drawn = restated(problem, replace(description, measurements=pd.concat(courses))).cohort
    own = effects[pd.Index(cohort.names).get_indexer(drawn.names)]
    values = drawn.moments(np.tile(theta, (2, 1)), np.stack([0 * own, own]))[0]
    lines = np.split(values, np.cumsum([len(x) for x in courses])[:-1], axis=1)
    naming = "experiment" if table["experiment"].nunique() > len(cohort.names) else "owner"
    shown = [
        _Curve(rows[naming].iloc[0], rows, None if course is rows else course["time"].to_numpy(), both)
        for rows, course, both in zip(curves, courses, lines, strict=True)
    ]
    panels, time = _in_panels(shown), style.time_label(description.shown_time_unit)
    titles = [
        f"{some[0].observable} of {some[0].name}" + f" to {some[-1].name}" * (len(some) > 1)
        for some in panels
    ]
    with small_multiples(titles, 1.8, 1.5) as (figure, grid):
        for some, axes in zip(panels, grid, strict=True):
            _draw(axes, some, time)
    if isinstance(grid[0], Tile):
        kinds = dict.fromkeys("measurement" if x.times is None else time for x in shown)
        figure.supxlabel(", or else ".join(kinds))
    return figure


@dataclass(frozen=True, eq=False)
class _Curve:
    name: str
    rows: pd.DataFrame
    times: Floats | None  # without them, the measurements stand side by side
    lines: Floats  # the typical individual's, and its own

    @property
    def observable(self) -> str:
        return self.rows["observable"].iloc[0]

    @property
    def places(self) -> tuple[Floats, Floats]:
        """Along the axis: of the lines, and of the measurements."""
        numbers = np.arange(1, len(self.rows) + 1).astype(float)
        return (numbers, numbers) if self.times is None else (self.times, self.rows["time"].to_numpy(float))


def _in_panels(curves: list[_Curve]) -> list[list[_Curve]]:
    """One in each, unless the figure would be too long. Then neighbours of one kind share a panel."""
    size, panels = math.ceil(len(curves) / MOST_PANELS), list[list[_Curve]]()
    latest: dict[tuple[str, bool], list[_Curve]] = {}
    for curve in curves:
        if (kind := (curve.observable, curve.times is None)) not in latest or len(latest[kind]) == size:
            latest[kind] = []
            panels.append(latest[kind])
        latest[kind].append(curve)
    return panels


def _draw(axes: Axes | Tile, curves: list[_Curve], time: str) -> None:
    rows, at = pd.concat([x.rows for x in curves]), np.concatenate([x.places[1] for x in curves])
    if isinstance(axes, Tile):
        (lower, upper), censored = blind_ranges(rows), is_censored(rows)
        marks = {"o": np.where(censored, np.nan, rows["value"])}
        marks |= {x: np.where(censored, y, np.nan) for x, y in (("v", upper), ("^", lower))}
        heights = np.concatenate([*marks.values(), *(x.lines.ravel() for x in curves)])
        along = (
            at[:, None] + [-0.3, 0.3]
            if curves[0].times is None
            else np.append(at, [x.places[0] for x in curves])
        )
        axes.set(xlim=limits(along), ylim=limits(heights))
        for marker, y in marks.items():
            axes.mark(at[np.isfinite(y)], y[np.isfinite(y)], marker, style.BLACK)
    else:
        axes.set_xlabel("measurement" if curves[0].times is None else time)
    for curve in curves:
        for line, color in zip(curve.lines, (style.GREY, style.BLUE), strict=True):
            x = curve.places[0]
            if curve.times is None:  # a dash at each
                x, line = np.add.outer(x, [-0.2, 0.2, np.nan]).ravel(), line.repeat(3)
            axes.plot(x, line, color=color, linewidth=0.9)
    if not isinstance(axes, Tile):
        draw_measurements(axes, at, rows)


def _course(description: Description, rows: pd.DataFrame) -> pd.DataFrame:
    """Times along which these measurements lie on one curve, however few they are. Or else the points."""
    start, end = start_of(description.experiments[rows["experiment"].iloc[0]]), rows["time"].max()
    if not (is_curve(description, rows) or (len(rows) == 1 and start < end < np.inf)):
        return rows
    return rows.iloc[np.zeros(TIMES, int)].assign(time=np.linspace(start, end, TIMES))


@plot(*KINDS, title="Visual predictive check", order=6)
def vpc(result: Population, page: int | None = None) -> Figure:
    """The median (solid) and the 10th and 90th percentiles (dashed) of the measurements, in bins of time.
    If the model is right, each lies in its band, which holds it in 95% of simulated populations."""
    problem, rng = result.problem, np.random.default_rng(0)
    rows = np.atleast_2d(result.theta)
    simulated = problem.generate(rows[rng.integers(len(rows), size=POPULATIONS)], rng, True)[0]
    table = problem.description.measurements.reset_index(drop=True)
    by_observable = on_page(list(table.groupby("observable", sort=False)), page)
    figure, panels = style.grid(len(by_observable), width=3.4, height=2.4)
    for (name, own), axes in zip(by_observable, panels, strict=True):
        # The steady state is drawn a little after the last time.
        times = own["time"].clip(upper=1.2 * own["time"][np.isfinite(own["time"])].to_numpy().max(initial=0))
        bins = _bins(times)
        x = [times.iloc[points].median() for points in bins]
        measured, ranges = (_percentiles(y[..., own.index], bins) for y in (problem.measured, simulated))
        for i, color in enumerate((style.SKY, style.RED, style.SKY)):
            band = np.nanquantile(ranges[i], [0.025, 0.975], axis=0)
            if len(x) > 1:
                axes.fill_between(x, *band, color=color, alpha=0.3, linewidth=0)
            else:
                axes.vlines(x, *band, color=color, alpha=0.3, linewidth=20)
            axes.plot(x, measured[i], "_-" if i == 1 else "_--", color=style.BLACK, linewidth=0.9)
        axes.plot(
            times, own["value"], ".", color=style.GREY, markersize=2, rasterized=len(own) > 2000, zorder=0
        )
        axes.set(title=style.label(name), xlabel=style.time_label(problem.description.shown_time_unit))
    return figure


def _bins(times: pd.Series) -> list[np.ndarray]:
    """Of about equal size, with equal times in one bin."""
    count = np.clip(len(times) // FEWEST, 1, BINS)
    shares = (times.rank().to_numpy() - 0.5) / len(times)
    return group(np.unique((shares * count).astype(int), return_inverse=True)[1])


def _percentiles(values: Floats, bins: list[np.ndarray]) -> Floats:
    """(percentiles, any rows, bins)"""
    return np.stack([np.quantile(values[..., points], PERCENTILES, axis=-1) for points in bins], axis=-1)
