"""The parameters' posterior, one at a time and in pairs, and how the sampler fared along its chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sbml_infer.arrays import Floats
from sbml_infer.methods.diagnostics import SHORTEST, thinned
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.report.panels import on_page
from sbml_infer.report.tiles import limits, outline, small_multiples

IN_A_SQUARE = 36  # parameters: the cells of a larger one could not be read
LABELLED_CORRELATION = 0.3  # in a large grid, weaker ones show by colour alone


def has_chains(posterior: PosteriorRecord) -> bool:
    return posterior.steps is not None and len(posterior.steps) >= SHORTEST


def _has_draws(posterior: PosteriorRecord) -> bool:
    return len(posterior.theta) > 1


@plot(PosteriorRecord, title="Parameters", when=_has_draws, order=20)
def marginals(posterior: PosteriorRecord, parameters: Sequence[str] | None = None) -> Figure:
    """Each parameter's posterior (blue) beside its prior (grey), and its value at the best point (red)."""
    space = posterior.problem.space
    chosen, position = _chosen(posterior, parameters), space.position(posterior.theta)
    with small_multiples([space.ids[i] for i in chosen], 1.5, 1.0, with_y=False) as (figure, grid):
        for i, axes in zip(chosen, grid, strict=True):
            ends = tuple(np.quantile(position[:, i], [0.001, 0.999]))
            density, edges = np.histogram(position[:, i], 30, ends, density=True)
            x, best = np.exp(edges) if space.log_scale[i] else edges, posterior.best_theta[i]
            prior = np.exp(space.priors[i].log_density(x.clip(*space.bounds[:, i])))
            scale, top = _scale(space.log_scale[i], x), 1.05 * density.max()
            axes.set(xscale=scale, xlim=limits(np.append(x, best), scale == "log"), ylim=(0, top))
            axes.fill(*outline(density, x), color=style.SKY, linewidth=0)
            axes.plot(x, prior * (x if space.log_scale[i] else 1), color=style.GREY, linewidth=0.8)
            axes.plot([best, best], [0, top], color=style.RED, linewidth=0.8)
    return style.caution(figure, posterior.parameters_converged)


@plot(PosteriorRecord, title="Pairs", when=lambda p: _has_draws(p) and len(p.best_theta) > 1, order=25)
def pairs(
    posterior: PosteriorRecord, parameters: Sequence[str] | None = None, page: int | None = None
) -> Figure:
    """Below the diagonal, the joint posterior of each pair; on it, that of each parameter; above it, their
    correlation. Each cell spans the central 99% of the draws, in the logarithm for a log scale. Many
    parameters continue in further squares, with those together that are correlated."""
    space, correlation = posterior.problem.space, posterior.correlations()
    groups = _together(correlation) if parameters is None else [_chosen(posterior, parameters)]
    shown, position = on_page(groups, page, 1), space.position(posterior.theta)
    side = min(max(style.COLUMN, 1.4 + 0.55 * max(map(len, shown))), 11)
    figure = style.figure(side + 0.6, side * len(shown))
    for chosen, axes in zip(shown, figure.subplots(len(shown), squeeze=False).flat, strict=True):
        names = [style.label(space.ids[i], 40, 1) for i in chosen]
        _square(axes, names, position[:, chosen], correlation[np.ix_(chosen, chosen)])
        if len(groups) > 1:
            axes.set_title(f"{groups.index(chosen) + 1} of {len(groups)}")
        colors = ScalarMappable(Normalize(-1, 1), style.DIVERGING)
        figure.colorbar(colors, ax=axes, shrink=0.5, label="correlation")
    return style.caution(figure, posterior.parameters_converged)


