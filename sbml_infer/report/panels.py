"""Draws a layout: the measurements, the axes and the legends. The caller draws the model."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any, TypeVar

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.model.expression import Evaluator, symbols
from sbml_infer.problem.censoring import blind_ranges, is_censored
from sbml_infer.report import style
from sbml_infer.report.layout import CROWD, MOST_CURVES, Layout, Panel, Trace

WIDTH, HEIGHT = style.PAGE / 3, 1.9  # of a panel, in inches
MARKERS = "osDPX*ph"  # triangles are kept for censored values
COLORS = (*style.COLORS[:MOST_CURVES], "#332288", "#999933", "#882255", "#44AA99", style.GREY)
ON_A_PAGE = 12
DENSE = 150  # with more points, a trace's markers are small and pale, so that its curve shows
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")

Item = TypeVar("Item")
Places = dict[Trace, tuple[slice, Floats]]


@dataclass(frozen=True)
class Pen:
    """Draws values at one trace's points of the grid: joined where they are a curve, and else one by one."""

    axes: Axes
    points: slice
    x: Floats
    joined: np.ndarray
    offset: float
    color: str
    measured: Floats | None = None  # in a scatter plot: the abscissa, and which points were measured
    at: np.ndarray | None = None

    def line(self, values: Floats, **look: Any) -> None:
        y, look = values[self.points] + self.offset, {"color": self.color, "zorder": 3, **look}
        if self.measured is not None:
            self.axes.plot(self.measured, y[self.at], "o", color=look["color"], markersize=2.5)
            return
        if self.joined.any():
            self.axes.plot(self.x[self.joined], y[self.joined], **look)
        if (apart := ~self.joined).any():
            look |= {"linestyle": "", "marker": "_", "markersize": 11, "mew": look.get("linewidth", 1.4)}
            self.axes.plot(self.x[apart], y[apart], **look)

    def band(self, lower: Floats, upper: Floats, alpha: float) -> None:
        low, high = lower[self.points] + self.offset, upper[self.points] + self.offset
        look: dict[str, Any] = {"color": self.color, "alpha": alpha}
        if self.measured is not None:
            self.axes.vlines(self.measured, low[self.at], high[self.at], linewidth=2, **look)
            return
        if (on := self.joined).any():
            self.axes.fill_between(self.x[on], low[on], high[on], linewidth=0, **look)
        if (apart := ~on).any():
            self.axes.vlines(self.x[apart], low[apart], high[apart], linewidth=8, **look)


def key_color(layout: Layout) -> str:
    """For the legend's entries that hold for curves of every colour."""
    return style.GREY if any(x.label for panel in layout.panels for x in panel.traces) else style.BLUE


def on_page(panels: list[Item], page: int | None, size: int = ON_A_PAGE) -> list[Item]:
    count = math.ceil(len(panels) / size)
    if page is not None and page not in range(1, count + 1):
        raise Error(f"page={page!r}: this figure has {count} page(s). Give a number from 1 to {count}.")
    return panels if page is None else panels[size * (int(page) - 1) :][:size]


def _sheet(count: int) -> tuple[Figure, list[Axes]]:
    columns = 1 if count == 1 else 2 if count in (2, 4) else 3 if count <= ON_A_PAGE else 4
    width = max(WIDTH, style.PAGE / max(columns, 1.6))
    return style.grid(count, columns, width, HEIGHT * (width / WIDTH) ** 0.6)


def draw(
    layout: Layout, places: Places, model: Callable[[Pen], None], keys: dict[str, Artist], page: int | None
) -> Figure:
    """`keys` explain in the legend what `model` draws."""
    panels = on_page(layout.panels, page)
    figure, grid = _sheet(len(panels))
    # Where a few labels serve all panels, each keeps its colour, and one legend is enough.
    labels = _rising([*dict.fromkeys(x.label for panel in layout.panels for x in panel.traces if x.label)])
    is_shared = len(labels) <= MOST_CURVES
    shared: dict[str, Artist] = {}
    bars, sources = (
        _stated_bars(layout),
        [*dict.fromkeys(x.source for p in panels for x in p.traces if x.source)],
    )
    for panel, axes in zip(panels, grid, strict=True):
        own = labels if is_shared else [*dict.fromkeys(x.label for x in panel.traces)]
        entries = _draw_panel(axes, layout, panel, places, model, bars, _colors(own, panel), sources)
        if is_shared and len(sources) <= len(MARKERS):
            shared |= entries
        elif entries:
            style.legend_below(axes, entries)
    ordered = {label: shared[label] for label in (*labels, *sources) if label in shared}
    rows = layout.table.iloc[np.concatenate([x.rows for panel in panels for x in panel.traces])]
    keys = keys | {"measured": _key(style.BLACK, "o", "")}
    if is_censored(rows).any():
        keys["censored"] = Line2D(
            [], [], color=style.BLACK, marker="v", linestyle="", fillstyle="none", mew=0.7
        )
    style.legend(figure, ordered | keys)
    return figure


