"""A posterior's predictions beside the measurements, and plain simulations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sbml_infer.analysis.predictions import PredictionRecord, deterministic, quantiles
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.records import Estimate
from sbml_infer.problem.censoring import is_censored
from sbml_infer.problem.misfit import largest_sums
from sbml_infer.problem.problem import Problem
from sbml_infer.report import panels, style
from sbml_infer.report.catalog import plot
from sbml_infer.report.layout import Layout
from sbml_infer.report.panels import Pen, Places
from sbml_infer.report.plots.posterior import has_chains
from sbml_infer.report.tiles import limits, outline, small_multiples

RHAT_LEVELS = (1.0, 1.01, 1.05, 1.1, 1.2, 1.5, 2.0)
RHAT_COLORS = ("#2166AC", "#4393C3", "#92C5DE", "#D1E5F0", "#F4A582", "#D6604D", "#B2182B")
DRAWS, TIMES = 1000, 31
MAP_ROWS, MAP_POINTS = 12, 400  # for each curve, and in all
SHADES = {"predictive": 0.13, "credible": 0.35}


class Simulated(NamedTuple):
    layout: Layout
    places: Places
    prediction: PredictionRecord


# Three figures of a report draw the same simulations.
_LATEST: WeakKeyDictionary[PosteriorRecord, tuple[Any, Simulated]] = WeakKeyDictionary()


def simulates(record: Estimate | PosteriorRecord) -> bool:
    """Whether solutions from the start show what the record found."""
    return (
        isinstance(record.problem, Problem) and not record.problem.has_individuals and bool(record.support())
    )


def _simulates_chains(posterior: PosteriorRecord) -> bool:
    return simulates(posterior) and has_chains(posterior)


@plot(PosteriorRecord, title="Predictions", when=simulates, order=10)
def bands(
    posterior: PosteriorRecord,
    series: Sequence[str] | None = None,
    level: float = 0.9,
    visualization: bool = True,
    page: int | None = None,
) -> Figure:
    """The measurements, and the posterior median. The dark, credible band holds the model's true curve
    with 90% probability; the pale, predictive band holds a new measurement."""
    layout, places, prediction = _simulated(posterior, series, visualization)
    table = {name: column.to_numpy() for name, column in prediction.bands(level).items()}

    def model(pen: Pen) -> None:
        for kind, alpha in SHADES.items():
            pen.band(table[f"{kind} lower"], table[f"{kind} upper"], alpha)
        pen.line(table["median"])

    ink = panels.key_color(layout)
    keys: dict[str, Artist] = {
        f"{level:.0%} {kind}": Patch(color=ink, alpha=alpha, linewidth=0) for kind, alpha in SHADES.items()
    }
    figure = panels.draw(layout, places, model, keys | {"median": Line2D([], [], color=ink)}, page)
    return style.caution(figure, posterior.converged)


@plot(PosteriorRecord, title="Predictions by chain", when=_simulates_chains, order=42)
def bands_by_chain(
    posterior: PosteriorRecord, series: Sequence[str] | None = None, level: float = 0.9
) -> Figure:
    """Each chain's median (heavy) and the ends of its 90% credible band (light), in a colour of its own, and
    the measurements in black. Chains that have converged draw alike."""
    simulated = _simulated(posterior, series)
    shares = [0.5, (1 - level) / 2, (1 + level) / 2]
    curves = np.stack([quantiles(values, shares) for values in simulated.prediction.values])
    values, titles, traces = simulated.layout.table["value"].to_numpy(), *_traces(simulated)
    with small_multiples(titles, 1.8, 1.3) as (figure, grid):
        for axes, (rows, measured, points, x) in zip(grid, traces, strict=True):
            own = curves[..., points]
            axes.set(xlim=limits(x), ylim=limits(np.append(own, values[rows])))
            for chain, (median, *ends) in enumerate(own):
                for y, linewidth in ((median, 0.8), *((end, 0.3) for end in ends)):
                    axes.plot(x, y, color=style.color(chain), linewidth=linewidth)
            axes.scatter(measured, values[rows], s=4, color=style.BLACK, linewidths=0, zorder=3)
    figure.supxlabel(_abscissa_label(simulated.layout))
    return style.caution(figure, posterior.converged)


@plot(PosteriorRecord, title="R-hat of the predictions", when=_simulates_chains, order=41)
def rhat_map(posterior: PosteriorRecord, series: Sequence[str] | None = None) -> Figure:
    """R-hat of each prediction, from the draws up to each step. Blue is below 1.2; white does not vary."""
    simulated = _simulated(posterior, series)
    prediction, (titles, traces) = simulated.prediction, _traces(simulated)
    shown, rows = [], int(np.clip(MAP_POINTS / len(traces), 4, MAP_ROWS))
    for *_, points, x in traces:
        even = np.linspace(x[0], x[-1], min(rows, len({*points})))
        shown.append(points[np.abs(x - even[:, None]).argmin(axis=1)])
    every = np.concatenate(shown)
    few = replace(prediction, points=prediction.points[every], values=prediction.values[..., every])
    table = few.rhat_by_step(8).clip(1, 10)
    maps = np.split(table.to_numpy(), np.cumsum([len(own) for own in shown])[:-1])
    norm, steps = BoundaryNorm(RHAT_LEVELS, len(RHAT_COLORS), extend="max"), (0, table.columns[-1])
    look: dict[str, Any] = {
        "cmap": ListedColormap(RHAT_COLORS),
        "norm": norm,
        "interpolation": "none",
        "origin": "lower",
    }
    with small_multiples(titles, 1.8, 1.2) as (figure, grid):
        for axes, values, (*_, x) in zip(grid, maps, traces, strict=True):
            axes.set(xlim=steps, ylim=(x[0], x[-1]))
            image = axes.imshow(values, extent=(*steps, x[0], x[-1]), aspect="auto", **look)
    figure.supxlabel("step")
    figure.supylabel(_abscissa_label(simulated.layout))
    shrink = min(0.8, 2.5 / figure.get_figheight())
    figure.colorbar(
        image, ax=figure.axes, label="R-hat", format="%g", shrink=shrink, anchor=(0, 1), fraction=0.05
    )
    return style.caution(figure, posterior.converged)


@plot(PosteriorRecord, title="Error by series", when=lambda posterior: posterior.has_series, order=30)
def errors_by_series(posterior: PosteriorRecord) -> Figure:
    """Each series' summed residuals in each chain, in units of what noise alone would give. Positive means
    that the measurements lie above the model; outside the grey range, they do so systematically."""
    errors, largest = posterior.series_errors, largest_sums(deterministic(posterior.problem))
    names = errors.median().abs().sort_values(ascending=False).index
    chains = errors.groupby(level="chain").indices
    with small_multiples(names, 1.6, 0.95, with_y=False) as (figure, grid):
        for name, axes in zip(names, grid, strict=True):
            values, ends = errors[name].to_numpy(), largest[name] * np.array([-1, 1])
            edges = np.histogram_bin_edges(values[np.isfinite(values)], 15)
            counts = [np.histogram(values[own], edges)[0] for own in chains.values()]
            top = 1.05 * max(np.max(counts), 1)
            axes.set(xlim=limits(np.append(edges, ends[np.isfinite(ends)])), ylim=(0, top))
            axes.fill(ends.repeat(2), [0, top, top, 0], color="0.92", linewidth=0)
            for chain, own in enumerate(counts):
                axes.plot(*outline(own, edges), color=style.color(chain), linewidth=0.7)
    figure.supxlabel("normalised error")
    return style.caution(figure, posterior.converged)


def _simulated(
    posterior: PosteriorRecord, series: Sequence[str] | None, visualization: bool = True
) -> Simulated:
    asked = (series and tuple(series), visualization)
    if _LATEST.get(posterior, (None,))[0] != asked:
        problem = deterministic(posterior.problem)
        layout = Layout(problem.description, series, visualization)
        grid, places = layout.grid(problem, TIMES, doses=0)  # every dose would cost a solve for each draw
        _LATEST[posterior] = asked, Simulated(layout, places, PredictionRecord.of(posterior, grid, DRAWS))
    return _LATEST[posterior][1]


def _traces(simulated: Simulated) -> tuple[list[str], list[Any]]:
    """A title for each curve; its uncensored rows with their abscissas, and its points with theirs.

    What is no course in time is numbered instead, and a single point is drawn out to a short line.
    """
    titles, traces, is_number = [], [], ~is_censored(simulated.layout.table)
    for panel in simulated.layout.panels:
        for group in [panel.traces] if panel.categories else [(trace,) for trace in panel.traces]:
            places = [simulated.places[trace] for trace in group]
            points, x = np.r_[tuple(own for own, _ in places)], np.concatenate([own for _, own in places])
            rows, measured = np.concatenate([t.rows for t in group]), np.concatenate([t.x for t in group])
            if group[0].along != "time" or np.isinf(x).any():
                x, measured = np.arange(1.0, len(x) + 1), np.searchsorted(x, measured) + 1.0
            rows, measured = rows[is_number[rows]], measured[is_number[rows]]
            if len(x) == 1:
                points, x = points.repeat(2), x + np.array([-0.5, 0.5])
            titles.append(", ".join(filter(None, [panel.chart.title, group[0].label, group[0].source])))
            traces.append((rows, measured, points, x))
    return titles, traces


def _abscissa_label(layout: Layout) -> str:
    kinds = {trace.along == "time" for panel in layout.panels for trace in panel.traces}
    return ", or ".join(
        text for is_time, text in ((True, layout.time_label), (False, "measurement")) if is_time in kinds
    )


def time_courses(course: pd.DataFrame) -> Figure:
    """A panel for each column, since the species of one model differ by orders of magnitude."""
    scanned = course.index.names[:-1]
    curves = list(course.groupby(level=scanned, sort=False)) if scanned else [((), course)]
    times = course.index.get_level_values("time").to_numpy()
    with style.styled():
        with small_multiples(course.columns, 1.8, 1.5) as (figure, grid):
            for column, axes in enumerate(grid):
                axes.set(xlim=limits(times), ylim=limits(course.iloc[:, column].to_numpy()))
                for i, (_, own) in enumerate(curves):
                    x = own.index.get_level_values("time").to_numpy()
                    axes.plot(x, own.iloc[:, column].to_numpy(), color=style.color(i), linewidth=1.2)
        figure.supxlabel("time")
        if 1 < len(curves) <= len(style.COLORS):
            labels = (
                ", ".join(f"{x} = {y:.3g}" for x, y in zip(scanned, own, strict=True)) for own, _ in curves
            )
            keys = {label: Line2D([], [], color=style.color(i)) for i, label in enumerate(labels)}
            style.legend(figure, keys, "upper")
    return figure
