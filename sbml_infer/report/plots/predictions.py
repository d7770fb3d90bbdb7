"""A posterior's predictions beside the measurements, and plain simulations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sbml_infer.analysis.predictions import PredictionRecord, deterministic
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.records import Estimate
from sbml_infer.problem.censoring import blind_ranges, is_censored
from sbml_infer.problem.description import Description
from sbml_infer.problem.grid import Grid, is_curve
from sbml_infer.problem.misfit import largest_sums
from sbml_infer.problem.problem import Problem
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.report.plots.posterior import MOST_PANELS, caution, has_chains

RHAT_LEVELS = (1.0, 1.01, 1.05, 1.1, 1.2, 1.5, 2.0)
RHAT_COLORS = ("#2166AC", "#4393C3", "#92C5DE", "#D1E5F0", "#F4A582", "#D6604D", "#B2182B")
DRAWS = 1600
MAP_ROWS = 12
# Three figures of a report draw the same simulations.
_LATEST: WeakKeyDictionary[PosteriorRecord, tuple[tuple[str, ...], PredictionRecord]] = WeakKeyDictionary()


class Panel(NamedTuple):
    name: str
    rows: pd.DataFrame
    curve: bool
    axes: Axes


def simulates(record: Estimate | PosteriorRecord) -> bool:
    """Whether solutions from the start show what the record found."""
    return isinstance(record.problem, Problem) and bool(record.support())


def _simulates_chains(posterior: PosteriorRecord) -> bool:
    return simulates(posterior) and has_chains(posterior)


@plot(PosteriorRecord, title="Predictions", when=simulates, order=10)
def bands(posterior: PosteriorRecord, series: Sequence[str] | None = None, level: float = 0.9) -> Figure:
    """The measurements, and the posterior median. The dark, credible band holds the model's true curve
    with 90% probability; the pale, predictive band holds a new measurement."""
    prediction, figure, panels = _panels(posterior, series)
    table = prediction.bands(level)
    for name, rows, curve, axes in panels:
        x = abscissa(axes, deterministic(posterior.problem).description, rows)
        _draw_bands(axes, table.loc[name], x, curve, level)
        draw_measurements(axes, x, rows)
    return _with_legend(figure)


@plot(PosteriorRecord, title="Predictions by chain", when=_simulates_chains, order=42)
def bands_by_chain(
    posterior: PosteriorRecord, series: Sequence[str] | None = None, level: float = 0.9
) -> Figure:
    """Each chain's median (solid) and 90% credible band (dashed). Chains that have converged draw alike."""
    prediction, figure, panels = _panels(posterior, series)
    description = deterministic(posterior.problem).description
    places = {name: abscissa(axes, description, rows) for name, rows, _, axes in panels}
    for chain, values in enumerate(prediction.values):
        table = replace(prediction, values=values[None], noisy=values[None]).bands(level)
        for name, _, curve, axes in panels:
            band = table.loc[name]
            x, shape = (band.index, "-") if curve else (places[name], "_")
            axes.plot(x, band["median"], shape, color=style.color(chain), linewidth=0.8)
            edges = band[["credible lower", "credible upper"]]
            axes.plot(x, edges, "--" if curve else "_", color=style.color(chain), linewidth=0.5)
    for name, rows, _, axes in panels:
        draw_measurements(axes, places[name], rows)
    return figure


@plot(PosteriorRecord, title="R-hat of the predictions", when=_simulates_chains, order=41)
def rhat_map(posterior: PosteriorRecord, series: Sequence[str] | None = None) -> Figure:
    """R-hat of each prediction, from the draws up to each step. Blue is below 1.2; white does not vary."""
    prediction, figure, panels = _panels(posterior, series)
    norm = BoundaryNorm(RHAT_LEVELS, len(RHAT_COLORS), extend="max")
    for name, _, curve, axes in panels:
        own = np.flatnonzero(prediction.points.get_level_values("series") == name)
        shown = np.unique(np.linspace(0, len(own) - 1, MAP_ROWS).round().astype(int))
        few = replace(
            prediction, points=prediction.points[own[shown]], values=prediction.values[..., own[shown]]
        )
        part = few.rhat_by_step(8).loc[name]
        y = part.index if curve else shown + 1
        mesh = axes.pcolormesh(part.columns, y, part.clip(1, 10), cmap=ListedColormap(RHAT_COLORS), norm=norm)
        axes.set(xlabel="step", ylabel=style.time_label(prediction.time_unit) if curve else "measurement")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_ylim((y[0], y[-1]) if curve else None)
    figure.colorbar(mesh, ax=[axes for *_, axes in panels], label="R-hat", format="%g", shrink=0.8)
    return figure


@plot(PosteriorRecord, title="Error by series", when=lambda posterior: posterior.has_series, order=30)
def errors_by_series(posterior: PosteriorRecord) -> Figure:
    """Each series' summed residuals in each chain, in units of what noise alone would give. Positive means
    that the measurements lie above the model; outside the grey range, they do so systematically."""
    errors, limits = posterior.series_errors, largest_sums(deterministic(posterior.problem))
    names = errors.median().abs().sort_values(ascending=False).index[:MOST_PANELS]
    figure, panels = style.grid(len(names), height=1.2)
    for name, axes in zip(names, panels, strict=True):
        axes.axvspan(-limits[name], limits[name], color="0.92", linewidth=0)
        edges = np.histogram_bin_edges(errors[name].dropna(), 15)
        for chain, values in errors[name].dropna().groupby(level="chain"):
            axes.stairs(np.histogram(values, edges)[0], edges, color=style.color(chain), linewidth=0.7)
        axes.set(title=style.label(name), yticks=[])
        axes.spines["left"].set_visible(False)
    figure.supxlabel("normalised error")
    return caution(figure, posterior.converged, len(names), errors.shape[1], "series")


