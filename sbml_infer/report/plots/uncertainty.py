"""Profiles, bootstrap replicates and sensitivities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbml_infer.analysis.bootstrap import BootstrapRecord
from sbml_infer.analysis.profiles import ProfilesRecord
from sbml_infer.analysis.sensitivity import SensitivityRecord, SobolRecord
from sbml_infer.errors import unknown
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE
from sbml_infer.report import style
from sbml_infer.report.catalog import plot


@plot(ProfilesRecord, title="Profiles", order=5)
def profiles(result: ProfilesRecord, parameters: Sequence[str] | None = None) -> Figure:
    """What the log-likelihood, with any prior, loses when one parameter is held and the others are fitted
    again. The interval, shaded, is where that stays under the dashed threshold. Red leaves a side open."""
    figure, panels = _panels(result, parameters)
    for name, axes, color in panels:
        threshold = result.threshold_of(name)
        axes.axhline(threshold, color=style.GREY, linestyle="--", linewidth=0.7)
        axes.plot(result.curve(name).clip(upper=10 * threshold), ".-", color=color, markersize=2.5)
        axes.plot(result.value(name, result.theta[None]), 0, "o", color=style.BLACK)
        axes.set_ylim(-0.1 * threshold, 1.4 * threshold)
    figure.supylabel("loss of log-likelihood")
    return figure


@plot(ProfilesRecord, title="Paths", when=lambda result: len(result.theta) > 1, order=6)
def paths(result: ProfilesRecord, parameters: Sequence[str] | None = None) -> Figure:
    """How the other parameters move along each profile, as multiples of their estimates. Those that move
    most are named: they make up for the one that is held."""
    figure, panels = _panels(result, parameters)
    ratios = {
        name: (result.path(name) / result.best).drop(columns=name, errors="ignore") for name, _, _ in panels
    }
    ratios = {name: table.where(np.isfinite(table) & (table > 0)) for name, table in ratios.items()}
    moves = pd.DataFrame({name: np.log(table).abs().max() for name, table in ratios.items()})
    named, lines = list(moves.max(axis=1).nlargest(len(style.COLORS) - 1).index), {}
    for name, axes, _ in panels:
        for other, values in ratios[name].items():
            look = (
                {"color": style.color(named.index(other))}
                if other in named
                else {"color": "0.7", "zorder": 1}
            )
            [lines[other]] = axes.plot(result.curve(name).index, values, label=other, **look)
        if moves[name].max() > np.log(10):
            axes.set_yscale("log")
            axes.locator_params(axis="y", numticks=4)
    shown = [name for name in named if name in lines]
    figure.legend(
        [lines[x] for x in shown], [style.label(x, 16, 1) for x in shown], loc="outside lower center", ncols=4
    )
    figure.supylabel("multiple of the estimate")
    return figure


@plot(BootstrapRecord, title="Bootstrap", when=lambda result: len(result.refits) > 0, order=5)
def replicates(result: BootstrapRecord, parameters: Sequence[str] | None = None) -> Figure:
    """The estimates from simulated data sets, around that from the real one (black). The 95% interval is
    shaded. Red parameters have an open side."""
    figure, panels = _panels(result, parameters)
    space = result.problem.space
    for name, axes, color in panels:
        i = space.ids.index(name)
        counts, edges = np.histogram(space.position(result.refits)[:, i].round(9), 30)
        axes.stairs(counts, np.exp(edges) if space.log_scale[i] else edges, fill=True, color=color)
        axes.axvline(result.best[name], color=style.BLACK, linewidth=0.8)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return figure


@plot(SensitivityRecord, title="Local sensitivities", order=5)
def sensitivities(result: SensitivityRecord) -> Figure:
    """The largest change in each observable, in percent of its peak, when a parameter grows by 1%."""
    limit = float(result.relative.abs().max(axis=None)) or 1.0
    return _heat_map({"": result.relative}, style.DIVERGING, -limit, limit, "% for 1%")


@plot(SobolRecord, title="Sobol indices", when=lambda result: len(result.indices) > 0, order=5)
def indices(result: SobolRecord) -> Figure:
    """Each parameter's share of each observable's variance over the priors: alone, and with interactions."""
    tables = {"first order": result.first_order, "total": result.total}
    return _heat_map(tables, style.SEQUENTIAL, 0, 1, "share of the variance")


def _panels(
    result: ProfilesRecord | BootstrapRecord, parameters: Sequence[str] | None
) -> tuple[Figure, list[tuple[str, Axes, str]]]:
    table, space = result.intervals(), result.problem.space
    names = list(table.index if parameters is None else parameters)
    for name in names:
        if name not in table.index:
            raise unknown(name, table.index, "a parameter of this result")
    figure, panels = style.grid(len(names))
    for name, axes in zip(names, panels, strict=True):
        ends = table.loc[name, ["lower", "upper"]].to_numpy(float)
        is_logarithmic = space.log_scale[space.ids.index(name)] if name in space.ids else ends[0] > 0
        if is_logarithmic and not ends[1] < 100 * ends[0]:
            axes.set_xscale("log")
            axes.locator_params(axis="x", numticks=4)
        if np.isfinite(ends).all():
            axes.axvspan(*ends, color="0.92", linewidth=0, zorder=0)
        axes.set_title(style.label(name))
    colors = np.where(table.loc[names, "identifiability"] == IDENTIFIABLE, style.BLUE, style.RED)
    return figure, list(zip(names, panels, colors.tolist(), strict=True))


def _heat_map(tables: dict[str, pd.DataFrame], colors: str, low: float, high: float, unit: str) -> Figure:
    rows, columns = next(iter(tables.values())).shape
    left, below = map(style.room, next(iter(tables.values())).axes)
    figure = style.figure(1.4 + left + len(tables) * max(0.7, 0.18 * columns), 0.7 + below + 0.16 * rows)
    panels = figure.subplots(1, len(tables), sharey=True, squeeze=False)[0]
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        image = axes.imshow(table, cmap=colors, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
        axes.set_xticks(range(columns), [style.label(name, 60, 1) for name in table.columns], rotation=90)
        axes.set_yticks(range(rows), [style.label(name, 60, 1) for name in table.index])
        axes.set_title(title)
    figure.colorbar(image, ax=panels, label=unit)
    return figure