def _draw_panel(
    axes: Axes,
    layout: Layout,
    panel: Panel,
    places: Places,
    model: Callable[[Pen], None],
    bars: Floats,
    colors: dict[str, str],
    sources: list[str],
) -> dict[str, Artist]:
    """Returns the entries of its legend."""
    chart, entries = panel.chart, dict[str, Artist]()
    if len(sources) > len(MARKERS):
        sources = [*dict.fromkeys(x.source for x in panel.traces if x.source)]
    every = np.concatenate([places[trace][1] + trace.line.x_offset for trace in panel.traces])
    finite = every[np.isfinite(every)]
    steady = finite.max() + 0.2 * (np.ptp(finite) or 1)
    for trace in panel.traces:
        color, rows = colors.get(trace.label, style.BLUE), layout.table.iloc[trace.rows]
        marker = MARKERS[sources.index(trace.source) % len(MARKERS)] if trace.source else "o"
        points, x = places[trace]
        joined = np.isfinite(x) & (np.isfinite(x).sum() > 1)
        scatter = (rows["value"].to_numpy(), np.searchsorted(x, trace.x).clip(max=len(x) - 1))
        x, measured = (np.minimum(own + trace.line.x_offset, steady) for own in (x, trace.x))
        if chart.kind != "ScatterPlot":
            scatter = ()  # type: ignore[assignment]
            shown, own_bars = _summarized(rows.assign(x=measured), bars[:, trace.rows], chart.data)
            ink = color if trace.label else style.BLACK
            draw_measurements(axes, shown["x"], shown, ink, marker, trace.line.y_offset, own_bars)
        model(Pen(axes, points, x, joined, trace.line.y_offset, color, *scatter))
        if trace.label:
            entries[trace.label] = _key(color, "" if trace.source else "o", "-")
        if trace.source:
            entries[trace.source] = _key(style.BLACK, marker, "")
    if len(panel.traces) > CROWD:
        for line in axes.lines:
            line.set(alpha=0.3, linewidth=0.5, markersize=1.5, rasterized=True)
    values = [layout.table["value"].to_numpy()[x.rows] + x.line.y_offset for x in panel.traces]
    _scale_values(axes, panel, np.concatenate(values))
    axes.set_title(style.label(f"{chart.title} ({panel.part})".strip() if panel.part else chart.title, 30))
    axes.set_ylabel(style.label(chart.y_label, 26))
    if chart.kind == "ScatterPlot":
        axes.set(xlabel="measured", ylabel="model", xscale=axes.get_yscale())
        axes.axline((1, 1), (2, 2), color=style.GREY, linewidth=0.7)
    else:
        _label_abscissa(axes, panel, finite, steady if len(finite) < len(every) else None)
    return entries


def _label_abscissa(axes: Axes, panel: Panel, x: Floats, steady: float | None) -> None:
    if panel.categories:
        style.name_ticks(axes, panel.categories)
        return
    axes.set_xlabel(style.label(panel.chart.x_label, 32))
    if panel.chart.x_scale != "lin":
        measured = np.concatenate([trace.x + trace.line.x_offset for trace in panel.traces])
        style.logarithmic_doses(axes, measured[np.isfinite(measured)])
    if steady is not None:
        ticks = [tick for tick in axes.get_xticks() if x.min() <= tick <= x.max()]
        axes.set_xticks([*ticks, steady], [*(f"{tick:g}" for tick in ticks), "∞"])


def _scale_values(axes: Axes, panel: Panel, values: Floats) -> None:
    if panel.chart.y_scale != "lin" and (values > 0).any():
        axes.set_yscale("log")
        # A curve that rises from nothing would squeeze the data into the top of the panel.
        low, least = axes.get_ylim()[0], values[values > 0].min()
        if low < least / 30:
            top = axes.dataLim.y1
            axes.set_ylim(least / 5, top * (5 * top / least) ** 0.05)
        return
    if panel.categories:  # like bars, they are compared by their heights
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
    if panel.chart.y_label == "count":
        axes.locator_params(axis="y", integer=True)


