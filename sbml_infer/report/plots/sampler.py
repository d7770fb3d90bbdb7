"""How a sampler fared along its chains, warm-up included."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sbml_infer.arrays import Floats
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.results.posterior import Posterior


def _recorded(posterior: Posterior, name: str) -> bool:
    return len(posterior.history.get(name, ())) > 1 and posterior.steps is not None


@plot(Posterior, title="Likelihood traces", when=lambda p: _recorded(p, "log_likelihood"), order=40)
def likelihood_traces(posterior: Posterior) -> Figure:
    """The log-likelihood along each chain, warm-up shaded. A chain that stays below the others is stuck."""
    figure, axes = style.panel(1.5 * style.COLUMN)
    _along(axes, posterior, posterior.history["log_likelihood"], "log-likelihood")
    return figure


@plot(Posterior, title="Acceptance", when=lambda p: _recorded(p, "acceptance"), order=44)
def acceptance(posterior: Posterior) -> Figure:
    """The share of proposals that each chain accepts and, for adaptive Metropolis, the proposal's scale."""
    history = posterior.history
    figure, panels = style.grid(1 + ("scale" in history), width=3.2, height=2.2)
    shares = pd.DataFrame(history["acceptance"]).rolling(1 + len(history["step"]) // 20, min_periods=1).mean()
    _along(panels[0], posterior, shares.to_numpy(), "share accepted (running mean)")
    panels[0].set_ylim(bottom=0)
    if "scale" in history:
        _along(panels[1], posterior, history["scale"], "scale of the proposal")
        panels[1].set_yscale("log")
    return figure


@plot(Posterior, title="Proposal", when=lambda p: _recorded(p, "eigenvalues"), order=45)
def proposal(posterior: Posterior) -> Figure:
    """The volume of each chain's proposal, and the eigenvalues of the first chain's proposal covariance. They
    level off once the shape of the posterior is learnt."""
    eigenvalues = np.maximum(posterior.history["eigenvalues"], np.finfo(float).tiny)
    figure, (left, right) = style.grid(2, width=3.2, height=2.2)
    _along(left, posterior, np.log10(eigenvalues).sum(axis=-1) / 2, "log10 volume")
    _along(right, posterior, eigenvalues[:, 0], "eigenvalues", style.BLUE)
    right.set_yscale("log")
    return figure


def _along(axes: Axes, posterior: Posterior, values: Floats, label: str, color: str | None = None) -> None:
    assert posterior.steps is not None
    axes.axvspan(0, posterior.steps[0], color="0.92", linewidth=0)
    axes.plot(posterior.history["step"], values, linewidth=0.5, color=color)
    axes.set(xlabel="step", ylabel=label, xlim=(0, posterior.steps[-1]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
