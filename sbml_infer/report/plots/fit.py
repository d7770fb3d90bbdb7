"""A fit: its curves and residuals, where its searches ended, and its Fisher spectrum."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sbml_infer.analysis.bootstrap import BootstrapRecord
from sbml_infer.analysis.predictions import deterministic
from sbml_infer.analysis.profiles import ProfilesRecord
from sbml_infer.methods.optimize.fit import SAME, FitRecord
from sbml_infer.methods.optimize.objective import extent, spans
from sbml_infer.methods.records import Estimate
from sbml_infer.report import panels, style
from sbml_infer.report.catalog import plot
from sbml_infer.report.layout import Layout
from sbml_infer.report.plots.predictions import simulates


@plot(FitRecord, ProfilesRecord, BootstrapRecord, title="Data and fit", when=simulates, order=10)
def curves(
    result: Estimate, series: Sequence[str] | None = None, visualization: bool = True, page: int | None = None
) -> Figure:
    """The measurements, and the model at the best point. Bars are the errors that the table states, or the
    scatter of replicates where PEtab's visualization table asks for their mean. An open triangle marks the
    limit of a censored value, and points to where the value lies."""
    problem = deterministic(result.problem)
    layout = Layout(problem.description, series, visualization)
    grid, places = layout.grid(problem, times=121, doses=3)
    model = grid.predict(result.theta)
    keys: dict[str, Artist] = {"model": Line2D([], [], color=panels.key_color(layout))}
    return panels.draw(layout, places, lambda pen: pen.line(model), keys, page)


@plot(FitRecord, title="Searches", when=lambda fit: len(fit.costs) > 1, order=30)
def waterfall(fit: FitRecord) -> Figure:
    """How far below the best log-likelihood, with any prior, each independent search ended. A step is an
    optimum, and the lowest step should be several searches wide."""
    figure, axes = style.panel()
    excess, rank = fit.costs - fit.costs[0], np.arange(1, len(fit.costs) + 1)
    best = excess <= SAME
    axes.plot(rank[~best], excess[~best], "o", color=style.GREY, markersize=2, rasterized=len(rank) > 2000)
    axes.plot(rank[best], excess[best], "o", color=style.BLUE, label=f"{best.sum()} reached the best")
    axes.set(xlabel="search, by rank", ylabel="log-likelihood short of the best")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(-0.2, 3 * np.clip(np.quantile(excess, 0.9), 1, 1e6))
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="upper left")
    return figure


@plot(FitRecord, title="Parameters", when=lambda fit: len(fit.good) > 1, order=31)
def parameters(fit: FitRecord) -> Figure:
    """The best point (blue) and other good ones (grey), within each parameter's range. Where the grey lines
    fan out, the data leave a choice."""
    space = fit.problem.space
    figure, axes = style.panel(style.COLUMN + style.room(space.ids), 0.8 + 0.16 * len(space))
    shares, rows = (space.position(fit.good[:100]) - extent(space)[0]) / spans(space), np.arange(len(space))
    axes.plot(shares[1:].T, rows, ".-", color=style.GREY, linewidth=0.5, markersize=1.5, alpha=0.4)
    axes.plot(shares[0], rows, "o-", color=style.BLUE)
    axes.set_yticks(rows, [style.label(name, 60, 1) for name in space.ids])
    axes.set_xticks([0, 1], ["lowest", "highest"])
    axes.set(ylim=(len(space) - 0.5, -0.5), xlabel="range, on the parameter's own scale")
    return figure


@plot(FitRecord, title="Fisher spectrum", order=35)
def spectrum(fit: FitRecord) -> Figure:
    """Eigenvalues of the Fisher information for relative changes, each with the parameter that leads its
    direction. Large ones are stiff: above the dashed line, that direction is known to within 10%."""
    table = fit.spectrum()
    floor = max(table.index[0], 1) * 1e-16
    values, rank = np.maximum(table.index, floor), np.arange(1, len(table) + 1)
    figure, axes = style.panel(
        min(max(style.COLUMN, 0.16 * len(table)), style.PAGE),
        2.2 + style.room(table.columns) * (len(table) <= 45),
    )
    axes.axhline(100, color=style.GREY, linestyle="--", linewidth=0.7)
    axes.semilogy(rank, values, "o", color=style.BLUE)
    axes.set(xlabel="direction, from stiff to sloppy", ylabel="eigenvalue")
    if len(table) <= 45:
        axes.set_xticks(rank, [style.label(name, 40, 1) for name in table.abs().idxmax(axis=1)], rotation=90)
    return figure


@plot(FitRecord, title="Residuals", when=lambda fit: len(fit.scores) > 0, order=20)
def residuals(fit: FitRecord) -> Figure:
    """Residuals in units of their noise: by measurement, and against normal quantiles. If the model and its
    noise are right, 95% lie in the grey band and the quantiles follow the line."""
    from scipy.special import ndtri

    figure, (by_point, quantiles) = style.grid(2, width=3.2, height=2.2)
    table, many = deterministic(fit.problem).description.measurements, len(fit.scores) > 2000
    labels = table["series"].factorize()[0]
    order = np.lexsort([table["time"], labels])
    panels.draw_scores(by_point, np.arange(len(order)) + 1, fit.scores[order], labels[order])
    by_point.set(xlabel="measurement, by series (colour) and time", ylabel="residual")
    expected = ndtri((np.arange(len(order)) + 0.5) / len(order))
    quantiles.axline((0, 0), slope=1, color=style.GREY, linewidth=0.7)
    quantiles.plot(expected, np.sort(fit.scores), "o", markersize=2, rasterized=many)
    quantiles.set(xlabel="normal quantile", ylabel="residual")
    return figure