def _rising(labels: list[str]) -> list[str]:
    """In the order of their numbers, if they differ in nothing else."""
    if len({_NUMBER.sub("", label) for label in labels}) > 1:
        return labels
    return sorted(labels, key=lambda label: [*map(float, _NUMBER.findall(label))])


def _colors(labels: list[str], panel: Panel) -> dict[str, str]:
    if panel.ordered:
        ramp = matplotlib.colormaps[style.SEQUENTIAL]
        return dict(zip(labels, map(to_hex, ramp(np.linspace(0.03, 0.92, len(labels)))), strict=True))
    return dict(zip(labels, cycle(COLORS)))


def _key(color: str, marker: str, line: Any) -> Line2D:
    return Line2D([], [], color=color, marker=marker, linestyle=line, markersize=3)


def _stated_bars(layout: Layout) -> Floats:
    """(2, points): the ends of the error bars that the table states, and NaN where it states none."""
    table, ends = layout.table, np.full((2, len(layout.table)), np.nan)
    for name, rows in table.groupby("observable").indices.items():
        observable = layout.description.observables[str(name)]
        read, columns = (
            symbols(observable.noise),
            {x: f"override_{i}" for i, x in enumerate(observable.placeholders)},
        )
        if read and columns.keys() >= {*read} and not observable.family.counts:
            cells = {
                x: pd.to_numeric(table[columns[x]].iloc[rows], errors="coerce").to_numpy(float) for x in read
            }
            with np.errstate(all="ignore"):
                offsets, value = (
                    np.outer([-1, 1], Evaluator([observable.noise])(cells)[0]),
                    table["value"].to_numpy()[rows],
                )
                base = {"log": math.e, "log10": 10.0}.get(observable.transformation)
                ends[:, rows] = value * base**offsets if base else value + offsets
    return ends


def _summarized(rows: pd.DataFrame, bars: Floats, way: str) -> tuple[pd.DataFrame, Floats]:
    """Replicates as their mean, with its SD or standard error, where the visualization table asks for it.

    A mean that left out censored values would mislead, so replicates that have any stay as they are.
    """
    if not way.startswith("Mean") or not rows["x"].duplicated().any() or is_censored(rows).any():
        return rows, bars
    values, is_first = rows.groupby("x")["value"], ~rows["x"].duplicated().to_numpy()
    mean, half = values.transform("mean").to_numpy(), values.transform("std" if way == "MeanAndSD" else "sem")
    bars = np.where(half.isna(), bars, mean + np.outer([-1, 1], half))
    return rows.assign(value=mean)[is_first], bars[:, is_first]


def draw_scores(axes: Axes, x: Any, scores: Floats, series: Ints) -> None:
    """Standard normal scores, with a colour for each series, over the band that should hold 95% of them."""
    axes.axhspan(-1.96, 1.96, color="0.92", linewidth=0, zorder=0)
    colors = np.array(style.COLORS[:6])[series % 6]
    axes.scatter(x, scores, s=7, c=colors, linewidths=0, rasterized=len(scores) > 2000)


def draw_measurements(
    axes: Axes,
    x: Any,
    rows: pd.DataFrame,
    color: str = style.BLACK,
    marker: str = "o",
    offset: float = 0.0,
    bars: Floats | None = None,
) -> None:
    """A censored value is an open triangle at each of its limits, which points into its range."""
    x, censored = np.asarray(x), is_censored(rows)
    lower, upper = (limits + offset for limits in blind_ranges(rows))
    look: dict[str, Any] = {"color": color, "rasterized": len(rows) > 500}
    look |= {"alpha": 0.35} if (is_dense := len(rows) > DENSE) else {}
    if bars is not None and (shown := ~censored & np.isfinite(bars).all(axis=0)).any():
        faint: dict[str, Any] = {"alpha": 0.35 * DENSE / len(rows)} if is_dense else {}
        axes.vlines(x[shown], *bars[:, shown] + offset, linewidth=0.6, **{**look, **faint})
    values, size = rows["value"].to_numpy()[~censored] + offset, 1.8 if is_dense else 3
    axes.plot(
        x[~censored],
        values,
        marker,
        markersize=size,
        mew=0,
        zorder=2 if is_dense else 4,
        label="measured",
        **look,
    )
    for triangle, limits in (("v", upper), ("^", lower)):
        if (shown := censored & np.isfinite(limits)).any():
            axes.plot(x[shown], limits[shown], triangle, fillstyle="none", mew=0.7, label="censored", **look)
    if (closed := censored & np.isfinite(upper - lower)).any():
        axes.vlines(x[closed], lower[closed], upper[closed], linewidth=0.6, linestyle=":", **look)
