"""The bands of a prediction: time courses or dose-response curves, with the experiments side by side."""

import textwrap
from collections.abc import Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sbml_infer.report import style

MOST_IN_LEGEND = 10


def forecast(
    bands: pd.DataFrame,
    meaning: str,
    caption: Sequence[str],
    changes: Sequence[float],
    time_unit: str,
    measurements: pd.DataFrame | None,
) -> Figure:
    """A panel for each output. Of time and the scanned ids, the one with most values is the abscissa."""
    table, levels = bands.reset_index(), [name for name in bands.index.names if name != "output"]
    counts = table[levels].nunique()
    along = max((name for name in reversed(levels) if name != "experiment"), key=counts.get)
    if counts[along] == 1 and "experiment" in levels:
        along = "experiment"
    apart = [name for name in levels if name != along and (counts[name] > 1 or name == "experiment")]
    fixed = "".join(f", {x} = {table[x].iloc[0]:g}" for x in levels if x != along and x not in apart)
    table["curve"] = [
        ", ".join(
            x if name == "experiment" else f"{name} = {x:.3g}" for name, x in zip(apart, row, strict=True)
        )
        for row in table[apart].to_numpy()
    ]
    curves = table["curve"].unique()
    ramp = matplotlib.colormaps[style.SEQUENTIAL](np.linspace(0, 0.9, len(curves)))
    is_ordered = len(curves) > len(style.COLORS) - 1 or (len(curves) > 3 and "experiment" not in apart)
    colors = {name: to_hex(ramp[i]) if is_ordered else style.color(i) for i, name in enumerate(curves)}
    with style.styled():
        figure, panels = style.grid(table["output"].nunique(), width=2.2, height=1.7)
        for (output, own), axes in zip(table.groupby("output", sort=False), panels, strict=True):
            for curve, band in own.groupby("curve", sort=False):
                ordered = band if along == "experiment" else band.sort_values(along)
                _draw(axes, ordered[along], ordered[bands.columns], colors[curve], curve, meaning)
            if along == "experiment":
                style.name_ticks(axes, [*own[along].unique()])
            if along == "time":
                for time in changes if len(changes) <= MOST_IN_LEGEND else ():
                    if own["time"].min() <= time <= own["time"].max():
                        axes.axvline(time, color=style.GREY, linestyle=":", linewidth=0.7)
            elif along != "experiment" and style.is_wide(own[along].to_numpy()):
                style.logarithmic_doses(axes, own[along].to_numpy())
            if measurements is not None and along in measurements:
                rows = measurements[measurements["output"] == output]
                axes.plot(
                    rows[along], rows["value"], "o", color=style.BLACK, markersize=2.5, label="measured"
                )
            axes.set(
                title=style.label(output + fixed, 30),
                xlabel=style.time_label(time_unit) if along == "time" else along * (along != "experiment"),
            )
        return _explained(figure, panels, caption)


def _draw(axes: Axes, x: pd.Series, band: pd.DataFrame, color: str, curve: str, meaning: str) -> None:
    """A curve that is alone has no name, and then there is room for its predictive band."""
    is_line = len(x) > 1 and x.name != "experiment" and np.isfinite(x).all()
    x = x if is_line or x.name == "experiment" or np.isfinite(x).all() else x.map("{:g}".format)
    shades = [(band.iloc[:, 1:3], 0.25, meaning)]
    if not curve and band.iloc[:, 3:].notna().any(axis=None):
        shades.append((band.iloc[:, 3:], 0.12, meaning.replace("credible", "predictive")))
    for ends, alpha, label in shades:
        if is_line:
            axes.fill_between(x, *ends.to_numpy().T, color=color, alpha=alpha, linewidth=0, label=label)
        else:
            axes.vlines(x, *ends.to_numpy().T, color=color, alpha=2 * alpha, linewidth=4, label=label)
    axes.plot(x, band.iloc[:, 0], "-" if is_line else "o", color=color, label=curve or band.columns[0])
    if not is_line:
        axes.margins(x=0.3)


def _explained(figure: Figure, panels: list[Axes], caption: Sequence[str]) -> Figure:
    """The caption goes above the panels and the legend below them, and the figure grows by both."""
    width = int(18 * figure.get_figwidth())
    lines = [line for text in caption for line in textwrap.wrap(text, width, subsequent_indent="   ")]
    figure.suptitle("\n".join(lines), x=0.01, horizontalalignment="left", fontsize=6.5)
    figure.set_figheight(figure.get_figheight() + style.LINE * len(lines))
    # Any panel may be the only one with a predictive band or with measurements.
    found = {y: x for axes in panels for x, y in zip(*axes.get_legend_handles_labels(), strict=True)}
    curves = [(name, x) for name, x in found.items() if isinstance(x, Line2D) and name != "measured"]
    shown = np.unique(np.linspace(0, len(curves) - 1, MOST_IN_LEGEND).round().astype(int))
    entries: dict[str, Artist] = dict(curves[i] for i in shown)
    for name, x in found.items():
        if not isinstance(x, Line2D):
            color = style.GREY if len(curves) > 1 else style.BLUE
            entries[name] = Patch(color=color, alpha=x.get_alpha(), linewidth=0)
    style.legend(figure, entries | {name: x for name, x in found.items() if name == "measured"})
    return figure