def _together(correlation: Floats) -> list[list[int]]:
    """Groups that fit a square. The strongest correlations join their parameters first."""
    count = len(correlation)
    group, strengths = np.arange(count), np.nan_to_num(np.abs(correlation))
    partners = np.argsort(-strengths, axis=1, kind="stable")[:, :IN_A_SQUARE]
    for link in np.argsort(-np.take_along_axis(strengths, partners, 1), axis=None, kind="stable"):
        joined = (group == group[link // partners.shape[1]]) | (group == group[partners.flat[link]])
        if joined.sum() <= IN_A_SQUARE:
            group[joined] = group[joined].min()
    squares: list[list[int]] = []
    for own in (np.flatnonzero(group == label).tolist() for label in np.unique(group)):
        if roomy := [square for square in squares if len(square) + len(own) <= IN_A_SQUARE]:
            roomy[0] += own
        else:
            squares.append(own)
    return squares


def _square(axes: Axes, names: list[str], position: Floats, correlation: Floats) -> None:
    # One image in one Axes: a thousand Axes would take a minute to draw.
    count = len(names)
    axes.imshow(_mosaic(position, correlation), extent=(0, count, count, 0), interpolation="none")
    look: dict[str, Any] = {"ha": "center", "va": "center", "size": 7 if count <= 20 else 6}
    for row, column in zip(*np.triu_indices(count, 1), strict=True):
        if abs(value := correlation[row, column]) >= LABELLED_CORRELATION or count <= 12:
            ink = "white" if abs(value) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, f"{value:.2f}".replace("0.", "."), color=ink, **look)
    for lines in (axes.hlines, axes.vlines):
        lines(range(count + 1), 0, count, color="0.8", linewidth=0.4)
    axes.set_xticks(np.arange(count) + 0.5, names, rotation=90)
    axes.set_yticks(np.arange(count) + 0.5, names)
    axes.spines[:].set_visible(False)


@plot(PosteriorRecord, title="Parameter traces", when=has_chains, order=43)
def traces(posterior: PosteriorRecord, parameters: Sequence[str] | None = None) -> Figure:
    """Each parameter along each chain after the warm-up, with its R-hat. Converged chains overlap."""
    assert posterior.steps is not None
    space, rhat = posterior.problem.space, posterior.diagnosis.rhat
    chosen = _chosen(posterior, parameters)
    chains = thinned(posterior.chains, int(np.clip(60_000 / len(chosen), 400, 2000)))
    steps = np.linspace(posterior.steps[0], posterior.steps[-1], chains.shape[1])
    with small_multiples([f"{space.ids[i]} ({rhat[i]:.2f})" for i in chosen], 1.8, 1.15) as (figure, grid):
        for i, axes in zip(chosen, grid, strict=True):
            scale = _scale(space.log_scale[i], chains[..., i])
            axes.set(yscale=scale, xlim=limits(steps), ylim=limits(chains[..., i], scale == "log"))
            for chain, values in enumerate(chains[..., i]):
                axes.plot(steps, values, color=style.color(chain), linewidth=0.4)
    figure.supxlabel("step")
    return style.caution(figure, posterior.parameters_converged)


def _chosen(posterior: PosteriorRecord, parameters: Sequence[str] | None) -> list[int]:
    space = posterior.problem.space
    return [space.index(name) for name in (space.ids if parameters is None else parameters)]


def _scale(logarithmic: bool, values: Floats) -> str:
    """A logarithmic axis over less than two decades may have too few round ticks."""
    return "log" if logarithmic and values.max() > 100 * values.min() else "linear"


def _mosaic(position: Floats, correlation: Floats) -> Floats:
    count = position.shape[1]
    bins = int(np.clip(len(position) ** 0.5 / 4, 10, 32))
    low, high = np.quantile(position, [0.005, 0.995], axis=0)
    cell = np.floor(bins * (position - low) / np.where(high > low, high - low, 1)).astype(int)
    cell = cell[:: 1 + len(cell) // 20_000]  # more draws would not show
    member = (cell[:, :, None] == np.arange(bins)).reshape(len(cell), -1).astype(np.float32)
    counts = (member.T @ member).reshape(count, bins, count, bins)
    density = counts / np.maximum(counts.max(axis=(1, 3), keepdims=True), 1)
    image = colormaps["Greys"](density[:, ::-1] ** 0.7, bytes=True)
    above = np.triu_indices(count, 1)
    image[above[0], :, above[1]] = colormaps[style.DIVERGING]((correlation[above] + 1) / 2, bytes=True)[
        :, None, None
    ]
    for i in range(count):
        bars = np.linspace(1.05, 0, bins)[:, None] < density[i, :, i].diagonal()
        image[i, :, i] = colormaps["Blues"](0.6 * bars, bytes=True)
    return image.reshape(count * bins, count * bins, 4)


def _recorded(posterior: PosteriorRecord, name: str) -> bool:
    return len(posterior.sample_stats.get(name, ())) > 1 and posterior.steps is not None


@plot(PosteriorRecord, title="Likelihood traces", when=lambda p: _recorded(p, "log_likelihood"), order=40)
def likelihood_traces(posterior: PosteriorRecord) -> Figure:
    """The log-likelihood along each chain, warm-up shaded. A chain that stays below the others is stuck."""
    figure, axes = style.panel(1.5 * style.COLUMN)
    _along(axes, posterior, posterior.sample_stats["log_likelihood"], "log-likelihood")
    return figure


@plot(PosteriorRecord, title="Acceptance", when=lambda p: _recorded(p, "acceptance"), order=44)
def acceptance(posterior: PosteriorRecord) -> Figure:
    """The share of proposals that each chain accepts and, for adaptive Metropolis, the proposal's scale."""
    stats = posterior.sample_stats
    figure, panels = style.grid(1 + ("scale" in stats), width=3.2, height=2.2)
    shares = pd.DataFrame(stats["acceptance"]).rolling(1 + len(stats["step"]) // 20, min_periods=1).mean()
    _along(panels[0], posterior, shares.to_numpy(), "share accepted (running mean)")
    panels[0].set_ylim(bottom=0)
    if "scale" in stats:
        _along(panels[1], posterior, stats["scale"], "scale of the proposal")
        panels[1].set_yscale("log")
    return figure


@plot(PosteriorRecord, title="Proposal", when=lambda p: _recorded(p, "eigenvalues"), order=45)
def proposal(posterior: PosteriorRecord) -> Figure:
    """The volume of each chain's proposal, and the eigenvalues of the first chain's proposal covariance. They
    level off once the shape of the posterior is learnt."""
    eigenvalues = np.maximum(posterior.sample_stats["eigenvalues"], np.finfo(float).tiny)
    figure, (left, right) = style.grid(2, width=3.2, height=2.2)
    _along(left, posterior, np.log10(eigenvalues).sum(axis=-1) / 2, "log10 volume")
    _along(right, posterior, eigenvalues[:, 0], "eigenvalues", style.BLUE)
    right.set_yscale("log")
    return figure


def _along(
    axes: Axes, posterior: PosteriorRecord, values: Floats, label: str, color: str | None = None
) -> None:
    assert posterior.steps is not None
    axes.axvspan(0, posterior.steps[0], color="0.92", linewidth=0)
    axes.plot(posterior.sample_stats["step"], values, linewidth=0.5, color=color)
    axes.set(xlabel="step", ylabel=label, xlim=(0, posterior.steps[-1]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