def _panels(
    posterior: PosteriorRecord, series: Sequence[str] | None
) -> tuple[PredictionRecord, Figure, list[Panel]]:
    problem = deterministic(posterior.problem)
    description, table = problem.description, problem.description.measurements
    everything = table["series"].unique()
    names = tuple(dict.fromkeys(everything[:MOST_PANELS] if series is None else series))
    if _LATEST.get(posterior, ((),))[0] != names:
        _LATEST[posterior] = names, PredictionRecord.of(posterior, Grid.along_series(problem, names), DRAWS)
    figure, grid = style.grid(len(names))
    panels = []
    for name, axes in zip(names, grid, strict=True):
        rows = table[table["series"] == name]
        axes.set_title(style.label(name))
        panels.append(Panel(name, rows, is_curve(description, rows), axes))
    caution(figure, posterior.converged, len(names), len(everything if series is None else names), "series")
    return _LATEST[posterior][1], figure, panels


def abscissa(axes: Axes, description: Description, rows: pd.DataFrame) -> np.ndarray:
    """Where each measurement of a series goes on the axis, which is labelled: by time, by dose or by row."""
    if rows["experiment"].nunique() == 1 and np.isfinite(rows["time"]).all():
        axes.set_xlabel(style.time_label(description.time_unit))
        return rows["time"].to_numpy()
    if (doses := _doses(description, rows)) is None:
        axes.set_xlabel("measurement")
        axes.locator_params(axis="x", integer=True)
        return np.arange(1, len(rows) + 1)
    axes.set_xlabel(style.label(str(doses.name)))
    if doses.min() >= 0 and doses.max() > 30 * (least := doses[doses > 0].min()):
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        axes.locator_params(axis="x", numticks=4)
    return doses.to_numpy()


def _doses(description: Description, rows: pd.DataFrame) -> pd.Series | None:
    """For each row, the one number in which their experiments differ, if there is just one."""
    stated = {
        label: {name: x for period in description.experiments[label] for name, x in period.changes.items()}
        for label in rows["experiment"].unique()
    }
    names = {name for own in stated.values() for name in own}
    varied = [name for name in names if len({own.get(name) for own in stated.values()}) > 1]
    if len(varied) != 1 or rows["time"].nunique() > 1:
        return None
    values = {label: own.get(varied[0]) for label, own in stated.items()}
    numbers = {label: x.value for label, x in values.items() if x is not None and x.op == "number"}
    return rows["experiment"].map(numbers).rename(varied[0]) if len(numbers) == len(values) else None


def _draw_bands(axes: Axes, band: pd.DataFrame, points: np.ndarray, curve: bool, level: float) -> None:
    for kind, shade in (("predictive", "#D3E5F1"), ("credible", "#7FB8D8")):
        ends, label = (band[f"{kind} lower"], band[f"{kind} upper"]), f"{level:.0%} {kind}"
        if ends[0].isna().all():
            continue
        if curve:
            axes.fill_between(band.index, *ends, color=shade, linewidth=0, label=label)
        else:
            axes.vlines(points, *ends, color=shade, linewidth=4, label=label)
    axes.plot(
        band.index if curve else points,
        band["median"],
        "-" if curve else "_",
        color=style.BLUE,
        label="median",
    )


def draw_measurements(axes: Axes, x: np.ndarray, rows: pd.DataFrame) -> None:
    """A censored value is an open triangle at each of its limits, which points into its range."""
    x, censored, (lower, upper) = np.asarray(x), is_censored(rows), blind_ranges(rows)
    look: dict[str, Any] = {"color": style.BLACK, "rasterized": len(rows) > 2000}
    axes.plot(x[~censored], rows["value"][~censored], "o", markersize=2.5, label="measured", **look)
    for marker, limits in (("v", upper), ("^", lower)):
        if (shown := censored & np.isfinite(limits)).any():
            axes.plot(x[shown], limits[shown], marker, fillstyle="none", mew=0.7, label="censored", **look)
    if (closed := censored & np.isfinite(upper - lower)).any():
        axes.vlines(x[closed], lower[closed], upper[closed], linewidth=0.6, linestyle=":", **look)


def _with_legend(figure: Figure) -> Figure:
    columns = 5 if figure.get_figwidth() > 4.5 else 2
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault(label, handle)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns)
    return figure


def time_courses(course: pd.DataFrame) -> Figure:
    """A panel for each column, since the species of one model differ by orders of magnitude."""
    shown = course.iloc[:, :MOST_PANELS]
    with style.styled():
        figure, panels = style.grid(shown.shape[1], sharex=True)
        for axes, (name, values) in zip(panels, shown.items(), strict=True):
            scanned = course.index.names[:-1]
            for label, curve in values.groupby(level=scanned, sort=False) if scanned else [((), values)]:
                text = ", ".join(f"{x} = {y:.3g}" for x, y in zip(scanned, label, strict=True))
                axes.plot(curve.index.get_level_values("time"), curve, label=text)
            axes.set_title(style.label(name))
            axes.tick_params(labelbottom=True)
        figure.supxlabel("time")
        if 1 < len(panels[0].lines) <= len(style.COLORS):
            panels[0].legend()
        if course.shape[1] > MOST_PANELS:
            figure.suptitle(
                f"The first {MOST_PANELS} of {course.shape[1]} outputs. Choose others with --output."
            )
    return figure
