"""Estimated states: the segments of an unstable fit, and a Kalman smoother's courses and innovations."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from sbml_infer.analysis.predictions import deterministic
from sbml_infer.errors import unknown
from sbml_infer.methods.kalman.method import KalmanRecord
from sbml_infer.methods.shooting.method import SegmentedFitRecord
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.report.panels import draw_measurements, draw_scores


@plot(SegmentedFitRecord, title="Data and segments", order=5)
def segments(fit: SegmentedFitRecord, series: Sequence[str] | None = None) -> Figure:
    """The measurements, and the segments' values at their times. A tick below marks each segment's start."""
    description = deterministic(fit.problem).description
    groups = dict(list(description.measurements.assign(model=fit.predicted).groupby("series", sort=False)))
    names = list(groups) if series is None else series
    figure, panels = style.grid(len(names), width=6.4, height=1.8)
    for name, axes in zip(names, panels, strict=True):
        if name not in groups:
            raise unknown(name, groups, "a series of the problem")
        rows = groups[name].sort_values("time")
        starts = fit.segments.loc[rows["experiment"].iloc[0]].index
        draw_measurements(axes, rows["time"], rows)
        axes.plot(rows["time"], rows["model"], color=style.BLUE)
        axes.plot(starts, np.zeros(len(starts)), "|", color=style.GREY, transform=axes.get_xaxis_transform())
        axes.set(title=style.label(name), xlabel=style.time_label(description.shown_time_unit))
    return figure


@plot(KalmanRecord, title="States", order=5)
def states(posterior: KalmanRecord, states: Sequence[str] | None = None) -> Figure:
    """Each state's smoothed mean and 95% band at the measured times, with a colour for each experiment."""
    known = list(posterior.courses.index.unique("state"))
    names = known if states is None else states
    figure, panels = style.grid(len(names))
    for name, axes in zip(names, panels, strict=True):
        if name not in known:
            raise unknown(name, known, "a state of the model")
        for i, (_, rows) in enumerate(posterior.courses.xs(name, level="state").groupby("experiment")):
            time, color = rows.index.get_level_values("time"), style.color(i)
            mean, half = rows["mean"], 1.96 * rows["sd"]
            axes.fill_between(time, mean - half, mean + half, color=color, alpha=0.25, linewidth=0)
            axes.plot(time, mean, color=color)
        unit = deterministic(posterior.problem).description.shown_time_unit
        axes.set(title=style.label(name), xlabel=style.time_label(unit))
    return figure


@plot(KalmanRecord, title="Innovations", order=6)
def innovations(posterior: KalmanRecord) -> Figure:
    """By how many SDs each measurement departed from what the filter expected before it saw it, with a colour
    for each series. If the filter is right, they show no pattern and 95% lie in the grey band."""
    description = deterministic(posterior.problem).description
    table = description.measurements
    figure, axes = style.panel()
    draw_scores(axes, table["time"], posterior.innovations, table["series"].factorize()[0])
    axes.set(xlabel=style.time_label(description.shown_time_unit), ylabel="innovation")
    return figure
