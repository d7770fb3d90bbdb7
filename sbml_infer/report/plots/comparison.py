"""Information criteria and likelihood-ratio tests."""

import numpy as np
from matplotlib.figure import Figure

from sbml_infer.analysis.comparison import CRITERIA, Comparison
from sbml_infer.analysis.likelihood_ratio import LikelihoodRatio
from sbml_infer.report import style
from sbml_infer.report.catalog import plot


@plot(Comparison, title="Weights of the models", order=5)
def criteria(result: Comparison) -> Figure:
    """Each model's weight under each information criterion."""
    table = result.criteria
    figure, axes = style.panel(height=1 + 0.4 * len(table))
    rows = np.arange(len(table))
    for i, name in enumerate(CRITERIA):
        axes.barh(rows + 0.27 * (i - 1), table[f"{name} weight"], 0.25, color=style.color(i), label=name)
    axes.set_yticks(rows, [style.label(name) for name in table.index])
    axes.set(xlim=(0, 1), xlabel="weight", ylim=(len(table) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=len(CRITERIA))
    return figure


@plot(LikelihoodRatio, title="Likelihood-ratio test", order=5)
def null_distribution(result: LikelihoodRatio) -> Figure:
    """How often the statistic would be at least so large if the null model were true. At the observed value,
    this is the p-value."""
    from scipy.special import chdtrc, chdtri

    figure, axes = style.panel()
    if result.simulated is None:
        freedom = result.degrees_of_freedom
        values = np.linspace(0, max(chdtri(freedom, 1e-3), 1.1 * result.statistic), 300)
        axes.plot(values, chdtrc(freedom, values), label=f"χ²({freedom})")
    else:
        values = np.sort(result.simulated)
        axes.step(values, np.linspace(1, 0, len(values), endpoint=False), label="simulated")
    axes.axvline(result.statistic, color=style.RED, label=f"observed: p = {result.p_value:.2g}")
    axes.set(xlabel="twice the gain in log-likelihood", ylabel="chance of as much or more", ylim=(0, 1.02))
    figure.legend(loc="outside upper center", ncols=2)
    return figure
